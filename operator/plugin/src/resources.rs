//! The KafkaTopics and KafkaUsers that are not Ready.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kraftd_api::ClusterReference;
use serde::Deserialize;

use crate::cluster::Cluster;

const KINDS: [(&str, &str); 2] = [("KafkaTopic", "kafkatopics.kraftd.io"), ("KafkaUser", "kafkausers.kraftd.io")];
/// How many causes are told for each kind, and how many names for each cause.
const SHOWN: usize = 5;

/// What the two kinds have in common.
#[derive(Deserialize)]
struct Resource {
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    cluster: ClusterReference,
}

#[derive(Default, Deserialize)]
struct Status {
    #[serde(default)]
    conditions: Vec<Condition>,
}

impl Resource {
    /// One whose cluster does not exist may be this cluster's, with the name mistyped.
    fn trouble(&self, cluster: &str) -> Option<String> {
        let is_local = self.spec.cluster.namespace.is_none() || self.spec.cluster.namespace == self.metadata.namespace;
        let is_ours = is_local && self.spec.cluster.name == cluster;
        match self.status.conditions.iter().find(|condition| condition.type_ == "Ready") {
            Some(ready) if ready.status == "True" => None,
            Some(Condition { reason, message, .. }) => {
                (is_ours || reason == "ClusterNotFound").then(|| format!("{reason}: {message}"))
            }
            None => is_ours.then(|| "The operator has written no status yet. If that lasts, read its log.".to_owned()),
        }
    }
}

pub fn troubles(cluster: &Cluster) -> Vec<String> {
    let of_kind = |(kind, plural)| match cluster.kubectl.list(&[plural]) {
        Ok(all) => describe(kind, &all, cluster.name(), cluster.namespace()),
        Err(error) => vec![format!("The {kind}s were not checked: {error:#}")],
    };
    KINDS.into_iter().flat_map(of_kind).collect()
}

/// A line for each cause, since a cluster that is down gives thousands the same one.
fn describe(kind: &str, all: &[Resource], cluster: &str, namespace: &str) -> Vec<String> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for resource in all {
        if let Some(cause) = resource.trouble(cluster) {
            by_cause.entry(cause).or_default().push(resource.metadata.name.as_deref().unwrap_or_default());
        }
    }
    let line = |(cause, names): (&String, &Vec<&str>)| match names[..] {
        [name] => format!("The {kind} {name} is not Ready. {cause}"),
        _ if names.len() <= SHOWN => format!("The {kind}s {} are not Ready. {cause}", names.join(", ")),
        _ => format!("{} {kind}s are not Ready, such as {}. {cause}", names.len(), names[..SHOWN].join(", ")),
    };
    let listing = format!("kubectl -n {namespace} get {}s", kind.to_lowercase());
    let rest = (by_cause.len() > SHOWN).then(|| format!("More {kind}s are not Ready. See `{listing}`."));
    by_cause.iter().take(SHOWN).map(line).chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn topic(name: &str, cluster: &str, reason: Option<&str>) -> Resource {
        let mut topic = json!({"metadata": {"name": name}, "spec": {"cluster": {"name": cluster}}});
        if let Some(reason) = reason {
            topic["status"]["conditions"] = json!([{
                "type": "Ready",
                "status": if reason == "Ready" { "True" } else { "False" },
                "reason": reason,
                "message": "m",
                "lastTransitionTime": "1970-01-01T00:00:00Z",
            }]);
        }
        serde_json::from_value(topic).unwrap()
    }

    #[test]
    fn what_is_not_ready_is_named_unless_it_is_another_clusters() {
        let all = [
            topic("well", "demo", Some("Ready")),
            topic("a", "demo", Some("Refused")),
            topic("b", "demo", Some("Refused")),
            topic("theirs", "other", Some("Refused")),
            topic("mistyped", "dmeo", Some("ClusterNotFound")),
            topic("unseen", "demo", None),
        ];
        assert_eq!(
            describe("KafkaTopic", &all, "demo", "n"),
            [
                "The KafkaTopic mistyped is not Ready. ClusterNotFound: m",
                "The KafkaTopics a, b are not Ready. Refused: m",
                "The KafkaTopic unseen is not Ready. The operator has written no status yet. If that lasts, read its log.",
            ]
        );
    }

    #[test]
    fn thousands_take_a_few_lines() {
        let all = Vec::from_iter((0..2000).map(|at| topic(&format!("t{at}"), "demo", Some(&format!("R{}", at % 10)))));
        let lines = describe("KafkaTopic", &all, "demo", "n");
        assert_eq!(lines[0], "200 KafkaTopics are not Ready, such as t0, t10, t20, t30, t40. R0: m");
        assert_eq!(lines[SHOWN..], ["More KafkaTopics are not Ready. See `kubectl -n n get kafkatopics`."]);
    }
}
