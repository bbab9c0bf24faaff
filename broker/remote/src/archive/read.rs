//! Reading a copy whose manifest is at hand.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;

use super::chance::Chance;
use super::chunks::Chunks;
use super::custom::{self, CustomField};
use super::error::ArchiveError;
use super::format::Format;
use super::indexes::IndexKind;
use super::manifest::{self, Manifest, Places};
use super::names;
use super::transform::{self, Cipher};
use crate::segment::RemoteSegment;
use crate::store::{Store, StoreError};

pub struct OpenCopy {
    /// The objects' keys, without their suffixes.
    stem: String,
    pub chunks: Chunks,
    places: Places,
    is_compressed: bool,
    cipher: Option<Cipher>,
}

impl OpenCopy {
    pub async fn open(
        store: &dyn Store,
        format: &Format,
        chance: &Chance,
        segment: &RemoteSegment,
    ) -> Result<Self, ArchiveError> {
        let (stem, json) = find_manifest(store, &format.prefix, segment).await?;
        let key = format!("{stem}{}", names::MANIFEST);
        let check = || -> Result<Self, String> {
            let manifest: Manifest =
                serde_json::from_slice(&json).map_err(|error| format!("{:.200}", error.to_string()))?;
            if manifest.version != manifest::VERSION {
                return Err(format!("it has version {:.20}, and kraftd knows {}", manifest.version, manifest::VERSION));
            }
            let cipher = manifest.encryption.map(|encryption| {
                let aad = BASE64_STANDARD.decode(encryption.aad).map_err(|_| "its aad is not in base64")?;
                Cipher::new(&format.keyring.open(&encryption.data_key, chance)?, aad)
            });
            Ok(Self {
                stem,
                chunks: Chunks::new(&manifest.chunk_index, segment.size)?,
                places: manifest.segment_indexes,
                is_compressed: manifest.compression,
                cipher: cipher.transpose()?,
            })
        };
        check().map_err(|cause| ArchiveError::damaged(&key, cause))
    }

    pub fn bytes_in_memory(&self) -> usize {
        size_of::<Self>()
            + self.stem.len()
            + self.chunks.heap_bytes()
            + self.cipher.as_ref().map_or(0, Cipher::heap_bytes)
    }

    /// Whether its object is the segment's file.
    pub fn is_plain(&self) -> bool {
        !self.is_compressed && self.cipher.is_none()
    }

    pub async fn stored_bytes(&self, store: &dyn Store, range: Range<u64>) -> Result<Bytes, ArchiveError> {
        read_exactly(store, &self.key(names::LOG), range).await
    }

    pub async fn chunk(&self, store: &dyn Store, number: u64) -> Result<Bytes, ArchiveError> {
        let stored = self.stored_bytes(store, self.chunks.in_object(number)).await?;
        let Range { start, end } = self.chunks.in_segment(number);
        let size = (end - start) as usize;
        let decode = || {
            let opened = self.unseal(stored)?;
            let plain = if self.is_compressed { transform::decompress(&opened, size)? } else { opened };
            if plain.len() == size { Ok(plain) } else { Err(format!("it has {} bytes, and not {size}", plain.len())) }
        };
        decode().map_err(|cause| ArchiveError::damaged(&format!("chunk {number} of {}", self.key(names::LOG)), cause))
    }

    pub async fn index(&self, store: &dyn Store, kind: IndexKind) -> Result<Option<Bytes>, ArchiveError> {
        let place = match kind {
            IndexKind::Offset => Some(self.places.offset),
            IndexKind::Time => Some(self.places.timestamp),
            IndexKind::Producers => Some(self.places.producer_snapshot),
            IndexKind::Epochs => Some(self.places.leader_epoch),
            IndexKind::Aborted => self.places.transaction,
        };
        let Some(place) = place else { return Ok(None) };
        if place.size == 0 {
            return Ok(Some(Bytes::new()));
        }
        let key = self.key(names::INDEXES);
        let stored = read_exactly(store, &key, place.range()).await?;
        self.unseal(stored).map(Some).map_err(|cause| ArchiveError::damaged(&key, cause))
    }

    fn key(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.stem)
    }

    fn unseal(&self, stored: Bytes) -> Result<Bytes, String> {
        match &self.cipher {
            Some(cipher) => cipher.open(stored),
            None => Ok(stored),
        }
    }
}

/// Under the present prefix, or else where the custom metadata says that it was written. In that order, since a cluster
/// that has copied the objects to a path of its own must not depend on the old one.
async fn find_manifest(
    store: &dyn Store,
    prefix: &str,
    segment: &RemoteSegment,
) -> Result<(String, Bytes), StoreError> {
    let get = |stem: String| async move {
        let json = store.get(&format!("{stem}{}", names::MANIFEST), manifest::MOST_BYTES).await?;
        Ok((stem, json))
    };
    let recorded = |field| custom::text(segment.custom.as_ref()?, field);
    let name = names::copy(&segment.id, segment.start);
    let present = format!("{prefix}{name}");
    let original = recorded(CustomField::ObjectPrefix).unwrap_or_else(|| prefix.to_owned())
        + &recorded(CustomField::ObjectKey).unwrap_or(name);
    let was_elsewhere = original != present;
    match get(present).await {
        Err(StoreError::NotFound(_)) if was_elsewhere => get(original).await,
        found => found,
    }
}

async fn read_exactly(store: &dyn Store, key: &str, range: Range<u64>) -> Result<Bytes, ArchiveError> {
    let wanted = range.end - range.start;
    let failure = match store.get_range(key, range.clone()).await {
        Ok(bytes) if bytes.len() as u64 == wanted => return Ok(bytes),
        Ok(bytes) => StoreError::Failed(format!("the store gave {} bytes of {key}, and not {wanted}", bytes.len())),
        Err(StoreError::NotFound(key)) => return Err(ArchiveError::Missing(key)),
        Err(error) => error,
    };
    // To try again helps only if the object has those bytes.
    match store.size(key).await {
        Ok(size) if size < range.end => Err(ArchiveError::damaged(
            key,
            format!("it ends after {size} bytes, and should have at least {}", range.end),
        )),
        _ => Err(ArchiveError::Store(failure)),
    }
}
