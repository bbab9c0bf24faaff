//! Where a broker keeps its fetch sessions between fetches, and which of them give way when it is full.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::Vacant;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kraftd_wire::{ErrorCode, Instant};
use parking_lot::Mutex;

/// The epoch of a fetch that asks for a new session, and of one that wants none.
const OPENING_EPOCH: i32 = 0;
const FINAL_EPOCH: i32 = -1;
const NO_SESSION: i32 = 0;
/// A session unused for this long gives way to any new one.
const STALE_AFTER: Duration = Duration::from_secs(120);
/// What all sessions together may hold. Beyond it, readers fetch without one.
const CACHE_BYTES: usize = 128 << 20;
const STRIPES: i32 = 32;

/// What a session keeps between fetches.
pub trait Contents: Default {
    /// About how much memory it holds. 0 without partitions.
    fn bytes(&self) -> usize;
}

/// What a fetch says of its session.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    pub id: i32,
    pub epoch: i32,
    /// Whether it names topics by id.
    pub by_id: bool,
    pub is_follower: bool,
}

impl Claim {
    /// Whether it goes on with a session, and names only what has changed.
    pub fn is_incremental(self) -> bool {
        ![OPENING_EPOCH, FINAL_EPOCH].contains(&self.epoch)
    }
}

struct Entry<T> {
    /// `None` while a fetch is using it.
    contents: Option<T>,
    bytes: usize,
    next_epoch: i32,
    by_id: bool,
    is_follower: bool,
    used_at: Instant,
}

impl<T> Entry<T> {
    fn gives_way_to(&self, new: &Self) -> bool {
        new.used_at - self.used_at > STALE_AFTER || new.is_follower && !self.is_follower
    }
}

/// The sessions whose ids leave one remainder by `STRIPES`.
struct Stripe<T> {
    entries: BTreeMap<i32, Entry<T>>,
    rng: fastrand::Rng,
}

/// What is left of a limit that all stripes share.
struct Room(AtomicUsize);

impl Room {
    /// Trades `held` for `wanted`, if there is room for that.
    fn trade(&self, held: usize, wanted: usize) -> bool {
        held == wanted || self.0.fetch_update(Relaxed, Relaxed, |left| (left + held).checked_sub(wanted)).is_ok()
    }

    fn free(&self, held: usize) {
        self.0.fetch_add(held, Relaxed);
    }
}

/// A broker's sessions. A stripe is locked only to take one out and to put it back, and never two at once.
pub struct Cache<T: Contents> {
    stripes: [Mutex<Stripe<T>>; STRIPES as usize],
    sessions: Room,
    bytes: Room,
    /// New sessions take the stripes in turn.
    opened: AtomicUsize,
}

/// A session while one fetch uses it. Dropped without [`Lease::finish`], it ends the session.
pub struct Lease<'a, T: Contents> {
    cache: &'a Cache<T>,
    id: i32,
    pub is_incremental: bool,
    pub contents: T,
}

impl<T: Contents> Cache<T> {
    pub fn new(max_sessions: usize, rng: fastrand::Rng) -> Self {
        Self::with_limits(max_sessions, CACHE_BYTES, rng)
    }

    fn with_limits(sessions: usize, bytes: usize, mut rng: fastrand::Rng) -> Self {
        Self {
            stripes: std::array::from_fn(|_| Mutex::new(Stripe { entries: BTreeMap::new(), rng: rng.fork() })),
            sessions: Room(sessions.into()),
            bytes: Room(bytes.into()),
            opened: AtomicUsize::default(),
        }
    }

