//! Producer ids, handed out from blocks that the controller allocates.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use kraftd_protocol::AllocateProducerIdsRequest;
use kraftd_wire::{ErrorCode, ProducerId};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::broker_signals::BrokerSignals;
use crate::peer::Dialer;
use crate::to_controller::ToController;

/// After this the client is told to try again, well within its own timeout.
const ALLOCATION_TIMEOUT: Duration = Duration::from_secs(3);
const BACKOFF: Duration = Duration::from_millis(100);

/// What is left of a block is lost with the process, so no id is ever given twice.
pub(super) struct ProducerIds {
    dialer: Dialer,
    signals: Arc<BrokerSignals>,
    block: Mutex<Range<ProducerId>>,
    wanted: Notify,
    filled: Notify,
}

impl ProducerIds {
    pub fn new(dialer: &Dialer, signals: &Arc<BrokerSignals>) -> Self {
        Self {
            dialer: dialer.clone(),
            signals: signals.clone(),
            block: Mutex::default(),
            wanted: Notify::new(),
            filled: Notify::new(),
        }
    }

    /// An id, if one is at hand. If not, a new block is asked for.
    pub fn take(&self) -> Option<ProducerId> {
        let mut block = self.block.lock();
        if block.is_empty() {
            self.wanted.notify_one();
            return None;
        }
        let id = block.start;
        block.start = id + 1;
        Some(id)
    }

    /// Waits a little for an id to be at hand.
    pub async fn stock_up(&self) {
        let shared = &self.dialer.shared;
        let filled = self.filled.notified();
        if self.block.lock().is_empty() {
            self.wanted.notify_one();
            shared.until(shared.after(ALLOCATION_TIMEOUT), filled).await;
        }
    }

    /// Asks the controller for a block whenever one is wanted.
    pub async fn keep_stocked(self: Arc<Self>) {
        let mut controller = ToController::new(&self.dialer, "producer-ids");
        loop {
            self.wanted.notified().await;
            while self.block.lock().is_empty() {
                if let Some(block) = self.allocate(&mut controller).await {
                    *self.block.lock() = block;
                    self.filled.notify_waiters();
                    break;
                }
                self.dialer.shared.sleep(BACKOFF).await;
            }
        }
    }

    async fn allocate(&self, controller: &mut ToController) -> Option<Range<ProducerId>> {
        let shared = &self.dialer.shared;
        let broker_epoch = **self.signals.epoch.peek();
        let request = AllocateProducerIdsRequest { broker_id: shared.id, broker_epoch, ..Default::default() };
        let deadline = shared.after(ALLOCATION_TIMEOUT);
        let response = controller.call(&request, deadline, |response| response.error_code).await.ok()?;
        let start = response.producer_id_start;
        let is_granted = response.error_code == ErrorCode::NONE && response.producer_id_len > 0;
        is_granted.then(|| start..start + i64::from(response.producer_id_len))
    }
}
