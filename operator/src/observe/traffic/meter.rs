//! Turns one cluster's readings into rates, and notes which brokers stay above the mean. It does no I/O.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use kraftd_placement::{Flow, TOLERANCE_PERCENT};
use kraftd_wire::{NodeId, TopicPartition};

use super::reading::Reading;
use super::{MeasuredBroker, MeasuredPartition, Measurement, Metering, Traffic};
use crate::observe::Metadata;
use crate::volume::Round;

const INTERVAL: Duration = Duration::from_secs(15);
const WINDOW: Duration = Duration::from_secs(60);
/// A broker is strained once it has been far above the mean in so many windows in a row. Rates are their average.
const WINDOWS: usize = 5;
/// It takes so many for some time after a round, so that traffic which comes and goes is not chased.
const WINDOWS_AFTER_A_ROUND: usize = 30;
const AFTER_A_ROUND: Duration = Duration::from_secs(6 * 3600);
/// It lies well beyond the tolerance, which a round ends within.
const FAR_ABOVE_PERCENT: u64 = 25;
/// In bytes a second. A lesser excess is worth no move that nobody has asked for.
const LEAST_EXCESS: u64 = 16 << 10;

#[derive(Default)]
pub struct Meter {
    round: Option<Round>,
    last_round_ended: Option<Instant>,
    asked: Option<Instant>,
    series: Option<Series>,
    measurement: Option<Arc<Measurement>>,
}

/// Readings of one kind, with no gap.
struct Series {
    last: Reading,
    last_at: Instant,
    window_began: Instant,
    /// How many windows have ended.
    windows: usize,
    /// Of the partitions that have had traffic.
    histories: BTreeMap<TopicPartition, History>,
    /// For how many windows in a row each broker has been far above the mean.
    streaks: BTreeMap<NodeId, usize>,
}

#[derive(Default)]
struct History {
    /// In this window so far.
    bytes: Flow,
    /// The part of this window in which its bytes could not be told.
    hidden: Duration,
    /// In the windows before, the latest first.
    rates: [Flow; WINDOWS],
}

impl Meter {
    pub fn traffic(&self) -> Option<Traffic> {
        Some(Traffic { round: self.round, measurement: self.measurement.clone()? })
    }

    /// Whether a reading is due.
    pub fn direct(&mut self, metering: Metering, now: Instant) -> bool {
        match metering {
            Metering::Off => *self = Self::default(),
            Metering::Suspended => self.interrupt(),
            Metering::Watch if self.round.is_some() => *self = Self { last_round_ended: Some(now), ..Self::default() },
            Metering::Round(round) if self.round != Some(round) => {
                // A round that began by itself goes by the measurement that began it.
                let measurement = self.measurement.take().filter(|_| !round.is_requested && self.round.is_none());
                *self = Self { round: Some(round), measurement, ..Self::default() };
            }
            Metering::Watch | Metering::Round(_) => {}
        }
        let measures = matches!(metering, Metering::Watch | Metering::Round(_)) && !self.holds();
        measures && self.asked.is_none_or(|asked| now - asked >= INTERVAL)
    }

    fn holds(&self) -> bool {
        self.round.is_some() && self.measurement.is_some()
    }

    fn interrupt(&mut self) {
        self.series = None;
        if !self.holds() {
            self.measurement = None;
        }
    }

    /// `None` if some broker did not answer. The next reading makes up for it.
    pub fn note(&mut self, reading: Option<Reading>, metadata: &Metadata, now: Instant) {
        self.asked = Some(now);
        let Some(reading) = reading else { return };
        let is_alike = |series: &&mut Series| series.last.counters.is_some() == reading.counters.is_some();
        let Some(series) = self.series.as_mut().filter(is_alike) else {
            self.interrupt();
            self.series = Some(Series::begin(reading, now));
            return;
        };
        series.add(reading, metadata, now);
        if now - series.window_began < WINDOW {
            return;
        }
        series.end_window(metadata);
        let is_wary = self.last_round_ended.is_some_and(|ended| now - ended < AFTER_A_ROUND);
        let streak = if is_wary { WINDOWS_AFTER_A_ROUND } else { WINDOWS };
        self.measurement = Some(Arc::new(series.measurement(metadata, streak)));
        if self.holds() {
            self.series = None;
        }
    }
}

