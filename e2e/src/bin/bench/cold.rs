//! Small writes, while another reader takes a backlog from the disk.

use std::fs::File;
use std::thread::sleep;
use std::time::Duration;

use kraftd_e2e::{Cluster, Topic};
use rustix::fs::{Advice, fadvise};

use crate::load::{self, FLOOD, MIB, PARTITIONS, Run, TRICKLE, Until};
use crate::rows::Plan;
use crate::table::{Figures, Measure};

/// The backlog has 128 MiB for each second of a run.
const RECORDS_FOR_A_SECOND: u64 = 128 << 10;

pub fn measure(cluster: &Cluster, plan: &Plan, figures: &mut Figures) {
    let (backlog, size) = (load::new_topic(cluster), Until::Records(RECORDS_FOR_A_SECOND * plan.run.as_secs()));
    Run::start(cluster, FLOOD, &backlog, size).finish();
    for _ in 0..plan.repeats {
        evict(cluster, &backlog);
        let topic = load::new_topic(cluster);
        let writing = Run::start(cluster, TRICKLE, &topic, Until::Told);
        // For the writer to connect.
        sleep(Duration::from_millis(200));
        let read = Run::start_with(cluster, FLOOD, &backlog, size, "-read-only").finish();
        figures.add(Measure::ColdP99, writing.finish().p99_wait * 1e3);
        figures.add(Measure::ColdRate, read.bytes / MIB / read.elapsed);
        load::delete(cluster, &topic);
    }
    load::delete(cluster, &backlog);
}

/// Takes the topic out of the page cache.
fn evict(cluster: &Cluster, topic: &Topic) {
    for node in cluster.brokers() {
        for path in (0..PARTITIONS).flat_map(|partition| cluster.node(node).segments(&topic.name, partition)) {
            let evicted = File::open(&path).and_then(|file| {
                file.sync_data()?;
                Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
            });
            evicted.unwrap_or_else(|error| panic!("cannot evict {}: {error}", path.display()));
        }
    }
}
