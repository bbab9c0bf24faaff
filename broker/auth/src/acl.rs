//! Access control lists, with the semantics of Kafka's StandardAuthorizer (KIP-801).

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use kraftd_protocol::AccessControlEntryRecord;

/// The codes of the protocol for what an ACL holds. `ANY` and `MATCH` appear only in filters.
pub mod code {
    pub const ANY: i8 = 1;
    pub const ALL_OPERATIONS: i8 = 2;
    pub const LAST_OPERATION: i8 = 15;
    pub const LAST_RESOURCE_TYPE: i8 = 7;
    pub const MATCH: i8 = 2;
    pub const LITERAL: i8 = 3;
    pub const PREFIXED: i8 = 4;
    pub const DENY: i8 = 2;
    pub const ALLOW: i8 = 3;
}

/// The name of the one resource of type [`Resource::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";
const WILDCARD: &str = "*";
const ANY_USER: &str = "User:*";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(i8)]
pub enum Operation {
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    ClusterAction = 9,
    DescribeConfigs = 10,
    AlterConfigs = 11,
    IdempotentWrite = 12,
    CreateTokens = 13,
    DescribeTokens = 14,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(i8)]
pub enum Resource {
    Topic = 2,
    Group = 3,
    Cluster = 4,
    TransactionalId = 5,
    DelegationToken = 6,
    User = 7,
}

impl Resource {
    /// What a response's "authorized operations" can list for it.
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => &[Read, Write, Create, Describe, Delete, Alter, DescribeConfigs, AlterConfigs],
            Self::Group => &[Read, Describe, Delete, DescribeConfigs, AlterConfigs],
            Self::Cluster => &[Create, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite, Alter, Describe],
            Self::TransactionalId => &[Describe, Write],
            Self::DelegationToken => &[Describe],
            Self::User => &[CreateTokens, DescribeTokens],
        }
    }
}

/// Who asks.
#[derive(Debug, Clone, Copy)]
pub struct Subject<'a> {
    /// As `User:alice`.
    pub principal: &'a str,
    pub address: IpAddr,
}

/// What the ACLs say about one action.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    Denied,
    /// No ACL names the resource, for anyone.
    Unlisted,
}

/// The addresses that an ACL applies to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hosts {
    All,
    Network(IpNet),
}

impl Hosts {
    /// `*`, an address, or a network in CIDR notation. Anything else matches no client.
    pub fn parse(text: &str) -> Option<Self> {
        if text == WILDCARD {
            return Some(Self::All);
        }
        let network = match text.split_once('/') {
            Some((address, bits)) => IpNet::new(address.parse().ok()?, bits.parse().ok()?).ok()?,
            None => IpNet::from(text.parse::<IpAddr>().ok()?),
        };
        Some(Self::Network(network))
    }

    fn contains(self, client: IpAddr) -> bool {
        match self {
            Self::All => true,
            Self::Network(network) => network.contains(&client.to_canonical()),
        }
    }
}

#[derive(Debug)]
struct Entry {
    principal: String,
    hosts: Option<Hosts>,
    operation: i8,
    allows: bool,
}

impl Entry {
    /// To allow a change also allows a look. To deny one denies nothing else.
    fn applies(&self, subject: Subject, wanted: Operation) -> bool {
        use Operation::*;
        let implying: &[Operation] = match wanted {
            Describe if self.allows => &[Read, Write, Delete, Alter],
            DescribeConfigs if self.allows => &[AlterConfigs],
            _ => &[],
        };
        let covers = [code::ALL_OPERATIONS, wanted as i8].contains(&self.operation)
            || implying.iter().any(|&operation| operation as i8 == self.operation);
        covers
            && (self.principal == subject.principal || self.principal == ANY_USER)
            && self.hosts.is_some_and(|hosts| hosts.contains(subject.address))
    }
}

#[derive(Debug, Default)]
struct Patterns {
    literal: BTreeMap<String, Vec<Entry>>,
    prefixed: BTreeMap<String, Vec<Entry>>,
    longest_prefix: usize,
}

impl Patterns {
    fn prefixes_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Entry> {
        let prefixes = (0..=name.len().min(self.longest_prefix)).filter_map(|len| name.get(..len));
        prefixes.filter_map(|prefix| self.prefixed.get(prefix)).flatten()
    }

    fn literally(&self, name: &str) -> &[Entry] {
        self.literal.get(name).map_or(&[], Vec::as_slice)
    }
}

