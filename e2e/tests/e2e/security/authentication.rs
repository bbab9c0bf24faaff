//! Logging in by SASL: clients, nodes of both kinds, and sessions that end.

use kraftd_e2e::Engine::{ApacheKafka, Kraftd};
use kraftd_e2e::Roles::{Broker, Combined};
use kraftd_e2e::{Client, Cluster, Port, apache_kafka, attempt, eventually, numbered, sasl};
use kraftd_protocol::{MetadataRequest, SaslHandshakeRequest};
use kraftd_wire::{ErrorCode, NodeId};

use super::{Guarded, compare};

#[test]
fn a_failed_login_is_answered_as_on_apache_kafka() {
    compare(|side| {
        let [endpoint, _] = Guarded::endpoints(side.cluster());
        for (user, password) in [("nobody", "guess"), ("unknown", "guess"), ("nobody", "")] {
            let mut client = Client::open(&endpoint);
            side.note("the login", &sasl::authenticate(&mut client, user, password));
            side.note("a request after it is answered", &client.try_metadata().is_ok());
        }
        let handshake = SaslHandshakeRequest { mechanism: "GSSAPI".to_owned(), ..Default::default() };
        side.note("another mechanism", &Client::open(&endpoint).call(&handshake));
        side.note("a request before any login is answered", &Client::open(&endpoint).try_metadata().is_ok());
    });
}

/// Gives a node a listener SECURE for clients and replication. The plain one stays, for the harness.
fn secure(cluster: &mut Cluster, id: NodeId, controller_mechanism: &str) -> Port {
    let (node, port) = (cluster.node_mut(id), Port::claim());
    let mut listeners = format!("PLAINTEXT://{},SECURE://{}", node.endpoint(), port.endpoint());
    if node.roles() == Combined {
        listeners += &format!(",CONTROLLER://{}", node.controller_endpoint());
    }
    let login = |mechanism| sasl::jaas(mechanism, "node", &["node".to_owned()]);
    let own = controller_mechanism.to_lowercase();
    node.set("listeners", listeners)
        .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,SECURE:SASL_PLAINTEXT")
        .set("inter.broker.listener.name", "SECURE")
        .set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")
        .set("listener.name.controller.sasl.enabled.mechanisms", controller_mechanism)
        .set("sasl.mechanism.inter.broker.protocol", "SCRAM-SHA-512")
        .set("sasl.mechanism.controller.protocol", controller_mechanism)
        .set(&format!("listener.name.controller.{own}.sasl.jaas.config"), login(controller_mechanism));
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        node.set(&format!("listener.name.secure.{}.sasl.jaas.config", mechanism.to_lowercase()), login(mechanism));
    }
    port
}

const NODE_CREDENTIAL: [&str; 2] = ["--add-scram", "SCRAM-SHA-512=[name=node,password=node-secret]"];

#[test]
fn nodes_of_both_kinds_log_in_to_each_other_and_the_java_client_to_both() {
    let builder = Cluster::of(1, Kraftd, Combined).nodes(1, ApacheKafka, Broker).format_with(NODE_CREDENTIAL);
    let builder = builder.set("authorizer.class.name", sasl::AUTHORIZER).set("super.users", "User:node;User:ANONYMOUS");
    let mut cluster = builder.set("connections.max.reauth.ms", 2000).prepare();
    let ports = [1, 2].map(|id| secure(&mut cluster, NodeId(id), "PLAIN"));
    cluster.start_all();
    let topic = cluster.create_topic_on("orders", &[&[1, 2], &[2, 1]], &[("min.insync.replicas", "2")]);
    cluster.tool("configs", &["--alter", "--user", "ann", "--add-config", "SCRAM-SHA-256=[password=ann-secret]"]);
    cluster.tool("acls", &["--add", "--allow-principal", "User:ann", "--producer", "--topic", "orders"]);
    let login = sasl::jaas("SCRAM-SHA-256", "ann", &[]);

    // It outlasts several sessions, of its own and of the nodes'.
    let load = numbered::Load::new(ports[0].endpoint().to_string(), "orders").records(500).rate(100);
    let load = load.set("security.protocol", "SASL_PLAINTEXT").set("sasl.mechanism", "SCRAM-SHA-256");
    let report = load.set("sasl.jaas.config", &login).start().finish();
    assert_eq!((report.acknowledged.len(), report.failed.len()), (500, 0));
    assert_eq!(cluster.read(&topic, 0).len() + cluster.read(&topic, 1).len(), 500);

    let wrong = login.replace("ann-secret", "guess");
    let file = format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\nsasl.jaas.config={wrong}\n");
    let (file, server) = (cluster.scratch().write("wrong.properties", &file), ports[0].endpoint().to_string());
    let refused = attempt(
        apache_kafka::tool("topics").args(["--list", "--bootstrap-server", &server, "--command-config", &file]),
        "",
    );
    assert!(refused.stderr.contains("SaslAuthenticationException"), "{}", refused.stderr);
    assert!(!cluster.node(NodeId(1)).log().contains("secret"), "a password reached the log");
}

