//! Checks on the quorum and the metadata, made each time a node learns something new.

use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_log::Disk;
use kraftd_metadata::{Image, Partition};
use kraftd_node::Node;
use kraftd_wire::batch::batches;
use kraftd_wire::{LeaderEpoch, NodeId, Offset, TopicPartition};

use super::committed::Committed;
use super::{Checked, Event, Findings, Invariant};
use crate::cluster::{Cluster, Machine};
use crate::disk::METADATA_PARTITION;

/// Comparing images is slow, and a difference lasts, so only those at some offsets are compared.
const COMPARED_EVERY: i64 = 8;

/// What any node has ever known.
#[derive(Default)]
pub struct Quorum {
    leaders: BTreeMap<LeaderEpoch, NodeId>,
    images: BTreeMap<Offset, Image>,
    log: Committed,
}

impl Quorum {
    /// The newest image that a node has had.
    pub fn image(&self) -> Image {
        self.images.values().next_back().cloned().unwrap_or_default()
    }

    /// Those that the newest image gives to the partition.
    pub fn replicas(&self, name: &TopicPartition) -> Vec<NodeId> {
        self.image().partition(&name.topic, name.partition).map(|state| state.replicas.to_vec()).unwrap_or_default()
    }

    /// The latest leader of the quorum, and that of some partition.
    pub fn leaders(&self) -> Vec<NodeId> {
        let image = self.image();
        let of_partition = image.topics().last().and_then(|topic| topic.partition(0)?.leader.known());
        self.leaders.values().next_back().copied().into_iter().chain(of_partition).collect()
    }

    fn see_leader(&mut self, epoch: LeaderEpoch, leader: NodeId, findings: &Findings) -> Checked {
        match self.leaders.insert(epoch, leader) {
            Some(other) if other != leader => {
                return Err((Invariant::OneLeaderAnEpoch, format!("{other} and {leader} lead quorum epoch {epoch}")));
            }
            None if self.leaders.len() > 1 => findings.reach(Event::QuorumElection),
            _ => {}
        }
        Ok(())
    }

    fn see_image(&mut self, node: NodeId, offset: Offset, image: &Image, findings: &Findings) -> Checked {
        if let Some((_, newest)) = self.images.last_key_value().filter(|(newest, _)| **newest < offset) {
            count_changes(newest, image, findings);
        }
        let first = self.images.entry(offset).or_insert_with(|| image.clone());
        if offset.0 % COMPARED_EVERY == 0 && first != image {
            return Err((Invariant::LogsMatch, format!("node {node} has another image at offset {offset}")));
        }
        Ok(())
    }

    /// Compares the node's files with what others have applied, from `from` up to and including `last`.
    fn see_log(&mut self, machine: &Machine, may_be_damaged: bool, from: Offset, last: Offset) -> Checked {
        let directory = machine.config.metadata_log_dir.join(METADATA_PARTITION);
        let owner = || format!("the metadata log of node {}", machine.config.node_id);
        // A disk that has stopped for a crash cannot be read.
        let names = machine.disk.list(&directory).unwrap_or_default().into_iter().map(|entry| entry.name);
        for name in names.rev() {
            let Some(base) = name.strip_suffix(".log").and_then(|base| base.parse().ok()).map(Offset) else { continue };
            let segment = machine.disk.read(&directory.join(name)).ok().flatten().unwrap_or_default();
            for batch in batches(&segment).map_while(Result::ok) {
                if (from..=last).contains(&batch.last_offset()) && (!may_be_damaged || batch.verify().is_ok()) {
                    self.log.admit(batch, owner)?;
                }
            }
            if base <= from {
                break;
            }
        }
        Ok(())
    }
}

fn count_changes(old: &Image, new: &Image, findings: &Findings) {
    for broker in new.brokers().filter(|broker| broker.is_fenced()) {
        if old.broker(broker.id()).is_some_and(|before| !before.is_fenced()) {
            findings.reach(Event::BrokerFenced);
        }
    }
    for topic in new.topics_changed_since(old) {
        for (old, new) in topic.partitions().filter_map(|change| change.old.zip(change.new)) {
            let elected = new.leader != old.leader && new.leader != NodeId::NONE;
            let events = [
                (elected, Event::PartitionElection),
                (elected && !old.isr.contains(&new.leader), Event::ElectionOutsideIsr),
                (new.isr != old.isr, Event::IsrChange),
                (old.is_reassigning() && !new.is_reassigning(), Event::Reassignment),
            ];
            events.into_iter().filter(|(happened, _)| *happened).for_each(|(_, event)| findings.reach(event));
        }
    }
}

pub async fn watch_leader(cluster: Arc<Cluster>, node: Node) {
    let mut view = node.shared().quorum.get();
    loop {
        if let Some((leader, _)) = view.leader {
            cluster.findings.note(cluster.quorum.lock().see_leader(view.epoch, leader, &cluster.findings));
        }
        view = node.shared().quorum.changed_from(&view).await;
    }
}

pub async fn watch_metadata(cluster: Arc<Cluster>, node: Node) {
    let (id, mut checked_to) = (node.shared().id, Offset::NONE);
    loop {
        let seen = node.shared().metadata.wait_until(|metadata| metadata.offset != checked_to).await;
        if seen.offset < checked_to {
            let detail = format!("the image of node {id} went back from offset {checked_to} to {}", seen.offset);
            cluster.findings.violate(Invariant::NoCommittedRecordLost, detail);
        }
        let mut quorum = cluster.quorum.lock();
        let (machine, may_be_damaged) = (&cluster.machines[&id], cluster.plan.damages_metadata);
        cluster.findings.note(quorum.see_log(machine, may_be_damaged, checked_to + 1, seen.offset));
        cluster.findings.note(quorum.see_image(id, seen.offset, &seen.image, &cluster.findings));
        checked_to = seen.offset;
    }
}

/// Whether the broker's present process is registered, active, and in the ISR of all its partitions.
pub fn is_in_sync(cluster: &Cluster, id: NodeId) -> Result<(), String> {
    let node = cluster.machines[&id].node().ok_or_else(|| format!("broker {id} is not running"))?;
    let image = cluster.quorum.lock().image();
    if !image
        .broker(id)
        .is_some_and(|broker| broker.incarnation_id() == node.shared().incarnation_id && broker.is_active())
    {
        return Err(format!("broker {id} is not registered and active: {:?}", node.readiness()));
    }
    let lags = |partition: &Partition| partition.replicas.contains(&id) && !partition.isr.contains(&id);
    for topic in image.topics() {
        if let Some((index, partition)) = topic.partitions().find(|(_, partition)| lags(partition)) {
            let end = |id: NodeId| {
                let replica = cluster.machines.get(&id)?.node()?.broker()?.replicas.get(&topic.name, index)?;
                replica.inspect(|log| log.end_offset())
            };
            let ends = [id, partition.leader].map(end);
            return Err(format!(
                "broker {id} is not in the ISR of {}-{index}: its log and the leader's end at {ends:?}: {partition:?}",
                topic.name
            ));
        }
    }
    Ok(())
}
