//! The program behind `make operator-chaos`.

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use kraftd_e2e::kubernetes::chaos::{self, Kind};

/// Takes random steps against the operator. docs/kubernetes-testing.md has the steps and the checks.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many steps to take, over all seeds.
    #[arg(long, default_value_t = 100)]
    steps: u32,
    /// The kinds of fault; by default all.
    kinds: Vec<Kind>,
}

fn main() -> ExitCode {
    let Arguments { seed, steps, kinds } = Arguments::parse();
    let summary = chaos::run(seed, steps, if kinds.is_empty() { Kind::value_variants() } else { &kinds });
    println!("{summary}");
    if summary.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
