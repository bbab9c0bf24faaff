//! How the pod of an Apache Kafka node differs from a kraftd node's.

use k8s_openapi::api::core::v1::ResourceRequirements;
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::launch::{AGENT, SCRATCH};
use crate::layout::Layout;
use crate::names::{HTTP_PORT, OPERATOR};
use crate::objects::scheduling::resources;

/// The container that runs the node. The one named `kraftd` then answers the probes, and has the tools.
pub const KAFKA_CONTAINER: &str = "kafka";
pub const LENDING_CONTAINER: &str = "kraftd-agent";

const HEAP: &str = "KAFKA_HEAP_OPTS";

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}

/// A quota needs of every container what it needs of the node's own.
fn probes_resources(layout: &Layout, node: &ResourceRequirements) -> Value {
    let small = [("cpu", "100m"), ("memory", "128Mi")];
    // Equal requests and limits leave a Guaranteed pod so.
    if node.limits.is_some() {
        return json!({"requests": Value::from_iter(small), "limits": Value::from_iter(small)});
    }
    let is_needed =
        |name: &str| node.requests.iter().any(|it| it.contains_key(name)) && !layout.site.ranged.contains(name);
    json!({"requests": Value::from_iter(small.into_iter().filter(|(name, _)| is_needed(name)))})
}

/// Turns a kraftd node's pod into one that runs Apache Kafka.
pub fn adapt(pod: &mut Value, layout: &Layout, node: NodeId) {
    pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"] = json!(KAFKA_CONTAINER);
    let spec = &mut pod["spec"];
    push(&mut spec["volumes"], json!({"name": "scratch", "emptyDir": {}}));
    let kafka = &mut spec["containers"][0];
    push(&mut kafka["volumeMounts"], json!({"name": "scratch", "mountPath": SCRATCH}));

    let like_it = |name: Value, command: Value, resources: Value| {
        let mut container = json!({"name": name, "command": command, "resources": resources});
        for key in ["image", "volumeMounts", "securityContext", "terminationMessagePolicy"] {
            container[key] = kafka[key].clone();
        }
        container
    };
    let lending =
        like_it(json!(LENDING_CONTAINER), json!([OPERATOR, "apache-kafka", "lend"]), kafka["resources"].clone());
    let own = resources(layout, node);
    let limited = own.limits.as_ref();
    let (id, host) = (format!("--node-id={node}"), format!("--host={}", layout.names.endpoint(node, 0).host));
    let probes = like_it(
        kafka["name"].clone(),
        json!([OPERATOR, "apache-kafka", "probes", id, host]),
        probes_resources(layout, &own),
    );

    kafka["name"] = json!(KAFKA_CONTAINER);
    kafka["image"] = json!(layout.apache_kafka_image());
    kafka["command"] = json!([AGENT, "volume", "serve", "--apache-kafka"]);
    if limited.is_some_and(|it| it.contains_key("memory")) && layout.template(node).env.iter().all(|it| it.name != HEAP)
    {
        push(&mut kafka["env"], json!({"name": HEAP, "value": "-XX:MaxRAMPercentage=50"}));
    }
    // Without the name `http`, nothing is scraped for the metrics that only kraftd has.
    if let Value::Array(ports) = &mut kafka["ports"] {
        ports.retain(|port| port["containerPort"] != HTTP_PORT);
    }
    for probe in ["startupProbe", "readinessProbe"] {
        kafka[probe]["httpGet"]["port"] = json!(HTTP_PORT);
    }
    // From outside, a JVM that hangs looks like one that recovers its logs.
    kafka["livenessProbe"] = Value::Null;

    push(&mut spec["initContainers"], lending);
    push(&mut spec["containers"], probes);
}
