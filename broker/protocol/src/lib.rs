//! Kafka's requests, responses and stored records.
//!
//! Each message is a module of structures, and the outermost is also at the crate's root. `Default` gives the
//! defaults of Kafka's specs, under which a nullable field starts as the empty value unless its line says otherwise.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

#[macro_use]
mod schema;
#[rustfmt::skip]
mod generated;
mod header;
mod message;
mod sample;
mod tree;

pub use generated::*;
pub use header::{RequestHeader, decode_response, encode_request, encode_response};
pub use message::{Message, Request, StoredRecord, Versions};
pub use sample::Source;
pub use tree::{ToTree, Tree};
