//! Voters that return with an awkward log, and registrations that come late.

use std::ops::Range;
use std::path::Path;

use kraftd_log::Disk;
use kraftd_metadata::feature;
use kraftd_protocol::BrokerRegistrationRequest;
use kraftd_protocol::broker_registration_request::Feature;
use kraftd_wire::batch::batches;
use kraftd_wire::{ErrorCode, NodeId, Offset};

use super::{A, CONTROLLER, SECOND, Stage, plan, play};
use crate::checks::Event;
use crate::plan::Plan;

const VOTERS: [NodeId; 3] = [NodeId(90), NodeId(91), NodeId(92)];

/// Three controllers, which write a snapshot every few records, and nothing unless they are asked to.
fn three_voters(seed: u64) -> Plan {
    let settings = [
        ("metadata.log.max.record.bytes.between.snapshots", "500"),
        ("metadata.log.segment.ms", "10000"),
        ("metadata.max.idle.interval.ms", "0"),
    ];
    Plan { controllers: VOTERS.to_vec(), ..plan(seed, &settings) }
}

/// The offset with which the name of a segment or a snapshot begins.
fn offset_of(file: &Path) -> Offset {
    Offset(file.file_name().unwrap().to_str().unwrap()[..20].parse().unwrap())
}

impl Stage {
    fn last_metadata_batch(&self, node: NodeId) -> Range<Offset> {
        let disk = &self.cluster.machines[&node].disk;
        let segments = self.metadata_files(node, ".log").into_iter().map(|file| disk.read(&file).unwrap().unwrap());
        let bytes: Vec<u8> = segments.flatten().collect();
        let last = batches(&bytes).last().unwrap().unwrap();
        last.base_offset()..last.next_offset()
    }

    fn applied(&self, node: NodeId) -> Offset {
        self.cluster.machines[&node].node().map_or(Offset::NONE, |it| it.shared().metadata.get().offset)
    }

    /// Creates topics until each of `voters` has a snapshot beyond `offset`.
    async fn snapshot_beyond(&self, offset: Offset, voters: &[NodeId]) {
        let has_one = |id: &NodeId| self.metadata_files(*id, ".checkpoint").iter().any(|it| offset_of(it) > offset);
        for number in 0.. {
            self.call_controller(self.quorum_leader(), &self.creation(&format!("filler{number}"), 1), 7).await;
            self.sleep(SECOND / 2).await;
            if voters.iter().all(has_one) {
                return;
            }
        }
    }
}

/// The snapshot says how far the log was synced, and a batch that reaches across that point looks like damage.
#[test]
fn a_voter_starts_that_was_killed_between_fetching_a_snapshot_and_dropping_its_divergent_log() {
    async fn script(stage: Stage) {
        let victim = stage.quorum_leader();
        let others: Vec<_> = VOTERS.into_iter().filter(|id| *id != victim).collect();
        stage.cut(victim, &[&others[..], &stage.cluster.plan.brokers].concat());
        stage.call_controller(victim, &stage.creation("never-committed", 100), 7).await;
        let divergent = stage.last_metadata_batch(victim);
        stage.kill(victim);
        stage.until("another voter leads", || stage.quorum_leader() != victim).await;
        stage.snapshot_beyond(divergent.start, &others).await;

        let snapshot = stage.metadata_files(others[0], ".checkpoint").pop().unwrap();
        assert!(divergent.start < offset_of(&snapshot) && offset_of(&snapshot) < divergent.end);
        let fetched = stage.cluster.machines[&others[0]].disk.read(&snapshot).unwrap().unwrap();
        stage.cluster.machines[&victim].disk.replace(&snapshot, &fetched).unwrap();
        stage.clear();
        stage.until("the voter has caught up", || stage.applied(victim) >= stage.applied(others[0])).await;
        assert!(stage.image().topic("never-committed").is_none());
    }
    play(three_voters, script);
}

