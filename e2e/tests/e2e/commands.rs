//! The `kraftd` binary as an administrator meets it: its commands, its ports, its log and its stop.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Client, Cluster, Port, Process, Scratch, Signal, attempt, eventually, kcat, kraftd, run};
use kraftd_wire::{Endpoint, NodeId};

const FIRST: NodeId = NodeId(1);

fn server(cluster: &Cluster) -> Command {
    let mut command = kraftd();
    command.arg("server").arg(cluster.node(FIRST).config_file());
    command
}

/// Sends `bytes`, and returns what comes back before the connection ends.
fn exchange(endpoint: &Endpoint, bytes: &[u8]) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(endpoint.to_string())?;
    stream.set_read_timeout(Some(kraftd_e2e::PATIENCE))?;
    stream.write_all(bytes)?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).map(|_| answer)
}

fn get(port: &Port, path: &str) -> String {
    let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    eventually("the HTTP port answers", || exchange(&port.endpoint(), request.as_bytes()))
}

fn bootstrap_of(dev: &Process) -> String {
    eventually("dev is ready", || {
        let output = dev.output();
        Some(output.split_once("Ready: bootstrap.servers=")?.1.split_once('\n')?.0.to_owned())
    })
}

#[test]
fn dev_keeps_its_data_and_advertises_the_name_that_it_is_given() {
    let scratch = Scratch::create();
    let dev = |flags: &[&str]| {
        let mut command = kraftd();
        command.args(["dev", "--port", "0", "--data"]).arg(scratch.path().join("data")).args(flags);
        command
    };
    let first = Process::spawn(&mut dev(&["--nodes", "3"]), &scratch.path().join("first.log"));
    let produce = ["produce", "--topic", "t", "--bootstrap-server", &bootstrap_of(&first)];
    assert!(attempt(kraftd().args(produce), "kept\n").status.success());
    first.signal(Signal::INT);
    assert!(first.wait().success());

    let refused = attempt(&mut dev(&["--nodes", "1"]), "");
    assert!(refused.stderr.contains("was made with --nodes 3"), "{refused:?}");

    // A socket on 127.0.0.1 alone would not answer at this address.
    let second = Process::spawn(&mut dev(&["--host", "127.0.0.2"]), &scratch.path().join("second.log"));
    let bootstrap = bootstrap_of(&second);
    assert_eq!(bootstrap.matches("127.0.0.2:").count(), 3, "{bootstrap}");
    let consume =
        ["consume", "--topic", "t", "--from-beginning", "--max-messages", "1", "--bootstrap-server", &bootstrap];
    assert_eq!(run(kraftd().args(consume)), "kept\n");
}

