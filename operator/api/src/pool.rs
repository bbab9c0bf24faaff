//! Groups of brokers, and their volumes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceRequirements;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{any_object, is_default};
use crate::{Engine, PodTemplate, Retention, Setting};

/// The pool of the brokers that `spec.replicas` counts.
pub const TOP_LEVEL_POOL: &str = "broker";

/// Further brokers. What a pool leaves out is the top level's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    /// Its pods are CLUSTER-NAME-ID. Another name is another pool, to which every partition is moved.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$') && !(self in ['broker', 'controller']) \
                 && !self.startsWith('bootstrap')",
        "message": "give the pool a name of lower-case letters, digits and dashes, starting with a letter, \
                    other than broker, controller and bootstrap",
    }]))]
    pub name: String,

    /// The number of its brokers. Those that leave are emptied first.
    #[schemars(range(min = 0, max = 1000))]
    pub replicas: i32,

    /// Its brokers' volumes. Each field that is left out is the top level's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub storage: BrokerStorage,

    /// Its brokers' CPU and memory, in place of the top level's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Option<ResourceRequirements>,

    /// Additions to its brokers' pods, in place of the top level's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_template: Option<PodTemplate>,

    /// Kafka's settings for its brokers, over those in spec.config.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "any_object")]
    pub config: BTreeMap<String, Setting>,

    /// The program that its brokers run: Kraftd, or ApacheKafka.
    #[serde(default, skip_serializing_if = "is_default")]
    pub engine: Option<Engine>,
}

/// A node's first volume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// By default 10Gi for a broker and 4Gi for a new controller. Volumes grow to it, and never shrink.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = as_size)]
    pub size: Option<String>,

    /// The StorageClass of new volumes; by default Kubernetes' default class.
    #[serde(default, skip_serializing_if = "is_default")]
    pub class_name: Option<String>,

    /// When the claims are deleted. A pool's and the controllers' follow the top level's where they say nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retention: Retention,
}

/// A broker's volumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BrokerStorage {
    #[serde(flatten)]
    pub first: Storage,

    /// Further volumes, each a log directory. Replicas are spread over a new one, and moved off one that is removed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 7), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub volumes: Option<Vec<FurtherVolume>>,

    /// Each volume is grown before it fills, up to this size. Its StorageClass must allow expansion.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = as_size)]
    pub grow_to: Option<String>,
}

/// A volume beside a broker's first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FurtherVolume {
    /// Its claims are NAME-POD.
    #[schemars(length(max = 15), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$') && self != 'data'",
        "message": "give the volume a name of lower-case letters, digits and dashes, starting with a letter, other than data",
    }]))]
    pub name: String,

    /// By default that of the first volume. Volumes grow to it, and never shrink.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = as_size)]
    pub size: Option<String>,

    /// The StorageClass of new volumes; by default that of the first volume.
    #[serde(default, skip_serializing_if = "is_default")]
    pub class_name: Option<String>,
}

pub(crate) fn as_size(schema: &mut schemars::Schema) {
    let rule = serde_json::json!({
        "rule": "self.matches('^[1-9][0-9]*([.][0-9]+)?[MGTP]i?$')",
        "message": "give the size as a number and a unit, such as 500Mi, 10Gi or 2Ti",
    });
    schema.insert("maxLength".to_owned(), 32.into());
    schema.insert("x-kubernetes-validations".to_owned(), vec![rule].into());
}
