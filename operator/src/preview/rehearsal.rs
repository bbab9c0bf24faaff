//! Plans, and takes the steps in the model, until the operator would have nothing more to do.
//!
//! A pause, a stop or a sick node may only put off what an edit does. So the rehearsal then lifts those, and goes on.

use std::collections::BTreeMap;
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use kraftd_api::{Cause, Forecast, KafkaCluster, KafkaClusterSpec};
use kraftd_config::Properties;
use kraftd_wire::NodeId;

use super::account::Account;
use super::admission::{Admission, Class};
use super::kafka::Kafka;
use super::kubernetes::{self, Kubernetes};
use super::settings::{self, InForce};
use crate::model::layout::Layout;
use crate::note::{Failure, Note};
use crate::observe::{Observed, Refusal};
use crate::plan::{self, Action, Defaults, Plan, Step};
use crate::report::status::status;
use crate::revision::{Revision, digest};

/// The status, a Service and a route each take a round to show, with no step.
const QUIET_ROUNDS: usize = 3;

/// A cluster at the moment of an edit.
pub struct Scene {
    /// Absent if there is no such KafkaCluster yet.
    pub stored_spec: Option<KafkaClusterSpec>,
    /// With the new spec.
    pub cluster: KafkaCluster,
    /// With every broker's disks and settings.
    pub observed: Observed,
    /// Those of each pod.
    pub properties: BTreeMap<NodeId, Properties>,
}

struct Rehearsal<'a> {
    cluster: KafkaCluster,
    observed: Observed,
    kubernetes: Kubernetes,
    kafka: Kafka,
    account: Account,
    defaults: &'a Defaults<'a>,
    admission: &'a mut dyn Admission,
    /// By the digest of a pool and a revision.
    tried_pods: BTreeMap<String, Option<Refusal>>,
    /// What is wrong with the Services and Secrets, once that has been asked.
    surroundings: Option<Vec<Failure>>,
    deadline: Instant,
}

pub fn rehearse(scene: Scene, defaults: &Defaults, admission: &mut dyn Admission, deadline: Instant) -> Forecast {
    let Scene { stored_spec, cluster, observed, properties } = scene;
    let mut rehearsal = Rehearsal {
        kubernetes: Kubernetes::new(&observed, properties),
        kafka: Kafka::new(&cluster, &observed),
        account: Account::open(stored_spec.as_ref(), &cluster, &observed),
        cluster,
        observed,
        defaults,
        admission,
        tried_pods: BTreeMap::new(),
        surroundings: None,
        deadline,
    };
    let ending = rehearsal.play_all();
    let mut forecast = rehearsal.account.close();
    forecast.incomplete = ending.err();
    forecast
}

fn cause(note: &Note) -> Cause {
    Cause { reason: note.reason.to_owned(), message: note.message.clone() }
}

