//! A node's pod.

use k8s_openapi::api::core::v1::EnvVar;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_api::Engine;
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::scheduling::{resources, spread};
use crate::certificates::files;
use crate::layout::Layout;
use crate::names::{HTTP_PORT, Labels, OPERATOR, annotation, label};
use crate::revision::Revision;
use crate::volume::Order;
use crate::volume::agent::{FILES, NAMESPACE_FILE, ORDER_FILE, PROPERTIES_FILE, VOLUME};

pub const MAIN_CONTAINER: &str = "kraftd";
pub const VOLUME_CONTAINER: &str = "volume";

const LATE_RETRIES: &str = "KRAFTD_LATE_RETRIES";
/// Without it, the cluster autoscaler removes no machine that has a pod of a controller which it does not know.
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// The pod passes the `restricted` Pod Security level.
pub fn pod(layout: &Layout, node: NodeId, order: &Order, owner: &OwnerReference) -> Value {
    let template = layout.template(node);
    let file = |path, key| json!({"path": path, "fieldRef": {"fieldPath": format!("metadata.annotations['{key}']")}});
    let reports = !matches!(order, Order::Serve { .. });
    let mut pod = json!({
        "metadata": metadata(layout, node, order, owner),
        "spec": {
            "initContainers": reports.then(|| [container(layout, node, VOLUME_CONTAINER, "prepare")]),
            "containers": [main_container(layout, node)],
            "volumes": [
                {"name": "data", "persistentVolumeClaim": {"claimName": layout.names.claim(node)}},
                {"name": "tls", "secret": {"secretName": layout.names.node_secret(node)}},
                {"name": "files", "downwardAPI": {"items": [
                    file(PROPERTIES_FILE, annotation::PROPERTIES),
                    file(ORDER_FILE, annotation::ORDER),
                    {"path": NAMESPACE_FILE, "fieldRef": {"fieldPath": "metadata.namespace"}},
                ]}},
            ],
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": template.termination_grace_period_seconds.unwrap_or(120),
            "securityContext": template.security_context.as_ref().map_or_else(|| default_security(layout), |own| json!(own)),
            "topologySpreadConstraints": spread(layout, node),
            "nodeSelector": template.node_selector,
            "affinity": template.affinity,
            "tolerations": template.tolerations,
            "priorityClassName": template.priority_class_name,
            "imagePullSecrets": template.image_pull_secrets,
        },
    });
    if layout.engine(node) == Engine::ApacheKafka {
        crate::engine::pod::adapt(&mut pod, layout, node);
    }
    pod
}

fn default_security(layout: &Layout) -> Value {
    let id = (!layout.site.platform.assigned_user_ids).then_some(1000);
    json!({
        "runAsNonRoot": true,
        "runAsUser": id,
        "runAsGroup": id,
        "fsGroup": id,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    })
}

pub fn labels(layout: &Layout, node: NodeId) -> Labels {
    let mut labels = Labels(layout.template(node).labels.clone());
    labels.0.remove(label::VOTER);
    labels.0.extend(layout.names.node_labels(node).0);
    if layout.is_voter(node) { labels.with(label::VOTER, true) } else { labels }
}

fn metadata(layout: &Layout, node: NodeId, order: &Order, owner: &OwnerReference) -> Value {
    let mut annotations = layout.template(node).annotations.clone();
    // It evicts, so the disruption budget still decides when.
    annotations.entry(SAFE_TO_EVICT.to_owned()).or_insert_with(|| "true".to_owned());
    annotations.retain(|key, _| !key.starts_with(annotation::PREFIX));
    annotations.extend([
        (annotation::ORDER.to_owned(), json!(order).to_string()),
        (annotation::PROPERTIES.to_owned(), layout.properties(node).to_string()),
        (annotation::REVISION.to_owned(), json!(Revision::of(layout, node)).to_string()),
        ("kubectl.kubernetes.io/default-container".to_owned(), MAIN_CONTAINER.to_owned()),
    ]);
    let mut metadata = super::metadata(layout.names.pod(node), labels(layout, node), owner);
    metadata["annotations"] = json!(annotations);
    metadata
}

fn container(layout: &Layout, node: NodeId, name: &str, step: &str) -> Value {
    json!({
        "name": name,
        "image": layout.image(),
        "command": [OPERATOR, "volume", step],
        "resources": resources(layout, node),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": "data", "mountPath": VOLUME},
            {"name": "files", "mountPath": FILES, "readOnly": true},
            {"name": "tls", "mountPath": files::DIRECTORY, "readOnly": true},
        ],
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

fn main_container(layout: &Layout, node: NodeId) -> Value {
    let probe = |path, period, failures| {
        json!({
            "httpGet": {"path": path, "port": "http"},
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        })
    };
    let ports = layout.ports(node).into_iter().chain([("http", HTTP_PORT)]);
    let mut container = container(layout, node, MAIN_CONTAINER, "serve");
    container["env"] = variables(&layout.template(node).env);
    container["ports"] = ports.map(|(name, port)| json!({"name": name, "containerPort": port})).collect();
    // A pod may wait for its order without end, and a restart would not shorten the wait.
    container["startupProbe"] = probe("/livez", 1, i32::MAX);
    container["livenessProbe"] = probe("/livez", 10, 6);
    container["readinessProbe"] = probe("/readyz", 2, 3);
    container
}

fn variables(own: &[EnvVar]) -> Value {
    let http = json!({"name": "KRAFTD_HTTP_ADDRESS", "value": format!(":{HTTP_PORT}")});
    // A cluster keeps its image when the operator is upgraded, and in 0.1.0's this is not the default.
    let retries = own.iter().all(|it| it.name != LATE_RETRIES).then(|| json!({"name": LATE_RETRIES, "value": "true"}));
    own.iter().map(|variable| json!(variable)).chain([http]).chain(retries).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_retries_are_on_unless_the_manifest_names_them() {
        let values = |own: &[EnvVar]| {
            let all: Vec<EnvVar> = serde_json::from_value(variables(own)).unwrap();
            Vec::from_iter(all.into_iter().filter(|it| it.name == LATE_RETRIES).filter_map(|it| it.value))
        };
        assert_eq!(values(&[]), ["true"]);
        assert_eq!(
            values(&[EnvVar { name: LATE_RETRIES.into(), value: Some("false".into()), value_from: None }]),
            ["false"]
        );
    }
}
