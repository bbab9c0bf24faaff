//! The world's Kafka. It refuses what Kafka refuses, and panics at what Kafka would let an operator do to its harm.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::world::World;
use crate::observe::{Metadata, Partition, Progress, Quorum};
use crate::plan::{Edits, Request};
use crate::settings::{CORDONS_SINCE, KRAFT_VERSION, METADATA_VERSION, THROTTLED_RATES, THROTTLED_REPLICAS, level_of};
use crate::volume::{FIRST_CONTROLLER_ID, Founding, Order};

#[derive(Default)]
pub struct Kafka {
    /// With their directory ids, once the quorum is dynamic.
    pub voters: BTreeMap<NodeId, Option<String>>,
    pub leader: Option<NodeId>,
    /// The voters have changed since the last tick.
    pub uncommitted: bool,
    pub log_ends: BTreeMap<NodeId, Offset>,
    pub version: i16,
    pub features: BTreeMap<String, i16>,
    pub brokers: BTreeMap<NodeId, Option<String>>,
    pub controllers: BTreeSet<NodeId>,
    pub cordoned: BTreeSet<NodeId>,
    /// Brokers that have registered, and do not get further.
    pub recovering: BTreeSet<NodeId>,
    pub defaults: BTreeMap<String, String>,
    pub throttled: BTreeMap<String, [String; 2]>,
    pub tiered: BTreeSet<String>,
    pub resizes: crate::memory::Resizes,
    /// No move gets any further.
    pub moves_stall: bool,
    /// A person has given up what the quorum lacks.
    pub may_lose_metadata: bool,
    /// The same for what only a lost volume had.
    pub may_lose_records: bool,
    /// The settings of single brokers.
    pub overrides: BTreeMap<NodeId, BTreeMap<String, String>>,
    pub replica_bytes: u64,
    pub free_bytes: Option<u64>,
    pub full: BTreeSet<NodeId>,
}

impl Kafka {
    /// A founding may start over until a quorum has formed.
    pub fn found(&mut self, founding: &Founding) {
        if self.log_ends.is_empty() {
            self.voters = founding.voters().map(|voter| (voter, None)).collect();
            self.version = founding.metadata_version.as_deref().map_or(Some(33), level_of).unwrap();
            self.features = founding.features.iter().map(|(name, &level)| (name.clone(), level as i16)).collect();
        }
    }

    pub fn is_dynamic(&self) -> bool {
        self.voters.values().any(Option::is_some)
    }

    pub fn voter_ids(&self) -> Vec<i32> {
        self.voters.keys().map(|voter| voter.0).collect()
    }
}

impl World {
    fn is_up(&self, node: NodeId) -> bool {
        self.is_ready(node) && !self.lagging.contains(&node)
    }

    fn directory(&self, node: NodeId) -> Option<String> {
        self.disks.get(&node).map(|(stamp, _)| stamp.directory_id.clone())
    }

    fn is_voter(&self, node: NodeId) -> bool {
        self.kafka.voters.get(&node).is_some_and(|listed| listed.is_none() || *listed == self.directory(node))
    }

    fn votes(&self, node: NodeId) -> bool {
        self.is_up(node) && self.pods[&node].voter && self.is_voter(node)
    }

    fn has_majority(&self, counts: impl Fn(NodeId) -> bool) -> bool {
        self.kafka.voters.keys().filter(|&&voter| counts(voter)).count() > self.kafka.voters.len() / 2
    }

    /// Whether every partition takes writes at acks=all, and could get a new leader.
    pub fn is_available(&self) -> bool {
        let takes_writes = |it: &Partition| it.isr.iter().filter(|&&id| self.is_ready(id)).count() >= it.min_isr;
        self.has_majority(|voter| self.votes(voter)) && self.partitions.iter().all(takes_writes)
    }

    pub fn holds_nothing(&self, node: NodeId) -> bool {
        !self.kafka.voters.contains_key(&node) && !self.partitions.iter().any(|partition| partition.is_on(node))
    }

