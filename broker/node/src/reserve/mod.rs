//! The room that a node keeps on its disks, so that a full one stops its producers and nothing else.
//!
//! Records stop short of the disk's end, which leaves headroom. Another program can take that, so each directory also
//! holds a file, which gives its blocks up a few at a time to the writes that a cluster cannot do without.

mod claim;
mod disk;
mod room;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use disk::ReservedDisk;
use kraftd_log::Disk;
pub use room::RESERVE_FILE;
pub(crate) use room::Reserve;

/// The reserves of all of a node's directories.
pub(crate) struct Reserves(Arc<ReservedDisk>);

impl Reserves {
    pub fn new<'a>(disk: Arc<dyn Disk>, dirs: impl IntoIterator<Item = &'a Path>) -> Self {
        let reserves = dirs.into_iter().map(|dir| Arc::new(Reserve::new(&disk, dir))).collect();
        Self(Arc::new(ReservedDisk { disk, reserves }))
    }

    /// The disk on which every log is to be written.
    pub fn disk(&self) -> Arc<dyn Disk> {
        self.0.clone()
    }

    /// That of `metadata.log.dir`, or of an entry of `log.dirs`.
    pub fn of(&self, dir: &Path) -> &Arc<Reserve> {
        self.0.reserves.iter().find(|reserve| reserve.dir == dir).expect("every configured directory has a reserve")
    }
}
