//! What ends a replica of the metadata log.

use kraftd_raft::RaftError;

use crate::shared::Fatal;

/// Why the driver cannot go on with its replica.
pub(super) enum Halt {
    NoRoom(RaftError),
    Fatal(Fatal),
}

impl From<RaftError> for Halt {
    fn from(error: RaftError) -> Self {
        if error.is_disk_full() { Self::NoRoom(error) } else { Self::Fatal(error.into()) }
    }
}

impl From<Fatal> for Halt {
    fn from(fatal: Fatal) -> Self {
        Self::Fatal(fatal)
    }
}

impl From<RaftError> for Fatal {
    fn from(error: RaftError) -> Self {
        Self(error.to_string())
    }
}
