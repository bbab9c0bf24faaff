//! Carries out a plan. Every write is conditional on the object being the one that was observed.

mod admin;
mod backup;
mod routes;

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicyIngressRule};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use k8s_openapi::jiff::Timestamp;
use kraftd_config::Properties;
use kraftd_wire::NodeId;
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::admin::Admin;
use crate::api_server::explain;
use crate::model::layout::Layout;
use crate::model::objects::maintained::Maintained;
use crate::model::objects::{self, annotation_text};
use crate::names::{Names, annotation};
use crate::note::{Failure, Note};
use crate::observe::kafka::Caller;
use crate::observe::kubernetes::{self, Objects};
use crate::observe::{Observed, Volume};
use crate::patch::{self, Annotations};
use crate::plan::{Action, Plan, Step};
use crate::settings::STATIC_VOTERS;
use crate::volume::{DATA, Record, State};

/// A kind of object that lives in a namespace.
trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned
{
}

impl<K> Object for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned
{
}

/// What to create in the place of an object that was refused, and the note that tells of it.
type Fallback<K> = fn(&Layout, &K, &kube::Error) -> Option<(K, Note)>;

/// Writes one cluster's objects.
pub struct Writer<'a> {
    pub client: &'a Client,
    pub names: Names,
    pub owner: &'a OwnerReference,
    pub objects: &'a Objects,
    pub observed: &'a Observed,
    pub layout: Option<&'a Layout>,
    pub caller: Option<&'a Caller>,
}

