//! Finds out what a volume holds. Nothing here writes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use kraftd_config::Properties;
use serde::de::DeserializeOwned;

use crate::volume::{Finding, Holding, Logs, Stamp};

/// The operator's files, in the root of a node's first volume. The others have only the ledger.
pub const FOUNDING_FILE: &str = "founding.json";
pub const LEDGER_FILE: &str = "ledger.json";
/// The names of the further volumes that the node last served with.
pub const VOLUMES_FILE: &str = "volumes.json";

/// Where the volume of this log directory is mounted.
pub fn root(log: &Path) -> &Path {
    log.parent().unwrap_or(log)
}

/// One of the operator's files.
pub fn read<T: DeserializeOwned>(volume: &Path, name: &str) -> Option<T> {
    serde_json::from_slice(&fs::read(volume.join(name)).ok()?).ok()
}

/// Why a node may not serve from a volume.
pub fn objection(finding: &Finding, expected: &Stamp) -> Option<String> {
    match finding {
        Finding::Empty => Some("was formatted, and is now empty".to_owned()),
        Finding::Unusable { reason } => Some(reason.clone()),
        Finding::Formatted { stamp, .. } => {
            stamp.mismatch(&expected.cluster_id, expected.node_id, Some(&expected.directory_id))
        }
    }
}

/// What a further volume holds, unless the pod does not mount it.
pub fn holding(log: &Path) -> Option<Holding> {
    let is_mounted = root(log).try_exists().unwrap_or(true);
    is_mounted.then(|| match inspect(log) {
        Finding::Empty => Holding::Empty,
        Finding::Unusable { reason } => Holding::Unusable(reason),
        Finding::Formatted { stamp, .. } => match names_in(log) {
            Ok(names) => Holding::Formatted(stamp, names.iter().map(|name| logs_in(name)).max().unwrap_or(Logs::None)),
            Err(error) => Holding::Unusable(format!("{error:#}")),
        },
    })
}

