//! Consumer groups and their offsets, for one partition of `__consumer_offsets`.
//!
//! A group is its offsets and its membership. The membership runs the classic protocol or that of KIP-848, and can
//! change from one to the other while it has members. A streams group has a protocol of its own.

mod admin;
mod assignor;
mod classic;
mod consumer;
mod embedded;
mod load;
mod membership;
mod offsets;
mod requests;
mod share;
mod step;
mod streams;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use kraftd_config::{BrokerConfig, broker};
use kraftd_metadata::{Image, Topic};
use kraftd_wire::{DecodeError, Instant, NodeId, Now, ProducerId, millis};

use crate::runtime::{Entry, LogState, Outbox, Round, Shard, Timers};

pub use admin::passes_filters;
pub use consumer::{check_consumer_protocol, validate_heartbeat};
pub use offsets::Commit;
pub use share::{Initialization, STATE_CHANGE_TIMEOUT, validate_share_heartbeat};
pub use step::{Answer, Caller, Waiter};
pub use streams::{STREAMS_STATES, StreamsAnswer, StreamsGauge, StreamsHeartbeat, check_streams_protocol, topics_of};

use membership::Membership;
use offsets::Offsets;
use step::{Cluster, Step};

/// The internal topic that holds groups and their offsets.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

#[derive(Default)]
struct Group {
    membership: Membership,
    offsets: Offsets,
}

/// The groups of one partition of [`OFFSETS_TOPIC`].
pub struct GroupShard {
    groups: BTreeMap<String, Group>,
    /// The earliest deadline of each group.
    deadlines: Timers<String>,
    /// The groups that act when a record of theirs is committed.
    storing: BTreeSet<String>,
    /// By producer id, the groups that have offsets in its open transaction.
    open_transactions: BTreeMap<ProducerId, BTreeSet<String>>,
    next_retention_check: Instant,
    cluster: Cluster,
    log: LogState,
    rng: fastrand::Rng,
    outbox: Outbox<Answer>,
}

impl GroupShard {
    /// An empty shard on broker `node_id`. Member ids come from `seed`.
    pub fn new(node_id: NodeId, config: BrokerConfig, seed: u64) -> Self {
        Self {
            groups: BTreeMap::new(),
            deadlines: Timers::default(),
            storing: BTreeSet::new(),
            open_transactions: BTreeMap::new(),
            next_retention_check: Instant::NEVER,
            cluster: Cluster::new(node_id, config),
            log: LogState::default(),
            rng: fastrand::Rng::with_seed(seed),
            outbox: Outbox::default(),
        }
    }

    /// Runs `operation` on a group, if it exists, and then files what the group waits for.
    fn with_group<R>(
        &mut self,
        group_id: &str,
        now: Now,
        operation: impl FnOnce(&mut Group, &mut Step) -> R,
    ) -> Option<R> {
        let group = self.groups.get_mut(group_id)?;
        let Self { cluster, log, rng, outbox, .. } = self;
        let step = &mut Step { group_id, now, cluster, log: *log, rng, outbox };
        let result = operation(group, step);
        group.membership.downgrade_if_all_classic(step);
        self.deadlines.set(group_id.to_owned(), group.membership.next_deadline());
        if matches!(&group.membership, Membership::Classic(group) if group.is_storing()) {
            self.storing.insert(group_id.to_owned());
        } else {
            self.storing.remove(group_id);
        }
        Some(result)
    }

    /// Creates a group with no members and no offsets. Returns whether it is new.
    fn ensure_group(&mut self, group_id: &str) -> bool {
        let is_new = !self.groups.contains_key(group_id);
        if is_new {
            self.groups.insert(group_id.to_owned(), Group::default());
        }
        is_new
    }

    /// Removes a group that has no members, with its offsets.
    fn remove_group(&mut self, group_id: &str, now: Now) {
        self.with_group(group_id, now, |group, step| {
            group.offsets.delete_if(step, |_, _| true);
            group.membership.erase(step);
        });
        self.groups.remove(group_id);
    }

    fn group_ids(&self) -> Vec<String> {
        self.groups.keys().cloned().collect()
    }

    fn schedule_retention_check(&mut self, now: Now) {
        let interval = self.cluster.config.get(broker::OFFSETS_RETENTION_CHECK_INTERVAL_MS);
        self.next_retention_check = now.instant + millis(interval.max(1));
    }
}

impl Shard for GroupShard {
    const TOPIC: &'static str = OFFSETS_TOPIC;
    const EFFECTS_ARE_ANSWERS: bool = true;
    type Effect = Answer;

    fn replay(&mut self, entry: Entry, round: Round) -> Result<(), DecodeError> {
        self.load(entry, round)
    }

    fn activate(&mut self, image: &Image, now: Now) {
        self.cluster.update(image);
        for group_id in self.group_ids() {
            self.with_group(&group_id, now, |group, step| group.membership.activate(step));
        }
        self.schedule_retention_check(now);
    }

    fn update_image(&mut self, image: &Image, now: Now) {
        let old = self.cluster.image.clone();
        self.cluster.update(image);
        let changes = image.topics_changed_since(&old);
        let deleted: Vec<&Topic> = changes.filter(|change| change.new.is_none()).filter_map(|it| it.old).collect();
        if !deleted.is_empty() {
            self.delete_offsets_of(&deleted, now);
            self.forget_share_state_of(&deleted, now);
        }
    }

    fn update_log(&mut self, log: LogState, now: Now) {
        if std::mem::replace(&mut self.log, log).committed == log.committed {
            return;
        }
        for group_id in std::mem::take(&mut self.storing) {
            self.with_group(&group_id, now, |group, step| {
                if let Membership::Classic(group) = &mut group.membership {
                    group.on_commit(step);
                }
            });
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        Some(self.deadlines.next().unwrap_or(Instant::NEVER).min(self.next_retention_check))
    }

    fn expire(&mut self, now: Now) {
        while let Some(group_id) = self.deadlines.pop_due(now.instant) {
            self.with_group(&group_id, now, |group, step| group.membership.expire(step));
        }
        if self.next_retention_check <= now.instant {
            self.enforce_retention(now);
            self.schedule_retention_check(now);
        }
    }

    fn take_outbox(&mut self) -> Outbox<Answer> {
        std::mem::take(&mut self.outbox)
    }
}
