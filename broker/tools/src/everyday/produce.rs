//! `kraftd produce`: an idempotent producer at acks=all, fed by lines.

use std::collections::BTreeMap;
use std::io::{self, BufRead, IsTerminal, Read};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use clap::Args;
use futures::future::join_all;
use kraftd_client::admin::accept;
use kraftd_protocol::produce_request::{PartitionProduceData, TopicProduceData};
use kraftd_protocol::{InitProducerIdRequest, ProduceRequest};
use kraftd_wire::batch::{BatchBuilder, Compression, Producer};
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset, Records, TopicPartition};
use serde_json::json;
use tokio::sync::mpsc;

use crate::config_file;
use crate::output::{Output, count, note};
use crate::progress;
use crate::remote::{Cluster, View, only};

/// Half of what a topic takes in one batch by default.
const ROUND_BYTES: usize = 512 << 10;
/// Above what a record adds to its key and value.
const RECORD_OVERHEAD: usize = 16;
/// What a broker takes in one request by default.
const MAX_LINE_BYTES: u64 = 100 << 20;
/// How long a topic that a broker may create on first use is given to appear.
const CREATION_TIME: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Flags {
    /// The topic to write to
    #[arg(long)]
    topic: String,
    /// Write to this partition only [default: by the key, as Kafka's producer does]
    #[arg(long)]
    partition: Option<i32>,
    /// parse.key=true takes a key from each line, up to key.separator (a tab); null.marker=TEXT stands for null
    #[arg(long, alias = "reader-property", value_name = "KEY=VALUE", value_parser = config_file::pair)]
    property: Vec<(String, String)>,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(long, value_name = "CODEC", default_value = "none", value_parser = codec)]
    compression_codec: Compression,
}

fn codec(name: &str) -> Result<Compression, &'static str> {
    Compression::ALL.into_iter().find(|it| it.to_string() == name).ok_or("expected none, gzip, snappy, lz4 or zstd")
}

/// How a line becomes a record.
struct Syntax {
    separator: Option<String>,
    null: Option<String>,
}

type Record<'a> = (Option<&'a [u8]>, Option<&'a [u8]>);

impl Syntax {
    fn new(properties: &[(String, String)]) -> Result<Self> {
        let mut syntax = Self { separator: Some("\t".to_owned()), null: None };
        let mut has_keys = false;
        for (key, value) in properties {
            match key.as_str() {
                "parse.key" => has_keys = value.parse().context("parse.key is true or false")?,
                "key.separator" if value.is_empty() => bail!("key.separator is empty."),
                "key.separator" => syntax.separator = Some(value.clone()),
                "null.marker" => syntax.null = Some(value.clone()),
                _ => bail!("There is no property {key:?}. There are parse.key, key.separator and null.marker."),
            }
        }
        Ok(Self { separator: syntax.separator.filter(|_| has_keys), ..syntax })
    }

    fn parse<'a>(&self, line: &'a [u8]) -> Result<Record<'a>> {
        let unless_null = |part: &'a [u8]| Some(part).filter(|_| self.null.as_deref().map(str::as_bytes) != Some(part));
        let Some(separator) = &self.separator else { return Ok((None, unless_null(line))) };
        let at = line.windows(separator.len()).position(|window| window == separator.as_bytes());
        let at = at.with_context(|| format!("it has no {separator:?} after its key"))?;
        Ok((unless_null(&line[..at]), unless_null(&line[at + separator.len()..])))
    }
}

/// Reads standard input on a thread of its own. The lines that are at hand come together, up to a round's worth.
fn rounds() -> mpsc::Receiver<io::Result<Vec<Vec<u8>>>> {
    let (sender, receiver) = mpsc::channel(2);
    std::thread::spawn(move || {
        let mut input = io::BufReader::with_capacity(ROUND_BYTES, io::stdin().lock());
        let mut lines = Vec::new();
        let mut bytes = 0;
        loop {
            let line = next_line(&mut input);
            let size = line.as_ref().ok().and_then(Option::as_ref).map(|line| line.len() + RECORD_OVERHEAD);
            if size.is_none_or(|size| bytes + size > ROUND_BYTES) && !lines.is_empty() {
                sender.blocking_send(Ok(std::mem::take(&mut lines))).ok()?;
                bytes = 0;
            }
            match line {
                Ok(line) => lines.push(line?),
                Err(error) => return sender.blocking_send(Err(error)).ok(),
            }
            bytes += size?;
            if !input.buffer().contains(&b'\n') {
                sender.blocking_send(Ok(std::mem::take(&mut lines))).ok()?;
                bytes = 0;
            }
        }
    });
    receiver
}

fn next_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    match input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64 {
        0 => return Ok(None),
        MAX_LINE_BYTES => return Err(io::Error::other("a line is longer than 100 MiB")),
        _ => {}
    }
    if line.pop_if(|last| *last == b'\n').is_some() {
        line.pop_if(|last| *last == b'\r');
    }
    Ok(Some(line))
}

