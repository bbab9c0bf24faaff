//! What topics and users need of their KafkaCluster: a connection to it, and how clients get in.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::jiff::Timestamp;
use kraftd_api::{Bootstrap, KafkaCluster, Listener, NodeState, NodeStatus, Tenants, UserCredential};
use kraftd_client::{Connection, Options};
use kraftd_wire::{Endpoint, NodeId};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::item::{Obstacle, UNREACHABLE};
use crate::certificates::authority::{Certificate, Purpose, Subject};
use crate::certificates::store::Store;
use crate::certificates::{Authority, Side};
use crate::context::Context;
use crate::names::{Names, REPLICATION_PORT};
use crate::note::{Failure, Note};
use crate::observe::kafka::Caller;
use crate::observe::kubernetes::properties;
use crate::report::events;
use crate::revision::digest;
use crate::settings;
use crate::volume::Role;

/// A cluster that answers.
pub struct Cluster {
    /// To one of its brokers, as the operator.
    pub connection: Connection,
    /// All that serve, and how to call them.
    pub brokers: Vec<Endpoint>,
    pub options: Options,
    pub resource: KafkaCluster,
    pub running: Running,
    client_ca: Authority,
    /// By listener, the `ca.crt` beside a certificate that a user supplies. One whose Secret is missing is absent.
    supplied_cas: BTreeMap<String, Option<String>>,
}

/// What the nodes of a cluster with tenants were started with. It differs from the spec until a roll has ended.
#[derive(Default)]
pub struct Running {
    /// Also a controller counts: it decides on the requests that brokers forward.
    pub has_permissive_node: bool,
    super_users: BTreeSet<String>,
}

impl Running {
    fn of(pods: &[impl ResourceExt]) -> Self {
        let mut running = Self::default();
        for settings in pods.iter().map(properties).filter(|it| it.get("process.roles").is_some()) {
            running.has_permissive_node |= settings::is_permissive(&settings);
            let super_users = settings.get("super.users").unwrap_or_default().split_terminator(';');
            running.super_users.extend(super_users.map(str::to_owned));
        }
        running
    }

    async fn read(context: &Context, cluster: &KafkaCluster) -> kube::Result<Self> {
        if cluster.spec.tenants.is_empty() {
            return Ok(Self::default());
        }
        let names = Names::of(cluster);
        let api = Api::<Pod>::namespaced(context.client.clone(), &names.namespace);
        Ok(Self::of(&api.list_metadata(&ListParams::default().labels(&names.selector().query())).await?.items))
    }
}

/// Why a cluster cannot be told of anything.
#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    /// It is down or stopped, or could not be asked.
    Silent,
    /// Its KafkaCluster has been deleted. Its volumes may remain.
    Gone,
    /// The operator does not run its namespace.
    NotOurs,
}

/// A cluster that does not answer.
pub struct Absent {
    pub obstacle: Obstacle,
    pub absence: Absence,
    /// Whom its spec admits, unless that could not be read.
    pub tenants: Option<Vec<Tenants>>,
}

/// The listener for one kind of user.
pub struct Entrance {
    /// `None` if the cluster has no such listener.
    pub bootstrap_servers: Option<String>,
    pub tls: bool,
    /// What clients trust, in PEM.
    pub authority: Option<String>,
}

fn no_authority() -> Obstacle {
    Obstacle::passing("NoAuthority", "The Secret of a CA or of a listener is missing. See the KafkaCluster's status.")
}

