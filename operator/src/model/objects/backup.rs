//! The backup's pod. It takes from the brokers' pod template what lets it run, and log in to a store, where they can.

use k8s_openapi::api::core::v1::{
    Affinity, Container, ContainerPort, DownwardAPIVolumeSource, Pod, PodSpec, SecretVolumeSource, SecurityContext,
    Toleration, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kraftd_api::{Backup, PodTemplate};

use super::containers::{LAST_WORDS, command, keys, probe, read_only, unprivileged, variable};
use super::pod::{SAFE_TO_EVICT, default_security, file};
use super::scheduling::with_defaults;
use crate::model::layout::Layout;
use crate::names::{HTTP_PORT, Labels, OPERATOR, REPLICATION_PORT, annotation, container, label};
use crate::observe::stores::Keys;
use crate::paths::{FILES, ORDER_FILE, UID_FILE, files};
use crate::revision::digest;

/// So many brokers are named for it to begin at.
const BOOTSTRAP_BROKERS: usize = 3;
/// It has no volume, and a second one takes over safely, so it need not wait Kubernetes' five minutes for its machine.
const MACHINE_PATIENCE_SECONDS: i64 = 20;

/// What the pod is made from, with the Secrets that it reads only at its start. `None` until it has a login.
pub fn revision(layout: &Layout, backup: &Backup) -> Option<String> {
    let Keys::Found { digest: login, .. } = layout.secrets.get(&layout.names.backup_secret())? else { return None };
    let keys = layout.keys_of(&backup.store).ok()?;
    Some(digest(&(backup, layout.image(), template(layout), bootstrap_servers(layout), login, keys)))
}

pub fn labels(layout: &Layout) -> Labels {
    let mut labels = Labels(layout.spec.pod_template.labels.clone());
    labels.0.retain(|key, _| !key.starts_with(annotation::PREFIX));
    labels.0.extend(layout.names.labels().with(label::ROLE, label::BACKUP).0);
    labels
}

/// It passes the `restricted` Pod Security level.
pub fn pod(layout: &Layout, backup: &Backup, owner: &OwnerReference) -> Pod {
    let template = template(layout);
    let mut annotations = template.annotations.clone();
    annotations.retain(|key, _| !key.starts_with(annotation::PREFIX));
    annotations.entry(SAFE_TO_EVICT.to_owned()).or_insert_with(|| "true".to_owned());
    annotations.extend(revision(layout, backup).map(|revision| (annotation::REVISION.to_owned(), revision)));
    let spec = PodSpec {
        containers: vec![container(layout, backup, &template)],
        volumes: Some(volumes(layout).into_iter().chain(template.volumes).collect()),
        // An account's own setting decides.
        automount_service_account_token: template.service_account_name.is_none().then_some(false),
        service_account_name: template.service_account_name,
        enable_service_links: Some(false),
        security_context: Some(template.security_context.unwrap_or_else(|| default_security(layout))),
        node_selector: template.node_selector,
        affinity: template.affinity,
        tolerations: Some(template.tolerations.into_iter().flatten().chain(impatience()).collect()),
        priority_class_name: template.priority_class_name,
        image_pull_secrets: template.image_pull_secrets,
        ..Default::default()
    };
    let metadata = super::metadata(layout.names.backup_pod(), labels(layout), owner);
    Pod { metadata: ObjectMeta { annotations: Some(annotations), ..metadata }, spec: Some(spec), status: None }
}

/// Without sidecars, rules about other pods, and volumes that may be a broker's alone.
fn template(layout: &Layout) -> PodTemplate {
    let mut template = layout.spec.pod_template.clone();
    let is_mounted = |volume: &Volume| template.volume_mounts.iter().any(|mount| mount.name == volume.name);
    let is_shared = |volume: &Volume| volume.persistent_volume_claim.is_none() && volume.ephemeral.is_none();
    template.volumes.retain(|volume| is_mounted(volume) && is_shared(volume));
    template.volume_mounts.retain(|mount| template.volumes.iter().any(|volume| volume.name == mount.name));
    PodTemplate {
        affinity: template.affinity.map(|it| Affinity { node_affinity: it.node_affinity, ..Default::default() }),
        topology_spread_constraints: None,
        termination_grace_period_seconds: None,
        containers: Vec::new(),
        init_containers: Vec::new(),
        ..template
    }
}

/// The listener between brokers is the one that every cluster has, whatever it offers its clients.
fn bootstrap_servers(layout: &Layout) -> String {
    let brokers = layout.wanted_brokers.iter().take(BOOTSTRAP_BROKERS);
    Vec::from_iter(brokers.map(|&broker| layout.names.endpoint(broker, REPLICATION_PORT).to_string())).join(",")
}

fn container(layout: &Layout, backup: &Backup, template: &PodTemplate) -> Container {
    let mut words = command(&[OPERATOR, "backup", "--", &format!("--http=0.0.0.0:{HTTP_PORT}")]);
    words.extend(backup.store.flags());
    words.extend(backup.retention.iter().map(|retention| format!("--retention={retention}")));
    // As variables, they also serve the commands that a person runs in the pod.
    let cluster = [
        variable("KRAFTD_BOOTSTRAP_SERVER", &bootstrap_servers(layout)),
        variable("KRAFTD_COMMAND_CONFIG", &format!("{}/{}", files::DIRECTORY, files::CLIENT_SETTINGS)),
    ];
    let mounts: [VolumeMount; 2] = [read_only("files", FILES), read_only("tls", files::DIRECTORY)];
    let port = ContainerPort { name: Some("http".to_owned()), container_port: HTTP_PORT.into(), ..Default::default() };
    Container {
        name: container::MAIN.to_owned(),
        image: Some(layout.image().to_owned()),
        command: Some(words),
        env: Some(template.env.iter().cloned().chain(cluster).collect()),
        env_from: keys(&backup.store),
        ports: Some(vec![port]),
        resources: Some(with_defaults(&backup.resources, &layout.site)),
        volume_mounts: Some(mounts.into_iter().chain(template.volume_mounts.iter().cloned()).collect()),
        startup_probe: Some(probe("/livez", 1, i32::MAX)),
        liveness_probe: Some(probe("/livez", 10, 6)),
        readiness_probe: Some(probe("/readyz", 2, 3)),
        security_context: Some(SecurityContext { read_only_root_filesystem: Some(true), ..unprivileged() }),
        termination_message_policy: Some(LAST_WORDS.to_owned()),
        ..Default::default()
    }
}

fn volumes(layout: &Layout) -> [Volume; 2] {
    let named = |name: &str| Volume { name: name.to_owned(), ..Default::default() };
    let permit = file(ORDER_FILE, format!("metadata.annotations['{}']", annotation::ORDER));
    let items = Some(vec![permit, file(UID_FILE, "metadata.uid".to_owned())]);
    let secret = SecretVolumeSource { secret_name: Some(layout.names.backup_secret()), ..Default::default() };
    [
        Volume { downward_api: Some(DownwardAPIVolumeSource { items, default_mode: None }), ..named("files") },
        Volume { secret: Some(secret), ..named("tls") },
    ]
}

fn impatience() -> [Toleration; 2] {
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(|key| Toleration {
        key: Some(key.to_owned()),
        operator: Some("Exists".to_owned()),
        effect: Some("NoExecute".to_owned()),
        toleration_seconds: Some(MACHINE_PATIENCE_SECONDS),
        value: None,
    })
}
