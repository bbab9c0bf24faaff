//! ApiVersions.

use std::collections::BTreeSet;

use kraftd_e2e::differential::{compare, versions};
use kraftd_e2e::{Cluster, Engine, Roles};
use kraftd_protocol::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, Message};
use kraftd_wire::NodeId;

const MANUAL: &str = include_str!("../../../../docs/compatibility.md");

/// The APIs in the first column of the manual's table, with the listeners in its third.
fn documented(listener: &str) -> BTreeSet<String> {
    let rows = MANUAL.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let rows = rows.filter(|cells| cells.len() == 5 && cells[3].contains(listener));
    let is_api = |name: &str| ApiKey::ALL.iter().any(|key| key.name() == name);
    rows.filter(|cells| is_api(cells[1])).map(|cells| format!("{} {}", cells[1], cells[2])).collect()
}

fn advertised(answer: &ApiVersionsResponse) -> BTreeSet<String> {
    let apis = answer.api_keys.iter().filter_map(|api| Some((ApiKey::from_code(api.api_key)?, api)));
    apis.map(|(key, api)| format!("{key} {}-{}", api.min_version, api.max_version)).collect()
}

fn request() -> ApiVersionsRequest {
    ApiVersionsRequest {
        client_software_name: "e2e".to_owned(),
        client_software_version: "1.0".to_owned(),
        ..Default::default()
    }
}

#[test]
fn the_manual_lists_exactly_what_each_listener_advertises() {
    let cluster = Cluster::of(1, Engine::Kraftd, Roles::Combined).start();
    assert_eq!(advertised(&cluster.connect(NodeId(1)).call(&request())), documented("broker"));
    assert_eq!(advertised(&cluster.connect_controller(NodeId(1)).call(&request())), documented("controller"));
}

#[test]
fn what_is_served_is_served_at_kafkas_versions_and_feature_levels() {
    compare(|side| {
        side.unordered("finalized_features");
        for version in versions::<ApiVersionsRequest>() {
            let clients =
                [("broker", side.cluster().client()), ("controller", side.cluster().connect_controller(NodeId(1)))];
            for (listener, mut client) in clients {
                let answer = client.call_at(version, &request());
                let missing = &documented(listener) - &advertised(&answer);
                let levels = ApiVersionsResponse {
                    error_code: answer.error_code,
                    finalized_features: answer.finalized_features,
                    ..Default::default()
                };
                side.note(&format!("v{version} of the {listener}"), &(missing, levels));
            }
        }
    });
}

#[test]
fn a_version_from_the_future_is_told_the_range() {
    compare(|side| {
        side.call(ApiVersionsRequest::VERSIONS.max + 1, &request());
    });
}

#[test]
fn the_software_name_and_the_expected_node_are_checked() {
    compare(|side| {
        let ours = side.cluster().id().to_owned();
        let expecting = |cluster: Option<&str>, node| ApiVersionsRequest {
            cluster_id: cluster.map(str::to_owned),
            node_id: NodeId(node),
            ..request()
        };
        for request in [
            ApiVersionsRequest { client_software_name: "no spaces".to_owned(), ..request() },
            ApiVersionsRequest { client_software_version: String::new(), ..request() },
            expecting(Some(&ours), 1),
            expecting(Some(&ours), 2),
            expecting(Some("jkUlhzQmQkic54LMxrB1oA"), 1),
            expecting(Some(&ours), -1),
            expecting(None, 1),
        ] {
            let answer = side.cluster().client().call(&request);
            side.note(&format!("{request:?}"), &(answer.error_code, answer.api_keys.is_empty()));
        }
    });
}
