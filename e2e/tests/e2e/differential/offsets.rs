//! ListOffsets, OffsetForLeaderEpoch and DeleteRecords.

use kraftd_e2e::differential::{Side, compare, versions};
use kraftd_e2e::records::recent_time;
use kraftd_e2e::requests::{EARLIEST, LATEST, delete_records, fetch, list_offsets};
use kraftd_e2e::{Batch, Topic};
use kraftd_protocol::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kraftd_protocol::{DeleteRecordsRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest};
use kraftd_wire::batch::Compression;
use kraftd_wire::{LeaderEpoch, Offset};

use super::unknown_topic;

/// Offsets 0 to 8, whose times go backwards inside a batch, inside a compressed one, and between batches.
fn filled(side: &mut Side) -> Topic {
    let topic = side.topic(1, &[]);
    for (times, codec) in
        [([10, 30, 20], Compression::None), ([40, 90, 50], Compression::Lz4), ([5, 60, 90], Compression::None)]
    {
        let batch = Batch::of(["a", "b", "c"]).times(times.map(|time| recent_time() + time)).compressed(codec);
        side.cluster().write_batch(&topic, 0, &batch);
    }
    topic
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it() {
    compare(|side| {
        let topic = filled(side);
        for version in versions::<ListOffsetsRequest>() {
            side.call(version, &list_offsets(&topic, 0, 0));
            for time in [5, 10, 11, 20, 31, 41, 60, 90, 91] {
                side.call(version, &list_offsets(&topic, 0, recent_time() + time));
            }
        }
    });
}

#[test]
fn each_special_time_needs_its_version() {
    compare(|side| {
        for topic in [filled(side), side.topic(1, &[])] {
            for version in [1, 7, 8, 9, 11] {
                for time in -7..=0 {
                    side.call(version, &list_offsets(&topic, 0, time));
                }
            }
            side.call(11, &ListOffsetsRequest { isolation_level: 1, ..list_offsets(&topic, 0, LATEST) });
        }
    });
}

#[test]
fn list_offsets_refuses_unknown_and_repeated_partitions_and_newer_epochs() {
    compare(|side| {
        let topic = filled(side);
        let (mut repeated, mut newer) = (list_offsets(&topic, 0, LATEST), list_offsets(&topic, 0, LATEST));
        repeated.topics[0].partitions.extend(list_offsets(&topic, 0, EARLIEST).topics.remove(0).partitions);
        newer.topics[0].partitions[0].current_leader_epoch = LeaderEpoch(1);
        for version in versions::<ListOffsetsRequest>() {
            side.call(version, &list_offsets(&unknown_topic(), 0, LATEST));
            side.call(version, &list_offsets(&topic, 1, LATEST));
            side.call(version, &repeated);
            side.call(version, &newer);
        }
    });
}

#[test]
fn an_epoch_ends_at_the_log_end_and_an_unknown_one_nowhere() {
    let request = |topic: &Topic, partition, current, asked| {
        let partitions = vec![OffsetForLeaderPartition {
            partition,
            current_leader_epoch: LeaderEpoch(current),
            leader_epoch: LeaderEpoch(asked),
            ..Default::default()
        }];
        let topics = vec![OffsetForLeaderTopic { topic: topic.name.clone(), partitions, ..Default::default() }];
        OffsetForLeaderEpochRequest { topics, ..Default::default() }
    };
    compare(|side| {
        for topic in [filled(side), side.topic(1, &[]), unknown_topic()] {
            for version in versions::<OffsetForLeaderEpochRequest>() {
                for (partition, current, asked) in [(0, -1, 0), (0, 0, 0), (0, 0, 1), (0, 0, -1), (0, 1, 0), (1, 0, 0)]
                {
                    side.call(version, &request(&topic, partition, current, asked));
                }
            }
        }
    });
}

#[test]
fn deleted_records_are_out_of_range_even_inside_a_batch() {
    compare(|side| {
        for version in versions::<DeleteRecordsRequest>() {
            let topic = filled(side);
            for offset in [0, 2, 1, 5, 10, -2, -1] {
                side.call(version, &delete_records(&topic, 0, Offset(offset)));
                for time in [EARLIEST, 0] {
                    side.call(11, &list_offsets(&topic, 0, time));
                }
                side.call(18, &fetch(&topic, 0, Offset(4)));
            }
        }
    });
}

#[test]
fn delete_records_refuses_unknown_partitions_and_compacted_topics() {
    compare(|side| {
        let compacted = side.topic(1, &[("cleanup.policy", "compact")]);
        for version in versions::<DeleteRecordsRequest>() {
            side.call(version, &delete_records(&unknown_topic(), 0, Offset(0)));
            side.call(version, &delete_records(&compacted, 1, Offset(0)));
            side.call(version, &delete_records(&compacted, 0, Offset(0)));
        }
    });
}
