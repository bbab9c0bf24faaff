//! The APIs of share groups and of the share coordinator. ShareFetch and ShareAcknowledge check for themselves.

use kraftd_auth::acl::Operation::{ClusterAction, Delete, Describe, Read};
use kraftd_auth::acl::Resource::{Group, Topic};
use kraftd_coordinator::share::StateRequest;
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, Offset};

use super::rule::{Guarded, Ruling, sift, with};
use crate::call::Call;

impl Guarded for ShareGroupHeartbeatRequest {
    fn guard(&mut self, call: &Call) -> Ruling<ShareGroupHeartbeatResponse> {
        let check = || {
            call.access.check(Read, Group, &self.group_id)?;
            self.subscribed_topic_names.iter().flatten().try_for_each(|it| call.access.check(Describe, Topic, it))
        };
        Ruling::unless(check(), |error_code| with!(ShareGroupHeartbeatResponse { error_code }))
    }
}

/// A group that is assigned a topic which the client may not see is not shown at all.
impl Guarded for ShareGroupDescribeRequest {
    fn guard(&mut self, call: &Call) -> Ruling<ShareGroupDescribeResponse> {
        use share_group_describe_response::DescribedGroup;
        let access = call.access.clone();
        let refusal = |group_id, error_code| with!(DescribedGroup { group_id, error_code });
        let refused = sift(&mut self.group_ids, |id| access.check(Describe, Group, id), refusal);
        Ruling::amend(move |response: &mut ShareGroupDescribeResponse| {
            for group in &mut response.groups {
                let mut topics = group.members.iter().flat_map(|member| &member.assignment.topic_partitions);
                if topics.any(|it| !access.allows(Describe, Topic, &it.topic_name)) {
                    *group = refusal(std::mem::take(&mut group.group_id), ErrorCode::TOPIC_AUTHORIZATION_FAILED);
                }
            }
            response.groups.splice(..0, refused);
        })
    }
}

/// A topic that the client may not see is refused if it has named it, and otherwise left out.
impl Guarded for DescribeShareGroupOffsetsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DescribeShareGroupOffsetsResponse> {
        use describe_share_group_offsets_response::{
            DescribeShareGroupOffsetsResponseGroup as DescribedGroup,
            DescribeShareGroupOffsetsResponsePartition as Partition,
            DescribeShareGroupOffsetsResponseTopic as Described,
        };
        let access = call.access.clone();
        let refused_groups = sift(
            &mut self.groups,
            |group| access.check(Describe, Group, &group.group_id),
            |group, error_code| with!(DescribedGroup { group_id: group.group_id, error_code }),
        );
        let mut refused_topics = std::collections::BTreeMap::new();
        for group in &mut self.groups {
            let Some(topics) = &mut group.topics else { continue };
            let refused = sift(
                topics,
                |topic| access.check(Describe, Topic, &topic.topic_name),
                |topic, error_code| {
                    let start_offset = Offset::NONE;
                    let refuse = |partition_index| with!(Partition { partition_index, start_offset, error_code });
                    let partitions = topic.partitions.into_iter().map(refuse).collect();
                    with!(Described { topic_name: topic.topic_name, partitions })
                },
            );
            refused_topics.insert(group.group_id.clone(), refused);
        }
        Ruling::amend(move |response: &mut DescribeShareGroupOffsetsResponse| {
            for group in &mut response.groups {
                group.topics.retain(|topic| access.allows(Describe, Topic, &topic.topic_name));
                group.topics.extend(refused_topics.remove(&group.group_id).unwrap_or_default());
            }
            response.groups.extend(refused_groups);
        })
    }
}

impl Guarded for AlterShareGroupOffsetsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<AlterShareGroupOffsetsResponse> {
        use alter_share_group_offsets_response::{
            AlterShareGroupOffsetsResponsePartition as Partition, AlterShareGroupOffsetsResponseTopic as Altered,
        };
        if let Err(error_code) = call.access.check(Read, Group, &self.group_id) {
            return Ruling::Refuse(with!(AlterShareGroupOffsetsResponse { error_code }));
        }
        let refused = sift(
            &mut self.topics,
            |topic| call.access.check(Read, Topic, &topic.topic_name),
            |topic, error_code| {
                let partitions = topic.partitions.iter();
                let partitions =
                    partitions.map(|it| with!(Partition { partition_index: it.partition_index, error_code }));
                with!(Altered { partitions: partitions.collect(), topic_name: topic.topic_name })
            },
        );
        Ruling::amend(|response: &mut AlterShareGroupOffsetsResponse| response.responses.extend(refused))
    }
}

impl Guarded for DeleteShareGroupOffsetsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DeleteShareGroupOffsetsResponse> {
        use delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic as Deleted;
        if let Err(error_code) = call.access.check(Delete, Group, &self.group_id) {
            return Ruling::Refuse(with!(DeleteShareGroupOffsetsResponse { error_code }));
        }
        let refused = sift(
            &mut self.topics,
            |topic| call.access.check(Read, Topic, &topic.topic_name),
            |topic, error_code| with!(Deleted { topic_name: topic.topic_name, error_code }),
        );
        Ruling::amend(|response: &mut DeleteShareGroupOffsetsResponse| response.responses.extend(refused))
    }
}

fn refuse_all<R: StateRequest>(request: R, code: ErrorCode) -> R::Response {
    let refuse = |part: R::Part| R::answer(R::partition(&part), Err(code.into()));
    let (_, topics) = request.into_parts();
    R::response(topics.into_iter().map(|(id, parts)| (id, parts.into_iter().map(refuse).collect())).collect())
}

macro_rules! between_brokers {
    ($($request:ident),*) => {$(
        impl Guarded for $request {
            fn guard(&mut self, call: &Call) -> Ruling<Self::Response> {
                Ruling::unless(call.access.check_cluster(ClusterAction), |code| refuse_all(std::mem::take(self), code))
            }
        }
    )*};
}
between_brokers!(
    InitializeShareGroupStateRequest,
    ReadShareGroupStateRequest,
    WriteShareGroupStateRequest,
    DeleteShareGroupStateRequest,
    ReadShareGroupStateSummaryRequest
);
