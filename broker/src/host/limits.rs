//! What the machine, or the container, allows this process.

use std::num::NonZero;
use std::path::Path;

use kraftd_network::Allowance;
use kraftd_node::Lane;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// macOS starts a process with 256 descriptors, and may refuse it more than this although it names no maximum.
const MACOS_OPEN_MAX: u64 = 10_240;

/// One node's share of the process's resources.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub cpus: usize,
    descriptors: usize,
    memory_bytes: Option<usize>,
}

impl Limits {
    /// Raises the limit on descriptors as far as it goes, as the JVM does, and reads the others.
    pub fn claim() -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let raise = |wanted| setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum }).map(|()| wanted);
        let raised = match raise(maximum) {
            Ok(raised) => raised,
            Err(_) if current.is_some_and(|it| it < MACOS_OPEN_MAX) => raise(Some(MACOS_OPEN_MAX)).unwrap_or(current),
            Err(_) => current,
        };
        Self {
            // This goes by the cgroup's quota too.
            cpus: std::thread::available_parallelism().map_or(1, NonZero::get),
            descriptors: raised.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX),
            memory_bytes: cgroup_memory(Path::new("/sys/fs/cgroup")),
        }
    }

    /// The share of each of `nodes` in one process.
    pub fn shared_by(self, nodes: usize) -> Self {
        Self {
            cpus: self.cpus.div_ceil(nodes),
            descriptors: self.descriptors / nodes,
            memory_bytes: self.memory_bytes.map(|bytes| bytes / nodes),
        }
    }

    /// Sixteenths of the descriptors. Logs get five and listeners nine, so that none can starve another. Two are left for
    /// the metadata log, the HTTP port, connections to other nodes, and files that are open for a moment.
    fn sixteenths(self, count: usize) -> usize {
        self.descriptors / 16 * count
    }

    pub fn open_files(self) -> usize {
        self.sixteenths(5).min(1 << 18)
    }

    /// What the listeners of `lane` may take.
    pub fn allowance(self, lane: Lane) -> Allowance {
        let (connections, request_bytes) = match lane {
            Lane::Control => (self.sixteenths(1), self.request_bytes() / 4),
            Lane::Data => (self.sixteenths(6), self.request_bytes()),
        };
        Allowance { connections, reserved_connections: self.sixteenths(1), request_bytes }
    }

    /// How much memory may hold large requests, unless `queued.max.request.bytes` says.
    fn request_bytes(self) -> usize {
        const MOST: usize = 256 << 20;
        self.memory_bytes.map_or(MOST, |bytes| (bytes / 4).min(MOST))
    }
}

/// In a container, the root of the hierarchy is the container's own cgroup.
fn cgroup_memory(root: &Path) -> Option<usize> {
    let read = |file| std::fs::read_to_string(root.join(file)).ok()?.trim().parse().ok();
    read("memory.max").or_else(|| read("memory/memory.limit_in_bytes"))
}
