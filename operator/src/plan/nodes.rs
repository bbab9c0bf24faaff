//! Brings each node its volume, and a pod with the right order for that volume.

use std::collections::BTreeMap;

use kraftd_wire::NodeId;

use super::ailments::{self, await_address};
use super::identity::Stage;
use super::safety::{self, Hold};
use super::survey::Survey;
use super::{Action, Plan, Request, claims, further, owner, restore, retained};
use crate::model::layout::Layout;
use crate::names::first_few;
use crate::observe::{Observed, Phase, Pod, Volume};
use crate::volume::{DATA, Finding, Order, Permit, Stamp, State};

pub const POD_ENDED: &str = "PodEnded";
pub const REMOUNTING: &str = "Remounting";

/// Unless they `may_serve`, pods only report what their volumes hold.
pub fn tend(layout: &Layout, stage: Stage, survey: &Survey, may_serve: bool, observed: &Observed, plan: &mut Plan) {
    // A founding is recorded on all the first volumes before any is used; after that, a missing volume is a lost one.
    let all_claimed = layout.nodes.iter().all(|node| observed.volumes.get(node).is_some_and(|it| !it.terminating));
    let may_start =
        stage != Stage::Founding || all_claimed && (!layout.is_restoring || restore::is_agreed(layout, observed));
    for &id in &layout.nodes {
        if plan.touches(id) {
            continue;
        }
        let mut node = Node {
            layout,
            stage,
            survey,
            may_serve,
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
                if let Some(order) = node.tend_volume(volume).filter(|_| may_start).and_then(|it| node.tend_further(it))
                {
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
    survey: &'a Survey<'a>,
    may_serve: bool,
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
            Hold::Look => self.hold(Hold::Wait("its pod has looked at the broker's other volumes".to_owned())),
            Hold::Stall(note) => self.plan.stalls.push(note),
            // What a copy lacks has been said.
            Hold::QuorumLost(_) if !self.may_serve => {}
            Hold::QuorumLost(lost) => {
                let message = format!(
                    "The volumes {} are missing or empty, which leaves the quorum no majority. Nothing was formatted: \
                     a quorum with empty metadata would make the brokers discard every partition. Restore them and \
                     delete their pods; older copies are compared with the other nodes before they start. {}. {}",
                    first_few(lost.iter().map(|&voter| self.layout.names.claim(voter))),
                    retained::way_back(),
                    self.survey.way_out()
                );
                self.plan.stall("QuorumLost", message);
            }
            Hold::Elect(partitions) => {
                let names = first_few(&partitions);
                let why = format!("Letting the other replicas of {names} lead, before {} is formatted", self.claim);
                self.plan.ask(self.id, Request::ElectUnclean(partitions), "ElectingSurvivors", why);
            }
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
            Stage::Inspecting | Stage::Discarding | Stage::Founded => {
                safety::may_format(self.id, volume, self.layout, self.observed)
            }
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
        if let Some(doomed) = self.observed.doomed(self.id).next() {
            self.await_deletion(doomed);
            return None;
        }
        if self.layout.is_stranger(volume) {
            let message = format!(
                "{} comes from another copy of this cluster, whose quorum has gone its own way. Put the right claim \
                 back; or rebuild the node from the others: `kubectl -n {} delete pvc/{0} pod/{} --ignore-not-found`",
                self.claim, self.layout.names.namespace, self.name
            );
            self.plan.stall("ForeignVolume", message);
            return None;
        }
        // A claim that comes from another cluster proves nothing about its disk.
        let state = self.layout.own_state(volume);
        if self.discard_misfit(volume, state) || !self.heed_finding(state) {
            return None;
        }
        let founding = self.layout.founding.clone();
        match state {
            None => Some(Order::Inspect),
            Some(State::Granted) if self.layout.is_restoring => Some(Order::Restore { founding }),
            Some(State::Granted) => Some(Order::Format { founding }),
            Some(State::Formed { directory_id }) => {
                let cluster_id = founding.cluster_id.clone();
                let directory_id = directory_id.clone();
                Some(Order::Serve {
                    stamp: Stamp { cluster_id, node_id: self.id.0, directory_id },
                    rack: None,
                    advertised: None,
                    founding,
                    ledger: Some(self.layout.ledger.for_disk()),
                    further: BTreeMap::new(),
                    permit: None,
                })
            }
            Some(State::Retired { directory_id }) => {
                let state = State::Formed { directory_id: directory_id.clone() };
                self.step(Action::RecordVolume(state), further::REUSING, format!("{} is used again", self.claim));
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
                    let needs_pod = matches!(hold, Hold::Look | Hold::Stall(_) | Hold::QuorumLost(_));
                    self.hold(hold);
                    needs_pod.then_some(Order::Inspect)
                }
            },
        }
    }

    /// Completes the order for the first volume by what the others need.
    fn tend_further(&mut self, mut order: Order) -> Option<Order> {
        let further::Orders { granted, companions } =
            further::tend(self.id, self.stage, self.layout, self.observed, self.plan)?;
        let founding = self.layout.founding.clone();
        match &mut order {
            Order::Format { .. } if !companions.is_empty() => {
                let first = self.layout.names.mount(self.id, DATA).directory();
                order = Order::FormatSome { founding, directories: [vec![first], granted].concat() };
            }
            // A pod that serves is restarted for them in its turn.
            Order::Serve { .. } if !granted.is_empty() && !self.pod.is_some_and(Pod::is_released) => {
                order = Order::FormatSome { founding, directories: granted };
            }
            Order::Serve { further, .. } => *further = companions,
            _ => {}
        }
        Some(order)
    }

    /// The claim goes with its pod. One mistyped `kubectl delete` must not make the operator finish the job.
    fn await_deletion(&mut self, volume: &str) {
        let is_asked = self.observed.volume(self.id, volume).is_some_and(|it| it.replacement_asked);
        match self.pod {
            Some(pod @ Pod { phase: Phase::Terminating { .. }, .. }) => self.report_phase(pod),
            // What holds that back has been said.
            Some(pod) if pod.new_disk_asked || is_asked => {}
            Some(Pod { host: Some(_), .. }) => {
                let note = retained::being_deleted(&self.layout.names, self.observed);
                self.plan.stall(note.reason, note.message);
            }
            _ => {
                let claim = self.layout.names.mount(self.id, volume).claim;
                self.plan.wait("VolumeDeleted", format!("Waiting for {claim} to be deleted"));
            }
        }
    }

    /// Discards a claim that has no disk yet, if its size or class is not that of the spec.
    fn discard_misfit(&mut self, volume: &Volume, state: Option<&State>) -> bool {
        let is_misfit = state == Some(&State::Granted) && claims::is_misfit(self.id, DATA, volume, self.layout);
        if is_misfit {
            let why = format!("Replacing {}, which has no disk yet, since storage changed", self.claim);
            self.step(Action::DiscardVolume, "Discarding", why);
        }
        is_misfit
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
                    None if self.layout.is_restoring && !restore::is_complete(self.layout, self.observed) => {
                        return true;
                    }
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

    /// Whether a pod must tell what its volumes hold before it serves.
    fn must_report(&self) -> bool {
        self.observed.quorum.is_err() || !self.may_serve || !self.layout.names.node(self.id).further.is_empty()
    }

    /// Whether a pod has the very volumes that a new one would get.
    fn has_right_volumes(&self, pod: &Pod) -> bool {
        let member = self.layout.names.node(self.id);
        let mut further = member.further.iter();
        pod.log_dirs == self.layout.log_dirs(self.id)
            && further.all(|(name, it)| pod.claims.contains(&it.claim) == self.layout.is_mounted(self.id, name))
    }

    fn tend_pod(&mut self, wanted: Order) {
        let name = self.name.clone();
        let Some(pod) = self.pod else {
            // A rack, an outside address and the pod's UID are known only later, so the pod must wait for them.
            let needs_more = self.layout.rack_key(self.id).is_some()
                || self.layout.advertises_elsewhere(self.id)
                || self.layout.tiering_of(self.id).is_some();
            let waits = matches!(wanted, Order::Serve { .. }) && (needs_more || self.must_report());
            let order = if waits { Order::Inspect } else { wanted };
            return self.step(Action::CreatePod(order), "Starting", format!("Creating {name}"));
        };
        match pod.phase {
            Phase::Terminating { .. } => return self.report_phase(pod),
            Phase::Ended => {
                return self.step(Action::DeletePod, POD_ENDED, format!("Replacing {name}, which has ended"));
            }
            _ if pod.orphaned => return self.step(Action::AdoptPod, "Adopting", format!("Adopting {name}")),
            Phase::Ready => return self.report_phase(pod),
            _ => {}
        }
        if !pod.is_released() && !self.has_right_volumes(pod) || counts_on_lost_volume(pod, &wanted) {
            return self.step(Action::DeletePod, REMOUNTING, format!("Replacing {name}, whose volumes have changed"));
        }
        let outdated = !pod.revision.changes(self.layout, self.id).is_empty() && self.observed.refusal.is_none();
        let fits = match (&pod.order, &wanted) {
            (Some(Order::Serve { stamp: given, permit, .. }), Order::Serve { stamp, .. }) => {
                given == stamp && permit.as_ref().is_none_or(|permit| permit.pod_uid == pod.uid)
            }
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
        // It is about to be replaced.
        if pod.is_closed != self.layout.is_closed(self.id) {
            return;
        }
        if self.must_report() && (pod.finding.is_none() || pod.phase != Phase::Running) {
            return self.report_phase(pod);
        }
        // A process reads its list of controllers once, so the pod first gets the present one.
        let lists_others = pod.bootstrap_servers.as_ref() != Some(&self.layout.quorum_setting().1);
        if !self.may_serve || self.layout.ledger.dynamic && lists_others {
            return;
        }
        if let Err(why) = self.survey.may_release(self.id, pod) {
            return self.plan.waits.extend(why);
        }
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
                Err(listener) => return await_address(self.id, listener, self.layout, self.observed, self.plan),
            }
        }
        if let (true, Order::Serve { permit, .. }) = (pod.revision.tiers(), &mut order)
            && self.layout.names.is_broker(self.id)
        {
            let Some(owner) = owner::text(self.layout, self.observed) else {
                return self
                    .plan
                    .wait("Starting", format!("{} starts once its claim names the store's owner", self.name));
            };
            *permit = Some(Permit { owner: owner.to_owned(), pod_uid: pod.uid.clone() });
        }
        self.step(Action::ReleasePod(order), "Starting", format!("Letting {} serve", self.name));
    }

    fn report_phase(&mut self, pod: &Pod) {
        if self.layout.restoring().is_some_and(|it| restore::report_pod(self.id, pod, it, self.observed, self.plan)) {
            return;
        }
        // The survey tells of that.
        if !(self.survey.has_diverged(self.id) && self.survey.finds_older_voters()) {
            ailments::report(self.id, pod, self.layout, self.observed, self.plan);
        }
    }
}

/// Whether a pod has been told to use a further volume that has since been found lost, and so cannot start its node.
fn counts_on_lost_volume(pod: &Pod, wanted: &Order) -> bool {
    let (Some(Order::Serve { further: given, .. }), Order::Serve { further, .. }) = (&pod.order, wanted) else {
        return false;
    };
    given.iter().any(|(name, given)| given.directory_id.is_some() && further.get(name).is_some_and(|it| it != given))
}
