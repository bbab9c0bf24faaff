//! Listing, describing and deleting groups.

use std::collections::BTreeSet;
use std::sync::Arc;

use kraftd_auth::acl::Resource;
use kraftd_coordinator::group::{GroupShard, check_consumer_protocol, passes_filters};
use kraftd_protocol::delete_groups_response::DeletableGroupResult;
use kraftd_protocol::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DeleteGroupsRequest, DeleteGroupsResponse,
    DescribeGroupsRequest, DescribeGroupsResponse, ListGroupsRequest, ListGroupsResponse,
    consumer_group_describe_response, describe_groups_response,
};
use kraftd_wire::ApiError;

use crate::broker::Broker;
use crate::call::Call;
use crate::coordination::Refresh;

use super::named;

/// From this version DescribeGroups has an error for a missing group. Before, such a group is merely dead (KIP-1043).
const NOT_FOUND_VERSION: i16 = 6;

pub async fn list_groups(broker: &Arc<Broker>, _: &Call, request: ListGroupsRequest) -> ListGroupsResponse {
    let refresh: Refresh<GroupShard, Vec<_>> = |shard, list| shard.refresh_list(list);
    match broker.groups.read_all(|shard, _| shard.list(), Some(refresh)).await {
        Ok(lists) => {
            let groups = lists.into_iter().flatten().filter(|group| passes_filters(group, &request));
            ListGroupsResponse { groups: groups.collect(), ..Default::default() }
        }
        Err(error_code) => ListGroupsResponse { error_code, ..Default::default() },
    }
}

/// Each id once, so that a small request cannot ask for many copies of a large group.
fn distinct(mut group_ids: Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    group_ids.retain(|group_id| seen.insert(group_id.clone()));
    group_ids
}

pub async fn describe_groups(
    broker: &Arc<Broker>,
    call: &Call,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    use describe_groups_response::DescribedGroup;

    let refresh: Refresh<GroupShard, Result<_, ApiError>> =
        |shard, found| found.iter_mut().for_each(|group| shard.refresh_description(group));
    let mut groups = Vec::new();
    for group_id in distinct(request.groups) {
        let id = group_id.clone();
        let described = broker.groups.read(&group_id, move |shard, _| shard.describe_classic(&id), Some(refresh));
        let mut group = match described.await {
            Ok(Ok(group)) => group,
            Ok(Err(missing)) => {
                let error = if call.version() >= NOT_FOUND_VERSION { missing } else { ApiError::default() };
                let (error_code, error_message) = (error.code, error.message);
                DescribedGroup {
                    group_id,
                    group_state: "Dead".to_owned(),
                    error_code,
                    error_message,
                    ..Default::default()
                }
            }
            Err(error_code) => DescribedGroup { group_id, error_code, ..Default::default() },
        };
        if request.include_authorized_operations && group.error_code.is_ok() {
            group.authorized_operations = call.access.operations(Resource::Group, &group.group_id);
        }
        groups.push(group);
    }
    DescribeGroupsResponse { groups, ..Default::default() }
}

pub async fn consumer_group_describe(
    broker: &Arc<Broker>,
    call: &Call,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    use consumer_group_describe_response::DescribedGroup;

    let mut groups = Vec::new();
    for group_id in distinct(request.group_ids) {
        let described = async {
            check_consumer_protocol(&broker.shared.config.settings, &broker.signals.applied.get().image)?;
            let id = group_id.clone();
            broker.groups.read(named(&group_id)?, move |shard, _| shard.describe_consumer(&id), None).await?
        };
        groups.push(match described.await {
            Ok(group) if request.include_authorized_operations => {
                DescribedGroup { authorized_operations: call.access.operations(Resource::Group, &group_id), ..group }
            }
            Ok(group) => group,
            Err(ApiError { code, message }) => {
                DescribedGroup { group_id, error_code: code, error_message: message, ..Default::default() }
            }
        });
    }
    ConsumerGroupDescribeResponse { groups, ..Default::default() }
}

pub async fn delete_groups(broker: &Arc<Broker>, _: &Call, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let mut results = Vec::new();
    for group_id in distinct(request.groups_names) {
        let id = group_id.clone();
        // A refusal waits for the log too: a retry must not hear that the group is gone before that is committed.
        let outcome = broker.groups.run(&group_id, move |shard, now| shard.delete(&id, now)).await.flatten();
        results.push(DeletableGroupResult {
            group_id,
            error_code: outcome.err().unwrap_or_default(),
            ..Default::default()
        });
    }
    DeleteGroupsResponse { results, ..Default::default() }
}
