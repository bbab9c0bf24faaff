//! A partition's segments, indexes and producer state, on any disk.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod aborted;
mod check;
pub mod checkpoint;
mod cleaner;
mod cursor;
mod disk;
mod epoch_marks;
mod epochs;
mod error;
mod folder;
mod index;
mod listing;
mod log;
mod patient;
mod producers;
mod rebuild;
mod scrub;
mod seals;
mod segment;
mod settings;
mod snapshots;
mod storage;
pub mod tiered;
mod walk;

pub use check::{ReadCheck, Unsound};
pub use cleaner::CleanJob;
pub use disk::{
    DirEntry, Disk, DiskFile, DiskLock, MemoryDisk, Space, is_full, is_shortage, unless_missing, write_zeros,
};
pub use error::LogError;
pub use index::AbortedTransaction;
pub use log::{
    Appended, Bound, Checkpointed, Excerpt, Fetched, FlushJob, Flushed, Found, Log, Outline, OutlinedBatch,
    SegmentSummary, Unconfirmed, View,
};
pub use patient::PatientDisk;
pub use producers::{ActiveProducer, TransactionCheck, VerificationGuard};
pub use rebuild::{Lack, Rebuild, Salvage, Unfit};
pub use scrub::{ScrubJob, Verdict};
pub use settings::{LogSettings, Tiering};
pub use storage::Storage;
