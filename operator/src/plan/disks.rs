//! Gives up the volume of a pod that a person has annotated, once the other nodes have all that it holds.

use kraftd_wire::NodeId;

use super::safety::{self, Blocker, is_live, majority};
use super::{Action, Plan};
use crate::model::layout::Layout;
use crate::names::{Pool, annotation, first_few};
use crate::observe::{Observed, Partition, Phase, Pod, Volume};

const REPLACING: &str = "ReplacingDisk";

/// One disk at a time: each is safe to give up only while the others stay.
pub fn replace(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let asked = observed.pods.iter().filter(|(node, pod)| pod.new_disk_asked && layout.nodes.contains(node));
    let mut asked: Vec<_> = asked.filter_map(|(&node, pod)| Some((node, pod, observed.volumes.get(&node)?))).collect();
    asked.sort_by_key(|(_, pod, volume)| (!volume.terminating, pod.phase == Phase::Ready));
    for (node, pod, volume) in asked {
        let name = layout.names.pod(node);
        let claim = layout.names.claim(node);
        let stopping = matches!(pod.phase, Phase::Terminating { .. });
        if plan.touches(node) || volume.foreign_owner.is_some() || stopping && volume.terminating {
            continue;
        }
        let mut others = layout.nodes.iter().filter(|&&other| other != node && !volume.terminating);
        if let Some(&other) = others.find(|&&other| is_on_its_way(other, observed)) {
            plan.wait(REPLACING, format!("{claim} is replaced once {} is in sync", layout.names.pod(other)));
            continue;
        }
        match check(node, pod, volume, layout, observed) {
            Err(why) => {
                let message = format!("{claim} is kept although {name} asks for a new disk: {why}");
                plan.stall("DiskNeeded", format!("{message}. To call it off, remove {}", annotation::REPLACE_DISK));
            }
            Ok(()) if volume.terminating => {
                return plan.step(
                    node,
                    Action::DeletePod,
                    REPLACING,
                    format!("Stopping {name}, so that {claim} can go"),
                );
            }
            Ok(()) => {
                return plan.step(node, Action::DeleteVolume, REPLACING, format!("Deleting {claim}, as {name} asks"));
            }
        }
    }
}

/// Whether a node is being rebuilt, or is otherwise about to be in sync. One that is down for good is not waited for.
fn is_on_its_way(node: NodeId, observed: &Observed) -> bool {
    let has_disk = observed.keeps_volume(node) && observed.directory_id(node).is_some();
    let is_on_its_way = match observed.pods.get(&node) {
        None => true,
        Some(pod) if pod.is_late || pod.long_ready || pod.machine_down => !has_disk && pod.new_disk_asked,
        Some(_) if !has_disk => true,
        Some(pod) => match (&pod.phase, safety::in_sync(node, observed)) {
            // Its leader may be the very node that waits for a disk.
            (Phase::Ready, Err(Blocker::LaggingReplica(_, name))) => {
                observed.partitions().any(|it| it.name == name && !it.is_offline())
            }
            (Phase::Ready, in_sync) => in_sync.is_err(),
            (Phase::Starting | Phase::Running, _) => !pod.new_disk_asked,
            _ => false,
        },
    };
    observed.quorum.is_ok() && is_on_its_way
}

fn check(node: NodeId, pod: &Pod, volume: &Volume, layout: &Layout, observed: &Observed) -> Result<(), String> {
    let quorum = observed.quorum.as_ref().map_err(Clone::clone)?;
    let stays = |other: NodeId| other != node && observed.keeps_volume(other);
    let others = quorum.voters.iter().filter(|(voter, it)| stays(**voter) && is_live(**voter, it, observed));
    if quorum.voters.contains_key(&node) && others.count() < majority(quorum.voters.len()) {
        return Err("the other voters are no live majority".to_owned());
    }
    if Pool::of(node) == Pool::Broker && !volume.data_loss_accepted {
        let metadata = observed.metadata.as_ref().map_err(Clone::clone)?;
        let has_other_copy = |it: &Partition| {
            it.leader.is_some() && it.isr.iter().any(|&other| stays(other) && observed.is_ready(other))
        };
        let at_stake: Vec<_> = metadata.partitions.iter().filter(|it| it.is_on(node) && !has_other_copy(it)).collect();
        if !at_stake.is_empty() {
            return Err(format!(
                "no other broker has an in-sync copy of {}. To give up those records, annotate the claim {}=true",
                first_few(at_stake.iter().map(|partition| &partition.name)),
                annotation::ACCEPT_DATA_LOSS
            ));
        }
    }
    // A pod that serves is stopped on a roll's terms.
    let mut others = layout.nodes.iter().filter(|&&other| other != node && pod.phase == Phase::Ready);
    others.try_for_each(|&other| safety::in_sync(other, observed)).map_err(|blocker| blocker.to_string())
}
