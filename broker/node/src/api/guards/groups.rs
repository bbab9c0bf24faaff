//! The APIs of a group's members, and those that list, describe and delete groups.

use kraftd_auth::acl::Operation::{ClusterAction, Delete, Describe, Read};
use kraftd_auth::acl::Resource::{Group, Topic, TransactionalId};
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, NodeId};

use super::rule::{Guarded, Ruling, sift, with};
use crate::call::Call;

macro_rules! of_members {
    ($($request:ident),*) => {$(
        impl Guarded for $request {
            fn guard(&mut self, call: &Call) -> Ruling<Self::Response> {
                Ruling::unless(call.access.check(Read, Group, &self.group_id), |error_code| Self::Response { error_code, ..Default::default() })
            }
        }
    )*};
}
of_members!(SyncGroupRequest, HeartbeatRequest, LeaveGroupRequest);

impl Guarded for JoinGroupRequest {
    fn guard(&mut self, call: &Call) -> Ruling<JoinGroupResponse> {
        let refusal = |error_code| with!(JoinGroupResponse { error_code, protocol_name: None });
        Ruling::unless(call.access.check(Read, Group, &self.group_id), refusal)
    }
}

impl Guarded for ConsumerGroupHeartbeatRequest {
    fn guard(&mut self, call: &Call) -> Ruling<ConsumerGroupHeartbeatResponse> {
        let mut topics = self.subscribed_topic_names.iter().flatten();
        let checked = call.access.check(Read, Group, &self.group_id);
        let checked = checked.and_then(|()| topics.try_for_each(|topic| call.access.check(Describe, Topic, topic)));
        Ruling::unless(checked, |error_code| with!(ConsumerGroupHeartbeatResponse { error_code }))
    }
}

impl Guarded for FindCoordinatorRequest {
    fn guard(&mut self, call: &Call) -> Ruling<FindCoordinatorResponse> {
        use find_coordinator_response::Coordinator;
        const BATCHES_VERSION: i16 = 4;
        let key_type = self.key_type;
        let check = |key: &String| match key_type {
            0 => call.access.check(Describe, Group, key),
            1 => call.access.check(Describe, TransactionalId, key),
            _ => call.access.check_cluster(ClusterAction),
        };
        let node_id = NodeId::NONE;
        let port = -1;
        if call.version() < BATCHES_VERSION {
            return Ruling::unless(check(&self.key), |error_code| {
                with!(FindCoordinatorResponse { error_code, node_id, port })
            });
        }
        let refused = sift(&mut self.coordinator_keys, check, |key, error_code| {
            with!(Coordinator { key, error_code, node_id, port })
        });
        Ruling::amend(|response: &mut FindCoordinatorResponse| response.coordinators.extend(refused))
    }
}

impl Guarded for ListGroupsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<ListGroupsResponse> {
        let access = call.access.clone();
        if access.allows_on_cluster(Describe) {
            return Ruling::Pass;
        }
        Ruling::amend(move |it: &mut ListGroupsResponse| {
            it.groups.retain(|it| access.allows(Describe, Group, &it.group_id))
        })
    }
}

impl Guarded for DescribeGroupsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DescribeGroupsResponse> {
        use describe_groups_response::DescribedGroup;
        let refusal = |group_id, error_code| with!(DescribedGroup { group_id, error_code });
        let refused = sift(&mut self.groups, |id| call.access.check(Describe, Group, id), refusal);
        Ruling::amend(|response: &mut DescribeGroupsResponse| drop(response.groups.splice(..0, refused)))
    }
}

/// A group that is assigned a topic which the client may not see is not shown at all.
impl Guarded for ConsumerGroupDescribeRequest {
    fn guard(&mut self, call: &Call) -> Ruling<ConsumerGroupDescribeResponse> {
        use consumer_group_describe_response::DescribedGroup;
        let access = call.access.clone();
        let refusal = |group_id, error_code| with!(DescribedGroup { group_id, error_code });
        let refused = sift(&mut self.group_ids, |id| access.check(Describe, Group, id), refusal);
        Ruling::amend(move |response: &mut ConsumerGroupDescribeResponse| {
            for group in &mut response.groups {
                let assignments =
                    group.members.iter().flat_map(|member| [&member.assignment, &member.target_assignment]);
                if assignments
                    .flat_map(|it| &it.topic_partitions)
                    .any(|it| !access.allows(Describe, Topic, &it.topic_name))
                {
                    *group = refusal(std::mem::take(&mut group.group_id), ErrorCode::TOPIC_AUTHORIZATION_FAILED);
                }
            }
            response.groups.splice(..0, refused);
        })
    }
}

impl Guarded for DeleteGroupsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DeleteGroupsResponse> {
        use delete_groups_response::DeletableGroupResult;
        let refusal = |group_id, error_code| with!(DeletableGroupResult { group_id, error_code });
        let refused = sift(&mut self.groups_names, |id| call.access.check(Delete, Group, id), refusal);
        Ruling::amend(|response: &mut DeleteGroupsResponse| response.results.extend(refused))
    }
}
