//! The words for an ACL's codes, as Kafka's tools have them.

use clap::ValueEnum;
use kraftd_auth::acl::{self, code};

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Operation {
    All = 2,
    Read,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    ClusterAction,
    DescribeConfigs,
    AlterConfigs,
    IdempotentWrite,
    CreateTokens,
    DescribeTokens,
    TwoPhaseCommit,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Resource {
    Topic = 2,
    Group,
    Cluster,
    TransactionalId,
    DelegationToken,
    User,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum Pattern {
    /// Literal or prefixed, with exactly this name
    Any = 1,
    /// Every ACL that applies to this name, wildcards and prefixes included
    Match,
    /// This name, or every name if it is *
    Literal,
    /// Every name that begins so
    Prefixed,
}

impl Resource {
    /// Whether any request checks this operation on it.
    pub fn has(self, operation: Operation) -> bool {
        let among = |resource: acl::Resource| resource.operations().iter().any(|it| *it as i8 == operation as i8);
        match self {
            _ if operation == Operation::All => true,
            Self::Topic => among(acl::Resource::Topic),
            Self::Group => among(acl::Resource::Group),
            Self::Cluster => among(acl::Resource::Cluster),
            Self::TransactionalId => among(acl::Resource::TransactionalId) || operation == Operation::TwoPhaseCommit,
            Self::DelegationToken => operation == Operation::Describe,
            Self::User => [Operation::CreateTokens, Operation::DescribeTokens].contains(&operation),
        }
    }
}

/// The name of the variant that has `code`. A code of a newer Kafka stays a number.
pub fn name<T: ValueEnum + Copy + std::fmt::Debug>(code: i8, code_of: fn(T) -> i8) -> String {
    let known = T::value_variants().iter().find(|variant| code_of(**variant) == code);
    known.map_or_else(|| code.to_string(), |variant| format!("{variant:?}"))
}

pub fn permission(permission: i8) -> String {
    match permission {
        code::ALLOW => "Allow".to_owned(),
        code::DENY => "Deny".to_owned(),
        other => other.to_string(),
    }
}