impl Writer<'_> {
    /// Takes the plan's steps. Those that fail leave `plan.steps`, and become its waits or stalls.
    pub async fn apply(&self, plan: &mut Plan) {
        let mut budget_written = true;
        if let Some(layout) = self.layout {
            let budgets = plan.budgets.iter().map(|it| objects::budget(layout, self.owner, it.role, it.min_available));
            budget_written = self.keep::<PodDisruptionBudget>(budgets.collect(), None, plan).await;
            let mut services = objects::network::services(layout, self.observed, &self.objects.pods, self.owner);
            // A copy's brokers would send its clients on to the original's.
            if layout.is_arriving() {
                let bootstrap = self.names.bootstrap_service();
                services.retain(|it| !it.name_any().starts_with(&bootstrap));
            }
            self.keep::<Service>(services, Some(objects::network::with_any_node_port), plan).await;
            self.keep_routes(layout, plan).await;
            match self.policy_in_force(layout).await {
                Ok(in_force) => {
                    let policies = objects::policies::policies(layout, &self.objects.pods, &in_force, self.owner);
                    self.keep::<NetworkPolicy>(policies, None, plan).await;
                }
                Err(error) => plan.fail(Failure::of(&error, &Note::new("Updating", "Reading a NetworkPolicy"))),
            }
            // Until a volume is formatted, the cluster's id may still change.
            let first = layout.spec.listeners.first().filter(|_| self.observed.volumes.values().any(Volume::is_formed));
            if let Some(servers) = first.and_then(|listener| layout.bootstrap_servers(listener, self.observed)) {
                self.keep::<ConfigMap>(vec![objects::connection(layout, self.owner, &servers)], None, plan).await;
            }
        }
        for step in std::mem::take(&mut plan.steps) {
            // With no budget, this step and a drain could each take a node.
            if (step.action == Action::EvictPod || step.action.closes_budget()) && !budget_written {
                continue;
            }
            match self.take(&step).await {
                Ok(()) => plan.steps.push(step),
                Err(failure) => plan.fail(failure),
            }
        }
        if let Some(layout) = self.layout {
            self.keep_backup(layout, plan).await;
        }
    }

    /// The rules of the cluster's ingress policy. They are read only while a listener is getting a login.
    async fn policy_in_force(&self, layout: &Layout) -> kube::Result<Vec<NetworkPolicyIngressRule>> {
        if layout.spec.listeners.iter().all(|it| objects::logins::unguarded(it, &self.objects.pods).is_empty()) {
            return Ok(Vec::new());
        }
        let ingress = self.list::<NetworkPolicy>().await?.into_iter().find(|it| it.name_any() == self.names.cluster);
        Ok(ingress.and_then(|policy| policy.spec?.ingress).unwrap_or_default())
    }

    /// Makes the kubelet refresh a pod's files now, and not at its next round, which may be a minute and a half away.
    pub async fn refresh(&self, node: NodeId) {
        let Some(pod) = self.objects.pods.get(&node) else { return };
        let annotations = [(annotation::RENEWED_AT, Some(Timestamp::now().to_string()))].into();
        if let Err(error) = self.patch(pod, patch::of_annotations(ObjectMeta::default(), &annotations)).await {
            tracing::debug!("{} gets its files at the kubelet's next round: {}", pod.name_any(), explain(&error));
        }
    }

    fn api<K: Object>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.names.namespace)
    }

    async fn list<K: Object>(&self) -> kube::Result<Vec<K>> {
        Ok(self.api::<K>().list(&ListParams::default().labels(&self.names.selector().query())).await?.items)
    }

    /// People copy labels onto objects of their own, so only the owner reference proves that one is the operator's.
    fn owns(&self, object: &impl Object) -> bool {
        object.owner_references().iter().any(|owner| owner.uid == self.owner.uid)
    }

    /// Makes the cluster's objects of one kind equal to `wanted`. False if that failed.
    async fn keep<K: Object + Maintained>(
        &self,
        wanted: Vec<K>,
        fallback: Option<Fallback<K>>,
        plan: &mut Plan,
    ) -> bool {
        let outcome = self.try_to_keep(wanted, fallback, plan).await;
        let doing = Note::new("Updating", format!("Writing a {}", K::kind(&())));
        outcome.map_err(|error| plan.fail(Failure::of(&error, &doing))).is_ok()
    }

    async fn try_to_keep<K: Object + Maintained>(
        &self,
        wanted: Vec<K>,
        fallback: Option<Fallback<K>>,
        plan: &mut Plan,
    ) -> kube::Result<()> {
        let mut existing = self.list::<K>().await?;
        let mut outcome = Ok(());
        for object in wanted {
            let found = existing.iter().position(|it| it.name_any() == object.name_any());
            let written = match found.map(|index| existing.swap_remove(index)) {
                Some(found) => self.update(&found, &object).await,
                None => self.create_or_fall_back(&object, fallback, plan).await,
            };
            outcome = outcome.and(written);
        }
        for unwanted in existing.iter().filter(|it| self.owns(*it)) {
            outcome = outcome.and(self.delete(unwanted).await);
        }
        outcome
    }

    async fn update<K: Object + Maintained>(&self, found: &K, wanted: &K) -> kube::Result<()> {
        let patch = wanted.to_patch();
        if contains(&json!(found), &patch) {
            return Ok(());
        }
        let mut patch = without_old_annotations(patch, found);
        patch["metadata"]["resourceVersion"] = json!(found.resource_version());
        self.patch(found, Patch::Merge(patch)).await
    }

    async fn create_or_fall_back<K: Object>(
        &self,
        object: &K,
        fallback: Option<Fallback<K>>,
        plan: &mut Plan,
    ) -> kube::Result<()> {
        let Err(refusal) = self.create(object).await else { return Ok(()) };
        let Some((other, change)) = self.layout.and_then(|layout| fallback?(layout, object, &refusal)) else {
            return Err(refusal);
        };
        self.create(&other).await?;
        plan.mishaps.push(change);
        Ok(())
    }

    async fn take(&self, step: &Step) -> Result<(), Failure> {
        let node = step.node;
        let layout = || self.layout.expect("only pods' deletions are planned without a layout");
        let pod = || self.objects.pods.get(&node).expect("a step on a pod is planned from that pod");
        let volume = step.volume.as_str();
        let claim = || {
            self.objects.claims.get(&(node, step.volume.clone())).expect("a step on a claim is planned from that claim")
        };
        let record = |state: &State| Record { state: state.clone(), founding: layout().founding.clone() };
        let written = match &step.action {
            Action::CreateVolume(state) => self.create(&objects::claim(layout(), node, volume, &record(state))).await,
            Action::RecordVolume(state) => {
                let mut annotations = Annotations::from([(annotation::RECORD, Some(annotation_text(&record(state))))]);
                // A further volume's grant is looked at again for as long as its broker runs without it. One that is
                // taken back has met partitions that nobody was asked about.
                let was_granted = self.observed.volume(node, volume).and_then(Volume::state) == Some(&State::Granted);
                let is_kept = match state {
                    State::Empty { .. } => !was_granted,
                    _ => *state == State::Granted && volume != DATA,
                };
                if !is_kept {
                    annotations.insert(annotation::ACCEPT_DATA_LOSS, None);
                }
                let labelled =
                    ObjectMeta { labels: Some(self.names.claim_labels(node, volume).0), ..unchanged(claim()) };
                self.patch(claim(), patch::of_annotations(labelled, &annotations)).await
            }
            Action::RecordLedger(ledger) => {
                let mut annotations = Annotations::from([(annotation::LEDGER, Some(annotation_text(ledger)))]);
                if ledger.recovery.is_some_and(|recovery| recovery.node_id == node.0) {
                    annotations.insert(annotation::RECOVER_QUORUM, None);
                    annotations.insert(annotation::ACCEPT_DATA_LOSS, None);
                }
                self.annotate(claim(), annotations).await
            }
            Action::MarkVolume => self.set_metadata(claim(), objects::claim_marks(layout(), node, volume)).await,
            Action::OwnVolume(owned) => {
                let others = claim().owner_references().iter().filter(|owner| owner.kind != self.owner.kind);
                self.set_owners(claim(), others.chain(owned.then_some(self.owner)).cloned().collect()).await
            }
            Action::DeleteVolume => self.delete(claim()).await,
            Action::GrowVolume(size) => {
                self.patch(claim(), patch::of_spec(unchanged(claim()), objects::claim_size(size))).await
            }
            Action::DiscardVolume => {
                // The version too: the claim may have got a disk since it was read.
                let unchanged = Preconditions { uid: claim().uid(), resource_version: claim().resource_version() };
                let parameters = DeleteParams::default().preconditions(unchanged);
                self.api::<PersistentVolumeClaim>().delete(&claim().name_any(), &parameters).await.map(drop)
            }
            Action::CreatePod(order) => self.create(&objects::pod::pod(layout(), node, order, self.owner)).await,
            Action::ReleasePod(order) => {
                let annotations = [
                    (annotation::ORDER, Some(annotation_text(order))),
                    (annotation::RELEASED_AT, Some(annotation_text(&Time(Timestamp::now())))),
                ];
                self.annotate(pod(), annotations.into()).await
            }
            Action::AdoptPod => self.set_owners(pod(), vec![self.owner.clone()]).await,
            Action::EvictPod => {
                let parameters = EvictParams { delete_options: Some(same_uid(pod())), ..Default::default() };
                self.api::<Pod>().evict(&pod().name_any(), &parameters).await.map(drop)
            }
            Action::DeletePod => self.delete(pod()).await,
            Action::RepointPod => {
                let old = kubernetes::properties(pod());
                let mut properties: Properties = old.iter().filter(|(key, _)| *key != STATIC_VOTERS).collect();
                let (key, value) = layout().quorum_setting();
                properties.set(key, value);
                self.annotate(pod(), [(annotation::PROPERTIES, Some(properties.to_string()))].into()).await
            }
            Action::Ask(request) => {
                return Admin { caller: self.caller, layout: layout(), observed: self.observed }
                    .ask(step, request)
                    .await;
            }
        };
        written.map_err(|error| Failure::of(&error, &step.why))
    }

    async fn create<K: Object>(&self, object: &K) -> kube::Result<()> {
        match self.api::<K>().create(&PostParams::default(), object).await {
            Err(kube::Error::Api(taken)) if taken.is_already_exists() => match self.own_named(object).await? {
                Some(found) => {
                    let labelled = ObjectMeta { labels: Some(object.labels().clone()), ..Default::default() };
                    self.set_metadata(&found, labelled).await
                }
                None => Err(kube::Error::Api(taken)),
            },
            outcome => outcome.map(drop),
        }
    }

    /// The cluster's own object of this name, which a look misses once somebody has changed its labels.
    async fn own_named<K: Object>(&self, like: &K) -> kube::Result<Option<K>> {
        let named = ListParams::default().fields(&format!("metadata.name={}", like.name_any()));
        Ok(self.api::<K>().list(&named).await?.into_iter().find(|it| self.owns(it)))
    }

    async fn annotate(&self, object: &impl Object, annotations: Annotations) -> kube::Result<()> {
        self.patch(object, patch::of_annotations(unchanged(object), &annotations)).await
    }

    async fn set_owners(&self, object: &impl Object, owners: Vec<OwnerReference>) -> kube::Result<()> {
        self.set_metadata(object, ObjectMeta { owner_references: Some(owners), ..Default::default() }).await
    }

    async fn set_metadata(&self, object: &impl Object, metadata: ObjectMeta) -> kube::Result<()> {
        let metadata = ObjectMeta { resource_version: object.resource_version(), ..metadata };
        self.patch(object, patch::of_metadata(metadata)).await
    }

    async fn patch<K: Object>(&self, object: &K, patch: Patch<Value>) -> kube::Result<()> {
        self.api::<K>().patch(&object.name_any(), &PatchParams::default(), &patch).await.map(drop)
    }

    async fn delete<K: Object>(&self, object: &K) -> kube::Result<()> {
        self.api::<K>().delete(&object.name_any(), &same_uid(object)).await.map(drop)
    }
}

/// Makes a patch also remove the annotations that came from the spec, and have left it.
fn without_old_annotations(mut patch: Value, found: &impl ResourceExt) -> Value {
    let listed = found.annotations().get(annotation::ANNOTATIONS).map_or("", String::as_str);
    if let Some(wanted) = patch.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        for key in listed.split_terminator(',') {
            wanted.entry(key).or_insert(Value::Null);
        }
    }
    patch
}

/// The metadata that makes a patch fail if the object has changed since it was read.
fn unchanged(object: &impl ResourceExt) -> ObjectMeta {
    ObjectMeta { resource_version: object.resource_version(), ..Default::default() }
}

fn same_uid(object: &impl ResourceExt) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: object.uid(), resource_version: None })
}

/// Whether `found` has everything that `wanted` has. Kubernetes and other controllers add fields of their own.
fn contains(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(_), Value::Object(wanted)) => wanted.iter().all(|(key, wanted)| contains(&found[key], wanted)),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| contains(found, wanted))
        }
        _ => found == wanted,
    }
}
