//! The tiered records that are being read for fetches, or wait for them, within a budget of memory.

use std::collections::BTreeMap;
use std::sync::Weak;
use std::time::Duration;

use bytes::Bytes;
use kraftd_log::AbortedTransaction;
use kraftd_remote::reader::Place;
use kraftd_replication::PartitionKey;
use kraftd_wire::batch::batches;
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, Offset};

use super::read::Read;
use crate::replicas::{InStore, Ticket};

pub(super) const BUDGET_BYTES: usize = 64 << 20;
/// What one read asks for. A reader that goes on gets the most, while there is room, to spare the store requests.
const LEAST_BYTES: usize = 1 << 20;
const MOST_BYTES: usize = 4 << 20;
/// Counted for each entry, which bounds their number.
const OVERHEAD_BYTES: usize = 16 << 10;
/// For so long, records that nobody has taken do not make room for others, and a failure is not tried again.
const SAFE_FOR: Duration = Duration::from_secs(1);

/// Whole batches for one reader.
#[derive(Debug, Default)]
pub(crate) struct TieredRecords {
    pub records: Bytes,
    pub aborted: Vec<AbortedTransaction>,
}

/// The readers that can share records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stream {
    pub partition: PartitionKey,
    pub epoch: LeaderEpoch,
    pub reads_committed: bool,
}

pub(super) type Key = (Stream, Offset);

/// A read that the caller must start, and report to [`Reads::finish`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Job {
    pub key: Key,
    pub place: Option<Place>,
    pub max_bytes: usize,
}

enum Stage {
    Running {
        waiting: Vec<Weak<Ticket>>,
    },
    Done {
        read: Read,
        is_spent: bool,
    },
    /// With what readers are told. Without, they are only given nothing.
    Failed(Option<ErrorCode>),
}

struct Entry {
    stage: Stage,
    /// Whether it was begun before anybody asked.
    is_ahead: bool,
    bytes: usize,
    touched: Instant,
}

impl Entry {
    fn may_go(&self, now: Instant) -> bool {
        match self.stage {
            Stage::Running { .. } => false,
            Stage::Done { is_spent: true, .. } => true,
            Stage::Done { .. } | Stage::Failed(_) => self.touched + SAFE_FOR <= now,
        }
    }
}

pub(super) struct Reads {
    budget: usize,
    entries: BTreeMap<Key, Entry>,
    bytes: usize,
    running: usize,
}

/// What [`Reads::poll`] needs to know.
#[derive(Clone, Copy)]
pub(super) struct Circumstances {
    pub now: Instant,
    pub local_start: Offset,
    pub most_running: usize,
}

type Polled = Result<Option<TieredRecords>, ErrorCode>;

impl Reads {
    pub fn new(budget: usize) -> Self {
        Self { budget: budget.max(2 * MOST_BYTES), entries: BTreeMap::new(), bytes: 0, running: 0 }
    }

