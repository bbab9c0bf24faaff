//! Where the model's replicas lie, and the room that they take.

use std::collections::BTreeMap;

use kraftd_wire::{NodeId, TopicPartition};

use crate::observe::{Directory, Disk, Partition, Pod, Room, Space};

pub type Disks = BTreeMap<NodeId, Disk>;

fn put(directory: &mut Directory, name: &TopicPartition, bytes: u64) {
    directory.sizes.insert(name.clone(), bytes);
    directory.free_bytes = directory.free_bytes.map(|free| free.saturating_sub(bytes));
}

pub fn take_out(disk: &mut Disk, name: &TopicPartition) -> Option<u64> {
    disk.0.values_mut().find_map(|directory| {
        let bytes = directory.sizes.remove(name)?;
        directory.free_bytes = directory.free_bytes.map(|free| free.saturating_add(bytes));
        Some(bytes)
    })
}

pub fn size_of(partition: &Partition, disks: &Disks) -> u64 {
    partition.replicas.iter().filter_map(|broker| disks.get(broker)?.size(&partition.name)).max().unwrap_or(0)
}

/// A new replica goes to the open directory that has fewest.
pub fn fill(disk: &mut Disk, name: &TopicPartition, bytes: u64) {
    let rank = |it: &&mut Directory| (!it.sizes.contains_key(name), it.cordoned, it.sizes.len());
    if let Some(directory) = disk.0.values_mut().min_by_key(rank) {
        let copied = directory.sizes.get(name).copied().unwrap_or(0);
        put(directory, name, bytes.saturating_sub(copied));
        directory.sizes.insert(name.clone(), bytes);
    }
}

/// Moves a replica to another of its broker's directories.
pub fn shift(disk: &mut Disk, name: &TopicPartition, path: &str) {
    disk.0.values_mut().for_each(|directory| _ = directory.arriving.remove(name));
    if let Some((bytes, directory)) = take_out(disk, name).zip(disk.0.get_mut(path)) {
        put(directory, name, bytes);
    }
}

pub fn spaces_of(pod: &Pod, disk: &Disk) -> Vec<Space> {
    let room = |directory: &Directory| Room {
        total_bytes: directory.total_bytes.unwrap_or(u64::MAX),
        usable_bytes: directory.free_bytes.unwrap_or(u64::MAX),
        ..Room::default()
    };
    pod.log_dirs.iter().map(|path| Space { path: path.clone(), room: disk.0.get(path).map(room) }).collect()
}
