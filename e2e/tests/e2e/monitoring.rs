//! The nodes' metrics in a real Prometheus, with the chart's rules and dashboard.

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::prometheus::{Prometheus, dashboard_queries, program, rendered};
use kraftd_e2e::{Batch, Client, Cluster, Port, Scratch, attempt, eventually, groups, run, sasl};
use kraftd_wire::NodeId;
use serde_json::json;

#[test]
fn the_traffic_page_counts_what_clients_write_and_read_and_not_replication() {
    let mut cluster = Cluster::of(2, Kraftd, Combined).prepare();
    let ports = [(); 2].map(|()| Port::claim());
    for (id, port) in cluster.brokers().into_iter().zip(&ports) {
        cluster.node_mut(id).serve_http(port);
    }
    cluster.start_all();
    let topic = cluster.create_topic_on("t", &[&[1, 2], &[1, 2]], &[]);
    cluster.write(&topic, 1, &["a", "b", "c"]);
    cluster.read(&topic, 1);
    cluster.read(&topic, 1);

    let size = cluster.node(NodeId(1)).stored_batches("t", 1).len();
    let pages = ports.each_ref().map(|port| {
        let url = format!("http://{}/traffic", port.endpoint());
        run(std::process::Command::new("curl").args(["--silent", "--fail", "--noproxy", "*", &url])).trim().to_owned()
    });
    assert_eq!(pages, [format!("t 1 {size} {}", 2 * size), String::new()]);
}

#[test]
fn prometheus_fills_the_dashboard_and_alerts_when_a_broker_stops() {
    let (mut cluster, ports) = (Cluster::of(3, Kraftd, Combined).prepare(), [(); 3].map(|()| Port::claim()));
    let mut targets = Vec::new();
    for (id, port) in cluster.brokers().into_iter().zip(&ports) {
        cluster.node_mut(id).serve_http(port);
        targets.push((
            port.endpoint().to_string(),
            json!({"namespace": "n", "kafka_cluster": "demo", "pod": id.to_string()}),
        ));
    }
    let prometheus = Prometheus::start(&targets);
    cluster.start_all();
    let topic = cluster.create_topic_on("t", &[&[1, 2, 3]], &[]);
    cluster.write(&topic, 0, &["a", "b", "c", "d", "e"]);
    cluster.read(&topic, 0);
    let group = "a \"group\"\nwith\\odd letters";
    cluster.connect(groups::coordinator(&cluster, group)).call(&groups::commit(group, &topic, 0, 2));

    let size = cluster.node(NodeId(1)).stored_batches("t", 0).len();
    for query in [
        "sum(kafka_server_brokertopicmetrics_messagesin_total{topic='t'}) == 5".to_owned(),
        format!("sum(kafka_server_brokertopicmetrics_bytesin_total{{topic='t'}}) == {size}"),
        format!("sum(kafka_server_brokertopicmetrics_bytesout_total{{topic='t'}}) == {size}"),
        format!("sum(kafka_server_brokertopicmetrics_replicationbytesout_total{{topic='t'}}) >= 2 * {size}"),
        format!("sum(kafka_log_log_size{{topic='t'}}) == 3 * {size}"),
        format!("kafka_consumergroup_lag{{consumergroup={group:?}}} == 3"),
        "sum(kafka_controller_kafkacontroller_activebrokercount) == 3".to_owned(),
        "count(kraftd_quorum_voter_lag_records) == 3".to_owned(),
    ] {
        prometheus.wait_for(&query);
    }
    // A rate needs something to have happened between two scrapes.
    cluster.write(&topic, 0, &["f"]);
    let queries = dashboard_queries("n", false);
    assert!(queries.len() > 20, "{queries:?}");
    queries.iter().for_each(|query| drop(prometheus.wait_for(query)));

    let firing = |name: &str| format!("ALERTS{{alertstate='firing', alertname='{name}'}}");
    let under_replicated = firing("KafkaUnderReplicatedPartitions");
    let is_quiet = || prometheus.values(&under_replicated).is_ok_and(|alerts| alerts.is_empty());
    for name in ["KraftdOperatorMissing", "KafkaConsumerStalled"] {
        prometheus.wait_for(&firing(name));
    }
    eventually("no partition is under-replicated", is_quiet);
    cluster.stop(NodeId(3));
    prometheus.wait_for(&under_replicated);
    prometheus.wait_for("sum(kafka_server_replicamanager_isrshrinks_total) > 0");
    cluster.start(NodeId(3));
    prometheus.wait_for("sum(kafka_server_replicamanager_isrexpands_total) > 0");
    eventually("the alert has ended", is_quiet);

    let page = run(std::process::Command::new("curl")
        .args(["--silent", "--noproxy", "*"])
        .arg(format!("http://{}/metrics", ports[0].endpoint())));
    let checked = attempt(program("promtool").args(["check", "metrics"]), &page);
    assert!(checked.status.success(), "{checked:?}");
    let manual = crate::manual::page("docs/metrics.md");
    for name in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        let tails = name.match_indices('_').map(|(at, _)| &name[at + 1..]).chain([name]);
        assert!(tails.into_iter().any(|tail| manual.contains(&format!("`{tail}`"))), "docs/metrics.md lacks {name}");
    }
}

