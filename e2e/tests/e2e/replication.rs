//! The ISR, acks and the high watermark, on three brokers whose controller stays up.

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::{Broker, Controller};
use kraftd_e2e::requests::{self, LATEST};
use kraftd_e2e::{Batch, Builder, Cluster, Topic, eventually};
use kraftd_protocol::{FetchRequest, ProduceRequest};
use kraftd_wire::{ErrorCode, NodeId, Offset};

const BROKERS: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];

fn three_brokers() -> Builder {
    Cluster::of(3, Kraftd, Broker).nodes(1, Kraftd, Controller)
}

/// One partition that broker 1 leads, with "first" at offset 0.
fn topic(cluster: &Cluster) -> Topic {
    let topic = cluster.create_topic_on("t", &[&[1, 2, 3]], &[("min.insync.replicas", "2")]);
    cluster.write(&topic, 0, &["first"]);
    topic
}

#[test]
fn a_follower_that_lags_leaves_the_isr_and_rejoins_when_it_has_caught_up() {
    // The session outlasts the test, so only the leader can have taken the follower out.
    let mut cluster =
        three_brokers().set("replica.lag.time.max.ms", 3000).set("broker.session.timeout.ms", 600_000).start();
    let topic = topic(&cluster);
    cluster.pause(NodeId(3));
    cluster.write(&topic, 0, &["second"]);
    cluster.wait_for_isr(&topic, 0, &BROKERS[..2]);

    cluster.resume(NodeId(3));
    cluster.wait_for_isr(&topic, 0, &BROKERS);
    assert_eq!(cluster.node(NodeId(3)).stored_batches("t", 0), cluster.node(NodeId(1)).stored_batches("t", 0));
}

#[test]
fn acks_all_and_consumers_wait_for_every_member_of_the_isr_and_acks_1_does_not() {
    let mut cluster =
        three_brokers().set("replica.lag.time.max.ms", 600_000).set("broker.session.timeout.ms", 600_000).start();
    let topic = topic(&cluster);
    cluster.pause(NodeId(3));
    let mut leader = cluster.connect(NodeId(1));

    leader.send_at(13, &requests::produce(&topic, 0, 0, Batch::of(["acks 0"]).encode()));
    let answer = leader.produce(&topic, 0, 1, Batch::of(["acks 1"]).encode());
    assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, Offset(2)));
    let all = ProduceRequest { timeout_ms: 200, ..requests::produce(&topic, 0, -1, Batch::of(["acks all"]).encode()) };
    assert_eq!(leader.call(&all).responses[0].partition_responses[0].error_code, ErrorCode::REQUEST_TIMED_OUT);
    assert_eq!(cluster.read(&topic, 0), ["first"]);

    cluster.resume(NodeId(3));
    eventually("the high watermark reaches the end", || cluster.offset(&topic, 0, LATEST) == Offset(4));
    assert_eq!(cluster.read(&topic, 0), ["first", "acks 0", "acks 1", "acks all"]);
}

#[test]
fn below_the_minimum_isr_acks_all_is_refused_and_the_high_watermark_stands_still() {
    let mut cluster = three_brokers().start();
    let topic = topic(&cluster);
    cluster.stop(NodeId(2));
    cluster.stop(NodeId(3));
    cluster.wait_for_isr(&topic, 0, &BROKERS[..1]);

    let mut leader = cluster.connect(NodeId(1));
    assert_eq!(
        leader.produce(&topic, 0, -1, Batch::of(["refused"]).encode()).error_code,
        ErrorCode::NOT_ENOUGH_REPLICAS
    );
    assert_eq!(leader.produce(&topic, 0, 1, Batch::of(["hidden"]).encode()).base_offset, Offset(1));
    assert_eq!(cluster.read(&topic, 0), ["first"]);

    cluster.start(NodeId(2));
    cluster.write(&topic, 0, &["last"]);
    assert_eq!(cluster.read(&topic, 0), ["first", "hidden", "last"]);
}

