//! Clusters in which kraftd and Apache Kafka nodes work together.

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined, Controller};
use kraftd_e2e::numbered::Load;
use kraftd_e2e::records::recent_time;
use kraftd_e2e::{Batch, Builder, Cluster, Engine, eventually, kcat};
use kraftd_wire::batch::{Compression, batches};
use kraftd_wire::{NodeId, Offset};

/// Apache Kafka lets a broker back in only when its old session has ended.
fn with_short_sessions(builder: Builder) -> Cluster {
    builder.set("broker.session.timeout.ms", 5000).set("broker.heartbeat.interval.ms", 500).start()
}

fn brokers_lead_in_turn_under(controller: Engine) {
    let (kraftd, kafka) = (NodeId(1), NodeId(2));
    let brokers = Cluster::of(1, Kraftd, Broker).nodes(1, ApacheKafka, Broker);
    let mut cluster = with_short_sessions(brokers.nodes(1, controller, Controller));
    let topic = cluster.create_topic_on("turns", &[&[1, 2]], &[]);
    let mut producer = Load::new(cluster.bootstrap(), "turns").rate(1000).set("compression.type", "lz4").start();

    for leader in [kraftd, kafka] {
        assert_eq!(cluster.leader(&topic, 0), leader);
        producer.wait_for_more(1000);
        cluster.restart(leader);
        cluster.wait_for_isr(&topic, 0, &[kraftd, kafka]);
    }
    assert_eq!(cluster.leader(&topic, 0), kraftd);
    producer.wait_for_more(1000);

    let report = producer.finish();
    assert_eq!(report.failed, []);
    report.check(&kcat::read(&cluster.bootstrap(), "turns"));
    let log = cluster.node(kraftd).stored_batches("turns", 0);
    assert!(log == cluster.node(kafka).stored_batches("turns", 0), "the two replicas differ");
    let mut epochs: Vec<_> = batches(&log).map(|batch| batch.unwrap().leader_epoch()).collect();
    epochs.dedup();
    assert!(epochs.len() >= 3, "the batches are of the epochs {epochs:?}");
}

#[test]
fn both_engines_lead_in_turn_under_an_apache_kafka_controller() {
    brokers_lead_in_turn_under(ApacheKafka);
}

#[test]
fn both_engines_lead_in_turn_under_a_kraftd_controller() {
    brokers_lead_in_turn_under(Kraftd);
}

#[test]
fn each_engine_carries_on_from_the_others_directory() {
    let node = NodeId(1);
    let mut cluster = with_short_sessions(Cluster::of(1, Kraftd, Combined));
    let topic = cluster.create_topic("t", 1, 1, &[]);
    let producer = cluster.producer_id();
    let batch = |n: i32| {
        let batch = Batch::of([n.to_string()]).times([recent_time() + i64::from(n)]);
        batch.producer(producer, 0, n).compressed(Compression::Snappy)
    };
    cluster.write_batch(&topic, 0, &batch(0));
    for (n, engine) in [(1, ApacheKafka), (2, Kraftd)] {
        cluster.stop(node);
        cluster.node_mut(node).set_engine(engine);
        cluster.start(node);
        assert_eq!(cluster.write_batch(&topic, 0, &batch(n - 1)), Offset((n - 1).into()), "a retry under {engine:?}");
        cluster.write_batch(&topic, 0, &batch(n));
        assert_eq!(cluster.offset(&topic, 0, recent_time() + 1), Offset(1));
    }
    assert_eq!(cluster.read(&topic, 0), ["0", "1", "2"]);
}

mod long {
    use super::*;

    #[test]
    fn voters_of_both_engines_elect_each_other_and_keep_one_metadata_log() {
        let voters = Cluster::of(1, ApacheKafka, Controller).nodes(2, Kraftd, Controller);
        let mut cluster = with_short_sessions(voters.nodes(1, Kraftd, Broker));
        let (kafka, mut led, mut topics) = (NodeId(1), Vec::new(), Vec::new());
        while !(led.contains(&kafka) && led.last() != Some(&kafka)) {
            assert!(led.len() < 20, "the leaders were {led:?}");
            let leader = cluster.quorum_leader();
            led.push(leader);
            topics.push(cluster.create_topic(&format!("t{}", led.len()), 1, 1, &[]));
            cluster.restart(leader);
            eventually("every voter has caught up", || {
                let quorum = cluster.connect_controller(cluster.quorum_leader()).try_describe_quorum().ok()?;
                quorum.current_voters.iter().all(|voter| voter.log_end_offset >= quorum.high_watermark).then_some(())
            });
        }
        for topic in &topics {
            assert_eq!(&cluster.topic(&topic.name), topic);
        }
        let logs: Vec<_> = (1..=3).map(|id| cluster.node(NodeId(id)).stored_batches("__cluster_metadata", 0)).collect();
        let shortest = logs.iter().map(Vec::len).min().unwrap();
        assert!(shortest > 0 && logs.iter().all(|log| log[..shortest] == logs[0][..shortest]));
    }
}
