//! Voters that change (KIP-853).

use kraftd_protocol::add_raft_voter_request::Listener;
use kraftd_protocol::{AddRaftVoterRequest, RemoveRaftVoterRequest};
use kraftd_raft::RoleName;
use kraftd_wire::{Endpoint, ErrorCode, NodeId, Uuid};

use crate::net::{LISTENER, Net, SECOND};

fn add_observer(net: &mut Net, id: i32) {
    net.add(id, true);
    net.start(id);
    net.settle();
}

fn upgrade(net: &mut Net, level: i16, validate_only: bool) -> Result<(), ErrorCode> {
    let leader = net.settle();
    net.with(leader, |raft, now| raft.upgrade_kraft_version(level, validate_only, now))
        .unwrap()
        .map_err(|error| error.code)
}

#[test]
fn a_standalone_quorum_grows_and_outlives_its_founder() {
    let mut net = Net::of_dynamic(1, 0);
    for id in 2..=3 {
        add_observer(&mut net, id);
        assert_eq!(net.ask(1, net.addition(id)).error_code, ErrorCode::NONE);
    }
    net.commit(1);
    net.crash(1);
    net.commit(1);
    assert_eq!((net.voter_ids(2), net.committed.len()), (vec![1, 2, 3], 2));
}

#[test]
fn a_leader_that_removes_itself_answers_and_then_only_observes() {
    let mut net = Net::of_dynamic(3, 0);
    let old = net.settle();
    assert_eq!(net.ask(old, net.removal(old)).error_code, ErrorCode::NONE);
    assert_ne!(net.settle(), old);
    assert_eq!((net.raft(old).role(), net.voter_ids(old)), (RoleName::Follower, net.others(old)));
}

#[test]
fn voters_that_restart_after_their_leader_has_removed_itself_elect_another() {
    let mut net = Net::of_dynamic(3, 0);
    let old = net.settle();
    let others = net.others(old);
    net.tell(old, net.removal(old));
    net.run_until("the others know of the removal", |net| others.iter().all(|&id| net.voter_ids(id) == others));
    net.running().into_iter().for_each(|id| net.kill(id));
    others.iter().for_each(|&id| net.start(id));
    assert!(others.contains(&net.settle()));
}

#[test]
fn a_leader_that_crashes_while_removing_itself_leaves_no_deadlock() {
    let mut net = Net::of_dynamic(2, 0);
    let old = net.settle();
    net.isolate(old);
    net.tell(old, net.removal(old));
    net.crash(old);
    net.run_for(SECOND);
    net.cut.clear();
    net.start(old);
    net.run_until("the other to lead", |net| net.leader() == Some(net.others(old)[0]));
}

#[test]
fn a_change_that_was_not_committed_is_undone_with_its_record() {
    let mut net = Net::of_dynamic(3, 0);
    let old = net.settle();
    net.isolate(old);
    let refused = net.ask(old, net.removal(net.others(old)[0]));
    assert_eq!((refused.error_code, net.voter_ids(old).len()), (ErrorCode::REQUEST_TIMED_OUT, 2));
    net.settle();
    net.cut.clear();
    net.settle();
    assert_eq!(net.voter_ids(old), [1, 2, 3]);
}

#[test]
fn only_one_change_is_under_way_at_a_time() {
    let mut net = Net::of_dynamic(5, 0);
    let leader = net.settle();
    let others = net.others(leader);
    net.tell(leader, net.removal(others[0]));
    assert_eq!(net.ask(leader, net.removal(others[1])).error_code, ErrorCode::REQUEST_TIMED_OUT);
    net.settle();
    assert_eq!(net.voter_ids(leader).len(), 4);
}

