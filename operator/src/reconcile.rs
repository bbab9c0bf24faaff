//! Watches KafkaClusters and reconciles each by itself: observe, plan, apply, report.
//!
//! A reconcile does not wait for a step to take effect: the next one finds out whether it has.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kraftd_api::{Engine, KafkaCluster, KafkaClusterSpec, KafkaClusterStatus};
use kraftd_wire::{NodeId, Uuid};
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta, PostParams};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use tokio::task::AbortHandle;
use tracing::{debug, warn};

use crate::apply::Writer;
use crate::certificates::store::Store;
use crate::certificates::{Authority, Keeper, Kept, Side, mark_outdated_certificates};
use crate::context::Context;
use crate::model::layout::Layout;
use crate::model::objects;
use crate::names::{HTTP_PORT, Labels, Names, OPERATOR, label};
use crate::note::Note;
use crate::observe::kafka::{self, Caller};
use crate::observe::kubernetes::Objects;
use crate::observe::lookout::Lookout;
use crate::observe::{
    Metadata, Observed, Phase, Refusal, copies, disks, prerequisites, removals, routes, site, stores, trial,
};
use crate::plan::{self, Defaults, Plan};
use crate::report::{events, status};
use crate::site::Site;
use crate::volume::{Ledger, Order};

/// Kafka has no watch, so a cluster is asked this often; and more often while the operator waits for it.
const IDLE_INTERVAL: Duration = Duration::from_secs(5);
const BUSY_INTERVAL: Duration = Duration::from_secs(1);

type Cluster = ObjectRef<PartialObjectMeta<KafkaCluster>>;

/// One [`Lookout`] for each cluster, which asks for a reconcile when it sees a change.
struct Lookouts {
    posted: Mutex<HashMap<Cluster, AbortHandle>>,
    alarms: mpsc::UnboundedSender<Cluster>,
}

impl Lookouts {
    fn post(&self, cluster: Cluster, lookout: Lookout) {
        let alarms = self.alarms.clone();
        let alarm = cluster.clone();
        let task = tokio::spawn(async move {
            if lookout.sees_a_change(IDLE_INTERVAL).await {
                alarms.unbounded_send(alarm).ok();
            }
        });
        let mut posted = self.posted.lock().unwrap_or_else(PoisonError::into_inner);
        posted.retain(|_, task| !task.is_finished());
        posted.insert(cluster, task.abort_handle()).inspect(AbortHandle::abort);
    }
}

/// Reconciles the clusters of one namespace, or of all, for ever.
pub async fn watch(context: Arc<Context>, namespace: Option<&str>) {
    let client = context.watcher.clone();
    // Only metadata is watched, so one resource that cannot be parsed stops no other.
    let (clusters, pods): (Api<PartialObjectMeta<KafkaCluster>>, Api<PartialObjectMeta<Pod>>) = match namespace {
        Some(namespace) => (Api::namespaced(client.clone(), namespace), Api::namespaced(client, namespace)),
        None => (Api::all(client.clone()), Api::all(client)),
    };
    let managed = Labels::default().with(label::MANAGED_BY, OPERATOR).query();
    let (alarms, alarmed) = mpsc::unbounded();
    let lookouts = Arc::new(Lookouts { posted: Mutex::default(), alarms });
    let reconcile = |cluster: Arc<PartialObjectMeta<KafkaCluster>>, context: Arc<Context>| {
        let lookouts = lookouts.clone();
        async move {
            let _stopwatch = context.metrics.reconciles.start();
            let outcome = reconcile(&context, &lookouts, &ObjectRef::from_obj(&cluster)).await;
            outcome.inspect_err(|_| context.metrics.failed_reconciles.inc())
        }
    };
    Controller::new(clusters, watcher::Config::default())
        .owns(pods, watcher::Config::default().labels(&managed))
        .reconcile_on(alarmed)
        .with_config(controller::Config::default().debounce(Duration::from_millis(100)))
        .run(reconcile, |_, _, _| Action::requeue(IDLE_INTERVAL), context.clone())
        .for_each(async |outcome| match outcome {
            Ok(_) => {}
            Err(controller::Error::ObjectNotFound(gone)) => context.forget(gone.namespace.as_deref(), &gone.name),
            Err(error) => warn!("{:#}", anyhow::Error::new(error)),
        })
        .await;
}

