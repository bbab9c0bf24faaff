//! What a tenant or a cluster's owner should know, although it stops nothing. It does no I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use kraftd_api::Tenants;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::Selector;

use super::actual::ActualTopics;
use super::admission::terms_for;
use super::catalog::Identities;
use crate::names::first_few;

const MOST_KEPT_TOPICS: usize = 100;

/// The topics under a prefix that none of these KafkaTopics names. They count towards the limits all the same.
pub fn kept_topics(actual: &ActualTopics, prefix: &str, resources: &[Arc<DynamicObject>]) -> Vec<String> {
    let name =
        |topic: &Arc<DynamicObject>| topic.data["spec"]["topicName"].as_str().map_or(topic.name_any(), Into::into);
    let named = BTreeSet::from_iter(resources.iter().map(|topic| format!("{prefix}{}", name(topic))));
    let kept = actual.under(prefix).filter(|(name, _)| !named.contains(*name)).take(MOST_KEPT_TOPICS);
    kept.map(|(name, topic)| format!("{name}: partitions {}", topic.partitions.len())).collect()
}

/// For the status of the cluster in the namespace `own`. `holders` are the namespaces that have a prefix and resources.
pub fn selector_warnings(tenants: &[Tenants], own: &str, namespaces: &Identities, holders: &[&str]) -> Vec<String> {
    let others = || namespaces.iter().filter(|(name, _)| *name != own).map(|(_, identity)| identity);
    let mut warnings = Vec::new();
    for (index, entry) in tenants.iter().enumerate() {
        let field = format!("spec.tenants[{index}].namespaceSelector");
        match Selector::try_from(entry.namespace_selector.clone()) {
            Err(error) => warnings.push(format!("{field} is invalid, and so matches no namespace: {error}")),
            Ok(selector) if !others().any(|it| entry.selects(&it.labels)) => warnings
                .push(format!("{field}, {selector}, matches no other namespace. Check its spelling, or label one")),
            Ok(_) => {}
        }
    }
    let has_left = |name: &&&str| namespaces.get(**name).is_some_and(|it| terms_for(tenants, it).is_none());
    let former = first_few(holders.iter().filter(has_left));
    if !former.is_empty() {
        warnings.push(format!(
            "No entry of spec.tenants matches {former} any more, so the KafkaUsers there have lost their logins. Check \
             the selectors and the labels, or delete those namespaces' KafkaTopics and KafkaUsers"
        ));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use kraftd_protocol::metadata_response::MetadataResponseTopic;
    use serde_json::{Value, json};

    use super::*;
    use crate::resources::catalog::Identity;

    fn warnings(selector: Value, holders: &[&str]) -> String {
        let tenants = [serde_json::from_value(json!({"namespaceSelector": selector})).unwrap()];
        let labelled = |value: &str| Identity { uid: "1".into(), labels: [("kafka".into(), value.into())].into() };
        let namespaces = Identities::from([("kafka".into(), labelled("own")), ("shop".into(), labelled("shared"))]);
        selector_warnings(&tenants, "kafka", &namespaces, holders).join("\n")
    }

    #[test]
    fn a_selector_that_admits_nobody_is_named_with_the_tenants_that_it_has_shut_out() {
        assert_eq!(warnings(json!({"matchLabels": {"kafka": "shared"}}), &["shop"]), "");
        let typo = warnings(json!({"matchLabels": {"kafka": "sharde"}}), &["shop"]);
        assert!(typo.contains("[0].namespaceSelector, kafka=sharde, matches no") && typo.contains("matches shop any"));
        assert!(warnings(json!({"matchLabels": {"kafka": "own"}}), &[]).contains("matches no other"));
        let invalid = json!({"matchExpressions": [{"key": "kafka", "operator": "in", "values": ["shared"]}]});
        assert!(warnings(invalid, &[]).contains("is invalid"));
    }

    #[test]
    fn a_kept_topic_is_one_under_the_prefix_that_no_resource_names() {
        let topic = MetadataResponseTopic { partitions: vec![Default::default(); 2], ..Default::default() };
        let by_name = ["bank.a", "shop.a", "shop.B", "shop.b"].map(|name| (name.to_owned(), topic.clone())).into();
        let actual = ActualTopics { brokers: Vec::new(), by_name, moving: BTreeSet::new() };
        let resources = [("a", Value::Null), ("b", json!("B"))].map(|(name, topic_name)| {
            let resource = json!({"metadata": {"name": name}, "spec": {"topicName": topic_name}});
            Arc::new(serde_json::from_value(resource).unwrap())
        });
        assert_eq!(kept_topics(&actual, "shop.", &resources), ["shop.b: partitions 2"]);
    }
}
