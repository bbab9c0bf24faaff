//! The machines of a run, and the processes that start and end on them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use kraftd_config::NodeConfig;
use kraftd_directories::Format;
use kraftd_log::{Disk, MemoryDisk};
use kraftd_node::{Lane, Node};
use kraftd_wire::{NodeId, Uuid};
use parking_lot::Mutex;

use crate::bucket::Bucket;
use crate::checks::{self, Event, Findings, History, Invariant, Logs, Quorum};
use crate::disk::{ReadTap, WatchedDisk};
use crate::executor::{Executor, Freeze, Seat, Thread};
use crate::host::{EPOCH_MS, SimulatedHost};
use crate::network::Network;
use crate::plan::{Plan, Sabotage};
use crate::shortage::Shortage;
use crate::sockets::listen;
use crate::volumes::Volumes;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A controlled shutdown gives up on its own well before this.
const STOP_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone)]
struct Process {
    host: Arc<SimulatedHost>,
    /// `None` until it has opened its storage.
    node: Option<Node>,
}

pub struct Machine {
    pub config: NodeConfig,
    pub disk: MemoryDisk,
    pub volumes: Arc<Volumes>,
    pub tap: Arc<ReadTap>,
    pub shortage: Arc<Shortage>,
    directory_id: Mutex<Uuid>,
    process: Mutex<Option<Process>>,
    has_bad_disk: AtomicBool,
}

impl Machine {
    /// That of its metadata directory.
    pub fn directory_id(&self) -> Uuid {
        *self.directory_id.lock()
    }

    fn format(&self, format: &Format, rng: &mut Rng) {
        let Self { config, disk, .. } = self;
        kraftd_directories::format(disk, config, format, rng, EPOCH_MS).expect("an empty disk can be formatted");
        *self.directory_id.lock() =
            kraftd_directories::inspect(disk, config, rng).expect("it has been formatted").metadata.id;
    }

    /// From a disk's first EIO until the restart that follows its repair. The node may stop over it meanwhile.
    pub fn set_bad_disk(&self, is_bad: bool) {
        self.has_bad_disk.store(is_bad, Relaxed);
    }

    pub fn has_bad_disk(&self) -> bool {
        self.has_bad_disk.load(Relaxed)
    }

    pub fn node(&self) -> Option<Node> {
        self.process.lock().as_ref()?.node.clone()
    }
}

/// Everything in one run.
pub struct Cluster {
    pub plan: Plan,
    format: Format,
    pub executor: Executor,
    pub network: Arc<Network>,
    pub bucket: Bucket,
    pub machines: BTreeMap<NodeId, Machine>,
    pub findings: Arc<Findings>,
    pub quorum: Mutex<Quorum>,
    pub logs: Mutex<Logs>,
    pub history: Mutex<History>,
    /// The faults have ended.
    pub is_recovering: AtomicBool,
}

impl Cluster {
    /// Formatted machines on which nothing runs yet.
    pub fn new(plan: Plan, executor: Executor) -> Arc<Self> {
        let mut rng = executor.rng();
        let release = plan.release.map(|name| name.parse().expect("the plan names a known release"));
        let format = Format { release, ..Format::new(Uuid::random(&mut rng).to_string()) };
        let findings = Findings::new(&executor);
        let machines = plan.nodes().into_iter().map(|id| {
            let config = plan.config(id);
            let disk = MemoryDisk::new(rng.u64(..));
            let shortage = Shortage::new(&executor, &findings);
            let machine = Machine {
                config,
                disk,
                shortage,
                volumes: Arc::default(),
                tap: Arc::default(),
                directory_id: Mutex::default(),
                process: Mutex::default(),
                has_bad_disk: false.into(),
            };
            machine.format(&format, &mut rng);
            (id, machine)
        });
        Arc::new(Self {
            machines: machines.collect(),
            network: Network::new(&executor),
            bucket: Bucket::new(&executor, {
                let findings = findings.clone();
                move || findings.reach(Event::StoreFault)
            }),
            findings,
            quorum: Mutex::default(),
            logs: Mutex::default(),
            history: Mutex::default(),
            is_recovering: false.into(),
            plan,
            format,
            executor,
        })
    }