async fn reconcile(context: &Context, lookouts: &Lookouts, key: &Cluster) -> kube::Result<Action> {
    let client = &context.client;
    let namespace = key.namespace.as_deref().unwrap_or_default();
    let name = &key.name;
    let api =
        Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &ApiResource::erase::<KafkaCluster>(&()));
    let Some(object) = api.get_opt(name).await?.filter(|object| object.metadata.deletion_timestamp.is_none()) else {
        context.forget(Some(namespace), name);
        return Ok(Action::await_change());
    };
    let now = Timestamp::now();
    let (cluster, unreadable) = parse(&object);
    // The rest may fail each time, in a process that has reported nothing yet.
    cluster.status.iter().for_each(|status| context.metrics.note(namespace, name, status));
    let objects = Objects::list(client, &cluster).await?;
    let site = site::survey(client, &Names::of(&cluster), &context.platform).await?;
    let mut store = Store::new(client, &context.memory, &cluster);
    let node_ca = Authority::load(&store, Side::Node).await;
    let tls = node_ca.as_ref().map_err(|failure| failure.note().message.clone()).and_then(|it| it.operator_tls(now));
    let caller = tls.map(|tls| Caller { names: objects.names.clone(), tls });
    let mut observed = observe(client, &cluster, &objects, site, &caller, now).await;
    if let Ok(metadata) = &mut observed.metadata {
        metadata.resizes = context.memory.resizes(&store.names);
        context.gauges.read(&store.names, &mut metadata.spaces);
        metadata.traffic = context.meters.traffic(&store.names);
    }
    if let Ok(caller) = &caller {
        if let Ok(metadata) = &observed.metadata {
            lookouts.post(key.clone(), Lookout::new(caller.clone(), metadata));
        }
        mark_outdated_certificates(&mut observed.pods, &store, caller).await;
    }

    let defaults = Defaults { image: &context.default_image, cluster_id: &new_cluster_id() };
    let mut plan = match unreadable {
        Some(note) => Plan { stalls: vec![note], ..Plan::default() },
        None => plan::plan(&cluster, &observed, &defaults),
    };
    observed.refusal = try_pods(client, &cluster, &objects, &observed, &plan).await;
    if observed.refusal.is_some() {
        plan = plan::plan(&cluster, &observed, &defaults);
    }
    let layout = plan.layout.clone();
    let layout = layout.as_ref();
    let observed = &observed;
    let owner = &owner(&cluster);
    let caller = caller.as_ref().ok();
    let mut kept = Kept::default();
    match (node_ca, layout) {
        (Ok(node_ca), Some(layout)) => {
            store.identify(layout, observed);
            let issuers = &context.issuers;
            kept =
                Keeper { store: &store, layout, observed, owner, caller, issuers, now }.keep(node_ca, &mut plan).await;
        }
        (Ok(_), None) => {}
        (Err(failure), _) => {
            plan.fail(failure);
            kept = Kept::unread(cluster.status.as_ref());
        }
    }
    // With the original's certificates, a copy could get into the original.
    if layout.is_some_and(|layout| layout.is_arriving()) && !kept.nodes_have_certificates {
        plan.steps.retain(|step| !step.action.lets_serve());
    }
    let names = layout.map_or(&objects.names, |layout| &layout.names);
    let writer = Writer { client, names: names.clone(), owner, objects: &objects, observed, layout, caller };
    writer.apply(&mut plan).await;
    for node in kept.renewed {
        writer.refresh(node).await;
    }
    let done = plan.steps.iter().filter(|step| !step.action.is_bookkeeping()).map(|step| &step.why).chain(&kept.notes);
    let done = done.chain(plan.backup.iter().map(|(_, why)| why));
    events::publish(context, &cluster, events::of_steps(done)).await;
    let mishaps = plan.mishaps.iter().map(|it| events::warning(it.reason, &it.message)).collect();
    events::publish(context, &cluster, mishaps).await;

    context.metrics.note_certificates(&store.names, &kept.ends);
    if !cluster.spec.tenants.is_empty() && !context.platform.read_namespaces {
        plan.warnings.push(
            "No tenant is admitted, as the operator may not read namespaces. Set the chart's readNamespaces".into(),
        );
    }
    plan.warnings.extend(context.memory.warnings(names));
    plan.warnings.extend(context.strays.warning(names, &objects, observed).await);
    let mut status = status::status(&cluster, observed, &plan, now);
    status.certificate_authorities = kept.signers.or(status.certificate_authorities);
    let action = report(context, &api, object, &cluster, status).await;
    if let Some(caller) = caller {
        context.meters.tend(plan.metering, caller, &objects, observed.metadata.as_ref().ok()).await;
    }
    action
}

