//! Carries out a plan. Every write is conditional on the object being the one that was observed.

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use k8s_openapi::jiff::Timestamp;
use kraftd_api::KafkaCluster;
use kraftd_config::Properties;
use kraftd_wire::NodeId;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, EvictParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::admin::Admin;
use crate::layout::{Layout, STATIC_VOTERS};
use crate::names::{Names, annotation};
use crate::objects;
use crate::observe::kafka::Caller;
use crate::observe::kubernetes::{self, Objects};
use crate::observe::{Observed, Volume};
use crate::plan::{Action, Note, Plan, Step};
use crate::volume::{Record, State};

/// The API server's own words, where it gave any.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

/// Why a write did not happen.
pub enum Failure {
    /// The next reconcile will probably do better.
    Passing(Note),
    Lasting(Note),
}

impl Failure {
    pub fn of(error: &kube::Error, doing: &Note) -> Self {
        let message = format!("{}: {}", doing.message, explain(error));
        match error {
            kube::Error::Api(status) if status.is_already_exists() => Self::Lasting(Note::new(
                "NameTaken",
                format!("{message}, and is not this cluster's. Remove it, or give the cluster another name"),
            )),
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => {
                Self::Lasting(Note::new("Refused", message))
            }
            _ => Self::Passing(Note::new(doing.reason, message)),
        }
    }

    pub fn note(&self) -> &Note {
        let (Self::Passing(note) | Self::Lasting(note)) = self;
        note
    }

    pub fn report(self, plan: &mut Plan) {
        match self {
            Self::Passing(note) => plan.waits.insert(0, note),
            Self::Lasting(note) => plan.stalls.push(note),
        }
    }
}

