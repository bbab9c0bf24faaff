//! The rights that a KafkaTopic gives its readers and writers. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{AclOperation, AclResource, AclResourceType, AclRule, KafkaTopicSpec, UserReference};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

/// One user's right to a topic.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    /// Without any prefix.
    topic: String,
    to: UserReference,
    operation: AclOperation,
}

impl Offer {
    /// The namespace that it is for, if it names one.
    pub fn guest(&self) -> Option<&str> {
        self.to.namespace.as_deref()
    }
}

/// A reader or writer of a topic in the namespace `own`, as `NAMESPACE/NAME`.
pub fn qualified(user: &UserReference, own: &str) -> String {
    format!("{}/{}", user.namespace.as_deref().unwrap_or(own), user.user)
}

/// By namespace, its own users that it shares with and for whom `exists` is false. Others' names are not its to learn.
pub fn unknown_users(offers: &[(String, Offer)], exists: impl Fn(&str) -> bool) -> BTreeMap<String, BTreeSet<String>> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for (owner, offer) in offers.iter().filter(|(owner, offer)| offer.guest().is_none_or(|guest| guest == owner)) {
        let user = qualified(&offer.to, owner);
        if !exists(&user) {
            all.entry(owner.clone()).or_default().insert(user);
        }
    }
    all
}

/// By the name of a KafkaUser, what others let it do.
pub type Shares = BTreeMap<String, Vec<AclRule>>;

pub fn offers_of(topic: &DynamicObject) -> Vec<Offer> {
    let status = &topic.data["status"];
    // Otherwise a tenant could make rights without limit.
    let is_refused = status["topicId"].is_null()
        && status["observedGeneration"].as_i64() == topic.metadata.generation
        && matches!(status["conditions"][0]["reason"].as_str(), Some("OverLimit" | "Forbidden"));
    let is_wanted = topic.metadata.deletion_timestamp.is_none() && !is_refused;
    let spec = KafkaTopicSpec::deserialize(&topic.data["spec"]).ok().filter(|_| is_wanted);
    let KafkaTopicSpec { topic_name, readers, writers, .. } = spec.unwrap_or_default();
    let name = topic_name.unwrap_or_else(|| topic.name_any());
    let all = [(readers, AclOperation::Read), (writers, AclOperation::Write)].into_iter();
    let all = all.flat_map(|(users, operation)| users.into_iter().map(move |to| (to, operation)));
    all.map(|(to, operation)| Offer { topic: name.clone(), to, operation }).collect()
}

/// By the namespace of those who get them. `prefix_of` gives nothing for a namespace that has nothing to offer.
pub fn shares<'a>(
    offers: Vec<(String, Offer)>,
    prefix_of: impl Fn(&str) -> Option<&'a str>,
) -> BTreeMap<String, Shares> {
    let mut all = BTreeMap::<_, Shares>::new();
    for (owner, Offer { topic, to, operation }) in offers {
        let Some(prefix) = prefix_of(&owner) else { continue };
        let resource =
            AclResource { kind: AclResourceType::Topic, name: Some(format!("{prefix}{topic}")), prefix: false };
        let rule =
            AclRule { resource, operations: vec![operation, AclOperation::DescribeConfigs], host: None, deny: false };
        all.entry(to.namespace.unwrap_or(owner)).or_default().entry(to.user).or_default().push(rule);
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_namespace_shares_only_what_is_under_its_own_prefix_and_only_while_it_is_admitted() {
        let spec = json!({
            "cluster": {"name": "demo"},
            "topicName": "bank.accounts",
            "readers": [{"namespace": "billing", "user": "api"}],
            "writers": [{"user": "web"}],
        });
        let topic = serde_json::from_value(json!({"metadata": {"name": "t"}, "spec": spec})).unwrap();
        let offers = Vec::from_iter(offers_of(&topic).into_iter().map(|offer| ("shop".to_owned(), offer)));
        let given = shares(offers.clone(), |_| Some("shop."));
        let [read, write] = [&given["billing"]["api"][0], &given["shop"]["web"][0]];
        assert_eq!(read.resource.name.as_deref(), Some("shop.bank.accounts"));
        assert_eq!([read.operations[0], write.operations[0]], [AclOperation::Read, AclOperation::Write]);
        assert_eq!(Vec::from_iter(&unknown_users(&offers, |_| false)["shop"]), ["shop/web"]);
        assert!(unknown_users(&offers, |user| user == "shop/web").is_empty());
        assert!(shares(offers, |_| None).is_empty());
        let status = json!({"observedGeneration": 1, "conditions": [{"reason": "OverLimit"}]});
        let refused = json!({"metadata": {"name": "t", "generation": 1}, "spec": spec, "status": status});
        assert_eq!(offers_of(&serde_json::from_value(refused).unwrap()), []);
    }
}
