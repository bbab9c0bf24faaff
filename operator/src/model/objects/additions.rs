//! What a pod template adds to a node's pod: containers, volumes and a service account.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use kraftd_api::PodTemplate;

use super::containers::{LAST_WORDS, unprivileged};
use super::scheduling::with_defaults;
use crate::site::Site;

/// The node's own container is the first of `spec`, and stays so.
pub fn add(spec: &mut PodSpec, template: &PodTemplate, site: &Site) {
    let complete = |container| completed(container, site);
    if let Some(node) = spec.containers.first_mut() {
        node.volume_mounts.get_or_insert_default().extend(template.volume_mounts.iter().cloned());
    }
    spec.containers.extend(template.containers.iter().map(complete));
    if !template.init_containers.is_empty() {
        // They go first, so that the operator's report is about the volume as they have left it.
        let own = spec.init_containers.take().unwrap_or_default();
        spec.init_containers = Some(template.init_containers.iter().map(complete).chain(own).collect());
    }
    spec.volumes.get_or_insert_default().extend(template.volumes.iter().cloned());
    if let Some(account) = &template.service_account_name {
        spec.service_account_name = Some(account.clone());
        // The account's own setting then decides.
        spec.automount_service_account_token = None;
    }
}

/// Fills in what the `restricted` Pod Security level, a quota and the status need of a container.
fn completed(container: &Container, site: &Site) -> Container {
    let mut container = container.clone();
    container.security_context.get_or_insert_with(unprivileged);
    container.termination_message_policy.get_or_insert_with(|| LAST_WORDS.to_owned());
    container.resources = Some(with_defaults(&container.resources.unwrap_or_default(), site));
    container
}
