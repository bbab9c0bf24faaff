//! Counts of what a group's members have in common, so that no request has to look at every member.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// How many members have each name.
#[derive(Debug, Default)]
pub(super) struct Tally(BTreeMap<String, usize>);

impl Tally {
    pub fn add(&mut self, name: &str) {
        match self.0.get_mut(name) {
            Some(count) => *count += 1,
            None => _ = self.0.insert(name.to_owned(), 1),
        }
    }

    pub fn remove(&mut self, name: &str) {
        count_down(&mut self.0, name);
    }

    pub fn count(&self, name: &str) -> usize {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}

/// Returns whether that was the last.
fn count_down<K: Ord + Borrow<Q>, Q: Ord + ?Sized>(counts: &mut BTreeMap<K, usize>, key: &Q) -> bool {
    let Some(count) = counts.get_mut(key) else { return false };
    *count -= 1;
    *count == 0 && counts.remove(key).is_some()
}

/// The names of the topics that a member subscribes to.
pub(super) type Topics = Arc<BTreeSet<String>>;

/// The members' subscriptions. Most members have the same, which is then kept once.
#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    members: BTreeMap<Topics, usize>,
    /// How many different subscriptions have each topic.
    topics: Tally,
}

impl Subscriptions {
    /// Counts a member's subscription in, and has it share the memory of an equal one.
    pub fn add(&mut self, topics: &mut Topics) {
        if topics.is_empty() {
            return;
        }
        let entry = self.members.entry(topics.clone());
        *topics = entry.key().clone();
        let members = entry.or_insert(0);
        if *members == 0 {
            topics.iter().for_each(|name| self.topics.add(name));
        }
        *members += 1;
    }

    pub fn remove(&mut self, topics: &Topics) {
        if count_down(&mut self.members, topics) {
            topics.iter().for_each(|name| self.topics.remove(name));
        }
    }

    /// All that any member subscribes to, in order.
    pub fn topics(&self) -> impl Iterator<Item = &String> {
        self.topics.names()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_subscriptions_are_kept_once_and_a_topic_goes_with_its_last_subscriber() {
        let topics = |names: &str| Topics::new(names.split(' ').map(str::to_owned).collect());
        let mut members = ["a b", "a b", "b c"].map(topics);
        let mut subscriptions = Subscriptions::default();
        members.iter_mut().for_each(|member| subscriptions.add(member));
        assert!(Arc::ptr_eq(&members[0], &members[1]));

        let left = members.map(|member| {
            subscriptions.remove(&member);
            String::from_iter(subscriptions.topics().cloned())
        });
        assert_eq!(left, ["abc", "bc", ""]);
    }
}
