//! How the pod of an Apache Kafka node differs from a kraftd node's.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements, Volume};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kraftd_wire::NodeId;

use super::containers::{command, mount, variable};
use super::scheduling::resources;
use crate::model::layout::Layout;
use crate::names::{HTTP_PORT, OPERATOR, container};
use crate::paths::{AGENT, SCRATCH};

const HEAP: &str = "KAFKA_HEAP_OPTS";
const SCRATCH_VOLUME: &str = "scratch";

/// Turns a kraftd node's pod into one that runs Apache Kafka.
pub fn adapt(spec: &mut PodSpec, layout: &Layout, node: NodeId) {
    let Some(main) = spec.containers.first_mut() else { return };
    main.volume_mounts.get_or_insert_default().push(mount(SCRATCH_VOLUME, SCRATCH));
    let own = resources(layout, node);
    let id = format!("--node-id={node}");
    let host = format!("--host={}", layout.names.endpoint(node, 0).host);
    let probes_command = [OPERATOR, "apache-kafka", "probes", &id, &host];
    let mut probes = beside(main, container::MAIN, &probes_command, probes_resources(layout, &own));
    // It also finds out whether the store's path is this cluster's, and needs the node's login for that.
    if layout.tiering_of(node).is_some() {
        probes.env.clone_from(&main.env);
        probes.env_from.clone_from(&main.env_from);
        probes.volume_mounts.get_or_insert_default().extend(layout.template(node).volume_mounts.iter().cloned());
    }
    let lending = beside(main, container::LENDING, &[OPERATOR, "apache-kafka", "lend"], own);
    run_kafka(main, layout, node);

    spec.containers.push(probes);
    spec.init_containers.get_or_insert_default().push(lending);
    let scratch = Volume { name: SCRATCH_VOLUME.to_owned(), empty_dir: Some(Default::default()), ..Default::default() };
    spec.volumes.get_or_insert_default().push(scratch);
}

/// A container of the kraftd image, with the mounts and the restrictions of the node's own.
fn beside(main: &Container, name: &str, words: &[&str], resources: ResourceRequirements) -> Container {
    Container {
        name: name.to_owned(),
        command: Some(command(words)),
        resources: Some(resources),
        image: main.image.clone(),
        volume_mounts: main.volume_mounts.clone(),
        security_context: main.security_context.clone(),
        termination_message_policy: main.termination_message_policy.clone(),
        ..Default::default()
    }
}

fn run_kafka(main: &mut Container, layout: &Layout, node: NodeId) {
    main.name = container::KAFKA.to_owned();
    main.image = Some(layout.apache_kafka_image().to_owned());
    main.command = Some(command(&[AGENT, "volume", "serve", "--apache-kafka"]));
    let is_limited = resources(layout, node).limits.is_some_and(|limits| limits.contains_key("memory"));
    if is_limited && layout.template(node).env.iter().all(|it| it.name != HEAP) {
        main.env.get_or_insert_default().push(variable(HEAP, "-XX:MaxRAMPercentage=50"));
    }
    // Without the name `http`, nothing is scraped for the metrics that only kraftd has.
    main.ports.get_or_insert_default().retain(|port| port.container_port != i32::from(HTTP_PORT));
    let probes = main.startup_probe.iter_mut().chain(&mut main.readiness_probe);
    for request in probes.filter_map(|probe| probe.http_get.as_mut()) {
        request.port = IntOrString::Int(HTTP_PORT.into());
    }
    // From outside, a JVM that hangs looks like one that recovers its logs.
    main.liveness_probe = None;
}

/// A quota needs of every container what it needs of the node's own.
fn probes_resources(layout: &Layout, node: &ResourceRequirements) -> ResourceRequirements {
    let small = [("cpu", "100m"), ("memory", "128Mi")];
    let mut small = BTreeMap::from(small.map(|(name, amount)| (name.to_owned(), Quantity(amount.to_owned()))));
    // Equal requests and limits leave a Guaranteed pod so.
    if node.limits.is_some() {
        return ResourceRequirements { requests: Some(small.clone()), limits: Some(small), ..Default::default() };
    }
    small.retain(|name, _| node.requests.iter().any(|it| it.contains_key(name)) && !layout.site.ranged.contains(name));
    ResourceRequirements { requests: Some(small), ..Default::default() }
}
