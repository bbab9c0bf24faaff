//! `make bench`: the same measurements of Apache Kafka and of kraftd, one after the other, and a table of ratios.

mod backup;
mod chart;
mod cold;
mod crowds;
mod faults;
mod growth;
mod load;
mod operator;
mod partitions;
mod planning;
mod relay;
mod rows;
mod table;
mod tenants;
mod tiering;
mod tls;

use std::fs;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use kraftd_e2e::{Engine, target_dir};

use rows::{Plan, Row};

/// Measures kraftd beside Apache Kafka. docs/performance.md has the method.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    bench: Bench,
    /// Runs of each row. The table shows their median and their range.
    #[arg(long, global = true, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=100))]
    repeats: u64,
}

#[derive(Subcommand)]
enum Bench {
    /// Three nodes of Apache Kafka, and then three of kraftd.
    Brokers(Brokers),
    /// What kraftd's costs come to at ten times the partitions, connections, groups and log size.
    Growth {
        /// The lesser number of partitions and connections. There are twice as many groups, and half as many MiB.
        #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(2..=1000))]
        size: u16,
    },
    /// A backup and a restore beside a plain copy, at a size and at ten times that.
    Backup {
        /// The lesser size, in MiB.
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=10_000))]
        size: u32,
        /// Seconds of steady load, under which the lag is watched.
        #[arg(long, default_value_t = 35, value_parser = clap::value_parser!(u64).range(1..=3600))]
        seconds: u64,
    },
    /// Tiered storage on a directory: Apache Kafka with Aiven's plug-in, and then kraftd.
    Tiering {
        /// The lesser history, in MiB. The disk must hold twelve times as much.
        #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(128..=2000))]
        history: u16,
        /// Leaves Apache Kafka out.
        #[arg(long)]
        kraftd_only: bool,
    },
    /// The CPU time that a plan for balancing by traffic takes.
    Planning {
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(i32).range(15..=1000))]
        brokers: i32,
        #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(10_000..=10_000_000))]
        partitions: u32,
    },
    /// The operator, under e2e/kubernetes/test.
    Operator {
        /// How many clusters it has when its memory is measured.
        #[arg(long, default_value_t = 20)]
        clusters: usize,
    },
    /// The operator with many tenants of one cluster, under e2e/kubernetes/test.
    Tenants {
        /// Each has 15 topics and 10 users.
        #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=1000))]
        namespaces: u16,
    },
}

#[derive(Args)]
struct Brokers {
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
    /// The size of the row `partitions`.
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(i32).range(1..=10_000))]
    partitions: i32,
}

fn main() {
    let Arguments { bench, repeats } = Arguments::parse();
    let table = match bench {
        Bench::Brokers(arguments) => brokers(arguments, repeats),
        Bench::Growth { size } => {
            let [small, large] = [size, 10 * size].map(|size| growth::measure(size, repeats));
            table::compare([(&format!("N = {size}"), &small), (&format!("N = {}", 10 * size), &large)])
        }
        Bench::Backup { size, seconds } => {
            let [small, large] =
                [size, 10 * size].map(|mib| backup::measure(mib, repeats, Duration::from_secs(seconds)));
            table::compare([(&format!("{size} MiB"), &small), (&format!("{} MiB", 10 * size), &large)])
        }
        Bench::Tiering { history, kraftd_only: true } => {
            table::list(&tiering::measure(Engine::Kraftd, history, repeats))
        }
        Bench::Tiering { history, kraftd_only: false } => {
            let [kafka, kraftd] =
                [Engine::ApacheKafka, Engine::Kraftd].map(|it| tiering::measure(it, history, repeats));
            table::compare([("Apache Kafka", &kafka), ("kraftd", &kraftd)])
        }
        Bench::Planning { brokers, partitions } => table::list(&planning::measure(brokers, partitions, repeats)),
        Bench::Tenants { namespaces } => table::list(&tenants::measure(namespaces)),
        Bench::Operator { clusters } => table::list(&operator::measure(clusters, repeats)),
    };
    print!("\n{table}");
}

fn brokers(arguments: Brokers, repeats: u64) -> String {
    let Brokers { rows, kraftd_only, warm_up, seconds, partitions } = arguments;
    let rows = if rows.is_empty() { clap::ValueEnum::value_variants().to_vec() } else { rows };
    let plan = Plan { rows, run: Duration::from_secs(seconds), repeats, partitions };
    let kafka = (!kraftd_only).then(|| rows::measure(Engine::ApacheKafka, &plan, Duration::from_secs(warm_up)));
    let kraftd = rows::measure(Engine::Kraftd, &plan, Duration::ZERO);
    let Some(kafka) = kafka else { return table::list(&kraftd) };
    let path = target_dir().join("bench.svg");
    fs::write(&path, chart::render(&kafka, &kraftd)).expect("the target directory can be written");
    eprintln!("The chart is {}", path.display());
    table::compare([("Apache Kafka", &kafka), ("kraftd", &kraftd)])
}
