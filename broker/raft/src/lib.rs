//! KRaft consensus.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod record;
mod snapshot;
mod voters;

pub use record::RecordError;
pub use snapshot::{BOOTSTRAP_FILE, Checkpoint, SnapshotError, SnapshotId, SnapshotReader, SnapshotWriter};
pub use voters::{KRAFT_VERSIONS, Listeners, ReplicaKey, Voter, VoterSet};
pub const METADATA_DIRECTORY: &str = "__cluster_metadata-0";
