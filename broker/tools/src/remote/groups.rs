//! Consumer groups, each from its coordinator.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::join_all;
use kraftd_client::admin::{Member, Membership};
use kraftd_protocol::list_groups_response::ListedGroup;
use kraftd_wire::{NodeId, TopicPartition};

use super::Cluster;
use super::offsets::Offsets;

pub struct Group {
    pub id: String,
    pub coordinator: NodeId,
    pub state: String,
    pub members: Vec<Member>,
    pub committed: Offsets,
}

impl Group {
    /// The member that each assigned partition has.
    pub fn owners(&self) -> BTreeMap<&TopicPartition, &Member> {
        self.members.iter().flat_map(|member| member.assigned.iter().map(move |name| (name, member))).collect()
    }
}

impl Cluster {
    /// The groups of `brokers` by name, each with its coordinator, and why any broker did not say.
    pub async fn list_groups(&self, brokers: &[NodeId]) -> (Vec<(NodeId, ListedGroup)>, Vec<String>) {
        let list = async |broker: &NodeId| -> Result<_> {
            let listed = self.ask_broker(*broker, async |it| it.list_groups().await).await?;
            let listed = listed.with_context(|| format!("broker {broker}"))?;
            Ok(Vec::from_iter(listed.into_iter().map(|group| (*broker, group))))
        };
        let mut groups = Vec::new();
        let mut failures = Vec::new();
        for listed in join_all(brokers.iter().map(list)).await {
            match listed {
                Ok(listed) => groups.extend(listed),
                Err(error) => failures.push(format!("some groups are not listed: {error:#}")),
            }
        }
        groups.retain(|(_, group)| group.protocol_type != "share");
        groups.sort_by(|(_, a), (_, b)| a.group_id.cmp(&b.group_id));
        (groups, failures)
    }

    pub async fn coordinator(&self, group: &str) -> Result<NodeId> {
        let (coordinator, address) = self.ask(async |it| it.find_coordinator(group).await).await??;
        self.addresses.borrow_mut().insert(coordinator, address);
        Ok(coordinator)
    }

    /// A group that does not exist is `Dead`, with no members and no offsets.
    pub async fn group(&self, id: &str, coordinator: NodeId) -> Result<Group> {
        let Membership { state, members } =
            self.ask_broker(coordinator, async |it| it.describe_group(id).await).await??;
        let committed = self.committed(id, coordinator).await?;
        Ok(Group { id: id.to_owned(), coordinator, state, members, committed })
    }

    pub async fn committed(&self, id: &str, coordinator: NodeId) -> Result<Offsets> {
        Ok(self.ask_broker(coordinator, async |it| it.committed_offsets(id).await).await??)
    }
}
