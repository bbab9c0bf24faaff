//! A node's listeners: where each is reached, and the settings that secure it.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{Engine, Listener, ListenerType, Login};
use kraftd_config::Properties;
use kraftd_wire::{Endpoint, NodeId};

use crate::model::layout::Layout;
use crate::model::{routes, tokens};
use crate::names::{CONTROLLER_PORT, Names, REPLICATION_PORT, first_few};
use crate::observe::Observed;
use crate::paths::files;
use crate::settings::is_open_by_default;

/// Who a node or the operator is on the ports 9090 and 9091. No KafkaUser's name has a colon, and every
/// certificate's name has an equals sign, so no client can be taken for it.
const NODE_USER: &str = "kraftd:node";

/// A login lasts as long as its connection unless this is set, so a replaced password would go on working.
const SESSION: (&str, &str) = ("connections.max.reauth.ms", "600000");

/// What would let a listener's tokens do more than the cluster's owner has allowed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hazard {
    /// Apache Kafka has no setting that keeps a provider's token from naming a node, or a user of another login.
    AnyName,
    /// Any pod can log in, and the last valid settings allow what no ACL names.
    OpenByDefault,
    /// So does a controller, until it has restarted.
    PermissiveVoter,
}

impl Layout {
    /// The listeners that a node has Services and certificates for.
    pub fn client_listeners(&self, node: NodeId) -> &[Listener] {
        if self.names.is_broker(node) { &self.spec.listeners } else { &[] }
    }

    pub fn is_closed(&self, node: NodeId) -> bool {
        self.closed && self.names.is_broker(node)
    }

    /// The listeners for clients that a node's process listens on.
    pub fn open_listeners(&self, node: NodeId) -> impl Iterator<Item = &Listener> {
        self.client_listeners(node).iter().filter(move |it| !self.is_closed(node) && self.hazard(node, it).is_none())
    }

    /// Why a broker goes without a listener.
    pub fn hazard(&self, broker: NodeId, listener: &Listener) -> Option<Hazard> {
        let login = listener.tokens()?;
        match login.kind {
            Login::OAuth => {
                (self.engine(broker) == Engine::ApacheKafka && !login.allow_apache_kafka).then_some(Hazard::AnyName)
            }
            _ if is_open_by_default(&self.config) || is_open_by_default(&self.config_of(broker)) => {
                Some(Hazard::OpenByDefault)
            }
            _ => self.has_permissive_voter.then_some(Hazard::PermissiveVoter),
        }
    }

    /// The names and ports of the listeners that a node serves other nodes on.
    pub fn node_ports(&self, node: NodeId) -> impl Iterator<Item = (&'static str, u16)> + use<> {
        let replication = self.names.is_broker(node).then_some(("replication", REPLICATION_PORT));
        replication.into_iter().chain(self.is_voter(node).then_some(("controller", CONTROLLER_PORT)))
    }

    /// The names and ports of all of a node's listeners.
    pub fn ports(&self, node: NodeId) -> Vec<(&str, u16)> {
        let mut ports: Vec<_> = self.open_listeners(node).map(|it| (&*it.name, it.port)).collect();
        for port in self.node_ports(node) {
            ports.push(port);
        }
        ports
    }

    /// Whether the node advertises an address that is not its own Service's, and so is told it with its order.
    pub fn advertises_elsewhere(&self, node: NodeId) -> bool {
        self.open_listeners(node).any(|listener| {
            let overridden = listener.advertised_host.is_some() || listener.first_advertised_port.is_some();
            overridden || listener.kind != ListenerType::Internal
        })
    }

    /// Where clients of a listener reach a broker, once Kubernetes has decided that.
    pub fn address(&self, node: NodeId, listener: &Listener, observed: &Observed) -> Option<Endpoint> {
        let exposure = observed.exposures.get(&self.names.outside_service(Some(node), listener));
        let (host, port) = match listener.kind {
            ListenerType::Internal => (Some(self.names.endpoint(node, listener.port).host), Some(listener.port)),
            ListenerType::NodePort => (
                observed.pods.get(&node).and_then(|pod| pod.host_address.clone()),
                exposure.and_then(|it| it.node_port),
            ),
            ListenerType::LoadBalancer => (exposure.and_then(|it| it.load_balancer.clone()), Some(listener.port)),
            ListenerType::Gateway => return routes::address(Some(node), listener),
        };
        let host = listener.advertised_host.as_ref().map(|host| host.replace("{id}", &node.to_string())).or(host)?;
        let port = match listener.first_advertised_port {
            Some(first) => first.checked_add(u16::try_from(node.0).ok()?)?,
            None => port?,
        };
        Some(Endpoint::new(host, port))
    }

