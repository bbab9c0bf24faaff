//! Where a broker keeps its fetch sessions between fetches, and which of them give way when it is full.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::Vacant;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kraftd_config::broker::MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS;
use kraftd_protocol::FetchRequest;
use kraftd_wire::{ErrorCode, Instant};
use parking_lot::Mutex;

use super::session::Interest;
use crate::shared::Shared;

/// The epoch of a fetch that asks for a new session, and of one that wants none.
const OPENING_EPOCH: i32 = 0;
const FINAL_EPOCH: i32 = -1;
/// A session unused for this long gives way to any new one.
const STALE_AFTER: Duration = Duration::from_secs(120);
/// What all sessions together may hold. Beyond it, readers fetch without one.
const CACHE_BYTES: usize = 128 << 20;
const STRIPES: i32 = 32;

struct Entry {
    /// `None` while a fetch is using it.
    interest: Option<Interest>,
    bytes: usize,
    next_epoch: i32,
    by_id: bool,
    is_follower: bool,
    used_at: Instant,
}

impl Entry {
    fn gives_way_to(&self, new: &Self) -> bool {
        new.used_at - self.used_at > STALE_AFTER || new.is_follower && !self.is_follower
    }
}

/// The sessions whose ids leave one remainder by `STRIPES`.
struct Stripe {
    entries: BTreeMap<i32, Entry>,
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
pub(crate) struct Cache {
    stripes: [Mutex<Stripe>; STRIPES as usize],
    sessions: Room,
    bytes: Room,
    /// New sessions take the stripes in turn.
    opened: AtomicUsize,
}

/// A session while one fetch uses it. Dropped without [`Lease::finish`], it ends the session.
pub(crate) struct Lease<'a> {
    cache: &'a Cache,
    /// 0 for a fetch that has no session.
    pub id: i32,
    pub is_incremental: bool,
    pub interest: Interest,
}

impl Cache {
    pub fn new(shared: &Shared) -> Self {
        let max_sessions = shared.config.settings.get(MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS);
        Self::with_limits(max_sessions.try_into().unwrap_or(0), CACHE_BYTES, shared.rng())
    }

    fn with_limits(sessions: usize, bytes: usize, mut rng: fastrand::Rng) -> Self {
        Self {
            stripes: std::array::from_fn(|_| Mutex::new(Stripe { entries: BTreeMap::new(), rng: rng.fork() })),
            sessions: Room(sessions.into()),
            bytes: Room(bytes.into()),
            opened: AtomicUsize::default(),
        }
    }

