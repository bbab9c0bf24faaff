//! Letting so many tasks do something at once, by a number that may change while they wait.

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

pub(super) struct Gate {
    turns: Semaphore,
    /// How many turns there are, those that are taken included.
    width: Mutex<usize>,
}

impl Gate {
    /// It is shut until it is given a width.
    pub fn new() -> Self {
        Self { turns: Semaphore::new(0), width: Mutex::new(0) }
    }

    /// Turns that are taken are not taken back, so a gate may need further calls to become narrower.
    pub fn set_width(&self, wanted: usize) {
        let wanted = wanted.min(u16::MAX.into());
        let mut width = self.width.lock();
        self.turns.add_permits(wanted.saturating_sub(*width));
        *width = wanted.max(*width) - self.turns.forget_permits(width.saturating_sub(wanted));
    }

    pub async fn enter(&self) -> SemaphorePermit<'_> {
        self.turns.acquire().await.expect("a gate is never closed")
    }
}
