//! The room on the disk of one directory, and who may take it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use kraftd_log::{Disk, DiskFile, Space, is_full, unless_missing};
use parking_lot::Mutex;

use super::claim::Claim;
use crate::signal::Signal;

/// The file that holds a directory's reserve. Apache Kafka ignores it.
pub const RESERVE_FILE: &str = ".reserve";
const PROBE_FILE: &str = ".reserve.probe";

const MOST_HEADROOM_BYTES: u64 = 1 << 30;
const MOST_RESERVE_BYTES: u64 = 16 << 20;
/// Given up beyond what a write asks for, since the file system needs blocks of its own. It is little, because
/// whatever filled the disk may take the rest.
const SLACK_BYTES: u64 = 16 << 10;
/// The most records that are written between two looks at the free space.
const MOST_UNMEASURED_BYTES: u64 = 64 << 20;

/// What a volume keeps from producers as free space.
fn headroom_bytes(space: Space) -> u64 {
    (space.total_bytes / 32).min(MOST_HEADROOM_BYTES)
}

/// What it keeps in the file, where no other program can take it.
fn reserve_bytes(space: Space) -> u64 {
    (space.total_bytes / 16).min(MOST_RESERVE_BYTES)
}

/// One for each directory of a node.
pub(crate) struct Reserve {
    disk: Arc<dyn Disk>,
    pub(super) dir: PathBuf,
    path: PathBuf,
    /// Set by whoever finds too little room, and cleared only by [`Reserve::review`].
    pub is_full: Signal<bool>,
    /// The records that may be written before the free space is measured again.
    unmeasured_bytes: AtomicI64,
    /// The largest write of records that has been refused since there last was room.
    refused_bytes: AtomicU64,
    /// What the file should hold, as of the last review.
    wanted_bytes: AtomicU64,
    /// Held while its size changes. It stays open, so that a lack of descriptors cannot lock the reserve away.
    file: Mutex<Option<Arc<dyn DiskFile>>>,
}

impl Reserve {
    /// Touches no file.
    pub(super) fn new(disk: &Arc<dyn Disk>, dir: &Path) -> Self {
        Self {
            disk: disk.clone(),
            dir: dir.to_owned(),
            path: dir.join(RESERVE_FILE),
            is_full: Signal::default(),
            unmeasured_bytes: 0.into(),
            refused_bytes: 0.into(),
            wanted_bytes: MOST_RESERVE_BYTES.into(),
            file: Mutex::default(),
        }
    }

    pub fn is_full(&self) -> bool {
        **self.is_full.peek()
    }

    /// The size of the whole reserve.
    pub fn bytes(&self) -> u64 {
        self.wanted_bytes.load(Relaxed)
    }

    /// Looks at the volume. A full one shows no usable bytes, whatever is left of its headroom.
    pub fn usable_space(&self) -> io::Result<Space> {
        let space = self.measure()?;
        Ok(if self.is_full() { Space { usable_bytes: 0, ..space } } else { space })
    }

    fn measure(&self) -> io::Result<Space> {
        let space = self.disk.space(&self.dir)?;
        if space.usable_bytes < headroom_bytes(space) {
            self.note_full();
        }
        Ok(space)
    }

    fn note_full(&self) {
        if !self.is_full() {
            self.is_full.set(true);
            tracing::warn!(
                "The disk of {} is full. Producers are refused, and the rest goes on from a reserve. Grow the volume, \
                 delete a topic or lower its retention.",
                self.dir.display()
            );
        }
    }

    /// Runs `write`, which adds up to `bytes` and can be repeated, if `claim` has a right to the room.
    pub(super) fn spend<T>(&self, claim: Claim, bytes: u64, write: impl Fn() -> io::Result<T>) -> io::Result<T> {
        let Some(eighths) = claim.eighths_to_leave() else {
            return self.admit_records(claim, bytes).and_then(|()| write()).inspect_err(|error| {
                if is_full(error) {
                    self.refused_bytes.fetch_max(bytes, Relaxed);
                    self.note_full();
                }
            });
        };
        // Or it would live on the slack that more urgent writes leave, until those had used the reserve up.
        if eighths > 0 && self.is_full() && !self.leaves(eighths, bytes).unwrap_or(true) {
            return Err(self.refusal());
        }
        let mut wanted = bytes.saturating_add(SLACK_BYTES);
        loop {
            match write() {
                Err(error) if is_full(&error) => {
                    self.note_full();
                    // The cause that counts is the lack of room, and not what went wrong with the reserve.
                    if !self.release(wanted, eighths).unwrap_or(false) {
                        return Err(error);
                    }
                }
                outcome => return outcome,
            }
            wanted = wanted.saturating_mul(2);
        }
    }

