//! What the client of one request may do.

use std::net::IpAddr;
use std::sync::Arc;

use kraftd_auth::acl::{CLUSTER_NAME, Operation, Resource, Subject, Verdict};
use kraftd_protocol::ApiKey;
use kraftd_wire::{ErrorCode, Uuid};

use super::client::Client;
use super::policies::{Policies, Policy};
use crate::shared::Metadata;

/// The rights of one client, as of one image.
#[derive(Clone)]
pub struct Access(Option<Arc<Limited>>);

struct Limited {
    principal: String,
    address: IpAddr,
    api: ApiKey,
    metadata: Arc<Metadata>,
    policy: Arc<Policy>,
    allows_unlisted: bool,
}

impl Access {
    pub(crate) fn of(policies: &Policies, client: &Client, api: ApiKey) -> Self {
        let Some(authorizer) = &policies.authorizer else { return Self(None) };
        let principal = client.principal.to_string();
        if authorizer.super_users.contains(&principal) {
            return Self(None);
        }
        // An old image has rules that were removed, and lacks those that deny. So until then nothing is allowed.
        let is_informed = policies.shared.is_informed();
        let allows_unlisted = authorizer.allows_unlisted && is_informed;
        let metadata = policies.shared.metadata.get();
        let policy = if is_informed { policies.of(&metadata.image).clone() } else { Arc::default() };
        Self(Some(Arc::new(Limited {
            principal,
            address: client.address.ip(),
            api,
            metadata,
            policy,
            allows_unlisted,
        })))
    }

    /// Whether there is no authorizer, or the client is a super user.
    pub fn is_unlimited(&self) -> bool {
        self.0.is_none()
    }

    /// For what a client is shown, or has another way to: a refusal is not logged.
    pub fn allows(&self, operation: Operation, resource: Resource, name: &str) -> bool {
        self.0.as_ref().is_none_or(|it| match it.policy.acls.decide(it.subject(), operation, resource, name) {
            Verdict::Allowed => true,
            Verdict::Denied => false,
            Verdict::Unlisted => it.allows_unlisted,
        })
    }

    pub fn allows_on_cluster(&self, operation: Operation) -> bool {
        self.allows(operation, Resource::Cluster, CLUSTER_NAME)
    }

    pub fn allows_on_some_topic(&self, operation: Operation) -> bool {
        // No topic can have this name, so only what holds for all topics applies to it.
        self.allows(operation, Resource::Topic, "?")
            || self.0.as_ref().is_some_and(|it| it.policy.acls.allows_any(it.subject(), operation, Resource::Topic))
    }

    /// For what a client has asked to do: a refusal is logged, and is the error for that kind of resource.
    pub fn check(&self, operation: Operation, resource: Resource, name: &str) -> Result<(), ErrorCode> {
        let Some(limited) = self.0.as_ref().filter(|_| !self.allows(operation, resource, name)) else { return Ok(()) };
        let Limited { principal, address, api, .. } = &**limited;
        tracing::info!(principal, %address, %api, ?operation, ?resource, name, "Denied");
        Err(match resource {
            Resource::Topic => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            Resource::Group => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            Resource::Cluster => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            Resource::TransactionalId => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            Resource::DelegationToken | Resource::User => ErrorCode::DELEGATION_TOKEN_AUTHORIZATION_FAILED,
        })
    }

    pub fn check_cluster(&self, operation: Operation) -> Result<(), ErrorCode> {
        self.check(operation, Resource::Cluster, CLUSTER_NAME)
    }

    /// For a topic that a request gives by its id, if that is not zero, and otherwise by its name.
    pub fn check_topic(&self, operation: Operation, id: Uuid, name: &str) -> Result<(), ErrorCode> {
        if self.is_unlimited() {
            return Ok(());
        }
        self.check(operation, Resource::Topic, self.topic_name(id, name).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?)
    }

    /// The name under which a limited client's topic is checked. `None` for an unknown id.
    pub(crate) fn topic_name<'a>(&'a self, id: Uuid, name: &'a str) -> Option<&'a str> {
        let Some(id) = id.known() else { return Some(name) };
        self.0.as_ref()?.metadata.image.topic_by_id(id).map(|topic| &*topic.name)
    }

    pub(crate) fn knows_topic(&self, name: &str) -> bool {
        self.0.as_ref().is_some_and(|it| it.metadata.image.topic(name).is_some())
    }

    /// A response's field of authorized operations: a bit for each.
    pub fn operations(&self, resource: Resource, name: &str) -> i32 {
        let allowed = resource.operations().iter().filter(|&&operation| self.allows(operation, resource, name));
        allowed.fold(0, |bits, &operation| bits | 1 << operation as i8)
    }

    /// The same for the cluster, of which a client that may not describe it learns nothing.
    pub fn cluster_operations(&self) -> i32 {
        if self.allows_on_cluster(Operation::Describe) { self.operations(Resource::Cluster, CLUSTER_NAME) } else { 0 }
    }
}

impl Limited {
    fn subject(&self) -> Subject<'_> {
        Subject { principal: &self.principal, address: self.address }
    }
}
