//! Decides the next safe steps: a pure function from a KafkaCluster and one look at what is there.
//!
//! A plan never assumes that an earlier one was carried out, so the operator can die at any point.

mod identity;
mod nodes;
mod roll;
pub mod safety;
#[cfg(test)]
mod tests;

use kraftd_api::{KafkaCluster, ListenerType};
use kraftd_wire::NodeId;

use crate::layout::{Layout, MIN_ISR};
use crate::observe::Observed;
use crate::volume::{Order, State};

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
    GrowVolume,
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
    /// Sets the cluster-wide `min.insync.replicas`, through the step's node.
    SetMinIsr(usize),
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

    fn touches(&self, node: NodeId) -> bool {
        self.steps.iter().any(|step| step.node == node)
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

    let settled = safety::settled(&layout, observed);
    if !layout.spec.stopped {
        nodes::tend(&layout, stage, observed, &mut plan);
        roll::roll(&layout, observed, &settled, &mut plan);
        configure(&layout, observed, &mut plan);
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

fn configure(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let wanted = layout.config.get(MIN_ISR).and_then(|value| value.trim().parse().ok());
    if let (Ok(metadata), Some(wanted)) = (&observed.metadata, wanted)
        && metadata.default_min_isr != Some(wanted)
    {
        plan.step(metadata.source, Action::SetMinIsr(wanted), "Configuring", format!("Setting {MIN_ISR} to {wanted}"));
    }
}

/// Keeps only the steps that bring a lost pod back, and those that a person asked for by name.
fn pause(plan: &mut Plan) {
    let goes_on = |step: &Step| match step.action {
        Action::CreatePod(_) | Action::ReleasePod(_) | Action::AdoptPod => true,
        Action::RecordVolume(State::Formed { .. }) => true,
        Action::DeletePod => [nodes::POD_ENDED, roll::FORCED, roll::STOPPING].contains(&step.why.reason),
        _ => false,
    };
    if let Some(held) = plan.steps.iter().find(|step| !goes_on(step)) {
        let message = format!("Set paused: false to go on. Held back: {}", held.why.message);
        plan.stalls.insert(0, Note::new("Paused", message));
    }
    plan.steps.retain(goes_on);
}
