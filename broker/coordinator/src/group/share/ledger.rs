//! Which partitions a share group has state for at the share coordinator.
//!
//! That state is in another log, so each change of it is noted here before it is asked for, and again once it is done.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kraftd_config::broker;
use kraftd_metadata::Topic;
use kraftd_protocol::share_group_state_partition_metadata_value::{TopicInfo, TopicPartitionsInfo};
use kraftd_protocol::{ShareGroupStatePartitionMetadataKey as Key, ShareGroupStatePartitionMetadataValue as Value};
use kraftd_wire::{Instant, Offset, Uuid, millis};

use crate::group::assignor::PartitionId;
use crate::group::step::Step;
use crate::runtime::Record;

/// How long a node may go on asking the share coordinator for one change.
pub const STATE_CHANGE_TIMEOUT: Duration = Duration::from_secs(15);

/// State to create, or to replace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Initialization {
    pub state_epoch: i32,
    /// With [`Offset::NONE`], the partition's leader goes by `share.auto.offset.reset`.
    pub starts: BTreeMap<PartitionId, Offset>,
}

/// By id, a topic's name and some of its partitions.
type Topics = BTreeMap<Uuid, (String, BTreeSet<i32>)>;

#[derive(Default)]
pub(super) struct Ledger {
    initializing: Topics,
    initialized: Topics,
    deleting: BTreeMap<Uuid, String>,
    /// For what this coordinator has asked to be initialised: the state epoch, and when it may ask again.
    attempts: BTreeMap<PartitionId, (i32, Instant)>,
    /// Until then a deletion may be on its way, which would take new state with it.
    deleting_until: Instant,
}

fn insert(topics: &mut Topics, id: Uuid, name: &str, index: i32) {
    topics.entry(id).or_insert_with(|| (name.to_owned(), BTreeSet::new())).1.insert(index);
}

fn key(group_id: &str) -> Key {
    Key { group_id: group_id.to_owned(), ..Default::default() }
}

impl Ledger {
    /// The partitions of `topic` that have state.
    pub fn ready(&self, topic: &Topic) -> impl Iterator<Item = i32> {
        let indexes = self.initialized.get(&topic.id).into_iter().flat_map(|(_, indexes)| indexes.iter().copied());
        indexes.filter(|index| topic.partition(*index).is_some())
    }

    pub fn initialized(&self) -> impl Iterator<Item = PartitionId> {
        self.initialized.iter().flat_map(|(id, (_, indexes))| indexes.iter().map(|index| (*id, *index)))
    }

    pub fn topic_ids(&self) -> BTreeSet<Uuid> {
        self.initializing.keys().chain(self.initialized.keys()).chain(self.deleting.keys()).copied().collect()
    }

    pub fn is_being_deleted(&self, topic_id: Uuid, now: Instant) -> bool {
        now < self.deleting_until && self.deleting.contains_key(&topic_id)
    }

    /// Asks for the state that `topics` lack. A partition that was added to a topic which the group reads already
    /// begins at its first record, or what was written to it before the group noticed would be skipped.
    pub fn initialize_missing(&mut self, topics: &[&Topic], epoch: i32, step: &mut Step) -> Option<Initialization> {
        let now = step.now.instant;
        let mut starts = BTreeMap::new();
        for topic in topics.iter().filter(|topic| !self.is_being_deleted(topic.id, now)) {
            let ready = self.initialized.get(&topic.id).map(|(_, indexes)| indexes);
            let begun = self.initializing.get(&topic.id).map(|(_, indexes)| indexes);
            for (index, _) in topic.partitions().filter(|(index, _)| ready.is_none_or(|it| !it.contains(index))) {
                if self.attempts.get(&(topic.id, index)).is_none_or(|(_, retry_at)| *retry_at <= now) {
                    let is_added = ready.is_some() || begun.is_some_and(|begun| !begun.contains(&index));
                    starts.insert((topic.id, index), if is_added { Offset(0) } else { Offset::NONE });
                }
            }
        }
        (!starts.is_empty()).then(|| self.initialize(starts, epoch, step))
    }

