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
