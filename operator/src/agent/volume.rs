//! Looks at the volume before the node may.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kraftd_config::Properties;
use tracing::{info, warn};

use crate::paths::{FILES, LOG_DIRECTORY, NAMESPACE_FILE, ORDER_FILE, PROPERTIES_FILE, VOLUME};
use crate::settings::STATIC_VOTERS;
use crate::volume::{Finding, Founding, Ledger, Order, Reach, Seat, Stamp};

const FOUNDING_FILE: &str = "founding.json";
const LEDGER_FILE: &str = "ledger.json";
const TERMINATION_MESSAGE: &str = "/dev/termination-log";

/// The init container: formats the volume if that is the order and it is empty, and reports what it then holds.
pub fn prepare() -> Result<()> {
    let volume = Path::new(VOLUME);
    if let Order::Format { founding } = read_order()?
        && inspect(volume) == Finding::Empty
    {
        format(volume, &founding)?;
    }
    report(&with_reach(inspect(volume)))
}

/// The main container: waits for the order to serve, checks the volume against it, and becomes the node.
pub async fn serve(apache_kafka: bool) -> Result<()> {
    info!("waiting for the operator's order to serve; the KafkaCluster's status says what holds it back");
    let (expected, ledger, overrides) = loop {
        if let Order::Serve { stamp, rack, advertised, ledger, .. } = read_order()?
            && ledger.as_deref().is_none_or(is_at_home)
        {
            break (stamp, ledger, [("broker.rack", rack), ("advertised.listeners", advertised)]);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    };
    let finding = inspect(Path::new(VOLUME));
    if let Some(objection) = objection(&finding, &expected) {
        report(&finding)?;
        bail!("the volume {objection}. Nothing was changed; the KafkaCluster's status has the way out");
    }
    if let Some(ledger) = ledger {
        let recover = |part| match part {
            Part::Founder => storage(&["recover-quorum".to_owned()]),
            // Apache Kafka has no guard to lift.
            Part::Survivor if apache_kafka => Ok(()),
            Part::Survivor => storage(&["accept-metadata-loss".to_owned(), "--founded-anew".to_owned()]),
        };
        if let Some(reason) = other_copy(Path::new(VOLUME), &ledger) {
            report(&Finding::Unusable { reason: reason.clone() })?;
            bail!("the volume {reason}. Nothing was changed");
        }
        follow(Path::new(VOLUME), &ledger, &expected, recover)?;
    }
    if !apache_kafka
        && let finding @ Finding::Formatted { reach: Some(Reach { diverged: true, .. }), .. } = with_reach(finding)
    {
        report(&finding)?;
        bail!("the quorum lacks metadata that this volume has. The KafkaCluster's status has the way out");
    }
    let mut node = if apache_kafka { super::launch::command()? } else { Command::new("kraftd") };
    node.args((!apache_kafka).then_some("server")).arg(file(PROPERTIES_FILE));
    for (key, value) in overrides {
        node.args(value.iter().flat_map(|value| ["--override".to_owned(), format!("{key}={value}")]));
    }
    Err(node.exec()).with_context(|| format!("cannot run {}", node.get_program().display()))
}

/// A backup tool may restore a pod, with its order, into another namespace. It would join the original from there.
fn is_at_home(ledger: &Ledger) -> bool {
    let namespace = fs::read_to_string(file(NAMESPACE_FILE)).ok();
    ledger.home.as_ref().zip(namespace).is_none_or(|(home, namespace)| home.namespace == namespace)
}

/// A log that cannot be read is left for the node to tell of.
fn with_reach(mut finding: Finding) -> Finding {
    if let Finding::Formatted { reach, .. } = &mut finding {
        let answer = storage_command(&["recover-quorum", "--dry-run", "--json"].map(str::to_owned)).output();
        *reach = answer.ok().and_then(|answer| serde_json::from_slice(&answer.stdout).ok());
    }
    finding
}

/// What a node does when the quorum is founded anew.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Part {
    Founder,
    /// Whoever named the founder has given up the metadata that its log lacks.
    Survivor,
}

