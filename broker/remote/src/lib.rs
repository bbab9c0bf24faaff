//! Tiered segments in an object store (KIP-405): their objects, their metadata, and who owns the path.
//!
//! It reaches objects only through [`store::Store`], so the simulator runs it unchanged.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod archive;
pub mod metadata;
pub mod owner;
pub mod reader;
mod segment;
pub mod settings;
pub mod store;

pub use segment::{RemoteSegment, SegmentId};
