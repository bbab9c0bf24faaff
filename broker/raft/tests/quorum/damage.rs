//! Bits that flip in the metadata log of a stopped voter, and disks that are replaced.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_log::{Disk, Storage};
use kraftd_raft::{RaftError, Voter, found_anew};

use crate::net::{Net, SECOND, metadata_dir};

fn stop(net: &mut Net, id: i32) {
    let now = net.now;
    net.node(id).raft.take().unwrap().close(now).unwrap();
    net.kill(id);
}

fn segments(net: &Net, id: i32) -> Vec<(String, Vec<u8>)> {
    let names = net.nodes[&id].files().into_iter().filter(|name| name.ends_with(".log"));
    let read = |name: &str| net.nodes[&id].disk.read(&metadata_dir().join(name)).unwrap().unwrap();
    names.map(|name| (name.clone(), read(&name))).filter(|(_, bytes)| !bytes.is_empty()).collect()
}

/// Flips a bit `before` bytes ahead of where the value of `record` starts.
fn damage(net: &Net, id: i32, record: &Bytes, before: usize) {
    let value = [&record[..], &[0]].concat();
    let find = |(name, bytes): (String, Vec<u8>)| {
        let position = bytes.windows(value.len()).position(|window| window == value)? - before;
        Some((name, position, bytes[position]))
    };
    let (name, position, byte) = segments(net, id).into_iter().find_map(find).unwrap();
    let file = net.nodes[&id].disk.open(&metadata_dir().join(name)).unwrap();
    file.write_all_at(&[&[byte ^ 1]], position as u64).and_then(|()| file.sync()).unwrap();
}

/// The value itself, and the length of its batch.
const PLACES: [usize; 2] = [0, 57];

fn lone_voter() -> Net {
    let mut net = Net::of_static(1, 0);
    net.kill(1);
    net.node(1).config.limits.retention_bytes = None;
    net.start(1);
    net.commit(30);
    net
}

#[test]
fn damage_that_a_snapshot_stands_for_costs_no_record() {
    for (record, before) in (0..30).flat_map(|record| PLACES.map(|before| (record, before))) {
        let mut net = lone_voter();
        net.snapshot(1);
        net.commit(5);
        net.crash(1);
        damage(&net, 1, &net.committed[record], before);
        for _ in 0..2 {
            net.start(1);
            net.add(9, false);
            net.start(9);
            net.commit(1);
            assert!([1, 9].iter().all(|id| net.nodes[id].applied == net.committed), "record {record}");
            [1, 9].into_iter().for_each(|id| net.crash(id));
        }
        assert_eq!(net.committed.len(), 37);
    }
}

#[test]
fn a_lone_voter_reports_damage_and_cuts_nothing_until_it_is_told_to() {
    for (record, before) in (0..30).flat_map(|record| PLACES.map(|before| (record, before))) {
        let mut net = lone_voter();
        stop(&mut net, 1);
        damage(&net, 1, &net.committed[record], before);
        let damaged = segments(&net, 1);
        for _ in 0..3 {
            net.start(1);
            let failure = net.node(1).failure.take();
            assert!(
                matches!(failure, Some(RaftError::Damaged { offset, .. }) if offset.0 == record as i64 + 2),
                "{record} {failure:?}"
            );
            assert_eq!(segments(&net, 1), damaged);
        }
        let (now, node) = (net.now, net.node(1));
        let voter = Voter::new(node.config.local, node.config.listeners.clone());
        found_anew(&Storage::new(Arc::new(node.disk.clone()), 8), Path::new("/data"), voter, now.unix_ms).unwrap();
        net.start(1);
        net.settle();
        assert_eq!(net.nodes[&1].applied, net.committed[..record]);
    }
}

#[test]
fn a_voter_that_has_cut_damage_helps_elect_no_log_that_lacks_it() {
    for seed in 0..10 {
        let mut net = Net::of_dynamic(3, seed);
        let leader = net.settle();
        let [damaged, behind] = net.others(leader)[..] else { unreachable!() };
        net.kill(behind);
        net.commit(5);
        net.kill(leader);
        stop(&mut net, damaged);
        damage(&net, damaged, &net.committed[seed as usize % 5], 0);
        net.start(damaged);
        if seed % 2 == 0 {
            net.crash(damaged);
            net.start(damaged);
        }
        net.start(behind);
        net.run_for(30 * SECOND);
        assert_eq!(net.leaders.len(), 1);

        net.start(leader);
        assert_eq!(net.settle(), leader);
        net.kill(behind);
        net.commit(1);
        net.kill(leader);
        net.start(behind);
        assert_eq!(net.settle(), damaged);
        assert_eq!(net.nodes[&behind].applied.len(), 6);
    }
}

/// Gives a voter of a static quorum an empty disk.
fn wipe(net: &mut Net, id: i32) {
    let voters = net.node(id).config.static_voters.clone();
    net.kill(id);
    net.add(id, true).config.static_voters = voters;
}

#[test]
fn a_static_voter_on_a_new_disk_helps_elect_nobody_until_it_has_caught_up() {
    for seed in 0..10 {
        let mut net = Net::of_static(3, seed);
        let leader = net.settle();
        net.commit(1);
        let [wiped, behind] = net.others(leader)[..] else { unreachable!() };
        net.kill(behind);
        net.commit(5);
        net.kill(leader);
        wipe(&mut net, wiped);
        net.start(behind);
        for _ in 0..2 {
            net.start(wiped);
            net.run_for(30 * SECOND);
            assert_eq!(net.leader(), None);
            net.crash(wiped);
        }

        net.start(wiped);
        net.start(leader);
        assert_eq!(net.settle(), leader);
        net.commit(1);
        net.kill(leader);
        net.settle();
        assert!([wiped, behind].iter().all(|id| net.nodes[id].applied.len() == 7));
    }
}
