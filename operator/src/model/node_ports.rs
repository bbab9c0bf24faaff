//! Keeps the ports of NodePort listeners, which clients and firewalls have written down.
//!
//! Services go with their KafkaCluster, so the ledger remembers their ports, and new Services ask for them again.

use kraftd_api::{Listener, ListenerType};
use kraftd_wire::NodeId;

use crate::model::layout::Layout;
use crate::observe::Observed;
use crate::volume::Ledger;

/// What stands for a broker's Service, or without one for the bootstrap Service, in annotations and in the ledger.
pub fn service_id(broker: Option<NodeId>) -> String {
    broker.map_or("bootstrap".to_owned(), |broker| broker.to_string())
}

fn pinned(broker: Option<NodeId>, listener: &Listener) -> Option<u16> {
    match broker {
        Some(broker) => listener.first_node_port?.checked_add(broker.0.try_into().ok()?),
        None => listener.bootstrap_node_port,
    }
}

impl Layout {
    /// The node port that a Service asks for: the spec's, or the one that it has, or the one that it last had.
    pub fn node_port(&self, broker: Option<NodeId>, listener: &Listener, observed: &Observed) -> Option<u16> {
        if listener.kind != ListenerType::NodePort {
            return None;
        }
        let remembered = || self.ledger.node_ports.get(&listener.name)?.get(&service_id(broker)).copied();
        pinned(broker, listener).or(self.present_node_port(broker, listener, observed)).or_else(remembered)
    }

    /// Whether the spec names the node port of the Service with this name, so that no other will do.
    pub fn pins_node_port(&self, service: &str) -> bool {
        self.node_port_services().any(|(broker, listener)| {
            pinned(broker, listener).is_some() && self.names.outside_service(broker, listener) == service
        })
    }

    /// The ports of Services that are gone stay, for a broker or a listener that comes back.
    pub fn remember_node_ports(&self, observed: &Observed, ledger: &mut Ledger) {
        for (broker, listener) in self.node_port_services() {
            if let Some(port) = self.present_node_port(broker, listener, observed) {
                ledger.node_ports.entry(listener.name.clone()).or_default().insert(service_id(broker), port);
            }
        }
    }

    fn present_node_port(&self, broker: Option<NodeId>, listener: &Listener, observed: &Observed) -> Option<u16> {
        observed.exposures.get(&self.names.outside_service(broker, listener))?.node_port
    }

    fn node_port_services(&self) -> impl Iterator<Item = (Option<NodeId>, &Listener)> {
        let listeners = self.spec.listeners.iter().filter(|listener| listener.kind == ListenerType::NodePort);
        listeners.flat_map(|listener| self.brokers().map(Some).chain([None]).map(move |broker| (broker, listener)))
    }
}
