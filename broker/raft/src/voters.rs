//! Who votes: voter sets, and their history along the log (KIP-853).

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use kraftd_protocol::{VotersRecord, voters_record};
use kraftd_wire::{Endpoint, NodeId, Offset, Uuid};

/// The levels of `kraft.version` that this crate speaks. Level 1 keeps the voters in the log.
pub const KRAFT_VERSIONS: RangeInclusive<i16> = 0..=1;

/// A node's controller listeners, by name.
pub type Listeners = BTreeMap<String, Endpoint>;

/// A replica of the metadata log: a node, and the disk that it keeps the log on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReplicaKey {
    pub id: NodeId,
    /// [`Uuid::ZERO`] when it is not known, as in a static quorum.
    pub directory_id: Uuid,
}

impl ReplicaKey {
    /// The node `id`, on whichever disk.
    pub fn any_directory(id: NodeId) -> Self {
        Self { id, directory_id: Uuid::ZERO }
    }

    /// Whether this key names `replica`. A key without a directory names every disk of its node.
    pub fn names(self, replica: Self) -> bool {
        self.id == replica.id && self.directory_id.known().is_none_or(|id| id == replica.directory_id)
    }
}

impl fmt::Display for ReplicaKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.directory_id.known() {
            Some(directory) => write!(f, "{} (directory {directory})", self.id),
            None => self.id.fmt(f),
        }
    }
}

/// A member of the quorum.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Voter {
    pub key: ReplicaKey,
    pub listeners: Listeners,
    pub kraft_versions: RangeInclusive<i16>,
}

impl Voter {
    /// A voter that speaks [`KRAFT_VERSIONS`].
    pub fn new(key: ReplicaKey, listeners: Listeners) -> Self {
        Self { key, listeners, kraft_versions: KRAFT_VERSIONS }
    }
}

/// The members of the quorum. No two have the same node id.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct VoterSet(BTreeMap<NodeId, Voter>);

impl VoterSet {
    pub fn iter(&self) -> impl Iterator<Item = &Voter> {
        self.0.values()
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> {
        self.0.keys().copied()
    }

    pub fn get(&self, id: NodeId) -> Option<&Voter> {
        self.0.get(&id)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `replica` votes. A voter's node on another disk does not.
    pub fn contains(&self, replica: ReplicaKey) -> bool {
        self.get(replica.id).is_some_and(|voter| voter.key.names(replica))
    }

    pub(crate) fn majority(&self) -> usize {
        self.len() / 2 + 1
    }

    /// The greatest value that a majority of the voters have reached.
    pub(crate) fn reached_by_majority<T: Ord>(&self, value: impl FnMut(&Voter) -> T) -> Option<T> {
        let mut values: Vec<T> = self.iter().map(value).collect();
        values.sort_unstable();
        values.into_iter().nth_back(self.majority() - 1)
    }

    /// The set with `voter` added, or put in the place of the one with its id.
    pub(crate) fn with(&self, voter: Voter) -> Self {
        self.iter().cloned().chain([voter]).collect()
    }

    pub(crate) fn without(&self, id: NodeId) -> Self {
        self.iter().filter(|voter| voter.key.id != id).cloned().collect()
    }
}

impl FromIterator<Voter> for VoterSet {
    fn from_iter<I: IntoIterator<Item = Voter>>(voters: I) -> Self {
        Self(voters.into_iter().map(|voter| (voter.key.id, voter)).collect())
    }
}

impl fmt::Display for VoterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<String> = self.iter().map(|voter| voter.key.to_string()).collect();
        write!(f, "[{}]", keys.join(", "))
    }
}

/// A message's list of named listeners, from [`Listeners`]. Every message has a type of its own for one.
macro_rules! listeners_to {
    ($type:path, $listeners:expr) => {{
        use $type as Listener;
        $listeners
            .iter()
            .map(|(name, at)| Listener {
                name: name.clone(),
                host: at.host.clone(),
                port: at.port,
                ..Default::default()
            })
            .collect()
    }};
}

/// The reverse of [`listeners_to`].
macro_rules! listeners_from {
    ($list:expr) => {
        $list
            .iter()
            .map(|listener| (listener.name.clone(), kraftd_wire::Endpoint::new(&*listener.host, listener.port)))
            .collect::<$crate::Listeners>()
    };
}

pub(crate) use {listeners_from, listeners_to};

