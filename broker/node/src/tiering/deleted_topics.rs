//! Clearing up what no partition's leader will: the copies of deleted topics, and the metadata that is no longer needed.
//!
//! Only copies that this cluster has recorded are touched, since other clusters may share the path.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kraftd_metadata::Image;
use kraftd_remote::metadata::{Listed, State};
use kraftd_replication::PartitionKey;
use kraftd_wire::{Offset, Uuid};

use super::expire::{REMOVED_AT_ONCE, SWEEP_ROUNDS, delete_unrecorded, remove};
use super::parts::Parts;
use crate::forwarder::Forwarder;
use crate::internal_topics::TIERING_TOPIC;
use crate::remote::{Activity, Halt};

/// How long the other brokers leave the work to the leader of the partition's metadata, and an upload may still run.
const GRACE_ROUNDS: u64 = 20;
/// A week by default. A topic that this broker has never seen may have been lost with the quorum, and be wanted back.
const UNWITNESSED_ROUNDS: u64 = 7 * 24 * 120;

struct Clearer {
    parts: Arc<Parts>,
    forwarder: Arc<Forwarder>,
    round: u64,
    /// The topics that this process has seen, and that still exist or have copies.
    seen: BTreeSet<Uuid>,
    /// The round in which each topic was first missed.
    missed_in: BTreeMap<Uuid, u64>,
    /// For the metadata's topic of this id: below what each shard had no record of use, at the last sweep.
    useless: (Uuid, BTreeMap<i32, Offset>),
}

pub(super) async fn keep_clearing(parts: Arc<Parts>, forwarder: Arc<Forwarder>) {
    let mut clearer = Clearer {
        parts: parts.clone(),
        forwarder,
        round: 0,
        seen: BTreeSet::new(),
        missed_in: BTreeMap::new(),
        useless: Default::default(),
    };
    loop {
        let cleared = clearer.clear().await;
        parts.remote.health.note(Activity::ClearingDeletedTopics, &"delete the copies of a deleted topic", &cleared);
        clearer.round += 1;
        if clearer.round.is_multiple_of(SWEEP_ROUNDS.into()) {
            clearer.prune_metadata().await;
        }
        // It must see even a topic that lives for less than a round.
        let next = parts.shared.after(parts.interval);
        let mut metadata = parts.shared.metadata.get();
        while let Some(newer) = parts.shared.until(next, parts.shared.metadata.changed_from(&metadata)).await {
            clearer.seen.extend(newer.image.topics_changed_since(&metadata.image).map(|change| change.topic().id));
            metadata = newer;
        }
    }
}

impl Clearer {
    async fn clear(&mut self) -> Result<(), Halt> {
        let due = self.due(&self.parts.shared.metadata.get().image);
        // This broker may only have yet to hear of the topic.
        if !due.is_empty() && !self.forwarder.catch_up().await {
            return Err(Halt::Quietly);
        }
        for key in due {
            if self.parts.shared.metadata.peek().image.topic_by_id(key.0).is_none() {
                self.clear_partition(key).await?;
            }
        }
        Ok(())
    }

