//! From fetched batches to lines on standard output.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_wire::batch::{self, Batch, Record, Scratch};
use kraftd_wire::{Offset, TopicPartition};
use serde_json::{Value, json};

use crate::output::Output;

const PRINTABLE: [&str; 5] = ["print.timestamp", "print.partition", "print.offset", "print.headers", "print.key"];

pub struct Printer {
    output: Output,
    /// By [`PRINTABLE`].
    shown: [bool; 5],
    separator: String,
    out: io::BufWriter<io::Stdout>,
    printed: u64,
    limit: u64,
}

/// Prints the records from `position` to `stop`, but for those of aborted transactions, and moves `position` to the
/// first that it has not printed.
pub fn print_all(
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
                if record.offset < *position {
                    continue;
                }
                if record.offset >= stop || printer.is_done() {
                    *position = record.offset;
                    return Ok(());
                }
                printer.print(name, &batch, record)?;
            }
        }
        *position = batch.next_offset().max(*position);
    }
    Ok(())
}

impl Printer {
    pub fn new(properties: &[(String, String)], limit: Option<u64>, output: Output) -> Result<Self> {
        let mut shown = [false; 5];
        let mut separator = "\t".to_owned();
        for (key, value) in properties {
            match PRINTABLE.iter().position(|name| name == key) {
                Some(at) => shown[at] = value.parse().with_context(|| format!("{key} is true or false"))?,
                None if key == "key.separator" => separator.clone_from(value),
                None => bail!("There is no property {key:?}. There are {} and key.separator.", PRINTABLE.join(", ")),
            }
        }
        let out = io::BufWriter::new(io::stdout());
        let limit = limit.unwrap_or(u64::MAX);
        Ok(Self { output, shown, separator, out, printed: 0, limit })
    }

    pub fn printed(&self) -> u64 {
        self.printed
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub fn is_done(&self) -> bool {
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
