//! Brings the copies of partitions up to given offsets, and follows what the leaders have removed or cut off.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use kraftd_wire::batch::{self, Batch, BatchError};
use kraftd_wire::{LeaderEpoch, NodeId, Offset};

use super::scan::{about, answer_for, leader_of, scan};
use super::window::Window;
use super::writer::Writer;
use super::{Fault, history};
use crate::format::pack::Chunk;
use crate::format::{Cleanup, Copy, History, PartitionId, State};
use crate::source::{Edge, Fetched, Layout, Offsets, Partition, Source, SourceError, Wanted};

/// For all leaders together.
const FETCH_BYTES: usize = 16 << 20;
const LEAST_FETCH_BYTES: usize = 1 << 20;
const PARTITIONS_IN_A_FETCH: usize = 1000;
/// After a fetch that brought nothing, as under a quota.
const PAUSE: Duration = Duration::from_millis(50);
/// Clients choose the ids in their batches. None that a controller has handed out is above this.
const HIGHEST_PRODUCER_ID: i64 = 1 << 61;
/// After so many, a pass over a compacted partition is kept however soon its tombstones go. Or none might ever end.
const MOST_SLOW_PASSES: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Copy,
    Renewal,
}

/// The leader epoch in which each copy was last compared with its leader's log.
pub type Compared = BTreeMap<(PartitionId, Side), LeaderEpoch>;

/// How a call of [`Copier::copy`] has ended. The greater counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Copied {
    All,
    /// A log has lost its start or its end meanwhile, so the offsets that were asked for no longer count.
    Disturbed,
    OutOfTime,
}

pub struct Copier<'a, S> {
    pub source: &'a S,
    pub layout: &'a Layout,
    pub state: &'a mut State,
    pub writer: &'a mut Writer,
    pub compared: &'a mut Compared,
}

/// What one answer has done for a copy.
enum Taken {
    Batches,
    Nothing,
    Disturbed,
}

type Queue<'a> = VecDeque<&'a Partition>;

impl<'a, S: Source> Copier<'a, S> {
    /// Fetches at least once. A partition that fails keeps no other from being copied.
    pub async fn copy(
        &mut self,
        side: Side,
        ends: &Offsets,
        deadline_ms: i64,
        mut window: Option<&mut Window>,
    ) -> Result<Copied, Fault> {
        let mut failure = None;
        let mut queues = BTreeMap::<NodeId, Queue>::new();
        for (id, end) in ends {
            let partition = &self.layout.partitions[id];
            if self.is_behind(partition, side, *end) || self.copy_of(*id, side).end > *end {
                match leader_of(partition) {
                    Ok(leader) => queues.entry(leader).or_default().push_back(partition),
                    Err(error) => failure = Some(error),
                }
            }
        }
        let mut copied = Copied::All;
        while !queues.is_empty() && copied != Copied::OutOfTime {
            self.writer.make_room().await?;
            let mut has_advanced = false;
            for (leader, partition, answer) in self.fetch(side, &mut queues).await {
                let taking = async { self.take(partition, side, answer?, window.as_deref_mut()).await };
                let taken = taking.await;
                let is_behind = self.is_behind(partition, side, ends[&partition.id]);
                has_advanced |= !(is_behind && matches!(taken, Ok(Taken::Nothing)));
                match taken {
                    Err(error) => failure = Some(error),
                    Ok(Taken::Disturbed) => copied = Copied::Disturbed,
                    Ok(_) if !is_behind => {}
                    Ok(Taken::Batches) => queues.entry(leader).or_default().push_back(partition),
                    // Only the first partition of a fetch is sure to get a batch, however large.
                    Ok(Taken::Nothing) => queues.entry(leader).or_default().push_front(partition),
                }
            }
            queues.retain(|_, queue| !queue.is_empty());
            if !has_advanced {
                self.writer.beside(self.source.pause(PAUSE)).await;
            }
            if !queues.is_empty() && self.source.now_ms() >= deadline_ms {
                copied = Copied::OutOfTime;
            }
        }
        failure.map_or(Ok(copied), |error| Err(error.into()))
    }

    fn is_behind(&self, partition: &Partition, side: Side, end: Offset) -> bool {
        let copy = self.copy_of(partition.id, side);
        let is_compared = self.compared.get(&(partition.id, side)) == Some(&partition.leader_epoch);
        copy.end < end || (copy.start < copy.end && !is_compared)
    }

