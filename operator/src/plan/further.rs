//! A broker's further volumes: which it runs with, and how each comes, is lost, is replaced and goes.
//!
//! A broker that has served from a volume keeps it in its `log.dirs`, offline if need be, until the operator knows that
//! no partition's last copy was there. Without the entry, or with an empty disk, it would make those replicas anew,
//! and could lead with them.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::NodeId;

use super::draft::Draft;
use super::identity::Stage;
use super::safety::{self, Hold};
use super::{Action, Plan, Request, claims};
use crate::model::layout::Layout;
use crate::names::{annotation, first_few};
use crate::note::Note;
use crate::observe::{Observed, Phase, Pod, Volume};
use crate::volume::{Companion, Finding, Holding, Logs, Mount, Order, State};

pub const FAILED: &str = "VolumeFailed";
pub const REMOVING: &str = "RemovingVolume";
pub const REUSING: &str = "ReusingVolume";

/// One further volume that a broker has, had, or is to get.
struct Further<'a> {
    layout: &'a Layout,
    observed: &'a Observed,
    node: NodeId,
    name: &'a str,
    mount: Mount,
    claim: Option<&'a Volume>,
    /// A claim that comes from another cluster proves nothing about its disk.
    state: Option<&'a State>,
    pod: Option<&'a Pod>,
}

impl<'a> Further<'a> {
    fn new(node: NodeId, name: &'a str, layout: &'a Layout, observed: &'a Observed) -> Self {
        let claim = observed.volume(node, name);
        Self {
            layout,
            observed,
            node,
            name,
            mount: layout.names.mount(node, name),
            claim,
            state: claim.and_then(|claim| layout.own_state(claim)),
            pod: observed.pods.get(&node).filter(|pod| !matches!(pod.phase, Phase::Terminating { .. })),
        }
    }

    fn is_stated(&self) -> bool {
        self.layout.stated_volumes(self.node).iter().any(|volume| volume.name == self.name)
    }

    /// Whether the broker's first volume may be formatted.
    fn starts_afresh(&self) -> bool {
        self.observed.volumes.get(&self.node).and_then(|it| self.layout.own_state(it)) == Some(&State::Granted)
    }

    /// That grant covers this volume too, unless it counted on a further one to have a partition's last copy.
    fn is_covered_by_first(&self) -> bool {
        self.starts_afresh() && !safety::has_survivors(self.node, self.observed)
    }

    fn may_have_served(&self) -> bool {
        let listed = self.layout.ledger.nodes.get(&self.node).map(|member| member.further.contains_key(self.name));
        match (self.claim, self.state) {
            (_, Some(State::Retired { .. })) => false,
            (_, Some(State::Formed { .. } | State::Empty { .. })) => true,
            (_, Some(State::Granted)) => listed == Some(true),
            (Some(claim), None) => {
                listed == Some(true) || self.is_stated() && claim.foreign_owner.is_none() || listed.is_none()
            }
            (None, _) => listed.unwrap_or_else(|| {
                let has_past = self.observed.volumes.contains_key(&self.node) && !self.starts_afresh();
                has_past && !self.layout.has_first_image() && !self.is_unknown_to_pod()
            }),
        }
    }

    fn is_unknown_to_pod(&self) -> bool {
        self.pod.is_some_and(|pod| match pod.finding {
            _ if pod.log_dirs.contains(&self.mount.directory()) => false,
            _ if pod.is_released() => true,
            Some(Finding::Formatted { .. }) => !pod.further.served_with.iter().any(|name| name == self.name),
            _ => false,
        })
    }

    /// Whether it is new, and a pod with it could start.
    fn may_join(&self) -> bool {
        let is_usable = self.claim.is_some_and(|claim| !claim.terminating && !claim.class_missing);
        self.state == Some(&State::Granted) && is_usable && self.is_stated() && !self.layout.is_leaving(self.node)
    }

