//! `kubectl kraftd restart`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::Eviction;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use crate::cluster::{Cluster, RESOURCE};
use crate::pod;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Flags {
    /// The KafkaCluster
    pub name: Option<String>,
    /// With --node: restart it even if that costs the quorum, or partitions their writes
    #[arg(long)]
    force: bool,
    /// Begin, and do not follow the progress
    #[arg(long)]
    no_wait: bool,
}

fn say(line: &str) {
    _ = writeln!(std::io::stdout(), "{line}");
}

impl Flags {
    pub fn run(&self, cluster: &Cluster, node: Option<i64>) -> Result<ExitCode> {
        ensure!(node.is_some() || !self.force, "--force needs --node.");
        ensure!(!cluster.spec.stopped, "{} is stopped. Set spec.stopped to false.", cluster.name());
        if let Some(why) = cluster.staleness().filter(|_| cluster.is_current()) {
            bail!("{why} Nothing was restarted.");
        }
        let old = node.map(|node| cluster.pod(node)).transpose()?;
        match &old {
            Some(pod) => self.restart_one(cluster, pod)?,
            None => {
                let patch = json!({"spec": {"restartedAt": jiff::Timestamp::now().to_string()}}).to_string();
                cluster.kubectl.run(&["patch", RESOURCE, cluster.name(), "--type=merge", "--patch", &patch], "")?;
                say(&format!("Rolling {}. The operator goes on if this command is ended.", cluster.name()));
            }
        }
        if !self.no_wait {
            follow(cluster, old.as_ref())?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// By eviction, which the cluster's disruption budget refuses unless the node can be spared.
    fn restart_one(&self, cluster: &Cluster, pod: &Pod) -> Result<()> {
        let name = pod::name(pod);
        if self.force {
            cluster.kubectl.run(&["annotate", "--overwrite", "pod", name, "kraftd.io/force-restart=true"], "")?;
        } else {
            let path = format!("/api/v1/namespaces/{}/pods/{name}/eviction", cluster.namespace());
            let metadata = ObjectMeta { name: Some(name.to_owned()), ..Default::default() };
            let eviction = serde_json::to_string(&Eviction { metadata, delete_options: None })?;
            let evicted = cluster.kubectl.run(&["create", "--raw", &path, "--filename=-"], &eviction);
            let advice = format!("If the cluster cannot spare it, see {}, or add --force", cluster.status_command());
            evicted.with_context(|| format!("{name} was not restarted. {advice}"))?;
        }
        say(&format!("Restarting {name}."));
        Ok(())
    }
}

/// Prints each step, until the cluster is ready or `old` has a ready successor.
fn follow(cluster: &Cluster, old: Option<&Pod>) -> Result<()> {
    let mut last = String::new();
    loop {
        std::thread::sleep(POLL_INTERVAL);
        let now = cluster.again()?;
        let (is_done, step) = match old {
            None => (now.is_current() && now.holds("Ready"), now.describe("Ready")),
            Some(old) => {
                let pod = now.pods()?.into_iter().find(|pod| pod.metadata.name == old.metadata.name);
                let is_done = pod.iter().any(|it| it.metadata.uid != old.metadata.uid && pod::is_ready(it));
                (is_done, format!("The pod is {}.", pod.as_ref().map_or("gone", pod::state)))
            }
        };
        if is_done {
            say("Done.");
            return Ok(());
        }
        if now.is_current() && now.holds("Stalled") {
            bail!("The operator needs a person. {}", now.describe("Stalled"));
        }
        if now.is_current() && step != last {
            say(&step);
            last = step;
        }
    }
}
