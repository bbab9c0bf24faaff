//! Where things are inside a node's pod. The operator builds the pod by these, and its agent reads by them.

/// Where a pod has the files below. The kubelet keeps them equal to the pod's metadata.
pub const FILES: &str = "/etc/kraftd";
pub const PROPERTIES_FILE: &str = "server.properties";
pub const ORDER_FILE: &str = "order.json";
pub const NAMESPACE_FILE: &str = "namespace";
pub const UID_FILE: &str = "uid";

/// The one directory, beside the volumes, that the pod's containers can write to. They share it.
pub const SCRATCH: &str = "/tmp";
/// This program, as an init container leaves it. The static build runs on any C library.
pub const AGENT: &str = "/tmp/kraftd-operator";

/// Where Apache Kafka's container must have the jars of Aiven's plug-in for tiered storage.
pub const TIERING_PLUGIN: &str = "/opt/kafka/tiered-storage";

/// The entries of a node's Secret, which its pod has as files.
pub mod files {
    pub const DIRECTORY: &str = "/etc/kraftd-tls";
    pub const NODE: &str = "node.pem";
    pub const NODE_CAS: &str = "node-ca.crt";
    pub const CLIENT_CAS: &str = "client-ca.crt";

    /// In the backup's Secret, beside the first two: the settings by which it uses them.
    pub const CLIENT_SETTINGS: &str = "client.properties";

    /// The public keys of an issuer of tokens, by a name for that.
    pub fn keys(issuer: &str) -> String {
        format!("keys-{issuer}.json")
    }

    pub fn listener(name: &str) -> String {
        format!("listener-{name}.pem")
    }
}
