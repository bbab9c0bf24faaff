//! The pauses between failed fetches.

use std::time::Duration;

/// Most errors only mean that the leader hears of its election a moment later, so pauses start short and double.
const FIRST: Duration = Duration::from_millis(4);

/// The wait after a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pause {
    pub length: Duration,
    /// It has just reached its limit, which is when a failure is worth a line in the log.
    pub is_worth_a_warning: bool,
}

/// The length of the last pause, or zero after a success.
#[derive(Debug, Default)]
pub(super) struct Backoff(Duration);

impl Backoff {
    pub fn lengthen(&mut self, longest: Duration) -> Pause {
        let longest = longest.max(FIRST);
        let before = self.0;
        self.0 = before.saturating_mul(2).clamp(FIRST, longest);
        Pause { length: self.0, is_worth_a_warning: before < longest && self.0 == longest }
    }
}
