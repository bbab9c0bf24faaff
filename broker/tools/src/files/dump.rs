//! `kraftd dump-log`, with the flags and the lines of `kafka-dump-log.sh`.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use kraftd_protocol::Tree;
use kraftd_raft::{BOOTSTRAP_FILE, SnapshotId};
use kraftd_wire::batch::{Batch, ControlType, Marker, Record, Scratch};
use serde_json::{Map, Value, json};

use super::batches::{BatchFile, base_offset};
use super::json::Json;
use super::{decode, indexes};
use crate::everyday::consume::text;
use crate::output::{Output, count, fail_if_any};
use crate::remote::NodeFile;

/// A file that is damaged throughout must not fill the memory with complaints.
const MAX_FAULTS: usize = 20;

#[derive(Args)]
pub struct Flags {
    /// Segments, indexes, snapshots, or a partition's directory. Beside a node, a path may begin inside its log.dirs
    #[arg(long, required = true, value_name = "PATH,...", value_delimiter = ',')]
    files: Vec<PathBuf>,
    /// Show each record, and not only each batch
    #[arg(long)]
    deep_iteration: bool,
    /// Show keys and values too, as text
    #[arg(long)]
    print_data_log: bool,
    /// Show them as the records of __cluster_metadata
    #[arg(long, group = "decoder")]
    cluster_metadata_decoder: bool,
    /// Show them as the records of __consumer_offsets
    #[arg(long, group = "decoder")]
    offsets_decoder: bool,
    /// Show them as the records of __transaction_state
    #[arg(long, group = "decoder")]
    transaction_log_decoder: bool,
    /// Show them as the records of __share_group_state
    #[arg(long, group = "decoder")]
    share_group_state_decoder: bool,
    /// Leave out records' offsets, times and sizes, and control records
    #[arg(long)]
    skip_record_metadata: bool,
    /// Read no more of each file than this
    #[arg(long, value_name = "BYTES")]
    max_bytes: Option<u64>,
    /// With json, each line is an object
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
    #[command(flatten)]
    node: NodeFile,
}

/// One line of the dump, in both forms.
#[derive(Default)]
pub struct Line {
    text: String,
    json: Map<String, Value>,
}

impl Line {
    /// `NAME: VALUE`.
    pub fn with(self, name: &str, value: impl Display + Into<Value>) -> Self {
        self.shown_as(name, format!("{name}: {value}"), value.into())
    }

    pub fn shown_as(mut self, name: &str, text: impl Display, json: Value) -> Self {
        self.text += &format!("{}{text}", if self.text.is_empty() { "" } else { " " });
        self.json.insert(name.to_owned(), json);
        self
    }

    /// As Java prints an `OptionalLong`.
    pub fn optional(self, name: &str, value: Option<i64>) -> Self {
        let text = value.map_or(".empty".to_owned(), |value| format!("[{value}]"));
        self.shown_as(name, format!("{name}: OptionalLong{text}"), json!(value))
    }

    fn tree(self, name: &str, label: &str, tree: &Tree) -> Self {
        let text = Json(tree).to_string();
        self.shown_as(name, format!("{label} {text}"), serde_json::from_str(&text).unwrap_or_default())
    }

    fn bytes(self, name: &str, bytes: Option<&[u8]>) -> Self {
        match bytes {
            Some(bytes) => {
                self.shown_as(name, format!("{name}: {}", String::from_utf8_lossy(bytes)), text(Some(bytes)))
            }
            None => self,
        }
    }
}

/// Where the lines go, and what was found wrong on the way.
pub struct Dump {
    out: BufWriter<io::Stdout>,
    output: Output,
    file: String,
    faults: Vec<String>,
}

impl Dump {
    /// `kind` tells a script what the line is about.
    pub fn line(&mut self, kind: &str, Line { text, mut json }: Line) -> io::Result<()> {
        if self.output == Output::Table {
            return writeln!(self.out, "{}{text}", if kind == "record" { "| " } else { "" });
        }
        json.extend([("kind".to_owned(), json!(kind)), ("file".to_owned(), json!(self.file))]);
        writeln!(self.out, "{}", Value::Object(json))
    }

