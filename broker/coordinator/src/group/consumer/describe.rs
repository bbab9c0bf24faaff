//! A consumer group as tools see it.

use kraftd_metadata::Image;
use kraftd_protocol::consumer_group_describe_response::{Assignment, DescribedGroup, Member, TopicPartitions};

use crate::group::assignor::{Partitions, by_topic};
use crate::group::step::Cluster;

use super::ConsumerGroup;

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

impl ConsumerGroup {
    pub fn state_name(&self) -> &'static str {
        if self.is_empty() {
            "Empty"
        } else if self.epoch > self.assignment_epoch {
            "Assigning"
        } else if self.is_stable() {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub fn describe(&self, group_id: &str, cluster: &Cluster) -> DescribedGroup {
        let members = self.members.iter().map(|(member_id, member)| Member {
            member_id: member_id.clone(),
            instance_id: member.profile.instance_id.clone(),
            rack_id: member.profile.rack_id.clone(),
            member_epoch: member.progress.epoch,
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            subscribed_topic_names: member.profile.topics.iter().cloned().collect(),
            subscribed_topic_regex: Some(member.profile.regex.clone()),
            assignment: named(&member.progress.held().collect(), &cluster.image),
            target_assignment: named(&member.target, &cluster.image),
            member_type: if member.is_classic() { CLASSIC_MEMBER } else { CONSUMER_MEMBER },
            ..Default::default()
        });
        DescribedGroup {
            group_id: group_id.to_owned(),
            group_state: self.state_name().to_owned(),
            group_epoch: self.epoch,
            assignment_epoch: self.assignment_epoch,
            assignor_name: self.assignor(cluster).name().to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }
}

/// Leaves out the topics that have been deleted.
fn named(partitions: &Partitions, image: &Image) -> Assignment {
    let topics = by_topic(partitions).filter_map(|(topic_id, partitions)| {
        let topic_name = image.topic_by_id(topic_id)?.name.to_string();
        Some(TopicPartitions { topic_id, topic_name, partitions, ..Default::default() })
    });
    Assignment { topic_partitions: topics.collect(), ..Default::default() }
}