    pub fn assert_disk_is_spare(&self, node: NodeId) {
        let has_disk = |other: NodeId| other != node && self.volumes.get(&other).is_some_and(|it| !it.terminating);
        let keeps = |other: NodeId| has_disk(other) && self.disks.contains_key(&other);
        assert!(
            self.has_majority(|voter| keeps(voter) && self.is_voter(voter)) || !self.is_voter(node),
            "{node} votes"
        );
        for partition in self.partitions.iter().filter(|partition| partition.isr.contains(&node)) {
            let spare = self.volumes[&node].data_loss_accepted || partition.isr.iter().any(|&other| keeps(other));
            assert!(spare, "node {node} has the last copy of {partition:?}");
        }
    }

    pub fn quorum(&self) -> Result<Quorum, String> {
        let leader = self.kafka.leader.filter(|_| !self.cut_off).ok_or("no leader")?;
        let progress = |node: NodeId, directory_id, caught_up| {
            let log_end = self.kafka.log_ends.get(&node).copied().unwrap_or(Offset::NONE);
            (node, Progress { directory_id, log_end, caught_up })
        };
        let fetches = |node: &NodeId| self.is_ready(*node) || self.kafka.recovering.contains(node);
        let observers = self.pods.keys().copied().filter(|node| fetches(node) && !self.is_voter(*node));
        Ok(Quorum {
            leader,
            high_watermark: self.kafka.log_ends[&leader] - i64::from(self.kafka.uncommitted),
            voters: self
                .kafka
                .voters
                .iter()
                .map(|(&id, listed)| progress(id, listed.clone(), self.votes(id)))
                .collect(),
            observers: observers.map(|id| progress(id, self.directory(id), !self.lagging.contains(&id))).collect(),
            registered: self.kafka.controllers.clone(),
        })
    }

    pub fn metadata(&self) -> Result<Metadata, String> {
        let kafka = &self.kafka;
        let unfenced: BTreeSet<_> = kafka.brokers.keys().copied().filter(|&broker| self.is_ready(broker)).collect();
        let ledgers = || self.volumes.values().filter_map(|volume| volume.ledger.as_ref());
        let is_surveyed = |broker: &&NodeId| {
            ledgers().any(|it| it.moves_partitions(&self.cluster.spec.rebalance) || it.shuffling.contains(broker))
                || self.spaces(**broker).iter().any(|space| space.room.is_none())
        };
        Ok(Metadata {
            source: kafka.leader.filter(|_| !self.cut_off).and(unfenced.first().copied()).ok_or("no broker")?,
            version: kafka.version,
            features: kafka.features.clone(),
            defaults: kafka.defaults.clone(),
            registered: kafka.brokers.clone(),
            disks: unfenced.iter().filter(is_surveyed).map(|&broker| (broker, self.disk(broker))).collect(),
            spaces: unfenced.iter().map(|&broker| (broker, self.spaces(broker))).collect(),
            overrides: unfenced.iter().map(|&it| (it, kafka.overrides.get(&it).cloned().unwrap_or_default())).collect(),
            unfenced,
            partitions: self.partitions.clone(),
            moves_known: true,
            throttled: kafka.throttled.clone(),
            tiered: kafka.tiered.clone(),
            resizes: kafka.resizes.clone(),
            traffic: self.clients.meter.traffic(),
        })
    }

