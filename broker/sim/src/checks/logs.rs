//! Checks on the replicas of every partition, made by looking into a broker after each step that it takes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use kraftd_log::{Bound, Log};
use kraftd_metadata::Image;
use kraftd_wire::batch::batches;
use kraftd_wire::{LeaderEpoch, NodeId, Offset, TopicPartition, Uuid};

use super::committed::Committed;
use super::{Checked, Event, Findings, Invariant, files};
use crate::cluster::Cluster;
use crate::plan::TABLE;

/// A damaged replica is read whole, so only this often.
const SCRUB_INTERVAL: Duration = Duration::from_millis(500);

/// Damage that has not been mended.
#[derive(Default)]
struct Rot {
    next_look: Duration,
    /// What was wrong at the last one.
    flaw: String,
}

#[derive(Default)]
struct Replica {
    checked_to: Offset,
    /// The last offset and its epoch, as last seen.
    tail: Option<(Offset, LeaderEpoch)>,
    rotten: Option<Rot>,
    /// A crash just after a rebuild has it done again, as if the replica were damaged.
    was_rebuilt: bool,
    /// The directory and the start of the log when it was found whole again. No other files were looked at.
    mended: Option<(PathBuf, Offset)>,
    /// Where a transaction holds its last stable offset, as last seen.
    held_at: Option<Offset>,
    /// All that the checks depend on, as last seen.
    marks: Option<(Option<LeaderEpoch>, [Offset; 5])>,
}

#[derive(Default)]
struct Partition {
    committed: Committed,
    /// The latest start of any replica. A repair leaves gaps below it, which show if a crash takes the start back.
    deleted_to: Offset,
    leaders: BTreeMap<LeaderEpoch, NodeId>,
    /// The highest high watermark that the leader of each epoch has had.
    high_watermarks: BTreeMap<LeaderEpoch, Offset>,
    replicas: BTreeMap<NodeId, Replica>,
}

#[derive(Default)]
pub struct Logs {
    partitions: BTreeMap<(Uuid, i32), Partition>,
    wounds: u64,
}

impl Logs {
    /// Excuses a replica from every comparison until it is sound again.
    pub fn rot(&mut self, node: NodeId, topic_id: Uuid, index: i32) {
        self.partitions.entry((topic_id, index)).or_default().replicas.entry(node).or_default().rotten =
            Some(Rot::default());
        self.wounds += 1;
    }

    /// Whether a replica that `image` gives to the node is damaged.
    pub fn is_rotten(&self, node: NodeId, image: &Image) -> bool {
        self.partitions.iter().any(|(&(topic_id, index), partition)| {
            let state = || image.topic_by_id(topic_id)?.partition(index);
            let is_rotten = partition.replicas.get(&node).is_some_and(|replica| replica.rotten.is_some());
            is_rotten && state().is_some_and(|state| state.replicas.contains(&node))
        })
    }

    pub fn wounds(&self) -> u64 {
        self.wounds
    }

    /// Has the node's logs read again from their start, to see what its recovery made of them.
    pub fn recheck(&mut self, node: NodeId) {
        self.replicas_of(node).for_each(|replica| (replica.checked_to, replica.marks) = (Offset(0), None));
    }

    /// Keeps what a power loss took from being counted as a truncation.
    pub fn forget_tails(&mut self, node: NodeId) {
        self.replicas_of(node).for_each(|replica| replica.tail = None);
    }

    fn replicas_of(&mut self, node: NodeId) -> impl Iterator<Item = &mut Replica> {
        self.partitions.values_mut().filter_map(move |partition| partition.replicas.get_mut(&node))
    }
}

impl Replica {
    /// Ends the replica's excuse once it is whole again.
    fn look_for_mending(&mut self, cluster: &Cluster, log: &Log, check: impl FnOnce() -> Result<(), String>) {
        let now = cluster.executor.elapsed();
        if self.rotten.as_ref().is_some_and(|rot| rot.next_look <= now) {
            match check() {
                Ok(()) => {
                    cluster.findings.reach(Event::DamageMended);
                    *self = Self {
                        was_rebuilt: true,
                        mended: Some((log.dir().to_owned(), log.local_start_offset())),
                        ..Self::default()
                    };
                }
                Err(flaw) => self.rotten = Some(Rot { next_look: now + SCRUB_INTERVAL, flaw }),
            }
        }
    }

