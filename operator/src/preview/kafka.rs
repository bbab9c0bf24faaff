//! A model of a Kafka cluster that grants every request, and in which replicas catch up at once.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::KafkaCluster;
use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::disks::{Disks, fill, shift, size_of, spaces_of, take_out};
use crate::model::layout::{Config, Layout};
use crate::observe::{Directory, Disk, Metadata, Observed, Pod, Progress, Quorum};
use crate::plan::{Edits, Request};
use crate::settings::{
    CORDONED, KRAFT_VERSION, METADATA_VERSION, METADATA_VERSIONS, MIN_ISR, THROTTLED_REPLICAS, changes_at_run_time,
    level_of,
};
use crate::volume::{DATA, Order, Seat};

pub struct Kafka {
    /// Absent until it has had a leader: till then the ledger says who votes.
    quorum: Option<Quorum>,
    is_led: bool,
    /// Blank while the observation has it, so that the partitions are never copied.
    pub metadata: Metadata,
    /// The disks of the brokers that do not serve.
    away: Disks,
    /// The bytes that each claim asked for when its directory was last sized.
    requested: BTreeMap<(NodeId, String), u64>,
    log_end: Offset,
    /// The pods are ready, and the operator gets no answer.
    pub is_silent: bool,
}

fn blank() -> Metadata {
    Metadata {
        source: NodeId(0),
        version: 0,
        features: BTreeMap::new(),
        defaults: BTreeMap::new(),
        registered: BTreeMap::new(),
        unfenced: BTreeSet::new(),
        partitions: Vec::new(),
        moves_known: true,
        throttled: BTreeMap::new(),
        tiered: BTreeSet::new(),
        resizes: BTreeMap::new(),
        disks: BTreeMap::new(),
        spaces: BTreeMap::new(),
        overrides: BTreeMap::new(),
        traffic: None,
    }
}

fn levels(features: &BTreeMap<String, i32>) -> BTreeMap<String, i16> {
    features.iter().filter_map(|(name, &level)| Some((name.clone(), level.try_into().ok()?))).collect()
}

/// What the status tells of a cluster that cannot be asked.
fn remembered(cluster: &KafkaCluster, observed: &Observed) -> Metadata {
    let live = |config: &Config| Config::from_iter(config.clone().into_iter().filter(|it| changes_at_run_time(&it.0)));
    let mut metadata = blank();
    let Some(status) = &cluster.status else { return metadata };
    if let Some(effective) = &status.effective {
        metadata.version = effective.metadata_version.as_deref().and_then(level_of).unwrap_or(0);
        metadata.features = levels(&effective.features);
        metadata.defaults = live(&effective.config);
    }
    for (&node, member) in &observed.roster {
        let pool = status.pools.iter().find(|pool| pool.name == member.pool);
        metadata.overrides.extend(pool.and_then(|pool| Some((node, live(pool.config.as_ref()?)))));
    }
    metadata
}

fn requests(node: NodeId, observed: &Observed) -> impl Iterator<Item = ((NodeId, String), u64)> {
    let directory = move |name: &str| observed.names.mount(node, name).directory();
    observed.volumes_of(node).filter_map(move |(name, volume)| Some(((node, directory(name)), volume.requested_bytes?)))
}

