//! A node's directories while it does not run on them: formatting, identity, and the checks before a start or a takeover.
//!
//! It is what `kraftd storage` and a starting node share. It reaches files only through the [`kraftd_log::Disk`] that it
//! is given.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod error;
mod format;
mod identity;
mod inspect;
pub mod names;
mod offline;
mod recover;
mod restoring;
mod stray;
mod survey;
mod takeover;
#[cfg(test)]
mod tests;

pub use error::StorageError;
pub use format::{Format, Formatted, InitialController, Quorum, format};
pub use identity::Identity;
pub use inspect::{Directory, Inspected, inspect};
pub use offline::Removals;
pub use recover::{accept_metadata_loss, metadata_guard, metadata_log_end, recover_quorum};
pub use restoring::Restoring;
pub use stray::Stray;
pub use survey::{Contents, check, check_formatted, contents};
pub use takeover::obstacles;
