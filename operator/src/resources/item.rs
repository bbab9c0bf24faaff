//! One KafkaTopic or KafkaUser during a reconcile: its spec, its finalizer, and the status that it will get.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kraftd_client::Cause;
use kraftd_wire::ApiError;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tracing::warn;

use crate::api_server::explain;
use crate::context::Context;
use crate::note::Note;
use crate::patch;
use crate::report::events;

const FINALIZER: &str = "kraftd.io/remove-from-kafka";
pub const UNREACHABLE: &str = "ClusterUnreachable";
pub const WRITES_AT_ONCE: usize = 16;
/// The API server's limit on a condition's message.
const MESSAGE_BYTES: usize = 32_768;

/// Why a resource is not Ready.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub reason: &'static str,
    pub message: String,
    /// Whether it takes a person to remove it.
    pub lasting: bool,
}

impl Obstacle {
    pub fn passing(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string(), lasting: false }
    }

    pub fn lasting(reason: &'static str, message: impl ToString) -> Self {
        Self { lasting: true, ..Self::passing(reason, message) }
    }
}

impl From<ApiError> for Obstacle {
    fn from(ApiError { code, message }: ApiError) -> Self {
        let text = format!("Kafka answers {code}. {}", message.unwrap_or_default());
        if code.is_retriable() {
            Self::passing("Retrying", text.trim_end())
        } else {
            Self::lasting("Refused", text.trim_end())
        }
    }
}

impl From<kraftd_client::Error> for Obstacle {
    fn from(error: kraftd_client::Error) -> Self {
        match error.cause {
            Cause::Refused { error, .. } => error.into(),
            _ => Self::passing(UNREACHABLE, error),
        }
    }
}

impl From<kube::Error> for Obstacle {
    fn from(error: kube::Error) -> Self {
        match &error {
            // No later try makes an invalid object valid.
            kube::Error::Api(status) if matches!(status.code, 400 | 422) => Self::lasting("Refused", explain(&error)),
            // Its name cannot even be put in a URL.
            kube::Error::BuildRequest(_) => Self::lasting("Refused", explain(&error)),
            _ => Self::passing("Retrying", explain(&error)),
        }
    }
}

pub struct Item<Spec, Status> {
    pub object: Arc<DynamicObject>,
    pub spec: Spec,
    pub status: Status,
    /// The first one met. A lasting one replaces one that will pass.
    pub obstacle: Option<Obstacle>,
    /// What it says in place of `Ready`, if part of its spec is put off on purpose.
    pub reservation: Option<Note>,
    /// False if the spec cannot be read, and `spec` is only a blank.
    pub is_readable: bool,
    /// Whether it is being deleted, and nothing is left to do in Kafka.
    pub is_released: bool,
    /// The annotations that it is to get, and with `None` to lose.
    pub annotations: patch::Annotations,
    /// What was changed, for Events.
    changes: Vec<Note>,
    reference: ObjectReference,
    api: Api<DynamicObject>,
}

impl<Spec: DeserializeOwned + Default, Status: DeserializeOwned + Serialize + Default> Item<Spec, Status> {
    pub fn new(client: &Client, kind: &ApiResource, object: &Arc<DynamicObject>) -> Self {
        let spec = serde_json::from_value(object.data["spec"].clone());
        let obstacle =
            spec.as_ref().err().map(|it| Obstacle::lasting("InvalidSpec", format!("The spec cannot be read: {it}")));
        Self {
            object: object.clone(),
            is_readable: spec.is_ok(),
            spec: spec.unwrap_or_default(),
            status: serde_json::from_value(object.data["status"].clone()).unwrap_or_default(),
            obstacle,
            reservation: None,
            is_released: false,
            annotations: patch::Annotations::new(),
            changes: Vec::new(),
            reference: object.object_ref(kind),
            api: Api::namespaced_with(client.clone(), &object.namespace().unwrap_or_default(), kind),
        }
    }

    pub fn name(&self) -> String {
        self.object.name_any()
    }

    pub fn is_deleted(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.object.finalizers().iter().any(|it| it == FINALIZER)
    }

    pub fn note(&mut self, outcome: Result<(), Obstacle>) {
        if let Err(obstacle) = outcome
            && self.obstacle.as_ref().is_none_or(|known| obstacle.lasting && !known.lasting)
        {
            self.obstacle = Some(obstacle);
        }
    }

    pub fn tell(&mut self, reason: &'static str, message: String) {
        self.changes.push(Note::new(reason, message));
    }

