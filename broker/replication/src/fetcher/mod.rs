//! The asking side of a fetch session: which partitions a broker fetches from one leader, and which sit out.

mod backoff;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use backoff::Backoff;
pub use backoff::Pause;
use kraftd_wire::{ErrorCode, Instant, LeaderEpoch, Offset, Uuid};

use crate::facts::PartitionKey;
use crate::follower::Position;

/// How long a new partition waits for the fetch in flight. After that it is taken to be parked, and is abandoned.
const PATIENCE: Duration = Duration::from_millis(15);
/// After a response of this size the next fetch will not be parked, however long it takes.
const CATCHING_UP_BYTES: usize = 512 << 10;
/// How long a partition sits out for a flush.
const FLUSH_POLL: Duration = Duration::from_millis(4);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Session {
    /// The next request names every partition, and ends the session that it `replaces`, unless that is 0.
    Opening { replaces: i32 },
    /// The leader remembers the partitions, and a request names only those that have changed.
    Open { id: i32, epoch: i32 },
}

/// Whether a partition can be fetched.
pub enum Readiness<W> {
    /// From there, with this entry in the request.
    At(Position, W),
    /// A fetch vouches for all below its offset, so there is none while that must still be synced.
    Unflushed,
    /// It no longer follows in that epoch, and a new order is on its way.
    Gone,
}

/// What to do next.
#[derive(Debug, PartialEq, Eq)]
pub enum Next<W> {
    Fetch(Request<W>),
    /// Until then, or until an order comes.
    Idle {
        until: Instant,
    },
}

/// A fetch, with its partitions by topic.
#[derive(Debug, PartialEq, Eq)]
pub struct Request<W> {
    pub session_id: i32,
    /// 0 in a request that names every partition.
    pub session_epoch: i32,
    pub wanted: BTreeMap<Uuid, Vec<W>>,
    pub forgotten: BTreeMap<Uuid, Vec<i32>>,
    /// The leader may park it until then at most, which is when a partition that sits out returns.
    pub answer_by: Instant,
}

/// When a fetch in flight is abandoned for the sake of a new partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Patience {
    /// From the moment at which the partition comes. `None` if the fetch will not be parked, and gets all its time.
    pub after_order: Option<Duration>,
    /// From the moment at which the fetch is sent.
    pub at_least: Duration,
}

/// What to do with one partition of a response.
#[derive(Debug, PartialEq, Eq)]
pub enum Reaction<P> {
    /// Nobody asked for it.
    Ignore,
    Take(P, Position),
    /// Ask the leader where its log starts and ends.
    FindRange(P, Position),
    /// Go on after the records that the leader has only in tiered storage.
    Leap(P, Position),
    Fail(P, ErrorCode),
}

struct Followed<P> {
    partition: P,
    /// Of its latest fetch.
    position: Position,
    backoff: Backoff,
}

/// The partitions that follow one leader. `P` is the caller's handle on one.
pub struct Fetcher<P> {
    followed: BTreeMap<PartitionKey, Followed<P>>,
    /// The followed partitions that sit out, and until when.
    resting: BTreeMap<PartitionKey, Instant>,
    session: Session,
    /// What the leader's session holds.
    in_session: BTreeSet<PartitionKey>,
    /// The partitions whose entry there is out of date.
    outdated: BTreeSet<PartitionKey>,
    /// What the last response brought for partitions that are fetched again at once.
    received_bytes: usize,
    /// How long a fetch is safe from being abandoned. It doubles each time that one is, since a steady stream of new
    /// partitions would otherwise starve all the others whenever connecting and fetching take longer than [`PATIENCE`].
    grace: Duration,
    backoff: Backoff,
    longest_backoff: Duration,
}

impl<P: Clone> Fetcher<P> {
    pub fn new(longest_backoff: Duration) -> Self {
        Self {
            followed: BTreeMap::new(),
            resting: BTreeMap::new(),
            session: Session::Opening { replaces: 0 },
            in_session: BTreeSet::new(),
            outdated: BTreeSet::new(),
            received_bytes: 0,
            grace: Duration::ZERO,
            backoff: Backoff::default(),
            longest_backoff,
        }
    }

    pub fn follows_nothing(&self) -> bool {
        self.followed.is_empty()
    }

    /// Follows the partition in that epoch, from wherever its log now ends, or with `None` no longer.
    pub fn on_order(&mut self, key: PartitionKey, order: Option<(P, LeaderEpoch)>) {
        self.followed.remove(&key);
        self.resting.remove(&key);
        self.outdated.insert(key);
        if let Some((partition, epoch)) = order {
            let position = Position { epoch, offset: Offset::NONE, last_epoch: LeaderEpoch::NONE };
            self.followed.insert(key, Followed { partition, position, backoff: Backoff::default() });
        }
    }

