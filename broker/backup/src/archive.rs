//! A backup in its store, to read: its states, the restore point for a time, and its packs.

use std::future::ready;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use kraftd_remote::store::{Store, StoreError};

use crate::format::pack::{self, Entry};
use crate::format::{History, PACKS, PackId, STATES, Stamp, State, Stored, state_key, state_number};
use crate::{Error, Time};

const ATTEMPTS: usize = 4;
const MAX_STATE_BYTES: u64 = 128 << 20;
/// A pack is larger than its usual size only by one response.
const MAX_PACK_BYTES: u64 = 256 << 20;
/// The first request for a pack. It holds most indexes, and the whole of a quiet cluster's packs.
const FIRST_READ_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct Archive {
    pub(crate) store: Arc<dyn Store>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Listed {
    pub id: PackId,
    pub size: u64,
}

impl Archive {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store }
    }

    pub fn url(&self) -> String {
        self.store.url()
    }

    /// What the newest sound state says of the backup as a whole.
    pub async fn history(&self) -> Result<History, Error> {
        let mut first_loss = None;
        for number in self.state_numbers().await?.into_iter().rev() {
            match self.stored(number).await {
                Ok(stored) => return Ok(stored.history),
                Err(error) if error.is_loss() => {
                    tracing::warn!("{error}");
                    first_loss.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        Err(first_loss.unwrap_or_else(|| self.no_backup()))
    }

    pub(crate) fn no_backup(&self) -> Error {
        Error::Refused(format!("There is no backup at {}. Check the URL.", self.url()))
    }

    /// The restore point for a time, or the latest. A time gives the same point however long the backup goes on.
    pub async fn point(&self, time_ms: Option<i64>) -> Result<State, Error> {
        let history = match time_ms {
            Some(_) => self.history().await?,
            // A damaged newest state must not make an older point pass for the latest.
            None => self.stored(self.state_numbers().await?.pop().ok_or_else(|| self.no_backup())?).await?.history,
        };
        let Some((earliest, latest)) = history.earliest.zip(history.latest) else {
            return Err(Error::Refused(format!("The backup at {} has no restore point yet.", self.url())));
        };
        let time_ms = time_ms.unwrap_or(latest.time_ms);
        let found = if time_ms <= latest.time_ms { self.search(earliest, latest, time_ms).await? } else { None };
        let stamp = found.ok_or_else(|| {
            Error::Refused(format!(
                "There is no restore point for {}. Give a time from {} to {}.",
                Time(time_ms),
                Time(earliest.time_ms),
                Time(latest.time_ms)
            ))
        })?;
        self.state(stamp.number).await
    }

    /// The newest point that has nothing from after `time_ms`, or whose very time that is.
    pub(crate) async fn search(&self, earliest: Stamp, latest: Stamp, time_ms: i64) -> Result<Option<Stamp>, Error> {
        let fits = |stamp: &Stamp| stamp.closed_ms <= time_ms || stamp.time_ms == time_ms;
        if fits(&latest) || !fits(&earliest) {
            return Ok(Some(latest).filter(fits));
        }
        let mut found = earliest;
        let mut between = earliest.number + 1..latest.number;
        while !between.is_empty() {
            let probed = self.probe(between.clone()).await?;
            match probed.latest.filter(fits) {
                Some(stamp) => {
                    found = stamp;
                    between.start = probed.number + 1;
                }
                None => between.end = probed.number,
            }
        }
        Ok(Some(found))
    }

    /// A state from the middle of `numbers`. One that is lost stops a search only if nothing else can decide it.
    async fn probe(&self, numbers: std::ops::Range<u64>) -> Result<History, Error> {
        let middle = numbers.start.midpoint(numbers.end - 1);
        let error = match self.stored(middle).await {
            Err(error) if error.is_loss() => error,
            outcome => return Ok(outcome?.history),
        };
        for other in [middle + 1, middle - 1, numbers.start, numbers.end - 1] {
            if numbers.contains(&other) {
                match self.stored(other).await {
                    Err(error) if error.is_loss() => {}
                    outcome => return Ok(outcome?.history),
                }
            }
        }
        Err(error)
    }

    pub(crate) async fn state(&self, number: u64) -> Result<State, Error> {
        let stored = self.stored(number).await?;
        let Some(base) = stored.base else { return stored.resolve(None) };
        stored.resolve(Some(&self.stored(base).await?.resolve(None)?))
    }

    pub(crate) async fn stored(&self, number: u64) -> Result<Stored, Error> {
        let key = state_key(number);
        retry(async || {
            let object = self.store.get(&key, MAX_STATE_BYTES).await?;
            let stored = Stored::decode(number, &object);
            if stored.is_err() {
                self.check_ends_at(&key, object.len() as u64).await?;
            }
            stored
        })
        .await
    }

    /// An answer that is cut short must not pass for a damaged object, which a run would give up.
    async fn check_ends_at(&self, key: &str, end: u64) -> Result<(), StoreError> {
        match self.store.size(key).await? {
            size if size > end => {
                Err(StoreError::Failed(format!("{key} has {size} bytes, and the store's answer ends at {end}")))
            }
            _ => Ok(()),
        }
    }

    /// Oldest first.
    pub(crate) async fn state_numbers(&self) -> Result<Vec<u64>, Error> {
        let list = || self.store.list(STATES).try_filter_map(|object| ready(Ok(state_number(&object.key))));
        let mut numbers: Vec<u64> = retry(async || Ok(list().try_collect().await?)).await?;
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Oldest first.
    pub(crate) async fn packs(&self) -> Result<Vec<Listed>, Error> {
        let listed = |key: &str, size| PackId::from_key(key).map(|id| Listed { id, size });
        let list = || self.store.list(PACKS).try_filter_map(|object| ready(Ok(listed(&object.key, object.size))));
        let mut packs: Vec<Listed> = retry(async || Ok(list().try_collect().await?)).await?;
        packs.sort_unstable_by_key(|pack| pack.id);
        Ok(packs)
    }

    pub(crate) async fn index(&self, pack: Listed) -> Result<Vec<Entry>, Error> {
        retry(async || pack::decode_index(pack.id, &self.first_bytes(pack).await?)).await
    }

    /// The chunks that `is_wanted` picks, checked. A sweep may replace the pack meanwhile, so a retry reads its index anew.
    pub(crate) async fn chunks(
        &self,
        pack: Listed,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<(Entry, Bytes)>, Error> {
        retry(async || {
            let first_bytes = self.first_bytes(pack).await?;
            let mut entries = pack::decode_index(pack.id, &first_bytes)?;
            entries.retain(&is_wanted);
            let Some((first, last)) = entries.first().zip(entries.last()) else { return Ok(Vec::new()) };
            let range = first.bytes.start..last.bytes.end;
            let (part, position) = match range.end {
                end if end <= first_bytes.len() as u64 => (first_bytes, 0),
                end if end > MAX_PACK_BYTES => return Err(Error::damaged(&pack.id.key(), "it is too large")),
                _ => (self.part(pack, range.clone()).await?, range.start),
            };
            entries.into_iter().map(|entry| Ok((entry.clone(), entry.batches(pack.id, &part, position)?))).collect()
        })
        .await
    }

    async fn first_bytes(&self, pack: Listed) -> Result<Bytes, Error> {
        let first_bytes = self.part(pack, 0..FIRST_READ_BYTES).await?;
        match pack::index_end(pack.id, &first_bytes)? {
            end if end <= first_bytes.len() => Ok(first_bytes),
            end => self.part(pack, 0..MAX_PACK_BYTES.min(end as u64)).await,
        }
    }

    /// A store refuses a range that begins beyond the object, which would pass for a fault of the store.
    async fn part(&self, pack: Listed, range: std::ops::Range<u64>) -> Result<Bytes, Error> {
        if range.start >= pack.size {
            return Err(Error::damaged(&pack.id.key(), "it is cut short"));
        }
        let key = pack.id.key();
        let range = range.start..range.end.min(pack.size);
        let part = self.store.get_range(&key, range.clone()).await?;
        let end = range.start + part.len() as u64;
        if end < range.end {
            self.check_ends_at(&key, end).await?;
        }
        Ok(part)
    }
}

/// A store may fail, or give less than was asked, and then answer well. It has its own pauses between requests.
async fn retry<T>(attempt: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    for _ in 1..ATTEMPTS {
        if let Ok(value) = attempt().await {
            return Ok(value);
        }
    }
    attempt().await
}
