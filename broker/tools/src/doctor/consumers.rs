//! Partitions that a group has stopped reading: records wait, and its committed offset stands still.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use kraftd_client::admin::Mark;
use kraftd_wire::{NodeId, TopicPartition};

use super::streams::NOT_READY;
use super::{Examination, Finding, Kind};
use crate::output::{count, first_few};
use crate::remote::code_of;
use crate::remote::groups::Group;

/// A transaction's marker takes an offset that some clients never commit past.
const TOLERATED_LAG: i64 = 1;

/// A group, and how many records wait in each partition on which it has not moved.
struct Suspect {
    group: Group,
    waiting: BTreeMap<TopicPartition, i64>,
}

pub async fn check(it: &Examination<'_>) -> Vec<Finding> {
    let mut failures = Vec::new();
    let groups = groups(it, &mut failures).await;
    let mut suspects = suspects(it, groups, &mut failures).await;
    let watch = it.begin_watch();
    while !suspects.is_empty() && watch.next_look().await {
        acquit_those_that_moved(it, &mut suspects, &mut failures).await;
    }
    let unchecked = failures.first().map(|failure| Finding::not_checked("Some consumer groups", failure));
    suspects.iter().map(|suspect| suspect.finding(it.watch.as_secs())).chain(unchecked).collect()
}

async fn groups(it: &Examination<'_>, failures: &mut Vec<String>) -> Vec<Group> {
    let (mut listed, unlisted) = it.cluster.list_groups(&it.reachable).await;
    // Those have a finding of their own.
    listed.retain(|(_, group)| group.group_state != NOT_READY);
    failures.extend(unlisted);
    let of_broker = async |broker: &NodeId| {
        let mut described = Vec::new();
        for (_, group) in listed.iter().filter(|(coordinator, _)| coordinator == broker) {
            let group = it.cluster.group(&group.group_id, *broker).await;
            let is_silent = group.as_ref().is_err_and(|error| code_of(error).is_none());
            described.push(group);
            // Each further group would cost a timeout.
            if is_silent {
                break;
            }
        }
        described
    };
    let described = join_all(it.reachable.iter().map(of_broker)).await.into_iter().flatten();
    described.filter_map(|group| group.map_err(|error| failures.push(format!("{error:#}"))).ok()).collect()
}

/// The groups for which records wait.
async fn suspects(it: &Examination<'_>, groups: Vec<Group>, failures: &mut Vec<String>) -> Vec<Suspect> {
    // Other findings name the partitions that cannot be read at all.
    let can_be_read = |name: &&TopicPartition| {
        it.view.partition(name).is_ok_and(|partition| partition.leader.is_some_and(|id| it.reachable.contains(&id)))
    };
    let names = BTreeSet::from_iter(groups.iter().flat_map(|group| group.committed.keys()).filter(can_be_read));
    let ends = it.cluster.offsets(it.view, names.iter().copied(), Mark::LastStable).await;
    let starts = it.cluster.offsets(it.view, names, Mark::Start).await.offsets;
    failures.extend(ends.failure.map(|error| format!("{error:#}")));
    let suspect = |group: Group| {
        let topics = BTreeSet::from_iter(group.owners().into_keys().map(|name| name.topic.clone()));
        let mut waiting = BTreeMap::new();
        for (name, committed) in &group.committed {
            // A group keeps its offsets for a topic that it no longer subscribes to.
            let is_read = group.state != "Stable" || topics.contains(&name.topic);
            let next = starts.get(name).map_or(committed, |start| start.max(committed));
            let lag = ends.offsets.get(name).map_or(0, |end| *end - *next);
            let lag = group.share_lag(name).map_or(lag, |unfinished| unfinished.min(lag));
            if is_read && lag > TOLERATED_LAG {
                waiting.insert(name.clone(), lag);
            }
        }
        (!waiting.is_empty()).then_some(Suspect { group, waiting })
    };
    groups.into_iter().filter_map(suspect).collect()
}

/// Nothing is held against a group whose coordinator has stopped answering.
async fn acquit_those_that_moved(it: &Examination<'_>, suspects: &mut Vec<Suspect>, failures: &mut Vec<String>) {
    let mut silent = BTreeSet::new();
    for Suspect { group, waiting } in suspects.iter_mut() {
        if !silent.contains(&group.coordinator) {
            let before = group.committed.clone();
            let lags_before = group.share_lags.clone().unwrap_or_default();
            match it.cluster.refresh_offsets(group).await {
                // One slow record holds a share group's start back while it finishes later ones.
                Ok(()) => waiting.retain(|name, _| {
                    group.committed.get(name) == before.get(name)
                        && group.share_lag(name) >= lags_before.get(name).copied()
                }),
                Err(error) => {
                    failures.push(format!("{error:#}"));
                    silent.insert(group.coordinator);
                }
            }
        }
    }
    suspects.retain(|suspect| !suspect.waiting.is_empty() && !silent.contains(&suspect.group.coordinator));
}

impl Suspect {
    fn finding(&self, seconds: u64) -> Finding {
        let Group { id, state, members, .. } = &self.group;
        let owners = self.group.owners();
        let readers = self.waiting.keys().filter_map(|name| owners.get(name));
        let readers = BTreeSet::from_iter(readers.map(|member| format!("{} at {}", member.client_id, member.host)));
        let (cause, next) = if members.is_empty() {
            (
                "The group has no members.".to_owned(),
                "Start its consumers. If it is no longer used, `kraftd groups delete` removes it.",
            )
        } else if state != "Stable" {
            (
                format!("The group is {state}, with {}.", count(members.len(), "member")),
                "If that lasts, a member keeps leaving or does not rejoin: look for one that crashes, or takes longer \
                 than max.poll.interval.ms.",
            )
        } else if readers.is_empty() {
            (
                "No member has them assigned.".to_owned(),
                "See that the members subscribe alike, and restart one to rebalance.",
            )
        } else if self.group.share_lags.is_some() {
            (
                format!("It is a share group, and they are assigned to {}, which accepts none.", first_few(readers)),
                "Read that consumer's log. It hangs, or holds the oldest record while the group's \
                 share.partition.max.record.locks is used up; or __share_group_state is below its minimum ISR.",
            )
        } else {
            (
                format!("They are assigned to {}, which still sends heartbeats.", first_few(readers)),
                "Read that consumer's log: it hangs, or fails on one record again and again. `kraftd groups lag` shows \
                 the offset, and `kraftd consume --partition P --offset N` the record.",
            )
        };
        let records = count(self.waiting.values().fold(0i64, |sum, lag| sum.saturating_add(*lag)), "record");
        let partitions = count(self.waiting.len(), "partition");
        let what = format!(
            "The group {id} has stopped reading {partitions}: {records} wait, and it committed none in {seconds} s."
        );
        Finding::new(Kind::ConsumerStalled, what, cause, next).partitions(self.waiting.keys())
    }
}
