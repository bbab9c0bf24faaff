//! From the flags of `kafka-acls.sh` to ACLs and to filters.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::Args;
use kraftd_auth::acl::{CLUSTER_NAME, Filter, code};
use kraftd_client::admin::Acl;

use super::names::{Operation, Pattern, Resource};

/// What the ACLs are on. Each flag may be repeated.
#[derive(Args)]
pub struct Resources {
    /// A topic's name, or *
    #[arg(long, value_name = "NAME")]
    topic: Vec<String>,
    /// A group's id, or *
    #[arg(long, value_name = "ID")]
    group: Vec<String>,
    /// The cluster itself
    #[arg(long, visible_alias = "on-cluster")]
    cluster: bool,
    /// A transactional id, or *
    #[arg(long, value_name = "ID")]
    transactional_id: Vec<String>,
    /// A delegation token's id, or *
    #[arg(long, value_name = "ID")]
    delegation_token: Vec<String>,
    /// The user for whom tokens are created or described
    #[arg(long, value_name = "PRINCIPAL")]
    user_principal: Vec<String>,
    /// How the names are meant [default: literal]
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    resource_pattern_type: Option<Pattern>,
}

/// Who may do what on those.
#[derive(Args)]
pub struct Rights {
    /// Who is allowed, as in User:ann; may be repeated
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal)]
    allow_principal: Vec<String>,
    /// Who is denied; may be repeated
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal)]
    deny_principal: Vec<String>,
    /// From which address they are allowed; may be repeated [default: any]
    #[arg(long, value_name = "ADDRESS", requires = "allow_principal")]
    allow_host: Vec<String>,
    /// From which address they are denied; may be repeated [default: any]
    #[arg(long, value_name = "ADDRESS", requires = "deny_principal")]
    deny_host: Vec<String>,
    /// What is allowed or denied; may be repeated [default: All]
    #[arg(long, ignore_case = true, conflicts_with_all = ["producer", "consumer"])]
    operation: Vec<Operation>,
    /// What a producer needs: Write, Describe and Create on --topic, and Write and Describe on --transactional-id
    #[arg(long, requires = "topic", conflicts_with = "deny_principal")]
    producer: bool,
    /// What a consumer needs: Read and Describe on --topic, and Read on --group
    #[arg(long, requires_all = ["topic", "group"], conflicts_with = "deny_principal")]
    consumer: bool,
    /// With --producer: IdempotentWrite on the cluster too, which Kafka before 2.8 needs
    #[arg(long, requires = "producer")]
    idempotent: bool,
}

pub fn principal(text: &str) -> Result<String, &'static str> {
    let is_whole = text.trim().split_once(':').is_some_and(|(kind, name)| !kind.is_empty() && !name.is_empty());
    is_whole.then(|| text.trim().to_owned()).ok_or("expected TYPE:NAME, as in User:ann")
}

impl Resources {
    fn all(&self) -> Vec<(Resource, &str)> {
        let named = [
            (Resource::Topic, &self.topic),
            (Resource::Group, &self.group),
            (Resource::TransactionalId, &self.transactional_id),
            (Resource::DelegationToken, &self.delegation_token),
            (Resource::User, &self.user_principal),
        ];
        let named = named.into_iter().flat_map(|(kind, names)| names.iter().map(move |name| (kind, name.as_str())));
        named.chain(self.cluster.then_some((Resource::Cluster, CLUSTER_NAME))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.all().is_empty()
    }

    /// Whether each name stands for one pattern, as an ACL has it.
    pub fn is_exact(&self) -> bool {
        !matches!(self.resource_pattern_type, Some(Pattern::Any | Pattern::Match))
    }

    fn pattern(&self, kind: Resource) -> i8 {
        // The cluster has one name, so a prefix is meant for the other resources.
        let given = self.resource_pattern_type.filter(|it| kind != Resource::Cluster || *it != Pattern::Prefixed);
        given.unwrap_or(Pattern::Literal) as i8
    }

    /// For all ACLs on these resources, or on every resource if none is named.
    pub fn filters(&self) -> Vec<Filter<'_>> {
        let any = Filter {
            resource_type: code::ANY,
            resource_name: None,
            pattern_type: self.resource_pattern_type.unwrap_or(Pattern::Any) as i8,
            principal: None,
            host: None,
            operation: code::ANY,
            permission_type: code::ANY,
        };
        let named = self.all().into_iter().map(|(kind, name)| Filter {
            resource_type: kind as i8,
            resource_name: Some(name),
            pattern_type: self.pattern(kind),
            ..any
        });
        named.chain(self.is_empty().then_some(any)).collect()
    }
}

impl Rights {
    pub fn has_principals(&self) -> bool {
        !(self.allow_principal.is_empty() && self.deny_principal.is_empty())
    }

    pub fn has_operations(&self) -> bool {
        !self.operation.is_empty() || self.producer || self.consumer
    }

    /// One ACL for each resource, operation, principal and host.
    pub fn on(&self, resources: &Resources) -> Result<BTreeSet<Acl>> {
        ensure!(!resources.is_empty(), "Name a resource, such as --topic, --group or --cluster.");
        ensure!(self.has_principals(), "Give --allow-principal or --deny-principal.");
        let mut all = resources.all();
        all.extend(self.idempotent.then_some((Resource::Cluster, CLUSTER_NAME)));
        let mut acls = BTreeSet::new();
        for (kind, name) in all {
            for operation in self.operations(kind)? {
                acls.extend(self.subjects().map(|(permission_type, principal, host)| Acl {
                    principal: principal.to_owned(),
                    resource_type: kind as i8,
                    pattern_type: resources.pattern(kind),
                    operation: operation as i8,
                    permission_type,
                    resource_name: name.to_owned(),
                    host: host.to_owned(),
                }));
            }
        }
        Ok(acls)
    }

    fn operations(&self, kind: Resource) -> Result<Vec<Operation>> {
        use Operation::*;
        if !self.has_operations() {
            return Ok(vec![All]);
        }
        let mut operations = self.operation.clone();
        match kind {
            Resource::Topic if self.producer => operations.extend([Write, Describe, Create]),
            Resource::TransactionalId if self.producer => operations.extend([Write, Describe]),
            Resource::Cluster if self.idempotent => operations.push(IdempotentWrite),
            _ => {}
        }
        match kind {
            Resource::Topic if self.consumer => operations.extend([Read, Describe]),
            Resource::Group if self.consumer => operations.push(Read),
            _ => {}
        }
        ensure!(!operations.is_empty(), "That role needs no right on a {kind:?}. Leave it out, or give --operation.");
        for operation in &operations {
            ensure!(kind.has(*operation), "A {kind:?} has no operation {operation:?}, so that ACL would do nothing.");
        }
        Ok(operations)
    }

    /// Each permission with a principal and a host.
    fn subjects(&self) -> impl Iterator<Item = (i8, &str, &str)> {
        let sides = [
            (code::ALLOW, &self.allow_principal, &self.allow_host),
            (code::DENY, &self.deny_principal, &self.deny_host),
        ];
        sides.into_iter().flat_map(|(permission, principals, hosts)| {
            principals.iter().flat_map(move |principal| {
                let hosts = hosts.iter().map(String::as_str).chain(hosts.is_empty().then_some("*"));
                hosts.map(move |host| (permission, principal.as_str(), host))
            })
        })
    }
}
