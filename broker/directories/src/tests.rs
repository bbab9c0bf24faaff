use std::path::Path;

use kraftd_config::{NodeConfig, Properties};
use kraftd_log::{Disk, MemoryDisk};
use kraftd_raft::{Checkpoint, SnapshotId};

use super::*;

const DYNAMIC: &str = "controller.quorum.voters=\ncontroller.quorum.bootstrap.servers=a:9093";

fn config(changes: &str) -> NodeConfig {
    let file = format!(
        "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@a:9093,2@b:9093\nlog.dirs=/v/a,/v/b\n\
         listeners=PLAINTEXT://:9092,CONTROLLER://:9093\ncontroller.listener.names=CONTROLLER\n{changes}"
    );
    NodeConfig::new(&Properties::parse(file.as_bytes()).unwrap(), "a").unwrap()
}

fn try_format(disk: &MemoryDisk, changes: &str, how: &Format) -> Result<Formatted, StorageError> {
    format(disk, &config(changes), how, &mut fastrand::Rng::with_seed(disk.operations()), 0)
}

fn formatted() -> MemoryDisk {
    let disk = MemoryDisk::new(1);
    try_format(&disk, "", &Format::new("first")).unwrap();
    disk
}

fn start(disk: &MemoryDisk, changes: &str) -> Result<Inspected, StorageError> {
    inspect(disk, &config(changes), &mut fastrand::Rng::with_seed(99))
}

fn put(disk: &MemoryDisk, path: &str, contents: &[u8]) {
    disk.create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    disk.replace(Path::new(path), contents).unwrap();
}

fn snapshot_path() -> String {
    format!("/v/a/__cluster_metadata-0/{}", SnapshotId::BOOTSTRAP.file_name())
}

fn checkpoint(disk: &MemoryDisk, path: &str) -> Option<Checkpoint> {
    disk.read(Path::new(path)).unwrap().map(|file| Checkpoint::decode(file.into()).unwrap())
}

#[track_caller]
fn refused<T>(disk: &MemoryDisk, attempt: impl FnOnce() -> Result<T, StorageError>, expected: &str) {
    let before = disk.operations();
    let message = attempt().err().expect("it is refused").to_string();
    assert!(message.contains(expected) && message.ends_with("Nothing was changed."), "{message}");
    assert_eq!(disk.operations(), before, "{message}");
}

#[test]
fn a_format_survives_a_power_cut() {
    let disk = formatted();
    disk.crash();
    let found = start(&disk, "").unwrap();
    assert_eq!((found.cluster_id.as_str(), found.bootstrap_records.len()), ("first", 6));
    assert_eq!((found.logs.len(), &found.logs[0]), (2, &found.metadata));
    assert_ne!(found.logs[0].id, found.logs[1].id);
}

#[test]
fn a_format_that_was_cut_off_anywhere_can_be_run_again() {
    let standalone = Format { quorum: Quorum::Standalone, ..Format::new("first") };
    for operations in 0.. {
        let disk = MemoryDisk::new(operations);
        disk.crash_after(operations);
        if try_format(&disk, DYNAMIC, &standalone).is_ok() {
            break;
        }
        disk.crash();
        let was_founded = matches!(contents(&disk, Path::new("/v/a")), Ok(Contents::Formatted(_)));
        let join = Format { quorum: Quorum::Join, ignore_formatted: true, ..Format::new("first") };
        try_format(&disk, DYNAMIC, &join).unwrap();
        assert!(!start(&disk, DYNAMIC).unwrap().bootstrap_records.is_empty());
        assert_eq!(checkpoint(&disk, &snapshot_path()).is_some(), was_founded, "after {operations} operations");
    }
}

#[test]
fn a_founder_has_the_directory_id_that_the_voters_name() {
    let founders = ["1@a:9093:JEXY6aqzQY-32P5TStzaFg", "2@[::1]:9093:MvDxzVmcRsaTz33bUuRU6A"];
    for quorum in [Quorum::Standalone, Quorum::Initial(founders.map(|text| text.parse().unwrap()).into())] {
        let disk = MemoryDisk::new(1);
        try_format(&disk, DYNAMIC, &Format { quorum, ..Format::new("first") }).unwrap();
        let voters = checkpoint(&disk, &snapshot_path()).unwrap().voters.unwrap();
        let voter = voters.get(kraftd_wire::NodeId(1)).unwrap();
        assert_eq!(voter.key.directory_id, start(&disk, DYNAMIC).unwrap().metadata.id);
        assert_eq!(voter.listeners["CONTROLLER"].to_string(), "a:9093");
    }
}

#[test]
fn options_that_contradict_the_file_are_refused() {
    let disk = MemoryDisk::new(1);
    let plain = Format::new("first");
    let with = |name: &str, level| Format { features: [(name.to_owned(), level)].into(), ..plain.clone() };
    let standalone = Format { quorum: Quorum::Standalone, ..plain.clone() };
    refused(&disk, || try_format(&disk, DYNAMIC, &plain), "Give --standalone");
    refused(&disk, || try_format(&disk, "", &standalone), "controller.quorum.voters is set");
    refused(&disk, || try_format(&disk, "", &with("kraft.version", 1)), "is a dynamic quorum");
    refused(&disk, || try_format(&disk, "", &with("share.version", 3)), "share.version from 0 to 2");
    refused(&disk, || try_format(&disk, "", &Format::new("")), "is not a cluster id");
}

