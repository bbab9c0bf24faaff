//! `kraftd backup release-retention`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use kraftd_backup::format::{PartitionId, Settings};
use kraftd_backup::restore::held::{self, Held};
use kraftd_backup::source::{Fetched, Source as _, Wanted};
use kraftd_client::admin::{Edit, Resource, Source};
use kraftd_wire::{LeaderEpoch, Offset, TopicPartition, batch};

use super::appender::Appender;
use super::catalog::{describe, own};
use super::source::{Followed, now_ms};
use crate::output::{Output, Table, row};
use crate::remote::{Cluster, View};

const FETCH_BYTES: usize = 1 << 20;

#[derive(Args)]
pub struct Flags {
    /// Release only this topic; may be repeated [default: all]
    #[arg(long)]
    topic: Vec<String>,
    /// Leave this setting without a limit, since something else is about to set it; may be repeated
    #[arg(long, value_name = "TOPIC:SETTING", value_parser = parse_left)]
    leave: Vec<(String, String)>,
}

fn parse_left(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once(':').filter(|(_, key)| held::KEYS.contains(key));
    parts
        .map(|(topic, key)| (topic.into(), key.into()))
        .ok_or_else(|| format!("it is TOPIC:{}", held::KEYS.join(" or TOPIC:")))
}

impl Flags {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let mut table = Table::new(&["topic", "setting", "value"]);
        let view = cluster.view().await?;
        let is_holding = view.topics.contains_key(held::TOPIC);
        let mut all = if is_holding { read(cluster, &view).await? } else { BTreeMap::new() };
        all.retain(|name, held| view.topics.get(name).is_some_and(|topic| topic.id.to_string() == held.topic_id));
        if let Some(name) = self.topic.iter().find(|name| !all.contains_key(*name)) {
            bail!("The retention of {name:?} is not held. Nothing was changed.");
        }
        let chosen = all.extract_if(.., |name, _| self.topic.is_empty() || self.topic.contains(name));
        let chosen = BTreeMap::from_iter(chosen);

        let left = BTreeSet::from_iter(self.leave.iter().map(|(topic, key)| (topic.as_str(), key.as_str())));
        let mut present = BTreeMap::<String, Settings>::new();
        let resources = Vec::from_iter(chosen.keys().cloned().map(Resource::Topic));
        describe(cluster, &resources, |name, settings| _ = present.insert(name, own(settings, Source::Topic))).await?;
        for ((name, held), resource) in chosen.iter().zip(&resources) {
            let mut values = present.get(name).map(|present| held.release(present)).unwrap_or_default();
            values.retain(|(key, _)| !left.contains(&(name, key)));
            let edits =
                Vec::from_iter(values.iter().map(|&(key, it)| it.map_or(Edit::Delete(key), |it| Edit::Set(key, it))));
            let edited = cluster.ask(async |it| it.edit_configs(resource, &edits).await).await?;
            edited.with_context(|| format!("cannot change the settings of {name:?}"))?;
            values.into_iter().for_each(|(key, value)| row!(table, name, key, value.unwrap_or("(default)")));
        }
        if !all.is_empty() {
            forget(cluster, chosen.keys()).await?;
        } else if is_holding {
            let id = view.topic(held::TOPIC)?.id;
            let deleted = cluster.ask(async |it| it.delete_topic_by_id(id).await).await?;
            deleted.with_context(|| format!("all topics are released, but {} cannot be deleted", held::TOPIC))?;
        }
        Ok(table.print(output, if is_holding { "No setting had to change." } else { "No retention was held." })?)
    }
}

async fn read(cluster: &Cluster, view: &View) -> Result<BTreeMap<String, Held>> {
    let id = PartitionId { topic: view.topic(held::TOPIC)?.id, index: 0 };
    let leader = view.partition(&TopicPartition::new(held::TOPIC, 0))?.led_by()?;
    let mut all = BTreeMap::new();
    let mut wanted = Wanted { id, leader_epoch: LeaderEpoch::NONE, offset: Offset(0), last_epoch: LeaderEpoch::NONE };
    loop {
        let fetched = Followed(cluster).fetch(leader, &[wanted], FETCH_BYTES).await?.remove(&id).transpose()?;
        let Some(Fetched::Batches { bytes, high_watermark }) = fetched else { bail!("{} cannot be read", held::TOPIC) };
        held::replay(&mut all, &bytes)?;
        let Some(last) = batch::batches(&bytes).last().transpose()? else {
            ensure!(wanted.offset >= high_watermark, "{} gives no records now. Try again.", held::TOPIC);
            return Ok(all);
        };
        wanted.offset = last.next_offset();
    }
}

/// Or a later release would undo a person's choice of no limit.
async fn forget(cluster: &Cluster, names: impl Iterator<Item = &String>) -> Result<()> {
    let mut appender = Appender::new(cluster, held::TOPIC).await?;
    let mut tombstones = appender.builder(0);
    names.for_each(|name| tombstones.push(now_ms(), Some(name.as_bytes()), None));
    appender.append(0, tombstones).await.map(drop)
}
