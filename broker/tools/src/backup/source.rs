//! A running cluster as the source of a backup.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kraftd_backup::format::{Catalog, OFFSETS_TOPIC, PartitionId, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};
use kraftd_backup::source::{Answers, Edge, Fetched, Layout, Partition, Source, SourceError, Wanted};
use kraftd_client::Connection;
use kraftd_client::admin::{Mark, accept, endpoint};
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_protocol::{FetchRequest, MetadataResponse};
use kraftd_wire::{ErrorCode, NodeId, Offset, TopicPartition};

use super::catalog;
use crate::remote::Cluster;

const FIRST_VERSION_WITH_IDS: i16 = 13;
const LEAST_PARTITION_BYTES: usize = 1 << 20;

pub struct Followed<'a>(pub &'a Cluster);

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn for_people(error: impl Into<anyhow::Error>) -> SourceError {
    SourceError(format!("{:#}", error.into()))
}

impl Source for Followed<'_> {
    fn now_ms(&self) -> i64 {
        now_ms()
    }

    async fn pause(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn layout(&self) -> Result<Layout, SourceError> {
        layout(self.0).await.map_err(for_people)
    }

    async fn layout_at(&self, broker: NodeId) -> Result<Layout, SourceError> {
        let answer = self.0.ask_broker(broker, async |it| it.metadata().await).await;
        read_layout(answer.map_err(for_people)?.map_err(for_people)?).map_err(for_people)
    }

    async fn catalog(&self, layout: &Layout) -> Result<Catalog, SourceError> {
        catalog::read(self.0, layout).await.map_err(for_people)
    }

    async fn offsets(&self, leader: NodeId, partitions: &[&Partition], edge: Edge) -> Answers<Offset> {
        let ids = BTreeMap::from_iter(partitions.iter().map(|it| (&it.name, it.id)));
        let names = Vec::from_iter(ids.keys().copied());
        let mark = if edge == Edge::Start { Mark::Start } else { Mark::HighWatermark };
        let answer = self.0.ask_broker(leader, async |it| it.list_offsets(&names, mark).await).await;
        let verdicts = answer.map_err(for_people)?.map_err(for_people)?.into_iter();
        let verdicts = verdicts.filter(|(_, verdict)| !verdict.as_ref().is_ok_and(|offset| offset.known().is_none()));
        Ok(verdicts.filter_map(|(name, verdict)| Some((*ids.get(&name)?, verdict.map_err(for_people)))).collect())
    }

    async fn fetch(&self, leader: NodeId, wanted: &[Wanted], max_bytes: usize) -> Answers<Fetched> {
        let request = fetch_request(wanted, max_bytes);
        let call = async |broker: &mut Connection| {
            let version = broker.version::<FetchRequest>()?;
            Ok(if version < FIRST_VERSION_WITH_IDS { None } else { Some(broker.call_at(version, &request).await?) })
        };
        let answer = self.0.ask_broker(leader, call).await.map_err(for_people)?.map_err(for_people)?;
        let answer = answer.ok_or_else(|| SourceError(format!("Broker {leader} must run Kafka 3.1 or later.")))?;
        accept(answer.error_code, None).map_err(for_people)?;
        let topics = answer.responses.into_iter().flat_map(|topic| {
            let id = move |data: &PartitionData| PartitionId { topic: topic.topic_id, index: data.partition_index };
            topic.partitions.into_iter().map(move |data| (id(&data), fetched(data)))
        });
        Ok(topics.collect())
    }
}

fn read_layout(answer: MetadataResponse) -> Result<Layout> {
    let addresses = answer.brokers.into_iter().map(|it| (it.node_id, endpoint(it.host, it.port).to_string())).collect();
    let mut layout = Layout { cluster_id: answer.cluster_id.unwrap_or_default(), addresses, ..Layout::default() };
    for topic in answer.topics {
        let name: std::sync::Arc<str> = topic.name.unwrap_or_default().into();
        // To leave it out would count as its deletion.
        accept(topic.error_code, None).with_context(|| format!("the topic {name:?} cannot be described"))?;
        ensure!(topic.topic_id.known().is_some(), "The topic {name:?} has no id. A backup needs Kafka 3.1 or later.");
        layout.partitions.extend(topic.partitions.into_iter().map(|it| {
            let id = PartitionId { topic: topic.topic_id, index: it.partition_index };
            let name = TopicPartition::new(name.clone(), id.index);
            let replicas = it.replica_nodes.len();
            (id, Partition { id, name, leader: it.leader_id.known(), leader_epoch: it.leader_epoch, replicas })
        }));
    }
    Ok(layout)
}

async fn layout(cluster: &Cluster) -> Result<Layout> {
    let layout = read_layout(cluster.metadata().await?)?;
    let mut unseen = vec![OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC];
    unseen.retain(|name| !layout.partitions.values().any(|it| *it.name.topic == **name));
    if !unseen.is_empty() {
        let mut asked = cluster.ask(async |it| it.metadata_of(&unseen, false).await).await??.topics.into_iter();
        if let Some(topic) = asked.find(|it| it.error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED) {
            anyhow::bail!("A backup needs the right to describe and read {}.", topic.name.unwrap_or_default());
        }
    }
    Ok(layout)
}

/// The partitions keep their order, since the first ones are served first.
fn fetch_request(wanted: &[Wanted], max_bytes: usize) -> FetchRequest {
    let partition_max_bytes = (max_bytes / wanted.len().max(1)).max(LEAST_PARTITION_BYTES);
    let partition = |it: &Wanted| FetchPartition {
        partition: it.id.index,
        current_leader_epoch: it.leader_epoch,
        fetch_offset: it.offset,
        last_fetched_epoch: it.last_epoch,
        partition_max_bytes: partition_max_bytes.try_into().unwrap_or(i32::MAX),
        ..Default::default()
    };
    let topics = wanted.chunk_by(|a, b| a.id.topic == b.id.topic).map(|same| FetchTopic {
        topic_id: same[0].id.topic,
        partitions: same.iter().map(partition).collect(),
        ..Default::default()
    });
    FetchRequest { max_bytes: max_bytes.try_into().unwrap_or(i32::MAX), topics: topics.collect(), ..Default::default() }
}

fn fetched(data: PartitionData) -> Result<Fetched, SourceError> {
    if data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
        return Ok(Fetched::OutOfRange);
    }
    accept(data.error_code, None).map_err(for_people)?;
    if let Some(end) = data.diverging_epoch.end_offset.known() {
        return Ok(Fetched::Diverged { epoch: data.diverging_epoch.epoch, end });
    }
    let bytes = data.records.unwrap_or_default().into_bytes().map_err(for_people)?;
    Ok(Fetched::Batches { bytes, high_watermark: data.high_watermark })
}
