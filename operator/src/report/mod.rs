//! Tells how a cluster stands, and what was done: in its status, and in Events.

pub mod events;
pub mod status;
