//! An idempotent producer's retries after a change of leader or a restart.

use kraftd_e2e::requests::produce;
use kraftd_e2e::{Batch, Cluster, Engine, Roles, Topic, eventually};
use kraftd_wire::{ErrorCode, NodeId, ProducerId};

const FIRST: NodeId = NodeId(2);
const SECOND: NodeId = NodeId(1);
const REFUSED: Answer = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);

type Answer = Result<i64, ErrorCode>;

fn send(cluster: &Cluster, leader: NodeId, topic: &Topic, producer: ProducerId, sequence: i32) -> Answer {
    let request = produce(topic, 0, -1, Batch::of(["a"]).producer(producer, 0, sequence).encode());
    eventually("the broker leads", || {
        let answer = cluster.connect(leader).call(&request).responses.remove(0).partition_responses.remove(0);
        let result = answer.error_code.into_result().map(|()| answer.base_offset.0);
        Some(result).filter(|_| !answer.error_code.is_retriable())
    })
}

/// The answers to retries of batches 0 to 7, of which the first leader wrote two.
fn after_a_change_of_leader(engine: Engine, late_retries: bool) -> Vec<Answer> {
    let builder = Cluster::of(1, engine, Roles::Combined).nodes(1, engine, Roles::Broker);
    let mut cluster = if late_retries { builder } else { builder.without_late_retries() }.start();
    let (topic, id) = (cluster.create_topic_on("t", &[&[FIRST.0, SECOND.0]], &[]), cluster.producer_id());
    (0..2).for_each(|sequence| assert_eq!(send(&cluster, FIRST, &topic, id, sequence), Ok(sequence.into())));
    cluster.stop(FIRST);
    (2..8).for_each(|sequence| assert_eq!(send(&cluster, SECOND, &topic, id, sequence), Ok(sequence.into())));
    (0..8).map(|sequence| send(&cluster, SECOND, &topic, id, sequence)).collect()
}

#[test]
fn a_former_leaders_batch_is_known_after_five_more_unless_late_retries_are_off() {
    let mut expected = after_a_change_of_leader(Engine::ApacheKafka, false);
    assert_eq!(expected[..3], [REFUSED; 3]);
    assert_eq!(after_a_change_of_leader(Engine::Kraftd, false), expected);
    expected[..2].copy_from_slice(&[Ok(0), Ok(1)]);
    assert_eq!(after_a_change_of_leader(Engine::Kraftd, true), expected);
}

/// The answers to retries of three batches from before a clean stop and one from after, and then the same for a kill.
fn after_restarts(engine: Engine, late_retries: bool) -> Vec<Answer> {
    let builder = Cluster::of(1, engine, Roles::Combined);
    let mut cluster = if late_retries { builder } else { builder.without_late_retries() }.start();
    let (node, topic, id) = (cluster.brokers()[0], cluster.create_topic("t", 1, 1, &[]), cluster.producer_id());
    let mut answers = Vec::new();
    for (first, end) in [(0, Cluster::stop as fn(&mut Cluster, NodeId)), (4, Cluster::kill)] {
        (first..first + 3).for_each(|it| assert_eq!(send(&cluster, node, &topic, id, it), Ok(it.into())));
        end(&mut cluster, node);
        cluster.start(node);
        assert_eq!(send(&cluster, node, &topic, id, first + 3), Ok((first + 3).into()));
        answers.extend((first..first + 4).map(|sequence| send(&cluster, node, &topic, id, sequence)));
    }
    answers
}

#[test]
fn a_restart_forgets_no_batch_in_flight_unless_late_retries_are_off() {
    let expected = after_restarts(Engine::ApacheKafka, false);
    assert_eq!(expected, [REFUSED, REFUSED, Ok(2), Ok(3), REFUSED, REFUSED, Ok(6), Ok(7)]);
    assert_eq!(after_restarts(Engine::Kraftd, false), expected);
    assert_eq!(after_restarts(Engine::Kraftd, true), Vec::from_iter((0..8).map(Ok)));
}
