//! Decides the next safe steps: a pure function from a KafkaCluster and one look at what is there.
//!
//! A plan never assumes that an earlier one was carried out, so the operator can die at any point.

mod ailments;
pub mod backup;
mod balancing;
mod budgets;
mod claims;
mod disks;
mod draft;
mod features;
mod further;
pub mod growth;
mod holds;
mod identity;
mod members;
mod moves;
mod nodes;
mod opening;
mod owner;
mod quorum;
mod recovery;
mod restore;
mod retained;
mod retirement;
mod roll;
mod roster;
mod routes;
pub mod safety;
mod settings;
mod shuffle;
mod survey;
#[cfg(test)]
pub mod tests;
pub mod throttles;
mod tiering;
mod tiering_topic;

use std::collections::BTreeMap;

use kraftd_api::KafkaCluster;
use kraftd_wire::{NodeId, TopicPartition};

pub use balancing::TRAFFIC_UNEVEN;
pub use budgets::Budget;
pub use claims::MAKE_ROOM;
pub use moves::REBALANCING;
pub use opening::keep_logins;
pub use roll::ROLLING;

use self::backup::BackupAction;
use self::draft::Draft;
use self::identity::Stage;
use self::recovery::Origin;
use self::safety::Blocker;
use self::survey::Survey;
use crate::model::layout::Layout;
use crate::note::{Failure, Note};
use crate::observe::Observed;
use crate::observe::traffic::Metering;
use crate::volume::{DATA, Ledger, Order, State};

/// What a new cluster would be founded with.
pub struct Defaults<'a> {
    pub image: &'a str,
    pub cluster_id: &'a str,
}

/// What to do now, and what to tell the user.
#[derive(Debug, Default)]
pub struct Plan {
    /// Absent while it is not known which cluster this is.
    pub layout: Option<Layout>,
    /// They are written before any step is taken.
    pub budgets: Vec<Budget>,
    pub steps: Vec<Step>,
    /// The step for the backup's pod, which is no node's.
    pub backup: Option<(BackupAction, Note)>,
    /// What is expected to pass by itself.
    pub waits: Vec<Note>,
    /// What needs a person.
    pub stalls: Vec<Note>,
    /// How the spreading of partitions stands, while there is any. The cluster is ready regardless.
    pub rebalancing: Option<Note>,
    /// What the last balancing by traffic came to.
    pub balanced: Option<Note>,
    /// What later plans need to know of the traffic.
    pub metering: Metering,
    /// What a person should know, although it stops nothing.
    pub warnings: Vec<String>,
    /// What turned out otherwise than planned, and no later look can tell. Each becomes a warning Event.
    pub mishaps: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub node: NodeId,
    /// The name of the volume whose claim the action is about, if it is about one.
    pub volume: String,
    pub action: Action,
    pub why: Note,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    CreateVolume(State),
    /// Writes the claim's record, and uses up any consent to data loss.
    RecordVolume(State),
    RecordLedger(Box<Ledger>),
    /// To this size.
    GrowVolume(String),
    /// Gives a claim the labels and annotations that a restore may have left out.
    MarkVolume,
    /// Says whether the claim goes with the KafkaCluster.
    OwnVolume(bool),
    /// Deletes a claim, and so a disk that a node has used.
    DeleteVolume,
    /// Deletes a claim that holds nothing: it never had a disk, or has been drained and has left its broker.
    DiscardVolume,
    CreatePod(Order),
    /// Gives a waiting pod its order to serve.
    ReleasePod(Order),
    AdoptPod,
    /// Stops a serving pod, if the disruption budget allows it.
    EvictPod,
    /// Stops a pod whatever the budget says.
    DeletePod,
    /// Tells a pod where its next process finds the quorum. It restarts nothing.
    RepointPod,
    Ask(Request),
}

/// Settings to set, and with `None` to remove.
pub type Edits = BTreeMap<String, Option<String>>;