    fn copy_of(&self, id: PartitionId, side: Side) -> &Copy {
        let saved = &self.state.partitions[&id];
        saved.renewal.as_ref().filter(|_| side == Side::Renewal).unwrap_or(&saved.copy)
    }

    /// One fetch from each leader, for the partitions at the front of its queue.
    async fn fetch(
        &mut self,
        side: Side,
        queues: &mut BTreeMap<NodeId, Queue<'a>>,
    ) -> Vec<(NodeId, &'a Partition, Result<Fetched, SourceError>)> {
        let max_bytes = (FETCH_BYTES / queues.len()).max(LEAST_FETCH_BYTES);
        let front = |queue: &mut Queue<'a>| Vec::from_iter(queue.drain(..queue.len().min(PARTITIONS_IN_A_FETCH)));
        let asked = Vec::from_iter(queues.iter_mut().map(|(leader, queue)| (*leader, front(queue))));
        let wanted = |&&Partition { id, leader_epoch, .. }: &&Partition| {
            let copy = self.copy_of(id, side);
            Wanted { id, leader_epoch, offset: copy.end, last_epoch: copy.last_epoch() }
        };
        let requests =
            Vec::from_iter(asked.iter().map(|(leader, led)| (*leader, Vec::from_iter(led.iter().map(wanted)))));
        let fetches = requests.iter().map(|(leader, wanted)| self.source.fetch(*leader, wanted, max_bytes));
        let answers = self.writer.beside(join_all(fetches)).await;
        let mut fetched = Vec::new();
        for ((leader, led), mut answers) in asked.into_iter().zip(answers) {
            fetched.extend(led.into_iter().map(|partition| (leader, partition, answer_for(partition, &mut answers))));
        }
        fetched
    }

    async fn take(
        &mut self,
        partition: &Partition,
        side: Side,
        fetched: Fetched,
        window: Option<&mut Window>,
    ) -> Result<Taken, SourceError> {
        let now_ms = self.source.now_ms();
        match fetched {
            Fetched::Batches { bytes, high_watermark } => {
                self.compared.insert((partition.id, side), partition.leader_epoch);
                let mut part = Part::of(self.state, partition, side);
                let batches = new_batches(&bytes, part.copy.end).map_err(|error| about(partition, error))?;
                let Some(last) = batches.last() else { return Ok(Taken::Nothing) };
                if is_compacted(&batches, part.copy.end) {
                    if part.may_have_missed_tombstones(now_ms) {
                        part.pass_again(now_ms);
                        return Ok(Taken::Disturbed);
                    }
                    part.copy.whole_from = part.copy.whole_from.max(high_watermark);
                }
                if let Some(window) = window {
                    let observed = batches.iter().try_for_each(|batch| window.observe(partition, batch));
                    observed.map_err(|error| about(partition, error))?;
                }
                let offsets = part.copy.end..last.next_offset();
                let chunk = Chunk { partition: partition.id, tag: part.copy.tag(), offsets };
                let size = part.append(&batches);
                self.writer.push(chunk, bytes.slice(..size));
                return Ok(Taken::Batches);
            }
            Fetched::Diverged { epoch, end } => {
                let mut part = Part::of(self.state, partition, side);
                part.cut_back(end.min(part.copy.end_of_epoch(epoch)), now_ms);
                part.history.is_audit_due = true;
            }
            Fetched::OutOfRange => {
                let start = scan(self.source, [partition], Edge::Start).await.whole()?[&partition.id];
                let end = scan(self.source, [partition], Edge::HighWatermark).await.whole()?[&partition.id];
                let mut part = Part::of(self.state, partition, side);
                if start > part.copy.end {
                    part.advance_start(start, now_ms);
                } else if part.copy.end <= end && part.copy.last_epoch() <= partition.leader_epoch {
                    // As when a tiered segment is lost. A new copy would stop at the same place, again and again.
                    return Err(about(partition, format!("its leader cannot give offset {}", part.copy.end)));
                } else {
                    part.start_over(start, "the leader's log does not reach as far as the copy", now_ms);
                    part.history.is_audit_due = true;
                }
            }
        }
        Ok(Taken::Disturbed)
    }
}

/// The whole batches of an answer, checked. They must go on from `end`.
fn new_batches(bytes: &Bytes, mut end: Offset) -> Result<Vec<Batch<'_>>, BatchError> {
    let checked = batch::batches(bytes).enumerate().map(|(index, batch)| {
        let batch = batch?;
        batch.verify()?;
        // A log can start inside its first batch.
        if batch.next_offset() <= end || (index > 0 && batch.base_offset() < end) {
            return Err(BatchError::Offsets { base: batch.base_offset().0, delta: batch.last_offset_delta() });
        }
        end = batch.next_offset();
        Ok(batch)
    });
    checked.collect()
}

