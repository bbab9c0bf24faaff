//! ListOffsets: where a partition starts and ends, and where a time lies in it.

use std::collections::BTreeMap;

use futures::future::join_all;
use kraftd_log::{Bound, Found};
use kraftd_protocol::list_offsets_request::ListOffsetsPartition;
use kraftd_protocol::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kraftd_protocol::{ListOffsetsRequest, ListOffsetsResponse};
use kraftd_wire::{ErrorCode, NodeId};

use crate::call::Call;
use crate::replicas::{DEBUGGING_REPLICA, Finder, Lookup, Replicas, Target};
use crate::special_times::{EARLIEST, EARLIEST_LOCAL, EARLIEST_UNCOPIED, LATEST, LATEST_TIERED, MAX_TIMESTAMP};
use crate::tiering::Tiering;

pub(super) async fn list_offsets(
    replicas: &Replicas,
    tiering: &Tiering,
    call: &Call,
    request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    let metadata = replicas.shared.metadata.get();
    let mut finder = Finder::new(replicas, &metadata);
    let mut mentions = BTreeMap::<_, usize>::new();
    for topic in &request.topics {
        for partition in &topic.partitions {
            *mentions.entry((topic.name.as_str(), partition.partition_index)).or_default() += 1;
        }
    }
    let mut response = ListOffsetsResponse::default();
    let mut searches = Vec::new();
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
                let lookup = lookup(&request, wanted, call.version())?;
                let partition = finder.find(metadata.image.topic(&topic.name), index).await?;
                let local = partition.look_up(lookup).await?;
                let search = tiering.search(partition, lookup.target, local, request.timeout_ms);
                searches.extend(search.map(|search| ((response.topics.len(), partitions.len()), search)));
                Ok(local)
            };
            let found = found.await;
            partitions.push(answer(index, found, call.version()));
        }
        response.topics.push(ListOffsetsTopicResponse { name: topic.name.clone(), partitions, ..Default::default() });
    }
    // Side by side, since each waits for the store.
    let (places, searches): (Vec<_>, Vec<_>) = searches.into_iter().unzip();
    for ((topic, partition), found) in places.into_iter().zip(join_all(searches).await) {
        let local = &mut response.topics[topic].partitions[partition];
        *local = answer(local.partition_index, found, call.version());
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

fn lookup(request: &ListOffsetsRequest, wanted: &ListOffsetsPartition, version: i16) -> Result<Lookup, ErrorCode> {
    Ok(Lookup {
        target: target(wanted.timestamp, version)?,
        bound: match (request.replica_id, request.isolation_level) {
            (NodeId::NONE, 1) => Bound::LastStable,
            (NodeId::NONE, _) => Bound::HighWatermark,
            _ => Bound::LogEnd,
        },
        leader_only: request.replica_id != DEBUGGING_REPLICA,
        current_leader_epoch: wanted.current_leader_epoch,
    })
}

fn target(timestamp: i64, version: i16) -> Result<Target, ErrorCode> {
    match (timestamp, version) {
        (0.., _) => Ok(Target::Time(timestamp)),
        (LATEST, _) => Ok(Target::Latest),
        (EARLIEST, _) => Ok(Target::Earliest),
        (MAX_TIMESTAMP, 7..) => Ok(Target::MaxTimestamp),
        (EARLIEST_LOCAL, 8..) => Ok(Target::EarliestLocal),
        (LATEST_TIERED, 9..) => Ok(Target::LatestTiered),
        (EARLIEST_UNCOPIED, 11..) => Ok(Target::EarliestUncopied),
        _ => Err(ErrorCode::UNSUPPORTED_VERSION),
    }
}
