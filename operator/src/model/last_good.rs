//! The parts of the spec that shape pods, as they last gave pods that the API server took.

use k8s_openapi::api::core::v1::ResourceRequirements;
use kraftd_api::{Controllers, Engine, Images, KafkaClusterSpec, PodTemplate, Pool, Rack};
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
    /// Whole, so that one which leaves the spec can still be emptied; but with no size and no settings.
    #[serde(skip_serializing_if = "is_default")]
    pools: Vec<Pool>,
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
    let pools = spec.pools.iter().map(|pool| Pool { replicas: 0, config: [].into(), ..pool.clone() }).collect();
    serde_json::json!(Parts { brokers, controllers, images, pools, engine, rack })
}

/// The pools among such parts, with no brokers.
pub fn pools_in(parts: &Value) -> Vec<Pool> {
    Parts::deserialize(parts).map(|parts| parts.pools).unwrap_or_default()
}

/// Older parts, with what shapes no pod as `spec` has it. A pool may leave the spec before all pods match it again.
pub fn refreshed(parts: &Value, spec: &KafkaClusterSpec) -> Option<Value> {
    with_parts(spec, parts).as_ref().map(parts_of)
}

/// `spec`, with `parts` in place of its own.
pub fn with_parts(spec: &KafkaClusterSpec, parts: &Value) -> Option<KafkaClusterSpec> {
    let Parts { brokers, controllers, images, pools, engine, rack } = Parts::deserialize(parts).ok()?;
    let as_before = |pool: &Pool| match pools.iter().find(|old| old.name == pool.name).cloned() {
        Some(Pool { resources, pod_template, engine, .. }) => Pool { resources, pod_template, engine, ..pool.clone() },
        None => pool.clone(),
    };
    Some(KafkaClusterSpec {
        pools: spec.pools.iter().map(as_before).collect(),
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
