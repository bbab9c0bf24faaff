//! The transaction coordinator, transactional writes, and markers.

use std::borrow::Borrow;

use kraftd_e2e::differential::{Side, compare, versions};
use kraftd_e2e::{Batch, Cluster, Topic, eventually, groups, records, requests};
use kraftd_protocol::add_partitions_to_txn_request::{AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction};
use kraftd_protocol::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, Offset, ProducerId};

/// A transactional producer.
#[derive(Clone)]
pub struct Owner {
    pub name: String,
    id: ProducerId,
    epoch: i16,
}

pub fn init(name: &str) -> InitProducerIdRequest {
    InitProducerIdRequest {
        transactional_id: Some(name.to_owned()),
        transaction_timeout_ms: 60_000,
        ..Default::default()
    }
}

impl Owner {
    /// A new producer at epoch 1, so that there is an older epoch to try.
    pub fn new(side: &mut Side<impl Borrow<Cluster>>) -> Self {
        side.time_field("transaction_start_time_ms");
        let name = side.name("transactions");
        let first = eventually("the coordinator is ready", || {
            side.client().call(&groups::find(&name, 1));
            Some(side.client().call(&init(&name))).filter(|given| given.error_code.is_ok())
        });
        let epoch = side.client().call(&init(&name)).producer_epoch;
        Self { name, id: first.producer_id, epoch }
    }

    pub fn at(&self, epoch: i16) -> Self {
        Self { epoch, ..self.clone() }
    }

    /// Those that the coordinator must refuse.
    fn impostors(&self) -> [Self; 5] {
        let named = |name: &str| Self { name: name.to_owned(), ..self.clone() };
        [
            self.at(self.epoch - 1),
            self.at(self.epoch + 1),
            Self { id: ProducerId(1 << 40), ..self.clone() },
            named("nobody"),
            named(""),
        ]
    }

    /// In the forms of both clients and brokers.
    pub fn add(&self, topic: &Topic, partitions: &[i32], verify_only: bool) -> AddPartitionsToTxnRequest {
        let topics = vec![AddPartitionsToTxnTopic {
            name: topic.name.clone(),
            partitions: partitions.to_vec(),
            ..Default::default()
        }];
        AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.name.clone(),
            v3_and_below_producer_id: self.id,
            v3_and_below_producer_epoch: self.epoch,
            v3_and_below_topics: topics.clone(),
            transactions: vec![AddPartitionsToTxnTransaction {
                transactional_id: self.name.clone(),
                producer_id: self.id,
                producer_epoch: self.epoch,
                verify_only,
                topics,
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    pub fn write(&self, topic: &Topic, sequence: i32) -> ProduceRequest {
        self.write_value(topic, sequence, "a")
    }

    pub fn write_value(&self, topic: &Topic, sequence: i32, value: &str) -> ProduceRequest {
        let batch = Batch::of([value]).producer(self.id, self.epoch, sequence).transactional().encode();
        ProduceRequest { transactional_id: Some(self.name.clone()), ..requests::produce(topic, 0, -1, batch) }
    }

    pub fn end(&self, committed: bool) -> EndTxnRequest {
        let (transactional_id, producer_id, producer_epoch) = (self.name.clone(), self.id, self.epoch);
        EndTxnRequest { transactional_id, producer_id, producer_epoch, committed, ..Default::default() }
    }

    /// Records the transaction's state, once no markers are out.
    #[track_caller]
    pub fn look(&self, side: &mut Side<impl Borrow<Cluster>>) {
        let request = DescribeTransactionsRequest { transactional_ids: vec![self.name.clone()], ..Default::default() };
        eventually("the markers are written", || {
            !side.client().call(&request).transaction_states[0].transaction_state.starts_with("Prepare")
        });
        side.unordered("partitions");
        side.call(0, &request);
    }
}

#[track_caller]
fn read_committed(side: &mut Side, topic: &Topic) {
    let request = FetchRequest { isolation_level: 1, ..requests::fetch(topic, 0, Offset(0)) };
    let data = side.client().call(&request).responses.remove(0).partitions.remove(0);
    let aborted: Vec<_> = data.aborted_transactions.iter().flatten().map(|aborted| aborted.first_offset).collect();
    let offsets: Vec<_> = records::decode(&data.records).iter().map(|record| record.offset).collect();
    side.note("read_committed", &(data.high_watermark, data.last_stable_offset, aborted, offsets));
}

#[test]
fn init_producer_id_bumps_retries_and_fences() {
    compare(|side| {
        for version in [0, 3, 5] {
            let owner = Owner::new(side);
            let holding = |producer_id, producer_epoch| InitProducerIdRequest {
                producer_id,
                producer_epoch,
                ..init(&owner.name)
            };
            for (id, epoch) in [
                (owner.id, 1),
                (owner.id, 1),
                (owner.id, 0),
                (ProducerId(1 << 40), 2),
                (owner.id, -1),
                (ProducerId::NONE, -1),
                (owner.id, 1),
            ] {
                side.call(version, &holding(id, epoch));
            }
            for transaction_timeout_ms in [0, 900_001] {
                side.call(version, &InitProducerIdRequest { transaction_timeout_ms, ..init(&owner.name) });
            }
            owner.look(side);
        }
    });
}

#[test]
fn a_new_instance_aborts_the_open_transaction() {
    compare(|side| {
        let (owner, topic) = (Owner::new(side), side.topic(1, &[]));
        side.call(12, &owner.write(&topic, 0));
        side.call(5, &init(&owner.name));
        owner.look(side);
        side.call(5, &init(&owner.name));
        side.call(12, &owner.write(&topic, 1));
        side.call(5, &owner.end(true));
        read_committed(side, &topic);
    });
}

#[test]
fn partitions_and_offsets_are_added_only_for_the_current_producer() {
    compare(|side| {
        side.unordered("results_by_partition");
        let topic = side.topic(3, &[]);
        for version in [0, 3, 4, 5] {
            let owner = Owner::new(side);
            side.call(version, &owner.add(&topic, &[0, 7], false));
            side.call(version, &owner.add(&topic, &[0, 1], false));
            side.call(version, &owner.add(&topic, &[1, 2], true));
            for impostor in owner.impostors() {
                side.call(version, &impostor.add(&topic, &[0], false));
                side.call(version, &impostor.add(&topic, &[0], true));
            }
            owner.look(side);
        }
        for version in versions::<AddOffsetsToTxnRequest>() {
            let owner = Owner::new(side);
            for Owner { name: transactional_id, id: producer_id, epoch: producer_epoch } in
                [&owner.impostors()[..], std::slice::from_ref(&owner)].concat()
            {
                let group_id = "g".to_owned();
                side.call(
                    version,
                    &AddOffsetsToTxnRequest {
                        transactional_id,
                        producer_id,
                        producer_epoch,
                        group_id,
                        ..Default::default()
                    },
                );
            }
            owner.look(side);
        }
    });
}

#[test]
fn end_txn_in_every_state_and_at_every_epoch() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for (version, first, second) in
            [0, 5].into_iter().flat_map(|v| [(v, true, true), (v, true, false), (v, false, true), (v, false, false)])
        {
            let owner = Owner::new(side);
            side.call(version, &owner.end(true));
            side.client().call_at(3, &owner.add(&topic, &[0], false));
            for impostor in owner.impostors() {
                side.call(version, &impostor.end(first));
            }
            for (epoch, committed) in [(1, first), (1, second), (2, second)] {
                side.call(version, &owner.at(epoch).end(committed));
                owner.look(side);
            }
        }
    });
}

