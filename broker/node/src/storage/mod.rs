//! The identity of a node's directories: formatting them, and checking them before a start.

mod error;
mod format;
mod identity;
mod inspect;
mod offline;
mod recover;
mod stray;
mod survey;
mod takeover;
#[cfg(test)]
mod tests;

pub use error::StorageError;
pub use format::{Format, Formatted, InitialController, Quorum, format};
pub use identity::Identity;
pub use inspect::{Directory, Inspected, inspect};
pub(crate) use offline::Removals;
pub use recover::{accept_metadata_loss, metadata_guard, metadata_log_end, recover_quorum};
pub use stray::Stray;
pub use survey::{Contents, check, check_formatted, contents};
pub use takeover::obstacles;