    /// A node's `advertised.listeners`, or the listener that has no address yet.
    pub fn advertised(&self, node: NodeId, observed: &Observed) -> Result<String, &Listener> {
        let mut entries = Vec::new();
        for listener in self.open_listeners(node) {
            entries.push(entry(&listener.name, self.address(node, listener, observed).ok_or(listener)?));
        }
        entries.extend(self.node_ports(node).map(|(name, port)| entry(name, self.names.endpoint(node, port))));
        Ok(entries.join(","))
    }

    /// Where clients of a listener begin. Empty until Kubernetes has decided that.
    pub fn bootstrap(&self, listener: &Listener, observed: &Observed) -> Vec<Endpoint> {
        let exposure = observed.exposures.get(&self.names.outside_service(None, listener));
        let (hosts, port): (BTreeSet<_>, _) = match listener.kind {
            ListenerType::Internal => ([self.names.bootstrap_host()].into(), Some(listener.port)),
            ListenerType::NodePort => {
                let hosts = self.brokers().filter_map(|broker| self.address(broker, listener, observed));
                (hosts.map(|address| address.host).collect(), exposure.and_then(|it| it.node_port))
            }
            ListenerType::LoadBalancer => {
                (exposure.and_then(|it| it.load_balancer.clone()).into_iter().collect(), Some(listener.port))
            }
            ListenerType::Gateway => return Vec::from_iter(routes::address(None, listener)),
        };
        hosts.into_iter().filter_map(|host| Some(Endpoint::new(host, port?))).collect()
    }

    /// The value for a client's `bootstrap.servers`.
    pub fn bootstrap_servers(&self, listener: &Listener, observed: &Observed) -> Option<String> {
        let servers: Vec<_> = self.bootstrap(listener, observed).iter().map(Endpoint::to_string).collect();
        (!servers.is_empty()).then(|| servers.join(","))
    }

    /// The names in a broker's certificate for one listener.
    pub fn certificate_names(&self, node: NodeId, listener: &Listener, observed: &Observed) -> BTreeSet<String> {
        let names = &self.names;
        let service = self.names.bootstrap_service();
        let addresses = self.bootstrap(listener, observed).into_iter().chain(self.address(node, listener, observed));
        let mut hosts: BTreeSet<_> = addresses.map(|address| address.host).collect();
        if listener.kind == ListenerType::Internal {
            let short = format!("{service}.{}", names.namespace);
            let long = names.bootstrap_host() + ".cluster.local";
            hosts.extend([service, short, long]);
        }
        hosts.extend(listener.tls.iter().flat_map(|tls| tls.extra_names.clone()));
        hosts
    }

    /// What admission would refuse in a new listener, and addresses that turn out to be shared.
    pub fn listener_warnings(&self, observed: &Observed) -> Vec<String> {
        let warnings = |listener| [unasked_exposure(listener), self.shared_address(listener, observed)];
        self.spec.listeners.iter().flat_map(warnings).flatten().collect()
    }

    fn shared_address(&self, listener: &Listener, observed: &Observed) -> Option<String> {
        let mut brokers_at = BTreeMap::<String, Vec<NodeId>>::new();
        for broker in self.brokers() {
            if let Some(address) = self.address(broker, listener, observed) {
                brokers_at.entry(address.to_string()).or_default().push(broker);
            }
        }
        let (address, brokers) = brokers_at.into_iter().find(|(_, brokers)| brokers.len() > 1)?;
        Some(format!(
            "The listener {} gives the brokers {} one address, {address}, so clients cannot reach each of them. Put \
             {{id}} in advertisedHost, or set firstAdvertisedPort",
            listener.name,
            first_few(brokers)
        ))
    }

