//! Consumer groups and transactions, and the runtime that they share.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod group;
mod re2;
pub mod runtime;
pub mod transaction;
