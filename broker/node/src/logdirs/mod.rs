//! A broker's log directories: which log lives where, and each directory's threads, checkpoints and health. They lie
//! below the partitions, and know nothing of them.

mod assignments;
mod checkpoints;
mod dir;
mod dirs;
mod fingerprint;
mod inventory;
mod moves;
mod settings;
mod suspects;

pub(crate) use dir::absolute;
pub use dir::{Flush, LogDir};
pub use dirs::LogDirs;
pub(crate) use fingerprint::Fingerprints;
pub(crate) use moves::Move;
pub use settings::{indirectly_reconfigured, log_settings};
