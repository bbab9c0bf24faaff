//! `kraftd backup restore-topic`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use clap::Args;
use kraftd_backup::format::{OFFSETS_TOPIC, PartitionId, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC, Topic};
use kraftd_backup::restore::{fitted, held};
use kraftd_backup::{CommittedRecords, Time};
use kraftd_client::admin::NewTopic;
use kraftd_wire::batch::{Batch, BatchBuilder, Compression, Record, Scratch};
use kraftd_wire::{ErrorCode, Offset, TopicPartition};

use super::appender::{Appender, leader_of};
use super::place::{Point, show_progress};
use crate::output::{Output, Table, count, fail_if_any, note, row};
use crate::remote::Cluster;

/// Before compression. It is half of what a topic takes by default.
const BATCH_BYTES: usize = 512 << 10;

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    point: Point,
    /// The topic in the backup
    #[arg(long)]
    topic: String,
    /// The topic to create
    #[arg(long = "as", value_name = "NEW")]
    new: String,
}

/// Writes records at new offsets, and notes which of those the groups' offsets become.
struct Rewriter<'a> {
    appender: Appender<'a>,
    /// By partition, the groups' offsets that no record has reached yet.
    awaited: BTreeMap<i32, BTreeSet<Offset>>,
    translated: BTreeMap<(i32, Offset), Offset>,
}

impl Flags {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let Self { topic: old, new, .. } = &self;
        let is_internal = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC].contains(&new.as_str());
        ensure!(!is_internal, "Only the coordinators write to {new}. Give --as another name.");
        let archive = self.point.place.open()?;
        let point = archive.point(self.point.time).await?;
        let time = Time(point.history.latest.map_or(0, |stamp| stamp.time_ms));
        let topic = point.catalog.topics.get(old).with_context(|| {
            format!("The restore point of {time} has no topic {old:?}. If it was deleted, give a --time before that.")
        })?;
        let view = cluster.view_of(&[new], false).await?;
        ensure!(!view.topics.contains_key(new), "The topic {new:?} exists. Give --as a new name. Nothing was changed.");

        let records = CommittedRecords::survey(&archive, &point, topic, &show_progress("Checking")).await?;
        create(cluster, new, topic, view.brokers.len(), records.largest_batch_bytes).await?;
        let copying = async {
            let mut rewriter = Rewriter::new(Appender::new(cluster, new).await?, &records.offsets);
            let write = async |id: PartitionId, batches: Vec<Batch<'_>>| {
                rewriter.write(id.index, &batches, point.partitions[&id].copy.start).await
            };
            records.read(&show_progress("Copying"), write).await?;
            anyhow::Ok(rewriter)
        };
        let rewriter = copying.await.with_context(|| format!("{new:?} is incomplete. Delete it, and try again"))?;
        let written: i64 = (0..topic.partitions).map(|index| rewriter.appender.written(index)).sum();
        note(format!("Wrote {} to {new:?}, as of {time}. It has no limit on retention.", count(written, "record")));
        commit_all(cluster, new, &records.offsets, &rewriter, output).await
    }
}

async fn create(cluster: &Cluster, name: &str, like: &Topic, brokers: usize, largest_batch_bytes: usize) -> Result<()> {
    let mut settings = fitted(&like.settings, brokers);
    let mut set = |key: &str, value: &str| settings.insert(key.to_owned(), value.to_owned());
    held::KEYS.into_iter().for_each(|key| _ = set(key, held::NO_LIMIT));
    set("cleanup.policy", like.cleanup.policy());
    // The records keep their times, whatever those are.
    set("message.timestamp.type", "CreateTime");
    set("message.timestamp.before.max.ms", &i64::MAX.to_string());
    set("message.timestamp.after.max.ms", &i64::MAX.to_string());
    // Another compressor may not do as well as the producer's did.
    let needed_bytes = 2 * largest_batch_bytes.max(BATCH_BYTES);
    let allowed_bytes = like.settings.get("max.message.bytes").and_then(|it| it.parse().ok());
    if allowed_bytes.unwrap_or(2 * BATCH_BYTES) < needed_bytes {
        set("max.message.bytes", &needed_bytes.to_string());
    }
    let topic = NewTopic {
        name: name.to_owned(),
        partitions: Some(like.partitions),
        replication_factor: like.replication_factor.min(brokers).try_into().ok(),
        configs: settings.into_iter().collect(),
        ..Default::default()
    };
    cluster.ask(async |it| it.create_topic(topic).await).await?.with_context(|| format!("cannot create {name:?}"))?;
    cluster.patiently(async || leader_of(cluster, &TopicPartition::new(name, 0)).await).await.map(drop)
}