    /// A claim that is empty for the time being has no disk to look at, and must not keep its pod from starting.
    fn can_be_mounted(&self) -> bool {
        let is_blank = |claim: &Volume| matches!(self.state, Some(State::Empty { .. })) && !claim.bound;
        self.claim.is_some_and(|it| !it.terminating && it.foreign_owner.is_none() && !it.class_missing && !is_blank(it))
    }

    fn holding(&self) -> Option<&'a Holding> {
        self.pod.filter(|pod| pod.claims.contains(&self.mount.claim))?.further.holdings.get(&self.mount.directory())
    }

    /// What the pod has found wrong with it.
    fn objection(&self) -> Option<String> {
        match self.holding()? {
            Holding::Empty => None,
            Holding::Unusable(reason) => Some(reason.clone()),
            Holding::Formatted(stamp, _) => {
                stamp.mismatch(&self.layout.founding.cluster_id, self.node.0, self.recorded_id())
            }
        }
    }

    fn recorded_id(&self) -> Option<&'a str> {
        match self.state {
            Some(State::Formed { directory_id }) => Some(directory_id),
            _ => None,
        }
    }

    /// The id with which the broker may use it.
    fn vouched_id(&self) -> Option<String> {
        let is_sound = self.can_be_mounted() && self.objection().is_none() && self.holding() != Some(&Holding::Empty);
        self.recorded_id().filter(|_| is_sound).map(str::to_owned)
    }

    /// Whether the pod has been told to use it.
    fn is_in_service(&self) -> bool {
        let Some(Order::Serve { further, .. }) = self.pod.and_then(|pod| pod.order.as_ref()) else { return false };
        further.get(self.name).is_some_and(|companion| companion.directory_id.is_some())
    }

    /// Whether the broker says that it has this log directory, and serves without it.
    fn is_offline(&self) -> bool {
        let directory = self.mount.directory();
        self.pod.is_some_and(|pod| pod.log_dirs.contains(&directory)) && self.observed.is_offline(self.node, &directory)
    }

    /// Whether the pod has looked at its volumes, and its node has not started since.
    fn pod_waits(&self) -> bool {
        self.pod.is_some_and(|pod| !pod.is_released() && pod.finding.is_some())
    }

    fn may_format(&self, claim: &Volume) -> Result<(), Hold> {
        match self.is_covered_by_first() || !self.may_have_served() {
            true => Ok(()),
            false => {
                safety::may_forget_volume(self.node, &self.mount, claim, self.is_offline(), self.layout, self.observed)
            }
        }
    }

    fn step(&self, action: Action, reason: &'static str, message: String, plan: &mut Plan) -> Turn {
        plan.step_on(self.node, self.name, action, reason, message);
        Turn::Volume
    }

    fn record(&self, state: State, reason: &'static str, predicate: &str, plan: &mut Plan) -> Turn {
        self.step(Action::RecordVolume(state), reason, format!("{} {predicate}", self.mount.claim), plan)
    }

    fn tend(&self, plan: &mut Plan) -> Turn {
        let is_wanted = self.layout.wants_volume(self.node, self.name);
        let Some(claim) = self.claim else { return self.create(plan) };
        if let Some(owner) = claim.foreign_owner.as_ref().filter(|_| is_wanted) {
            plan.stall("NameTaken", format!("{} belongs to {owner}. Give the volume another name", self.mount.claim));
        }
        let is_due = !matches!(self.state, Some(State::Empty { .. } | State::Retired { .. }));
        if claim.class_missing && is_due && is_wanted {
            let field = format!("the className of the volume {}", self.name);
            plan.stall("NoStorageClass", claims::class_advice(claim, &field));
        }
        match self.state {
            _ if claim.terminating || claim.foreign_owner.is_some() => Turn::Pod,
            Some(State::Retired { directory_id }) if is_wanted && !directory_id.is_empty() => {
                self.record(State::Formed { directory_id: directory_id.clone() }, REUSING, "is used again", plan)
            }
            Some(State::Retired { .. }) => Turn::Pod,
            _ if let Some(turn) = self.heed(claim, plan) => turn,
            Some(State::Empty { .. }) => self.grant(claim, plan),
            Some(State::Granted) => self.review_grant(claim, is_wanted, plan),
            Some(State::Formed { directory_id }) if !is_wanted => self.retire(directory_id, plan),
            Some(State::Formed { .. }) | None => Turn::Pod,
        }
    }

    fn create(&self, plan: &mut Plan) -> Turn {
        let state = match self.may_have_served() && !self.is_covered_by_first() {
            // While nothing runs, a restore may be about to bring the claim back.
            true if self.observed.quorum.is_err() => return Turn::Pod,
            true => State::Empty { lost_at: None },
            false if self.layout.has_first_image() => return too_old(self.layout, plan, Turn::Pod),
            false => State::Granted,
        };
        let turn =
            self.step(Action::CreateVolume(state), "CreatingVolume", format!("Creating {}", self.mount.claim), plan);
        // The claim may be refused, and a broker that has data must not stay down for that.
        if self.starts_afresh() { turn } else { Turn::Pod }
    }

    /// Records what the pod has found, or says what is wrong. `None` if there is nothing to do or to say.
    fn heed(&self, claim: &Volume, plan: &mut Plan) -> Option<Turn> {
        let is_mounted = self.pod.is_some_and(|pod| pod.claims.contains(&self.mount.claim));
        let failure = || (self.is_in_service() && self.is_offline()).then(|| "has failed".to_owned());
        if let Some(objection) = self.objection().or_else(failure) {
            if !claim.replacement_asked && !self.pod.is_some_and(|pod| pod.new_disk_asked) {
                plan.stall(FAILED, self.ways_out(&objection));
            }
            return Some(Turn::Pod);
        }
        match (self.holding(), self.state) {
            (None, _) if is_mounted && self.pod_waits() => Some(too_old(self.layout, plan, Turn::Volume)),
            (Some(Holding::Empty), None | Some(State::Formed { .. })) => {
                Some(self.record(State::Empty { lost_at: None }, "VolumeEmpty", "was found empty", plan))
            }
            // It counts as formed only after the first volumes, so that an edit can still start the restore over.
            (Some(Holding::Formatted(..)), _) if self.layout.is_restoring => None,
            (Some(Holding::Formatted(stamp, _)), _)
                if self.recorded_id().is_none() && (self.pod_waits() || self.is_in_service()) =>
            {
                let state = State::Formed { directory_id: stamp.directory_id.clone() };
                Some(self.record(state, "VolumeFormed", "is formatted", plan))
            }
            _ => None,
        }
    }

    fn ways_out(&self, objection: &str) -> String {
        let claim = &self.mount.claim;
        let pod = self.layout.names.pod(self.node);
        let kubectl = format!("kubectl -n {} annotate", self.layout.names.namespace);
        format!(
            "{claim} {objection}, so {pod} runs without it. Repair it, and then `{kubectl} pod {pod} {}=true`; or \
             rebuild its replicas from the other brokers: `{kubectl} pvc {claim} {}=true`",
            annotation::FORCE_RESTART,
            annotation::REPLACE_DISK
        )
    }

    fn grant(&self, claim: &Volume, plan: &mut Plan) -> Turn {
        let name = &self.mount.claim;
        match self.may_format(claim) {
            Ok(()) => return self.record(State::Granted, "FormatGranted", "may be formatted", plan),
            Err(Hold::Elect(partitions)) => {
                let why = format!(
                    "Letting the other replicas of {} lead, before {name} is formatted",
                    first_few(&partitions)
                );
                plan.ask(self.node, Request::ElectUnclean(partitions), "ElectingSurvivors", why);
            }
            Err(Hold::Stall(note)) => plan.stalls.push(note),
            Err(Hold::Wait(why)) => plan.wait("WaitingToFormat", format!("{name} stays empty until {why}")),
            Err(Hold::Look | Hold::Mark(_) | Hold::QuorumLost(_)) => {}
        }
        // The fencing of the last process is seconds away, and may spare the broker a second restart.
        let is_unfenced = self.observed.metadata.as_ref().is_ok_and(|it| it.unfenced.contains(&self.node));
        if is_unfenced { Turn::Volume } else { Turn::Pod }
    }

    fn review_grant(&self, claim: &Volume, is_wanted: bool, plan: &mut Plan) -> Turn {
        if self.is_offline() && matches!(self.may_format(claim), Err(Hold::Stall(_) | Hold::Elect(_))) {
            return self.record(State::Empty { lost_at: None }, "WaitingToFormat", "is needed after all", plan);
        }
        if !is_wanted {
            return self.record(State::Retired { directory_id: String::new() }, REMOVING, "is not needed", plan);
        }
        if claims::is_misfit(self.node, self.name, claim, self.layout) {
            let why = format!("Replacing {}, which has no disk yet, since storage changed", self.mount.claim);
            return self.step(Action::DiscardVolume, "Discarding", why, plan);
        }
        Turn::Pod
    }

    /// Only a look at the disk, while the broker is stopped, proves that no replica has come since it was drained.
    fn retire(&self, directory_id: &str, plan: &mut Plan) -> Turn {
        let logs = match self.holding() {
            Some(&Holding::Formatted(_, logs)) if logs < Logs::Replicas && self.pod_waits() => logs,
            _ => return Turn::Pod,
        };
        if logs == Logs::Strays {
            let message =
                format!("{} is kept, since it has stray replicas. Delete it if you need none", self.mount.claim);
            plan.mishaps.push(Note::new(REMOVING, message));
        }
        let is_kept = logs == Logs::Strays || self.layout.retains_claims(self.node);
        let directory_id = if is_kept { directory_id.to_owned() } else { String::new() };
        self.record(State::Retired { directory_id }, REMOVING, "holds no replica, and leaves", plan)
    }

    /// Whether a new pod would do more with it than the one that serves.
    fn awaits_restart(&self) -> bool {
        let is_named = self.pod.is_some_and(|pod| pod.is_released() && pod.log_dirs.contains(&self.mount.directory()));
        let is_due = !matches!(self.state, Some(State::Empty { .. })) && self.objection().is_none();
        let is_mounted = self.pod.is_some_and(|pod| pod.is_released() && pod.claims.contains(&self.mount.claim));
        let holds_up_deletion = is_mounted && self.claim.is_some_and(|claim| claim.terminating);
        is_named && is_due && self.can_be_mounted() && !self.is_in_service() || holds_up_deletion
    }
}