    /// What there is for `wish`, and a read to start: the one that it lacks, or the one that it will want next.
    pub fn poll(
        &mut self,
        stream: Stream,
        wish: InStore,
        ticket: Weak<Ticket>,
        at: Circumstances,
    ) -> (Polled, Option<Job>) {
        let key = (stream, wish.offset);
        let mut earlier = self.entries.range_mut((stream, Offset(0))..=key).rev();
        let holding = earlier.find(|(_, it)| matches!(&it.stage, Stage::Done { read, .. } if read.end > wish.offset));
        if let Some((_, Entry { stage: Stage::Done { read, is_spent }, is_ahead, touched, .. })) = holding {
            let (records, end) = cut(read, wish);
            *is_spent |= end == read.end;
            *touched = at.now;
            let goes_on = (*is_spent || *is_ahead) && read.end < at.local_start;
            let next = Job { key: (stream, read.end), place: read.next, max_bytes: LEAST_BYTES };
            return (Ok(Some(records)), goes_on.then(|| self.read_ahead(next, wish.offset, at)).flatten());
        }
        match self.entries.get_mut(&key) {
            Some(Entry { stage: Stage::Running { waiting }, .. }) => {
                waiting.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&ticket));
                waiting.push(ticket);
                return (Ok(None), None);
            }
            Some(entry @ Entry { stage: Stage::Failed(_), .. }) if !entry.may_go(at.now) => {
                let told = if let Stage::Failed(told) = entry.stage { told } else { None };
                return (told.map_or(Ok(None), Err), None);
            }
            _ => self.remove(key),
        }
        let job = Job { key, place: None, max_bytes: wish.max_bytes.clamp(LEAST_BYTES, MOST_BYTES) };
        (Ok(None), self.begin(job, vec![ticket], self.budget, at))
    }

    fn read_ahead(&mut self, mut job: Job, passed: Offset, at: Circumstances) -> Option<Job> {
        let (stream, _) = job.key;
        let is_behind = |it: &Entry| matches!(&it.stage, Stage::Done { read, is_spent: true } if read.end <= passed);
        let behind = self.entries.extract_if((stream, Offset(0))..(stream, passed), |_, entry| is_behind(entry));
        self.bytes -= behind.map(|(_, entry)| entry.bytes).sum::<usize>();
        if self.entries.contains_key(&job.key) {
            return None;
        }
        if self.bytes < self.budget / 4 {
            job.max_bytes = MOST_BYTES;
        }
        self.begin(job, Vec::new(), self.budget / 2, at)
    }

    fn begin(&mut self, job: Job, waiting: Vec<Weak<Ticket>>, budget: usize, at: Circumstances) -> Option<Job> {
        let bytes = job.max_bytes + OVERHEAD_BYTES;
        let is_ahead = waiting.is_empty();
        if self.bytes + bytes > budget && !is_ahead {
            self.remove_if(|entry| entry.may_go(at.now));
        }
        if self.bytes + bytes > budget || self.running >= at.most_running {
            return None;
        }
        self.bytes += bytes;
        self.running += 1;
        self.entries.insert(job.key, Entry { stage: Stage::Running { waiting }, is_ahead, bytes, touched: at.now });
        Some(job)
    }

    /// Gives those who wait for it.
    pub fn finish(&mut self, key: Key, outcome: Result<Read, Option<ErrorCode>>, now: Instant) -> Vec<Weak<Ticket>> {
        let Some(entry) = self.entries.get_mut(&key) else { return Vec::new() };
        let bytes = outcome.as_ref().map_or(0, |read| read.records.len()) + OVERHEAD_BYTES;
        self.bytes = self.bytes - entry.bytes + bytes;
        self.running -= 1;
        entry.bytes = bytes;
        entry.touched = now;
        let stage = outcome.map_or_else(Stage::Failed, |read| Stage::Done { read, is_spent: false });
        match std::mem::replace(&mut entry.stage, stage) {
            Stage::Running { waiting } => waiting,
            _ => Vec::new(),
        }
    }

    /// Drops what has not been touched since `time`, and returns whether anything is left.
    pub fn forget_before(&mut self, time: Instant) -> bool {
        self.remove_if(|entry| entry.touched < time && !matches!(entry.stage, Stage::Running { .. }));
        !self.entries.is_empty()
    }

    fn remove(&mut self, key: Key) {
        self.bytes -= self.entries.remove(&key).map_or(0, |entry| entry.bytes);
    }

    fn remove_if(&mut self, goes: impl Fn(&Entry) -> bool) {
        self.bytes -= self.entries.extract_if(.., |_, entry| goes(entry)).map(|(_, entry)| entry.bytes).sum::<usize>();
    }
}

