//! The coordinators of groups, transactions and share state, on top of the replicas of their internal topics.
//!
//! What they decide is in the crate `kraftd_coordinator`. Here they get their logs, their clock and their connections.

mod groups;
mod producer_ids;
mod runtime;
mod share_groups;
mod share_state;
mod transactions;

use std::sync::Arc;

pub(crate) use groups::{Groups, named_group};
pub(crate) use runtime::Address;
pub(crate) use share_groups::{ShareGroups, Standing};
pub(crate) use share_state::ShareStates;
pub(crate) use transactions::{Claim, MarkerWriter, Transactions, Verification, Verifier};

use crate::auto_create::TopicCreator;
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
    pub share_groups: Arc<ShareGroups>,
    pub share_states: Arc<ShareStates>,
    producer_ids: Arc<ProducerIds>,
    dialer: Dialer,
}

impl Coordinators {
    pub fn new(
        dialer: &Dialer,
        signals: &Arc<BrokerSignals>,
        replicas: &Arc<Replicas>,
        topic_creator: &Arc<TopicCreator>,
    ) -> Self {
        let shared = &dialer.shared;
        let producer_ids = Arc::new(ProducerIds::new(dialer, signals));
        let groups = Shards::new(shared, signals, replicas);
        let transactions = Arc::new(Transactions::new(shared, Shards::new(shared, signals, replicas), &producer_ids));
        let share_states = ShareStates::new(dialer, signals, replicas, topic_creator);
        Self {
            share_groups: ShareGroups::new(dialer, &groups, &share_states, replicas),
            share_states,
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
        self.share_states.start();
        let marker_sender = MarkerSender::new(&self.dialer, &self.transactions, &self.marker_writer);
        self.transactions.shards.start(TransactionCoordinator::new(shared, &self.producer_ids, marker_sender));
    }
}
