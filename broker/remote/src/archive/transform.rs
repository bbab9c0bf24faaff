//! What is done to a chunk on its way to the store: zstd, then AES-256-GCM.

use bytes::Bytes;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use zstd::zstd_safe::CParameter;

use super::chance::Chance;

const TAG_BYTES: usize = 16;
/// What encryption adds to a chunk or an index.
pub const SEAL_BYTES: usize = NONCE_LEN + TAG_BYTES;

/// One segment's key.
pub struct Cipher {
    key: LessSafeKey,
    aad: Vec<u8>,
}

impl Cipher {
    pub fn new(secret: &[u8], aad: Vec<u8>) -> Result<Self, String> {
        let key = UnboundKey::new(&AES_256_GCM, secret).map_err(|_| "its data key is not one for AES-256")?;
        Ok(Self { key: LessSafeKey::new(key), aad })
    }

    pub fn heap_bytes(&self) -> usize {
        self.aad.len()
    }

    pub fn seal(&self, plain: &[u8], chance: &Chance) -> Result<Bytes, String> {
        let nonce = chance.bytes();
        let mut sealed = Vec::with_capacity(plain.len() + SEAL_BYTES);
        sealed.extend_from_slice(&nonce);
        sealed.extend_from_slice(plain);
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self.key.seal_in_place_separate_tag(nonce, Aad::from(&self.aad), &mut sealed[NONCE_LEN..]);
        sealed.extend_from_slice(tag.map_err(|_| "a chunk is too large to be encrypted")?.as_ref());
        Ok(sealed.into())
    }

    pub fn open(&self, sealed: Bytes) -> Result<Bytes, String> {
        let wrong = || "it fails its authentication".to_owned();
        let mut bytes = Vec::from(sealed);
        let (nonce, rest) = bytes.split_first_chunk_mut().ok_or_else(wrong)?;
        let opened = self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(&self.aad), rest);
        let length = opened.map_err(|_| wrong())?.len();
        Ok(Bytes::from(bytes).slice(NONCE_LEN..NONCE_LEN + length))
    }
}

/// One frame, which declares its size, since the plug-in needs that.
pub fn compress(plain: &[u8]) -> Result<Bytes, String> {
    let frame = || {
        let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
        compressor.set_parameter(CParameter::ChecksumFlag(true))?;
        compressor.compress(plain)
    };
    let mut frame = frame().map_err(|error| format!("a chunk cannot be compressed: {error}"))?;
    frame.shrink_to_fit();
    Ok(frame.into())
}

pub fn decompress(frame: &[u8], most: usize) -> Result<Bytes, String> {
    zstd::bulk::decompress(frame, most).map(Bytes::from).map_err(|error| format!("it has a bad zstd frame: {error}"))
}

/// The most that a chunk of this size can take in the store.
pub fn most_stored(plain: u32) -> u64 {
    (zstd::zstd_safe::compress_bound(plain as usize) + SEAL_BYTES) as u64
}
