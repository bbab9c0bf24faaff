//! Gives up the volumes of a pod or a claim that a person has annotated, once the other nodes have all that they hold.

use kraftd_wire::NodeId;

use super::safety::{self, Blocker, is_live, majority};
use super::{Action, Plan};
use crate::model::layout::Layout;
use crate::names::{annotation, first_few};
use crate::observe::{Observed, Partition, Phase, Pod, Volume};
use crate::volume::{DATA, State};

const REPLACING: &str = "ReplacingDisk";

/// The volumes that one node is to give up.
struct Asked<'a> {
    node: NodeId,
    pod: &'a Pod,
    /// The first volume is last, since its claim is what the node is found by.
    volumes: Vec<(&'a str, &'a Volume)>,
}

impl<'a> Asked<'a> {
    fn of(node: NodeId, pod: &'a Pod, observed: &'a Observed) -> Option<Self> {
        let is_asked = |(_, volume): &(&str, &Volume)| {
            let is_in_use = volume.foreign_owner.is_none() && !matches!(volume.state(), Some(State::Retired { .. }));
            is_in_use && (pod.new_disk_asked || volume.replacement_asked)
        };
        // A claim that the pod does not mount is gone at once, and the one that takes its place holds nothing.
        let is_new = |(name, volume): &(&str, &Volume)| *name != DATA && !volume.bound && !volume.replacement_asked;
        let volumes = Vec::from_iter(observed.volumes_of(node).filter(is_asked).filter(|it| !is_new(it)));
        (!volumes.is_empty()).then_some(Self { node, pod, volumes })
    }

    fn has_begun(&self) -> bool {
        self.volumes.iter().any(|(_, volume)| volume.terminating)
    }

    fn remaining(&self) -> impl Iterator<Item = &'a str> {
        self.volumes.iter().filter(|(_, volume)| !volume.terminating).map(|(name, _)| *name)
    }
}

/// One node at a time: each is safe to give up only while the others stay.
pub fn replace(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let pods = observed.pods.iter().filter(|(node, _)| layout.nodes.contains(node));
    let mut all = Vec::from_iter(pods.filter_map(|(&node, pod)| Asked::of(node, pod, observed)));
    all.sort_by_key(|asked| (!asked.has_begun(), asked.pod.phase == Phase::Ready));
    for asked in all {
        let Asked { node, pod, .. } = asked;
        let name = layout.names.pod(node);
        let claims = first_few(asked.volumes.iter().map(|(volume, _)| layout.names.mount(node, volume).claim));
        let is_done = asked.remaining().next().is_none();
        if plan.touches(node) || matches!(pod.phase, Phase::Terminating { .. }) && is_done {
            continue;
        }
        let mut others = layout.nodes.iter().filter(|&&other| other != node && !asked.has_begun());
        if let Some(&other) = others.find(|&&other| is_on_its_way(other, observed)) {
            plan.wait(REPLACING, format!("{claims} is replaced once {} is in sync", layout.names.pod(other)));
            continue;
        }
        match check(&asked, layout, observed) {
            Err(why) => {
                let message = format!("{claims} is kept although {name} asks for a new disk: {why}");
                plan.stall("DiskNeeded", format!("{message}. To call it off, remove {}", annotation::REPLACE_DISK));
            }
            Ok(()) if is_done => {
                return plan.step(
                    node,
                    Action::DeletePod,
                    REPLACING,
                    format!("Stopping {name}, so that {claims} can go"),
                );
            }
            Ok(()) => {
                for volume in asked.remaining() {
                    let why = format!("Deleting {}, as {name} asks", layout.names.mount(node, volume).claim);
                    plan.step_on(node, volume, Action::DeleteVolume, REPLACING, why);
                }
                return;
            }
        }
    }
}

/// Whether a node is being rebuilt, or is otherwise about to be in sync. One that is down for good is not waited for.
fn is_on_its_way(node: NodeId, observed: &Observed) -> bool {
    let has_disk = observed.keeps_volume(node) && observed.directory_id(node).is_some();
    let is_asked = |pod: &Pod| Asked::of(node, pod, observed).is_some();
    let is_on_its_way = match observed.pods.get(&node) {
        None => true,
        // It stays behind until its own volume has been replaced.
        Some(_) if has_disk && observed.has_offline_directory(node) => {
            observed.further_of(node).any(|(_, volume)| volume.state() == Some(&State::Granted))
        }
        Some(pod) if pod.is_late || pod.long_ready || pod.machine_down => !has_disk && is_asked(pod),
        Some(_) if !has_disk => true,
        Some(pod) => match (&pod.phase, safety::in_sync(node, observed)) {
            // Its leader may be the very node that waits for a disk.
            (Phase::Ready, Err(Blocker::LaggingReplica(_, name))) => {
                observed.partitions().any(|it| it.name == name && !it.is_offline())
            }
            (Phase::Ready, in_sync) => in_sync.is_err(),
            (Phase::Starting | Phase::Running, _) => !is_asked(pod),
            _ => false,
        },
    };
    observed.quorum.is_ok() && is_on_its_way
}

fn check(asked: &Asked, layout: &Layout, observed: &Observed) -> Result<(), String> {
    let Asked { node, pod, .. } = *asked;
    let is_offline = |volume: &str| observed.is_offline(node, &layout.names.mount(node, volume).directory());
    let are_offline = asked.volumes.iter().all(|(volume, _)| is_offline(volume));
    let quorum = observed.quorum.as_ref().map_err(Clone::clone)?;
    let stays = |other: NodeId| other != node && observed.keeps_volume(other);
    let others = quorum.voters.iter().filter(|(voter, it)| stays(**voter) && is_live(**voter, it, observed));
    if quorum.voters.contains_key(&node) && others.count() < majority(quorum.voters.len()) {
        return Err("the other voters are no live majority".to_owned());
    }
    // Consent on the first volume's claim holds for all that its pod gives up.
    let accepts = |volume: &str| observed.volume(node, volume).is_some_and(|it| it.data_loss_accepted);
    let is_accepted = pod.new_disk_asked && accepts(DATA) || asked.volumes.iter().all(|(volume, _)| accepts(volume));
    if layout.names.is_broker(node) && !is_accepted {
        let metadata = observed.metadata.as_ref().map_err(Clone::clone)?;
        let has_other_copy = |it: &Partition| {
            // The partitions were read before the directories, and may not show the failure yet.
            let is_online = metadata.disks.get(&node).is_some_and(|disk| disk.size(&it.name).is_some());
            let is_on_another_volume = are_offline && is_online;
            is_on_another_volume
                || it.leader.is_some() && it.isr.iter().any(|&other| stays(other) && observed.is_ready(other))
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
    if are_offline {
        return safety::can_be_spared(node, observed).map_err(|blocker| blocker.to_string());
    }
    // A pod that serves is stopped on a roll's terms.
    let mut others = layout.nodes.iter().filter(|&&other| other != node && pod.phase == Phase::Ready);
    others.try_for_each(|&other| safety::in_sync(other, observed)).map_err(|blocker| blocker.to_string())
}
