//! A model of Kubernetes and Kafka that carries out plans, and panics if one breaks a rule of safety.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use kraftd_api::KafkaCluster;
use kraftd_wire::{NodeId, Offset, TopicPartition};
use serde_json::{Value, json};

use crate::layout::Layout;
use crate::names::Pool;
use crate::observe::kubernetes::bytes;
use crate::observe::{Exposure, Metadata, Observed, Partition, Phase, Pod, Progress, Quorum, Volume};
use crate::plan::{Action, Defaults, Plan, Step, plan};
use crate::revision::Revision;
use crate::status::status;
use crate::volume::{Finding, Founding, Order, Record, Stamp, State};

/// A pod with this image never starts.
pub const BAD_IMAGE: &str = "kraftd:bad";

pub struct World {
    pub cluster: KafkaCluster,
    pub operator_image: &'static str,
    pub volumes: BTreeMap<NodeId, Volume>,
    pub disks: BTreeMap<NodeId, (Stamp, Founding)>,
    pub pods: BTreeMap<NodeId, Pod>,
    pub exposures: BTreeMap<String, Exposure>,
    pub partitions: Vec<Partition>,
    /// Nodes that run, but do not catch up.
    pub lagging: BTreeSet<NodeId>,
    pub schedulable: bool,
    pub now: Timestamp,
    /// Every step taken.
    pub history: Vec<Step>,
    pub min_available: usize,
    bad_pods: BTreeSet<NodeId>,
    voters: Vec<NodeId>,
    leader: Option<NodeId>,
    log_ends: BTreeMap<NodeId, Offset>,
    default_min_isr: Option<usize>,
    ticks: i64,
}

impl World {
    pub fn new(spec: Value) -> Self {
        let cluster = json!({"metadata": {"name": "demo", "namespace": "test", "generation": 1}, "spec": spec});
        Self {
            cluster: serde_json::from_value(cluster).unwrap(),
            operator_image: "kraftd:1",
            volumes: BTreeMap::new(),
            disks: BTreeMap::new(),
            pods: BTreeMap::new(),
            exposures: BTreeMap::new(),
            partitions: Vec::new(),
            lagging: BTreeSet::new(),
            schedulable: true,
            now: Timestamp::UNIX_EPOCH,
            history: Vec::new(),
            min_available: 0,
            bad_pods: BTreeSet::new(),
            voters: Vec::new(),
            leader: None,
            log_ends: BTreeMap::new(),
            default_min_isr: None,
            ticks: 0,
        }
    }

    /// A Ready cluster with the partition `orders-0` on the brokers 0, 1 and 2, and no history.
    pub fn running(spec: Value) -> Self {
        let mut world = Self::new(spec);
        world.settle();
        world.add_partition("orders", &[0, 1, 2], 2);
        world.settle();
        assert_eq!(world.condition("Ready").0, "True Ready");
        world.history.clear();
        world
    }

    pub fn dedicated() -> Self {
        Self::running(json!({"replicas": 3}))
    }

    pub fn add_partition(&mut self, topic: &str, replicas: &[i32], min_isr: usize) {
        let replicas: Vec<_> = replicas.iter().copied().map(NodeId).collect();
        let name = TopicPartition::new(topic, 0);
        self.partitions.push(Partition { name, leader: Some(replicas[0]), isr: replicas.clone(), replicas, min_isr });
    }

    /// Replaces these fields of the spec; null removes one.
    pub fn edit(&mut self, changes: Value) {
        let mut spec = json!(self.cluster.spec);
        let fields = spec.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        self.cluster.spec = serde_json::from_value(spec).unwrap();
    }

    pub fn pod(&mut self, node: i32) -> &mut Pod {
        self.pods.get_mut(&NodeId(node)).unwrap()
    }

    pub fn volume(&mut self, node: i32) -> &mut Volume {
        self.volumes.get_mut(&NodeId(node)).unwrap()
    }

    /// The process dies, and is started again on whatever its disk then holds.
    pub fn crash(&mut self, node: i32) {
        if let Some(pod) = self.pods.get_mut(&NodeId(node)).filter(|pod| pod.phase == Phase::Ready) {
            (pod.phase, pod.finding) = (Phase::Starting, None);
        }
        self.replicate();
    }

    pub fn wipe_disk(&mut self, node: i32) {
        self.disks.remove(&NodeId(node));
        self.crash(node);
    }

    pub fn lose_claim(&mut self, node: i32) {
        self.volumes.remove(&NodeId(node));
        self.pods.remove(&NodeId(node));
        self.wipe_disk(node);
    }

    /// The Eviction API. False if the budget refuses.
    pub fn evict(&mut self, node: NodeId) -> bool {
        let allowed = self.pods.keys().filter(|&&node| self.is_ready(node)).count() > self.min_available;
        if allowed {
            self.stop(node);
        }
        allowed
    }

