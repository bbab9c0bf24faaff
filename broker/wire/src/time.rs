//! Time as a value, so that it can be handed to code that may not read a clock.

use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// A point on the host's monotonic clock. Arithmetic saturates, so no timeout from a request can overflow it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    micros: u64,
}

impl Instant {
    /// Where the clock starts.
    pub const ZERO: Self = Self { micros: 0 };
    /// A deadline that never comes.
    pub const NEVER: Self = Self { micros: u64::MAX };

    /// The time since `earlier`, or zero if that is later.
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.micros.saturating_sub(earlier.micros))
    }
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

impl Add<Duration> for Instant {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self { micros: self.micros.saturating_add(micros(duration)) }
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;
    fn sub(self, duration: Duration) -> Self {
        Self { micros: self.micros.saturating_sub(micros(duration)) }
    }
}

impl Sub for Instant {
    type Output = Duration;
    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}

/// Both clocks at one moment: deadlines use `instant`, and what is stored or shown uses `unix_ms`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Now {
    pub instant: Instant,
    pub unix_ms: i64,
}

impl Add<Duration> for Now {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        let elapsed_ms = duration.as_millis().try_into().unwrap_or(i64::MAX);
        Self { instant: self.instant + duration, unix_ms: self.unix_ms.saturating_add(elapsed_ms) }
    }
}

/// A number of milliseconds from a request or a setting. A negative one is no time at all.
pub fn millis(count: impl Into<i64>) -> Duration {
    Duration::from_millis(count.into().max(0).unsigned_abs())
}
