//! What is there: Kubernetes' objects and the cluster's own view, cut down to the facts that a plan needs.

pub mod backup;
pub mod copies;
pub mod disks;
pub mod filling;
pub mod issuers;
pub mod kafka;
pub mod kubernetes;
pub mod lookout;
mod page;
mod pod;
pub mod prerequisites;
pub mod removals;
mod reports;
pub mod roster;
pub mod routes;
mod sidecars;
pub mod site;
pub mod stores;
pub mod strays;
pub mod traffic;
pub mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;
use kraftd_api::Engine;
use kraftd_wire::{NodeId, Offset, TopicPartition};

use crate::names::Names;
use crate::revision::Revision;
use crate::site::Site;
use crate::volume::{DATA, Finding, Further, Ledger, Order, Reach, Record, Roster, State};

/// What has not come right by itself in this time needs a person.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(3);
/// A follower that is still behind after this long counts as stuck.
pub const CATCH_UP_TIME: SignedDuration = SignedDuration::from_mins(10);

/// An idle client has asked for the brokers again within this time: `metadata.max.age.ms`, and a margin.
pub const METADATA_AGE: SignedDuration = SignedDuration::from_mins(7);

/// One look at a cluster. Kubernetes is asked before Kafka, so Kafka's answers are at least as new as the pods' states.
#[derive(Clone, Debug)]
pub struct Observed {
    /// The nodes that have a claim or a pod.
    pub roster: Roster,
    /// They know those nodes.
    pub names: Names,
    /// Each node's first volume.
    pub volumes: BTreeMap<NodeId, Volume>,
    /// The others, by their names.
    pub further: BTreeMap<NodeId, BTreeMap<String, Volume>>,
    pub pods: BTreeMap<NodeId, Pod>,
    /// By the names of the Services.
    pub exposures: BTreeMap<String, Exposure>,
    pub routes: routes::Routes,
    pub site: Site,
    pub stores: stores::Stores,
    /// Or why no leader answered.
    pub quorum: Result<Quorum, String>,
    /// Or why no up-to-date broker answered.
    pub metadata: Result<Metadata, String>,
    /// The nodes that answer by themselves. They are asked only while one of the two above is unknown.
    pub soundings: BTreeMap<NodeId, Sounding>,
    /// Why the API server does not take the pods that the spec gives.
    pub refusal: Option<Refusal>,
    /// The deleted users that a cluster which serves no client still has, or why that is unknown.
    pub removals: Result<BTreeSet<String>, String>,
}

/// What one node knows without the others.
#[derive(Clone, Copy, Debug)]
pub struct Sounding {
    /// It has applied the metadata before this offset, which was thus committed.
    pub applied_to: Offset,
    pub knows_leader: bool,
}

/// Why a new pod would not run.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub node: NodeId,
    pub message: String,
    /// False if the API server gave no verdict, as when a webhook is down.
    pub is_final: bool,
}

/// A node's PersistentVolumeClaim.
#[derive(Clone, Debug, Default)]
pub struct Volume {
    pub uid: String,
    pub record: Option<Record>,
    pub ledger: Option<Ledger>,
    pub bound: bool,
    /// It is younger than [`METADATA_AGE`].
    pub is_new: bool,
    pub terminating: bool,
    pub class: Option<String>,
    /// It has no disk, and no StorageClass that would make one.
    pub class_missing: bool,
    /// Why its disk does not grow.
    pub growth_error: Option<String>,
    /// It lacks labels or annotations that a claim of this cluster has.
    pub unmarked: bool,
    pub requested_bytes: Option<u64>,
    pub data_loss_accepted: bool,
    pub recovery_asked: bool,
    /// A person wants a new one in its place.
    pub replacement_asked: bool,
    /// Kubernetes deletes it with the KafkaCluster.
    pub owned: bool,
    /// Who else lays claim to it.
    pub foreign_owner: Option<String>,
}

impl Volume {
    pub fn state(&self) -> Option<&State> {
        self.record.as_ref().map(|record| &record.state)
    }

    pub fn is_formed(&self) -> bool {
        self.directory_id().is_some()
    }

    /// That of a formed volume.
    pub fn directory_id(&self) -> Option<&str> {
        match self.state() {
            Some(State::Formed { directory_id }) => Some(directory_id),
            _ => None,
        }
    }
}

