//! The share coordinator: the stored state of the share partitions that one partition of its topic holds.
//!
//! A share partition's records are a snapshot and the updates since. The topic is not compacted, since no update may
//! be lost. It is kept short by writing every snapshot anew, and deleting all that lies before them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kraftd_config::{BrokerConfig, broker};
use kraftd_metadata::Image;
use kraftd_protocol::{ShareSnapshotKey, ShareSnapshotValue, ShareUpdateKey, ShareUpdateValue, StoredRecord};
use kraftd_wire::{ApiError, DecodeError, ErrorCode, Instant, LeaderEpoch, Now, Offset, millis};

use super::key::ShareKey;
use super::stored::{Batches, StateBatch};
use crate::runtime::{Entry, Outbox, Record, Round, Shard};

/// The internal topic that holds the state of share partitions.
pub const STATE_TOPIC: &str = "__share_group_state";

/// Four times what the largest window of locks can need. A snapshot of so many still fits the default batch.
const MAX_BATCHES: usize = 40_000;
/// State this old cannot be of a topic that is merely too new for this broker's metadata.
const ORPHAN_AGE_MS: i64 = 3_600_000;

/// Asks for [`ShareShard::rewrite`], and then for the log before that to be deleted.
#[derive(Debug, PartialEq, Eq)]
pub struct Prune;

#[derive(Debug, Clone, Default)]
pub(super) struct State {
    snapshot_epoch: i32,
    /// Set by the group's coordinator. It fences a leader that has read the state before a reset.
    pub state_epoch: i32,
    /// The newest that has read the state. It fences the leaders before.
    pub leader_epoch: LeaderEpoch,
    /// [`Offset::NONE`] until the first leader has chosen it.
    pub start: Offset,
    /// How many records beyond the start are finished, or -1.
    pub finished: i32,
    pub batches: Batches,
    created_ms: i64,
    /// The records since the last snapshot.
    updates: i32,
    /// Whether a leader has reported progress since it was initialised.
    is_used: bool,
}

impl State {
    fn apply(&mut self, update: &ShareUpdateValue) {
        let start = update.start_offset.known().unwrap_or(self.start);
        self.is_used |= start != self.start || !update.state_batches.is_empty();
        self.start = start;
        self.leader_epoch = self.leader_epoch.max(update.leader_epoch);
        self.finished = update.delivery_complete_count;
        update.state_batches.iter().for_each(|batch| self.batches.add(batch.into()));
        self.batches.forget_below(self.start);
        self.updates = self.updates.saturating_add(1);
    }

    fn snapshot(&mut self, key: &ShareKey, now: Now) -> Record {
        self.snapshot_epoch = self.snapshot_epoch.wrapping_add(1);
        self.updates = 0;
        let value = ShareSnapshotValue {
            snapshot_epoch: self.snapshot_epoch,
            state_epoch: self.state_epoch,
            leader_epoch: self.leader_epoch,
            start_offset: self.start,
            delivery_complete_count: self.finished,
            create_timestamp: self.created_ms,
            write_timestamp: now.unix_ms,
            state_batches: self.batches.list(),
            ..Default::default()
        };
        Record::new(&snapshot_key(key), &value, 0)
    }
}

fn snapshot_key(key: &ShareKey) -> ShareSnapshotKey {
    let group_id = key.group.to_string();
    ShareSnapshotKey { group_id, topic_id: key.topic_id, partition: key.partition, ..Default::default() }
}

/// What a leader writes.
pub(super) struct Change {
    pub start: Offset,
    pub finished: i32,
    pub batches: Vec<StateBatch>,
}

pub struct ShareShard {
    states: BTreeMap<ShareKey, State>,
    image: Image,
    updates_per_snapshot: i32,
    prune_interval: Duration,
    next_prune: Instant,
    /// How many records the log has, as of the last rewrite.
    log_records: usize,
    outbox: Outbox<Prune>,
}

impl ShareShard {
    pub fn new(config: &BrokerConfig) -> Self {
        Self {
            states: BTreeMap::new(),
            image: Image::default(),
            updates_per_snapshot: config.get(broker::SHARE_COORDINATOR_SNAPSHOT_UPDATE_RECORDS_PER_SNAPSHOT),
            prune_interval: millis(config.get(broker::SHARE_COORDINATOR_STATE_TOPIC_PRUNE_INTERVAL_MS)),
            next_prune: Instant::NEVER,
            log_records: 0,
            outbox: Outbox::default(),
        }
    }

    /// Writes a snapshot of everything, after which no earlier record is needed.
    pub fn rewrite(&mut self, now: Now) {
        let image = self.image.clone();
        self.delete_if(|key, state| {
            image.topic_by_id(key.topic_id).is_none() && now.unix_ms.saturating_sub(state.created_ms) > ORPHAN_AGE_MS
        });
        self.outbox.records.extend(self.states.iter_mut().map(|(key, state)| state.snapshot(key, now)));
        self.log_records = self.states.len();
    }

