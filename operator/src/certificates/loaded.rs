//! Running Apache Kafka in kraftd's place, from the official image.
//!
//! That image's entry point formats any empty volume, so it is never run. An init container lends the pod this
//! program, which guards the volume as it does for kraftd, and then becomes Kafka's start script. A container of the
//! kraftd image answers the probes.

pub mod launch;
pub mod pod;
pub mod probes;

use std::collections::BTreeMap;

use kraftd_api::Engine;
use kraftd_wire::NodeId;

use crate::certificates::store::Store;
use crate::certificates::{is_a_nodes, own_leaf};
use crate::layout::Layout;
use crate::names::{CONTROLLER_PORT, Pool, REPLICATION_PORT};
use crate::observe::kafka::Caller;
use crate::observe::{Phase, Pod};

/// The image of new clusters that name none.
pub const DEFAULT_IMAGE: &str = "apache/kafka:4.4.0";

impl Layout {
    pub fn engine(&self, node: NodeId) -> Engine {
        self.spec.nodes.iter().find(|it| it.id == node.0).and_then(|it| it.engine).unwrap_or(self.spec.engine)
    }

    pub fn apache_kafka_image(&self) -> &str {
        self.spec.images.apache_kafka.as_deref().unwrap_or(&self.founding.default_apache_kafka_image)
    }
}

/// Where a node always answers other nodes, whatever roles it has.
fn node_port(node: NodeId) -> u16 {
    if Pool::of(node) == Pool::Broker { REPLICATION_PORT } else { CONTROLLER_PORT }
}

/// Finds the Apache Kafka nodes that started before their Secret last changed. Their quorum client never reloads it.
pub async fn mark_outdated_certificates(pods: &mut BTreeMap<NodeId, Pod>, store: &Store, caller: &Caller) {
    let serving = pods.iter_mut().filter(|(_, pod)| pod.engine == Engine::ApacheKafka && pod.phase == Phase::Ready);
    let checks = serving.map(async |(&node, pod)| {
        let secret = store.open(store.names.node_secret(node), is_a_nodes).await.ok();
        let stored = secret.and_then(|it| own_leaf(it.remembered.as_ref().unwrap_or(&it.entries)));
        let presented = caller.certificate_of(node, node_port(node)).await;
        pod.certificates_outdated = stored.zip(presented).is_some_and(|(stored, presented)| stored != presented);
    });
    futures::future::join_all(checks).await;
}