/// Puts a newer ledger on the volume, after playing this node's part in a recovery that is new in it.
fn follow(volume: &Path, ledger: &Ledger, stamp: &Stamp, recover: impl FnOnce(Part) -> Result<()>) -> Result<()> {
    let followed = read_ledger(volume).map_or(0, |stored| stored.serial);
    let write = || store(volume, LEDGER_FILE, ledger);
    let is_own = |seat: &Seat| seat.node_id == stamp.node_id && seat.directory_id.as_ref() == Some(&stamp.directory_id);
    let is_named = ledger.recovery.is_some_and(|recovery| recovery.node_id == stamp.node_id);
    let part = match ledger.voters.iter().any(is_own) {
        _ if ledger.founded_at <= followed => None,
        true => is_named.then_some(Part::Founder),
        false => Some(Part::Survivor),
    };
    part.map_or(Ok(()), recover)?;
    if part.is_some() {
        // Without this, a later start would found the quorum once more, or set aside a log that the new one counts on.
        write()?;
    } else if ledger.serial > followed
        && let Err(error) = write()
    {
        // A node must be able to start on a full disk.
        warn!("{error:#}");
    }
    Ok(())
}

/// A copy's volumes have the same ids as the original's. Only a quorum that was founded since may take one over.
fn other_copy(volume: &Path, ledger: &Ledger) -> Option<String> {
    let stored = read_ledger(volume).filter(|stored| stored.serial >= ledger.founded_at)?;
    let home = stored.home.filter(|stored| ledger.home.as_ref().is_some_and(|home| home != stored))?;
    Some(format!("comes from {home}, another copy of this cluster"))
}

fn read_ledger(volume: &Path) -> Option<Box<Ledger>> {
    serde_json::from_slice(&fs::read(volume.join(LEDGER_FILE)).ok()?).ok()
}

/// Replaces a file in the volume's root, durably and at once.
fn store(volume: &Path, name: &str, content: &impl serde::Serialize) -> Result<()> {
    let write = || -> io::Result<()> {
        let draft = volume.join(format!(".{name}"));
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(content)?)?;
        file.sync_all()?;
        fs::rename(draft, volume.join(name))?;
        File::open(volume)?.sync_all()
    };
    write().with_context(|| format!("cannot write {name} to {}", volume.display()))
}

fn objection(finding: &Finding, expected: &Stamp) -> Option<String> {
    match finding {
        Finding::Empty => Some("was formatted, and is now empty".to_owned()),
        Finding::Unusable { reason } => Some(reason.clone()),
        Finding::Formatted { stamp, .. } => {
            stamp.mismatch(&expected.cluster_id, expected.node_id, Some(&expected.directory_id))
        }
    }
}

fn file(name: &str) -> PathBuf {
    Path::new(FILES).join(name)
}

fn read_order() -> Result<Order> {
    let path = file(ORDER_FILE);
    let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_slice(&text).with_context(|| format!("{} holds no order that this image knows", path.display()))
}

fn report(finding: &Finding) -> Result<()> {
    let message = serde_json::to_string(finding)?;
    // Whatever the log's level and format: the operator reads it there if the kubelet cuts the message short.
    eprintln!("{message}");
    fs::write(TERMINATION_MESSAGE, message).context("cannot write the termination message")
}

fn format(volume: &Path, founding: &Founding) -> Result<()> {
    // It goes first, so that every formatted volume has it. A restore may bring back claims without annotations.
    store(volume, FOUNDING_FILE, founding)?;
    let properties = Properties::parse(&fs::read(file(PROPERTIES_FILE)).context("cannot read the node's settings")?)?;
    let mut arguments = vec!["format".to_owned(), format!("--cluster-id={}", founding.cluster_id)];
    match properties.get(STATIC_VOTERS) {
        Some(_) => arguments.extend(founding.metadata_version.iter().map(|it| format!("--release-version={it}"))),
        None => arguments.push("--no-initial-controllers".to_owned()),
    }
    storage(&arguments)
}

fn storage_command(arguments: &[String]) -> Command {
    let mut command = Command::new("kraftd");
    command.arg("storage").args(arguments).arg("--config").arg(file(PROPERTIES_FILE));
    command
}

fn storage(arguments: &[String]) -> Result<()> {
    let status = storage_command(arguments).status().context("cannot run kraftd")?;
    ensure!(status.success(), "kraftd storage {} ended with {status}", arguments.join(" "));
    Ok(())
}

fn inspect(volume: &Path) -> Finding {
    examine(volume).unwrap_or_else(|error| Finding::Unusable { reason: format!("{error:#}") })
}

