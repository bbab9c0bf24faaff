//! Which partitions are behind each member's endpoint. An instance needs that to route interactive queries.

use std::collections::BTreeSet;

use kraftd_metadata::Image;
use kraftd_protocol::streams_group_heartbeat_response::{Endpoint, EndpointToPartitions, TopicPartition};

use super::StreamsGroup;
use super::member::Member;
use super::tasks::{Role, by_subtopology};
use super::topology::inputs;

impl StreamsGroup {
    pub(super) fn has_endpoints(&self) -> bool {
        self.members.values().any(|member| member.profile.endpoint.is_some())
    }

    /// Has every member sent the endpoints again.
    pub(super) fn note_change_of_endpoints(&mut self) {
        self.endpoints_epoch = self.endpoints_epoch.wrapping_add(1);
    }

    pub(super) fn endpoints(&self, image: &Image) -> Vec<EndpointToPartitions> {
        let entry = |member: &Member| {
            let (host, port) = member.profile.endpoint.clone()?;
            Some(EndpointToPartitions {
                user_endpoint: Endpoint { host, port, ..Default::default() },
                active_partitions: self.partitions(member, &[Role::Active], image),
                standby_partitions: self.partitions(member, &[Role::Standby, Role::Warmup], image),
                ..Default::default()
            })
        };
        self.members.values().filter_map(entry).collect()
    }

    fn partitions(&self, member: &Member, roles: &[Role], image: &Image) -> Vec<TopicPartition> {
        let mut found = Vec::new();
        for (id, tasks) in roles.iter().flat_map(|role| by_subtopology(member.progress.assigned.keys(), *role)) {
            let subtopology = self.topology.as_ref().and_then(|topology| topology.subtopologies.get(id.as_str()));
            for topic in BTreeSet::from_iter(subtopology.into_iter().flat_map(inputs)) {
                // A subtopology's topics can differ in size, unless they are joined.
                let partitions =
                    Vec::from_iter(tasks.iter().copied().filter(|it| image.partition(topic, *it).is_some()));
                if !partitions.is_empty() {
                    found.push(TopicPartition { topic: topic.clone(), partitions, ..Default::default() });
                }
            }
        }
        found
    }
}
