//! The share partitions and the sessions of one broker.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use kraftd_config::broker::GROUP_SHARE_MAX_SHARE_SESSIONS;
use kraftd_coordinator::share::{Acknowledgement, PartitionId, Rules, ShareKey, SharePartition, ShareSettings, Tally};
use kraftd_wire::{ApiError, ErrorCode, LeaderEpoch, Uuid};
use parking_lot::Mutex;

use super::dead_letters::DeadLetterWriter;
use super::led::{Led, Receipt, not_leader};
use super::sessions::{MemberKey, OPENING_EPOCH, Sessions};
use super::upkeep::Upkeep;
use crate::auto_create::TopicCreator;
use crate::coordinators::ShareStates;
use crate::host::Lane;
use crate::peer::Dialer;
use crate::race::{Winner, race};
use crate::replicas::{Partition, Replicas};
use crate::security::Client;
use crate::shared::Shared;
use crate::tiering::Tiering;

/// A session keeps partitions that this broker has not heard of yet, but not any number of them.
const MAX_UNKNOWN_PARTITIONS: usize = 1000;

struct Tables {
    sessions: Sessions,
    led: BTreeMap<ShareKey, Arc<Led>>,
    /// What the share partitions have reported so far.
    tally: Tally,
}

impl Tables {
    fn of_group<'a>(&'a self, group: &'a Arc<str>) -> impl Iterator<Item = &'a Arc<Led>> {
        let first = ShareKey::new(group, (Uuid(0), i32::MIN));
        self.led.range(first..).take_while(move |(key, _)| key.group == *group).map(|(_, led)| led)
    }

    fn retire(&mut self, led: &Arc<Led>, reason: ApiError) {
        if self.led.get(&led.key).is_some_and(|current| Arc::ptr_eq(current, led)) {
            self.led.remove(&led.key);
        }
        if let Some(mut state) = led.end(reason) {
            self.tally.add(state.take_tally());
        }
    }
}

/// A broker's figures as the leader of share partitions.
pub struct ShareGauges {
    pub sessions: usize,
    /// By group, the records that members hold.
    pub locked: BTreeMap<Arc<str>, i64>,
    pub tally: Tally,
}

pub(crate) struct ShareLeader {
    pub shared: Arc<Shared>,
    replicas: Arc<Replicas>,
    pub(super) tiering: Arc<Tiering>,
    upkeep: Upkeep,
    /// Taken before the lock of any share partition.
    tables: Mutex<Tables>,
}

/// Lives as long as a connection that has opened a session.
struct Farewell(Weak<ShareLeader>);

impl Drop for Farewell {
    fn drop(&mut self) {
        let Some(leader) = self.0.upgrade() else { return };
        let mut tables = leader.tables.lock();
        for key in tables.sessions.disconnected() {
            leader.close_in(&mut tables, &key);
        }
    }
}

impl ShareLeader {
    pub fn new(
        dialer: &Dialer,
        replicas: &Arc<Replicas>,
        states: &Arc<ShareStates>,
        topic_creator: &Arc<TopicCreator>,
        tiering: &Arc<Tiering>,
    ) -> Arc<Self> {
        let shared = &dialer.shared;
        let sessions =
            Sessions::new(shared.config.settings.get(GROUP_SHARE_MAX_SHARE_SESSIONS).try_into().unwrap_or(0));
        let dead_letters = DeadLetterWriter::new(dialer, topic_creator, tiering);
        Arc::new(Self {
            shared: shared.clone(),
            replicas: replicas.clone(),
            upkeep: Upkeep { shared: shared.clone(), states: states.clone(), tiering: tiering.clone(), dead_letters },
            tiering: tiering.clone(),
            tables: Mutex::new(Tables { sessions, led: BTreeMap::new(), tally: Tally::default() }),
        })
    }

    pub fn settings(&self, group: &str) -> ShareSettings {
        self.upkeep.settings(group)
    }

    /// Opens or continues a session for a fetch, and gives its partitions in the order in which to look at them.
    pub fn update_session(
        self: &Arc<Self>,
        key: &MemberKey,
        epoch: i32,
        connection: &Weak<Client>,
        added: &[PartitionId],
        forgotten: &[PartitionId],
    ) -> Result<Vec<PartitionId>, ApiError> {
        if let Some(connection) = connection.upgrade() {
            connection.keepsake.get_or_init(|| Box::new(Farewell(Arc::downgrade(self))));
        }
        let mut tables = self.tables.lock();
        let session = if epoch == OPENING_EPOCH {
            // The group may have been reset since these were loaded.
            tables.of_group(&key.group).for_each(|led| _ = led.change(SharePartition::verify));
            tables.sessions.open(key, connection)?
        } else {
            tables.sessions.resume(key, epoch)?
        };
        session.partitions.extend(added);
        forgotten.iter().for_each(|id| _ = session.partitions.remove(id));
        let partitions = session.in_turn();
        let image = &self.shared.metadata.peek().image;
        let is_unknown =
            |(id, index): &&PartitionId| image.topic_by_id(*id).and_then(|it| it.partition(*index)).is_none();
        if partitions.iter().filter(is_unknown).count() > MAX_UNKNOWN_PARTITIONS {
            self.close_in(&mut tables, key);
            let message = format!("The session has more than {MAX_UNKNOWN_PARTITIONS} partitions that do not exist.");
            return Err(ErrorCode::INVALID_REQUEST.with(message));
        }
        Ok(partitions)
    }

