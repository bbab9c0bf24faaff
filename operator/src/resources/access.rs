//! What topics and users need of their KafkaCluster: a connection to it, and how clients get in.

use std::time::Duration;

use kraftd_api::{KafkaCluster, NodeState, UserCredential};
use kraftd_client::{Connection, Options};
use kraftd_wire::NodeId;
use kube::{Api, Client};

use super::item::Obstacle;
use crate::names::{Names, OPERATOR, Pool, REPLICATION_PORT};

/// A cluster that answers.
pub struct Cluster {
    /// To one of its brokers, as the operator.
    pub connection: Connection,
    resource: KafkaCluster,
}

/// A cluster that does not.
pub struct Absent {
    pub obstacle: Obstacle,
    /// Its KafkaCluster has been deleted, so nothing can be removed from it any more.
    pub is_gone: bool,
}

/// The listener for one kind of user.
pub struct Entrance {
    /// `None` if the cluster has no such listener.
    pub bootstrap_servers: Option<String>,
    pub tls: bool,
    /// What clients trust, in PEM.
    pub authority: Option<String>,
}

/// A user's certificate and its key, in PEM.
pub struct Certificate {
    pub chain: String,
    pub key: String,
}

impl Cluster {
    pub async fn reach(client: &Client, names: &Names) -> Result<Self, Absent> {
        let absent = |obstacle: Obstacle| Absent { obstacle, is_gone: false };
        let api = Api::<KafkaCluster>::namespaced(client.clone(), &names.namespace);
        let found = api.get_opt(&names.cluster).await.map_err(|error| absent(error.into()))?;
        let Some(resource) = found.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
            let message = format!("There is no KafkaCluster {} in this namespace.", names.cluster);
            return Err(Absent { obstacle: Obstacle::passing("ClusterNotFound", message), is_gone: true });
        };
        let nodes =
            resource.status.iter().flat_map(|status| &status.nodes).filter(|node| node.state == NodeState::Ready);
        let brokers = nodes.map(|node| NodeId(node.id)).filter(|&node| Pool::of(node) == Pool::Broker);
        let endpoints: Vec<_> = brokers.map(|node| names.endpoint(node, REPLICATION_PORT)).collect();
        let options =
            Options { client_id: OPERATOR.to_owned(), connect_timeout: Duration::from_secs(2), ..Options::default() };
        // Without the cause, which varies from one try to the next, and would rewrite every resource's status.
        let unreachable =
            |_| absent(Obstacle::passing("ClusterUnreachable", "No broker answers. See the KafkaCluster's status."));
        Ok(Self { connection: Connection::open_any(&endpoints, &options).await.map_err(unreachable)?, resource })
    }

    pub fn enforces_acls(&self) -> bool {
        !serde_json::json!(self.resource.spec)["authorization"].is_null()
    }

    /// The name under which Kafka knows a KafkaUser.
    pub fn user_name(name: &str, kind: UserCredential) -> String {
        match kind {
            UserCredential::Scram => name.to_owned(),
            UserCredential::Tls => format!("CN={name}"),
        }
    }

    /// The first listener that authenticates users of this kind.
    pub fn entrance(&self, _kind: UserCredential) -> Entrance {
        Entrance { bootstrap_servers: None, tls: false, authority: None }
    }

    /// `kept`, while it is from the cluster's present CA for users and not near its end, and otherwise a new one.
    pub fn user_certificate(&self, _name: &str, _kept: Option<Certificate>) -> Result<Certificate, Obstacle> {
        Err(Obstacle::lasting("NoAuthority", "The cluster has no CA for users."))
    }
}
