//! `kraftd consume`: reads a topic without joining a group, so that looking changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use clap::{Args, ValueEnum};
use futures::future::join_all;
use kraftd_client::admin::{Mark, accept};
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_wire::batch::{self, Batch, Record, Scratch};
use kraftd_wire::{ErrorCode, Offset, TopicPartition};
use serde_json::{Value, json};

use crate::config_file;
use crate::output::{Output, count, note};
use crate::remote::offsets::Offsets;
use crate::remote::{Cluster, View};

const IDLE_WAIT_MS: i32 = 250;
const PRINTABLE: [&str; 5] = ["print.timestamp", "print.partition", "print.offset", "print.headers", "print.key"];

#[derive(Args)]
pub struct Flags {
    /// The topic to read
    #[arg(long)]
    topic: String,
    /// Read this partition only
    #[arg(long)]
    partition: Option<i32>,
    /// Begin at the oldest record [default: at the next one to be written]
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

struct Printer {
    output: Output,
    /// By [`PRINTABLE`].
    shown: [bool; 5],
    separator: String,
    out: io::BufWriter<io::Stdout>,
    printed: u64,
    limit: u64,
}

impl Flags {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let mut printer = Printer::new(&self, output)?;
        let mut view = cluster.view_of(&[&self.topic], false).await?;
        let names: Vec<_> = match self.partition {
            Some(index) => vec![view.partition(&TopicPartition::new(self.topic.as_str(), index))?.name.clone()],
            None => view.topic(&self.topic)?.partitions.iter().map(|partition| partition.name.clone()).collect(),
        };
        let end = if self.isolation_level == Isolation::ReadCommitted { Mark::LastStable } else { Mark::HighWatermark };
        let starts = cluster.all_offsets(&names, Mark::Start).await?;
        let ends = cluster.all_offsets(&names, end).await?;
        let mut positions = if self.from_beginning { starts.clone() } else { ends.clone() };
        if let (Some(offset), Some(name)) = (self.offset.map(Offset), names.first()) {
            let start = starts[name];
            let end = ends[name];
            anyhow::ensure!(
                (start..=end).contains(&offset),
                "{name} begins at {start} and ends at {end}, so it has no {offset}."
            );
            positions.insert(name.clone(), offset);
        }
        let mut last_record = Instant::now();
        let mut is_idle = false;
        let mut scratch = Scratch::default();
        loop {
            positions.retain(|name, position| !self.exit_at_end || *position < ends[name]);
            let is_late =
                is_idle && self.timeout_ms.is_some_and(|ms| last_record.elapsed() > Duration::from_millis(ms));
            if positions.is_empty() || printer.is_done() || is_late {
                note(format!("Read {}.", count(printer.printed, "record")));
                return Ok(());
            }
            let fetched = self.fetch(cluster, &mut view, &positions, is_idle).await?;
            let before = positions.clone();
            for (name, data) in fetched {
                let Some(position) = positions.get_mut(&name) else { continue };
                if data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
                    let start = cluster.all_offsets(std::slice::from_ref(&name), Mark::Start).await?[&name];
                    anyhow::ensure!(start > *position, "{name} was cut back, and no longer reaches offset {position}.");
                    note(format!("{name} lost its records from {position} to {} before they were read.", start - 1));
                    *position = start;
                    continue;
                }
                let stop = if self.exit_at_end { ends[&name] } else { Offset(i64::MAX) };
                print_all(&name, data, position, stop, &mut scratch, &mut printer)?;
            }
            printer.out.flush()?;
            is_idle = before == positions;
            last_record = if is_idle { last_record } else { Instant::now() };
        }
    }

    /// One fetch from each leader. It waits only after an empty one, so that a quiet leader holds back no other.
    async fn fetch(
        &self,
        cluster: &Cluster,
        view: &mut View,
        positions: &Offsets,
        is_idle: bool,
    ) -> Result<Vec<(TopicPartition, PartitionData)>> {
        let ask = async |(leader, partitions)| {
            let request = FetchRequest {
                max_wait_ms: if is_idle { IDLE_WAIT_MS } else { 0 },
                min_bytes: 1,
                max_bytes: 16 << 20,
                isolation_level: self.isolation_level as i8,
                topics: vec![FetchTopic { topic: self.topic.clone(), partitions, ..Default::default() }],
                ..Default::default()
            };
            cluster.call_leader(leader, &request).await
        };
        let mut is_retry = false;
        let attempt = async || {
            if std::mem::replace(&mut is_retry, true) {
                *view = cluster.view_of(&[&self.topic], false).await?;
            }
            let mut by_leader = BTreeMap::<_, Vec<_>>::new();
            for (name, &fetch_offset) in positions {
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
                    let name = TopicPartition::new(self.topic.as_str(), data.partition_index);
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

/// Prints the records from `position` to `stop`, but for those of aborted transactions, and moves `position` on.
fn print_all(
    name: &TopicPartition,
    data: PartitionData,
    position: &mut Offset,
    stop: Offset,
    scratch: &mut Scratch,
    printer: &mut Printer,
) -> Result<()> {
    let bytes = data.records.unwrap_or_default().into_bytes()?;
    let mut aborts =
        BTreeSet::from_iter(data.aborted_transactions.iter().flatten().map(|it| (it.first_offset, it.producer_id)));
    let mut aborting = BTreeSet::new();
    for batch in batch::batches(&bytes) {
        let damaged = || format!("{name} is damaged at offset {position}");
        let batch = batch.and_then(|batch| batch.verify().map(|()| batch)).with_context(damaged)?;
        while aborts.first().is_some_and(|(first, _)| *first <= batch.last_offset()) {
            aborting.extend(aborts.pop_first().map(|(_, producer)| producer));
        }
        if batch.is_control() {
            if batch.marker().with_context(damaged)?.is_some_and(|marker| !marker.commit) {
                aborting.remove(&batch.producer().id);
            }
        } else if !(batch.is_transactional() && aborting.contains(&batch.producer().id)) {
            for record in batch.records(scratch).with_context(damaged)? {
                let record = record.with_context(damaged)?;
                if (*position..stop).contains(&record.offset) && !printer.is_done() {
                    printer.print(name, &batch, record)?;
                }
            }
        }
        *position = batch.next_offset().max(*position);
    }
    Ok(())
}

impl Printer {
    fn new(flags: &Flags, output: Output) -> Result<Self> {
        let mut shown = [false; 5];
        let mut separator = "\t".to_owned();
        for (key, value) in &flags.property {
            match PRINTABLE.iter().position(|name| name == key) {
                Some(at) => shown[at] = value.parse().with_context(|| format!("{key} is true or false"))?,
                None if key == "key.separator" => separator.clone_from(value),
                None => bail!("There is no property {key:?}. There are {} and key.separator.", PRINTABLE.join(", ")),
            }
        }
        let out = io::BufWriter::new(io::stdout());
        let limit = flags.max_messages.unwrap_or(u64::MAX);
        Ok(Self { output, shown, separator, out, printed: 0, limit })
    }

    fn is_done(&self) -> bool {
        self.printed >= self.limit
    }

    fn print(&mut self, name: &TopicPartition, batch: &Batch, record: Record) -> io::Result<()> {
        self.printed += 1;
        let Record { offset, timestamp, key, value, headers } = record;
        if self.output == Output::Json {
            let headers = headers.map(|(key, value)| json!({"key": text(Some(key)), "value": text(value)}));
            let json = json!({
                "topic": &*name.topic, "partition": name.partition, "offset": offset.0, "timestamp": timestamp,
                "key": text(key), "value": text(value), "headers": Vec::from_iter(headers),
            });
            return writeln!(self.out, "{json}");
        }
        let or_null = |bytes: Option<&[u8]>| bytes.unwrap_or(b"null").to_vec();
        for column in (0..PRINTABLE.len()).filter(|column| self.shown[*column]) {
            self.out.write_all(&match column {
                0 => format!("{:?}:{timestamp}", batch.timestamp_type()).into(),
                1 => format!("Partition:{}", name.partition).into(),
                2 => format!("Offset:{offset}").into(),
                3 if headers.clone().next().is_none() => b"NO_HEADERS".to_vec(),
                3 => Vec::from_iter(headers.clone().map(|(key, it)| [key, b":", &or_null(it)].concat())).join(&b','),
                _ => or_null(key),
            })?;
            self.out.write_all(self.separator.as_bytes())?;
        }
        self.out.write_all(value.unwrap_or(b"null"))?;
        self.out.write_all(b"\n")
    }
}

/// Text as it is, and other bytes as `{"base64": ...}`.
pub fn text(bytes: Option<&[u8]>) -> Value {
    bytes.map_or(Value::Null, |bytes| {
        str::from_utf8(bytes).map_or_else(|_| json!({"base64": BASE64.encode(bytes)}), Value::from)
    })
}
