//! Looks at a cluster as the first reconcile after an edit would, and has the rest rehearsed.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use k8s_openapi::jiff::Timestamp;
use kraftd_api::{Forecast, KafkaCluster, KafkaClusterSpec};
use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use serde_json::Value;
use tokio::runtime::Handle;

use super::admission::DryRuns;
use super::rehearsal::{Scene, rehearse};
use super::tenants::eviction;
use crate::api_server::explain;
use crate::certificates::store::Store;
use crate::certificates::{Authority, Side, mark_outdated_certificates};
use crate::context::Context;
use crate::observe::kafka::{self, Caller};
use crate::observe::kubernetes::{Objects, properties};
use crate::observe::{disks, site};
use crate::plan::Defaults;
use crate::reconcile::{new_cluster_id, observe, parse};

/// Others wait for their turn meanwhile.
const REHEARSAL_TIME: Duration = Duration::from_secs(30);
/// As in the definition of a KafkaCluster, whose rules a KafkaPreview that is written by hand has not met.
const MOST_BROKERS: i32 = 1000;
/// A pod's owner must have a UID, also in a dry run.
const NO_UID: &str = "00000000-0000-0000-0000-000000000000";

pub async fn forecast(context: &Context, namespace: &str, name: &str, proposed: Value) -> Result<Forecast> {
    let client = &context.client;
    let unread = |error: kube::Error| anyhow!("The operator cannot look at the cluster: {}", explain(&error));
    let spec: KafkaClusterSpec = serde_json::from_value(proposed).context("The operator cannot read the spec")?;
    let is_sized = spec.pool_sizes().all(|(_, size)| size >= 0) && spec.brokers() <= MOST_BROKERS;
    ensure!(is_sized, "Set replicas to between 1 and {MOST_BROKERS}, counting those of all pools");

    let resource = ApiResource::erase::<KafkaCluster>(&());
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    let stored = api.get_opt(name).await.map_err(unread)?.map(|object| parse(&object).0);
    let stored_spec = stored.as_ref().map(|stored| stored.spec.clone());
    let mut cluster = KafkaCluster { spec, ..stored.unwrap_or_else(|| KafkaCluster::new(name, Default::default())) };
    ensure!(cluster.metadata.deletion_timestamp.is_none(), "{name} is being deleted. Ask again once it is gone");
    cluster.metadata.namespace = Some(namespace.to_owned());
    cluster.metadata.uid.get_or_insert_with(|| NO_UID.to_owned());
    *cluster.metadata.generation.get_or_insert(0) += 1;

    let admitted = stored_spec.as_ref().map_or(&[][..], |spec| &spec.tenants);
    let eviction = eviction(client, namespace, admitted, &cluster.spec.tenants).await.map_err(unread)?;
    let now = Timestamp::now();
    let objects = Objects::list(client, &cluster).await.map_err(unread)?;
    let site = site::survey(client, &objects.names, &context.platform).await.map_err(unread)?;
    let store = Store::new(client, &context.memory, &cluster);
    let node_ca = Authority::load(&store, Side::Node).await;
    let tls = node_ca.map_err(|failure| failure.note().message.clone()).and_then(|it| it.operator_tls(now));
    let caller = tls.map(|tls| Caller { names: objects.names.clone(), tls });
    let mut observed = observe(client, &cluster, &objects, site, &caller, now).await;
    if let Ok(caller) = &caller {
        mark_outdated_certificates(&mut observed.pods, &store, caller).await;
        // A reconcile asks for these only once a plan needs them.
        if let Ok(metadata) = &mut observed.metadata {
            metadata.disks = disks::survey(caller, &metadata.unfenced).await;
            metadata.overrides = kafka::overrides(caller, &Vec::from_iter(metadata.unfenced.iter().copied())).await;
        }
    }

    let properties = objects.pods.iter().map(|(&node, pod)| (node, properties(pod))).collect();
    let scene = Scene { stored_spec, cluster: cluster.clone(), observed, properties };
    let mut dry_runs = DryRuns { runtime: Handle::current(), client: client.clone(), cluster, objects, store };
    let image = context.default_image.clone();
    // It computes for long, and the lease must be renewed meanwhile.
    let rehearsal = tokio::task::spawn_blocking(move || {
        let defaults = Defaults { image: &image, cluster_id: &new_cluster_id() };
        rehearse(scene, &defaults, &mut dry_runs, Instant::now() + REHEARSAL_TIME)
    });
    let mut forecast = rehearsal.await?;
    forecast.changes.splice(..0, eviction);
    Ok(forecast)
}
