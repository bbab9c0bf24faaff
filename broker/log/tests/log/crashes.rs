//! Random histories that are cut short at a random disk operation, again and again, against a model of the log.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use fastrand::Rng;
use kraftd_log::{Bound, Checkpointed, Flushed, LogError, LogSettings};
use kraftd_wire::batch::{Batch, ValidBatch};
use kraftd_wire::{Offset, ProducerId};

use crate::fixture::*;

const SEEDS: u64 = 300;

struct History {
    log: Fixture,
    rng: Rng,
    /// Every batch that the log should hold, or held before retention or compaction.
    written: Vec<Bytes>,
    /// What the log held before the truncations that are not durable yet.
    truncated: Vec<Vec<Bytes>>,
    durable_to: Offset,
    /// Lags behind, as the checkpoint files do.
    checkpointed: Checkpointed,
    flushing: Option<Flushed>,
    now_ms: i64,
}

fn parse(bytes: &Bytes) -> Batch<'_> {
    Batch::parse(bytes).unwrap()
}

impl History {
    fn append(&mut self, mut batch: ValidBatch) -> Result<(), LogError> {
        let mut written = self.written.clone();
        let offered = batch.clone();
        batch.assign(self.log.end_offset(), self.log.epoch);
        written.push(batch.parts().concat().into());
        self.log.append(offered).map(|_| self.written = written)
    }

    fn step(&mut self) -> Result<(), LogError> {
        let log = &mut self.log;
        let rng = &mut self.rng;
        let value = if rng.u8(..5) == 0 { String::new() } else { format!("={}", rng.u16(..)) };
        let records = [format!("{}{value}", rng.u8(..6)), format!("{}=x", rng.u8(..6))];
        let records = &records.each_ref().map(String::as_str)[..rng.usize(1..=2)];
        let writer = producer(ProducerId(rng.i64(1..=2)), 0);
        let is_compacted = log.settings().rules.compacted;
        match rng.u8(..24) {
            0..6 => return self.append(batch_of(builder(), NOW, records)),
            6..9 => return self.append(self.log.next_batch(writer, true, records)),
            9..12 => {
                let commit = rng.bool();
                return self.append(marker(writer, commit, 0));
            }
            12..15 => drop(log.log.advance_high_watermark(log.end_offset() - rng.i64(0..4))),
            15..18 => match self.flushing.take() {
                Some(flushed) => log.finish_flush(flushed, NOW)?,
                None => self.flushing = log.begin_flush().map(|job| job.run()),
            },
            18 => self.checkpointed = Checkpointed { high_watermark: Offset(0), ..log.checkpoint() },
            19 => {
                let offset = Offset(rng.i64(log.high_watermark().0..=log.end_offset().0));
                self.truncated.push(self.written.clone());
                self.written.retain(|batch| parse(batch).last_offset() < offset);
                self.durable_to =
                    self.durable_to.min(self.written.last().map_or(Offset(0), |it| parse(it).next_offset()));
                log.epoch = log.epoch.next();
                log.truncate_to(offset, NOW)?;
            }
            20.. if is_compacted => {
                self.now_ms += 40;
                log.compact(self.now_ms, rng.usize(100..400))?;
            }
            20 => {
                let base = rng.choice(log.bases()).unwrap();
                log.log.advance_start_offset(log.high_watermark().min(Offset(base)))?;
                log.enforce_retention(NOW)?;
            }
            _ => {}
        }
        self.durable_to = self.log.recovery_point();
        Ok(())
    }

    fn restart(&mut self) {
        let disk = self.log.disk.clone();
        let settings = *self.log.settings();
        let is_clean = !disk.has_stopped() && self.log.close(NOW).is_ok();
        let mut known = self.checkpointed;
        if is_clean {
            known = Checkpointed { clean_shutdown: true, ..self.log.checkpoint() };
            self.durable_to = self.log.end_offset();
        }
        self.flushing = None;
        // Recovery itself may crash.
        self.log.log = loop {
            if self.rng.u8(..4) == 0 {
                disk.kill()
            } else {
                disk.crash()
            }
            disk.crash_after(if self.rng.bool() { self.rng.u64(..100) } else { u64::MAX });
            match open(&disk, settings, known) {
                Ok(log) => break log,
                Err(error) => assert!(disk.has_stopped(), "{error}"),
            }
            known.clean_shutdown = false;
        };
        disk.crash_after(u64::MAX);
        self.log.epoch = self.log.epoch.next();
    }

