//! Looking at the partitions of a fetch that have changed, and waiting until there is enough to send.

use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_auth::acl::{Operation, Resource};
use kraftd_log::Bound;
use kraftd_replication::session::{Audience, Slot, SlotKey, TopicKey};
use kraftd_wire::{ErrorCode, Instant};

use crate::replicas::{Fetcher, Found, InStore, Interest, Query, Replicas, Ticket, Watch, Watched, resolve};
use crate::security::Access;
use crate::tiering::{TieredRecords, Tiering};

/// With no more partitions left over than this, looking at them again costs less than keeping count.
const FEW: usize = 2;

type Findings = Vec<(SlotKey, Found)>;

/// What a fetch waits for.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    pub min_bytes: usize,
    pub deadline: Instant,
    /// While it has nothing, and tiered records are on their way. What comes later is kept for the next fetch.
    pub store_deadline: Instant,
}

pub(super) struct Reader<'a> {
    pub replicas: &'a Replicas,
    pub tiering: &'a Tiering,
    pub access: &'a Access,
    pub fetcher: Fetcher,
    pub audience: Audience,
    pub max_bytes: usize,
}

impl Reader<'_> {
    pub async fn gather(&self, interest: &mut Interest, patience: Patience, now: Instant) -> Findings {
        let mut waited_until = now;
        loop {
            let due = interest.slots.due(interest.watch.take_changed());
            let found = self.look(interest, due).await;
            let bytes: usize = found.iter().map(|(_, it)| it.bytes()).sum();
            // Local records never wait for the store.
            let awaits_store = bytes == 0 && found.iter().any(|(_, it)| it.in_store.is_some());
            let deadline = if awaits_store { patience.store_deadline } else { patience.deadline };
            let min_bytes = patience.min_bytes.max(awaits_store.into());
            if deadline <= waited_until || bytes >= min_bytes || self.has_news(interest, &found) {
                return found;
            }
            found.iter().for_each(|(key, found)| interest.slots.on_waiting(key, found.seen()));
            let worth_a_look = self.wait(interest, found, min_bytes);
            if self.replicas.shared.until(deadline, worth_a_look).await.is_none() {
                waited_until = deadline;
            }
        }
    }

    /// Ends when there may be enough. A write costs a look at its own partition, however many others have a few bytes.
    async fn wait(&self, interest: &mut Interest, found: Findings, min_bytes: usize) {
        if interest.slots.backlog() <= FEW {
            drop(found);
            return interest.watch.woken().await;
        }
        let mut sizes = BTreeMap::from_iter(found.into_iter().map(|(key, found)| (key, found.bytes())));
        let mut bytes: usize = sizes.values().sum();
        while bytes < min_bytes {
            interest.watch.woken().await;
            let changed = interest.slots.also_due(interest.watch.take_changed());
            // A look that the deadline cuts short leaves its partition due, to be found and watched anew.
            let found = self.look(interest, changed).await;
            if self.has_news(interest, &found) {
                return;
            }
            for (key, found) in found {
                bytes = bytes + found.bytes() - sizes.insert(key, found.bytes()).unwrap_or(0);
            }
        }
    }

    fn has_news(&self, interest: &Interest, found: &Findings) -> bool {
        found.iter().any(|(key, found)| {
            // More cold records will not join these, which end with their segment.
            found.needs_action()
                || found.cold
                || interest.slots.told(key).is_some_and(|told| self.audience.must_hear(told, found.seen().offsets))
        })
    }

    /// Reads the partitions in their turn, until the response's size is used up.
    async fn look(&self, interest: &mut Interest, keys: Vec<SlotKey>) -> Findings {
        let Self { replicas, tiering, access, fetcher, max_bytes, .. } = self;
        let throttling = replicas.leader_throttle.blocked_until(replicas.shared.now().instant).is_some();
        let mut all = Vec::with_capacity(keys.len());
        let mut bytes = 0;
        // One check for each topic, since each refusal is a line in the log.
        let mut verdicts = BTreeMap::new();
        for key in keys {
            let Some(slot) = interest.slots.get_mut(&key) else { continue };
            let query = Query {
                fetcher: fetcher.clone(),
                index: key.1,
                wanted: slot.wanted,
                max_bytes: max_bytes.saturating_sub(bytes),
                at_least_one: bytes == 0,
                throttling,
                ticket: None,
            };
            let check = || check_access(replicas, access, fetcher, &key.0);
            let verdict =
                if access.is_unlimited() { Ok(()) } else { *verdicts.entry(key.0.clone()).or_insert_with(check) };
            let mut found = match verdict {
                Ok(()) => look_at(replicas, &interest.watch, &key, slot, query).await,
                Err(error) => Found::unreached(key.1, error),
            };
            if let Some((wish, watched)) = found.in_store.zip(slot.held.as_ref()) {
                add_tiered(&mut found, tiering.poll(&watched.partition, wish, &watched.ticket), wish);
            }
            bytes += found.bytes();
            all.push((key, found));
        }
        all
    }
}

fn add_tiered(found: &mut Found, read: Result<Option<TieredRecords>, ErrorCode>, wish: InStore) {
    match read {
        Ok(Some(TieredRecords { records, aborted })) => {
            found.cold = !records.is_empty();
            found.in_store = None;
            found.fill(records.into(), &aborted, wish.reads_committed);
        }
        Ok(None) => {}
        Err(error) => *found = Found::error(found.data.partition_index, error),
    }
}

fn check_access(replicas: &Replicas, access: &Access, fetcher: &Fetcher, topic: &TopicKey) -> Result<(), ErrorCode> {
    match (fetcher, topic) {
        (Fetcher::Follower { .. }, _) => {
            access.check_cluster(Operation::ClusterAction).or(Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED))
        }
        // A replica that is being repaired, and could read as much from a leader.
        (Fetcher::Consumer { bound: Bound::LogEnd, .. }, _) if access.allows_on_cluster(Operation::ClusterAction) => {
            Ok(())
        }
        (_, TopicKey::Name(name)) => access.check(Operation::Read, Resource::Topic, name),
        (_, TopicKey::Id(_)) => {
            let metadata = replicas.shared.metadata.peek();
            let topic = resolve(topic, &metadata.image).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
            access.check(Operation::Read, Resource::Topic, &topic.name)
        }
    }
}

async fn look_at(
    replicas: &Replicas,
    watch: &Arc<Watch>,
    key: &SlotKey,
    slot: &mut Slot<Watched>,
    mut query: Query,
) -> Found {
    let (topic_key, index) = key;
    let watched = match slot.held.take() {
        Some(watched) => watched,
        None => {
            let metadata = replicas.shared.metadata.peek();
            let topic = resolve(topic_key, &metadata.image);
            match replicas.find(topic, *index) {
                Ok(partition) => {
                    Watched { partition, ticket: query.ticket.insert(Ticket::new(watch, key.clone())).clone() }
                }
                Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                    let by_id = topic.is_none() && matches!(topic_key, TopicKey::Id(_));
                    let error = if by_id { ErrorCode::UNKNOWN_TOPIC_ID } else { ErrorCode::UNKNOWN_TOPIC_OR_PARTITION };
                    return Found::unreached(*index, error);
                }
                Err(error) => return Found::error(*index, error),
            }
        }
    };
    watched.ticket.rearm();
    // After an error the partition is looked up anew: it may have been closed, and another opened in its place.
    let found = watched.partition.read(query).await.inspect(|_| slot.held = Some(watched));
    found.unwrap_or_else(|error| Found::error(*index, error))
}
