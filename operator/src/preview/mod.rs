//! Answers KafkaPreviews: plays the planner forward, from a look at the real cluster, against a model of it.
//!
//! The model knows how Kubernetes and Kafka answer a step, and nothing of which step comes next. All that is written to
//! the API server is the answer; the rest are dry runs.

mod account;
mod admission;
mod disks;
mod kafka;
mod kubernetes;
mod look;
mod rehearsal;
mod settings;
mod tenants;
#[cfg(test)]
mod tests;

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kraftd_api::{Forecast, KafkaPreview};
use kube::api::{ApiResource, DeleteParams, DynamicObject, PartialObjectMeta, Patch, PatchParams};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::sync::Semaphore;
use tracing::warn;

use crate::context::Context;

/// The plugin deletes its question, unless it is interrupted.
const LIFETIME: SignedDuration = SignedDuration::from_mins(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// A preview holds a whole cluster's partitions, so there is one at a time, of all namespaces.
static TURN: Semaphore = Semaphore::const_new(1);

/// Answers the previews of one namespace, or of all, for ever.
pub async fn watch(context: Arc<Context>, namespace: Option<&str>) {
    let previews: Api<PartialObjectMeta<KafkaPreview>> = match namespace {
        Some(namespace) => Api::namespaced(context.watcher.clone(), namespace),
        None => Api::all(context.watcher.clone()),
    };
    // Whoever applies the definitions or the roles by hand may do without previews, and is told once.
    let mut last_complaint = String::new();
    Controller::new(previews, watcher::Config::default())
        .run(tend, |_, _, _| Action::requeue(RETRY_INTERVAL), context)
        .for_each(|outcome| {
            match outcome {
                Ok(_) | Err(controller::Error::ObjectNotFound(_)) => {}
                Err(error) => {
                    let complaint = format!("{:#}", anyhow::Error::new(error));
                    if complaint != last_complaint {
                        warn!("cannot answer KafkaPreviews: {complaint}");
                        last_complaint = complaint;
                    }
                }
            }
            ready(())
        })
        .await;
}

async fn tend(preview: Arc<PartialObjectMeta<KafkaPreview>>, context: Arc<Context>) -> kube::Result<Action> {
    match answer(&preview, &context).await {
        // Whoever asked has stopped waiting.
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(Action::await_change()),
        outcome => outcome,
    }
}

async fn answer(preview: &PartialObjectMeta<KafkaPreview>, context: &Arc<Context>) -> kube::Result<Action> {
    let name = preview.name_any();
    let namespace = preview.namespace().unwrap_or_default();
    let resource = ApiResource::erase::<KafkaPreview>(&());
    let api = Api::<DynamicObject>::namespaced_with(context.client.clone(), &namespace, &resource);
    if preview.creation_timestamp().is_some_and(|at| Timestamp::now().duration_since(at.0) >= LIFETIME) {
        api.delete(&name, &DeleteParams::default()).await?;
        return Ok(Action::await_change());
    }
    let _turn = TURN.acquire().await;
    let mut question = api.get(&name).await?.data;
    if question["status"].is_null() {
        let proposed = question["spec"]["proposed"].take();
        let cluster = question["spec"]["cluster"].as_str().unwrap_or_default();
        let forecast = Box::pin(look::forecast(context, &namespace, cluster, proposed)).await;
        let forecast = forecast.unwrap_or_else(|error| Forecast::incomplete(format!("{error:#}")));
        let patch = Patch::Merge(json!({"status": {"forecast": forecast}}));
        api.patch_status(&name, &PatchParams::default(), &patch).await?;
    }
    Ok(Action::requeue(LIFETIME.unsigned_abs()))
}
