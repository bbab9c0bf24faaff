//! `kraftd topics`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use futures::future::join_all;
use kraftd_client::admin::{NewTopic, Resource, Source, printable};
use kraftd_wire::{ErrorCode, NodeId};
use regex::Regex;
use serde_json::json;

use crate::config_file;
use crate::output::{Output, Table, count, fail_if_any, heading, ids, row};
use crate::remote::{Cluster, Partition, Topic, View};

/// How long a change is given to reach every broker, so that the next command sees it.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Subcommand)]
pub enum Action {
    /// Create a topic
    Create(Create),
    /// List the topics' names
    List(Selection),
    /// Show topics and their partitions
    Describe(Describe),
    /// Add partitions to a topic. `kraftd configs` changes its settings
    Alter {
        /// The topic's name
        #[arg(long)]
        topic: String,
        /// How many it has afterwards
        #[arg(long)]
        partitions: i32,
        /// Do nothing if there is no such topic
        #[arg(long)]
        if_exists: bool,
    },
    /// Delete topics and their records
    Delete {
        /// A topic's exact name, never a pattern; may be repeated
        #[arg(long, required = true)]
        topic: Vec<String>,
        /// Pass over those that do not exist
        #[arg(long)]
        if_exists: bool,
    },
}

#[derive(Args)]
pub struct Create {
    /// The topic's name
    #[arg(long)]
    topic: String,
    /// [default: the cluster's num.partitions]
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// [default: the cluster's default.replication.factor]
    #[arg(long, value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// The brokers of each partition, as in 1:2,2:3
    #[arg(long, value_name = "IDS,...", value_delimiter = ',', value_parser = replicas)]
    #[arg(conflicts_with_all = ["partitions", "replication_factor"])]
    replica_assignment: Vec<Replicas>,
    /// A setting of the topic; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = config_file::pair)]
    config: Vec<(String, String)>,
    /// Do nothing if the topic exists
    #[arg(long)]
    if_not_exists: bool,
}

#[derive(Clone)]
struct Replicas(Vec<NodeId>);

fn replicas(text: &str) -> Result<Replicas, &'static str> {
    let ids = text.split(':').map(|id| id.trim().parse().map(NodeId));
    ids.collect::<Result<_, _>>().map(Replicas).or(Err("expected broker ids between colons, as in 1:2:3"))
}

#[derive(Args)]
pub struct Selection {
    /// A topic's name or, if no topic has that name, a regular expression [default: all]
    #[arg(long)]
    topic: Option<String>,
    /// Leave out the coordinators' own topics
    #[arg(long)]
    exclude_internal: bool,
}

#[derive(Args)]
pub struct Describe {
    #[command(flatten)]
    selection: Selection,
    /// Only partitions with a replica out of sync
    #[arg(long)]
    under_replicated_partitions: bool,
    /// Only partitions with no leader
    #[arg(long)]
    unavailable_partitions: bool,
    /// Only partitions that refuse writes at acks=all
    #[arg(long)]
    under_min_isr_partitions: bool,
}

impl Action {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        match self {
            Self::Create(flags) => flags.run(cluster, output).await,
            Self::Describe(flags) => flags.run(cluster, output).await,
            Self::List(selection) => {
                let view = cluster.view().await?;
                let names = Vec::from_iter(selection.of(&view)?.into_keys());
                if !names.is_empty() || output == Output::Json {
                    output.either(Vec::from_iter(names.iter().map(|it| printable(it))).join("\n"), &json!(names))?;
                }
                Ok(())
            }
            Self::Alter { topic, partitions, if_exists } => alter(cluster, &topic, partitions, if_exists, output).await,
            Self::Delete { topic, if_exists } => delete(cluster, topic, if_exists, output).await,
        }
    }
}

impl Selection {
    fn of<'a>(&self, view: &'a View) -> Result<BTreeMap<&'a String, &'a Topic>> {
        let mut topics: BTreeMap<_, _> = view.topics.iter().collect();
        match &self.topic {
            Some(exact) if topics.contains_key(exact) => topics.retain(|name, _| *name == exact),
            Some(pattern) => {
                let pattern = Regex::new(&format!("^(?:{pattern})$")).context("--topic is no name and no pattern")?;
                topics.retain(|name, _| pattern.is_match(name));
            }
            None => {}
        }
        topics.retain(|_, topic| !(self.exclude_internal && topic.is_internal));
        Ok(topics)
    }
}

impl Create {
    async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let name = &self.topic;
        let topic = NewTopic {
            name: name.clone(),
            partitions: self.partitions,
            replication_factor: self.replication_factor,
            replicas: self.replica_assignment.into_iter().map(|Replicas(brokers)| brokers).collect(),
            configs: self.config,
        };
        let created = match cluster.ask(async |it| it.create_topic(topic).await).await? {
            Err(error) if self.if_not_exists && error.code == ErrorCode::TOPIC_ALREADY_EXISTS => {
                return Ok(output.either(format!("Topic {name} exists."), &json!({"topic": name, "created": false}))?);
            }
            verdict => verdict.with_context(|| format!("cannot create {name:?}"))?,
        };
        settle(cluster, name, |partitions| partitions > 0).await;
        let json = json!({"topic": name, "created": true, "topicId": created.id.to_string()});
        Ok(output.either(format!("Created topic {name}."), &json)?)
    }
}

