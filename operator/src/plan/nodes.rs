//! Brings each node its volume, and a pod with the right order for that volume.

use kraftd_api::Fate;
use kraftd_wire::NodeId;

use super::identity::Stage;
use super::safety::{self, Hold};
use super::{Action, Plan};
use crate::layout::Layout;
use crate::observe::kubernetes::bytes;
use crate::observe::{Metadata, Observed, Phase, Pod, Volume};
use crate::revision::Revision;
use crate::volume::{Finding, Order, Stamp, State};

pub const POD_ENDED: &str = "PodEnded";
pub const REUSING: &str = "ReusingVolume";

pub fn tend(layout: &Layout, stage: Stage, observed: &Observed, plan: &mut Plan) {
    // A founding is recorded on all the first volumes before any is used; after that, a missing volume is a lost one.
    let all_claimed = layout.nodes.iter().all(|node| observed.volumes.get(node).is_some_and(|it| !it.terminating));
    let may_start = stage != Stage::Founding || all_claimed;
    for &id in &layout.nodes {
        if plan.touches(id) {
            continue;
        }
        let mut node = Node {
            layout,
            stage,
            observed,
            plan,
            id,
            pod: observed.pods.get(&id),
            name: layout.names.pod(id),
            claim: layout.names.claim(id),
        };
        match observed.volumes.get(&id) {
            _ if layout.ledger.retiring.contains(&id) => node.pod.into_iter().for_each(|pod| node.report_phase(pod)),
            None => node.create_volume(),
            Some(volume) => {
                if let Some(order) = node.tend_volume(volume).filter(|_| may_start) {
                    node.tend_pod(order);
                }
            }
        }
    }
}

/// One node, while it is planned for.
struct Node<'a> {
    layout: &'a Layout,
    stage: Stage,
    observed: &'a Observed,
    plan: &'a mut Plan,
    id: NodeId,
    pod: Option<&'a Pod>,
    name: String,
    claim: String,
}

