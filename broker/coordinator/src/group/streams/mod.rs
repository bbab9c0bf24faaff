//! Streams groups (KIP-1071), in which the coordinator assigns the tasks of a Kafka Streams application.
//!
//! The first member brings the topology. Once its topics are in order, the group works as a consumer group does: a
//! change raises its epoch, the coordinator computes targets, and each member moves towards its own in its heartbeats.

mod assignor;
mod describe;
mod endpoints;
mod heartbeat;
mod holders;
mod layout;
mod member;
mod records;
mod request;
mod shard;
mod status;
mod target;
mod tasks;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

use kraftd_protocol::StreamsGroupMetadataValue;
use kraftd_wire::{ErrorCode, Instant, millis};

use crate::runtime::Timers;

use super::offsets::Committer;
use super::step::Step;

pub use heartbeat::StreamsAnswer;
pub use request::{StreamsHeartbeat, check_streams_protocol, topics_of};
pub use shard::{STREAMS_STATES, StreamsGauge};

use holders::Holders;
use member::{Member, MemberState, Progress};
use target::Survey;
use tasks::{Role, Task, TaskId};
use topology::Topology;

/// The group's type and its protocol type, in ListGroups.
pub(super) const STREAMS: &str = "streams";

/// A static member has left, and means to come back within its session.
const AWAY_EPOCH: i32 = -2;
/// The first version of OffsetCommit that can carry a member epoch.
const MEMBER_EPOCH_COMMIT_VERSION: i16 = 9;

/// What a member must do in time, or be removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
    Heartbeat,
    Revoke,
}

pub(super) struct StreamsGroup {
    /// The group's epoch, and what the assignment depended on when it began. It is kept as it is stored, since it also
    /// has fields that only a plug-in of Apache Kafka writes.
    metadata: StreamsGroupMetadataValue,
    /// The group epoch that the members' targets were computed for.
    assignment_epoch: i32,
    /// When that was, or 0.
    assignment_time_ms: i64,
    topology: Option<Topology>,
    members: BTreeMap<String, Member>,
    // The rest is not stored.
    survey: Option<Survey>,
    /// Member ids by instance id.
    instances: BTreeMap<String, String>,
    holders: Holders,
    timers: Timers<(String, Duty)>,
    /// Until when the first member waits for others, so that tasks are not assigned only to be moved.
    gathering_until: Option<Instant>,
    /// The member that has asked the whole application to stop.
    shutdown_by: Option<String>,
    /// Changes whenever the partitions behind the members' endpoints do.
    endpoints_epoch: i32,
}

impl Default for StreamsGroup {
    fn default() -> Self {
        Self {
            // Epoch 0 in a heartbeat means "joining", so no group has it.
            metadata: StreamsGroupMetadataValue { epoch: 1, ..Default::default() },
            assignment_epoch: 1,
            assignment_time_ms: 0,
            topology: None,
            members: BTreeMap::new(),
            survey: None,
            instances: BTreeMap::new(),
            holders: Holders::default(),
            timers: Timers::default(),
            gathering_until: None,
            shutdown_by: None,
            endpoints_epoch: 0,
        }
    }
}

impl StreamsGroup {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The topics that the members read.
    pub fn subscribed_topics(&self) -> BTreeSet<String> {
        self.topology.iter().filter(|_| !self.is_empty()).flat_map(|it| it.readers.keys().cloned()).collect()
    }

