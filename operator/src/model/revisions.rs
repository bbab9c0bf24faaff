//! The revision that the spec gives a node's pod, and how a pod's differs from it.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{Engine, Listener};
use kraftd_wire::NodeId;
use serde::Serialize;
use serde_json::{Value, json};

use super::layout::Layout;
use crate::revision::{Revision, TIERING, digest, ignored};
use crate::settings::{changes_at_run_time, is_ignored};

const TIERING_KEYS: &str = "tieredStorage's Secret";

impl Revision {
    pub fn of(layout: &Layout, node: NodeId) -> Self {
        Self::with_config(layout, node, &layout.config_of(node))
    }

    /// The parts of the spec that have changed since, and matter to the node.
    pub fn changes(&self, layout: &Layout, node: NodeId) -> BTreeSet<String> {
        let mut config = layout.config_of(node);
        if layout.engine(node) == Engine::Kraftd {
            config.retain(|key, _| !is_ignored(key));
            config.extend(self.ignored.clone());
        }
        let wanted = Self::with_config(layout, node, &config).parts;
        // A pod that has its keys is better than one that cannot get any.
        let has_keys = layout.tiering().is_none_or(|store| layout.keys_of(store).is_ok());
        let parts = self.parts.keys().chain(wanted.keys()).filter(|part| has_keys || *part != TIERING_KEYS);
        parts.filter(|part| self.parts.get(*part) != wanted.get(*part)).cloned().collect()
    }

    /// Whether the pod tiers to the store that is in force.
    pub fn has_tiering(&self, layout: &Layout, node: NodeId) -> bool {
        tiering(layout, node).is_some_and(|(name, digest)| self.parts.get(&name) == Some(&digest))
    }

    fn with_config(layout: &Layout, node: NodeId, config: &BTreeMap<String, String>) -> Self {
        let needs_restart: BTreeMap<_, _> = config.iter().filter(|(key, _)| !changes_at_run_time(key)).collect();
        // The rest of a listener is in its Services, its certificate and the pod's order.
        let shape = |it: &Listener| (it.name.clone(), it.port, it.tls.is_some(), it.credential());
        let listeners: Vec<_> = layout.open_listeners(node).map(shape).collect();
        let token_rules = |it: &Listener| it.tokens().map(|it| json!([it.issuer, it.audience, it.username_claim]));
        let tokens = layout.open_listeners(node).filter_map(|it| Some((&it.name, token_rules(it)?)));
        let apache_kafka_image = (layout.engine(node) == Engine::ApacheKafka).then(|| layout.apache_kafka_image());
        let parts = [
            part("image", &layout.image()),
            part("engine", &apache_kafka_image),
            part("config", &needs_restart),
            part("roles", &layout.roles(node)),
            part("resources", layout.resources(node)),
            part("podTemplate", layout.template(node)),
            part("listeners", &listeners),
            part("authentication", &BTreeMap::from_iter(tokens)),
            part("authorization", &layout.spec.authorization.as_ref().map(|it| &it.super_users)),
            part("rack", &layout.spec.rack),
            part("volumes", &layout.names.node(node).further),
            part("restartedAt", &layout.spec.restarted_at),
            tiering(layout, node),
            part(TIERING_KEYS, &layout.tiering_of(node).and_then(|store| layout.keys_of(store).ok()?)),
            // It goes when the restore has ended, so no pod that serves has those keys.
            part("restore", &layout.restoring().map(|restore| [layout.keys_of(&restore.store).ok()])),
        ];
        Self {
            parts: parts.into_iter().flatten().collect(),
            ignored: ignored(needs_restart.iter().map(|(key, value)| (key.as_str(), value.as_str()))),
        }
    }
}

/// A dedicated controller knows only that there is a store.
fn tiering(layout: &Layout, node: NodeId) -> Option<(String, String)> {
    part(TIERING, &layout.tiering().map(|_| [layout.tiering_of(node)]))
}

/// A part's name and digest, unless it is unset.
fn part(name: &str, value: &impl Serialize) -> Option<(String, String)> {
    let is_unset = match json!(value) {
        Value::Null => true,
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    };
    (!is_unset).then(|| (name.to_owned(), digest(value)))
}
