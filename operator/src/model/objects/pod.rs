//! A node's pod.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, DownwardAPIVolumeFile, DownwardAPIVolumeSource, EnvVar, HTTPGetAction,
    ObjectFieldSelector, PersistentVolumeClaimVolumeSource, Pod, PodSecurityContext, PodSpec, Probe, SeccompProfile,
    SecretVolumeSource, SecurityContext, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kraftd_api::Engine;
use kraftd_wire::NodeId;

use super::annotation_text;
use super::scheduling::{resources, spread};
use crate::certificates::files;
use crate::layout::Layout;
use crate::names::{HTTP_PORT, Labels, OPERATOR, annotation, label};
use crate::revision::Revision;
use crate::volume::Order;
use crate::volume::agent::{FILES, NAMESPACE_FILE, ORDER_FILE, PROPERTIES_FILE, VOLUME};

pub const MAIN_CONTAINER: &str = "kraftd";
pub const VOLUME_CONTAINER: &str = "volume";
/// The annotation that names the container for `kubectl logs` and `kubectl exec`.
pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

const LATE_RETRIES: &str = "KRAFTD_LATE_RETRIES";
/// Without it, the cluster autoscaler removes no machine that has a pod of a controller which it does not know.
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// The pod passes the `restricted` Pod Security level.
pub fn pod(layout: &Layout, node: NodeId, order: &Order, owner: &OwnerReference) -> Pod {
    let template = layout.template(node);
    let reports = !matches!(order, Order::Serve { .. });
    let mut metadata = metadata(layout, node, order, owner);
    let mut spec = PodSpec {
        init_containers: reports.then(|| vec![container(layout, node, VOLUME_CONTAINER, "prepare")]),
        containers: vec![main_container(layout, node)],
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
        crate::engine::pod::adapt(&mut metadata, &mut spec, layout, node);
    }
    Pod { metadata, spec: Some(spec), status: None }
}

fn volumes(layout: &Layout, node: NodeId) -> Vec<Volume> {
    let named = |name: &str| Volume { name: name.to_owned(), ..Default::default() };
    let file = |path: &str, field_path: String| DownwardAPIVolumeFile {
        path: path.to_owned(),
        field_ref: Some(ObjectFieldSelector { field_path, api_version: None }),
        ..Default::default()
    };
    let files = vec![
        file(PROPERTIES_FILE, format!("metadata.annotations['{}']", annotation::PROPERTIES)),
        file(ORDER_FILE, format!("metadata.annotations['{}']", annotation::ORDER)),
        file(NAMESPACE_FILE, "metadata.namespace".to_owned()),
    ];
    let claim = PersistentVolumeClaimVolumeSource { claim_name: layout.names.claim(node), read_only: None };
    let secret = SecretVolumeSource { secret_name: Some(layout.names.node_secret(node)), ..Default::default() };
    let files = DownwardAPIVolumeSource { items: Some(files), default_mode: None };
    vec![
        Volume { persistent_volume_claim: Some(claim), ..named("data") },
        Volume { secret: Some(secret), ..named("tls") },
        Volume { downward_api: Some(files), ..named("files") },
    ]
}

fn default_security(layout: &Layout) -> PodSecurityContext {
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
    annotations.extend([
        (annotation::ORDER.to_owned(), annotation_text(order)),
        (annotation::PROPERTIES.to_owned(), layout.properties(node).to_string()),
        (annotation::REVISION.to_owned(), annotation_text(&Revision::of(layout, node))),
        (DEFAULT_CONTAINER.to_owned(), MAIN_CONTAINER.to_owned()),
    ]);
    if layout.is_closed(node) {
        annotations.insert(annotation::CLOSED.to_owned(), "true".to_owned());
    }
    ObjectMeta {
        annotations: Some(annotations),
        ..super::metadata(layout.names.pod(node), labels(layout, node), owner)
    }
}

pub fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.to_owned(), mount_path: path.to_owned(), ..Default::default() }
}

pub fn variable(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.to_owned(), value: Some(value.to_owned()), value_from: None }
}

pub fn command(words: &[&str]) -> Vec<String> {
    words.iter().copied().map(str::to_owned).collect()
}

fn container(layout: &Layout, node: NodeId, name: &str, step: &str) -> Container {
    let read_only = |volume, path| VolumeMount { read_only: Some(true), ..mount(volume, path) };
    Container {
        name: name.to_owned(),
        image: Some(layout.image().to_owned()),
        command: Some(command(&[OPERATOR, "volume", step])),
        resources: Some(resources(layout, node)),
        termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
        volume_mounts: Some(vec![mount("data", VOLUME), read_only("files", FILES), read_only("tls", files::DIRECTORY)]),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".to_owned()]), add: None }),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn main_container(layout: &Layout, node: NodeId) -> Container {
    let port = |(name, number): (&str, u16)| ContainerPort {
        name: Some(name.to_owned()),
        container_port: number.into(),
        ..Default::default()
    };
    Container {
        env: Some(variables(&layout.template(node).env)),
        ports: Some(layout.ports(node).into_iter().chain([("http", HTTP_PORT)]).map(port).collect()),
        // A pod may wait for its order without end, and a restart would not shorten the wait.
        startup_probe: Some(probe("/livez", 1, i32::MAX)),
        liveness_probe: Some(probe("/livez", 10, 6)),
        readiness_probe: Some(probe("/readyz", 2, 3)),
        ..container(layout, node, MAIN_CONTAINER, "serve")
    }
}

fn probe(path: &str, period_seconds: i32, failures: i32) -> Probe {
    let port = IntOrString::String("http".to_owned());
    Probe {
        http_get: Some(HTTPGetAction { path: Some(path.to_owned()), port, ..Default::default() }),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(5),
        failure_threshold: Some(failures),
        ..Default::default()
    }
}

fn variables(own: &[EnvVar]) -> Vec<EnvVar> {
    let http = variable("KRAFTD_HTTP_ADDRESS", &format!(":{HTTP_PORT}"));
    // A cluster keeps its image when the operator is upgraded, and in 0.1.0's this is not the default.
    let retries = own.iter().all(|it| it.name != LATE_RETRIES).then(|| variable(LATE_RETRIES, "true"));
    own.iter().cloned().chain([http]).chain(retries).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_retries_are_on_unless_the_manifest_names_them() {
        let values = |own: &[EnvVar]| {
            Vec::from_iter(variables(own).into_iter().filter(|it| it.name == LATE_RETRIES).filter_map(|it| it.value))
        };
        assert_eq!(values(&[]), ["true"]);
        assert_eq!(values(&[variable(LATE_RETRIES, "false")]), ["false"]);
    }
}
