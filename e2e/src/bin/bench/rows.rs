//! What is measured of the brokers, and in which order.

use std::thread::sleep;
use std::time::{Duration, Instant};

use kraftd_e2e::{Cluster, Engine};

use crate::faults::{self, Fault};
use crate::load::{self, GIB, MIB, Workload};
use crate::table::{Figures, Measure};
use crate::{cold, partitions, relay, tls};

/// A measurement that can be asked for by name. Each gives one line of the table, or a few.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Row {
    Cpu,
    Relay,
    Lz4,
    Tls,
    Throughput,
    SmallWrites,
    Latency,
    ColdReader,
    Memory,
    StartUp,
    Failover,
    Silence,
    Roll,
    Partitions,
}

const LOADS: [(Row, Workload); 5] = [
    (Row::Cpu, load::STREAM),
    (Row::Lz4, load::LZ4_STREAM),
    (Row::Throughput, load::FLOOD),
    (Row::SmallWrites, load::SMALL_WRITES),
    (Row::Latency, load::TRICKLE),
];

pub struct Plan {
    pub rows: Vec<Row>,
    pub run: Duration,
    pub repeats: u64,
    pub partitions: i32,
}

impl Plan {
    fn has(&self, row: Row) -> bool {
        self.rows.contains(&row)
    }

    /// How often `row` is measured.
    fn runs(&self, row: Row) -> std::ops::Range<u64> {
        0..if self.has(row) { self.repeats } else { 0 }
    }
}

pub fn measure(engine: Engine, plan: &Plan, warm_up: Duration) -> Figures {
    eprintln!("{engine:?}");
    let mut figures = Figures::default();
    if plan.rows.iter().any(|row| ![Row::Tls, Row::Relay].contains(row)) {
        measure_plain(engine, plan, warm_up, &mut figures);
    }
    if plan.has(Row::Tls) {
        let (cluster, _ports) = tls::start(engine);
        warm(&cluster, &[(Row::Tls, load::STREAM)], plan.run, warm_up);
        plan.runs(Row::Tls).for_each(|_| under_load(&cluster, Row::Tls, load::STREAM, plan.run, &mut figures));
    }
    figures
}

/// Whatever restarts a node comes last, because it leaves a cold JVM behind.
fn measure_plain(engine: Engine, plan: &Plan, warm_up: Duration, figures: &mut Figures) {
    let mut cluster = start(engine, plan, figures);
    if plan.has(Row::StartUp) || plan.has(Row::Memory) {
        for _ in 1..plan.repeats {
            drop(cluster);
            cluster = start(engine, plan, figures);
        }
    }
    // Peak memory is that under all of the loads.
    let needs_all = [Row::Memory, Row::ColdReader, Row::Partitions].into_iter().any(|row| plan.has(row));
    let loads: Vec<_> = LOADS.into_iter().filter(|&(row, _)| plan.has(row) || needs_all).collect();
    warm(&cluster, &loads, plan.run, warm_up);
    for _ in 0..plan.repeats {
        if engine == Engine::Kraftd && plan.has(Row::Relay) {
            figures.add(Measure::RelayCpu, relay::cpu_for_gib(plan.run));
        }
        for (row, workload) in LOADS.into_iter().filter(|&(row, _)| plan.has(row)) {
            under_load(&cluster, row, workload, plan.run, figures);
        }
    }
    if plan.has(Row::ColdReader) {
        cold::measure(&cluster, plan, figures);
    }
    if plan.has(Row::Memory) {
        figures.add(Measure::PeakMemory, load::memory_mib(&cluster, "VmHWM"));
    }
    if plan.has(Row::Partitions) {
        partitions::measure(&mut cluster, plan, figures);
    }
    for _ in plan.runs(Row::Silence) {
        figures.add(Measure::SilentNode, faults::longest_wait(&mut cluster, Fault::Pause, false));
        figures.add(Measure::SilentQuorumLeader, faults::longest_wait(&mut cluster, Fault::Pause, true));
    }
    for _ in plan.runs(Row::Failover) {
        figures.add(Measure::KilledNode, faults::longest_wait(&mut cluster, Fault::Kill, false));
        figures.add(Measure::KilledQuorumLeader, faults::longest_wait(&mut cluster, Fault::Kill, true));
    }
    for _ in plan.runs(Row::Roll) {
        faults::roll(&mut cluster, figures);
    }
}

fn start(engine: Engine, plan: &Plan, figures: &mut Figures) -> Cluster {
    let mut cluster = load::three_nodes(engine).prepare();
    cluster.brokers().into_iter().for_each(|id| cluster.node(id).format());
    let began = Instant::now();
    cluster.start_all();
    if plan.has(Row::StartUp) {
        figures.add(Measure::StartUp, began.elapsed().as_secs_f64());
    }
    if plan.has(Row::Memory) {
        sleep(Duration::from_secs(5));
        figures.add(Measure::IdleMemory, load::memory_mib(&cluster, "VmRSS"));
    }
    cluster
}

/// Takes turns with the loads, each at least once.
fn warm(cluster: &Cluster, loads: &[(Row, Workload)], run: Duration, warm_up: Duration) {
    let mut loaded = Duration::ZERO;
    for (turn, &(row, workload)) in loads.iter().cycle().enumerate() {
        if turn >= loads.len() && loaded >= warm_up {
            break;
        }
        let (outcome, cpu) = load::run(cluster, workload, run);
        eprintln!("  warming up with {row:?}: {:.1} µs of broker CPU for a record", cpu * 1e6 / outcome.records);
        loaded += run;
    }
}

fn under_load(cluster: &Cluster, row: Row, workload: Workload, duration: Duration, figures: &mut Figures) {
    let (outcome, cpu) = load::run(cluster, workload, duration);
    let (mib_per_second, cpu_for_gib) = (outcome.bytes / MIB / outcome.elapsed, cpu / (outcome.bytes / GIB));
    match row {
        Row::Cpu => {
            figures.add(Measure::CpuForGib, cpu_for_gib);
            figures.add(Measure::StreamRate, mib_per_second);
            figures.add(Measure::StreamBatch, outcome.bytes / outcome.batches / 1024.0);
        }
        Row::Lz4 => {
            figures.add(Measure::Lz4Cpu, cpu_for_gib);
            figures.add(Measure::Lz4Share, outcome.sent_bytes / outcome.bytes);
        }
        Row::Tls => figures.add(Measure::TlsCpu, cpu_for_gib),
        Row::Throughput => {
            figures.add(Measure::Throughput, mib_per_second);
            figures.add(Measure::FloodOwnCpu, outcome.load_cpu / outcome.elapsed);
        }
        Row::SmallWrites => {
            figures.add(Measure::SmallWrites, outcome.records / outcome.elapsed);
            figures.add(Measure::CpuForSmallWrite, cpu * 1e6 / outcome.records);
            figures.add(Measure::SmallWritesOwnCpu, outcome.load_cpu / outcome.elapsed);
        }
        _ => figures.add(Measure::P99, outcome.p99_wait * 1e3),
    }
}
