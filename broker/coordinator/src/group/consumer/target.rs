//! From subscriptions to targets: regexes, the group's epoch, and the assignor.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kraftd_config::{BrokerConfig, broker, group};
use kraftd_metadata::{Image, Topic};
use kraftd_wire::Uuid;

use crate::group::assignor::{Assignor, Subscriber};
use crate::group::step::{Caller, Cluster, Step};
use crate::re2::{Alphabet, Fault, Pattern};

use super::member::{Member, Profile};
use super::{ConsumerGroup, records};

/// How often regexes are matched although no topic has changed, so that a change of ACLs takes effect.
const REMATCH_INTERVAL: Duration = Duration::from_secs(600);

/// The assignors that members may name. The first is the default.
pub(super) fn enabled_assignors(config: &BrokerConfig) -> Vec<Assignor> {
    config.get(broker::GROUP_CONSUMER_ASSIGNORS).iter().filter_map(|name| Assignor::parse(name)).collect()
}

/// A matcher of topic names.
pub(super) fn compile(regex: &str) -> Result<Pattern, Fault> {
    Pattern::new(regex, Alphabet::Ascii)
}

/// FNV-1a over what an assignment depends on; 0 for no topics. Apache Kafka hashes otherwise, so a group that moves
/// between the two gets one more epoch, in which no partition needs to move.
pub(in crate::group) fn hash<'a>(topics: impl Iterator<Item = &'a Topic>) -> i64 {
    let bytes = topics.flat_map(|topic| topic.id.0.to_be_bytes().into_iter().chain(size(topic).to_be_bytes()));
    bytes.fold(0, |hash: i64, byte| (hash ^ i64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

pub(in crate::group) fn size(topic: &Topic) -> i32 {
    topic.partition_count().try_into().unwrap_or(i32::MAX)
}

fn subscription_of(profile: &Profile) -> (*const BTreeSet<String>, &str) {
    (Arc::as_ptr(&profile.topics), &profile.regex)
}

impl ConsumerGroup {
    pub fn subscribed_topics(&self) -> BTreeSet<&String> {
        self.census.subscriptions.topics().chain(self.regexes.values().flatten()).collect()
    }

    fn existing_topics<'a>(&self, image: &'a Image) -> impl Iterator<Item = &'a Topic> {
        self.subscribed_topics().into_iter().filter_map(|name| image.topic(name))
    }

    pub(super) fn topic_ids(&self, profile: &Profile, image: &Image) -> BTreeSet<Uuid> {
        let names = profile.topics.iter().chain(self.regexes.get(&profile.regex).into_iter().flatten());
        names.filter_map(|name| Some(image.topic(name)?.id)).collect()
    }

    /// The assignor that most members name.
    pub(super) fn assignor(&self, cluster: &Cluster) -> Assignor {
        let enabled = enabled_assignors(&cluster.config);
        let votes = |assignor: Assignor| self.census.assignors.count(assignor.name());
        enabled.into_iter().min_by_key(|assignor| Reverse(votes(*assignor))).unwrap_or(Assignor::Uniform)
    }

    /// Raises the epoch if `must_reassign`, or if the subscribed topics have changed.
    pub(super) fn refresh_epoch(&mut self, must_reassign: bool, step: &mut Step) {
        if !must_reassign && self.topics_version == step.cluster.topics_version {
            return;
        }
        self.topics_version = step.cluster.topics_version;
        self.drop_unused_regexes(step);
        let metadata_hash = hash(self.existing_topics(&step.cluster.image));
        if must_reassign || metadata_hash != self.metadata_hash {
            self.epoch = self.epoch.saturating_add(1);
            self.metadata_hash = metadata_hash;
            step.write(self.epoch_record(step.group_id));
        }
    }

    pub(super) fn advance_after_removal(&mut self, step: &mut Step) {
        self.refresh_epoch(true, step);
        if self.is_empty() {
            // The empty assignment is complete, and the next member need not wait out the assignment interval.
            (self.assignment_epoch, self.assignment_time_ms) = (self.epoch, 0);
            step.write(self.assignment_epoch_record(step.group_id));
        }
    }

    fn drop_unused_regexes(&mut self, step: &mut Step) {
        for (regex, _) in self.regexes.extract_if(.., |regex, _| self.census.regexes.count(regex) == 0) {
            step.write(records::regex_tombstone(step.group_id, &regex));
        }
    }

    /// Matches the known regexes again if they are out of date. Returns whether any match has changed.
    pub(super) fn rematch_regexes(&mut self, caller: &Caller, step: &mut Step) -> bool {
        let (topics_version, until) = self.regexes_matched;
        if topics_version == step.cluster.topics_version && step.now.instant < until {
            return false;
        }
        self.regexes_matched = (step.cluster.topics_version, step.now.instant + REMATCH_INTERVAL);
        let mut has_changed = false;
        for regex in Vec::from_iter(self.regexes.keys().cloned()) {
            has_changed |= self.match_regex(regex, caller, step);
        }
        has_changed
    }

    /// Matches a regex against the topics that the member at hand may describe. Returns whether the result is new.
    pub(super) fn match_regex(&mut self, regex: String, caller: &Caller, step: &mut Step) -> bool {
        // Only Apache Kafka can have accepted a pattern that does not compile. It keeps the matches found there.
        let Ok(pattern) = compile(&regex) else { return false };
        let names = step.cluster.image.topics().map(|topic| &*topic.name);
        let names = names.filter(|name| pattern.matches(name) && (caller.may_describe)(name));
        let topics = names.map(str::to_owned).collect();
        if self.regexes.get(&regex) == Some(&topics) {
            return false;
        }
        step.write(records::regex(step.group_id, &regex, &topics, step.now));
        self.regexes.insert(regex, topics);
        true
    }

    /// Computes the targets for the group's epoch, at most once in `consumer.assignment.interval.ms` (KIP-1263).
    pub(super) fn refresh_targets(&mut self, step: &mut Step) {
        if self.assignment_epoch >= self.epoch {
            return;
        }
        let interval_ms = step.group_config().get(group::CONSUMER_ASSIGNMENT_INTERVAL_MS);
        let elapsed_ms = step.now.unix_ms.saturating_sub(self.assignment_time_ms);
        if self.assignment_time_ms != 0 && (0..interval_ms.into()).contains(&elapsed_ms) {
            return;
        }
        let image = &step.cluster.image;
        let sizes: BTreeMap<_, _> = self.existing_topics(image).map(|topic| (topic.id, size(topic))).collect();
        // Members with equal subscriptions share their memory, so each is looked up once.
        let mut ids = BTreeMap::new();
        for Member { profile, .. } in self.members.values() {
            ids.entry(subscription_of(profile)).or_insert_with(|| self.topic_ids(profile, image));
        }
        let subscribers = self.members.values().map(|member| Subscriber {
            instance_id: member.profile.instance_id.as_deref(),
            topics: &ids[&subscription_of(&member.profile)],
            previous: &member.target,
        });
        let targets = self.assignor(step.cluster).assign(&subscribers.collect::<Vec<_>>(), &sizes);
        for ((member_id, member), target) in self.members.iter_mut().zip(targets) {
            if member.target != target {
                step.write(records::target(step.group_id, member_id, &target));
                member.target = target;
            }
        }
        // Last, so that a log which ends among the targets has them computed again.
        (self.assignment_epoch, self.assignment_time_ms) = (self.epoch, step.now.unix_ms);
        step.write(self.assignment_epoch_record(step.group_id));
        tracing::info!(group = step.group_id, epoch = self.epoch, members = self.len(), "computed a new assignment");
    }
}
