//! Thousands of partitions, each with a replica on every node.

use std::thread::sleep;
use std::time::{Duration, Instant};

use kraftd_e2e::{Cluster, Topic, requests};
use kraftd_protocol::CreateTopicsRequest;

use crate::load::{self, Run, SLOW, Until, Workload};
use crate::rows::Plan;
use crate::table::{Figures, Measure};

pub fn measure(cluster: &mut Cluster, plan: &Plan, figures: &mut Figures) {
    for repeat in 1..=plan.repeats {
        let began = Instant::now();
        let topic = create_and_write(cluster, &format!("many-{repeat}"), plan.partitions);
        figures.add(Measure::ManyCreated, began.elapsed().as_secs_f64());
        figures.add(Measure::ManyIdle, idle_cores(cluster, 3 * plan.run, plan.run));
        if repeat == plan.repeats {
            (0..plan.repeats).for_each(|_| figures.add(Measure::ManyRestart, restart(cluster)));
        }
        load::delete(cluster, &topic);
    }
}

/// Ends when a record has been written to each partition, and read back.
pub fn create_and_write(cluster: &Cluster, name: &str, partitions: i32) -> Topic {
    let topics = vec![requests::creatable_topic(name, partitions, 3, &[])];
    let created = cluster.client().call(&CreateTopicsRequest { topics, ..Default::default() }).topics.remove(0);
    assert!(created.error_code.is_ok(), "cannot create a topic: {created:?}");
    let (topic, each) = (cluster.topic(name), Until::Records(partitions.unsigned_abs().into()));
    let workload = Workload { record_bytes: 200, flags: "" };
    Run::start_with(cluster, workload, &topic, each, &format!("-partitions {partitions}")).finish();
    topic
}

/// Both programs sync new logs in the background, so this first waits for a quiet second, for at most `patience`.
pub fn idle_cores(cluster: &Cluster, patience: Duration, duration: Duration) -> f64 {
    cluster.wait_until_in_sync(SLOW);
    let is_quiet = || load::with_cpu(cluster, || sleep(Duration::from_secs(1))).1 < 0.05;
    (0..patience.as_secs()).find(|_| is_quiet());
    load::with_cpu(cluster, || sleep(duration)).1 / duration.as_secs_f64()
}

fn restart(cluster: &mut Cluster) -> f64 {
    let leader = cluster.quorum_leader();
    let node = cluster.brokers().into_iter().rfind(|&id| id != leader).expect("two of three nodes follow");
    let began = Instant::now();
    cluster.restart(node);
    cluster.wait_until_in_sync(SLOW);
    began.elapsed().as_secs_f64()
}
