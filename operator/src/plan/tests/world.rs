//! A model of Kubernetes, around one of Kafka, that carries out plans, and panics if one breaks a rule of safety.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use kraftd_api::KafkaCluster;
use kraftd_wire::{NodeId, TopicPartition};
use serde_json::{Value, json};

use super::clients::Clients;
use super::directories::Directories;
use super::kafka::Kafka;
use super::stores::Buckets;
use crate::model::layout::Layout;
use crate::names::Names;
use crate::observe::removals::serves_clients;
use crate::observe::routes::Routes;
use crate::observe::{Exposure, Observed, Partition, Phase, Pod, Refusal, Sidecar, Sounding, Volume};
use crate::plan::{Action, Budget, Defaults, Plan, Request, Step, plan};
use crate::quantity::bytes;
use crate::report::status::status;
use crate::revision::Revision;
use crate::settings::{BOOTSTRAP_SERVERS, anonymous_ports, is_permissive};
use crate::site::Site;
use crate::volume::{DATA, Finding, Founding, Further, Ledger, Member, Order, Reach, Record, Roster, Stamp, State};

/// A pod with this image never starts.
pub const BAD_IMAGE: &str = "kraftd:bad";

/// The API server refuses a pod of this priority class, and no StorageClass has this name.
pub const BAD_CLASS: &str = "absent";

pub struct World {
    pub cluster: KafkaCluster,
    pub operator_image: &'static str,
    pub volumes: BTreeMap<NodeId, Volume>,
    pub further: BTreeMap<NodeId, BTreeMap<String, Volume>>,
    pub directories: Directories,
    /// The pool in the names of each node's objects.
    pub pools: BTreeMap<NodeId, String>,
    pub disks: BTreeMap<NodeId, (Stamp, Founding)>,
    pub pods: BTreeMap<NodeId, Pod>,
    pub exposures: BTreeMap<String, Exposure>,
    pub routes: Routes,
    pub site: Site,
    /// What the Secret of deleted users lists.
    pub removals: Result<BTreeSet<String>, String>,
    pub partitions: Vec<Partition>,
    /// Nodes that run, but do not catch up.
    pub lagging: BTreeSet<NodeId>,
    pub schedulable: bool,
    /// Where a node's pods land, if not in a rack of their own.
    pub racks: BTreeMap<NodeId, String>,
    pub now: Timestamp,
    /// Every step taken, but for bookkeeping and elections.
    pub history: Vec<Step>,
    /// Counts those too.
    pub taken: usize,
    pub budgets: Vec<Budget>,
    /// The operator reaches no node.
    pub cut_off: bool,
    pub growth_refused: bool,
    /// The nodes' image is too old to report how far a log reaches.
    pub hides_reach: bool,
    /// Where the nodes' metadata says that the voters are.
    pub home_in_metadata: crate::volume::Home,
    bad_pods: BTreeSet<NodeId>,
    pub ledgers_on_disks: BTreeMap<NodeId, Box<Ledger>>,
    pub kafka: Kafka,
    pub clients: Clients,
    pub buckets: Buckets,
    pub ticks: i64,
}

