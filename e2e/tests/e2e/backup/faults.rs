//! A restore that cannot be right is refused, and leaves nothing that a node would start on.

use std::fs;

use super::*;

fn two_packs() -> (Backup, Topic, String) {
    let source = Cluster::of(1, Kraftd, Combined).start();
    let topic = source.create_topic("orders", 1, 1, &[]);
    let backup = Backup::in_a_directory();
    for value in ["one", "two"] {
        source.write(&topic, 0, &[value]);
        backup.once(&source);
    }
    (backup, topic, source.id().to_owned())
}

#[test]
fn a_damaged_or_missing_object_stops_a_restore_which_works_once_it_is_back() {
    let (backup, topic, _) = two_packs();
    let cluster = Cluster::of(1, Kraftd, Combined).prepare();
    let config = cluster.node(NODE).config_file();
    for object in [backup.files("packs").pop().unwrap(), backup.files("states").pop().unwrap()] {
        let sound = fs::read(&object).unwrap();
        let mut flipped = sound.clone();
        *flipped.last_mut().unwrap() ^= 1;
        for damaged in [&flipped[..], &sound[..sound.len() - 1], &[]] {
            fs::write(&object, damaged).unwrap();
            let name = format!("{} is damaged", object.file_name().unwrap().display());
            assert_refused(&mut backup.command("backup verify"), &name);
            assert_refused(&mut backup.restoring(&cluster, NODE, ""), &name);
        }
        fs::write(&object, sound).unwrap();
    }
    let pack = backup.files("packs").pop().unwrap();
    let aside = backup.scratch.path().join("aside");
    fs::rename(&pack, &aside).unwrap();
    assert_refused(&mut backup.command("backup verify"), "Offsets 1 to 1 of orders-0 are in no sound object");
    assert_refused(&mut backup.restoring(&cluster, NODE, ""), "lacks offsets 1 to 1 of orders-0");
    assert_refused(kraftd().arg("server").arg(&config), "a restore that was interrupted");
    assert_refused(
        kraftd().args(["storage", "format", "-t", "new", "-c"]).arg(&config),
        "a restore that was interrupted",
    );

    fs::rename(aside, pack).unwrap();
    assert_eq!(backup.restore(cluster, "").read(&topic, 0), ["one", "two"]);
}

#[test]
fn flags_under_which_nodes_could_disagree_are_refused_and_nothing_is_overwritten() {
    let (backup, _, source_id) = two_packs();
    let cluster = Cluster::of(2, Kraftd, Combined).nodes(1, Kraftd, kraftd_e2e::Roles::Broker).prepare();
    let time = backup.json("list")["time"].as_str().unwrap().to_owned();
    let refused =
        |node, flags: &str, words: &str| assert_refused(&mut backup.restoring(&cluster, NodeId(node), flags), words);
    refused(1, "--cluster-id new", &format!("--time {time}"));
    refused(1, &format!("--cluster-id={source_id} --time {time}"), "the id of the cluster that was backed up");
    refused(1, "--brokers 2,3", "leaves it out");
    refused(1, "--brokers 1,1", "each broker once");
    refused(3, "", "Give --brokers");
    assert!(!cluster.node(NODE).data_dir().exists());

    run(&mut backup.restoring(&cluster, NODE, ""));
    refused(1, "", "is already formatted");
    refused(1, "--ignore-formatted --brokers 1,2,3", "belongs to cluster");
    assert!(run(&mut backup.restoring(&cluster, NODE, "--ignore-formatted")).contains("already formatted"));
    assert_refused(&mut Backup::in_a_directory().restoring(&cluster, NodeId(2), ""), "There is no backup at");
}
