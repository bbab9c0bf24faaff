//! The JSON files of Kafka's reassignment and election tools.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kraftd_wire::{NodeId, TopicPartition};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::input::read_text;
use crate::output::ids;

/// Each partition's replicas, with its preferred leader first.
pub type Plan = BTreeMap<TopicPartition, Vec<NodeId>>;

#[derive(Deserialize)]
struct Partitions {
    partitions: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    topic: String,
    partition: i32,
    #[serde(default)]
    replicas: Vec<i32>,
    #[serde(default)]
    log_dirs: Vec<String>,
}

fn read<T: DeserializeOwned>(path: &Path, shape: &str) -> Result<T> {
    serde_json::from_str(&read_text(path)?).with_context(|| format!("{} is not of the form {shape}", path.display()))
}

pub fn read_topics(path: &Path) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Topics {
        topics: Vec<Topic>,
    }
    #[derive(Deserialize)]
    struct Topic {
        topic: String,
    }
    Ok(read::<Topics>(path, r#"{"topics":[{"topic":"t"}]}"#)?.topics.into_iter().map(|it| it.topic).collect())
}

pub fn read_partitions(path: &Path) -> Result<BTreeSet<TopicPartition>> {
    let file: Partitions = read(path, r#"{"partitions":[{"topic":"t","partition":0}]}"#)?;
    Ok(file.partitions.into_iter().map(|it| TopicPartition::new(it.topic, it.partition)).collect())
}

pub fn read_plan(path: &Path) -> Result<Plan> {
    let file: Partitions = read(path, r#"{"partitions":[{"topic":"t","partition":0,"replicas":[1,2]}]}"#)?;
    let mut plan = Plan::new();
    for Entry { topic, partition, replicas, log_dirs } in file.partitions {
        let name = TopicPartition::new(topic, partition);
        ensure!(!replicas.is_empty(), "The plan gives {name} no replicas.");
        ensure!(BTreeSet::from_iter(&replicas).len() == replicas.len(), "The plan names a broker twice for {name}.");
        ensure!(
            log_dirs.iter().all(|dir| dir == "any"),
            "The plan names log_dirs for {name}. This command moves replicas between brokers only; write \"any\"."
        );
        let earlier = plan.insert(name.clone(), replicas.into_iter().map(NodeId).collect());
        ensure!(earlier.is_none(), "The plan names {name} twice.");
    }
    ensure!(!plan.is_empty(), "The plan names no partition.");
    Ok(plan)
}

pub fn to_json(plan: &Plan) -> Value {
    let entry = |(name, replicas): (&TopicPartition, &Vec<NodeId>)| {
        let log_dirs = vec!["any"; replicas.len()];
        json!({"topic": &*name.topic, "partition": name.partition, "replicas": ids(replicas), "log_dirs": log_dirs})
    };
    json!({"version": 1, "partitions": Vec::from_iter(plan.iter().map(entry))})
}
