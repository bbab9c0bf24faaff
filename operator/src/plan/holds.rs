//! Says when a node's `hold` stands in the way of more than its own restart.

use super::Plan;
use crate::model::layout::Layout;
use crate::observe::Observed;

pub fn report(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let held = observed.pods.iter().filter(|(node, _)| layout.wishes(**node).is_some_and(|wishes| wishes.hold));
    for (&node, pod) in held {
        let mut secured = layout.spec.listeners.iter().filter(|listener| listener.has_login());
        let need = match secured.find(|listener| pod.anonymous_ports.contains(&listener.port)) {
            Some(listener) => format!("before the listener {} lets new clients in", listener.name),
            None if layout.wanted_voters.contains(&node) && !pod.voter => "to become a voter".to_owned(),
            None => continue,
        };
        plan.stall("Held", format!("{} must restart {need}. Remove its hold from spec.nodes", layout.names.pod(node)));
    }
}
