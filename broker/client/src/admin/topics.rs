//! Creating, growing and deleting topics.

use std::collections::BTreeMap;

use kraftd_protocol::create_partitions_request::CreatePartitionsTopic;
use kraftd_protocol::create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig};
use kraftd_protocol::create_topics_response::CreatableTopicResult;
use kraftd_protocol::delete_topics_request::DeleteTopicState;
use kraftd_protocol::{ApiKey, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest};
use kraftd_wire::{ErrorCode, NodeId, Uuid};

use super::{Verdict, accept};
use crate::{Connection, Error};

/// A topic to create. The cluster's defaults fill in what is left out.
#[derive(Debug, Clone, Default)]
pub struct NewTopic {
    pub name: String,
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    /// The brokers of each partition, in place of those two.
    pub replicas: Vec<Vec<NodeId>>,
    pub configs: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CreatedTopic {
    pub id: Uuid,
    pub partitions: i32,
    pub replication_factor: i16,
}

fn creatable(topic: NewTopic) -> CreatableTopic {
    let assignment = |(partition_index, broker_ids)| CreatableReplicaAssignment {
        partition_index,
        broker_ids,
        ..Default::default()
    };
    let config = |(name, value)| CreatableTopicConfig { name, value: Some(value), ..Default::default() };
    CreatableTopic {
        name: topic.name,
        num_partitions: topic.partitions.unwrap_or(-1),
        replication_factor: topic.replication_factor.unwrap_or(-1),
        assignments: (0..).zip(topic.replicas).map(assignment).collect(),
        configs: topic.configs.into_iter().map(config).collect(),
        ..Default::default()
    }
}

fn created(result: CreatableTopicResult) -> (String, Verdict<CreatedTopic>) {
    let topic = CreatedTopic {
        id: result.topic_id,
        partitions: result.num_partitions,
        replication_factor: result.replication_factor,
    };
    (result.name, accept(result.error_code, result.error_message).map(|()| topic))
}

impl Connection {
    /// The verdicts are by name.
    pub async fn create_topics(
        &mut self,
        topics: Vec<NewTopic>,
    ) -> Result<BTreeMap<String, Verdict<CreatedTopic>>, Error> {
        let topics = topics.into_iter().map(creatable).collect();
        let request = CreateTopicsRequest { topics, timeout_ms: self.timeout_ms(), ..Default::default() };
        Ok(self.call(&request).await?.topics.into_iter().map(created).collect())
    }

    pub async fn create_topic(&mut self, topic: NewTopic) -> Result<CreatedTopic, Error> {
        let verdicts = self.create_topics(vec![topic]).await?;
        self.require(ApiKey::CreateTopics, self.only(verdicts.into_values())?)
    }

    /// A broker may not have heard of a new topic yet. A trial of creating it goes to the controller.
    pub async fn controller_has_topic(&mut self, name: String) -> Result<bool, Error> {
        let topic = NewTopic { name, partitions: Some(1), replication_factor: Some(1), ..Default::default() };
        let topics = vec![creatable(topic)];
        let trial =
            CreateTopicsRequest { topics, timeout_ms: self.timeout_ms(), validate_only: true, ..Default::default() };
        Ok(self.call(&trial).await?.topics.iter().any(|it| it.error_code == ErrorCode::TOPIC_ALREADY_EXISTS))
    }

    /// Adds partitions to a topic until it has `count`.
    pub async fn grow_topic(&mut self, name: &str, count: i32) -> Result<(), Error> {
        let topics = vec![CreatePartitionsTopic { name: name.into(), count, assignments: None, ..Default::default() }];
        let request = CreatePartitionsRequest { topics, timeout_ms: self.timeout_ms(), ..Default::default() };
        let answer = self.call(&request).await?;
        let result = self.only(answer.results)?;
        self.accept(ApiKey::CreatePartitions, result.error_code, result.error_message)
    }

    pub async fn delete_topics(&mut self, names: Vec<String>) -> Result<Vec<(String, Verdict)>, Error> {
        // Versions from 6 on read `topics`, and earlier ones `topic_names`.
        let topic = |name: &String| DeleteTopicState { name: Some(name.clone()), ..Default::default() };
        let topics = names.iter().map(topic).collect();
        let request =
            DeleteTopicsRequest { topics, topic_names: names, timeout_ms: self.timeout_ms(), ..Default::default() };
        let results = self.call(&request).await?.responses.into_iter();
        Ok(results.map(|it| (it.name.unwrap_or_default(), accept(it.error_code, it.error_message))).collect())
    }

    /// A topic that has been made since, under the same name, is safe from this.
    pub async fn delete_topic_by_id(&mut self, topic_id: Uuid) -> Result<(), Error> {
        let topics = vec![DeleteTopicState { topic_id, ..Default::default() }];
        let request = DeleteTopicsRequest { topics, timeout_ms: self.timeout_ms(), ..Default::default() };
        let answer = self.call(&request).await?;
        let result = self.only(answer.responses)?;
        self.accept(ApiKey::DeleteTopics, result.error_code, result.error_message)
    }
}