impl Node<'_> {
    fn step(&mut self, action: Action, reason: &'static str, message: String) {
        self.plan.step(self.id, action, reason, message);
    }

    fn hold(&mut self, hold: Hold) {
        match hold {
            Hold::Wait(why) => self.plan.wait("WaitingToFormat", format!("{} stays empty until {why}", self.claim)),
            Hold::Stall(note) => self.plan.stalls.push(note),
            Hold::Mark(offset) => {
                let state = State::Empty { lost_at: Some(offset.0) };
                let why = format!("{} is formatted once the other voters have gone past offset {offset}", self.claim);
                self.step(Action::RecordVolume(state), "WaitingToFormat", why);
            }
        }
    }

    fn may_format(&self, volume: &Volume) -> Result<(), Hold> {
        match self.stage {
            Stage::Founding => Ok(()),
            Stage::Inspecting | Stage::Founded => safety::may_format(self.id, volume, self.layout, self.observed),
        }
    }

    fn create_volume(&mut self) {
        if let Some(pod) = self.pod {
            // Its order was meant for another volume, so it must be gone before a new one has the same name.
            return match pod.phase {
                Phase::Ready => self.plan.wait("VolumeMissing", format!("{} serves without a claim", self.name)),
                Phase::Terminating { .. } => self.report_phase(pod),
                _ => {
                    self.step(Action::DeletePod, "VolumeMissing", format!("Deleting {}: its claim is gone", self.name))
                }
            };
        }
        let state = match self.may_format(&Volume::default()) {
            Ok(()) => State::Granted,
            // While nothing runs, a restore may be about to bring the claim back.
            Err(hold) if self.observed.quorum.is_err() => return self.hold(hold),
            Err(_) => State::Empty { lost_at: None },
        };
        self.step(Action::CreateVolume(state), "CreatingVolume", format!("Creating {}", self.claim));
    }

    /// Gives the order that the node's pod should have, unless the volume needs a step or a person first.
    fn tend_volume(&mut self, volume: &Volume) -> Option<Order> {
        if let Some(owner) = &volume.foreign_owner {
            let message = format!("{} belongs to {owner}. Give this cluster another name", self.claim);
            self.plan.stall("NameTaken", message);
            return None;
        }
        if volume.terminating {
            self.await_deletion();
            return None;
        }
        // A claim that comes from another cluster proves nothing about its disk.
        let record = volume.record.as_ref().filter(|it| it.founding.cluster_id == self.layout.founding.cluster_id);
        let state = record.map(|record| &record.state);
        if !self.fit_volume(volume, state) || !self.heed_finding(state) {
            return None;
        }
        let founding = self.layout.founding.clone();
        match state {
            None => Some(Order::Inspect),
            Some(State::Granted) => Some(Order::Format { founding }),
            Some(State::Formed { directory_id }) => {
                let (cluster_id, directory_id) = (founding.cluster_id.clone(), directory_id.clone());
                Some(Order::Serve {
                    stamp: Stamp { cluster_id, node_id: self.id.0, directory_id },
                    rack: None,
                    advertised: None,
                    founding,
                    ledger: Some(self.layout.ledger.for_disk()),
                })
            }
            Some(State::Retired { directory_id }) => {
                let state = State::Formed { directory_id: directory_id.clone() };
                self.step(Action::RecordVolume(state), REUSING, format!("{} is used again", self.claim));
                None
            }
            Some(State::Empty { .. }) => match self.may_format(volume) {
                Ok(()) => {
                    let why = format!("{} may be formatted", self.claim);
                    self.step(Action::RecordVolume(State::Granted), "FormatGranted", why);
                    None
                }
                Err(hold) => {
                    // While a person is needed, a pod keeps looking: they may put the files back.
                    let needs_person = matches!(hold, Hold::Stall(_));
                    self.hold(hold);
                    needs_person.then_some(Order::Inspect)
                }
            },
        }
    }

    /// The claim goes with its pod. One mistyped `kubectl delete` must not make the operator finish the job.
    fn await_deletion(&mut self) {
        let (claim, name) = (&self.claim, &self.name);
        match self.pod {
            Some(pod @ Pod { phase: Phase::Terminating { .. }, .. }) => self.report_phase(pod),
            // What holds that back has been said.
            Some(Pod { new_disk_asked: true, .. }) => {}
            Some(Pod { host: Some(_), .. }) => self.plan.stall(
                "VolumeDeleted",
                format!(
                    "{claim} is being deleted, and lasts as long as its pod. To keep the data, set its \
                     PersistentVolume's reclaim policy to Retain. To go on, delete the pod {name}"
                ),
            ),
            _ => self.plan.wait("VolumeDeleted", format!("Waiting for {claim} to be deleted")),
        }
    }

    /// Makes the claim's size and class those of the spec, where that is safe. False if the claim is to go.
    fn fit_volume(&mut self, volume: &Volume, state: Option<&State>) -> bool {
        let size = self.layout.volume_size(self.id);
        let other_class = self.layout.volume_class(self.id).is_some_and(|class| volume.class.as_deref() != Some(class));
        let owned = self.layout.volume_fate(self.id, |retention| retention.when_deleted) == Some(Fate::Delete);
        match state {
            Some(State::Granted) if !volume.bound && (other_class || volume.requested_bytes != bytes(size)) => {
                let why = format!("Replacing {}, which has no disk yet, since storage changed", self.claim);
                self.step(Action::DiscardVolume, "Discarding", why);
                return false;
            }
            Some(State::Formed { .. }) if volume.bound && volume.requested_bytes < bytes(size) => {
                self.step(Action::GrowVolume, "GrowingVolume", format!("Growing {} to {size}", self.claim));
            }
            Some(State::Formed { .. }) if volume.owned != owned => {
                let why = format!("{} {} the KafkaCluster", self.claim, if owned { "goes with" } else { "outlives" });
                self.step(Action::OwnVolume(owned), "Retention", why);
            }
            _ => {}
        }
        true
    }

    /// Records what the pod found on the volume. False if that changes the record.
    fn heed_finding(&mut self, state: Option<&State>) -> bool {
        let Some(pod) = self.pod.filter(|pod| !matches!(pod.phase, Phase::Terminating { .. })) else { return true };
        let claim = self.claim.clone();
        let recorded_directory = match state {
            Some(State::Formed { directory_id }) => Some(directory_id.as_str()),
            _ => None,
        };
        let objection = match (&pod.finding, state) {
            (Some(Finding::Unusable { reason }), _) => reason.clone(),
            (None, _) => return true,
            _ if self.stage == Stage::Inspecting => return true,
            (Some(Finding::Empty), Some(State::Empty { .. } | State::Granted)) => return true,
            (Some(Finding::Empty), _) => {
                let state = if self.stage == Stage::Founding { State::Granted } else { State::Empty { lost_at: None } };
                self.step(Action::RecordVolume(state), "VolumeEmpty", format!("{claim} was found empty"));
                return false;
            }
            (Some(Finding::Formatted { stamp, .. }), _) => {
                match stamp.mismatch(&self.layout.founding.cluster_id, self.id.0, recorded_directory) {
                    Some(mismatch) => mismatch,
                    None if recorded_directory.is_some() => return true,
                    None => {
                        let state = State::Formed { directory_id: stamp.directory_id.clone() };
                        self.step(Action::RecordVolume(state), "VolumeFormed", format!("{claim} is formatted"));
                        return false;
                    }
                }
            }
        };
        let message = format!(
            "{claim} {objection}. Put the right volume or files back and delete the pod {}; or delete the claim too, \
             to rebuild the node from the others. Nothing was formatted",
            self.name
        );
        self.plan.stall("ForeignVolume", message);
        false
    }

    fn tend_pod(&mut self, wanted: Order) {
        let name = self.name.clone();
        let Some(pod) = self.pod else {
            // A rack or an outside address is known only once the pod is scheduled, so the pod must wait for it.
            let needs_more = self.layout.rack_key(self.id).is_some() || self.layout.advertises_elsewhere(self.id);
            let waits = matches!(wanted, Order::Serve { .. }) && needs_more;
            let order = if waits { Order::Inspect } else { wanted };
            return self.step(Action::CreatePod(order), "Starting", format!("Creating {name}"));
        };
        match pod.phase {
            Phase::Terminating { .. } => return self.report_phase(pod),
            Phase::Ended => {
                return self.step(Action::DeletePod, POD_ENDED, format!("Replacing {name}, which has ended"));
            }
            _ if pod.orphaned => return self.step(Action::AdoptPod, "Adopting", format!("Adopting {name}")),
            Phase::Ready => return,
            _ => {}
        }
        let outdated = pod.revision != Revision::of(self.layout, self.id);
        let fits = match (&pod.order, &wanted) {
            (Some(Order::Serve { stamp: given, .. }), Order::Serve { stamp, .. }) => given == stamp,
            // A pod's settings never change, so one that was built from other settings is not let in.
            (Some(_), Order::Serve { .. }) if outdated && !self.layout.spec.paused => false,
            (Some(_), Order::Serve { .. }) => return self.release(pod, wanted),
            (given, _) => given.as_ref() == Some(&wanted),
        };
        match fits {
            // The kubelet can miss an annotation's change, and then looks again only after a minute or more.
            true if pod.order_unheard => {
                let order = pod.order.clone().unwrap_or(wanted);
                self.step(Action::ReleasePod(order), "Starting", format!("Telling {name} again to serve"));
            }
            true => self.report_phase(pod),
            false => self.step(Action::DeletePod, "Starting", format!("Replacing {name}, which does not serve yet")),
        }
    }

    fn release(&mut self, pod: &Pod, mut order: Order) {
        if let (Some(_), Order::Serve { rack, .. }) = (self.layout.rack_key(self.id), &mut order) {
            match &pod.host_rack {
                Some(Ok(found)) => *rack = Some(found.clone()),
                Some(Err(error)) => {
                    return self.plan.stall("RackUnknown", format!("{} has no rack: {error}", self.name));
                }
                None => return self.report_phase(pod),
            }
        }
        if let (true, Order::Serve { advertised, .. }) = (self.layout.advertises_elsewhere(self.id), &mut order) {
            match self.layout.advertised(self.id, self.observed) {
                Ok(found) => *advertised = Some(found),
                Err(_) if pod.phase != Phase::Running => return self.report_phase(pod),
                Err(listener) => {
                    let service = self.layout.names.outside_service(Some(self.id), listener);
                    return self.plan.wait("WaitingForAddress", format!("The Service {service} has no address yet"));
                }
            }
        }
        self.step(Action::ReleasePod(order), "Starting", format!("Letting {} serve", self.name));
    }

    /// How far the cluster has seen a starting node come.
    fn progress(&self) -> &'static str {
        let Ok(quorum) = &self.observed.quorum else { return "" };
        let fenced = |it: &Metadata| it.registered.contains_key(&self.id) && !it.unfenced.contains(&self.id);
        match quorum.observers.get(&self.id).or(quorum.voters.get(&self.id)) {
            Some(progress) if progress.caught_up && self.observed.metadata.as_ref().is_ok_and(fenced) => {
                ": it has the metadata, and is registering and recovering its logs"
            }
            Some(progress) if !progress.caught_up => ": it has yet to catch up with the metadata",
            _ => "",
        }
    }

    fn report_phase(&mut self, pod: &Pod) {
        let name = &self.name;
        match &pod.phase {
            Phase::Unscheduled(why) => self.plan.wait("Unschedulable", format!("{name} cannot be scheduled: {why}")),
            Phase::Failing(why) => self.plan.stall("PodFailing", format!("{name} does not start: {why}")),
            Phase::Starting => self.plan.wait("Starting", format!("Waiting for {name} to be ready")),
            Phase::Running => self.plan.wait("Starting", format!("Waiting for {name} to be ready{}", self.progress())),
            Phase::Terminating { overdue: false } => self.plan.wait("Stopping", format!("Waiting for {name} to stop")),
            // Deleting it by force could leave two processes with one node id.
            Phase::Terminating { overdue: true } => self.plan.stall(
                "PodStuck",
                format!(
                    "{name} does not stop, and may still be running. If the Kubernetes node {} is off for good, \
                     delete that node or taint it node.kubernetes.io/out-of-service",
                    pod.host.as_deref().unwrap_or_default()
                ),
            ),
            Phase::Ready | Phase::Ended => {}
        }
    }
}
