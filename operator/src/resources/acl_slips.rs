//! Rules that Kafka stores, and that do not do what they seem to.

use kraftd_api::{AclOperation, AclResourceType, AclRule};

use super::item::Obstacle;
use crate::names::first_few;

/// Those that Kafka ever asks for on a resource. Deleting topics also accepts `Delete` on the cluster.
fn operations(kind: AclResourceType) -> &'static [AclOperation] {
    use AclOperation::*;
    match kind {
        AclResourceType::Topic => &[All, Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
        AclResourceType::Group => &[All, Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        AclResourceType::Cluster => {
            &[All, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs, IdempotentWrite]
        }
        AclResourceType::TransactionalId => &[All, Write, Describe],
    }
}

fn slip(rule: &AclRule) -> Option<String> {
    let kind = rule.resource.kind;
    if let Some(operation) = rule.operations.iter().find(|operation| !operations(kind).contains(operation)) {
        return Some(format!("a {kind:?} has no operation {operation:?}, only {:?}", operations(kind)));
    }
    let name = rule.resource.name.as_deref()?;
    match (name.strip_suffix('*')?, rule.resource.prefix) {
        ("", false) => None,
        ("", true) => Some("* stands for all only without prefix: true".to_owned()),
        (stem, _) => Some(format!("the * in {name} is no wildcard: write name: {stem} and prefix: true")),
    }
}

/// Admission does not refuse these, so that a stored user who has one can still be edited and deleted.
pub fn check(rules: &[AclRule]) -> Result<(), Obstacle> {
    let slips = rules.iter().enumerate().filter_map(|(index, rule)| Some(format!("In acls[{index}], {}", slip(rule)?)));
    match first_few(slips) {
        none if none.is_empty() => Ok(()),
        slips => Err(Obstacle::lasting("InvalidAcl", format!("{slips}. All rules are applied as written."))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn complaint(resource: Value, operation: &str) -> String {
        let rule = serde_json::from_value(json!({"resource": resource, "operations": ["All", operation]})).unwrap();
        check(&[rule]).err().map(|obstacle| obstacle.message).unwrap_or_default()
    }

    #[test]
    fn a_star_is_a_wildcard_only_as_a_whole_literal_name() {
        let named = |name, prefix| complaint(json!({"type": "Topic", "name": name, "prefix": prefix}), "Read");
        assert_eq!([named("*", false), named("orders", false), named("orders", true)], ["", "", ""]);
        assert!(
            named("orders-*", false).contains("acls[0], the * in orders-* is no wildcard: write name: orders- and")
        );
        assert!(named("orders-*", true).contains("no wildcard"));
        assert!(named("*", true).contains("only without prefix"));
    }

    #[test]
    fn an_operation_must_exist_for_its_resource() {
        assert!(complaint(json!({"type": "Group", "name": "g"}), "Write").contains("a Group has no operation Write"));
        assert!(complaint(json!({"type": "Cluster"}), "Read").contains("a Cluster has no operation Read"));
        assert_eq!(complaint(json!({"type": "TransactionalId", "name": "t"}), "Write"), "");
    }
}
