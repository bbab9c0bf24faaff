//! A group's members under either protocol, and the change from one protocol to the other.

use std::collections::BTreeSet;

use kraftd_config::broker;
use kraftd_wire::{ApiError, ErrorCode, Instant};

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::share::ShareGroup;
use super::step::{Step, size_limit};
use super::streams::StreamsGroup;

pub(super) enum Membership {
    /// Also a group that only stores offsets.
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
    Streams(Box<StreamsGroup>),
    Share(Box<ShareGroup>),
}

impl Default for Membership {
    fn default() -> Self {
        Self::Classic(ClassicGroup::default())
    }
}

/// The topics that a group's members read.
pub(super) enum Subscribed {
    Topics(BTreeSet<String>),
    /// They are consumers, but have not yet said.
    Unknown,
}

impl Subscribed {
    pub fn may_include(&self, topic: &str) -> bool {
        match self {
            Self::Topics(topics) => topics.contains(topic),
            Self::Unknown => true,
        }
    }
}

/// `group.consumer.migration.policy`.
pub(super) struct MigrationPolicy {
    pub upgrade: bool,
    pub downgrade: bool,
}

impl MigrationPolicy {
    pub fn of(step: &Step) -> Self {
        let policy = step.cluster.config.get(broker::GROUP_CONSUMER_MIGRATION_POLICY);
        let allows = |direction| ["bidirectional", direction].iter().any(|name| policy.eq_ignore_ascii_case(name));
        Self { upgrade: allows("upgrade"), downgrade: allows("downgrade") }
    }
}

impl Membership {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
            Self::Streams(group) => group.is_empty(),
            Self::Share(group) => group.is_empty(),
        }
    }

    pub fn subscribed(&self) -> Subscribed {
        match self {
            Self::Classic(group) => group.subscribed(),
            Self::Consumer(group) => Subscribed::Topics(group.subscribed_topics().into_iter().cloned().collect()),
            Self::Streams(group) => Subscribed::Topics(group.subscribed_topics()),
            // It has no committed offsets to keep.
            Self::Share(_) => Subscribed::Topics(BTreeSet::new()),
        }
    }

    pub fn activate(&mut self, step: &mut Step) {
        match self {
            Self::Classic(group) => group.activate(step),
            Self::Consumer(group) => group.activate(step),
            Self::Streams(group) => group.activate(step),
            Self::Share(group) => group.activate(step),
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        match self {
            Self::Classic(group) => group.next_deadline(),
            Self::Consumer(group) => group.next_deadline(),
            Self::Streams(group) => group.next_deadline(),
            Self::Share(group) => group.next_deadline(),
        }
    }

    pub fn expire(&mut self, step: &mut Step) {
        match self {
            Self::Classic(group) => group.expire(step),
            Self::Consumer(group) => group.expire(step),
            Self::Streams(group) => group.expire(step),
            Self::Share(group) => group.expire(step),
        }
    }

    /// Writes tombstones for all that the membership has stored, and leaves that of a new group.
    pub fn erase(&mut self, step: &mut Step) {
        match std::mem::take(self) {
            Self::Classic(group) => group.erase(step),
            Self::Consumer(group) => group.erase(step),
            Self::Streams(group) => group.erase(step),
            Self::Share(group) => group.erase(step),
        }
    }

    /// Makes this a consumer group, for a member that joins with KIP-848. Classic members keep their partitions.
    pub fn upgrade(&mut self, step: &mut Step) -> Result<(), ApiError> {
        let Self::Classic(classic) = self else { return Ok(()) };
        let group = if classic.is_empty() { ConsumerGroup::default() } else { Self::converted(classic, step)? };
        self.erase(step);
        group.store(step);
        *self = Self::Consumer(group);
        self.activate(step);
        Ok(())
    }

    fn converted(classic: &ClassicGroup, step: &Step) -> Result<ConsumerGroup, ApiError> {
        let limit = size_limit(step.cluster.config.get(broker::GROUP_CONSUMER_MAX_SIZE));
        let converted = if !MigrationPolicy::of(step).upgrade {
            Err("group.consumer.migration.policy forbids it while the group has members")
        } else if !classic.has_consumers() {
            Err("its members are not consumers")
        } else if classic.len() > limit {
            Err("it has more members than group.consumer.max.size")
        } else {
            ConsumerGroup::from_classic(classic.generation(), classic.seats(), &step.cluster.image)
        };
        converted.map_err(|reason| {
            let group_id = step.group_id;
            ErrorCode::GROUP_ID_NOT_FOUND
                .with(format!("Classic group {group_id} cannot become a consumer group: {reason}."))
        })
    }

    /// Goes back to the classic protocol once the last member that speaks KIP-848 is gone.
    pub fn downgrade_if_all_classic(&mut self, step: &mut Step) {
        let Self::Consumer(group) = self else { return };
        if !group.has_only_classic_members()
            || !MigrationPolicy::of(step).downgrade
            || group.len() > size_limit(step.cluster.config.get(broker::GROUP_MAX_SIZE))
        {
            return;
        }
        let is_stable = group.is_stable();
        let mut classic =
            ClassicGroup::from_consumers(group.assignment_epoch(), group.seats(&step.cluster.image), step);
        self.erase(step);
        step.write(classic.record(step.group_id));
        classic.activate(step);
        if !is_stable {
            classic.rebalance(step, "its last member with the consumer protocol is gone");
        }
        *self = Self::Classic(classic);
    }
}