impl Series {
    fn begin(last: Reading, now: Instant) -> Self {
        Self { last, last_at: now, window_began: now, windows: 0, histories: BTreeMap::new(), streaks: BTreeMap::new() }
    }

    fn add(&mut self, reading: Reading, metadata: &Metadata, now: Instant) {
        for partition in &metadata.partitions {
            let flow = reading.since(&self.last, &partition.name);
            if flow == Some(Flow::default()) {
                continue;
            }
            let history = self.histories.entry(partition.name.clone()).or_default();
            match flow {
                Some(flow) => history.bytes = sum(history.bytes, flow),
                None => history.hidden += now - self.last_at,
            }
        }
        self.last = reading;
        self.last_at = now;
    }

    fn end_window(&mut self, metadata: &Metadata) {
        let window = self.last_at - std::mem::replace(&mut self.window_began, self.last_at);
        self.windows += 1;
        self.histories.retain(|_, history| {
            let seen = window.saturating_sub(std::mem::take(&mut history.hidden));
            history.rates.rotate_right(1);
            history.rates[0] = divide(std::mem::take(&mut history.bytes), seen.as_secs_f64());
            history.rates != [Flow::default(); WINDOWS]
        });
        let far_above = self.above(FAR_ABOVE_PERCENT, 1, metadata);
        let streak = |broker| (broker, self.streaks.get(&broker).unwrap_or(&0) + 1);
        self.streaks = far_above.into_iter().map(streak).collect();
    }

    /// The average over the latest windows.
    fn rate(&self, name: &TopicPartition, windows: usize) -> Flow {
        let windows = windows.min(self.windows);
        let rates = self.histories.get(name).into_iter().flat_map(|history| &history.rates[..windows]);
        divide(rates.copied().fold(Flow::default(), sum), windows as f64)
    }

    /// The brokers that are so far above the mean, over the latest windows.
    fn above(&self, percent: u64, windows: usize, metadata: &Metadata) -> Vec<NodeId> {
        let mut loads = BTreeMap::<NodeId, u128>::new();
        for partition in &metadata.partitions {
            if let Some(&leader) = partition.replicas.first() {
                *loads.entry(leader).or_default() += u128::from(self.rate(&partition.name, windows).total());
            }
        }
        let mean = loads.values().sum::<u128>() / metadata.registered.len().max(1) as u128;
        let limit = mean + (mean * u128::from(percent) / 100).max(LEAST_EXCESS.into());
        loads.into_iter().filter(|(_, load)| *load > limit).map(|(broker, _)| broker).collect()
    }

    fn measurement(&self, metadata: &Metadata, streak: usize) -> Measurement {
        let brokers = metadata.registered.iter().map(|(&id, rack)| MeasuredBroker {
            id,
            rack: rack.clone(),
            free_bytes: self.last.free_bytes.get(&id).copied(),
        });
        // One whose leader has just changed has no known size, and would look free to copy.
        let unknown = self.last.logs.values().map(|log| log.bytes).max().unwrap_or(0);
        let partitions = metadata.partitions.iter().map(|partition| MeasuredPartition {
            name: partition.name.clone(),
            replicas: partition.replicas.clone(),
            bytes: self.last.logs.get(&partition.name).map_or(unknown, |log| log.bytes),
            flow: self.rate(&partition.name, WINDOWS),
        });
        Measurement {
            brokers: brokers.collect(),
            partitions: partitions.collect(),
            counts_reads: self.last.counters.is_some(),
            strained: self.streaks.iter().filter(|(_, windows)| **windows >= streak).map(|(&id, _)| id).collect(),
            is_calm: self.windows >= WINDOWS && self.above(TOLERANCE_PERCENT, WINDOWS, metadata).is_empty(),
            balance: OnceLock::new(),
        }
    }
}

fn sum(a: Flow, b: Flow) -> Flow {
    Flow { written: a.written.saturating_add(b.written), read: a.read.saturating_add(b.read) }
}

fn divide(flow: Flow, by: f64) -> Flow {
    let part = |bytes: u64| (bytes as f64 / by.max(1.0)) as u64;
    Flow { written: part(flow.written), read: part(flow.read) }
}
