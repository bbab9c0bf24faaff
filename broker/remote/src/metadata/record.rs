//! The records of `__remote_log_metadata`. One that Apache Kafka cannot parse stops its tiering, so there are no others.

use bytes::Bytes;
use kraftd_protocol::remote_log_segment_metadata_update_record as updated;
use kraftd_protocol::{Message, remote_log_segment_metadata_record as added};
use kraftd_wire::{NodeId, Reader, Uuid, Writer, murmur2};

use crate::segment::{RemoteSegment, SegmentId};

pub const TOPIC: &str = "__remote_log_metadata";
const FRAME_VERSION: u32 = 1;
const ADDED: u32 = 0;
const UPDATED: u32 = 1;
/// Apache Kafka reads it, and nothing writes it.
const PARTITION_DELETED: u32 = 2;

/// The stages of a copy's life, in order. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Copying = 0,
    /// The only one in which it may be read.
    Copied = 1,
    Deleting = 2,
    Deleted = 3,
}

impl State {
    fn from_number(number: i8) -> Result<Self, String> {
        let all = [Self::Copying, Self::Copied, Self::Deleting, Self::Deleted];
        all.into_iter().find(|&state| state as i8 == number).ok_or_else(|| format!("no state has the number {number}"))
    }

    pub(super) fn may_become(self, next: Self) -> bool {
        next == self || next as i8 == self as i8 + 1 || (self == Self::Copying && next == Self::Deleting)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// A copy has begun.
    Added(RemoteSegment),
    /// It replaces the copy's custom metadata too.
    Updated { id: SegmentId, state: State, custom: Option<Bytes>, broker: NodeId, time_ms: i64 },
}

impl Event {
    pub fn id(&self) -> &SegmentId {
        match self {
            Self::Added(RemoteSegment { id, .. }) | Self::Updated { id, .. } => id,
        }
    }

    pub fn encode(&self) -> Bytes {
        match self {
            Self::Added(segment) => frame(ADDED, &added_record(segment)),
            Self::Updated { id, state, custom, broker, time_ms } => {
                let topic_id_partition = updated::TopicIdPartitionEntry {
                    name: id.topic.to_string(),
                    id: id.topic_id,
                    partition: id.partition,
                    ..Default::default()
                };
                let id = updated::RemoteLogSegmentIdEntry { topic_id_partition, id: id.id, ..Default::default() };
                let record = updated::RemoteLogSegmentMetadataUpdateRecord {
                    remote_log_segment_id: id,
                    broker_id: broker.0,
                    event_timestamp_ms: *time_ms,
                    custom_metadata: custom.clone(),
                    remote_log_segment_state: *state as i8,
                    ..Default::default()
                };
                frame(UPDATED, &record)
            }
        }
    }

    /// `None` for a record that says nothing of a segment.
    pub fn decode(value: Bytes) -> Result<Option<Self>, String> {
        let mut reader = Reader::new(value);
        let mut number = || reader.unsigned_varint().map_err(|error| error.to_string());
        match [number()?, number()?, number()?] {
            [FRAME_VERSION, ADDED, 0] => segment_of(body(&mut reader)?).map(Self::Added).map(Some),
            [FRAME_VERSION, UPDATED, 0] => update_of(body(&mut reader)?).map(Some),
            [FRAME_VERSION, PARTITION_DELETED, _] => Ok(None),
            [frame, kind, version] => Err(format!("it has frame {frame}, type {kind} and version {version}")),
        }
    }
}

fn frame(kind: u32, record: &impl Message) -> Bytes {
    let mut writer = Writer::new();
    [FRAME_VERSION, kind, 0].into_iter().for_each(|number| writer.unsigned_varint(number));
    record.write_at(&mut writer, 0);
    writer.into_bytes()
}

fn body<M: Message>(reader: &mut Reader) -> Result<M, String> {
    M::read_at(reader, 0).map_err(|error| error.to_string())
}

fn added_record(segment: &RemoteSegment) -> added::RemoteLogSegmentMetadataRecord {
    let SegmentId { topic, topic_id, partition, id } = segment.id.clone();
    let topic_id_partition =
        added::TopicIdPartitionEntry { name: topic.to_string(), id: topic_id, partition, ..Default::default() };
    let epoch = |&(leader_epoch, offset)| added::SegmentLeaderEpochEntry { leader_epoch, offset, ..Default::default() };
    added::RemoteLogSegmentMetadataRecord {
        remote_log_segment_id: added::RemoteLogSegmentIdEntry { topic_id_partition, id, ..Default::default() },
        start_offset: segment.start,
        end_offset: segment.last,
        broker_id: segment.broker.0,
        max_timestamp_ms: segment.max_timestamp_ms,
        event_timestamp_ms: segment.event_time_ms,
        segment_leader_epochs: segment.epochs.iter().map(epoch).collect(),
        segment_size_in_bytes: segment.size.try_into().unwrap_or(i32::MAX),
        custom_metadata: segment.custom.clone(),
        remote_log_segment_state: State::Copying as i8,
        txn_index_empty: segment.aborts_nothing,
        ..Default::default()
    }
}

fn segment_of(record: added::RemoteLogSegmentMetadataRecord) -> Result<RemoteSegment, String> {
    let added::RemoteLogSegmentIdEntry { topic_id_partition: of, id, .. } = record.remote_log_segment_id;
    let mut epochs = Vec::from_iter(record.segment_leader_epochs.iter().map(|it| (it.leader_epoch, it.offset)));
    epochs.sort();
    let start = record.start_offset;
    let last = record.end_offset;
    let is_possible = start.0 >= 0 && start <= last && !epochs.is_empty() && epochs.is_sorted_by_key(|it| it.1);
    if !is_possible || State::from_number(record.remote_log_segment_state)? != State::Copying {
        return Err(format!("no segment begins with offsets {start} to {last} and the epochs {epochs:?}"));
    }
    Ok(RemoteSegment {
        id: SegmentId { topic: of.name.into(), topic_id: of.id, partition: of.partition, id },
        start,
        last,
        broker: NodeId(record.broker_id),
        max_timestamp_ms: record.max_timestamp_ms,
        event_time_ms: record.event_timestamp_ms,
        epochs,
        size: record.segment_size_in_bytes.try_into().map_err(|_| "its size is negative")?,
        custom: record.custom_metadata,
        aborts_nothing: record.txn_index_empty,
    })
}

fn update_of(record: updated::RemoteLogSegmentMetadataUpdateRecord) -> Result<Event, String> {
    let updated::RemoteLogSegmentIdEntry { topic_id_partition: of, id, .. } = record.remote_log_segment_id;
    Ok(Event::Updated {
        id: SegmentId { topic: of.name.into(), topic_id: of.id, partition: of.partition, id },
        state: State::from_number(record.remote_log_segment_state)?,
        custom: record.custom_metadata,
        broker: NodeId(record.broker_id),
        time_ms: record.event_timestamp_ms,
    })
}

/// Which of the topic's `shards` partitions has the records about a partition. It follows Java's hash codes.
pub fn shard_of(topic_id: Uuid, partition: i32, shards: usize) -> i32 {
    let fold = |half: u64| (half ^ half >> 32) as i32;
    let parts = [fold(topic_id.0 as u64), fold((topic_id.0 >> 64) as u64), partition];
    let code = parts.into_iter().fold(1_i32, |code, part| code.wrapping_mul(31).wrapping_add(part));
    (murmur2(&code.to_be_bytes()) as usize).checked_rem(shards).unwrap_or(0) as i32
}
