//! Writes the Secrets that come from the CAs: each node's, and the one that tells clients what to trust.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kraftd_wire::NodeId;

use super::authority::Certificate;
use super::fate;
use super::keeper::{Keeper, Kept, cannot_sign, put_back};
use super::nodes::Issuer;
use super::store::{self, unusable};
use super::succession::Succession;
use crate::memory::Entries;
use crate::note::Failure;
use crate::paths::files;
use crate::plan::Plan;

/// Whether a Secret has the form of a node's.
pub fn is_a_nodes(secret: &Secret) -> bool {
    secret.data.as_ref().is_some_and(|data| data.contains_key(files::NODE))
}

impl Keeper<'_> {
    /// The certificates that users keep for listeners, by listener, as far as they are usable.
    pub(super) async fn supplied_for_listeners(&self, plan: &mut Plan) -> BTreeMap<&str, Certificate> {
        let mut supplied = BTreeMap::new();
        for listener in &self.layout.spec.listeners {
            let Some(name) = listener.tls.as_ref().and_then(|tls| tls.secret_name.as_deref()) else { continue };
            let checked =
                |(it, _): (Certificate, _)| it.check(self.now).map(|()| it).map_err(|error| unusable(name, error));
            match self.store.supplied(name).await.and_then(checked) {
                Ok(certificate) => drop(supplied.insert(listener.name.as_str(), certificate)),
                Err(failure) => plan.fail(failure),
            }
        }
        supplied
    }

    /// Keeps the Secret that tells clients what to trust.
    pub(super) async fn publish(&self, client_ca: &Succession, kept: &mut Kept) -> Result<(), Failure> {
        let wanted = Entries::from([("ca.crt".to_owned(), client_ca.bundle())]);
        let looks_own = |secret: &Secret| {
            let found = store::entries(Some(secret));
            found == wanted || store::is_managed(secret) && found.keys().eq(wanted.keys())
        };
        let mut slot = self.store.open(self.layout.names.public_ca(), looks_own).await?;
        let is_damaged = slot.remembered.as_ref().is_some_and(|remembered| *remembered != slot.entries);
        self.store.save(&mut slot, wanted, Some(self.owner)).await?;
        kept.notes.extend(is_damaged.then(|| put_back(&[slot.name])));
        Ok(())
    }

    /// Writes every node's Secret, and gives what they hold. It writes none if that would take a file from a node that
    /// serves: a pod keeps the files of a Secret that was deleted.
    pub(super) async fn keep_nodes(
        &self,
        issuer: &Issuer<'_>,
        kept: &mut Kept,
    ) -> Result<Option<BTreeMap<NodeId, Entries>>, Failure> {
        let mut writes = Vec::new();
        for &node in &self.layout.nodes {
            let slot = self.store.open(self.layout.names.node_secret(node), is_a_nodes).await?;
            let old = slot.remembered.as_ref().unwrap_or(&slot.entries);
            let entries = issuer.entries(node, old).map_err(cannot_sign)?;
            let would_lose = !issuer.is_complete(node, &entries) || issuer.lacks_supplied(node, old);
            if would_lose && self.observed.pods.get(&node).is_some_and(fate::serves) {
                return Ok(None);
            }
            writes.push((node, slot, entries));
        }
        let mut secrets = BTreeMap::new();
        for (node, mut slot, entries) in writes {
            let is_damaged = slot.remembered.as_ref().is_some_and(|remembered| *remembered != slot.entries);
            kept.renewed.extend((entries != slot.entries).then_some(node));
            self.store.save(&mut slot, entries.clone(), Some(self.owner)).await?;
            kept.notes.extend(is_damaged.then(|| put_back(&[slot.name])));
            secrets.insert(node, entries);
        }
        Ok(Some(secrets))
    }
}
