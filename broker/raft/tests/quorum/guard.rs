//! An observer whose quorum has lost metadata that was committed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use kraftd_log::{Disk, Storage};
use kraftd_raft::{RaftError, Voter, accept_loss, found_anew, is_only_voter};
use kraftd_wire::NodeId;

use crate::net::{Net, SECOND, metadata_dir};

const OBSERVER: i32 = 9;

/// A lone voter and an observer, with five committed records.
fn pair() -> Net {
    let mut net = Net::of_static(1, 0);
    net.add(OBSERVER, false);
    net.start(OBSERVER);
    net.commit(5);
    net
}

/// Starts the voter on an empty disk, where it uses the same epoch and offsets again.
fn start_over(net: &mut Net) {
    net.kill(1);
    let config = net.node(1).config.clone();
    net.add(1, true).config = config;
    net.committed.clear();
    net.start(1);
}

fn segments(net: &Net, dir: &Path) -> Vec<u8> {
    let disk = &net.nodes[&OBSERVER].disk;
    let names = disk.list(dir).unwrap().into_iter().map(|file| file.name).filter(|name| name.ends_with(".log"));
    names.flat_map(|name| disk.read(&dir.join(name)).unwrap().unwrap()).collect()
}

fn accept(net: &Net, id: i32) -> PathBuf {
    let node = &net.nodes[&id];
    accept_loss(&node.disk, Path::new("/data"), node.config.may_vote, 0).unwrap().unwrap()
}

fn failure(net: &mut Net) -> RaftError {
    net.run_until("the observer to stop", |net| net.nodes[&OBSERVER].failure.is_some());
    net.node(OBSERVER).failure.take().unwrap()
}

/// The observer was down when the quorum started over, and has found that out.
fn diverged(records_since: usize) -> (Net, Vec<u8>) {
    let mut net = pair();
    net.kill(OBSERVER);
    let copy = segments(&net, &metadata_dir());
    start_over(&mut net);
    net.commit(records_since);
    net.start(OBSERVER);
    assert!(matches!(failure(&mut net), RaftError::CommittedDataLost { .. }));
    (net, copy)
}

#[test]
fn a_replica_that_was_down_keeps_its_copy_however_long_the_new_log_has_grown() {
    for records_since in [0, 4, 5, 20] {
        let (net, copy) = diverged(records_since);
        assert_eq!(segments(&net, &metadata_dir()), copy);
    }
}

#[test]
fn a_replica_that_has_stopped_for_the_loss_starts_no_more() {
    let (mut net, copy) = diverged(0);
    net.commit(50);
    net.snapshot(1);
    for _ in 0..3 {
        net.start(OBSERVER);
        assert!(matches!(failure(&mut net), RaftError::StillDiverged { .. }));
    }
    assert_eq!(segments(&net, &metadata_dir()), copy);
}

#[test]
fn once_the_loss_is_accepted_the_replica_follows_and_its_copy_lies_aside() {
    let (mut net, copy) = diverged(2);
    let aside = accept(&net, OBSERVER);
    net.crash(OBSERVER);
    net.start(OBSERVER);
    net.commit(1);
    assert_eq!(net.nodes[&OBSERVER].applied.len(), 3);
    assert_eq!(segments(&net, &aside), copy);
}

fn found(net: &mut Net, id: i32) {
    let now = net.now;
    let node = net.node(id);
    let voter = Voter::new(node.config.local, node.config.listeners.clone());
    found_anew(&Storage::new(Arc::new(node.disk.clone()), 8), Path::new("/data"), voter, now.unix_ms).unwrap();
}

#[test]
fn a_quorum_founded_from_a_shorter_log_is_followed_only_once_the_loss_is_accepted() {
    for is_accepted in [false, true] {
        let mut net = pair();
        net.add(2, true);
        net.start(2);
        net.settle();
        net.kill(2);
        net.commit(3);
        [1, OBSERVER].into_iter().for_each(|id| net.kill(id));
        net.committed.truncate(5);
        found(&mut net, 2);
        if is_accepted {
            accept(&net, OBSERVER);
        }
        [2, OBSERVER].into_iter().for_each(|id| net.start(id));
        net.run_for(10 * SECOND);
        let observer = net.node(OBSERVER);
        assert_eq!(observer.failure.is_none(), is_accepted);
        assert_eq!(observer.applied.len(), if is_accepted { 5 } else { 0 });
    }
}

#[test]
fn the_quorum_can_be_founded_anew_from_the_copy_that_was_kept() {
    let (mut net, _) = diverged(0);
    net.kill(1);
    let config = &mut net.node(OBSERVER).config;
    config.may_vote = true;
    config.listeners = [(crate::net::LISTENER.into(), crate::net::endpoint(OBSERVER))].into();
    found(&mut net, OBSERVER);
    net.start(OBSERVER);
    assert_eq!(net.settle(), OBSERVER);
    assert_eq!(net.nodes[&OBSERVER].applied.len(), 5);
}

#[test]
fn a_loss_that_is_accepted_beforehand_leaves_nothing_of_the_old_history() {
    for (has_snapshot, elections) in [(false, 0), (true, 0), (false, 3)] {
        let mut net = pair();
        for _ in 0..elections {
            net.kill(1);
            net.start(1);
            net.commit(1);
        }
        if has_snapshot {
            net.snapshot(OBSERVER);
        }
        net.kill(OBSERVER);
        start_over(&mut net);
        net.leaders.retain(|epoch, _| epoch.0 <= 1);
        net.commit(if has_snapshot { 2 } else { 20 });
        accept(&net, OBSERVER);
        net.crash(OBSERVER);
        net.start(OBSERVER);
        net.commit(1);
        assert_eq!(net.nodes[&OBSERVER].applied, net.committed);
    }
}

#[test]
fn a_voter_that_has_set_its_log_aside_keeps_its_vote_and_elects_nobody_who_lacks_records() {
    let mut net = Net::of_static(3, 0);
    let leader = net.settle();
    let behind = leader % 3 + 1;
    let emptied = behind % 3 + 1;
    net.kill(behind);
    net.commit(3);
    [leader, emptied].into_iter().for_each(|id| net.kill(id));
    accept(&net, emptied);
    assert!(net.nodes[&emptied].files().contains(&"quorum-state".to_owned()));
    [behind, emptied].into_iter().for_each(|id| net.start(id));
    net.run_for(20 * SECOND);
    assert_eq!(net.leader(), None);
}

#[test]
fn a_voter_of_the_old_quorum_follows_the_founder_which_is_the_only_voter() {
    let mut net = Net::of_dynamic(3, 0);
    net.commit(5);
    (1..=3).for_each(|id| net.kill(id));
    found(&mut net, 1);
    let is_alone = |id| {
        let storage = Storage::new(Arc::new(net.nodes[&id].disk.clone()), 8);
        is_only_voter(&storage, Path::new("/data"), NodeId(id), &[], net.now.unix_ms)
    };
    assert_eq!([1, 2].map(is_alone), [true, false]);
    accept(&net, 2);
    [1, 2].into_iter().for_each(|id| net.start(id));
    net.commit(1);
    assert_eq!(net.nodes[&2].applied.len(), 6);
}
