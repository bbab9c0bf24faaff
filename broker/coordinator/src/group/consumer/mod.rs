//! The consumer protocol of KIP-848.
//!
//! A change of members, subscriptions or topics raises the group's epoch. The coordinator then computes a target
//! assignment for that epoch, and each member moves towards its target in its own heartbeats.

mod census;
mod classic_members;
mod describe;
mod heartbeat;
mod member;
mod records;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::{ErrorCode, Instant, millis};

use crate::runtime::Timers;

use super::assignor::{PartitionId, Partitions};
use super::offsets::Committer;
use super::step::{Caller, Step};

pub use heartbeat::{check_consumer_protocol, validate_heartbeat};
pub(super) use target::{hash, size};

use census::Census;
use member::{Member, MemberState, Profile, Progress};

/// The first version of OffsetCommit that can carry a member epoch.
const MEMBER_EPOCH_COMMIT_VERSION: i16 = 9;

/// What a member must do in time, or be removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
    Heartbeat,
    /// Give partitions up. For a classic member: join again, which is how it does so.
    Revoke,
    /// Send SyncGroup, after a classic join.
    Sync,
}

pub(super) struct ConsumerGroup {
    epoch: i32,
    /// Of the subscribed topics and their sizes, at `epoch`.
    metadata_hash: i64,
    /// The [`topics_version`](super::step::Cluster::topics_version) that the hash was checked at.
    topics_version: u64,
    /// The group epoch that the members' targets were computed for.
    assignment_epoch: i32,
    /// When that was, or 0.
    assignment_time_ms: i64,
    members: BTreeMap<String, Member>,
    census: Census,
    /// Member ids by instance id.
    instances: BTreeMap<String, String>,
    /// The topics that each subscribed regex matches.
    regexes: BTreeMap<String, BTreeSet<String>>,
    /// The topics version that they were matched at, and until when that holds.
    regexes_matched: (u64, Instant),
    /// The partitions that some member has, or has not yet given up.
    held: Partitions,
    timers: Timers<(String, Duty)>,
}

impl Default for ConsumerGroup {
    fn default() -> Self {
        Self {
            // Epoch 0 in a heartbeat means "joining", so no group has it.
            epoch: 1,
            metadata_hash: 0,
            topics_version: 0,
            assignment_epoch: 1,
            assignment_time_ms: 0,
            members: BTreeMap::new(),
            census: Census::default(),
            instances: BTreeMap::new(),
            regexes: BTreeMap::new(),
            regexes_matched: (0, Instant::ZERO),
            held: Partitions::new(),
            timers: Timers::default(),
        }
    }
}

impl ConsumerGroup {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn assignment_epoch(&self) -> i32 {
        self.assignment_epoch
    }

    /// Whether every member has reached a target that is up to date.
    pub fn is_stable(&self) -> bool {
        self.epoch <= self.assignment_epoch
            && self.members.values().all(|member| member.progress.has_reached(self.assignment_epoch))
    }

