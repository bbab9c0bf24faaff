//! Whether closed segments are copied. Kafka's protocol shows no segments, so they are inferred from sizes and offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use kraftd_client::admin::Mark;
use kraftd_config::{TopicConfig, topic};
use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::topics::{ASK_THE_LEADER, Tiered};
use crate::doctor::{Examination, Finding, Kind};
use crate::output::{count, first_few};

/// What a leader says of its log.
#[derive(Debug, Clone, Copy)]
struct Log {
    local_bytes: i64,
    local_start: Offset,
    end: Offset,
    last_copied: Offset,
    /// The records before it are stable, and old enough that they should have a copy.
    due_before: Offset,
}

impl Log {
    /// No segment is larger than `segment_bytes`, so more than that must have a closed one in it.
    fn has_overdue_segment(&self, segment_bytes: i32) -> bool {
        let first = self.local_start.0.max(self.last_copied.0.saturating_add(1));
        let local_records = self.end.0.saturating_sub(self.local_start.0);
        let share = self.due_before.0.saturating_sub(first) as f64 / local_records.max(1) as f64;
        // A part of the log is only estimated, since records differ in size.
        let margin = if share >= 1.0 { 1.0 } else { 2.0 };
        self.local_bytes as f64 * share.min(1.0) > f64::from(segment_bytes) * margin
    }
}

pub async fn check(it: &Examination<'_>, tiered: &[Tiered<'_>], interval: Duration) -> Option<Finding> {
    let sizes = local_sizes(it, tiered).await;
    let grace_ms = i64::try_from((interval.saturating_mul(2).saturating_add(it.watch)).as_millis()).unwrap_or(i64::MAX);
    let mut by_age = BTreeMap::<i64, Vec<&Tiered>>::new();
    for partition in tiered {
        let is_large = sizes.get(partition.name) > Some(&partition.config.get(topic::SEGMENT_BYTES).into());
        if let Some(lag_ms) = lag_ms(&partition.config).filter(|_| is_large) {
            by_age.entry(lag_ms.saturating_add(grace_ms)).or_default().push(partition);
        }
    }
    let mut stalled = Vec::new();
    for (age_ms, partitions) in by_age {
        stalled.extend(overdue(it, partitions, &sizes, age_ms).await);
    }
    let watch = it.begin_watch();
    while !stalled.is_empty() && watch.next_look().await {
        let now = it.cluster.offsets(it.view, stalled.iter().map(|(it, _)| it.name), Mark::LastTiered).await.offsets;
        stalled.retain(|(partition, before)| now.get(partition.name).is_none_or(|now| now <= before));
    }
    let leaders = BTreeSet::from_iter(stalled.iter().map(|(partition, _)| partition.leader));
    let finding = Finding::new(
        Kind::TieringStalled,
        format!(
            "Closed segments of {} are overdue for tiered storage, and none was copied in {} s. They stay on the disk, \
             which will fill.",
            count(stalled.len(), "partition"),
            it.watch.as_secs()
        ),
        format!(
            "The store fails or is slow, its path belongs to another cluster, or copying is throttled. They are led by \
             broker {}.",
            first_few(&leaders)
        ),
        ASK_THE_LEADER,
    );
    (!stalled.is_empty()).then(|| finding.nodes(leaders).partitions(stalled.iter().map(|(it, _)| it.name)))
}

/// The age from which a closed segment is copied, whatever follows it. `None` if there is none.
fn lag_ms(config: &TopicConfig) -> Option<i64> {
    let lag = match (config.get(topic::REMOTE_COPY_LAG_MS), config.get(topic::LOCAL_RETENTION_MS)) {
        _ if config.get(topic::REMOTE_COPY_LAG_BYTES) == 0 => 0,
        (-1, -2) => config.get(topic::RETENTION_MS),
        (-1, local) => local,
        (lag, _) => lag,
    };
    (lag >= 0 && !config.get(topic::REMOTE_LOG_COPY_DISABLE)).then_some(lag)
}

/// On the leaders. The check of disks reports a broker that does not answer.
async fn local_sizes(it: &Examination<'_>, tiered: &[Tiered<'_>]) -> BTreeMap<TopicPartition, i64> {
    let of_broker = async |broker: NodeId| {
        let mut sizes = Vec::new();
        for topic in it.cluster.log_dirs(broker).await.iter().flatten().flat_map(|dir| &dir.topics) {
            let logs = topic.partitions.iter().filter(|log| !log.is_future_key);
            sizes.extend(
                logs.map(|log| (TopicPartition::new(topic.name.as_str(), log.partition_index), log.partition_size)),
            );
        }
        sizes.retain(|(name, _)| it.view.partition(name).is_ok_and(|partition| partition.leader == Some(broker)));
        sizes
    };
    let leaders = BTreeSet::from_iter(tiered.iter().map(|partition| partition.leader));
    join_all(leaders.into_iter().map(of_broker)).await.into_iter().flatten().collect()
}

/// Those with a closed segment that has no copy and is older than `age_ms`, each with the last offset that has one.
async fn overdue<'a>(
    it: &Examination<'_>,
    partitions: Vec<&'a Tiered<'a>>,
    sizes: &BTreeMap<TopicPartition, i64>,
    age_ms: i64,
) -> Vec<(&'a Tiered<'a>, Offset)> {
    let list = async |mark| it.cluster.offsets(it.view, partitions.iter().map(|it| it.name), mark).await.offsets;
    let starts = list(Mark::LocalStart).await;
    let ends = list(Mark::LogEnd).await;
    let stable = list(Mark::LastStable).await;
    let young = list(Mark::Time(jiff::Timestamp::now().as_millisecond().saturating_sub(age_ms))).await;
    let copied = list(Mark::LastTiered).await;
    let judge = |partition: &&'a Tiered<'a>| {
        let name = partition.name;
        let stable = *stable.get(name)?;
        let log = Log {
            local_bytes: *sizes.get(name)?,
            local_start: *starts.get(name)?,
            end: *ends.get(name)?,
            last_copied: *copied.get(name)?,
            // A search by time may itself fail on the store.
            due_before: young.get(name).and_then(|young| young.known()).map_or(stable, |young| young.min(stable)),
        };
        log.has_overdue_segment(partition.config.get(topic::SEGMENT_BYTES)).then_some((*partition, log.last_copied))
    };
    partitions.iter().filter_map(judge).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_is_overdue_only_if_old_stable_records_without_a_copy_would_overfill_one() {
        let is_overdue = |local_bytes, last_copied, due_before| {
            let log = Log {
                local_bytes,
                local_start: Offset(100),
                end: Offset(200),
                last_copied: Offset(last_copied),
                due_before: Offset(due_before),
            };
            log.has_overdue_segment(1000)
        };
        assert!(is_overdue(1001, -1, 200));
        assert!(is_overdue(10_000, 149, 200));
        assert!(!is_overdue(1000, 99, 200));
        assert!(!is_overdue(10_000, 189, 200));
        assert!(!is_overdue(10_000, 99, 110));
        assert!(!is_overdue(10_000, 149, 120));
    }
}