    /// The log is a prefix of what it was at some time since its last flush, and has all that was durable.
    fn check_recovered(&mut self) {
        let (start, end) = (self.log.start_offset(), self.log.end_offset());
        let damage = self.log.take_damage();
        assert!(!self.log.is_damaged(), "a crash is no damage: {damage:?} in {:?}", self.log.files());
        assert!(end >= self.durable_to, "the log ends at {end}, and {} was durable", self.durable_to);
        let held = self.log.batches();
        let identity = |batch: &Bytes| (parse(batch).last_offset(), parse(batch).leader_epoch());
        let is_compacted = self.log.settings().rules.compacted;
        let explains = |history: &Vec<Bytes>| {
            let live = history.iter().filter(|batch| parse(batch).last_offset() >= start);
            if is_compacted {
                held.last().is_none_or(|last| history.iter().any(|batch| identity(batch) == identity(last)))
            } else {
                live.eq(&held) && (held.is_empty() || parse(&held[held.len() - 1]).next_offset() == end)
            }
        };
        let mut histories = std::mem::take(&mut self.truncated);
        histories.push(self.written.clone());
        histories.iter_mut().for_each(|history| history.retain(|batch| parse(batch).last_offset() < end));
        self.written = histories.into_iter().rev().find(explains).expect("the log holds what was once written");
        self.durable_to = self.log.recovery_point();
        assert_eq!(self.durable_to, end);
        held.iter().map(identity).for_each(|(offset, epoch)| assert_eq!(self.log.epoch_at(offset), Some(epoch)));
    }

    /// A `read_committed` consumer learns the latest value of every key, and nothing that was not committed.
    fn check_consumed(&mut self) {
        let before = self.log.high_watermark();
        self.log.commit();
        let mut open = BTreeMap::<ProducerId, Vec<(i64, String)>>::new();
        let mut committed = BTreeSet::new();
        for batch in self.written.iter().map(parse) {
            match batch.marker().unwrap() {
                Some(marker) => {
                    committed.extend(open.remove(&batch.producer().id).filter(|_| marker.commit).unwrap_or_default())
                }
                None if batch.is_transactional() => open.entry(batch.producer().id).or_default().extend(texts(batch)),
                None => committed.extend(texts(batch)),
            }
        }
        let start = self.log.start_offset().0;
        let stable = self.log.last_stable_offset().0;
        let expected_stable =
            open.values().map(|records| records[0].0.max(start)).min().unwrap_or(self.log.end_offset().0);
        // A crash may lose the snapshot that alone knew of a transaction whose start retention has removed.
        if start == 0 {
            assert_eq!(stable, expected_stable);
        }
        committed.retain(|(offset, _)| (start..stable.min(expected_stable)).contains(offset));
        let seen =
            BTreeSet::from_iter(self.log.consume(Bound::LastStable).into_iter().filter(|it| it.0 < expected_stable));
        if self.log.settings().rules.compacted {
            assert!(seen.is_subset(&committed));
            assert_eq!(latest_values(&seen), latest_values(&committed));
        } else {
            assert_eq!(seen, committed);
        }
        // Compaction has treated these as committed, so they are never truncated.
        let floor = if self.log.settings().rules.compacted { self.log.end_offset() } else { before };
        self.log.set_high_watermark(floor);
    }
}

fn latest_values(records: &BTreeSet<(i64, String)>) -> BTreeMap<&str, &str> {
    let mut latest = BTreeMap::new();
    for (_, record) in records {
        match record.split_once('=') {
            Some((key, value)) => latest.insert(key, value),
            None => latest.remove(record.as_str()),
        };
    }
    latest
}

fn run(settings: LogSettings) {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut history = History {
            log: Fixture::seeded(seed, settings),
            rng: Rng::with_seed(seed),
            written: Vec::new(),
            truncated: Vec::new(),
            durable_to: Offset(0),
            checkpointed: Checkpointed::default(),
            flushing: None,
            now_ms: NOW,
        };
        for _ in 0..5 {
            history.log.disk.crash_after(history.rng.u64(..300));
            if let Err(error) = (0..70).try_for_each(|_| history.step()) {
                assert!(history.log.disk.has_stopped(), "{error}");
            }
            history.restart();
            history.check_recovered();
            history.check_consumed();
        }
    }
}

#[test]
fn a_crash_anywhere_leaves_a_prefix_with_all_that_was_flushed() {
    run(small());
}

#[test]
fn a_crash_anywhere_in_compaction_loses_no_latest_value() {
    run(compacted());
}
