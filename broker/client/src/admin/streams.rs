//! Streams groups. A call about one goes to its coordinator.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_protocol::streams_group_describe_response::{DescribedGroup, Subtopology};
use kraftd_protocol::{ApiKey, StreamsGroupDescribeRequest};
use kraftd_wire::{ErrorCode, TopicPartition};

use super::{Member, Membership};
use crate::{Connection, Error};

pub fn subtopologies(group: &DescribedGroup) -> impl Iterator<Item = &Subtopology> {
    group.topology.iter().flat_map(|topology| topology.subtopologies.iter().flatten())
}

fn inputs(subtopology: &Subtopology) -> Vec<&str> {
    let repartitioned = subtopology.repartition_source_topics.iter().map(|topic| &topic.name);
    subtopology.source_topics.iter().chain(repartitioned).map(String::as_str).collect()
}

impl Connection {
    /// `None` if there is no such streams group, as on a node that does not serve them.
    pub async fn describe_streams_group(&mut self, id: &str) -> Result<Option<DescribedGroup>, Error> {
        let Ok(version) = self.version::<StreamsGroupDescribeRequest>() else { return Ok(None) };
        let request = StreamsGroupDescribeRequest { group_ids: vec![id.to_owned()], ..Default::default() };
        let answer = self.call_at(version, &request).await?;
        let group = self.only(answer.groups)?;
        if [ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::UNSUPPORTED_VERSION].contains(&group.error_code) {
            return Ok(None);
        }
        self.accept(ApiKey::StreamsGroupDescribe, group.error_code, group.error_message.clone())?;
        Ok(Some(group))
    }

    /// The members of a streams group, each with the partitions that its active tasks read.
    pub(super) async fn streams_membership(&mut self, id: &str) -> Result<Option<Membership>, Error> {
        let Some(group) = self.describe_streams_group(id).await? else { return Ok(None) };
        let inputs = BTreeMap::from_iter(subtopologies(&group).map(|it| (&it.subtopology_id, inputs(it))));
        // A subtopology has as many tasks as its largest topic has partitions, and its other topics may have fewer.
        let topics = self.metadata_of(&Vec::from_iter(inputs.values().flatten().copied()), false).await?.topics;
        let existing = BTreeSet::from_iter(topics.iter().flat_map(|topic| {
            let name = topic.name.as_deref().unwrap_or_default();
            topic.partitions.iter().map(move |partition| TopicPartition::new(name, partition.partition_index))
        }));
        let members = group.members.iter().map(|member| {
            let mut assigned = Vec::new();
            for tasks in &member.assignment.active_tasks {
                for topic in inputs.get(&tasks.subtopology_id).into_iter().flatten() {
                    assigned.extend(tasks.partitions.iter().map(|index| TopicPartition::new(*topic, *index)));
                }
            }
            assigned.retain(|partition| existing.contains(partition));
            let id = member.member_id.clone();
            Member { id, client_id: member.client_id.clone(), host: member.client_host.clone(), assigned }
        });
        Ok(Some(Membership { state: group.group_state.clone(), members: members.collect() }))
    }
}
