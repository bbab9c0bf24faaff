//! How many pods of each role may be evicted. Brokers and voters are budgeted apart, so that a machine which holds one
//! of each can be drained although neither can run anywhere else.

use super::{Action, Plan, Step, safety};
use crate::model::layout::Layout;
use crate::observe::{Observed, Pod};
use crate::volume::Role;

/// A role's PodDisruptionBudget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub role: Role,
    pub min_available: usize,
    /// Whether that leaves room for one eviction.
    pub is_open: bool,
}

/// Those that close come first, and are written first. `is_calm` is false while the plan itself uses up the spare.
pub fn budgets(layout: &Layout, observed: &Observed, is_calm: bool, plan: &Plan) -> Vec<Budget> {
    let members = |role| layout.nodes.iter().copied().filter(move |&node| layout.names.role(node) == role);
    let can_spare = |role| {
        members(role).all(|node| safety::in_sync(node, observed).is_ok() && safety::may_stop(node, observed).is_ok())
    };
    // While the quorum moves between brokers and controllers, one eviction from each could be two voters.
    let both_vote = members(Role::Controller).next().is_some() && members(Role::Broker).any(|it| layout.is_voter(it));
    let evicted =
        plan.steps.iter().find(|step| step.action == Action::EvictPod).map(|step| layout.names.role(step.node));
    let is_open = |role| match both_vote {
        true => role == evicted.unwrap_or(Role::Broker) && can_spare(Role::Broker) && can_spare(Role::Controller),
        false => can_spare(role),
    };
    let goes_round = |step: &Step| {
        step.action == Action::DeletePod && observed.pods.get(&step.node).is_some_and(Pod::has_unwell_sidecar)
    };
    let is_calm = is_calm && !plan.steps.iter().any(goes_round);
    let budget = |role| {
        let is_open = is_calm && is_open(role);
        let size = members(role).count();
        (size > 0).then(|| Budget { role, min_available: size - usize::from(is_open), is_open })
    };
    let mut budgets: Vec<_> = [Role::Controller, Role::Broker].into_iter().filter_map(budget).collect();
    budgets.sort_by_key(|budget| budget.is_open);
    budgets
}
