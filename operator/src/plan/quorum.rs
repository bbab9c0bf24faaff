//! Makes the quorum dynamic, and brings its voters to those that are wanted, one change at a time.
//!
//! A node is promoted by a restart with the controller role, catching up, and being added. It is demoted by being
//! removed, that being committed, and a restart.

use kraftd_wire::NodeId;

use super::draft::Draft;
use super::safety::{is_live, majority};
use super::{Action, Plan, Request};
use crate::model::layout::Layout;
use crate::names::numbered;
use crate::observe::{Observed, Phase, Progress, Quorum};
use crate::settings::{KRAFT_VERSION, UNREGISTERS_CONTROLLERS_SINCE, name_of};
use crate::volume::{Ledger, Seat};

const CHANGING: &str = "ChangingQuorum";

/// The next change of the voters, and its reason.
type Change = (NodeId, Request, String);

/// Says whether a change is due, during which no node may stop.
pub fn reshape(layout: &Layout, observed: &Observed, draft: &mut Draft, plan: &mut Plan) -> bool {
    let Ok(quorum) = &observed.quorum else { return false };
    if quorum.is_committed() {
        note(layout, quorum, &mut draft.next);
        unregister(layout, observed, quorum, plan);
    }
    match next_change(layout, observed, quorum) {
        Ok(None) => false,
        Ok(Some((node, request, why))) => {
            // An image that cannot upgrade must not hold up the roll to one that can.
            let changes_voters = !matches!(request, Request::Upgrade(..));
            let loses_disk = plan.steps.iter().any(|step| step.action == Action::DeleteVolume);
            match draft.is_agreed && quorum.is_committed() && !loses_disk {
                true => plan.ask(node, request, CHANGING, why),
                false => plan.wait(CHANGING, "Waiting for the last change to be committed and recorded".to_owned()),
            }
            changes_voters
        }
        Err(why) => {
            plan.wait(CHANGING, format!("Waiting to change the quorum: {why}"));
            false
        }
    }
}

/// Brings the ledger up to a committed quorum. Controllers that neither vote nor are to vote lose their role.
fn note(layout: &Layout, quorum: &Quorum, next: &mut Ledger) {
    if !quorum.is_dynamic() {
        return;
    }
    next.dynamic = true;
    let seat = |(id, voter): (&NodeId, &Progress)| Seat { node_id: id.0, directory_id: voter.directory_id.clone() };
    next.voters = quorum.voters.iter().map(seat).collect();
    let newcomers = layout.wanted_voters.difference(&layout.ledger.retiring);
    next.controllers = quorum.voters.keys().chain(newcomers).copied().collect();
    let idle = |node: &&NodeId| !layout.names.is_broker(**node) && !layout.ledger.retiring.contains(node);
    next.retiring.extend(layout.nodes.iter().filter(idle));
    next.retiring.retain(|node| !next.controllers.contains(node));
}

