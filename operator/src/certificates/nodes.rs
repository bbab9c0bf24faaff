//! What a node's Secret should hold. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use k8s_openapi::jiff::Timestamp;
use kraftd_api::{Engine, Listener, ListenerType};
use kraftd_wire::NodeId;

use super::authority::{Certificate, Purpose, Subject};
use super::succession::Succession;
use super::token_keys::NO_KEYS;
use crate::memory::Entries;
use crate::model::layout::Layout;
use crate::observe::Observed;
use crate::observe::issuers::Fetched;
use crate::paths::files;

/// A certificate keeps no more addresses of former machines than this.
const FORMER_ADDRESSES: usize = 256;

pub struct Issuer<'a> {
    pub layout: &'a Layout,
    pub observed: &'a Observed,
    pub node_ca: &'a Succession,
    /// While there is none, nodes keep what they have from it.
    pub client_ca: Option<&'a Succession>,
    /// The certificates that users keep for listeners, by listener, as far as they are usable.
    pub supplied: &'a BTreeMap<&'a str, Certificate>,
    /// The keys of the listeners' issuers, by entry.
    pub token_keys: &'a BTreeMap<String, Fetched>,
    pub now: Timestamp,
}

fn certificate(entries: &Entries, file: &str) -> Option<Certificate> {
    Certificate::from_store(entries.get(file)?)
}

fn supplier(listener: &Listener) -> Option<&String> {
    listener.tls.as_ref()?.secret_name.as_ref()
}

impl Issuer<'_> {
    fn tls_listeners(&self, node: NodeId) -> impl Iterator<Item = &Listener> {
        self.layout.client_listeners(node).iter().filter(|listener| listener.tls.is_some())
    }

    /// `old`, brought up to date.
    pub fn entries(&self, node: NodeId, old: &Entries) -> anyhow::Result<Entries> {
        let name = self.layout.names.pod(node);
        // A pod that a roll has not reached yet may still serve a listener that has left the spec.
        let mut entries = old.clone();
        entries.insert(files::NODE_CAS.to_owned(), self.node_ca.anchors());
        entries.extend(self.client_ca.map(|authority| (files::CLIENT_CAS.to_owned(), authority.anchors())));
        for listener in self.tls_listeners(node) {
            let file = files::listener(&listener.name);
            let kept = certificate(old, &file).filter(Certificate::has_its_key);
            let certificate = match (self.supplied.get(&*listener.name), kept, self.client_ca) {
                (Some(supplied), ..) => supplied.clone(),
                (None, Some(last_good), _) if supplier(listener).is_some() => last_good,
                (None, _, None) => continue,
                (None, kept, Some(authority)) => {
                    let hosts = self.hosts(node, listener, kept.as_ref());
                    authority.current.renew(
                        kept,
                        &Subject { name: &name, hosts, purpose: Purpose::Server },
                        self.now,
                    )?
                }
            };
            entries.insert(file, certificate.to_store());
        }
        // The node's own certificate changes whenever anything else does. So a node that presents it has loaded all.
        let kept = certificate(old, files::NODE).filter(|_| entries == *old);
        let hosts = [self.layout.names.endpoint(node, 0).host].into();
        let own =
            self.node_ca.current.renew(kept, &Subject { name: &name, hosts, purpose: Purpose::Node }, self.now)?;
        entries.insert(files::NODE.to_owned(), own.to_store());
        // These come last, since both programs reload them: a new certificate would restart Apache Kafka.
        for (file, fetched) in self.token_keys.iter().filter(|_| self.layout.names.is_broker(node)) {
            let kept = entries.entry(file.clone()).or_insert_with(|| NO_KEYS.to_owned());
            if let Some(Ok(keys)) = fetched {
                kept.clone_from(keys);
            }
        }
        Ok(entries)
    }

    /// A NodePort listener's names are the machines that have a broker's pod just now, and a new certificate restarts
    /// an Apache Kafka node. If the names shrank with each restart, every restart would cause the next.
    fn hosts(&self, node: NodeId, listener: &Listener, kept: Option<&Certificate>) -> BTreeSet<String> {
        let mut hosts = self.layout.certificate_names(node, listener, self.observed);
        let follows_machines = listener.kind == ListenerType::NodePort && listener.advertised_host.is_none();
        if follows_machines && self.layout.engine(node) == Engine::ApacheKafka {
            let named = kept.filter(|kept| !kept.is_near_its_end(self.now)).map(Certificate::hosts).unwrap_or_default();
            let former: Vec<_> = named.difference(&hosts).filter(|it| it.parse::<IpAddr>().is_ok()).cloned().collect();
            hosts.extend(former.into_iter().take(FORMER_ADDRESSES));
        }
        hosts
    }

    /// Whether the node finds every file that its settings name.
    pub fn is_complete(&self, node: NodeId, entries: &Entries) -> bool {
        entries.contains_key(files::CLIENT_CAS)
            && self.tls_listeners(node).all(|listener| entries.contains_key(&files::listener(&listener.name)))
    }

    /// Whether writing the node's lost Secret anew would take a certificate from it that nothing else holds.
    pub fn lacks_supplied(&self, node: NodeId, old: &Entries) -> bool {
        let is_missing = |it: &Listener| supplier(it).is_some() && !self.supplied.contains_key(&*it.name);
        !old.contains_key(files::NODE) && self.tls_listeners(node).any(is_missing)
    }

    /// When each certificate in use ends, with the name of the Secret that a user supplies it in.
    pub fn ends(&self, node: NodeId, entries: &Entries) -> Vec<(Option<&String>, i64)> {
        let listeners = self.tls_listeners(node).map(|it| (supplier(it), files::listener(&it.name)));
        let files = listeners.chain([(None, files::NODE.to_owned())]);
        files.filter_map(|(supplier, file)| Some((supplier, certificate(entries, &file)?.end()?))).collect()
    }
}
