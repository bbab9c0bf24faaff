//! Groups, transactions and the state of share groups, and the runtime that they all run on.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod group;
mod re2;
pub mod runtime;
pub mod share;
pub mod transaction;
