//! The heartbeats of a share group's members, and its description.

use std::sync::Arc;

use kraftd_auth::acl::Resource;
use kraftd_coordinator::group::validate_share_heartbeat;
use kraftd_coordinator::runtime::{Outcome, View};
use kraftd_coordinator::share::check_share_protocol;
use kraftd_protocol::share_group_describe_response::DescribedGroup;
use kraftd_protocol::{
    ShareGroupDescribeRequest, ShareGroupDescribeResponse, ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse,
};
use kraftd_wire::ApiError;

use super::group_admin::distinct;
use super::group_members::caller;
use crate::call::Call;
use crate::coordinators::{Address, Groups, ShareGroups, named_group};
use crate::host::Lane;
use crate::shared::Shared;

pub(super) async fn heartbeat(
    share_groups: &Arc<ShareGroups>,
    call: &Call,
    request: ShareGroupHeartbeatRequest,
) -> ShareGroupHeartbeatResponse {
    let shared = &share_groups.shared;
    let caller = caller(call);
    let group = Arc::<str>::from(request.group_id.as_str());
    let outcome = async {
        check_share_protocol(&shared.metadata.peek().image)?;
        validate_share_heartbeat(&request)?;
        let beat = share_groups.groups.run(Address::Key(&group), move |shard, now| {
            Outcome::unless_refused(shard.share_heartbeat(&request, &caller, now))
        });
        beat.await?
    };
    let (response, initialization) = outcome.await.unwrap_or_else(|ApiError { code, message }| {
        (ShareGroupHeartbeatResponse { error_code: code, error_message: message, ..Default::default() }, None)
    });
    if let Some(initialization) = initialization {
        let share_groups = share_groups.clone();
        // A later heartbeat assigns these partitions, or asks for them again.
        shared.spawn(Lane::Data, async move {
            let outcomes = share_groups.initialize(&group, initialization).await.unwrap_or_default();
            if let Some(error) = outcomes.into_values().find_map(Result::err) {
                tracing::warn!(group = &*group, %error, "a share group has partitions that cannot be assigned yet");
            }
        });
    }
    response
}

pub(super) async fn describe(
    shared: &Shared,
    groups: &Groups,
    call: &Call,
    request: ShareGroupDescribeRequest,
) -> ShareGroupDescribeResponse {
    let mut response = ShareGroupDescribeResponse::default();
    for group_id in distinct(request.group_ids) {
        let id = group_id.clone();
        let described = async {
            check_share_protocol(&shared.metadata.peek().image)?;
            groups.read(named_group(&group_id)?, View::WithInherited, move |shard, _| shard.describe_share(&id)).await?
        };
        let mut group = described.await.unwrap_or_else(|ApiError { code, message }| DescribedGroup {
            group_id,
            error_code: code,
            error_message: message,
            ..Default::default()
        });
        if request.include_authorized_operations && group.error_code.is_ok() {
            group.authorized_operations = call.access.operations(Resource::Group, &group.group_id);
        }
        response.groups.push(group);
    }
    response
}
