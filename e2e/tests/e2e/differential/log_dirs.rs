//! DescribeLogDirs and AlterReplicaLogDirs.

use kraftd_e2e::Batch;
use kraftd_e2e::differential::{compare, versions};
use kraftd_protocol::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use kraftd_protocol::describe_log_dirs_request::DescribableLogDirTopic;
use kraftd_protocol::{AlterReplicaLogDirsRequest, DescribeLogDirsRequest};
use kraftd_wire::NodeId;

use super::unknown_topic;

#[test]
fn describe_log_dirs_gives_the_sizes_of_the_partitions_asked_for() {
    compare(|side| {
        let topic = side.topic(2, &[]);
        side.cluster().write_batch(&topic, 1, &Batch::of(["record"]));
        let own_dir = side.cluster().node(NodeId(1)).data_dir().display().to_string();
        let asking =
            |topic: &str, partitions| DescribableLogDirTopic { topic: topic.into(), partitions, ..Default::default() };
        for version in versions::<DescribeLogDirsRequest>() {
            for topics in [vec![], vec![asking(&topic.name, vec![1, 7]), asking(&unknown_topic().name, vec![0])]] {
                let request = DescribeLogDirsRequest { topics: Some(topics), ..Default::default() };
                let mut answer = side.client().call_at(version, &request);
                for dir in &mut answer.results {
                    assert_eq!(std::mem::take(&mut dir.log_dir), own_dir);
                    (dir.total_bytes, dir.usable_bytes) = (dir.total_bytes.signum(), dir.usable_bytes.signum());
                }
                side.note("directories", &answer);
            }
        }
    });
}

#[test]
fn alter_replica_log_dirs_refuses_unknown_directories_and_partitions() {
    compare(|side| {
        let (topic, unknown, too_long) = (side.topic(1, &[]).name, unknown_topic().name, "t".repeat(240));
        let own_dir = side.cluster().node(NodeId(1)).data_dir().display().to_string();
        for version in versions::<AlterReplicaLogDirsRequest>() {
            for path in [own_dir.as_str(), "/no/such/directory", "relative"] {
                for (name, partition) in [(&topic, 0), (&topic, 7), (&unknown, 0), (&too_long, 0)] {
                    let (name, partitions) = (name.clone(), vec![partition]);
                    let topics = vec![AlterReplicaLogDirTopic { name, partitions, ..Default::default() }];
                    let dirs = vec![AlterReplicaLogDir { path: path.into(), topics, ..Default::default() }];
                    side.call(version, &AlterReplicaLogDirsRequest { dirs, ..Default::default() });
                }
            }
        }
    });
}