    /// Continues a session for a request that only acknowledges.
    pub fn resume_session(&self, key: &MemberKey, epoch: i32) -> Result<(), ApiError> {
        self.tables.lock().sessions.resume(key, epoch).map(drop)
    }

    /// Ends a session, and releases what its member holds.
    pub fn close_session(&self, key: &MemberKey) {
        self.close_in(&mut self.tables.lock(), key);
    }

    fn close_in(&self, tables: &mut Tables, key: &MemberKey) {
        tables.sessions.close(key);
        let rules = self.settings(&key.group).rules;
        for led in tables.of_group(&key.group) {
            _ = led.change(|state| state.release_all_of(&key.member, &rules));
        }
    }

    /// Takes all of a member's acknowledgements for one partition, or none.
    pub fn acknowledge(
        &self,
        key: &MemberKey,
        id: PartitionId,
        acknowledgements: &[Acknowledgement],
        rules: &Rules,
    ) -> Result<Receipt, ApiError> {
        self.replica(id)?;
        let no_locks = || ErrorCode::INVALID_RECORD_STATE.with("The locks have ended with a change of leader.");
        let led = self.tables.lock().led.get(&ShareKey::new(&key.group, id)).cloned().ok_or_else(no_locks)?;
        let now = self.shared.now().instant;
        let taken = led.with(|it| it.acknowledge(&key.member, acknowledgements, rules, now).map(|()| it.revision()))?;
        Ok(Receipt { revision: taken.ok_or_else(no_locks)??, led })
    }

    /// The share partition, which begins to load if it is new.
    pub(super) fn open(self: &Arc<Self>, group: &Arc<str>, id: PartitionId) -> Result<Arc<Led>, ErrorCode> {
        let (partition, leader_epoch) = self.replica(id)?;
        let key = ShareKey::new(group, id);
        let mut tables = self.tables.lock();
        if let Some(led) = tables.led.get(&key).filter(|led| !led.is_deposed()) {
            return Ok(led.clone());
        }
        let led = Arc::new(Led::new(key.clone(), partition, leader_epoch));
        tables.led.insert(key, led.clone());
        drop(tables);
        self.shared.spawn(Lane::Data, self.clone().keep(led.clone()));
        Ok(led)
    }

    fn replica(&self, (topic_id, index): PartitionId) -> Result<(Arc<Partition>, LeaderEpoch), ErrorCode> {
        let metadata = self.shared.metadata.peek();
        let topic = metadata.image.topic_by_id(topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
        let partition = self.replicas.find(Some(topic), index)?;
        let leader_epoch = partition.leader_epoch().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        Ok((partition, leader_epoch))
    }

    /// The task of a share partition. It ends when that can no longer be served, or the group's last session has ended.
    async fn keep(self: Arc<Self>, led: Arc<Led>) {
        let unused = async {
            loop {
                let changed = led.changed.notified();
                if self.retire_if_unused(&led) {
                    return;
                }
                changed.await;
            }
        };
        if let Winner::First(reason) = race(self.upkeep.run(&led), unused).await {
            self.tables.lock().retire(&led, reason);
        }
    }

    fn retire_if_unused(&self, led: &Arc<Led>) -> bool {
        let mut tables = self.tables.lock();
        let is_unused = !tables.sessions.has_group(&led.key.group) && led.with(|it| it.is_at_rest()) != Ok(Some(false));
        if is_unused {
            tables.retire(led, not_leader());
        }
        is_unused
    }

    pub fn gauges(&self) -> ShareGauges {
        let Tables { sessions, led, tally } = &mut *self.tables.lock();
        let mut locked = BTreeMap::new();
        for (key, led) in led.iter() {
            _ = led.with(|state| {
                tally.add(state.take_tally());
                *locked.entry(key.group.clone()).or_default() += state.locked_count();
            });
        }
        ShareGauges { sessions: sessions.len(), locked, tally: *tally }
    }
}
