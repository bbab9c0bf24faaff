//! One reading of all brokers, and the bytes that have flowed between two.
//!
//! kraftd counts each partition's bytes, and shows them on its page `/traffic`. Kafka's protocol tells only how the
//! logs grow. If any broker lacks the page, the logs count for all, or a partition's traffic would change as it moves.

use std::collections::BTreeMap;

use futures::future::join_all;
use kraftd_client::Connection;
use kraftd_client::admin::Mark;
use kraftd_placement::Flow;
use kraftd_wire::{NodeId, TopicPartition};

use crate::names::REPLICATION_PORT;
use crate::observe::kafka::Caller;
use crate::observe::kubernetes::Objects;
use crate::observe::{Metadata, page};

#[derive(Debug, Default)]
pub struct Reading {
    /// Of the brokers that know it.
    pub free_bytes: BTreeMap<NodeId, u64>,
    /// Each partition's log, at its leader.
    pub logs: BTreeMap<TopicPartition, Log>,
    /// The bytes from and to clients so far, summed over the replicas. A partition that has had none is missing.
    pub counters: Option<BTreeMap<TopicPartition, Flow>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Log {
    pub leader: NodeId,
    pub bytes: u64,
    /// Its start and its end. They are asked for only where there are no counters.
    pub offsets: Option<(i64, i64)>,
}

impl Reading {
    /// The bytes that have flowed since `before`, unless something has hidden that.
    pub fn since(&self, before: &Self, name: &TopicPartition) -> Option<Flow> {
        match (&before.counters, &self.counters) {
            (Some(old), Some(new)) => {
                let [old, new] = [old, new].map(|counters| counters.get(name).copied().unwrap_or_default());
                // A count falls when a broker restarts, or gives up its replica.
                Some(Flow { written: new.written.checked_sub(old.written)?, read: new.read.checked_sub(old.read)? })
            }
            _ => Some(Flow { written: self.logs.get(name)?.written_since(before.logs.get(name)?)?, read: 0 }),
        }
    }
}

impl Log {
    fn written_since(&self, before: &Self) -> Option<u64> {
        let (old_start, old_end) = before.offsets.filter(|_| before.leader == self.leader)?;
        let (start, end) = self.offsets?;
        if start == old_start {
            // A log that has shrunk was compacted, by an amount that nothing tells.
            return self.bytes.checked_sub(before.bytes);
        }
        // Retention has hidden the growth, so the new records are taken to be as large as those that there are.
        let appended = u128::try_from(end.checked_sub(old_end)?).ok()?;
        let records = u128::try_from(end.checked_sub(start)?).ok()?;
        (appended * u128::from(self.bytes)).checked_div(records)?.try_into().ok()
    }
}

/// `None` unless every broker answers.
pub async fn take(caller: &Caller, objects: &Objects, metadata: &Metadata) -> Option<Reading> {
    let mut reading = Reading { counters: counters(objects, metadata).await, ..Reading::default() };
    let needs_offsets = reading.counters.is_none();
    let answers = metadata.registered.keys().map(async |&broker| {
        let mut connection = caller.connect(broker, REPLICATION_PORT).await.ok()?;
        let (free_bytes, mut logs) = led_logs(&mut connection, broker, metadata).await?;
        if needs_offsets && !logs.is_empty() {
            add_offsets(&mut connection, &mut logs).await?;
        }
        Some((broker, free_bytes, logs))
    });
    for answer in join_all(answers).await {
        let (broker, free_bytes, logs) = answer?;
        reading.free_bytes.extend(free_bytes.map(|bytes| (broker, bytes)));
        reading.logs.extend(logs);
    }
    Some(reading)
}

async fn counters(objects: &Objects, metadata: &Metadata) -> Option<BTreeMap<TopicPartition, Flow>> {
    let pages = metadata.registered.keys().map(async |&it| page::get(page::address(objects, it)?, "/traffic").await);
    let mut counters = BTreeMap::new();
    for page in join_all(pages).await {
        add_page(&page.filter(|page| page.len() < page::MAX_PAGE_BYTES)?, &mut counters)?;
    }
    Some(counters)
}

/// Each line has a topic, a partition, the bytes written and the bytes read.
fn add_page(page: &str, counters: &mut BTreeMap<TopicPartition, Flow>) -> Option<()> {
    for line in page.lines().filter(|line| !line.is_empty()) {
        let mut words = line.split(' ');
        let name = TopicPartition::new(words.next()?, words.next()?.parse().ok()?);
        let sum = counters.entry(name).or_default();
        sum.written = sum.written.saturating_add(words.next()?.parse().ok()?);
        sum.read = sum.read.saturating_add(words.next()?.parse().ok()?);
    }
    Some(())
}

/// The broker's free bytes, and the logs of the partitions that it leads.
async fn led_logs(
    connection: &mut Connection,
    broker: NodeId,
    metadata: &Metadata,
) -> Option<(Option<u64>, BTreeMap<TopicPartition, Log>)> {
    let mut directories = connection.log_dirs().await.ok()?;
    directories.retain(|directory| directory.error_code.is_ok());
    let mut logs = BTreeMap::new();
    for topic in directories.iter().flat_map(|directory| &directory.topics) {
        for log in topic.partitions.iter().filter(|log| !log.is_future_key) {
            let name = TopicPartition::new(topic.name.as_str(), log.partition_index);
            let position = metadata.partitions.binary_search_by(|partition| partition.name.cmp(&name));
            if position.is_ok_and(|position| metadata.partitions[position].leader == Some(broker)) {
                let bytes = log.partition_size.try_into().unwrap_or(0);
                logs.insert(name, Log { leader: broker, bytes, offsets: None });
            }
        }
    }
    let open = directories.iter().filter(|directory| !directory.is_cordoned);
    let free_bytes = open.filter_map(|directory| u64::try_from(directory.usable_bytes).ok());
    Some((free_bytes.reduce(u64::saturating_add), logs))
}

async fn add_offsets(connection: &mut Connection, logs: &mut BTreeMap<TopicPartition, Log>) -> Option<()> {
    let names = Vec::from_iter(logs.keys());
    let starts = BTreeMap::from_iter(connection.list_offsets(&names, Mark::Start).await.ok()?);
    for (name, end) in connection.list_offsets(&names, Mark::HighWatermark).await.ok()? {
        if let (Some(log), Some(Ok(start)), Ok(end)) = (logs.get_mut(&name), starts.get(&name), end) {
            log.offsets = Some((start.0, end.0));
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(bytes: u64, start: i64, end: i64) -> Log {
        Log { leader: NodeId(0), bytes, offsets: Some((start, end)) }
    }

    #[test]
    fn a_logs_growth_is_what_was_written_unless_retention_compaction_or_a_new_leader_hides_it() {
        let before = log(1000, 0, 100);
        assert_eq!(log(1700, 0, 150).written_since(&before), Some(700));
        assert_eq!(log(600, 90, 150).written_since(&before), Some(500));
        assert_eq!(log(0, 150, 150).written_since(&before), None);
        assert_eq!(log(200, 0, 150).written_since(&before), None);
        assert_eq!(Log { leader: NodeId(1), ..log(1700, 0, 150) }.written_since(&before), None);
    }

    #[test]
    fn the_pages_of_all_replicas_add_up_and_a_count_that_falls_tells_nothing() {
        let reading = |pages: &[&str]| {
            let mut counters = BTreeMap::new();
            let is_read = pages.iter().all(|page| add_page(page, &mut counters).is_some());
            Reading { counters: is_read.then_some(counters), ..Reading::default() }
        };
        let before = reading(&["t 0 10 20\nt 1 5 5\n", "\n"]);
        let after = reading(&["t 0 15 20\nt 2 1 2\n", "t 0 3 4\n"]);
        let flows = [0, 1, 2].map(|partition| after.since(&before, &TopicPartition::new("t", partition)));
        assert_eq!(flows, [Some(Flow { written: 8, read: 4 }), None, Some(Flow { written: 1, read: 2 })]);
        assert!(reading(&["<html>"]).counters.is_none());
    }
}