    /// A condition's status and reason, and its message.
    pub fn condition(&self, kind: &str) -> (String, String) {
        let condition = self.cluster.status.as_ref().unwrap().condition(kind).unwrap();
        (format!("{} {}", condition.status, condition.reason), condition.message.clone())
    }

    #[track_caller]
    pub fn assert(&self, kind: &str, verdict: &str, part_of_message: &str) {
        let (found, message) = self.condition(kind);
        assert!(found == verdict && message.contains(part_of_message), "{kind} is {found}: {message}");
    }

    /// The nodes that got this action, in order.
    pub fn nodes_with(&self, action: &Action) -> Vec<i32> {
        self.history.iter().filter(|step| step.action == *action).map(|step| step.node.0).collect()
    }

    /// Reconciles and lets time pass until the operator has had nothing to do for longer than any of its waits takes.
    pub fn settle(&mut self) {
        let mut idle_rounds = 0;
        for _ in 0..500 {
            let steps = self.history.len();
            self.reconcile(usize::MAX);
            self.tick();
            idle_rounds = if self.history.len() == steps { idle_rounds + 1 } else { 0 };
            if idle_rounds == 10 {
                return;
            }
        }
        panic!("the operator never comes to rest: {:#?}", self.history.last());
    }

    pub fn plan(&self) -> Plan {
        let cluster_id = format!("cluster-{}", self.ticks);
        plan(&self.cluster, &self.observe(), &Defaults { image: self.operator_image, cluster_id: &cluster_id })
    }

    /// One reconcile, in which the operator dies after `steps` steps.
    pub fn reconcile(&mut self, steps: usize) {
        let (observed, plan) = (self.observe(), self.plan());
        if let Some(layout) = &plan.layout {
            self.min_available = plan.min_available;
            self.voters = layout.founding.voters().collect();
        }
        for step in plan.steps.iter().take(steps) {
            self.take(step, plan.layout.as_ref());
            self.history.push(step.clone());
        }
        if steps > plan.steps.len() {
            self.cluster.status = Some(status(&self.cluster, &observed, &plan, self.now));
        }
    }

    fn is_ready(&self, node: NodeId) -> bool {
        self.pods.get(&node).is_some_and(|pod| pod.phase == Phase::Ready)
    }

    fn observe(&self) -> Observed {
        let progress = |&node: &NodeId| {
            let log_end = self.log_ends.get(&node).copied().unwrap_or(Offset::NONE);
            (node, Progress { log_end, caught_up: self.is_ready(node) && !self.lagging.contains(&node) })
        };
        let quorum = self.leader.ok_or("no leader".to_owned()).map(|leader| Quorum {
            leader,
            high_watermark: self.log_ends[&leader],
            voters: self.voters.iter().map(progress).collect(),
            observers: BTreeMap::new(),
        });
        let unfenced: BTreeSet<_> =
            self.pods.keys().copied().filter(|&node| Pool::of(node) == Pool::Broker && self.is_ready(node)).collect();
        let metadata = self.leader.and(unfenced.first().copied()).ok_or("no broker".to_owned()).map(|source| {
            Metadata { source, default_min_isr: self.default_min_isr, unfenced, partitions: self.partitions.clone() }
        });
        Observed {
            volumes: self.volumes.clone(),
            exposures: self.exposures.clone(),
            pods: self.pods.clone(),
            quorum,
            metadata,
        }
    }

    fn take(&mut self, step: &Step, layout: Option<&Layout>) {
        let node = step.node;
        let record = |state: &State| Some(Record { state: state.clone(), founding: layout.unwrap().founding.clone() });
        match &step.action {
            Action::CreateVolume(state) => {
                let layout = layout.unwrap();
                let (class, requested_bytes) =
                    (layout.volume_class(node).map(Into::into), bytes(layout.volume_size(node)));
                let volume = Volume { record: record(state), class, requested_bytes, ..Volume::default() };
                assert!(self.volumes.insert(node, volume).is_none());
            }
            Action::RecordVolume(state) => self.volume(node.0).record = record(state),
            Action::GrowVolume => self.volume(node.0).requested_bytes = bytes(layout.unwrap().volume_size(node)),
            Action::DiscardVolume => assert!(!self.volumes.remove(&node).unwrap().bound, "{step:?} deletes a disk"),
            Action::CreatePod(order) => self.create_pod(node, order, layout.unwrap()),
            Action::ReleasePod(order) => {
                (self.pod(node.0).order, self.pod(node.0).finding) = (Some(order.clone()), None)
            }
            Action::AdoptPod => self.pod(node.0).orphaned = false,
            Action::EvictPod => assert!(self.evict(node), "the budget refuses {step:?}"),
            Action::DeletePod => {
                let demanded = self.cluster.spec.stopped || self.pod(node.0).restart_forced;
                assert!(demanded || !self.is_ready(node), "{step:?} goes round the budget");
                self.stop(node);
            }
            Action::SetMinIsr(value) => self.default_min_isr = Some(*value),
        }
    }