type GroupOffsets = BTreeMap<String, BTreeMap<i32, Offset>>;

impl<'a> Rewriter<'a> {
    fn new(appender: Appender<'a>, groups: &GroupOffsets) -> Self {
        let mut awaited = BTreeMap::<_, BTreeSet<_>>::new();
        groups.values().flatten().for_each(|(index, offset)| _ = awaited.entry(*index).or_default().insert(*offset));
        Self { appender, awaited, translated: BTreeMap::new() }
    }

    async fn write(&mut self, partition: i32, batches: &[Batch<'_>], start: Offset) -> Result<()> {
        let mut scratch = Scratch::default();
        let mut builder = self.appender.builder(partition);
        let mut codec = Compression::None;
        for batch in batches {
            for record in batch.records(&mut scratch)? {
                let record = record?;
                if record.offset < start {
                    continue;
                }
                let record_bytes = record.value.unwrap_or_default().len() + record.key.unwrap_or_default().len();
                if batch.compression()? != codec || builder.size() + record_bytes > BATCH_BYTES {
                    self.send(partition, builder.compression(codec)).await?;
                    builder = self.appender.builder(partition);
                    codec = batch.compression()?;
                }
                let new_offset = builder.next_offset() + self.appender.written(partition);
                let awaited = self.awaited.entry(partition).or_default();
                while let Some(old) = awaited.first().copied().filter(|old| *old <= record.offset) {
                    awaited.remove(&old);
                    self.translated.insert((partition, old), new_offset);
                }
                builder.push_record(&Record { offset: builder.next_offset(), ..record });
            }
        }
        self.send(partition, builder.compression(codec)).await
    }

    async fn send(&mut self, partition: i32, batch: BatchBuilder) -> Result<()> {
        let expected = Offset(self.appender.written(partition));
        if !batch.is_empty() {
            ensure!(self.appender.append(partition, batch).await? == expected, "something else writes to it too");
        }
        Ok(())
    }

    fn translate(&self, partition: i32, old: Offset) -> Offset {
        self.translated.get(&(partition, old)).copied().unwrap_or(Offset(self.appender.written(partition)))
    }
}

async fn commit_all(
    cluster: &Cluster,
    topic: &str,
    groups: &GroupOffsets,
    rewriter: &Rewriter<'_>,
    output: Output,
) -> Result<()> {
    let mut table = Table::new(&["group", "partition", "oldOffset", "newOffset", "committed"]);
    let mut failures = Vec::new();
    for (group, olds) in groups {
        let translate = |(&index, &old)| (TopicPartition::new(topic, index), rewriter.translate(index, old));
        let offsets = BTreeMap::from_iter(olds.iter().map(translate));
        let commit = async || {
            let coordinator = cluster.coordinator(group).await?;
            let verdicts =
                cluster.ask_broker(coordinator, async |it| it.commit_offsets(group, &offsets).await).await??;
            Ok(verdicts.into_iter().try_for_each(|(_, verdict)| verdict)?)
        };
        let outcome = cluster.patiently(commit).await;
        for ((index, old), new) in olds.iter().zip(offsets.values()) {
            row!(table, group, index, old.0, new.0, outcome.is_ok());
        }
        match outcome {
            Err(error) if crate::remote::code_of(&error) == Some(ErrorCode::UNKNOWN_MEMBER_ID) => note(format!(
                "The group {group:?} has members. Stop them, and set its new offsets with `kraftd groups reset`."
            )),
            outcome => {
                failures.extend(outcome.err().map(|it| format!("the offsets of {group:?} were not set: {it:#}")))
            }
        }
    }
    table.print(output, "No group had offsets in it.")?;
    fail_if_any(&failures)
}