    /// Runs a task that belongs to no node.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.executor.spawn(Seat::OUTSIDE, Box::pin(task));
    }

    /// Waits until `check` passes. If it does not within `limit`, gives its last complaint.
    pub async fn eventually(&self, limit: Duration, check: impl Fn() -> Result<(), String>) -> Result<(), String> {
        let deadline = self.executor.now() + limit;
        while check().is_err() && self.executor.now() < deadline {
            self.executor.sleep(POLL_INTERVAL).await;
        }
        check()
    }

    pub fn start(self: &Arc<Self>, id: NodeId) {
        let machine = &self.machines[&id];
        let lies = self.plan.sabotage == Some(Sabotage::LyingDisks);
        let disk = WatchedDisk::new(
            id,
            machine.disk.clone(),
            machine.volumes.clone(),
            machine.tap.clone(),
            self.executor.clone(),
            self.findings.clone(),
            lies,
        );
        let host = Arc::new(SimulatedHost::new(
            id,
            self.executor.clone(),
            self.network.clone(),
            self.bucket.clone(),
            disk,
            machine.shortage.clone(),
        ));
        *machine.process.lock() = Some(Process { host: host.clone(), node: None });
        let cluster = self.clone();
        let main = host.clone();
        host.spawn_on(Thread::Main, async move {
            match Node::open(main.clone(), cluster.machines[&id].config.clone()) {
                Ok(node) => cluster.launch(id, &main, node),
                Err(fatal) => cluster.report_exit(id, &fatal.0),
            }
        });
    }

    fn launch(self: &Arc<Self>, id: NodeId, host: &Arc<SimulatedHost>, node: Node) {
        *self.machines[&id].process.lock() = Some(Process { host: host.clone(), node: Some(node.clone()) });
        host.spawn_on(Thread::Observer, checks::watch_leader(self.clone(), node.clone()));
        host.spawn_on(Thread::Observer, checks::watch_metadata(self.clone(), node.clone()));
        for listener in &node.shared().config.controller_listeners {
            listen(self, host, &node, listener, Lane::Control);
        }
        if self.plan.brokers.contains(&id) {
            let cluster = self.clone();
            let main = host.clone();
            let node = node.clone();
            host.spawn_on(Thread::Main, async move {
                node.broker_may_listen().await;
                for listener in &node.shared().config.broker_listeners {
                    listen(&cluster, &main, &node, listener, Lane::Data);
                }
            });
        }
        let cluster = self.clone();
        host.spawn_on(Thread::Lane(Lane::Control), async move {
            match node.run().await {
                Ok(()) => cluster.spawn(cluster.clone().exit(id)),
                Err(fatal) => cluster.report_exit(id, &fatal.0),
            }
        });
    }

    async fn exit(self: Arc<Self>, id: NodeId) {
        self.kill(id);
    }

    fn report_exit(self: &Arc<Self>, id: NodeId, reason: &str) {
        if self.machines[&id].has_bad_disk() && reason.contains("Input/output error") {
            self.spawn(self.clone().exit(id));
        } else if !self.machines[&id].disk.has_stopped() {
            self.findings.violate(Invariant::NoNodeFails, format!("node {id} stopped: {reason}"));
        }
    }

    pub fn is_running(&self, id: NodeId) -> bool {
        self.machines[&id].process.lock().is_some()
    }

    /// Asks the node to stop, and waits until it has.
    pub async fn stop_cleanly(&self, id: NodeId) {
        let Some(node) = self.machines[&id].node() else { return };
        node.stop();
        drop(node);
        let has_exited = || if self.is_running(id) { Err(format!("node {id} still runs")) } else { Ok(()) };
        if let Err(detail) = self.eventually(STOP_LIMIT, has_exited).await {
            self.findings.violate(Invariant::CleanStopEnds, detail);
        }
    }

    /// Ends the process at once. What it wrote stays in the page cache.
    pub fn kill(&self, id: NodeId) {
        let machine = &self.machines[&id];
        let process = machine.process.lock().take();
        if let Some(process) = process {
            process.host.end();
        }
        machine.disk.kill();
        self.executor.thaw(id, Freeze::Process);
        self.logs.lock().recheck(id);
    }

    /// Gives a stopped node a new disk.
    pub fn wipe(&self, id: NodeId) {
        let Machine { config, disk, .. } = &self.machines[&id];
        config.directories().into_iter().for_each(|dir| disk.remove_dir_all(dir).expect("the directory exists"));
        self.machines[&id].format(&self.format, &mut self.executor.rng());
    }

    /// Drops every task, since they hold the cluster that holds them.
    pub fn dismantle(&self) {
        self.machines.keys().for_each(|id| self.kill(*id));
        self.executor.cancel(|_| true);
    }
}
