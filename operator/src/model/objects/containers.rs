//! The containers of a kraftd node's pod.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, EnvFromSource, EnvVar, HTTPGetAction, Probe, SecretEnvSource,
    SecurityContext, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kraftd_api::ObjectStore;
use kraftd_wire::NodeId;

use super::scheduling::resources;
use crate::model::layout::Layout;
use crate::names::{HTTP_PORT, OPERATOR, container};
use crate::paths::{FILES, files};
use crate::volume::{DATA, Mount};

const LATE_RETRIES: &str = "KRAFTD_LATE_RETRIES";
/// The termination message policy by which status can quote why a container ended.
pub const LAST_WORDS: &str = "FallbackToLogsOnError";

/// What the `restricted` Pod Security level asks of each container.
pub fn unprivileged() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".to_owned()]), add: None }),
        ..Default::default()
    }
}

pub fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.to_owned(), mount_path: path.to_owned(), ..Default::default() }
}

pub fn read_only(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { read_only: Some(true), ..mount(volume, path) }
}

pub fn variable(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.to_owned(), value: Some(value.to_owned()), value_from: None }
}

/// The variables by which a container logs in to a store.
pub fn keys(store: &ObjectStore) -> Option<Vec<EnvFromSource>> {
    let secret = SecretEnvSource { name: store.secret_name.clone()?, optional: None };
    Some(vec![EnvFromSource { secret_ref: Some(secret), ..Default::default() }])
}

pub fn command(words: &[&str]) -> Vec<String> {
    words.iter().copied().map(str::to_owned).collect()
}

/// The volumes that a node's pod mounts, by their names in the pod.
pub fn claims(layout: &Layout, node: NodeId) -> Vec<(String, Mount)> {
    let name = |volume: &str| if volume == DATA { DATA.to_owned() } else { format!("{DATA}-{volume}") };
    let member = layout.names.node(node);
    let mounted = member.volumes().filter(|(volume, _)| layout.is_mounted(node, volume));
    mounted.map(|(volume, mount)| (name(volume), mount.clone())).collect()
}

/// The init container, which formats, restores or inspects the volume.
pub fn preparing(layout: &Layout, node: NodeId) -> Container {
    let mut container = of_agent(layout, node, container::VOLUME, "prepare");
    // The template may have part of the way to a store: a proxy, a CA, or a file with a key.
    if let Some(restore) = layout.restoring() {
        let template = layout.template(node);
        container.env = Some(template.env.clone());
        container.env_from = keys(&restore.store);
        container.volume_mounts.get_or_insert_default().extend(template.volume_mounts.iter().cloned());
    }
    container
}

fn of_agent(layout: &Layout, node: NodeId, name: &str, step: &str) -> Container {
    let claims = claims(layout, node).into_iter().map(|(name, volume)| mount(&name, &volume.path));
    Container {
        name: name.to_owned(),
        image: Some(layout.image().to_owned()),
        command: Some(command(&[OPERATOR, "volume", step])),
        resources: Some(resources(layout, node)),
        termination_message_policy: Some(LAST_WORDS.to_owned()),
        volume_mounts: Some(claims.chain([read_only("files", FILES), read_only("tls", files::DIRECTORY)]).collect()),
        security_context: Some(SecurityContext { read_only_root_filesystem: Some(true), ..unprivileged() }),
        ..Default::default()
    }
}

/// The container that becomes the node.
pub fn serving(layout: &Layout, node: NodeId) -> Container {
    let port = |(name, number): (&str, u16)| ContainerPort {
        name: Some(name.to_owned()),
        container_port: number.into(),
        ..Default::default()
    };
    Container {
        env: Some(variables(&layout.template(node).env)),
        env_from: layout.tiering_of(node).and_then(keys),
        ports: Some(layout.ports(node).into_iter().chain([("http", HTTP_PORT)]).map(port).collect()),
        // A pod may wait for its order without end, and a restart would not shorten the wait.
        startup_probe: Some(probe("/livez", 1, i32::MAX)),
        liveness_probe: Some(probe("/livez", 10, 6)),
        readiness_probe: Some(probe("/readyz", 2, 3)),
        ..of_agent(layout, node, container::MAIN, "serve")
    }
}

pub fn probe(path: &str, period_seconds: i32, failures: i32) -> Probe {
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