    /// A line that only people get.
    pub fn remark(&mut self, text: impl Display) -> io::Result<()> {
        if self.output == Output::Table { writeln!(self.out, "{text}") } else { Ok(()) }
    }

    pub fn fault(&mut self, what: impl Display) {
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(format!("{}: {what:#}", self.file));
        }
    }
}

impl Flags {
    /// Goes on after a fault, so that all that can be read is shown, and fails at the end.
    pub fn run(self) -> Result<()> {
        let mut dump =
            Dump { out: BufWriter::new(io::stdout()), output: self.output, file: String::new(), faults: vec![] };
        for path in self.paths()? {
            dump.file = path.display().to_string();
            dump.remark(format!("Dumping {}", path.display()))?;
            let dumped = match path.extension().and_then(|extension| extension.to_str()) {
                Some("log" | "checkpoint") => self.batches(&path, &mut dump),
                Some("index") => indexes::offsets(&path, &mut dump),
                Some("timeindex") => indexes::times(&path, &mut dump),
                Some("txnindex") => indexes::aborted(&path, &mut dump),
                Some("snapshot") => indexes::producers(&path, &mut dump),
                _ => Err(anyhow::anyhow!("expected a .log, .checkpoint, .index, .timeindex, .txnindex or .snapshot")),
            };
            dump.out.flush()?;
            dumped.unwrap_or_else(|error| dump.fault(error));
        }
        fail_if_any(&dump.faults)
    }

    /// A directory stands for its segments, since a pod has no shell to list them.
    fn paths(&self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for given in &self.files {
            let node = if given.exists() { None } else { self.node.load()? };
            let inside =
                node.iter().flat_map(|node| node.directories()).map(|dir| dir.join(given)).find(|it| it.exists());
            let path = inside.unwrap_or_else(|| given.clone());
            let name = path.display();
            if !path.metadata().with_context(|| format!("cannot read {name}"))?.is_dir() {
                paths.push(path);
                continue;
            }
            let segments = super::metadata::files_in(&path, "log")?;
            ensure!(!segments.is_empty(), "{name} holds no segment. Name a partition's directory, such as orders-0.");
            paths.extend(segments);
        }
        Ok(paths)
    }

    fn has_contents(&self) -> bool {
        self.print_data_log
            || self.cluster_metadata_decoder
            || self.offsets_decoder
            || self.transaction_log_decoder
            || self.share_group_state_decoder
    }

