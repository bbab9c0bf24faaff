//! A cluster's two CAs, and each node's Secret.
//!
//! The nodes' CA signs for the ports 9090 and 9091 alone, so nothing that a client holds gets in there. The clients' CA
//! signs for listeners and users. Nodes reload their files, so nothing here restarts a pod.

pub mod authority;
pub mod store;
mod succession;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kraftd_wire::NodeId;
use rustls::ClientConfig;

use self::authority::{Certificate, Purpose, Subject};
use self::store::{Slot, Store, unusable};
use self::succession::{Entries, Succession};
use crate::apply::Failure;
use crate::layout::Layout;
use crate::names::OPERATOR;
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

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Node,
    Client,
}

impl Side {
    fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Client => "client",
        }
    }
}

/// One of a cluster's CAs, as its Secret holds it.
pub struct Authority {
    side: Side,
    slot: Slot,
    /// Absent until it is first made.
    pub succession: Option<Succession>,
}

impl Authority {
    pub async fn load(store: &Store, side: Side) -> Result<Self, Failure> {
        let name = format!("{}-{}-ca", store.names.cluster, side.name());
        let slot = store.open(name.clone()).await?;
        let succession = Succession::from_entries(&slot.entries);
        if slot.exists() && succession.is_none() {
            return Err(unusable(&name, "entries are missing. Restore it, or delete it for a new CA"));
        }
        Ok(Self { side, slot, succession })
    }

    /// For calling the nodes as the operator, with a certificate that is stored nowhere.
    pub fn operator_tls(&self, now: Timestamp) -> Result<Arc<ClientConfig>, String> {
        let succession = self.succession.as_ref().ok_or("the cluster has no CA yet")?;
        let subject = Subject { name: OPERATOR, hosts: Default::default(), purpose: Purpose::Client };
        let config = succession.current.issue(&subject, now).and_then(|own| own.client_config(&succession.anchors()));
        config.map_err(|error| format!("the nodes' CA is unusable: {error}"))
    }
}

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
}

fn cannot_sign(error: anyhow::Error) -> Failure {
    Failure::Lasting(Note::new("BadCertificate", format!("A certificate cannot be made: {error}")))
}

