//! `make bench`: the same measurements of Apache Kafka and of kraftd, one after the other, and a table of ratios.

mod load;
mod rows;
mod table;

use std::time::Duration;

use clap::Parser;
use kraftd_e2e::Engine;

use rows::{Plan, Row};

/// Measures kraftd beside Apache Kafka. docs/performance.md has the method.
#[derive(Parser)]
struct Arguments {
    /// The rows to measure; all of them if none is named.
    rows: Vec<Row>,
    /// Leaves Apache Kafka out.
    #[arg(long)]
    kraftd_only: bool,
    /// Seconds of load before Apache Kafka is measured, for its compiler threads to go quiet.
    #[arg(long, default_value_t = 180)]
    warm_up: u64,
    /// Seconds that each run of a load lasts.
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
    /// Runs of each row. The table shows their median and their range.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=100))]
    repeats: u64,
}

fn main() {
    let arguments = Arguments::parse();
    let plan = Plan {
        rows: if arguments.rows.is_empty() { clap::ValueEnum::value_variants().to_vec() } else { arguments.rows },
        run: Duration::from_secs(arguments.seconds),
        repeats: arguments.repeats,
    };
    let warm_up = Duration::from_secs(arguments.warm_up);
    let kafka = (!arguments.kraftd_only).then(|| rows::measure(Engine::ApacheKafka, &plan, warm_up));
    let kraftd = rows::measure(Engine::Kraftd, &plan, Duration::ZERO);
    print!("\n{}", table::render(kafka.as_ref(), &kraftd));
}
