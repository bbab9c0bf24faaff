use std::io;

use kraftd_log::{MemoryDisk, is_full};

use super::*;

const CAPACITY: u64 = 8 << 20;
const HEADROOM: u64 = CAPACITY / 32;
const RESERVE: u64 = CAPACITY / 16;
const PIECE: [u8; 1024] = [1; 1024];

const RECORDS: &str = "/data/orders-0/0.log";
const OFFSETS: &str = "/data/__consumer_offsets-0/0.log";
const COMPACTED: &str = "/data/orders-0/0.log.cleaned";
const CHECKPOINT: &str = "/data/log-start-offset-checkpoint.tmp";
const METADATA: &str = "/data/__cluster_metadata-0/0.log";
const FOREIGN: &str = "/foreign";

struct Volume {
    memory: MemoryDisk,
    reserves: Reserves,
}

impl Volume {
    fn new() -> Self {
        let memory = MemoryDisk::new(0);
        memory.set_capacity(Some(CAPACITY));
        for file in [RECORDS, OFFSETS, COMPACTED, CHECKPOINT, METADATA, FOREIGN].map(Path::new) {
            memory.create_dir_all(file.parent().unwrap()).unwrap();
            memory.create(file).unwrap();
        }
        let volume = Self::start(memory);
        volume.reserve().review(true).unwrap();
        volume
    }

    fn start(memory: MemoryDisk) -> Self {
        Self { reserves: Reserves::new(Arc::new(memory.clone()), [Path::new("/data")]), memory }
    }

    fn reserve(&self) -> &Reserve {
        self.reserves.of(Path::new("/data"))
    }

    fn append(&self, path: &str) -> io::Result<()> {
        let file = self.reserves.disk().open(Path::new(path))?;
        file.write_all_at(&[&PIECE], file.size()?)
    }

    /// Appends until that is refused, and returns how much was taken.
    fn fill(&self, path: &str) -> u64 {
        let mut taken = 0;
        loop {
            match self.append(path) {
                Ok(()) => taken += PIECE.len() as u64,
                Err(error) if is_full(&error) => return taken,
                Err(error) => panic!("{error}"),
            }
        }
    }

    fn free_bytes(&self) -> u64 {
        CAPACITY - self.memory.used_bytes()
    }
}

#[test]
fn producers_stop_at_the_headroom_and_followers_at_half_of_it() {
    let volume = Volume::new();
    while !volume.reserve().is_full() {
        volume.append(RECORDS).unwrap();
    }
    assert!(HEADROOM - volume.free_bytes() <= 2 * PIECE.len() as u64);
    assert_eq!(volume.reserve().usable_space().unwrap().usable_bytes, 0);
    volume.fill(RECORDS);
    assert_eq!(volume.free_bytes(), HEADROOM / 2);
}

#[test]
fn each_claim_leaves_its_share_to_the_more_urgent_ones_also_after_a_restart() {
    let volume = Volume::new();
    volume.fill(FOREIGN);
    volume.memory.kill();
    let volume = Volume::start(volume.memory);
    let taken = [RECORDS, OFFSETS, COMPACTED, CHECKPOINT, METADATA].map(|path| volume.fill(path));
    assert_eq!(taken, [0, 4, 2, 1, 1].map(|eighths| RESERVE / 8 * eighths));
    assert!(!volume.reserve().has_any_room());
}

#[test]
fn what_the_metadata_log_is_given_is_not_taken_by_the_others() {
    let volume = Volume::new();
    volume.fill(FOREIGN);
    volume.fill(OFFSETS);
    volume.append(METADATA).unwrap();
    assert!(volume.free_bytes() > 0);
    assert_eq!([RECORDS, OFFSETS].map(|path| volume.fill(path)), [0, 0]);
}

#[test]
fn a_full_disk_opens_its_replicas_and_takes_new_ones_only_for_coordinators() {
    let volume = Volume::new();
    volume.fill(RECORDS);
    let creates = |path| volume.reserves.disk().create_dir_all(Path::new(path)).is_ok();
    assert_eq!(["/data/orders-0", "/data/orders-1", "/data/__transaction_state-0"].map(creates), [true, false, true]);
}

#[test]
fn a_disk_has_room_again_once_its_reserve_is_whole_and_its_headroom_is_free() {
    let volume = Volume::new();
    volume.fill(FOREIGN);
    volume.fill(METADATA);
    let is_full_after_freeing = |bytes| {
        let foreign = volume.memory.open(Path::new(FOREIGN)).unwrap();
        foreign.truncate(foreign.size().unwrap() - bytes).unwrap();
        volume.reserve().review(true).unwrap();
        volume.reserve().is_full()
    };
    assert_eq!([RESERVE, HEADROOM, HEADROOM / 4].map(is_full_after_freeing), [true, true, false]);
    volume.fill(FOREIGN);
    assert_eq!(volume.fill(METADATA), RESERVE);
}