impl World {
    pub fn new(spec: Value) -> Self {
        let cluster = json!({"metadata": {"name": "demo", "namespace": "test", "generation": 1}, "spec": spec});
        Self {
            cluster: serde_json::from_value(cluster).unwrap(),
            operator_image: "kraftd:1",
            volumes: BTreeMap::new(),
            further: BTreeMap::new(),
            directories: Directories::default(),
            pools: BTreeMap::new(),
            disks: BTreeMap::new(),
            pods: BTreeMap::new(),
            exposures: BTreeMap::new(),
            routes: Routes::default(),
            site: Site::default(),
            removals: Ok(BTreeSet::new()),
            partitions: Vec::new(),
            lagging: BTreeSet::new(),
            schedulable: true,
            racks: BTreeMap::new(),
            now: Timestamp::UNIX_EPOCH,
            history: Vec::new(),
            taken: 0,
            budgets: Vec::new(),
            cut_off: false,
            growth_refused: false,
            hides_reach: false,
            home_in_metadata: crate::volume::Home { namespace: "test".to_owned(), cluster: "demo".to_owned() },
            bad_pods: BTreeSet::new(),
            ledgers_on_disks: BTreeMap::new(),
            kafka: Kafka::default(),
            clients: Clients::default(),
            buckets: Buckets::default(),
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

    /// Adds the topic's next partition.
    pub fn add_partition(&mut self, topic: &str, replicas: &[i32], min_isr: usize) {
        let replicas: Vec<_> = replicas.iter().copied().map(NodeId).collect();
        let index = self.partitions.iter().filter(|partition| *partition.name.topic == *topic).count();
        let name = TopicPartition::new(topic, index as i32);
        let leader = Some(replicas[0]);
        let isr = replicas.clone();
        self.partitions.push(Partition { name, leader, isr, replicas, min_isr, adding: vec![], removing: vec![] });
    }

    /// Adds a topic of three replicas, striped over these brokers.
    pub fn add_topic(&mut self, topic: &str, partitions: usize, brokers: &[i32]) {
        for index in 0..partitions {
            self.add_partition(topic, &[0, 1, 2].map(|step| brokers[(index + step) % brokers.len()]), 2);
        }
    }

    pub fn node_ids(&self) -> Vec<i32> {
        self.pods.keys().map(|node| node.0).collect()
    }

    /// The messages of the steps that had this reason, in order.
    pub fn told(&self, reason: &str) -> Vec<&str> {
        self.history.iter().filter(|step| step.why.reason == reason).map(|step| &*step.why.message).collect()
    }

    /// Reconciles and lets time pass, until `done`.
    #[track_caller]
    pub fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        for _ in 0..500 {
            self.reconcile(usize::MAX);
            if done(self) {
                return;
            }
            self.tick();
        }
        panic!("it never came to that: {:?}", self.condition("Ready"));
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

    pub fn claim(&mut self, node: i32, volume: &str) -> &mut Volume {
        if volume == DATA {
            self.volume(node)
        } else {
            self.further.get_mut(&NodeId(node)).unwrap().get_mut(volume).unwrap()
        }
    }

    /// What a look would make of the claims' and the pods' names.
    fn roster(&self) -> Roster {
        let with_further = self.further.iter().filter(|(_, volumes)| !volumes.is_empty()).map(|(node, _)| node);
        let member = |&node: &NodeId| {
            let named = self.pools.get(&node).map(|pool| Member::standard(pool));
            let mut member = named.or(Member::unlisted_controller(node)).unwrap_or_else(Member::unknown);
            self.further.get(&node).into_iter().flatten().for_each(|(name, _)| member.add_volume(name));
            (node, member)
        };
        self.volumes.keys().chain(self.pods.keys()).chain(with_further).map(member).collect()
    }

    pub fn names(&self) -> Names {
        Names::of(&self.cluster).with(&self.roster())
    }

    pub fn pod_names(&self) -> Vec<String> {
        let names = self.names();
        self.pods.keys().map(|&node| names.pod(node)).collect()
    }

    /// The process dies, and is started again on whatever its disk then holds.
    pub fn crash(&mut self, node: i32) {
        if let Some(pod) = self.pods.get_mut(&NodeId(node)).filter(|pod| pod.phase == Phase::Ready) {
            pod.phase = Phase::Starting;
            pod.finding = None;
        }
        self.replicate();
    }

    pub fn wipe_disk(&mut self, node: i32) {
        self.disks.remove(&NodeId(node));
        self.ledgers_on_disks.remove(&NodeId(node));
        self.directories.served_with.remove(&NodeId(node));
        self.kafka.log_ends.entry(NodeId(node)).and_modify(|end| end.0 = 0);
        self.crash(node);
    }

    pub fn lose_claim(&mut self, node: i32) {
        self.volumes.remove(&NodeId(node));
        self.pods.remove(&NodeId(node));
        self.wipe_disk(node);
    }

    /// The Eviction API. False if the budget refuses.
    pub fn evict(&mut self, node: NodeId) -> bool {
        let names = self.names();
        let ready = self.pods.keys().filter(|&&other| self.is_ready(other) && names.role(other) == names.role(node));
        let budget = self.budgets.iter().find(|budget| budget.role == names.role(node));
        let is_healthy = |node: &NodeId| !self.pods.get(node).is_some_and(Pod::has_unwell_sidecar);
        let remaining = ready.filter(|node| is_healthy(node)).count() + usize::from(!is_healthy(&node));
        let allowed = budget.is_none_or(|budget| remaining > budget.min_available);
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
            let steps = self.taken;
            self.reconcile(usize::MAX);
            self.tick();
            idle_rounds = if self.taken == steps { idle_rounds + 1 } else { 0 };
            if idle_rounds == 10 {
                return;
            }
        }
        panic!("the operator never comes to rest: {:#?}", self.plan().steps);
    }

    pub fn plan(&self) -> Plan {
        self.look().1
    }

    fn look(&self) -> (Observed, Plan) {
        let cluster_id = format!("cluster-{}", self.ticks);
        let defaults = Defaults { image: self.operator_image, cluster_id: &cluster_id };
        let mut observed = self.observe();
        let first = plan(&self.cluster, &observed, &defaults);
        let refusal = |node| {
            let layout = first.layout.as_ref().unwrap();
            let refusal = Refusal { node, message: "no such PriorityClass".to_owned(), is_final: true };
            layout.tiering_refusal(node).or(is_refused(node, layout).then_some(refusal))
        };
        observed.refusal = first.pods_to_try(&observed).into_iter().find_map(refusal);
        if observed.refusal.is_none() {
            return (observed, first);
        }
        let second = plan(&self.cluster, &observed, &defaults);
        (observed, second)
    }

    /// One reconcile, in which the operator dies after `steps` steps.
    pub fn reconcile(&mut self, steps: usize) {
        let (observed, mut plan) = self.look();
        plan.steps.retain(|step| match step.action {
            Action::GrowVolume(_) => !self.growth_refused,
            Action::CreatePod(_) => !is_refused(step.node, plan.layout.as_ref().unwrap()),
            _ => true,
        });
        let notes = plan.stalls.iter().chain(&plan.waits).map(|note| &note.message);
        for command in notes.chain(&plan.warnings).flat_map(|message| message.split("kubectl ").skip(1)) {
            assert!(command.trim_start_matches("kraftd ").starts_with("-n "), "kubectl {command} names no namespace");
        }
        if let Some(layout) = &plan.layout {
            self.budgets = plan.budgets.clone();
            self.kafka.found(&layout.founding);
        }
        for step in plan.steps.iter().take(steps) {
            self.take(step, plan.layout.as_ref());
            self.taken += 1;
            let is_minor =
                step.action.is_bookkeeping() || matches!(step.action, Action::Ask(Request::ElectPreferred(_)));
            self.history.extend((!is_minor).then(|| step.clone()));
        }
        if steps > plan.steps.len() {
            self.keep_backup(&plan);
            self.cluster.status = Some(status(&self.cluster, &observed, &plan, self.now));
            self.clients.measure(plan.metering, &observed, self.kafka.replica_bytes);
        }
    }

    pub fn is_ready(&self, node: NodeId) -> bool {
        self.pods.get(&node).is_some_and(|pod| pod.phase == Phase::Ready)
    }

    pub fn observe(&self) -> Observed {
        let quorum = self.quorum();
        let metadata = self.metadata();
        let sounding = |node: &NodeId| {
            let applied_to = self.kafka.log_ends.get(node).copied().unwrap_or_default();
            (*node, Sounding { applied_to, knows_leader: self.kafka.leader.is_some() })
        };
        let answering = self.pods.keys().filter(|&&node| self.is_ready(node) && !self.cut_off && metadata.is_err());
        let names = self.names();
        Observed {
            roster: self.roster(),
            further: self.further.clone(),
            soundings: answering.map(sounding).collect(),
            refusal: None,
            removals: if serves_clients(&names, &self.pods) { Ok(BTreeSet::new()) } else { self.removals.clone() },
            volumes: self.volumes.clone(),
            exposures: self.exposures.clone(),
            routes: Routes {
                are_announced: self.cluster.status.as_ref().is_some_and(|status| status.routes.is_some()),
                ..self.routes.clone()
            },
            site: self.site.clone(),
            stores: self.observe_stores(),
            pods: self.pods.clone(),
            names,
            quorum,
            metadata,
        }
    }

    fn take(&mut self, step: &Step, layout: Option<&Layout>) {
        let node = step.node;
        let name = step.volume.as_str();
        let record = |state: &State| Some(Record { state: state.clone(), founding: layout.unwrap().founding.clone() });
        match &step.action {
            Action::CreateVolume(state) => {
                let layout = layout.unwrap();
                let class = layout.volume_class(node, name).map(Into::into);
                let requested_bytes = bytes(&layout.volume_size(node, name));
                let ledger = (name == DATA).then(|| layout.ledger.clone());
                let class_missing = class.as_deref() == Some(BAD_CLASS);
                let volume = Volume {
                    uid: format!("claim-{}", self.taken),
                    record: record(state),
                    ledger,
                    class,
                    class_missing,
                    requested_bytes,
                    ..Volume::default()
                };
                let pool = layout.names.pool(node).to_owned();
                assert!(
                    self.roster().get(&node).is_none_or(|member| member.pool == pool),
                    "two pools have the id {node}"
                );
                self.pools.insert(node, pool);
                let old = match name {
                    DATA => self.volumes.insert(node, volume),
                    _ => self.further.entry(node).or_default().insert(name.to_owned(), volume),
                };
                assert!(old.is_none());
            }
            Action::RecordVolume(state) => self.claim(node.0, name).record = record(state),
            Action::RecordLedger(ledger) => {
                let volume = self.volume(node.0);
                volume.recovery_asked &= ledger.recovery.is_none_or(|recovery| recovery.node_id != node.0);
                volume.ledger = Some((**ledger).clone());
            }
            Action::MarkVolume => self.claim(node.0, name).unmarked = false,
            Action::OwnVolume(owned) => self.claim(node.0, name).owned = *owned,
            Action::DeleteVolume if self.kafka.brokers.is_empty() && self.kafka.controllers.is_empty() => {
                self.claim(node.0, name).terminating = true;
            }
            Action::DeleteVolume | Action::DiscardVolume if name != DATA => {
                self.assert_volume_is_spare(node, name);
                self.claim(node.0, name).terminating = true;
            }
            Action::DeleteVolume => {
                self.assert_disk_is_spare(node);
                self.volume(node.0).terminating = true;
            }
            Action::RepointPod => self.pod(node.0).bootstrap_servers = Some(layout.unwrap().quorum_setting().1),
            Action::Ask(request) => self.ask(node, request),
            Action::GrowVolume(size) => self.claim(node.0, name).requested_bytes = bytes(size),
            Action::DiscardVolume => assert!(!self.volumes.remove(&node).unwrap().bound, "{step:?} deletes a disk"),
            Action::CreatePod(order) => self.create_pod(node, order, layout.unwrap()),
            Action::ReleasePod(order) => {
                (self.pod(node.0).order, self.pod(node.0).finding) = (Some(order.clone()), None)
            }
            Action::AdoptPod => self.pod(node.0).orphaned = false,
            Action::EvictPod => assert!(self.evict(node), "the budget refuses {step:?}"),
            Action::DeletePod => {
                let demanded = self.cluster.spec.stopped || self.pod(node.0).restart_forced;
                let idle = !self.is_ready(node) || self.kafka.leader.is_none() || self.holds_nothing(node);
                let is_asked = self.pod(node.0).new_disk_asked
                    || self.observe().volumes_of(node).any(|(_, it)| it.replacement_asked);
                let spare = is_asked && self.pods.keys().all(|&other| self.is_ready(other));
                let closed = self.pod(node.0).is_closed;
                let aside = self.kafka.full.contains(&node) && self.partitions.iter().all(|it| !it.isr.contains(&node));
                let lacks_volume = self.spaces(node).iter().any(|space| space.room.is_none());
                let aside = aside || lacks_volume && self.pods.keys().all(|&other| self.is_ready(other));
                let uncounted = self.pod(node.0).has_unwell_sidecar()
                    && self.pods.keys().all(|&other| self.is_ready(other))
                    && self.budgets.iter().all(|budget| !budget.is_open);
                assert!(demanded || idle || spare || closed || aside || uncounted, "{step:?} goes round the budget");
                self.stop(node);
            }
        }
    }

    fn create_pod(&mut self, node: NodeId, order: &Order, layout: &Layout) {
        let votes = self.kafka.voters.contains_key(&node) && self.kafka.leader.is_some();
        assert!(layout.is_voter(node) || !votes, "the voter {node} would start as a broker");
        self.bad_pods.remove(&node);
        self.bad_pods.extend((layout.image() == BAD_IMAGE).then_some(node));
        let failing = layout.template(node).containers.iter().find(|it| it.image.as_deref() == Some(BAD_IMAGE));
        let failure = Some("no such image".to_owned());
        let member = layout.names.node(node);
        let mounted = member.volumes().filter(|(name, _)| layout.is_mounted(node, name));
        self.buckets.configure(node, layout);
        let pod = Pod {
            uid: format!("pod-{}", self.taken),
            further: Further::default(),
            log_dirs: layout.log_dirs(node),
            claims: mounted.map(|(_, mount)| mount.claim.clone()).collect(),
            sidecar: failing.map(|container| Sidecar { name: container.name.clone(), failure, is_late: false }),
            report_lost: None,
            phase: Phase::Unscheduled("no room".to_owned()),
            order: Some(order.clone()),
            order_unheard: false,
            finding: None,
            revision: Revision::of(layout, node).with_settings(&layout.properties(node)),
            engine: layout.engine(node),
            version: None,
            certificates_outdated: false,
            host: None,
            host_rack: None,
            host_address: None,
            voter: layout.is_voter(node),
            is_closed: layout.is_closed(node),
            is_permissive: is_permissive(&layout.properties(node)),
            anonymous_ports: anonymous_ports(&layout.properties(node)),
            bootstrap_servers: layout.properties(node).get(BOOTSTRAP_SERVERS).map(str::to_owned),
            restart_forced: false,
            new_disk_asked: false,
            orphaned: false,
            long_ready: false,
            reach: None,
            is_new: true,
            is_late: false,
            machine_down: false,
            out_of_memory: None,
            growth_awaits_restart: false,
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
        self.clients.tick();
        self.pods.retain(|_, pod| pod.phase != Phase::Terminating { overdue: false });
        let unused = |node: &NodeId| self.pods.get(node).is_none_or(|pod| pod.host.is_none());
        let deleted = self.volumes.iter().filter(|(node, volume)| volume.terminating && unused(node));
        for node in deleted.map(|(node, _)| *node).collect::<Vec<_>>() {
            self.volumes.remove(&node);
            self.wipe_disk(node.0);
        }
        for (node, name, claim) in self.further_claims() {
            let is_held = self.pods.get(&node).is_some_and(|pod| pod.host.is_some() && pod.claims.contains(&claim));
            if self.claim(node.0, &name).terminating && !is_held {
                self.further.entry(node).or_default().remove(&name);
                self.directories.stamps.remove(&(node, name.clone()));
                self.directories.failed.remove(&(node, name));
            }
        }
        let claims = self.further_claims();
        for node in self.pods.keys().copied().collect::<Vec<_>>() {
            let mut mounted = claims.clone();
            mounted.retain(|(_, _, claim)| self.pods[&node].claims.contains(claim));
            let has_claims = self.volumes.contains_key(&node) && mounted.len() + 1 == self.pods[&node].claims.len();
            let phase = match self.pods[&node].phase.clone() {
                Phase::Unscheduled(_) if self.schedulable && has_claims => {
                    mounted.iter().for_each(|(_, name, _)| self.claim(node.0, name).bound = true);
                    self.volume(node.0).bound = true;
                    self.pod(node.0).host = Some(format!("host-{node}"));
                    self.pod(node.0).host_address = Some(format!("192.0.2.{node}"));
                    self.pod(node.0).host_rack =
                        Some(Ok(self.racks.get(&node).cloned().unwrap_or(format!("rack-{node}"))));
                    Phase::Starting
                }
                Phase::Starting if self.bad_pods.contains(&node) => Phase::Failing("no such image".to_owned()),
                Phase::Running if self.kafka.recovering.contains(&node) => Phase::Running,
                Phase::Starting | Phase::Running => self.run_agent(node),
                phase => phase,
            };
            self.pod(node.0).phase = phase;
        }
        self.use_stores();
        self.kafka.uncommitted = false;
        self.copy();
        self.copy_between_volumes();
        self.replicate();
    }

    /// The node, the volume and the name of each.
    fn further_claims(&self) -> Vec<(NodeId, String, String)> {
        let cluster = self.cluster.metadata.name.as_deref().unwrap();
        let all = self.further.iter().flat_map(|(&node, volumes)| volumes.keys().map(move |name| (node, name)));
        all.map(|(node, name)| (node, name.clone(), format!("{name}-{cluster}-{}-{node}", self.pools[&node]))).collect()
    }

    fn run_agent(&mut self, node: NodeId) -> Phase {
        let order = self.pods[&node].order.clone().unwrap();
        let order = match self.restore(node, order) {
            Ok(order) => order,
            Err(phase) => return phase,
        };
        let has_further_volumes = self.tend_further_volumes(node, &order);
        self.pod(node.0).further.point = self.buckets.located.get(&node).cloned();
        let formats = match &order {
            Order::Format { founding } => Some(founding),
            Order::FormatSome { founding, directories } => {
                directories.contains(&self.pods[&node].log_dirs[0]).then_some(founding)
            }
            Order::Inspect | Order::Restore { .. } | Order::Serve { .. } => None,
        };
        if let (Some(founding), false) = (formats, self.disks.contains_key(&node)) {
            assert_eq!(self.volume(node.0).state(), Some(&State::Granted), "node {node} formats without a grant");
            let last_copy =
                self.partitions.iter().any(|it| it.isr == [node] && !self.is_on_further_volume(node, &it.name));
            assert!(!last_copy || self.volume(node.0).data_loss_accepted, "node {node} would lead with no records");
            let elects_itself = self.pods[&node].voter && self.pods[&node].bootstrap_servers.is_none();
            assert!(!(elects_itself && self.kafka.is_dynamic()), "node {node} would start empty with static voters");
            let directory_id = format!("directory-{}", self.ticks);
            let stamp = Stamp { cluster_id: founding.cluster_id.clone(), node_id: node.0, directory_id };
            self.disks.insert(node, (stamp, founding.clone()));
        }
        let disk = self.disks.get(&node).cloned();
        let phase = match (&order, &disk) {
            (Order::Serve { permit: Some(permit), .. }, _) if permit.pod_uid != self.pods[&node].uid => Phase::Running,
            (Order::Serve { stamp, ledger, .. }, Some((found, _))) if found == stamp && has_further_volumes => {
                let ledger = ledger.clone().unwrap();
                let followed = self.ledgers_on_disks.get(&node).map_or(0, |it| it.serial);
                if ledger.recovery.is_some_and(|it| it.node_id == node.0 && it.serial > followed) {
                    assert!(
                        self.kafka.leader.is_none() && self.pods[&node].voter,
                        "node {node} would split the quorum"
                    );
                    self.kafka.voters = [(node, Some(stamp.directory_id.clone()))].into();
                    self.home_in_metadata = Names::of(&self.cluster).home();
                } else if ledger.founded_at > followed {
                    let founder = format!("-{}.", ledger.voters[0].node_id);
                    assert!(self.pods[&node].bootstrap_servers.as_ref().unwrap().contains(&founder), "{node} is lost");
                    self.kafka.voters.entry(node).and_modify(|voter| *voter = Some("set aside".to_owned()));
                }
                let knows_home = self.home_in_metadata == Names::of(&self.cluster).home();
                assert!(knows_home || ledger.founded_at > followed, "{node} dials the original");
                self.ledgers_on_disks.insert(node, ledger);
                Phase::Ready
            }
            (Order::Serve { .. }, _) => Phase::Failing("the volume is wrong".to_owned()),
            _ => Phase::Running,
        };
        let ledger = self.ledgers_on_disks.get(&node).cloned();
        let end = self.kafka.log_ends.get(&node).map_or(0, |end| end.0);
        let reach = Some(Reach { epoch: 1, end, committed: Some(end), diverged: false });
        let reach = reach.filter(|_| phase == Phase::Running && disk.is_some() && !self.hides_reach);
        self.pod(node.0).reach = reach;
        let formatted =
            |(stamp, founding)| Finding::Formatted { stamp, founding: Some(Box::new(founding)), ledger, reach };
        self.pod(node.0).finding = Some(disk.map_or(Finding::Empty, formatted));
        phase
    }
}

fn is_refused(node: NodeId, layout: &Layout) -> bool {
    layout.template(node).priority_class_name.as_deref() == Some(BAD_CLASS)
}
