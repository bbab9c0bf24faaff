//! Flipping a bit in a voter's metadata log.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use kraftd_log::Disk;
use kraftd_wire::batch::batches;
use kraftd_wire::{NodeId, Offset};
use tracing::info;

use crate::checks::Event;
use crate::cluster::{Cluster, Machine};
use crate::disk::METADATA_PARTITION;

/// A batch's base offset and leader epoch, which no checksum covers.
const UNCHECKED: [std::ops::Range<usize>; 2] = [0..8, 12..16];

/// Damages a batch in the metadata log of a node that has closed it. Gives the log's last offset.
pub fn flip_metadata_bit(cluster: &Cluster, node: NodeId, rng: &mut Rng) -> Option<Offset> {
    let machine = &cluster.machines[&node];
    let dir = machine.config.metadata_log_dir.join(METADATA_PARTITION);
    let names = machine.disk.list(&dir).ok()?.into_iter().filter(|entry| entry.name.ends_with(".log"));
    let read = |path: PathBuf| Some((machine.disk.read(&path).ok()??, path));
    let segments = Vec::from_iter(names.filter_map(|entry| read(dir.join(entry.name))));
    let stored = segments.iter().flat_map(|(bytes, _)| batches(bytes).map_while(Result::ok));
    let last = stored.filter(|batch| batch.verify().is_ok()).map(|batch| batch.last_offset()).max()?;
    // A node that is stopped before it has opened its log leaves no such proof that the last crash tore nothing.
    machine.disk.open(&dir.join(format!("{:020}.snapshot", last.0 + 1))).ok()?;
    let (bytes, path) = pick(rng, segments)?;
    flip(machine, &path, &bytes, pick(rng, positions(&bytes, last + 1))?, rng)?;
    cluster.findings.reach(Event::MetadataBitFlipped);
    Some(last)
}

fn flip(machine: &Machine, path: &Path, bytes: &[u8], position: usize, rng: &mut Rng) -> Option<()> {
    let file = machine.disk.open(path).ok()?;
    file.write_all_at(&[&[bytes[position] ^ 1 << rng.u8(..8)]], position as u64).and_then(|()| file.sync()).ok()?;
    info!("Flipped a bit in byte {position} of {}", path.display());
    Some(())
}

fn positions(bytes: &[u8], committed: Offset) -> Vec<usize> {
    let batches = batches(bytes).map_while(Result::ok).take_while(|batch| batch.last_offset() < committed);
    let within = batches.flat_map(|batch| 0..batch.size()).enumerate();
    within.filter(|(_, at)| !UNCHECKED.iter().any(|field| field.contains(at))).map(|(position, _)| position).collect()
}

fn pick<T>(rng: &mut Rng, mut choices: Vec<T>) -> Option<T> {
    (!choices.is_empty()).then(|| choices.swap_remove(rng.u32(..choices.len() as u32) as usize))
}
