//! Creating, describing and deleting ACLs, SCRAM credentials and quotas, compared with Apache Kafka.

use kraftd_e2e::differential::{Side, versions};
use kraftd_protocol::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kraftd_protocol::alter_user_scram_credentials_request::{ScramCredentialDeletion, ScramCredentialUpsertion};
use kraftd_protocol::create_acls_request::AclCreation;
use kraftd_protocol::delete_acls_request::DeleteAclsFilter;
use kraftd_protocol::describe_client_quotas_request::ComponentData;
use kraftd_protocol::describe_user_scram_credentials_request::UserName;
use kraftd_protocol::*;

use super::{allow, compare};

/// A topic that is created after a change shows on the broker no sooner than the change does.
fn await_metadata(side: &mut Side) {
    side.topic(1, &[]);
}

#[test]
fn acls_are_validated_found_and_deleted_as_on_apache_kafka() {
    compare(|side| {
        for list in ["resources", "acls", "matching_acls"] {
            side.unordered(list);
        }
        for version in versions::<CreateAclsRequest>() {
            let user = &side.name("user");
            let read = |name| allow(user, 3, 2, name);
            let creations = vec![
                read("orders"),
                read("orders"),
                read("*"),
                AclCreation { resource_pattern_type: 4, ..read("ord") },
                AclCreation { host: "192.0.2.0/24".to_owned(), permission_type: 2, ..read("other") },
                AclCreation { host: "192.0.2.0/99".to_owned(), ..read("other") },
                AclCreation { principal: "untyped".to_owned(), ..read("other") },
                read(""),
                allow(user, 3, 4, "another-cluster"),
            ];
            side.call(version, &CreateAclsRequest { creations, ..Default::default() });
            await_metadata(side);
            let principal_filter = Some(format!("User:{user}"));
            for (pattern_type_filter, name) in
                [(1, None), (2, Some("orders")), (3, Some("orders")), (4, Some("orders"))]
            {
                let request = DescribeAclsRequest {
                    resource_type_filter: 2,
                    resource_name_filter: name.map(str::to_owned),
                    pattern_type_filter,
                    principal_filter: principal_filter.clone(),
                    host_filter: None,
                    operation: 1,
                    permission_type: 1,
                    ..Default::default()
                };
                side.call(version, &request);
            }
            let filter = DeleteAclsFilter {
                resource_type_filter: 1,
                resource_name_filter: None,
                pattern_type_filter: 1,
                principal_filter,
                host_filter: None,
                operation: 1,
                permission_type: 1,
                ..Default::default()
            };
            let request = DeleteAclsRequest { filters: vec![filter], ..Default::default() };
            side.call(version, &request);
            side.call(version, &request);
        }
    });
}

#[test]
fn without_an_authorizer_acls_are_refused_as_on_apache_kafka() {
    kraftd_e2e::differential::compare(|side| {
        side.call(3, &CreateAclsRequest { creations: vec![allow("ann", 3, 2, "orders")], ..Default::default() });
        side.call(
            3,
            &DescribeAclsRequest { resource_type_filter: 1, operation: 1, permission_type: 1, ..Default::default() },
        );
        side.call(1, &SaslHandshakeRequest { mechanism: "PLAIN".to_owned(), ..Default::default() });
        side.call(2, &SaslAuthenticateRequest::default());
    });
}

#[test]
fn scram_credentials_are_validated_and_described_as_on_apache_kafka() {
    compare(|side| {
        side.unordered("results");
        let set = |name: &str, mechanism, iterations| ScramCredentialUpsertion {
            name: name.to_owned(),
            mechanism,
            iterations,
            salt: "salt".into(),
            salted_password: "salted".into(),
            ..Default::default()
        };
        let upsertions = vec![
            set("a", 1, 4096),
            set("b", 2, 4095),
            set("c", 2, 16385),
            set("d", 3, 4096),
            set("", 1, 4096),
            set("e", 1, 4096),
            set("e", 2, 4096),
        ];
        side.call(0, &AlterUserScramCredentialsRequest { upsertions, ..Default::default() });
        await_metadata(side);
        let users = ["a", "b", "e", "e"].map(|name| UserName { name: name.to_owned(), ..Default::default() });
        side.call(0, &DescribeUserScramCredentialsRequest { users: Some(users.into()), ..Default::default() });
        let deletions = vec![ScramCredentialDeletion { name: "a".to_owned(), mechanism: 1, ..Default::default() }];
        let request = AlterUserScramCredentialsRequest { deletions, ..Default::default() };
        side.call(0, &request);
        side.call(0, &request);
    });
}

pub(super) fn quota(entity: &[(&str, Option<&str>)], key: &str, value: f64) -> EntryData {
    let part = |&(kind, name): &(&str, Option<&str>)| EntityData {
        entity_type: kind.to_owned(),
        entity_name: name.map(str::to_owned),
        ..Default::default()
    };
    let ops = vec![OpData { key: key.to_owned(), value, ..Default::default() }];
    EntryData { entity: entity.iter().map(part).collect(), ops, ..Default::default() }
}

#[test]
fn quotas_are_validated_and_described_as_on_apache_kafka() {
    compare(|side| {
        for list in ["entries", "entity", "values"] {
            side.unordered(list);
        }
        for version in versions::<AlterClientQuotasRequest>() {
            let name = side.name("user");
            let user = ("user", Some(name.as_str()));
            let entries = vec![
                quota(&[user], "producer_byte_rate", 1e6),
                quota(&[user, ("client-id", None)], "request_percentage", 12.5),
                quota(&[user, ("client-id", Some("a"))], "consumer_byte_rate", 0.0),
                quota(&[user, ("client-id", Some("b"))], "consumer_byte_rate", 1.5),
                quota(&[user, ("client-id", Some("c"))], "unknown", 1.0),
                quota(&[user, ("ip", Some("127.0.0.1"))], "producer_byte_rate", 1.0),
                quota(&[("team", Some("a"))], "producer_byte_rate", 1.0),
                quota(&[user, ("client-id", Some("d"))], "controller_mutation_rate", 0.5),
                quota(&[user, ("client-id", Some("e"))], "connection_creation_rate", 1.0),
                quota(&[("ip", Some("192.0.2.1"))], "connection_creation_rate", 5.0),
                quota(&[("ip", Some("2001:db8::1"))], "connection_creation_rate", 5.0),
                quota(&[("ip", Some("192.0.2.2"))], "connection_creation_rate", 1.5),
                quota(&[("ip", Some("192.0.2.3"))], "connection_creation_rate", 1e10),
                quota(&[("ip", Some("192.0.2.4"))], "controller_mutation_rate", 1.0),
            ];
            side.call(version, &AlterClientQuotasRequest { entries, ..Default::default() });
            await_metadata(side);
            for (kind, match_type, strict) in
                [("user", 0, false), ("user", 0, true), ("user", 1, true), ("team", 0, true)]
            {
                let wanted = ComponentData {
                    entity_type: kind.to_owned(),
                    match_type,
                    r#match: Some(name.clone()),
                    ..Default::default()
                };
                side.call(
                    version,
                    &DescribeClientQuotasRequest { components: vec![wanted], strict, ..Default::default() },
                );
            }
        }
    });
}