    fn create_pod(&mut self, node: NodeId, order: &Order, layout: &Layout) {
        self.bad_pods.remove(&node);
        self.bad_pods.extend((layout.image() == BAD_IMAGE).then_some(node));
        let pod = Pod {
            phase: Phase::Unscheduled("no room".to_owned()),
            order: Some(order.clone()),
            order_unheard: false,
            finding: None,
            revision: Revision::of(layout, node),
            engine: layout.engine(node),
            version: None,
            certificates_outdated: false,
            host: None,
            host_rack: None,
            host_address: None,
            voter: layout.is_voter(node),
            restart_forced: false,
            orphaned: false,
            long_ready: false,
        };
        assert!(self.pods.insert(node, pod).is_none(), "two processes would be node {node}");
    }

    fn stop(&mut self, node: NodeId) {
        self.pod(node.0).phase = Phase::Terminating { overdue: false };
        self.replicate();
    }

    /// Every pod gets one stage further.
    pub fn tick(&mut self) {
        self.ticks += 1;
        self.pods.retain(|_, pod| pod.phase != Phase::Terminating { overdue: false });
        for node in self.pods.keys().copied().collect::<Vec<_>>() {
            let phase = match self.pods[&node].phase.clone() {
                Phase::Unscheduled(_) if self.schedulable && self.volumes.contains_key(&node) => {
                    self.volume(node.0).bound = true;
                    self.pod(node.0).host = Some(format!("host-{node}"));
                    self.pod(node.0).host_address = Some(format!("192.0.2.{node}"));
                    self.pod(node.0).host_rack = Some(Ok(format!("rack-{node}")));
                    Phase::Starting
                }
                Phase::Starting if self.bad_pods.contains(&node) => Phase::Failing("no such image".to_owned()),
                Phase::Starting | Phase::Running => self.run_agent(node),
                phase => phase,
            };
            self.pod(node.0).phase = phase;
        }
        self.replicate();
    }

    fn run_agent(&mut self, node: NodeId) -> Phase {
        let order = self.pods[&node].order.clone().unwrap();
        if let (Order::Format { founding }, false) = (&order, self.disks.contains_key(&node)) {
            assert_eq!(self.volume(node.0).state(), Some(&State::Granted), "node {node} formats without a grant");
            let last_copy = self.partitions.iter().any(|partition| partition.isr == [node]);
            assert!(!last_copy || self.volume(node.0).data_loss_accepted, "node {node} would lead with no records");
            let directory_id = format!("directory-{}", self.ticks);
            let stamp = Stamp { cluster_id: founding.cluster_id.clone(), node_id: node.0, directory_id };
            self.disks.insert(node, (stamp, founding.clone()));
        }
        let disk = self.disks.get(&node).cloned();
        let phase = match (&order, &disk) {
            (Order::Serve { stamp, .. }, Some((found, _))) if found == stamp => Phase::Ready,
            (Order::Serve { .. }, _) => Phase::Failing("the volume is wrong".to_owned()),
            _ => Phase::Running,
        };
        let formatted = |(stamp, founding)| Finding::Formatted { stamp, founding: Some(founding) };
        self.pod(node.0).finding = Some(disk.map_or(Finding::Empty, formatted));
        phase
    }

    /// The quorum elects and appends; ISRs lose the nodes that are down, and regain one node at a time.
    fn replicate(&mut self) {
        let up: BTreeSet<_> =
            self.pods.keys().copied().filter(|&it| self.is_ready(it) && !self.lagging.contains(&it)).collect();
        let voting: Vec<_> = self.voters.iter().copied().filter(|voter| up.contains(voter)).collect();
        let elected = self.leader.filter(|leader| voting.contains(leader)).or(voting.first().copied());
        self.leader = elected.filter(|_| voting.len() > self.voters.len() / 2);
        if self.leader.is_none() {
            return;
        }
        self.log_ends.extend(voting.iter().map(|&voter| (voter, Offset(self.ticks))));
        for partition in &mut self.partitions {
            partition.leader = partition.isr.iter().copied().find(|replica| up.contains(replica));
            if partition.leader.is_some() {
                partition.isr.retain(|replica| up.contains(replica));
                let returning = partition.out_of_sync().find(|replica| up.contains(replica) && self.ticks % 3 == 0);
                partition.isr.extend(returning);
            }
        }
    }
}
