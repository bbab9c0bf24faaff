//! The partitions that are tiered, with their topics' settings.

use anyhow::Result;
use kraftd_client::admin::Resource;
use kraftd_config::{BrokerConfig, TopicConfig, topic};
use kraftd_wire::{NodeId, TopicPartition};

use crate::doctor::Examination;

pub const ASK_THE_LEADER: &str = "Read the leader's log for the cause. A kraftd broker also gives it at /tiering on its \
                                  HTTP port, and on Kubernetes in the condition TieringHealthy.";

pub struct Tiered<'a> {
    pub name: &'a TopicPartition,
    pub leader: NodeId,
    pub config: TopicConfig,
}

/// Those whose leader answers. The others are another check's.
pub async fn tiered<'a>(it: &Examination<'a>) -> Result<Vec<Tiered<'a>>> {
    let keys = [
        topic::LOCAL_RETENTION_MS.name(),
        topic::REMOTE_COPY_LAG_BYTES.name(),
        topic::REMOTE_COPY_LAG_MS.name(),
        topic::REMOTE_LOG_COPY_DISABLE.name(),
        topic::REMOTE_STORAGE_ENABLE.name(),
        topic::RETENTION_MS.name(),
        topic::SEGMENT_BYTES.name(),
    ];
    let topics = it.view.topics.iter().filter(|(_, topic)| !topic.is_internal);
    let resources = Vec::from_iter(topics.map(|(name, _)| Resource::Topic(name.clone())));
    let mut tiered = Vec::new();
    for (name, settings) in it.cluster.settings(&resources, Some(&keys)).await? {
        let values = settings.iter().filter_map(|setting| Some((setting.name.as_str(), setting.value.as_deref()?)));
        let config = BrokerConfig::default().topic(values);
        let Some(found) = it.view.topics.get(&name).filter(|_| config.get(topic::REMOTE_STORAGE_ENABLE)) else {
            continue;
        };
        tiered.extend(found.partitions.iter().filter_map(|partition| {
            let leader = partition.leader.filter(|leader| it.reachable.contains(leader))?;
            Some(Tiered { name: &partition.name, leader, config: config.clone() })
        }));
    }
    Ok(tiered)
}