    /// Opens, continues or closes a session. `update` moves the request's partitions into it.
    pub fn lease(&self, claim: Claim, now: Instant, update: impl FnOnce(&mut T)) -> Result<Lease<'_, T>, ErrorCode> {
        let is_incremental = claim.is_incremental();
        let mut contents = if is_incremental { self.resume(claim, now)? } else { T::default() };
        update(&mut contents);
        let bytes = contents.bytes();
        let id = if is_incremental && bytes > 0 {
            claim.id
        } else {
            self.close(claim.id);
            let Claim { by_id, is_follower, .. } = claim;
            let entry = Entry { contents: None, bytes, next_epoch: 1, by_id, is_follower, used_at: now };
            if claim.epoch == OPENING_EPOCH && bytes > 0 { self.open(entry) } else { NO_SESSION }
        };
        Ok(Lease { cache: self, id, is_incremental, contents })
    }

    fn stripe(&self, id: i32) -> &Mutex<Stripe<T>> {
        &self.stripes[id.rem_euclid(STRIPES) as usize]
    }

    fn resume(&self, claim: Claim, now: Instant) -> Result<T, ErrorCode> {
        let mut stripe = self.stripe(claim.id).lock();
        let entry = stripe.entries.get_mut(&claim.id).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        if entry.next_epoch != claim.epoch {
            return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        }
        if entry.by_id != claim.by_id {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        let contents = entry.contents.take().ok_or(ErrorCode::INVALID_FETCH_SESSION_EPOCH)?;
        entry.next_epoch = entry.next_epoch.checked_add(1).unwrap_or(1);
        entry.used_at = now;
        Ok(contents)
    }

    fn close(&self, id: i32) {
        if let Some(closed) = (id != NO_SESSION).then(|| self.stripe(id).lock().entries.remove(&id)).flatten() {
            self.sessions.free(1);
            self.bytes.free(closed.bytes);
        }
    }

    /// The new session's id, or 0 if there is no room. A follower's session takes a consumer's place.
    fn open(&self, entry: Entry<T>) -> i32 {
        while !self.reserve(entry.bytes) {
            let Some(oldest) = self.oldest_to_give_way(&entry).filter(|_| entry.bytes <= CACHE_BYTES) else {
                return NO_SESSION;
            };
            self.close(oldest);
        }
        let remainder = (self.opened.fetch_add(1, Relaxed) % self.stripes.len()) as i32;
        let mut stripe = self.stripe(remainder).lock();
        loop {
            let id = stripe.rng.i32(1..i32::MAX / STRIPES) * STRIPES + remainder;
            if let Vacant(place) = stripe.entries.entry(id) {
                place.insert(entry);
                return id;
            }
        }
    }

    fn reserve(&self, bytes: usize) -> bool {
        if !self.sessions.trade(0, 1) {
            return false;
        }
        let fits = self.bytes.trade(0, bytes);
        if !fits {
            self.sessions.free(1);
        }
        fits
    }

    fn oldest_to_give_way(&self, new: &Entry<T>) -> Option<i32> {
        let oldest = |stripe: &Mutex<Stripe<T>>| {
            let entries = &stripe.lock().entries;
            entries.iter().filter(|(_, old)| old.gives_way_to(new)).map(|(id, old)| (old.used_at, *id)).min()
        };
        self.stripes.iter().filter_map(oldest).min().map(|(_, id)| id)
    }
}

impl<T: Contents> Lease<'_, T> {
    /// 0 for a fetch that has no session.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// Keeps the session for the reader's next fetch, unless it has outgrown the cache.
    pub fn finish(mut self) {
        if self.id == NO_SESSION {
            return;
        }
        let mut stripe = self.cache.stripe(self.id).lock();
        let Some(entry) = stripe.entries.get_mut(&self.id) else { return };
        if self.cache.bytes.trade(entry.bytes, self.contents.bytes()) {
            entry.bytes = self.contents.bytes();
            entry.contents = Some(std::mem::take(&mut self.contents));
            self.id = NO_SESSION;
        }
    }
}

