//! Founds a cluster from a backup.
//!
//! First a pod finds the restore point, and all learn their racks. That is recorded on every claim, and only then does
//! each node fill its volumes. No claim counts as formed until all are full, so until then an edit can start over. From
//! then on the cluster is like any other, and a lost volume comes back from its peers.

use kraftd_wire::NodeId;

use super::identity::Stage;
use super::{Action, Plan};
use crate::model::layout::Layout;
use crate::names::first_few;
use crate::observe::{Observed, Phase, Pod, Volume};
use crate::settings::{HELD_RETENTION_TOPIC, LOCAL_RETENTION, SHUFFLE_RATE, SKIP_TIERED, THROTTLED_RATES};
use crate::volume::{Cut, DATA, Finding, Founding, Order, Restoration, State};

pub const RESTORING: &str = "Restoring";

/// Whether the claims were made for another restore than the spec's, or for none. `fresh` is the spec's founding.
pub fn is_superseded(founding: &Founding, fresh: &Founding, observed: &Observed) -> bool {
    let mut asked = founding.clone();
    asked.restore.iter_mut().for_each(|restore| restore.cut = None);
    let is_unused = |volume: &Volume| {
        let is_own = volume.record.as_ref().is_some_and(|it| it.founding.cluster_id == founding.cluster_id);
        is_own && volume.state() == Some(&State::Granted)
    };
    (founding.restore.is_some() || fresh.restore.is_some())
        && asked != *fresh
        && observed.volumes.values().chain(observed.further.values().flat_map(|it| it.values())).all(is_unused)
}

/// Deletes the pods and the claims of a founding from which no node has served.
pub fn discard(observed: &Observed, plan: &mut Plan) {
    let why = || "Starting over: the spec changed before the restore had ended".to_owned();
    plan.steps.clear();
    plan.wait(RESTORING, why());
    for (&node, _) in observed.pods.iter().filter(|(_, pod)| !matches!(pod.phase, Phase::Terminating { .. })) {
        plan.step(node, Action::DeletePod, "Discarding", why());
    }
    // The first volumes go last, since they say which founding this is.
    let has_further = observed.further.values().any(|volumes| !volumes.is_empty());
    for &node in observed.roster.keys() {
        let is_due = |(name, volume): &(&str, &Volume)| {
            !volume.terminating && volume.foreign_owner.is_none() && (*name != DATA || !has_further)
        };
        for (name, _) in observed.volumes_of(node).filter(is_due) {
            plan.step_on(node, name, Action::DeleteVolume, "Discarding", why());
        }
    }
}

/// A backup has the settings that the operator had given its source unasked. On record, they go unless they are needed.
pub fn inherit_settings(layout: &mut Layout) {
    if layout.founding.restore.is_some() && layout.ledger.serial == 0 {
        let keys = [LOCAL_RETENTION, SKIP_TIERED, SHUFFLE_RATE].into_iter().chain(THROTTLED_RATES);
        layout.ledger.settings.extend(keys.map(str::to_owned));
    }
}

/// Settles what all nodes are to restore, as soon as that is known, and records it.
pub fn agree(layout: &mut Layout, observed: &Observed, plan: &mut Plan) {
    let records = || observed.volumes.values().filter_map(|volume| volume.record.as_ref());
    let mut own = records().filter(|record| record.founding.cluster_id == layout.founding.cluster_id);
    let recorded = own.find_map(|record| record.founding.restore.as_ref()?.cut.clone());
    let cut = recorded.or_else(|| propose(layout, observed));
    layout.founding.restore.iter_mut().for_each(|restore| restore.cut.clone_from(&cut));
    let Some(cut) = cut else { return };
    for (&node, volume) in observed.volumes.iter().filter(|(_, it)| it.state() == Some(&State::Granted)) {
        if layout.own_state(volume).is_some() && !has_founding(volume, layout) {
            let why = format!("{} is to be restored as of {}", layout.names.claim(node), cut.time);
            plan.step(node, Action::RecordVolume(State::Granted), RESTORING, why);
        }
    }
}

