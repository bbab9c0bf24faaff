//! Listing, describing and deleting groups.

use std::collections::BTreeSet;

use kraftd_auth::acl::Resource;
use kraftd_coordinator::group::{GroupShard, check_consumer_protocol, passes_filters};
use kraftd_coordinator::runtime::View;
use kraftd_protocol::delete_groups_response::DeletableGroupResult;
use kraftd_protocol::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DeleteGroupsRequest, DeleteGroupsResponse,
    DescribeGroupsRequest, DescribeGroupsResponse, ListGroupsRequest, ListGroupsResponse,
    consumer_group_describe_response, describe_groups_response,
};
use kraftd_wire::ApiError;

use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::coordinators::{Address, Groups, ShareGroups, named_group};
use crate::shared::Shared;

/// From this version DescribeGroups has an error for a missing group. Before, such a group is merely dead (KIP-1043).
const NOT_FOUND_VERSION: i16 = 6;

pub(super) async fn list_groups(groups: &Groups, _: &Call, request: ListGroupsRequest) -> ListGroupsResponse {
    let view = View::<GroupShard, Vec<_>>::Refreshed(|live, list| live.refresh_list(list));
    match groups.read_each(view, |shard, _| shard.list()).await {
        Ok(lists) => {
            let groups = lists.into_iter().flatten().filter(|group| passes_filters(group, &request));
            ListGroupsResponse { groups: groups.collect(), ..Default::default() }
        }
        Err(error_code) => ListGroupsResponse { error_code, ..Default::default() },
    }
}

/// Each id once, so that a small request cannot ask for many copies of a large group.
pub(super) fn distinct(mut group_ids: Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    group_ids.retain(|group_id| seen.insert(group_id.clone()));
    group_ids
}

pub(super) async fn describe_groups(
    groups: &Groups,
    call: &Call,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    use describe_groups_response::DescribedGroup;

    let view = View::<GroupShard, Result<DescribedGroup, ApiError>>::Refreshed(|live, found| {
        found.iter_mut().for_each(|group| live.refresh_description(group))
    });
    let mut response = DescribeGroupsResponse::default();
    for group_id in distinct(request.groups) {
        let id = group_id.clone();
        let described = groups.read(Address::Key(&group_id), view, move |shard, _| shard.describe_classic(&id));
        let mut group = match described.await {
            Ok(Ok(group)) => group,
            Ok(Err(missing)) => {
                let error = if call.version() >= NOT_FOUND_VERSION { missing } else { ApiError::default() };
                DescribedGroup {
                    group_id,
                    group_state: "Dead".to_owned(),
                    error_code: error.code,
                    error_message: error.message,
                    ..Default::default()
                }
            }
            Err(error_code) => DescribedGroup { group_id, error_code, ..Default::default() },
        };
        if request.include_authorized_operations && group.error_code.is_ok() {
            group.authorized_operations = call.access.operations(Resource::Group, &group.group_id);
        }
        response.groups.push(group);
    }
    response
}

pub(super) async fn consumer_group_describe(
    shared: &Shared,
    signals: &BrokerSignals,
    groups: &Groups,
    call: &Call,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    use consumer_group_describe_response::DescribedGroup;

    let mut response = ConsumerGroupDescribeResponse::default();
    for group_id in distinct(request.group_ids) {
        let described = async {
            check_consumer_protocol(&shared.config.settings, &signals.applied.get().image)?;
            let id = group_id.clone();
            groups
                .read(named_group(&group_id)?, View::WithInherited, move |shard, _| shard.describe_consumer(&id))
                .await?
        };
        response.groups.push(match described.await {
            Ok(group) if request.include_authorized_operations => {
                DescribedGroup { authorized_operations: call.access.operations(Resource::Group, &group_id), ..group }
            }
            Ok(group) => group,
            Err(ApiError { code, message }) => {
                DescribedGroup { group_id, error_code: code, error_message: message, ..Default::default() }
            }
        });
    }
    response
}

pub(super) async fn delete_groups(
    share_groups: &ShareGroups,
    _: &Call,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let mut results = Vec::new();
    for group_id in distinct(request.groups_names) {
        let error_code = share_groups.delete_group(&group_id.as_str().into()).await.err().unwrap_or_default();
        results.push(DeletableGroupResult { group_id, error_code, ..Default::default() });
    }
    DeleteGroupsResponse { results, ..Default::default() }
}
