//! The work on the log directories that needs their partitions, and so lies above both.
//!
//! Its name begins with that of `logdirs`, so that the logger `kraftd_node::logdirs` covers the two.

mod cleaner;
mod close;
mod failure;
mod mover;
mod rounds;
mod scrub;

use std::sync::Arc;

use kraftd_config::broker::LOG_CLEANER_ENABLE;

pub(crate) use close::close;
pub(crate) use mover::request_move;

use crate::broker_signals::BrokerSignals;
use crate::host::Lane;
use crate::logdirs::LogDirs;
use crate::peer::Dialer;
use crate::replicas::{Replicas, yield_while_full};
use crate::shared::Shared;

/// Starts the tasks that look after the logs.
pub(crate) fn start(
    shared: &Arc<Shared>,
    dialer: &Dialer,
    signals: &Arc<BrokerSignals>,
    log_dirs: &Arc<LogDirs>,
    replicas: &Arc<Replicas>,
) {
    for dir in &log_dirs.dirs {
        rounds::start(shared, replicas, dir);
        shared.spawn(Lane::Data, yield_while_full(replicas.clone(), dir.clone()));
        shared.spawn(Lane::Data, scrub::patrol(shared.clone(), replicas.clone(), dir.clone()));
        shared
            .spawn(Lane::Data, scrub::examine_suspects(shared.clone(), signals.clone(), replicas.clone(), dir.clone()));
        shared
            .spawn(Lane::Data, failure::await_failure(shared.clone(), log_dirs.clone(), replicas.clone(), dir.clone()));
    }
    shared.spawn(Lane::Data, rounds::sweep(shared.clone(), log_dirs.clone()));
    shared.spawn(Lane::Data, log_dirs.clone().keep_controller_informed(dialer.clone(), signals.clone()));
    if shared.config.settings.get(LOG_CLEANER_ENABLE) {
        shared.spawn(Lane::Data, cleaner::compact_logs(shared.clone(), log_dirs.clone(), replicas.clone()));
    }
    mover::resume_all(shared, log_dirs, replicas);
}
