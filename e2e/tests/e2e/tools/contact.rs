//! Where a tool finds its cluster, and what it does while that is not there yet.

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Port, Process, eventually};
use kraftd_wire::NodeId;

use super::*;

#[test]
fn a_tool_waits_for_a_cluster_that_is_starting() {
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let node = cluster.node(NodeId(1));
    let broker = format!("--timeout 60 --bootstrap-server {}", node.endpoint());
    let controller = format!("--timeout 60 --bootstrap-controller {}", node.controller_endpoint());
    let lines = [
        ("produce --topic t", &broker),
        ("topics create --topic u", &broker),
        ("quorum describe", &controller),
        ("api-versions", &controller),
    ];
    let tools = lines.map(|(line, target)| {
        let log = cluster.directory().join(format!("{}.log", line.replace(' ', "-")));
        let tool = Process::spawn(kraftd().args(line.split(' ')).args(target.split(' ')), &log);
        eventually("it says what it waits for", || tool.output().contains("cannot connect"));
        tool
    });
    tools[0].write_input("early\n");
    tools[0].close_input();
    cluster.start_all();
    for tool in &tools {
        assert!(tool.wait().success(), "{}", tool.output());
    }
    assert_eq!(cluster.read(&cluster.topic("t"), 0), ["early"]);
}

#[test]
fn a_clients_file_gives_the_addresses_unless_a_flag_does() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    cluster.create_topic("t", 1, 1, &[]);
    let closed = Port::claim();
    let with = |line: &str, properties: String| {
        let file = cluster.scratch().write("client.properties", &properties);
        attempt(kraftd().args(line.split(' ')).args(["--command-config", &file]), "")
    };
    let both = format!("bootstrap.servers={} , PLAINTEXT://{}", closed.endpoint(), cluster.bootstrap());
    assert_eq!(with("topics list", both).stdout, "t\n");
    let by_flag = format!("topics list --bootstrap-server {}", cluster.bootstrap());
    assert_eq!(with(&by_flag, format!("bootstrap.servers={}", closed.endpoint())).stdout, "t\n");
    let controllers = format!("bootstrap.controllers={}", cluster.node(NodeId(1)).controller_endpoint());
    assert!(with("quorum describe", controllers).stdout.contains(cluster.id()));
    assert_fails(&with("topics list", String::new()), "has no bootstrap.servers");
    assert_fails(
        &with("topics list", "bootstrap.servers=host".to_owned()),
        "bootstrap.servers: \"host\" is not an address",
    );
}
