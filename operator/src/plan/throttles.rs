//! The lists of throttled replicas that topics get while their partitions move.
//!
//! The operator's entries follow a mark, and what stands before the mark is somebody else's. So the lists themselves
//! say what is to be removed, whenever the operator dies.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::{NodeId, TopicPartition};

use super::Edits;
use crate::observe::Metadata;
use crate::settings::THROTTLED_REPLICAS;

/// A replica on a broker that cannot exist.
const MARK: &str = "0:2147483647";

/// A partition that is being copied.
pub struct Copying<'a> {
    pub name: &'a TopicPartition,
    pub senders: Vec<NodeId>,
    pub receivers: Vec<NodeId>,
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// Whether any topic has throttles of the operator's.
pub fn are_set(metadata: &Metadata) -> bool {
    metadata.throttled.values().flatten().any(|list| entries(list).any(|entry| entry == MARK))
}

/// Whether a topic's list covers a partition's replica on this broker.
pub fn covers(list: &str, partition: i32, broker: NodeId) -> bool {
    entries(list).any(|entry| entry == "*" || entry == format!("{partition}:{broker}"))
}

/// The edits that make the operator throttle `copies`, and nothing else.
pub fn edits(metadata: &Metadata, copies: &[Copying]) -> BTreeMap<String, Edits> {
    let mut wanted = BTreeMap::<&str, [BTreeSet<String>; 2]>::new();
    for Copying { name, senders, receivers } in copies.iter().filter(|copy| !copy.receivers.is_empty()) {
        for (list, brokers) in wanted.entry(&name.topic).or_default().iter_mut().zip([senders, receivers]) {
            list.extend(brokers.iter().map(|broker| format!("{}:{broker}", name.partition)));
        }
    }
    for topic in metadata.throttled.keys() {
        wanted.entry(topic).or_default();
    }
    let mut edits = BTreeMap::<String, Edits>::new();
    for (topic, lists) in wanted {
        for (side, own) in lists.iter().enumerate() {
            let present: Vec<_> =
                metadata.throttled.get(topic).iter().flat_map(|lists| entries(&lists[side])).collect();
            let mut list: Vec<_> = present.iter().copied().take_while(|entry| *entry != MARK).collect();
            // A star covers every replica, and must stand alone.
            if !own.is_empty() && list != ["*"] {
                list.extend([MARK].into_iter().chain(own.iter().map(String::as_str)));
            }
            if list != present {
                let value = (!list.is_empty()).then(|| list.join(","));
                edits.entry(topic.to_owned()).or_default().insert(THROTTLED_REPLICAS[side].to_owned(), value);
            }
        }
    }
    edits
}
