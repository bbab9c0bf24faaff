//! How long writes wait while a node dies, falls silent or is restarted.

use std::thread::sleep;
use std::time::{Duration, Instant};

use kraftd_e2e::Cluster;

use crate::load::{self, PARTITIONS, Run, SLOW, TRICKLE, Until};
use crate::table::{Figures, Measure};

/// How long the load runs before a fault, and after it.
const MARGIN: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Kill,
    Pause,
}

/// The longest wait for an acknowledgement. Every node leads a third of the new topic's partitions.
pub fn longest_wait(cluster: &mut Cluster, fault: Fault, of_quorum_leader: bool) -> f64 {
    let topic = load::new_topic(cluster);
    // By default the client would wait 20 s for a silent node, which is longer than the cluster does.
    let flags = if fault == Fault::Pause { "-timeout 250ms" } else { "" };
    let run = Run::start_with(cluster, TRICKLE, &topic, Until::Told, flags);
    sleep(MARGIN);
    let leader = cluster.quorum_leader();
    let victim = cluster.brokers().into_iter().find(|&id| (id == leader) == of_quorum_leader);
    let victim = victim.expect("one of three nodes leads");
    match fault {
        Fault::Kill => cluster.kill(victim),
        Fault::Pause => cluster.pause(victim),
    }
    for partition in 0..PARTITIONS {
        cluster.leader(&topic, partition);
    }
    sleep(MARGIN);
    let outcome = run.finish();

    match fault {
        Fault::Kill => cluster.start(victim),
        Fault::Pause => cluster.resume(victim),
    }
    cluster.wait_until_in_sync(SLOW);
    load::delete(cluster, &topic);
    outcome.longest_wait
}

/// Restarts each node, once the one before it is back in every ISR.
pub fn roll(cluster: &mut Cluster, figures: &mut Figures) {
    let topic = load::new_topic(cluster);
    let run = Run::start(cluster, TRICKLE, &topic, Until::Told);
    sleep(MARGIN);
    let began = Instant::now();
    for node in cluster.brokers() {
        cluster.restart(node);
        cluster.wait_until_in_sync(SLOW);
    }
    figures.add(Measure::Roll, began.elapsed().as_secs_f64());
    figures.add(Measure::RollWait, run.finish().longest_wait);
    load::delete(cluster, &topic);
}
