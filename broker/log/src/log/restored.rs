//! Filling a log from a backup.

use kraftd_wire::LeaderEpoch;

use super::Log;
use crate::error::Result;

impl Log {
    /// Writes whole batches as they are. Gaps among them do not make the log stale, since a backup sees to it that no
    /// tombstone is missed.
    pub fn append_restored(&mut self, batches: &[u8], now_ms: i64) -> Result<()> {
        self.append_as_follower(batches, LeaderEpoch(i32::MAX), now_ms)?;
        self.is_stale = false;
        Ok(())
    }
}
