//! Founds the quorum anew from one node's log: where a person has named the node, and for a copy of a cluster.
//!
//! A copy's metadata has the original's addresses. So before any of its pods serves, all report their logs, the most
//! complete one becomes the only voter, under its new address, and the others fetch from it.

use kraftd_api::{Engine, KafkaCluster};
use kraftd_wire::NodeId;

use super::draft::Draft;
use super::survey::Survey;
use super::{Action, Plan, safety};
use crate::model::layout::Layout;
use crate::names::{annotation, first_few};
use crate::observe::{Observed, Phase, Pod, Quorum};
use crate::volume::{Finding, Order, Recovery, Seat};

pub const RECOVERING: &str = "RecoveringQuorum";

/// Whether the volumes belong where they are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Here,
    Elsewhere,
    /// Nothing records it, and the cluster has not answered here yet.
    Unknown,
}

impl Origin {
    pub fn of(cluster: &KafkaCluster, layout: &Layout, observed: &Observed) -> Self {
        let effective = cluster.status.as_ref().and_then(|status| status.effective.as_ref());
        let has_answered = effective.is_some_and(|it| it.metadata_version.is_some()) || observed.quorum.is_ok();
        match &layout.ledger.home {
            Some(home) if *home == layout.names.home() => Self::Here,
            Some(_) => Self::Elsewhere,
            None if has_answered => Self::Here,
            None => Self::Unknown,
        }
    }
}

/// Says whether pods may be told to serve.
pub fn recover(
    survey: &Survey,
    origin: Origin,
    layout: &Layout,
    observed: &Observed,
    draft: &mut Draft,
    plan: &mut Plan,
) -> bool {
    let is_copy = origin == Origin::Elsewhere || origin == Origin::Unknown && may_be_moved(layout, observed, plan);
    if origin == Origin::Here {
        draft.next.home = Some(layout.names.home());
    }
    let founder = named_founder(survey, is_copy, layout, observed, plan)
        .or_else(|| is_copy.then(|| founder_of_copy(survey, layout, observed, plan)).flatten());
    if let Some(node) = founder {
        let next = &mut draft.next;
        let moves = is_copy || layout.is_arriving();
        next.recovery = Some(Recovery { node_id: node.0, serial: layout.ledger.serial + 1, moves });
        next.founded_at = layout.ledger.serial + 1;
        next.voters = vec![Seat { node_id: node.0, directory_id: observed.directory_id(node).map(str::to_owned) }];
        next.controllers.insert(node);
        next.retiring.remove(&node);
        next.dynamic = true;
        next.home = Some(layout.names.home());
        plan.wait(RECOVERING, format!("Founding the quorum anew from {}", layout.names.claim(node)));
        return false;
    }
    if is_copy {
        restart(|pod| pod.is_released(), "to report its log", layout, observed, plan);
    } else {
        plan.stalls.extend(survey.stall());
    }
    !is_copy && layout.ledger.recovery.is_none_or(|recovery| carry_out(recovery, layout, observed, draft, plan))
}

/// The node whose claim a person has annotated, if the quorum may be founded from it.
fn named_founder(
    survey: &Survey,
    is_copy: bool,
    layout: &Layout,
    observed: &Observed,
    plan: &mut Plan,
) -> Option<NodeId> {
    let is_founder = |node: NodeId| layout.ledger.recovery.is_some_and(|recovery| recovery.node_id == node.0);
    let named = observed.volumes.iter().filter(|(node, volume)| volume.recovery_asked && !is_founder(**node));
    let named: Vec<_> = named.map(|(&node, _)| node).collect();
    let is_lost = safety::lost_majority(layout, observed).is_some() && observed.quorum.is_err();
    let has_cause = is_lost || is_copy || survey.finds_older_voters();
    let has_log = |node: NodeId| observed.directory_id(node).is_some() && layout.nodes.contains(&node);
    let refusal = match named[..] {
        [] => return None,
        // The copy's own stall says why.
        _ if is_copy && obstacle(layout, observed).is_some() => return None,
        // Apache Kafka's container has no tool for it.
        [node] if has_cause && layout.engine(node) != Engine::Kraftd => {
            format!("Only kraftd can found the quorum anew. Add {{id: {node}, engine: Kraftd}} to spec.nodes")
        }
        // Old voters that kept their logs would go on as a second quorum.
        [_] if has_cause && !is_lost && layout.nodes.iter().any(|&node| layout.engine(node) != Engine::Kraftd) => {
            "Only kraftd can set a node's metadata aside. Set engine: Kraftd for every node until the cluster is Ready"
                .to_owned()
        }
        [node] if has_cause && has_log(node) => match survey.most_complete() {
            _ if observed.volumes[&node].data_loss_accepted => return Some(node),
            _ if !survey.expected.is_empty() => {
                plan.wait(RECOVERING, "The quorum is founded anew once the pods have shown their metadata".to_owned());
                return None;
            }
            Some(better) if !survey.is_complete(node) && !observed.pods.get(&node).is_some_and(cannot_tell) => format!(
                "{} may lack metadata that {} has, and topics would be lost with it. Move the annotation {} to that \
                 claim; or give the metadata up, by annotating this one {}=true too",
                layout.names.claim(node),
                layout.names.claim(better),
                annotation::RECOVER_QUORUM,
                annotation::ACCEPT_DATA_LOSS
            ),
            _ => return Some(node),
        },
        _ => format!(
            "Remove the annotation {} from {}: it is for one claim that still has its log, when most voters' volumes \
             are missing, empty or older than another node's",
            annotation::RECOVER_QUORUM,
            first_few(named.iter().map(|&node| layout.names.claim(node)))
        ),
    };
    plan.stall("RecoveryRefused", refusal);
    None
}

