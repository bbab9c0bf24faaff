//! Asks the kernel whether a file region is in memory. The last records of a quiet partition often are not.

use std::io;

use bytes::Bytes;
use kraftd_wire::FileRegion;

use super::kernel::read_if_cached;

/// Judges by the first byte, since the oldest pages go first.
pub fn holds(region: &FileRegion) -> bool {
    read_if_cached(region, &mut [0]).unwrap_or(true)
}

/// The region's bytes, unless reading them would wait for the disk.
pub fn read(region: &FileRegion) -> io::Result<Option<Bytes>> {
    let mut bytes = vec![0; region.len];
    match read_if_cached(region, &mut bytes) {
        Some(is_whole) => Ok(is_whole.then(|| bytes.into())),
        None => region.read().map(Some),
    }
}
