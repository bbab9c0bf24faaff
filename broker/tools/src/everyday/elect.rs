//! `kraftd elect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args, ValueEnum};
use kraftd_protocol::ElectLeadersRequest;
use kraftd_protocol::elect_leaders_request::TopicPartitions;
use kraftd_wire::{ErrorCode, TopicPartition};

use crate::output::{Output, Table, fail_if_any, row};
use crate::remote::{Cluster, accept, by_topic};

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
    Preferred = 0,
    /// Any live replica, for a partition with no leader. The records that it lacks are lost
    Unclean = 1,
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
        let topic_partitions = names.map(|names| {
            let topics = by_topic(names.iter().map(|name| (name, name.partition)));
            topics.map(|(topic, partitions)| TopicPartitions { topic, partitions, ..Default::default() }).collect()
        });
        let (election_type, timeout_ms) = (self.election_type as i8, cluster.timeout_ms());
        let request = ElectLeadersRequest { election_type, topic_partitions, timeout_ms, ..Default::default() };
        let answer = cluster.call(&request).await?;
        accept(answer.error_code, None)?;
        let (mut table, mut failures) = (Table::new(&["topic", "partition", "result"]), Vec::new());
        for topic in answer.replica_election_results {
            for it in topic.partition_result {
                match accept(it.error_code, it.error_message) {
                    Ok(()) => row!(table, topic.topic, it.partition_id, "Elected"),
                    Err(error) if error.code == ErrorCode::ELECTION_NOT_NEEDED => {}
                    Err(error) => failures.push(format!("{}-{}: {error}", topic.topic, it.partition_id)),
                }
            }
        }
        table.print(output, if failures.is_empty() { "No election was needed." } else { "No leader was elected." })?;
        fail_if_any(&failures)
    }
}