/// What Kubernetes has given a Service for clients outside.
#[derive(Clone, Debug)]
pub struct Exposure {
    pub node_port: Option<u16>,
    pub load_balancer: Option<String>,
    /// It is older than [`PATIENCE`].
    pub is_old: bool,
}

/// A node's pod.
#[derive(Clone, Debug)]
pub struct Pod {
    pub uid: String,
    pub phase: Phase,
    pub order: Option<Order>,
    /// It was told to serve some seconds ago, and its node has still not started.
    pub order_unheard: bool,
    pub finding: Option<Finding>,
    /// What it last reported of its further volumes.
    pub further: Further,
    /// Its `log.dirs`.
    pub log_dirs: Vec<String>,
    /// The names of the claims that it mounts.
    pub claims: BTreeSet<String>,
    /// What it reported of its metadata log, unless its node has served or restarted since.
    pub reach: Option<Reach>,
    pub revision: Revision,
    pub engine: Engine,
    /// The tag of the engine's image.
    pub version: Option<String>,
    /// Only a restart will load its new certificates.
    pub certificates_outdated: bool,
    /// The Kubernetes node that it is bound to.
    pub host: Option<String>,
    /// That node's rack, or why it has none. A broker's is looked up only while the pod waits for it.
    pub host_rack: Option<Result<String, String>>,
    /// That node's address. Looked up only for a NodePort listener.
    pub host_address: Option<String>,
    pub voter: bool,
    /// It was made without its listeners for clients.
    pub is_closed: bool,
    /// It allows what no ACL names.
    pub is_permissive: bool,
    /// The ports on which it asks for no login.
    pub anonymous_ports: BTreeSet<u16>,
    /// The `controller.quorum.bootstrap.servers` that its next process would read.
    pub bootstrap_servers: Option<String>,
    pub restart_forced: bool,
    pub new_disk_asked: bool,
    /// It has no owner, as after a restore or a deletion that left dependents behind.
    pub orphaned: bool,
    /// It has been ready for longer than a follower should need to catch up.
    pub long_ready: bool,
    /// It reported a moment ago, so other pods that were made with it may still be starting.
    pub is_new: bool,
    /// It has not been ready for longer than [`PATIENCE`].
    pub is_late: bool,
    /// Its Kubernetes node has stopped reporting.
    pub machine_down: bool,
    /// How often its process has restarted, if the kernel has lately killed it for its memory.
    pub out_of_memory: Option<i32>,
    /// Its disk has grown, and the file system follows only when it is mounted again.
    pub growth_awaits_restart: bool,
    /// The init container that it waits for; or once its node runs, the sidecar that is not well.
    pub sidecar: Option<Sidecar>,
    /// Why its report, which the kubelet has cut short, cannot be read from its log either.
    pub report_lost: Option<String>,
}

/// A container that is not the operator's. It says nothing of the node beside it.
#[derive(Clone, Debug, PartialEq)]
pub struct Sidecar {
    pub name: String,
    /// Why it cannot start, or keeps crashing.
    pub failure: Option<String>,
    /// It has kept its pod unready for longer than [`PATIENCE`].
    pub is_late: bool,
}

/// How far a pod has come.
#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    /// The scheduler has found no place for it, for this reason.
    Unscheduled(String),
    /// Its containers are being created.
    Starting,
    /// It cannot start, or keeps crashing, for this reason.
    Failing(String),
    /// Its process runs, but does not serve.
    Running,
    /// Its node serves, whatever its sidecars do.
    Ready,
    /// Kubernetes will not start it again.
    Ended,
    Terminating {
        overdue: bool,
    },
}

/// The metadata quorum, as its leader sees it.
#[derive(Clone, Debug)]
pub struct Quorum {
    pub leader: NodeId,
    pub high_watermark: Offset,
    pub voters: BTreeMap<NodeId, Progress>,
    pub observers: BTreeMap<NodeId, Progress>,
    /// The controllers that are registered, as far as is known.
    pub registered: BTreeSet<NodeId>,
}

impl Quorum {
    /// Whether `kraft.version` is 1.
    pub fn is_dynamic(&self) -> bool {
        self.voters.values().all(|voter| voter.directory_id.is_some())
    }

    /// Whether the leader's whole log is committed. Until then, its voters may be undone by the next leader.
    pub fn is_committed(&self) -> bool {
        let leader = self.voters.get(&self.leader).or(self.observers.get(&self.leader));
        leader.is_some_and(|leader| leader.log_end <= self.high_watermark)
    }
}

