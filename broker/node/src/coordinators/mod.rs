//! The coordinators of groups and of transactions, on top of the replicas of their internal topics.
//!
//! What they decide is in the crate `kraftd_coordinator`. Here they get their logs, their clock and their connections.

mod groups;
mod producer_ids;
mod runtime;
mod transactions;

use std::sync::Arc;

pub(crate) use groups::{Groups, gather, named_group};
pub(crate) use runtime::Address;
pub(crate) use transactions::{Claim, MarkerWriter, Transactions, Verification, Verifier};

use crate::broker_signals::BrokerSignals;
use crate::host::Lane;
use crate::peer::Dialer;
use crate::replicas::Replicas;
use groups::GroupCoordinator;
use producer_ids::ProducerIds;
use runtime::Shards;
use transactions::{MarkerSender, TransactionCoordinator};

/// A broker's coordinators. A handler is given only the ones that it uses.
pub(crate) struct Coordinators {
    pub groups: Arc<Groups>,
    pub transactions: Arc<Transactions>,
    pub marker_writer: Arc<MarkerWriter>,
    pub verifier: Verifier,
    producer_ids: Arc<ProducerIds>,
    dialer: Dialer,
}

impl Coordinators {
    pub fn new(dialer: &Dialer, signals: &Arc<BrokerSignals>, replicas: &Arc<Replicas>) -> Self {
        let shared = &dialer.shared;
        let producer_ids = Arc::new(ProducerIds::new(dialer, signals));
        let groups = Shards::new(shared, signals, replicas);
        let transactions = Arc::new(Transactions::new(shared, Shards::new(shared, signals, replicas), &producer_ids));
        Self {
            marker_writer: Arc::new(MarkerWriter::new(shared, replicas, &groups)),
            verifier: Verifier::new(dialer, signals, &transactions),
            groups,
            transactions,
            producer_ids,
            dialer: dialer.clone(),
        }
    }

    /// Call it once the partitions follow the metadata.
    pub fn start(&self) {
        let shared = &self.dialer.shared;
        shared.spawn(Lane::Data, self.producer_ids.clone().keep_stocked());
        self.groups.start(GroupCoordinator::new(shared));
        let marker_sender = MarkerSender::new(&self.dialer, &self.transactions, &self.marker_writer);
        self.transactions.shards.start(TransactionCoordinator::new(shared, &self.producer_ids, marker_sender));
    }
}
