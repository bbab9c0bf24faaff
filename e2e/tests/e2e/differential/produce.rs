//! Produce, and InitProducerId for idempotent producers.

use bytes::Bytes;
use kraftd_e2e::differential::{compare, versions};
use kraftd_e2e::records::recent_time;
use kraftd_e2e::requests::{self, LATEST, produce};
use kraftd_e2e::{Batch, eventually, records};
use kraftd_protocol::{InitProducerIdRequest, ProduceRequest};
use kraftd_wire::batch::{Compression, Marker, Producer, crc32c};
use kraftd_wire::{Offset, ProducerId};

use super::unknown_topic;

fn batch() -> Bytes {
    Batch::of(["a", "b"]).encode()
}

/// `batch` with `bytes` at `position`, and a checksum that covers the change.
fn altered(batch: Bytes, position: usize, bytes: &[u8]) -> Bytes {
    let mut batch = batch.to_vec();
    batch[position..][..bytes.len()].copy_from_slice(bytes);
    let checksum = crc32c(&batch[21..]);
    batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    batch.into()
}

#[test]
fn batches_get_consecutive_offsets_and_are_stored_as_sent() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for version in versions::<ProduceRequest>() {
            for codec in [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4] {
                side.call(version, &produce(&topic, 0, 1, Batch::of(["a", "b"]).compressed(codec).encode()));
            }
            side.call(version, &produce(&topic, 0, -1, batch()));
        }
        side.call(18, &requests::fetch(&topic, 0, Offset(0)));
    });
}

#[test]
fn zstd_needs_version_7() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for version in [3, 6, 7, 13] {
            side.call(version, &produce(&topic, 0, -1, Batch::of(["a"]).compressed(Compression::Zstd).encode()));
        }
    });
}

#[test]
fn unknown_topics_and_partitions_and_acks_are_refused() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for version in versions::<ProduceRequest>() {
            side.call(version, &produce(&unknown_topic(), 0, -1, batch()));
            side.call(version, &produce(&topic, 1, -1, batch()));
            side.call(version, &produce(&topic, -1, -1, batch()));
            side.call(version, &produce(&topic, 0, 2, batch()));
            side.call(version, &ProduceRequest { acks: 1, ..Default::default() });
        }
    });
}

#[test]
fn one_bad_partition_does_not_fail_its_neighbour() {
    compare(|side| {
        side.unordered("partition_responses");
        let topic = side.topic(2, &[]);
        for version in versions::<ProduceRequest>() {
            let mut request = produce(&topic, 0, -1, batch());
            for (partition, batch) in [(1, altered(batch(), 57, &[0, 0, 0, 9])), (2, batch())] {
                let other = produce(&topic, partition, -1, batch).topic_data.remove(0);
                request.topic_data[0].partition_data.extend(other.partition_data);
            }
            side.call(version, &request);
        }
    });
}

#[test]
fn malformed_batches_are_refused_and_leave_no_trace() {
    let mut corrupt = batch().to_vec();
    *corrupt.last_mut().unwrap() ^= 1;
    let cases: [(&str, Bytes); 15] = [
        ("nothing", Bytes::new()),
        ("half a header", batch().slice(..30)),
        ("a cut record", batch().slice(..batch().len() - 1)),
        ("two batches", [batch(), batch()].concat().into()),
        ("a wrong checksum", corrupt.into()),
        ("magic 1", altered(batch(), 16, &[1])),
        ("magic 3", altered(batch(), 16, &[3])),
        ("a base offset", altered(batch(), 7, &[5])),
        ("a length below the header's", altered(batch(), 8, &[0, 0, 0, 4])),
        ("too high a count", altered(batch(), 57, &[0, 0, 0, 3])),
        ("no records", altered(batch(), 57, &[0, 0, 0, 0])),
        ("too high a last offset", altered(batch(), 23, &[0, 0, 0, 7])),
        ("plain bytes marked as gzip", altered(batch(), 22, &[1])),
        (
            "a control batch",
            Marker { commit: true, coordinator_epoch: 0 }.to_batch(Producer { id: ProducerId(9), epoch: 0 }, 5),
        ),
        ("a producer without a sequence", Batch::of(["a"]).producer(ProducerId(9), 0, -1).encode()),
    ];
    compare(|side| {
        let topic = side.topic(1, &[]);
        for version in versions::<ProduceRequest>() {
            for (what, batch) in &cases {
                let answer = side.cluster().client().try_call_at(version, &produce(&topic, 0, -1, batch.clone()));
                side.note(&format!("{what} at v{version}"), &answer.ok());
            }
        }
        side.call(11, &requests::list_offsets(&topic, 0, LATEST));
    });
}

