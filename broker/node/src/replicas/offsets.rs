//! ListOffsets and OffsetForLeaderEpoch: where a partition starts and ends, and where a time or an epoch lies in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_log::{Bound, Found};
use kraftd_protocol::list_offsets_request::ListOffsetsPartition;
use kraftd_protocol::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kraftd_protocol::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kraftd_protocol::{
    ListOffsetsRequest, ListOffsetsResponse, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId};

use super::partition::Open;
use super::{Finder, Partition};
use crate::broker::Broker;
use crate::call::Call;

/// The replica id of a tool that wants any replica's answer.
pub(super) const DEBUGGING_REPLICA: NodeId = NodeId(-2);
pub(super) const LATEST: i64 = -1;
pub(super) const EARLIEST: i64 = -2;

#[derive(Debug, Clone, Copy)]
enum Target {
    Latest,
    Earliest,
    MaxTimestamp,
    Time(i64),
    /// An offset in tiered storage, of which there is none.
    Tiered,
}

impl Target {
    fn new(timestamp: i64, version: i16) -> Result<Self, ErrorCode> {
        match (timestamp, version) {
            (0.., _) => Ok(Self::Time(timestamp)),
            (LATEST, _) => Ok(Self::Latest),
            (EARLIEST, _) | (-4, 8..) => Ok(Self::Earliest),
            (-3, 7..) => Ok(Self::MaxTimestamp),
            (-5, 9..) | (-6, 11..) => Ok(Self::Tiered),
            _ => Err(ErrorCode::UNSUPPORTED_VERSION),
        }
    }
}

#[derive(Debug, Clone, Copy)]
struct Lookup {
    target: Target,
    /// Only a consumer has a bound below the log's end.
    bound: Bound,
    leader_only: bool,
    current_leader_epoch: LeaderEpoch,
}

pub(crate) async fn list_offsets(
    broker: &Arc<Broker>,
    call: &Call,
    request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    let metadata = broker.shared.metadata.get();
    let mut finder = Finder::new(broker, &metadata);
    let mut mentions = BTreeMap::<_, usize>::new();
    for topic in &request.topics {
        for partition in &topic.partitions {
            *mentions.entry((topic.name.as_str(), partition.partition_index)).or_default() += 1;
        }
    }
    let mut response = ListOffsetsResponse::default();
    for topic in &request.topics {
        let mut partitions = Vec::new();
        for wanted in &topic.partitions {
            let index = wanted.partition_index;
            // A partition that is named twice is refused, and answered once.
            let Some(mentioned) = mentions.remove(&(topic.name.as_str(), index)) else { continue };
            let found = async {
                if mentioned > 1 {
                    return Err(ErrorCode::INVALID_REQUEST);
                }
                let lookup = Lookup::new(&request, wanted, call.version())?;
                finder.find(metadata.image.topic(&topic.name), index).await?.look_up(lookup).await
            };
            partitions.push(answer(index, found.await, call.version()));
        }
        response.topics.push(ListOffsetsTopicResponse { name: topic.name.clone(), partitions, ..Default::default() });
    }
    response
}

fn answer(index: i32, found: Result<Option<Found>, ErrorCode>, version: i16) -> ListOffsetsPartitionResponse {
    let empty = ListOffsetsPartitionResponse { partition_index: index, ..Default::default() };
    match found {
        Ok(Some(Found { offset, timestamp, leader_epoch })) => {
            ListOffsetsPartitionResponse { offset, timestamp, leader_epoch, ..empty }
        }
        Ok(None) => empty,
        Err(ErrorCode::OFFSET_NOT_AVAILABLE) if version < 5 => {
            ListOffsetsPartitionResponse { error_code: ErrorCode::LEADER_NOT_AVAILABLE, ..empty }
        }
        Err(error_code) => ListOffsetsPartitionResponse { error_code, ..empty },
    }
}

impl Lookup {
    fn new(request: &ListOffsetsRequest, wanted: &ListOffsetsPartition, version: i16) -> Result<Self, ErrorCode> {
        Ok(Self {
            target: Target::new(wanted.timestamp, version)?,
            bound: match (request.replica_id, request.isolation_level) {
                (NodeId::NONE, 1) => Bound::LastStable,
                (NodeId::NONE, _) => Bound::HighWatermark,
                _ => Bound::LogEnd,
            },
            leader_only: request.replica_id != DEBUGGING_REPLICA,
            current_leader_epoch: wanted.current_leader_epoch,
        })
    }
}

impl Partition {
    async fn look_up(self: Arc<Self>, lookup: Lookup) -> Result<Option<Found>, ErrorCode> {
        let dir = self.dir();
        let work = move || self.change(|open, _| self.look_up_now(open, lookup));
        if matches!(lookup.target, Target::Time(_) | Target::MaxTimestamp) { dir.run(work).await } else { work() }
    }

    fn look_up_now(&self, open: &Open, lookup: Lookup) -> Result<Option<Found>, ErrorCode> {
        open.check_epoch(lookup.current_leader_epoch)?;
        if lookup.leader_only {
            open.leader()?;
        }
        let log = &open.log;
        let bound = log.bound(lookup.bound);
        let at = |offset, leader_epoch| Some(Found { offset, timestamp: -1, leader_epoch });
        // A new leader's high watermark may be behind the old one's, and a consumer must never see it go back (KIP-207).
        let is_consumer = !matches!(lookup.bound, Bound::LogEnd);
        let lags = is_consumer && open.leader().is_ok_and(|leader| leader.epoch_start() > log.high_watermark());
        let searched = match lookup.target {
            Target::Earliest => {
                return Ok(at(log.start_offset(), log.epoch_at(log.start_offset()).unwrap_or(LeaderEpoch::NONE)));
            }
            Target::Tiered => return Ok(None),
            Target::Latest if !lags => return Ok(at(bound, open.epoch())),
            Target::Latest => Ok(None),
            Target::MaxTimestamp => log.offset_of_max_timestamp(),
            Target::Time(timestamp) => log.offset_for_timestamp(timestamp),
        };
        match searched.map_err(|error| self.report(error).code)?.filter(|found| found.offset < bound) {
            None if lags => Err(ErrorCode::OFFSET_NOT_AVAILABLE),
            found => Ok(found),
        }
    }
}

pub(crate) async fn offset_for_leader_epoch(
    broker: &Arc<Broker>,
    _: &Call,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let metadata = broker.shared.metadata.get();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let found =
                broker.replicas.find(metadata.image.topic(&topic.topic), wanted.partition).and_then(|partition| {
                    partition.change(|open, _| {
                        open.check_epoch(wanted.current_leader_epoch)?;
                        open.leader().map(|_| open.log.end_of_epoch(wanted.leader_epoch))
                    })
                });
            let empty = EpochEndOffset { partition: wanted.partition, ..Default::default() };
            match found {
                Ok(Some((leader_epoch, end_offset))) => EpochEndOffset { leader_epoch, end_offset, ..empty },
                Ok(None) => empty,
                Err(error_code) => EpochEndOffset { error_code, ..empty },
            }
        });
        OffsetForLeaderTopicResult { partitions: partitions.collect(), topic: topic.topic, ..Default::default() }
    });
    OffsetForLeaderEpochResponse { topics: topics.collect(), ..Default::default() }
}
