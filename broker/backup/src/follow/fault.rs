//! Why a round has made no restore point.

use kraftd_remote::store::StoreError;

use crate::Error;
use crate::source::SourceError;

/// After any but `Superseded`, the next round can be tried.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("Another `kraftd backup run` has taken this path over, so this one stops.")]
    Superseded,
    #[error("{0}")]
    NotOwner(String),
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    Cluster(#[from] SourceError),
    #[error("No consistent cut was found: {0}")]
    NoCut(String),
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Store(error.into())
    }
}
