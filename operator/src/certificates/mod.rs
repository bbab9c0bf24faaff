//! A cluster's two CAs, and each node's Secret.
//!
//! The nodes' CA signs for the ports 9090 and 9091 alone, so nothing that a client holds gets in there. The clients' CA
//! signs for listeners and users. Nodes reload their files, so nothing here restarts a pod.

pub mod authority;
mod copies;
mod fate;
mod nodes;
pub mod seal;
pub mod store;
mod succession;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kraftd_api::{CertificateAuthorities, KafkaClusterStatus, Listener, UserCredential};
use kraftd_wire::NodeId;

use self::authority::Certificate;
use self::copies::REPLACE;
pub use self::copies::{Authority, Side};
use self::fate::{Evidence, Fate};
use self::nodes::Issuer;
use self::store::{Store, unusable};
use self::succession::Succession;
use crate::apply::Failure;
use crate::layout::Layout;
use crate::memory::Entries;
use crate::names::first_few;
use crate::observe::kafka::Caller;
use crate::observe::{Observed, Phase};
use crate::plan::{Note, Plan};

/// The entries of a node's Secret, which its pod has as files.
pub mod files {
    pub const DIRECTORY: &str = "/etc/kraftd-tls";
    pub const NODE: &str = "node.pem";
    pub const NODE_CAS: &str = "node-ca.crt";
    pub const CLIENT_CAS: &str = "client-ca.crt";

    pub fn listener(name: &str) -> String {
        format!("listener-{name}.pem")
    }
}

const DEFAULT_OVERLAP_SECONDS: u32 = 7 * 24 * 3600;
/// The origin of the CA that `clientCaSecretName` names.
const SUPPLIED: &str = "supplied";

/// Brings one cluster's Secrets up to date.
pub struct Keeper<'a> {
    pub store: &'a Store,
    pub layout: &'a Layout,
    pub observed: &'a Observed,
    pub owner: &'a OwnerReference,
    pub caller: Option<&'a Caller>,
    pub now: Timestamp,
}

/// What was done.
#[derive(Default)]
pub struct Kept {
    /// For Events.
    pub notes: Vec<Note>,
    /// The nodes whose Secret was rewritten.
    pub renewed: Vec<NodeId>,
    /// The nodes' CA is this place's own, and every node's Secret is written. Until then no pod may begin to serve.
    pub nodes_have_certificates: bool,
    /// For the status.
    pub signers: Option<CertificateAuthorities>,
    /// By Secret, the second at which a certificate in it ends. Empty if that could not be found out.
    pub ends: BTreeMap<String, i64>,
}

impl Kept {
    /// The nodes' CA could not be read. A status that got an id and named no CAs would pass for one of release 0.1.0,
    /// whose CA is kept.
    pub fn unread(status: Option<&KafkaClusterStatus>) -> Self {
        let is_blank = status.is_none_or(|it| it.cluster_id.is_none() && it.certificate_authorities.is_none());
        Self { signers: is_blank.then(CertificateAuthorities::default), ..Self::default() }
    }
}

/// Users' Secrets are kept only while a broker answers.
fn users_can_follow(layout: &Layout, observed: &Observed) -> bool {
    layout.brokers().any(|broker| observed.is_ready(broker))
}

fn cannot_sign(error: anyhow::Error) -> Failure {
    Failure::Lasting(Note::new("BadCertificate", format!("A certificate cannot be made: {error}")))
}

/// Whether a Secret has the form of a node's.
pub fn is_a_nodes(secret: &Secret) -> bool {
    secret.data.as_ref().is_some_and(|data| data.contains_key(files::NODE))
}

fn uses_client_ca(listener: &Listener) -> bool {
    listener.tls.as_ref().is_some_and(|tls| tls.secret_name.is_none())
        || listener.credential() == Some(UserCredential::Tls)
}