    /// Builds the indexes over the members, and starts their timers.
    pub fn activate(&mut self, step: &Step) {
        self.census = Census::default();
        for (member_id, member) in std::mem::take(&mut self.members) {
            if member.progress.state == MemberState::Revoking {
                self.timers
                    .set((member_id.clone(), Duty::Revoke), step.after(millis(member.profile.rebalance_timeout_ms)));
            }
            self.insert(member_id.clone(), member);
            self.renew_session(&member_id, step);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub fn expire(&mut self, step: &mut Step) {
        while let Some((member_id, duty)) = self.timers.pop_due(step.now.instant) {
            tracing::info!(group = step.group_id, member = member_id, missed = ?duty, "removing a member that timed out");
            self.remove(&member_id, step);
            self.advance_after_removal(step);
        }
    }

    /// Whether `committer` may commit offsets for `partitions`.
    ///
    /// An epoch that is behind will do for partitions which the member has had ever since that epoch (KIP-1251).
    pub fn check_commit(
        &self,
        committer: &Committer,
        mut partitions: impl Iterator<Item = PartitionId>,
    ) -> Result<(), ErrorCode> {
        let epoch = committer.generation;
        let is_anonymous = epoch == -1 && committer.member_id.is_empty() && committer.instance_id.is_none();
        if (epoch < 0 && self.is_empty()) || (committer.is_transactional && is_anonymous) {
            return Ok(());
        }
        let member = self.members.get(&committer.member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if !committer.is_transactional && !member.is_classic() && committer.version < MEMBER_EPOCH_COMMIT_VERSION {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        let progress = &member.progress;
        let is_owner = |partition| progress.held_since(partition).is_some_and(|since| since <= epoch);
        if epoch == progress.epoch || (epoch < progress.epoch && partitions.all(is_owner)) {
            Ok(())
        } else {
            Err(member.stale_epoch())
        }
    }

    /// Whether offsets may be fetched. A caller that names no member is a tool, and may.
    pub fn check_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        if member_id.is_none() && epoch < 0 {
            return Ok(());
        }
        let member = member_id.and_then(|id| self.members.get(id)).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if epoch == member.progress.epoch { Ok(()) } else { Err(member.stale_epoch()) }
    }

    /// The member with this id, which must also be the one that holds the instance id.
    fn member(&self, member_id: &str, instance_id: Option<&str>) -> Result<&Member, ErrorCode> {
        match instance_id.map(|id| self.instances.get(id)) {
            Some(None) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(Some(holder)) if holder != member_id => Err(ErrorCode::FENCED_INSTANCE_ID),
            _ => self.members.get(member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    fn renew_session(&mut self, member_id: &str, step: &Step) {
        let Some(member) = self.members.get(member_id) else { return };
        let timeout_ms = match &member.profile.classic {
            Some(classic) => classic.session_timeout_ms,
            None => step.group_config().get(kraftd_config::group::CONSUMER_SESSION_TIMEOUT_MS),
        };
        self.timers.set((member_id.to_owned(), Duty::Heartbeat), step.after(millis(timeout_ms)));
    }

    fn insert(&mut self, member_id: String, mut member: Member) {
        self.census.add(&mut member.profile);
        if let Some(instance_id) = &member.profile.instance_id {
            self.instances.insert(instance_id.clone(), member_id.clone());
        }
        self.held.extend(member.progress.held());
        self.members.insert(member_id, member);
    }

    /// Takes a member out, with its records and timers. Its partitions are free at once.
    fn remove(&mut self, member_id: &str, step: &mut Step) -> Option<Member> {
        for duty in [Duty::Heartbeat, Duty::Revoke, Duty::Sync] {
            self.timers.set((member_id.to_owned(), duty), None);
        }
        let member = self.members.remove(member_id)?;
        self.census.remove(&member.profile);
        if let Some(instance_id) = &member.profile.instance_id {
            self.instances.remove(instance_id);
        }
        member.progress.held().for_each(|partition| _ = self.held.remove(&partition));
        records::erase_member(member_id, step);
        Some(member)
    }

    /// Gives a static member's place, with its partitions, to its next incarnation.
    fn hand_over(&mut self, old_id: &str, new_id: &str, step: &mut Step) {
        let Some(mut member) = self.remove(old_id, step) else { return };
        let displaced = self.remove(new_id, step);
        (member.progress.epoch, member.progress.previous_epoch) = (0, 0);
        records::store_member(new_id, &member, step);
        self.insert(new_id.to_owned(), member);
        if displaced.is_some() {
            self.advance_after_removal(step);
        }
    }

    /// Adds a member, or changes what it has said of itself. Returns whether its subscription is another now.
    fn set_profile(&mut self, member_id: &str, profile: Profile, step: &mut Step) -> bool {
        let is_new = !self.members.contains_key(member_id);
        let member = self.members.entry(member_id.to_owned()).or_default();
        if !is_new && member.profile == profile {
            return false;
        }
        step.write(records::profile(step.group_id, member_id, &profile));
        let old = self.census.replace(&mut member.profile, profile);
        if let Some(instance_id) = &old.instance_id {
            self.instances.remove(instance_id);
        }
        if let Some(instance_id) = &member.profile.instance_id {
            self.instances.insert(instance_id.clone(), member_id.to_owned());
        }
        old.topics != member.profile.topics || old.regex != member.profile.regex
    }

    fn set_progress(&mut self, member_id: &str, progress: Progress, step: &mut Step) {
        let Some(member) = self.members.get_mut(member_id).filter(|member| member.progress != progress) else { return };
        step.write(records::progress(step.group_id, member_id, &progress));
        member.progress.held().for_each(|partition| _ = self.held.remove(&partition));
        self.held.extend(progress.held());
        if !member.is_classic() {
            let deadline = step.after(millis(member.profile.rebalance_timeout_ms));
            let is_revoking = progress.state == MemberState::Revoking;
            self.timers.set((member_id.to_owned(), Duty::Revoke), deadline.filter(|_| is_revoking));
        }
        member.progress = progress;
    }

    /// The part that both kinds of member share: takes what a member says, and moves it a step towards its target.
    /// `owned` is what the member says that it has, if it says so.
    fn advance(
        &mut self,
        member_id: &str,
        profile: Profile,
        owned: Option<&Partitions>,
        caller: &Caller,
        step: &mut Step,
    ) {
        let old_assignor = self.members.get(member_id).and_then(|member| member.profile.assignor.as_ref());
        let assignor_before = (old_assignor != profile.assignor.as_ref()).then(|| self.assignor(step.cluster));
        let old_names = self.members.get(member_id).map(|member| &member.profile.topics);
        let has_other_names = old_names.map_or(!profile.topics.is_empty(), |names| *names != profile.topics);
        let new_regex = Some(&profile.regex).filter(|it| !it.is_empty() && !self.regexes.contains_key(*it)).cloned();
        let has_resubscribed = self.set_profile(member_id, profile, step);
        let have_matches_changed = self.rematch_regexes(caller, step);
        let must_reassign = has_other_names
            || (has_resubscribed && new_regex.is_none())
            || have_matches_changed
            || assignor_before.is_some_and(|it| it != self.assignor(step.cluster));
        self.refresh_epoch(must_reassign, step);
        self.refresh_targets(step);

        if let Some(member) = self.members.get(member_id)
            && (has_resubscribed || !member.progress.has_reached(self.assignment_epoch))
        {
            let topics = self.topic_ids(&member.profile, &step.cluster.image);
            let progress = member.next_progress(self.assignment_epoch, &topics, owned, &self.held);
            self.set_progress(member_id, progress, step);
        }
        self.renew_session(member_id, step);

        // Apache Kafka matches a new regex only after it has answered, and clients count on that order of assignments.
        if new_regex.is_some_and(|regex| self.match_regex(regex, caller, step)) {
            self.refresh_epoch(true, step);
        }
    }
}
