//! Writing a copy: the log, the indexes, and last the manifest.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::{Bytes, BytesMut};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::chance::Chance;
use super::chunks::{ChunkIndex, MOST_CHUNKS};
use super::error::ArchiveError;
use super::format::{Compression, Format};
use super::indexes::Indexes;
use super::keyring::Keyring;
use super::manifest::{self, Encryption, Manifest, Place, Places};
use super::transform::{self, Cipher, SEAL_BYTES};
use super::{custom, names};
use crate::segment::RemoteSegment;
use crate::store::{Store, StoreError};

/// The low byte of a batch's attributes, and the bits of it that name a codec.
const CODEC_POSITION: usize = 22;
const CODEC_MASK: u8 = 7;

pub type Pieces = BoxStream<'static, Result<Bytes, StoreError>>;

pub async fn upload(
    store: &dyn Store,
    format: &Format,
    chance: &Chance,
    segment: &RemoteSegment,
    log: Pieces,
    indexes: Indexes,
) -> Result<Option<Bytes>, ArchiveError> {
    let name = names::copy(&segment.id, segment.start);
    let key = |suffix: &str| format!("{}{name}{suffix}", format.prefix);
    let failed = |cause: String| ArchiveError::failed(format!("{} cannot be written: {cause}", key(names::LOG)));
    let file_size = for_java(segment.size).map_err(failed)?;
    let mut source = Source { pieces: log.fuse().boxed(), unread: segment.size, rest: Bytes::new() };
    let compresses = match format.compression {
        Compression::Never => false,
        Compression::Always => true,
        Compression::UnlessCompressed => !source.begins_compressed().await.map_err(ArchiveError::Store)?,
    };
    let (cipher, encryption) = new_cipher(&format.keyring, chance).map_err(failed)?.unzip();
    let chunk_size = format.chunk_size.max(file_size.div_ceil(MOST_CHUNKS)).max(1);
    let encoder = Arc::new(Encoder { chunk_size, compresses, cipher, chance: chance.clone(), sizes: Mutex::default() });

    store.upload(&key(names::LOG), encoder.clone().encode(source)).await.map_err(ArchiveError::Store)?;
    let (chunk_index, log_size) = encoder.index(file_size).map_err(failed)?;
    confirm(store, &key(names::LOG), log_size).await?;

    let (joined, segment_indexes) = encoder.join(indexes).map_err(failed)?;
    let indexes_size = put(store, &key(names::INDEXES), joined).await?;

    let manifest = Manifest {
        version: manifest::VERSION.to_owned(),
        chunk_index,
        segment_indexes,
        compression: compresses,
        encryption,
        remote_log_segment_metadata: manifest::describe(segment),
    };
    let manifest = serde_json::to_vec(&manifest).map_err(|error| failed(error.to_string()))?;
    let manifest_size = put(store, &key(names::MANIFEST), manifest.into()).await?;
    Ok(custom::encode(&format.custom_fields, log_size + indexes_size + manifest_size, &format.prefix, &name))
}

/// The plug-in keeps sizes and positions in an `int`.
fn for_java(size: u64) -> Result<u32, String> {
    i32::try_from(size).map(i32::cast_unsigned).map_err(|_| format!("the format has no room for {size} bytes"))
}

fn new_cipher(keyring: &Keyring, chance: &Chance) -> Result<Option<(Cipher, Encryption)>, String> {
    if !keyring.encrypts() {
        return Ok(None);
    }
    let secret: [u8; 32] = chance.bytes();
    let aad: [u8; 32] = chance.bytes();
    let encryption = Encryption { data_key: keyring.wrap(&secret, chance)?, aad: BASE64_STANDARD.encode(aad) };
    Ok(Some((Cipher::new(&secret, aad.into())?, encryption)))
}

async fn put(store: &dyn Store, key: &str, bytes: Bytes) -> Result<u64, ArchiveError> {
    let size = bytes.len() as u64;
    store.put(key, bytes).await.map_err(ArchiveError::Store)?;
    confirm(store, key, size).await.map(|()| size)
}

/// The local segment may be deleted on the strength of this, so the store's word for a write is not enough.
async fn confirm(store: &dyn Store, key: &str, written: u64) -> Result<(), ArchiveError> {
    let kept = match store.size(key).await {
        Ok(size) if size == written => return Ok(()),
        Ok(size) => size.to_string(),
        Err(StoreError::NotFound(_)) => "none".to_owned(),
        Err(error) => return Err(ArchiveError::Store(error)),
    };
    Err(ArchiveError::failed(format!("the store took {written} bytes for {key}, but has {kept}")))
}

