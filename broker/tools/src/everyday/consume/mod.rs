//! `kraftd consume`. It joins no group unless it is given one, so that looking changes nothing.

mod printer;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use futures::future::join_all;
use kraftd_client::admin::{Mark, accept};
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_wire::batch::Scratch;
use kraftd_wire::{ErrorCode, Offset, TopicPartition, millis};
use tokio::signal::unix::{SignalKind, signal};

pub use printer::text;
use printer::{Printer, print_all};

use crate::config_file;
use crate::output::{Output, count, note};
use crate::remote::member::Member;
use crate::remote::offsets::Offsets;
use crate::remote::{Cluster, View};

const IDLE_WAIT_MS: i32 = 250;

#[derive(Args)]
pub struct Flags {
    /// The topic to read
    #[arg(long)]
    topic: String,
    /// Read this partition only
    #[arg(long)]
    partition: Option<i32>,
    /// Read as a member of this group: share its partitions, begin at its offsets, and commit what is printed
    #[arg(long, value_name = "ID", conflicts_with = "partition")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// Begin at the oldest record, where a group has no offset [default: at the next one to be written]
    #[arg(long)]
    from_beginning: bool,
    /// Begin at this offset of --partition
    #[arg(long, requires = "partition", conflicts_with = "from_beginning")]
    #[arg(value_parser = clap::value_parser!(i64).range(0..))]
    offset: Option<i64>,
    /// Stop after this many records
    #[arg(long, value_name = "COUNT")]
    max_messages: Option<u64>,
    /// Stop at the records that were the last when it began
    #[arg(short, long)]
    exit_at_end: bool,
    /// Stop once no record has come for this long
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,
    /// Whether records of open and aborted transactions are shown
    #[arg(long, value_name = "LEVEL", default_value = "read_uncommitted")]
    isolation_level: Isolation,
    /// print.key, print.offset, print.partition, print.timestamp or print.headers, each =true; or key.separator
    #[arg(long, alias = "formatter-property", value_name = "KEY=VALUE", value_parser = config_file::pair)]
    property: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Isolation {
    ReadUncommitted = 0,
    ReadCommitted = 1,
}

/// Some partitions of the topic, and how far each has been printed.
struct Reader<'a> {
    flags: &'a Flags,
    cluster: &'a Cluster,
    view: View,
    printer: Printer,
    scratch: Scratch,
    /// Never beyond what has left this process, so a group can commit them at any time.
    positions: Offsets,
    /// With `--exit-at-end`, where each partition ended when it was first seen.
    stops: Offsets,
    /// Whether the last fetch brought nothing.
    is_idle: bool,
    last_record: Instant,
}

impl Flags {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let mut reader = Reader {
            flags: &self,
            cluster,
            printer: Printer::new(&self.property, self.max_messages, output)?,
            view: cluster.view_of(&[&self.topic], false).await?,
            scratch: Scratch::default(),
            positions: Offsets::new(),
            stops: Offsets::new(),
            is_idle: false,
            last_record: Instant::now(),
        };
        reader.view.topic(&self.topic)?;
        match &self.group {
            Some(group) => reader.read_in_group(Member::new(cluster, group, &self.topic)).await?,
            None => reader.read_alone().await?,
        }
        note(format!("Read {}.", count(reader.printer.printed(), "record")));
        Ok(())
    }
}

/// The partitions that are not yet at their stop.
fn unread<'a>(positions: &'a Offsets, stops: &'a Offsets) -> impl Iterator<Item = (&'a TopicPartition, &'a Offset)> {
    positions.iter().filter(|(name, position)| stops.get(*name).is_none_or(|stop| *position < stop))
}