#[test]
fn a_topics_settings_bound_what_it_takes() {
    compare(|side| {
        let small = side.topic(1, &[("max.message.bytes", "200")]);
        let compacted = side.topic(1, &[("cleanup.policy", "compact")]);
        let punctual = side.topic(1, &[("message.timestamp.before.max.ms", "86400000")]);
        let strict = side.topic(1, &[("min.insync.replicas", "2")]);
        let now = recent_time();
        for version in versions::<ProduceRequest>() {
            for (topic, batch) in [
                (&small, Batch::of(["x".repeat(300)])),
                (&compacted, Batch::of(["keyed", "not", "nor"]).keys(["k"])),
                (&compacted, Batch::of(["keyed"]).keys(["k"])),
                (&punctual, Batch::of(["a", "b"]).times([now, 1000])),
                (&punctual, Batch::of(["a"]).times([now + 86_400_000])),
                (&strict, Batch::of(["a"])),
            ] {
                side.call(version, &produce(topic, 0, -1, batch.encode()));
            }
        }
    });
}

#[test]
fn a_topic_can_impose_its_own_time_and_codec() {
    compare(|side| {
        let topic = side.topic(1, &[("message.timestamp.type", "LogAppendTime"), ("compression.type", "zstd")]);
        let began = records::now();
        for version in versions::<ProduceRequest>() {
            side.call(version, &produce(&topic, 0, -1, Batch::of(["a", "b"]).times([1, 2]).encode()));
        }
        let fetched = side.client().fetch(&topic, 0, Offset(0)).records;
        side.note("attributes", &records::bytes(&fetched)[22]);
        side.time_field("timestamp");
        side.note("records", &records::decode(&fetched));
        side.note("stamped by the broker", &records::decode(&fetched).iter().all(|r| r.timestamp >= began));
    });
}

#[test]
fn acks_0_is_not_answered_and_its_failure_closes_the_connection() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for version in versions::<ProduceRequest>() {
            side.client().send_at(version, &produce(&topic, 0, 0, batch()));
            side.call(version, &produce(&topic, 0, 1, batch()));
            side.expect_close(version, &produce(&topic, 5, 0, batch()));
        }
    });
}

#[test]
fn versions_that_are_not_served_close_the_connection() {
    compare(|side| {
        for version in [2, 14] {
            side.expect_close(version, &produce(&unknown_topic(), 0, 1, batch()));
        }
    });
}

#[test]
fn an_idempotent_producers_sequences_and_epochs_are_checked() {
    compare(|side| {
        for version in versions::<ProduceRequest>() {
            let (topic, id) = (side.topic(1, &[]), side.cluster().producer_id());
            let in_order = (1..8).map(|sequence| (0, sequence));
            // A retry, a gap, a retry of what is remembered and of what is not, new epochs, and the old one again.
            let faults = [(0, 7), (0, 9), (0, 3), (0, 2), (1, 8), (1, 0), (0, 8), (1, 1)];
            for (epoch, sequence) in [(0, 0)].into_iter().chain(in_order).chain(faults) {
                side.call(version, &produce(&topic, 0, -1, Batch::of(["a"]).producer(id, epoch, sequence).encode()));
            }
            let stranger = side.cluster().producer_id();
            side.call(version, &produce(&topic, 0, -1, Batch::of(["a"]).producer(stranger, 3, 41).encode()));
        }
    });
}

#[test]
fn a_transactional_batch_needs_a_transactional_id() {
    compare(|side| {
        let (topic, id) = (side.topic(1, &[]), side.cluster().producer_id());
        for version in versions::<ProduceRequest>() {
            side.call(version, &produce(&topic, 0, -1, Batch::of(["a"]).producer(id, 0, 0).transactional().encode()));
        }
    });
}

#[test]
fn each_init_producer_id_without_a_transaction_gives_a_new_id() {
    compare(|side| {
        let plain = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        let known = side.cluster().producer_id();
        for version in versions::<InitProducerIdRequest>() {
            for request in [
                plain.clone(),
                InitProducerIdRequest { producer_id: known, producer_epoch: 0, ..plain.clone() },
                InitProducerIdRequest { producer_id: known, ..plain.clone() },
                InitProducerIdRequest { producer_epoch: 0, ..plain.clone() },
                InitProducerIdRequest { transactional_id: Some(String::new()), ..plain.clone() },
            ] {
                let answer = eventually("the broker has a block of ids", || {
                    Some(side.client().call_at(version, &request)).filter(|answer| !answer.error_code.is_retriable())
                });
                side.note(&format!("InitProducerId v{version}"), &answer);
            }
        }
    });
}
