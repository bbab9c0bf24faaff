//! Commits, divergence and snapshots.

use kraftd_log::Disk;
use kraftd_raft::RaftError;

use crate::net::{Net, SECOND, metadata_dir};

#[test]
fn a_commit_reaches_every_replica_without_waiting_for_a_fetch_to_expire() {
    let mut net = Net::of_static(3, 0);
    net.add(9, false);
    net.start(9);
    let leader = net.settle();
    let record = net.append(leader);
    let waited = net.run_until("the commit", |net| net.nodes.values().all(|node| node.applied.contains(&record)));
    assert!(waited < SECOND / 20, "{waited:?}");
}

#[test]
fn observers_do_not_make_a_majority() {
    let mut net = Net::of_static(3, 0);
    for id in 8..=9 {
        net.add(id, true);
        net.start(id);
    }
    let leader = net.settle();
    (1..=3).filter(|id| *id != leader).for_each(|id| net.kill(id));
    net.append(leader);
    net.run_for(10 * SECOND);
    assert_eq!(net.raft(9).end_offset(), net.raft(leader).end_offset());
    assert!(net.committed.is_empty());
}

#[test]
fn what_was_committed_survives_a_power_loss_of_all() {
    for seed in 0..20 {
        let mut net = Net::of_static(3, seed);
        let leader = net.settle();
        let record = net.append(leader);
        net.run_until("the commit", |net| !net.committed.is_empty());
        (1..=3).for_each(|id| net.crash(id));
        net.others(leader).into_iter().for_each(|id| net.start(id));
        let next = net.settle();
        assert_eq!(net.nodes[&next].applied, [record], "seed {seed}");
    }
}

#[test]
fn a_deposed_leader_drops_what_it_alone_has() {
    let mut net = Net::of_static(3, 0);
    net.commit(3);
    let old = net.settle();
    net.isolate(old);
    let lost: Vec<_> = (0..30).map(|_| net.append(old)).collect();
    net.commit(2);
    net.cut.clear();
    net.commit(1);
    assert_eq!(net.nodes[&old].applied.len(), 6);
    assert!(!lost.iter().any(|record| net.committed.contains(record)));
}

#[test]
fn a_replica_behind_the_trimmed_log_catches_up_from_a_snapshot() {
    let mut net = Net::of_static(3, 0);
    net.commit(3);
    let leader = net.settle();
    let behind = net.others(leader)[0];
    net.crash(behind);
    for _ in 0..2 {
        net.commit(40);
        net.snapshot(leader);
    }
    let files = net.node(leader).files();
    assert!(!files.contains(&"00000000000000000000.log".to_owned()), "{files:?}");
    assert_eq!(files.iter().filter(|name| name.contains(".checkpoint")).count(), 1, "{files:?}");

    net.start(behind);
    net.commit(1);
    assert_eq!((net.node(behind).snapshots_loaded, net.node(behind).applied.len()), (1, 84));
    net.crash(behind);
    net.start(behind);
    net.commit(1);
    assert_eq!(net.node(behind).applied.len(), 85);
}

/// After a restart the log starts at a segment's base, for which no snapshot names the epoch.
#[test]
fn a_replica_that_ends_where_its_restarted_leaders_log_starts_catches_up() {
    for fetched in 15..30 {
        let mut net = Net::of_static(1, 0);
        net.add(9, false);
        net.start(9);
        net.commit(fetched);
        net.kill(9);
        net.commit(30 - fetched);
        net.snapshot(1);
        net.kill(1);
        net.node(1).config.limits.retention_bytes = None;
        [1, 9].into_iter().for_each(|id| net.start(id));
        net.settle();
        assert_eq!(net.node(9).applied.len(), 30);
    }
}

#[test]
fn a_download_starts_again_when_its_snapshot_is_deleted() {
    let mut net = Net::of_static(1, 0);
    net.commit(100);
    net.snapshot(1);
    net.add(9, false);
    net.start(9);
    net.run_until("a download", |net| net.nodes[&9].files().iter().any(|name| name.ends_with(".part")));
    net.append(1);
    net.snapshot(1);
    net.settle();
    assert_eq!(net.node(9).applied.len(), 101);
    assert!(!net.node(9).files().iter().any(|name| name.ends_with(".part")));
}

#[test]
fn the_log_is_kept_behind_a_snapshot_until_retention_ends() {
    let mut net = Net::of_static(1, 0);
    net.kill(1);
    let limits = &mut net.node(1).config.limits;
    (limits.retention_bytes, limits.retention_ms) = (None, Some(100_000));
    net.start(1);
    net.commit(50);
    net.snapshot(1);
    let has_first_segment = |net: &Net| net.nodes[&1].files().contains(&"00000000000000000000.log".to_owned());
    net.run_for(99 * SECOND);
    assert!(has_first_segment(&net));
    net.run_until("the log to be trimmed", |net| !has_first_segment(net));
}

#[test]
fn a_trimmed_log_without_its_snapshot_stops_the_start() {
    let mut net = Net::of_static(1, 0);
    net.commit(50);
    net.snapshot(1);
    net.kill(1);
    let snapshot = net.node(1).files().into_iter().find(|name| name.ends_with(".checkpoint")).unwrap();
    net.node(1).disk.remove_file(&metadata_dir().join(snapshot)).unwrap();
    net.start(1);
    assert!(matches!(net.node(1).failure, Some(RaftError::MissingSnapshot { .. })));
}

#[test]
fn a_replica_keeps_committed_records_that_the_quorum_has_lost() {
    let mut net = Net::of_static(1, 0);
    net.add(9, false);
    net.start(9);
    net.commit(5);
    net.kill(1);
    let config = net.node(1).config.clone();
    net.add(1, true).config = config;
    net.start(1);
    net.run_until("the observer to stop", |net| net.nodes[&9].failure.is_some());
    assert!(matches!(net.node(9).failure, Some(RaftError::CommittedDataLost { .. })));
}

#[test]
fn a_batch_far_above_the_fetch_size_still_replicates() {
    let mut net = Net::of_static(1, 0);
    net.add(9, false);
    for id in [1, 9] {
        net.kill(id);
        net.node(id).config.limits.segment_bytes = 8 << 20;
        net.start(id);
    }
    net.with(1, |raft, now| raft.append(raft.epoch(), &[vec![7; 7 << 20].into()], now));
    net.settle();
    assert_eq!(net.node(9).applied.len(), 1);
}

/// The follower catches up over many fetches, and so holds old records long before the new epoch's first.
#[test]
fn records_of_an_earlier_epoch_are_not_committed_by_counting_replicas() {
    let mut net = Net::of_static(3, 0);
    let leader = net.settle();
    let follower = net.others(leader)[0];
    net.others(leader).into_iter().for_each(|id| net.kill(id));
    (0..30).for_each(|_| drop(net.append(leader)));
    let epoch_start = net.raft(leader).end_offset();
    net.crash(leader);
    net.start(leader);
    net.start(follower);
    net.run_until("the first commit", |net| !net.committed.is_empty());
    assert!(net.raft(follower).end_offset() > epoch_start);
}