    /// Damage that was deleted, or left behind by a move, is back if a crash undoes that. It must then be mended.
    fn look_for_relapse(&mut self, log: &Log) {
        let is_undone = |(dir, start): &(PathBuf, Offset)| log.local_start_offset() < *start || log.dir() != dir;
        if self.marks.is_none() && self.mended.as_ref().is_some_and(is_undone) {
            self.rotten.get_or_insert_default();
        }
    }

    /// Whether there is anything new to check.
    fn has_changed(&mut self, leads_in: Option<LeaderEpoch>, log: &Log) -> bool {
        let stable = log.last_stable_offset();
        self.held_at = (stable < log.high_watermark()).then_some(stable);
        let offsets = [log.local_start_offset(), log.recovery_point(), stable, log.high_watermark(), log.end_offset()];
        self.marks.replace((leads_in, offsets)) != Some((leads_in, offsets))
    }
}

impl Partition {
    fn see_leader(&mut self, node: NodeId, epoch: LeaderEpoch, name: &TopicPartition, log: &Log) -> Checked {
        if let Some(other) = self.leaders.insert(epoch, node).filter(|other| *other != node) {
            return Err((Invariant::OneLeaderAnEpoch, format!("{other} and {node} lead {name} in epoch {epoch}")));
        }
        let own = self.high_watermarks.entry(epoch).or_default();
        *own = log.high_watermark().max(*own);
        let owed = self.high_watermarks.range(..=epoch).map(|(_, offset)| *offset).max().unwrap_or_default();
        if log.end_offset() < owed {
            let end = log.end_offset();
            let detail = format!("node {node} leads {name} in epoch {epoch} with end {end}, but {owed} was committed");
            return Err((Invariant::NoCommittedRecordLost, detail));
        }
        Ok(())
    }

    fn see_log(&mut self, node: NodeId, name: &TopicPartition, log: &Log, findings: &Findings) -> Checked {
        let replica = self.replicas.entry(node).or_default();
        replica.was_rebuilt |= log.is_stale();
        if replica.was_rebuilt && log.is_damaged() {
            replica.rotten.get_or_insert_default();
        }
        if replica.rotten.is_some() {
            return Ok(());
        }
        let previous_end = replica.tail.map(|(last, _)| last + 1);
        let last = log.end_offset() - 1;
        let tail = log.epoch_at(last).map(|epoch| (last, epoch));
        if let Some((offset, epoch)) = std::mem::replace(&mut replica.tail, tail)
            && offset >= log.local_start_offset().max(replica.checked_to)
            && (offset > last || log.epoch_at(offset) != Some(epoch))
        {
            findings.reach(Event::PartitionTruncation);
        }
        if previous_end
            .is_some_and(|end| end < log.local_start_offset() && log.start_offset() < log.local_start_offset())
        {
            findings.reach(Event::TieredStart);
        }
        self.deleted_to = self.deleted_to.max(log.local_start_offset());
        let owner = || format!("{name} on node {node}");
        replica.checked_to = replica.checked_to.clamp(log.local_start_offset(), log.end_offset());
        while replica.checked_to < log.high_watermark() {
            let from = replica.checked_to;
            let unreadable = |error: String| (Invariant::LogsMatch, format!("{} at offset {from}: {error}", owner()));
            let bytes = log.read_bytes(from, Bound::HighWatermark, 1 << 20).map_err(|e| unreadable(e.to_string()))?;
            for batch in batches(&bytes) {
                let batch = batch.map_err(|error| unreadable(error.to_string()))?;
                if batch.base_offset() > replica.checked_to.max(self.deleted_to) && !self.committed.is_compacted {
                    return Err(unreadable(format!("a gap before offset {}", batch.base_offset())));
                }
                self.committed.admit(batch, owner)?;
                replica.checked_to = batch.next_offset();
            }
            if replica.checked_to == from {
                break;
            }
        }
        self.committed.check_epochs(log, replica.checked_to).map_err(|detail| (Invariant::LogsMatch, owner() + &detail))
    }
}

