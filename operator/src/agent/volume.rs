//! Looks at the volumes before the node may.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tracing::{info, warn};

use super::inspection::{FOUNDING_FILE, LEDGER_FILE, VOLUMES_FILE, holding, inspect, objection, read, replicas, root};
use super::orders::{file, is_for_this_pod, order, properties, report};
use super::{claim, kraftd, launch, plugin, restore};
use crate::paths::{NAMESPACE_FILE, PROPERTIES_FILE};
use crate::settings::{LOG_DIRS, STATIC_VOTERS, TIERING_OWNER, log_dirs};
use crate::volume::{
    Companion, Finding, Founding, Further, Holding, Ledger, MOST_LISTED_BYTES, Order, Reach, Seat, Stamp,
};

/// Nothing can lie under this, so both programs start with such a log directory offline. They would refuse an empty
/// one, and without it they would make its replicas anew elsewhere. `kraftd doctor` knows it too.
const NOWHERE: &str = "/dev/null";

/// The node's `log.dirs`.
struct Directories {
    /// It has the metadata log.
    first: String,
    further: Vec<String>,
}

impl Directories {
    fn read() -> Result<Self> {
        let properties = properties()?;
        let mut all = log_dirs(&properties).map(str::to_owned);
        Ok(Self { first: all.next().context("the node's settings have no log.dirs")?, further: all.collect() })
    }

    /// Where the first volume is mounted.
    fn volume(&self) -> &Path {
        root(Path::new(&self.first))
    }

    fn inspect_further(&self) -> Further {
        let ledger = read_ledger(self.volume());
        let look = |directory: &String| {
            let log = Path::new(directory);
            let foreign = ledger.as_ref().and_then(|ledger| other_copy(root(log), ledger));
            Some((directory.clone(), foreign.map(Holding::Unusable).or_else(|| holding(log))?))
        };
        Further {
            holdings: self.further.iter().filter_map(look).collect(),
            served_with: read(self.volume(), VOLUMES_FILE).unwrap_or_default(),
            replicas: match inspect(Path::new(&self.first)) {
                Finding::Empty => replicas(&self.further, MOST_LISTED_BYTES),
                _ => BTreeMap::new(),
            },
            point: None,
        }
    }
}

/// The init container: formats the empty ones of the volumes that its order names, and reports what all then hold.
pub fn prepare() -> Result<()> {
    let directories = Directories::read()?;
    let first = &directories.first;
    let (founding, granted) = match order()? {
        Order::Format { founding } => (Some(founding), vec![first.clone()]),
        Order::FormatSome { founding, directories } => (Some(founding), directories),
        Order::Restore { founding } => return fill(&directories, &founding),
        Order::Inspect | Order::Serve { .. } => (None, Vec::new()),
    };
    let mut failures = BTreeMap::new();
    if let Some(founding) = &founding {
        if granted.contains(first) && inspect(Path::new(first)) == Finding::Empty {
            // It goes first, so that every formatted volume has it. A restore may bring back claims without annotations.
            store(directories.volume(), FOUNDING_FILE, founding)?;
            format(first, founding)?;
        }
        let is_due = |it: &&String| granted.contains(it) && holding(Path::new(it)) == Some(Holding::Empty);
        for directory in directories.further.iter().filter(is_due) {
            if let Err(error) = format(directory, founding) {
                failures.insert(directory.clone(), Holding::Unusable(format!("cannot be formatted: {error:#}")));
            }
        }
    }
    let mut further = directories.inspect_further();
    further.holdings.append(&mut failures);
    report(&with_reach(inspect(Path::new(first)), first), &further)
}

/// The init container of a cluster that is founded from a backup.
fn fill(directories: &Directories, founding: &Founding) -> Result<()> {
    let source = founding.restore.as_ref().context("the order names no backup")?;
    let first = &directories.first;
    let all = Vec::from_iter([first].into_iter().chain(&directories.further).map(String::as_str));
    let point = source.cut.is_none().then(|| restore::locate(source)).transpose()?;
    if let Some(cut) = source.cut.as_ref().filter(|_| restore::is_due(&all)) {
        // An interrupted restore has written it, and may have left no room.
        if read(directories.volume(), FOUNDING_FILE).as_ref() != Some(founding) {
            store(directories.volume(), FOUNDING_FILE, founding)?;
        }
        restore::run(source, cut, &format_flags(founding)?)?;
    }
    report(&with_reach(inspect(Path::new(first)), first), &Further { point, ..directories.inspect_further() })
}