fn edit(config: &mut Config, edits: &Edits) {
    config.retain(|key, _| !edits.contains_key(key));
    config.extend(edits.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
}

impl Kafka {
    pub fn new(cluster: &KafkaCluster, observed: &Observed) -> Self {
        let reported = observed.pods.values().filter_map(|pod| Some(Offset(pod.reach?.end)));
        let applied = observed.soundings.values().map(|sounding| sounding.applied_to);
        let committed = observed.quorum.iter().map(|quorum| quorum.high_watermark);
        let all_are_ready = !observed.pods.is_empty() && observed.pods.keys().all(|&node| observed.is_ready(node));
        Self {
            quorum: observed.quorum.clone().ok(),
            is_led: observed.quorum.is_ok(),
            metadata: remembered(cluster, observed),
            away: Disks::new(),
            requested: observed.roster.keys().flat_map(|&node| requests(node, observed)).collect(),
            log_end: reported.chain(applied).chain(committed).max().unwrap_or_default(),
            is_silent: all_are_ready && observed.metadata.is_err(),
        }
    }

    /// Takes the metadata back from the observation, to work on it.
    pub fn take_from(&mut self, observed: &mut Observed) {
        if observed.metadata.is_ok() {
            let shown = std::mem::replace(&mut observed.metadata, Err("no broker is ready".to_owned()));
            self.metadata = shown.unwrap_or_else(|_| blank());
        }
    }

    pub fn show_in(&mut self, observed: &mut Observed) {
        if self.is_silent {
            return;
        }
        observed.quorum = self.quorum.clone().filter(|_| self.is_led).ok_or("the quorum has no leader".to_owned());
        if let Some(&source) = self.metadata.unfenced.first().filter(|_| self.is_led) {
            let metadata = std::mem::replace(&mut self.metadata, blank());
            observed.metadata = Ok(Metadata { source, moves_known: true, ..metadata });
            observed.soundings.clear();
            // A cluster that runs has its deleted users removed.
            observed.removals = Ok(BTreeSet::new());
        }
    }

    pub fn log_end(&self) -> Offset {
        self.log_end
    }

    pub fn holds_replicas(&self, broker: NodeId, directory: &str) -> bool {
        let disk = self.away.get(&broker).or(self.metadata.disks.get(&broker));
        disk.and_then(|disk| disk.0.get(directory)).is_some_and(|directory| !directory.sizes.is_empty())
    }

    pub fn lose_directory(&mut self, broker: NodeId, directory: &str) {
        for disks in [&mut self.away, &mut self.metadata.disks] {
            disks.get_mut(&broker).map(|disk| disk.0.remove(directory));
        }
    }

    fn position(&self, name: &TopicPartition) -> Option<usize> {
        self.metadata.partitions.binary_search_by(|partition| partition.name.cmp(name)).ok()
    }

    /// The replicas that a move to `replicas` makes, and their bytes.
    pub fn copies(&self, name: &TopicPartition, replicas: &[NodeId]) -> (u64, u64) {
        let Some(partition) = self.position(name).map(|at| &self.metadata.partitions[at]) else { return (0, 0) };
        let count = replicas.iter().filter(|&&broker| !partition.is_on(broker)).count() as u64;
        (count, size_of(partition, &self.metadata.disks).saturating_mul(count))
    }

    pub fn answer(&mut self, node: NodeId, request: &Request, observed: &Observed) {
        match request {
            Request::Configure(edits) => edit(&mut self.metadata.defaults, edits),
            Request::ConfigureBroker(edits) => edit(self.metadata.overrides.entry(node).or_default(), edits),
            Request::ConfigureTopic(topic, edits) => {
                let min_isr = edits.get(MIN_ISR).and_then(|value| value.as_ref()?.parse().ok());
                for partition in self.metadata.partitions.iter_mut().filter(|it| *it.name.topic == **topic) {
                    partition.min_isr = min_isr.unwrap_or(partition.min_isr);
                }
            }
            Request::Resize(moves) => moves.iter().for_each(|(name, replicas)| self.reassign(name, Some(replicas))),
            Request::Upgrade(METADATA_VERSION, level) => self.metadata.version = *level,
            Request::Move { throttles, moves } => {
                throttles.iter().for_each(|(topic, edits)| self.throttle(topic, edits));
                moves.iter().for_each(|(name, replicas)| self.reassign(name, replicas.as_deref()));
            }
            Request::ElectPreferred(names) | Request::ElectUnclean(names) => {
                for at in Vec::from_iter(names.iter().filter_map(|name| self.position(name))) {
                    let partition = &mut self.metadata.partitions[at];
                    let may_lead = |&it: &NodeId| observed.is_ready(it) && (partition.leader.is_some() || it != node);
                    let elected = partition.replicas.iter().copied().find(may_lead);
                    if partition.is_offline() {
                        partition.isr = Vec::from_iter(elected);
                    }
                    partition.leader = elected;
                }
            }
            Request::Cordon(paths) => {
                for (path, directory) in self.metadata.disks.get_mut(&node).into_iter().flat_map(|disk| &mut disk.0) {
                    directory.cordoned = paths.iter().any(|it| it == path || it == "*");
                }
                let setting = [(CORDONED.to_owned(), (!paths.is_empty()).then(|| paths.join(",")))];
                edit(self.metadata.overrides.entry(node).or_default(), &setting.into());
            }
            Request::Shuffle(moves) => {
                if let Some(disk) = self.metadata.disks.get_mut(&node) {
                    moves.iter().for_each(|(name, path)| shift(disk, name, path));
                }
            }
            Request::UnregisterBroker => {
                self.metadata.registered.remove(&node);
                self.metadata.overrides.remove(&node);
                self.away.remove(&node);
            }
            Request::Upgrade(KRAFT_VERSION, _)
            | Request::UnregisterController
            | Request::AddVoter(_)
            | Request::RemoveVoter(_) => {
                self.answer_as_quorum(node, request, observed);
            }
            Request::Upgrade(name, level) => drop(self.metadata.features.insert((*name).to_owned(), *level)),
        }
    }

    fn answer_as_quorum(&mut self, node: NodeId, request: &Request, observed: &Observed) {
        let Some(quorum) = &mut self.quorum else { return };
        match request {
            Request::Upgrade(KRAFT_VERSION, _) => {
                for (&voter, progress) in &mut quorum.voters {
                    progress.directory_id = observed.directory_id(voter).map(str::to_owned);
                }
            }
            Request::UnregisterController => drop(quorum.registered.remove(&node)),
            Request::AddVoter(_) => quorum.voters.extend(quorum.observers.remove_entry(&node)),
            Request::RemoveVoter(_) => drop(quorum.voters.remove(&node)),
            _ => {}
        }
    }

    fn throttle(&mut self, topic: &str, edits: &Edits) {
        let lists = self.metadata.throttled.entry(topic.to_owned()).or_default();
        for (list, key) in lists.iter_mut().zip(THROTTLED_REPLICAS) {
            if let Some(value) = edits.get(key) {
                *list = value.clone().unwrap_or_default();
            }
        }
        if lists.iter().all(String::is_empty) {
            self.metadata.throttled.remove(topic);
        }
    }

    /// Without `wanted`, it cancels the move.
    fn reassign(&mut self, name: &TopicPartition, wanted: Option<&[NodeId]>) {
        let Some(partition) = self.position(name).map(|at| &mut self.metadata.partitions[at]) else { return };
        let without =
            |all: &[NodeId], some: &[NodeId]| Vec::from_iter(all.iter().copied().filter(|it| !some.contains(it)));
        let wanted = wanted.map_or_else(|| without(&partition.replicas, &partition.adding), <[_]>::to_vec);
        partition.adding = without(&wanted, &partition.replicas);
        partition.removing = without(&partition.replicas, &wanted);
        partition.replicas = [&wanted[..], &partition.removing].concat();
    }

    /// All that happens by itself. The `sick` nodes do not catch up.
    pub fn advance(&mut self, layout: &Layout, observed: &Observed, sick: &BTreeSet<NodeId>) {
        self.elect(layout, observed, sick);
        let serving =
            observed.pods.iter().filter(|&(&node, _)| observed.is_ready(node) && layout.names.is_broker(node));
        let serving = BTreeMap::from_iter(serving.map(|(&node, pod)| (node, pod)));
        let metadata = &mut self.metadata;
        self.away.extend(metadata.disks.extract_if(.., |broker, _| !serving.contains_key(broker)));
        metadata.unfenced = serving.keys().copied().collect();
        if !self.is_led {
            return;
        }
        if metadata.version == 0 {
            let named = layout.founding.metadata_version.as_ref().or(layout.spec.metadata_version.as_ref());
            let (newest, _) = METADATA_VERSIONS[METADATA_VERSIONS.len() - 1];
            metadata.version = named.and_then(|name| level_of(name)).unwrap_or(newest);
            metadata.features = levels(&layout.founding.features);
            metadata.defaults.extend(layout.config.get(MIN_ISR).map(|it| (MIN_ISR.to_owned(), it.clone())));
        }
        for (&broker, pod) in &serving {
            self.register(broker, pod, observed);
        }
        self.replicate(&serving, sick);
        let Metadata { disks, spaces, .. } = &mut self.metadata;
        *spaces = serving.iter().map(|(&broker, pod)| (broker, spaces_of(pod, &disks[&broker]))).collect();
    }

    fn elect(&mut self, layout: &Layout, observed: &Observed, sick: &BTreeSet<NodeId>) {
        let mut quorum = self.quorum.clone().unwrap_or_else(|| as_in_ledger(layout));
        let log_end = Offset(self.log_end.0.saturating_add(1));
        for (&node, voter) in &mut quorum.voters {
            let has_disk = voter.directory_id.as_deref().is_none_or(|id| observed.directory_id(node) == Some(id));
            let runs = observed.is_ready(node) && observed.pods[&node].voter && has_disk;
            voter.caught_up = runs && (voter.caught_up || !sick.contains(&node));
            if voter.caught_up {
                voter.log_end = log_end;
            }
        }
        let voting = Vec::from_iter(quorum.voters.iter().filter(|(_, it)| it.caught_up).map(|(&node, _)| node));
        self.is_led = voting.len() > quorum.voters.len() / 2;
        if !self.is_led {
            return;
        }
        if !voting.contains(&quorum.leader) {
            quorum.leader = voting[0];
        }
        let ready = || observed.pods.iter().filter(|&(&node, _)| observed.is_ready(node));
        let observe = |(&node, _): (&NodeId, _)| {
            let directory_id = observed.directory_id(node).map(str::to_owned);
            (node, Progress { directory_id, log_end, caught_up: !sick.contains(&node) })
        };
        quorum.observers = ready().filter(|(node, _)| !voting.contains(node)).map(observe).collect();
        quorum.registered.extend(ready().filter(|(_, pod)| pod.voter).map(|(&node, _)| node));
        quorum.high_watermark = log_end;
        self.log_end = log_end;
        self.quorum = Some(quorum);
    }

    /// A broker that starts opens the directories of its order, and one that serves sees its volumes grow.
    fn register(&mut self, broker: NodeId, pod: &Pod, observed: &Observed) {
        let Some(Order::Serve { rack, further, .. }) = &pod.order else {
            self.metadata.disks.entry(broker).or_default();
            return;
        };
        self.metadata.registered.insert(broker, rack.clone());
        self.metadata.overrides.entry(broker).or_default();
        let has_started = !self.metadata.disks.contains_key(&broker);
        let mut kept = self.away.remove(&broker).unwrap_or_default();
        let disk = self.metadata.disks.entry(broker).or_default();
        let vouched = further.iter().filter(|(_, it)| it.directory_id.is_some()).map(|(name, _)| name.as_str());
        for name in vouched.chain([DATA]) {
            let path = observed.names.mount(broker, name).directory();
            let requested = observed.volume(broker, name).and_then(|volume| volume.requested_bytes);
            if has_started {
                let empty = Directory { total_bytes: requested, free_bytes: requested, ..Directory::default() };
                disk.0.insert(path.clone(), kept.0.remove(&path).unwrap_or(empty));
            }
            let before = requested.and_then(|now| self.requested.insert((broker, path.clone()), now));
            let growth = requested.zip(before).map_or(0, |(now, before)| now.saturating_sub(before));
            if let Some(directory) = disk.0.get_mut(&path) {
                for bytes in [&mut directory.total_bytes, &mut directory.free_bytes].into_iter().flatten() {
                    *bytes = bytes.saturating_add(growth);
                }
            }
            for name in disk.0.get(&path).map(|it| it.arriving.clone()).unwrap_or_default() {
                shift(disk, &name, &path);
            }
        }
    }

    fn replicate(&mut self, serving: &BTreeMap<NodeId, &Pod>, sick: &BTreeSet<NodeId>) {
        let Metadata { partitions, disks, .. } = &mut self.metadata;
        for partition in partitions {
            let name = &partition.name;
            // A broker that misses a directory makes no replica anew, since it may be in that one.
            let is_online = |broker: &NodeId| {
                let can_hold =
                    |(pod, disk): (&&Pod, &Disk)| disk.0.len() >= pod.log_dirs.len() || disk.size(name).is_some();
                serving.get(broker).zip(disks.get(broker)).is_some_and(can_hold)
            };
            let can_lead = |broker: &NodeId| partition.isr.contains(broker) && is_online(broker);
            partition.leader = partition.leader.iter().chain(&partition.replicas).copied().find(can_lead);
            if partition.is_offline() {
                continue;
            }
            partition.isr.retain(is_online);
            let joins = |it: &NodeId| !partition.isr.contains(it) && !sick.contains(it) && is_online(it);
            for broker in Vec::from_iter(partition.replicas.iter().copied().filter(joins)) {
                let bytes = size_of(partition, disks);
                disks.entry(broker).and_modify(|disk| fill(disk, name, bytes));
                partition.isr.push(broker);
            }
            if partition.is_moving() && partition.adding.iter().all(|broker| partition.isr.contains(broker)) {
                for broker in std::mem::take(&mut partition.removing) {
                    disks.get_mut(&broker).or(self.away.get_mut(&broker)).and_then(|disk| take_out(disk, name));
                    partition.replicas.retain(|&it| it != broker);
                    partition.isr.retain(|&it| it != broker);
                }
                partition.adding.clear();
                partition.leader =
                    partition.leader.filter(|it| partition.isr.contains(it)).or(partition.isr.first().copied());
            }
        }
    }
}

fn as_in_ledger(layout: &Layout) -> Quorum {
    let voter = |seat: &Seat| {
        let progress = Progress { directory_id: seat.directory_id.clone(), log_end: Offset::NONE, caught_up: false };
        (NodeId(seat.node_id), progress)
    };
    Quorum {
        leader: NodeId(-1),
        high_watermark: Offset::NONE,
        voters: layout.ledger.voters.iter().map(voter).collect(),
        observers: BTreeMap::new(),
        registered: BTreeSet::new(),
    }
}
