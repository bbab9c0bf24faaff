//! How many pods of each pool may be evicted. Brokers and voters are budgeted apart, so that a machine which holds one
//! of each can be drained although neither can run anywhere else.

use super::{Action, Plan, Step, safety};
use crate::model::layout::Layout;
use crate::names::Pool;
use crate::observe::{Observed, Pod};

/// A pool's PodDisruptionBudget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub pool: Pool,
    pub min_available: usize,
    /// Whether that leaves room for one eviction.
    pub is_open: bool,
}

/// Those that close come first, and are written first. `is_calm` is false while the plan itself uses up the spare.
pub fn budgets(layout: &Layout, observed: &Observed, is_calm: bool, plan: &Plan) -> Vec<Budget> {
    let members = |pool| layout.nodes.iter().copied().filter(move |&node| Pool::of(node) == pool);
    let can_spare = |pool| {
        members(pool).all(|node| safety::in_sync(node, observed).is_ok() && safety::may_stop(node, observed).is_ok())
    };
    // While the quorum moves between the pools, one eviction from each could be two voters.
    let both_vote = members(Pool::Controller).next().is_some() && members(Pool::Broker).any(|it| layout.is_voter(it));
    let evicted = plan.steps.iter().find(|step| step.action == Action::EvictPod).map(|step| Pool::of(step.node));
    let is_open = |pool| match both_vote {
        true => pool == evicted.unwrap_or(Pool::Broker) && can_spare(Pool::Broker) && can_spare(Pool::Controller),
        false => can_spare(pool),
    };
    let goes_round = |step: &Step| {
        step.action == Action::DeletePod && observed.pods.get(&step.node).is_some_and(Pod::has_unwell_sidecar)
    };
    let is_calm = is_calm && !plan.steps.iter().any(goes_round);
    let budget = |pool| {
        let is_open = is_calm && is_open(pool);
        let size = members(pool).count();
        (size > 0).then(|| Budget { pool, min_available: size - usize::from(is_open), is_open })
    };
    let mut budgets: Vec<_> = [Pool::Controller, Pool::Broker].into_iter().filter_map(budget).collect();
    budgets.sort_by_key(|budget| budget.is_open);
    budgets
}