/// What makes an object go with its KafkaCluster. One that was read has the name and the UID for that.
pub fn owner(cluster: &KafkaCluster) -> OwnerReference {
    cluster.controller_owner_ref(&()).unwrap_or_default()
}

/// Dry runs of the pods that the plan is about to make, or to make again.
async fn try_pods(
    client: &Client,
    cluster: &KafkaCluster,
    objects: &Objects,
    observed: &Observed,
    plan: &Plan,
) -> Option<Refusal> {
    let layout = plan.layout.as_ref()?;
    for node in plan.pods_to_try(observed) {
        let refusal = try_pod(client, cluster, objects, layout, node).await;
        if refusal.is_some() {
            return refusal;
        }
    }
    None
}

pub async fn try_pod(
    client: &Client,
    cluster: &KafkaCluster,
    objects: &Objects,
    layout: &Layout,
    node: NodeId,
) -> Option<Refusal> {
    if let Some(refusal) = layout.tiering_refusal(node) {
        return Some(refusal);
    }
    let pod = objects::pod::pod(layout, node, &Order::Inspect, &owner(cluster));
    let namespace = &layout.names.namespace;
    if let Some(refusal) = trial::try_out(client, namespace, node, &pod, objects.pods.get(&node)).await {
        return Some(refusal);
    }
    let ports = Vec::from_iter(layout.ports(node).into_iter().map(|(_, port)| port).chain([HTTP_PORT]));
    prerequisites::check(client, namespace, node, layout.template(node), &ports).await
}

async fn report(
    context: &Context,
    api: &Api<DynamicObject>,
    mut object: DynamicObject,
    cluster: &KafkaCluster,
    status: KafkaClusterStatus,
) -> kube::Result<Action> {
    let name = &cluster.name_any();
    context.metrics.note(&cluster.namespace().unwrap_or_default(), name, &status);
    if cluster.status.as_ref() != Some(&status) {
        object.data["status"] = json!(status);
        match api.replace_status(name, &PostParams::default(), &object).await {
            Ok(_) => events::publish(context, cluster, events::of_changes(cluster.status.as_ref(), &status)).await,
            Err(kube::Error::Api(error)) if error.is_conflict() => debug!("{name} changed meanwhile"),
            Err(error) => return Err(error),
        }
    }
    let busy =
        ["Reconciling", "Rebalancing"].iter().any(|kind| status.condition(kind).is_some_and(|it| it.status == "True"));
    Ok(Action::requeue(if busy { BUSY_INTERVAL } else { IDLE_INTERVAL }))
}

/// A spec that cannot be read is replaced by an empty one, which serves only to report that.
pub fn parse(object: &DynamicObject) -> (KafkaCluster, Option<Note>) {
    let status = serde_json::from_value::<KafkaClusterStatus>(object.data["status"].clone()).ok();
    let (spec, unreadable) = match serde_json::from_value(object.data["spec"].clone()) {
        Ok(spec) => (spec, None),
        Err(error) => (Default::default(), Some(Note::new("InvalidSpec", format!("The spec cannot be read: {error}")))),
    };
    (KafkaCluster { metadata: object.metadata.clone(), spec, status }, unreadable)
}

