//! Asks the kernel whether a file region is in memory. The last records of a quiet partition often are not.

use std::io::{self, IoSliceMut};

use bytes::Bytes;
use kraftd_wire::FileRegion;
use rustix::io::{Errno, ReadWriteFlags, preadv2};

/// `None` if the file system cannot tell, or the read has failed.
fn fills(region: &FileRegion, buffer: &mut [u8], position: u64) -> Option<bool> {
    let len = buffer.len();
    match preadv2(region.open().ok()?.descriptor()?, &mut [IoSliceMut::new(buffer)], position, ReadWriteFlags::NOWAIT) {
        Ok(read) => Some(read == len),
        Err(Errno::AGAIN) => Some(false),
        Err(_) => None,
    }
}

/// Judges by the first byte, since the oldest pages go first.
pub fn holds(region: &FileRegion) -> bool {
    fills(region, &mut [0], region.position).unwrap_or(true)
}

/// The region's bytes, unless reading them would wait for the disk.
pub fn read(region: &FileRegion) -> io::Result<Option<Bytes>> {
    let mut bytes = vec![0; region.len];
    match fills(region, &mut bytes, region.position) {
        Some(is_whole) => Ok(is_whole.then(|| bytes.into())),
        None => region.read().map(Some),
    }
}
