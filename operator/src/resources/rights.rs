//! Brings one user's ACLs and quotas to what its spec says.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::{AclRule, UserQuotas};
use kraftd_auth::acl::{CLUSTER_NAME, code};
use kraftd_auth::quota::Kind;
use kraftd_client::Connection;
use kraftd_client::admin::{Acl, Verdict};

use super::item::Obstacle;

/// A controller writes at most 10,000 records for one request.
const ACLS_IN_A_REQUEST: usize = 1000;

/// The ACLs and quotas that a cluster has, by user.
pub struct Rights {
    acls: BTreeMap<String, BTreeSet<Acl>>,
    quotas: BTreeMap<String, BTreeMap<String, f64>>,
}

impl Rights {
    pub async fn read(kafka: &mut Connection, with_acls: bool) -> Result<Self, Obstacle> {
        let quotas = kafka.user_quotas().await?;
        let mut acls = BTreeMap::<_, BTreeSet<_>>::new();
        if with_acls {
            for acl in kafka.acls().await? {
                acls.entry(acl.principal.clone()).or_default().insert(acl);
            }
        }
        Ok(Self { acls, quotas })
    }

    pub fn acls(&self) -> impl Iterator<Item = &Acl> {
        self.acls.values().flatten()
    }

    /// Those with an ACL, and those with a quota.
    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.acls
            .keys()
            .filter_map(|principal| principal.strip_prefix("User:"))
            .chain(self.quotas.keys().map(String::as_str))
    }

    /// Takes note that a user's ACLs and quotas were removed.
    pub fn forget(&mut self, user: &str) {
        self.acls.remove(&format!("User:{user}"));
        self.quotas.remove(user);
    }

    /// New ACLs come before old ones go, so that replacing a rule interrupts no client.
    pub async fn set_acls(&self, kafka: &mut Connection, principal: &str, rules: &[AclRule]) -> Result<(), Obstacle> {
        let wanted: BTreeSet<_> = rules.iter().flat_map(|rule| acls_of(principal, rule)).collect();
        let actual = self.acls.get(principal).cloned().unwrap_or_default();
        let missing: Vec<_> = wanted.difference(&actual).cloned().collect();
        let surplus: Vec<_> = actual.difference(&wanted).cloned().collect();
        let mut created: Verdict = Ok(());
        for some in missing.chunks(ACLS_IN_A_REQUEST) {
            created = created.and(kafka.create_acls(some.to_vec()).await?.into_iter().collect());
        }
        // A rule that was refused must not keep alive one that is meant to go.
        for some in surplus.chunks(ACLS_IN_A_REQUEST) {
            kafka.delete_acls(some.to_vec()).await?.into_iter().collect::<Verdict>()?;
        }
        Ok(created?)
    }

    pub async fn set_quotas(&self, kafka: &mut Connection, user: &str, quotas: &UserQuotas) -> Result<(), Obstacle> {
        let wanted = [
            (Kind::ProducedBytes, quotas.producer_byte_rate),
            (Kind::FetchedBytes, quotas.consumer_byte_rate),
            (Kind::RequestTime, quotas.request_percentage),
        ];
        let actual = |key| self.quotas.get(user).and_then(|quotas| quotas.get(key)).copied();
        let mut changed = wanted.map(|(kind, rate)| (kind, rate.map(|it| it as f64))).to_vec();
        changed.retain(|&(kind, rate)| actual(kind.key()) != rate);
        if changed.is_empty() {
            return Ok(());
        }
        Ok(kafka.set_user_quotas(user, &changed).await?)
    }
}

/// The first rules in words, for a status.
pub fn describe(rules: &[AclRule]) -> Vec<String> {
    let describe = |rule: &AclRule| {
        let name = rule.resource.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        let rest = if rule.resource.prefix { "*" } else { "" };
        let verdict = if rule.deny { "denied " } else { "" };
        let operations = Vec::from_iter(rule.operations.iter().map(|operation| format!("{operation:?}"))).join(", ");
        let host = rule.host.as_ref().map(|host| format!(" from {host}")).unwrap_or_default();
        format!("{:?}{name}{rest}: {verdict}{operations}{host}", rule.resource.kind)
    };
    rules.iter().filter(|rule| !rule.operations.is_empty()).take(100).map(describe).collect()
}

fn acls_of(principal: &str, rule: &AclRule) -> Vec<Acl> {
    let acls = rule.operations.iter().map(|&operation| Acl {
        principal: principal.to_owned(),
        resource_type: rule.resource.kind as i8,
        pattern_type: if rule.resource.prefix { code::PREFIXED } else { code::LITERAL },
        operation: operation as i8,
        permission_type: if rule.deny { code::DENY } else { code::ALLOW },
        resource_name: rule.resource.name.as_deref().unwrap_or(CLUSTER_NAME).to_owned(),
        host: rule.host.as_deref().unwrap_or("*").to_owned(),
    });
    acls.collect()
}
