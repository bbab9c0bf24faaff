//! What the machine, or the container, allows this process.

use std::fs::read_to_string;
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
    pub memory_bytes: Option<usize>,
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
            memory_bytes: cgroup_memory(
                Path::new("/sys/fs/cgroup"),
                &read_to_string("/proc/self/cgroup").unwrap_or_default(),
            ),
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

/// The lowest limit of the process's cgroup and of those above it. `membership` has lines such as `0::/system.slice/a` and,
/// under the first version of cgroups, `4:memory:/docker/a`. A container may see only its own, as the root.
fn cgroup_memory(root: &Path, membership: &str) -> Option<usize> {
    let lowest = |controller: &str, file: &str| {
        let own = membership.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|name| name == controller).then_some(path)
        });
        let read =
            |group: &Path| read_to_string(root.join(controller).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(own.unwrap_or_default()).ancestors().filter_map(read).min()
    };
    lowest("", "memory.max").or_else(|| lowest("memory", "memory.limit_in_bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(files: &[(&str, &str)], membership: &str) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        for (path, contents) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, contents).unwrap();
        }
        cgroup_memory(root.path(), membership)
    }

    #[test]
    fn the_lowest_limit_on_the_way_to_the_root_counts() {
        let nested = [("a/memory.max", "300\n"), ("a/b/memory.max", "max\n"), ("a/b/c/memory.max", "500\n")];
        assert_eq!(limit(&nested, "0::/a/b/c\n"), Some(300));
        assert_eq!(limit(&nested, "0::/other\n"), None);
        assert_eq!(limit(&[("memory.max", "200\n")], "0::/\n"), Some(200));
        assert_eq!(limit(&[("memory/memory.limit_in_bytes", "100\n")], "4:memory:/docker/a\n0::/\n"), Some(100));
    }
}
