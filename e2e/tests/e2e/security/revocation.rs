//! What was taken away stays away: on open connections, on controllers, and after a restart.

use std::io::{Read, Write};
use std::net::TcpStream;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::{Combined, Controller};
use kraftd_e2e::{Cluster, PATIENCE, Port, eventually, sasl};
use kraftd_protocol::delete_acls_request::DeleteAclsFilter;
use kraftd_protocol::*;
use kraftd_wire::{Endpoint, ErrorCode, NodeId};

use super::allow;

const NODE: NodeId = NodeId(1);
const OTHER_VOTER: NodeId = NodeId(2);

/// Sends a request at version 1, and reads the answer.
fn exchange<R: Request>(stream: &mut TcpStream, request: &R) -> R::Response {
    let request = encode_request(request, 1, 0, None);
    stream.write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat()).unwrap();
    let mut size = [0; 4];
    stream.read_exact(&mut size).unwrap();
    let mut answer = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut answer).unwrap();
    decode_response::<R>(answer.into(), 1).unwrap().1
}

/// A bare socket, on which a test can see the node close the connection without asking anything.
pub(super) fn plain_login(endpoint: &Endpoint, mechanism: &str, message: &str) -> (TcpStream, ErrorCode) {
    let mut stream = TcpStream::connect(endpoint.to_string()).unwrap();
    // Less than the 30 seconds after which a client that has not logged in is dropped anyway.
    stream.set_read_timeout(Some(PATIENCE / 3)).unwrap();
    let handshake = SaslHandshakeRequest { mechanism: mechanism.to_owned(), ..Default::default() };
    let mut code = exchange(&mut stream, &handshake).error_code;
    if code.is_ok() {
        let request = SaslAuthenticateRequest { auth_bytes: message.to_owned().into(), ..Default::default() };
        code = exchange(&mut stream, &request).error_code;
    }
    (stream, code)
}

#[track_caller]
pub(super) fn assert_closes(mut stream: TcpStream) {
    assert_eq!(stream.read(&mut [0]).map_err(|error| error.kind()), Ok(0));
}

#[test]
fn a_failed_login_is_answered_and_then_closed() {
    let endpoint = super::KRAFTD.broker.endpoint();
    for (mechanism, expected) in
        [("PLAIN", ErrorCode::SASL_AUTHENTICATION_FAILED), ("GSSAPI", ErrorCode::UNSUPPORTED_SASL_MECHANISM)]
    {
        let (stream, code) = plain_login(&endpoint, mechanism, "\0nobody\0guess");
        assert_eq!(code, expected);
        assert_closes(stream);
    }
}

#[test]
fn a_deleted_users_connections_end_and_a_new_password_ends_none() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let port = cluster.node_mut(NODE).add_sasl_listener("SCRAM-SHA-256");
    cluster.start_all();
    let mut admin = cluster.client();
    let [mut ann, mut bob] = ["ann", "bob"].map(|user| {
        sasl::set_scram(&mut admin, user, Some("first"));
        eventually("the user is known", || sasl::try_scram(&port.endpoint(), user, "first"))
    });
    sasl::set_scram(&mut admin, "bob", Some("second"));
    sasl::set_scram(&mut admin, "ann", None);
    eventually("the idle connection is closed", || cluster.node(NODE).log().contains("\"ann\" can no longer log in"));
    assert!(ann.try_metadata().is_err());
    assert!(bob.try_metadata().is_ok());
}

/// Two voters, so that one that starts alone never learns what is committed. The first has a listener ADMINS.
fn two_voters(mechanism: &str) -> (Cluster, Port) {
    let mut cluster = Cluster::of(2, Kraftd, Controller)
        .set("authorizer.class.name", sasl::AUTHORIZER)
        .set("super.users", "User:ANONYMOUS")
        .prepare();
    let admins = Port::claim();
    let node = cluster.node_mut(NODE);
    node.set("listeners", format!("CONTROLLER://{},ADMINS://{}", node.controller_endpoint(), admins.endpoint()))
        .set("controller.listener.names", "CONTROLLER,ADMINS")
        .set("listener.security.protocol.map", "CONTROLLER:PLAINTEXT,ADMINS:SASL_PLAINTEXT")
        .set("sasl.enabled.mechanisms", mechanism)
        .set("sasl.jaas.config", sasl::jaas(mechanism, "ann", &["ann".to_owned()]))
        .set("metadata.log.max.record.bytes.between.snapshots", 1);
    cluster.start_all();
    (cluster, admins)
}

