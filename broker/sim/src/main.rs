//! Runs a range of seeds, or replays one with its log.

use std::process::ExitCode;

use clap::Parser;
use kraftd_sim::{Outcome, Plan, Reached, Sabotage, run_many, run_with_log};
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Fewer seeds than this may miss a rare event by chance.
const SEEDS_THAT_REACH_EVERYTHING: u64 = 200;
const RANGE: u64 = 1000;

/// Runs clusters of kraftd nodes in virtual time, under faults that a seed picks.
#[derive(Parser)]
struct Arguments {
    /// The first seed
    seed: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1, conflicts_with = "log")]
    count: u64,
    /// Print the log: a level such as info or debug, or a filter such as info,kraftd_raft=trace
    #[arg(long, value_name = "FILTER")]
    log: Option<EnvFilter>,
    /// Stall data I/O for 30 seconds, in place of the random faults
    #[arg(long)]
    data_stall: bool,
    /// Tier the topics in every seed
    #[arg(long)]
    tiered: bool,
    /// Plant a fault that the checks should catch
    #[arg(long)]
    sabotage: Option<Sabotage>,
}

fn main() -> ExitCode {
    let Arguments { seed, count, log, data_stall, tiered, sabotage } = Arguments::parse();
    let plan = |seed| {
        let plan = Plan { sabotage, ..if data_stall { Plan::data_stall(seed) } else { Plan::new(seed) } };
        if tiered { plan.with_tiering() } else { plan }
    };
    let (mut reached, mut ran, mut failed) = (Reached::default(), 0, 0);
    let mut take = |outcome: Outcome| {
        reached.add(&outcome.reached);
        ran += 1;
        if outcome.violation.is_some() {
            failed += 1;
            println!("{outcome}");
        }
    };
    match log {
        Some(filter) => take(run_with_log(plan(seed), filter)),
        None => {
            let end = seed.saturating_add(count);
            for from in (seed..end).step_by(RANGE as usize) {
                let to = end.min(from.saturating_add(RANGE));
                run_many(from..to, plan, &mut take);
                if to < end {
                    eprintln!("Seeds {seed} to {} have run. To go on: {to} --count {}", to - 1, end - to);
                }
            }
        }
    }
    println!("Reached: {reached}\n{failed} of {ran} seeds failed");
    let missing = reached.missing();
    if ran >= SEEDS_THAT_REACH_EVERYTHING && !data_stall && !missing.is_empty() {
        println!("No seed reached {missing:?}");
        return ExitCode::FAILURE;
    }
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
