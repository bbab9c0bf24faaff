//! A claim's files, where the project's own Kubernetes keeps them: in sight of the tests.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::text;
use crate::{eventually, run};

/// Where a node's pod has its first volume.
const MOUNT: &str = "var/lib/kraftd";

/// The directory behind a PersistentVolume.
#[derive(Debug)]
pub(super) struct Volume(PathBuf);

impl Volume {
    /// The volume of a claim, among these PersistentVolumes. An unbound claim has none.
    #[track_caller]
    pub fn of(claim: &Value, volumes: &[Value]) -> Option<Self> {
        let volume = volumes.iter().find(|volume| volume["metadata"]["name"] == claim["spec"]["volumeName"])?;
        let path = Path::new(text(volume, "/spec/local/path"));
        assert!(path.is_dir(), "backups need the project's own Kubernetes, whose volumes the tests can see");
        Some(Self(path.to_owned()))
    }

    /// Stops every process that has the volume as its first, until the result is dropped.
    pub fn pause(&self) -> Paused {
        let device = |path: &Path| fs::metadata(path).ok().map(|metadata| metadata.dev());
        let own = device(&self.0).expect("the volume exists");
        let processes = fs::read_dir("/proc").expect("this is Linux").flatten();
        let users = processes.filter(|process| device(&process.path().join("root").join(MOUNT)) == Some(own));
        let paused = Paused(users.filter_map(|user| Pid::from_raw(user.file_name().to_str()?.parse().ok()?)).collect());
        paused.signal(Signal::STOP);
        eventually("the volume's processes have stopped", || !paused.0.iter().any(is_running));
        paused
    }

    pub fn copy_to(&self, directory: &Path) {
        copy(&self.0, directory);
    }

    pub fn replace_with(&self, directory: &Path) {
        run(Command::new("find").arg(&self.0).args(["-mindepth", "1", "-delete"]));
        copy(directory, &self.0);
    }
}

fn copy(source: &Path, target: &Path) {
    run(Command::new("cp").args(["--archive", "--no-target-directory"]).args([source, target]));
}

/// A signal reaches the threads of a process one by one.
fn is_running(process: &Pid) -> bool {
    let threads = fs::read_dir(format!("/proc/{}/task", process.as_raw_pid())).into_iter().flatten().flatten();
    let mut reports = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    reports.any(|report| report.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with(['R', 'S', 'D'])))
}

/// Processes that go on when this is dropped.
#[derive(Debug)]
pub(super) struct Paused(Vec<Pid>);

impl Paused {
    pub fn kill(mut self) {
        self.signal(Signal::KILL);
        self.0.clear();
    }

    fn signal(&self, signal: Signal) {
        for &process in &self.0 {
            // It fails only if the process has just ended.
            let _ = kill_process(process, signal);
        }
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        self.signal(Signal::CONT);
    }
}
