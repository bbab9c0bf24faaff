//! Who leads, and how soon.

use kraftd_log::Disk;
use kraftd_raft::{RaftError, RoleName};
use kraftd_wire::NodeId;

use crate::net::{Net, SECOND, metadata_dir};

/// Runs `scenario` with many seeds, on a settled quorum of three and its leader.
fn on_three(scenario: impl Fn(&mut Net, i32)) {
    for seed in 0..20 {
        println!("seed {seed}");
        let mut net = Net::of_static(3, seed);
        let leader = net.settle();
        scenario(&mut net, leader);
    }
}

#[test]
fn a_lone_voter_leads_from_its_start_and_after_each_restart() {
    let mut net = Net::of_static(1, 0);
    assert_eq!(net.leader(), Some(1));
    let record = net.append(1);
    net.crash(1);
    net.start(1);
    assert_eq!((net.leader(), &net.nodes[&1].applied), (Some(1), &vec![record]));
}

#[test]
fn a_quiet_quorum_keeps_its_leader() {
    let mut net = Net::of_static(5, 0);
    let leader = net.settle();
    net.run_for(60 * SECOND);
    assert_eq!((net.leader(), net.leaders.len()), (Some(leader), 1));
}

#[test]
fn a_leader_whose_port_refuses_is_replaced_at_once_in_one_election() {
    on_three(|net, leader| {
        let epoch = net.raft(leader).epoch();
        net.kill(leader);
        assert!(net.run_until("a new leader", |net| net.leader().is_some()) < SECOND / 5);
        assert_eq!(net.leaders.keys().last(), Some(&epoch.next()));
    });
}

#[test]
fn a_silent_leader_is_given_the_fetch_timeout_and_then_resigns_by_itself() {
    on_three(|net, leader| {
        net.isolate(leader);
        let waited = net.run_until("a new leader", |net| net.leader().is_some_and(|new| new != leader));
        assert!(waited > SECOND * 3 / 2 && waited < 3 * SECOND, "{waited:?}");
        net.run_for(3 * SECOND - waited + SECOND / 100);
        assert_eq!(net.raft(leader).role(), RoleName::Resigned);
    });
}

#[test]
fn a_voter_that_was_cut_off_returns_without_an_election() {
    on_three(|net, leader| {
        let (epoch, follower) = (net.raft(leader).epoch(), net.others(leader)[0]);
        net.isolate(follower);
        net.run_for(15 * SECOND);
        net.cut.clear();
        assert_eq!((net.settle(), net.raft(follower).epoch()), (leader, epoch));
    });
}

#[test]
fn a_voter_that_cannot_reach_the_leader_does_not_depose_it() {
    on_three(|net, leader| {
        let follower = net.others(leader)[0];
        net.cut.extend([(leader, follower), (follower, leader)]);
        net.run_for(15 * SECOND);
        assert_eq!(net.leader(), Some(leader));
    });
}

#[test]
fn a_leader_that_shuts_down_hands_over_to_the_most_up_to_date_voter() {
    on_three(|net, leader| {
        let (behind, ahead) = (net.others(leader)[0], net.others(leader)[1]);
        net.crash(behind);
        net.commit(20);
        net.start(behind);
        net.with(leader, |raft, now| {
            raft.begin_shutdown(now);
            Ok(())
        });
        assert!(!net.raft(leader).may_close());
        let waited = net.run_until("the handover", |net| net.raft(leader).may_close() && net.leader().is_some());
        assert!(waited < SECOND / 5, "{waited:?}");
        assert_eq!(net.leader(), Some(ahead));
    });
}

#[test]
fn a_restarted_leader_never_leads_its_old_epoch() {
    on_three(|net, leader| {
        let epoch = net.raft(leader).epoch();
        net.crash(leader);
        net.start(leader);
        assert_eq!(net.raft(leader).role(), RoleName::Resigned);
        let next = net.settle();
        assert!(net.raft(next).epoch() > epoch);
    });
}

#[test]
fn voters_without_pre_vote_can_still_elect() {
    on_three(|net, leader| {
        net.nodes.values_mut().for_each(|node| node.old = true);
        net.kill(leader);
        assert_ne!(net.settle(), leader);
    });
}

#[test]
fn an_observer_finds_each_leader_through_the_bootstrap_servers_and_never_stands() {
    on_three(|net, leader| {
        net.add(9, false);
        net.start(9);
        net.commit(1);
        net.kill(leader);
        let follows_another = |net: &Net| net.raft(9).leader().is_some_and(|(id, _)| id != NodeId(leader));
        assert!(net.run_until("the observer to follow", follows_another) < SECOND / 2);
        let epoch = net.raft(9).epoch();
        (1..=3).for_each(|id| net.kill(id));
        net.run_for(5 * SECOND);
        assert_eq!((net.raft(9).role(), net.raft(9).epoch()), (RoleName::Unattached, epoch));
    });
}

#[test]
fn a_voter_of_another_cluster_changes_nothing() {
    on_three(|net, leader| {
        let (stray, epoch) = (net.others(leader)[0], net.raft(leader).epoch());
        net.kill(stray);
        let config = net.node(stray).config.clone();
        net.add(stray, true).config = kraftd_raft::RaftConfig { cluster_id: "another".into(), ..config };
        net.start(stray);
        net.run_for(5 * SECOND);
        assert_eq!((net.leader(), net.raft(leader).epoch()), (Some(leader), epoch));
        assert!(!net.node(stray).files().contains(&"quorum-state".to_owned()));
    });
}

#[test]
fn a_damaged_quorum_state_stops_the_start() {
    let mut net = Net::of_static(1, 0);
    net.kill(1);
    net.node(1).disk.replace(&metadata_dir().join("quorum-state"), b"{\"leaderId\":").unwrap();
    net.start(1);
    assert!(matches!(net.node(1).failure, Some(RaftError::QuorumState { .. })));
}
