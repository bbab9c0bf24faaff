//! Copies of segments in a store, as the objects of Aiven's plug-in for Apache Kafka. Each reads what the other wrote.
//!
//! Compression and encryption run inside the calls, so await them on threads that may be kept busy.

mod cache;
mod chance;
mod chunks;
mod custom;
mod error;
mod format;
mod indexes;
mod keyring;
mod manifest;
pub(crate) mod names;
mod read;
mod sweep;
#[cfg(test)]
mod tests;
mod transform;
mod write;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use kraftd_wire::{Offset, Uuid};
use parking_lot::Mutex;

use crate::segment::{RemoteSegment, SegmentId};
use crate::store::{Store, StoreError};
use cache::Cache;
use chance::Chance;
pub use custom::CustomField;
pub use error::ArchiveError;
pub use format::{Compression, Format};
pub use indexes::{IndexKind, Indexes};
pub use keyring::Keyring;
use read::OpenCopy;
pub use sweep::StoredCopies;

const MANIFEST_CACHE_BYTES: usize = 32 << 20;

/// The copies under one prefix of a store. It writes and deletes nowhere else.
pub struct Archive {
    store: Arc<dyn Store>,
    format: Format,
    chance: Chance,
    manifests: Mutex<Cache<SegmentId, Arc<OpenCopy>>>,
    /// Decoded, by their number.
    chunks: Mutex<Cache<(SegmentId, u64), Bytes>>,
}

impl Archive {
    /// Keys are drawn from `random`, so on a real host nobody may be able to predict it.
    pub fn new(store: Arc<dyn Store>, format: Format, random: Arc<dyn Fn() -> u64 + Send + Sync>) -> Self {
        let manifests = Mutex::new(Cache::new(MANIFEST_CACHE_BYTES, format.cached_manifests));
        let chunks = Mutex::new(Cache::new(format.chunk_cache_bytes, usize::MAX));
        Self { store, format, chance: Chance(random), manifests, chunks }
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    pub fn prefix(&self) -> &str {
        &self.format.prefix
    }

    /// Returns once the copy is known to be whole, with its custom metadata. After an error some objects may be there.
    pub async fn upload(
        &self,
        segment: &RemoteSegment,
        log: BoxStream<'static, Result<Bytes, StoreError>>,
        indexes: Indexes,
    ) -> Result<Option<Bytes>, ArchiveError> {
        write::upload(self.store(), &self.format, &self.chance, segment, log, indexes).await
    }

    /// `None` only for the aborted transactions of a copy that has no such index. It is not cached here.
    pub async fn index(&self, segment: &RemoteSegment, kind: IndexKind) -> Result<Option<Bytes>, ArchiveError> {
        let copy = self.open(segment).await?;
        copy.index(self.store(), kind).await.inspect_err(|error| self.distrust(segment, error))
    }

    /// Exactly these bytes of the segment's file.
    pub async fn read(&self, segment: &RemoteSegment, range: Range<u64>) -> Result<Bytes, ArchiveError> {
        if range.start > range.end || range.end > segment.size {
            let cause = format!("it has {} bytes, and not those at {range:?}", segment.size);
            return Err(ArchiveError::damaged(&names::copy(&segment.id, segment.start), cause));
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let copy = self.open(segment).await?;
        let bytes = match copy.is_plain() {
            true => copy.stored_bytes(self.store(), range).await,
            false => self.decode(&segment.id, &copy, range).await,
        };
        bytes.inspect_err(|error| self.distrust(segment, error))
    }

    /// Drops what is cached of a segment.
    pub fn forget(&self, segment: &RemoteSegment) {
        self.forget_copy(&segment.id);
    }

    pub async fn delete(&self, segment: &RemoteSegment) -> Result<(), ArchiveError> {
        self.delete_copy(&segment.id, segment.start).await
    }

    /// It is no error if some objects, or all, are not there.
    pub async fn delete_copy(&self, id: &SegmentId, start: Offset) -> Result<(), ArchiveError> {
        self.forget_copy(id);
        Ok(sweep::delete_copy(self.store(), self.prefix(), id, start).await?)
    }

    pub async fn copies(&self, name: &str, topic_id: Uuid, partition: i32) -> Result<StoredCopies, ArchiveError> {
        Ok(sweep::copies(self.store(), self.prefix(), name, topic_id, partition).await?)
    }

    async fn open(&self, segment: &RemoteSegment) -> Result<Arc<OpenCopy>, ArchiveError> {
        let cached = self.manifests.lock().get(&segment.id);
        if let Some(copy) = cached.filter(|copy| copy.chunks.file_size() == segment.size) {
            return Ok(copy);
        }
        let copy = Arc::new(OpenCopy::open(self.store(), &self.format, &self.chance, segment).await?);
        self.manifests.lock().insert(segment.id.clone(), copy.clone(), copy.bytes_in_memory());
        Ok(copy)
    }

    /// The result is a copy: a slice would keep a whole chunk alive, beyond the cache's bound, while a reader stalls.
    async fn decode(&self, id: &SegmentId, copy: &OpenCopy, range: Range<u64>) -> Result<Bytes, ArchiveError> {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        for number in copy.chunks.covering(&range) {
            let key = (id.clone(), number);
            let held = copy.chunks.in_segment(number);
            let cached = self.chunks.lock().get(&key);
            let chunk = match cached.filter(|chunk| chunk.len() as u64 == held.end - held.start) {
                Some(chunk) => chunk,
                None => {
                    let chunk = copy.chunk(self.store(), number).await?;
                    self.chunks.lock().insert(key, chunk.clone(), chunk.len());
                    chunk
                }
            };
            let from = range.start.max(held.start) - held.start;
            let to = range.end.min(held.end) - held.start;
            bytes.extend_from_slice(&chunk[from as usize..to as usize]);
        }
        Ok(bytes.into())
    }

    /// The fault may be in the manifest that is cached, or the copy may have been moved.
    fn distrust(&self, segment: &RemoteSegment, error: &ArchiveError) {
        if !matches!(error, ArchiveError::Store(_)) {
            self.forget(segment);
        }
    }

    fn forget_copy(&self, id: &SegmentId) {
        self.manifests.lock().remove(id);
        self.chunks.lock().remove_all((id.clone(), 0)..=(id.clone(), u64::MAX));
    }
}
