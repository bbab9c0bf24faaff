//! What a process uses, as Linux's `/proc` has it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

/// A process, by its id.
#[derive(Debug, Clone, Copy)]
pub struct Usage(pub u32);

impl Usage {
    fn read(self, file: &str) -> String {
        let path = format!("/proc/{}/{file}", self.0);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
    }

    /// User and system time, which Linux reports in hundredths of a second.
    pub fn cpu_seconds(self) -> f64 {
        let stat = self.read("stat");
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        after_name.split_whitespace().skip(11).take(2).map(number).sum::<f64>() / 100.0
    }

    /// To files and sockets.
    pub fn written_bytes(self) -> f64 {
        number(self.read("io").lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap_or_default())
    }

    /// `field` is `VmRSS`, `VmHWM` or the like.
    pub fn memory_mib(self, field: &str) -> f64 {
        Self::memory_mib_in(&self.read("status"), field)
    }

    /// The same from the text of a `status` file.
    pub fn memory_mib_in(status: &str, field: &str) -> f64 {
        let mut words = status.split_whitespace().skip_while(|word| word.strip_suffix(':') != Some(field));
        number(words.nth(1).unwrap_or_default()) / 1024.0
    }

    pub fn descriptors(self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.0)).expect("the process runs").count()
    }

    /// Lowers the limit under a process that has already shared its descriptors out.
    pub fn limit_descriptors(self, count: usize) {
        let pid = Pid::from_raw(self.0 as i32).expect("a process has an id");
        let limit = Rlimit { current: Some(count as u64), maximum: Some(count as u64) };
        prlimit(Some(pid), Resource::Nofile, limit).expect("a limit can be lowered");
    }

    /// The size of the files that it holds open and that have no name any more.
    pub fn deleted_bytes(self) -> u64 {
        let open = fs::read_dir(format!("/proc/{}/fd", self.0)).expect("the process runs").flatten();
        let files = open.filter_map(|entry| fs::metadata(entry.path()).ok());
        files.filter(|file| file.is_file() && file.nlink() == 0).map(|file| file.len()).sum()
    }
}

fn number(text: &str) -> f64 {
    text.parse().unwrap_or_else(|_| panic!("/proc has {text:?} in place of a number"))
}