/// How much of the metadata log a node has.
#[derive(Clone, Debug)]
pub struct Progress {
    /// A static quorum does not know its voters'.
    pub directory_id: Option<String>,
    pub log_end: Offset,
    pub caught_up: bool,
}

/// Brokers and partitions, as an up-to-date broker sees them.
#[derive(Clone, Debug)]
pub struct Metadata {
    /// The broker that answered.
    pub source: NodeId,
    /// The level of `metadata.version`.
    pub version: i16,
    /// Those of the features that `spec.features` may name. One that is off is left out.
    pub features: BTreeMap<String, i16>,
    /// The cluster-wide dynamic settings, which win over every properties file.
    pub defaults: BTreeMap<String, String>,
    /// The brokers, with their racks. The partitions are at least as new as this.
    pub registered: BTreeMap<NodeId, Option<String>>,
    pub unfenced: BTreeSet<NodeId>,
    pub partitions: Vec<Partition>,
    /// Whether the controller said which partitions are moving.
    pub moves_known: bool,
    /// For each topic that has any, its throttled replicas, in the order of [`crate::settings::THROTTLED_REPLICAS`].
    pub throttled: BTreeMap<String, [String; 2]>,
    /// The topics that have `remote.storage.enable`.
    pub tiered: BTreeSet<String>,
    /// What KafkaTopics are about to copy, and wait to have throttled.
    pub resizes: crate::memory::Resizes,
    /// Those of the brokers that answered. They are asked only while partitions are to be moved.
    pub disks: BTreeMap<NodeId, Disk>,
    /// The log directories of the brokers that serve and answered.
    pub spaces: BTreeMap<NodeId, Vec<Space>>,
    /// The dynamic settings of single brokers. Only those on which the operator may have set any are asked.
    pub overrides: BTreeMap<NodeId, BTreeMap<String, String>>,
    /// What was measured for an earlier plan that asked for it.
    pub traffic: Option<traffic::Traffic>,
}

impl Metadata {
    /// The brokers that refuse producers for lack of room.
    pub fn full(&self) -> impl Iterator<Item = NodeId> {
        self.spaces.iter().filter(|(_, spaces)| spaces.iter().any(Space::is_full)).map(|(&broker, _)| broker)
    }
}

/// The room in one log directory.
#[derive(Clone, Debug)]
pub struct Space {
    pub path: String,
    /// Absent while the directory is offline.
    pub room: Option<Room>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    pub total_bytes: u64,
    pub usable_bytes: u64,
    pub filling: filling::Rates,
}

impl Space {
    /// kraftd shows no usable bytes from when it refuses producers.
    pub fn is_full(&self) -> bool {
        self.room.is_some_and(|room| room.usable_bytes == 0)
    }
}

impl Room {
    pub fn used_bytes(&self) -> u64 {
        self.total_bytes.saturating_sub(self.usable_bytes)
    }

    pub fn percent_used(&self) -> u64 {
        (100.0 * self.used_bytes() as f64 / self.total_bytes.max(1) as f64) as u64
    }

    /// How long until it is full, at so many bytes a second.
    pub fn lasts(&self, rate: u64) -> Option<Duration> {
        self.usable_bytes.checked_div(rate).map(Duration::from_secs)
    }
}

/// A broker's log directories that are online, by their paths.
#[derive(Clone, Debug, Default)]
pub struct Disk(pub BTreeMap<String, Directory>);

#[derive(Clone, Debug, Default)]
pub struct Directory {
    pub cordoned: bool,
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
    pub sizes: BTreeMap<TopicPartition, u64>,
    /// The replicas that are being copied here from the broker's other directories.
    pub arriving: BTreeSet<TopicPartition>,
}

impl Disk {
    /// Whether the broker takes no new partitions.
    pub fn is_cordoned(&self) -> bool {
        self.0.values().all(|directory| directory.cordoned)
    }

    /// In the directories that take new partitions.
    pub fn free_bytes(&self) -> Option<u64> {
        self.0.values().filter(|it| !it.cordoned).filter_map(|it| it.free_bytes).reduce(u64::saturating_add)
    }

    pub fn size(&self, partition: &TopicPartition) -> Option<u64> {
        self.0.values().find_map(|directory| directory.sizes.get(partition)).copied()
    }
}

