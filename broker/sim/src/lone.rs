//! One node that starts on given files and is sent given bytes, for fuzzing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::oneshot;
use kraftd_log::Disk;
use kraftd_wire::NodeId;

use crate::checks::Invariant;
use crate::cluster::Cluster;
use crate::executor::Executor;
use crate::network::endpoint;
use crate::plan::{BROKER_PORT, CLIENT_MACHINES, CONTROLLER_PORT, Plan};

const NODE: NodeId = NodeId(1);
const DIRECTORY: &str = "/data/0";
/// Longer than a session, which a node may have to wait out.
const START_LIMIT: Duration = Duration::from_secs(5);
const ANSWER_LIMIT: Duration = Duration::from_millis(300);
/// For timers that the requests have set.
const AFTERMATH: Duration = Duration::from_secs(2);

/// Where requests are sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    Broker,
    Controller,
}

/// How a lone node can end badly.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mishap {
    /// It panicked, or spun without end.
    Crashed(String),
    /// It stopped, and gave this reason.
    Stopped(String),
    /// It never served, or ceased to, and gave no reason.
    Mute(String),
}

/// Starts node 1 on `files`, sends it the frames one by one, and then kills it and starts it again.
pub fn endure(files: &BTreeMap<PathBuf, Vec<u8>>, listener: Listener, frames: Vec<Bytes>) -> Result<(), Mishap> {
    let executor = Executor::new(0);
    let cluster = Cluster::new(plan(), executor.clone());
    let disk = &cluster.machines[&NODE].disk;
    disk.remove_dir_all(Path::new(DIRECTORY)).expect("it has been formatted");
    for (name, contents) in files {
        let path = Path::new(DIRECTORY).join(name);
        let written = disk.create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| disk.replace(&path, contents));
        written.expect("a disk in memory takes any file");
    }

    let (done, mut outcome) = oneshot::channel();
    let directed = cluster.clone();
    cluster.spawn(async move { drop(done.send(direct(&directed, listener, frames).await)) });
    let result = loop {
        if let Err(stuck) = executor.step() {
            break Err(Mishap::Crashed(format!("{}: {stuck:?}", executor.current())));
        }
        if let Some(stop) = cluster.findings.violation().filter(|it| it.invariant == Invariant::NoNodeFails) {
            break Err(Mishap::Stopped(stop.detail));
        }
        if let Ok(Some(result)) = outcome.try_recv() {
            break result.map_err(Mishap::Mute);
        }
    };
    cluster.dismantle();
    result
}

fn plan() -> Plan {
    let settings = [
        ("log.dirs", DIRECTORY),
        ("log.cleaner.backoff.ms", "1000"),
        ("log.cleaner.dedupe.buffer.size", "100000"),
        ("log.retention.check.interval.ms", "1000"),
        ("group.initial.rebalance.delay.ms", "0"),
    ];
    let settings = settings.into_iter().map(|(key, value)| (key, value.to_owned())).collect();
    let (brokers, controllers) = (vec![NODE], vec![NODE]);
    Plan { brokers, controllers, settings, release: None, synced_writes: false, short_timeouts: true, ..Plan::new(0) }
}

async fn direct(cluster: &Arc<Cluster>, listener: Listener, frames: Vec<Bytes>) -> Result<(), String> {
    start(cluster).await?;
    let address = endpoint(NODE, if listener == Listener::Broker { BROKER_PORT } else { CONTROLLER_PORT });
    for frame in frames {
        let connecting = cluster.network.clone().connect(CLIENT_MACHINES[0], address.clone());
        let mut socket = connecting.await.map_err(|error| error.to_string())?;
        socket.send(frame);
        cluster.executor.within(ANSWER_LIMIT, socket.receive()).await;
    }
    cluster.executor.sleep(AFTERMATH).await;
    if !cluster.is_running(NODE) {
        return Err("it exited as if it had been asked to".to_owned());
    }
    // What a request has stored must not keep the node from starting.
    cluster.kill(NODE);
    start(cluster).await
}

async fn start(cluster: &Arc<Cluster>) -> Result<(), String> {
    cluster.start(NODE);
    let is_ready = || Ok(cluster.machines[&NODE].node().ok_or("it has not opened its storage")?.readiness()?);
    cluster.eventually(START_LIMIT, is_ready).await
}
