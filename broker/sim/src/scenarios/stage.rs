//! What a script can do to the machines, and see of them. Its requests are in `requests`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kraftd_log::{Disk, Log};
use kraftd_metadata::Image;
use kraftd_wire::NodeId;
use parking_lot::Mutex;

use crate::checks::{self, Event};
use crate::cluster::Cluster;
use crate::disk::METADATA_PARTITION;
use crate::network::{Effect, Impairment};
use crate::run::RECOVERY_LIMIT;
use crate::volumes::Filler;
use crate::workload::Workload;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A cluster in a script's hands. Where a topic is named, its first partition is meant.
#[derive(Clone)]
pub struct Stage {
    pub cluster: Arc<Cluster>,
    workload: Arc<Mutex<Option<Arc<Workload>>>>,
    /// How many records the script has made.
    pub(super) records: Arc<Mutex<u32>>,
}

impl Stage {
    pub fn new(cluster: &Arc<Cluster>) -> Self {
        Self { cluster: cluster.clone(), workload: Arc::default(), records: Arc::default() }
    }

    /// Starts the plan's clients, unless they run already.
    pub async fn start_clients(&self) -> Arc<Workload> {
        let running = self.workload.lock().clone();
        let workload = match running {
            Some(workload) => workload,
            None => Workload::start(&self.cluster).await,
        };
        self.workload.lock().insert(workload).clone()
    }

    pub async fn sleep(&self, duration: Duration) {
        self.cluster.executor.sleep(duration).await;
    }

    pub fn elapsed(&self) -> Duration {
        self.cluster.executor.elapsed()
    }

    /// Fails the scenario unless `holds` comes true.
    pub async fn until(&self, what: &str, holds: impl Fn() -> bool) {
        let deadline = self.elapsed() + RECOVERY_LIMIT;
        while !holds() {
            assert!(self.elapsed() < deadline, "waited in vain until {what}");
            self.sleep(POLL_INTERVAL).await;
        }
    }

    pub async fn until_in_sync(&self, broker: NodeId) {
        self.until("the broker is in sync", || checks::is_in_sync(&self.cluster, broker).is_ok()).await;
    }

    pub fn count(&self, event: Event) -> u64 {
        self.cluster.findings.reached().count(event)
    }

    pub fn start(&self, node: NodeId) {
        self.cluster.start(node);
    }

    pub fn kill(&self, node: NodeId) {
        self.cluster.kill(node);
    }

    /// Kills the node, and drops or tears what it has not synced.
    pub fn lose_power(&self, node: NodeId) {
        self.kill(node);
        self.cluster.machines[&node].disk.crash();
        self.cluster.logs.lock().forget_tails(node);
    }

    /// Holds all traffic between `node` and `others`, until [`Stage::heal`]. Clients still reach both sides.
    pub fn cut(&self, node: NodeId, others: &[NodeId]) {
        self.cluster.network.impose(Impairment { sides: [vec![node], others.to_vec()], effect: Effect::Cut });
    }

    pub fn heal(&self) {
        self.cluster.network.heal();
    }

    /// Has another program fill the node's volume at `root`, until [`Stage::make_room`].
    pub fn fill(&self, node: NodeId, root: &'static str, filler: Filler) {
        let machine = &self.cluster.machines[&node];
        machine.volumes.fill(&machine.disk, root, filler);
    }

    pub fn make_room(&self) {
        self.cluster.machines.values().for_each(|machine| machine.volumes.make_room());
    }

    /// Heals the network, and starts every node that is down.
    pub fn clear(&self) {
        self.heal();
        self.cluster.machines.keys().filter(|id| !self.cluster.is_running(**id)).for_each(|id| self.start(*id));
    }

    /// The newest metadata that any node has.
    pub fn image(&self) -> Image {
        self.cluster.quorum.lock().image()
    }

    /// The partition, as the controller has it.
    pub fn state(&self, topic: &str) -> kraftd_metadata::Partition {
        self.image().topic(topic).and_then(|it| it.partition(0)).expect("the topic exists").clone()
    }

    /// The latest leader of the quorum.
    pub fn quorum_leader(&self) -> NodeId {
        self.cluster.quorum.lock().leaders()[0]
    }

    /// `None` unless the broker runs and has opened it.
    pub fn replica(&self, broker: NodeId, topic: &str) -> Option<Arc<kraftd_node::Partition>> {
        self.cluster.machines[&broker].node()?.broker()?.replicas.get(topic, 0)
    }

    /// A look at a replica that must be open.
    pub fn log<T>(&self, broker: NodeId, topic: &str, look: impl FnOnce(&Log) -> T) -> T {
        self.replica(broker, topic).and_then(|replica| replica.inspect(look)).expect("the replica is open")
    }

    /// The files of the node's metadata log whose names end so, in the order of their offsets.
    pub fn metadata_files(&self, node: NodeId, ending: &str) -> Vec<PathBuf> {
        let machine = &self.cluster.machines[&node];
        let dir = machine.config.metadata_log_dir.join(METADATA_PARTITION);
        let files = machine.disk.list(&dir).unwrap().into_iter().filter(|file| file.name.ends_with(ending));
        files.map(|file| dir.join(file.name)).collect()
    }
}
