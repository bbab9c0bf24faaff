//! Flipping a bit in what a broker has stored.

use std::path::Path;

use fastrand::Rng;
use kraftd_log::Disk;
use kraftd_wire::batch::batches;
use kraftd_wire::{NodeId, Offset};
use tracing::info;

use crate::checks::Event;
use crate::cluster::Cluster;

/// A batch's base offset and leader epoch, which no checksum covers.
const UNCHECKED: [std::ops::Range<usize>; 2] = [0..8, 12..16];

/// Damages a committed batch or an index of one of the broker's replicas, if it has any.
pub fn flip_bit(cluster: &Cluster, node: NodeId, rng: &mut Rng) -> Option<()> {
    let machine = &cluster.machines[&node];
    let name = pick(rng, cluster.plan.partitions())?;
    let replica = machine.node()?.broker()?.replicas.get(&name.topic, name.partition)?;
    let (dir, segments, committed) =
        replica.inspect(|log| (log.dir().to_owned(), Vec::from_iter(log.segments()), log.high_watermark()))?;
    let kind = pick(rng, vec!["log", "log", "log", "index", "timeindex"])?;
    let path = dir.join(format!("{:020}.{kind}", pick(rng, segments)?.base_offset.0));
    let bytes = machine.disk.read(&path).ok()??;
    let position = pick(rng, positions(&path, &bytes, committed))?;

    let file = machine.disk.open(&path).ok()?;
    cluster.logs.lock().rot(node, replica.topic_id, name.partition);
    file.write_all_at(&[&[bytes[position] ^ 1 << rng.u8(..8)]], position as u64).and_then(|()| file.sync()).ok()?;
    info!("Flipped a bit in byte {position} of {}", path.display());
    cluster.findings.reach(Event::BitFlipped);
    Some(())
}

fn positions(path: &Path, bytes: &[u8], committed: Offset) -> Vec<usize> {
    if path.extension() != Some("log".as_ref()) {
        return Vec::from_iter(0..bytes.len());
    }
    let batches = batches(bytes).map_while(Result::ok).take_while(|batch| batch.last_offset() < committed);
    let within = batches.flat_map(|batch| 0..batch.size()).enumerate();
    within.filter(|(_, at)| !UNCHECKED.iter().any(|field| field.contains(at))).map(|(position, _)| position).collect()
}

fn pick<T>(rng: &mut Rng, mut choices: Vec<T>) -> Option<T> {
    (!choices.is_empty()).then(|| choices.swap_remove(rng.u32(..choices.len() as u32) as usize))
}
