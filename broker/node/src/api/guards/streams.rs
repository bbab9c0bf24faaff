//! The APIs of streams groups. A client must be allowed to describe every topic of a topology.

use kraftd_auth::acl::Operation::{Describe, Read};
use kraftd_auth::acl::Resource::{Group, Topic};
use kraftd_coordinator::group::topics_of;
use kraftd_protocol::streams_group_describe_response::DescribedGroup;
use kraftd_protocol::*;
use kraftd_wire::ErrorCode;

use super::rule::{Guarded, Ruling, sift, with};
use crate::call::Call;

impl Guarded for StreamsGroupHeartbeatRequest {
    fn guard(&mut self, call: &Call) -> Ruling<StreamsGroupHeartbeatResponse> {
        let checked = call.access.check(Read, Group, &self.group_id);
        let checked = checked.and_then(|()| topics_of(self).try_for_each(|it| call.access.check(Describe, Topic, it)));
        Ruling::unless(checked, |error_code| with!(StreamsGroupHeartbeatResponse { error_code }))
    }
}

impl Guarded for StreamsGroupDescribeRequest {
    fn guard(&mut self, call: &Call) -> Ruling<StreamsGroupDescribeResponse> {
        let access = call.access.clone();
        let refusal = |group_id, error_code| with!(DescribedGroup { group_id, error_code });
        let refused = sift(&mut self.group_ids, |id| access.check(Describe, Group, id), refusal);
        Ruling::amend(move |response: &mut StreamsGroupDescribeResponse| {
            for group in &mut response.groups {
                if described_topics(group).any(|topic| !access.allows(Describe, Topic, topic)) {
                    *group = refusal(std::mem::take(&mut group.group_id), ErrorCode::TOPIC_AUTHORIZATION_FAILED);
                }
            }
            response.groups.splice(..0, refused);
        })
    }
}

fn described_topics(group: &DescribedGroup) -> impl Iterator<Item = &String> {
    group.topology.iter().flat_map(|topology| topology.subtopologies.iter().flatten()).flat_map(|it| {
        let internal = it.repartition_source_topics.iter().chain(&it.state_changelog_topics);
        it.source_topics.iter().chain(&it.repartition_sink_topics).chain(internal.map(|topic| &topic.name))
    })
}