/// What makes an object go with its KafkaCluster.
pub fn owner(cluster: &KafkaCluster) -> OwnerReference {
    OwnerReference {
        api_version: KafkaCluster::api_version(&()).into(),
        kind: KafkaCluster::kind(&()).into(),
        name: cluster.name_any(),
        uid: cluster.uid().unwrap_or_default(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}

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
            let budgets = plan.budgets.iter().map(|it| objects::budget(layout, self.owner, it.pool, it.min_available));
            budget_written = self.keep::<PodDisruptionBudget>(budgets.collect(), plan).await;
            let mut services = objects::network::services(layout, self.observed, &self.objects.pods, self.owner);
            // A copy's brokers would send its clients on to the original's.
            if layout.is_arriving() {
                let bootstrap = self.names.bootstrap_service();
                services.retain(|it| !it["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(&bootstrap)));
            }
            self.keep::<Service>(services, plan).await;
            match self.policy_in_force(layout).await {
                Ok(in_force) => {
                    let policies = objects::policies::policies(layout, &self.objects.pods, &in_force, self.owner);
                    self.keep::<NetworkPolicy>(policies, plan).await;
                }
                Err(error) => Failure::of(&error, &Note::new("Updating", "Reading a NetworkPolicy")).report(plan),
            }
            // Until a volume is formatted, the cluster's id may still change.
            let first = layout.spec.listeners.first().filter(|_| self.observed.volumes.values().any(Volume::is_formed));
            if let Some(servers) = first.and_then(|listener| layout.bootstrap_servers(listener, self.observed)) {
                self.keep::<ConfigMap>(vec![objects::connection(layout, self.owner, &servers)], plan).await;
            }
        }
        for step in std::mem::take(&mut plan.steps) {
            // With no budget, this step and a drain could each take a node.
            if (step.action == Action::EvictPod || step.action.closes_budget()) && !budget_written {
                continue;
            }
            match self.take(&step).await {
                Ok(()) => plan.steps.push(step),
                Err(failure) => failure.report(plan),
            }
        }
    }

    /// The spec of the cluster's ingress policy. It is read only while a listener is getting a login.
    async fn policy_in_force(&self, layout: &Layout) -> kube::Result<Value> {
        if layout.spec.listeners.iter().all(|it| objects::logins::unguarded(it, &self.objects.pods).is_empty()) {
            return Ok(Value::Null);
        }
        let own =
            self.api::<NetworkPolicy>().list(&ListParams::default().labels(&self.names.selector().query())).await?;
        let ingress = own.items.iter().find(|it| it.name_any() == self.names.cluster);
        Ok(ingress.map(|it| it.data["spec"].clone()).unwrap_or_default())
    }

    /// Makes the kubelet refresh a pod's files now, and not at its next round, which may be a minute and a half away.
    pub async fn refresh(&self, node: NodeId) {
        let patch = json!({"metadata": {"annotations": {annotation::RENEWED_AT: Timestamp::now().to_string()}}});
        if self.objects.pods.contains_key(&node) {
            let (name, patch) = (self.names.pod(node), Patch::Merge(patch));
            if let Err(error) = self.api::<Pod>().patch(&name, &PatchParams::default(), &patch).await {
                tracing::debug!("{name} gets its files at the kubelet's next round: {}", explain(&error));
            }
        }
    }

    fn api<K: Resource<DynamicType = ()>>(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.names.namespace, &ApiResource::erase::<K>(&()))
    }

    /// Makes the cluster's objects of one kind equal to `wanted`. False if that failed.
    async fn keep<K: Resource<DynamicType = ()>>(&self, wanted: Vec<Value>, plan: &mut Plan) -> bool {
        let outcome = self.try_to_keep::<K>(wanted, plan).await;
        let doing = Note::new("Updating", format!("Writing a {}", K::kind(&())));
        outcome.map_err(|error| Failure::of(&error, &doing).report(plan)).is_ok()
    }

    async fn try_to_keep<K: Resource<DynamicType = ()>>(
        &self,
        wanted: Vec<Value>,
        plan: &mut Plan,
    ) -> kube::Result<()> {
        let mut existing =
            self.api::<K>().list(&ListParams::default().labels(&self.names.selector().query())).await?.items;
        let mut outcome = Ok(());
        for object in wanted {
            let found = existing.iter().position(|it| object["metadata"]["name"] == it.name_any());
            let written = match found.map(|index| existing.swap_remove(index)) {
                Some(found) if contains(&json!(found), &object) => Ok(()),
                Some(found) => self.patch::<K>(&found, without_old_annotations(object, &found)).await,
                None => self.create_or_fall_back::<K>(object, plan).await,
            };
            outcome = outcome.and(written);
        }
        // People copy labels onto objects of their own, so only the owner reference proves that one is the operator's.
        for unwanted in
            existing.iter().filter(|it| it.owner_references().iter().any(|owner| owner.uid == self.owner.uid))
        {
            outcome = outcome.and(self.delete::<K>(unwanted).await);
        }
        outcome
    }

    async fn create_or_fall_back<K: Resource<DynamicType = ()>>(
        &self,
        object: Value,
        plan: &mut Plan,
    ) -> kube::Result<()> {
        let Err(refusal) = self.create::<K>(object.clone()).await else { return Ok(()) };
        let change = objects::network::node_port_changed(&object);
        let Some(other) = self.layout.and_then(|it| objects::network::with_any_node_port(it, object, &refusal)) else {
            return Err(refusal);
        };
        self.create::<K>(other).await?;
        plan.mishaps.push(change);
        Ok(())
    }

    async fn take(&self, step: &Step) -> Result<(), Failure> {
        let node = step.node;
        let layout = || self.layout.expect("only pods' deletions are planned without a layout");
        let pod = || self.objects.pods.get(&node).expect("a step on a pod is planned from that pod");
        let claim = || self.objects.claims.get(&node).expect("a step on a claim is planned from that claim");
        let record = |state: &State| Record { state: state.clone(), founding: layout().founding.clone() };
        let written = match &step.action {
            Action::CreateVolume(state) => {
                self.create::<PersistentVolumeClaim>(objects::claim(layout(), node, &record(state))).await
            }
            Action::RecordVolume(state) => {
                let mut annotations = json!({annotation::RECORD: json!(record(state)).to_string()});
                if !matches!(state, State::Empty { .. }) {
                    annotations[annotation::ACCEPT_DATA_LOSS] = Value::Null;
                }
                let patch = json!({"metadata": {"labels": self.names.node_labels(node), "annotations": annotations}});
                self.patch::<PersistentVolumeClaim>(claim(), patch).await
            }
            Action::RecordLedger(ledger) => {
                let mut annotations = json!({annotation::LEDGER: json!(ledger).to_string()});
                if ledger.recovery.is_some_and(|recovery| recovery.node_id == node.0) {
                    annotations[annotation::RECOVER_QUORUM] = Value::Null;
                    annotations[annotation::ACCEPT_DATA_LOSS] = Value::Null;
                }
                self.patch::<PersistentVolumeClaim>(claim(), json!({"metadata": {"annotations": annotations}})).await
            }
            Action::MarkVolume => {
                let patch = json!({"metadata": objects::claim_marks(layout(), node)});
                self.patch::<PersistentVolumeClaim>(claim(), patch).await
            }
            Action::OwnVolume(owned) => {
                let others = claim().owner_references().iter().filter(|owner| owner.kind != self.owner.kind);
                let owners: Vec<_> = others.chain(owned.then_some(self.owner)).collect();
                self.patch::<PersistentVolumeClaim>(claim(), json!({"metadata": {"ownerReferences": owners}})).await
            }
            Action::DeleteVolume => self.delete::<PersistentVolumeClaim>(claim()).await,
            Action::GrowVolume => {
                let patch = json!({"spec": {"resources": {"requests": {"storage": layout().volume_size(node)}}}});
                self.patch::<PersistentVolumeClaim>(claim(), patch).await
            }
            Action::DiscardVolume => {
                // The version too: the claim may have got a disk since it was read.
                let unchanged = Preconditions { uid: claim().uid(), resource_version: claim().resource_version() };
                let parameters = DeleteParams::default().preconditions(unchanged);
                self.api::<PersistentVolumeClaim>().delete(&claim().name_any(), &parameters).await.map(drop)
            }
            Action::CreatePod(order) => self.create::<Pod>(objects::pod::pod(layout(), node, order, self.owner)).await,
            Action::ReleasePod(order) => {
                let (order, now) = (json!(order).to_string(), json!(Time(Timestamp::now())).to_string());
                let patch =
                    json!({"metadata": {"annotations": {annotation::ORDER: order, annotation::RELEASED_AT: now}}});
                self.patch::<Pod>(pod(), patch).await
            }
            Action::AdoptPod => self.patch::<Pod>(pod(), json!({"metadata": {"ownerReferences": [self.owner]}})).await,
            Action::EvictPod => {
                let parameters = EvictParams { delete_options: Some(same_uid(pod())), ..Default::default() };
                let pods = Api::<Pod>::namespaced(self.client.clone(), &self.names.namespace);
                pods.evict(&pod().name_any(), &parameters).await.map(drop)
            }
            Action::DeletePod => self.delete::<Pod>(pod()).await,
            Action::RepointPod => {
                let (old, (key, value)) = (kubernetes::properties(pod()), layout().quorum_setting());
                let mut properties: Properties = old.iter().filter(|(key, _)| *key != STATIC_VOTERS).collect();
                properties.set(key, value);
                let patch = json!({"metadata": {"annotations": {annotation::PROPERTIES: properties.to_string()}}});
                self.patch::<Pod>(pod(), patch).await
            }
            Action::Ask(request) => {
                return Admin { caller: self.caller, layout: layout(), observed: self.observed }
                    .ask(step, request)
                    .await;
            }
        };
        written.map_err(|error| Failure::of(&error, &step.why))
    }

    async fn create<K: Resource<DynamicType = ()>>(&self, mut object: Value) -> kube::Result<()> {
        object["apiVersion"] = json!(K::api_version(&()));
        object["kind"] = json!(K::kind(&()));
        let object = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
        match self.api::<K>().create(&PostParams::default(), &object).await {
            Err(kube::Error::Api(taken)) if taken.is_already_exists() => match self.own_named::<K>(&object).await? {
                Some(found) => self.patch::<K>(&found, json!({"metadata": {"labels": object.labels()}})).await,
                None => Err(kube::Error::Api(taken)),
            },
            outcome => outcome.map(drop),
        }
    }

    /// The cluster's own object of this name, which a look misses once somebody has changed its labels.
    async fn own_named<K: Resource<DynamicType = ()>>(
        &self,
        like: &DynamicObject,
    ) -> kube::Result<Option<DynamicObject>> {
        let named = ListParams::default().fields(&format!("metadata.name={}", like.name_any()));
        let is_own = |it: &DynamicObject| it.owner_references().iter().any(|owner| owner.uid == self.owner.uid);
        Ok(self.api::<K>().list(&named).await?.into_iter().find(is_own))
    }

    async fn patch<K: Resource<DynamicType = ()>>(
        &self,
        object: &impl ResourceExt,
        mut patch: Value,
    ) -> kube::Result<()> {
        patch["metadata"]["resourceVersion"] = json!(object.resource_version());
        self.api::<K>().patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    }

    async fn delete<K: Resource<DynamicType = ()>>(&self, object: &impl ResourceExt) -> kube::Result<()> {
        self.api::<K>().delete(&object.name_any(), &same_uid(object)).await.map(drop)
    }
}

/// Makes a patch also remove the annotations that came from the spec, and have left it.
fn without_old_annotations(mut patch: Value, found: &DynamicObject) -> Value {
    let listed = found.annotations().get(annotation::ANNOTATIONS).map_or("", String::as_str);
    if let Some(wanted) = patch.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        for key in listed.split_terminator(',') {
            wanted.entry(key).or_insert(Value::Null);
        }
    }
    patch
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
