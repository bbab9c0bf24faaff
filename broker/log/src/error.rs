//! What can go wrong in a log, and what each case means for the caller.

use std::io;
use std::path::{Path, PathBuf};

use kraftd_wire::batch::BatchError;
use kraftd_wire::{ApiError, ErrorCode, Offset};

use crate::disk::{is_full, is_shortage};

pub(crate) type Result<T, E = LogError> = std::result::Result<T, E>;

/// Why an operation on a log failed.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    /// The records were not accepted, and the log is unchanged. Answer with this error.
    #[error("{0}")]
    Refused(ApiError),
    /// The log is unchanged.
    #[error("offset {offset} is outside the log, which holds offsets from {start} up to {end}")]
    OutOfRange { offset: Offset, start: Offset, end: Offset },
    /// A file does not hold what it should. Other parts of the log may still be read.
    #[error("{} is damaged at byte {position}: {cause}", path.display())]
    Corrupt { path: PathBuf, position: u64, cause: String },
    /// The log cannot be opened, and its records were left as they are.
    #[error(
        "{} holds messages in format v0 or v1, which kraftd cannot read. Let Apache Kafka serve this partition until \
         retention has removed them, or copy the records to a new topic",
        path.display()
    )]
    LegacyFormat { path: PathBuf },
    /// If the disk is merely full, the operation may be tried again later.
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    /// A sync failed or a change stopped halfway. The log takes no more writes; opening it again recovers it.
    #[error("the log in {} has failed: {cause}", dir.display())]
    Failed { dir: PathBuf, cause: String },
}

impl LogError {
    /// The code to answer a request with.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Refused(error) => error.code,
            Self::OutOfRange { .. } => ErrorCode::OFFSET_OUT_OF_RANGE,
            // Clients try again after this one, and by then damage is usually repaired.
            Self::Corrupt { .. } | Self::LegacyFormat { .. } | Self::Io { .. } | Self::Failed { .. } => {
                ErrorCode::KAFKA_STORAGE_ERROR
            }
        }
    }

    /// Whether the disk has no room.
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { source, .. } if is_full(source))
    }

    /// Whether the cause is a lack of room, descriptors or memory, which can pass.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Io { source, .. } if is_full(source) || is_shortage(source))
    }

    pub(crate) fn is_missing(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::NotFound)
    }

    /// Whether the disk can no longer be trusted.
    pub fn is_disk_failure(&self) -> bool {
        matches!(self, Self::Io { .. } | Self::Failed { .. }) && !self.is_transient()
    }

    /// An I/O error on `path`, for `map_err`.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    /// For a job whose files have left the log, which is no fault of theirs.
    pub(crate) fn overtaken() -> Self {
        Self::refused(ErrorCode::OPERATION_NOT_ATTEMPTED, "The log has changed meanwhile.".to_owned())
    }

    pub(crate) fn is_overtaken(&self) -> bool {
        matches!(self, Self::Refused(error) if error.code == ErrorCode::OPERATION_NOT_ATTEMPTED)
    }

    pub(crate) fn refused(code: ErrorCode, message: String) -> Self {
        Self::Refused(code.with(message))
    }
}

impl From<BatchError> for LogError {
    fn from(error: BatchError) -> Self {
        Self::refused(error.code(), error.to_string())
    }
}

impl From<LogError> for ApiError {
    fn from(error: LogError) -> Self {
        match error {
            LogError::Refused(error) => error,
            other => other.code().with(other.to_string()),
        }
    }
}