/// The plan says which logs must be synced, and not their settings: the coordinators' logs count too.
fn check_synced(node: NodeId, name: &TopicPartition, log: &Log) -> Checked {
    let committed = log.high_watermark();
    let synced = log.recovery_point();
    if committed > synced {
        let detail = format!("node {node} has committed {name} to {committed}, and synced it to {synced}");
        return Err((Invariant::CommittedIsSynced, detail));
    }
    Ok(())
}

pub fn inspect_replicas(cluster: &Cluster, id: NodeId) {
    let machine = cluster.machines.get(&id).filter(|machine| !machine.disk.has_stopped());
    let Some((machine, broker)) = machine.and_then(|it| Some((it, it.node()?.broker()?))) else { return };
    let mut logs = cluster.logs.lock();
    broker.replicas.for_each(|replica| {
        let partition = logs.partitions.entry((replica.topic_id, replica.name.partition)).or_default();
        let leads_in = replica.leader_epoch();
        replica.inspect(|log| {
            // The table keeps its gaps when its policy changes.
            partition.committed.is_compacted = log.settings().rules.compacted || *replica.name.topic == *TABLE;
            let seen = partition.replicas.entry(id).or_default();
            seen.look_for_relapse(log);
            seen.look_for_mending(cluster, log, || {
                files::check_whole(&machine.disk, log, replica.topic_id, &partition.committed)
            });
            if seen.has_changed(leads_in, log) {
                if leads_in.is_some() && cluster.plan.synced_writes {
                    cluster.findings.note(check_synced(id, &replica.name, log));
                }
                if let Some(epoch) = leads_in {
                    cluster.findings.note(partition.see_leader(id, epoch, &replica.name, log));
                }
                if !machine.has_bad_disk() {
                    cluster.findings.note(partition.see_log(id, &replica.name, log, &cluster.findings));
                }
            }
        });
    });
}

/// Whether every assigned replica has been compared up to its end, with no transaction open, and all those of a
/// partition end alike.
pub fn have_converged(cluster: &Cluster) -> Result<(), String> {
    cluster.machines.keys().for_each(|id| inspect_replicas(cluster, *id));
    let (image, logs) = (cluster.quorum.lock().image(), cluster.logs.lock());
    for topic in image.topics() {
        for (index, partition) in topic.partitions() {
            let name = TopicPartition::new(topic.name.clone(), index);
            let seen = logs.partitions.get(&(topic.id, index)).ok_or_else(|| format!("no broker has {name}"))?;
            let end = seen.committed.end();
            for id in &partition.replicas {
                let replica = seen.replicas.get(id).ok_or_else(|| format!("broker {id} lacks {name}"))?;
                if let Some(Rot { flaw, .. }) = &replica.rotten {
                    return Err(format!("{name} on broker {id} is still damaged: {flaw}"));
                }
                if let Some(offset) = replica.held_at {
                    return Err(format!("the last stable offset of {name} on broker {id} is held at {offset}"));
                }
                if replica.checked_to != end || replica.tail.is_some_and(|(last, _)| last >= end) {
                    let (reached, tail) = (replica.checked_to, replica.tail);
                    return Err(format!(
                        "{name} ends at {end}; broker {id} has committed {reached}, with tail {tail:?}"
                    ));
                }
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use kraftd_log::{Checkpointed, LogSettings, MemoryDisk, Storage};

    use super::*;

    #[test]
    fn a_mended_replica_is_excused_again_only_if_it_opens_with_files_that_were_not_looked_at() {
        let storage = Storage::new(Arc::new(MemoryDisk::new(0)), 4);
        let known = Checkpointed { log_start: Offset(5), ..Checkpointed::default() };
        let log = Log::open(&storage, Path::new("/a/topic-0"), LogSettings::default(), known, 0).unwrap();
        for (dir, start, is_excused) in [("/a/topic-0", 5, false), ("/a/topic-0", 6, true), ("/b/topic-0", 5, true)] {
            let mut replica = Replica { mended: Some((dir.into(), Offset(start))), ..Replica::default() };
            replica.look_for_relapse(&log);
            assert_eq!(replica.rotten.is_some(), is_excused, "mended in {dir} from offset {start}");
        }
    }
}