    pub fn initialize(&mut self, starts: BTreeMap<PartitionId, Offset>, epoch: i32, step: &mut Step) -> Initialization {
        let retry_at =
            step.now.instant + millis(step.cluster.config.get(broker::GROUP_SHARE_INITIALIZE_RETRY_INTERVAL_MS));
        for &(id, index) in starts.keys() {
            let Some(topic) = step.cluster.image.topic_by_id(id) else { continue };
            insert(&mut self.initializing, id, &topic.name, index);
            self.attempts.insert((id, index), (epoch, retry_at));
            self.deleting.remove(&id);
        }
        self.store(step);
        Initialization { state_epoch: epoch, starts }
    }

    /// Takes the outcome for each partition. It counts only if no later attempt has begun, which could yet replace
    /// the state under a reader. A topic is ready as a whole, so that a retry gives all its partitions the same start.
    pub fn on_initialized(&mut self, state_epoch: i32, outcomes: &[(PartitionId, bool)], step: &mut Step) {
        let failed = BTreeSet::from_iter(outcomes.iter().filter(|(_, is_done)| !is_done).map(|((id, _), _)| *id));
        let mut has_changed = false;
        for &((id, index), _) in outcomes {
            if self.attempts.get(&(id, index)).is_none_or(|(epoch, _)| *epoch != state_epoch) {
                continue;
            }
            self.attempts.remove(&(id, index));
            if let Some((name, indexes)) = self.initializing.get_mut(&id).filter(|_| !failed.contains(&id)) {
                indexes.remove(&index);
                insert(&mut self.initialized, id, name, index);
                has_changed = true;
            }
        }
        if has_changed {
            self.initializing.retain(|_, (_, indexes)| !indexes.is_empty());
            self.store(step);
        }
    }

    /// Notes that the state of these topics is about to be deleted.
    pub fn doom(&mut self, topics: &[&Topic], step: &mut Step) {
        for topic in topics {
            self.drop_topic(topic.id);
            self.deleting.insert(topic.id, topic.name.to_string());
        }
        self.deleting_until = step.now.instant + STATE_CHANGE_TIMEOUT * 2;
        self.store(step);
    }

    pub fn on_deleted(&mut self, topic_ids: &[Uuid], step: &mut Step) {
        if self.deleting.extract_if(.., |id, _| topic_ids.contains(id)).count() > 0 {
            self.store(step);
        }
    }

    /// For topics that no longer exist. The share coordinator deletes their state by itself.
    pub fn forget(&mut self, topics: &[&Topic], step: &mut Step) {
        let known = self.topic_ids();
        if topics.iter().any(|topic| known.contains(&topic.id)) {
            topics.iter().for_each(|topic| self.drop_topic(topic.id));
            self.store(step);
        }
    }

    fn drop_topic(&mut self, topic_id: Uuid) {
        self.initializing.remove(&topic_id);
        self.initialized.remove(&topic_id);
        self.deleting.remove(&topic_id);
        self.attempts.retain(|(id, _), _| *id != topic_id);
    }

    fn store(&self, step: &mut Step) {
        let listed = |topics: &Topics| {
            let infos = topics.iter().map(|(id, (name, indexes))| TopicPartitionsInfo {
                topic_id: *id,
                topic_name: name.clone(),
                partitions: indexes.iter().copied().collect(),
                ..Default::default()
            });
            infos.collect()
        };
        let deleting = self.deleting.iter();
        let deleting =
            deleting.map(|(id, name)| TopicInfo { topic_id: *id, topic_name: name.clone(), ..Default::default() });
        let value = Value {
            initializing_topics: listed(&self.initializing),
            initialized_topics: listed(&self.initialized),
            deleting_topics: deleting.collect(),
            ..Default::default()
        };
        step.write(Record::new(&key(step.group_id), &value, 0));
    }

    pub fn erase(self, step: &mut Step) {
        step.write(Record::tombstone(&key(step.group_id)));
    }

    pub fn load(value: Value) -> Self {
        let read = |infos: Vec<TopicPartitionsInfo>| {
            let infos = infos.into_iter().filter(|it| !it.partitions.is_empty());
            infos.map(|it| (it.topic_id, (it.topic_name, it.partitions.into_iter().collect()))).collect()
        };
        Self {
            initializing: read(value.initializing_topics),
            initialized: read(value.initialized_topics),
            deleting: value.deleting_topics.into_iter().map(|it| (it.topic_id, it.topic_name)).collect(),
            ..Self::default()
        }
    }
}