#[derive(Clone, Debug)]
pub struct Partition {
    pub name: TopicPartition,
    pub leader: Option<NodeId>,
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
    /// The topic's `min.insync.replicas`, but no more than the replicas, as Kafka applies it.
    pub min_isr: usize,
    /// What a move that is under way adds and removes.
    pub adding: Vec<NodeId>,
    pub removing: Vec<NodeId>,
}

impl Partition {
    /// A replica that a move is still filling is not missed.
    pub fn out_of_sync(&self) -> impl Iterator<Item = NodeId> {
        self.replicas.iter().copied().filter(|replica| !self.isr.contains(replica) && !self.adding.contains(replica))
    }

    pub fn is_under_replicated(&self) -> bool {
        self.out_of_sync().next().is_some()
    }

    pub fn is_moving(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    pub fn is_on(&self, broker: NodeId) -> bool {
        self.replicas.contains(&broker) || self.adding.contains(&broker)
    }

    pub fn is_under_min_isr(&self) -> bool {
        self.isr.len() < self.min_isr
    }

    pub fn is_offline(&self) -> bool {
        self.leader.is_none()
    }
}

impl Pod {
    /// Whether its node serves while a sidecar makes Kubernetes take the pod for unready.
    pub fn has_unwell_sidecar(&self) -> bool {
        self.phase == Phase::Ready && self.sidecar.is_some()
    }

    /// Whether it has been told to run its node.
    pub fn is_released(&self) -> bool {
        matches!(self.order, Some(Order::Serve { .. }))
    }
}

impl Observed {
    /// Whether the node's pod is ready, and not on its way out.
    pub fn is_ready(&self, node: NodeId) -> bool {
        self.pods.get(&node).is_some_and(|pod| pod.phase == Phase::Ready)
    }

    pub fn volume(&self, node: NodeId, name: &str) -> Option<&Volume> {
        if name == DATA { self.volumes.get(&node) } else { self.further.get(&node)?.get(name) }
    }

    pub fn further_of(&self, node: NodeId) -> impl Iterator<Item = (&str, &Volume)> {
        self.further.get(&node).into_iter().flatten().map(|(name, volume)| (name.as_str(), volume))
    }

    /// All of a node's claims, the first volume's last.
    pub fn volumes_of(&self, node: NodeId) -> impl Iterator<Item = (&str, &Volume)> {
        self.further_of(node).chain(self.volumes.get(&node).map(|volume| (DATA, volume)))
    }

    /// The volumes that may hold a node's data, and whose claims are being deleted. They last only as long as its pod.
    pub fn doomed(&self, node: NodeId) -> impl Iterator<Item = &str> {
        let is_doomed = |(name, volume): &(&str, &Volume)| {
            volume.terminating && (*name == DATA || volume.is_formed() || volume.record.is_none())
        };
        self.volumes_of(node).filter(is_doomed).map(|(name, _)| name)
    }

    pub fn loses_volume(&self, node: NodeId) -> bool {
        self.doomed(node).next().is_some()
    }

    /// Whether anything may come to depend on the node's data.
    pub fn keeps_volume(&self, node: NodeId) -> bool {
        self.volumes.contains_key(&node) && !self.loses_volume(node)
    }

    /// A serving broker's log directories; none while they are unknown.
    pub fn spaces(&self, broker: NodeId) -> &[Space] {
        self.metadata.as_ref().ok().and_then(|metadata| metadata.spaces.get(&broker)).map_or(&[], Vec::as_slice)
    }

    /// Whether the broker says that it serves without this log directory.
    pub fn is_offline(&self, broker: NodeId, directory: &str) -> bool {
        let spaces = self.spaces(broker);
        // The agent keeps a node off a directory by giving it another path.
        !spaces.is_empty() && !spaces.iter().any(|space| space.path == directory && space.room.is_some())
    }

    pub fn has_offline_directory(&self, broker: NodeId) -> bool {
        self.spaces(broker).iter().any(|space| space.room.is_none())
    }

    pub fn directory_id(&self, node: NodeId) -> Option<&str> {
        self.volumes.get(&node)?.directory_id()
    }

    /// The brokers whose disks are known to be full.
    pub fn full_brokers(&self) -> impl Iterator<Item = NodeId> {
        self.metadata.iter().flat_map(Metadata::full)
    }

    /// The partitions; none while they are unknown.
    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.metadata.iter().flat_map(|metadata| &metadata.partitions)
    }
}