fn examine(volume: &Path) -> Result<Finding> {
    let log = volume.join(LOG_DIRECTORY);
    match fs::read(log.join("meta.properties")) {
        Ok(text) => {
            let stamp = parse_stamp(&text).context("has a damaged meta.properties")?;
            let founding = fs::read(volume.join(FOUNDING_FILE)).ok();
            return Ok(Finding::Formatted {
                stamp,
                founding: founding.and_then(|text| serde_json::from_slice(&text).ok()),
                ledger: read_ledger(volume),
                reach: None,
            });
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error).context("has a meta.properties that cannot be read"),
    }
    let expected = |name: &String| {
        name.starts_with('.') || [LOG_DIRECTORY, FOUNDING_FILE, LEDGER_FILE, "lost+found"].contains(&&**name)
    };
    if let Some(name) = names_in(volume)?.iter().find(|name| !expected(name)) {
        bail!("holds {name}, which kraftd did not put there");
    }
    // An interrupted format leaves checkpoints, but never a segment.
    for partition in names_in(&log)? {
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

    fn found(files: &[(&str, &str)]) -> Finding {
        let volume = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = volume.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        inspect(volume.path())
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

    fn own() -> Stamp {
        Stamp { cluster_id: "A".into(), node_id: 1, directory_id: "D1".into() }
    }

    /// The ledger that decides on a recovery.
    fn founded(serial: u64, node_id: i32) -> Ledger {
        Ledger {
            serial,
            founded_at: serial,
            recovery: Some(crate::volume::Recovery { node_id, serial, moves: false }),
            voters: vec![Seat { node_id, directory_id: Some(format!("D{node_id}")) }],
            ..Ledger::default()
        }
    }

    fn part_in(volume: &Path, ledger: &Ledger, stamp: &Stamp) -> Option<Part> {
        let mut ran = None;
        let recover = |part| {
            ran = Some(part);
            Ok(())
        };
        follow(volume, ledger, stamp, recover).unwrap();
        ran
    }

    #[test]
    fn the_quorum_is_recovered_once_and_only_by_the_node_that_was_named() {
        let volume = tempfile::tempdir().unwrap();
        assert!(follow(volume.path(), &founded(9, 1), &own(), |_| bail!("the disk is full")).is_err());
        let ledgers = [founded(3, 2), founded(3, 2), founded(5, 1), founded(5, 1), founded(4, 1)];
        let parts = ledgers.map(|ledger| part_in(volume.path(), &ledger, &own()));
        assert_eq!(parts, [Some(Part::Survivor), None, Some(Part::Founder), None, None]);
    }

    #[test]
    fn a_volume_that_missed_a_recovery_gives_way_later_and_the_founders_new_disk_founds_nothing() {
        let part = |ledger, stamp| part_in(tempfile::tempdir().unwrap().path(), &ledger, &stamp);
        assert_eq!(part(Ledger { serial: 9, recovery: None, ..founded(3, 2) }, own()), Some(Part::Survivor));
        assert_eq!(part(Ledger { serial: 9, recovery: None, ..founded(3, 1) }, own()), None);
        assert_eq!(part(founded(3, 1), Stamp { directory_id: "new".into(), ..own() }), Some(Part::Survivor));
    }

    #[test]
    fn a_volume_of_another_copy_is_refused_unless_the_quorum_has_moved_since() {
        let volume = tempfile::tempdir().unwrap();
        let home = |namespace: &str| Some(crate::volume::Home { namespace: namespace.into(), cluster: "demo".into() });
        part_in(volume.path(), &Ledger { home: home("drill"), ..founded(5, 2) }, &own());
        let objection =
            |founded_at| other_copy(volume.path(), &Ledger { home: home("shop"), founded_at, ..founded(9, 2) });
        assert_eq!(objection(0).unwrap(), "comes from drill/demo, another copy of this cluster");
        assert_eq!(objection(9), None);
    }

    #[test]
    fn a_ledger_that_cannot_be_written_stops_only_a_node_with_a_part_in_a_recovery() {
        let volume = tempfile::tempdir().unwrap();
        fs::create_dir(volume.path().join(format!(".{LEDGER_FILE}"))).unwrap();
        let ledgers = [Ledger { serial: 1, ..Ledger::default() }, founded(1, 1), founded(1, 2)];
        assert_eq!(ledgers.map(|it| follow(volume.path(), &it, &own(), |_| Ok(())).is_ok()), [true, false, false]);
    }

    #[test]
    fn a_node_serves_only_from_the_very_volume_that_was_recorded() {
        let finding = found(&[("log/meta.properties", "cluster.id=A\nnode.id=1\ndirectory.id=D\n")]);
        let against = |cluster: &str, node_id, directory: &str| {
            objection(&finding, &Stamp { cluster_id: cluster.into(), node_id, directory_id: directory.into() })
        };
        assert_eq!(against("A", 1, "D"), None);
        assert_eq!(against("B", 1, "D").unwrap(), "belongs to cluster A, but this is cluster B");
        assert_eq!(against("A", 2, "D").unwrap(), "belongs to node 1, but this is node 2");
        assert_eq!(against("A", 1, "E").unwrap(), "has the directory id D, but this node's volume has E");
    }
}
