//! Fetch, as a consumer sends it.

use kraftd_e2e::differential::{Side, compare, versions};
use kraftd_e2e::requests::fetch;
use kraftd_e2e::{Batch, Topic, records};
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::{FetchPartition, ForgottenTopic};
use kraftd_wire::batch::{Compression, batches};
use kraftd_wire::{LeaderEpoch, NodeId, Offset};

use super::unknown_topic;

/// Two partitions, each with offsets 0 to 5 in three batches.
fn filled(side: &mut Side) -> Topic {
    let topic = side.topic(2, &[]);
    for partition in [0, 1] {
        for values in [["a", "b"], ["c", "d"], ["e", "f"]] {
            side.cluster().write(&topic, partition, &values);
        }
    }
    topic
}

fn both_partitions(topic: &Topic, offset: Offset) -> FetchRequest {
    let mut request = fetch(topic, 0, offset);
    let second = FetchPartition { partition: 1, ..request.topics[0].partitions[0].clone() };
    request.topics[0].partitions.push(second);
    request
}

fn with(mut request: FetchRequest, change: impl Fn(&mut FetchPartition)) -> FetchRequest {
    request.topics[0].partitions.iter_mut().for_each(change);
    request
}

#[test]
fn a_fetch_starts_at_the_batch_that_holds_its_offset_and_stays_inside_the_log() {
    compare(|side| {
        let topic = filled(side);
        for version in versions::<FetchRequest>() {
            for offset in [0, 3, 5, 6, 7, -1, i64::MAX] {
                for isolation_level in [0, 1] {
                    side.call(version, &FetchRequest { isolation_level, ..fetch(&topic, 0, Offset(offset)) });
                }
            }
        }
    });
}

#[test]
fn unknown_topics_and_partitions_are_refused() {
    compare(|side| {
        let topic = side.topic(1, &[]);
        for version in versions::<FetchRequest>() {
            side.call(version, &fetch(&unknown_topic(), 0, Offset(0)));
            side.call(version, &fetch(&topic, 1, Offset(0)));
            side.call(version, &fetch(&topic, -1, Offset(0)));
            side.call(version, &FetchRequest::default());
        }
    });
}

/// A broker may end its answer with part of a batch, which every client drops, so only whole batches are compared.
#[test]
fn size_limits_hold_except_for_the_first_batch() {
    compare(|side| {
        let topic = filled(side);
        for version in versions::<FetchRequest>() {
            for (max_bytes, partition_max_bytes) in [(1, 1), (0, 0), (1000, 1), (1000, 160), (160, 1000), (320, 1000)] {
                let request = FetchRequest { max_bytes, ..both_partitions(&topic, Offset(0)) };
                let request = with(request, |partition| partition.partition_max_bytes = partition_max_bytes);
                for partition in &side.client().call_at(version, &request).responses[0].partitions {
                    let whole = batches(&records::bytes(&partition.records)).count();
                    let what = format!("v{version}, limits {max_bytes} and {partition_max_bytes}");
                    side.note(&what, &(partition.partition_index, partition.error_code, whole));
                }
            }
        }
    });
}

#[test]
fn a_fetch_that_waits_in_vain_returns_what_there_is() {
    compare(|side| {
        let topic = filled(side);
        for version in versions::<FetchRequest>() {
            side.call(version, &FetchRequest { max_wait_ms: 50, min_bytes: 1, ..fetch(&topic, 0, Offset(6)) });
            side.call(version, &FetchRequest { max_wait_ms: 50, min_bytes: 9999, ..fetch(&topic, 0, Offset(4)) });
        }
    });
}

#[test]
fn leader_epochs_are_checked_and_divergence_is_reported() {
    compare(|side| {
        let topic = filled(side);
        for version in [12, 18] {
            for (current, last_fetched, offset) in [(0, -1, 4), (1, -1, 4), (0, 0, 6), (0, 0, 9), (0, 3, 4)] {
                let request = with(fetch(&topic, 0, Offset(offset)), |partition| {
                    partition.current_leader_epoch = LeaderEpoch(current);
                    partition.last_fetched_epoch = LeaderEpoch(last_fetched);
                });
                side.call(version, &request);
            }
        }
    });
}

#[test]
fn a_broker_that_is_no_replica_cannot_follow() {
    compare(|side| {
        let topic = filled(side);
        let mut request = FetchRequest { replica_id: NodeId(7), ..fetch(&topic, 0, Offset(0)) };
        request.replica_state.replica_id = NodeId(7);
        for version in versions::<FetchRequest>() {
            side.call(version, &request);
            side.call(version, &with(request.clone(), |partition| partition.current_leader_epoch = LeaderEpoch(0)));
        }
    });
}

#[test]
fn a_zstd_topic_needs_version_10() {
    compare(|side| {
        let topic = side.topic(1, &[("compression.type", "zstd")]);
        side.cluster().write_batch(&topic, 0, &Batch::of(["a"]).compressed(Compression::Zstd));
        for version in [4, 9, 10] {
            side.call(version, &fetch(&topic, 0, Offset(0)));
        }
    });
}

#[test]
fn a_session_reports_only_what_changed_and_checks_its_epoch() {
    compare(|side| {
        for version in [7, 18] {
            let topic = filled(side);
            let opening = FetchRequest { session_epoch: 0, ..both_partitions(&topic, Offset(6)) };
            let session_id = side.call(version, &opening).session_id;
            let next = |session_epoch| FetchRequest { session_id, session_epoch, ..Default::default() };
            side.call(version, &next(1));
            side.cluster().write(&topic, 1, &["g"]);
            side.call(version, &next(2));
            side.call(version, &next(2));
            side.call(version, &FetchRequest { topics: fetch(&topic, 1, Offset(7)).topics, ..next(3) });

            let forgotten = ForgottenTopic {
                topic: topic.name.clone(),
                topic_id: topic.id,
                partitions: vec![1],
                ..Default::default()
            };
            side.cluster().write(&topic, 1, &["h"]);
            side.call(version, &FetchRequest { forgotten_topics_data: vec![forgotten], ..next(4) });
            side.call(if version == 7 { 18 } else { 7 }, &next(5));

            side.call(version, &FetchRequest { session_id, ..fetch(&topic, 0, Offset(6)) });
            side.call(version, &next(5));
        }
    });
}
