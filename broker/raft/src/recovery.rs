//! Founds a quorum that has lost its majority anew, from one replica's log.

use std::path::Path;

use kraftd_log::Storage;
use kraftd_wire::batch::BatchBuilder;
use kraftd_wire::{LeaderEpoch, NodeId};

use crate::error::{RaftError, Result};
use crate::quorum_state::QuorumState;
use crate::store::{Store, check_not_diverged, forget_divergence};
use crate::{Limits, Voter, VoterSet, record};

/// The old voters may have gone through epochs that this replica never heard of, and none may be used twice.
const EPOCHS_SKIPPED: i32 = 1000;

/// Ends the log in `log_dir` with a record that makes `voter` the only one, and gives that record's epoch. Everything
/// before it will count as committed. The replica must not be running.
pub fn found_anew(storage: &Storage, log_dir: &Path, voter: Voter, unix_ms: i64) -> Result<LeaderEpoch> {
    let mut store = Store::open(storage, log_dir, VoterSet::default(), Limits::default(), unix_ms)?;
    let last = QuorumState::load(&*store.disk, &store.dir)?.epoch.max(store.end().epoch);
    let epoch = LeaderEpoch(last.0.saturating_add(EPOCHS_SKIPPED));
    let mut batch = BatchBuilder::new(store.end().offset, epoch);
    record::push_version_and_voters(&mut batch, &[voter].into_iter().collect(), unix_ms);
    store.append(&batch.finish(), epoch, unix_ms)?;
    store.flush(unix_ms)?;
    store.clear_debt()?;
    store.close(unix_ms)?;
    forget_divergence(&*store.disk, &store.dir).map_err(RaftError::at(&store.dir))?;
    Ok(epoch)
}

/// Whether the stopped controller `local` is a quorum by itself, by its log or else by the `configured` voters. One
/// that cannot start is not.
pub fn is_only_voter(storage: &Storage, log_dir: &Path, local: NodeId, configured: &[NodeId], unix_ms: i64) -> bool {
    let opened = check_not_diverged(&**storage.disk(), log_dir).and_then(|()| {
        Store::open_as_controller(storage, log_dir, local, VoterSet::default(), Limits::default(), unix_ms)
    });
    opened.is_ok_and(|store| {
        let logged: Vec<_> = store.voters.latest().ids().collect();
        let voters = if logged.is_empty() { configured } else { &logged };
        voters == [local]
    })
}
