//! A load of numbered records from the Java producer, and the check that none was lost, doubled or reordered.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::process::append_to;
use crate::scratch::read_text;
use crate::{Process, Scratch, apache_kafka, eventually};

/// What to write. Record `n` holds `n` as text and goes to partition `n % partitions`, at acks=all with idempotence.
#[derive(Debug, Clone)]
pub struct Load {
    bootstrap: String,
    topic: String,
    records: u64,
    rate: u64,
    settings: Vec<String>,
}

impl Load {
    /// A load that runs as fast as it can until [`Producer::finish`].
    pub fn new(bootstrap: impl Into<String>, topic: impl Into<String>) -> Self {
        Self { bootstrap: bootstrap.into(), topic: topic.into(), records: 0, rate: 0, settings: Vec::new() }
    }

    /// Ends after this many records.
    pub fn records(self, records: u64) -> Self {
        Self { records, ..self }
    }

    /// Sends this many records a second.
    pub fn rate(self, rate: u64) -> Self {
        Self { rate, ..self }
    }

    /// Gives the producer one of its own settings.
    pub fn set(mut self, key: &str, value: impl Display) -> Self {
        self.settings.push(format!("{key}={value}"));
        self
    }

    pub fn start(&self) -> Producer {
        self.start_with(apache_kafka::program("NumberedProducer"))
    }

    /// Starts the load through `command`, which runs the class `NumberedProducer` and passes standard input on.
    pub fn start_with(&self, mut command: Command) -> Producer {
        let scratch = Scratch::create();
        let report_file = scratch.path().join("report");
        command.args([&self.bootstrap, &self.topic, &self.records.to_string(), &self.rate.to_string()]);
        command.args(&self.settings).stdin(Stdio::piped()).stdout(append_to(&report_file));
        let process = Process::spawn_logging_errors(&mut command, &scratch.path().join("producer.log"));
        Producer { process, report_file, _scratch: scratch }
    }
}

/// A running [`Load`].
#[derive(Debug)]
pub struct Producer {
    process: Process,
    report_file: PathBuf,
    _scratch: Scratch,
}

impl Producer {
    fn acknowledged(&self) -> usize {
        read_text(&self.report_file).matches("ack ").count()
    }

    /// Waits for `count` acknowledgements beyond those there are now.
    #[track_caller]
    pub fn wait_for_more(&mut self, count: usize) {
        let goal = self.acknowledged() + count;
        eventually(&format!("{goal} records are acknowledged"), || {
            let (status, acknowledged) = (self.process.status(), self.acknowledged());
            assert!(status.is_none() || acknowledged >= goal, "the producer ended after {acknowledged} of {goal}");
            if acknowledged >= goal { Ok(()) } else { Err(acknowledged) }
        });
    }

    /// Ends a load that has no number of records, and waits for the fate of every record sent.
    #[track_caller]
    pub fn finish(self) -> Report {
        self.process.close_input();
        let status = self.process.wait();
        assert!(status.success(), "the producer ended with {status}");
        Report::parse(&read_text(&self.report_file))
    }
}

/// A numbered record and its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    pub partition: i32,
    pub offset: i64,
    pub number: u64,
}

impl Read {
    /// Reads lines of `PARTITION OFFSET NUMBER`.
    pub fn parse_all(text: &str) -> Vec<Self> {
        text.lines().map(|line| Self::parse(line).unwrap_or_else(|| panic!("{line:?} is no numbered record"))).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let (partition, rest) = line.split_once(' ')?;
        let (offset, number) = rest.split_once(' ')?;
        Some(Self { partition: partition.parse().ok()?, offset: offset.parse().ok()?, number: number.parse().ok()? })
    }
}

/// The fate of every record that a [`Load`] sent.
#[derive(Debug, Default)]
pub struct Report {
    pub acknowledged: Vec<Read>,
    /// Numbers and reasons. Such a record may have been written all the same.
    pub failed: Vec<(u64, String)>,
}

impl Report {
    fn parse(text: &str) -> Self {
        let (mut report, mut sent) = (Self::default(), None);
        for line in text.lines() {
            let understood = match line.split_once(' ') {
                Some(("ack", rest)) => Read::parse(rest).map(|record| report.acknowledged.push(record)),
                Some(("fail", rest)) => rest
                    .split_once(' ')
                    .and_then(|(number, reason)| Some((number.parse().ok()?, reason.to_owned())))
                    .map(|failure| report.failed.push(failure)),
                Some(("sent", count)) => count.parse().ok().map(|count| sent = Some(count)),
                _ => None,
            };
            assert!(understood.is_some(), "the producer printed {line:?}");
        }
        assert_eq!(sent, Some(report.acknowledged.len() + report.failed.len()), "records sent, and accounted for");
        report
    }

    /// Asserts that `read` has every acknowledged record at its offset, nothing twice or never sent, and all in order.
    #[track_caller]
    pub fn check(&self, read: &[Read]) {
        if let Err(anomaly) = self.find_anomaly(read) {
            panic!("{anomaly} ({} acknowledged, {} read)", self.acknowledged.len(), read.len());
        }
    }

    fn find_anomaly(&self, read: &[Read]) -> Result<(), String> {
        let (mut by_number, mut last_of_partition) = (BTreeMap::new(), BTreeMap::new());
        for record in read {
            if let Some(first) = by_number.insert(record.number, record) {
                return Err(format!("duplicate: {first:?} and {record:?}"));
            }
            let last = last_of_partition.insert(record.partition, record);
            if let Some(last) = last.filter(|last| last.number > record.number || last.offset >= record.offset) {
                return Err(format!("out of order: {record:?} after {last:?}"));
            }
        }
        for acknowledged in &self.acknowledged {
            match by_number.remove(&acknowledged.number) {
                None => return Err(format!("lost: {acknowledged:?}")),
                // A retry of a batch older than the broker remembers is acknowledged without an offset.
                Some(found) if found == acknowledged || acknowledged.offset == -1 => {}
                Some(found) => return Err(format!("moved: {acknowledged:?} was read as {found:?}")),
            }
        }
        let failed: BTreeSet<_> = self.failed.iter().map(|(number, _)| number).collect();
        match by_number.values().find(|record| !failed.contains(&record.number)) {
            Some(record) => Err(format!("never sent: {record:?}")),
            None if self.acknowledged.is_empty() => Err("nothing was acknowledged".to_owned()),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_names_each_anomaly_and_allows_a_failed_write_either_way() {
        let report = Report::parse("ack 0 0 0\nack 0 1 1\nfail 2 timed out\nsent 3\n");
        let anomaly = |read| report.find_anomaly(&Read::parse_all(read)).err().unwrap_or_default();
        assert_eq!(anomaly("0 0 0\n0 1 1"), "");
        assert_eq!(anomaly("0 0 0\n0 1 1\n0 2 2"), "");
        assert!(anomaly("0 0 0").starts_with("lost"));
        assert!(anomaly("0 0 0\n0 1 1\n0 2 1").starts_with("duplicate"));
        assert!(anomaly("0 0 1\n0 1 0").starts_with("out of order"));
        assert!(anomaly("0 0 0\n0 2 1").starts_with("moved"));
        assert!(anomaly("0 0 0\n0 1 1\n0 2 9").starts_with("never sent"));
    }
}
