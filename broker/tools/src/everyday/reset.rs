//! `kraftd groups reset`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use jiff::Timestamp;
use kraftd_client::admin::Mark;
use kraftd_wire::{Offset, TopicPartition};

use crate::input::{duration_ms, time_ms};
use crate::output::{Output, Table, count, note, row};
use crate::remote::Cluster;
use crate::remote::groups::Group;
use crate::remote::offsets::Offsets;

#[derive(Args)]
#[command(group = ArgGroup::new("scope").required(true), group = ArgGroup::new("to").required(true))]
pub struct Reset {
    /// The group's id
    #[arg(long)]
    group: String,
    /// A topic, or some of its partitions; may be repeated
    #[arg(long, group = "scope", value_name = "TOPIC[:0,1,...]")]
    topic: Vec<String>,
    /// Every partition for which the group has an offset
    #[arg(long, group = "scope")]
    all_topics: bool,
    /// To the oldest record
    #[arg(long, group = "to")]
    to_earliest: bool,
    /// Past the newest record
    #[arg(long, group = "to")]
    to_latest: bool,
    /// To this offset, or the nearest that exists
    #[arg(long, group = "to", value_name = "OFFSET")]
    to_offset: Option<i64>,
    /// Forwards by this many records, or back if it is negative
    #[arg(long, group = "to", value_name = "RECORDS", allow_negative_numbers = true)]
    shift_by: Option<i64>,
    /// To the first record since this time, as in 2026-01-31T03:00:00. It is UTC unless it names an offset
    #[arg(long, group = "to", value_name = "TIME", value_parser = time_ms)]
    to_datetime: Option<i64>,
    /// To the first record since this long ago, as in PT15M or 15m
    #[arg(long, group = "to", value_name = "DURATION", value_parser = duration_ms)]
    by_duration: Option<i64>,
    /// If the group does not exist yet, make it a share group
    #[arg(long)]
    share: bool,
    /// Commit the new offsets
    #[arg(long)]
    execute: bool,
    /// Only show them, which is the default
    #[arg(long, conflicts_with = "execute")]
    dry_run: bool,
}

impl Reset {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let id = &self.group;
        let group = super::groups::find(cluster, id).await?;
        let active = format!("The group {id:?} has {}.", count(group.members.len(), "member"));
        ensure!(!self.execute || group.members.is_empty(), "{active} Stop its consumers first. Nothing was changed.");
        let is_share = group.share_lags.is_some() || (self.share && group.state == "Dead");
        ensure!(is_share || !self.share, "The group {id:?} exists, and is no share group. Nothing was changed.");
        let targets = self.targets(cluster, &group, &self.partitions(cluster, &group).await?).await?;
        if self.execute {
            cluster.patiently(async || commit(cluster, id, is_share, &targets).await).await.context("cannot commit")?;
        }
        let mut table = Table::new(&["group", "topic", "partition", "oldOffset", "newOffset"]);
        for (name, target) in &targets {
            row!(table, id, &*name.topic, name.partition, group.committed.get(name).map(|old| old.0), target.0);
        }
        table.print(output, "")?;
        if !self.execute {
            note("Nothing was changed. Add --execute to commit these offsets.");
        }
        Ok(())
    }

    async fn partitions(&self, cluster: &Cluster, group: &Group) -> Result<Vec<TopicPartition>> {
        let view = cluster.view().await?;
        let mut names = BTreeSet::new();
        if self.all_topics {
            names.extend(group.committed.keys().filter(|name| view.partition(name).is_ok()).cloned());
            ensure!(!names.is_empty(), "The group {:?} has no offsets. Name a --topic.", group.id);
        }
        for wanted in &self.topic {
            let Some((topic, indexes)) = wanted.split_once(':') else {
                names.extend(view.topic(wanted)?.partitions.iter().map(|partition| partition.name.clone()));
                continue;
            };
            for index in indexes.split(',') {
                let index = index.parse().with_context(|| format!("{index:?} in --topic is no partition's number"))?;
                names.insert(view.partition(&TopicPartition::new(topic, index))?.name.clone());
            }
        }
        Ok(names.into_iter().collect())
    }

    async fn targets(&self, cluster: &Cluster, group: &Group, names: &[TopicPartition]) -> Result<Offsets> {
        let starts = cluster.all_offsets(names, Mark::Start).await?;
        let ends = cluster.all_offsets(names, Mark::HighWatermark).await?;
        let ago = self.by_duration.map(|ms| Timestamp::now().as_millisecond().saturating_sub(ms));
        let at_time = match self.to_datetime.or(ago) {
            Some(ms) => cluster.all_offsets(names, Mark::Time(ms)).await?,
            None => Offsets::new(),
        };
        let target = |name: &TopicPartition| {
            let start = starts[name];
            let end = ends[name];
            let wanted = match (self.to_offset, self.shift_by) {
                _ if self.to_earliest => start,
                (Some(offset), _) => Offset(offset),
                (_, Some(shift)) => {
                    *group.committed.get(name).with_context(|| format!("{name} has no offset to shift"))? + shift
                }
                _ => at_time.get(name).and_then(|offset| offset.known()).unwrap_or(end),
            };
            Ok((name.clone(), wanted.min(end).max(start)))
        };
        names.iter().map(target).collect()
    }
}

async fn commit(cluster: &Cluster, group: &str, is_share: bool, offsets: &Offsets) -> Result<()> {
    let coordinator = cluster.coordinator(group).await?;
    let verdicts = cluster.ask_broker(coordinator, async |it| {
        if is_share { it.reset_share_offsets(group, offsets).await } else { it.commit_offsets(group, offsets).await }
    });
    for (name, verdict) in verdicts.await?? {
        verdict.with_context(|| name.to_string())?;
    }
    Ok(())
}