    pub fn ask(&mut self, node: NodeId, request: &Request) {
        if self.kafka.leader.is_none() {
            return;
        }
        match request {
            Request::Configure(edits) => {
                assert!(edits.get("min.insync.replicas") != Some(&None), "Kafka does not remove that");
                self.kafka.defaults.retain(|key, _| !edits.contains_key(key));
                self.kafka.defaults.extend(edits.clone().into_iter().filter_map(|(key, value)| Some((key, value?))));
            }
            Request::ConfigureBroker(edits) => {
                let overrides = self.kafka.overrides.entry(node).or_default();
                overrides.retain(|key, _| !edits.contains_key(key));
                overrides.extend(edits.clone().into_iter().filter_map(|(key, value)| Some((key, value?))));
            }
            Request::ConfigureTopic(topic, edits) => {
                let min_isr = edits["min.insync.replicas"].as_ref().unwrap().parse().unwrap();
                self.partitions.iter_mut().filter(|it| *it.name.topic == **topic).for_each(|it| it.min_isr = min_isr);
            }
            Request::Resize(moves) => moves.iter().for_each(|(name, replicas)| self.resize(name, replicas)),
            Request::Shuffle(moves) => self.shuffle(node, moves),
            Request::Upgrade(KRAFT_VERSION, _) => {
                self.kafka.voters = self.kafka.voters.keys().map(|&voter| (voter, self.directory(voter))).collect();
                self.voters_changed();
            }
            Request::Upgrade(METADATA_VERSION, level) => self.kafka.version = *level,
            Request::Upgrade(name, level) => drop(self.kafka.features.insert((*name).to_owned(), *level)),
            Request::Move { throttles, moves } => {
                throttles.iter().for_each(|(topic, edits)| self.throttle(topic, edits));
                moves.iter().for_each(|(name, replicas)| self.reassign(name, replicas.as_deref()));
            }
            Request::ElectPreferred(names) => {
                let named = self.partitions.iter_mut().filter(|it| names.contains(&it.name));
                named.filter(|it| it.isr.contains(&it.replicas[0])).for_each(|it| it.leader = Some(it.replicas[0]));
            }
            Request::ElectUnclean(names) => {
                let up = Vec::from_iter(self.pods.keys().copied().filter(|&other| other != node && self.is_up(other)));
                for partition in self.partitions.iter_mut().filter(|it| names.contains(&it.name)) {
                    assert!(partition.is_offline(), "{} has a leader", partition.name);
                    partition.leader = partition.replicas.iter().copied().find(|replica| up.contains(replica));
                    partition.isr = Vec::from_iter(partition.leader);
                }
            }
            Request::Cordon(paths) => {
                assert!(self.kafka.version >= CORDONS_SINCE);
                self.cordon(node, paths);
            }
            Request::UnregisterBroker => {
                assert!(!self.pods.contains_key(&node) && self.holds_nothing(node), "broker {node} is in use");
                self.kafka.brokers.remove(&node);
                self.kafka.overrides.remove(&node);
                self.cordon(node, &[]);
            }
            Request::UnregisterController => {
                assert!(!self.kafka.voters.contains_key(&node) && self.kafka.version >= 33);
                self.kafka.controllers.remove(&node);
            }
            Request::AddVoter(directory_id) => {
                assert!(
                    self.kafka.is_dynamic() && self.kafka.voters.insert(node, Some(directory_id.clone())).is_none()
                );
                assert!(self.votes(node), "node {node} cannot vote");
                self.voters_changed();
            }
            Request::RemoveVoter(directory_id) => {
                assert_eq!(self.kafka.voters.remove(&node), Some(Some(directory_id.clone())));
                self.voters_changed();
            }
        }
        self.replicate();
    }

    fn voters_changed(&mut self) {
        assert!(!std::mem::replace(&mut self.kafka.uncommitted, true), "the last change is not committed");
        assert!(self.has_majority(|voter| self.votes(voter)), "{:?} have no majority", self.kafka.voters);
    }

    fn throttle(&mut self, topic: &str, edits: &Edits) {
        let lists = self.kafka.throttled.entry(topic.to_owned()).or_default();
        for (list, edit) in lists.iter_mut().zip(THROTTLED_REPLICAS.map(|key| edits.get(key))) {
            *list = edit.map_or(list.clone(), |value| value.clone().unwrap_or_default());
        }
        self.kafka.throttled.retain(|_, lists| lists.iter().any(|list| !list.is_empty()));
    }

    fn reassign(&mut self, name: &TopicPartition, wanted: Option<&[NodeId]>) {
        let kafka = &self.kafka;
        let partition = self.partitions.iter_mut().find(|it| it.name == *name).unwrap();
        let without =
            |all: &[NodeId], some: &[NodeId]| Vec::from_iter(all.iter().copied().filter(|id| !some.contains(id)));
        let Some(wanted) = wanted else {
            partition.replicas = without(&partition.replicas, &partition.adding);
            partition.isr = without(&partition.isr, &partition.adding);
            assert!(!partition.isr.is_empty(), "cancelling drops the last copy of {name}");
            (partition.adding, partition.removing) = Default::default();
            return;
        };
        assert!(!partition.is_moving() && wanted.len() == partition.replicas.len(), "{wanted:?} for {partition:?}");
        assert!(wanted.iter().all(|id| kafka.brokers.contains_key(id) && !kafka.cordoned.contains(id)), "{wanted:?}");
        partition.adding = without(wanted, &partition.replicas);
        partition.removing = without(&partition.replicas, wanted);
        partition.replicas = [wanted, &partition.removing].concat();
        for broker in &partition.adding {
            let entry = format!("{}:{broker}", name.partition);
            let listed = kafka.throttled[&*name.topic][1].split(',').any(|listed| listed == entry || listed == "*");
            assert!(
                listed && THROTTLED_RATES.iter().all(|key| kafka.defaults.contains_key(*key)),
                "{name} is not throttled"
            );
        }
    }

