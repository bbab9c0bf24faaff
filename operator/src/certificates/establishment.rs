//! Gives a cluster each of its CAs: mends the one that it has, makes the first, or begins a replacement.

use kraftd_api::{Listener, UserCredential};

use super::authority::Certificate;
use super::copies::{self, Authority, REPLACE, Side};
use super::fate::{self, Evidence, Fate};
use super::handover::{replacing, users_can_follow};
use super::keeper::{Keeper, Kept, cannot_sign, put_back};
use super::store::unusable;
use super::succession::Succession;
use crate::note::{Failure, Note};
use crate::plan::Plan;

/// The origin of the CA that `clientCaSecretName` names.
const SUPPLIED: &str = "supplied";

impl Keeper<'_> {
    pub(super) fn fate(&self, authority: &Authority) -> Fate {
        let evidence = Evidence {
            observed: self.observed,
            has_run: self.store.has_run,
            names_signers: self.store.signers.is_some(),
            is_replacement_asked: authority.is_replacement_asked(),
        };
        let found = authority.found.as_ref().map(|(_, provenance)| provenance);
        let spec = &self.layout.spec;
        match authority.side {
            Side::Node => evidence.of_node_ca(found),
            Side::Client if authority.is_contested => Fate::Undecided,
            Side::Client if found.is_none() && spec.certificates.client_ca_secret_name.is_some() => {
                Fate::MakeAnew("it is the one that clientCaSecretName names".to_owned())
            }
            Side::Client => evidence.of_client_ca(found.is_some(), spec.listeners.iter().any(uses_client_ca)),
        }
    }

    /// Mends or makes the CA as its fate says, and begins its replacement if the spec or its age asks for one.
    pub(super) async fn establish(
        &self,
        authority: &mut Authority,
        fate: &Fate,
        plan: &mut Plan,
        kept: &mut Kept,
    ) -> Result<Option<Succession>, Failure> {
        let side = authority.side;
        let mut notes = Vec::new();
        let succession = match (fate, authority.succession()) {
            (Fate::Keep, Some(found)) => {
                let mut succession = found.clone();
                let damaged = authority.damaged(&self.store.names);
                notes.extend((!damaged.is_empty()).then(|| put_back(&damaged)));
                if let Some((successor, origin)) = self.successor(side, Some(found), plan).await? {
                    succession.begin(successor, origin, self.now);
                    notes.push(replacing(side, "a new one is trusted beside it"));
                }
                succession
            }
            (Fate::MakeAnew(why), _) => {
                let Some((first, origin)) = self.successor(side, None, plan).await? else { return Ok(None) };
                let signer = self.store.signers.as_ref().and_then(|signers| signers.client.as_ref());
                let is_asked = authority.is_replacement_asked();
                if origin == SUPPLIED && !fate::may_take_supplied(&first.fingerprint(), signer, is_asked) {
                    plan.stalls.insert(0, lost(authority, &self.store.names.namespace));
                    return Ok(None);
                }
                notes.push(Note::new("NewCa", format!("Storing a new {} CA: {why}", side.name())));
                Succession::new(first, origin, self.now)
            }
            (Fate::Undecided, _) => return Ok(None),
            (Fate::Lost | Fate::Keep, _) => {
                // It comes before the failing pods and the silent nodes that it causes.
                plan.stalls.insert(0, lost(authority, &self.store.names.namespace));
                return Ok(None);
            }
        };
        let outcome = authority.save(self.store, &succession).await;
        if authority.found != Some((succession.clone(), copies::Provenance::Own)) {
            return outcome.map(|()| None);
        }
        match outcome {
            Ok(()) => kept.notes.extend(notes),
            // The other Secret holds it.
            Err(failure) => plan.fail(failure),
        }
        let signers = kept.signers.get_or_insert_default();
        match side {
            Side::Node => signers.node = Some(succession.signer()),
            Side::Client => signers.client = Some(succession.signer()),
        }
        Ok(Some(succession))
    }

    /// The CA that is to follow `present` now, if any, and its origin.
    async fn successor(
        &self,
        side: Side,
        present: Option<&Succession>,
        plan: &mut Plan,
    ) -> Result<Option<(Certificate, String)>, Failure> {
        let wishes = &self.layout.spec.certificates;
        let is_held = self.layout.spec.paused || side == Side::Client && !users_can_follow(self.layout, self.observed);
        let must_wait = present.is_some_and(|present| present.is_under_way() || is_held);
        if let Some(name) = wishes.client_ca_secret_name.as_deref().filter(|_| side == Side::Client) {
            // If it is unusable, the operator's copy goes on signing.
            let supplied = self.supplied_authority(name).await.map_err(|failure| plan.fail(failure)).ok();
            let is_due = |supplied: &Certificate| !must_wait && present.is_none_or(|it| it.current != *supplied);
            return Ok(supplied.filter(is_due).map(|supplied| (supplied, SUPPLIED.to_owned())));
        }
        let origin = format!("made for replacedAt={}", wishes.replaced_at.as_deref().unwrap_or_default());
        if must_wait || present.is_some_and(|it| it.origin == origin && !it.current.is_near_its_end(self.now)) {
            return Ok(None);
        }
        let made = Certificate::authority(&format!("kraftd {} CA", side.name()), self.now).map_err(cannot_sign)?;
        Ok(Some((made, origin)))
    }

    async fn supplied_authority(&self, name: &str) -> Result<Certificate, Failure> {
        let (mut authority, root) = self.store.supplied(name).await?;
        authority.chain += &root.filter(|root| !authority.chain.contains(root)).unwrap_or_default();
        authority.check_authority(self.now).map_err(|error| unusable(name, error))?;
        Ok(authority)
    }
}

fn uses_client_ca(listener: &Listener) -> bool {
    listener.tls.as_ref().is_some_and(|tls| tls.secret_name.is_none())
        || listener.credential() == Some(UserCredential::Tls)
}

fn lost(authority: &Authority, namespace: &str) -> Note {
    let name = authority.name();
    let state = if authority.has_secret() { "damaged, another cluster's or older than the CA in use" } else { "gone" };
    let cost = match authority.side {
        Side::Node => "which the nodes load as they run (with Apache Kafka nodes, set stopped: true and then false)",
        Side::Client => "which locks out every TLS client until it has loaded its Secret again",
    };
    let message = format!(
        "The Secrets {name} and {name}-copy are {state}. Restore either from a backup. For a new CA, {cost}, run `{}`",
        replacement_command(name, namespace, authority.has_secret())
    );
    Note::new("CaLost", message)
}

fn replacement_command(name: &str, namespace: &str, has_secret: bool) -> String {
    let create = format!("kubectl -n {namespace} create secret generic {name} --from-literal {REPLACE}=true");
    match has_secret {
        true => format!("kubectl -n {namespace} delete secret {name} {name}-copy --ignore-not-found && {create}"),
        false => create,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_for_a_new_ca_works_from_any_namespace_and_clears_what_is_in_its_way() {
        let create = "kubectl -n shop create secret generic ca --from-literal replace=true";
        assert_eq!(replacement_command("ca", "shop", false), create);
        let delete = "kubectl -n shop delete secret ca ca-copy --ignore-not-found";
        assert_eq!(replacement_command("ca", "shop", true), format!("{delete} && {create}"));
    }
}
