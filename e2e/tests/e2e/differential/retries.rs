//! An idempotent producer's retries after a change of leader, on two brokers of each engine.

use kraftd_e2e::requests::produce;
use kraftd_e2e::{Batch, Cluster, Engine, Roles, eventually};
use kraftd_wire::{ErrorCode, NodeId};

const FIRST: NodeId = NodeId(2);
const SECOND: NodeId = NodeId(1);

/// The answers to retries of batches 0 to 7, of which the first leader wrote two.
fn retries(engine: Engine, late_retries: bool) -> Vec<Result<i64, ErrorCode>> {
    let builder = Cluster::of(1, engine, Roles::Combined).nodes(1, engine, Roles::Broker);
    let mut cluster = if late_retries { builder.late_retries() } else { builder }.start();
    let (topic, id) = (cluster.create_topic_on("t", &[&[FIRST.0, SECOND.0]], &[]), cluster.producer_id());
    let send = |cluster: &Cluster, leader, sequence| {
        let request = produce(&topic, 0, -1, Batch::of(["a"]).producer(id, 0, sequence).encode());
        eventually("the broker leads", || {
            let answer = cluster.connect(leader).call(&request).responses.remove(0).partition_responses.remove(0);
            let result = answer.error_code.into_result().map(|()| answer.base_offset.0);
            Some(result).filter(|_| !answer.error_code.is_retriable())
        })
    };
    (0..2).for_each(|sequence| assert_eq!(send(&cluster, FIRST, sequence), Ok(sequence.into())));
    cluster.stop(FIRST);
    (2..8).for_each(|sequence| assert_eq!(send(&cluster, SECOND, sequence), Ok(sequence.into())));
    (0..8).map(|sequence| send(&cluster, SECOND, sequence)).collect()
}

#[test]
fn a_former_leaders_batch_is_forgotten_after_five_more_unless_late_retries_are_on() {
    let mut expected = retries(Engine::ApacheKafka, false);
    assert_eq!(expected[..3], [Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER); 3]);
    assert_eq!(retries(Engine::Kraftd, false), expected);
    expected[..2].copy_from_slice(&[Ok(0), Ok(1)]);
    assert_eq!(retries(Engine::Kraftd, true), expected);
}
