//! What every part of tiering stands on: the store, who owns its path, and the metadata about the copies in it.

mod feed;
mod health;
mod journal;
mod ownership;
mod store;

use std::sync::Arc;

pub(crate) use health::{Activity, Halt, Health};
pub use health::{TieringProblem, TieringReason};
pub(crate) use journal::Journal;
use kraftd_log::Log;
use kraftd_remote::metadata::Lineage;
use ownership::Ownership;
pub(crate) use store::RemoteStore;

use crate::host::Lane;
use crate::peer::Dialer;
use crate::shared::Shared;

/// One for each broker that has `remote.log.storage.system.enable`.
pub(crate) struct Remote {
    pub shared: Arc<Shared>,
    pub store: RemoteStore,
    pub journal: Arc<Journal>,
    pub ownership: Ownership,
    pub health: Arc<Health>,
}

impl Remote {
    pub fn new(dialer: &Dialer, store: RemoteStore) -> Arc<Self> {
        let health = Arc::<Health>::default();
        Arc::new(Self {
            shared: dialer.shared.clone(),
            journal: Arc::new(Journal::new(dialer)),
            ownership: Ownership::new(&dialer.shared, &store, &health),
            store,
            health,
        })
    }

    pub fn start(&self) {
        self.shared.spawn(Lane::Data, feed::follow(self.journal.clone()));
    }
}

pub(crate) fn lineage(log: &Log) -> Lineage<'_> {
    Lineage { epochs: log.epoch_starts(), end: log.end_offset() }
}