    /// The partitions of missing topics that this broker should clear now.
    fn due(&mut self, image: &Image) -> Vec<PartitionKey> {
        let exists = |id| image.topic_by_id(id).is_some();
        let missing: Vec<_> = self.parts.remote.journal.survey(|catalog, position| {
            catalog.forget_deleted(exists);
            let missing = catalog.partitions().filter(|((id, _), _)| !exists(*id));
            let facts = missing.filter_map(|(key, copies)| {
                let shard = copies.all().next().map(|it| it.shard).filter(|&shard| position(shard).is_some())?;
                Some((key, shard, copies.all().any(|it| it.state == State::Copied)))
            });
            facts.collect()
        });
        self.seen.extend(image.topics().map(|topic| topic.id));
        let has_copies = BTreeSet::from_iter(missing.iter().map(|((id, _), ..)| *id));
        for &id in self.seen.iter().chain(&has_copies).filter(|&&id| !exists(id)) {
            self.missed_in.entry(id).or_insert(self.round);
        }
        let is_over = |id: &Uuid, since: &mut u64| {
            exists(*id) || (!has_copies.contains(id) && self.round - *since > SWEEP_ROUNDS.into())
        };
        for (id, _) in Vec::from_iter(self.missed_in.extract_if(.., is_over)).into_iter().filter(|it| !exists(it.0)) {
            self.seen.remove(&id);
        }
        let is_due = |&((id, _), shard, is_readable): &(PartitionKey, i32, bool)| {
            let turn = if self.leads(shard) { 0 } else { GRACE_ROUNDS };
            self.rounds_since_missed(id)
                >= turn + if is_readable && !self.seen.contains(&id) { UNWITNESSED_ROUNDS } else { 0 }
        };
        missing.into_iter().filter(is_due).map(|(key, ..)| key).collect()
    }

    fn rounds_since_missed(&self, topic_id: Uuid) -> u64 {
        self.missed_in.get(&topic_id).map_or(0, |since| self.round - since)
    }

    fn leads(&self, shard: i32) -> bool {
        self.parts.replicas.get(TIERING_TOPIC, shard).is_some_and(|partition| partition.leader_epoch().is_some())
    }

    async fn clear_partition(&self, key: PartitionKey) -> Result<(), Halt> {
        let parts = &*self.parts;
        let remote = &parts.remote;
        remote.ownership.confirm().await?;
        remote.journal.catch_up(key).await?;
        let listed = remote.journal.look(key, |copies| Vec::from_iter(copies.all().cloned())).ok_or(Halt::Quietly)?;
        let Some(sibling) = listed.first().map(|listed| listed.segment.id.clone()) else { return Ok(()) };
        let segments = |wanted: &dyn Fn(&Listed) -> bool| {
            Vec::from_iter(listed.iter().filter(|it| wanted(it)).map(|it| it.segment.clone()))
        };
        // All at first, so that whoever goes on after a crash need not have seen the topic.
        for readable in segments(&|it| it.state == State::Copied).chunks(REMOVED_AT_ONCE) {
            remote.journal.update(readable, State::Deleting).await?;
        }
        let topic = sibling.topic.clone();
        let stored = remote.store.write(|archive| async move { archive.copies(&topic, key.0, key.1).await }).await?;
        let recorded = BTreeSet::from_iter(listed.iter().map(|it| it.segment.id.id));
        delete_unrecorded(parts, sibling, stored.into_keys().filter(|(_, id)| !recorded.contains(id)).collect())
            .await?;
        let may_still_upload = self.rounds_since_missed(key.0) < GRACE_ROUNDS;
        let doomed = segments(&|it| it.state != State::Copying || !may_still_upload);
        for some in doomed.chunks(REMOVED_AT_ONCE) {
            remove(parts, some.to_vec()).await?;
        }
        Ok(())
    }

    /// Deletes the records that were of no use a sweep ago, by when every broker has read them.
    async fn prune_metadata(&mut self) {
        let metadata = self.parts.shared.metadata.get();
        let Some(topic) = metadata.image.topic(TIERING_TOPIC) else { return };
        let useless = self.parts.remote.journal.survey(|catalog, position| {
            let needed = catalog.needed_from();
            let first_needed = |shard| Some((shard, position(shard).map(|end| *needed.get(&shard).unwrap_or(&end))?));
            topic.partitions().filter_map(|(shard, _)| first_needed(shard)).collect()
        });
        let (topic_id, earlier) = std::mem::replace(&mut self.useless, (topic.id, useless));
        for (shard, earlier) in earlier {
            let offset = self.useless.1.get(&shard).map_or(Offset(0), |&now| now.min(earlier));
            if let Some(partition) = self.parts.replicas.by_key((topic_id, shard)).filter(|_| offset > Offset(0)) {
                // A follower refuses.
                drop(partition.prune_below(offset).await);
            }
        }
    }
}
