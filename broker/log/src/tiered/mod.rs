//! A segment's files on their way to tiered storage, and as they come back from it.

mod copy;
mod indexes;
mod past;

pub use copy::SegmentCopy;
pub use indexes::{aborted_transactions, offset_before_time, place_before};
pub use past::TieredPast;
