//! How a shard of transactions is made, and what becomes of the markers that it orders.

use std::sync::Arc;

use kraftd_config::broker as key;
use kraftd_coordinator::transaction::{Markers, Settings, TransactionShard};
use kraftd_wire::millis;

use super::marker_sender::MarkerSender;
use crate::coordinators::producer_ids::ProducerIds;
use crate::coordinators::runtime::{Coordinator, Term};
use crate::host::Lane;
use crate::shared::Shared;

pub(in crate::coordinators) struct TransactionCoordinator {
    shared: Arc<Shared>,
    producer_ids: Arc<ProducerIds>,
    marker_sender: Arc<MarkerSender>,
}

impl TransactionCoordinator {
    pub fn new(shared: &Arc<Shared>, producer_ids: &Arc<ProducerIds>, marker_sender: MarkerSender) -> Self {
        Self { shared: shared.clone(), producer_ids: producer_ids.clone(), marker_sender: Arc::new(marker_sender) }
    }
}

impl Coordinator for TransactionCoordinator {
    type Shard = TransactionShard;

    fn new_shard(&self) -> TransactionShard {
        let config = &self.shared.config.settings;
        let settings = Settings {
            max_timeout_ms: config.get(key::TRANSACTION_MAX_TIMEOUT_MS),
            id_expiration_ms: config.get(key::TRANSACTIONAL_ID_EXPIRATION_MS).into(),
            abort_interval: millis(config.get(key::TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS)),
            expiration_interval: millis(config.get(key::TRANSACTION_REMOVE_EXPIRED_TRANSACTION_CLEANUP_INTERVAL_MS)),
        };
        let producer_ids = self.producer_ids.clone();
        TransactionShard::new(settings, Box::new(move || producer_ids.take()))
    }

    fn carry_out(&self, markers: Markers, term: Term) {
        self.shared.spawn(Lane::Data, self.marker_sender.clone().send(markers, term.leader_epoch));
    }
}