#[test]
fn a_quorum_forms_by_scram_before_it_has_any_metadata() {
    let mut cluster = Cluster::of(3, Kraftd, Combined).format_with(NODE_CREDENTIAL).prepare();
    let _ports = [1, 2, 3].map(|id| secure(&mut cluster, NodeId(id), "SCRAM-SHA-256"));
    cluster.start_all();
    let topic = cluster.create_topic("orders", 1, 3, &[("min.insync.replicas", "3")]);
    cluster.write(&topic, 0, &["a"]);
    assert_eq!(cluster.read(&topic, 0), ["a"]);
}

#[test]
fn a_session_ends_unless_the_same_user_renews_it() {
    let mut cluster =
        Cluster::of(1, Kraftd, Combined).format_with(NODE_CREDENTIAL).set("connections.max.reauth.ms", 1000).prepare();
    let port = secure(&mut cluster, NodeId(1), "PLAIN");
    let users = ["ann", "bob"].map(str::to_owned);
    cluster.node_mut(NodeId(1)).set("listener.name.secure.plain.sasl.jaas.config", sasl::jaas("PLAIN", "ann", &users));
    cluster.start_all();
    let [mut renewing, mut idle] = [(); 2].map(|()| sasl::log_in(&port.endpoint(), "ann"));
    eventually("the session that is not renewed ends", || idle.try_call(&MetadataRequest::default()).is_err());
    assert_eq!(sasl::authenticate(&mut renewing, "ann", &sasl::password("ann")), Ok(1000));
    let as_another = sasl::authenticate(&mut renewing, "bob", &sasl::password("bob"));
    assert_eq!(as_another, Err(ErrorCode::SASL_AUTHENTICATION_FAILED));
}

#[test]
fn an_administrator_who_lost_every_password_gets_back_in_as_the_manual_says() {
    let lost = ["--add-scram", "SCRAM-SHA-512=[name=admin,password=forgotten]"];
    let builder = Cluster::of(1, Kraftd, Combined).format_with(NODE_CREDENTIAL.into_iter().chain(lost));
    let mut cluster =
        builder.set("authorizer.class.name", sasl::AUTHORIZER).set("super.users", "User:node;User:admin").prepare();
    let (secure, rescue) = (secure(&mut cluster, NodeId(1), "SCRAM-SHA-256"), Port::claim());
    let node = cluster.node_mut(NodeId(1));
    let listeners = format!(
        "SECURE://{},CONTROLLER://{},RESCUE://{}",
        secure.endpoint(),
        node.controller_endpoint(),
        rescue.endpoint()
    );
    node.set("listeners", listeners)
        .set("listener.security.protocol.map", "CONTROLLER:SASL_PLAINTEXT,SECURE:SASL_PLAINTEXT,RESCUE:SASL_PLAINTEXT")
        .set("listener.name.rescue.sasl.enabled.mechanisms", "PLAIN")
        .set("listener.name.rescue.plain.sasl.jaas.config", sasl::jaas("PLAIN", "admin", &["admin".to_owned()]));
    node.format();
    node.spawn();
    let mut anonymous = eventually("the listener opens", || Client::try_open(&rescue.endpoint()));
    assert!(anonymous.try_metadata().is_err());

    let configs = |port: &Port, mechanism: &str, arguments: &[&str]| {
        let login = sasl::jaas(mechanism, "admin", &[]);
        let file = format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism={mechanism}\nsasl.jaas.config={login}\n");
        let (file, server) = (cluster.scratch().write("admin.properties", &file), port.endpoint().to_string());
        kraftd_e2e::run(
            apache_kafka::tool("configs")
                .args(["--bootstrap-server", &server, "--command-config", &file])
                .args(arguments),
        )
    };
    configs(&rescue, "PLAIN", &["--alter", "--user", "admin", "--add-config", "SCRAM-SHA-512=[password=admin-secret]"]);
    let users = configs(&secure, "SCRAM-SHA-512", &["--describe", "--entity-type", "users"]);
    assert!(users.contains("'node'") && users.contains("'admin'"), "{users}");
}
