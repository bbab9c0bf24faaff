//! Serves the reads of a stalled shard from a second one, which has replayed only what is committed.

use std::sync::Arc;
use std::time::Duration;

use kraftd_coordinator::runtime::Shard;
use kraftd_wire::{Instant, Now, Offset};
use tokio::sync::mpsc;

use crate::broker::Broker;

use super::load::Replayed;
use super::{Coordinator, QUEUE_LENGTH, Term};

/// How long the second shard is kept after its last read.
const LINGER: Duration = Duration::from_secs(60);

type Look<S> = Box<dyn FnOnce(&S, Now) + Send>;

pub(super) struct Read<S> {
    /// What lies below this offset counts as committed.
    pub at_least: Offset,
    pub look: Look<S>,
}

/// Runs until `reads` is closed. Reads that cannot be served are dropped.
pub(super) async fn serve<C: Coordinator>(broker: Arc<Broker>, term: Term, mut reads: mpsc::Receiver<Read<C::Shard>>) {
    let (mut kept, mut arrived) = (None, Vec::new());
    loop {
        let deadline = if kept.is_some() { broker.shared.after(LINGER) } else { Instant::NEVER };
        match broker.shared.until(deadline, reads.recv_many(&mut arrived, QUEUE_LENGTH)).await {
            Some(0) => return,
            Some(_) => {}
            None => {
                kept = None;
                continue;
            }
        }
        let at_least = arrived.iter().map(|read| read.at_least).max().unwrap_or_default();
        match catch_up::<C>(&broker, term, kept.take(), at_least).await {
            Ok(committed) => {
                arrived.drain(..).for_each(|read| (read.look)(&committed.shard, broker.shared.now()));
                kept = Some(committed);
            }
            Err(fault) => {
                tracing::warn!(topic = C::TOPIC, term.partition, "cannot read what is committed: {fault}");
                arrived.clear();
            }
        }
    }
}

async fn catch_up<C: Coordinator>(
    broker: &Arc<Broker>,
    term: Term,
    kept: Option<Replayed<C::Shard>>,
    at_least: Offset,
) -> Result<Replayed<C::Shard>, String> {
    let partition = broker.replicas.get(C::TOPIC, term.partition).ok_or("its log is offline")?;
    let mut committed =
        kept.unwrap_or_else(|| Replayed::new(C::new_shard(broker))).catch_up(&partition, at_least).await?;
    committed.shard.update_image(&broker.signals.applied.get().image, broker.shared.now());
    // Only the first shard writes.
    committed.shard.take_outbox();
    Ok(committed)
}