impl Flags {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let syntax = Syntax::new(&self.property)?;
        let mut view = self.first_view(cluster).await?;
        if let Some(index) = self.partition {
            view.partition(&TopicPartition::new(self.topic.as_str(), index))?;
        }
        let partitions = view.topic(&self.topic)?.partitions.len().max(1) as u32;
        let producer = cluster.patiently(async || new_producer(cluster).await).await.context("cannot start writing")?;
        let is_typed = io::stdin().is_terminal();
        if is_typed {
            note("Each line is a record. Ctrl-D ends.");
        }
        let mut rounds = rounds();
        let mut sequences = BTreeMap::<i32, i32>::new();
        let mut written = 0;
        let mut turn = producer.id.0 as u32;
        let started = Instant::now();
        while let Some(lines) = rounds.recv().await {
            let so_far = |written| format!("stopped after {}", count(written, "record"));
            let lines = lines.with_context(|| so_far(written))?;
            let now_ms = jiff::Timestamp::now().as_millisecond();
            let mut batches = BTreeMap::new();
            for (number, line) in (written + 1..).zip(&lines) {
                let (key, value) = syntax.parse(line).with_context(|| format!("{}: line {number}", so_far(written)))?;
                let index = self.partition.unwrap_or((key.map_or(turn, kraftd_wire::murmur2) % partitions) as i32);
                let sequence = sequences.entry(index).or_default();
                let new = || BatchBuilder::new(Offset(0), LeaderEpoch::NONE).producer(producer, *sequence);
                batches.entry(index).or_insert_with(new).push(now_ms, key, value);
                *sequence = sequence.wrapping_add(1) & i32::MAX;
            }
            let batches =
                batches.into_iter().map(|(index, it)| (index, it.compression(self.compression_codec).finish()));
            let sent = self.send_all(cluster, &mut view, batches.collect()).await;
            sent.with_context(|| format!("{}, and some of the next {} may be written", so_far(written), lines.len()))?;
            (written, turn) = (written + lines.len(), turn.wrapping_add(1));
            if !is_typed && started.elapsed() > Duration::from_secs(2) {
                progress::busy(format!("Wrote {}", count(written, "record")));
            }
        }
        match output {
            Output::Table => note(format!("Wrote {} to {}.", count(written, "record"), self.topic)),
            Output::Json => output.either("", &json!({"topic": self.topic, "records": written}))?,
        }
        Ok(())
    }

    async fn first_view(&self, cluster: &Cluster) -> Result<View> {
        // Not before the first answer, for which a cluster that is starting may take long.
        let mut deadline = None;
        loop {
            let view = cluster.view_of(&[&self.topic], true).await?;
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + CREATION_TIME);
            if view.topic(&self.topic).is_ok() || Instant::now() > deadline {
                return Ok(view);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// The sequence numbers make a second try harmless.
    async fn send_all(&self, cluster: &Cluster, view: &mut View, mut batches: BTreeMap<i32, Bytes>) -> Result<()> {
        let mut is_retry = false;
        let attempt = async || {
            if std::mem::replace(&mut is_retry, true) {
                *view = cluster.view_of(&[&self.topic], false).await?;
            }
            let mut by_leader = BTreeMap::<_, Vec<_>>::new();
            for (&index, batch) in &batches {
                let name = TopicPartition::new(self.topic.as_str(), index);
                let records = Some(Records::Memory(batch.clone()));
                let data = PartitionProduceData { index, records, ..Default::default() };
                by_leader.entry(view.partition(&name)?.led_by()?).or_default().push(data);
            }
            let send = async |(leader, partition_data)| {
                let topic_data =
                    vec![TopicProduceData { name: self.topic.clone(), partition_data, ..Default::default() }];
                let request =
                    ProduceRequest { acks: -1, timeout_ms: cluster.timeout_ms(), topic_data, ..Default::default() };
                Ok(only(cluster.call_leader(leader, &request).await?.responses)?.partition_responses)
            };
            let mut outcome = Ok(());
            for answers in join_all(by_leader.into_iter().map(send)).await {
                for it in answers.map_err(|error| outcome = Err(error)).into_iter().flatten() {
                    match accept(it.error_code, it.error_message) {
                        Err(error) if error.code != ErrorCode::DUPLICATE_SEQUENCE_NUMBER => {
                            outcome = Err(error).with_context(|| format!("{}-{}", self.topic, it.index));
                        }
                        _ => drop(batches.remove(&it.index)),
                    }
                }
            }
            outcome?;
            ensure!(batches.is_empty(), "a broker left out a partition");
            Ok(())
        };
        cluster.patiently(attempt).await
    }
}

async fn new_producer(cluster: &Cluster) -> Result<Producer> {
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    let answer = cluster.ask(async |it| it.call(&request).await).await??;
    accept(answer.error_code, None)?;
    Ok(Producer { id: answer.producer_id, epoch: answer.producer_epoch })
}
