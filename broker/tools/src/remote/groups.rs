//! Groups, each from its coordinator.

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
    /// For a share group, the first record of each partition that is not finished.
    pub committed: Offsets,
    /// Only for a share group: how many records are not finished, where that is known.
    pub share_lags: Option<BTreeMap<TopicPartition, i64>>,
}

impl Group {
    /// `None` unless this is a share group whose lag there is known.
    pub fn share_lag(&self, name: &TopicPartition) -> Option<i64> {
        self.share_lags.as_ref()?.get(name).copied()
    }

    /// The member that each assigned partition has. In a share group it may have further ones.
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
        let membership = self.ask_broker(coordinator, async |it| it.describe_group(id).await).await??;
        let share = match membership.state.as_str() {
            "Dead" => self.ask_broker(coordinator, async |it| it.describe_share_group(id).await).await??,
            _ => None,
        };
        let share_lags = share.is_some().then(BTreeMap::new);
        let Membership { state, members } = share.unwrap_or(membership);
        let mut group = Group { id: id.to_owned(), coordinator, state, members, committed: Offsets::new(), share_lags };
        self.refresh_offsets(&mut group).await?;
        Ok(group)
    }

    pub async fn committed(&self, id: &str, coordinator: NodeId) -> Result<Offsets> {
        Ok(self.ask_broker(coordinator, async |it| it.committed_offsets(id).await).await??)
    }

    pub async fn refresh_offsets(&self, group: &mut Group) -> Result<()> {
        let id = &group.id;
        let Some(lags) = &mut group.share_lags else {
            group.committed = self.committed(id, group.coordinator).await?;
            return Ok(());
        };
        let offsets = self.ask_broker(group.coordinator, async |it| it.share_offsets(id).await).await??;
        *lags = offsets.iter().filter_map(|(name, it)| Some((name.clone(), it.lag?))).collect();
        group.committed = offsets.into_iter().map(|(name, it)| (name, it.start)).collect();
        Ok(())
    }
}
