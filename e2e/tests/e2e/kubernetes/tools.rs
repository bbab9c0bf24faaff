//! `kubectl kraftd`, the tools inside a pod, and the operator's metrics.

use std::process::Command;

use kraftd_e2e::kubernetes::{KafkaCluster, Namespace, OPERATOR_NAMESPACE, active_operator, in_time, kubectl, text};
use kraftd_e2e::prometheus::{Prometheus, dashboard_queries, rendered};
use kraftd_e2e::{Outcome, Port, Process, Scratch, attempt, e2e_dir, eventually, run, target_dir};
use serde_json::{Value, json};

use crate::manual::readme_commands;

/// kubectl finds the plugin on its PATH, and only before any flag.
fn with_plugin(namespace: &Namespace, line: &str) -> Command {
    let mut command = kubectl(&format!("{line} --namespace {}", namespace.name));
    command.env("PATH", format!("{}:{}", target_dir().join("debug").display(), std::env::var("PATH").unwrap()));
    command.current_dir(e2e_dir().with_file_name(""));
    command
}

pub fn plugin(cluster: &KafkaCluster, line: &str, input: &str) -> Outcome {
    attempt(&mut with_plugin(cluster, &format!("kraftd {line}")), input)
}

#[track_caller]
pub fn shown(namespace: &Namespace, line: &str) -> String {
    run(&mut with_plugin(namespace, &format!("kraftd {line}")))
}

