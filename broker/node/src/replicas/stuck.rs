//! Noticing damage on a leader from the followers that cannot get past it.

use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker as key;
use kraftd_wire::{ErrorCode, millis};

use crate::broker::Broker;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// A follower refuses a batch that fails its checksum, and asks for it again for ever. The leader sends files unread,
/// so it looks at what those followers ask for that fetch and do not catch up.
pub(crate) async fn check_for_stuck_followers(broker: Arc<Broker>) {
    let (shared, settings) = (&broker.shared, &broker.shared.config.settings);
    let interval = (millis(settings.get(key::REPLICA_LAG_TIME_MAX_MS)) / 4).max(SHORTEST_INTERVAL);
    let max_bytes = usize::try_from(settings.get(key::REPLICA_FETCH_MAX_BYTES)).unwrap_or(0).max(1);
    loop {
        shared.sleep(interval).await;
        for partition in broker.replicas.all().into_iter().filter(|it| it.leader_epoch().is_some() && !it.is_damaged())
        {
            let stuck = partition.change(|open, now| {
                let (end, followers) = (open.log.end_offset(), open.leader()?.followers().iter());
                let stuck = followers.filter(|follower| follower.fetches_in_vain(end, interval, now.instant));
                Ok::<_, ErrorCode>(stuck.map(|follower| follower.log_end()).min())
            });
            if let Ok(Some(offset)) = stuck {
                let dir = partition.dir();
                if let Some(Err(error)) = dir.run(move || partition.inspect(|log| log.verify(offset, max_bytes))).await
                {
                    dir.report(&error);
                }
            }
        }
    }
}