/// A request to Kafka. Those about one node are about the step's.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Changes cluster-wide settings, through the step's node.
    Configure(Edits),
    /// Changes the settings of one broker.
    ConfigureBroker(Edits),
    /// Changes the settings of one of Kafka's own topics.
    ConfigureTopic(&'static str, Edits),
    /// Gives partitions more or fewer replicas.
    Resize(Vec<(TopicPartition, Vec<NodeId>)>),
    /// Raises a feature to a level.
    Upgrade(&'static str, i16),
    /// Changes the throttles of topics, and then starts moves, or with `None` cancels them.
    Move {
        throttles: BTreeMap<String, Edits>,
        moves: Vec<(TopicPartition, Option<Vec<NodeId>>)>,
    },
    ElectPreferred(Vec<TopicPartition>),
    /// Lets a replica lead that may lack records.
    ElectUnclean(Vec<TopicPartition>),
    /// Keeps new replicas off these of a broker's log directories, and no others. `*` stands for all.
    Cordon(Vec<String>),
    /// Moves each of these of a broker's replicas to the log directory beside it.
    Shuffle(Vec<(TopicPartition, String)>),
    /// Also removes the settings of its id.
    UnregisterBroker,
    UnregisterController,
    /// With this directory id.
    AddVoter(String),
    RemoveVoter(String),
}

impl Action {
    /// Whether it is too small to tell of in an Event.
    pub fn is_bookkeeping(&self) -> bool {
        matches!(self, Self::RecordLedger(_) | Self::MarkVolume | Self::RepointPod)
    }

    /// Whether it tells a pod to run its node.
    pub fn lets_serve(&self) -> bool {
        matches!(self, Self::CreatePod(Order::Serve { .. }) | Self::ReleasePod(_))
    }

    /// Whether it uses up the one fault that the cluster can bear, so that no pod may be evicted beside it.
    pub fn closes_budget(&self) -> bool {
        matches!(self, Self::DeleteVolume | Self::Ask(Request::AddVoter(_) | Request::RemoveVoter(_)))
    }
}

impl Plan {
    /// The nodes whose new pods the API server should be asked about first: of each pool, one whose pod is missing, and
    /// one whose pod is to be replaced.
    pub fn pods_to_try(&self, observed: &Observed) -> Vec<NodeId> {
        let Some(layout) = self.layout.as_ref().filter(|layout| !layout.spec.stopped) else { return Vec::new() };
        let has_step = |node, is: fn(&Action) -> bool| self.steps.iter().any(|it| it.node == node && is(&it.action));
        let is_held = |node| layout.wishes(node).is_some_and(|wishes| wishes.hold) || layout.is_leaving(node);
        let is_due = |&node: &NodeId| match observed.pods.get(&node) {
            Some(_) if has_step(node, |action| *action == Action::EvictPod) => true,
            Some(pod) => !is_held(node) && !pod.revision.changes(layout, node).is_empty(),
            None => has_step(node, |action| matches!(action, Action::CreatePod(_))),
        };
        let mut nodes: Vec<_> = layout.nodes.iter().copied().filter(is_due).collect();
        let kind = |node: &NodeId| (layout.names.pool(*node), observed.pods.contains_key(node));
        nodes.sort_by_key(|node| (kind(node), !has_step(*node, |action| *action == Action::EvictPod)));
        nodes.dedup_by_key(|node| kind(node));
        nodes
    }

    /// Takes note of a write that did not happen.
    pub fn fail(&mut self, failure: Failure) {
        match failure {
            Failure::Passing(note) => self.waits.insert(0, note),
            Failure::Lasting(note) => self.stall(note.reason, note.message),
        }
    }

    fn step(&mut self, node: NodeId, action: Action, reason: &'static str, message: String) {
        self.step_on(node, DATA, action, reason, message);
    }

    fn step_on(&mut self, node: NodeId, volume: &str, action: Action, reason: &'static str, message: String) {
        self.steps.push(Step { node, volume: volume.to_owned(), action, why: Note::new(reason, message) });
    }

    fn wait(&mut self, reason: &'static str, message: String) {
        self.waits.push(Note::new(reason, message));
    }

    fn wait_or_stall(&mut self, needs_person: bool, reason: &'static str, message: String) {
        if needs_person { self.stall(reason, message) } else { self.wait(reason, message) }
    }

    fn stall(&mut self, reason: &'static str, message: String) {
        // Several nodes may share one cause.
        if self.stalls.iter().all(|known| known.message != message) {
            self.stalls.push(Note::new(reason, message));
        }
    }

    fn ask(&mut self, node: NodeId, request: Request, reason: &'static str, message: String) {
        self.step(node, Action::Ask(request), reason, message);
    }

    /// Whether a step changes the node's pod, or the claim of its first volume.
    fn touches(&self, node: NodeId) -> bool {
        self.touches_volume(node, DATA)
    }

    fn touches_volume(&self, node: NodeId, volume: &str) -> bool {
        self.steps
            .iter()
            .any(|step| step.node == node && step.volume == volume && !matches!(step.action, Action::Ask(_)))
    }
}

/// Plans the next steps.
pub fn plan(cluster: &KafkaCluster, observed: &Observed, defaults: &Defaults) -> Plan {
    let mut plan = Plan::default();
    let resolved = identity::resolve(cluster, observed, defaults, &mut plan);
    if cluster.spec.stopped {
        roll::stop(observed, &mut plan);
    }
    let Some((layout, stage)) = resolved else { return plan };

    if stage == Stage::Discarding {
        restore::discard(observed, &mut plan);
    }
    let is_calm =
        layout.spec.stopped || stage == Stage::Discarding || operate(cluster, &layout, stage, observed, &mut plan);
    if !layout.spec.stopped {
        opening::await_removals(&layout, observed, &mut plan);
        opening::report_hazards(&layout, &mut plan);
        holds::report(&layout, observed, &mut plan);
        ailments::report_bootstraps(&layout, observed, &mut plan);
        routes::report(&layout, observed, &mut plan);
    }
    restore::report(&layout, stage, observed, &mut plan);
    backup::tend(&layout, observed, &mut plan);
    if stage != Stage::Discarding {
        claims::fit(&layout, observed, &mut plan);
    }
    plan.budgets = budgets::budgets(&layout, observed, is_calm, &plan);
    plan.warnings.extend(safety::never_spared(&layout, observed));
    plan.warnings.extend(layout.listener_warnings(observed));
    plan.balanced = balancing::verdict(&layout);
    if layout.spec.paused {
        pause(&mut plan);
    }
    plan.layout = Some(layout);
    plan
}

/// Plans for a cluster that is to run. False if the plan itself leaves no room for a node to stop.
fn operate(cluster: &KafkaCluster, layout: &Layout, stage: Stage, observed: &Observed, plan: &mut Plan) -> bool {
    let survey = &Survey::take(layout, observed);
    let settled = safety::settled(layout, observed);
    if stage != Stage::Founded {
        opening::replace_pods(layout, observed, plan);
        nodes::tend(layout, stage, survey, true, observed, plan);
        roll::roll(layout, observed, &settled, plan);
        if layout.is_restoring && plan.waits.is_empty() {
            plan.wait(restore::RESTORING, "Waiting for every node to be restored".to_owned());
        }
        return true;
    }
    let draft = &mut Draft::open(layout, observed);
    roster::record(layout, observed, draft);
    owner::keep(layout, observed, draft);
    tiering::steer(cluster, layout, observed, draft, plan);
    let may_serve = recovery::recover(survey, Origin::of(cluster, layout, observed), layout, observed, draft, plan);
    disks::replace(layout, observed, plan);
    retirement::finish(layout, observed, draft, plan);
    further::delete_retired(layout, observed, draft, plan);
    opening::replace_pods(layout, observed, plan);
    nodes::tend(layout, stage, survey, may_serve, observed, plan);
    let changes_voters = may_serve && quorum::reshape(layout, observed, draft, plan);
    let deleted = plan.steps.iter().find(|step| step.action == Action::DeleteVolume);
    let busy = changes_voters.then_some(Blocker::QuorumChanging).or(deleted.map(|it| Blocker::VolumeDeleted(it.node)));
    let settled = settled.and(busy.clone().map_or(Ok(()), Err));
    let rolling = roll::roll(layout, observed, &settled, plan);
    tiering_topic::fit(layout, observed, plan);
    let throttles = moves::steer(layout, observed, draft, plan);
    shuffle::steer(layout, observed, draft, plan);
    retirement::begin(layout, observed, draft, plan);
    settings::configure(layout, observed, throttles, draft, plan);
    settings::configure_pools(layout, observed, draft, plan);
    features::upgrade(layout, observed, settled.is_ok() && !rolling, plan);
    quorum::repoint(layout, observed, plan);
    layout.remember_node_ports(observed, &mut draft.next);
    draft.close(layout, observed, plan);
    busy.is_none()
}

/// Keeps only the steps that bring a lost pod back, and those that a person asked for by name.
fn pause(plan: &mut Plan) {
    let goes_on = |step: &Step| match step.action {
        Action::CreatePod(_) | Action::ReleasePod(_) | Action::AdoptPod | Action::RepointPod => true,
        // It says what deleting the KafkaCluster does, which a pause does not hold back.
        Action::OwnVolume(_) | Action::MarkVolume => true,
        Action::RecordVolume(State::Formed { .. }) => step.why.reason != further::REUSING,
        Action::DeletePod => [
            nodes::POD_ENDED,
            nodes::REMOUNTING,
            opening::OPENING,
            opening::REMOVING_USERS,
            roll::FORCED,
            roll::STOPPING,
        ]
        .contains(&step.why.reason),
        _ => false,
    };
    if let Some(held) = plan.steps.iter().find(|step| !goes_on(step)) {
        let message = format!("Set paused: false to go on. Held back: {}", held.why.message);
        plan.stalls.insert(0, Note::new("Paused", message));
    }
    plan.steps.retain(goes_on);
}