#[test]
fn a_write_needs_its_partition_in_the_transaction_and_shows_once_that_ends() {
    compare(|side| {
        for (version, end_version, committed) in [(3, 0, true), (11, 4, false), (12, 5, true), (13, 5, false)] {
            let (owner, topic) = (Owner::new(side), side.topic(1, &[]));
            for impostor in &owner.impostors()[..4] {
                side.call(version, &impostor.write(&topic, 0));
            }
            // The refused batches may have left their epoch with the partition.
            let topic = side.topic(1, &[]);
            let code =
                side.client().call_at(version, &owner.write(&topic, 0)).responses[0].partition_responses[0].error_code;
            // Apache Kafka words its refusal for whichever request it verifies first, which may be another case's.
            side.note("refused", &matches!(code, ErrorCode::INVALID_TXN_STATE | ErrorCode::TRANSACTION_ABORTABLE));
            side.client().call_at(3, &owner.add(&topic, &[0], false));
            side.call(version, &owner.write(&topic, 0));
            read_committed(side, &topic);
            side.call(end_version, &owner.end(committed));
            owner.look(side);
            read_committed(side, &topic);
        }
    });
}

#[test]
fn markers_are_refused_from_older_producers_and_coordinators() {
    compare(|side| {
        side.unordered("partitions");
        for version in versions::<WriteTxnMarkersRequest>() {
            let (owner, topic) = (Owner::new(side), side.topic(1, &[]));
            side.call(12, &owner.write(&topic, 0));
            for (producer_epoch, coordinator_epoch, index) in
                [(0, 5, 0), (1, 5, 0), (2, 5, 0), (2, 5, 0), (2, 4, 0), (2, 5, 7)]
            {
                let topics = vec![WritableTxnMarkerTopic {
                    name: topic.name.clone(),
                    partition_indexes: vec![index],
                    ..Default::default()
                }];
                let marker = WritableTxnMarker {
                    producer_id: owner.id,
                    producer_epoch,
                    coordinator_epoch,
                    topics,
                    transaction_version: 2,
                    ..Default::default()
                };
                side.call(version, &WriteTxnMarkersRequest { markers: vec![marker], ..Default::default() });
            }
            read_committed(side, &topic);
        }
    });
}

#[test]
fn transactions_are_listed_and_described() {
    compare(|side| {
        let (owner, topic) = (Owner::new(side), side.topic(1, &[]));
        side.call(12, &owner.write(&topic, 0));
        let own = ListTransactionsRequest { producer_id_filters: vec![owner.id], ..Default::default() };
        eventually("every shard is loaded", || side.client().call(&own).error_code.is_ok());
        let in_state = |state: &str| ListTransactionsRequest { state_filters: vec![state.to_owned()], ..own.clone() };
        let named = |pattern: &str| ListTransactionsRequest {
            transactional_id_pattern: Some(pattern.to_owned()),
            ..own.clone()
        };
        let old = ListTransactionsRequest { duration_filter: 3_600_000, ..own.clone() };
        for version in versions::<ListTransactionsRequest>() {
            for request in [
                in_state("Ongoing"),
                in_state("Dead"),
                in_state("ongoing"),
                named(".*"),
                named("t"),
                named("("),
                old.clone(),
            ] {
                side.call(version, &request);
            }
        }
        side.call(
            0,
            &DescribeTransactionsRequest {
                transactional_ids: vec!["nobody".into(), String::new()],
                ..Default::default()
            },
        );
    });
}
