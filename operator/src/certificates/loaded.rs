//! Whether a node has loaded its Secret, as the certificate that it presents shows.

use std::collections::BTreeMap;

use kraftd_api::Engine;
use kraftd_wire::NodeId;

use super::authority::Certificate;
use super::secrets::is_a_nodes;
use super::store::Store;
use crate::memory::Entries;
use crate::observe::kafka::Caller;
use crate::observe::{Phase, Pod};
use crate::paths::files;

/// The certificate that a node with these entries presents to other nodes.
pub fn own_leaf(entries: &Entries) -> Option<rustls::pki_types::CertificateDer<'static>> {
    Certificate::from_store(entries.get(files::NODE)?)?.leaf().ok()
}

/// Finds the Apache Kafka nodes that started before their Secret last changed. Their quorum client never reloads it.
pub async fn mark_outdated_certificates(pods: &mut BTreeMap<NodeId, Pod>, store: &Store, caller: &Caller) {
    let serving = pods.iter_mut().filter(|(_, pod)| pod.engine == Engine::ApacheKafka && pod.phase == Phase::Ready);
    let checks = serving.map(async |(&node, pod)| {
        let secret = store.open(caller.names.node_secret(node), is_a_nodes).await.ok();
        let stored = secret.and_then(|it| own_leaf(it.remembered.as_ref().unwrap_or(&it.entries)));
        let presented = caller.certificate_of(node, caller.names.role(node).port()).await;
        pod.certificates_outdated = stored.zip(presented).is_some_and(|(stored, presented)| stored != presented);
    });
    futures::future::join_all(checks).await;
}