/// After a restart a log starts at a segment's base, for which no snapshot names the epoch.
#[test]
fn a_voter_whose_log_ends_where_that_of_its_restarted_leader_starts_catches_up() {
    async fn script(stage: Stage) {
        let behind = VOTERS.into_iter().find(|id| *id != stage.quorum_leader()).unwrap();
        let others: Vec<_> = VOTERS.into_iter().filter(|id| *id != behind).collect();
        // For so long that the next record begins a segment.
        stage.sleep(20 * SECOND).await;
        stage.kill(behind);
        let end = stage.last_metadata_batch(behind).end;
        stage.snapshot_beyond(end, &others).await;

        for &voter in &others {
            stage.kill(voter);
            // What retention deletes.
            let files = [".log", ".index", ".timeindex"].map(|ending| stage.metadata_files(voter, ending)).concat();
            let snapshots = stage.metadata_files(voter, ".checkpoint").into_iter().filter(|it| offset_of(it) <= end);
            for file in files.into_iter().filter(|it| offset_of(it) < end).chain(snapshots) {
                stage.cluster.machines[&voter].disk.remove_file(&file).unwrap();
            }
            assert_eq!(offset_of(&stage.metadata_files(voter, ".log")[0]), end);
        }
        let fetches = stage.count(Event::SnapshotFetch);
        stage.clear();
        stage.until("the voter has caught up", || stage.applied(behind) > end).await;
        assert_eq!(stage.count(Event::SnapshotFetch), fetches);
    }
    play(three_voters, script);
}

#[test]
fn a_broker_registers_again_when_its_dead_predecessors_request_comes_late() {
    async fn script(stage: Stage) {
        let registered = || stage.image().broker(A).unwrap().clone();
        let dead = registered();
        stage.kill(A);
        stage.start(A);
        stage.until_in_sync(A).await;
        let successor = registered().incarnation_id();
        // While it has a session, nobody else gets its id.
        stage.cut(A, &[CONTROLLER]);
        stage.until("the successor's session has ended", || registered().is_fenced()).await;

        let features = feature::ALL.iter().map(|feature| Feature {
            name: feature.name.to_owned(),
            min_supported_version: *feature.supported.start(),
            max_supported_version: *feature.supported.end(),
            ..Default::default()
        });
        let late = BrokerRegistrationRequest {
            broker_id: A,
            cluster_id: stage.cluster.machines[&A].node().unwrap().shared().cluster_id.clone(),
            incarnation_id: dead.incarnation_id(),
            features: features.collect(),
            log_dirs: dead.log_dirs().to_vec(),
            ..Default::default()
        };
        assert_eq!(stage.call_controller(CONTROLLER, &late, 4).await.unwrap().error_code, ErrorCode::NONE);
        stage.until("the dead process has the id", || registered().incarnation_id() == dead.incarnation_id()).await;

        stage.heal();
        stage.until_in_sync(A).await;
        assert_eq!(registered().incarnation_id(), successor);
    }
    play(|seed| plan(seed, &[]), script);
}

#[test]
fn a_static_voter_on_a_new_disk_does_not_elect_one_that_lacks_committed_metadata() {
    async fn script(stage: Stage) {
        let leader = stage.quorum_leader();
        let [wiped, behind] = VOTERS.into_iter().filter(|id| *id != leader).collect::<Vec<_>>()[..] else {
            unreachable!("there are three voters");
        };
        stage.kill(behind);
        let created = stage.call_controller(leader, &stage.creation("kept", 1), 7).await.unwrap();
        assert_eq!(created.topics[0].error_code, ErrorCode::NONE);
        [leader, wiped].into_iter().for_each(|voter| stage.kill(voter));
        stage.cluster.wipe(wiped);
        let elections = stage.count(Event::QuorumElection);
        [wiped, behind].into_iter().for_each(|voter| stage.start(voter));
        stage.sleep(30 * SECOND).await;
        assert_eq!(stage.count(Event::QuorumElection), elections);

        stage.start(leader);
        let has_topic = |id| {
            let node = stage.cluster.machines[&id].node();
            node.is_some_and(|it| it.shared().metadata.get().image.topic("kept").is_some())
        };
        stage.until("every voter has the topic", || VOTERS.into_iter().all(has_topic)).await;
    }
    play(three_voters, script);
}
