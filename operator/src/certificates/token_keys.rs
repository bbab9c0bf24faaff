//! The keys of the listeners' issuers, on their way into the nodes' Secrets. A failure leaves the nodes those that they have.

use std::collections::BTreeMap;

use kraftd_api::ListenerAuthentication;
use kraftd_wire::NodeId;

use super::keeper::Keeper;
use crate::memory::Entries;
use crate::model::tokens::key_file;
use crate::note::{Failure, Note};
use crate::observe::issuers::{Fetched, Issuer};
use crate::plan::{Plan, keep_logins};

/// Lets a node start, and nobody in.
pub const NO_KEYS: &str = r#"{"keys":[]}"#;

impl Keeper<'_> {
    /// By the entry of a node's Secret.
    pub(super) async fn token_keys(&self) -> BTreeMap<String, Fetched> {
        let mut keys = BTreeMap::new();
        for login in self.layout.spec.listeners.iter().filter_map(|listener| listener.tokens()) {
            keys.insert(key_file(login), self.keys_for(login).await);
        }
        keys
    }

    async fn keys_for(&self, login: &ListenerAuthentication) -> Fetched {
        let Some(url) = login.issuer.clone() else { return self.issuers.keys(Issuer::Kubernetes) };
        let authority = match &login.ca_secret_name {
            None => None,
            Some(name) => match self.store.authority(name).await {
                Ok(authority) => Some(authority),
                Err(Failure::Lasting(note)) => return Some(Err(note.message)),
                Err(Failure::Passing(_)) => return None,
            },
        };
        self.issuers.keys(Issuer::Provider { url, authority })
    }

    /// Tells of each listener whose keys could not be fetched, once `secrets` have been written.
    pub(super) fn report_keys(
        &self,
        keys: &BTreeMap<String, Fetched>,
        secrets: &BTreeMap<NodeId, Entries>,
        plan: &mut Plan,
    ) {
        for listener in &self.layout.spec.listeners {
            let Some(file) = listener.tokens().map(key_file) else { continue };
            let name = &listener.name;
            let has_none = secrets.values().any(|entries| entries.get(&file).is_some_and(|it| it == NO_KEYS));
            if has_none {
                keep_logins(self.layout, self.observed, plan);
            }
            let note = |message| Note::new("NoIssuerKeys", message);
            match keys.get(&file).and_then(Option::as_ref) {
                Some(Err(why)) if has_none => plan.fail(Failure::Lasting(note(format!(
                    "The listener {name} cannot take its issuer's tokens, so no serving broker is restarted for it. The keys \
                     cannot be fetched: {why}"
                )))),
                Some(Err(why)) => plan.warnings.push(format!(
                    "The listener {name} goes on with the keys that its issuer last had, as they cannot be fetched: {why}"
                )),
                None if has_none => plan.fail(Failure::Passing(note(format!("Fetching the keys for the listener {name}")))),
                _ => {}
            }
        }
    }
}
