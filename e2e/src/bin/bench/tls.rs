//! A cluster whose clients, replicas and controllers all speak TLS.

use kraftd_e2e::{Cluster, Engine, Port};

use crate::load;

const CERTIFICATE: &str = "certificate.pem";
const LISTENER: &str = "SECURE://";

/// The plain listener stays for the harness, which creates topics and sends no records.
pub fn start(engine: Engine) -> (Cluster, Vec<Port>) {
    let mut cluster = load::three_nodes(engine).prepare();
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("the name is valid");
    let trusted = cluster.scratch().write(CERTIFICATE, &own.cert.pem());
    let keys = cluster.scratch().write("keys.pem", &(own.signing_key.serialize_pem() + &own.cert.pem()));
    let secure = |id| {
        let (node, port) = (cluster.node_mut(id), Port::claim());
        let listeners = format!("{},{LISTENER}{}", node.setting("listeners"), port.endpoint());
        node.set("listeners", listeners).set("inter.broker.listener.name", "SECURE");
        node.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SSL,SECURE:SSL");
        node.set("ssl.keystore.type", "PEM").set("ssl.keystore.location", &keys);
        node.set("ssl.truststore.type", "PEM").set("ssl.truststore.location", &trusted);
        port
    };
    let ports = [1, 2, 3].map(kraftd_wire::NodeId).map(secure).into();
    cluster.start_all();
    (cluster, ports)
}

/// What the load program needs to reach such a cluster, if this is one.
pub fn arguments(cluster: &Cluster) -> Option<Vec<String>> {
    let (_, address) = cluster.node(cluster.brokers()[0]).setting("listeners").split_once(LISTENER)?;
    Some(vec![format!("-brokers={address}"), format!("-ca={}", cluster.directory().join(CERTIFICATE).display())])
}