impl Reader<'_> {
    async fn read_alone(&mut self) -> Result<()> {
        let topic = self.flags.topic.as_str();
        let names = match self.flags.partition {
            Some(index) => vec![self.view.partition(&TopicPartition::new(topic, index))?.name.clone()],
            None => self.view.topic(topic)?.partitions.iter().map(|partition| partition.name.clone()).collect(),
        };
        let (starts, ends) = self.take(&names, &Offsets::new()).await?;
        if let (Some(offset), Some(name)) = (self.flags.offset.map(Offset), names.first()) {
            let start = starts[name];
            let end = ends[name];
            ensure!(
                (start..=end).contains(&offset),
                "{name} begins at {start} and ends at {end}, so it has no {offset}."
            );
            self.positions.insert(name.clone(), offset);
        }
        while !self.is_done() {
            self.read_once().await?;
        }
        Ok(())
    }

    /// However it ends, also by Ctrl-C or a closed pipe, it commits what it has printed and leaves.
    async fn read_in_group(&mut self, mut member: Member<'_>) -> Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let read = tokio::select! {
            read = self.follow_assignments(&mut member) => read,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        };
        let committed = self.commit(&mut member).await;
        member.leave().await;
        read.and(committed)
    }

    async fn follow_assignments(&mut self, member: &mut Member<'_>) -> Result<()> {
        loop {
            self.positions.clear();
            let names = member.join().await?;
            self.view = self.cluster.view_of(&[&self.flags.topic], false).await?;
            self.take(&names, &member.committed().await?).await?;
            loop {
                if self.is_done() {
                    return Ok(());
                }
                self.read_once().await?;
                if member.is_heartbeat_due() {
                    let holds = member.heartbeat().await?;
                    self.commit(member).await?;
                    if !holds {
                        break;
                    }
                }
            }
        }
    }

    async fn commit(&self, member: &mut Member<'_>) -> Result<()> {
        if !self.positions.is_empty() && !member.commit(&self.positions).await? {
            note("The group went on before this member could commit, so its last records will be read again.");
        }
        Ok(())
    }

    /// From now on reads `names`, each from `committed` if that has it. Gives where they begin and end.
    async fn take(&mut self, names: &[TopicPartition], committed: &Offsets) -> Result<(Offsets, Offsets)> {
        let is_committed_only = self.flags.isolation_level == Isolation::ReadCommitted;
        let end = if is_committed_only { Mark::LastStable } else { Mark::HighWatermark };
        let starts = self.cluster.all_offsets(names, Mark::Start).await?;
        let ends = self.cluster.all_offsets(names, end).await?;
        let otherwise = if self.flags.from_beginning { &starts } else { &ends };
        for name in names {
            self.positions.insert(name.clone(), *committed.get(name).unwrap_or(&otherwise[name]));
            if self.flags.exit_at_end {
                self.stops.entry(name.clone()).or_insert(ends[name]);
            }
        }
        self.is_idle = false;
        self.last_record = Instant::now();
        Ok((starts, ends))
    }

    fn is_done(&self) -> bool {
        let is_overdue = |ms| self.last_record.elapsed() > Duration::from_millis(ms);
        self.printer.is_done()
            || (self.is_idle && self.flags.timeout_ms.is_some_and(is_overdue))
            || (self.flags.exit_at_end && unread(&self.positions, &self.stops).next().is_none())
    }

    async fn read_once(&mut self) -> Result<()> {
        // A group may have more members than partitions.
        if self.positions.is_empty() {
            tokio::time::sleep(millis(IDLE_WAIT_MS)).await;
        }
        let mut has_moved = false;
        for (name, data) in self.fetch().await? {
            let Some(&before) = self.positions.get(&name) else { continue };
            let mut position = before;
            if data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
                position = self.cluster.all_offsets(std::slice::from_ref(&name), Mark::Start).await?[&name];
                ensure!(position > before, "{name} was cut back, and no longer reaches offset {before}.");
                note(format!("{name} lost its records from {before} to {} before they were read.", position - 1));
            } else {
                let stop = self.stops.get(&name).copied().unwrap_or(Offset(i64::MAX));
                print_all(&name, data, &mut position, stop, &mut self.scratch, &mut self.printer)?;
                self.printer.flush()?;
            }
            has_moved |= position != before;
            self.positions.insert(name, position);
        }
        self.is_idle = !has_moved;
        if has_moved {
            self.last_record = Instant::now();
        }
        Ok(())
    }

    /// One fetch from each leader. It waits only after an empty one, so that a quiet leader holds back no other.
    async fn fetch(&mut self) -> Result<Vec<(TopicPartition, PartitionData)>> {
        let Self { flags, cluster, view, positions, stops, is_idle, .. } = self;
        let ask = async |(leader, partitions)| {
            let request = FetchRequest {
                max_wait_ms: if *is_idle { IDLE_WAIT_MS } else { 0 },
                min_bytes: 1,
                max_bytes: 16 << 20,
                isolation_level: flags.isolation_level as i8,
                topics: vec![FetchTopic { topic: flags.topic.clone(), partitions, ..Default::default() }],
                ..Default::default()
            };
            cluster.call_leader(leader, &request).await
        };
        let mut is_retry = false;
        let attempt = async || {
            if std::mem::replace(&mut is_retry, true) {
                *view = cluster.view_of(&[&flags.topic], false).await?;
            }
            let mut by_leader = BTreeMap::<_, Vec<_>>::new();
            for (name, &fetch_offset) in unread(positions, stops) {
                let partition = name.partition;
                let partition_max_bytes = 1 << 20;
                let wanted = FetchPartition { partition, fetch_offset, partition_max_bytes, ..Default::default() };
                by_leader.entry(view.partition(name)?.led_by()?).or_default().push(wanted);
            }
            let mut fetched = Vec::new();
            for answer in join_all(by_leader.into_iter().map(ask)).await {
                let answer = answer?;
                accept(answer.error_code, None)?;
                for data in answer.responses.into_iter().flat_map(|topic| topic.partitions) {
                    let name = TopicPartition::new(flags.topic.as_str(), data.partition_index);
                    if data.error_code != ErrorCode::OFFSET_OUT_OF_RANGE {
                        accept(data.error_code, None).with_context(|| name.to_string())?;
                    }
                    fetched.push((name, data));
                }
            }
            Ok(fetched)
        };
        cluster.patiently(attempt).await
    }
}
