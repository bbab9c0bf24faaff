//! Whole clusters under faults, and proof that the checks catch what they are meant to.

use kraftd_sim::{Invariant, Plan, Reached, Sabotage, run, run_many};

/// Runs the plans, fails on any violation, and gives what they reached.
fn all_pass(seeds: std::ops::Range<u64>, plan: fn(u64) -> Plan) -> Reached {
    let (mut reached, mut failures) = (Reached::default(), Vec::new());
    run_many(seeds, plan, |outcome| {
        reached.add(&outcome.reached);
        failures.extend(outcome.violation.is_some().then(|| outcome.to_string()));
    });
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    reached
}

/// Passes once some plan breaks one of `invariants` under the sabotage.
fn is_caught(sabotage: Sabotage, plan: fn(u64) -> Plan, invariants: &[Invariant]) {
    let mut broken = (0..100).filter_map(|seed| run(Plan { sabotage: Some(sabotage), ..plan(seed) }).violation);
    assert!(broken.any(|violation| invariants.contains(&violation.invariant)), "{sabotage:?} went unnoticed");
}

#[test]
fn two_hundred_seeds_pass_and_reach_every_event() {
    let reached = all_pass(0..200, Plan::new);
    println!("{reached}");
    assert_eq!(reached.missing(), []);
}

#[test]
fn seeds_that_reach_rare_states_pass() {
    for (seed, state) in [
        (1490, "an epoch goes on after one that wrote nothing"),
        (5175, "a coordinator's write fails after a load that waited long for followers"),
        (7757, "a producer is sent back to a deposed leader, which lacks its last batches"),
        (11856, "a follower's uncommitted records end where its leader's log starts"),
        (14318, "a log is cut and grows again just after its move"),
        (16212, "a dead process's registration arrives after its successor's"),
        (22956, "a flipped bit ages a segment in its time index"),
        (29946, "a transaction's write is sent back to a deposed leader, which lacks its last batches"),
        (52553, "a voter is killed between fetching a snapshot and dropping its log, which diverges"),
        (52899, "a voter's log ends where that of its restarted leader starts"),
        (66905, "a follower truncates just after a batch whose base offset has a flipped bit"),
        (68740, "an eligible leader replica cannot fetch past damage in the only replica in sync"),
        (85135, "a damaged replica cuts its log before its leader learns that it has left the ISR"),
        (93776, "a log is moved after a flipped bit has put a batch's last offset beyond its end"),
    ] {
        let outcome = run(Plan::new(seed));
        assert!(outcome.violation.is_none(), "{state}: {outcome}");
    }
}

#[test]
fn a_seed_run_twice_gives_the_same_trace() {
    let trace = |seed| run(Plan { transactors: 2, commits_offsets: true, ..Plan::new(seed) }).trace;
    let traces = [0, 1, 2].map(trace);
    assert_eq!([2, 1, 0].map(trace), [traces[2], traces[1], traces[0]]);
    assert_ne!(traces[0], traces[1]);
}

#[test]
fn stalled_data_io_fences_no_broker_and_starts_no_election() {
    all_pass(0..6, Plan::data_stall);
}

#[test]
fn a_stall_that_reaches_the_control_lane_is_caught() {
    is_caught(Sabotage::SharedLanes, Plan::data_stall, &[Invariant::StallCostsNoLeadership]);
}

const LOSS: [Invariant; 3] =
    [Invariant::LogsMatch, Invariant::NoCommittedRecordLost, Invariant::NoAcknowledgedRecordLost];

#[test]
fn disks_that_lie_about_fsync_are_caught() {
    is_caught(Sabotage::LyingDisks, |seed| Plan { synced_writes: true, ..Plan::new(seed) }, &LOSS);
}

#[test]
fn unclean_elections_are_caught() {
    is_caught(Sabotage::UncleanElections, Plan::new, &LOSS);
}

#[test]
fn retries_without_a_producer_id_are_caught() {
    is_caught(Sabotage::NoIdempotence, Plan::new, &[Invariant::NoDuplicates]);
}
