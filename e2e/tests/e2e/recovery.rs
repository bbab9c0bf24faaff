//! What a lone node makes of its files after a crash.

use std::fs;
use std::path::Path;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::records::recent_time;
use kraftd_e2e::{Batch, Cluster};
use kraftd_wire::{NodeId, Offset};

const NODE: NodeId = NodeId(1);

/// After a crash a node waits for its old session to end.
fn lone_node() -> Cluster {
    Cluster::of(1, Kraftd, Combined)
        .set("broker.session.timeout.ms", 4000)
        .set("broker.heartbeat.interval.ms", 500)
        .start()
}

fn rewrite(path: &Path, damage: impl Fn(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    damage(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_torn_tail_is_cut_at_the_last_whole_batch_and_writes_go_on_from_there() {
    type Damage = fn(&mut Vec<u8>);
    let cases: [(Damage, &[&str]); 4] = [
        (|log| log.truncate(log.len() - 3), &["a", "b"]),
        (|log| *log.last_mut().unwrap() ^= 1, &["a", "b"]),
        (|log| log.extend([0; 4096]), &["a", "b", "c"]),
        (|log| log.extend([0x7f; 20]), &["a", "b", "c"]),
    ];
    let mut cluster = lone_node();
    let topic = cluster.create_topic("t", 4, 1, &[]);
    for partition in 0..4 {
        cluster.write(&topic, partition, &["a", "b"]);
        cluster.write(&topic, partition, &["c"]);
    }
    cluster.kill(NODE);
    for (partition, (damage, _)) in (0..).zip(cases) {
        rewrite(&cluster.node(NODE).segments("t", partition)[0], damage);
    }
    rewrite(cluster.node(NODE).segments("__cluster_metadata", 0).last().unwrap(), |log| log.extend([0x7f; 20]));

    cluster.start(NODE);
    for (partition, (_, kept)) in (0..).zip(cases) {
        assert_eq!(cluster.write(&topic, partition, &["next"]), Offset(kept.len() as i64));
        assert_eq!(cluster.read(&topic, partition), [kept, &["next"]].concat());
    }
}

#[test]
fn lost_indexes_are_rebuilt_and_producers_are_remembered() {
    let mut cluster = lone_node();
    let topic = cluster.create_topic("t", 1, 1, &[("segment.bytes", "1048576")]);
    let producer = cluster.producer_id();
    let batch =
        |n: i32| Batch::of(["x".repeat(100_000)]).times([recent_time() + i64::from(n)]).producer(producer, 0, n);
    for n in 0..25 {
        cluster.write_batch(&topic, 0, &batch(n));
    }
    cluster.kill(NODE);
    let segments = cluster.node(NODE).segments("t", 0);
    assert_eq!(segments.len(), 3);
    for segment in segments {
        fs::remove_file(segment.with_extension("index")).unwrap();
        fs::remove_file(segment.with_extension("timeindex")).unwrap();
    }

    cluster.start(NODE);
    assert_eq!(cluster.offset(&topic, 0, recent_time() + 13), Offset(13));
    assert_eq!(cluster.write_batch(&topic, 0, &batch(24)), Offset(24));
    assert_eq!(cluster.read(&topic, 0).len(), 25);
}
