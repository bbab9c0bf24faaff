//! Decides the next safe steps: a pure function from a KafkaCluster and one look at what is there.
//!
//! A plan never assumes that an earlier one was carried out, so the operator can die at any point.

mod disks;
mod identity;
mod ledger;
mod members;
mod moves;
mod nodes;
mod quorum;
mod retirement;
mod roll;
pub mod safety;
mod settings;
#[cfg(test)]
mod tests;
mod throttles;

use std::collections::BTreeMap;

use kraftd_api::{KafkaCluster, ListenerType};
use kraftd_wire::{NodeId, TopicPartition};

pub use moves::REBALANCING;
pub use roll::ROLLING;

use self::identity::Stage;
use self::ledger::Book;
use self::safety::Blocker;
use crate::layout::Layout;
use crate::observe::Observed;
use crate::volume::{Ledger, Order, State};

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
    /// The PodDisruptionBudget's `minAvailable`. It is written before any step is taken.
    pub min_available: usize,
    pub steps: Vec<Step>,
    /// What is expected to pass by itself.
    pub waits: Vec<Note>,
    /// What needs a person.
    pub stalls: Vec<Note>,
    /// How the spreading of partitions stands, while there is any. The cluster is ready regardless.
    pub rebalancing: Option<Note>,
    /// What a person should know, although it stops nothing.
    pub warnings: Vec<String>,
}

/// A reason, as conditions and Events give one.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub reason: &'static str,
    pub message: String,
}

impl Note {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub node: NodeId,
    pub action: Action,
    pub why: Note,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    CreateVolume(State),
    /// Writes the claim's record, and uses up any consent to data loss.
    RecordVolume(State),
    RecordLedger(Box<Ledger>),
    GrowVolume,
    /// Says whether the claim goes with the KafkaCluster.
    OwnVolume(bool),
    /// Deletes a claim, and so its disk.
    DeleteVolume,
    /// Deletes a claim that never had a disk.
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
    /// Raises a feature to a level.
    Upgrade(&'static str, i16),
    /// Changes the throttles of topics, and then starts moves, or with `None` cancels them.
    Move {
        throttles: BTreeMap<String, Edits>,
        moves: Vec<(TopicPartition, Option<Vec<NodeId>>)>,
    },
    ElectPreferred(Vec<TopicPartition>),
    Cordon(bool),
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
        matches!(self, Self::RecordLedger(_) | Self::RepointPod)
    }

    /// Whether it uses up the one fault that the cluster can bear, so that no pod may be evicted beside it.
    pub fn closes_budget(&self) -> bool {
        matches!(self, Self::DeleteVolume | Self::Ask(Request::AddVoter(_) | Request::RemoveVoter(_)))
    }
}

impl Plan {
    fn step(&mut self, node: NodeId, action: Action, reason: &'static str, message: String) {
        self.steps.push(Step { node, action, why: Note::new(reason, message) });
    }

    fn wait(&mut self, reason: &'static str, message: String) {
        self.waits.push(Note::new(reason, message));
    }

    fn stall(&mut self, reason: &'static str, message: String) {
        self.stalls.push(Note::new(reason, message));
    }

    fn ask(&mut self, node: NodeId, request: Request, reason: &'static str, message: String) {
        self.step(node, Action::Ask(request), reason, message);
    }

    /// Whether a step changes the node's pod or claim.
    fn touches(&self, node: NodeId) -> bool {
        self.steps.iter().any(|step| step.node == node && !matches!(step.action, Action::Ask(_)))
    }
}

/// Plans the next steps.
pub fn plan(cluster: &KafkaCluster, observed: &Observed, defaults: &Defaults) -> Plan {
    let mut plan = Plan::default();
    let resolved = identity::resolve(cluster, observed, defaults, &mut plan);
    if cluster.spec.stopped {
        roll::stop(&crate::names::Names::of(cluster), observed, &mut plan);
    }
    let Some((layout, stage)) = resolved else { return plan };

    let mut settled = safety::settled(&layout, observed);
    if !layout.spec.stopped {
        settled = operate(&layout, stage, observed, settled, &mut plan);
    }
    plan.min_available = layout.nodes.len().saturating_sub(usize::from(settled.is_ok()));
    plan.warnings.extend(safety::never_spared(&layout, observed));
    let open =
        layout.spec.listeners.iter().filter(|it| it.kind != ListenerType::Internal && it.authentication.is_none());
    plan.warnings.extend(open.map(|it| format!("The listener {} lets in anyone outside who can reach it", it.name)));
    if layout.spec.paused {
        pause(&mut plan);
    }
    plan.layout = Some(layout);
    plan
}

/// Plans for a cluster that is to run. Gives `settled`, unless the plan leaves no room for a node to stop.
fn operate(
    layout: &Layout,
    stage: Stage,
    observed: &Observed,
    mut settled: Result<(), Blocker>,
    plan: &mut Plan,
) -> Result<(), Blocker> {
    if stage != Stage::Founded {
        nodes::tend(layout, stage, observed, plan);
        roll::roll(layout, observed, &settled, plan);
        return settled;
    }
    let book = &mut Book::open(layout, observed);
    quorum::recover(layout, observed, book, plan);
    disks::replace(layout, observed, plan);
    retirement::finish(layout, observed, book, plan);
    nodes::tend(layout, stage, observed, plan);
    if quorum::reshape(layout, observed, book, plan) {
        settled = settled.and(Err(Blocker::QuorumChanging));
    }
    if let Some(step) = plan.steps.iter().find(|step| step.action == Action::DeleteVolume) {
        settled = settled.and(Err(Blocker::VolumeDeleted(step.node)));
    }
    let rolling = roll::roll(layout, observed, &settled, plan);
    let throttles = moves::steer(layout, observed, book, plan);
    retirement::begin(layout, observed, book, plan);
    settings::configure(layout, observed, throttles, book, plan);
    settings::upgrade(layout, observed, settled.is_ok() && !rolling, plan);
    quorum::repoint(layout, observed, plan);
    book.close(layout, observed, plan);
    settled
}

/// Keeps only the steps that bring a lost pod back, and those that a person asked for by name.
fn pause(plan: &mut Plan) {
    let goes_on = |step: &Step| match step.action {
        Action::CreatePod(_) | Action::ReleasePod(_) | Action::AdoptPod | Action::RepointPod => true,
        // It says what deleting the KafkaCluster does, which a pause does not hold back.
        Action::OwnVolume(_) => true,
        Action::RecordVolume(State::Formed { .. }) => step.why.reason != nodes::REUSING,
        Action::DeletePod => [nodes::POD_ENDED, roll::FORCED, roll::STOPPING].contains(&step.why.reason),
        _ => false,
    };
    if let Some(held) = plan.steps.iter().find(|step| !goes_on(step)) {
        let message = format!("Set paused: false to go on. Held back: {}", held.why.message);
        plan.stalls.insert(0, Note::new("Paused", message));
    }
    plan.steps.retain(goes_on);
}
