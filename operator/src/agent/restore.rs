//! Fills a new node's volumes from a backup.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::inspection::{LEDGER_FILE, inspect, root};
use super::kraftd;
use super::orders::file;
use crate::paths::PROPERTIES_FILE;
use crate::volume::{Cut, Finding, Restoration};

/// `kraftd storage restore` keeps this file in each log directory until it has ended.
const UNFINISHED: &str = "kraftd-restoring";

/// Part of what `kraftd backup list` prints.
#[derive(Deserialize)]
struct Listing {
    time: String,
}

/// The time of the restore point that the spec's time stands for now.
pub fn locate(restore: &Restoration) -> Result<String> {
    let mut command = Command::new("kraftd");
    command.args(["backup", "list", "--output=json"]).args(restore.store.flags());
    let output =
        command.args(restore.time.iter().map(|time| format!("--time={time}"))).output().context("cannot run kraftd")?;
    ensure!(output.status.success(), "{}", kraftd::last_words(&output));
    Ok(serde_json::from_slice::<Listing>(&output.stdout).context("kraftd names no restore point")?.time)
}

/// Whether these log directories hold nothing, or only what an interrupted restore has left. One that a node has
/// served from never does.
pub fn is_due(directories: &[&str]) -> bool {
    let logs = || directories.iter().map(Path::new);
    let has_served = logs().any(|log| root(log).join(LEDGER_FILE).exists());
    let is_interrupted = logs().any(|log| log.join(UNFINISHED).exists());
    !has_served && (is_interrupted || logs().all(|log| inspect(log) == Finding::Empty))
}

/// `flags` are those that a format would get. The operator reads the progress, or the failure, from the pod's log.
pub fn run(restore: &Restoration, cut: &Cut, flags: &[String]) -> Result<()> {
    let mut command = Command::new("kraftd");
    command.args(["storage", "restore", "--time", &cut.time, "--brokers", &cut.brokers, "--config"]);
    command.arg(file(PROPERTIES_FILE)).args(restore.store.flags()).args(flags);
    kraftd::run_aloud(command.stdin(Stdio::null()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn is_due_with(files: &[&str]) -> bool {
        let volume = tempfile::tempdir().unwrap();
        for name in files {
            let path = volume.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "cluster.id=A\nnode.id=1\ndirectory.id=D\n").unwrap();
        }
        is_due(&[&format!("{}/log", volume.path().display())])
    }

    #[test]
    fn only_an_empty_volume_or_an_interrupted_restore_is_written_over() {
        assert!(is_due_with(&[]));
        assert!(is_due_with(&["log/kraftd-restoring", "log/orders-0/0.log"]));
        assert!(!is_due_with(&["log/orders-0/0.log"]));
        assert!(!is_due_with(&["log/meta.properties"]));
        assert!(!is_due_with(&[LEDGER_FILE]));
    }
}
