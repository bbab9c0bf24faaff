//! OffsetFetch: a group's committed offsets.

use std::collections::BTreeSet;

use kraftd_coordinator::group::GroupShard;
use kraftd_coordinator::runtime::{Outcome, View};
use kraftd_protocol::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kraftd_protocol::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use kraftd_protocol::{OffsetFetchRequest, OffsetFetchResponse};
use kraftd_wire::{ErrorCode, Offset};

use crate::call::Call;
use crate::coordinators::{Address, Groups};

/// From this version OffsetFetch has an error code for the group, besides those of partitions.
const GROUP_ERROR_VERSION: i16 = 2;
/// From this version OffsetFetch takes any number of groups.
const BATCHED_VERSION: i16 = 8;

pub(super) async fn offset_fetch(groups: &Groups, call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if call.version() < BATCHED_VERSION {
        return fetch_single(groups, call, request).await;
    }
    // Each group once, so that a small request cannot ask for many copies of a large one.
    let mut seen = BTreeSet::new();
    let mut response = OffsetFetchResponse::default();
    for group in request.groups.into_iter().filter(|group| seen.insert(group.group_id.clone())) {
        let group_id = group.group_id.clone();
        response.groups.push(match fetch(groups, call, group, request.require_stable).await {
            Ok(topics) => OffsetFetchResponseGroup { group_id, topics, ..Default::default() },
            Err(error_code) => OffsetFetchResponseGroup { group_id, error_code, ..Default::default() },
        });
    }
    response
}

async fn fetch(
    groups: &Groups,
    call: &Call,
    group: OffsetFetchRequestGroup,
    require_stable: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
    let group_id = group.group_id.clone();
    let version = call.version();
    let look = move |shard: &GroupShard, _| shard.fetch_offsets(&group, require_stable, version);
    let address = Address::Key(&group_id);
    let fetched = if require_stable {
        groups.run(address, move |shard, now| Outcome::unless_refused(look(shard, now))).await
    } else {
        groups.read(address, View::Exact, look).await
    };
    // Older consumers treat COORDINATOR_NOT_AVAILABLE as fatal in this API.
    let is_unavailable = |code| code == ErrorCode::COORDINATOR_NOT_AVAILABLE;
    fetched.flatten().map_err(|code| if is_unavailable(code) { ErrorCode::NOT_COORDINATOR } else { code })
}

/// The older versions ask for one group, in structures of their own.
async fn fetch_single(groups: &Groups, call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let topics = request.topics.as_ref().map(|topics| {
        let topics = topics.iter().cloned();
        topics
            .map(|it| OffsetFetchRequestTopics {
                name: it.name,
                partition_indexes: it.partition_indexes,
                ..Default::default()
            })
            .collect()
    });
    let group = OffsetFetchRequestGroup { group_id: request.group_id, topics, ..Default::default() };
    let topic = |name, partitions| OffsetFetchResponseTopic { name, partitions, ..Default::default() };
    let topics = match fetch(groups, call, group, request.require_stable).await {
        Ok(topics) => {
            topics.into_iter().map(|it| topic(it.name, it.partitions.into_iter().map(older).collect())).collect()
        }
        Err(error_code) if call.version() >= GROUP_ERROR_VERSION => {
            return OffsetFetchResponse { error_code, ..Default::default() };
        }
        Err(error_code) => {
            let failed = |partition_index| OffsetFetchResponsePartition {
                partition_index,
                committed_offset: Offset::NONE,
                error_code,
                ..Default::default()
            };
            let asked = request.topics.into_iter().flatten();
            asked.map(|it| topic(it.name, it.partition_indexes.into_iter().map(failed).collect())).collect()
        }
    };
    OffsetFetchResponse { topics, ..Default::default() }
}

fn older(partition: OffsetFetchResponsePartitions) -> OffsetFetchResponsePartition {
    OffsetFetchResponsePartition {
        partition_index: partition.partition_index,
        committed_offset: partition.committed_offset,
        committed_leader_epoch: partition.committed_leader_epoch,
        metadata: partition.metadata,
        error_code: partition.error_code,
        ..Default::default()
    }
}
