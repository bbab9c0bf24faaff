//! Everything that a node needs from the world. The binary provides the real one, and the simulator its own.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use kraftd_config::{BrokerConfig, Listener};
use kraftd_log::Disk;
use kraftd_remote::store::{Location, Store};
use kraftd_wire::{Endpoint, Instant, Now};

/// The levels that a logger can have, by Kafka's names.
pub const LOG_LEVELS: [&str; 6] = ["FATAL", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"];
/// The logger whose level holds for those that have none.
pub const ROOT_LOGGER: &str = "root";

/// Where a task runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// One thread for raft, the controller and heartbeats. It never touches a partition or its files, so a stalled
    /// data disk cannot cost an election or a session.
    Control,
    /// The workers that own the clients' connections, the fetchers and the partitions.
    Data,
}

/// The threads on which a job may block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pool {
    /// A few for each entry of `log.dirs`, by its position there.
    Directory(usize),
    /// One for compaction and other long work, so that it delays no flush and no read.
    Background,
    /// One for writing metadata snapshots, and for reading certificates.
    Metadata,
    /// One for every two CPUs, for produced batches that unpack to far more than was sent.
    Unpacking,
}

/// A node's clock, tasks, sockets and disk. Timers and connections belong to the lane that asked for them.
pub trait Host: Send + Sync + 'static {
    fn now(&self) -> Now;

    /// A new seed for a random generator or a nonce. On a real host, it cannot be predicted.
    fn seed(&self) -> u64;

    /// Ends at `deadline`, which may be past, or [`Instant::NEVER`].
    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()>;

    /// Runs `task` until it ends or the node has stopped.
    fn spawn(&self, lane: Lane, task: BoxFuture<'static, ()>);

    /// Runs `task` on threads that tiered storage has for itself, and that give way to the lanes.
    fn spawn_for_store(&self, task: BoxFuture<'static, ()>);

    /// Asks nothing of the store yet. An error says what is wrong with the location.
    fn open_store(&self, location: &Location) -> Result<Arc<dyn Store>, String>;

    /// Something that a directory keeps for life, and that a copy of its files does not have. It blocks.
    fn identity_of(&self, directory: &Path) -> Option<String>;

    /// Resolves the name anew and connects. A port that refuses gives [`io::ErrorKind::ConnectionRefused`].
    ///
    /// With the name of a `listener`, it uses TLS if that listener does. Without, it only makes the TCP connection.
    fn connect(&self, listener: Option<&str>, endpoint: &Endpoint) -> BoxFuture<'static, io::Result<Box<dyn Link>>>;

    /// What is at a `file:`, `https:` or `http:` URL, within a limit of time and of size. `trust` has the `ssl.*` settings
    /// for it, if there are any.
    fn fetch(&self, url: &str, trust: Option<&BrokerConfig>) -> BoxFuture<'static, io::Result<Bytes>>;

    /// Use it through a [`kraftd_log::PatientDisk`], or a shortage will look like a fault.
    fn disk(&self) -> Arc<dyn Disk>;

    /// How many files the logs may hold open.
    fn max_open_files(&self) -> usize;

    /// The bytes that the node may use, if a container limits them.
    fn memory_limit(&self) -> Option<usize> {
        None
    }

    /// Queues `job` and returns at once.
    fn run_blocking(&self, pool: Pool, job: Box<dyn FnOnce() + Send>);

    /// Whether the listeners' certificates could be loaded with `after`, where it differs from `before`. It blocks.
    fn check_certificates(&self, _before: &BrokerConfig, _after: &BrokerConfig) -> Result<(), String> {
        Ok(())
    }

    /// Loads the certificates that `settings` names, for listeners that are about to open. It blocks.
    fn load_certificates(&self, _listeners: &[Listener], _settings: &dyn Fn() -> BrokerConfig) {}

    /// The loggers that can be changed while the node runs, with the level in effect for each. By default, none.
    fn log_levels(&self) -> BTreeMap<String, &'static str> {
        BTreeMap::new()
    }

    /// Gives one of those one of [`LOG_LEVELS`], or that of its parent.
    fn set_log_level(&self, _logger: &str, _level: Option<&'static str>) {}
}

/// A connection to another node. Dropping it closes it.
pub trait Link: Send + Sync {
    /// Sends a request and returns its response, both without their four bytes of size. After a failure, or if the
    /// future is dropped, the link is not used again.
    fn exchange(&mut self, request: Bytes) -> BoxFuture<'_, io::Result<Bytes>>;

    /// Ends when the other side closes an idle link. Dropping the future leaves the link usable.
    fn closed(&mut self) -> BoxFuture<'_, ()>;
}
