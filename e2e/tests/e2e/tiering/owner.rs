//! A cluster on copied directories leaves its original's objects alone.

use std::path::Path;
use std::process::Command;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::requests::{EARLIEST, delete_records};
use kraftd_e2e::tiering::Directory;
use kraftd_e2e::{Cluster, Port, attempt, kraftd, run};
use kraftd_wire::{NodeId, Offset};

use super::history::{History, wait_for_health};

const NODE: NodeId = NodeId(1);

fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-a").args([from, to]));
}

#[test]
fn a_copied_cluster_neither_writes_nor_deletes_until_it_has_a_path_of_its_own() {
    let directory = Directory::create();
    let nodes = directory.serve(Cluster::of(1, Kraftd, Combined)).set("broker.session.timeout.ms", 3000);
    let mut cluster = nodes.set("broker.heartbeat.interval.ms", 500).set("rsm.config.key.prefix", "first/").start();
    let mut history = History::create(&cluster, "t");
    let mut dropped = History::create(&cluster, "dropped");
    history.extend(&cluster, 3);
    dropped.extend(&cluster, 2);
    cluster.stop(NODE);
    let objects = directory.objects();

    // At the same address, so that only the disk tells it from its original.
    let original = cluster.node(NODE).data_dir();
    let copied = original.with_extension("copy");
    copy(&original, &copied);
    let http = Port::claim();
    cluster.node_mut(NODE).set("log.dirs", copied.display()).serve_http(&http);
    cluster.start(NODE);
    history.write(&cluster, 2);
    history.assert_whole(&cluster);
    cluster.delete_topic(&dropped.topic);
    wait_for_health(&http, "NotOwner");
    assert_eq!(directory.objects(), objects);

    cluster.stop(NODE);
    copy(&directory.root().join("first"), &directory.root().join("second"));
    cluster.node_mut(NODE).set("rsm.config.key.prefix", "second/");
    cluster.start(NODE);
    history.wait_until_tiered(&cluster);
    history.assert_whole(&cluster);
    cluster.client().call(&delete_records(&history.topic, 0, Offset(40)));
    kraftd_e2e::eventually("the copy deletes in its own path", || {
        let left = Vec::from_iter(directory.objects().into_iter().filter(|key| key.starts_with("second/t-")));
        if left.is_empty() { Ok(()) } else { Err(left) }
    });
    wait_for_health(&http, "ok");
    assert_eq!(Vec::from_iter(directory.objects().into_iter().filter(|key| key.starts_with("first/"))), objects);

    cluster.stop(NODE);
    cluster.node_mut(NODE).set("log.dirs", original.display()).set("rsm.config.key.prefix", "first/");
    cluster.start(NODE);
    assert_eq!(cluster.offset(&history.topic, 0, EARLIEST), Offset(0));
    dropped.extend(&cluster, 2);
    dropped.assert_whole(&cluster);
}

#[test]
fn a_claim_says_by_its_exit_code_whose_the_path_is() {
    let directory = Directory::create();
    let mut cluster = directory.serve(Cluster::of(1, Kraftd, Combined)).prepare();
    let node = cluster.node_mut(NODE);
    node.format();
    let file = node.config_file();
    let claim = |code: i32, words: &str| {
        let outcome = attempt(kraftd().args(["storage", "claim", "-c"]).arg(&file), "");
        let said = if code == 0 { &outcome.stdout } else { &outcome.stderr };
        assert!(outcome.status.code() == Some(code) && said.contains(words), "{outcome:?}");
    };
    claim(1, "rsm.config.owner is not set");
    node.set("rsm.config.owner", "ann").set("create.topic.policy.class.name", "example.Policy");
    claim(0, "belongs to this cluster");
    claim(0, "belongs to this cluster");
    node.set("rsm.config.owner", "bob");
    claim(3, "belongs to the owner \"ann\"");
    node.set("rsm.config.storage.root", directory.root().join("absent").display());
    claim(1, "cannot be opened");
}
