//! Transactions by hand, as fast as a cluster takes them, in either version of the protocol.

use std::collections::BTreeMap;

use kraftd_e2e::{Batch, Client, Cluster, Topic, eventually, groups, requests};
use kraftd_protocol::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kraftd_protocol::txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic};
use kraftd_protocol::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest, ProduceRequest,
    TxnOffsetCommitRequest,
};
use kraftd_wire::{NodeId, Offset, ProducerId};

use crate::migration::state::until_ok;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// The epoch stays from one transaction to the next.
    Classic,
    Kip890,
}

/// A transactional producer, on a cluster whose leaders stay. Its group has the name of its transactional id.
pub struct Transactor<'a> {
    cluster: &'a Cluster,
    clients: BTreeMap<NodeId, Client>,
    protocol: Protocol,
    id: String,
    coordinator: NodeId,
    group_coordinator: NodeId,
    producer_id: ProducerId,
    producer_epoch: i16,
    sequences: BTreeMap<(String, i32), i32>,
    leaders: BTreeMap<(String, i32), NodeId>,
}

impl<'a> Transactor<'a> {
    pub fn new(cluster: &'a Cluster, id: &str, protocol: Protocol) -> Self {
        let transactional_id = Some(id.to_owned());
        let init = InitProducerIdRequest { transactional_id, transaction_timeout_ms: 600_000, ..Default::default() };
        let (coordinator, given) = eventually("the producer gets its id", || {
            let coordinator = cluster.client().call(&groups::find(id, 1)).coordinators.pop()?.node_id.known()?;
            Some((coordinator, cluster.connect(coordinator).call(&init))).filter(|(_, it)| it.error_code.is_ok())
        });
        Self {
            cluster,
            clients: cluster.brokers().into_iter().map(|node| (node, cluster.connect(node))).collect(),
            protocol,
            id: id.to_owned(),
            coordinator,
            group_coordinator: groups::coordinator(cluster, id),
            producer_id: given.producer_id,
            producer_epoch: given.producer_epoch,
            sequences: BTreeMap::new(),
            leaders: BTreeMap::new(),
        }
    }

    fn client(&mut self, node: NodeId) -> &mut Client {
        self.clients.get_mut(&node).unwrap()
    }

    fn version(&self, classic: i16, kip_890: i16) -> i16 {
        if self.protocol == Protocol::Classic { classic } else { kip_890 }
    }

    pub fn write(&mut self, topic: &Topic, partition: i32, values: &[String]) {
        if self.protocol == Protocol::Classic {
            let name = topic.name.clone();
            let add = AddPartitionsToTxnRequest {
                v3_and_below_transactional_id: self.id.clone(),
                v3_and_below_producer_id: self.producer_id,
                v3_and_below_producer_epoch: self.producer_epoch,
                v3_and_below_topics: vec![AddPartitionsToTxnTopic {
                    name,
                    partitions: vec![partition],
                    ..Default::default()
                }],
                ..Default::default()
            };
            until_ok(self.client(self.coordinator), 3, &add, |it| {
                it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
            });
        }
        let key = (topic.name.clone(), partition);
        let leader = *self.leaders.entry(key.clone()).or_insert_with(|| self.cluster.leader(topic, partition));
        let sequence = self.sequences.entry(key).or_default();
        let batch = Batch::of(values).producer(self.producer_id, self.producer_epoch, *sequence).transactional();
        *sequence += values.len() as i32;
        let transactional_id = Some(self.id.clone());
        let write = ProduceRequest { transactional_id, ..requests::produce(topic, partition, -1, batch.encode()) };
        let version = self.version(11, 12);
        until_ok(self.client(leader), version, &write, |it| it.responses[0].partition_responses[0].error_code);
    }

    pub fn commit_offset(&mut self, topic: &Topic, partition_index: i32, committed_offset: Offset) {
        let Self { producer_id, producer_epoch, .. } = *self;
        if self.protocol == Protocol::Classic {
            let add = AddOffsetsToTxnRequest {
                transactional_id: self.id.clone(),
                group_id: self.id.clone(),
                producer_id,
                producer_epoch,
                ..Default::default()
            };
            until_ok(self.client(self.coordinator), 3, &add, |it| it.error_code);
        }
        let partitions =
            vec![TxnOffsetCommitRequestPartition { partition_index, committed_offset, ..Default::default() }];
        let commit = TxnOffsetCommitRequest {
            transactional_id: self.id.clone(),
            group_id: self.id.clone(),
            producer_id,
            producer_epoch,
            topics: vec![TxnOffsetCommitRequestTopic { name: topic.name.clone(), partitions, ..Default::default() }],
            ..Default::default()
        };
        let version = self.version(4, 5);
        until_ok(self.client(self.group_coordinator), version, &commit, |it| it.topics[0].partitions[0].error_code);
    }

    pub fn end(&mut self, committed: bool) {
        let Self { producer_id, producer_epoch, .. } = *self;
        let transactional_id = self.id.clone();
        let end = EndTxnRequest { transactional_id, producer_id, producer_epoch, committed, ..Default::default() };
        let version = self.version(4, 5);
        until_ok(self.client(self.coordinator), version, &end, |it| it.error_code);
        if self.protocol == Protocol::Kip890 {
            self.producer_epoch += 1;
            self.sequences.clear();
        }
    }
}
