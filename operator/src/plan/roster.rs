//! Resolves each node into what it is, and keeps that in the ledger.

use kraftd_wire::NodeId;

use super::draft::Draft;
use super::further;
use crate::model::layout::Layout;
use crate::observe::{Observed, Volume};
use crate::volume::{Ledger, Member, Roster, State};

/// The nodes that the ledger lists, and those that have a claim or a pod. Of an id that is in two pools, the objects
/// that are there count.
pub fn known(ledger: &Ledger, observed: &Observed) -> Roster {
    let voters = ledger.voters.iter().map(|seat| NodeId(seat.node_id));
    let unlisted = ledger.controllers.iter().chain(&ledger.retiring).copied().chain(voters);
    let mut roster = Roster::from_iter(unlisted.filter_map(|node| Some((node, Member::unlisted_controller(node)?))));
    roster.extend(ledger.nodes.clone());
    for (&node, found) in &observed.roster {
        match roster.get_mut(&node).filter(|listed| listed.pool == found.pool) {
            Some(listed) => listed.further.extend(found.further.clone()),
            None => drop(roster.insert(node, found.clone())),
        }
    }
    roster
}

/// The ledger lists each node with the volumes that it may have served from.
pub fn record(layout: &Layout, observed: &Observed, draft: &mut Draft) {
    let listed = &layout.ledger.nodes;
    // A restored broker may have had volumes that nothing but its own disk tells of.
    let is_known = |node: &&NodeId| {
        let is_empty = observed.volumes.get(node).and_then(Volume::state) == Some(&State::Granted);
        listed.contains_key(node) || !layout.names.is_broker(**node) || is_empty || observed.is_ready(**node)
    };
    draft.next.nodes.clear();
    for &node in layout.nodes.union(&layout.wanted_voters).filter(is_known) {
        let mut member = layout.roster.get(&node).cloned().unwrap_or_else(Member::unknown);
        member.engine = layout.engine(node);
        member.further.retain(|volume, _| further::may_have_served(node, volume, layout, observed));
        let is_new = |volume| listed.get(&node).is_some_and(|before| !before.further.contains_key(volume));
        if layout.ledger.brokers.contains(&node) && member.further.keys().any(is_new) {
            draft.next.shuffling.insert(node);
        }
        draft.next.nodes.insert(node, member);
    }
}
