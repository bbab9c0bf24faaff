//! What is measured, and in which order.

use std::thread::sleep;
use std::time::{Duration, Instant};

use kraftd_e2e::{Cluster, Engine, Roles};

use crate::load::{self, PARTITIONS, Run, Workload};
use crate::table::{Figures, Measure};

const MIB: f64 = 1024.0 * 1024.0;
const GIB: f64 = 1024.0 * MIB;

/// A measurement that can be asked for by name. Each gives one line of the table, or a few.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Row {
    Cpu,
    Throughput,
    SmallWrites,
    Latency,
    Memory,
    StartUp,
    Failover,
}

const LOADS: [(Row, Workload); 4] = [
    (Row::Cpu, load::STREAM),
    (Row::Throughput, load::FLOOD),
    (Row::SmallWrites, load::SMALL_WRITES),
    (Row::Latency, load::TRICKLE),
];

pub struct Plan {
    pub rows: Vec<Row>,
    pub run: Duration,
    pub repeats: u64,
}

impl Plan {
    fn has(&self, row: Row) -> bool {
        self.rows.contains(&row)
    }
}

/// Failover comes last, because it leaves a cold JVM behind.
pub fn measure(engine: Engine, plan: &Plan, warm_up: Duration) -> Figures {
    eprintln!("{engine:?}");
    let mut figures = Figures::default();
    let mut cluster = start(engine, plan, &mut figures);
    if plan.has(Row::StartUp) || plan.has(Row::Memory) {
        for _ in 1..plan.repeats {
            drop(cluster);
            cluster = start(engine, plan, &mut figures);
        }
    }
    warm(&cluster, plan, warm_up);
    for _ in 0..plan.repeats {
        for (row, workload) in LOADS.into_iter().filter(|&(row, _)| plan.has(row)) {
            under_load(&cluster, row, workload, plan.run, &mut figures);
        }
    }
    if plan.has(Row::Memory) {
        figures.add(Measure::PeakMemory, load::memory_mib(&cluster, "VmHWM:"));
    }
    if plan.has(Row::Failover) {
        for _ in 0..plan.repeats {
            figures.add(Measure::KilledNode, wait_after_kill(&mut cluster, false));
            figures.add(Measure::KilledQuorumLeader, wait_after_kill(&mut cluster, true));
        }
    }
    figures
}

fn start(engine: Engine, plan: &Plan, figures: &mut Figures) -> Cluster {
    let mut cluster = Cluster::of(3, engine, Roles::Combined)
        .production()
        .set("min.insync.replicas", 2)
        .set("log.segment.delete.delay.ms", 1000)
        .prepare();
    cluster.brokers().into_iter().for_each(|id| cluster.node(id).format());
    let began = Instant::now();
    cluster.start_all();
    if plan.has(Row::StartUp) {
        figures.add(Measure::StartUp, began.elapsed().as_secs_f64());
    }
    if plan.has(Row::Memory) {
        sleep(Duration::from_secs(5));
        figures.add(Measure::IdleMemory, load::memory_mib(&cluster, "VmRSS:"));
    }
    cluster
}

/// Takes turns with the loads that will be measured, each at least once. Peak memory is that under all of them.
fn warm(cluster: &Cluster, plan: &Plan, warm_up: Duration) {
    let loads: Vec<_> = LOADS.into_iter().filter(|&(row, _)| plan.has(row) || plan.has(Row::Memory)).collect();
    let mut loaded = Duration::ZERO;
    for (turn, &(row, workload)) in loads.iter().cycle().enumerate() {
        if turn >= loads.len() && loaded >= warm_up {
            break;
        }
        let (outcome, cpu) = load::run(cluster, workload, plan.run);
        eprintln!("  warming up with {row:?}: {:.1} µs of broker CPU for a record", cpu * 1e6 / outcome.records);
        loaded += plan.run;
    }
}

fn under_load(cluster: &Cluster, row: Row, workload: Workload, duration: Duration, figures: &mut Figures) {
    let (outcome, cpu) = load::run(cluster, workload, duration);
    let mib_per_second = outcome.bytes / MIB / outcome.elapsed;
    match row {
        Row::Cpu => {
            figures.add(Measure::CpuForGib, cpu / (outcome.bytes / GIB));
            figures.add(Measure::StreamRate, mib_per_second);
            figures.add(Measure::StreamBatch, outcome.bytes / outcome.batches / 1024.0);
        }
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

/// The longest wait for an acknowledgement. Every node leads a third of the new topic's partitions.
fn wait_after_kill(cluster: &mut Cluster, of_quorum_leader: bool) -> f64 {
    let margin = Duration::from_secs(2);
    let run = Run::start(cluster, load::TRICKLE, load::new_topic(cluster), None);
    sleep(margin);
    let leader = cluster.quorum_leader();
    let victim = cluster.brokers().into_iter().find(|&id| (id == leader) == of_quorum_leader);
    let victim = victim.expect("one of three nodes leads");
    cluster.kill(victim);
    for partition in 0..PARTITIONS {
        cluster.leader(&run.topic, partition);
    }
    sleep(margin);
    let outcome = run.finish();

    cluster.start(victim);
    for partition in 0..PARTITIONS {
        cluster.wait_for_isr(&run.topic, partition, &cluster.brokers());
    }
    load::delete(cluster, &run.topic);
    outcome.longest_wait
}
