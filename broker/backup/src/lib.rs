//! Backups of a cluster in an object store: following the cluster, the format, and restoring.
//!
//! It reaches objects only through [`kraftd_remote::store::Store`], the cluster through [`source::Source`] and files
//! through [`kraftd_log::Disk`], so a seed replays a run with all its faults.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod archive;
mod committed;
mod error;
pub mod follow;
pub mod format;
mod groups;
mod reader;
pub mod restore;
pub mod source;
mod sweep;
#[cfg(test)]
mod tests;
mod verify;

pub use archive::Archive;
pub use committed::CommittedRecords;
pub use error::{Error, Time};
pub use reader::Progress;
pub use sweep::{Swept, sweep};
pub use verify::{Verdict, verify};
