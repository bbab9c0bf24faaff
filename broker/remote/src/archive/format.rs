//! How new copies are written, and what reading may keep in memory. A copy's manifest says how it is read.

use std::collections::BTreeSet;

use super::custom::CustomField;
use super::keyring::Keyring;

#[derive(Debug, Clone)]
pub struct Format {
    /// What stands before every key. No `/` is added to it.
    pub prefix: String,
    /// How many bytes of a segment are compressed or encrypted together.
    pub chunk_size: u32,
    pub compression: Compression,
    pub keyring: Keyring,
    pub custom_fields: BTreeSet<CustomField>,
    pub chunk_cache_bytes: usize,
    pub cached_manifests: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Never,
    Always,
    /// Judged by a segment's first batch.
    UnlessCompressed,
}

impl Default for Format {
    fn default() -> Self {
        Self {
            prefix: String::new(),
            chunk_size: 4 << 20,
            compression: Compression::Never,
            keyring: Keyring::default(),
            custom_fields: BTreeSet::new(),
            chunk_cache_bytes: 64 << 20,
            cached_manifests: 1000,
        }
    }
}