    /// Each share partition that has a start, with that and the number of finished records beyond it.
    pub fn progress(&self) -> Vec<(ShareKey, Offset, i32)> {
        let begun = self.states.iter().filter(|(_, state)| state.start.known().is_some());
        begun.map(|(key, state)| (key.clone(), state.start, state.finished.max(0))).collect()
    }

    pub(super) fn initialize(
        &mut self,
        key: &ShareKey,
        state_epoch: i32,
        start: Offset,
        now: Now,
    ) -> Result<(), ApiError> {
        check_signs(key, &[state_epoch])?;
        let old = self.states.get(key);
        old.map_or(Ok(()), |old| check_state_epoch(old, state_epoch))?;
        self.check_exists(key)?;
        // A request that was sent twice must not undo what was consumed after the first.
        let has_chosen_start = |old: &State| start.known().is_none() && old.start.known().is_some();
        if old.is_some_and(|old| old.state_epoch == state_epoch && (old.is_used || has_chosen_start(old))) {
            return Ok(());
        }
        let mut state = State {
            snapshot_epoch: old.map_or(-1, |old| old.snapshot_epoch),
            state_epoch,
            leader_epoch: old.map_or(LeaderEpoch(0), |old| old.leader_epoch),
            start: start.max(Offset::NONE),
            finished: if start.known().is_some() { 0 } else { -1 },
            created_ms: now.unix_ms,
            ..State::default()
        };
        self.write(state.snapshot(key, now));
        self.states.insert(key.clone(), state);
        Ok(())
    }

    /// Gives the state to a leader, and from now on refuses those before it.
    pub(super) fn read(&mut self, key: &ShareKey, leader_epoch: LeaderEpoch, now: Now) -> Result<&State, ApiError> {
        check_signs(key, &[leader_epoch.0])?;
        let state = self.for_leader(key, leader_epoch)?;
        self.check_exists(key)?;
        if state.leader_epoch < leader_epoch {
            let unchanged = Change { start: state.start, finished: state.finished, batches: Vec::new() };
            self.update(key, leader_epoch, unchanged, now);
        }
        self.for_leader(key, leader_epoch)
    }

    pub(super) fn save(
        &mut self,
        key: &ShareKey,
        (state_epoch, leader_epoch): (i32, LeaderEpoch),
        change: Change,
        now: Now,
    ) -> Result<(), ApiError> {
        check_signs(key, &[state_epoch, leader_epoch.0])?;
        let state = self.for_leader(key, leader_epoch)?;
        check_state_epoch(state, state_epoch)?;
        self.check_exists(key)?;
        if state.batches.len() + change.batches.len() > MAX_BATCHES {
            let message = format!("A share partition can have at most {MAX_BATCHES} state batches.");
            return Err(ErrorCode::INVALID_REQUEST.with(message));
        }
        // Writes may overtake each other, and the count belongs to its start.
        let finished = match change.start.cmp(&state.start) {
            std::cmp::Ordering::Less => state.finished,
            std::cmp::Ordering::Equal => state.finished.max(change.finished),
            std::cmp::Ordering::Greater => change.finished,
        };
        let start = state.start.max(change.start);
        self.update(key, leader_epoch, Change { start, finished, ..change }, now);
        Ok(())
    }

    pub(super) fn find(&self, key: &ShareKey) -> Result<Option<&State>, ApiError> {
        check_signs(key, &[])?;
        self.check_exists(key)?;
        Ok(self.states.get(key))
    }

    pub(super) fn delete(&mut self, key: &ShareKey) -> Result<(), ApiError> {
        self.find(key)?;
        if self.states.remove(key).is_some() {
            self.write(Record::tombstone(&snapshot_key(key)));
        }
        Ok(())
    }

    fn update(&mut self, key: &ShareKey, leader_epoch: LeaderEpoch, change: Change, now: Now) {
        let Some(state) = self.states.get_mut(key) else { return };
        let mut batches = Batches::from_iter(change.batches);
        batches.forget_below(change.start);
        let value = ShareUpdateValue {
            snapshot_epoch: state.snapshot_epoch,
            leader_epoch,
            start_offset: change.start,
            delivery_complete_count: change.finished,
            state_batches: batches.list(),
            ..Default::default()
        };
        state.apply(&value);
        let record = if state.updates > self.updates_per_snapshot {
            state.snapshot(key, now)
        } else {
            let ShareSnapshotKey { group_id, topic_id, partition, .. } = snapshot_key(key);
            Record::new(&ShareUpdateKey { group_id, topic_id, partition, ..Default::default() }, &value, 0)
        };
        self.write(record);
    }

