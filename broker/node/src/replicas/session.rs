//! Fetch sessions (KIP-227): what a reader has asked for and been told, so that neither side repeats it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker::MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS;
use kraftd_metadata::{Image, Topic};
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::FetchPartition;
use kraftd_wire::{ErrorCode, Instant, Offset, Uuid};
use parking_lot::Mutex;

use super::partition::Partition;
use super::watch::{Ticket, Watch};
use crate::shared::Shared;

/// The epoch of a fetch that asks for a new session, and of one that wants none.
const OPENING_EPOCH: i32 = 0;
const FINAL_EPOCH: i32 = -1;
/// A session unused for this long gives way to any new one.
const STALE_AFTER: Duration = Duration::from_secs(120);
/// What all sessions together may hold. Beyond it, readers fetch without one.
const CACHE_BYTES: usize = 128 << 20;
const SLOT_BYTES: usize = 320;

/// A topic as a fetch names it: by id from version 13.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TopicKey {
    Id(Uuid),
    Name(Arc<str>),
}

impl TopicKey {
    fn new(by_id: bool, id: Uuid, name: &str) -> Self {
        if by_id { Self::Id(id) } else { Self::Name(name.into()) }
    }

    pub fn resolve<'a>(&self, image: &'a Image) -> Option<&'a Topic> {
        match self {
            Self::Id(id) => image.topic_by_id(*id),
            Self::Name(name) => image.topic(name),
        }
    }

    fn slot_bytes(&self) -> usize {
        SLOT_BYTES + if let Self::Name(name) = self { name.len() } else { 0 }
    }
}

pub(super) type SlotKey = (TopicKey, i32);

/// One partition of a session.
pub(super) struct Slot {
    pub wanted: FetchPartition,
    /// Its place in the response. One that got records goes to the back, so that a size limit starves none.
    pub turn: u64,
    pub watched: Option<(Arc<Partition>, Arc<Ticket>)>,
    /// The high watermark, last stable offset and log start that the reader was last told.
    pub told: Option<[Offset; 3]>,
}

/// The partitions of a session, or of one fetch that has none.
#[derive(Default)]
pub(super) struct Interest {
    pub slots: BTreeMap<SlotKey, Slot>,
    /// The slots that the next look must visit.
    pub due: BTreeSet<SlotKey>,
    pub watch: Arc<Watch>,
    turns: u64,
    bytes: usize,
}

impl Interest {
    pub fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    fn update(&mut self, request: &mut FetchRequest, by_id: bool) {
        for topic in std::mem::take(&mut request.topics) {
            let topic_key = TopicKey::new(by_id, topic.topic_id, &topic.topic);
            for mut wanted in topic.partitions {
                wanted.unknown_tags = Vec::new();
                let key = (topic_key.clone(), wanted.partition);
                if let Some(slot) = self.slots.get_mut(&key) {
                    slot.wanted = wanted;
                } else {
                    let turn = self.next_turn();
                    self.slots.insert(key.clone(), Slot { wanted, turn, watched: None, told: None });
                    self.bytes += topic_key.slot_bytes();
                }
                self.due.insert(key);
            }
        }
    }

    fn forget(&mut self, request: &FetchRequest, by_id: bool) {
        for topic in &request.forgotten_topics_data {
            let topic_key = TopicKey::new(by_id, topic.topic_id, &topic.topic);
            for &index in &topic.partitions {
                let key = (topic_key.clone(), index);
                self.due.remove(&key);
                if self.slots.remove(&key).is_some() {
                    self.bytes -= topic_key.slot_bytes();
                }
            }
        }
    }
}

struct Entry {
    /// `None` while a fetch is using it.
    interest: Option<Interest>,
    bytes: usize,
    next_epoch: i32,
    by_id: bool,
    is_follower: bool,
    used_at: Instant,
}

struct Entries {
    by_id: BTreeMap<i32, Entry>,
    bytes: usize,
    rng: fastrand::Rng,
}

impl Entries {
    fn remove(&mut self, id: i32) -> Option<Entry> {
        self.by_id.remove(&id).inspect(|entry| self.bytes -= entry.bytes)
    }
}

/// A broker's sessions. The lock is held only to take one out and to put it back.
pub(super) struct Cache {
    entries: Mutex<Entries>,
    max_sessions: usize,
}

/// A session while one fetch uses it. Dropped without [`Lease::finish`], it ends the session.
pub(super) struct Lease<'a> {
    cache: &'a Cache,
    /// 0 for a fetch that has no session.
    pub id: i32,
    pub is_incremental: bool,
    pub interest: Interest,
}

impl Cache {
    pub fn new(shared: &Shared) -> Self {
        let max_sessions =
            shared.config.settings.get(MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS).try_into().unwrap_or(0);
        Self { entries: Mutex::new(Entries { by_id: BTreeMap::new(), bytes: 0, rng: shared.rng() }), max_sessions }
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
                Entry { interest: None, bytes: interest.bytes, next_epoch: 1, by_id, is_follower, used_at: now };
            if wants_session { self.open(entry) } else { 0 }
        };
        Ok(Lease { cache: self, id, is_incremental, interest })
    }

    fn resume(&self, request: &FetchRequest, by_id: bool, now: Instant) -> Result<Interest, ErrorCode> {
        let mut entries = self.entries.lock();
        let entry = entries.by_id.get_mut(&request.session_id).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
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
        if id != 0 {
            let closed = self.entries.lock().remove(id);
            drop(closed);
        }
        0
    }

    /// The new session's id, or 0 if there is no room. A follower's session takes a consumer's place.
    fn open(&self, entry: Entry) -> i32 {
        let mut entries = self.entries.lock();
        while entries.by_id.len() >= self.max_sessions || entries.bytes + entry.bytes > CACHE_BYTES {
            let gives_way =
                |old: &Entry| entry.used_at - old.used_at > STALE_AFTER || entry.is_follower && !old.is_follower;
            let oldest = entries.by_id.iter().filter(|(_, old)| gives_way(old)).min_by_key(|(_, old)| old.used_at);
            let Some((&id, _)) = oldest.filter(|_| entry.bytes <= CACHE_BYTES) else { return 0 };
            entries.remove(id);
        }
        loop {
            let id = entries.rng.i32(1..);
            if !entries.by_id.contains_key(&id) {
                entries.bytes += entry.bytes;
                entries.by_id.insert(id, entry);
                return id;
            }
        }
    }
}

impl Lease<'_> {
    /// Keeps the session for the reader's next fetch, unless it has outgrown the cache.
    pub fn finish(mut self) {
        if self.id == 0 {
            return;
        }
        let entries = &mut *self.cache.entries.lock();
        let Some(entry) = entries.by_id.get_mut(&self.id) else { return };
        let bytes = entries.bytes - entry.bytes + self.interest.bytes;
        if bytes <= CACHE_BYTES {
            (entries.bytes, entry.bytes) = (bytes, self.interest.bytes);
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
