//! Why a backup cannot be read or restored.

use std::fmt;

use kraftd_directories::StorageError;
use kraftd_log::LogError;
use kraftd_remote::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{key} is damaged: {reason}")]
    Damaged { key: String, reason: String },
    #[error("{key} has version {version} of the format, which only a later kraftd reads")]
    TooNew { key: String, version: u16 },
    /// Records that a restore point needs are in no sound object.
    #[error("{0}")]
    Incomplete(String),
    /// What was asked for cannot be done. The message has the way out.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Directories(#[from] StorageError),
    #[error(transparent)]
    Log(#[from] LogError),
}

impl Error {
    pub(crate) fn damaged(key: &str, reason: impl ToString) -> Self {
        Self::Damaged { key: key.to_owned(), reason: reason.to_string() }
    }

    /// Whether the store has answered, and the object is not there or not sound.
    pub(crate) fn is_loss(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::Store(StoreError::NotFound(_)))
    }
}

/// Milliseconds since 1970, shown as `--time` takes them.
#[derive(Debug, Clone, Copy)]
pub struct Time(pub i64);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(time) => write!(f, "{time:.3}"),
            Err(_) => write!(f, "{} ms", self.0),
        }
    }
}