/// `Err` completes a sentence on what the next change waits for.
fn next_change(layout: &Layout, observed: &Observed, quorum: &Quorum) -> Result<Option<Change>, String> {
    let lasts = |node: NodeId, progress: &Progress| is_live(node, progress, observed) && observed.keeps_volume(node);
    let live = |node: &NodeId| quorum.voters.get(node).is_some_and(|voter| lasts(*node, voter));
    let down: Vec<_> = quorum.voters.keys().copied().filter(|voter| !live(voter)).collect();
    if !quorum.is_dynamic() {
        if !down.is_empty() {
            return Err(format!("kraft.version 1 needs every voter. Down or behind: {}", numbered("voter", &down)));
        }
        let why = "Raising kraft.version to 1, so that voters can be added, removed and replaced".to_owned();
        return Ok(Some((quorum.leader, Request::Upgrade(KRAFT_VERSION, 1), why)));
    }
    let size = quorum.voters.len();
    let live_count = quorum.voters.len() - down.len();
    // Kafka would accept a set of voters that cannot commit its own record.
    let check = |size: usize, live: usize| match live >= majority(size) {
        true => Ok(()),
        false => Err(format!("it would have no majority without {}, down or behind", numbered("voter", &down))),
    };
    let remove = |node: NodeId, why: &str| -> Result<_, String> {
        check(size - 1, live_count - usize::from(live(&node)))?;
        let directory_id = quorum.voters[&node].directory_id.clone().unwrap_or_default();
        let why = format!("Removing {} from the voters{why}", layout.names.pod(node));
        Ok(Some((node, Request::RemoveVoter(directory_id), why)))
    };

    let missing: Vec<_> = layout.wanted_voters.iter().copied().filter(|node| !live(node)).collect();
    let stands_by = |node: &NodeId| {
        let has_role = layout.ledger.controllers.contains(node) && observed.pods.get(node).is_some_and(|pod| pod.voter);
        let observer = quorum.observers.get(node).filter(|it| has_role && lasts(*node, it))?;
        // A node that was removed a moment ago can be listed as both.
        let is_listed = quorum.voters.get(node).is_some_and(|voter| voter.directory_id == observer.directory_id);
        Some((*node, observer.directory_id.clone().filter(|_| !is_listed)?))
    };
    let ready: Vec<_> = missing.iter().filter_map(stands_by).collect();
    if let Some((node, directory_id)) = ready.iter().find(|(node, _)| !quorum.voters.contains_key(node)) {
        check(size + 1, live_count + 1)?;
        let why = format!("Adding {} to the voters", layout.names.pod(*node));
        return Ok(Some((*node, Request::AddVoter(directory_id.clone()), why)));
    }
    if let Some(&(node, _)) = ready.first() {
        return remove(node, ", to add it again with its new disk");
    }

    // The leader goes last, so that the move costs one election.
    let unwanted = quorum.voters.keys().copied().filter(|voter| !layout.wanted_voters.contains(voter));
    let leaver = unwanted.min_by_key(|voter| (live(voter), *voter == quorum.leader, std::cmp::Reverse(*voter)));
    if let Some(node) = leaver.filter(|node| !live(node) && size > layout.wanted_voters.len()) {
        return remove(node, "");
    }
    if let Some(&node) = missing.iter().find(|node| !quorum.voters.contains_key(node)) {
        return Err(format!("{} must run as a controller, and catch up", layout.names.pod(node)));
    }
    let Some(node) = leaver else { return Ok(None) };
    // A node that sleeps through the whole move would wake up knowing none of the voters.
    let mut staying = layout.nodes.iter().filter(|&&other| !layout.is_leaving(other));
    match staying.find(|&&other| !observed.is_ready(other)).or(missing.first()) {
        Some(&other) => Err(format!("{} is down or behind", layout.names.pod(other))),
        None => remove(node, ""),
    }
}

/// A former controller's registration would veto every feature level that it did not know.
fn unregister(layout: &Layout, observed: &Observed, quorum: &Quorum, plan: &mut Plan) {
    let Ok(metadata) = &observed.metadata else { return };
    let is_former = |node: &&NodeId| {
        let has_role = layout.ledger.controllers.contains(node) || observed.pods.get(node).is_some_and(|pod| pod.voter);
        !has_role && !quorum.voters.contains_key(node)
    };
    let former: Vec<_> = quorum.registered.iter().filter(is_former).copied().collect();
    if metadata.version >= UNREGISTERS_CONTROLLERS_SINCE {
        for node in former {
            plan.ask(node, Request::UnregisterController, CHANGING, format!("Unregistering the controller {node}"));
        }
    } else if !former.is_empty() {
        plan.warnings.push(format!(
            "The former {} cannot be unregistered until metadataVersion is {}, and may hold back newer features",
            numbered("controller", &former),
            name_of(UNREGISTERS_CONTROLLERS_SINCE)
        ));
    }
}

/// Keeps each pod's list of controllers up to date, for its next process.
pub fn repoint(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let (_, wanted) = layout.quorum_setting();
    for (&node, pod) in observed.pods.iter().filter(|(node, _)| layout.ledger.dynamic && layout.nodes.contains(node)) {
        let stays = !matches!(pod.phase, Phase::Terminating { .. }) && !plan.touches(node);
        if stays && pod.bootstrap_servers.as_ref() != Some(&wanted) {
            let reason = if plan.rebalancing.is_some() { super::REBALANCING } else { "Recording" };
            plan.step(
                node,
                Action::RepointPod,
                reason,
                format!("Telling {} of the controllers", layout.names.pod(node)),
            );
        }
    }
}
