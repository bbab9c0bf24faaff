//! The task that keeps a directory's reserve whole, and notices when its disk fills or has room again.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::host::Pool;
use crate::race::race;
use crate::shared::Shared;

const INTERVAL: Duration = Duration::from_secs(1);

/// Runs for as long as the node does.
pub(crate) async fn keep_reserve(shared: Arc<Shared>, dir: PathBuf) {
    let position = shared.config.log_dirs.iter().position(|it| *it == dir);
    let pool = position.filter(|_| shared.config.roles.is_broker()).map_or(Pool::Metadata, Pool::Directory);
    loop {
        // Until the quorum has confirmed the cluster id, the directory may be another cluster's.
        let is_confirmed = shared.caught_up.get();
        let may_write = *is_confirmed;
        let reserve = shared.reserves.of(&dir).clone();
        // A disk that has failed is noticed by the logs on it.
        if let Err(error) = shared.blocking(pool, move || reserve.review(may_write)).await {
            tracing::debug!("The reserve in {} is not whole: {error}", dir.display());
        }
        race(shared.sleep(INTERVAL), shared.caught_up.changed_from(&is_confirmed)).await;
    }
}
