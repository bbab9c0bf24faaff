//! The other namespaces that may have topics and users in a cluster.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::UserQuotas;
use crate::pool::as_size;
use crate::values::is_default;

/// Namespaces that are admitted, and the limits of each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tenants {
    /// Which namespaces. Whoever can label a namespace can make it match.
    pub namespace_selector: LabelSelector,

    /// What the names of a tenant's topics, groups, transactional ids and users begin with. By default `{namespace}.`
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([A-Za-z0-9]|[{]namespace[}])([A-Za-z0-9._-]|[{]namespace[}])*[._-]$')",
        "message": "give a prefix of letters, digits and {namespace} that ends in a dot, a dash or an underscore",
    }]))]
    pub prefix: Option<String>,

    /// The most partitions of all its topics together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_partitions: Option<u32>,

    /// The most KafkaUsers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_users: Option<u32>,

    /// The most that its topics may hold, counting every replica. Each of them then needs `retention.bytes`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = as_size)]
    pub max_bytes: Option<String>,

    /// The most that one of its users gets, and what one gets that asks for none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quotas: UserQuotas,
}

impl Tenants {
    /// Whether a namespace with these labels matches. None matches an invalid selector.
    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        Selector::try_from(self.namespace_selector.clone()).is_ok_and(|it| it.matches(labels))
    }

    pub fn prefix_of(&self, namespace: &str) -> String {
        self.prefix.as_deref().unwrap_or("{namespace}.").replace("{namespace}", namespace)
    }
}
