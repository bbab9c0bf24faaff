//! Flushing a partition's log when its directory gives it a turn.

use std::sync::Arc;

use kraftd_log::Log;
use kraftd_wire::Uuid;

use super::partition::Partition;
use crate::logdirs::Flush;

impl Flush for Partition {
    fn flush_key(&self) -> (Uuid, i32) {
        (self.topic_id, self.name.partition)
    }

    /// The lock is not held during the sync.
    fn flush(self: Arc<Self>) {
        let Some(job) = self.with_log(Log::begin_flush).flatten() else { return };
        let flushed = job.run();
        self.with_log(|log| {
            let dir = self.dir();
            if let Err(error) = log.finish_flush(flushed, dir.now_ms()) {
                dir.report(&error);
            }
        });
    }
}