/// What goes first.
#[derive(PartialEq)]
enum Turn {
    /// A pod that does not serve yet waits for the next look.
    Volume,
    Pod,
}

fn too_old(layout: &Layout, plan: &mut Plan, turn: Turn) -> Turn {
    let message =
        format!("{} knows of only one volume for a node. Set images.kraftd to the operator's image", layout.image());
    plan.stall("ImageTooOld", message);
    turn
}

pub fn may_have_served(node: NodeId, volume: &str, layout: &Layout, observed: &Observed) -> bool {
    Further::new(node, volume, layout, observed).may_have_served()
}

/// Gives each broker of the roster the volumes that its `log.dirs` are to name.
pub fn outfit(layout: &mut Layout, observed: &Observed) {
    let mut roster = layout.roster.clone();
    let mut unmounted = BTreeSet::new();
    for (&node, member) in roster.iter_mut().filter(|(node, _)| layout.nodes.contains(node)) {
        layout.stated_volumes(node).iter().for_each(|volume| member.add_volume(&volume.name));
        member.further.retain(|name, _| {
            let volume = Further::new(node, name, layout, observed);
            unmounted.extend((!volume.can_be_mounted()).then(|| (node, name.clone())));
            volume.may_have_served() || volume.may_join()
        });
    }
    layout.names = layout.names.with(&roster);
    layout.roster = roster;
    layout.unmounted = unmounted;
}