    fn admit_records(&self, claim: Claim, bytes: u64) -> io::Result<()> {
        let signed = bytes.cast_signed();
        if self.unmeasured_bytes.fetch_sub(signed, Relaxed) >= signed && !self.is_full() {
            return Ok(());
        }
        // Where the free space cannot be told, the write finds out.
        let Ok(space) = self.measure() else { return Ok(()) };
        let left = space.usable_bytes.saturating_sub(bytes);
        // Half, since another directory may lie on the same volume.
        let unmeasured = left.saturating_sub(headroom_bytes(space)) / 2;
        self.unmeasured_bytes.store(unmeasured.min(MOST_UNMEASURED_BYTES).cast_signed(), Relaxed);
        if left < headroom_bytes(space) / 2 || (claim == Claim::Newcomer && self.is_full()) {
            return Err(self.refusal());
        }
        Ok(())
    }

    fn refusal(&self) -> io::Error {
        let cause = format!("the disk of {} is full, but for its reserve", self.dir.display());
        io::Error::new(io::ErrorKind::StorageFull, cause)
    }

    /// Whether so many eighths of the reserve are left after a write, free or in the file.
    fn leaves(&self, eighths: u64, bytes: u64) -> io::Result<bool> {
        let space = self.disk.space(&self.dir)?;
        let left = space.usable_bytes.saturating_add(self.held_bytes()?).saturating_sub(bytes);
        Ok(left >= reserve_bytes(space) / 8 * eighths)
    }

    fn held_bytes(&self) -> io::Result<u64> {
        self.open(&mut self.file.lock())?.map_or(Ok(0), |file| file.size())
    }

    fn open(&self, file: &mut Option<Arc<dyn DiskFile>>) -> io::Result<Option<Arc<dyn DiskFile>>> {
        if file.is_none() {
            *file = unless_missing(self.disk.open(&self.path))?;
        }
        Ok(file.clone())
    }

    /// Gives up to `bytes` back to the file system, and says whether there were any to give.
    fn release(&self, bytes: u64, eighths_to_leave: u64) -> io::Result<bool> {
        let mut slot = self.file.lock();
        let Some(file) = self.open(&mut slot)? else { return Ok(false) };
        let floor = reserve_bytes(self.disk.space(&self.path)?) / 8 * eighths_to_leave;
        let held = file.size()?;
        if held <= floor {
            return Ok(false);
        }
        file.truncate(held.saturating_sub(bytes).max(floor))?;
        // A journal lets freed blocks be used again only once it has recorded that they are free.
        file.sync().map(|()| true)
    }

    /// Measures the volume, makes the reserve whole if it `may_write`, and notices when there is room again.
    pub fn review(&self, may_write: bool) -> io::Result<()> {
        let space = self.measure()?;
        self.wanted_bytes.store(reserve_bytes(space), Relaxed);
        if !may_write {
            return Ok(());
        }
        self.refill(space)?;
        if !self.is_full() {
            return Ok(());
        }
        let space = self.measure()?;
        // With less, the next write would fill it again.
        let refused = self.refused_bytes.load(Relaxed).min(space.total_bytes / 8);
        let margin = refused.max(headroom_bytes(space) / 4);
        if space.usable_bytes >= headroom_bytes(space) + margin {
            self.probe()?;
            self.refused_bytes.store(0, Relaxed);
            self.is_full.set(false);
            tracing::info!("The disk of {} has room again", self.dir.display());
        }
        Ok(())
    }

    /// Fails unless the reserve ends up whole.
    fn refill(&self, space: Space) -> io::Result<()> {
        let mut slot = self.file.lock();
        let file = match self.open(&mut slot)? {
            Some(file) => file,
            None => slot.insert(self.disk.create(&self.path)?).clone(),
        };
        // More than the slack that another directory's write has left. It is tried even if nothing seems free, because
        // the blocks that a file system keeps for root do not show.
        let step = (space.usable_bytes / 2).max(4 * SLACK_BYTES);
        let mut held = file.size()?;
        while held < reserve_bytes(space) {
            let size = reserve_bytes(space).min(held.saturating_add(step));
            if let Err(error) = file.allocate(size) {
                return file.truncate(held).and(Err(error));
            }
            held = size;
        }
        Ok(())
    }

    /// Free bytes say nothing of inodes or of a quota.
    fn probe(&self) -> io::Result<()> {
        let path = self.dir.join(PROBE_FILE);
        let allocated = self.disk.create(&path)?.allocate(SLACK_BYTES);
        self.disk.remove_file(&path).and(allocated)
    }

    /// Whether the metadata log could write a little.
    pub fn has_any_room(&self) -> bool {
        self.held_bytes().is_ok_and(|held| held >= SLACK_BYTES) || self.probe().is_ok()
    }
}