    /// Builds the indexes over the members, and starts their timers.
    pub fn activate(&mut self, step: &mut Step) {
        let session_timeout_ms = step.group_config().streams().session_timeout_ms;
        for (member_id, mut member) in std::mem::take(&mut self.members) {
            member.owes_confirmation = member.progress.held().next().is_some();
            self.timers.set((member_id.clone(), Duty::Heartbeat), step.after(millis(session_timeout_ms)));
            self.timers.set((member_id.clone(), Duty::Revoke), revocation_deadline(&member, step));
            self.insert(member_id, member);
        }
        // Members still have the last coordinator's number, which is not known here.
        if self.has_endpoints() {
            self.endpoints_epoch = step.rng.i32(1 << 20..1 << 30);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next().into_iter().chain(self.gathering_until).min()
    }

    pub fn expire(&mut self, step: &mut Step) {
        while let Some((member_id, duty)) = self.timers.pop_due(step.now.instant) {
            tracing::info!(group = step.group_id, member = member_id, missed = ?duty, "removing a member that timed out");
            self.expel(&member_id, step);
        }
        if self.gathering_until.take_if(|until| *until <= step.now.instant).is_some() {
            self.refresh_targets(&step.group_config().streams(), step);
        }
    }

    /// Whether `committer` may commit offsets for `partitions`.
    ///
    /// An epoch that is behind will do for tasks which the member has had ever since that epoch.
    pub fn check_commit<'a>(
        &self,
        committer: &Committer,
        mut partitions: impl Iterator<Item = (&'a str, i32)>,
    ) -> Result<(), ErrorCode> {
        let epoch = committer.generation;
        let is_anonymous = epoch == -1 && committer.member_id.is_empty() && committer.instance_id.is_none();
        if (epoch < 0 && self.is_empty()) || (committer.is_transactional && is_anonymous) {
            return Ok(());
        }
        let progress = &self.members.get(&committer.member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?.progress;
        if !committer.is_transactional && committer.version < MEMBER_EPOCH_COMMIT_VERSION {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        let held_since = |(topic, partition): (&str, i32)| {
            let subtopology = self.topology.as_ref()?.readers.get(topic)?.clone();
            progress.held_since(&Task { role: Role::Active, id: TaskId { subtopology, partition } })
        };
        let is_owner = |partition| held_since(partition).is_some_and(|since| since <= epoch);
        if epoch == progress.epoch || (epoch < progress.epoch && partitions.all(is_owner)) {
            Ok(())
        } else {
            Err(ErrorCode::STALE_MEMBER_EPOCH)
        }
    }

    /// Whether offsets may be fetched. A caller that names no member is a tool, and may.
    pub fn check_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        if member_id.is_none() && epoch < 0 {
            return Ok(());
        }
        let member = member_id.and_then(|id| self.members.get(id)).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if epoch == member.progress.epoch { Ok(()) } else { Err(ErrorCode::STALE_MEMBER_EPOCH) }
    }

    /// The member with this id, which must also be the one that holds the instance id.
    fn member(&self, member_id: &str, instance_id: Option<&str>) -> Result<&Member, ErrorCode> {
        match instance_id.map(|id| self.instances.get(id)) {
            Some(None) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(Some(holder)) if holder != member_id => Err(ErrorCode::FENCED_INSTANCE_ID),
            _ => self.members.get(member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    fn insert(&mut self, member_id: String, member: Member) {
        if let Some(instance_id) = &member.profile.instance_id {
            self.instances.insert(instance_id.clone(), member_id.clone());
        }
        self.holders.add(&member_id, &member);
        self.members.insert(member_id, member);
    }

    /// The reverse of [`Self::insert`].
    fn take(&mut self, member_id: &str) -> Option<Member> {
        let member = self.members.remove(member_id)?;
        if let Some(instance_id) = &member.profile.instance_id {
            self.instances.remove(instance_id);
        }
        self.holders.remove(member_id, &member);
        Some(member)
    }

    /// Takes a member out, with its records and timers. Its tasks are free at once.
    fn remove(&mut self, member_id: &str, step: &mut Step) -> Option<Member> {
        for duty in [Duty::Heartbeat, Duty::Revoke] {
            self.timers.set((member_id.to_owned(), duty), None);
        }
        let member = self.take(member_id)?;
        records::erase_member(member_id, step);
        if member.profile.endpoint.is_some() {
            self.note_change_of_endpoints();
        }
        if self.is_empty() {
            self.shutdown_by = None;
        }
        Some(member)
    }

    /// Removes a member for good, so that its tasks go to others.
    fn expel(&mut self, member_id: &str, step: &mut Step) {
        if self.remove(member_id, step).is_none() {
            return;
        }
        self.raise_epoch(step);
        if self.is_empty() {
            // The empty assignment is complete, and the next member need not wait out the assignment interval.
            self.complete_assignment(0, step);
        }
    }

    fn set_progress(&mut self, member_id: &str, progress: Progress, step: &mut Step) {
        let Some(member) = self.members.get_mut(member_id).filter(|member| member.progress != progress) else { return };
        step.write(records::progress(step.group_id, member_id, &progress));
        let has_other_tasks = !progress.assigned.keys().eq(member.progress.assigned.keys());
        self.holders.remove(member_id, member);
        member.progress = progress;
        member.owes_confirmation |= has_other_tasks;
        self.holders.add(member_id, member);
        self.timers.set((member_id.to_owned(), Duty::Revoke), revocation_deadline(member, step));
        if has_other_tasks && member.profile.endpoint.is_some() {
            self.note_change_of_endpoints();
        }
    }
}

fn revocation_deadline(member: &Member, step: &Step) -> Option<Instant> {
    let is_revoking = member.progress.state == MemberState::Revoking && member.progress.epoch != AWAY_EPOCH;
    step.after(millis(member.profile.rebalance_timeout_ms)).filter(|_| is_revoking)
}
