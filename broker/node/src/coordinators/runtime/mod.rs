//! Drives the shards of any coordinator: one task for each partition of its internal topic that this broker leads.
//!
//! The task gives its [`Driver`](kraftd_coordinator::runtime::Driver) timers, appends and the high watermark.

mod coordinator;
mod inbox;
mod log;
mod shards;
mod task;

pub(super) use coordinator::{Coordinator, Term};
pub(crate) use shards::{Address, Shards};