/// The part of `read` that `wish` has room for, and the offset after that.
fn cut(read: &Read, wish: InStore) -> (TieredRecords, Offset) {
    let mut bytes = 0..0;
    let mut end = wish.offset;
    for batch in batches(&read.records).flatten() {
        if batch.next_offset() <= wish.offset {
            bytes = bytes.end + batch.size()..bytes.end + batch.size();
        } else if bytes.len() + batch.size() <= wish.max_bytes || (bytes.is_empty() && wish.at_least_one) {
            bytes.end += batch.size();
            end = batch.next_offset();
        } else {
            break;
        }
    }
    let overlaps = |it: &&AbortedTransaction| it.last_offset >= wish.offset && it.first_offset < end;
    let aborted = read.aborted.iter().filter(overlaps).copied().collect();
    (TieredRecords { records: read.records.slice(bytes), aborted }, end)
}

#[cfg(test)]
mod tests {
    use kraftd_wire::Uuid;
    use kraftd_wire::batch::BatchBuilder;

    use super::*;

    const AT: Circumstances = Circumstances { now: Instant::ZERO, local_start: Offset(1000), most_running: 1000 };

    fn poll(reads: &mut Reads, partition: i32, offset: i64, at: Circumstances) -> (Polled, Option<Job>) {
        let epoch = LeaderEpoch(0);
        let wish = InStore { epoch, offset: Offset(offset), reads_committed: false, max_bytes: 0, at_least_one: true };
        reads.poll(Stream { partition: (Uuid(1), partition), epoch, reads_committed: false }, wish, Weak::new(), at)
    }

    /// Two batches of half a megabyte.
    fn read(first: i64) -> Read {
        let batch = |offset| {
            let mut batch = BatchBuilder::new(Offset(offset), LeaderEpoch(0));
            batch.push(0, None, Some(&vec![0; LEAST_BYTES / 2]));
            batch.finish()
        };
        Read { records: [batch(first), batch(first + 1)].concat().into(), end: Offset(first + 2), ..Read::default() }
    }

    #[test]
    fn a_read_that_outlasts_its_fetch_serves_the_next_and_the_one_after_it_is_begun_unasked() {
        let mut reads = Reads::new(BUDGET_BYTES);
        let job = poll(&mut reads, 0, 0, AT).1.unwrap();
        assert_eq!(poll(&mut reads, 0, 0, AT).1, None);
        reads.finish(job.key, Ok(read(0)), AT.now);

        let (first, ahead) = poll(&mut reads, 0, 0, AT);
        assert_eq!((batches(&first.unwrap().unwrap().records).count(), ahead), (1, None));
        let (_, ahead) = poll(&mut reads, 0, 1, AT);
        assert_eq!(ahead.map(|job| job.key.1), Some(Offset(2)));
    }

    #[test]
    fn any_number_of_readers_stay_within_the_budget_and_those_that_leave_make_room() {
        let mut reads = Reads::new(BUDGET_BYTES);
        let jobs = Vec::from_iter((0..500).filter_map(|partition| poll(&mut reads, partition, 0, AT).1));
        jobs.iter().for_each(|job| drop(reads.finish(job.key, Ok(read(0)), AT.now)));
        assert!((BUDGET_BYTES / 2..=BUDGET_BYTES).contains(&reads.bytes), "{}", reads.bytes);
        assert_eq!(poll(&mut reads, 499, 0, AT).1, None);

        assert!(poll(&mut reads, 499, 0, Circumstances { now: AT.now + SAFE_FOR, ..AT }).1.is_some());
        assert_eq!(reads.entries.len(), 1);
    }

    #[test]
    fn a_failure_is_told_for_a_moment_and_then_tried_again() {
        let mut reads = Reads::new(BUDGET_BYTES);
        let job = poll(&mut reads, 0, 0, AT).1.unwrap();
        reads.finish(job.key, Err(Some(ErrorCode::KAFKA_STORAGE_ERROR)), AT.now);
        assert!(matches!(poll(&mut reads, 0, 0, AT), (Err(ErrorCode::KAFKA_STORAGE_ERROR), None)));
        assert_eq!(poll(&mut reads, 0, 0, Circumstances { now: AT.now + SAFE_FOR, ..AT }).1, Some(job));
    }
}
