//! Keeps the claims' sizes, owners and marks. These steps come last, so that one which is refused holds up no other.

use kraftd_api::Fate;
use kraftd_wire::NodeId;

use super::{Action, Plan};
use crate::model::layout::Layout;
use crate::names::{Pool, first_few};
use crate::observe::{Observed, Volume};
use crate::quantity::bytes;

/// The ways out of a full disk.
pub const MAKE_ROOM: &str = "Raise storage.size, or lower retention.ms or retention.bytes of the largest topics";

pub fn fit(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let is_own = |volume: &&Volume| {
        volume.is_formed() && !volume.terminating && volume.foreign_owner.is_none() && !layout.is_stranger(volume)
    };
    let mut larger = Vec::new();
    for &node in &layout.nodes {
        let Some(volume) = observed.volumes.get(&node).filter(is_own) else { continue };
        let claim = layout.names.claim(node);
        if let Some(error) = &volume.growth_error {
            plan.warnings.push(format!("{claim} does not grow: {error}"));
        }
        if stated_size(layout, node).is_some_and(|size| bytes(size) < volume.requested_bytes) {
            larger.push(claim.clone());
        }
        let owned = layout.volume_fate(node, |retention| retention.when_deleted) == Some(Fate::Delete);
        let size = layout.volume_size(node);
        if plan.touches(node) {
            continue;
        } else if volume.unmarked {
            plan.step(node, Action::MarkVolume, "Recording", format!("Labelling {claim}"));
        } else if volume.owned != owned {
            let why = format!("{claim} {} the KafkaCluster", if owned { "goes with" } else { "outlives" });
            plan.step(node, Action::OwnVolume(owned), "Retention", why);
        } else if volume.bound && volume.requested_bytes < bytes(size) {
            plan.step(node, Action::GrowVolume, "GrowingVolume", format!("Growing {claim} to {size}"));
        }
    }
    let full = first_few(observed.full_brokers().map(|broker| layout.names.pod(broker)));
    if !full.is_empty() {
        plan.warnings.push(format!("These brokers' disks are full: {full}. {MAKE_ROOM}"));
    }
    if !larger.is_empty() {
        plan.warnings.push(format!(
            "storage.size is below the size of {}. Volumes never shrink, but one that replaces them gets the smaller \
             size, and may not hold their records. Raise it again",
            first_few(larger)
        ));
    }
}

fn stated_size(layout: &Layout, node: NodeId) -> Option<&str> {
    match Pool::of(node) {
        Pool::Broker => Some(layout.volume_size(node)),
        Pool::Controller => layout.spec.controllers.storage.size.as_deref(),
    }
}