impl Keeper<'_> {
    /// Failures and waits go into `plan`.
    pub async fn keep(&self, nodes: Authority, plan: &mut Plan) -> Kept {
        let mut kept = Kept { signers: Some(self.store.signers.clone().unwrap_or_default()), ..Kept::default() };
        if let Err(failure) = self.try_to_keep(nodes, plan, &mut kept).await {
            failure.report(plan);
        }
        kept
    }

    async fn try_to_keep(&self, mut nodes: Authority, plan: &mut Plan, kept: &mut Kept) -> Result<(), Failure> {
        let mut clients = Authority::load(self.store, Side::Client).await?;
        let node_fate = self.fate(&nodes);
        let client_fate = self.fate(&clients);
        let node_ca = self.establish(&mut nodes, &node_fate, plan, kept).await?;
        let client_ca = self.establish(&mut clients, &client_fate, plan, kept).await?;
        if let Some(client_ca) = &client_ca {
            self.publish(client_ca, kept).await.unwrap_or_else(|failure| failure.report(plan));
        }
        let Some(node_ca) = node_ca else { return Ok(()) };

        let issuer = Issuer {
            layout: self.layout,
            observed: self.observed,
            node_ca: &node_ca,
            client_ca: client_ca.as_ref(),
            supplied: &self.supplied_for_listeners(plan).await,
            now: self.now,
        };
        let Some(secrets) = self.keep_nodes(&issuer, kept).await? else { return Ok(()) };
        // The pods that inspect the volumes must be able to start, and none serves before that has decided.
        kept.nodes_have_certificates =
            client_fate == Fate::Undecided || secrets.iter().all(|(&node, entries)| issuer.is_complete(node, entries));
        kept.ends = self.ends(&issuer, &secrets, [&nodes, &clients]);

        for (authority, succession) in [(nodes, Some(node_ca)), (clients, client_ca)] {
            if let Some(succession) = succession.filter(|it| it.is_under_way() && !self.layout.spec.paused) {
                self.hand_over(authority, succession, &secrets, plan, kept).await?;
            }
        }
        Ok(())
    }

    fn fate(&self, authority: &Authority) -> Fate {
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
    async fn establish(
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
                    plan.stalls.insert(0, lost(authority));
                    return Ok(None);
                }
                notes.push(Note::new("NewCa", format!("Storing a new {} CA: {why}", side.name())));
                Succession::new(first, origin, self.now)
            }
            (Fate::Undecided, _) => return Ok(None),
            (Fate::Lost | Fate::Keep, _) => {
                // It comes before the failing pods and the silent nodes that it causes.
                plan.stalls.insert(0, lost(authority));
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
            Err(failure) => failure.report(plan),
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
            let supplied = self.supplied_authority(name).await.map_err(|failure| failure.report(plan)).ok();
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

    /// The certificates that users keep for listeners, by listener, as far as they are usable.
    async fn supplied_for_listeners(&self, plan: &mut Plan) -> BTreeMap<&str, Certificate> {
        let mut supplied = BTreeMap::new();
        for listener in &self.layout.spec.listeners {
            let Some(name) = listener.tls.as_ref().and_then(|tls| tls.secret_name.as_deref()) else { continue };
            let checked =
                |(it, _): (Certificate, _)| it.check(self.now).map(|()| it).map_err(|error| unusable(name, error));
            match self.store.supplied(name).await.and_then(checked) {
                Ok(certificate) => drop(supplied.insert(listener.name.as_str(), certificate)),
                Err(failure) => failure.report(plan),
            }
        }
        supplied
    }

    /// Keeps the Secret that tells clients what to trust.
    async fn publish(&self, client_ca: &Succession, kept: &mut Kept) -> Result<(), Failure> {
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
    async fn keep_nodes(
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

    /// The ends of the CAs, of the supplied certificates, and of the first of those that were issued to nodes.
    fn ends(
        &self,
        issuer: &Issuer,
        secrets: &BTreeMap<NodeId, Entries>,
        authorities: [&Authority; 2],
    ) -> BTreeMap<String, i64> {
        let mut ends = BTreeMap::new();
        for authority in authorities {
            let Some(end) = authority.succession().and_then(|it| it.current.end()) else { continue };
            ends.insert(authority.name().to_owned(), end);
            let supplier = &self.layout.spec.certificates.client_ca_secret_name;
            ends.extend(supplier.clone().filter(|_| authority.side == Side::Client).map(|name| (name, end)));
        }
        let mut issued = Vec::new();
        for (&node, entries) in secrets {
            for (supplier, end) in issuer.ends(node, entries) {
                match supplier {
                    Some(name) => drop(ends.insert(name.clone(), end)),
                    None => issued.push((end, node)),
                }
            }
        }
        ends.extend(issued.into_iter().min().map(|(end, node)| (self.layout.names.node_secret(node), end)));
        ends
    }

    /// Takes the replacement's next step, once the nodes have the last, and applications have had their time for it.
    async fn hand_over(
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

/// The certificate that a node with these entries presents to other nodes.
pub fn own_leaf(entries: &Entries) -> Option<rustls::pki_types::CertificateDer<'static>> {
    Certificate::from_store(entries.get(files::NODE)?)?.leaf().ok()
}

fn replacing(side: Side, step: &str) -> Note {
    Note::new("ReplacingCa", format!("Replacing the {} CA: {step}", side.name()))
}

fn put_back(secrets: &[String]) -> Note {
    Note::new("SecretRestored", format!("Putting back {}, found deleted or changed", first_few(secrets)))
}

fn lost(authority: &Authority) -> Note {
    let name = authority.name();
    let (state, first) = match authority.has_secret() {
        true => ("damaged, another cluster's or older than the CA in use", "delete them and "),
        false => ("gone", ""),
    };
    let cost = match authority.side {
        Side::Node => "which the nodes load as they run (with Apache Kafka nodes, set stopped: true and then false)",
        Side::Client => "which locks out every TLS client until it has loaded its Secret again",
    };
    let message = format!(
        "The Secrets {name} and {name}-copy are {state}. Restore either from a backup. For a new CA, {cost}, {first}run \
         `kubectl create secret generic {name} --from-literal {REPLACE}=true`"
    );
    Note::new("CaLost", message)
}