/// The main container: waits for the order to serve, checks the volumes against it, and becomes the node.
pub async fn serve(apache_kafka: bool) -> Result<()> {
    info!("waiting for the operator's order to serve; the KafkaCluster's status says what holds it back");
    let (expected, ledger, companions, rack, advertised, permit) = loop {
        if let Order::Serve { stamp, rack, advertised, ledger, further, permit, .. } = order()?
            && ledger.as_deref().is_none_or(is_at_home)
            && permit.as_ref().is_none_or(is_for_this_pod)
        {
            break (stamp, ledger, further, rack, advertised, permit);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    };
    let directories = Directories::read()?;
    let first = &directories.first;
    let finding = inspect(Path::new(first));
    let further = directories.inspect_further();
    let objection = objection(&finding, &expected).map(|objection| format!("the volume {objection}"));
    if let Some(objection) = objection.or_else(|| changed(&companions, &further, &expected)) {
        report(&finding, &further)?;
        bail!("{objection}. Nothing was changed; the KafkaCluster's status has the way out");
    }
    let log_dirs = in_service(&directories, &companions);
    if let Some(ledger) = &ledger {
        let recover = |part| match part {
            Part::Founder => storage(&["recover-quorum"], &log_dirs).map(drop),
            // Apache Kafka has no guard to lift.
            Part::Survivor if apache_kafka => Ok(()),
            Part::Survivor => storage(&["accept-metadata-loss", "--founded-anew"], &log_dirs).map(drop),
        };
        if let Some(reason) = other_copy(directories.volume(), ledger) {
            report(&Finding::Unusable { reason: reason.clone() }, &further)?;
            bail!("the volume {reason}. Nothing was changed");
        }
        follow(directories.volume(), ledger, &expected, recover)?;
        // By this, a volume of another copy of the cluster is told from the node's own.
        for companion in companions.values().filter(|companion| companion.directory_id.is_some()) {
            _ = store(root(Path::new(&companion.directory)), LEDGER_FILE, ledger).inspect_err(|it| warn!("{it:#}"));
        }
    }
    let names = Vec::from_iter(companions.into_keys());
    if names != further.served_with
        && let Err(error) = store(directories.volume(), VOLUMES_FILE, &names)
    {
        // A node must be able to start on a full disk.
        warn!("{error:#}");
    }
    if !apache_kafka
        && let finding @ Finding::Formatted { reach: Some(Reach { diverged: true, .. }), .. } =
            with_reach(finding, first)
    {
        report(&finding, &further)?;
        bail!("the quorum lacks metadata that this volume has. The KafkaCluster's status has the way out");
    }
    let mut node = if apache_kafka { launch::command(&properties()?)? } else { Command::new("kraftd") };
    let owner = permit.map(|permit| permit.owner);
    match (apache_kafka, &owner) {
        (false, _) => node.arg("server").arg(file(PROPERTIES_FILE)),
        (true, None) => node.arg(file(PROPERTIES_FILE)),
        (true, Some(_)) => {
            let settings = plugin::prepare(properties()?)?;
            claim::until_allowed(ledger.as_deref()).await;
            node.arg(settings)
        }
    };
    let log_dirs = log_dirs.contains(NOWHERE).then_some(log_dirs);
    let overrides =
        [("broker.rack", rack), ("advertised.listeners", advertised), (LOG_DIRS, log_dirs), (TIERING_OWNER, owner)];
    for (key, value) in overrides {
        node.args(value.iter().flat_map(|value| ["--override".to_owned(), format!("{key}={value}")]));
    }
    Err(node.exec()).with_context(|| format!("cannot run {}", node.get_program().display()))
}

/// Tells of a further volume that the order counts on, and that is not the one which was recorded.
fn changed(companions: &BTreeMap<String, Companion>, found: &Further, first: &Stamp) -> Option<String> {
    companions.iter().find_map(|(name, Companion { directory, directory_id })| {
        let expected = Stamp { directory_id: directory_id.clone()?, ..first.clone() };
        let is_same = matches!(found.holdings.get(directory), Some(Holding::Formatted(stamp, _)) if *stamp == expected);
        (!is_same).then(|| format!("the volume {name} is not as it was when the pod began"))
    })
}

/// The value of `log.dirs` by which the node uses only the volumes that its order vouches for.
fn in_service(directories: &Directories, companions: &BTreeMap<String, Companion>) -> String {
    let is_vouched_for =
        |path: &String| companions.values().any(|it| it.directory == *path && it.directory_id.is_some());
    let further =
        directories.further.iter().map(|it| if is_vouched_for(it) { it.clone() } else { format!("{NOWHERE}{it}") });
    Vec::from_iter([directories.first.clone()].into_iter().chain(further)).join(",")
}

/// A backup tool may restore a pod, with its order, into another namespace. It would join the original from there.
fn is_at_home(ledger: &Ledger) -> bool {
    let namespace = fs::read_to_string(file(NAMESPACE_FILE)).ok();
    ledger.home.as_ref().zip(namespace).is_none_or(|(home, namespace)| home.namespace == namespace)
}

/// A log that cannot be read is left for the node to tell of.
fn with_reach(mut finding: Finding, log: &str) -> Finding {
    if let Finding::Formatted { reach, .. } = &mut finding {
        let answer = storage(&["recover-quorum", "--dry-run", "--json"], log);
        *reach = answer.ok().and_then(|answer| serde_json::from_slice(&answer).ok());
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
    read(volume, LEDGER_FILE)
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

fn format(log: &str, founding: &Founding) -> Result<()> {
    let flags = format_flags(founding)?;
    storage(&Vec::from_iter(["format"].into_iter().chain(flags.iter().map(String::as_str))), log).map(drop)
}

fn format_flags(founding: &Founding) -> Result<Vec<String>> {
    let mut arguments = vec![format!("--cluster-id={}", founding.cluster_id)];
    if properties()?.get(STATIC_VOTERS).is_some() {
        arguments.extend(founding.metadata_version.iter().map(|it| format!("--release-version={it}")));
        arguments.extend(founding.features.iter().map(|(name, level)| format!("--feature={name}={level}")));
    } else {
        arguments.push("--no-initial-controllers".to_owned());
    }
    Ok(arguments)
}

/// Runs `kraftd storage` on these of the node's directories alone, and gives what it prints.
fn storage(arguments: &[&str], log_dirs: &str) -> Result<Vec<u8>> {
    let mut properties = properties()?;
    properties.set(LOG_DIRS, log_dirs);
    let output = kraftd::storage(arguments, &properties)?;
    ensure!(output.status.success(), "kraftd storage {} failed: {}", arguments.join(" "), kraftd::last_words(&output));
    info!("kraftd storage {}: {}", arguments.join(" "), String::from_utf8_lossy(&output.stdout).trim());
    Ok(output.stdout)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn own() -> Stamp {
        Stamp { cluster_id: "A".into(), node_id: 1, directory_id: "D1".into() }
    }

    #[test]
    fn a_node_uses_only_the_further_volumes_that_its_order_vouches_for_and_only_as_they_were() {
        let companion = |name: &str, id: Option<&str>| {
            (name.to_owned(), Companion { directory: format!("/{name}/log"), directory_id: id.map(str::to_owned) })
        };
        let companions = [companion("a", Some("D2")), companion("b", None)].into();
        let further = ["/a/log", "/b/log", "/c/log"].map(str::to_owned).into();
        let directories = Directories { first: "/log".to_owned(), further };
        assert_eq!(in_service(&directories, &companions), "/log,/a/log,/dev/null/b/log,/dev/null/c/log");

        let is_changed = |holding: Option<Holding>| {
            let holdings = holding.map(|it| ("/a/log".to_owned(), it)).into_iter().collect();
            changed(&companions, &Further { holdings, ..Further::default() }, &own()).is_some()
        };
        let with_id =
            |id: &str| Holding::Formatted(Stamp { directory_id: id.into(), ..own() }, crate::volume::Logs::None);
        assert_eq!(
            [Some(with_id("D2")), Some(with_id("D3")), Some(Holding::Empty), None].map(is_changed),
            [false, true, true, true]
        );
    }

    #[test]
    fn a_further_volume_of_another_copy_is_unusable() {
        let volumes = ["shop", "shop", "drill"].map(|namespace| {
            let volume = tempfile::tempdir().unwrap();
            let home = Some(crate::volume::Home { namespace: namespace.into(), cluster: "demo".into() });
            store(volume.path(), LEDGER_FILE, &Ledger { home, ..Ledger::default() }).unwrap();
            volume
        });
        let [first, own, foreign] = volumes.each_ref().map(|it| format!("{}/log", it.path().display()));
        let found = Directories { first, further: vec![own.clone(), foreign.clone()] }.inspect_further().holdings;
        assert_eq!(found[&own], Holding::Empty);
        assert!(matches!(&found[&foreign], Holding::Unusable(why) if why.starts_with("comes from drill/demo")));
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
}
