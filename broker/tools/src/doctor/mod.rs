//! `kraftd doctor`: looks at a cluster from outside, and says what is wrong, why, and what to do next.
//!
//! It only reads, and uses nothing that Apache Kafka lacks. A check that cannot be made is a finding too.

mod addresses;
mod consumers;
mod disks;
mod finding;
mod followers;
mod leaders;
mod quorum;
mod streams;
mod tiering;
mod traffic;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use futures::future::{join, join5};
use kraftd_wire::NodeId;
use serde_json::json;

use finding::{Finding, Kind};

use crate::output::{Output, count};
use crate::progress;
use crate::remote::{Cluster, View};

/// A node that takes longer than this is itself the news.
const LONGEST_ANSWER: Duration = Duration::from_secs(5);
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Flags {
    /// How long followers, groups and tiering that are behind are watched, to tell slow from stuck. Set it above the longest
    /// time between a group's commits
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    watch: u32,
    /// From how full on a disk is reported
    #[arg(long, value_name = "PERCENT", default_value_t = 85, value_parser = clap::value_parser!(u8).range(0..=100))]
    disk_threshold: u8,
}

/// What the checks of partitions start from.
struct Examination<'a> {
    cluster: &'a Cluster,
    view: &'a View,
    /// The brokers that answer at their advertised addresses.
    reachable: Vec<NodeId>,
    watch: Duration,
}

/// A while in which something that is behind may move.
struct Watch {
    deadline: Instant,
}

impl Examination<'_> {
    fn begin_watch(&self) -> Watch {
        Watch { deadline: Instant::now() + self.watch }
    }
}

impl Watch {
    /// Waits for the next look, unless the time is up.
    async fn next_look(&self) -> bool {
        let Some(left) = self.deadline.checked_duration_since(Instant::now()) else { return false };
        progress::busy(format!("Watching whether what is behind moves, for up to {} s", left.as_secs() + 1));
        tokio::time::sleep(LOOK_INTERVAL).await;
        true
    }
}

impl Flags {
    pub async fn run(self, mut cluster: Cluster, output: Output) -> Result<ExitCode> {
        cluster.timeout = cluster.timeout.min(LONGEST_ANSWER);
        cluster.never_wait_for_contact();
        let mut findings = addresses::bootstrap_list(&mut cluster).await;
        let view = match cluster.brokers() {
            Ok(_) => cluster.view().await.map_err(|error| findings.push(addresses::no_broker(&error))).ok(),
            Err(_) => None,
        };
        let on_brokers = async { Some(self.examine(&cluster, view.as_ref()?).await) };
        let on_quorum = async {
            let can_ask = view.is_some() || cluster.controllers().is_some();
            if can_ask { Some(quorum::check(&cluster).await) } else { None }
        };
        let (of_brokers, of_quorum) = join(on_brokers, on_quorum).await;
        let (leader, of_quorum) = of_quorum.unwrap_or_default();
        findings.extend(of_quorum.into_iter().chain(of_brokers.into_iter().flatten()));
        findings.sort_by_key(|finding| finding.kind);
        progress::end();
        report(view.as_ref(), leader, &findings, output)?;
        Ok(if findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn examine(&self, cluster: &Cluster, view: &View) -> Vec<Finding> {
        let (reachable, mut findings) = addresses::advertised(cluster, view).await;
        let it = &Examination { cluster, view, reachable, watch: Duration::from_secs(self.watch.into()) };
        let disks = disks::check(it, self.disk_threshold);
        let others = join5(disks, followers::check(it), consumers::check(it), streams::check(it), traffic::check(it));
        let ((disks, mut followers, consumers, streams, traffic), tiering) = join(others, tiering::check(it)).await;
        let short_of_room = followers.iter_mut().filter(|it| disks.iter().any(|disk| it.is_explained_by(disk)));
        short_of_room.for_each(Finding::first_make_room);
        findings.extend(streams);
        findings.extend(traffic);
        findings.extend([disks, followers, consumers, tiering, leaders::check(view)].into_iter().flatten());
        findings
    }
}

fn report(view: Option<&View>, leader: Option<NodeId>, findings: &[Finding], output: Output) -> std::io::Result<()> {
    let mut seen = Vec::from_iter(view.into_iter().flat_map(|view| {
        let brokers = count(view.brokers.len(), "broker");
        let partitions = count(view.partitions().count(), "partition");
        [format!("Cluster {}: {brokers} running", view.cluster_id), count(view.topics.len(), "topic"), partitions]
    }));
    seen.extend(leader.map(|leader| format!("node {leader} leads the quorum")));
    let mut paragraphs = Vec::from_iter((!seen.is_empty()).then(|| seen.join(", ") + "."));
    paragraphs.extend(findings.iter().map(Finding::to_string));
    paragraphs.push(match findings.len() {
        0 if view.is_none() => "Nothing is wrong with the quorum. Give --bootstrap-server for the rest.".to_owned(),
        0 => "Nothing is wrong.".to_owned(),
        n => format!("{}. docs/troubleshooting.md has more on each.", count(n, "finding")),
    });
    let json = json!({
        "clusterId": view.map(|view| &view.cluster_id),
        "brokers": view.map(|view| Vec::from_iter(view.brokers.keys().map(|id| id.0))),
        "partitions": view.map(|view| view.partitions().count()),
        "quorumLeader": leader.map(|id| id.0),
        "findings": Vec::from_iter(findings.iter().map(Finding::json)),
    });
    output.either(paragraphs.join("\n\n"), &json)
}
