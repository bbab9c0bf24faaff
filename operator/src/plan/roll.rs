//! Restarts the pods that differ from the spec, and stops a cluster.

use kraftd_wire::NodeId;

use super::ailments::await_address;
use super::safety::{self, Blocker};
use super::{Action, Plan, REBALANCING, Request, further, retained, routes, shuffle};
use crate::model::layout::Layout;
use crate::names::{annotation, first_few};
use crate::note::Note;
use crate::observe::{Observed, Phase, Pod};
use crate::volume::Order;

pub const ROLLING: &str = "Rolling";
pub const FORCED: &str = "ForcedRestart";
pub const STOPPING: &str = "Stopping";

/// A pod that differs from the spec.
struct Outdated<'a> {
    node: NodeId,
    pod: &'a Pod,
    /// The pod's name, and what changed.
    subject: String,
}

/// Says whether any pod is still to be restarted.
pub fn roll(layout: &Layout, observed: &Observed, settled: &Result<(), Blocker>, plan: &mut Plan) -> bool {
    let settled = settled.clone().and_then(|()| restore_leaders(layout, observed, plan));
    let (outdated, new_spec_unproven) = outdated(layout, observed, plan);
    let rolling = !outdated.is_empty();
    if observed.refusal.is_none() {
        restart_next(layout, observed, outdated, new_spec_unproven, &settled, plan);
    }
    rolling || observed.refusal.is_some()
}

/// Gives a broker that is back in its ISRs the partitions that it is to lead. Kafka would take minutes to.
fn restore_leaders(layout: &Layout, observed: &Observed, plan: &mut Plan) -> Result<(), Blocker> {
    let by_hand =
        layout.config.get("auto.leader.rebalance.enable").is_some_and(|it| it.trim().eq_ignore_ascii_case("false"));
    let displaced = super::moves::displaced_leaders(observed);
    let Some(&(broker, _)) = displaced.first().filter(|_| !by_hand && !layout.spec.paused) else { return Ok(()) };
    let reason = if layout.ledger.spreads_partitions(&layout.spec.rebalance) { REBALANCING } else { "ElectingLeaders" };
    let partitions: Vec<_> = displaced.into_iter().map(|(_, partition)| partition).collect();
    let why = format!("Giving {} back to their preferred leaders", first_few(&partitions));
    plan.ask(broker, Request::ElectPreferred(partitions), reason, why);
    Err(Blocker::NotLeading(broker))
}

/// The pods that differ from the spec, and whether one that does not has yet to run. Forced restarts are planned.
fn outdated<'a>(layout: &Layout, observed: &'a Observed, plan: &mut Plan) -> (Vec<Outdated<'a>>, bool) {
    let mut outdated = Vec::new();
    let mut new_spec_unproven = false;
    for &node in &layout.nodes {
        let Some(pod) = observed.pods.get(&node) else { continue };
        let name = layout.names.pod(node);
        let mut changes = pod.revision.changes(layout, node);
        let others = [
            (has_moved(node, pod, layout, observed), "address"),
            (pod.certificates_outdated, "certificates"),
            (pod.growth_awaits_restart, "volume size"),
            (further::await_restart(node, layout, observed), "volumes"),
            (pod.phase == Phase::Ready && shuffle::is_drained(node, layout, observed), "volumes"),
        ];
        changes.extend(others.into_iter().filter(|(has_changed, _)| *has_changed).map(|(_, part)| part.to_owned()));
        if matches!(pod.phase, Phase::Terminating { .. }) || plan.touches(node) {
            continue;
        } else if pod.restart_forced {
            plan.step(node, Action::DeletePod, FORCED, format!("Restarting {name}, as its annotation demands"));
        } else if changes.is_empty() {
            new_spec_unproven |= !matches!(pod.phase, Phase::Running | Phase::Ready);
        } else if layout.wishes(node).is_some_and(|wishes| wishes.hold) {
            plan.warnings.push(format!("{name} is held, and keeps its old {}", first_few(changes)));
        } else if layout.is_leaving(node) && pod.phase == Phase::Ready && !observed.has_offline_directory(node) {
            continue;
        } else if observed.keeps_volume(node) {
            let subject = format!("{name} ({} changed)", first_few(changes));
            outdated.push(Outdated { node, pod, subject });
        }
    }
    (outdated, new_spec_unproven)
}