    /// `ask` is called for each partition of which the leader must hear.
    pub fn poll<W>(&mut self, now: Instant, mut ask: impl FnMut(&P, LeaderEpoch) -> Readiness<W>) -> Next<W> {
        self.outdated.extend(self.resting.extract_if(.., |_, until| *until <= now).map(|(key, _)| key));
        if let Session::Opening { .. } = self.session {
            self.in_session.clear();
            self.outdated = self.followed.keys().copied().collect();
        }
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        let mut forgotten = BTreeMap::<_, Vec<_>>::new();
        for key @ (topic, index) in std::mem::take(&mut self.outdated) {
            if let Some(entry) = self.entry_for(key, now, &mut ask) {
                self.in_session.insert(key);
                wanted.entry(topic).or_default().push(entry);
            } else if self.in_session.remove(&key) {
                forgotten.entry(topic).or_default().push(index);
            }
        }
        let next_return = self.resting.values().copied().min().unwrap_or(Instant::NEVER);
        if self.in_session.is_empty() {
            self.reopen();
            return Next::Idle { until: next_return };
        }
        let (session_id, session_epoch) = match self.session {
            Session::Opening { replaces } => (replaces, 0),
            Session::Open { id, epoch } => (id, epoch),
        };
        Next::Fetch(Request { session_id, session_epoch, wanted, forgotten, answer_by: next_return })
    }

    fn entry_for<W>(
        &mut self,
        key: PartitionKey,
        now: Instant,
        ask: impl FnOnce(&P, LeaderEpoch) -> Readiness<W>,
    ) -> Option<W> {
        let followed = self.followed.get_mut(&key).filter(|_| !self.resting.contains_key(&key))?;
        match ask(&followed.partition, followed.position.epoch) {
            Readiness::At(position, entry) => {
                followed.position = position;
                Some(entry)
            }
            Readiness::Unflushed => {
                self.resting.insert(key, now + FLUSH_POLL);
                None
            }
            Readiness::Gone => None,
        }
    }

    fn reopen(&mut self) {
        if let Session::Open { id, .. } = self.session {
            self.session = Session::Opening { replaces: id };
        }
    }

    pub fn patience(&self) -> Patience {
        Patience { after_order: (self.received_bytes < CATCHING_UP_BYTES).then_some(PATIENCE), at_least: self.grace }
    }

    pub fn on_abandoned(&mut self) {
        self.grace = self.grace.max(PATIENCE).saturating_mul(2);
        self.reopen();
    }

    /// The fetch has failed as a whole. A new order ends the pause.
    pub fn on_failure(&mut self) -> Pause {
        self.grace = Duration::ZERO;
        self.reopen();
        self.backoff.lengthen(self.longest_backoff)
    }

    /// A response has come, which grants no session if `session_id` is 0. Its partitions follow.
    pub fn on_response(&mut self, session_id: i32) {
        self.grace = Duration::ZERO;
        self.backoff = Backoff::default();
        self.received_bytes = 0;
        self.session = match self.session {
            _ if session_id == 0 => Session::Opening { replaces: 0 },
            Session::Opening { .. } => Session::Open { id: session_id, epoch: 1 },
            Session::Open { epoch, .. } => Session::Open { id: session_id, epoch: epoch.checked_add(1).unwrap_or(1) },
        };
    }

    pub fn on_partition(&mut self, key: PartitionKey, error: ErrorCode) -> Reaction<P> {
        let Some(followed) = self.followed.get(&key).filter(|_| self.in_session.contains(&key)) else {
            return Reaction::Ignore;
        };
        self.outdated.insert(key);
        let partition = followed.partition.clone();
        match error {
            ErrorCode::NONE => Reaction::Take(partition, followed.position),
            ErrorCode::OFFSET_OUT_OF_RANGE => Reaction::FindRange(partition, followed.position),
            ErrorCode::OFFSET_MOVED_TO_TIERED_STORAGE => Reaction::Leap(partition, followed.position),
            error => Reaction::Fail(partition, error),
        }
    }

    /// The partition has taken an answer of `bytes`. If a throttle holds it back, it sits out, and so does not keep the
    /// next fetch from being parked.
    pub fn on_taken(&mut self, key: PartitionKey, bytes: usize, held_until: Option<Instant>) {
        if let Some(followed) = self.followed.get_mut(&key) {
            followed.backoff = Backoff::default();
        }
        match held_until {
            Some(until) => _ = self.resting.insert(key, until),
            None => self.received_bytes += bytes,
        }
    }

    /// The leader has refused the partition, or its log has refused the answer. It sits out, and the others go on.
    pub fn on_partition_failure(&mut self, key: PartitionKey, now: Instant) -> Option<Pause> {
        let pause = self.followed.get_mut(&key)?.backoff.lengthen(self.longest_backoff);
        self.resting.insert(key, now + pause.length);
        Some(pause)
    }
}
