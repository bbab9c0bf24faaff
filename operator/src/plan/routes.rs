//! Says what a Gateway listener's routes wait for, and keeps a roll from moving clients to a route that does not work.

use kraftd_wire::NodeId;

use super::Plan;
use crate::model::layout::Layout;
use crate::model::routes::{Standing, Wanted, address};
use crate::observe::routes::{Answer, Obstacle};
use crate::observe::{Observed, Pod};
use crate::volume::Order;

const WAITING: &str = "WaitingForGateway";

/// Whether the broker's next process would advertise a new address that no gateway serves yet. A gateway's trouble
/// holds up no other restart.
pub fn would_strand_clients(node: NodeId, pod: &Pod, layout: &Layout, observed: &Observed) -> bool {
    let advertised = match &pod.order {
        Some(Order::Serve { advertised: Some(advertised), .. }) => advertised.as_str(),
        _ => "",
    };
    let is_new = |route: &Wanted| {
        let ending = address(Some(node), route.listener).map(|address| format!("://{address}"));
        ending.is_some_and(|ending| !advertised.split(',').any(|entry| entry.ends_with(&ending)))
    };
    layout.routes(observed).iter().any(|route| route.broker == Some(node) && !route.is_accepted() && is_new(route))
}

pub fn report(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let routes = layout.routes(observed);
    let Some(first) = routes.first() else { return };
    if let Some(obstacle) = &observed.routes.obstacle {
        return report_obstacle(obstacle, &first.listener.name, plan);
    }
    // A listener's routes mostly share their trouble, so the gravest speaks for all.
    for of_listener in routes.chunk_by(|one, next| one.listener.name == next.listener.name) {
        if let Some(gravest) = of_listener.iter().min_by_key(|route| ease(route.standing)) {
            report_route(gravest, plan);
        }
    }
}

fn ease(standing: Standing<'_>) -> Option<&Answer> {
    match standing {
        Standing::Written(answer) => Some(answer),
        Standing::Early | Standing::Taken(_) | Standing::Unwritten => None,
    }
}

fn report_obstacle(obstacle: &Obstacle, listener: &str, plan: &mut Plan) {
    match obstacle {
        Obstacle::NotInstalled => {
            let message = format!(
                "The listener {listener} needs TLSRoutes of gateway.networking.k8s.io/v1, which this Kubernetes does \
                 not have. Install the CRDs of Gateway API 1.5 or later, or remove the listener"
            );
            plan.stall("NoGatewayApi", message);
        }
        Obstacle::Forbidden(why) => {
            plan.stall(
                "Refused",
                format!("The listener {listener} needs TLSRoutes. Upgrade the operator's role: {why}"),
            );
        }
        Obstacle::Passing(why) => plan.wait(WAITING, format!("Reading the TLSRoutes: {why}")),
    }
}

fn report_route(route: &Wanted, plan: &mut Plan) {
    let name = &route.name;
    let listener = &route.listener.name;
    match route.standing {
        Standing::Early => {
            plan.wait(WAITING, format!("The listener {listener} gets its routes once the cluster has formed"))
        }
        Standing::Taken(rival) => {
            let message = format!(
                "The TLSRoute {} of another cluster has the host {} on the same gateway. Give the listener {listener} \
                 another advertisedHost, or remove it from that cluster",
                rival.title,
                rival.hosts.join(", ")
            );
            plan.stall("HostTaken", message);
        }
        Standing::Unwritten => plan.wait(WAITING, format!("Writing the TLSRoute {name}")),
        Standing::Written(Answer::Refused { gateway, why }) => {
            let message = format!(
                "The gateway {gateway} refuses the TLSRoute {name}: {why}. It needs a TLS listener in Passthrough mode \
                 that allows this namespace and the host {}. Correct that, or the listener {listener}",
                route.host
            );
            plan.stall("RouteRefused", message);
        }
        Standing::Written(Answer::Silent { gateway, is_late }) => {
            let mut message = format!("The gateway {gateway} has not accepted the TLSRoute {name} yet");
            if *is_late {
                message +=
                    &format!(". Check that it exists and its controller runs, or correct the parentRefs of {listener}");
            }
            plan.wait_or_stall(*is_late, WAITING, message);
        }
        Standing::Written(Answer::Unresolved { gateway, why, is_late }) => {
            plan.wait_or_stall(
                *is_late,
                WAITING,
                format!("The gateway {gateway} cannot use the Service {name}: {why}"),
            );
        }
        Standing::Written(Answer::Accepted) => {}
    }
}
