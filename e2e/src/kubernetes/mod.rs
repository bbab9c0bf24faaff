//! Real Kubernetes, as a user meets it: through kubectl. `e2e/kubernetes/test` provides it, with the operator installed.

mod backup;
mod ballast;
mod bucket;
pub mod chaos;
mod clients;
mod faults;
mod kafka_cluster;
mod reach;
mod volume;

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use serde_json::{Value, json};

pub use backup::{Backup, PutBack, Restore};
pub use bucket::Bucket;
pub use clients::{Clients, restricted};
pub use faults::Machine;
pub use kafka_cluster::KafkaCluster;
pub use reach::Prober;

use crate::{Observation, Outcome, Scratch, attempt, run, within};

/// The Helm release that `e2e/kubernetes/test` installs, and its namespace.
pub const RELEASE: &str = "kraftd-test";
pub const OPERATOR_NAMESPACE: &str = "kraftd-test-operator";

/// Bounds a wait for several pods in a row.
const SLOW: Duration = Duration::from_secs(300);

/// As [`crate::eventually`], for longer, and with pauses: each look starts kubectl, which would keep a core busy.
#[track_caller]
pub fn in_time<O: Observation>(what: &str, mut look: impl FnMut() -> O) -> O::Value {
    let mut pause = Duration::ZERO;
    within(SLOW, what, || {
        thread::sleep(std::mem::replace(&mut pause, Duration::from_millis(500)));
        look()
    })
}

/// A program whose kubectl and helm reach the tests' Kubernetes.
pub fn configured(program: &str) -> Command {
    let config = env::var_os("KRAFTD_KUBECONFIG").expect("these tests run under e2e/kubernetes/test; see the Makefile");
    let mut command = Command::new(program);
    command.env("KUBECONFIG", config);
    command
}

/// kubectl, with the words of `line` as its first arguments.
pub fn kubectl(line: &str) -> Command {
    let mut command = configured("kubectl");
    command.args(line.split_whitespace());
    command
}

/// Upgrades or installs the operator's release with these values, and no others but the image.
pub fn install_operator(values: &str) {
    let chart = crate::e2e_dir().with_file_name("charts").join("kraftd-operator");
    let image = format!("image.repository={}/kraftd", registry());
    run(helm("upgrade").arg(chart).args(["--install", "--wait", "--reset-values", "--set", &image, "--set", values]));
}

/// `helm VERB`, for the operator's release.
pub fn helm(verb: &str) -> Command {
    let mut command = configured("helm");
    command.args(["--namespace", OPERATOR_NAMESPACE, verb, RELEASE]);
    command
}

/// The pod of the operator that holds the lease, once there is one.
pub fn active_operator() -> Value {
    in_time("an operator holds the lease", || {
        let get = |what: &str| parse(&run(&mut kubectl(&format!("get {what} -n {OPERATOR_NAMESPACE} -o json"))));
        let holder = get("leases")["items"][0]["spec"]["holderIdentity"].take();
        items(get("pods")).into_iter().find(|pod| pod["metadata"]["name"] == holder)
    })
}

/// For cleaning up after a panic, when [`attempt`] would print and keep files of its own.
fn output(command: &mut Command) -> String {
    let both = command.output().map(|output| [output.stdout, output.stderr].concat());
    String::from_utf8_lossy(&both.unwrap_or_default()).into_owned()
}

/// The stand-in for apache/kafka that `make e2e` loads.
pub fn apache_kafka_image() -> String {
    format!("{}/kraftd-apache-kafka:dev", registry())
}

/// Where the nodes of Kubernetes find the images that were loaded.
pub fn registry() -> String {
    env::var("IMAGE_REGISTRY").unwrap_or_else(|_| "localhost".to_owned())
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn items(mut list: Value) -> Vec<Value> {
    list["items"].as_array_mut().map(std::mem::take).unwrap_or_default()
}

/// The string at a JSON pointer; empty if there is none.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// A test's own namespace. It is deleted when dropped; after a failure, its state and logs are printed first.
#[derive(Debug)]
pub struct Namespace {
    pub name: String,
}

impl Namespace {
    /// One that admits only pods of the `restricted` Pod Security level.
    pub fn create() -> Self {
        Self::at_level("restricted")
    }

    fn at_level(level: &str) -> Self {
        let namespace = Self { name: format!("kraftd-test-{:06x}", crate::rng().u32(..1 << 24)) };
        let labels = json!({"kraftd.io/made-by": RELEASE, "pod-security.kubernetes.io/enforce": level});
        namespace.apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace.name, "labels": labels}}),
        );
        namespace.kubectl("wait --for create serviceaccount/default");
        namespace
    }

    pub fn command(&self, line: &str) -> Command {
        kubectl(&format!("--namespace {} {line}", self.name))
    }

    /// Runs kubectl, which must succeed.
    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        run(&mut self.command(line))
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        parse(&self.kubectl(&format!("get {what} -o json")))
    }

    #[track_caller]
    pub fn list(&self, what: &str) -> Vec<Value> {
        items(self.get(what))
    }

    pub fn try_apply(&self, manifest: &Value) -> Outcome {
        attempt(&mut self.command("apply -f -"), &manifest.to_string())
    }

    #[track_caller]
    pub fn apply(&self, manifest: &Value) {
        let outcome = self.try_apply(manifest);
        assert!(outcome.status.success(), "{}", outcome.stderr);
    }

    /// Starts an idle pod of the clients' image. `spec` and `container` hold further fields.
    fn start_tools(&self, name: &str, mut spec: Value, mut container: Value) {
        container["name"] = json!(name);
        container["image"] = json!(format!("{}/kraftd-clients:dev", registry()));
        spec["containers"] = json!([container]);
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
        self.kubectl(&format!("wait pod/{name} --for condition=Ready --timeout 2m"));
    }

    fn save_evidence(&self) {
        let scratch = Scratch::create();
        let save = |name: &str, mut command: Command| {
            let output = output(&mut command);
            scratch.write(&format!("{name}.log"), &output);
        };
        let conditions = "{range .items[*].status.conditions[*]}{.type}={.status} {.reason}: {.message}{'\\n'}{end}";
        let mut status = self.command("get kfc -o");
        status.arg(format!("jsonpath={conditions}"));
        save("conditions", status);
        save("objects", self.command("get pods,pvc,pdb -o wide"));
        save("events", self.command("events --types Warning"));
        save("operator", kubectl(&format!("logs -n {OPERATOR_NAMESPACE} -l app.kubernetes.io/name --tail 60")));
        for pod in output(&mut self.command("get pods -l kraftd.io/cluster -o name")).lines() {
            save(
                pod.trim_start_matches("pod/"),
                self.command(&format!("logs {pod} --all-containers --request-timeout 5s")),
            );
        }
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if thread::panicking() {
            self.save_evidence();
        }
        output(&mut kubectl(&format!("delete namespace {} --wait=false", self.name)));
    }
}
