//! Ids, error codes, codec primitives and record batches.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod batch;
mod error_code;
mod field;
mod frame;
mod ids;
mod murmur;
mod reader;
mod time;
mod writer;

pub use error_code::{ApiError, ErrorCode};
pub use field::{Field, Nullable};
pub use frame::{FileRegion, Frame, ReadAt, Records};
pub use ids::{
    BrokerEpoch, Endpoint, InvalidEndpoint, InvalidUuid, LeaderEpoch, NodeId, Offset, ProducerId, TopicPartition, Uuid,
};
pub use murmur::murmur2;
pub use reader::{DecodeError, Reader, UnknownTag};
pub use time::{Instant, Now, millis};
pub use writer::Writer;
