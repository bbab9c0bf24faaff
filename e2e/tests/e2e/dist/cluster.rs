//! Installing the operator, on a Kubernetes that has nothing but the released image.

use std::process::Command;
use std::thread;

use kraftd_e2e::kubernetes::{KafkaCluster, configured, kubectl, registry, text};
use kraftd_e2e::{attempt, run};
use serde_json::json;
use tempfile::TempDir;

use super::{VERSION, download};
use crate::manual::path_with;

const DEFINITIONS: &str = "kafkaclusters.kraftd.io kafkapreviews.kraftd.io kafkatopics.kraftd.io kafkausers.kraftd.io";

/// An operator in the namespace `kraftd`. It is removed with its definitions, so that the next test starts from nothing.
struct Installation {
    release: TempDir,
    removal: String,
}

impl Installation {
    fn by(command: &str, removal: &str) -> Self {
        let found = run(&mut kubectl(&format!("get crd {DEFINITIONS} --ignore-not-found -o name")));
        assert_eq!(found, "", "this Kubernetes must have no kraftd");
        let installation = Self { release: download(), removal: removal.to_owned() };
        run(&mut installation.shell(command));
        run(&mut kubectl("rollout status -n kraftd deployment/kraftd-operator"));
        installation
    }

    /// A command in the release's folder, where kubectl finds the released plugin.
    fn shell(&self, line: &str) -> Command {
        let mut shell = configured("sh");
        shell.args(["-ec", line]).current_dir(&self.release).env("PATH", path_with(self.release.path()));
        shell
    }

    fn assert_a_cluster_takes_a_record(&self) {
        let cluster = KafkaCluster::start(&json!({"replicas": 3, "controllers": {"combined": true}}));
        assert_eq!(text(&cluster.status(), "/effective/image"), format!("{}/kraftd:{VERSION}", registry()));
        let flags = format!("--topic greetings --namespace {}", cluster.name);
        run(&mut self.shell(&format!("echo hello | kubectl kraftd produce {flags}")));
        let read = run(&mut self.shell(&format!("kubectl kraftd consume --from-beginning --exit-at-end {flags}")));
        assert_eq!(read, "hello\n");
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        let outcome = attempt(&mut self.shell(&self.removal), "");
        assert!(thread::panicking() || outcome.status.success(), "{outcome:?}");
    }
}

#[test]
fn the_packaged_chart_needs_no_values() {
    let command = format!("helm install kraftd ./kraftd-operator-{VERSION}.tgz -n kraftd --create-namespace");
    let removal =
        format!("helm uninstall kraftd -n kraftd; kubectl delete crd {DEFINITIONS}; kubectl delete ns kraftd");
    Installation::by(&command, &removal).assert_a_cluster_takes_a_record();
}

#[test]
fn install_yaml_needs_only_kubectl() {
    let installation = Installation::by("kubectl apply -f install.yaml", "kubectl delete -f install.yaml");
    installation.assert_a_cluster_takes_a_record();
}
