//! `kraftd elect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args, ValueEnum};
use kraftd_client::admin::Election;
use kraftd_wire::{ErrorCode, TopicPartition};

use crate::output::{Output, Table, fail_if_any, row};
use crate::remote::Cluster;

#[derive(Args)]
#[command(group = ArgGroup::new("scope").required(true))]
pub struct Flags {
    /// Which replica is to lead
    #[arg(long, value_name = "TYPE", default_value = "preferred", ignore_case = true)]
    election_type: Kind,
    /// Every partition that needs it
    #[arg(long, group = "scope")]
    all_topic_partitions: bool,
    /// The partitions of this topic
    #[arg(long, group = "scope")]
    topic: Option<String>,
    /// Only this one of them
    #[arg(long, requires = "topic", conflicts_with_all = ["all_topic_partitions", "path_to_json_file"])]
    partition: Option<i32>,
    /// The partitions in this file of Kafka's JSON; - for standard input
    #[arg(long, group = "scope", value_name = "FILE")]
    path_to_json_file: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// The first replica, if it is in sync
    Preferred,
    /// Any live replica, for a partition with no leader. The records that it lacks are lost
    Unclean,
}

impl Flags {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let mut names = self.path_to_json_file.as_deref().map(super::plan::read_partitions).transpose()?;
        if let Some(topic) = &self.topic {
            let view = cluster.view_of(&[topic], false).await?;
            names = Some(match self.partition {
                Some(index) => [view.partition(&TopicPartition::new(topic.as_str(), index))?.name.clone()].into(),
                None => BTreeSet::from_iter(view.topic(topic)?.partitions.iter().map(|it| it.name.clone())),
            });
        }
        let names = names.map(Vec::from_iter);
        let election = match self.election_type {
            Kind::Preferred => Election::Preferred,
            Kind::Unclean => Election::Unclean,
        };
        let mut table = Table::new(&["topic", "partition", "result"]);
        let mut failures = Vec::new();
        for (name, verdict) in cluster.ask(async |it| it.elect_leaders(election, names.as_deref()).await).await?? {
            match verdict {
                Ok(()) => row!(table, &*name.topic, name.partition, "Elected"),
                Err(error) if error.code == ErrorCode::ELECTION_NOT_NEEDED => {}
                Err(error) => failures.push(format!("{name}: {error}")),
            }
        }
        table.print(output, if failures.is_empty() { "No election was needed." } else { "No leader was elected." })?;
        fail_if_any(&failures)
    }
}
