//! How topics and brokers look to the clients of one listener.

use std::collections::BTreeMap;

use kraftd_controller::check_topic_name;
use kraftd_metadata::{Broker, Image, Partition};
use kraftd_wire::{Endpoint, ErrorCode, NodeId};

/// The error for a name that no topic has.
pub(super) fn missing_topic_error(name: &str) -> ErrorCode {
    check_topic_name(name).map_or_else(|error| error.code, |()| ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

/// The registered brokers that have a certain listener.
pub(super) struct Reachable<'a>(BTreeMap<NodeId, (&'a Broker, Endpoint)>);

impl<'a> Reachable<'a> {
    pub fn through(image: &'a Image, listener: &str) -> Self {
        Self(image.brokers().filter_map(|broker| Some((broker.id(), (broker, broker.endpoint(listener)?)))).collect())
    }

    /// By id, fenced or not.
    pub fn brokers(&self) -> impl Iterator<Item = (&'a Broker, &Endpoint)> {
        self.0.values().map(|(broker, endpoint)| (*broker, endpoint))
    }

    pub fn is_alive(&self, id: NodeId) -> bool {
        self.0.get(&id).is_some_and(|(broker, _)| !broker.is_fenced())
    }

    /// What clients are told is the controller: a broker that will forward for them, and best the one that they asked.
    pub fn stand_in_for_controller(&self, asked: NodeId) -> NodeId {
        let candidates = self.brokers().map(|(broker, _)| broker).filter(|broker| !broker.is_fenced());
        let best = candidates.min_by_key(|broker| (broker.in_controlled_shutdown(), broker.id() != asked));
        best.map_or(NodeId::NONE, Broker::id)
    }

    /// The partition's leader, if clients can be sent to it.
    pub fn leader(&self, partition: &Partition) -> NodeId {
        if self.0.contains_key(&partition.leader) { partition.leader } else { NodeId::NONE }
    }

    pub fn offline_replicas(&self, partition: &Partition) -> Vec<NodeId> {
        let online =
            |id, dir| self.0.get(id).is_some_and(|(broker, _)| !broker.is_fenced() && broker.has_online_dir(dir));
        let replicas = partition.replicas.iter().zip(&partition.directories);
        replicas.filter(|&(id, &dir)| !online(id, dir)).map(|(id, _)| *id).collect()
    }
}
