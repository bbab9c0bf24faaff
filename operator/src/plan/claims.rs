//! Keeps the claims' sizes, owners and marks. These steps come last, so that one which is refused holds up no other.

use std::collections::BTreeMap;

use kraftd_api::Fate;
use kraftd_wire::NodeId;

use super::{Action, Plan, growth};
use crate::model::layout::Layout;
use crate::names::first_few;
use crate::observe::{Observed, Volume};
use crate::quantity::{self, bytes};
use crate::volume::DATA;

/// The ways out of a full disk.
pub const MAKE_ROOM: &str = "Raise storage.size, or lower retention.ms or retention.bytes of the largest topics";

pub fn fit(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let is_own = |(_, volume): &(&str, &Volume)| {
        volume.is_formed() && !volume.terminating && volume.foreign_owner.is_none() && !layout.is_stranger(volume)
    };
    let mut larger = BTreeMap::<_, Vec<_>>::new();
    for &node in &layout.nodes {
        for (name, volume) in observed.volumes_of(node).filter(is_own) {
            let claim = layout.names.mount(node, name).claim;
            if let Some(error) = &volume.growth_error {
                plan.warnings.push(format!("{claim} does not grow: {error}"));
            }
            let most = layout.stated_size(node, name).map(|size| bytes(size).max(layout.growth_limit(node)));
            let stays = layout.wants_volume(node, name) && !layout.is_leaving(node);
            if stays && most.is_some_and(|most| most < volume.requested_bytes) {
                larger
                    .entry(if name == DATA { "storage.size" } else { "A size in storage.volumes" })
                    .or_default()
                    .push(claim);
            }
            if !plan.touches_volume(node, name) {
                fit_one(node, name, volume, layout, observed, plan);
            }
        }
    }
    let full = first_few(observed.full_brokers().map(|broker| layout.names.pod(broker)));
    if !full.is_empty() {
        plan.warnings.push(format!("These brokers' disks are full: {full}. {MAKE_ROOM}"));
    }
    warn_of_low_limits(layout, observed, plan);
    for (field, larger) in larger {
        plan.warnings.push(format!(
            "{field} is below the size of {}. Volumes never shrink, but one that replaces them gets the smaller \
             size, and may not hold their records. Raise it again",
            first_few(larger)
        ));
    }
}

/// A `growTo` below the size would look like a guard against a full disk, and be none.
fn warn_of_low_limits(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let mut capped = BTreeMap::<_, Vec<_>>::new();
    for &node in layout.nodes.iter().filter(|&&node| !layout.is_leaving(node)) {
        let Some(limit) = layout.growth_limit(node) else { continue };
        let is_pools = layout.pool(node).is_some_and(|pool| pool.storage.grow_to.is_some());
        let place = if is_pools { layout.place(node) } else { String::new() };
        for (name, _) in observed.volumes_of(node).filter(|(name, _)| layout.wants_volume(node, name)) {
            if layout.stated_size(node, name).and_then(bytes) > Some(limit) {
                capped.entry(place.clone()).or_default().push(layout.names.mount(node, name).claim);
            }
        }
    }
    for (place, claims) in capped {
        plan.warnings.push(format!(
            "{place}storage.growTo is below the size that the spec gives {}, so it grows nothing there. Raise it, or \
             remove it",
            first_few(claims)
        ));
    }
}

fn fit_one(node: NodeId, name: &str, volume: &Volume, layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let claim = layout.names.mount(node, name).claim;
    let owned = layout.volume_fate(node, |retention| retention.when_deleted) == Some(Fate::Delete);
    // What leaves has the size that it had, whatever the rest of the spec says.
    let stays = !layout.is_leaving(node) && layout.wants_volume(node, name);
    let is_stated = stays || name == DATA && layout.has_stated_pool(node);
    let stated = layout.stated_size(node, name).filter(|size| is_stated && volume.requested_bytes < bytes(size));
    let mut step = |action, reason, why| plan.step_on(node, name, action, reason, why);
    if volume.unmarked {
        step(Action::MarkVolume, "Recording", format!("Labelling {claim}"));
    } else if volume.owned != owned {
        let why = format!("{claim} {} the KafkaCluster", if owned { "goes with" } else { "outlives" });
        step(Action::OwnVolume(owned), "Retention", why);
    } else if let Some(size) = stated.filter(|_| volume.bound) {
        step(Action::GrowVolume(size.to_owned()), "GrowingVolume", format!("Growing {claim} to {size}"));
    } else if let Some(size) = growth::next_size(node, name, layout, observed).map(quantity::of_bytes) {
        let why = format!("Growing {claim} to {size}, before it fills");
        step(Action::GrowVolume(size), "GrowingVolume", why);
    }
}

/// Whether a claim has no disk yet, and another size or class than a new one would get.
pub fn is_misfit(node: NodeId, name: &str, volume: &Volume, layout: &Layout) -> bool {
    let other_class = match (layout.volume_class(node, name), volume.class.as_deref()) {
        (Some(wanted), class) => class != Some(wanted),
        // Any class may be Kubernetes' default, but not one that does not exist.
        (None, class) => class.is_some_and(|class| class.is_empty() || volume.class_missing),
    };
    !volume.bound && (other_class || volume.requested_bytes != bytes(&layout.volume_size(node, name)))
}

/// What to do about a claim whose class is missing. `field` is where the spec names one.
pub fn class_advice(volume: &Volume, field: &str) -> String {
    match &volume.class {
        Some(class) => format!("There is no StorageClass {class}. Create it, or correct {field}"),
        None => format!("Kubernetes has no default StorageClass. Mark one, or set {field}"),
    }
}
