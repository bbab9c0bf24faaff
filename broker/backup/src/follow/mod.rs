//! Follows a cluster into a store, round after round. A round copies what is new, finds a cut, and stores a state.

mod align;
mod audit;
mod closure;
mod copier;
mod cut;
mod decisions;
mod fault;
mod follower;
mod history;
mod owner;
mod scan;
mod status;
mod window;
mod writer;

use std::time::Duration;

pub use fault::Fault;
pub use follower::{Follower, Round};
pub use status::{Reason, Status};

#[derive(Debug, Clone)]
pub struct Options {
    pub interval: Duration,
    pub retention: Duration,
    /// With the cluster id, it names the path's owner. Without it, the brokers' addresses do.
    pub owner: Option<String>,
    pub pack_bytes: usize,
    /// How much a compacted partition's copy must have grown, besides doubling, to be taken anew.
    pub renewal_bytes: u64,
}

impl Options {
    pub fn new(interval: Duration, retention: Duration, owner: Option<String>) -> Self {
        Self { interval, retention, owner, pack_bytes: 8 << 20, renewal_bytes: 16 << 20 }
    }
}