/// What a broker's pod is to be told of its further volumes.
#[derive(Default)]
pub struct Orders {
    /// The log directories that it may format.
    pub granted: Vec<String>,
    pub companions: BTreeMap<String, Companion>,
}

/// Takes each of a node's further volumes one step on. `None` if a pod that does not serve yet is to wait for that.
pub fn tend(node: NodeId, stage: Stage, layout: &Layout, observed: &Observed, plan: &mut Plan) -> Option<Orders> {
    let member = layout.names.node(node);
    let stated = layout.stated_volumes(node).iter().map(|it| &*it.name).filter(|_| !layout.is_leaving(node));
    let claimed = observed.further_of(node).map(|(name, _)| name);
    let mut orders = Orders::default();
    let mut goes_first = lacks_volumes(node, layout, observed, plan);
    for name in BTreeSet::from_iter(member.further.keys().map(String::as_str).chain(stated).chain(claimed)) {
        let volume = Further::new(node, name, layout, observed);
        if stage != Stage::Inspecting && !plan.touches_volume(node, name) {
            goes_first |= volume.tend(plan) == Turn::Volume && !layout.spec.paused;
        }
        if member.further.contains_key(name) {
            let directory = volume.mount.directory();
            let is_granted = volume.state == Some(&State::Granted) && volume.objection().is_none();
            orders.granted.extend((is_granted && volume.can_be_mounted()).then(|| directory.clone()));
            orders.companions.insert(name.to_owned(), Companion { directory, directory_id: volume.vouched_id() });
        }
    }
    (!goes_first || observed.pods.get(&node).is_some_and(Pod::is_released)).then_some(orders)
}