    /// Adds the settings of a node's listeners and of its authorizer.
    pub fn configure_listeners(&self, node: NodeId, properties: &mut Properties) {
        let list = |address: &dyn Fn(u16) -> String| {
            self.ports(node).into_iter().map(|(name, port)| entry(name, address(port))).collect::<Vec<_>>().join(",")
        };
        properties.set("listeners", list(&|port| format!(":{port}")));
        properties.set("advertised.listeners", list(&|port| self.names.endpoint(node, port).to_string()));
        properties.set("controller.listener.names", "CONTROLLER");
        let mut protocols = vec!["CONTROLLER:SSL".to_owned()];
        // A node without the role only dials that listener.
        secure_for_nodes("controller", self.is_voter(node), properties);
        if self.names.is_broker(node) {
            properties.set("inter.broker.listener.name", "REPLICATION");
            protocols.push("REPLICATION:SSL".to_owned());
            secure_for_nodes("replication", true, properties);
        }
        for listener in self.open_listeners(node) {
            protocols.push(format!(
                "{}:{}",
                listener.name.to_uppercase(),
                secure_for_clients(listener, &self.names, properties)
            ));
        }
        properties.set("listener.security.protocol.map", protocols.join(","));

        if let Some(authorization) = &self.spec.authorization {
            let users = [format!("User:{NODE_USER}")].into_iter().chain(authorization.super_users.clone());
            properties.set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
            properties.set("super.users", users.collect::<Vec<_>>().join(";"));
        }
    }
}

fn unasked_exposure(listener: &Listener) -> Option<String> {
    let name = &listener.name;
    match &listener.authentication {
        _ if listener.kind == ListenerType::Internal => None,
        None => Some(format!(
            "The listener {name} lets in anyone outside who can reach it. Give it a login, or confirm that with \
             authentication: {{type: None}}"
        )),
        Some(login) if login.kind == Login::Scram && listener.tls.is_none() && !login.allow_plaintext => Some(format!(
            "The listener {name} takes passwords from outside without TLS. Add tls: {{}}, or confirm that with \
             authentication.allowPlaintext: true"
        )),
        Some(_) => None,
    }
}

fn entry(listener: &str, address: impl std::fmt::Display) -> String {
    format!("{}://{address}", listener.to_uppercase())
}

fn set_store(properties: &mut Properties, listener: &str, store: &str, file: &str) {
    properties.set(format!("listener.name.{listener}.ssl.{store}.type"), "PEM");
    properties.set(format!("listener.name.{listener}.ssl.{store}.location"), format!("{}/{file}", files::DIRECTORY));
}

fn require_certificates(properties: &mut Properties, listener: &str, trusted: &str) {
    set_store(properties, listener, "truststore", trusted);
    properties.set(format!("listener.name.{listener}.ssl.client.auth"), "required");
}

fn secure_for_nodes(listener: &str, is_served: bool, properties: &mut Properties) {
    set_store(properties, listener, "keystore", files::NODE);
    if !is_served {
        return set_store(properties, listener, "truststore", files::NODE_CAS);
    }
    require_certificates(properties, listener, files::NODE_CAS);
    properties.set(format!("listener.name.{listener}.ssl.principal.mapping.rules"), format!("RULE:^.*$/{NODE_USER}/"));
}

/// Gives the listener's security protocol.
fn secure_for_clients(listener: &Listener, names: &Names, properties: &mut Properties) -> &'static str {
    let name = &listener.name;
    if listener.tls.is_some() {
        set_store(properties, name, "keystore", &files::listener(name));
    }
    if let Some(login) = listener.tokens() {
        tokens::configure(name, login, names, properties);
    }
    match listener.login() {
        Login::None | Login::OAuth | Login::ServiceAccount => {}
        Login::Tls => require_certificates(properties, name, files::CLIENT_CAS),
        Login::Scram => {
            if properties.get(SESSION.0).is_none() {
                properties.set(SESSION.0, SESSION.1);
            }
            properties.set(format!("listener.name.{name}.sasl.enabled.mechanisms"), "SCRAM-SHA-512,SCRAM-SHA-256");
            for mechanism in ["scram-sha-512", "scram-sha-256"] {
                let module = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
                properties.set(format!("listener.name.{name}.{mechanism}.sasl.jaas.config"), module);
            }
        }
    }
    match (![Login::None, Login::Tls].contains(&listener.login()), listener.tls.is_some()) {
        (false, false) => "PLAINTEXT",
        (false, true) => "SSL",
        (true, false) => "SASL_PLAINTEXT",
        (true, true) => "SASL_SSL",
    }
}
