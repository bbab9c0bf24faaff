//! What a write is for, which decides how much of a disk's last room it may take.

use std::ffi::OsStr;
use std::path::Path;

use kraftd_raft::METADATA_DIRECTORY;

use crate::internal_topics::COORDINATORS_TOPICS;

/// In the order in which they are refused as a disk fills.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
    /// A new replica, or the copy that a move makes.
    Newcomer,
    /// A topic's records. Producers are refused sooner, so that followers can take all that their leader took.
    Records,
    /// Committed offsets, groups and transactions.
    Coordinator,
    /// A segment that is written anew, as by compaction.
    Rewrite,
    /// Indexes, checkpoints and snapshots, without which nothing can be deleted.
    Upkeep,
    /// The metadata log, the quorum's state, and the names of files.
    Vital,
}

impl Claim {
    pub fn of_file(path: &Path) -> Self {
        let file = name(path);
        let folder = path.parent().map_or("", name);
        if folder == METADATA_DIRECTORY {
            // The log can go on without a snapshot of its own making.
            return if file.ends_with(".local.checkpoint.part") { Self::Upkeep } else { Self::Vital };
        }
        if !file.ends_with(".log") {
            return if file.contains(".log.") || file.ends_with(".cut") { Self::Rewrite } else { Self::Upkeep };
        }
        match Self::of_folder(folder) {
            Self::Newcomer if !folder.ends_with("-future") => Self::Records,
            claim => claim,
        }
    }

    pub fn of_new_directory(path: &Path) -> Self {
        Self::of_folder(name(path))
    }

    fn of_folder(folder: &str) -> Self {
        match folder.rsplit_once('-') {
            _ if folder == METADATA_DIRECTORY => Self::Vital,
            Some((topic, _)) if COORDINATORS_TOPICS.contains(&topic) => Self::Coordinator,
            _ => Self::Newcomer,
        }
    }

    /// How many eighths of the reserve it must leave to the claims after it. `None` if it may take none.
    pub fn eighths_to_leave(self) -> Option<u64> {
        match self {
            Self::Newcomer | Self::Records => None,
            Self::Coordinator => Some(4),
            Self::Rewrite => Some(2),
            Self::Upkeep => Some(1),
            Self::Vital => Some(0),
        }
    }
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_judged_by_its_name_and_its_folder() {
        for (path, claim) in [
            ("orders-0/0.log", Claim::Records),
            ("__consumer_offsets-1-0/0.log", Claim::Records),
            ("orders-0.1f-future/0.log", Claim::Newcomer),
            ("__consumer_offsets-7.1f-future/0.log", Claim::Newcomer),
            ("__consumer_offsets-7/0.log", Claim::Coordinator),
            ("__transaction_state-0/0.log", Claim::Coordinator),
            ("orders-0/0.log.cleaned", Claim::Rewrite),
            ("orders-0/0.snapshot.tmp", Claim::Upkeep),
            ("log-start-offset-checkpoint.tmp", Claim::Upkeep),
            ("__cluster_metadata-0/9-1.local.checkpoint.part", Claim::Upkeep),
            ("__cluster_metadata-0/9-1.fetched.checkpoint.part", Claim::Vital),
            ("__cluster_metadata-0/0.log", Claim::Vital),
            ("__cluster_metadata-0/quorum-state.tmp", Claim::Vital),
        ] {
            assert_eq!(Claim::of_file(&Path::new("/data").join(path)), claim, "{path}");
        }
    }
}