/// A cluster's ACLs, arranged so that a decision's cost does not grow with their number.
#[derive(Debug, Default)]
pub struct Acls(BTreeMap<i8, Patterns>);

impl<'a> FromIterator<&'a AccessControlEntryRecord> for Acls {
    fn from_iter<I: IntoIterator<Item = &'a AccessControlEntryRecord>>(records: I) -> Self {
        let mut acls = Self::default();
        for record in records {
            let patterns = acls.0.entry(record.resource_type).or_default();
            let by_name = if record.pattern_type == code::PREFIXED {
                patterns.longest_prefix = patterns.longest_prefix.max(record.resource_name.len());
                &mut patterns.prefixed
            } else {
                &mut patterns.literal
            };
            by_name.entry(record.resource_name.clone()).or_default().push(Entry {
                principal: record.principal.clone(),
                hosts: Hosts::parse(&record.host),
                operation: record.operation,
                allows: record.permission_type == code::ALLOW,
            });
        }
        acls
    }
}

impl Acls {
    /// A denial wins over any permission.
    pub fn decide(&self, subject: Subject, operation: Operation, resource: Resource, name: &str) -> Verdict {
        let Some(patterns) = self.0.get(&(resource as i8)) else { return Verdict::Unlisted };
        let mut listed = false;
        let mut allowed = false;
        for entry in
            patterns.literally(name).iter().chain(patterns.literally(WILDCARD)).chain(patterns.prefixes_of(name))
        {
            listed = true;
            match (entry.applies(subject, operation), entry.allows) {
                (true, false) => return Verdict::Denied,
                (true, true) => allowed = true,
                (false, _) => {}
            }
        }
        match (allowed, listed) {
            (true, _) => Verdict::Allowed,
            (false, true) => Verdict::Denied,
            (false, false) => Verdict::Unlisted,
        }
    }

    /// Whether some resource of this type is allowed and not denied. That is the right to be idempotent (KIP-679).
    pub fn allows_any(&self, subject: Subject, operation: Operation, resource: Resource) -> bool {
        let Some(patterns) = self.0.get(&(resource as i8)) else { return false };
        let denies = |entry: &Entry| !entry.allows && entry.applies(subject, operation);
        let allowed = |entries: &[Entry]| entries.iter().any(|entry| entry.allows && entry.applies(subject, operation));
        let under_denial = |name| patterns.prefixes_of(name).any(denies);
        let literal = |(name, entries): (&String, &Vec<Entry>)| {
            allowed(entries)
                && !entries.iter().any(denies)
                && (name == WILDCARD || !patterns.prefixes_of(name).any(denies))
        };
        !patterns.literally(WILDCARD).iter().any(denies)
            && (patterns.literal.iter().any(literal)
                || patterns.prefixed.iter().any(|(prefix, entries)| allowed(entries) && !under_denial(prefix)))
    }
}

/// Which ACLs a DescribeAcls or DeleteAcls request means. `None` and [`code::ANY`] match everything.
#[derive(Debug, Clone, Copy)]
pub struct Filter<'a> {
    pub resource_type: i8,
    pub resource_name: Option<&'a str>,
    pub pattern_type: i8,
    pub principal: Option<&'a str>,
    pub host: Option<&'a str>,
    pub operation: i8,
    pub permission_type: i8,
}

impl Filter<'_> {
    /// Whether each code is one that the protocol has.
    pub fn is_valid(&self) -> bool {
        (code::ANY..=code::LAST_RESOURCE_TYPE).contains(&self.resource_type)
            && (code::ANY..=code::PREFIXED).contains(&self.pattern_type)
            && (code::ANY..=code::LAST_OPERATION).contains(&self.operation)
            && (code::ANY..=code::ALLOW).contains(&self.permission_type)
    }

    pub fn matches(&self, acl: &AccessControlEntryRecord) -> bool {
        let code_matches = |wanted, code| wanted == code::ANY || wanted == code;
        let name_matches = |name: &str| match (self.pattern_type, acl.pattern_type) {
            (code::MATCH, code::PREFIXED) => name.starts_with(&acl.resource_name),
            (code::MATCH, _) => acl.resource_name == name || acl.resource_name == WILDCARD,
            _ => acl.resource_name == name,
        };
        code_matches(self.resource_type, acl.resource_type)
            && (self.pattern_type == code::MATCH || code_matches(self.pattern_type, acl.pattern_type))
            && self.resource_name.is_none_or(name_matches)
            && self.principal.is_none_or(|principal| principal == acl.principal)
            && self.host.is_none_or(|host| host == acl.host)
            && code_matches(self.operation, acl.operation)
            && code_matches(self.permission_type, acl.permission_type)
    }
}

