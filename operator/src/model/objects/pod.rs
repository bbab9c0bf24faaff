//! A node's pod.

use k8s_openapi::api::core::v1::{
    DownwardAPIVolumeFile, DownwardAPIVolumeSource, ObjectFieldSelector, PersistentVolumeClaimVolumeSource, Pod,
    PodSecurityContext, PodSpec, SeccompProfile, SecretVolumeSource, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kraftd_api::Engine;
use kraftd_wire::NodeId;

use super::scheduling::spread;
use super::{additions, annotation_text, apache_kafka, containers};
use crate::model::layout::Layout;
use crate::names::{Labels, annotation, container, label};
use crate::paths::{NAMESPACE_FILE, ORDER_FILE, PROPERTIES_FILE, UID_FILE};
use crate::revision::Revision;
use crate::volume::Order;

/// The annotation that names the container for `kubectl logs` and `kubectl exec`.
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// Without it, the cluster autoscaler removes no machine that has a pod of a controller which it does not know.
pub(super) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// The pod passes the `restricted` Pod Security level.
pub fn pod(layout: &Layout, node: NodeId, order: &Order, owner: &OwnerReference) -> Pod {
    let template = layout.template(node);
    let reports = !matches!(order, Order::Serve { .. });
    let mut spec = PodSpec {
        init_containers: reports.then(|| vec![containers::preparing(layout, node)]),
        containers: vec![containers::serving(layout, node)],
        volumes: Some(volumes(layout, node)),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        termination_grace_period_seconds: Some(template.termination_grace_period_seconds.unwrap_or(120)),
        security_context: Some(template.security_context.clone().unwrap_or_else(|| default_security(layout))),
        topology_spread_constraints: Some(spread(layout, node)),
        node_selector: template.node_selector.clone(),
        affinity: template.affinity.clone(),
        tolerations: template.tolerations.clone(),
        priority_class_name: template.priority_class_name.clone(),
        image_pull_secrets: template.image_pull_secrets.clone(),
        ..Default::default()
    };
    if layout.engine(node) == Engine::ApacheKafka {
        apache_kafka::adapt(&mut spec, layout, node);
    }
    additions::add(&mut spec, template, &layout.site);
    Pod { metadata: metadata(layout, node, order, owner), spec: Some(spec), status: None }
}

/// A file that the kubelet keeps equal to a field of the pod.
pub(super) fn file(path: &str, field_path: String) -> DownwardAPIVolumeFile {
    DownwardAPIVolumeFile {
        path: path.to_owned(),
        field_ref: Some(ObjectFieldSelector { field_path, api_version: None }),
        ..Default::default()
    }
}

fn volumes(layout: &Layout, node: NodeId) -> Vec<Volume> {
    let named = |name: &str| Volume { name: name.to_owned(), ..Default::default() };
    let mut files = vec![
        file(PROPERTIES_FILE, format!("metadata.annotations['{}']", annotation::PROPERTIES)),
        file(ORDER_FILE, format!("metadata.annotations['{}']", annotation::ORDER)),
        file(NAMESPACE_FILE, "metadata.namespace".to_owned()),
    ];
    files.extend(layout.tiering_of(node).map(|_| file(UID_FILE, "metadata.uid".to_owned())));
    let claims = containers::claims(layout, node).into_iter().map(|(name, mount)| Volume {
        persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource { claim_name: mount.claim, read_only: None }),
        ..named(&name)
    });
    let secret = SecretVolumeSource { secret_name: Some(layout.names.node_secret(node)), ..Default::default() };
    let files = DownwardAPIVolumeSource { items: Some(files), default_mode: None };
    let others =
        [Volume { secret: Some(secret), ..named("tls") }, Volume { downward_api: Some(files), ..named("files") }];
    claims.chain(others).collect()
}

pub(super) fn default_security(layout: &Layout) -> PodSecurityContext {
    let id = (!layout.site.platform.assigned_user_ids).then_some(1000);
    PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: id,
        run_as_group: id,
        fs_group: id,
        fs_group_change_policy: Some("OnRootMismatch".to_owned()),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".to_owned(), localhost_profile: None }),
        ..Default::default()
    }
}

pub fn labels(layout: &Layout, node: NodeId) -> Labels {
    let mut labels = Labels(layout.template(node).labels.clone());
    labels.0.remove(label::VOTER);
    labels.0.extend(layout.names.node_labels(node).0);
    if layout.is_voter(node) { labels.with(label::VOTER, true) } else { labels }
}

fn metadata(layout: &Layout, node: NodeId, order: &Order, owner: &OwnerReference) -> ObjectMeta {
    let mut annotations = layout.template(node).annotations.clone();
    // It evicts, so the disruption budget still decides when.
    annotations.entry(SAFE_TO_EVICT.to_owned()).or_insert_with(|| "true".to_owned());
    annotations.retain(|key, _| !key.starts_with(annotation::PREFIX));
    let node_container = if layout.engine(node) == Engine::ApacheKafka { container::KAFKA } else { container::MAIN };
    annotations.extend([
        (annotation::ORDER.to_owned(), annotation_text(order)),
        (annotation::PROPERTIES.to_owned(), layout.properties(node).to_string()),
        (annotation::REVISION.to_owned(), annotation_text(&Revision::of(layout, node))),
        (DEFAULT_CONTAINER.to_owned(), node_container.to_owned()),
    ]);
    if layout.is_closed(node) {
        annotations.insert(annotation::CLOSED.to_owned(), "true".to_owned());
    }
    ObjectMeta {
        annotations: Some(annotations),
        ..super::metadata(layout.names.pod(node), labels(layout, node), owner)
    }
}
