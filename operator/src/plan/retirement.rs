//! Removes the nodes that hold nothing any more: stops them, unregisters them, and deals with their claims.

use kraftd_api::Fate;
use kraftd_wire::NodeId;

use super::draft::Draft;
use super::{Action, Plan, Request};
use crate::model::layout::Layout;
use crate::observe::{Metadata, Observed, Phase};
use crate::settings::CORDONS_SINCE;
use crate::volume::State;

const REMOVING: &str = "RemovingNode";

fn is_empty(broker: NodeId, metadata: &Metadata) -> bool {
    !metadata.partitions.iter().any(|partition| partition.is_on(broker))
}

/// Decides which leaving brokers have been drained.
pub fn begin(layout: &Layout, observed: &Observed, draft: &mut Draft, plan: &mut Plan) {
    let leaving = layout.brokers().filter(|&it| layout.is_leaving(it) && !layout.ledger.retiring.contains(&it));
    for broker in leaving {
        let name = layout.names.pod(broker);
        let drained = observed.metadata.as_ref().is_ok_and(|metadata| {
            let cordoned = metadata.disks.get(&broker).is_some_and(|disk| disk.cordoned);
            let cannot_be = metadata.version < CORDONS_SINCE || !metadata.unfenced.contains(&broker);
            metadata.moves_known && is_empty(broker, metadata) && (cordoned || cannot_be)
        });
        if drained && !layout.is_voter(broker) && !draft.next.controllers.contains(&broker) {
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
        let claim = layout.names.claim(node);
        plan.wait(REMOVING, format!("Removing {name}"));
        let (Ok(quorum), Ok(metadata)) = (&observed.quorum, &observed.metadata) else { continue };
        if quorum.voters.contains_key(&node) || !is_empty(node, metadata) {
            draft.next.retiring.remove(&node);
            continue;
        }
        if !draft.is_agreed || !quorum.is_committed() || !metadata.moves_known || plan.touches(node) {
            continue;
        }
        let volume = observed.volumes.get(&node).filter(|volume| !volume.terminating && volume.foreign_owner.is_none());
        let own =
            volume.and_then(|it| it.record.as_ref()).filter(|it| it.founding.cluster_id == layout.founding.cluster_id);
        let retains = layout.volume_fate(node, |retention| retention.when_scaled) == Some(Fate::Retain);
        match (observed.pods.get(&node).map(|pod| &pod.phase), own.map(|record| &record.state)) {
            (Some(Phase::Terminating { .. }), _) => {}
            (Some(_), _) => {
                plan.step(node, Action::DeletePod, REMOVING, format!("Stopping {name}, which holds nothing"))
            }
            (None, _) if metadata.registered.contains_key(&node) => {
                plan.ask(node, Request::UnregisterBroker, REMOVING, format!("Unregistering the broker {node}"));
            }
            (None, Some(State::Formed { directory_id })) if retains => {
                let state = State::Retired { directory_id: directory_id.clone() };
                plan.step(node, Action::RecordVolume(state), REMOVING, format!("Keeping {claim}, as retention says"));
            }
            (None, Some(State::Formed { .. } | State::Granted | State::Empty { .. })) => {
                plan.step(node, Action::DeleteVolume, REMOVING, format!("Deleting {claim}"));
            }
            // What it holds was never established, so it is not the operator's to delete.
            (None, None) if volume.is_some() => {
                let message =
                    format!("{name} has left, but {claim} is not known to be its own. Delete or move the claim");
                plan.stall("ForeignVolume", message);
            }
            (None, None | Some(State::Retired { .. })) => {
                let next = &mut draft.next;
                for nodes in [&mut next.retiring, &mut next.brokers, &mut next.draining] {
                    nodes.remove(&node);
                }
            }
        }
    }
}
