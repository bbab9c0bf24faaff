//! What a person is told about keeping a disk whose claim was deleted.
//!
//! The operator cannot bind such a disk again: that takes the right to edit every PersistentVolume of every namespace.

use crate::names::{Names, first_few};
use crate::note::Note;
use crate::observe::{Observed, Phase, Pod};

/// With its name left in the claimRef, no other claim can take the volume meanwhile.
const BIND: &str = "remove the uid from the volume's claimRef, create a claim of the old name with that volumeName";

/// The sentence that comes before any offer to give up what a volume held.
pub fn way_back() -> String {
    format!(
        "A PersistentVolume that was retained still has its data: set stopped: true, delete any empty claim in its \
         place, {BIND}, and set stopped: false"
    )
}

/// One stall for all the claims that are being deleted, and that only their pods keep.
pub fn being_deleted(names: &Names, observed: &Observed) -> Note {
    let stays = |pod: &Pod| pod.host.is_some() && !matches!(pod.phase, Phase::Terminating { .. });
    let kept = observed.pods.iter().filter(|(_, pod)| stays(pod));
    let doomed = kept.flat_map(|(&node, _)| observed.doomed(node).map(move |volume| names.mount(node, volume).claim));
    let message = format!(
        "These claims are being deleted, and last only as long as their pods: {}. To keep the data, take one node at a \
         time: set its PersistentVolume's reclaim policy to Retain, set paused: true, delete the pod, {BIND}, set \
         paused: false, and wait until the node is in sync. Deleting only the pod gives the node an empty disk, \
         whatever the reclaim policy",
        first_few(doomed)
    );
    Note::new("VolumeDeleted", message)
}
