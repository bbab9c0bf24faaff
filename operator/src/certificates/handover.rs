//! Takes a CA's replacement from one step to the next, when nodes and applications are ready for that.

use std::collections::BTreeMap;

use k8s_openapi::jiff::SignedDuration;
use kraftd_wire::NodeId;

use super::copies::{Authority, Side};
use super::keeper::{Keeper, Kept};
use super::loaded::own_leaf;
use super::succession::Succession;
use crate::memory::Entries;
use crate::model::layout::Layout;
use crate::note::{Failure, Note};
use crate::observe::{Observed, Phase};
use crate::plan::Plan;

const DEFAULT_OVERLAP_SECONDS: u32 = 7 * 24 * 3600;

/// Users' Secrets are kept only while a broker answers.
pub(super) fn users_can_follow(layout: &Layout, observed: &Observed) -> bool {
    layout.brokers().any(|broker| observed.is_ready(broker))
}

pub(super) fn replacing(side: Side, step: &str) -> Note {
    Note::new("ReplacingCa", format!("Replacing the {} CA: {step}", side.name()))
}

impl Keeper<'_> {
    /// Takes the replacement's next step, once the nodes have the last, and applications have had their time for it.
    pub(super) async fn hand_over(
        &self,
        mut authority: Authority,
        mut succession: Succession,
        secrets: &BTreeMap<NodeId, Entries>,
        plan: &mut Plan,
        kept: &mut Kept,
    ) -> Result<(), Failure> {
        let is_held = authority.side == Side::Client && !users_can_follow(self.layout, self.observed);
        if succession.hold(is_held, self.now) {
            authority.save(self.store, &succession).await?;
        }
        if is_held {
            plan.warnings.push("The client CA's replacement goes on once a broker is Ready".to_owned());
            return Ok(());
        }
        let overlap = self.layout.spec.certificates.overlap_seconds.unwrap_or(DEFAULT_OVERLAP_SECONDS);
        let due = succession.due(SignedDuration::from_secs(overlap.into()));
        if authority.side == Side::Client && self.now < due {
            plan.warnings.push(format!(
                "The client CA is being replaced. Applications must load their Secrets again before {}",
                due.strftime("%Y-%m-%dT%H:%M:%SZ")
            ));
            return Ok(());
        }
        if let Some(node) = self.first_behind(secrets).await {
            let waiting = format!("waiting for {} to load its certificates", self.layout.names.pod(node));
            plan.waits.push(replacing(authority.side, &waiting));
            return Ok(());
        }
        let note = replacing(authority.side, succession.advance(self.now));
        authority.save(self.store, &succession).await?;
        // The nodes' Secrets follow in the next reconcile.
        plan.waits.push(note.clone());
        kept.notes.push(note);
        Ok(())
    }

    /// A node that runs, and does not present its newest certificate. One that starts later reads its Secret then.
    async fn first_behind(&self, secrets: &BTreeMap<NodeId, Entries>) -> Option<NodeId> {
        for (&node, entries) in secrets {
            let runs =
                self.observed.pods.get(&node).is_some_and(|pod| matches!(pod.phase, Phase::Running | Phase::Ready));
            let (Some(caller), Some((_, port))) = (self.caller, self.layout.node_ports(node).next()) else {
                return Some(node);
            };
            if runs && caller.certificate_of(node, port).await != own_leaf(entries) {
                return Some(node);
            }
        }
        None
    }
}
