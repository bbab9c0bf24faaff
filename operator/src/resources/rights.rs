//! Brings one user's ACLs and quotas to what its spec says.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{AclRule, UserQuotas};
use kraftd_auth::acl::{CLUSTER_NAME, code};
use kraftd_auth::quota::{Kind, USER};
use kraftd_client::Connection;
use kraftd_protocol::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kraftd_protocol::create_acls_request::AclCreation;
use kraftd_protocol::delete_acls_request::DeleteAclsFilter;
use kraftd_protocol::describe_client_quotas_request::ComponentData;
use kraftd_protocol::*;

use super::item::Obstacle;

const ANY_NAME: i8 = 2;

/// An ACL of a principal: resource type, pattern type, operation and permission; then the resource's name, and the host.
type Acl = ([i8; 4], String, String);

/// The ACLs and quotas that a cluster has, by user.
#[derive(Default)]
pub struct Rights {
    acls: BTreeMap<String, BTreeSet<Acl>>,
    quotas: BTreeMap<String, BTreeMap<String, f64>>,
}

impl Rights {
    pub async fn read(kafka: &mut Connection, with_acls: bool) -> Result<Self, Obstacle> {
        let mut rights = Self::default();
        let components = vec![ComponentData {
            entity_type: USER.to_owned(),
            match_type: ANY_NAME,
            r#match: None,
            ..Default::default()
        }];
        let quotas =
            kafka.call(&DescribeClientQuotasRequest { components, strict: true, ..Default::default() }).await?;
        Obstacle::check(quotas.error_code, quotas.error_message.as_deref())?;
        for entry in quotas.entries.into_iter().flatten() {
            if let Some(user) = entry.entity.into_iter().find_map(|part| part.entity_name) {
                rights.quotas.insert(user, entry.values.into_iter().map(|it| (it.key, it.value)).collect());
            }
        }
        if !with_acls {
            return Ok(rights);
        }
        let all = DescribeAclsRequest {
            resource_type_filter: code::ANY,
            resource_name_filter: None,
            pattern_type_filter: code::ANY,
            principal_filter: None,
            host_filter: None,
            operation: code::ANY,
            permission_type: code::ANY,
            ..Default::default()
        };
        let acls = kafka.call(&all).await?;
        Obstacle::check(acls.error_code, acls.error_message.as_deref())?;
        for resource in acls.resources {
            for acl in resource.acls {
                let codes = [resource.resource_type, resource.pattern_type, acl.operation, acl.permission_type];
                rights.acls.entry(acl.principal).or_default().insert((codes, resource.resource_name.clone(), acl.host));
            }
        }
        Ok(rights)
    }

    /// Takes note that a user's ACLs and quotas were removed.
    pub fn forget(&mut self, user: &str) {
        self.acls.remove(&format!("User:{user}"));
        self.quotas.remove(user);
    }

    /// New ACLs come before old ones go, so that replacing a rule interrupts no client.
    pub async fn set_acls(&self, kafka: &mut Connection, principal: &str, rules: &[AclRule]) -> Result<(), Obstacle> {
        let wanted: BTreeSet<_> = rules.iter().flat_map(acls_of).collect();
        let actual = self.acls.get(principal).cloned().unwrap_or_default();
        let creations: Vec<_> = wanted.difference(&actual).map(|acl| creation(principal, acl.clone())).collect();
        let filters: Vec<_> = actual.difference(&wanted).map(|acl| filter(creation(principal, acl.clone()))).collect();
        let mut outcome = Ok(());
        if !creations.is_empty() {
            let results = kafka.call(&CreateAclsRequest { creations, ..Default::default() }).await?.results;
            outcome = results.iter().try_for_each(|it| Obstacle::check(it.error_code, it.error_message.as_deref()));
        }
        // A rule that was refused must not keep alive one that is meant to go.
        if !filters.is_empty() {
            let results = kafka.call(&DeleteAclsRequest { filters, ..Default::default() }).await?.filter_results;
            results.iter().try_for_each(|it| Obstacle::check(it.error_code, it.error_message.as_deref()))?;
        }
        outcome
    }

    pub async fn set_quotas(&self, kafka: &mut Connection, user: &str, quotas: &UserQuotas) -> Result<(), Obstacle> {
        let wanted = [
            (Kind::ProducedBytes, quotas.producer_byte_rate),
            (Kind::FetchedBytes, quotas.consumer_byte_rate),
            (Kind::RequestTime, quotas.request_percentage),
        ];
        let actual = |key| self.quotas.get(user).and_then(|quotas| quotas.get(key)).copied();
        let changed = wanted
            .map(|(kind, rate)| (kind.key(), rate.map(|it| it as f64)))
            .into_iter()
            .filter(|&(key, rate)| actual(key) != rate);
        let op = |(key, rate): (&str, Option<f64>)| OpData {
            key: key.to_owned(),
            value: rate.unwrap_or(0.0),
            remove: rate.is_none(),
            ..Default::default()
        };
        let ops: Vec<_> = changed.map(op).collect();
        if ops.is_empty() {
            return Ok(());
        }
        let entity =
            vec![EntityData { entity_type: USER.to_owned(), entity_name: Some(user.to_owned()), ..Default::default() }];
        let entries = vec![EntryData { entity, ops, ..Default::default() }];
        let results = kafka.call(&AlterClientQuotasRequest { entries, ..Default::default() }).await?.entries;
        results.iter().try_for_each(|it| Obstacle::check(it.error_code, it.error_message.as_deref()))
    }
}

fn acls_of(rule: &AclRule) -> impl Iterator<Item = Acl> {
    let pattern = if rule.resource.prefix { code::PREFIXED } else { code::LITERAL };
    let permission = if rule.deny { code::DENY } else { code::ALLOW };
    let (name, host) = (rule.resource.name.as_deref().unwrap_or(CLUSTER_NAME), rule.host.as_deref().unwrap_or("*"));
    let codes =
        rule.operations.iter().map(move |&operation| [rule.resource.kind as i8, pattern, operation as i8, permission]);
    codes.map(|codes| (codes, name.to_owned(), host.to_owned()))
}

fn creation(
    principal: &str,
    ([resource_type, pattern, operation, permission_type], resource_name, host): Acl,
) -> AclCreation {
    let principal = principal.to_owned();
    AclCreation {
        resource_type,
        resource_name,
        resource_pattern_type: pattern,
        principal,
        host,
        operation,
        permission_type,
        ..Default::default()
    }
}

fn filter(acl: AclCreation) -> DeleteAclsFilter {
    DeleteAclsFilter {
        resource_type_filter: acl.resource_type,
        resource_name_filter: Some(acl.resource_name),
        pattern_type_filter: acl.resource_pattern_type,
        principal_filter: Some(acl.principal),
        host_filter: Some(acl.host),
        operation: acl.operation,
        permission_type: acl.permission_type,
        ..Default::default()
    }
}