    /// The write fails if the resource has changed meanwhile, so that no other controller's finalizer is lost.
    async fn set_finalizer(&self, wanted: bool) -> kube::Result<()> {
        if self.has_finalizer() != wanted {
            let others = self.object.finalizers().iter().map(String::as_str).filter(|it| *it != FINALIZER);
            let metadata = ObjectMeta {
                resource_version: self.object.resource_version(),
                finalizers: Some(others.chain(wanted.then_some(FINALIZER)).map(str::to_owned).collect()),
                ..Default::default()
            };
            self.api.patch_metadata(&self.name(), &PatchParams::default(), &patch::of_metadata(metadata)).await?;
        }
        Ok(())
    }

    async fn report(&self, context: &Context) -> kube::Result<()> {
        events::publish_about(context, &self.reference, events::of_steps(self.changes.iter())).await;
        if self.is_released {
            return self.set_finalizer(false).await;
        }
        // A consent is used up only once the status says what came of it.
        self.write_status(context).await?;
        if self.annotations.iter().any(|(key, value)| self.object.annotations().get(*key) != value.as_ref()) {
            let same = ObjectMeta { uid: self.object.uid(), ..Default::default() };
            let patch = patch::of_annotations(same, &self.annotations);
            self.api.patch_metadata(&self.name(), &PatchParams::default(), &patch).await?;
        }
        Ok(())
    }

    async fn write_status(&self, context: &Context) -> kube::Result<()> {
        let old = &self.object.data["status"];
        let (ready, reason, message) = match &self.obstacle {
            Some(it) => ("False", it.reason, &it.message[..it.message.floor_char_boundary(MESSAGE_BYTES)]),
            None if let Some(it) = &self.reservation => ("True", it.reason, &*it.message),
            None => ("True", "Ready", "Kafka matches the spec."),
        };
        let before = serde_json::from_value::<Condition>(old["conditions"][0].clone()).ok();
        let since = before.as_ref().filter(|it| it.status == ready).map(|it| it.last_transition_time.clone());
        let mut status = json!(self.status);
        status["observedGeneration"] = json!(self.object.metadata.generation);
        status["conditions"] = json!([Condition {
            type_: "Ready".to_owned(),
            status: ready.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            observed_generation: self.object.metadata.generation,
            last_transition_time: since.unwrap_or_else(|| Time(Timestamp::now())),
        }]);
        if status.as_object().into_iter().flatten().all(|(key, value)| old.get(key).unwrap_or(&Value::Null) == value) {
            return Ok(());
        }
        let patch = Patch::Merge(json!({"metadata": {"uid": self.object.uid()}, "status": status}));
        self.api.patch_status(&self.name(), &PatchParams::default(), &patch).await?;
        if self.obstacle.as_ref().is_some_and(|it| it.lasting) && before.is_none_or(|it| it.reason != reason) {
            events::publish_about(context, &self.reference, vec![events::warning(reason, message)]).await;
        }
        Ok(())
    }
}

/// Gives each live item the finalizer if it `needs` it, and takes it from the others. This comes before any change
/// in Kafka, so that nothing made there can be left behind unnoticed.
pub async fn set_finalizers<Spec, Status>(items: &mut [Item<Spec, Status>], needs: fn(&Spec) -> bool)
where
    Spec: DeserializeOwned + Default,
    Status: DeserializeOwned + Serialize + Default,
{
    let live =
        items.iter_mut().filter(|it| it.is_readable && !it.is_deleted() && it.has_finalizer() != needs(&it.spec));
    let writes: Vec<_> = live
        .map(|item| async move {
            let outcome = item.set_finalizer(needs(&item.spec)).await;
            item.note(outcome.map_err(Obstacle::from));
        })
        .collect();
    futures::stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect::<()>().await;
}

/// How the resources of one kind stand after a reconcile.
#[derive(Clone, Copy)]
pub struct Summary {
    /// Whether any is worth another look soon.
    pub is_busy: bool,
    pub not_ready: usize,
}

/// Writes each status that changed, and lets released items go.
pub async fn report_all<Spec, Status>(context: &Context, items: &[Item<Spec, Status>]) -> Summary
where
    Spec: DeserializeOwned + Default,
    Status: DeserializeOwned + Serialize + Default,
{
    let writes: Vec<_> = items.iter().map(|item| item.report(context)).collect();
    let outcomes: Vec<_> = futures::stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
    let is_stale = |error: &kube::Error| matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409));
    if let Some(error) = outcomes.iter().filter_map(|it| it.as_ref().err()).find(|error| !is_stale(error)) {
        warn!("cannot write the status of a topic or user: {}", explain(error));
    }
    let obstacles = || items.iter().filter(|item| !item.is_released).filter_map(|item| item.obstacle.as_ref());
    Summary {
        is_busy: outcomes.iter().any(Result::is_err) || obstacles().any(|it| !it.lasting),
        not_ready: obstacles().count(),
    }
}