impl Cluster {
    pub async fn reach(context: &Context, names: &Names) -> Result<Self, Absent> {
        let client = &context.client;
        let api = Api::<KafkaCluster>::namespaced(client.clone(), &names.namespace);
        let found = api.get_opt(&names.cluster).await.map_err(|error| match &error {
            kube::Error::Api(status) if status.code == 403 => {
                Absent { obstacle: error.into(), absence: Absence::NotOurs, tenants: Some(Vec::new()) }
            }
            _ => Absent { obstacle: error.into(), absence: Absence::Silent, tenants: None },
        })?;
        let Some(resource) = found.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
            let message = format!(
                "There is no KafkaCluster {} in this namespace. For one elsewhere, spec.cluster needs its namespace.",
                names.cluster
            );
            return Err(Absent {
                obstacle: Obstacle::passing("ClusterNotFound", message),
                absence: Absence::Gone,
                tenants: Some(Vec::new()),
            });
        };
        let absent = |obstacle: Obstacle| Absent {
            obstacle,
            absence: Absence::Silent,
            tenants: Some(resource.spec.tenants.clone()),
        };
        let nodes = resource
            .status
            .iter()
            .flat_map(|status| &status.nodes)
            .filter(|node| matches!(node.state, NodeState::Ready | NodeState::Leaving));
        let brokers = nodes.filter(|node| node.roles.iter().any(|role| role == Role::Broker.name()));
        let endpoint = |node: &NodeStatus| match &node.host {
            Some(host) => Endpoint::new(host.clone(), REPLICATION_PORT),
            None => names.endpoint(NodeId(node.id), REPLICATION_PORT),
        };
        let endpoints: Vec<_> = brokers.map(endpoint).collect();
        let store = Store::new(client, &context.memory, &resource);
        let not_yet = |why: &str| absent(Obstacle::passing(UNREACHABLE, format!("{why}.")));
        let no_ca = |failure: Failure| not_yet(&failure.note().message);
        let tls = Authority::load(&store, Side::Node).await.map_err(no_ca)?.operator_tls(Timestamp::now());
        let options =
            Caller { names: names.clone(), tls: tls.map_err(|_| not_yet("The cluster has no CA. See its status"))? }
                .options();
        let client_ca = Authority::load(&store, Side::Client).await.map_err(no_ca)?;
        let mut supplied_cas = BTreeMap::new();
        for listener in &resource.spec.listeners {
            let Some(name) = listener.tls.as_ref().and_then(|tls| tls.secret_name.as_ref()) else { continue };
            match store.supplied(name).await {
                Ok((_, authority)) => drop(supplied_cas.insert(listener.name.clone(), authority)),
                // The KafkaCluster's status tells of that, and topics must not wait for it.
                Err(Failure::Lasting(_)) => {}
                Err(passing) => return Err(no_ca(passing)),
            }
        }
        // Without the cause, which varies from one try to the next, and would rewrite every resource's status.
        let unreachable =
            |_| absent(Obstacle::passing(UNREACHABLE, "No broker answers. See the KafkaCluster's status."));
        let connection = Connection::open_any(&endpoints, &options).await.map_err(unreachable)?;
        let running = Running::read(context, &resource).await.map_err(|error| absent(error.into()))?;
        Ok(Self { connection, brokers: endpoints, options, resource, running, client_ca, supplied_cas })
    }

    /// Such a cluster may have users to remove although no resource is left.
    pub async fn has_tenants(context: &Context, names: &Names) -> bool {
        let api = Api::<KafkaCluster>::namespaced(context.client.clone(), &names.namespace);
        api.get_opt(&names.cluster).await.ok().flatten().is_some_and(|cluster| !cluster.spec.tenants.is_empty())
    }

    /// By their names in Kafka. One that has left the spec counts for as long as a node has it.
    pub fn super_users(&self) -> impl Iterator<Item = &str> {
        let principals = self.resource.spec.authorization.iter().flat_map(|it| &it.super_users);
        principals
            .chain(&self.running.super_users)
            .filter_map(|principal| Some(principal.strip_prefix("User:")?.trim_end()))
    }

    /// A digest of all that the users' Secrets and rights take from the cluster.
    pub fn entrances(&self) -> String {
        let entrances = UserCredential::ALL
            .map(|kind| self.entrance(kind).ok().map(|it| (it.bootstrap_servers, it.tls, it.authority)));
        let signers = self.resource.status.as_ref().map(|status| &status.certificate_authorities);
        digest(&(entrances, signers, self.id(), &self.resource.spec.authorization, &self.running.super_users))
    }

    pub fn names(&self) -> Names {
        Names::of(&self.resource)
    }

    /// Writes an Event about the cluster.
    pub async fn tell(&self, context: &Context, reason: &'static str, message: String) {
        events::publish(context, &self.resource, events::of_steps([Note::new(reason, message)].iter())).await;
    }

    pub fn id(&self) -> Option<&String> {
        self.resource.status.as_ref()?.cluster_id.as_ref()
    }

    /// Whether the KafkaCluster has found its volumes, and not made them: it may make none, or one is older than it.
    pub async fn is_restored(&self, context: &Context) -> kube::Result<bool> {
        if self.resource.spec.bootstrap == Bootstrap::Never || self.resource.spec.restore.is_some() {
            return Ok(true);
        }
        let names = self.names();
        let api = Api::<PersistentVolumeClaim>::namespaced(context.client.clone(), &names.namespace);
        let claims = api.list_metadata(&ListParams::default().labels(&names.selector().query())).await?;
        Ok(claims.iter().any(|claim| claim.creation_timestamp() < self.resource.creation_timestamp()))
    }

    pub fn enforces_acls(&self) -> bool {
        self.resource.spec.authorization.is_some()
    }

    /// The first listener that authenticates users of this kind.
    pub fn listener(&self, kind: UserCredential) -> Option<&Listener> {
        self.resource.spec.listeners.iter().find(|listener| listener.credential() == Some(kind))
    }

    /// It fails while a part is unknown, so that no Secret loses what its applications depend on.
    pub fn entrance(&self, kind: UserCredential) -> Result<Entrance, Obstacle> {
        let listener = self.listener(kind);
        let mut reached = self.resource.status.iter().flat_map(|status| &status.listeners);
        let reached = listener.and_then(|listener| reached.find(|it| it.name == listener.name));
        let tls = listener.and_then(|listener| listener.tls.as_ref());
        let authority = match listener.filter(|_| tls.is_some_and(|tls| tls.secret_name.is_some())) {
            Some(listener) => self.supplied_cas.get(&listener.name).cloned(),
            None => self.client_ca.succession().map(|succession| Some(succession.bundle())),
        };
        Ok(Entrance {
            bootstrap_servers: reached.map(|it| it.bootstrap_servers.clone()),
            tls: tls.is_some(),
            authority: authority.ok_or_else(no_authority)?,
        })
    }

    /// `kept`, while it is from the cluster's present CA for users and not near its end, and otherwise a new one.
    pub fn user_certificate(&self, name: &str, kept: Option<Certificate>) -> Result<Certificate, Obstacle> {
        let succession = self.client_ca.succession().ok_or_else(no_authority)?;
        let subject = Subject { name, hosts: Default::default(), purpose: Purpose::Client };
        let certificate = succession.current.renew(kept, &subject, Timestamp::now());
        certificate.map_err(|error| Obstacle::lasting("NoAuthority", format!("The CA for users cannot sign: {error}.")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::annotation;

    fn running(files: &[&str]) -> Running {
        let pod = |file: &&str| {
            let mut pod = Pod::default();
            pod.annotations_mut().insert(annotation::PROPERTIES.to_owned(), (*file).to_owned());
            pod
        };
        Running::of(&Vec::from_iter(files.iter().map(pod)))
    }

    #[test]
    fn one_node_that_has_yet_to_restart_keeps_its_settings_in_force() {
        let strict = "process.roles=broker\nauthorizer.class.name=A\nsuper.users=User:a\n";
        assert!(!running(&[strict, ""]).has_permissive_node, "a pod that is no node does not count");
        assert!(running(&[strict, "process.roles=controller"]).has_permissive_node);
        assert!(running(&[&format!("{strict}allow.everyone.if.no.acl.found=TRUE"), strict]).has_permissive_node);
        let older = strict.replace("User:a", "User:a;User:b");
        assert_eq!(Vec::from_iter(running(&[strict, &older]).super_users), ["User:a", "User:b"]);
    }
}