#[test]
fn prometheus_alerts_on_failed_logins_and_on_strays() {
    const NODE: NodeId = NodeId(1);
    let mut cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let http = Port::claim();
    cluster.node_mut(NODE).serve_http(&http);
    let users = cluster.node_mut(NODE).add_sasl_listener("PLAIN");
    let prometheus = Prometheus::start(&[(http.endpoint().to_string(), json!({"kafka_cluster": "demo"}))]);
    cluster.start_all();
    let failures = "kafka_server_socket_server_metrics_failed_authentication_total";
    sasl::log_in(&users.endpoint(), "ann");
    prometheus.wait_for(&format!("sum({failures}) == 0 and sum(kraftd_stray_replicas) == 0"));

    for _ in 0..10 {
        sasl::authenticate(&mut Client::open(&users.endpoint()), "ann", "wrong").unwrap_err();
    }
    prometheus.wait_for(&format!("{failures}{{listener='USERS'}} == 10 and on () sum({failures}) == 10"));
    prometheus.wait_for("ALERTS{alertname='KafkaLoginsFailing', listener='USERS'}");

    cluster.stop(NODE);
    let unknown = cluster.node(NODE).partition_dir("unknown", 0);
    std::fs::create_dir(&unknown).unwrap();
    std::fs::write(unknown.join("00000000000000000000.log"), Batch::of(["a"]).encode()).unwrap();
    cluster.start(NODE);
    prometheus.wait_for("ALERTS{alertname='KafkaStrayReplicas'}");
}

#[test]
fn promtool_accepts_the_rules_and_each_alert_links_to_its_section() {
    let rules = rendered("PrometheusRule", "monitoring.manualUrl=https://manual.example/kraftd/")[0]["spec"].take();
    let scratch = Scratch::create();
    run(program("promtool").args(["check", "rules", "--lint-fatal", &scratch.write("rules.yaml", &rules.to_string())]));

    let (sections, listed) =
        (crate::manual::anchors("docs/troubleshooting.md"), crate::manual::page("docs/metrics.md"));
    let alerts =
        Vec::from_iter(rules["groups"][0]["rules"].as_array().unwrap().iter().filter(|it| it["alert"].is_string()));
    assert!(alerts.len() > 10);
    for alert in alerts {
        let link = alert["annotations"]["runbook_url"].as_str().unwrap();
        let section = link.strip_prefix("https://manual.example/kraftd/troubleshooting.md#").expect(link);
        assert!(sections.iter().any(|it| it == section), "there is no section {section}");
        assert!(listed.contains(alert["alert"].as_str().unwrap()), "docs/metrics.md lacks {}", alert["alert"]);
    }
}