pub async fn observe(
    client: &Client,
    cluster: &KafkaCluster,
    objects: &Objects,
    site: Site,
    caller: &Result<Caller, String>,
    now: Timestamp,
) -> Observed {
    let routes = routes::survey(client, cluster, now).await;
    let pods = objects.pods(client, cluster, now).await;
    let was_led = cluster.status.as_ref().is_some_and(|status| status.quorum.is_some()) && !cluster.spec.stopped;
    let quorum = match caller {
        Ok(caller) if was_led => kafka::quorum_after_election(caller, &pods).await,
        Ok(caller) => kafka::quorum(caller, &pods).await,
        Err(why) => Err(why.clone()),
    };
    let mut metadata = match (caller, &quorum) {
        (Ok(caller), Ok(quorum)) => kafka::metadata(caller, &pods, quorum).await,
        (Err(why), _) | (_, Err(why)) => Err(why.clone()),
    };
    let soundings = match caller {
        Ok(caller) if metadata.is_err() => kafka::soundings(caller, &pods).await,
        _ => Default::default(),
    };
    let (volumes, further) = objects.volumes(client, now).await;
    if let (Ok(caller), Ok(metadata)) = (caller, &mut metadata) {
        let ledgers = Vec::from_iter(volumes.values().filter(|it| it.is_formed()).filter_map(|it| it.ledger.as_ref()));
        let is_ready = |broker: &NodeId| pods.get(broker).is_some_and(|pod| pod.phase == Phase::Ready);
        let serving = Vec::from_iter(metadata.unfenced.iter().copied().filter(is_ready));
        look_closer(caller, &cluster.spec, &ledgers, &serving, metadata).await;
    }
    let removals = removals::pending(client, &objects.names, &pods).await;
    let mut stores = stores::survey(client, cluster, objects, &pods, &volumes, now).await;
    if let (Ok(caller), Ok(metadata)) = (caller, &metadata) {
        let apache_kafka =
            pods.iter().filter(|(_, pod)| pod.engine == Engine::ApacheKafka && pod.phase == Phase::Ready);
        stores.backlogs =
            copies::backlogs(caller, &Vec::from_iter(apache_kafka.map(|(&node, _)| node)), metadata).await;
    }
    Observed {
        stores,
        roster: objects.roster.clone(),
        names: objects.names.clone(),
        removals,
        volumes,
        further,
        exposures: objects.exposures(now),
        routes,
        site,
        pods,
        quorum,
        metadata,
        soundings,
        refusal: None,
    }
}

/// Asks each broker for what only it knows. The larger answers are asked for only while a plan needs them.
async fn look_closer(
    caller: &Caller,
    spec: &KafkaClusterSpec,
    ledgers: &[&Ledger],
    serving: &[NodeId],
    metadata: &mut Metadata,
) {
    metadata.spaces = disks::spaces(caller, serving).await;
    let shuffles = |broker: &NodeId| ledgers.iter().any(|ledger| ledger.shuffling.contains(broker));
    let mut surveyed = metadata.unfenced.clone();
    if !ledgers.iter().any(|ledger| ledger.moves_partitions(&spec.rebalance)) {
        let lacks_volume = |broker| metadata.spaces.get(broker).is_some_and(|it| it.iter().any(|it| it.room.is_none()));
        surveyed = metadata.unfenced.iter().filter(|it| shuffles(it) || lacks_volume(it)).copied().collect();
    }
    metadata.disks = disks::survey(caller, &surveyed).await;
    let has_settings = |broker: &NodeId| {
        let pool = caller.names.pool(*broker);
        spec.pool(pool).is_some_and(|pool| !pool.config.is_empty())
            || ledgers.iter().any(|ledger| ledger.pool_settings.contains_key(pool))
            || shuffles(broker)
    };
    metadata.overrides = kafka::overrides(caller, &Vec::from_iter(serving.iter().copied().filter(has_settings))).await;
}

pub fn new_cluster_id() -> String {
    // Each RandomState has keys of its own, which the operating system seeds.
    Uuid::random(&mut fastrand::Rng::with_seed(RandomState::new().hash_one(()))).to_string()
}