fn restart_next(
    layout: &Layout,
    observed: &Observed,
    mut outdated: Vec<Outdated>,
    new_spec_unproven: bool,
    settled: &Result<(), Blocker>,
    plan: &mut Plan,
) {
    // A pod with no process has nothing to lose, and the new spec may be its cure.
    let is_dead = |pod: &Pod| !matches!(pod.phase, Phase::Running | Phase::Ready);
    for dead in outdated.extract_if(.., |it| is_dead(it.pod)) {
        plan.step(dead.node, Action::DeletePod, ROLLING, format!("Replacing {}, which is not running", dead.subject));
    }
    let behind = || outdated.iter().filter_map(|it| Some((it, lack(it, observed)?)));
    if let Some((it, lack)) = behind().find(|(it, _)| may_go_out_of_turn(it.node, layout, observed, plan)) {
        let message = format!("Restarting {}, which cannot catch up until it has {lack}", it.subject);
        return plan.step(it.node, Action::DeletePod, ROLLING, message);
    }
    let lacks_volume = |node: NodeId| observed.has_offline_directory(node);
    if layout.brokers().filter(|&broker| lacks_volume(broker)).count() > 1
        && let Some((it, _)) = behind().find(|(it, _)| lacks_volume(it.node))
        && behind().all(|(it, _)| matches!(safety::may_stop(it.node, observed), Err(Blocker::MinIsr(_))))
        && layout.nodes.iter().all(|&node| observed.is_ready(node))
    {
        let message = format!(
            "Several brokers run without a volume, and restarting {} would stop some writes for a moment. To accept \
             that: `kubectl -n {} annotate pod {} {}=true`",
            it.subject,
            layout.names.namespace,
            layout.names.pod(it.node),
            annotation::FORCE_RESTART
        );
        return plan.stall(further::FAILED, message);
    }
    // Unready pods go first. The quorum's leader goes last, so that the roll costs one election.
    let leader = observed.quorum.as_ref().map(|quorum| quorum.leader).ok();
    let turn = |it: &&Outdated| {
        (it.pod.phase == Phase::Ready, !it.pod.has_unwell_sidecar(), Some(it.node) == leader, !layout.is_voter(it.node))
    };
    let Some(next) = outdated.iter().min_by_key(turn) else { return };

    // A broker that is restarted before its new address exists would stay down.
    if let (Phase::Ready, Err(listener)) = (&next.pod.phase, layout.advertised(next.node, observed)) {
        return await_address(next.node, listener, layout, observed, plan);
    }

    if next.pod.phase == Phase::Ready && routes::would_strand_clients(next.node, next.pod, layout, observed) {
        return;
    }
    // The new spec may be what breaks the sidecar, and with every pod unready no client could bootstrap.
    if layout.has_unwell_sidecar && next.pod.phase == Phase::Ready && !next.pod.has_unwell_sidecar() {
        return;
    }

    let stopping = |node: &NodeId| {
        plan.touches(*node) || observed.pods.get(node).is_none_or(|pod| matches!(pod.phase, Phase::Terminating { .. }))
    };
    let (action, verdict) = match (&next.pod.phase, layout.nodes.iter().copied().find(stopping)) {
        (_, Some(other)) => (Action::EvictPod, Err(Blocker::Down(other))),
        // The budget takes it for down already, and would never let one of several such pods go.
        (Phase::Ready, None) if next.pod.has_unwell_sidecar() => (Action::DeletePod, settled.clone()),
        (Phase::Ready, None) => (Action::EvictPod, settled.clone()),
        (_, None) if new_spec_unproven => (Action::DeletePod, settled.clone()),
        // With no quorum nothing is ready and nothing can be asked, and the new spec may be what repairs that.
        (_, None) => match safety::may_stop(next.node, observed) {
            Err(Blocker::Unknown(_)) => (Action::DeletePod, Ok(())),
            verdict => (Action::DeletePod, verdict),
        },
    };
    match verdict {
        Ok(()) => {
            let message = format!("Restarting {}; {} more to go", next.subject, outdated.len() - 1);
            plan.step(next.node, action, ROLLING, message);
        }
        // The cause says more than that the roll waits for it.
        Err(Blocker::Down(_)) if super::ailments::has_cause(plan) => {}
        Err(blocker) => {
            let mut message = format!("Waiting to restart {}: {blocker}", next.subject);
            if !matches!(blocker, Blocker::Down(_) | Blocker::NotLeading(_) | Blocker::QuorumChanging) {
                message += &format!(". To restart a pod regardless, annotate it {}=true", annotation::FORCE_RESTART);
            }
            plan.waits.insert(0, Note::new(ROLLING, message));
        }
    }
}

/// What a broker that is out of its ISRs can get only by its restart.
fn lack(it: &Outdated, observed: &Observed) -> Option<&'static str> {
    let lacks_room = it.pod.growth_awaits_restart && observed.full_brokers().any(|broker| broker == it.node);
    let lack = if observed.has_offline_directory(it.node) { Some("its volumes") } else { lacks_room.then_some("room") };
    lack.filter(|_| matches!(safety::in_sync(it.node, observed), Err(Blocker::LaggingReplica(..))))
}

/// Such a broker holds up the roll and closes the budget, and that would last for ever. So it is enough that every
/// other node is up, and that the cluster can spare it.
fn may_go_out_of_turn(node: NodeId, layout: &Layout, observed: &Observed, plan: &Plan) -> bool {
    layout.nodes.iter().all(|&node| observed.is_ready(node) && !plan.touches(node))
        && !plan.steps.iter().any(|step| step.action.closes_budget())
        && safety::may_stop(node, observed).is_ok()
}

/// Whether a pod was told to advertise something else than it should now.
fn has_moved(node: NodeId, pod: &Pod, layout: &Layout, observed: &Observed) -> bool {
    let Some(Order::Serve { advertised, .. }) = &pod.order else { return false };
    match (advertised, layout.advertises_elsewhere(node)) {
        (Some(given), true) => layout.advertised(node, observed).is_ok_and(|wanted| wanted != *given),
        (given, elsewhere) => given.is_some() != elsewhere,
    }
}

/// Brokers go before voters, which they need for a controlled shutdown.
pub fn stop(observed: &Observed, plan: &mut Plan) {
    let names = &observed.names;
    let brokers_remain = observed.pods.values().any(|pod| !pod.voter);
    for (&node, pod) in &observed.pods {
        let name = names.pod(node);
        if matches!(pod.phase, Phase::Terminating { .. }) {
            plan.wait(STOPPING, format!("Waiting for {name} to stop"));
        } else if pod.host.is_some() && observed.loses_volume(node) {
            let note = retained::being_deleted(names, observed);
            plan.stall(note.reason, note.message);
        } else if !(pod.voter && brokers_remain) {
            plan.step(node, Action::DeletePod, STOPPING, format!("Stopping {name}"));
        }
    }
}