fn is_compacted(batches: &[Batch], mut end: Offset) -> bool {
    batches.iter().any(|batch| {
        std::mem::replace(&mut end, batch.next_offset()) < batch.base_offset()
            || batch.record_count() <= batch.last_offset_delta()
    })
}

/// One copy, with what its changes touch.
pub struct Part<'a> {
    partition: &'a Partition,
    side: Side,
    copy: &'a mut Copy,
    cleanup: &'a Cleanup,
    history: &'a mut History,
}

impl<'a> Part<'a> {
    pub fn of(state: &'a mut State, partition: &'a Partition, side: Side) -> Self {
        let saved = state.partitions.get_mut(&partition.id).expect("the state has taken the layout in");
        let copy = saved.renewal.as_mut().filter(|_| side == Side::Renewal).unwrap_or(&mut saved.copy);
        let cleanup = &state.catalog.topics[&*partition.name.topic].cleanup;
        Self { partition, side, copy, cleanup, history: &mut state.history }
    }

    /// Gives their size.
    fn append(&mut self, batches: &[Batch]) -> usize {
        let mut size = 0;
        for batch in batches {
            size += batch.size();
            self.copy.note_epoch(batch);
            self.copy.end = batch.next_offset();
            self.history.leader_epoch = self.history.leader_epoch.max(batch.leader_epoch());
            if batch.producer().id.0 < HIGHEST_PRODUCER_ID {
                self.history.producer_id = self.history.producer_id.max(batch.producer().id.0);
            }
        }
        self.copy.bytes += size as u64;
        self.history.saved_bytes += size as u64;
        size
    }

    /// Records that were copied, but removed before any restore point had them, cannot be restored either.
    pub fn note_unpointed(&mut self, removed: std::ops::Range<Offset>, now_ms: i64) {
        let copied = removed.start.max(self.copy.start)..removed.end.min(self.copy.end);
        history::add_gap(self.history, &self.partition.name, self.cleanup, copied, now_ms);
    }

    pub fn advance_start(&mut self, start: Offset, now_ms: i64) {
        if self.side == Side::Copy {
            history::add_gap(self.history, &self.partition.name, self.cleanup, self.copy.end..start, now_ms);
        }
        self.copy.advance_start(start);
    }

    pub fn cut_back(&mut self, end: Offset, now_ms: i64) {
        if end <= self.copy.start || end >= self.copy.end {
            return self.start_over(end.min(self.copy.start).max(Offset(0)), "the leader has another log", now_ms);
        }
        tracing::warn!(partition = %self.partition.name, from = %self.copy.end, to = %end, "Following a truncation");
        self.copy.truncate(end, self.history.new_tag());
    }

    fn start_over(&mut self, start: Offset, reason: &str, now_ms: i64) {
        tracing::warn!(partition = %self.partition.name, "Copying a partition anew, since {reason}");
        *self.copy = Copy::new(start, self.history.new_tag(), now_ms);
    }

    /// Then a key that was deleted would come back, or a transaction would lack its marker. A tombstone that the copy
    /// needs was written after the copy last had all, and stays for `delete.retention.ms`.
    fn may_have_missed_tombstones(&self, now_ms: i64) -> bool {
        let whole_at_ms = match self.history.latest {
            Some(latest) if self.copy.first_bytes.is_some() => latest.time_ms,
            _ if self.copy.slow_passes >= MOST_SLOW_PASSES => return false,
            _ => self.copy.began_ms,
        };
        self.copy.start < self.copy.end && now_ms >= whole_at_ms.saturating_add(self.cleanup.delete_retention_ms)
    }

    fn pass_again(&mut self, now_ms: i64) {
        let slow_passes = if self.copy.first_bytes.is_some() { 0 } else { self.copy.slow_passes + 1 };
        self.start_over(self.copy.start, "compaction may have removed tombstones unseen", now_ms);
        self.copy.slow_passes = slow_passes;
        if slow_passes == MOST_SLOW_PASSES {
            tracing::warn!(
                partition = %self.partition.name,
                "Reading this partition takes longer than its delete.retention.ms. As for any consumer, a key that is \
                 deleted meanwhile may stay in the copy. Raise that setting."
            );
        }
    }
}