#[test]
fn the_wrong_broker_names_the_leader() {
    let cluster = three_brokers().start();
    let topic = cluster.create_topic_on("t", &[&[1, 2]], &[]);
    let (follower, stranger) = (NodeId(2), NodeId(3));
    for wrong in [follower, stranger] {
        let answer = cluster.connect(wrong).call(&requests::produce(&topic, 0, -1, Batch::of(["a"]).encode()));
        let partition = &answer.responses[0].partition_responses[0];
        assert_eq!(partition.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
        assert_eq!(partition.current_leader.leader_id, NodeId(1));
        assert_eq!(answer.node_endpoints[0].port, i32::from(cluster.node(NodeId(1)).endpoint().port));
        assert_eq!(cluster.connect(wrong).list_offset(&topic, 0, LATEST).error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    }
    let fetched = cluster.connect(stranger).fetch(&topic, 0, Offset(0));
    assert_eq!((fetched.error_code, fetched.current_leader.leader_id), (ErrorCode::NOT_LEADER_OR_FOLLOWER, NodeId(1)));
}

#[test]
fn a_former_leader_drops_what_no_follower_had() {
    let mut cluster = three_brokers().start();
    let topic = topic(&cluster);
    cluster.pause(NodeId(2));
    cluster.pause(NodeId(3));
    let mut leader = cluster.connect(NodeId(1));
    // These fill the answers to the fetches that the followers left waiting, so that the orphan reaches no one.
    for _ in 0..2 {
        leader.produce(&topic, 0, 1, Batch::of(["x".repeat(600_000)]).encode());
    }
    assert!(leader.produce(&topic, 0, 1, Batch::of(["orphan"]).encode()).error_code.is_ok());
    cluster.kill(NodeId(1));
    cluster.resume(NodeId(2));
    cluster.resume(NodeId(3));
    cluster.write(&topic, 0, &["successor"]);

    cluster.start(NodeId(1));
    cluster.wait_for_isr(&topic, 0, &BROKERS);
    let values = cluster.read(&topic, 0);
    assert!(values.ends_with(&["successor".to_owned()]) && !values.contains(&"orphan".to_owned()));
    assert!(cluster.node(NodeId(1)).stored_batches("t", 0) == cluster.node(NodeId(2)).stored_batches("t", 0));
}

#[test]
fn a_new_leader_knows_a_retry_of_what_the_old_one_took() {
    let mut cluster = three_brokers().start();
    let topic = topic(&cluster);
    let batch = Batch::of(["once"]).producer(cluster.producer_id(), 0, 0);
    assert_eq!(cluster.write_batch(&topic, 0, &batch), Offset(1));
    cluster.kill(NodeId(1));
    assert_eq!(cluster.write_batch(&topic, 0, &batch), Offset(1));
    assert_eq!(cluster.read(&topic, 0), ["first", "once"]);
}

#[test]
fn a_follower_left_behind_the_log_start_begins_again_there() {
    let mut cluster = three_brokers().start();
    let topic = topic(&cluster);
    cluster.stop(NodeId(3));
    cluster.write(&topic, 0, &["second"]);
    cluster.write(&topic, 0, &["third"]);
    let deleted = cluster.connect(NodeId(1)).call(&requests::delete_records(&topic, 0, Offset(2)));
    assert_eq!(deleted.topics[0].partitions[0].low_watermark, Offset(2));

    cluster.start(NodeId(3));
    cluster.wait_for_isr(&topic, 0, &BROKERS);
    cluster.stop(NodeId(1));
    cluster.stop(NodeId(2));
    assert_eq!(cluster.read(&topic, 0), ["third"]);
}

#[test]
fn a_followers_abandoned_fetch_that_arrives_late_does_not_hold_the_high_watermark_back() {
    let mut cluster =
        three_brokers().set("replica.lag.time.max.ms", 600_000).set("broker.session.timeout.ms", 600_000).start();
    let topic = topic(&cluster);
    for &id in &BROKERS[1..] {
        cluster.pause(id);
    }
    let mut leader = cluster.connect(NodeId(1));
    leader.produce(&topic, 0, 1, Batch::of(["second"]).encode());
    let fetch_as = |id, offset| {
        let mut request = requests::fetch(&topic, 0, Offset(offset));
        request.replica_state.replica_id = NodeId(id);
        request
    };
    let session_id = leader.call(&FetchRequest { session_epoch: 0, ..fetch_as(3, 2) }).session_id;
    leader.call(&fetch_as(3, 1));

    let mut session_epoch = 0;
    eventually("the high watermark reaches the end", || {
        session_epoch += 1;
        let answer = leader.call(&FetchRequest { session_id, session_epoch, topics: vec![], ..fetch_as(3, 2) });
        assert_eq!(answer.error_code, ErrorCode::NONE);
        leader.call(&fetch_as(2, 2)).responses[0].partitions[0].high_watermark == Offset(2)
    });
}
