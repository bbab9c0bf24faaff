//! How large the tenants' topics are, and how far their groups are behind.

use std::collections::BTreeMap;

use kraftd_api::{AclOperation, AclResourceType, AclRule, GroupLag};
use kraftd_client::admin::Mark;
use kraftd_client::{Connection, Error, Options};
use kraftd_wire::{Endpoint, Offset, TopicPartition};

/// Of one tenant. It can make any number.
const MOST_GROUPS: usize = 50;

type Offsets = BTreeMap<TopicPartition, Offset>;

#[derive(Default)]
pub struct Usage {
    sizes: BTreeMap<String, u64>,
    lags: BTreeMap<String, u64>,
}

/// So that a status is not written again for every record.
fn rounded(number: u64) -> u64 {
    let unit = 10_u64.pow(number.checked_ilog10().unwrap_or(0).saturating_sub(1));
    number / unit * unit
}

impl Usage {
    /// It fails unless every broker answers, since half a figure would mislead.
    pub async fn survey(brokers: Vec<Endpoint>, options: Options, prefixes: Vec<String>) -> Result<Self, Error> {
        let mut usage = Self::default();
        let mut committed = BTreeMap::new();
        let mut ends = Offsets::new();
        for broker in &brokers {
            let kafka = &mut Connection::open(broker, &options).await?;
            usage.ask_of_groups(kafka, &prefixes, &mut committed).await?;
            let replicas = usage.ask_of_replicas(kafka).await?;
            // It answers for those that it leads.
            let marks = kafka.list_offsets(&Vec::from_iter(&replicas), Mark::HighWatermark).await?;
            ends.extend(marks.into_iter().filter_map(|(name, end)| Some((name, end.ok()?))));
        }
        for (group, offsets) in committed.into_iter().filter(|(_, offsets)| !offsets.is_empty()) {
            let lags =
                offsets.iter().filter_map(|(name, at)| u64::try_from(ends.get(name)?.0.saturating_sub(at.0)).ok());
            usage.lags.insert(group, lags.fold(0, u64::saturating_add));
        }
        Ok(usage)
    }

    async fn ask_of_replicas(&mut self, kafka: &mut Connection) -> Result<Vec<TopicPartition>, Error> {
        let mut replicas = Vec::new();
        for topic in kafka.log_dirs().await?.into_iter().flat_map(|directory| directory.topics) {
            for partition in topic.partitions.iter().filter(|it| !it.is_future_key) {
                *self.sizes.entry(topic.name.clone()).or_default() += partition.partition_size.max(0).unsigned_abs();
                replicas.push(TopicPartition::new(topic.name.as_str(), partition.partition_index));
            }
        }
        Ok(replicas)
    }

    async fn ask_of_groups(
        &mut self,
        kafka: &mut Connection,
        prefixes: &[String],
        committed: &mut BTreeMap<String, Offsets>,
    ) -> Result<(), Error> {
        let groups =
            BTreeMap::from_iter(kafka.list_groups().await?.into_iter().map(|it| (it.group_id, it.protocol_type)));
        for prefix in prefixes {
            let own = groups.range(prefix.clone()..).take_while(|(group, _)| group.starts_with(prefix));
            for (group, protocol) in own.take(MOST_GROUPS) {
                if protocol == "share" {
                    let lags =
                        kafka.share_offsets(group).await?.into_values().filter_map(|it| u64::try_from(it.lag?).ok());
                    self.lags.insert(group.clone(), lags.fold(0, u64::saturating_add));
                } else {
                    committed.insert(group.clone(), kafka.committed_offsets(group).await?);
                }
            }
        }
        Ok(())
    }

    pub fn size(&self, topic: &str) -> Option<u64> {
        self.sizes.get(topic).copied().map(rounded)
    }

    /// The groups under `prefix` that these rules let a user join.
    pub fn groups(&self, prefix: &str, rules: &[AclRule]) -> Vec<GroupLag> {
        let lets_join = |rule: &AclRule, group: &str| {
            let name = rule.resource.name.as_deref().unwrap_or_default();
            let is_named = group == name || rule.resource.prefix && group.starts_with(name);
            is_named
                && rule.resource.kind == AclResourceType::Group
                && !rule.deny
                && rule.operations.contains(&AclOperation::Read)
        };
        let own = self.lags.range(prefix.to_owned()..).take_while(|(group, _)| group.starts_with(prefix));
        let joined = own.filter(|(group, _)| rules.iter().any(|rule| lets_join(rule, group))).take(MOST_GROUPS);
        joined.map(|(group, lag)| GroupLag { name: group.clone(), lag: rounded(*lag) }).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_figure_keeps_two_digits() {
        assert_eq!([0, 7, 99, 101, 123_456].map(super::rounded), [0, 7, 99, 100, 120_000]);
    }
}
