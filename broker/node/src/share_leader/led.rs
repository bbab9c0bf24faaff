//! One share partition for one leadership, as the requests and the task that share it see it.

use std::sync::Arc;

use kraftd_coordinator::share::{ShareKey, SharePartition};
use kraftd_wire::{ApiError, ErrorCode, LeaderEpoch};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::replicas::Partition;

enum Phase {
    Loading,
    Serving(Box<SharePartition>),
    /// With the error that requests get. The next fetch begins anew.
    Ended(ApiError),
}

pub(super) struct Led {
    pub key: ShareKey,
    pub partition: Arc<Partition>,
    pub leader_epoch: LeaderEpoch,
    phase: Mutex<Phase>,
    /// Wakes all its waiters after a change.
    pub changed: Notify,
}

impl Led {
    pub fn new(key: ShareKey, partition: Arc<Partition>, leader_epoch: LeaderEpoch) -> Self {
        Self { key, partition, leader_epoch, phase: Mutex::new(Phase::Loading), changed: Notify::new() }
    }

    pub fn is_deposed(&self) -> bool {
        self.partition.leader_epoch() != Some(self.leader_epoch)
    }

    pub fn serve(&self, state: SharePartition) {
        let mut phase = self.phase.lock();
        if matches!(*phase, Phase::Loading) {
            *phase = Phase::Serving(Box::new(state));
        }
        self.changed.notify_waiters();
    }

    /// Gives the state, if it was being served.
    pub fn end(&self, reason: ApiError) -> Option<SharePartition> {
        let last = std::mem::replace(&mut *self.phase.lock(), Phase::Ended(reason));
        self.changed.notify_waiters();
        if let Phase::Serving(state) = last { Some(*state) } else { None }
    }

    /// Runs `work` on the state, and wakes no one. `None` while that is being loaded.
    pub fn with<T>(&self, work: impl FnOnce(&mut SharePartition) -> T) -> Result<Option<T>, ApiError> {
        match &mut *self.phase.lock() {
            Phase::Loading => Ok(None),
            Phase::Serving(state) => Ok(Some(work(state))),
            Phase::Ended(reason) => Err(reason.clone()),
        }
    }

    /// The same, and then wakes whoever waits for a change.
    pub fn change<T>(&self, work: impl FnOnce(&mut SharePartition) -> T) -> Result<Option<T>, ApiError> {
        self.with(work).inspect(|_| self.changed.notify_waiters())
    }

    /// The first value that `find` gives, now or after a change.
    pub async fn wait_for<T>(&self, mut find: impl FnMut(&mut SharePartition) -> Option<T>) -> Result<T, ApiError> {
        loop {
            let changed = self.changed.notified();
            if let Some(Some(found)) = self.with(&mut find)? {
                return Ok(found);
            }
            changed.await;
        }
    }
}

/// Changes that are made, and may not be stored yet.
pub(crate) struct Receipt {
    pub(super) led: Arc<Led>,
    pub(super) revision: u64,
}

impl Receipt {
    /// Has the save begin. That is left to the caller, so that a fetch's acknowledgements and its records share one.
    pub fn announce(&self) {
        self.led.changed.notify_waiters();
    }

    pub async fn saved(&self) -> Result<(), ApiError> {
        self.announce();
        self.led.wait_for(|state| (state.saved_revision() >= self.revision).then_some(())).await
    }
}

pub(super) fn not_leader() -> ApiError {
    ErrorCode::NOT_LEADER_OR_FOLLOWER.into()
}
