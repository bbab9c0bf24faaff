//! Says what a pod that does not serve is waiting for, and when that needs a person.

use kraftd_api::{Listener, ListenerType};
use kraftd_wire::NodeId;

use super::{Plan, claims};
use crate::model::layout::Layout;
use crate::names::annotation;
use crate::observe::{Metadata, Observed, PATIENCE, Phase, Pod, Sidecar};

/// One kill for memory may be bad luck.
const KILLS_FOR_MEMORY: i32 = 2;

/// Whether the plan already says why some pod stays down.
pub fn has_cause(plan: &Plan) -> bool {
    plan.waits
        .iter()
        .any(|wait| ["MachineDown", "OutOfMemory", "NoStorageClass", "Unschedulable"].contains(&wait.reason))
}

pub fn report(node: NodeId, pod: &Pod, layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let name = layout.names.pod(node);
    let host = pod.host.as_deref().unwrap_or_default();
    let classless = observed.volumes.get(&node).filter(|volume| volume.class_missing);
    let give_up = "delete that node or taint it node.kubernetes.io/out-of-service";
    if let Some(sidecar) = pod.sidecar.as_ref().filter(|_| pod.has_unwell_sidecar()) {
        report_sidecar(&name, sidecar, layout, plan);
    }
    match (&pod.phase, pod.out_of_memory) {
        (Phase::Terminating { overdue: false }, _) if !pod.machine_down => {
            plan.wait("Stopping", format!("Waiting for {name} to stop"));
        }
        // Deleting it by force could leave two processes with one node id.
        (Phase::Terminating { overdue }, _) => plan.wait_or_stall(
            *overdue || pod.is_late,
            "PodStuck",
            format!(
                "{name} does not stop, and may still be running. If the Kubernetes node {host} is off for good, {give_up}"
            ),
        ),
        (Phase::Ended, _) => {}
        _ if pod.machine_down => plan.wait_or_stall(
            pod.is_late,
            "MachineDown",
            format!("The Kubernetes node {host} does not answer. Bring it back; or if it is off for good, {give_up}"),
        ),
        (phase, Some(restarts)) => {
            let message = format!("{name} was killed for lack of memory. Raise {}resources.limits.memory", layout.place(node));
            match phase {
                Phase::Ready if restarts < KILLS_FOR_MEMORY => plan.warnings.push(message),
                Phase::Failing(_) => plan.stall("OutOfMemory", message),
                _ => plan.wait_or_stall(restarts >= KILLS_FOR_MEMORY, "OutOfMemory", message),
            }
        }
        (Phase::Ready, None) => {}
        (Phase::Unscheduled(_), _) if let Some(volume) = classless => {
            let place = if layout.pool(node).is_some() { layout.place(node) } else { String::new() };
            let message = claims::class_advice(volume, &format!("{place}storage.className"));
            plan.wait_or_stall(pod.is_late, "NoStorageClass", message);
        }
        (Phase::Unscheduled(why), _) => {
            let mut message = format!("{name} cannot be scheduled: {}", why.trim_end_matches('.'));
            if pod.is_late && observed.volumes.get(&node).is_some_and(|volume| volume.bound) {
                let way_out = annotation::REPLACE_DISK;
                message += &format!(". If its volume's machine is gone for good, annotate the pod {way_out}=true");
            }
            plan.wait_or_stall(pod.is_late, "Unschedulable", message);
        }
        _ if let Some(why) = &pod.report_lost => {
            let message = format!(
                "The kubelet has cut short what {name} reports of its volume, and the rest cannot be read: {why}. Let \
                 the operator get pods/log and delete the pod, or give the pod fewer containers"
            );
            plan.wait_or_stall(pod.is_late, "ReportCut", message);
        }
        (Phase::Starting, _) if let Some(awaited) = &pod.sidecar => {
            let mut message = format!("{name} waits for its init container {}", awaited.name);
            if pod.is_late {
                message += &format!(". See its Events: kubectl -n {} describe pod {name}", layout.names.namespace);
            }
            plan.wait_or_stall(pod.is_late, if pod.is_late { "PodFailing" } else { "Starting" }, message);
        }
        (Phase::Failing(why), _) => plan.stall("PodFailing", format!("{name} does not start: {why}")),
        (Phase::Starting, _) if pod.is_late => {
            let message = format!(
                "{name} has had no running container for {} minutes. See its Events: kubectl -n {} describe pod {name}",
                PATIENCE.as_mins(),
                layout.names.namespace
            );
            plan.stall("PodFailing", message);
        }
        (Phase::Starting, _) => plan.wait("Starting", format!("Waiting for {name} to be ready")),
        (Phase::Running, _) => {
            plan.wait("Starting", format!("Waiting for {name} to be ready{}", progress(node, observed)));
        }
    }
}

fn report_sidecar(pod: &str, sidecar: &Sidecar, layout: &Layout, plan: &mut Plan) {
    let Sidecar { name, failure, is_late } = sidecar;
    let state = failure.as_ref().map_or("is not ready".to_owned(), |why| format!("fails: {why}"));
    let message = format!(
        "The container {name} of {pod} {state}. The node serves, but not through the bootstrap Services, and rolls \
         wait. See kubectl -n {} logs {pod} -c {name}",
        layout.names.namespace
    );
    plan.wait_or_stall(failure.is_some() || *is_late, "SidecarFailing", message);
}

pub fn await_address(node: NodeId, listener: &Listener, layout: &Layout, observed: &Observed, plan: &mut Plan) {
    await_service(&layout.names.outside_service(Some(node), listener), listener, observed, plan);
}

/// No pod waits for the load balancer that clients begin at, so nothing else would tell that it never came.
pub fn report_bootstraps(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    for listener in layout.spec.listeners.iter().filter(|listener| listener.kind == ListenerType::LoadBalancer) {
        let service = layout.names.outside_service(None, listener);
        if observed.exposures.get(&service).is_some_and(|it| it.is_old && it.load_balancer.is_none()) {
            await_service(&service, listener, observed, plan);
        }
    }
}

fn await_service(service: &str, listener: &Listener, observed: &Observed, plan: &mut Plan) {
    let is_late = observed.exposures.get(service).is_some_and(|exposure| exposure.is_old);
    let advice =
        if is_late { format!(". See its Events, or remove the listener {}", listener.name) } else { String::new() };
    plan.wait_or_stall(is_late, "WaitingForAddress", format!("The Service {service} has no address yet{advice}"));
}

/// How far the cluster has seen a starting node come.
fn progress(node: NodeId, observed: &Observed) -> &'static str {
    let Ok(quorum) = &observed.quorum else { return "" };
    let fenced = |it: &Metadata| it.registered.contains_key(&node) && !it.unfenced.contains(&node);
    match quorum.observers.get(&node).or(quorum.voters.get(&node)) {
        Some(progress) if progress.caught_up && observed.metadata.as_ref().is_ok_and(fenced) => {
            ": it has the metadata, and is registering and recovering its logs"
        }
        Some(progress) if !progress.caught_up => ": it has yet to catch up with the metadata",
        _ => "",
    }
}
