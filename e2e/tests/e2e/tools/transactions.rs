//! `kraftd transactions`, on a cluster that does not verify transactional writes.

use kraftd_e2e::{Batch, Topic, eventually, requests};
use kraftd_protocol::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kraftd_protocol::{AddPartitionsToTxnRequest, InitProducerIdRequest, ProduceRequest};
use kraftd_wire::{ErrorCode, ProducerId};
use serde_json::json;

use super::*;

/// Later versions add the partition to the transaction by themselves.
const PRODUCE_VERSION: i16 = 9;
const CLIENTS_ADD_PARTITIONS_VERSION: i16 = 3;

/// Writes a record in a transaction that stays open. Unless the coordinator is told, it hangs.
fn begin(cluster: &Cluster, id: &str, topic: &Topic, partition: i32, tells_coordinator: bool) -> ProducerId {
    let mut client = cluster.client();
    let transactional_id = Some(id.to_owned());
    let init = InitProducerIdRequest { transactional_id, transaction_timeout_ms: 600_000, ..Default::default() };
    let producer = eventually("the producer gets its id", || {
        client.call(&kraftd_e2e::groups::find(id, 1));
        Some(client.call(&init)).filter(|answer| answer.error_code.is_ok())
    });
    if tells_coordinator {
        let partitions = vec![partition];
        let add = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: id.to_owned(),
            v3_and_below_producer_id: producer.producer_id,
            v3_and_below_producer_epoch: producer.producer_epoch,
            v3_and_below_topics: vec![AddPartitionsToTxnTopic {
                name: topic.name.clone(),
                partitions,
                ..Default::default()
            }],
            ..Default::default()
        };
        client.call_at(CLIENTS_ADD_PARTITIONS_VERSION, &add);
    }
    let batch = Batch::of([id]).producer(producer.producer_id, producer.producer_epoch, 0).transactional();
    let request = ProduceRequest {
        transactional_id: Some(id.to_owned()),
        ..requests::produce(topic, partition, -1, batch.encode())
    };
    let answer = client.call_at(PRODUCE_VERSION, &request);
    assert_eq!(answer.responses[0].partition_responses[0].error_code, ErrorCode::NONE);
    producer.producer_id
}

pub fn are_listed_terminated_and_aborted(cluster: &Cluster) {
    let topic = cluster.create_topic("txn", 2, 1, &[]);
    cluster.write(&topic, 0, &["before"]);
    let lost = begin(cluster, "lost", &topic, 0, false);
    let live = begin(cluster, "live", &topic, 1, true);
    cluster.write(&topic, 0, &["after"]);
    let committed = || text(cluster, "consume --topic txn --from-beginning -e --isolation-level read_committed");
    assert_eq!(committed(), "before\n");

    assert_eq!(column(&json(cluster, "transactions list"), "state"), json!(["Ongoing", "Empty"]));
    for (filter, expected) in [("--state Ongoing", "live"), ("--transactional-id-pattern lo.*", "lost")] {
        assert_eq!(
            column(&json(cluster, &format!("transactions list {filter}")), "transactionalId"),
            json!([expected])
        );
    }
    refused(cluster, "transactions list --state Open", "is not a state");
    assert_eq!(json(cluster, "transactions describe --transactional-id live")[0]["partitions"], json!(["txn-1"]));
    let producers = json(cluster, "transactions describe-producers --topic txn --partition 1");
    assert_eq!(column(&producers, "producerId"), json!([live.0]));

    let find = "transactions find-hanging --max-transaction-timeout";
    assert_eq!(json(cluster, &format!("{find} 600")), json!([]), "its producer has written lately");
    for scope in ["", "--broker-id 1", "--topic txn --partition 0"] {
        let hanging = json(cluster, &format!("{find} 0 {scope}"));
        assert_eq!([column(&hanging, "producerId"), column(&hanging, "startOffset")], [json!([lost.0]), json!([1])]);
    }
    refused(cluster, "transactions abort --topic txn --partition 1 --start-offset 0", "does not hang");
    refused(cluster, "transactions abort --topic txn --partition 0 --start-offset 0", "No open transaction begins");
    text(cluster, "transactions abort --topic txn --partition 0 --start-offset 1");
    assert_eq!(committed(), "before\nafter\n");
    assert_eq!(json(cluster, &format!("{find} 0")), json!([]));

    refused(cluster, "transactions terminate --transactional-id absent", "There is no transactional id");
    text(cluster, "transactions forceTerminateTransaction --transactionalId live");
    let producers = json(cluster, "transactions describe-producers --topic txn --partition 1");
    assert_eq!(column(&producers, "startOffset"), json!([null]));
}
