//! Transactions, from their coordinators and from the partitions that they write to.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use kraftd_client::admin::{ListedTransaction, ProducerState, Transaction};
use kraftd_protocol::ListTransactionsRequest;
use kraftd_wire::{NodeId, TopicPartition};

use super::{Cluster, Partition};

const STATE_TOPIC: &str = "__transaction_state";

/// A producer, as one partition knows it.
pub struct Writer {
    pub partition: TopicPartition,
    pub state: ProducerState,
}

impl Writer {
    pub fn has_open_transaction(&self) -> bool {
        self.state.current_txn_start_offset.known().is_some()
    }
}

impl Cluster {
    pub async fn transaction_coordinator(&self, id: &str) -> Result<NodeId> {
        let (coordinator, address) = self.ask(async |it| it.find_transaction_coordinator(id).await).await??;
        self.addresses.borrow_mut().insert(coordinator, address);
        Ok(coordinator)
    }

    pub async fn transaction(&self, id: &str, coordinator: NodeId) -> Result<Option<Transaction>> {
        Ok(self.ask_broker(coordinator, async |it| it.describe_transaction(id).await).await??)
    }

    /// Each with its coordinator, by transactional id. It fails unless every coordinator has answered.
    pub async fn list_transactions(
        &self,
        filter: &ListTransactionsRequest,
    ) -> Result<Vec<(NodeId, ListedTransaction)>> {
        let view = self.view_of(&[STATE_TOPIC], false).await?;
        view.partitions().try_for_each(|partition| partition.led_by().map(drop))?;
        let list = async |broker: &NodeId| -> Result<_> {
            let listed = self.ask_broker(*broker, async |it| it.list_transactions(filter).await).await?;
            let listed = listed.with_context(|| format!("broker {broker}"))?;
            Ok(Vec::from_iter(listed.into_iter().map(|transaction| (*broker, transaction))))
        };
        let mut all = Vec::from_iter(try_join_all(view.brokers.keys().map(list)).await?.into_iter().flatten());
        all.sort_by(|(_, a), (_, b)| a.transactional_id.cmp(&b.transactional_id));
        Ok(all)
    }

    /// The producers of `partitions`, as `broker` knows them, or else each one's leader.
    pub async fn writers(&self, partitions: &[&Partition], broker: Option<NodeId>) -> Result<Vec<Writer>> {
        let mut by_broker = BTreeMap::<_, Vec<_>>::new();
        for partition in partitions {
            by_broker.entry(broker.map_or_else(|| partition.led_by(), Ok)?).or_default().push(&partition.name);
        }
        let mut writers = Vec::new();
        for (broker, names) in by_broker {
            for (partition, verdict) in self.ask_broker(broker, async |it| it.producers(&names).await).await?? {
                let states = verdict.with_context(|| format!("{partition} on broker {broker}"))?;
                writers.extend(states.into_iter().map(|state| Writer { partition: partition.clone(), state }));
            }
        }
        writers.sort_by_key(|it| (it.partition.clone(), it.state.producer_id));
        Ok(writers)
    }

    /// For each of `writers`, the transactional id whose coordinator will end its transaction, if there is one.
    pub async fn owners(&self, writers: &[Writer]) -> Result<Vec<Option<String>>> {
        if writers.is_empty() {
            return Ok(Vec::new());
        }
        let producers = BTreeSet::from_iter(writers.iter().map(|it| it.state.producer_id));
        let filter = ListTransactionsRequest { producer_id_filters: Vec::from_iter(producers), ..Default::default() };
        let mut owners = BTreeMap::new();
        for (coordinator, listed) in self.list_transactions(&filter).await? {
            let transaction = self.transaction(&listed.transactional_id, coordinator).await?;
            for partition in transaction.into_iter().flat_map(|it| it.partitions) {
                owners.insert((listed.producer_id, partition), listed.transactional_id.clone());
            }
        }
        Ok(writers.iter().map(|it| owners.get(&(it.state.producer_id, it.partition.clone())).cloned()).collect())
    }
}