#[test]
fn dev_serves_a_replicated_cluster_and_leaves_nothing_behind() {
    let (scratch, temporary) = (Scratch::create(), Scratch::create());
    let mut command = kraftd();
    command.args(["dev", "--nodes", "3", "--port", "0"]).env("TMPDIR", temporary.path());
    let dev = Process::spawn(&mut command, &scratch.path().join("dev.log"));
    let bootstrap = bootstrap_of(&dev);

    let written = attempt(Command::new("kcat").args(["-P", "-b", &bootstrap, "-t", "new", "-X", "acks=all"]), "0\n1\n");
    assert!(written.status.success(), "{written:?}");
    assert_eq!(kcat::read(&bootstrap, "new").len(), 2);
    for broker in bootstrap.split(',') {
        let metadata = Client::open(&broker.parse().unwrap()).try_metadata().unwrap();
        assert_eq!((metadata.brokers.len(), metadata.topics[0].partitions[0].replica_nodes.len()), (3, 3));
    }

    dev.signal(Signal::INT);
    assert!(dev.wait().success());
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_port_that_is_taken_is_named_with_the_way_out() {
    let (taken, temporary) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Scratch::create());
    let port = taken.local_addr().unwrap().port().to_string();
    let refused = attempt(kraftd().args(["dev", "--port", &port]).env("TMPDIR", temporary.path()), "");
    assert_eq!(refused.status.code(), Some(1));
    assert!(refused.stderr.contains(&format!("127.0.0.1:{port}")) && refused.stderr.contains("--port"), "{refused:?}");
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_node_is_live_at_once_and_ready_when_it_has_a_quorum() {
    let (mut cluster, http) = (Cluster::of(2, Kraftd, Combined).prepare(), Port::claim());
    cluster.node(FIRST).format();
    let mut command = server(&cluster);
    command.env("KRAFTD_HTTP_ADDRESS", http.endpoint().to_string());
    let _first = Process::spawn(&mut command, &cluster.directory().join("first.log"));
    assert!(get(&http, "/livez").starts_with("HTTP/1.1 200 "));
    assert!(get(&http, "/readyz").starts_with("HTTP/1.1 503 "));
    assert!(get(&http, "/metrics").contains("\nkraftd_ready 0\n"));
    assert!(get(&http, "/").starts_with("HTTP/1.1 404 "));

    cluster.start(NodeId(2));
    eventually("the node is ready", || get(&http, "/readyz?verbose").starts_with("HTTP/1.1 200 "));
    eventually("the broker answers", || Client::try_open(&cluster.node(FIRST).endpoint()));
    let metrics = get(&http, "/metrics");
    for line in [
        "kraftd_ready 1\n",
        "kafka_server_replicamanager_partitioncount 0\n",
        "kafka_network_requestmetrics_requests_total{role=\"broker\",request=\"ApiVersions\"} ",
    ] {
        assert!(metrics.contains(&format!("\n{line}")), "{line} is not in {metrics}");
    }
}

#[test]
fn a_node_without_a_quorum_still_stops_cleanly() {
    let mut cluster = Cluster::of(3, Kraftd, Combined).prepare();
    cluster.node(FIRST).format();
    cluster.node_mut(FIRST).spawn();
    eventually("the controller answers", || Client::try_open(&cluster.node(FIRST).controller_endpoint()));
    cluster.stop(FIRST);
}

#[test]
fn a_client_of_another_protocol_costs_one_line_in_the_log() {
    let cluster = Cluster::of(1, Kraftd, Combined).start();
    let node = cluster.node(FIRST);
    for (greeting, cause) in
        [(&b"GET / HTTP/1.1\r\n\r\n"[..], "speaks HTTP"), (b"\x16\x03\x01\x02\0\x01", "speaks TLS")]
    {
        assert_eq!(exchange(&node.endpoint(), greeting).unwrap(), "");
        eventually("the cause is logged", || node.log().contains(cause));
    }
    assert_eq!(node.log().matches("Closed a connection").count(), 2);
    assert_eq!(cluster.client().try_metadata().unwrap().brokers.len(), 1);
}

#[test]
fn settings_without_effect_are_logged_once_and_overrides_beat_the_file() {
    let cluster = Cluster::of(1, Kraftd, Combined).set("num.io.threads", 8).set("broker.rack", "a").prepare();
    cluster.node(FIRST).format();
    let mut command = server(&cluster);
    command.args(["--override", "broker.rack=b", "--override", "log.retension.ms=1", "--log-format", "json"]);
    let node = Process::spawn(&mut command, &cluster.directory().join("first.log"));
    let rack = eventually("the broker lists itself", || {
        let metadata = Client::try_open(&cluster.node(FIRST).endpoint()).ok()?.try_metadata().ok()?;
        metadata.brokers.first()?.rack.clone()
    });
    assert_eq!(rack, "b");
    node.signal(Signal::TERM);
    assert!(node.wait().success());
    let log = node.output();
    assert!(log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{log}");
    assert_eq!(
        ["num.io.threads is ignored", "Did you mean log.retention.ms?"].map(|it| log.matches(it).count()),
        [1, 1]
    );
}

#[test]
fn a_file_that_cannot_be_honoured_stops_the_start() {
    let cluster = Cluster::of(1, Kraftd, Combined)
        .set("transaction.two.phase.commit.enable", true)
        .set("num.partitions", "3 # three");
    let cluster = cluster.prepare();
    let refused = attempt(&mut server(&cluster), "");
    assert_eq!(refused.status.code(), Some(1));
    for cause in [
        "transaction.two.phase.commit.enable is set, but kraftd has no two-phase commit",
        "node-1.properties: num.partitions is",
        "put the # comment on a line",
    ] {
        assert!(refused.stderr.contains(cause), "{refused:?}");
    }
    assert!(!cluster.node(FIRST).data_dir().exists());
}

#[test]
fn random_uuid_prints_a_new_id_each_time() {
    let [one, other] = [(); 2].map(|()| run(kraftd().args(["storage", "random-uuid"])));
    assert_ne!(one.trim().parse::<kraftd_wire::Uuid>().unwrap(), other.trim().parse().unwrap());
}

#[test]
fn the_limit_on_descriptors_is_raised_to_the_hard_one() {
    let cluster = Cluster::of(1, Kraftd, Combined).prepare();
    cluster.node(FIRST).format();
    let (server, mut limited) = (server(&cluster), Command::new("sh"));
    limited.args(["-c", r#"ulimit -Sn 64 && ulimit -Hn 512 && exec "$@""#, "sh"]).arg(server.get_program());
    let node = Process::spawn(limited.args(server.get_args()), &cluster.directory().join("first.log"));
    let endpoint = cluster.node(FIRST).endpoint();
    eventually("the broker answers", || Client::try_open(&endpoint));
    let _held: Vec<TcpStream> = (0..100).map(|_| TcpStream::connect(endpoint.to_string()).unwrap()).collect();
    assert!(Client::try_open(&endpoint).is_ok(), "{}", node.output());
}