impl From<&VotersRecord> for VoterSet {
    fn from(record: &VotersRecord) -> Self {
        let voter = |voter: &voters_record::Voter| Voter {
            key: ReplicaKey { id: voter.voter_id, directory_id: voter.voter_directory_id },
            listeners: listeners_from!(voter.endpoints),
            kraft_versions: voter.kraft_version_feature.min_supported_version
                ..=voter.kraft_version_feature.max_supported_version,
        };
        record.voters.iter().map(voter).collect()
    }
}

impl From<&VoterSet> for VotersRecord {
    fn from(voters: &VoterSet) -> Self {
        let voter = |voter: &Voter| voters_record::Voter {
            voter_id: voter.key.id,
            voter_directory_id: voter.key.directory_id,
            endpoints: listeners_to!(voters_record::Endpoint, voter.listeners),
            kraft_version_feature: voters_record::KRaftVersionFeature {
                min_supported_version: *voter.kraft_versions.start(),
                max_supported_version: *voter.kraft_versions.end(),
                ..Default::default()
            },
            ..Default::default()
        };
        Self { voters: voters.iter().map(voter).collect(), ..Default::default() }
    }
}

/// The voter sets that the latest snapshot and the log hold. A set is in force once it is appended, so a truncation
/// can bring an earlier one back.
#[derive(Debug)]
pub(crate) struct VoterHistory {
    /// `controller.quorum.voters`, in force until a set is stored.
    configured: VoterSet,
    /// Each set with the offset after its record. That of the bootstrap snapshot is at 0.
    stored: Vec<(Offset, VoterSet)>,
}

impl VoterHistory {
    pub fn new(configured: VoterSet) -> Self {
        Self { configured, stored: Vec::new() }
    }

    pub fn latest(&self) -> &VoterSet {
        self.stored.last().map_or(&self.configured, |(_, voters)| voters)
    }

    /// Where the log ends with the latest stored set. `None` in a static quorum.
    pub fn changed_at(&self) -> Option<Offset> {
        self.stored.last().map(|(end, _)| *end)
    }

    /// The stored set that is in force in a log that ends at `end`.
    pub fn stored_at(&self, end: Offset) -> Option<&VoterSet> {
        self.stored.iter().rfind(|(at, _)| *at <= end).map(|(_, voters)| voters)
    }

    pub fn push(&mut self, end: Offset, voters: VoterSet) {
        self.stored.push((end, voters));
    }

    pub fn truncate_to(&mut self, end: Offset) {
        self.stored.retain(|(at, _)| *at <= end);
    }

    /// Starts again from a snapshot.
    pub fn reset(&mut self, end: Offset, voters: Option<VoterSet>) {
        self.stored = voters.map(|voters| (end, voters)).into_iter().collect();
    }

    /// Forgets the sets that were replaced at or before `end`.
    pub fn forget_before(&mut self, end: Offset) {
        let replaced = self.stored.partition_point(|(at, _)| *at <= end).saturating_sub(1);
        self.stored.drain(..replaced);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(ids: &[i32]) -> VoterSet {
        ids.iter().map(|&id| Voter::new(ReplicaKey::any_directory(NodeId(id)), Listeners::new())).collect()
    }

    #[test]
    fn a_voter_on_another_disk_is_no_voter_unless_the_quorum_is_static() {
        let on = |directory| ReplicaKey { id: NodeId(1), directory_id: Uuid(directory) };
        let dynamic: VoterSet = [Voter::new(on(500), Listeners::new())].into_iter().collect();
        assert!(dynamic.contains(on(500)) && !dynamic.contains(on(501)) && !dynamic.contains(on(0)));
        assert!(set(&[1]).contains(on(501)));
    }

    #[test]
    fn half_of_an_even_quorum_is_no_majority() {
        let reached = |ids: &[i32]| set(ids).reached_by_majority(|voter| voter.key.id.0);
        assert_eq!([reached(&[]), reached(&[1, 2, 3]), reached(&[1, 2, 3, 4])], [None, Some(2), Some(2)]);
    }

    #[test]
    fn truncation_brings_back_the_earlier_voters() {
        let mut history = VoterHistory::new(set(&[1]));
        history.push(Offset(5), set(&[1, 2]));
        history.push(Offset(9), set(&[1, 2, 3]));
        history.forget_before(Offset(8));
        history.truncate_to(Offset(8));
        assert_eq!(history.latest(), &set(&[1, 2]));
        history.truncate_to(Offset(4));
        assert_eq!((history.latest(), history.changed_at()), (&set(&[1]), None));
    }
}
