//! The periodic visit to every tiered replica. A leader's gets a task, which expires and copies until nothing is due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kraftd_replication::PartitionKey;
use kraftd_wire::{Instant, LeaderEpoch, Offset};
use parking_lot::Mutex;

use super::confirm::{confirm_copies, review_copies};
use super::copy::copy_next;
use super::expire::{SWEEP_ROUNDS, expire, sweep};
use super::parts::Parts;
use super::read::probe;
use crate::auto_create::TopicCreator;
use crate::forwarder::Forwarder;
use crate::host::Lane;
use crate::internal_topics::TIERING_TOPIC;
use crate::remote::{Activity, Halt};
use crate::replicas::Partition;

/// Between two rounds, however soon the second is asked for.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// What a leader remembers from one round to the next, once it has read what earlier leaders have recorded.
#[derive(Clone, Copy)]
struct Term {
    epoch: LeaderEpoch,
    next_sweep: Instant,
}

struct Rounds {
    parts: Arc<Parts>,
    forwarder: Arc<Forwarder>,
    terms: Mutex<BTreeMap<PartitionKey, Term>>,
    /// What has a task just now.
    busy: Mutex<BTreeSet<Activity>>,
}

pub(super) async fn repeat(parts: Arc<Parts>, forwarder: Arc<Forwarder>, topic_creator: Arc<TopicCreator>) {
    let shared = parts.shared.clone();
    let rounds = Arc::new(Rounds { parts: parts.clone(), forwarder, terms: Mutex::default(), busy: Mutex::default() });
    loop {
        let next = shared.after(parts.interval);
        parts.configure(&shared.current_settings());
        // Also with nothing to copy: other brokers are vouched for by this one's entry, and a wrong key shows early.
        let remote = parts.remote.clone();
        rounds.start(Activity::Claiming, async move { drop(remote.ownership.confirm().await) });
        let partitions = parts.replicas.all();
        if partitions.iter().any(|partition| partition.is_tiered()) {
            topic_creator.ensure_topic(TIERING_TOPIC);
        }
        rounds.visit(&partitions);
        drop(partitions);
        rounds.review_problems();
        shared.sleep(SHORTEST_PAUSE.min(parts.interval)).await;
        shared.until(next, parts.round_wanted.notified()).await;
    }
}

impl Rounds {
    /// Unless the last round's task for it is still running.
    fn start(self: &Arc<Self>, activity: Activity, work: impl Future<Output = ()> + Send + 'static) {
        if self.busy.lock().insert(activity) {
            let rounds = self.clone();
            self.parts.shared.spawn(Lane::Data, async move {
                work.await;
                rounds.busy.lock().remove(&activity);
            });
        }
    }

    fn visit(self: &Arc<Self>, partitions: &[Arc<Partition>]) {
        let mut led = BTreeSet::new();
        let mut uncopied_bytes = 0;
        for partition in partitions.iter().filter(|partition| self.is_concerned(partition)) {
            if review_copies(&self.parts, partition) {
                let parts = self.parts.clone();
                let partition = partition.clone();
                self.start(
                    Activity::Confirming(partition.key()),
                    async move { confirm_copies(&parts, &partition).await },
                );
            }
            let Some(epoch) = partition.leader_epoch() else { continue };
            led.insert(partition.key());
            uncopied_bytes += partition.inspect(|log| log.uncopied_bytes()).unwrap_or(0);
            self.start(Activity::Copying(partition.key()), self.clone().lead(partition.clone(), epoch));
        }
        self.terms.lock().retain(|key, _| led.contains(key));
        self.parts.uncopied_bytes.store(uncopied_bytes, Relaxed);
    }

    /// One that is no longer tiered may still have copies.
    fn is_concerned(&self, partition: &Partition) -> bool {
        partition.is_tiered() || self.parts.remote.journal.look(partition.key(), |it| !it.is_empty()) == Some(true)
    }

    async fn lead(self: Arc<Self>, partition: Arc<Partition>, epoch: LeaderEpoch) {
        let parts = &self.parts;
        let key = partition.key();
        let health = &parts.remote.health;
        let copying = format!("copy {}", partition.name);
        let mut next_expiry = Instant::ZERO;
        loop {
            let mut term = match self.term(&partition, epoch).await {
                Ok(term) => term,
                failed => return health.note(Activity::Copying(key), &copying, &failed),
            };
            // Also between copies, so that a long backlog holds up no retention.
            if next_expiry <= parts.shared.now().instant {
                next_expiry = parts.shared.after(parts.interval);
                let mut expired = expire(parts, &partition, epoch).await;
                if expired.is_ok() && term.next_sweep <= parts.shared.now().instant {
                    let missing = sweep(parts, &self.forwarder, &partition, epoch).await;
                    expired = missing.map(|missing| _ = missing.map(|offset| self.probe(&partition, offset)));
                    term.next_sweep =
                        parts.shared.after(parts.interval * if expired.is_ok() { SWEEP_ROUNDS } else { 0 });
                    self.terms.lock().insert(key, term);
                }
                health.note(Activity::Expiring(key), &format!("apply retention to {}", partition.name), &expired);
            }
            let copied = copy_next(parts, &partition, epoch).await;
            health.note(Activity::Copying(key), &copying, &copied);
            if !matches!(copied, Ok(true)) {
                return;
            }
        }
    }

    async fn term(self: &Arc<Self>, partition: &Arc<Partition>, epoch: LeaderEpoch) -> Result<Term, Halt> {
        let key = partition.key();
        let Parts { shared, remote, interval, .. } = &*self.parts;
        if let Some(term) = self.terms.lock().get(&key).filter(|term| term.epoch == epoch) {
            return Ok(*term);
        }
        remote.journal.catch_up(key).await?;
        // A changed bucket or prefix must show before a consumer runs into it.
        self.probe(partition, partition.inspect(|log| log.start_offset()).ok_or(Halt::Quietly)?);
        // Spread out, since a broker comes to lead many partitions at once.
        let next_sweep = shared.after(*interval * shared.rng().u32(1..=SWEEP_ROUNDS));
        let term = Term { epoch, next_sweep };
        self.terms.lock().insert(key, term);
        Ok(term)
    }

    /// Forgets the problems of work that is no longer this broker's, and tries the reads again that have failed.
    fn review_problems(self: &Arc<Self>) {
        let Parts { replicas, remote, .. } = &*self.parts;
        for activity in remote.health.failing() {
            let goes_on = match activity {
                Activity::Claiming | Activity::ClearingDeletedTopics | Activity::Confirming(_) => true,
                Activity::Copying(key) | Activity::Expiring(key) => {
                    replicas.by_key(key).is_some_and(|it| it.leader_epoch().is_some() && self.is_concerned(&it))
                }
                Activity::Starting(key) => replicas.by_key(key).is_some_and(|it| it.is_out_of_sync()),
                Activity::Reading(key, offset) => replicas.by_key(key).is_some_and(|it| self.probe(&it, offset)),
            };
            if !goes_on {
                remote.health.forget(activity);
            }
        }
    }

    /// Returns whether the offset is tiered.
    fn probe(self: &Arc<Self>, partition: &Arc<Partition>, offset: Offset) -> bool {
        let Some(read) = probe(&self.parts, partition, offset) else { return false };
        self.start(Activity::Reading(partition.key(), offset), read);
        true
    }
}
