//! The description of a cluster, and the settings that follow from it.

use std::collections::BTreeMap;
use std::fmt::Display;

use kraftd_wire::{NodeId, Uuid};

use super::node::Launch;
use super::{Cluster, Engine, Node, Roles};
use crate::Scratch;

/// A cluster to be. Node ids count from 1, in the order in which the nodes are added.
#[derive(Debug, Default)]
pub struct Builder {
    nodes: Vec<(Engine, Roles)>,
    /// For one node, or for all.
    settings: Vec<(Option<NodeId>, String, String)>,
    format_arguments: Vec<String>,
    production: bool,
    forgets_retries: bool,
}

impl Builder {
    pub fn nodes(mut self, count: usize, engine: Engine, roles: Roles) -> Self {
        self.nodes.extend(vec![(engine, roles); count]);
        self
    }

    /// Gives every node a setting.
    pub fn set(mut self, key: &str, value: impl Display) -> Self {
        self.settings.push((None, key.to_owned(), value.to_string()));
        self
    }

    pub fn set_on(mut self, node: NodeId, key: &str, value: impl Display) -> Self {
        self.settings.push((Some(node), key.to_owned(), value.to_string()));
        self
    }

    /// Adds arguments to `storage format`.
    pub fn format_with<'a>(mut self, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        self.format_arguments.extend(arguments.into_iter().map(str::to_owned));
        self
    }

    /// Leaves out all that makes a test cluster small and quick: Kafka's defaults hold, and its own JVM flags.
    pub fn production(self) -> Self {
        Self { production: true, ..self }
    }

    /// Has kraftd refuse the retries that Apache Kafka refuses.
    pub fn without_late_retries(self) -> Self {
        Self { forgets_retries: true, ..self }
    }

    /// Formats and starts every node, and waits until each broker lists all the others.
    #[track_caller]
    pub fn start(self) -> Cluster {
        let mut cluster = self.prepare();
        cluster.start_all();
        cluster
    }

    /// Writes the nodes' properties files, and does no more.
    pub fn prepare(self) -> Cluster {
        let scratch = Scratch::create();
        let launch = Launch {
            cluster_id: Uuid::random(&mut crate::rng()).to_string(),
            format_arguments: self.format_arguments.clone(),
            production: self.production,
        };
        let mut nodes: BTreeMap<_, _> = (1..)
            .map(NodeId)
            .zip(&self.nodes)
            .map(|(id, &(engine, roles))| (id, Node::new(id, engine, roles, launch.clone(), scratch.path())))
            .collect();
        let voters = nodes.values().filter(|node| node.roles().has_controller());
        let voters: Vec<_> = voters.map(|node| format!("{}@{}", node.id(), node.controller_endpoint())).collect();
        for (id, node) in &mut nodes {
            node.set("controller.quorum.voters", voters.join(","));
            if self.forgets_retries {
                node.set_variable("KRAFTD_LATE_RETRIES", false);
            }
            if !self.production {
                self.make_small(node);
            }
            for (_, key, value) in self.settings.iter().filter(|(only, ..)| only.is_none_or(|only| only == *id)) {
                node.set(key, value);
            }
        }
        Cluster { nodes, id: launch.cluster_id, scratch }
    }

    fn make_small(&self, node: &mut Node) {
        let replicas = self.nodes.iter().filter(|(_, roles)| roles.has_broker()).count().clamp(1, 3);
        node.set("offsets.topic.replication.factor", replicas)
            .set("offsets.topic.num.partitions", 3)
            .set("transaction.state.log.replication.factor", replicas)
            .set("transaction.state.log.min.isr", replicas.min(2))
            .set("transaction.state.log.num.partitions", 3)
            .set("share.coordinator.state.topic.replication.factor", replicas)
            .set("share.coordinator.state.topic.min.isr", replicas.min(2))
            .set("share.coordinator.state.topic.num.partitions", 3)
            .set("group.initial.rebalance.delay.ms", 0);
    }
}
