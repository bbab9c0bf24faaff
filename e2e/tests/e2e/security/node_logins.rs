//! The nodes' own logins to the controllers: no change of them locks a node out, or brings an old password back.

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Controller;
use kraftd_e2e::{Client, Cluster, eventually, sasl};
use kraftd_protocol::alter_user_scram_credentials_request::ScramCredentialDeletion;
use kraftd_protocol::{AlterUserScramCredentialsRequest, ApiVersionsRequest, ListPartitionReassignmentsRequest};
use kraftd_wire::{ErrorCode, NodeId};

use crate::differential::configs::{SET, incremental};

const SCRAM: &str = "SCRAM-SHA-256";
const FIRST: &str = "node-secret";
const BROKER: i8 = 4;

fn entry(password: &str) -> String {
    sasl::jaas(SCRAM, "node", &[]).replace(FIRST, password)
}

/// Voters whose user has its first password in their files and in the metadata.
fn voters(count: u8) -> (Cluster, Vec<NodeId>) {
    let mut cluster = Cluster::of(count.into(), Kraftd, Controller)
        .set("listener.security.protocol.map", "CONTROLLER:SASL_PLAINTEXT")
        .set("sasl.enabled.mechanisms", SCRAM)
        .set("sasl.mechanism.controller.protocol", SCRAM)
        .set("sasl.jaas.config", entry(FIRST))
        .prepare();
    let ids = Vec::from_iter((1..=count).map(|id| NodeId(id.into())));
    for &id in &ids {
        cluster.node_mut(id).format();
        cluster.node_mut(id).spawn();
    }
    sasl::set_scram(&mut active(&cluster, &ids, FIRST).1, "node", Some(FIRST));
    (cluster, ids)
}

fn log_in(cluster: &Cluster, id: NodeId, user: &str, password: &str) -> Option<Client> {
    sasl::try_scram(&cluster.node(id).controller_endpoint(), user, password).ok()
}

fn active(cluster: &Cluster, among: &[NodeId], password: &str) -> (NodeId, Client) {
    eventually("a controller is active", || {
        among.iter().find_map(|&id| {
            let mut client = log_in(cluster, id, "node", password)?;
            let response = client.try_call(&ListPartitionReassignmentsRequest::default()).ok()?;
            response.error_code.is_ok().then_some((id, client))
        })
    })
}

/// Adds a user, and waits until `follower` knows it, and so all that came before.
fn await_fetch(cluster: &Cluster, admin: &mut Client, follower: NodeId, user: &str) {
    sasl::set_scram(admin, user, Some("secret"));
    eventually("the follower has the new user", || log_in(cluster, follower, user, "secret"));
}

#[test]
fn a_node_whose_dynamic_login_is_refused_gets_in_with_its_files() {
    let (mut cluster, mut ids) = voters(3);
    let (leader, mut admin) = active(&cluster, &ids, FIRST);
    ids.retain(|&id| id != leader);
    let follower = ids[0];
    let wrong = entry("wrong");
    let edit = (SET, "listener.name.controller.scram-sha-256.sasl.jaas.config", Some(wrong.as_str()));
    let response = admin.call(&incremental((BROKER, &follower.to_string()), &[edit]));
    assert_eq!(response.responses[0].error_code, ErrorCode::NONE);
    await_fetch(&cluster, &mut admin, follower, "before");
    cluster.kill(follower);
    cluster.node_mut(follower).spawn();
    await_fetch(&cluster, &mut active(&cluster, &[leader, ids[1]], FIRST).1, follower, "after");
}

#[test]
fn a_voter_that_missed_a_new_password_helps_to_elect_a_leader() {
    let (mut cluster, mut ids) = voters(3);
    let (leader, mut admin) = active(&cluster, &ids, FIRST);
    ids.retain(|&id| id != leader);
    let late = ids[0];
    await_fetch(&cluster, &mut admin, late, "before");
    cluster.kill(late);
    sasl::set_scram(&mut admin, "node", Some("second"));
    cluster.kill(ids[1]);
    cluster.kill(leader);
    for id in [late, leader] {
        cluster.node_mut(id).set("sasl.jaas.config", entry("second"));
    }

    cluster.node_mut(late).spawn();
    let mut client = eventually("the file's password counts", || log_in(&cluster, late, "node", "second"));
    assert!(client.try_call_at(0, &ApiVersionsRequest::default()).is_ok());
    assert!(client.try_call(&ListPartitionReassignmentsRequest::default()).is_err());
    assert!(log_in(&cluster, late, "node", "a guess").is_none());

    cluster.node_mut(leader).spawn();
    await_fetch(&cluster, &mut active(&cluster, &[leader], "second").1, late, "after");
    assert!(log_in(&cluster, late, "node", FIRST).is_none());
}

#[test]
fn a_controller_keeps_the_credential_that_it_logs_in_with() {
    let (cluster, ids) = voters(1);
    let (id, mut admin) = active(&cluster, &ids, FIRST);
    sasl::set_scram(&mut admin, "node", Some("second"));
    sasl::set_scram(&mut admin, "ann", Some("secret"));
    let deletion = |name: &str| ScramCredentialDeletion { name: name.to_owned(), mechanism: 1, ..Default::default() };
    let deletions = vec![deletion("node"), deletion("ann")];
    let results = admin.call(&AlterUserScramCredentialsRequest { deletions, ..Default::default() }).results;
    let outcomes = Vec::from_iter(results.iter().map(|it| (it.user.as_str(), it.error_code)));
    assert_eq!(outcomes, [("ann", ErrorCode::NONE), ("node", ErrorCode::INVALID_REQUEST)]);
    assert_eq!([FIRST, "second"].map(|password| log_in(&cluster, id, "node", password).is_some()), [false, true]);
}