    fn batches(&self, path: &Path, dump: &mut Dump) -> Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match SnapshotId::from_file_name(&name) {
            Some(id) => dump.remark(format!("Snapshot end offset: {}, epoch: {}", id.end_offset, id.epoch))?,
            None if name == BOOTSTRAP_FILE => dump.remark("KRaft bootstrap snapshot")?,
            // A copy may have any name.
            None => base_offset(path).map_or(Ok(()), |offset| dump.remark(format!("Log starting offset: {offset}")))?,
        }
        let mut file = BatchFile::open(path)?;
        let mut scratch = Scratch::default();
        while let Some((batch, position)) = file.next_batch()? {
            if self.max_bytes.is_some_and(|most| position + batch.size() as u64 > most) {
                return Ok(());
            }
            let sound = batch.verify();
            dump.line("batch", batch_line(&batch, position, sound.is_ok()))?;
            let is_deep = self.deep_iteration || self.has_contents();
            let shown = if is_deep { self.records(&batch, &mut scratch, dump) } else { Ok(()) };
            if let Err(error) = sound.map_err(anyhow::Error::from).and(shown) {
                dump.fault(format!("the batch at offset {}: {error:#}", batch.base_offset()));
            }
        }
        if file.position < file.size {
            let rest = file.size - file.position;
            dump.remark(format!("Found {rest} invalid bytes at the end of {name}"))?;
            bail!(
                "its last {} are no whole batch. In a running node's newest segment, that is a write under way",
                count(rest, "byte")
            );
        }
        Ok(())
    }

    fn records(&self, batch: &Batch, scratch: &mut Scratch, dump: &mut Dump) -> Result<()> {
        for record in batch.records(scratch)? {
            let record = record?;
            let line = if self.skip_record_metadata { Line::default() } else { record_line(batch, &record) };
            let line = match batch.is_control() {
                true if self.skip_record_metadata => continue,
                true => control(line, &record),
                false if self.has_contents() => self.contents(line, &record),
                false if self.skip_record_metadata => continue,
                false => Ok(line),
            };
            match line {
                Ok(line) => dump.line("record", line)?,
                Err(error) => {
                    dump.fault(format!("the record at offset {} cannot be decoded: {error:#}", record.offset))
                }
            }
        }
        Ok(())
    }

    fn contents(&self, line: Line, record: &Record) -> Result<Line> {
        let Record { key, value, .. } = *record;
        if self.cluster_metadata_decoder {
            return Ok(line.tree("payload", "payload:", &decode::metadata(value.context("it has no value")?)?));
        }
        let decode = match (self.offsets_decoder, self.transaction_log_decoder) {
            (true, _) => decode::offsets,
            (_, true) => decode::transaction,
            _ if self.share_group_state_decoder => decode::share_state,
            _ => return Ok(line.bytes("key", key).bytes("payload", value)),
        };
        let (key, value) = decode(key.context("it has no key")?, value)?;
        let line = line.tree("key", "key:", &key);
        Ok(match value {
            Some(value) => line.tree("payload", "payload:", &value),
            None => line.shown_as("payload", "payload: <DELETE>", Value::Null),
        })
    }
}

fn batch_line(batch: &Batch, position: u64, is_valid: bool) -> Line {
    Line::default()
        .with("baseOffset", batch.base_offset().0)
        .with("lastOffset", batch.last_offset().0)
        .with("count", batch.record_count())
        .with("baseSequence", batch.base_sequence())
        .with("lastSequence", batch.last_sequence())
        .with("producerId", batch.producer().id.0)
        .with("producerEpoch", batch.producer().epoch)
        .with("partitionLeaderEpoch", batch.leader_epoch().0)
        .with("isTransactional", batch.is_transactional())
        .with("isControl", batch.is_control())
        .optional("deleteHorizonMs", batch.delete_horizon())
        .with("position", position)
        .with(&format!("{:?}", batch.timestamp_type()), batch.max_timestamp())
        .with("size", batch.size())
        .with("magic", 2)
        .with("compresscodec", batch.compression().map_or("unknown".to_owned(), |codec| codec.to_string()))
        .with("crc", batch.crc())
        .with("isvalid", is_valid)
}

fn record_line(batch: &Batch, record: &Record) -> Line {
    let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
    let sequence = match batch.base_sequence() {
        ..0 => -1,
        base => base.wrapping_add((record.offset - batch.base_offset()) as i32) & i32::MAX,
    };
    let headers = Vec::from_iter(record.headers.clone().map(|(key, _)| String::from_utf8_lossy(key)));
    Line::default()
        .with("offset", record.offset.0)
        .with(&format!("{:?}", batch.timestamp_type()), record.timestamp)
        .with("keySize", size(record.key))
        .with("valueSize", size(record.value))
        .with("sequence", sequence)
        .shown_as("headerKeys", format!("headerKeys: [{}]", headers.join(",")), json!(headers))
}

fn control(line: Line, record: &Record) -> Result<Line> {
    if let Some(Marker { commit, coordinator_epoch }) = Marker::from_record(record)? {
        let line = line.with("endTxnMarker", if commit { "COMMIT" } else { "ABORT" });
        return Ok(line.with("coordinatorEpoch", coordinator_epoch));
    }
    let kind = ControlType::from_key(record.key)?;
    let [.., high, low] = kind.key();
    Ok(match decode::control(kind, record.value.unwrap_or_default())? {
        Some((label, tree)) => line.tree(label.trim_end_matches(':'), label, &tree),
        None => line.with("controlType", format!("UNKNOWN({})", i16::from_be_bytes([high, low]))),
    })
}
