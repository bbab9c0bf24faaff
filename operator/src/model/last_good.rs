//! The parts of the spec that shape pods, as they last gave pods that the API server took.

use k8s_openapi::api::core::v1::ResourceRequirements;
use kraftd_api::{Controllers, Engine, Images, KafkaClusterSpec, PodTemplate, Rack};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// They have the spec's own shape, and like the spec leave out what has its default.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Parts {
    #[serde(flatten)]
    brokers: PoolParts,
    #[serde(skip_serializing_if = "is_default")]
    controllers: PoolParts,
    #[serde(skip_serializing_if = "is_default")]
    images: Images,
    #[serde(skip_serializing_if = "is_default")]
    engine: Engine,
    #[serde(skip_serializing_if = "is_default")]
    rack: Option<Rack>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PoolParts {
    #[serde(skip_serializing_if = "is_default")]
    resources: ResourceRequirements,
    #[serde(skip_serializing_if = "is_default")]
    pod_template: PodTemplate,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Those parts of a spec, as the status holds them.
pub fn parts_of(spec: &KafkaClusterSpec) -> Value {
    let KafkaClusterSpec { resources, pod_template, controllers, images, engine, rack, .. } = spec.clone();
    let brokers = PoolParts { resources, pod_template };
    let controllers = PoolParts { resources: controllers.resources, pod_template: controllers.pod_template };
    serde_json::json!(Parts { brokers, controllers, images, engine, rack })
}

/// `spec`, with `parts` in place of its own.
pub fn with_parts(spec: &KafkaClusterSpec, parts: &Value) -> Option<KafkaClusterSpec> {
    let Parts { brokers, controllers, images, engine, rack } = Parts::deserialize(parts).ok()?;
    Some(KafkaClusterSpec {
        resources: brokers.resources,
        pod_template: brokers.pod_template,
        controllers: Controllers {
            resources: controllers.resources,
            pod_template: controllers.pod_template,
            ..spec.controllers.clone()
        },
        images,
        engine,
        rack,
        ..spec.clone()
    })
}
