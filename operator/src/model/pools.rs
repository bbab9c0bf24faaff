//! What a node takes from its pool, and what from the top level of the spec.

use k8s_openapi::api::core::v1::ResourceRequirements;
use kraftd_api::{Engine, PodTemplate, Pool, TOP_LEVEL_POOL};
use kraftd_wire::NodeId;

use super::layout::{Config, Layout};

impl Layout {
    /// The node's entry of `spec.pools`.
    pub fn pool(&self, node: NodeId) -> Option<&Pool> {
        self.spec.pool(self.names.pool(node))
    }

    pub fn brokers_of<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = NodeId> {
        self.brokers().filter(move |&broker| self.names.pool(broker) == pool)
    }

    /// Where the spec has the node's own fields: what comes between `spec.` and a name such as `resources`.
    pub fn place(&self, node: NodeId) -> String {
        match self.pool(node) {
            Some(pool) => format!("pools[{}].", pool.name),
            None if self.names.is_broker(node) => String::new(),
            None => "controllers.".to_owned(),
        }
    }

    /// False if its pool has left the spec, and the status has been lost since.
    pub fn has_stated_pool(&self, node: NodeId) -> bool {
        self.pool(node).is_some() || !self.names.is_broker(node) || self.names.pool(node) == TOP_LEVEL_POOL
    }

    pub fn engine(&self, node: NodeId) -> Engine {
        let of_pool = match self.has_stated_pool(node) {
            true => self.pool(node).and_then(|pool| pool.engine),
            false => self.ledger.nodes.get(&node).map(|member| member.engine),
        };
        self.wishes(node).and_then(|wishes| wishes.engine).or(of_pool).unwrap_or(self.spec.engine)
    }

    pub fn template(&self, node: NodeId) -> &PodTemplate {
        match self.names.is_broker(node) {
            true => self.pool(node).and_then(|pool| pool.pod_template.as_ref()).unwrap_or(&self.spec.pod_template),
            false => &self.spec.controllers.pod_template,
        }
    }

    pub fn resources(&self, node: NodeId) -> &ResourceRequirements {
        match self.names.is_broker(node) {
            true => self.pool(node).and_then(|pool| pool.resources.as_ref()).unwrap_or(&self.spec.resources),
            false => &self.spec.controllers.resources,
        }
    }

    /// Its pool's settings, over the cluster's.
    pub fn config_of(&self, node: NodeId) -> Config {
        let mut config = self.config.clone();
        config.extend(self.pool_configs.get(self.names.pool(node)).cloned().unwrap_or_default());
        config
    }
}