impl<T: Contents> Drop for Lease<'_, T> {
    fn drop(&mut self) {
        self.cache.close(self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::at;

    /// So many partitions, of a byte each.
    impl Contents for usize {
        fn bytes(&self) -> usize {
            *self
        }
    }

    fn cache(sessions: usize, bytes: usize) -> Cache<usize> {
        Cache::with_limits(sessions, bytes, fastrand::Rng::with_seed(1))
    }

    fn claim(id: i32, epoch: i32) -> Claim {
        Claim { id, epoch, by_id: true, is_follower: false }
    }

    /// A fetch after which the session has so many `partitions`.
    fn fetch(cache: &Cache<usize>, claim: Claim, partitions: usize, seconds: u64) -> Result<i32, ErrorCode> {
        let lease = cache.lease(claim, at(seconds), |contents| *contents = partitions)?;
        let id = lease.id();
        lease.finish();
        Ok(id)
    }

    #[test]
    fn a_session_takes_its_fetches_in_order_and_of_one_kind() {
        let cache = cache(2, 10);
        let id = fetch(&cache, claim(0, 0), 1, 0).unwrap();
        assert_eq!(fetch(&cache, claim(id, 2), 1, 0), Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH));
        let by_name = Claim { by_id: false, ..claim(id, 1) };
        assert_eq!(fetch(&cache, by_name, 1, 0), Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR));
        let in_use = cache.lease(claim(id, 1), at(0), |contents| assert_eq!(*contents, 1)).unwrap();
        assert_eq!(fetch(&cache, claim(id, 2), 1, 0), Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH));
        in_use.finish();
        assert_eq!(fetch(&cache, claim(id, 2), 1, 0), Ok(id));
    }

    #[test]
    fn a_session_ends_with_a_final_fetch_its_last_partition_or_a_fetch_that_is_dropped() {
        let endings: [fn(&Cache<usize>, i32); 3] = [
            |cache, id| assert_eq!(fetch(cache, claim(id, FINAL_EPOCH), 1, 0), Ok(NO_SESSION)),
            |cache, id| assert_eq!(fetch(cache, claim(id, 1), 0, 0), Ok(NO_SESSION)),
            |cache, id| drop(cache.lease(claim(id, 1), at(0), |_| {})),
        ];
        let cache = cache(1, 1);
        for end in endings {
            let id = fetch(&cache, claim(0, 0), 1, 0).unwrap();
            assert_ne!(id, NO_SESSION);
            end(&cache, id);
            assert_eq!(fetch(&cache, claim(id, 2), 1, 0), Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND));
        }
    }

    #[test]
    fn in_a_full_cache_the_oldest_session_gives_way_to_a_follower_or_once_it_is_stale() {
        let cache = cache(50, CACHE_BYTES);
        let open = |is_follower, seconds| fetch(&cache, Claim { is_follower, ..claim(0, 0) }, 1, seconds).unwrap();
        let ids: Vec<_> = (0..50).map(|seconds| open(false, seconds)).collect();
        assert_eq!(open(false, 60), 0);
        assert_ne!(open(true, 60), 0);
        assert_ne!(open(false, 122), 0);
        assert_eq!(open(false, 122), 0);
        for (age, id) in ids.into_iter().enumerate() {
            let expected = if age < 2 { Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND) } else { Ok(id) };
            assert_eq!(fetch(&cache, claim(id, 1), 1, 122), expected);
        }
    }

    #[test]
    fn a_session_that_outgrows_the_cache_ends_and_leaves_its_room() {
        let cache = cache(2, 10);
        let fetch = |id, epoch, partitions| fetch(&cache, claim(id, epoch), partitions, 0);
        let id = fetch(0, 0, 6).unwrap();
        assert_eq!(fetch(0, 0, 5), Ok(NO_SESSION));
        assert_eq!(fetch(id, 1, 10), Ok(id));
        assert_eq!(fetch(id, 2, 11), Ok(id));
        assert_eq!(fetch(id, 3, 11), Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND));
        assert!([5, 5].map(|partitions| fetch(0, 0, partitions).unwrap()).iter().all(|id| *id != NO_SESSION));
    }
}
