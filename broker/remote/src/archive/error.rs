//! Why a copy cannot be written or read.

use crate::store::StoreError;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ArchiveError {
    /// The store failed, or gave less than it has. Try again.
    #[error("{0}")]
    Store(StoreError),
    /// The store says that it has no object with this key.
    #[error("{0} is not in the store")]
    Missing(String),
    /// What the store gave cannot be used. Nothing of it stays cached, so a later read asks the store again.
    #[error("{0}")]
    Damaged(String),
}

impl ArchiveError {
    pub(crate) fn failed(cause: String) -> Self {
        Self::Store(StoreError::Failed(cause))
    }

    pub(crate) fn damaged(key: &str, cause: impl std::fmt::Display) -> Self {
        Self::Damaged(format!("{key} cannot be read: {cause}"))
    }
}

impl From<StoreError> for ArchiveError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NotFound(key) => Self::Missing(key),
            other => Self::Store(other),
        }
    }
}
