//! Producer ids, handed out from blocks that the controller allocates.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use kraftd_protocol::AllocateProducerIdsRequest;
use kraftd_wire::{ErrorCode, ProducerId};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::broker::Broker;
use crate::shared::Shared;
use crate::to_controller::ToController;

/// After this the client is told to try again, well within its own timeout.
const ALLOCATION_TIMEOUT: Duration = Duration::from_secs(3);
const BACKOFF: Duration = Duration::from_millis(100);

/// What is left of a block is lost with the process, so no id is ever given twice.
#[derive(Default)]
pub struct ProducerIds {
    block: Mutex<Range<ProducerId>>,
    wanted: Notify,
    filled: Notify,
}

impl ProducerIds {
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
    pub async fn stock_up(&self, shared: &Shared) {
        let filled = self.filled.notified();
        if self.block.lock().is_empty() {
            self.wanted.notify_one();
            shared.until(shared.after(ALLOCATION_TIMEOUT), filled).await;
        }
    }
}

/// Asks the controller for a block whenever one is wanted.
pub(crate) async fn allocate(broker: Arc<Broker>) {
    let Broker { shared, producer_ids: ids, .. } = &*broker;
    let epoch = &broker.signals.epoch;
    let mut controller = ToController::new(&broker.dialer, "producer-ids");
    loop {
        ids.wanted.notified().await;
        while ids.block.lock().is_empty() {
            let request =
                AllocateProducerIdsRequest { broker_id: shared.id, broker_epoch: **epoch.peek(), ..Default::default() };
            match controller.call(&request, shared.after(ALLOCATION_TIMEOUT), |response| response.error_code).await {
                Ok(response) if response.error_code == ErrorCode::NONE && response.producer_id_len > 0 => {
                    let start = response.producer_id_start;
                    *ids.block.lock() = start..start + i64::from(response.producer_id_len);
                    ids.filled.notify_waiters();
                    break;
                }
                _ => shared.sleep(BACKOFF).await,
            }
        }
    }
}
