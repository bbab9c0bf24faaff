//! A real Prometheus on loopback, with the rules and the dashboard that the chart renders.

use std::process::Command;

use serde_json::{Value, json};

use crate::{Port, Process, Scratch, attempt, e2e_dir, eventually, run};

/// `prometheus`, `promtool` or `helm`.
pub fn program(name: &str) -> Command {
    let mut command = Command::new(e2e_dir().join("monitoring"));
    command.arg(name);
    command
}

/// The chart's objects of one kind, with all of its monitoring on and these further values.
pub fn rendered(kind: &str, values: &str) -> Vec<Value> {
    let all = "monitoring.podMonitor=true,monitoring.rules=true,monitoring.dashboard=true";
    let mut helm = program("helm");
    helm.args(["template", "--kube-version", "1.34", "--show-only", "templates/monitoring.yaml", "--set", all]);
    let text = run(helm.args(["--set", values]).arg(e2e_dir().with_file_name("charts/kraftd-operator")));
    let objects = text.split("\n---\n").map(|it| serde_yaml::from_str::<Value>(it).expect("Helm prints YAML"));
    objects.filter(|object| object["kind"] == kind).collect()
}

/// The dashboard's queries, for the cluster `demo` in `namespace`: those of the operator's figures, or the others.
pub fn dashboard_queries(namespace: &str, of_operator: bool) -> Vec<String> {
    let text = rendered("ConfigMap", "")[0]["data"]["kraftd.json"].take();
    let dashboard: Value = serde_json::from_str(text.as_str().unwrap_or_default()).expect("the dashboard is JSON");
    let targets = dashboard["panels"].as_array().into_iter().flatten().filter_map(|it| it["targets"].as_array());
    let queries = targets.flatten().map(|target| target["expr"].as_str().expect("a target has a query"));
    let queries =
        queries.filter(|it| (it.contains("kraftd_operator_") || it.contains("kraftd_cluster_")) == of_operator);
    let fill = |it: &str| {
        it.replace("$namespace", namespace).replace("$kafka_cluster", "demo").replace("$__rate_interval", "1m")
    };
    queries.map(fill).collect()
}

/// A running Prometheus.
pub struct Prometheus {
    process: Process,
    port: Port,
    _scratch: Scratch,
}

impl Prometheus {
    /// Scrapes each address, and gives its series these labels. The alerts fire without their delays.
    pub fn start(targets: &[(String, Value)]) -> Self {
        let (scratch, port) = (Scratch::create(), Port::claim());
        let mut rules = rendered("PrometheusRule", "")[0]["spec"].take();
        for rule in rules["groups"][0]["rules"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            rule.remove("for");
        }
        let targets =
            Vec::from_iter(targets.iter().map(|(address, labels)| json!({"targets": [address], "labels": labels})));
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [scratch.write("rules.yaml", &rules.to_string())],
            "scrape_configs": [{"job_name": "kraftd", "honor_labels": true, "static_configs": targets}],
        });
        let mut command = program("prometheus");
        command.args(["--config.file", &scratch.write("prometheus.yaml", &config.to_string())]);
        command
            .args(["--web.listen-address", &port.endpoint().to_string(), "--storage.tsdb.path"])
            .arg(scratch.path().join("data"));
        Self { process: Process::spawn(&mut command, &scratch.path().join("prometheus.log")), port, _scratch: scratch }
    }

    /// The values of the series that `query` gives now.
    pub fn values(&self, query: &str) -> Result<Vec<f64>, String> {
        assert_eq!(self.process.status(), None, "Prometheus has ended");
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--noproxy", "*", "--data-urlencode", &format!("query={query}")]);
        let answer = attempt(curl.arg(format!("http://{}/api/v1/query", self.port.endpoint())), "").stdout;
        let parsed: Value = serde_json::from_str(&answer).unwrap_or_default();
        let series = parsed["data"]["result"].as_array().ok_or(answer)?;
        Ok(series.iter().filter_map(|it| it["value"][1].as_str()?.parse().ok()).collect())
    }

    /// Waits until `query` gives a number, and returns those that it gives.
    #[track_caller]
    pub fn wait_for(&self, query: &str) -> Vec<f64> {
        eventually(&format!("{query} has data"), || {
            let values = self.values(query)?;
            if values.iter().any(|value| value.is_finite()) { Ok(values) } else { Err(format!("{values:?}")) }
        })
    }
}
