//! Closing the logs at a clean stop.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use kraftd_log::LogError;
use kraftd_wire::{BrokerEpoch, ErrorCode, Uuid};

use crate::logdirs::{Fingerprints, LogDirs};
use crate::replicas::Partition;

/// Closes the logs, and marks each directory whose logs all closed as cleanly shut down.
pub(crate) async fn close(log_dirs: &LogDirs, partitions: Vec<Arc<Partition>>, broker_epoch: BrokerEpoch) {
    let close_log = |partition: Arc<Partition>| async move {
        let closing = partition.clone();
        let log = partition.dir().run(move || closing.close(ErrorCode::NOT_LEADER_OR_FOLLOWER)).await?;
        // Only now can no move change the directory.
        let dir = partition.dir();
        let name = partition.name.clone();
        let closed = dir.try_run(move |dir| dir.close_log(&name, log)).await;
        let warn =
            |error: &LogError| tracing::warn!("{} will need recovery at the next start: {error}", partition.name);
        Some((dir.id, partition.name.clone(), closed.inspect_err(warn).ok()?))
    };
    let mut fingerprints = BTreeMap::<Uuid, Fingerprints>::new();
    for (dir, name, fingerprint) in join_all(partitions.into_iter().map(close_log)).await.into_iter().flatten() {
        fingerprints.entry(dir).or_default().insert(name, fingerprint);
    }
    log_dirs.seal(fingerprints, broker_epoch).await;
}
