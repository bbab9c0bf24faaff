//! The object stores of a cluster: for tiered segments, for its backup, and to restore it from.

use std::time::Duration;

use k8s_openapi::api::core::v1::ResourceRequirements;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{OBJECT_NAME, is_default};

/// A path in an object store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectStore {
    /// s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH.
    #[schemars(length(max = 256), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^(s3|gs|az)://[a-z0-9][a-z0-9._-]*(/[A-Za-z0-9_=-][A-Za-z0-9._=-]*)*/?$')",
        "message": "give a url such as s3://bucket/path, gs://bucket/path or az://container/path, of letters, digits \
                    and . _ = -",
    }]))]
    pub url: String,

    /// The server, if it is not the cloud's own, such as http://s3.storage.svc:8333.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^https?://[^[:space:]/@?#$]+(/[A-Za-z0-9._/-]*)?$')",
        "message": "give an endpoint such as https://s3.example.com or http://s3.storage.svc:8333, with no keys in it",
    }]))]
    pub endpoint: Option<String>,

    /// The region of an S3 bucket. By default the pod's AWS_REGION, or us-east-1.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), regex(pattern = "^[A-Za-z0-9_-]+$"))]
    pub region: Option<String>,

    /// A Secret whose entries are the cloud's environment variables, such as AWS_ACCESS_KEY_ID. Without one, the pods
    /// log in as their podTemplate.serviceAccountName.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253), regex(pattern = OBJECT_NAME))]
    pub secret_name: Option<String>,
}

/// A backup that follows the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Backup {
    #[serde(flatten)]
    pub store: ObjectStore,

    /// How far back restore points reach, such as 36h or 14d, the default. The records that they need are kept.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 8), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[1-9][0-9]{0,4}[smhd]$')",
        "message": "give retention as a whole number of days, hours, minutes or seconds, such as 14d or 36h",
    }]))]
    pub retention: Option<String>,

    /// The CPU and memory of the backup's pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: ResourceRequirements,
}

/// The backup that a new cluster is founded from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restore {
    #[serde(flatten)]
    pub store: ObjectStore,

    /// The newest restore point at or before this time is used, such as 2027-01-01T10:00:00Z. By default the latest.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 40), extend("format" = "date-time"))]
    pub time: Option<String>,
}

/// What can be restored from the cluster's backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackupStatus {
    /// Where the backup is.
    pub url: String,
    /// The time of its first restore point.
    pub earliest: String,
    /// The time of its last.
    pub latest: String,
}

/// The backup that the cluster was founded from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreStatus {
    /// Where the backup is.
    pub url: String,
    /// The time of the restore point.
    pub time: String,
}

/// Whose protocol a store speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

impl Backup {
    /// How far back its restore points reach.
    pub fn reach(&self) -> Duration {
        let text = self.retention.as_deref().unwrap_or("14d");
        let seconds = |(unit, factor): (char, u64)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(factor);
        Duration::from_secs(
            [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)].into_iter().find_map(seconds).unwrap_or(0),
        )
    }
}

impl ObjectStore {
    /// Admission lets no other kind of URL in.
    pub fn cloud(&self) -> Cloud {
        match self.url.split_once("://") {
            Some(("gs", _)) => Cloud::Google,
            Some(("az", _)) => Cloud::Azure,
            _ => Cloud::Amazon,
        }
    }

    /// The bucket, and the path in it with no slash at either end.
    pub fn bucket_and_path(&self) -> (&str, &str) {
        let place = self.url.split_once("://").map_or(&*self.url, |(_, place)| place).trim_end_matches('/');
        place.split_once('/').unwrap_or((place, ""))
    }

    /// How `kraftd backup` and `kraftd storage restore` are told of it.
    pub fn flags(&self) -> Vec<String> {
        let options = [("endpoint", &self.endpoint), ("region", &self.region)].into_iter();
        let options = options.filter_map(|(name, value)| Some(format!("--store-option={name}={}", value.as_ref()?)));
        [format!("--url={}", self.url)].into_iter().chain(options).collect()
    }

    /// Whether the two have the same objects, whatever their keys.
    pub fn is_same_place(&self, other: &Self) -> bool {
        let server = |store: &Self| store.endpoint.as_ref().map(|it| it.trim_end_matches('/').to_owned());
        self.has_same_url(other) && server(self) == server(other)
    }

    /// One server can have several names, so two such stores may be the same place.
    pub fn has_same_url(&self, other: &Self) -> bool {
        self.cloud() == other.cloud() && self.bucket_and_path() == other.bucket_and_path()
    }
}
