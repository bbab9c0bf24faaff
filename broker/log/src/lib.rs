//! A partition's segments, indexes and producer state, on any disk.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod disk;

pub use disk::{DirEntry, Disk, DiskFile, DiskLock, MemoryDisk, Space, is_full, unless_missing};