/// A segment's file. It fails unless it has exactly the segment's size, and that abandons the object.
struct Source {
    pieces: Pieces,
    unread: u64,
    rest: Bytes,
}

impl Source {
    async fn next_piece(&mut self) -> Result<Option<Bytes>, StoreError> {
        if !self.rest.is_empty() {
            return Ok(Some(std::mem::take(&mut self.rest)));
        }
        let piece = self.pieces.try_next().await?;
        let unread = match &piece {
            Some(piece) => self.unread.checked_sub(piece.len() as u64),
            None => (self.unread == 0).then_some(0),
        };
        let changed = || StoreError::Failed("the local segment does not have the size that its copy states".to_owned());
        self.unread = unread.ok_or_else(changed)?;
        Ok(piece)
    }

    /// Less than `size` only at the end.
    async fn take(&mut self, size: usize) -> Result<Bytes, StoreError> {
        let mut taken = BytesMut::with_capacity(size.min(self.unread as usize + self.rest.len()));
        while taken.len() < size
            && let Some(mut piece) = self.next_piece().await?
        {
            self.rest = piece.split_off(piece.len().min(size - taken.len()));
            taken.extend_from_slice(&piece);
        }
        Ok(taken.freeze())
    }

    async fn begins_compressed(&mut self) -> Result<bool, StoreError> {
        let start = self.take(CODEC_POSITION + 1).await?;
        self.rest = [&start[..], &self.rest].concat().into();
        Ok(start.get(CODEC_POSITION).is_some_and(|attributes| attributes & CODEC_MASK != 0))
    }
}

/// How one copy is transformed.
struct Encoder {
    chunk_size: u32,
    compresses: bool,
    cipher: Option<Cipher>,
    chance: Chance,
    /// Of the transformed chunks so far.
    sizes: Mutex<Vec<u32>>,
}

impl Encoder {
    fn is_plain(&self) -> bool {
        !self.compresses && self.cipher.is_none()
    }

    fn encode(self: Arc<Self>, source: Source) -> Pieces {
        let pieces = stream::try_unfold((self, source), |(encoder, mut source)| async move {
            let piece = match encoder.is_plain() {
                true => source.next_piece().await?,
                false => encoder.chunk(source.take(encoder.chunk_size as usize).await?).map_err(StoreError::Failed)?,
            };
            Ok(piece.map(|piece| (piece, (encoder, source))))
        });
        pieces.boxed()
    }

    fn chunk(&self, plain: Bytes) -> Result<Option<Bytes>, String> {
        if plain.is_empty() {
            return Ok(None);
        }
        let stored = self.seal(if self.compresses { transform::compress(&plain)? } else { plain })?;
        self.sizes.lock().push(stored.len() as u32);
        Ok(Some(stored))
    }

    fn seal(&self, bytes: Bytes) -> Result<Bytes, String> {
        match &self.cipher {
            Some(cipher) if !bytes.is_empty() => cipher.seal(&bytes, &self.chance),
            _ => Ok(bytes),
        }
    }

    /// The index of what was encoded, and its size in the store.
    fn index(&self, file_size: u32) -> Result<(ChunkIndex, u64), String> {
        if self.is_plain() {
            return Ok((ChunkIndex::fixed(self.chunk_size, file_size, 0), file_size.into()));
        }
        let sizes = self.sizes.lock();
        if sizes.len() as u32 != file_size.div_ceil(self.chunk_size) {
            return Err("the store ended the upload before its last chunk".to_owned());
        }
        let index = match self.compresses {
            true => ChunkIndex::variable(self.chunk_size, file_size, &sizes)?,
            false => ChunkIndex::fixed(self.chunk_size, file_size, SEAL_BYTES as u32),
        };
        Ok((index, sizes.iter().copied().map(u64::from).sum()))
    }

    fn join(&self, indexes: Indexes) -> Result<(Bytes, Places), String> {
        let mut joined = Vec::new();
        let mut add = |index: Bytes| -> Result<Place, String> {
            let position = for_java(joined.len() as u64)?;
            joined.extend_from_slice(&self.seal(index)?);
            Ok(Place { position, size: for_java(joined.len() as u64)? - position })
        };
        let places = Places {
            offset: add(indexes.offset)?,
            timestamp: add(indexes.time)?,
            producer_snapshot: add(indexes.producers)?,
            leader_epoch: add(indexes.epochs)?,
            transaction: indexes.aborted.map(add).transpose()?,
        };
        Ok((joined.into(), places))
    }
}
