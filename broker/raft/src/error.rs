//! The faults after which a replica must stop.

use std::io;
use std::path::{Path, PathBuf};

use kraftd_log::LogError;
use kraftd_wire::Offset;

use crate::{RecordError, SnapshotError};

/// A replica that has returned one of these must not be used again. Faults of peers and of the network are not among
/// them: those are retried.
#[derive(Debug, thiserror::Error)]
pub enum RaftError {
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("the metadata log has failed: {0}")]
    Log(#[from] LogError),
    #[error("the metadata log cannot be read at offset {offset}: {source}")]
    Record { offset: Offset, source: RecordError },
    #[error("the snapshot {} cannot be read: {source}. {REPLACE}", path.display())]
    Snapshot { path: PathBuf, source: SnapshotError },
    #[error(
        "{} cannot be read: {reason}. It holds this node's vote, which must not be guessed. {REPLACE}",
        path.display()
    )]
    QuorumState { path: PathBuf, reason: String },
    #[error(
        "the metadata log in {} starts at offset {start}, and no snapshot holds what came before. {REPLACE}",
        dir.display()
    )]
    MissingSnapshot { dir: PathBuf, start: Offset },
    #[error(
        "the metadata log in {} is damaged at offset {offset}, and this node is the only voter. Nothing was cut. \
         Restore the directory from a copy, or run `kraftd storage recover-quorum`: on a broker, whose log may be \
         whole, or here, which gives up the metadata from that offset on.",
        dir.display()
    )]
    Damaged { dir: PathBuf, offset: Offset },
    #[error(
        "the quorum's leader lacks the metadata from offset {diverges_at} on, although this node knows that all below \
         {committed} was committed. {DIVERGED}"
    )]
    CommittedDataLost { diverges_at: Offset, committed: Offset },
    #[error(
        "the quorum's leader lacks the metadata from offset {at} on, as an earlier start of this node found. {DIVERGED}"
    )]
    StillDiverged { at: String },
}

const DIVERGED: &str = "A majority of the controllers must have lost their disks. This node's copy was left as it is, and \
                        the node will not start on it. To keep that metadata, found the quorum anew from it with \
                        `kraftd storage recover-quorum`. To follow the quorum as it is, or once the controllers' disks \
                        are restored, run `kraftd storage accept-metadata-loss`.";

const REPLACE: &str = "Restore the directory from a copy, or, while the rest of the quorum is healthy, give this node \
                       a newly formatted metadata directory.";

impl RaftError {
    /// Whether the disk has no room. The replica can be opened again once it has.
    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Io { source, .. } => kraftd_log::is_full(source),
            Self::Log(error) => error.is_disk_full(),
            _ => false,
        }
    }

    /// For `map_err`, on an operation on `path`.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}

pub(crate) type Result<T> = std::result::Result<T, RaftError>;
