//! Keeps the text by which stores know this cluster, and gives a copy of its volumes another.

use std::collections::BTreeSet;

use kraftd_wire::NodeId;

use super::draft::Draft;
use crate::model::layout::Layout;
use crate::observe::Observed;
use crate::volume::{Owner, Tenure};

/// Beside the voters' claims, so many of the brokers' are listed. The ledger on a volume must stay small.
const BROKERS_LISTED: usize = 3;

fn is_own(owner: &Owner, observed: &Observed) -> bool {
    observed.volumes.values().any(|volume| owner.claims.contains(&volume.uid))
}

/// The text, once a ledger records one for these very claims.
pub fn text<'a>(layout: &'a Layout, observed: &Observed) -> Option<&'a str> {
    layout.ledger.owner.as_ref().filter(|owner| is_own(owner, observed)).map(|owner| &*owner.text)
}

pub fn keep(layout: &Layout, observed: &Observed, draft: &mut Draft) {
    let ledger = &layout.ledger;
    let uses_store = ledger.tiering.is_some() || layout.spec.tiered_storage.is_some() || layout.spec.backup.is_some();
    if ledger.owner.is_none() && !uses_store {
        return;
    }
    let uid = |node: NodeId| {
        let volume = observed.volumes.get(&node).filter(|it| it.is_formed() && !layout.is_stranger(it))?;
        Some(volume.uid.clone())
    };
    let voters = ledger.controllers.iter().copied().filter_map(uid);
    let claims = BTreeSet::from_iter(voters.chain(layout.brokers().filter_map(uid).take(BROKERS_LISTED)));
    // Kubernetes draws a UID at random, and never again.
    let Some(first) = claims.first() else { return };
    let known = text(layout, observed);
    if let Some(tiering) = draft.next.tiering.as_mut().filter(|_| ledger.owner.is_some() && known.is_none()) {
        tiering.tenure = Tenure::Foreign;
    }
    draft.next.owner = Some(Owner { text: known.unwrap_or(first).to_owned(), claims });
}
