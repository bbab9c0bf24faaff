//! `kraftd backup restore-topic`, and `release-retention` for single topics.

use kraftd_e2e::{Engine, groups};
use kraftd_wire::Offset;

use super::*;
use crate::migration::state::{configs, until_ok};

fn committed_records_and_offsets_reach_the_new_topic(engine: Engine) {
    let cluster = contents::strict(Cluster::of(1, engine, Combined)).start();
    contents::fill(&cluster);
    let kept = cluster.topic("kept");
    for (group, offset) in [("behind", 1), ("between", 3), ("done", 6)] {
        let commit = groups::commit(group, &kept, 1, offset);
        until_ok(&mut cluster.client(), 8, &commit, |it| it.topics[0].partitions[0].error_code);
    }
    let backup = Backup::in_a_directory();
    let time = backup.once(&cluster);
    cluster.delete_topic(&kept);
    backup.once(&cluster);

    let restore = |flags: &str| {
        backup.command(&format!("backup restore-topic --bootstrap-server {} {flags}", cluster.bootstrap()))
    };
    assert_refused(&mut restore("--topic kept --as again"), "give a --time before that");
    assert_refused(&mut restore("--topic trimmed --as compacted"), "exists");
    run(&mut restore(&format!("--topic kept --as again --time {time}")));
    let again = cluster.topic("again");
    assert_eq!(cluster.read(&again, 0).len(), 5);
    assert_eq!(cluster.offset(&again, 0, 1003), Offset(3));
    assert_eq!(cluster.read(&again, 1), ["committed", "after"]);
    let offsets = ["plain", "behind", "between", "done"].map(|group| groups::committed(&cluster, group, &again, 2));
    assert_eq!(offsets, [[3, -1], [-1, 0], [-1, 1], [-1, 2]]);

    run(&mut restore("--topic trimmed --as untrimmed"));
    assert_eq!(cluster.read(&cluster.topic("untrimmed"), 0), ["first", "second"]);
}

#[test]
fn a_deleted_topic_comes_back_under_a_new_name_with_its_groups() {
    committed_records_and_offsets_reach_the_new_topic(Kraftd);
}

#[test]
fn a_release_keeps_what_a_person_has_set_and_survives_a_second_restore() {
    let source = Cluster::of(1, Kraftd, Combined).start();
    let names = ["released", "changed", "held", "left"];
    names.into_iter().for_each(|name| _ = source.create_topic(name, 1, 1, &[("retention.ms", "3600000")]));
    let backups = [Backup::in_a_directory(), Backup::in_a_directory()];
    backups[0].once(&source);
    let first = backups[0].restore_one_node("");
    first.leader(&first.topic("__kraftd_held_retention"), 0);
    assert!(tool(&first, "backup release-retention --topic released").contains("3600000"));
    tool(&first, "configs alter --entity-type topics --entity-name released --add-config retention.ms=-1");
    tool(&first, "configs alter --entity-type topics --entity-name changed --add-config retention.ms=5");
    backups[1].once(&first);

    for cluster in [first, backups[1].restore_one_node("")] {
        tool(&cluster, "backup release-retention --leave left:retention.ms --leave held:retention.bytes");
        let retention = |name| configs(&mut cluster.client(), (2, name), "retention.ms").unwrap();
        assert_eq!(names.map(retention), ["-1", "5", "3600000", "-1"]);
    }
}

mod long {
    use super::*;

    #[test]
    fn apache_kafka_takes_a_restored_topic() {
        committed_records_and_offsets_reach_the_new_topic(Engine::ApacheKafka);
    }
}
