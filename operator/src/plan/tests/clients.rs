//! The world's producers and consumers, and the operator's meter of them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kraftd_placement::Flow;
use kraftd_wire::TopicPartition;

use crate::observe::Observed;
use crate::observe::traffic::reading::{Log, Reading};
use crate::observe::traffic::{Meter, Metering};

pub const TICK_SECONDS: u64 = 5;

pub struct Clients {
    /// Bytes a second.
    pub rates: BTreeMap<TopicPartition, Flow>,
    /// In each tick, a partition's traffic is off by up to this.
    pub noise_percent: u64,
    /// The brokers have no page of counters, as Apache Kafka's.
    pub are_uncounted: bool,
    pub meter: Meter,
    pub readings: usize,
    totals: BTreeMap<TopicPartition, Flow>,
    now: Instant,
    rng: Rng,
}

impl Default for Clients {
    fn default() -> Self {
        Self {
            rates: BTreeMap::new(),
            noise_percent: 0,
            are_uncounted: false,
            meter: Meter::default(),
            readings: 0,
            totals: BTreeMap::new(),
            now: Instant::now(),
            rng: Rng::with_seed(0),
        }
    }
}

impl Clients {
    pub fn tick(&mut self) {
        self.now += Duration::from_secs(TICK_SECONDS);
        for (name, rate) in &self.rates {
            let percent = self.rng.u64(100 - self.noise_percent..=100 + self.noise_percent);
            let total = self.totals.entry(name.clone()).or_default();
            total.written += rate.written * TICK_SECONDS * percent / 100;
            total.read += rate.read * TICK_SECONDS * percent / 100;
        }
    }

    pub fn measure(&mut self, metering: Metering, observed: &Observed, replica_bytes: u64) {
        let is_due = self.meter.direct(metering, self.now);
        let Some(metadata) = observed.metadata.as_ref().ok().filter(|_| is_due) else { return };
        let logs = metadata.partitions.iter().filter_map(|it| {
            let written = self.totals.get(&it.name).filter(|_| self.are_uncounted).map_or(0, |total| total.written);
            let offsets = Some((0, written.cast_signed()));
            Some((it.name.clone(), Log { leader: it.leader?, bytes: replica_bytes + written, offsets }))
        });
        let counters = (!self.are_uncounted).then(|| self.totals.clone());
        self.readings += 1;
        self.meter.note(
            Some(Reading { free_bytes: BTreeMap::new(), logs: logs.collect(), counters }),
            metadata,
            self.now,
        );
    }
}
