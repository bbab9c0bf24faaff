//! The real world as a node sees it: clocks, threads, sockets and the disk.

mod disk;
mod documents;
mod limits;
mod link;
pub mod memory;
pub mod spare;
mod store_threads;
mod threads;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
pub use disk::{MAX_SLICES, RealDisk};
use futures::future::BoxFuture;
use kraftd_config::{BrokerConfig, Listener};
use kraftd_log::Disk;
use kraftd_node::{Host, Lane, Link, Pool};
use kraftd_remote::store::{Location, Store};
use kraftd_wire::{Endpoint, Instant, Now};
pub use limits::Limits;
use link::TcpLink;
use store_threads::StoreThreads;
pub use threads::Threads;
use tokio::runtime::Handle;

use crate::tls::Tls;

const THREADS_PER_DIRECTORY: usize = 4;

/// A host with a runtime for each lane. A timer or a socket belongs to the runtime that first polls it.
pub struct RealHost {
    started: std::time::Instant,
    control: Handle,
    data: Handle,
    directories: Vec<Threads>,
    background: Threads,
    metadata: Threads,
    unpacking: Threads,
    /// Only a broker that opens a store has them.
    for_store: OnceLock<StoreThreads>,
    limits: Limits,
    tls: Arc<Tls>,
}

impl RealHost {
    pub fn new(control: Handle, data: Handle, directories: usize, limits: Limits, tls: Arc<Tls>) -> io::Result<Self> {
        let directory = |index| Threads::start(&format!("directory-{index}"), THREADS_PER_DIRECTORY);
        Ok(Self {
            started: std::time::Instant::now(),
            control,
            data,
            directories: (0..directories).map(directory).collect::<io::Result<_>>()?,
            background: Threads::start("background", 1)?,
            metadata: Threads::start("snapshots", 1)?,
            unpacking: Threads::start("unpacking", limits.cpus.div_ceil(2))?,
            for_store: OnceLock::new(),
            limits,
            tls,
        })
    }
}

impl Host for RealHost {
    fn now(&self) -> Now {
        Now { instant: Instant::ZERO + self.started.elapsed(), unix_ms: unix_ms() }
    }

    fn log_levels(&self) -> std::collections::BTreeMap<String, &'static str> {
        crate::logging::levels()
    }

    fn set_log_level(&self, logger: &str, level: Option<&'static str>) {
        crate::logging::set_level(logger, level);
    }

    fn check_certificates(&self, before: &BrokerConfig, after: &BrokerConfig) -> Result<(), String> {
        self.tls.check_change(before, after).map_err(|error| format!("{error:#}"))
    }

    fn load_certificates(&self, listeners: &[Listener], settings: &dyn Fn() -> BrokerConfig) {
        self.tls.refresh(listeners, settings);
    }

    fn seed(&self) -> u64 {
        seed()
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        match self.started.checked_add(deadline - Instant::ZERO).filter(|_| deadline != Instant::NEVER) {
            Some(deadline) => Box::pin(async move { tokio::time::sleep_until(deadline.into()).await }),
            None => Box::pin(std::future::pending()),
        }
    }

    fn spawn(&self, lane: Lane, task: BoxFuture<'static, ()>) {
        match lane {
            Lane::Control => self.control.spawn(task),
            Lane::Data => self.data.spawn(task),
        };
    }

    fn spawn_for_store(&self, task: BoxFuture<'static, ()>) {
        self.for_store.get().map_or(&self.data, |threads| threads.handle()).spawn(task);
    }

    fn open_store(&self, location: &Location) -> Result<Arc<dyn Store>, String> {
        let threads =
            StoreThreads::start(self.limits.cpus).map_err(|error| format!("cannot start threads: {error}"))?;
        self.for_store.get_or_init(|| threads);
        kraftd_store::open(location).map_err(|error| error.to_string())
    }

    fn identity_of(&self, directory: &Path) -> Option<String> {
        let metadata = directory.metadata().ok()?;
        let created = metadata.created().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        Some(format!("{}@{}", metadata.ino(), created.unwrap_or_default().as_nanos()))
    }

    fn connect(&self, listener: Option<&str>, endpoint: &Endpoint) -> BoxFuture<'static, io::Result<Box<dyn Link>>> {
        let connecting = TcpLink::connect(endpoint.clone(), listener.and_then(|listener| self.tls.of(listener)));
        Box::pin(async { Ok(Box::new(connecting.await?) as Box<dyn Link>) })
    }

    fn fetch(&self, url: &str, trust: Option<&BrokerConfig>) -> BoxFuture<'static, io::Result<Bytes>> {
        Box::pin(documents::fetch(url.to_owned(), trust.cloned()))
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(RealDisk)
    }

    fn max_open_files(&self) -> usize {
        self.limits.open_files()
    }

    fn memory_limit(&self) -> Option<usize> {
        self.limits.memory_bytes
    }

    fn run_blocking(&self, pool: Pool, job: Box<dyn FnOnce() + Send>) {
        match pool {
            Pool::Directory(index) => self.directories[index].run(job),
            Pool::Background => self.background.run(job),
            Pool::Metadata => self.metadata.run(job),
            Pool::Unpacking => self.unpacking.run(job),
        }
    }
}

/// The wall clock. One that is set before 1970 reads as 1970.
pub fn unix_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis().try_into().unwrap_or(i64::MAX))
}

/// New random bits from the kernel. The keys of encrypted segments are made of them.
pub fn seed() -> u64 {
    let bits = ring::rand::generate(&ring::rand::SystemRandom::new()).expect("the kernel has random bytes");
    u64::from_ne_bytes(bits.expose())
}
