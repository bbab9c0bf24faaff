//! The process's own figures, under the names that every Prometheus client gives them.

use std::fs;

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use crate::Page;

impl Page {
    pub fn describe_process(&mut self) {
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        self.counter("process_cpu_seconds_total", "CPU time used", cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9);
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
        if let Some(kibibytes) = resident.and_then(|number| number.parse::<u64>().ok()) {
            self.gauge("process_resident_memory_bytes", "Memory in use, without the page cache", kibibytes << 10);
        }
        if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
            self.gauge("process_open_fds", "Open files and sockets", descriptors.count());
        }
        if let Some(limit) = getrlimit(Resource::Nofile).current {
            self.gauge("process_max_fds", "The limit on those", limit);
        }
    }
}
