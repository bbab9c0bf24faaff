//! Finds what would keep a pod from running although the API server takes it: a port that is taken, or a volume whose
//! source does not exist.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Secret, Volume};
use kraftd_api::PodTemplate;
use kraftd_wire::NodeId;
use kube::api::ListParams;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use super::{Refusal, sidecars};
use crate::api_server::explain;

/// An object that a volume cannot do without.
#[derive(Debug, PartialEq)]
enum Source<'a> {
    Secret(&'a str),
    ConfigMap(&'a str),
    Claim(&'a str),
}

/// `ports` are those that the node listens on.
pub async fn check(
    client: &Client,
    namespace: &str,
    node: NodeId,
    template: &PodTemplate,
    ports: &[u16],
) -> Option<Refusal> {
    let refusal = |message, is_final| Some(Refusal { node, message, is_final });
    if let Some(message) = taken_port(template, ports) {
        return refusal(message, true);
    }
    for volume in &template.volumes {
        for source in sources(volume) {
            let (kind, name, found) = match source {
                // The operator may get Secrets and not list them, and the other two the other way round.
                Source::Secret(name) => {
                    let found = Api::<Secret>::namespaced(client.clone(), namespace).get_metadata_opt(name).await;
                    ("Secret", name, found.map(|found| found.is_some()))
                }
                Source::ConfigMap(name) => ("ConfigMap", name, is_listed::<ConfigMap>(client, namespace, name).await),
                Source::Claim(name) => {
                    ("PersistentVolumeClaim", name, is_listed::<PersistentVolumeClaim>(client, namespace, name).await)
                }
            };
            let need = format!("the volume {} needs the {kind} {name}", volume.name);
            match found {
                Ok(true) => {}
                Ok(false) => return refusal(format!("{need}, which does not exist"), true),
                Err(error) => return refusal(format!("{need}: {}", explain(&error)), false),
            }
        }
    }
    None
}

async fn is_listed<K>(client: &Client, namespace: &str, name: &str) -> kube::Result<bool>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
{
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    Ok(!Api::<K>::namespaced(client.clone(), namespace).list_metadata(&named).await?.items.is_empty())
}

fn taken_port(template: &PodTemplate, ports: &[u16]) -> Option<String> {
    let native = template.init_containers.iter().filter(|container| sidecars::is_native(container));
    template.containers.iter().chain(native).find_map(|container| {
        let over_tcp =
            container.ports.iter().flatten().filter(|it| it.protocol.as_deref().is_none_or(|it| it == "TCP"));
        let port =
            over_tcp.map(|it| it.container_port).find(|&port| ports.iter().any(|&own| i32::from(own) == port))?;
        Some(format!("the container {} has the port {port}, on which the node listens", container.name))
    })
}

fn sources(volume: &Volume) -> Vec<Source<'_>> {
    let projections = || volume.projected.iter().flat_map(|it| it.sources.iter().flatten());
    let secrets = volume.secret.iter().filter_map(|it| Some((it.secret_name.as_ref()?, it.optional)));
    let secrets = secrets.chain(projections().filter_map(|it| it.secret.as_ref()).map(|it| (&it.name, it.optional)));
    let maps = volume.config_map.iter().map(|it| (&it.name, it.optional));
    let maps = maps.chain(projections().filter_map(|it| it.config_map.as_ref()).map(|it| (&it.name, it.optional)));
    let secrets = secrets.map(|(name, optional)| (Source::Secret(name), optional));
    let maps = maps.map(|(name, optional)| (Source::ConfigMap(name), optional));
    let claims = volume.persistent_volume_claim.iter().map(|it| (Source::Claim(&it.claim_name), None));
    secrets.chain(maps).chain(claims).filter(|(_, optional)| *optional != Some(true)).map(|(it, _)| it).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_volume_needs_every_source_that_is_not_optional() {
        let projected = json!([{"secret": {"name": "a"}}, {"configMap": {"name": "b", "optional": true}}]);
        let volumes = json!([
            {"name": "v", "projected": {"sources": projected}},
            {"name": "v", "secret": {"secretName": "c", "optional": true}},
            {"name": "v", "configMap": {"name": "d"}},
            {"name": "v", "persistentVolumeClaim": {"claimName": "e"}},
            {"name": "v", "emptyDir": {}},
        ]);
        let volumes: Vec<Volume> = serde_json::from_value(volumes).unwrap();
        let needed = Vec::from_iter(volumes.iter().flat_map(sources));
        assert_eq!(needed, [Source::Secret("a"), Source::ConfigMap("d"), Source::Claim("e")]);
    }

    #[test]
    fn a_port_is_taken_only_for_a_container_that_runs_beside_the_node() {
        let taken = |list: &str, policy: Option<&str>, protocol: &str| {
            let ports = json!([{"containerPort": 9404, "protocol": protocol}]);
            let template = json!({list: [{"name": "exporter", "restartPolicy": policy, "ports": ports}]});
            taken_port(&serde_json::from_value(template).unwrap(), &[9092, 9404])
        };
        assert!(taken("containers", None, "TCP").unwrap().contains("exporter has the port 9404"));
        assert!(taken("initContainers", Some("Always"), "TCP").is_some());
        assert_eq!(taken("initContainers", None, "TCP"), None);
        assert_eq!(taken("containers", None, "UDP"), None);
    }
}
