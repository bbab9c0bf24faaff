//! A partition's replicas and leadership, and the two records that carry them.

use kraftd_protocol::{PartitionChangeRecord, PartitionRecord};
use kraftd_wire::{LeaderEpoch, NodeId, UnknownTag, Uuid};

use crate::ReplayError;

/// In a change record. Any other value bumps the leader epoch, even if it names the same leader.
const SAME_LEADER: NodeId = NodeId(-2);
const SAME_RECOVERY_STATE: i8 = -1;

/// The state of one partition.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Partition {
    /// The preferred leader comes first. During a reassignment these are the old and the new replicas together.
    pub replicas: Vec<NodeId>,
    /// The log directory of each of `replicas`.
    pub directories: Vec<Uuid>,
    pub isr: Vec<NodeId>,
    /// The replicas that a reassignment is adding.
    pub adding: Vec<NodeId>,
    /// The replicas that a reassignment will remove.
    pub removing: Vec<NodeId>,
    /// Eligible leader replicas (KIP-966): outside the ISR, yet known to hold every committed record.
    pub elr: Vec<NodeId>,
    /// The last leader, while the partition has none.
    pub last_known_elr: Vec<NodeId>,
    /// [`NodeId::NONE`] while the partition is offline.
    pub leader: NodeId,
    /// The leader was elected uncleanly, and has not yet reported that it has recovered (KIP-704).
    pub recovering: bool,
    pub leader_epoch: LeaderEpoch,
    /// Counts all changes.
    pub partition_epoch: i32,
    pub unknown_tags: Vec<UnknownTag>,
}

impl Partition {
    /// The log directory of `replica`, if it is one.
    pub fn directory(&self, replica: NodeId) -> Option<Uuid> {
        self.replicas.iter().zip(&self.directories).find(|(id, _)| **id == replica).map(|(_, dir)| *dir)
    }

    pub fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// The record that creates this partition as it is.
    pub fn to_record(&self, topic_id: Uuid, index: i32) -> PartitionRecord {
        let unless_empty = |replicas: &[NodeId]| (!replicas.is_empty()).then(|| replicas.to_vec());
        PartitionRecord {
            partition_id: index,
            topic_id,
            replicas: self.replicas.clone(),
            isr: self.isr.clone(),
            removing_replicas: self.removing.clone(),
            adding_replicas: self.adding.clone(),
            leader: self.leader,
            leader_epoch: self.leader_epoch,
            partition_epoch: self.partition_epoch,
            directories: self.directories.clone(),
            leader_recovery_state: self.recovering.into(),
            eligible_leader_replicas: unless_empty(&self.elr),
            last_known_elr: unless_empty(&self.last_known_elr),
            unknown_tags: self.unknown_tags.clone(),
        }
    }

    /// The record that turns this partition into `target`, whose epochs are ignored; `None` if nothing differs.
    ///
    /// Dropping a replica bumps the leader epoch as a new leader does, so that the dropped one is fenced off.
    pub fn change_to(&self, target: &Self, topic_id: Uuid, index: i32) -> Option<PartitionChangeRecord> {
        fn if_changed<T: PartialEq + Clone>(old: &[T], new: &[T]) -> Option<Vec<T>> {
            (old != new).then(|| new.to_vec())
        }
        let new_epoch = target.leader != self.leader || self.replicas.iter().any(|id| !target.replicas.contains(id));
        let same_state = target.recovering == self.recovering;
        let unchanged = PartitionChangeRecord { partition_id: index, topic_id, ..Default::default() };
        let change = PartitionChangeRecord {
            isr: if_changed(&self.isr, &target.isr),
            leader: if new_epoch { target.leader } else { SAME_LEADER },
            replicas: if_changed(&self.replicas, &target.replicas),
            removing_replicas: if_changed(&self.removing, &target.removing),
            adding_replicas: if_changed(&self.adding, &target.adding),
            leader_recovery_state: if same_state { SAME_RECOVERY_STATE } else { target.recovering.into() },
            directories: if_changed(&self.directories, &target.directories),
            eligible_leader_replicas: if_changed(&self.elr, &target.elr),
            last_known_elr: if_changed(&self.last_known_elr, &target.last_known_elr),
            ..unchanged.clone()
        };
        (change != unchanged).then_some(change)
    }

    pub(crate) fn from_record(record: &PartitionRecord) -> Result<Self, ReplayError> {
        Self {
            replicas: record.replicas.clone(),
            directories: record.directories.clone(),
            isr: record.isr.clone(),
            adding: record.adding_replicas.clone(),
            removing: record.removing_replicas.clone(),
            elr: record.eligible_leader_replicas.clone().unwrap_or_default(),
            last_known_elr: record.last_known_elr.clone().unwrap_or_default(),
            leader: record.leader,
            recovering: is_recovering(record.leader_recovery_state)?,
            leader_epoch: record.leader_epoch,
            partition_epoch: record.partition_epoch,
            unknown_tags: record.unknown_tags.clone(),
        }
        .with_a_directory_for_each_replica()
    }

    pub(crate) fn changed(&self, change: &PartitionChangeRecord) -> Result<Self, ReplayError> {
        let latest = |new: &Option<Vec<NodeId>>, old: &Vec<NodeId>| new.as_ref().unwrap_or(old).clone();
        let same_leader = change.leader == SAME_LEADER;
        Self {
            replicas: latest(&change.replicas, &self.replicas),
            directories: change.directories.as_ref().unwrap_or(&self.directories).clone(),
            isr: latest(&change.isr, &self.isr),
            adding: latest(&change.adding_replicas, &self.adding),
            removing: latest(&change.removing_replicas, &self.removing),
            elr: latest(&change.eligible_leader_replicas, &self.elr),
            last_known_elr: latest(&change.last_known_elr, &self.last_known_elr),
            leader: if same_leader { self.leader } else { change.leader },
            recovering: match change.leader_recovery_state {
                SAME_RECOVERY_STATE => self.recovering,
                state => is_recovering(state)?,
            },
            leader_epoch: if same_leader { self.leader_epoch } else { self.leader_epoch.next() },
            partition_epoch: self.partition_epoch.saturating_add(1),
            unknown_tags: self.unknown_tags.clone(),
        }
        .with_a_directory_for_each_replica()
    }

    /// Records from before 3.7-IV2 name no directories.
    fn with_a_directory_for_each_replica(mut self) -> Result<Self, ReplayError> {
        if self.directories.iter().all(|&dir| dir == Uuid::DIRECTORY_MIGRATING) {
            self.directories.resize(self.replicas.len(), Uuid::DIRECTORY_MIGRATING);
        }
        if self.directories.len() != self.replicas.len() {
            return Err(ReplayError::DirectoryCount {
                replicas: self.replicas.len(),
                directories: self.directories.len(),
            });
        }
        Ok(self)
    }
}

fn is_recovering(state: i8) -> Result<bool, ReplayError> {
    match state {
        0 => Ok(false),
        1 => Ok(true),
        value => Err(ReplayError::InvalidValue { field: "LeaderRecoveryState", value }),
    }
}