#[cfg(test)]
mod tests {
    use super::Operation::*;
    use super::Verdict::*;
    use super::*;

    /// A name that ends in `…` is a prefix.
    fn acl(
        permission_type: i8,
        principal: &str,
        host: &str,
        operation: Operation,
        name: &str,
    ) -> AccessControlEntryRecord {
        AccessControlEntryRecord {
            resource_type: Resource::Topic as i8,
            resource_name: name.trim_end_matches('…').to_owned(),
            pattern_type: if name.ends_with('…') { code::PREFIXED } else { code::LITERAL },
            principal: principal.to_owned(),
            host: host.to_owned(),
            operation: operation as i8,
            permission_type,
            ..Default::default()
        }
    }

    fn allow(operation: Operation, name: &str) -> AccessControlEntryRecord {
        acl(code::ALLOW, "User:ann", "*", operation, name)
    }

    fn deny(operation: Operation, name: &str) -> AccessControlEntryRecord {
        acl(code::DENY, "User:*", "*", operation, name)
    }

    const ANN: Subject = Subject { principal: "User:ann", address: IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 7)) };

    fn decide(acls: &[AccessControlEntryRecord], operation: Operation, name: &str) -> Verdict {
        Acls::from_iter(acls).decide(ANN, operation, Resource::Topic, name)
    }

    #[test]
    fn a_denial_wins_however_broad_or_narrow() {
        assert_eq!(decide(&[allow(Read, "orders"), deny(Read, "*")], Read, "orders"), Denied);
        assert_eq!(decide(&[allow(Read, "*"), deny(Read, "ord…")], Read, "orders"), Denied);
        assert_eq!(decide(&[allow(Read, "*"), deny(Read, "ord…")], Read, "örders"), Allowed);
    }

    #[test]
    fn allowing_implies_describing_and_denying_does_not() {
        assert_eq!(decide(&[allow(Write, "a")], Describe, "a"), Allowed);
        assert_eq!(decide(&[allow(Write, "a")], DescribeConfigs, "a"), Denied);
        assert_eq!(decide(&[allow(Describe, "a"), deny(Write, "a")], Describe, "a"), Allowed);
    }

    #[test]
    fn a_resource_is_listed_once_any_acl_names_it() {
        let acls = [acl(code::ALLOW, "User:bob", "*", Read, "a…")];
        assert_eq!([decide(&acls, Write, "ab"), decide(&acls, Write, "b")], [Denied, Unlisted]);
    }

    #[test]
    fn a_host_is_an_address_or_a_network() {
        let from = |host| decide(&[acl(code::ALLOW, "User:ann", host, Read, "a")], Read, "a");
        assert_eq!(["192.0.2.7", "192.0.2.0/24", "0.0.0.0/0"].map(from), [Allowed; 3]);
        assert_eq!(["192.0.2.8", "192.0.3.0/24", "::/0", "name", "192.0.2.7/33"].map(from), [Denied; 5]);
    }

    #[test]
    fn a_permission_that_is_wholly_denied_allows_nothing() {
        let any = |acls: &[AccessControlEntryRecord]| Acls::from_iter(acls).allows_any(ANN, Write, Resource::Topic);
        assert!(any(&[allow(Write, "a…"), deny(Write, "ab…"), deny(Write, "a")]));
        assert!(!any(&[allow(Write, "ab"), deny(Write, "a…")]));
        assert!(!any(&[allow(Read, "a")]));
    }

    #[test]
    fn a_match_filter_finds_every_pattern_that_covers_the_name() {
        let filter = |pattern_type| Filter {
            resource_type: code::ANY,
            resource_name: Some("orders"),
            pattern_type,
            principal: None,
            host: None,
            operation: code::ANY,
            permission_type: code::ANY,
        };
        let found = |kind| ["orders", "*", "ord…", "ord"].map(|name| filter(kind).matches(&allow(Read, name)));
        assert_eq!(found(code::MATCH), [true, true, true, false]);
        assert_eq!(found(code::ANY), [true, false, false, false]);
    }
}
