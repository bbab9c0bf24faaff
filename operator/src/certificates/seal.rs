//! A checksum among a Secret's entries, which tells an edit by hand from what the operator wrote.

use ring::digest::{Context, SHA256};

use crate::memory::Entries;

pub const CHECKSUM: &str = "checksum";

/// Adds the checksum of `entries` to them.
pub fn sealed(mut entries: Entries) -> Entries {
    let mut digest = Context::new(&SHA256);
    for text in entries.iter().flat_map(|(key, value)| [key, value]) {
        digest.update(&(text.len() as u64).to_be_bytes());
        digest.update(text.as_bytes());
    }
    let checksum = digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    entries.insert(CHECKSUM.to_owned(), checksum);
    entries
}

/// The SHA-256 of a certificate, as `openssl x509 -fingerprint -sha256` prints it.
pub fn fingerprint(der: &[u8]) -> String {
    let digest = ring::digest::digest(&SHA256, der);
    digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(":")
}
