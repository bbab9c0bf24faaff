//! A checksum among a Secret's entries, which tells an edit by hand from what the operator wrote.

use std::collections::BTreeSet;

use ring::digest::{Context, SHA256};

use crate::memory::Entries;

pub const CHECKSUM: &str = "checksum";

/// The entry that holds [`ClusterIds`].
pub const CLUSTER_IDS: &str = "cluster-ids";
/// Stands for the id of a cluster that is being founded, which may still change.
pub const FOUNDING: &str = "founding";

/// The clusters that a CA or a credential has served, with commas between. Release 0.1.0 recorded none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterIds(pub String);

impl ClusterIds {
    pub fn of(entries: &Entries) -> Self {
        Self(entries.get(CLUSTER_IDS).cloned().unwrap_or_default())
    }

    /// Whether it is known to have served only others than the cluster `id`.
    pub fn exclude(&self, id: Option<&str>) -> bool {
        let is_absent = |id: &str| self.0.split(',').all(|it| it != id && it != FOUNDING);
        !self.0.is_empty() && id.is_some_and(|id| id != FOUNDING && is_absent(id))
    }

    /// The earlier ones stay: an empty cluster may adopt what belongs to one that is yet to be restored.
    pub fn with(&self, id: Option<&str>) -> Self {
        let Some(id) = id else { return self.clone() };
        let others = self.0.split_terminator(',').filter(|it| *it != FOUNDING);
        Self(Vec::from_iter(BTreeSet::from_iter(others.chain([id]))).join(","))
    }
}

/// Adds the checksum of `entries` to them.
pub fn sealed(mut entries: Entries) -> Entries {
    let mut digest = Context::new(&SHA256);
    for text in entries.iter().flat_map(|(key, value)| [key, value]) {
        digest.update(&(text.len() as u64).to_be_bytes());
        digest.update(text.as_bytes());
    }
    entries.insert(CHECKSUM.to_owned(), hex::encode(digest.finish()));
    entries
}

/// The SHA-256 of a certificate, as `openssl x509 -fingerprint -sha256` prints it.
pub fn fingerprint(der: &[u8]) -> String {
    let digest = ring::digest::digest(&SHA256, der);
    digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(":")
}
