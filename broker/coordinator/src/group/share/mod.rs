//! The members of a share group (KIP-932), and the partitions that each should fetch from.
//!
//! Members may read the same partition, so none has to give one up first: a member gets its target in its next
//! heartbeat. A partition is assigned only once the [share coordinator](crate::share) has state for it.

mod assignor;
mod heartbeat;
mod ledger;
mod records;
mod shard;

use std::collections::BTreeMap;

use kraftd_config::group;
use kraftd_metadata::{Image, Topic};
use kraftd_protocol::share_group_describe_response::{self as described, DescribedGroup};
use kraftd_wire::{Instant, millis};

use super::assignor::{Partitions, by_topic};
use super::consumer::hash;
use super::step::Step;
use super::tally::{Subscriptions, Topics};
use crate::runtime::Timers;

pub use heartbeat::validate_share_heartbeat;
pub use ledger::{Initialization, STATE_CHANGE_TIMEOUT};

use ledger::Ledger;

/// The group's type, and that of its protocol.
pub(super) const SHARE: &str = "share";

/// What a member has said of itself.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Profile {
    rack_id: Option<String>,
    client_id: String,
    client_host: String,
    topics: Topics,
}

/// What a member has been told.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Progress {
    epoch: i32,
    /// Still accepted in a heartbeat, since the answer with the new epoch may have been lost.
    previous_epoch: i32,
    assigned: Partitions,
}

#[derive(Debug, Default)]
struct Member {
    profile: Profile,
    progress: Progress,
    target: Partitions,
}

pub(super) struct ShareGroup {
    epoch: i32,
    /// Of the subscribed topics and their sizes, at `epoch`.
    metadata_hash: i64,
    /// The group epoch that the members' targets were computed for.
    assignment_epoch: i32,
    /// When that was, or 0.
    assignment_time_ms: i64,
    members: BTreeMap<String, Member>,
    /// Counted once the group is active.
    subscriptions: Subscriptions,
    ledger: Ledger,
    /// The [`topics_version`](super::step::Cluster::topics_version) at which every subscribed partition was found to
    /// be assigned. While that holds, a heartbeat looks only at its own member.
    settled_at: Option<u64>,
    sessions: Timers<String>,
}

impl Default for ShareGroup {
    fn default() -> Self {
        Self {
            // Epoch 0 in a heartbeat means "joining", so no group has it.
            epoch: 1,
            metadata_hash: 0,
            assignment_epoch: 1,
            assignment_time_ms: 0,
            members: BTreeMap::new(),
            subscriptions: Subscriptions::default(),
            ledger: Ledger::default(),
            settled_at: None,
            sessions: Timers::default(),
        }
    }
}

impl ShareGroup {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn state_name(&self) -> &'static str {
        if self.is_empty() { "Empty" } else { "Stable" }
    }

    pub fn activate(&mut self, step: &Step) {
        self.subscriptions = Subscriptions::default();
        self.members.values_mut().for_each(|member| self.subscriptions.add(&mut member.profile.topics));
        for member_id in Vec::from_iter(self.members.keys().cloned()) {
            self.renew_session(member_id, step);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.sessions.next()
    }

    pub fn expire(&mut self, step: &mut Step) {
        while let Some(member_id) = self.sessions.pop_due(step.now.instant) {
            tracing::info!(group = step.group_id, member = member_id, "removing a member that timed out");
            self.remove(&member_id, step);
        }
    }

    fn renew_session(&mut self, member_id: String, step: &Step) {
        self.sessions.set(member_id, step.after(millis(step.group_config().get(group::SHARE_SESSION_TIMEOUT_MS))));
    }

    fn remove(&mut self, member_id: &str, step: &mut Step) {
        self.members.remove(member_id).iter().for_each(|member| self.subscriptions.remove(&member.profile.topics));
        self.sessions.set(member_id.to_owned(), None);
        records::erase_member(member_id, step);
        self.raise_epoch(step);
    }

    fn subscribed<'a>(&self, image: &'a Image) -> Vec<&'a Topic> {
        self.subscriptions.topics().filter_map(|name| image.topic(name)).collect()
    }

    fn raise_epoch(&mut self, step: &mut Step) {
        self.epoch = self.epoch.saturating_add(1);
        self.metadata_hash = hash(self.subscribed(&step.cluster.image).into_iter());
        self.settled_at = None;
        step.write(self.epoch_record(step.group_id));
        if self.is_empty() {
            // The empty assignment is complete, and the next member need not wait out the assignment interval.
            self.set_assignment_epoch(0, step);
        }
    }

    fn set_assignment_epoch(&mut self, time_ms: i64, step: &mut Step) {
        self.assignment_epoch = self.epoch;
        self.assignment_time_ms = time_ms;
        step.write(self.assignment_epoch_record(step.group_id));
    }

    fn describe(&self, group_id: &str, image: &Image) -> DescribedGroup {
        let named = |(topic_id, partitions)| {
            let topic_name = image.topic_by_id(topic_id)?.name.to_string();
            Some(described::TopicPartitions { topic_id, topic_name, partitions, ..Default::default() })
        };
        let members = self.members.iter().map(|(member_id, Member { profile, progress, .. })| described::Member {
            member_id: member_id.clone(),
            rack_id: profile.rack_id.clone(),
            member_epoch: progress.epoch,
            client_id: profile.client_id.clone(),
            client_host: profile.client_host.clone(),
            subscribed_topic_names: profile.topics.iter().cloned().collect(),
            assignment: described::Assignment {
                topic_partitions: by_topic(&progress.assigned).filter_map(named).collect(),
                ..Default::default()
            },
            ..Default::default()
        });
        DescribedGroup {
            group_id: group_id.to_owned(),
            group_state: self.state_name().to_owned(),
            group_epoch: self.epoch,
            assignment_epoch: self.assignment_epoch,
            assignor_name: assignor::NAME.to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
