//! SASL, ACLs and quotas.

mod administration;
mod authentication;
mod bearer;
mod jaas_file;
mod node_logins;
mod providers;
mod quotas;
mod revocation;
mod rights;
mod settings;
mod strangers;
mod streams;
mod tokens;

use std::sync::LazyLock;

use kraftd_e2e::{Cluster, Engine, Port, Roles, sasl};
use kraftd_protocol::ApiKey;
use kraftd_protocol::create_acls_request::AclCreation;
use kraftd_wire::{Endpoint, NodeId};

/// A node that enforces ACLs. The harness is a super user on the plain listeners, and others log in by PLAIN.
struct Guarded {
    cluster: Cluster,
    broker: Port,
    controller: Port,
}

static APACHE_KAFKA: LazyLock<Guarded> = LazyLock::new(|| Guarded::start(Engine::ApacheKafka));
static KRAFTD: LazyLock<Guarded> = LazyLock::new(|| Guarded::start(Engine::Kraftd));

impl Guarded {
    /// There are the users `nobody`, those of the tests of tokens and quotas, and one named after each API.
    fn start(engine: Engine) -> Self {
        let mut cluster = Cluster::of(1, engine, Roles::Combined).prepare();
        let (node, broker, controller) = (cluster.node_mut(NodeId(1)), Port::claim(), Port::claim());
        let named = ["nobody", "owner", "renewer", "agent", "auditor", "mutator", "burster"].map(str::to_owned);
        let users: Vec<_> = ApiKey::ALL.iter().map(ApiKey::to_string).chain(named).collect();
        let plain = format!("PLAINTEXT://{},CONTROLLER://{}", node.endpoint(), node.controller_endpoint());
        node.set("listeners", format!("{plain},USERS://{},ADMINS://{}", broker.endpoint(), controller.endpoint()))
            .set("controller.listener.names", "CONTROLLER,ADMINS")
            .set(
                "listener.security.protocol.map",
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,USERS:SASL_PLAINTEXT,ADMINS:SASL_PLAINTEXT",
            )
            .set("sasl.enabled.mechanisms", "PLAIN")
            .set("listener.name.users.plain.sasl.jaas.config", sasl::jaas("PLAIN", "nobody", &users))
            .set("listener.name.admins.plain.sasl.jaas.config", sasl::jaas("PLAIN", "nobody", &users))
            .set("listener.name.users.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256")
            .set("listener.name.users.scram-sha-256.sasl.jaas.config", sasl::jaas("SCRAM-SHA-256", "nobody", &[]))
            .set("delegation.token.secret.key", "the cluster's key")
            .set("authorizer.class.name", sasl::AUTHORIZER)
            .set("super.users", "User:ANONYMOUS");
        cluster.start_all();
        Self { cluster, broker, controller }
    }

    /// The SASL listeners of the node that `cluster` has.
    fn endpoints(cluster: &Cluster) -> [Endpoint; 2] {
        let this = if std::ptr::eq(cluster, &KRAFTD.cluster) { &KRAFTD } else { &APACHE_KAFKA };
        [this.broker.endpoint(), this.controller.endpoint()]
    }
}

#[track_caller]
fn compare(case: impl Fn(&mut kraftd_e2e::differential::Side)) {
    kraftd_e2e::differential::compare_on(&APACHE_KAFKA.cluster, &KRAFTD.cluster, case);
}

/// Lets `user` do the operation with this code on one resource, from anywhere.
fn allow(user: &str, operation: i8, resource_type: i8, name: &str) -> AclCreation {
    AclCreation {
        resource_type,
        resource_name: name.to_owned(),
        principal: format!("User:{user}"),
        host: "*".to_owned(),
        operation,
        permission_type: 3,
        ..Default::default()
    }
}