    /// Opens, continues or closes a session, and moves the request's partitions into it.
    pub fn lease(
        &self,
        request: &mut FetchRequest,
        by_id: bool,
        is_follower: bool,
        now: Instant,
    ) -> Result<Lease<'_>, ErrorCode> {
        let is_incremental = ![OPENING_EPOCH, FINAL_EPOCH].contains(&request.session_epoch);
        let mut interest = if is_incremental { self.resume(request, by_id, now)? } else { Interest::default() };
        interest.update(request, by_id);
        let id = if is_incremental {
            interest.forget(request, by_id);
            if interest.slots.is_empty() { self.close(request.session_id) } else { request.session_id }
        } else {
            self.close(request.session_id);
            let wants_session = request.session_epoch == OPENING_EPOCH && !interest.slots.is_empty();
            let entry =
                Entry { interest: None, bytes: interest.bytes(), next_epoch: 1, by_id, is_follower, used_at: now };
            if wants_session { self.open(entry) } else { 0 }
        };
        Ok(Lease { cache: self, id, is_incremental, interest })
    }

    fn stripe(&self, id: i32) -> &Mutex<Stripe> {
        &self.stripes[id.rem_euclid(STRIPES) as usize]
    }

    fn resume(&self, request: &FetchRequest, by_id: bool, now: Instant) -> Result<Interest, ErrorCode> {
        let mut stripe = self.stripe(request.session_id).lock();
        let entry = stripe.entries.get_mut(&request.session_id).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        if entry.next_epoch != request.session_epoch {
            return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        }
        if entry.by_id != by_id {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        let interest = entry.interest.take().ok_or(ErrorCode::INVALID_FETCH_SESSION_EPOCH)?;
        (entry.next_epoch, entry.used_at) = (entry.next_epoch.checked_add(1).unwrap_or(1), now);
        Ok(interest)
    }

    /// Gives the id that says so.
    fn close(&self, id: i32) -> i32 {
        if let Some(closed) = (id != 0).then(|| self.stripe(id).lock().entries.remove(&id)).flatten() {
            self.sessions.free(1);
            self.bytes.free(closed.bytes);
        }
        0
    }

    /// The new session's id, or 0 if there is no room. A follower's session takes a consumer's place.
    fn open(&self, entry: Entry) -> i32 {
        while !self.reserve(entry.bytes) {
            let Some(oldest) = self.oldest_to_give_way(&entry).filter(|_| entry.bytes <= CACHE_BYTES) else { return 0 };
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

    fn oldest_to_give_way(&self, new: &Entry) -> Option<i32> {
        let oldest = |stripe: &Mutex<Stripe>| {
            let entries = &stripe.lock().entries;
            entries.iter().filter(|(_, old)| old.gives_way_to(new)).map(|(id, old)| (old.used_at, *id)).min()
        };
        self.stripes.iter().filter_map(oldest).min().map(|(_, id)| id)
    }
}

impl Lease<'_> {
    /// Keeps the session for the reader's next fetch, unless it has outgrown the cache.
    pub fn finish(mut self) {
        if self.id == 0 {
            return;
        }
        let mut stripe = self.cache.stripe(self.id).lock();
        let Some(entry) = stripe.entries.get_mut(&self.id) else { return };
        if self.cache.bytes.trade(entry.bytes, self.interest.bytes()) {
            entry.bytes = self.interest.bytes();
            entry.interest = Some(std::mem::take(&mut self.interest));
            self.id = 0;
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.cache.close(self.id);
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic};

    use super::*;

    fn request(session_id: i32, session_epoch: i32, partitions: Range<i32>) -> FetchRequest {
        let partitions = partitions.map(|partition| FetchPartition { partition, ..Default::default() }).collect();
        let topics = vec![FetchTopic { partitions, ..Default::default() }];
        FetchRequest { session_id, session_epoch, topics, ..Default::default() }
    }

    fn fetch(cache: &Cache, mut request: FetchRequest, is_follower: bool, seconds: u64) -> Result<i32, ErrorCode> {
        let lease = cache.lease(&mut request, true, is_follower, Instant::ZERO + Duration::from_secs(seconds))?;
        let id = lease.id;
        lease.finish();
        Ok(id)
    }

    #[test]
    fn in_a_full_cache_the_oldest_session_gives_way_to_a_follower_or_once_it_is_stale() {
        let cache = Cache::with_limits(50, CACHE_BYTES, fastrand::Rng::with_seed(1));
        let open = |is_follower, seconds| fetch(&cache, request(0, 0, 0..1), is_follower, seconds).unwrap();
        let ids: Vec<_> = (0..50).map(|seconds| open(false, seconds)).collect();
        assert_eq!(open(false, 60), 0);
        assert_ne!(open(true, 60), 0);
        assert_ne!(open(false, 122), 0);
        assert_eq!(open(false, 122), 0);
        for (age, id) in ids.into_iter().enumerate() {
            let expected = if age < 2 { Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND) } else { Ok(id) };
            assert_eq!(fetch(&cache, request(id, 1, 0..0), false, 122), expected);
        }
    }

    #[test]
    fn a_session_that_outgrows_the_cache_ends_and_leaves_its_room() {
        let mut ten = Interest::default();
        ten.update(&mut request(0, 0, 0..10), true);
        let cache = Cache::with_limits(2, ten.bytes(), fastrand::Rng::with_seed(1));
        let fetch = |id, epoch, partitions| fetch(&cache, request(id, epoch, partitions), false, 0);
        let id = fetch(0, 0, 0..6).unwrap();
        assert_eq!(fetch(0, 0, 0..5), Ok(0));
        assert_eq!(fetch(id, 1, 0..10), Ok(id));
        assert_eq!(fetch(id, 2, 0..11), Ok(id));
        assert_eq!(fetch(id, 3, 0..0), Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND));
        assert!([0..5, 0..5].map(|partitions| fetch(0, 0, partitions).unwrap()).iter().all(|id| *id != 0));
    }
}
