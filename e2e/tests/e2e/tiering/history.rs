//! A tiered topic with one partition, and what was written to it.

use std::process::Command;

use kraftd_e2e::tiering::{EARLIEST_LOCAL, LATEST_TIERED};
use kraftd_e2e::{Batch, Cluster, Port, Topic, attempt, eventually};
use kraftd_wire::{Offset, ProducerId};

/// Every segment but the active one leaves the disk once it has a copy.
pub const TIERED: [(&str, &str); 3] =
    [("remote.storage.enable", "true"), ("segment.bytes", "1048576"), ("local.retention.bytes", "1")];
const RECORDS_A_SEGMENT: usize = 10;

/// Ten of them fill a segment. It compresses, but not to nothing.
pub fn value(number: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    let words = std::iter::repeat_with(|| format!("record {:012} ", rng.u16(..)));
    words.take(5000).collect()
}

pub struct History {
    pub topic: Topic,
    producer: ProducerId,
    values: Vec<String>,
}

impl History {
    /// On broker 1.
    pub fn create(cluster: &Cluster, name: &str) -> Self {
        Self {
            topic: cluster.create_topic_on(name, &[&[1]], &TIERED),
            producer: cluster.producer_id(),
            values: Vec::new(),
        }
    }

    fn batch(&self, number: usize) -> Batch {
        Batch::of([value(number)]).producer(self.producer, 0, number as i32)
    }

    pub fn write(&mut self, cluster: &Cluster, segments: usize) {
        for number in self.values.len()..self.values.len() + segments * RECORDS_A_SEGMENT {
            assert_eq!(cluster.write_batch(&self.topic, 0, &self.batch(number)), Offset(number as i64));
            self.values.push(value(number));
        }
    }

    /// Writes, and waits until the leader has no more than a segment of it.
    #[track_caller]
    pub fn extend(&mut self, cluster: &Cluster, segments: usize) {
        self.write(cluster, segments);
        self.wait_until_tiered(cluster);
    }

    #[track_caller]
    pub fn wait_until_tiered(&self, cluster: &Cluster) {
        eventually(&format!("the closed segments of {} are only in the store", self.topic.name), || {
            let [local, tiered] = [EARLIEST_LOCAL, LATEST_TIERED].map(|time| cluster.offset(&self.topic, 0, time).0);
            let is_done = local as usize + RECORDS_A_SEGMENT >= self.values.len() && tiered + 1 >= local;
            if is_done { Ok(()) } else { Err((local, tiered)) }
        });
    }

    #[track_caller]
    pub fn assert_whole(&self, cluster: &Cluster) {
        let read = cluster.read(&self.topic, 0);
        assert!(
            read == self.values,
            "{} gave {} records of {}, or others",
            self.topic.name,
            read.len(),
            self.values.len()
        );
    }
}

/// What a node's `/tiering` says.
pub fn health(port: &Port) -> String {
    let url = format!("http://{}/tiering", port.endpoint());
    attempt(Command::new("curl").args(["--silent", "--noproxy", "*", &url]), "").stdout
}

#[track_caller]
pub fn wait_for_health(port: &Port, start: &str) {
    // A store that hangs is given up on only after its time limit.
    kraftd_e2e::within(3 * kraftd_e2e::PATIENCE, &format!("/tiering says {start}"), || {
        let said = health(port);
        if said.lines().any(|line| line.starts_with(start)) { Ok(()) } else { Err(said) }
    });
}