#[test]
fn the_readmes_commands_give_a_cluster_that_the_plugin_and_prometheus_can_see_into() {
    let namespace = Namespace::create();
    let mut printed = String::new();
    for command in readme_commands().iter().filter_map(|command| command.strip_prefix("kubectl ")) {
        // The tests' own disk may be as full as it likes.
        let command = command.replace(" doctor", " doctor --disk-threshold 100");
        printed += &in_time(&format!("kubectl {command} succeeds"), || {
            let outcome = attempt(&mut with_plugin(&namespace, &command), "");
            if outcome.status.success() { Ok(outcome.stdout) } else { Err(outcome) }
        });
    }
    for words in ["Available, Ready", "(leader)", "waits for nothing", "Nothing is wrong."] {
        assert!(printed.contains(words), "{words} is not in {printed}");
    }
    let cluster = KafkaCluster::adopt(namespace);
    cluster.wait_until_ready();

    shown(&cluster, "topics demo create --topic t --replica-assignment 0:1:2");
    assert!(plugin(&cluster, "produce --topic t", "a\nb\n").status.success());
    assert_eq!(shown(&cluster, "consume --topic t --from-beginning -e --node 9000"), "a\nb\n");
    assert!(shown(&cluster, "dump-log --node 1 --files t-0 --print-data-log").ends_with("payload: b\n"));
    assert_eq!(shown(&cluster, "metadata-shell --cluster demo cat /topics/t/name"), "t\n");
    let scratch = Scratch::create();
    let plan = scratch.write("plan.json", r#"{"partitions":[{"topic":"t","partition":0,"replicas":[0,1,2]}]}"#);
    assert!(shown(&cluster, &format!("reassign verify --reassignment-json-file {plan}")).contains("Complete"));
    assert_eq!(plugin(&cluster, "topics describe --topic absent", "").status.code(), Some(1));
    assert!(plugin(&cluster, "status other", "").stderr.contains("It has: demo."));

    assert_monitors_select(&cluster.pods()[0], &active_operator());
    assert_operator_is_scraped(&cluster, &scratch);
}

/// The Prometheus Operator is not here, so its reading of the PodMonitors is done by hand.
fn assert_monitors_select(node: &Value, operator: &Value) {
    let monitors = rendered("PodMonitor", "");
    for (monitor, pod) in monitors.iter().zip([operator, node]) {
        let labels = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
        let mut labels = labels.iter().filter(|(key, _)| !key.ends_with("/instance"));
        assert!(labels.all(|(key, value)| pod["metadata"]["labels"][key] == *value), "{monitor}");
        let ports = pod["spec"]["containers"][0]["ports"].as_array().unwrap();
        assert!(ports.iter().any(|port| port["name"] == monitor["spec"]["podMetricsEndpoints"][0]["port"]));
    }
    assert_eq!((monitors.len(), &node["metadata"]["labels"]["kraftd.io/cluster"]), (2, &json!("demo")));
}

fn assert_operator_is_scraped(cluster: &KafkaCluster, scratch: &Scratch) {
    let port = Port::claim();
    let operator = active_operator();
    let line =
        format!("port-forward -n {OPERATOR_NAMESPACE} {} {}:http", text(&operator, "/metadata/name"), port.number());
    let forward = Process::spawn(&mut kubectl(&line), &scratch.path().join("forward.log"));
    eventually("the port is forwarded", || forward.output().contains("Forwarding from"));
    let prometheus = Prometheus::start(&[(port.endpoint().to_string(), json!({"namespace": OPERATOR_NAMESPACE}))]);
    let queries = dashboard_queries(&cluster.name, true);
    assert!(queries.len() > 2, "{queries:?}");
    queries.iter().for_each(|query| drop(prometheus.wait_for(query)));
    prometheus
        .wait_for(&format!("kraftd_cluster_condition{{namespace='{}', condition='Available'}} == 1", cluster.name));
    prometheus.wait_for("absent(ALERTS{alertname='KraftdOperatorMissing'})");
}

mod long {
    use kraftd_e2e::kubernetes::{helm, install_operator};

    use super::*;
    use crate::kubernetes::combined;
    use crate::kubernetes::long::chart::Reinstall;

    #[test]
    fn the_plugin_restarts_safely_and_says_when_the_operator_is_missing() {
        let cluster = KafkaCluster::start(&combined());
        cluster.wait_until_settled();
        let changed = |before: &std::collections::BTreeMap<String, String>| {
            cluster.processes().iter().filter(|(pod, process)| before[*pod] != **process).count()
        };
        let before = cluster.processes();
        assert!(shown(&cluster, "restart --node 1").ends_with("Done.\n"));
        assert_eq!(changed(&before), 1);
        let before = cluster.processes();
        assert!(shown(&cluster, "restart").ends_with("Done.\n"));
        assert_eq!(changed(&before), 3);

        let reinstall = Reinstall;
        install_operator("replicas=0");
        in_time("status warns", || shown(&cluster, "status").contains("No operator is running"));
        assert!(plugin(&cluster, "restart", "").stderr.contains("Nothing was restarted."));
        cluster.kubectl("delete pod demo-broker-0");
        in_time("the doctor sees both", || {
            let outcome = plugin(&cluster, "doctor", "");
            let is_seen = outcome.stderr.contains("No operator") && outcome.stdout.contains("Voter 0 is");
            if is_seen && !outcome.status.success() { Ok(()) } else { Err(outcome) }
        });
        drop(reinstall);
        cluster.wait_until_settled();
        let before = cluster.processes();
        shown(&cluster, "restart --node 2 --force");
        assert_eq!(changed(&before), 1);
    }

    #[test]
    fn the_chart_installs_from_its_package_by_the_readmes_command() {
        let scratch = Scratch::create();
        let _reinstall = Reinstall;
        run(Command::new("helm")
            .arg("package")
            .arg(e2e_dir().with_file_name("charts/kraftd-operator"))
            .current_dir(scratch.path()));
        let package = scratch.path().read_dir().unwrap().next().unwrap().unwrap().path();
        let image = text(&active_operator(), "/spec/containers/0/image").to_owned();
        run(helm("uninstall").arg("--wait"));

        let command = readme_commands().into_iter().find(|command| command.starts_with("helm ")).unwrap();
        let flags = command.strip_prefix("helm install kraftd charts/kraftd-operator ").unwrap();
        let (repository, tag) = image.rsplit_once(':').unwrap();
        let flags = flags.replace("REGISTRY/kraftd", repository).replace("TAG", tag);
        let more = ["--wait", "--set", "logFormat=json,monitoring.dashboard=true"];
        run(helm("install").arg(package).args(flags.split(' ')).args(more).current_dir(scratch.path()));
        KafkaCluster::start(&json!({"replicas": 1}));
        let log =
            run(&mut kubectl(&format!("logs -n {OPERATOR_NAMESPACE} {}", text(&active_operator(), "/metadata/name"))));
        assert!(!log.is_empty() && log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    }
}
