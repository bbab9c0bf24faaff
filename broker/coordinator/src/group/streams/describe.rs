//! A streams group as tools see it.

use kraftd_config::STICKY_ASSIGNOR;
use kraftd_metadata::Image;
use kraftd_protocol::streams_group_describe_response::{
    self as described, Assignment, DescribedGroup, Endpoint, KeyValue, TaskIds, TaskOffset, TopicInfo,
};
use kraftd_protocol::streams_group_topology_value as stored;

use super::StreamsGroup;
use super::layout::Layout;
use super::member::{Member, OffsetSums};
use super::tasks::{Role, Task, task_ids};
use super::topology::Topology;

impl StreamsGroup {
    pub fn state_name(&self) -> &'static str {
        if self.is_empty() {
            "Empty"
        } else if self.topology.as_ref().is_none_or(|it| it.epoch != self.metadata.validated_topology_epoch) {
            "NotReady"
        } else if self.metadata.epoch > self.assignment_epoch {
            "Assigning"
        } else if self.members.values().all(|member| member.progress.has_reached(self.assignment_epoch)) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub(super) fn describe(&self, group_id: &str, image: &Image) -> DescribedGroup {
        DescribedGroup {
            group_id: group_id.to_owned(),
            group_state: self.state_name().to_owned(),
            group_epoch: self.metadata.epoch,
            assignment_epoch: self.assignment_epoch,
            topology: self.topology.as_ref().map(|it| topology(it, image)),
            members: self.members.iter().map(|(member_id, it)| member(member_id, it)).collect(),
            assignor_name: Some(STICKY_ASSIGNOR.to_owned()),
            ..Default::default()
        }
    }
}

fn pair(key: &str, value: &str) -> KeyValue {
    KeyValue { key: key.to_owned(), value: value.to_owned(), ..Default::default() }
}

/// Internal topics have their real sizes once all the topics are in order.
fn topology(topology: &Topology, image: &Image) -> described::Topology {
    let sizes = Layout::of(topology, image).map(|layout| layout.internal_sizes).unwrap_or_default();
    let names = |names: &[String]| {
        let mut names = names.to_vec();
        names.sort();
        names
    };
    let topics = |topics: &[stored::TopicInfo]| {
        let mut topics = Vec::from_iter(topics.iter().map(|topic| TopicInfo {
            name: topic.name.clone(),
            partitions: sizes.get(&topic.name).copied().unwrap_or(topic.partitions),
            replication_factor: topic.replication_factor,
            topic_configs: topic.topic_configs.iter().map(|it| pair(&it.key, &it.value)).collect(),
            ..Default::default()
        }));
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        topics
    };
    let subtopologies = topology.subtopologies.values().map(|it| described::Subtopology {
        subtopology_id: it.subtopology_id.clone(),
        source_topics: names(&it.source_topics),
        repartition_sink_topics: names(&it.repartition_sink_topics),
        state_changelog_topics: topics(&it.state_changelog_topics),
        repartition_source_topics: topics(&it.repartition_source_topics),
        ..Default::default()
    });
    described::Topology { epoch: topology.epoch, subtopologies: Some(subtopologies.collect()), ..Default::default() }
}

fn member(member_id: &str, member: &Member) -> described::Member {
    let profile = member.profile.clone();
    described::Member {
        member_id: member_id.to_owned(),
        member_epoch: member.progress.epoch,
        instance_id: profile.instance_id,
        rack_id: profile.rack_id,
        client_id: profile.client_id,
        client_host: profile.client_host,
        topology_epoch: profile.topology_epoch,
        process_id: profile.process_id,
        user_endpoint: profile.endpoint.map(|(host, port)| Endpoint { host, port, ..Default::default() }),
        client_tags: profile.tags.iter().map(|(key, value)| pair(key, value)).collect(),
        task_offsets: offsets(&member.offsets),
        task_end_offsets: offsets(&member.end_offsets),
        assignment: assignment(member.progress.assigned.keys()),
        target_assignment: assignment(member.target.iter()),
        ..Default::default()
    }
}

fn offsets(sums: &OffsetSums) -> Vec<TaskOffset> {
    let entries = sums.iter().map(|(task, offset)| TaskOffset {
        subtopology_id: task.subtopology.to_string(),
        partition: task.partition,
        offset: *offset,
        ..Default::default()
    });
    entries.collect()
}

fn assignment<'a>(tasks: impl Iterator<Item = &'a Task> + Clone) -> Assignment {
    let [active_tasks, standby_tasks, warmup_tasks] = Role::ALL.map(|role| task_ids!(TaskIds, tasks.clone(), role));
    Assignment { active_tasks, standby_tasks, warmup_tasks, ..Default::default() }
}