#[test]
fn formatting_again_touches_only_new_directories() {
    let disk = formatted();
    let three = "log.dirs=/v/a,/v/b,/v/c";
    let before = start(&disk, "").unwrap().logs;
    let ignoring = |id| Format { ignore_formatted: true, ..Format::new(id) };
    refused(&disk, || start(&disk, three), "-c FILE --ignore-formatted`");
    refused(&disk, || try_format(&disk, three, &Format::new("first")), "/v/a is already formatted");
    refused(
        &disk,
        || try_format(&disk, three, &ignoring("second")),
        "cluster first, but the cluster id given is second",
    );
    assert_eq!(try_format(&disk, three, &ignoring("first")).unwrap().directories, [Path::new("/v/c")]);
    assert_eq!(start(&disk, three).unwrap().logs[..2], before);
}

#[test]
fn another_nodes_directory_is_refused_with_both_ids() {
    let disk = formatted();
    refused(&disk, || start(&disk, "node.id=2"), "/v/a belongs to node 1, but node.id is 2. Set node.id=1");
}

#[test]
fn directories_that_do_not_belong_together_are_refused() {
    let disk = formatted();
    try_format(&disk, "log.dirs=/v/c", &Format::new("second")).unwrap();
    refused(&disk, || start(&disk, "log.dirs=/v/a,/v/c"), "cluster second, but /v/a belongs to cluster first");
    put(&disk, "/v/c/meta.properties", &disk.read(Path::new("/v/a/meta.properties")).unwrap().unwrap());
    refused(&disk, || start(&disk, "log.dirs=/v/a,/v/c"), "both have the directory id");
    put(&disk, "/v/a/__cluster_metadata-0/quorum-state", b"");
    refused(&disk, || start(&disk, "log.dirs=/v/b,/v/a"), "Set metadata.log.dir=/v/a");
}

#[test]
fn logs_without_an_identity_are_neither_served_nor_formatted() {
    for log in ["orders-0", "__cluster_metadata-0", "orders-0.0123-stray"] {
        let disk = MemoryDisk::new(1);
        put(&disk, &format!("/v/b/{log}/00000000000000000000.log"), b"");
        let expected = format!("/v/b holds logs, such as {log}, but no meta.properties");
        refused(&disk, || start(&disk, ""), &expected);
        refused(&disk, || try_format(&disk, "", &Format::new("first")), &expected);
    }
}

#[test]
fn lost_and_found_does_not_count_as_data() {
    let disk = MemoryDisk::new(1);
    put(&disk, "/v/a/lost+found/#12", b"");
    refused(&disk, || start(&disk, ""), "/v/a is not formatted");
    try_format(&disk, "", &Format::new("first")).unwrap();
    assert_eq!(start(&disk, "").unwrap().logs.len(), 2);
}

#[test]
fn a_damaged_identity_is_refused() {
    let disk = formatted();
    for (file, reason) in
        [("", "no cluster.id"), ("\0\0", "not a properties"), ("version=2\ncluster.id=x", "version is")]
    {
        put(&disk, "/v/b/meta.properties", file.as_bytes());
        refused(&disk, || start(&disk, ""), reason);
    }
}

#[test]
fn a_directory_from_before_directory_ids_gets_one_for_good() {
    let disk = formatted();
    put(&disk, "/v/b/meta.properties", b"version=0\nbroker.id=1\ncluster.id=first");
    let id = start(&disk, "").unwrap().logs[1].id;
    disk.crash();
    assert!(matches!(contents(&disk, Path::new("/v/b")), Ok(Contents::Formatted(it)) if it.directory_id == Some(id)));
}

#[test]
fn a_node_starts_without_a_failed_data_directory_but_not_without_its_metadata() {
    let disk = formatted();
    disk.fail_under(Some(Path::new("/v/b")));
    assert_eq!(start(&disk, "").unwrap().offline, [Path::new("/v/b")]);
    assert!(matches!(start(&disk, "metadata.log.dir=/v/a\nlog.dirs=/v/b"), Err(StorageError::Io { .. })));
    disk.fail_under(Some(Path::new("/v/a")));
    assert!(matches!(start(&disk, ""), Err(StorageError::Io { .. })));
}

#[test]
fn only_one_node_holds_a_directory() {
    let disk = formatted();
    let _running = start(&disk, "").unwrap();
    assert!(matches!(start(&disk, ""), Err(StorageError::Locked { .. })));
}

#[test]
fn bootstrap_records_are_found_in_the_first_snapshot_too() {
    let disk = formatted();
    let bootstrap = checkpoint(&disk, "/v/a/bootstrap.checkpoint").unwrap();
    put(&disk, &snapshot_path(), &bootstrap.encode(0));
    disk.remove_file(Path::new("/v/a/bootstrap.checkpoint")).unwrap();
    assert_eq!(start(&disk, "").unwrap().bootstrap_records, bootstrap.records);
}
