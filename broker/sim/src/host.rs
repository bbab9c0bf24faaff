//! The [`Host`] of one process of one node.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use kraftd_log::Disk;
use kraftd_node::{Host, Lane, Link, Pool};
use kraftd_remote::store::{Location, Store};
use kraftd_wire::{Endpoint, Instant, NodeId, Now};
use parking_lot::Mutex;

use crate::bucket::Bucket;
use crate::disk::WatchedDisk;
use crate::executor::{Executor, Seat, Thread};
use crate::network::Network;
use crate::shortage::{Short, Shortage};

/// The wall clock when a simulation begins.
pub const EPOCH_MS: i64 = 1_800_000_000_000;
/// Few enough that segments are closed and opened again.
const MAX_OPEN_FILES: usize = 24;
const THREADS_FOR_EACH_DIRECTORY: usize = 4;

type Job = Box<dyn FnOnce() + Send>;

pub struct SimulatedHost {
    node: NodeId,
    executor: Executor,
    network: Arc<Network>,
    bucket: Bucket,
    pub disk: WatchedDisk,
    pub shortage: Arc<Shortage>,
    /// A process's monotonic clock starts at zero.
    started: Duration,
    clock_skew_ms: i64,
    jobs: Arc<Mutex<BTreeMap<Pool, VecDeque<Job>>>>,
    ended: AtomicBool,
}

impl SimulatedHost {
    pub fn new(
        node: NodeId,
        executor: Executor,
        network: Arc<Network>,
        bucket: Bucket,
        disk: WatchedDisk,
        shortage: Arc<Shortage>,
    ) -> Self {
        let (started, clock_skew_ms) = (executor.elapsed(), executor.rng().i64(-2000..2000));
        Self {
            node,
            executor,
            network,
            bucket,
            disk,
            shortage,
            started,
            clock_skew_ms,
            jobs: Arc::default(),
            ended: AtomicBool::new(false),
        }
    }

    /// Runs `task` for as long as the process lives.
    pub fn spawn_on(&self, thread: Thread, task: impl Future<Output = ()> + Send + 'static) {
        if !self.ended.load(Ordering::Relaxed) {
            self.executor.spawn(Seat { node: self.node, thread }, Box::pin(task));
        }
    }

    /// Ends the process where it stands.
    pub fn end(&self) {
        self.ended.store(true, Ordering::Relaxed);
        self.disk.revoke();
        self.network.close_ports(self.node);
        self.executor.cancel(|seat| seat.node == self.node);
        let jobs = std::mem::take(&mut *self.jobs.lock());
        drop(jobs);
    }
}

impl Host for SimulatedHost {
    fn now(&self) -> Now {
        let elapsed = self.executor.elapsed();
        let unix_ms = EPOCH_MS + self.clock_skew_ms + elapsed.as_millis() as i64;
        Now { instant: Instant::ZERO + (elapsed - self.started), unix_ms }
    }

    fn seed(&self) -> u64 {
        self.executor.rng().u64(..)
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        Box::pin(self.executor.sleep_until(deadline + self.started))
    }

    fn spawn(&self, lane: Lane, task: BoxFuture<'static, ()>) {
        self.spawn_on(Thread::Lane(lane), task);
    }

    fn spawn_for_store(&self, task: BoxFuture<'static, ()>) {
        self.spawn_on(Thread::Main, task);
    }

    fn open_store(&self, _: &Location) -> Result<Arc<dyn Store>, String> {
        Ok(Arc::new(self.bucket.clone()))
    }

    /// Nothing copies a simulated disk.
    fn identity_of(&self, _: &Path) -> Option<String> {
        None
    }

    fn connect(&self, _: Option<&str>, endpoint: &Endpoint) -> BoxFuture<'static, io::Result<Box<dyn Link>>> {
        if let Err(error) = self.shortage.descriptor() {
            return Box::pin(async { Err(error) });
        }
        let connecting = self.network.clone().connect(self.node, endpoint.clone());
        let linking = async { Ok(Box::new(connecting.await?) as Box<dyn Link>) };
        Box::pin(self.network.balancers.clone().pass(endpoint.clone(), linking))
    }

    /// The simulated world has no identity provider.
    fn fetch(&self, _: &str, _: Option<&kraftd_config::BrokerConfig>) -> BoxFuture<'static, io::Result<bytes::Bytes>> {
        Box::pin(async { Err(io::ErrorKind::HostUnreachable.into()) })
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(Short { inner: self.disk.clone(), shortage: self.shortage.clone() })
    }

    fn max_open_files(&self) -> usize {
        MAX_OPEN_FILES
    }

    fn run_blocking(&self, pool: Pool, job: Job) {
        if self.ended.load(Ordering::Relaxed) {
            return;
        }
        self.jobs.lock().entry(pool).or_default().push_back(job);
        let (jobs, mut rng) = (self.jobs.clone(), self.executor.rng());
        let micros = if rng.u8(..64) == 0 { rng.u64(..300_000) } else { rng.u64(20..3000) };
        let wait = self.executor.sleep(Duration::from_micros(micros));
        // A pool of one thread keeps its order; in one of several, jobs overtake each other.
        let threads = if let Pool::Directory(_) = pool { THREADS_FOR_EACH_DIRECTORY } else { 1 };
        self.spawn_on(Thread::Pool(pool), async move {
            wait.await;
            let pick = |queue: &mut VecDeque<Job>| queue.remove(rng.u32(..queue.len().min(threads) as u32) as usize);
            let job = jobs.lock().get_mut(&pool).and_then(pick);
            job.expect("every job has a task")();
        });
    }
}