/// Whether a waiting pod's image is too old to report how far its log reaches.
fn cannot_tell(pod: &Pod) -> bool {
    !pod.is_released() && matches!(pod.finding, Some(Finding::Formatted { reach: None, .. }))
}

/// What keeps the nodes from moving: each must set its own log aside, and tell how far it reached.
fn obstacle(layout: &Layout, observed: &Observed) -> Option<&'static str> {
    if layout.nodes.iter().any(|&node| layout.engine(node) != Engine::Kraftd) {
        Some("Set engine: Kraftd for every node until the copy is Ready")
    } else if observed.pods.values().any(cannot_tell) {
        Some("Set images.kraftd to the operator's image, since the nodes' is too old for that")
    } else {
        None
    }
}

/// Whether to take volumes of unknown origin for a copy, which does no harm where they are none. Nodes that cannot
/// move start as they are: in another place they find no quorum, since the original's refuses their new CA.
fn may_be_moved(layout: &Layout, observed: &Observed, plan: &mut Plan) -> bool {
    let pods = || observed.pods.values();
    if pods().any(|pod| pod.phase == Phase::Ready) {
        return false;
    }
    let can_tell = pods().any(|pod| pod.reach.is_some()) || !pods().any(Pod::is_released);
    if pods().any(|pod| pod.is_released() && pod.is_late) {
        let message = "The nodes find no quorum. If their volumes come from another namespace or name, set engine: Kraftd, \
                       and images.kraftd to the operator's image";
        plan.stall("CopyRefused", message.to_owned());
    }
    can_tell && obstacle(layout, observed).is_none()
}

fn founder_of_copy(survey: &Survey, layout: &Layout, observed: &Observed, plan: &mut Plan) -> Option<NodeId> {
    let ledger = &layout.ledger;
    let original = ledger.home.as_ref().map_or("another cluster".to_owned(), ToString::to_string);
    let subject = format!("The volumes come from {original}, and the quorum must be founded anew before a pod serves");
    if let Some(way_out) = obstacle(layout, observed) {
        plan.stall("CopyRefused", format!("{subject}. {way_out}"));
        return None;
    }
    let members = || layout.nodes.difference(&ledger.retiring).copied();
    // A ledger that comes from a disk lists no brokers, so the spec is all there is to go by.
    let brokers = if ledger.brokers.is_empty() { &layout.wanted_brokers } else { &ledger.brokers };
    let was_member = |node: &NodeId| brokers.contains(node) || ledger.has_voter(*node);
    let lacking = |node: NodeId| {
        let member = layout.names.node(node);
        let missing = member.volumes().filter(|(name, _)| observed.volume(node, name).is_none_or(|it| it.terminating));
        Vec::from_iter(missing.map(|(_, mount)| mount.claim.clone()))
    };
    let claims = first_few(members().filter(was_member).flat_map(lacking));
    if !claims.is_empty() {
        plan.stall("WaitingForVolumes", format!("{subject}. Restore {claims} too. {}", survey.way_out()));
        return None;
    }
    let unheard = |node: &NodeId| {
        let volume = observed.volumes.get(node);
        volume.is_some_and(|volume| volume.is_formed() || volume.record.is_none()) && !survey.knows(*node)
    };
    match members().find(unheard) {
        Some(node) => {
            plan.wait(RECOVERING, format!("{subject}. Waiting for {} to show its metadata", layout.names.pod(node)));
            None
        }
        None => survey.most_complete(),
    }
}

fn restart(is_due: impl Fn(&Pod) -> bool, why: &str, layout: &Layout, observed: &Observed, plan: &mut Plan) {
    for (&node, pod) in observed.pods.iter().filter(|(_, pod)| is_due(pod)) {
        if !matches!(pod.phase, Phase::Terminating { .. }) && !observed.loses_volume(node) {
            plan.step(node, Action::DeletePod, RECOVERING, format!("Restarting {} {why}", layout.names.pod(node)));
        }
    }
}

/// Restarts the pods from before the decision, and ends the recovery. Says whether the old voters are gone.
fn carry_out(recovery: Recovery, layout: &Layout, observed: &Observed, draft: &mut Draft, plan: &mut Plan) -> bool {
    let is_older = |pod: &Pod| match &pod.order {
        Some(Order::Serve { ledger, .. }) => ledger.as_ref().is_none_or(|ledger| ledger.serial < recovery.serial),
        _ => false,
    };
    // They know only the old voters, and may not have the founder among their addresses.
    restart(is_older, "for the new quorum", layout, observed, plan);
    let lists_only_own = observed.metadata.as_ref().is_ok_and(|it| it.unfenced.iter().all(|&id| observed.is_ready(id)));
    let is_led = observed.quorum.as_ref().is_ok_and(Quorum::is_committed);
    if !observed.pods.values().any(is_older) && is_led && (lists_only_own || !recovery.moves) {
        draft.next.recovery = None;
    }
    // A node that has set its log aside would fetch the old quorum's again.
    draft.is_agreed && !observed.pods.values().any(|pod| pod.voter && is_older(pod))
}
