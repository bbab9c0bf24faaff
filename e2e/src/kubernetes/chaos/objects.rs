//! The objects of a namespace at one moment, and the names of those that the run creates.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kraftd_config::Properties;
use serde_json::Value;

pub const CLUSTER: &str = "kafkaclusters/demo";
pub const TOPIC: &str = "kafkatopics/numbers";
/// The load's user, which has a password.
pub const WRITER: &str = "kafkausers/writer";
/// A user with a certificate, which comes in by a node port.
pub const VISITOR: &str = "kafkausers/visitor";
pub const RESOURCES: [&str; 4] = [CLUSTER, TOPIC, WRITER, VISITOR];

/// Objects by their names as kubectl takes them, such as `pods/demo-broker-0`.
#[derive(Clone, Debug, Default)]
pub struct Objects(pub BTreeMap<String, Arc<Value>>);

impl Objects {
    /// Null if it does not exist.
    pub fn get(&self, name: &str) -> &Value {
        self.0.get(name).map_or(&Value::Null, |object| object)
    }

    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let all = self.0.iter().map(|(name, object)| (name.as_str(), &**object));
        all.filter(move |(name, _)| kind_of(name) == kind)
    }

    /// The cluster's pods, by node id.
    pub fn pods(&self) -> impl Iterator<Item = (i64, &Value)> {
        self.of_kind("pods").filter_map(|(name, pod)| Some((node_of(name)?, pod)))
    }

    pub fn secret_entry(&self, secret: &str, key: &str) -> Option<String> {
        let encoded = self.get(&format!("secrets/{secret}"))["data"][key].as_str()?;
        String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
    }

    /// Where a user's Secret tells its applications to connect.
    pub fn bootstrap_servers(&self, secret: &str) -> Option<String> {
        let properties = Properties::parse(self.secret_entry(secret, "client.properties")?.as_bytes()).ok()?;
        properties.get("bootstrap.servers").map(str::to_owned)
    }

    #[cfg(test)]
    pub fn with(mut self, name: &str, object: Value) -> Self {
        self.0.insert(name.to_owned(), Arc::new(object));
        self
    }
}

pub fn kind_of(name: &str) -> &str {
    name.split_once('/').map_or(name, |(kind, _)| kind)
}

pub fn without_kind(name: &str) -> &str {
    name.split_once('/').map_or(name, |(_, name)| name)
}

/// The node whose pod or claim has this name.
pub fn node_of(name: &str) -> Option<i64> {
    name.rsplit_once('-')?.1.parse().ok()
}

pub fn is_broker(node: i64) -> bool {
    node < 9000
}

pub fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Null if the object has none of this type.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    elements(&object["status"]["conditions"]).find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_true(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}