/// The folders of the replicas in each of these log directories, as far as `budget_bytes` of JSON go.
pub fn replicas(logs: &[String], mut budget_bytes: usize) -> BTreeMap<String, BTreeSet<String>> {
    let is_replica = |name: &String| name.rsplit_once('-').is_some_and(|(_, index)| index.parse::<u32>().is_ok());
    let mut fits = |name: &String| {
        budget_bytes = budget_bytes.saturating_sub(name.len() + r#""","#.len());
        budget_bytes > 0
    };
    let in_log = |log: &String| {
        let names = names_in(Path::new(log)).unwrap_or_default().into_iter().filter(is_replica);
        (log.clone(), names.take_while(&mut fits).collect())
    };
    logs.iter().map(in_log).collect()
}

/// By the name of an entry of a log directory.
fn logs_in(name: &str) -> Logs {
    match name.rsplit_once('-').map(|(_, ending)| ending) {
        Some("stray") => Logs::Strays,
        Some(ending) if ending == "future" || ending.parse::<u32>().is_ok() => Logs::Replicas,
        _ => Logs::None,
    }
}

/// What the volume of this log directory holds.
pub fn inspect(log: &Path) -> Finding {
    examine(log).unwrap_or_else(|error| Finding::Unusable { reason: format!("{error:#}") })
}

fn examine(log: &Path) -> Result<Finding> {
    let volume = root(log);
    match fs::read(log.join("meta.properties")) {
        Ok(text) => {
            let stamp = parse_stamp(&text).context("has a damaged meta.properties")?;
            return Ok(Finding::Formatted {
                stamp,
                founding: read(volume, FOUNDING_FILE),
                ledger: read(volume, LEDGER_FILE),
                reach: None,
            });
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error).context("has a meta.properties that cannot be read"),
    }
    let expected = |name: &String| {
        name.starts_with('.')
            || log.ends_with(name)
            || [FOUNDING_FILE, LEDGER_FILE, VOLUMES_FILE, "lost+found"].contains(&&**name)
    };
    if let Some(name) = names_in(volume)?.iter().find(|name| !expected(name)) {
        bail!("holds {name}, which kraftd did not put there");
    }
    // An interrupted format leaves checkpoints, but never a segment.
    for partition in names_in(log)? {
        if names_in(&log.join(&partition))?.iter().any(|name| name.ends_with(".log")) {
            bail!("holds the log {partition}, but no meta.properties");
        }
    }
    Ok(Finding::Empty)
}

fn parse_stamp(text: &[u8]) -> Result<Stamp> {
    let properties = Properties::parse(text)?;
    let get = |key: &str| properties.get(key).with_context(|| format!("{key} is missing"));
    Ok(Stamp {
        cluster_id: get("cluster.id")?.to_owned(),
        node_id: get("node.id")?.parse().context("node.id is no number")?,
        directory_id: get("directory.id")?.to_owned(),
    })
}

/// The entries of a directory; none if the path is not one.
fn names_in(directory: &Path) -> Result<Vec<String>> {
    let names = match fs::read_dir(directory) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Vec::new()),
        Err(error) => Err(error),
        Ok(entries) => entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    };
    names.with_context(|| format!("cannot be read at {}", directory.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAMPED: (&str, &str) = ("log/meta.properties", "cluster.id=A\nnode.id=1\ndirectory.id=D\n");

    fn volume(files: &[(&str, &str)]) -> tempfile::TempDir {
        let volume = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = volume.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        volume
    }

    fn found(files: &[(&str, &str)]) -> Finding {
        inspect(&volume(files).path().join("log"))
    }

    fn unusable(reason: &str) -> Finding {
        Finding::Unusable { reason: reason.to_owned() }
    }

    #[test]
    fn what_a_file_system_or_an_interrupted_format_leaves_is_empty() {
        let leftovers = ["lost+found/1", ".snapshot/daily", "founding.json", "log/bootstrap.checkpoint"];
        assert_eq!(found(&leftovers.map(|name| (name, ""))), Finding::Empty);
    }

    #[test]
    fn logs_without_meta_properties_are_not_empty() {
        let finding = found(&[("log/orders-0/00000000000000000000.log", "")]);
        assert_eq!(finding, unusable("holds the log orders-0, but no meta.properties"));
    }

    #[test]
    fn another_programs_files_are_not_empty() {
        assert_eq!(found(&[("pgdata/PG_VERSION", "17")]), unusable("holds pgdata, which kraftd did not put there"));
    }

    #[test]
    fn damaged_meta_properties_is_not_empty() {
        let finding = found(&[("log/meta.properties", "")]);
        assert_eq!(finding, unusable("has a damaged meta.properties: cluster.id is missing"));
    }

    #[test]
    fn a_further_volume_tells_the_most_that_it_would_cost_and_one_that_is_not_mounted_nothing() {
        let logs = |name: &str| match holding(&volume(&[STAMPED, (name, "")]).path().join("log")) {
            Some(Holding::Formatted(_, logs)) => logs,
            other => panic!("{other:?}"),
        };
        let names = [
            "log/t-0.a-delete/0.log",
            "log/cleaner-offset-checkpoint",
            "log/t-0.a-stray/0.log",
            "log/t-0.a-future/0.log",
            "log/t-0/0.log",
        ];
        assert_eq!(names.map(logs), [Logs::None, Logs::None, Logs::Strays, Logs::Replicas, Logs::Replicas]);
        assert_eq!(holding(&volume(&[]).path().join("absent/log")), None);
    }

    #[test]
    fn only_whole_replicas_are_listed_and_only_as_many_as_fit() {
        let names = ["log/t-0/0.log", "log/t-1/0.log", "log/t-2.a-future/0.log", "log/t-3.a-stray/0.log", STAMPED.0];
        let volume = volume(&names.map(|name| (name, "")));
        let logs = [format!("{}/log", volume.path().display())];
        assert!(replicas(&logs, 100)[&logs[0]].iter().eq(["t-0", "t-1"]));
        assert_eq!(replicas(&logs, 10)[&logs[0]].len(), 1);
    }

    #[test]
    fn a_node_serves_only_from_the_very_volume_that_was_recorded() {
        let finding = found(&[STAMPED]);
        let against = |cluster: &str, node_id, directory: &str| {
            objection(&finding, &Stamp { cluster_id: cluster.into(), node_id, directory_id: directory.into() })
        };
        assert_eq!(against("A", 1, "D"), None);
        assert_eq!(against("B", 1, "D").unwrap(), "belongs to cluster A, but this is cluster B");
        assert_eq!(against("A", 2, "D").unwrap(), "belongs to node 1, but this is node 2");
        assert_eq!(against("A", 1, "E").unwrap(), "has the directory id D, but this node's volume has E");
    }
}
