//! What follows when a log directory fails.

use std::sync::Arc;

use kraftd_config::broker as key;
use kraftd_wire::{ErrorCode, millis};

use crate::logdirs::{LogDir, LogDirs};
use crate::replicas::Replicas;
use crate::shared::Shared;

/// Closes a failed directory's partitions. Heartbeats tell the controller, which elects other leaders for them.
pub(super) async fn await_failure(
    shared: Arc<Shared>,
    log_dirs: Arc<LogDirs>,
    replicas: Arc<Replicas>,
    dir: Arc<LogDir>,
) {
    let cause = Option::clone(&*dir.failure.wait_until(|failure| failure.is_some()).await).unwrap_or_default();
    let failed = format!("The log directory {} has failed ({cause})", dir.path.display());
    if log_dirs.online().next().is_none() {
        return shared.fail(format!("{failed}, and no other is left. Repair or replace the disk."));
    }
    if dir.path == shared.config.metadata_log_dir {
        return shared.fail(format!("{failed}, and it holds the metadata log. Repair or replace the disk."));
    }
    let deadline = shared.after(millis(shared.config.settings.get(key::LOG_DIR_FAILURE_TIMEOUT_MS)));
    let close_all = || {
        let partitions = replicas.in_dir(&dir);
        dir.run(move || partitions.iter().for_each(|partition| drop(partition.close(ErrorCode::KAFKA_STORAGE_ERROR))))
    };
    shared.until(deadline, close_all()).await;
    shared.host.sleep_until(deadline).await;

    let image = shared.metadata.get().image.clone();
    let mut states = image.topics().flat_map(|topic| topic.partitions());
    if states.any(|(_, state)| state.leader == shared.id && state.directory(shared.id) == Some(dir.id)) {
        return shared.fail(format!(
            "{failed}, and the controller has not moved the leadership of its partitions within \
             log.dir.failure.timeout.ms. The node stops so that they get other leaders."
        ));
    }
    // For any that was being opened at the time.
    close_all().await;
}
