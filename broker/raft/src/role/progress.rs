//! What a leader knows of the replicas that fetch from it.

use std::collections::BTreeMap;
use std::time::Duration;

use kraftd_wire::{Now, Offset, Uuid};

use crate::{ReplicaKey, VoterSet};

/// An observer that has been silent for this long is forgotten.
const OBSERVER_SESSION: Duration = Duration::from_secs(300);
/// Observers beyond this many are served, but not listed.
const MAX_REPLICAS: usize = 10_000;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Progress {
    /// The end of the part of its log that is known to match the leader's.
    pub end_offset: Option<Offset>,
    pub last_fetch: Now,
    /// The last moment at which the leader had nothing that the replica has not fetched since.
    pub caught_up: Option<Now>,
    leader_end_at_last_fetch: Offset,
}

/// By the key with which each fetches, so that nothing needs moving when the voters change.
#[derive(Debug, Default)]
pub(crate) struct Replicas(BTreeMap<ReplicaKey, Progress>);

impl Replicas {
    /// Notes a fetch. `matched` is its offset if the replica's log is a prefix of the leader's.
    pub fn record(&mut self, key: ReplicaKey, is_voter: bool, matched: Option<Offset>, leader_end: Offset, now: Now) {
        let previous = self.0.get(&key).copied();
        if previous.is_none() && self.0.len() >= MAX_REPLICAS {
            if !is_voter {
                return;
            }
            self.0.retain(|other, _| other.id != key.id);
        }
        let caught_up = match (matched, previous) {
            (Some(offset), _) if offset >= leader_end => Some(now),
            (Some(offset), Some(previous)) if offset >= previous.leader_end_at_last_fetch => Some(previous.last_fetch),
            _ => previous.and_then(|previous| previous.caught_up),
        };
        let progress =
            Progress { end_offset: matched, last_fetch: now, caught_up, leader_end_at_last_fetch: leader_end };
        self.0.insert(key, progress);
    }

    /// Of a voter without a directory id, the progress of the disk that fetched last.
    pub fn of(&self, key: ReplicaKey) -> Option<&Progress> {
        let disks = ReplicaKey::any_directory(key.id)..=ReplicaKey { id: key.id, directory_id: Uuid(u128::MAX) };
        let named = self.0.range(disks).filter(|(replica, _)| key.names(**replica));
        named.map(|(_, progress)| progress).max_by_key(|progress| progress.last_fetch.instant)
    }

    pub fn observers<'a>(&'a self, voters: &'a VoterSet) -> impl Iterator<Item = (ReplicaKey, &'a Progress)> {
        self.0.iter().map(|(key, progress)| (*key, progress)).filter(|(key, _)| !voters.contains(*key))
    }

    pub fn forget_silent_observers(&mut self, voters: &VoterSet, now: Now) {
        self.0.retain(|key, progress| {
            voters.contains(*key) || now.instant - progress.last_fetch.instant < OBSERVER_SESSION
        });
    }
}
