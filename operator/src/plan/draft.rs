//! Finds the newest ledger, drafts the next while a plan is made, and keeps it on every claim.

use kraftd_wire::NodeId;

use super::{Action, Plan, REBALANCING};
use crate::model::layout::Layout;
use crate::observe::{Observed, Volume};
use crate::volume::{Finding, Founding, Home, Ledger, State};

/// The claims' newest ledger, unless a restore has stripped them and a disk has a newer one. One from another
/// home counts only where none is from here: a single claim of a copy must not make the whole cluster move.
pub fn newest(founding: &Founding, here: &Home, observed: &Observed) -> Ledger {
    let on_disks = observed.pods.values().filter_map(|pod| match &pod.finding {
        Some(Finding::Formatted { ledger, .. }) => ledger.as_deref(),
        _ => None,
    });
    let on_claims = observed.volumes.values().filter_map(|volume| volume.ledger.as_ref());
    let own = on_disks.chain(on_claims).filter(|ledger| ledger.cluster_id == founding.cluster_id && ledger.serial > 0);
    let is_here = |ledger: &Ledger| ledger.home.as_ref() == Some(here);
    let has_run_here = own.clone().any(is_here);
    let counts = |ledger: &&Ledger| !has_run_here || is_here(ledger) || ledger.home.is_none();
    // The first release's image stores a ledger without the fields that it does not know.
    own.filter(counts)
        .max_by_key(|ledger| (ledger.serial, ledger.home.is_some()))
        .cloned()
        .unwrap_or_else(|| Ledger::first(founding))
}

/// The next ledger, while one plan is made.
pub struct Draft {
    /// Whether every claim holds the layout's ledger, so that it may be acted on, and followed by another.
    pub is_agreed: bool,
    /// What the ledger should say.
    pub next: Ledger,
}

fn keepers<'a>(layout: &'a Layout, observed: &'a Observed) -> impl Iterator<Item = (NodeId, &'a Volume)> {
    let keeps = |volume: &Volume| {
        let own = volume.record.as_ref().is_some_and(|it| it.founding.cluster_id == layout.founding.cluster_id);
        own && !volume.terminating
            && !layout.is_stranger(volume)
            && !matches!(volume.state(), Some(State::Retired { .. }))
    };
    layout.nodes.iter().filter_map(move |&node| Some((node, observed.volumes.get(&node).filter(|it| keeps(it))?)))
}

impl Draft {
    pub fn open(layout: &Layout, observed: &Observed) -> Self {
        let is_agreed = keepers(layout, observed).all(|(_, volume)| volume.ledger.as_ref() == Some(&layout.ledger));
        Self { is_agreed, next: layout.ledger.clone() }
    }

    pub fn close(&self, layout: &Layout, observed: &Observed, plan: &mut Plan) {
        let ledger = match self.is_agreed && self.next != layout.ledger {
            true => Ledger { serial: layout.ledger.serial + 1, ..self.next.clone() },
            false => layout.ledger.clone(),
        };
        let reason = if plan.rebalancing.is_some() { REBALANCING } else { "Recording" };
        for (node, volume) in keepers(layout, observed) {
            if volume.ledger.as_ref() != Some(&ledger) && !plan.touches(node) {
                let why = format!("Recording the cluster's state on {}", layout.names.claim(node));
                plan.step(node, Action::RecordLedger(Box::new(ledger.clone())), reason, why);
            }
        }
    }
}