/// Waits a little until the number of partitions that each broker shows is right. One that is slow is no failure.
async fn settle(cluster: &Cluster, topic: &str, is_right: impl Fn(usize) -> bool) {
    let on = async |broker: NodeId| {
        while let Ok(Ok(answer)) = cluster.ask_broker(broker, async |it| it.metadata_of(&[topic], false).await).await
            && !answer.topics.iter().all(|topic| is_right(topic.partitions.len()))
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let everywhere =
        async { Some(join_all(cluster.view_of(&[], false).await.ok()?.brokers.into_keys().map(on)).await) };
    _ = tokio::time::timeout(SETTLING, everywhere).await;
}

async fn alter(cluster: &Cluster, name: &str, partitions: i32, if_exists: bool, output: Output) -> Result<()> {
    match cluster.ask(async |it| it.grow_topic(name, partitions).await).await? {
        Err(error) if if_exists && error.code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
            let json = json!({"topic": name, "partitions": null});
            return Ok(output.either(format!("There is no topic {name}."), &json)?);
        }
        verdict => verdict.with_context(|| format!("cannot alter {name:?}"))?,
    }
    settle(cluster, name, |shown| shown as i32 >= partitions).await;
    let text = format!("Topic {name} has {}.", count(partitions, "partition"));
    Ok(output.either(text, &json!({"topic": name, "partitions": partitions}))?)
}

async fn delete(cluster: &Cluster, names: Vec<String>, if_exists: bool, output: Output) -> Result<()> {
    let mut deleted = Vec::new();
    let mut failures = Vec::new();
    for (name, verdict) in cluster.ask(async |it| it.delete_topics(names).await).await?? {
        match verdict {
            Ok(()) => deleted.push(name),
            Err(error) if if_exists && error.code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {}
            Err(error) => failures.push(format!("cannot delete {name:?}: {error}")),
        }
    }
    let text = match deleted.last() {
        Some(last) => {
            settle(cluster, last, |partitions| partitions == 0).await;
            format!("Deleted {}.", deleted.join(", "))
        }
        None => "Nothing was deleted.".to_owned(),
    };
    output.either(text, &json!({"deleted": deleted}))?;
    fail_if_any(&failures)
}

impl Describe {
    async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let view = cluster.view().await?;
        let topics = self.selection.of(&view)?;
        if let Some(name) = &self.selection.topic {
            ensure!(!topics.is_empty(), "There is no topic {name:?}. `kraftd topics list` shows those that there are.");
        }
        // This needs a controller, and the rest must be shown without one.
        let mut moves = BTreeMap::new();
        if topics.values().flat_map(|it| &it.partitions).any(|it| it.out_of_sync().next().is_some())
            && let Ok(Ok(listed)) = tokio::time::timeout(SETTLING, cluster.reassignments()).await
        {
            moves = listed;
        }
        let adding = |partition: &Partition| moves.get(&partition.name).map_or(&[][..], |it| &it.adding_replicas);
        let min_isrs = match self.under_min_isr_partitions {
            true => cluster.min_isrs(topics.keys().copied()).await?,
            false => BTreeMap::new(),
        };
        let is_filtered =
            self.under_replicated_partitions || self.unavailable_partitions || self.under_min_isr_partitions;
        let is_shown = |it: &&Partition| {
            let min_isr = min_isrs.get(&*it.name.topic).map_or(0, |min| it.replicas.len().min(*min));
            !is_filtered
                || (self.under_replicated_partitions && it.out_of_sync().any(|id| !adding(it).contains(&id)))
                || (self.unavailable_partitions && it.leader.is_none())
                || (self.under_min_isr_partitions && (it.leader.is_none() || it.isr.len() < min_isr))
        };
        let mut partitions = Table::new(&["topic", "partition", "leader", "replicas", "isr", "adding"]);
        for it in topics.values().flat_map(|topic| &topic.partitions).filter(is_shown) {
            let name = &it.name;
            let leader = it.leader.map(|id| id.0);
            row!(partitions, &*name.topic, name.partition, leader, ids(&it.replicas), ids(&it.isr), ids(adding(it)));
        }
        if is_filtered || topics.is_empty() {
            let json = json!({"topics": [], "partitions": partitions.json()});
            return Ok(match output {
                Output::Json => output.either("", &json),
                Output::Table => partitions.print(output, "No partition matches."),
            }?);
        }
        let summary = summary(cluster, &topics).await?;
        let text = format!("{}\n\n{}", summary.text(heading), partitions.text(heading));
        Ok(output.either(text, &json!({"topics": summary.json(), "partitions": partitions.json()}))?)
    }
}

async fn summary(cluster: &Cluster, topics: &BTreeMap<&String, &Topic>) -> Result<Table> {
    let settings =
        cluster.settings(&Vec::from_iter(topics.keys().map(|name| Resource::Topic((*name).clone()))), None).await?;
    let mut table = Table::new(&["topic", "topicId", "partitions", "replicationFactor", "configs"]);
    for (name, topic) in topics {
        let own = settings.get(*name).into_iter().flatten().filter(|setting| setting.source == Source::Topic);
        let own = BTreeMap::from_iter(own.map(|setting| (&setting.name, &setting.value)));
        let factor = topic.partitions.iter().map(|partition| partition.replicas.len()).min();
        row!(table, name, topic.id.to_string(), topic.partitions.len(), factor, own);
    }
    Ok(table)
}
