//! What each partition, connection, group and byte of log costs kraftd when there are N of them.

use std::time::{Duration, Instant};

use kraftd_e2e::{Cluster, Engine, groups, idle_connection};

use crate::crowds::{of_burst, of_members, of_producers, of_tombstones, of_waiting_fetches};
use crate::load::{self, FLOOD, Run, SLOW, SMALL_WRITES, Until};
use crate::partitions;
use crate::table::{Figures, Measure};

const RUN: Duration = Duration::from_secs(2);

/// Each on a new cluster, so that memory that an earlier one freed hides nothing.
pub fn measure(size: u16, repeats: u64) -> Figures {
    eprintln!("N = {size}");
    let mut figures = Figures::default();
    for _ in 0..repeats {
        for subject in [
            of_partitions,
            of_connections,
            of_groups,
            of_log,
            of_members,
            of_waiting_fetches,
            of_tombstones,
            of_producers,
            of_burst,
        ] {
            subject(&mut load::three_nodes(Engine::Kraftd).start(), size, &mut figures);
        }
    }
    figures
}

/// What `work` gives, and the KiB that it adds to the largest node.
fn with_memory<T>(cluster: &Cluster, work: impl FnOnce() -> T) -> (T, f64) {
    let before = load::memory_mib(cluster, "RssAnon");
    (work(), (load::memory_mib(cluster, "RssAnon") - before) * 1024.0)
}

fn small_write_micros(cluster: &Cluster) -> f64 {
    let (outcome, cpu) = load::run(cluster, SMALL_WRITES, RUN);
    cpu * 1e6 / outcome.records
}

fn of_partitions(cluster: &mut Cluster, size: u16, figures: &mut Figures) {
    let count = f64::from(size);
    let ((cpu, idle), memory) = with_memory(cluster, || {
        let (_, cpu) = load::with_cpu(cluster, || partitions::create_and_write(cluster, "many", size.into()));
        (cpu, partitions::idle_cores(cluster, Duration::from_millis(20) * size.into(), 2 * RUN))
    });
    figures.add(Measure::CreationEach, cpu * 1e6 / count);
    figures.add(Measure::IdleEach, idle * 1e6 / count);
    figures.add(Measure::PartitionMemory, memory / count);
    figures.add(Measure::WriteBesidePartitions, small_write_micros(cluster));
}

fn of_connections(cluster: &mut Cluster, size: u16, figures: &mut Figures) {
    let to_each = |id| (0..size).map(|_| idle_connection(&cluster.node(id).endpoint())).collect::<Vec<_>>();
    let (_open, memory) = with_memory(cluster, || cluster.brokers().into_iter().map(to_each).collect::<Vec<_>>());
    figures.add(Measure::ConnectionMemory, memory / f64::from(size));
    figures.add(Measure::WriteBesideConnections, small_write_micros(cluster));
}

fn of_groups(cluster: &mut Cluster, size: u16, figures: &mut Figures) {
    let (topic, count) = (load::new_topic(cluster), 2 * u32::from(size));
    groups::coordinator(cluster, "first");
    let mut brokers = groups::Brokers::connect(cluster);
    let form = |number| {
        let group = format!("group-{number}");
        let member = brokers.join(&group, &topic);
        brokers.commit(&group, member, &topic);
    };
    let (((), cpu), memory) = with_memory(cluster, || load::with_cpu(cluster, || (0..count).for_each(form)));
    figures.add(Measure::GroupEach, cpu * 1e6 / f64::from(count));
    figures.add(Measure::GroupMemory, memory / f64::from(count));
}

fn of_log(cluster: &mut Cluster, size: u16, figures: &mut Figures) {
    let (topic, mib) = (load::new_topic(cluster), size / 2);
    let cpu_ms = |flags| {
        let run = || Run::start_with(cluster, FLOOD, &topic, Until::Records(u64::from(mib) << 10), flags).finish();
        load::with_cpu(cluster, run).1 * 1e3
    };
    figures.add(Measure::WrittenEach, cpu_ms("") / f64::from(mib));
    figures.add(Measure::ReadEach, cpu_ms("-read-only") / f64::from(mib));

    let node = cluster.brokers()[2];
    cluster.kill(node);
    let began = Instant::now();
    cluster.start(node);
    cluster.wait_until_in_sync(SLOW);
    figures.add(Measure::Recovery, began.elapsed().as_secs_f64() * 1e3 / f64::from(mib));
}
