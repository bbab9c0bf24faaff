//! Keeps a tenant's user within its prefix and its quotas. It does no I/O.

use kraftd_api::{AclOperation, AclResource, AclResourceType, AclRule, UserQuotas};

use super::item::Obstacle;
use crate::names::first_few;

/// What a tenant may grant. Creating and altering would get round its limits, and a group's settings can name any topic
/// for its dead letters.
fn grantable(kind: AclResourceType) -> &'static [AclOperation] {
    use AclOperation::*;
    match kind {
        AclResourceType::Topic => &[Read, Write, Delete, Describe, DescribeConfigs],
        AclResourceType::Group => &[Read, Delete, Describe, DescribeConfigs],
        AclResourceType::TransactionalId => &[Write, Describe],
        AclResourceType::Cluster => &[],
    }
}

/// The rules by Kafka's names, without what the tenant may not grant. The obstacle tells of that.
pub fn rules(asked: &[AclRule], prefix: &str) -> (Vec<AclRule>, Result<(), Obstacle>) {
    let mut confined = Vec::new();
    let mut refused = Vec::new();
    for (index, rule) in asked.iter().enumerate() {
        let kind = rule.resource.kind;
        let Some(name) = rule.resource.name.as_deref().filter(|_| kind != AclResourceType::Cluster) else {
            refused.push(format!("the Cluster in acls[{index}]"));
            continue;
        };
        let has_all = rule.operations.contains(&AclOperation::All);
        let is_beyond = |it: &&AclOperation| **it != AclOperation::All && !grantable(kind).contains(it) && !rule.deny;
        refused.extend(rule.operations.iter().filter(is_beyond).map(|it| format!("{it:?} in acls[{index}]")));
        let operations = grantable(kind).iter().copied().filter(|it| has_all || rule.operations.contains(it)).collect();
        let is_everything = name == "*" && !rule.resource.prefix;
        let name = Some(if is_everything { prefix.to_owned() } else { format!("{prefix}{name}") });
        let resource = AclResource { kind, name, prefix: rule.resource.prefix || is_everything };
        confined.push(AclRule { resource, operations, ..rule.clone() });
    }
    let message = |refused| {
        format!(
            "A tenant cannot grant {refused}. Remove that: topics are made by KafkaTopics. The other rules are applied."
        )
    };
    let outcome =
        if refused.is_empty() { Ok(()) } else { Err(Obstacle::lasting("Forbidden", message(first_few(refused)))) };
    (confined, outcome)
}

/// What the user gets. The obstacle tells of what it has asked for beyond that.
pub fn quotas(asked: &UserQuotas, most: &UserQuotas) -> (UserQuotas, Result<(), Obstacle>) {
    let mut outcome = Ok(());
    let mut within = |name: &str, asked: Option<i64>, most: Option<i64>| {
        if let Some((_, most)) = asked.zip(most).filter(|(asked, most)| asked > most) {
            outcome = Err(Obstacle::lasting(
                "OverLimit",
                format!("The user gets a {name} of {most}, the most that it may. Lower its own."),
            ));
        }
        asked.into_iter().chain(most).min()
    };
    let given = UserQuotas {
        producer_byte_rate: within("producerByteRate", asked.producer_byte_rate, most.producer_byte_rate),
        consumer_byte_rate: within("consumerByteRate", asked.consumer_byte_rate, most.consumer_byte_rate),
        request_percentage: within("requestPercentage", asked.request_percentage, most.request_percentage),
    };
    (given, outcome)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::resources::rights::describe;

    fn given(resource: Value, operations: Value) -> (Vec<String>, Option<&'static str>) {
        let rule = serde_json::from_value(json!({"resource": resource, "operations": operations})).unwrap();
        let (rules, outcome) = rules(&[rule], "shop.");
        (describe(&rules), outcome.err().map(|obstacle| obstacle.reason))
    }

    #[test]
    fn every_name_and_wildcard_ends_up_under_the_prefix() {
        for (name, prefix, expected) in
            [("*", false, "shop.*"), ("bank.a", false, "shop.bank.a"), ("b", true, "shop.b*")]
        {
            let (rules, refusal) = given(json!({"type": "Group", "name": name, "prefix": prefix}), json!(["Read"]));
            assert_eq!((rules, refusal), (vec![format!("Group {expected}: Read")], None));
        }
    }

    #[test]
    fn nothing_on_the_cluster_and_nothing_that_creates_or_alters_is_granted() {
        let topic = json!({"type": "Topic", "name": "t"});
        assert_eq!(
            given(topic.clone(), json!(["All"])),
            (vec!["Topic shop.t: Read, Write, Delete, Describe, DescribeConfigs".to_owned()], None)
        );
        assert_eq!(
            given(topic, json!(["Create", "Alter", "AlterConfigs", "Read"])),
            (vec!["Topic shop.t: Read".to_owned()], Some("Forbidden"))
        );
        assert_eq!(given(json!({"type": "Group", "name": "g"}), json!(["AlterConfigs"])), (vec![], Some("Forbidden")));
        assert_eq!(given(json!({"type": "Cluster"}), json!(["All"])), (vec![], Some("Forbidden")));
    }

    #[test]
    fn a_user_gets_the_lesser_of_its_own_quota_and_the_tenants() {
        let rate = |producer_byte_rate| UserQuotas { producer_byte_rate, ..UserQuotas::default() };
        let given = [None, Some(5), Some(20)].map(|asked| quotas(&rate(asked), &rate(Some(10))));
        assert_eq!(
            given.map(|(quotas, outcome)| (quotas, outcome.is_ok())),
            [(rate(Some(10)), true), (rate(Some(5)), true), (rate(Some(10)), false)]
        );
    }
}