impl Keeper<'_> {
    /// Failures and waits go into `plan`.
    pub async fn keep(&self, nodes: Authority, plan: &mut Plan) -> Kept {
        let mut kept = Kept::default();
        if let Err(failure) = self.try_to_keep(nodes, plan, &mut kept).await {
            failure.report(plan);
        }
        kept
    }

    async fn try_to_keep(&self, mut nodes: Authority, plan: &mut Plan, kept: &mut Kept) -> Result<(), Failure> {
        let mut clients = Authority::load(self.store, Side::Client).await?;
        let node_ca = self.establish(&mut nodes, plan, kept).await?;
        let client_ca = self.establish(&mut clients, plan, kept).await?;
        let mut public = self.store.open(self.layout.names.public_ca()).await?;
        self.store.save(&mut public, [("ca.crt".to_owned(), client_ca.bundle())].into(), Some(self.owner)).await?;

        let supplied = self.supplied_for_listeners(plan).await;
        let mut issued = BTreeMap::new();
        for &node in &self.layout.nodes {
            let mut slot = self.store.open(self.layout.names.node_secret(node)).await?;
            let entries =
                self.node_entries(node, &slot.entries, (&node_ca, &client_ca), &supplied).map_err(cannot_sign)?;
            kept.renewed.extend((slot.exists() && entries != slot.entries).then_some(node));
            issued.extend(Certificate::from_store(&entries[files::NODE]).map(|certificate| (node, certificate)));
            self.store.save(&mut slot, entries, Some(self.owner)).await?;
        }
        kept.nodes_have_certificates = true;
        for (authority, succession) in [(nodes, node_ca), (clients, client_ca)] {
            if succession.is_under_way() && !self.layout.spec.paused {
                self.hand_over(authority, succession, &issued, plan, kept).await?;
            }
        }
        Ok(())
    }

    /// Makes the CA if there is none, and begins its replacement if the spec or its age asks for one.
    async fn establish(
        &self,
        authority: &mut Authority,
        plan: &mut Plan,
        kept: &mut Kept,
    ) -> Result<Succession, Failure> {
        let (wishes, side) = (&self.layout.spec.certificates, authority.side);
        let supplied = match wishes.client_ca_secret_name.as_deref().filter(|_| side == Side::Client) {
            Some(name) => match (self.supplied_authority(name).await, &authority.succession) {
                (Ok(supplied), _) => Some(supplied),
                // The operator's copy goes on signing.
                (Err(failure), Some(succession)) => {
                    failure.report(plan);
                    return Ok(succession.clone());
                }
                (Err(failure), None) => return Err(failure),
            },
            None => None,
        };
        let origin = match &supplied {
            Some(_) => "supplied".to_owned(),
            None => format!("made for replacedAt={}", wishes.replaced_at.as_deref().unwrap_or_default()),
        };
        let is_due = |succession: &Succession| match &supplied {
            Some(supplied) => *supplied != succession.current,
            None => origin != succession.origin || succession.current.is_near_its_end(self.now),
        };
        let successor = || {
            let make = || Certificate::authority(&format!("kraftd {} CA", side.name()), self.now).map_err(cannot_sign);
            supplied.clone().map_or_else(make, Ok)
        };
        let succession = match authority.succession.clone() {
            None => Succession::new(successor()?, origin.clone(), self.now),
            Some(mut succession) if is_due(&succession) && !succession.is_under_way() && !self.layout.spec.paused => {
                succession.begin(successor()?, origin.clone(), self.now);
                self.store.save(&mut authority.slot, succession.to_entries(), None).await?;
                kept.notes.push(replacing(side, "a new one is trusted beside it"));
                succession
            }
            Some(succession) => succession,
        };
        self.store.save(&mut authority.slot, succession.to_entries(), None).await?;
        Ok(succession)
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

    fn node_entries(
        &self,
        node: NodeId,
        old: &Entries,
        (node_ca, client_ca): (&Succession, &Succession),
        supplied: &BTreeMap<&str, Certificate>,
    ) -> anyhow::Result<Entries> {
        let name = self.layout.names.pod(node);
        let kept = |file: &str| Certificate::from_store(old.get(file)?);
        // A pod that a roll has not reached yet may still serve a listener that has left the spec.
        let mut entries = old.clone();
        entries.insert(files::NODE_CAS.to_owned(), node_ca.anchors());
        entries.insert(files::CLIENT_CAS.to_owned(), client_ca.anchors());
        for listener in self.layout.client_listeners(node) {
            let (Some(tls), file) = (&listener.tls, files::listener(&listener.name)) else { continue };
            let hosts = self.layout.certificate_names(node, listener, self.observed);
            let certificate = match (supplied.get(&*listener.name), kept(&file)) {
                (Some(supplied), _) => supplied.clone(),
                (None, Some(last_good)) if tls.secret_name.is_some() => last_good,
                (None, kept) => client_ca.current.renew(
                    kept,
                    &Subject { name: &name, hosts, purpose: Purpose::Server },
                    self.now,
                )?,
            };
            entries.insert(file, certificate.to_store());
        }
        // The node's own certificate changes whenever anything else does. So a node that presents it has loaded all.
        let hosts = [self.layout.names.endpoint(node, 0).host].into();
        let subject = Subject { name: &name, hosts, purpose: Purpose::Node };
        let own = node_ca.current.renew(kept(files::NODE).filter(|_| entries == *old), &subject, self.now)?;
        entries.insert(files::NODE.to_owned(), own.to_store());
        Ok(entries)
    }

    /// Takes the replacement's next step, once the nodes have the last, and applications have had their time for it.
    async fn hand_over(
        &self,
        mut authority: Authority,
        mut succession: Succession,
        issued: &BTreeMap<NodeId, Certificate>,
        plan: &mut Plan,
        kept: &mut Kept,
    ) -> Result<(), Failure> {
        let overlap = self.layout.spec.certificates.overlap_seconds.unwrap_or(DEFAULT_OVERLAP_SECONDS);
        let due = succession.due(SignedDuration::from_secs(overlap.into()));
        if authority.side == Side::Client && self.now < due {
            plan.warnings.push(format!(
                "The client CA is being replaced. Applications must load their Secrets again before {}",
                due.strftime("%Y-%m-%dT%H:%M:%SZ")
            ));
            return Ok(());
        }
        if let Some(node) = self.first_behind(issued).await {
            let waiting = format!("waiting for {} to load its certificates", self.layout.names.pod(node));
            plan.waits.push(replacing(authority.side, &waiting));
            return Ok(());
        }
        let note = replacing(authority.side, succession.advance(self.now));
        self.store.save(&mut authority.slot, succession.to_entries(), None).await?;
        // The nodes' Secrets follow in the next reconcile.
        plan.waits.push(note.clone());
        kept.notes.push(note);
        Ok(())
    }

    /// A node that runs, and does not present its newest certificate. One that starts later reads its Secret then.
    async fn first_behind(&self, issued: &BTreeMap<NodeId, Certificate>) -> Option<NodeId> {
        for (&node, certificate) in issued {
            let runs =
                self.observed.pods.get(&node).is_some_and(|pod| matches!(pod.phase, Phase::Running | Phase::Ready));
            let (Some(caller), Some((_, port))) = (self.caller, self.layout.node_ports(node).next()) else {
                return Some(node);
            };
            if runs && caller.certificate_of(node, port).await != certificate.leaf().ok() {
                return Some(node);
            }
        }
        None
    }
}

fn replacing(side: Side, step: &str) -> Note {
    Note::new("ReplacingCa", format!("Replacing the {} CA: {step}", side.name()))
}
