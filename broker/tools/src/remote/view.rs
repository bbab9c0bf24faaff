//! The brokers, topics and partitions, as one broker describes them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use kraftd_client::admin::endpoint;
use kraftd_protocol::MetadataResponse;
use kraftd_protocol::describe_log_dirs_response::DescribeLogDirsResult;
use kraftd_protocol::list_partition_reassignments_response::OngoingPartitionReassignment;
use kraftd_wire::{Endpoint, ErrorCode, NodeId, TopicPartition, Uuid};

use super::Cluster;

/// One look at the cluster.
pub struct View {
    pub cluster_id: String,
    /// Those that are not fenced.
    pub brokers: BTreeMap<NodeId, Broker>,
    pub topics: BTreeMap<String, Topic>,
    /// The topics that were asked for and not described.
    refused: BTreeMap<String, ErrorCode>,
}

pub struct Broker {
    pub endpoint: Endpoint,
    pub rack: Option<String>,
}

pub struct Topic {
    pub id: Uuid,
    pub is_internal: bool,
    /// By index.
    pub partitions: Vec<Partition>,
}

pub struct Partition {
    pub name: TopicPartition,
    pub leader: Option<NodeId>,
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
    /// Those on a fenced broker or a failed disk.
    pub offline: Vec<NodeId>,
}

impl Partition {
    pub fn out_of_sync(&self) -> impl Iterator<Item = NodeId> {
        self.replicas.iter().copied().filter(|replica| !self.isr.contains(replica))
    }

    /// The leader, or an error that a later look may not give.
    pub fn led_by(&self) -> Result<NodeId> {
        Ok(self.leader.ok_or_else(|| ErrorCode::LEADER_NOT_AVAILABLE.with(format!("{} has no leader", self.name)))?)
    }
}

impl View {
    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.topics.values().flat_map(|topic| &topic.partitions)
    }

    pub fn topic(&self, name: &str) -> Result<&Topic> {
        self.topics.get(name).ok_or_else(|| match self.refused.get(name) {
            None | Some(&ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                anyhow!("There is no topic {name:?}. `kraftd topics list` shows those that there are.")
            }
            Some(&code) => code.with(format!("the topic {name:?} cannot be described")).into(),
        })
    }

    pub fn partition(&self, name: &TopicPartition) -> Result<&Partition> {
        let partitions = &self.topic(&name.topic)?.partitions;
        let found = partitions.binary_search_by_key(&name.partition, |it| it.name.partition).ok();
        let last = partitions.len().saturating_sub(1);
        found.map(|at| &partitions[at]).with_context(|| format!("There is no {name}: the partitions are 0 to {last}."))
    }
}

impl Cluster {
    /// With every topic.
    pub async fn view(&self) -> Result<View> {
        Ok(self.take_view(self.ask(async |it| it.metadata().await).await??))
    }

    /// The same as the broker gave it, with the leader epochs.
    pub async fn metadata(&self) -> Result<MetadataResponse> {
        let answer = self.ask(async |it| it.metadata().await).await??;
        self.take_view(MetadataResponse { brokers: answer.brokers.clone(), ..Default::default() });
        Ok(answer)
    }

    pub async fn view_of(&self, topics: &[&str], may_create: bool) -> Result<View> {
        Ok(self.take_view(self.ask(async |it| it.metadata_of(topics, may_create).await).await??))
    }

    /// It also notes the brokers' addresses.
    fn take_view(&self, answer: MetadataResponse) -> View {
        let brokers = answer.brokers.into_iter();
        let brokers = brokers.map(|it| (it.node_id, Broker { endpoint: endpoint(it.host, it.port), rack: it.rack }));
        let brokers = brokers.collect();
        let cluster_id = answer.cluster_id.unwrap_or_default();
        let mut view = View { cluster_id, brokers, topics: BTreeMap::new(), refused: BTreeMap::new() };
        for topic in answer.topics {
            let name = topic.name.unwrap_or_default();
            if topic.error_code.is_error() {
                view.refused.insert(name, topic.error_code);
                continue;
            }
            let mut partitions = Vec::from_iter(topic.partitions.into_iter().map(|it| Partition {
                name: TopicPartition::new(name.as_str(), it.partition_index),
                leader: it.leader_id.known(),
                replicas: it.replica_nodes,
                isr: it.isr_nodes,
                offline: it.offline_replicas,
            }));
            partitions.sort_by_key(|partition| partition.name.partition);
            view.topics.insert(name, Topic { id: topic.topic_id, is_internal: topic.is_internal, partitions });
        }
        self.addresses.replace(view.brokers.iter().map(|(id, broker)| (*id, broker.endpoint.clone())).collect());
        view
    }

    /// The reassignments that are under way.
    pub async fn reassignments(&self) -> Result<BTreeMap<TopicPartition, OngoingPartitionReassignment>> {
        self.ask(async |it| it.reassignments().await).await?.context("cannot list the reassignments")
    }

    /// A broker's directories, each with all its replicas.
    pub async fn log_dirs(&self, broker: NodeId) -> Result<Vec<DescribeLogDirsResult>> {
        Ok(self.ask_broker(broker, async |it| it.log_dirs().await).await??)
    }
}