    fn resize(&mut self, name: &TopicPartition, wanted: &[NodeId]) {
        let partition = self.partitions.iter_mut().find(|it| it.name == *name).unwrap();
        assert!(!partition.is_moving() && wanted.iter().all(|id| !self.kafka.cordoned.contains(id)), "{wanted:?}");
        assert!(partition.min_isr == 1 || partition.min_isr < wanted.len(), "{name} would have no replica to spare");
        partition.adding = wanted.iter().copied().filter(|id| !partition.replicas.contains(id)).collect();
        partition.removing = partition.replicas.iter().copied().filter(|id| !wanted.contains(id)).collect();
        partition.replicas = [wanted, &partition.removing].concat();
    }

    /// Moves get further, a third of the partitions at a time.
    pub fn copy(&mut self) {
        let up: BTreeSet<_> = self.pods.keys().copied().filter(|&node| self.is_up(node)).collect();
        let goes_on = self.kafka.leader.is_some() && !self.kafka.moves_stall;
        for it in
            self.partitions.iter_mut().filter(|it| goes_on && (i64::from(it.name.partition) + self.ticks) % 3 == 0)
        {
            let filled = it.adding.iter().find(|id| up.contains(id) && !it.isr.contains(id));
            it.isr.extend(filled.filter(|_| it.leader.is_some_and(|leader| up.contains(&leader))));
            if it.adding.iter().all(|id| it.isr.contains(id)) {
                it.replicas.retain(|id| !it.removing.contains(id));
                it.isr.retain(|id| !it.removing.contains(id));
                (it.adding, it.removing) = Default::default();
            }
        }
    }

    /// The quorum elects and appends; nodes register; ISRs lose the nodes that are down, and regain one at a time.
    pub fn replicate(&mut self) {
        let up: BTreeSet<_> = self.pods.keys().copied().filter(|&node| self.is_up(node)).collect();
        let voting: Vec<_> = up.iter().copied().filter(|&node| self.votes(node)).collect();
        let elected = self.kafka.leader.filter(|leader| voting.contains(leader)).or(voting.first().copied());
        self.kafka.leader = elected.filter(|_| voting.len() > self.kafka.voters.len() / 2);
        if self.kafka.leader.is_none() {
            return;
        }
        let furthest =
            |nodes: &mut dyn Iterator<Item = &NodeId>| nodes.filter_map(|it| self.kafka.log_ends.get(it)).max();
        let has_all = furthest(&mut voting.iter()) >= furthest(&mut self.disks.keys());
        assert!(has_all || self.kafka.may_lose_metadata, "{voting:?} would lead with {:?}", self.kafka.log_ends);
        self.kafka.log_ends.extend(up.iter().map(|&node| (node, Offset(self.ticks))));
        for node in &up {
            let Some(Order::Serve { rack, .. }) = &self.pods[node].order else { unreachable!("it serves") };
            self.kafka.brokers.extend((node.0 < FIRST_CONTROLLER_ID).then(|| (*node, rack.clone())));
            self.kafka.controllers.extend(self.pods[node].voter.then_some(node));
        }
        self.shelve();
        let offline = self.offline_replicas();
        for partition in &mut self.partitions {
            let name = partition.name.clone();
            let is_up = |replica: &NodeId| up.contains(replica) && !offline.contains(&(*replica, name.clone()));
            let can_lead = |replica: &NodeId| partition.isr.contains(replica) && is_up(replica);
            partition.leader = partition.leader.iter().chain(&partition.replicas).copied().find(can_lead);
            if partition.leader.is_some() {
                partition.isr.retain(is_up);
                let returning = partition.out_of_sync().find(|replica| is_up(replica) && self.ticks % 3 == 0);
                partition.isr.extend(returning);
            }
        }
    }
}