#[test]
fn unsound_changes_are_refused_with_kafkas_codes() {
    let mut net = Net::of_dynamic(1, 0);
    add_observer(&mut net, 2);
    net.add(3, true);
    let sound = net.addition(2);
    let mut huge = sound.clone();
    huge.listeners.push(Listener { host: "h".repeat(20_000), ..Default::default() });
    for (request, code) in [
        (huge, ErrorCode::INVALID_REQUEST),
        (net.addition(1), ErrorCode::DUPLICATE_VOTER),
        (net.addition(3), ErrorCode::REQUEST_TIMED_OUT),
        (AddRaftVoterRequest { voter_directory_id: Uuid(999), ..sound.clone() }, ErrorCode::REQUEST_TIMED_OUT),
        (AddRaftVoterRequest { voter_directory_id: Uuid::ZERO, ..sound.clone() }, ErrorCode::INVALID_REQUEST),
        (AddRaftVoterRequest { listeners: Vec::new(), ..sound.clone() }, ErrorCode::INVALID_REQUEST),
        (AddRaftVoterRequest { cluster_id: Some("other".into()), ..sound.clone() }, ErrorCode::INCONSISTENT_CLUSTER_ID),
    ] {
        assert_eq!(net.ask(1, request.clone()).error_code, code, "{request:?}");
    }
    assert_eq!(net.ask(2, sound).error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    let other_disk = RemoveRaftVoterRequest { voter_directory_id: Uuid(999), ..net.removal(1) };
    for request in [net.removal(1), net.removal(2), other_disk] {
        assert_eq!(net.ask(1, request).error_code, ErrorCode::VOTER_NOT_FOUND);
    }
    assert_eq!(net.voter_ids(1), [1]);
}

#[test]
fn a_voter_with_a_new_disk_does_not_count_as_its_old_self() {
    let mut net = Net::of_dynamic(3, 0);
    let leader = net.settle();
    let (wiped, other) = (net.others(leader)[0], net.others(leader)[1]);
    net.kill(wiped);
    add_observer(&mut net, wiped);
    net.kill(other);
    net.append(leader);
    net.run_for(20 * SECOND);
    assert_eq!((net.committed.len(), net.leaders.values().last()), (0, Some(&leader)));
    assert_eq!(net.raft(leader).leading(), None);
}

#[test]
fn with_auto_join_a_new_disk_takes_the_place_of_the_old() {
    let mut net = Net::of_dynamic(3, 0);
    let leader = net.settle();
    let wiped = net.others(leader)[0];
    net.kill(wiped);
    net.add(wiped, true).config.auto_join = true;
    net.start(wiped);
    net.run_until("it to be a voter", |net| net.raft(leader).voters().contains(net.nodes[&wiped].config.local));
    assert_eq!(net.voter_ids(leader), [1, 2, 3]);
}

#[test]
fn voters_that_have_moved_correct_their_entries() {
    let mut net = Net::of_dynamic(3, 0);
    net.settle();
    let moved = |id: i32| Endpoint::new(id.to_string(), 19093);
    for id in 1..=3 {
        net.kill(id);
        net.node(id).config.listeners.insert(LISTENER.into(), moved(id));
        net.start(id);
    }
    net.run_until("the new addresses", |net| {
        net.raft(1).voters().iter().all(|voter| voter.listeners[LISTENER] == moved(voter.key.id.0))
    });
}

#[test]
fn voters_survive_in_snapshots() {
    let mut net = Net::of_dynamic(3, 0);
    net.commit(50);
    for id in 1..=3 {
        net.snapshot(id);
        net.crash(id);
        net.start(id);
    }
    add_observer(&mut net, 4);
    assert_eq!((net.node(4).snapshots_loaded, net.raft(4).kraft_version(), net.voter_ids(4)), (1, 1, vec![1, 2, 3]));
}

#[test]
fn a_static_quorum_is_upgraded_once_every_voter_has_told_its_directory() {
    let mut net = Net::of_static(3, 0);
    net.kill(3);
    let leader = net.settle();
    assert_eq!(net.ask(leader, net.removal(3)).error_code, ErrorCode::UNSUPPORTED_VERSION);
    assert_eq!(upgrade(&mut net, 1, false), Err(ErrorCode::INVALID_UPDATE_VERSION));

    net.start(3);
    net.run_for(SECOND);
    assert_eq!((upgrade(&mut net, 1, true), net.raft(leader).kraft_version()), (Ok(()), 0));
    assert_eq!(upgrade(&mut net, 1, false), Ok(()));
    for (level, outcome) in
        [(0, Err(ErrorCode::INVALID_UPDATE_VERSION)), (1, Ok(())), (2, Err(ErrorCode::INVALID_UPDATE_VERSION))]
    {
        assert_eq!(upgrade(&mut net, level, false), outcome);
    }
    for id in 1..=3 {
        assert_eq!(net.raft(3).voters().get(NodeId(id)).unwrap().key, net.nodes[&id].config.local);
    }
    net.crash(leader);
    net.start(leader);
    let leader = net.settle();
    assert_eq!(net.ask(leader, net.removal(3)).error_code, ErrorCode::NONE);
}
