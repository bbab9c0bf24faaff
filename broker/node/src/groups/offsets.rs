//! Committing, fetching and deleting offsets.

use std::collections::BTreeSet;
use std::sync::Arc;

use kraftd_coordinator::group::{Commit, GroupShard};
use kraftd_protocol::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kraftd_protocol::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions, OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
};
use kraftd_protocol::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse, OffsetFetchRequest,
    OffsetFetchResponse,
};
use kraftd_wire::{ErrorCode, Offset};

use crate::broker::Broker;
use crate::call::Call;

use super::run_named;

/// From this version OffsetFetch has an error code for the group, besides those of partitions.
const GROUP_ERROR_VERSION: i16 = 2;
/// From this version OffsetFetch takes any number of groups.
const BATCHED_VERSION: i16 = 8;

pub async fn offset_commit(broker: &Arc<Broker>, call: &Call, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let settings = &broker.shared.config.settings;
    let commit = Arc::new(Commit::new(request, call.version(), settings, &broker.signals.applied.get().image));
    if !commit.has_partitions() {
        return commit.response(Ok(()));
    }
    let sent = commit.clone();
    commit.response(broker.groups.try_run(commit.group_id(), move |shard, now| shard.commit(&sent, now)).await)
}

pub async fn offset_delete(broker: &Arc<Broker>, _: &Call, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let outcome =
        run_named(broker, request.group_id.clone(), move |shard, now| shard.delete_offsets(&request, now)).await;
    outcome.unwrap_or_else(|error_code| OffsetDeleteResponse { error_code, ..Default::default() })
}

pub async fn offset_fetch(broker: &Arc<Broker>, call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if call.version() < BATCHED_VERSION {
        return fetch_single(broker, call, request).await;
    }
    // Each group once, so that a small request cannot ask for many copies of a large one.
    let (mut groups, mut seen) = (Vec::new(), BTreeSet::new());
    for group in request.groups.into_iter().filter(|group| seen.insert(group.group_id.clone())) {
        let group_id = group.group_id.clone();
        groups.push(match fetch(broker, call, group, request.require_stable).await {
            Ok(topics) => OffsetFetchResponseGroup { group_id, topics, ..Default::default() },
            Err(error_code) => OffsetFetchResponseGroup { group_id, error_code, ..Default::default() },
        });
    }
    OffsetFetchResponse { groups, ..Default::default() }
}

async fn fetch(
    broker: &Broker,
    call: &Call,
    group: OffsetFetchRequestGroup,
    require_stable: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
    let (group_id, version) = (group.group_id.clone(), call.version());
    let look = move |shard: &GroupShard, _| shard.fetch_offsets(&group, require_stable, version);
    let fetched = if require_stable {
        broker.groups.try_run(&group_id, move |shard, now| look(shard, now)).await
    } else {
        broker.groups.read_exactly(&group_id, look).await.flatten()
    };
    // Older consumers treat COORDINATOR_NOT_AVAILABLE as fatal in this API.
    let is_unavailable = |code| code == ErrorCode::COORDINATOR_NOT_AVAILABLE;
    fetched.map_err(|code| if is_unavailable(code) { ErrorCode::NOT_COORDINATOR } else { code })
}

/// The older versions ask for one group, in structures of their own.
async fn fetch_single(broker: &Broker, call: &Call, request: OffsetFetchRequest) -> OffsetFetchResponse {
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
    let topics = match fetch(broker, call, group, request.require_stable).await {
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