/// Leaves the node a snapshot of its present metadata as its last, so that what follows is only in its log.
fn take_last_snapshot(cluster: &mut Cluster) {
    let end = cluster.connect_controller(cluster.quorum_leader()).try_describe_quorum().unwrap().high_watermark;
    eventually("there is a snapshot", || {
        let last = cluster.node(NODE).snapshots().pop()?;
        (last.file_name()?.to_str()?[..20].parse::<i64>().ok()? >= end.0).then_some(())
    });
    cluster.node_mut(NODE).unset("metadata.log.max.record.bytes.between.snapshots");
    cluster.restart(NODE);
}

/// Waits until the node has applied its snapshot, and can get no further.
fn restart_alone(cluster: &mut Cluster) {
    let loads = |cluster: &Cluster| cluster.node(NODE).log().matches("Loaded the metadata snapshot").count();
    cluster.kill(OTHER_VOTER);
    cluster.kill(NODE);
    let before = loads(cluster);
    cluster.node_mut(NODE).spawn();
    eventually("the snapshot is applied", || loads(cluster) > before);
}

/// A connection to the active controller, which has decided a request on it.
fn active(cluster: &Cluster) -> kraftd_e2e::Client {
    eventually("a controller is active", || {
        let mut client = cluster.connect_controller(cluster.quorum_leader());
        client.call(&ListPartitionReassignmentsRequest::default()).error_code.is_ok().then_some(client)
    })
}

#[test]
fn a_removed_allow_rule_does_not_count_again_after_a_restart() {
    let (mut cluster, admins) = two_voters("PLAIN");
    let any = DescribeAclsRequest {
        resource_type_filter: 1,
        pattern_type_filter: 1,
        operation: 1,
        permission_type: 1,
        ..Default::default()
    };
    let may_describe = || sasl::log_in(&admins.endpoint(), "ann").call(&any).error_code.is_ok();
    let creations = vec![allow("ann", 8, 4, "kafka-cluster")];
    active(&cluster).call(&CreateAclsRequest { creations, ..Default::default() });
    eventually("the rule counts", may_describe);
    take_last_snapshot(&mut cluster);
    eventually("the rule counts after a restart", may_describe);
    let filter = DeleteAclsFilter {
        resource_type_filter: 1,
        resource_name_filter: None,
        pattern_type_filter: 1,
        principal_filter: None,
        host_filter: None,
        operation: 1,
        permission_type: 1,
        ..Default::default()
    };
    active(&cluster).call(&DeleteAclsRequest { filters: vec![filter], ..Default::default() });
    eventually("the rule is gone", || !may_describe());
    restart_alone(&mut cluster);
    assert!(!may_describe());
}

#[test]
fn a_replaced_password_does_not_count_again_after_a_restart() {
    let (mut cluster, admins) = two_voters("SCRAM-SHA-256");
    let log_in = |password| sasl::try_scram(&admins.endpoint(), "ann", password);
    sasl::set_scram(&mut active(&cluster), "ann", Some("first"));
    take_last_snapshot(&mut cluster);
    sasl::set_scram(&mut active(&cluster), "ann", Some("second"));
    eventually("the new password counts", || log_in("second"));
    restart_alone(&mut cluster);
    assert_eq!(["first", "second"].map(|password| log_in(password).is_ok()), [false, true]);
}

#[test]
fn on_a_controller_listener_the_metadatas_password_wins_over_the_files() {
    let mut cluster = Cluster::of(1, Kraftd, Controller)
        .set("listener.security.protocol.map", "CONTROLLER:SASL_PLAINTEXT")
        .set("sasl.enabled.mechanisms", "SCRAM-SHA-256")
        .set("sasl.mechanism.controller.protocol", "SCRAM-SHA-256")
        .set("sasl.jaas.config", sasl::jaas("SCRAM-SHA-256", "node", &[]))
        .prepare();
    let node = cluster.node_mut(NODE);
    let endpoint = node.controller_endpoint();
    let log_in = |password: &str| sasl::try_scram(&endpoint, "node", password);
    let in_file = sasl::password("node");
    node.format();
    node.spawn();
    let mut admin = eventually("the controller is active", || {
        let mut admin = log_in(&in_file).ok()?;
        admin.try_call(&ListPartitionReassignmentsRequest::default()).ok()?.error_code.is_ok().then_some(admin)
    });
    sasl::set_scram(&mut admin, "node", Some("newer"));
    assert_eq!([&in_file, "newer"].map(|password| log_in(password).is_ok()), [false, true]);

    cluster.kill(NODE);
    cluster.node_mut(NODE).spawn();
    eventually("the controller listens", || TcpStream::connect(endpoint.to_string()));
    assert!(
        log_in(&in_file).and_then(|mut client| client.try_call(&ListPartitionReassignmentsRequest::default())).is_err()
    );
    eventually("the new password counts", || log_in("newer"));
}
