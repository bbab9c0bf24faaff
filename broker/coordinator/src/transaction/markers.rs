//! The markers of a decided transaction, and its completion once they are written.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use kraftd_wire::batch::Producer;
use kraftd_wire::{Now, TopicPartition};

use super::TransactionShard;
use super::state::{Phase, Protocol};

/// An order to write a commit or abort marker to each of a transaction's partitions.
#[derive(Debug, Clone)]
pub struct Markers {
    pub transactional_id: String,
    pub producer: Producer,
    pub commit: bool,
    pub protocol: Protocol,
    pub partitions: BTreeSet<TopicPartition>,
    order: Weak<()>,
}

impl Markers {
    /// False once the transaction is complete or its shard is gone. Nothing more may be sent then: under the classic
    /// protocol a late marker would end the producer's next transaction.
    pub fn is_awaited(&self) -> bool {
        self.order.strong_count() > 0
    }
}

/// The shard's half of an order. Successive transactions can share a producer and an epoch, so identity tells their
/// orders apart.
pub(super) struct Awaited(Arc<()>);

impl TransactionShard {
    /// Notes the partitions that have their marker, or that no longer exist. The last completes the transaction.
    pub fn markers_written(&mut self, markers: &Markers, written: &[TopicPartition], now: Now) {
        let id = &markers.transactional_id;
        let is_current = self.awaited.get(id).is_some_and(|awaited| Arc::as_ptr(&awaited.0) == markers.order.as_ptr());
        let Some(transaction) = self.transactions.get_mut(id).filter(|_| is_current) else { return };
        for partition in written {
            transaction.partitions.remove(partition);
        }
        if transaction.partitions.is_empty() {
            self.awaited.remove(id);
            self.send_markers(id, now);
        }
    }

    /// Takes up the prepared transactions that have no markers out.
    pub(super) fn resume_endings(&mut self, now: Now) {
        for id in self.ids_where(|transaction| matches!(transaction.phase, Phase::Prepare { .. })) {
            if !self.awaited.contains_key(&id) {
                self.send_markers(&id, now);
            }
        }
    }

    /// Orders the markers that a prepared transaction lacks, or completes it. As an effect, the order leaves only once
    /// the decision is committed.
    pub(super) fn send_markers(&mut self, id: &str, now: Now) {
        let Some(transaction) = self.transactions.get(id) else { return };
        if transaction.partitions.is_empty() {
            let _resumed_later = self.store(id, transaction.completed(), now);
            return;
        }
        let awaited = Awaited(Arc::new(()));
        self.outbox.effects.push(Markers {
            transactional_id: id.to_owned(),
            producer: transaction.producer,
            commit: transaction.phase == Phase::Prepare { commit: true },
            protocol: transaction.protocol,
            partitions: transaction.partitions.clone(),
            order: Arc::downgrade(&awaited.0),
        });
        self.awaited.insert(id.to_owned(), awaited);
    }
}