/// Whether a restored broker's first volume tells of others that nothing else does.
fn lacks_volumes(node: NodeId, layout: &Layout, observed: &Observed, plan: &mut Plan) -> bool {
    let Some(pod) = observed.pods.get(&node).filter(|_| !layout.ledger.nodes.contains_key(&node)) else { return false };
    let is_unknown =
        |name: &&String| !layout.names.node(node).further.contains_key(*name) && observed.volume(node, name).is_none();
    let unknown = first_few(pod.further.served_with.iter().filter(is_unknown));
    let lacks = !unknown.is_empty() && !pod.is_released();
    if lacks {
        let message = format!(
            "{} last ran with the volumes {unknown}. Restore their claims, and list them in {}storage.volumes",
            layout.names.pod(node),
            layout.place(node)
        );
        plan.stall("WaitingForVolumes", message);
    }
    lacks
}

/// Whether a broker must restart to take up a volume that is offline.
pub fn await_restart(node: NodeId, layout: &Layout, observed: &Observed) -> bool {
    layout.names.node(node).further.keys().any(|name| Further::new(node, name, layout, observed).awaits_restart())
}

/// Deletes the claims that have left their brokers and are not to be kept, once nothing would miss them.
pub fn delete_retired(layout: &Layout, observed: &Observed, draft: &Draft, plan: &mut Plan) {
    for &node in observed.further.keys() {
        for (name, claim) in observed.further_of(node).filter(|(_, claim)| !claim.terminating) {
            let volume = Further::new(node, name, layout, observed);
            let is_spent = match volume.state {
                Some(State::Retired { directory_id }) => directory_id.is_empty(),
                Some(State::Granted) => !layout.nodes.contains(&node),
                _ => false,
            };
            let is_mounted = observed.pods.get(&node).is_some_and(|pod| pod.claims.contains(&volume.mount.claim));
            let is_listed = layout.ledger.nodes.get(&node).is_some_and(|member| member.further.contains_key(name));
            if !is_spent || claim.foreign_owner.is_some() || plan.touches_volume(node, name) {
                continue;
            } else if is_mounted || is_listed || !draft.is_agreed {
                plan.wait(REMOVING, format!("{} is deleted once its broker runs without it", volume.mount.claim));
            } else {
                volume.step(Action::DiscardVolume, REMOVING, format!("Deleting {}", volume.mount.claim), plan);
            }
        }
    }
}