    fn delete_if(&mut self, is_doomed: impl Fn(&ShareKey, &State) -> bool) {
        for (key, _) in Vec::from_iter(self.states.extract_if(.., |key, state| is_doomed(key, state))) {
            self.write(Record::tombstone(&snapshot_key(&key)));
        }
    }

    fn write(&mut self, record: Record) {
        self.log_records += 1;
        self.outbox.records.push(record);
    }

    fn for_leader(&self, key: &ShareKey, leader_epoch: LeaderEpoch) -> Result<&State, ApiError> {
        let Some(state) = self.states.get(key) else {
            let message =
                "The group has no state for this partition. It gets one when a member subscribes to the topic.";
            return Err(ErrorCode::INVALID_REQUEST.with(message));
        };
        if leader_epoch < state.leader_epoch {
            let message = format!("The partition's leader epoch is {}, not {leader_epoch}.", state.leader_epoch);
            return Err(ErrorCode::FENCED_LEADER_EPOCH.with(message));
        }
        Ok(state)
    }

    fn check_exists(&self, key: &ShareKey) -> Result<(), ErrorCode> {
        let partition = self.image.topic_by_id(key.topic_id).and_then(|topic| topic.partition(key.partition));
        partition.map(drop).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    fn load(&mut self, record: &Record) -> Result<(), DecodeError> {
        let record_type = record.record_type()?;
        if ![ShareSnapshotKey::TYPE, ShareUpdateKey::TYPE].contains(&record_type) {
            return Ok(());
        }
        // The two keys have the same fields.
        let ShareSnapshotKey { group_id, topic_id, partition, .. } = record.decode_key()?;
        let key = ShareKey { group: group_id.into(), topic_id, partition };
        if record_type == ShareUpdateKey::TYPE {
            // One whose snapshot has been pruned is followed by a newer snapshot.
            if let Some((state, update)) = self.states.get_mut(&key).zip(record.decode_value()?) {
                state.apply(&update);
            }
            return Ok(());
        }
        let old = self.states.remove(&key).unwrap_or_default();
        if let Some(value) = record.decode_value::<ShareSnapshotValue>()? {
            let state = State {
                snapshot_epoch: value.snapshot_epoch,
                state_epoch: value.state_epoch,
                leader_epoch: value.leader_epoch.max(old.leader_epoch),
                start: value.start_offset,
                finished: value.delivery_complete_count,
                batches: value.state_batches.iter().map(StateBatch::from).collect(),
                created_ms: value.create_timestamp,
                updates: 0,
                is_used: old.is_used && old.state_epoch == value.state_epoch,
            };
            self.states.insert(key, state);
        }
        Ok(())
    }
}

fn check_signs(key: &ShareKey, epochs: &[i32]) -> Result<(), ApiError> {
    if key.partition < 0 || epochs.iter().any(|epoch| *epoch < 0) {
        return Err(ErrorCode::INVALID_REQUEST.with("Neither the partition nor an epoch may be negative."));
    }
    Ok(())
}

fn check_state_epoch(state: &State, state_epoch: i32) -> Result<(), ApiError> {
    if state_epoch < state.state_epoch {
        let message = format!("The state has been reset: its epoch is {}, not {state_epoch}.", state.state_epoch);
        return Err(ErrorCode::FENCED_STATE_EPOCH.with(message));
    }
    Ok(())
}

impl Shard for ShareShard {
    const TOPIC: &'static str = STATE_TOPIC;
    type Effect = Prune;

    fn replay(&mut self, entry: Entry, _: Round) -> Result<(), DecodeError> {
        self.log_records += 1;
        match entry {
            Entry::Record(record) => self.load(&record),
            Entry::Transactional { .. } | Entry::Marker { .. } => Ok(()),
        }
    }

    fn activate(&mut self, image: &Image, now: Now) {
        self.image = image.clone();
        self.next_prune = now.instant + self.prune_interval;
    }

    fn update_image(&mut self, image: &Image, _: Now) {
        let old = std::mem::replace(&mut self.image, image.clone());
        let gone = image.topics_changed_since(&old).filter(|change| change.new.is_none());
        let gone = BTreeSet::from_iter(gone.filter_map(|change| Some(change.old?.id)));
        if !gone.is_empty() {
            self.delete_if(|key, _| gone.contains(&key.topic_id));
        }
    }

    /// A rewrite waits until it would halve the log, so it never costs more than the writes before it.
    fn next_deadline(&self) -> Option<Instant> {
        (self.log_records > 2 * self.states.len()).then_some(self.next_prune)
    }

    fn expire(&mut self, now: Now) {
        self.next_prune = now.instant + self.prune_interval;
        self.outbox.effects.push(Prune);
    }

    fn take_outbox(&mut self) -> Outbox<Prune> {
        std::mem::take(&mut self.outbox)
    }
}