fn has_founding(volume: &Volume, layout: &Layout) -> bool {
    volume.record.as_ref().is_some_and(|record| record.founding == layout.founding)
}

/// Whether every claim has what the layout says, so that a pod may act on it.
pub fn is_agreed(layout: &Layout, observed: &Observed) -> bool {
    layout.nodes.iter().all(|node| observed.volumes.get(node).is_some_and(|volume| has_founding(volume, layout)))
}

fn propose(layout: &Layout, observed: &Observed) -> Option<Cut> {
    let asked = Order::Restore { founding: layout.founding.clone() };
    let mut pods = observed.pods.values().filter(|pod| pod.order.as_ref() == Some(&asked));
    let time = pods.find_map(|pod| pod.further.point.clone())?;
    let entry = |broker: NodeId| match layout.rack_key(broker) {
        Some(_) => Some(format!("{broker}:{}", observed.pods.get(&broker)?.host_rack.as_ref()?.as_ref().ok()?)),
        None => Some(broker.to_string()),
    };
    let brokers: Option<Vec<_>> = layout.brokers().map(entry).collect();
    Some(Cut { time, brokers: brokers?.join(",") })
}

/// Whether every node has reported its volumes full.
pub fn is_complete(layout: &Layout, observed: &Observed) -> bool {
    let is_full = |node: &NodeId| match observed.pods.get(node).and_then(|pod| pod.finding.as_ref()) {
        Some(Finding::Formatted { stamp, .. }) => stamp.cluster_id == layout.founding.cluster_id,
        _ => false,
    };
    layout.nodes.iter().all(is_full)
}

/// Tells what a pod with the order to restore is at. False if that is nothing that other pods are not.
pub fn report_pod(node: NodeId, pod: &Pod, restore: &Restoration, observed: &Observed, plan: &mut Plan) -> bool {
    let name = observed.names.pod(node);
    let url = &restore.store.url;
    match (&pod.phase, observed.stores.restoring.get(&node), &pod.host_rack) {
        _ if pod.machine_down || pod.out_of_memory.is_some() || pod.sidecar.is_some() => return false,
        (Phase::Failing(why), ..) => {
            let message = format!(
                "Nothing serves, since a node cannot restore {url}: {}. It tries again, and an edit of restore or \
                 storage starts over",
                why.trim_end_matches('.')
            );
            plan.stall("RestoreFailed", message);
        }
        (_, _, Some(Err(error))) => plan.stall("RackUnknown", format!("{name} has no rack: {error}")),
        (Phase::Starting, Some(progress), _) => {
            let message = match &restore.cut {
                Some(cut) => format!("{name} restores {url} as of {}: {progress}", cut.time),
                None => format!("{name} looks for the restore point in {url}"),
            };
            plan.wait(RESTORING, message.trim_end_matches([':', ' ']).to_owned());
        }
        (Phase::Starting, None, _) if !pod.is_late => plan.wait(RESTORING, format!("Waiting for {name} to begin")),
        // It waits for the others, which say why.
        (Phase::Running, ..) => {}
        _ => return false,
    }
    true
}

/// Tells of a `restore` that came too late, and of retention that is still held back.
pub fn report(layout: &Layout, stage: Stage, observed: &Observed, plan: &mut Plan) {
    let done = layout.founding.restore.as_ref();
    if let Some(asked) = layout.spec.restore.as_ref().filter(|_| stage == Stage::Founded)
        && !done.is_some_and(|done| done.store.has_same_url(&asked.store) && done.time == asked.time)
    {
        let message = format!(
            "Nothing was restored from {}, since a cluster is on {} already. Remove restore or put it back as it was, \
             and restore under another name or in another namespace",
            asked.store.url,
            first_few(layout.nodes.iter().map(|&node| layout.names.claim(node)))
        );
        plan.stall("RestoreRefused", message);
    }
    if observed.partitions().any(|partition| &*partition.name.topic == HELD_RETENTION_TOPIC) {
        plan.warnings.push(format!(
            "Restored topics keep all their records, whatever their retention. Once you have seen the data: `kubectl \
             kraftd -n {} backup {} release-retention`",
            layout.names.namespace, layout.names.cluster
        ));
    }
}
