//! What a node's pod asks of the scheduler: room, and distance from its peers.

use k8s_openapi::api::core::v1::{ResourceRequirements, TopologySpreadConstraint};
use kraftd_wire::NodeId;

use super::matching;
use crate::model::layout::Layout;
use crate::names::label;
use crate::site::Site;

const STRICT: &str = "DoNotSchedule";
const PREFERRED: &str = "ScheduleAnyway";

pub fn resources(layout: &Layout, node: NodeId) -> ResourceRequirements {
    with_defaults(layout.resources(node), &layout.site)
}

/// The spec's requests and limits, over the chart's: a quota refuses a container that has none.
pub fn with_defaults(own: &ResourceRequirements, site: &Site) -> ResourceRequirements {
    let defaults = &site.platform.default_resources;
    // A default could lie outside a LimitRange, or on the wrong side of the spec's own request or limit.
    let is_given = |name: &String| {
        own.requests.iter().chain(&own.limits).any(|it| it.contains_key(name)) || site.ranged.contains(name)
    };
    let mut filled = own.clone();
    for (amounts, defaults) in [(&mut filled.requests, &defaults.requests), (&mut filled.limits, &defaults.limits)] {
        for (name, amount) in defaults.iter().flatten().filter(|(name, _)| !is_given(name)) {
            amounts.get_or_insert_default().insert(name.clone(), amount.clone());
        }
    }
    filled
}

/// Brokers are spread among brokers and voters among voters: strictly over racks, and otherwise as far as there is room.
pub fn spread(layout: &Layout, node: NodeId) -> Vec<TopologySpreadConstraint> {
    let mut peers = layout.names.selector().with(label::ROLE, layout.names.role(node).name());
    // Combined voters are spread with the voters, the smaller group.
    if layout.is_voter(node) {
        peers = peers.with(label::VOTER, true);
    }
    // Another pool may be on its way out, or have machines in other racks.
    let pool = peers.clone().with(label::POOL, layout.names.pool(node));
    let over = |key: &str, when: &str| TopologySpreadConstraint {
        topology_key: key.to_owned(),
        when_unsatisfiable: when.to_owned(),
        max_skew: 1,
        label_selector: Some(matching(if when == STRICT { pool.clone() } else { peers.clone() })),
        ..Default::default()
    };
    let rack = layout.spec.rack.as_ref().map(|rack| &*rack.topology_key);
    let usual = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].into_iter().filter(|&key| Some(key) != rack);
    let mut constraints: Vec<_> = match &layout.template(node).topology_spread_constraints {
        Some(own) => own.clone(),
        None => usual.map(|key| over(key, PREFERRED)).collect(),
    };
    if let Some(key) = rack {
        // A disk ties its pod to one rack, however uneven the racks have become since by an outage or a new zone.
        let choices: &[&str] = if layout.bound.contains(&node) { &[PREFERRED] } else { &[STRICT, PREFERRED] };
        // Kubernetes allows one constraint for each pair of these two.
        let is_taken =
            |when: &str| constraints.iter().any(|it| it.topology_key == key && it.when_unsatisfiable == when);
        let when = choices.iter().find(|when| !is_taken(when));
        constraints.extend(when.map(|when| over(key, when)));
    }
    constraints
}
