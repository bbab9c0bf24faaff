//! Which namespace holds which prefix.
//!
//! Each holding is stored in Kafka, as an ACL that denies a principal which no client can be. So it is lost, kept and
//! restored together with the topics that it is about.

use kraftd_api::{AclResourceType, UserCredential};
use kraftd_auth::acl::code;
use kraftd_client::admin::Acl;

const TENANT: &str = "Tenant";
const TENANT_WITH_CERTIFICATES: &str = "TenantWithCertificates";

#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub namespace: String,
    /// A namespace that is made again has another.
    pub uid: String,
    pub prefix: String,
    /// It has had users with certificates or tokens. Those cannot be taken back, so it is never forgotten unasked.
    pub has_lasting_logins: bool,
}

/// The name under which Kafka knows a KafkaUser. `prefix` is empty in the cluster's own namespace.
pub fn user_name(namespace: &str, prefix: &str, name: &str, kind: UserCredential) -> String {
    match kind {
        UserCredential::Scram => format!("{prefix}{name}"),
        UserCredential::Tls => format!("CN={prefix}{name}"),
        UserCredential::ServiceAccount => format!("system:serviceaccount:{namespace}:{name}"),
    }
}

impl Holding {
    fn from_acl(acl: &Acl) -> Option<Self> {
        let (kind, name) =
            acl.principal.split_once(':').filter(|(kind, _)| [TENANT, TENANT_WITH_CERTIFICATES].contains(kind))?;
        let (namespace, uid) = name.split_once('/')?;
        let holding = Self {
            namespace: namespace.to_owned(),
            uid: uid.to_owned(),
            prefix: acl.resource_name.clone(),
            has_lasting_logins: kind == TENANT_WITH_CERTIFICATES,
        };
        (holding.to_acl() == *acl).then_some(holding)
    }

    pub fn to_acl(&self) -> Acl {
        let kind = if self.has_lasting_logins { TENANT_WITH_CERTIFICATES } else { TENANT };
        Acl {
            principal: format!("{kind}:{}/{}", self.namespace, self.uid),
            resource_type: AclResourceType::Topic as i8,
            pattern_type: code::PREFIXED,
            operation: code::ALL_OPERATIONS,
            permission_type: code::DENY,
            resource_name: self.prefix.clone(),
            host: "*".to_owned(),
        }
    }

    /// All that may be stored of it.
    pub fn acls(&self) -> [Acl; 2] {
        [false, true].map(|has_lasting_logins| Self { has_lasting_logins, ..self.clone() }.to_acl())
    }

    /// What the names of its users begin with.
    pub fn stems(&self) -> [String; 3] {
        UserCredential::ALL.map(|kind| user_name(&self.namespace, &self.prefix, "", kind))
    }

    pub fn has_user(&self, name: &str) -> bool {
        self.stems().iter().any(|stem| name.starts_with(stem))
    }

    /// Whether it takes the other's place. A former holder of the same name has the same ServiceAccounts.
    pub fn succeeds(&self, other: &Self) -> bool {
        self.overlaps(other) || self.namespace == other.namespace
    }

    /// Whether a name could be under both prefixes. To Kafka, a dot in a topic's name collides with an underscore.
    pub fn overlaps(&self, other: &Self) -> bool {
        let plain = |byte| if byte == b'_' { b'.' } else { byte };
        self.prefix.bytes().zip(other.prefix.bytes()).all(|(own, other)| plain(own) == plain(other))
    }
}

/// The holdings among a cluster's ACLs.
pub fn holdings<'a>(acls: impl Iterator<Item = &'a Acl>) -> Vec<Holding> {
    let mut all = Vec::from_iter(acls.filter_map(Holding::from_acl));
    all.sort_by_cached_key(|it| (it.prefix.clone(), it.uid.clone(), !it.has_lasting_logins));
    all.dedup_by(|later, first| later.prefix == first.prefix && later.uid == first.uid);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a release has stored must be read by every later one.
    #[test]
    fn a_holding_is_stored_as_an_acl_and_read_from_no_other() {
        let holding =
            Holding { namespace: "shop".into(), uid: "1-2".into(), prefix: "shop.".into(), has_lasting_logins: true };
        let acls = holding.acls();
        assert_eq!(acls.each_ref().map(|it| &*it.principal), ["Tenant:shop/1-2", "TenantWithCertificates:shop/1-2"]);
        assert_eq!(holdings(acls.iter()), [holding]);
        let allowing = Acl { permission_type: code::ALLOW, ..acls[0].clone() };
        let of_a_user = Acl { principal: "User:shop/1-2".to_owned(), ..acls[0].clone() };
        assert_eq!(holdings([allowing, of_a_user].iter()), []);
    }
}
