//! Whether one broker takes far more than its share of the writes. Kafka's protocol does not tell what is read.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::future::join_all;
use kraftd_wire::{NodeId, TopicPartition};

use super::{Examination, Finding, Kind, LOOK_INTERVAL};
use crate::output::size;
use crate::progress;

/// Times the mean.
const TOLERATED: f64 = 1.5;
/// In bytes a second. Less is no burden.
const LEAST_RATE: f64 = 256.0 * 1024.0;

/// A figure for each partition, by its leader.
type ByLeader<T> = BTreeMap<NodeId, BTreeMap<TopicPartition, T>>;

pub async fn check(it: &Examination<'_>) -> Option<Finding> {
    // While a broker is away, unevenness is only its shadow.
    if it.reachable.len() < 2 || it.view.partitions().any(|partition| partition.out_of_sync().next().is_some()) {
        return None;
    }
    let began = Instant::now();
    let before = sizes(it).await?;
    let look = async || judge(&rates(&before, &sizes(it).await?, began.elapsed().as_secs_f64()));
    // Only a suspicion is worth the whole watch.
    tokio::time::sleep(LOOK_INTERVAL).await;
    look().await?;
    progress::busy(format!("Watching where the writes go, for {} s", it.watch.as_secs()));
    tokio::time::sleep(it.watch.saturating_sub(began.elapsed())).await;
    look().await
}

/// The check of disks reports a broker that does not answer.
async fn sizes(it: &Examination<'_>) -> Option<ByLeader<i64>> {
    let of_broker = async |&broker: &NodeId| {
        let mut sizes = BTreeMap::new();
        for topic in it.cluster.log_dirs(broker).await.ok()?.iter().flat_map(|dir| &dir.topics) {
            let logs = topic.partitions.iter().filter(|log| !log.is_future_key);
            let name = |index| TopicPartition::new(topic.name.as_str(), index);
            sizes.extend(logs.map(|log| (name(log.partition_index), log.partition_size)));
        }
        sizes.retain(|name, _| it.view.partition(name).is_ok_and(|partition| partition.leader == Some(broker)));
        Some((broker, sizes))
    };
    join_all(it.reachable.iter().map(of_broker)).await.into_iter().collect()
}

fn rates(before: &ByLeader<i64>, after: &ByLeader<i64>, seconds: f64) -> ByLeader<f64> {
    let of_broker = |(broker, sizes): (&NodeId, &BTreeMap<TopicPartition, i64>)| {
        let rate = |(name, size): (&TopicPartition, &i64)| {
            let growth = size.saturating_sub(*before.get(broker)?.get(name)?);
            (growth > 0).then(|| (name.clone(), growth as f64 / seconds))
        };
        (*broker, sizes.iter().filter_map(rate).collect())
    };
    after.iter().map(of_broker).collect()
}

fn judge(rates: &ByLeader<f64>) -> Option<Finding> {
    let sums = Vec::from_iter(rates.iter().map(|(&broker, rates)| (broker, rates.values().sum::<f64>())));
    let total: f64 = sums.iter().map(|(_, sum)| sum).sum();
    let &(broker, most) = sums.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let mut busiest_first = Vec::from_iter(&rates[&broker]);
    busiest_first.sort_by(|a, b| b.1.total_cmp(a.1));
    // Moving the one partition that makes a broker busy would make another as busy.
    let can_be_shared = *busiest_first.first()?.1 <= most / 2.0;
    (can_be_shared && most >= LEAST_RATE && most > TOLERATED * total / sums.len() as f64).then(|| {
        Finding::new(
            Kind::TrafficUnbalanced,
            format!(
                "Broker {broker} takes {:.0}% of what is written to {} brokers: {} a second.",
                100.0 * most / total,
                sums.len(),
                size(most as i64)
            ),
            "It leads more of the busy partitions than the others do.",
            "On Kubernetes, set spec.rebalance.requestedAt to the current time. Elsewhere, put another replica first \
             for some of them, with `kraftd reassign`, and run `kraftd elect --all-topic-partitions`.",
        )
        .nodes([broker])
        .partitions(busiest_first.into_iter().map(|(name, _)| name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_is_named_only_for_much_traffic_that_it_could_share() {
        let is_named = |first: &[f64], second: &[f64]| {
            let led = |rates: &[f64]| rates.iter().zip(0..).map(|(it, n)| (TopicPartition::new("t", n), *it)).collect();
            judge(&[(NodeId(1), led(first)), (NodeId(2), led(second))].into()).is_some()
        };
        assert!(is_named(&[1e6; 4], &[1e6]));
        assert!(!is_named(&[1e6; 4], &[1e6; 3]));
        assert!(!is_named(&[1e3; 4], &[]));
        assert!(!is_named(&[9e6, 1e6], &[]));
        assert!(!is_named(&[], &[]));
    }
}