impl Rehearsal<'_> {
    /// `Err` says why the end is not known.
    fn play_all(&mut self) -> Result<(), String> {
        let known_warnings = self.cluster.status.as_ref().map(|it| it.warnings.clone()).unwrap_or_default();
        let mut last = self.play()?;
        let spec = &self.cluster.spec;
        if spec.paused || spec.stopped || self.kubernetes.has_sick() || self.kafka.is_silent {
            last = self.play_on(&last)?;
        }
        for failure in self.surroundings.take().unwrap_or_default() {
            last.fail(failure);
        }
        self.account.conclude(&last, &known_warnings);
        if let Some(claim) = kubernetes::unread_claim(&self.observed) {
            return Err(format!("{claim} has no record, so what it holds is known only once a pod has looked at it"));
        }
        self.account.forecast.refusals = last.stalls.iter().map(cause).collect();
        match last.waits.first().filter(|_| last.stalls.is_empty()) {
            Some(wait) => Err(format!("The operator would come to wait: {}", wait.message)),
            None => Ok(()),
        }
    }

    /// Goes on from the plan at which the cluster came to `rest`, with nothing to hold it back.
    fn play_on(&mut self, rest: &Plan) -> Result<Plan, String> {
        let stop = self.cluster.spec.stopped.then(|| Note::new("Stopped", "Set stopped: false to go on"));
        self.account.hold(stop.is_some());
        self.cluster.spec.paused = false;
        self.cluster.spec.stopped = false;
        self.kubernetes.cure(&mut self.observed);
        self.kafka.is_silent = false;
        let last = self.play()?;
        let forecast = &mut self.account.forecast;
        if forecast.changes.iter().any(|change| change.is_held) {
            let lifted = stop.iter().chain(&rest.stalls).chain(&rest.waits).filter(|it| !last.stalls.contains(it));
            forecast.held_by = lifted.map(cause).collect();
        }
        Ok(last)
    }

    fn in_force(&self) -> InForce {
        InForce::of(&self.cluster, &self.observed, &self.kubernetes.properties, &self.kafka)
    }

    /// Gives the plan at which the cluster comes to rest.
    fn play(&mut self) -> Result<Plan, String> {
        let before = self.in_force();
        let rest = self.take_steps();
        for change in settings::losses(&before, &self.in_force()) {
            self.account.add(change);
        }
        rest
    }

    fn take_steps(&mut self) -> Result<Plan, String> {
        let mut quiet_rounds = 0;
        let mut repeats = 0;
        let mut last_steps = Vec::new();
        while Instant::now() < self.deadline {
            let plan = self.round();
            quiet_rounds = if plan.steps.is_empty() { quiet_rounds + 1 } else { 0 };
            repeats = if plan.steps == last_steps { repeats + 1 } else { 0 };
            match plan.steps.first() {
                Some(step) if repeats == QUIET_ROUNDS => {
                    return Err(format!("The preview cannot tell what follows this step: {}", step.why.message));
                }
                None if quiet_rounds == QUIET_ROUNDS => self.kubernetes.let_time_pass(&mut self.observed),
                None if quiet_rounds == 2 * QUIET_ROUNDS => return Ok(plan),
                _ => {}
            }
            last_steps = plan.steps;
        }
        Err("The edit takes more steps than the operator has time to play through. These are the first".to_owned())
    }

    /// One reconcile, and all that Kubernetes and Kafka then do by themselves.
    fn round(&mut self) -> Plan {
        let mut plan = self.plan();
        let classes = self.admit(&mut plan);
        self.cluster.status = Some(status(&self.cluster, &self.observed, &plan, Timestamp::UNIX_EPOCH));
        self.account.note_mishaps(&plan);
        self.kafka.take_from(&mut self.observed);
        let layout = plan.layout.as_ref();
        for (step, class) in plan.steps.iter().zip(classes) {
            self.account.note(step, layout, &self.observed, &self.kubernetes.properties, &self.kafka);
            match &step.action {
                Action::Ask(request) => self.kafka.answer(step.node, request, &self.observed),
                _ => self.kubernetes.take(step, class, layout, &mut self.observed),
            }
        }
        self.kubernetes.clear_away(&mut self.observed, &mut self.kafka);
        if let Some(layout) = layout {
            self.kubernetes.advance(layout, &mut self.observed, &self.kafka);
            self.kafka.advance(layout, &self.observed, &self.kubernetes.sick);
        }
        self.kafka.show_in(&mut self.observed);
        plan
    }

    fn plan(&mut self) -> Plan {
        self.observed.refusal = None;
        let plan = plan::plan(&self.cluster, &self.observed, self.defaults);
        let Some(layout) = &plan.layout else { return plan };
        self.surroundings.get_or_insert_with(|| self.admission.surroundings(layout, &self.observed));
        self.observed.refusal = plan.pods_to_try(&self.observed).into_iter().find_map(|it| self.try_pod(layout, it));
        match self.observed.refusal {
            Some(_) => plan::plan(&self.cluster, &self.observed, self.defaults),
            None => plan,
        }
    }

    /// One dry run stands for the like pods of a pool. Those that replace a pod are apart, since a quota counts them so.
    fn try_pod(&mut self, layout: &Layout, node: NodeId) -> Option<Refusal> {
        let kind = digest(&(layout.names.pool(node), self.account.had_pod(node), Revision::of(layout, node)));
        self.tried_pods.entry(kind).or_insert_with(|| self.admission.pod(layout, node)).clone()
    }

    /// Takes out of the plan the steps that the API server refuses. Gives the class of each claim that the others make.
    fn admit(&mut self, plan: &mut Plan) -> Vec<Option<Class>> {
        let mut classes = Vec::new();
        for step in std::mem::take(&mut plan.steps) {
            match plan.layout.as_ref().map_or(Ok(None), |layout| self.try_step(&step, layout)) {
                Ok(class) => {
                    classes.push(class);
                    plan.steps.push(step);
                }
                Err(Some(failure)) => plan.fail(failure),
                Err(None) => {}
            }
        }
        classes
    }

    /// `Err(None)` if the plan tells of the refusal already.
    fn try_step(&mut self, step: &Step, layout: &Layout) -> Result<Option<Class>, Option<Failure>> {
        match &step.action {
            Action::CreatePod(_) if self.try_pod(layout, step.node).is_some() => Err(None),
            Action::CreateVolume(_) => self.admission.claim(layout, step).map(Some).map_err(Some),
            Action::GrowVolume(size) => self.admission.growth(step, size).map(|()| None).map_err(Some),
            _ => Ok(None),
        }
    }
}
