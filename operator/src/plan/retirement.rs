//! Removes the nodes that hold nothing any more: stops them, unregisters them, and deals with their claims.

use kraftd_wire::NodeId;

use super::draft::Draft;
use super::{Action, Plan, Request};
use crate::model::layout::Layout;
use crate::observe::{Disk, Metadata, Observed, Phase, Volume};
use crate::settings::CORDONS_SINCE;
use crate::volume::State;

const REMOVING: &str = "RemovingNode";

fn is_empty(broker: NodeId, metadata: &Metadata) -> bool {
    !metadata.partitions.iter().any(|partition| partition.is_on(broker))
}

/// Whether a broker is from before all that stay. A client that knows only brokers which have gone may give up.
fn is_all_that_clients_know(broker: NodeId, layout: &Layout, observed: &Observed) -> bool {
    let is_new = |node: &NodeId| observed.volumes.get(node).is_none_or(|volume| volume.is_new);
    observed.is_ready(broker) && !is_new(&broker) && layout.wanted_brokers.iter().all(is_new)
}

/// Decides which leaving brokers have been drained.
pub fn begin(layout: &Layout, observed: &Observed, draft: &mut Draft, plan: &mut Plan) {
    let leaving = layout.brokers().filter(|&it| layout.is_leaving(it) && !layout.ledger.retiring.contains(&it));
    for broker in leaving {
        let name = layout.names.pod(broker);
        let drained = observed.metadata.as_ref().is_ok_and(|metadata| {
            let cordoned = metadata.disks.get(&broker).is_some_and(Disk::is_cordoned);
            let cannot_be = metadata.version < CORDONS_SINCE || !metadata.unfenced.contains(&broker);
            metadata.moves_known && is_empty(broker, metadata) && (cordoned || cannot_be)
        });
        if drained && is_all_that_clients_know(broker, layout, observed) {
            plan.wait(
                REMOVING,
                format!("{name} is empty, and stays some minutes, until idle clients know the new brokers"),
            );
        } else if drained && !layout.is_voter(broker) && !draft.next.controllers.contains(&broker) {
            draft.next.retiring.insert(broker);
            plan.wait(REMOVING, format!("{name} is empty, and is removed next"));
        } else {
            plan.wait(super::moves::DRAINING, format!("{name} leaves once it is cordoned, empty and no voter"));
        }
    }
}

/// Takes each retiring node one step further. Every step looks again whether it still holds nothing.
pub fn finish(layout: &Layout, observed: &Observed, draft: &mut Draft, plan: &mut Plan) {
    for &node in &layout.ledger.retiring {
        let name = layout.names.pod(node);
        plan.wait(REMOVING, format!("Removing {name}"));
        let (Ok(quorum), Ok(metadata)) = (&observed.quorum, &observed.metadata) else { continue };
        if quorum.voters.contains_key(&node) || !is_empty(node, metadata) {
            draft.next.retiring.remove(&node);
            continue;
        }
        if !draft.is_agreed || !quorum.is_committed() || !metadata.moves_known || plan.touches(node) {
            continue;
        }
        let is_left = |(_, volume): &(&str, &Volume)| {
            let is_retired = matches!(layout.own_state(volume), Some(State::Retired { .. }));
            !volume.terminating && volume.foreign_owner.is_none() && !is_retired
        };
        match (observed.pods.get(&node).map(|pod| &pod.phase), observed.volumes_of(node).find(is_left)) {
            (Some(Phase::Terminating { .. }), _) => {}
            (Some(_), _) => {
                plan.step(node, Action::DeletePod, REMOVING, format!("Stopping {name}, which holds nothing"))
            }
            (None, _) if metadata.registered.contains_key(&node) => {
                plan.ask(node, Request::UnregisterBroker, REMOVING, format!("Unregistering the broker {node}"));
            }
            (None, Some((volume, claim))) => dispose(node, volume, layout.own_state(claim), layout, plan),
            (None, None) => {
                let next = &mut draft.next;
                next.nodes.remove(&node);
                for nodes in [&mut next.retiring, &mut next.brokers, &mut next.draining] {
                    nodes.remove(&node);
                }
            }
        }
    }
}

/// Keeps or deletes one claim of a node that has left.
fn dispose(node: NodeId, volume: &str, state: Option<&State>, layout: &Layout, plan: &mut Plan) {
    let claim = layout.names.mount(node, volume).claim;
    match state {
        Some(State::Formed { directory_id }) if layout.retains_claims(node) => {
            let action = Action::RecordVolume(State::Retired { directory_id: directory_id.clone() });
            plan.step_on(node, volume, action, REMOVING, format!("Keeping {claim}, as retention says"));
        }
        Some(_) => plan.step_on(node, volume, Action::DeleteVolume, REMOVING, format!("Deleting {claim}")),
        // What it holds was never established, so it is not the operator's to delete.
        None => {
            let name = layout.names.pod(node);
            let message = format!("{name} has left, but {claim} is not known to be its own. Delete or move the claim");
            plan.stall("ForeignVolume", message);
        }
    }
}
