//! Replicas outside the ISR: whether their broker is down, and if it runs, whether they are slow or stuck.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use futures::future::join_all;
use kraftd_client::admin::{Mark, Resource};
use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::{Examination, Finding, Kind};
use crate::everyday::reassign::RATES;
use crate::output::{count, first_few, size};
use crate::remote::{Partition, View};

/// Where each replica's log ends.
type Ends = BTreeMap<(NodeId, TopicPartition), Offset>;

/// A replica that runs and is out of sync.
#[derive(Clone, Copy)]
struct Laggard<'a> {
    follower: NodeId,
    leader: NodeId,
    name: &'a TopicPartition,
}

pub async fn check(it: &Examination<'_>) -> Vec<Finding> {
    let mut findings = brokers_down(it.view);
    findings.extend(under_min_isr(it).await);
    let laggards = it.view.partitions().filter_map(|partition| Some((partition, partition.leader?)));
    let laggards = laggards.flat_map(|(partition, leader)| {
        let running = partition.out_of_sync().filter(|id| it.reachable.contains(id) && !partition.offline.contains(id));
        running.map(move |follower| Laggard { follower, leader, name: &partition.name })
    });
    let laggards = Vec::from_iter(laggards);
    if !laggards.is_empty() {
        findings.extend(watch(it, laggards).await);
    }
    findings
}

fn brokers_down(view: &View) -> Vec<Finding> {
    let mut down = BTreeMap::<NodeId, Vec<&Partition>>::new();
    for partition in view.partitions() {
        for &id in partition.replicas.iter().filter(|id| !view.brokers.contains_key(id)) {
            down.entry(id).or_default().push(partition);
        }
    }
    let findings = down.into_iter().map(|(id, partitions)| {
        Finding::new(
            Kind::BrokerDown,
            format!("Broker {id} is down, which leaves {} under-replicated.", count(partitions.len(), "partition")),
            "The controller has fenced it: it has stopped, is still starting, or cannot reach the quorum.",
            format!(
                "Start broker {id}, or read the end of its log for why it stopped. Stop no other broker meanwhile."
            ),
        )
        .nodes([id])
        .partitions(partitions.iter().map(|partition| &partition.name))
    });
    findings.collect()
}

async fn under_min_isr(it: &Examination<'_>) -> Option<Finding> {
    let is_short = |partition: &Partition| partition.leader.is_some() && partition.out_of_sync().next().is_some();
    let topics = it.view.topics.iter().filter(|(_, topic)| topic.partitions.iter().any(is_short));
    let min_isrs = match it.cluster.min_isrs(topics.map(|(name, _)| name)).await {
        Ok(min_isrs) => min_isrs,
        Err(error) => return Some(Finding::not_checked("min.insync.replicas", error)),
    };
    let is_under =
        |it: &&Partition| is_short(it) && min_isrs.get(&*it.name.topic).is_some_and(|min| it.isr.len() < *min);
    let under = Vec::from_iter(it.view.partitions().filter(is_under));
    let missing = BTreeSet::from_iter(under.iter().flat_map(|partition| partition.out_of_sync()));
    let finding = Finding::new(
        Kind::UnderMinIsr,
        format!("Writes at acks=all are refused on {}.", count(under.len(), "partition")),
        format!(
            "They have fewer replicas in sync than min.insync.replicas. Out of sync: broker {}.",
            first_few(&missing)
        ),
        "Bring those replicas back; the findings below say how. Lowering the topic's min.insync.replicas lets writes \
         in at once, with fewer copies.",
    );
    (!under.is_empty()).then(|| finding.nodes(missing).partitions(under.iter().map(|partition| &partition.name)))
}

async fn ends(it: &Examination<'_>, laggards: &[Laggard<'_>]) -> Ends {
    let mut by_broker = BTreeMap::<NodeId, BTreeSet<_>>::new();
    for laggard in laggards {
        for broker in [laggard.follower, laggard.leader].into_iter().filter(|id| it.reachable.contains(id)) {
            by_broker.entry(broker).or_default().insert(laggard.name);
        }
    }
    let on = async |(broker, names): (NodeId, BTreeSet<_>)| {
        let listed = it.cluster.offsets_on(broker, &Vec::from_iter(names), Mark::LogEnd).await;
        listed.offsets.into_iter().map(move |(name, end)| ((broker, name), end))
    };
    join_all(by_broker.into_iter().map(on)).await.into_iter().flatten().collect()
}

async fn watch(it: &Examination<'_>, mut laggards: Vec<Laggard<'_>>) -> Vec<Finding> {
    let before = ends(it, &laggards).await;
    let watch = it.begin_watch();
    let began = Instant::now();
    let mut view = None;
    while !laggards.is_empty() && watch.next_look().await {
        view = it.cluster.view().await.ok().or(view);
        let Some(view) = &view else { continue };
        laggards.retain(|it| view.partition(it.name).is_ok_and(|now| now.out_of_sync().any(|id| id == it.follower)));
    }
    let after = ends(it, &laggards).await;
    let seconds = began.elapsed().as_secs_f64();
    let moves = match laggards.is_empty() {
        true => BTreeMap::new(),
        false => it.cluster.reassignments().await.unwrap_or_default(),
    };
    // A fetcher serves its partitions in turn, so one that moves any of a leader's is slow and not stuck.
    let mut by_pair = BTreeMap::<_, Vec<_>>::new();
    laggards.iter().for_each(|it| by_pair.entry((it.follower, it.leader)).or_default().push(it.name));
    let mut findings = Vec::new();
    for ((follower, leader), names) in by_pair {
        // An end that only one of the two looks got would pass for movement.
        let sum = |ends: &Ends, broker| {
            let keys = names.iter().map(|name| (broker, (*name).clone()));
            let ends = keys.filter(|key| before.contains_key(key) && after.contains_key(key)).map(|key| ends[&key]);
            ends.fold(0i64, |sum, end| sum.saturating_add(end.0.max(0)))
        };
        let gap = |ends| sum(ends, leader) - sum(ends, follower);
        let copied = sum(&after, follower) - sum(&before, follower);
        let is_being_added =
            |name: &&TopicPartition| moves.get(*name).is_some_and(|it| it.adding_replicas.contains(&follower));
        if copied > 0 && gap(&after) < gap(&before) && names.iter().all(is_being_added) {
            continue;
        }
        let pace = Pace { follower, leader, copied, gaps: [gap(&before), gap(&after)], seconds };
        findings
            .push(pace.judge(names.len(), throttle(it, follower, leader).await).nodes([follower]).partitions(names));
    }
    findings
}

/// The lower of the rates that hold between two brokers, and on which of them it is set.
async fn throttle(it: &Examination<'_>, follower: NodeId, leader: NodeId) -> Option<(i64, &'static str, NodeId)> {
    let mut rates = Vec::new();
    for (broker, key) in [leader, follower].into_iter().zip(RATES).filter(|(id, _)| it.reachable.contains(id)) {
        let settings = it.cluster.settings(&[Resource::Broker(broker)], Some(&[key])).await.unwrap_or_default();
        let rate = settings.into_values().flatten().find_map(|setting| setting.value?.parse().ok());
        rates.extend(rate.filter(|rate| *rate < i64::MAX).map(|rate| (rate, key, broker)));
    }
    rates.into_iter().min()
}

/// How a follower fared against one leader while it was watched.
struct Pace {
    follower: NodeId,
    leader: NodeId,
    copied: i64,
    /// In records, at the start and at the end.
    gaps: [i64; 2],
    seconds: f64,
}

impl Pace {
    fn judge(&self, partitions: usize, throttle: Option<(i64, &str, NodeId)>) -> Finding {
        let Self { follower, leader, copied, gaps: [before, gap], seconds } = *self;
        let behind = if gap > 0 { format!(", {} behind", count(gap, "record")) } else { String::new() };
        let of = format!("{} that broker {leader} leads{behind}", count(partitions, "under-replicated partition"));
        let (kind, what, mut cause, mut next) = if copied <= 0 {
            let next = format!(
                "Read the log of broker {follower}: it cannot reach broker {leader} on the inter-broker listener, or \
                 cannot write to its disk. A restart of broker {follower} is the last resort."
            );
            (Kind::FollowerStuck, "stuck", format!("It runs, and copied nothing in {seconds:.0} s."), next)
        } else {
            let rate = format!("It copies {:.0} records a second", copied as f64 / seconds);
            let (cause, next) = match before - gap {
                ..=0 => (
                    format!("{rate}, and the leader takes at least as many."),
                    format!("Look at the disk, network and CPU of broker {follower}, or move partitions off it."),
                ),
                gained => (
                    format!(
                        "{rate}, and at this pace catches up in {:.0} s.",
                        gap.max(0) as f64 * seconds / gained as f64
                    ),
                    "Wait, and stop no other broker meanwhile.".to_owned(),
                ),
            };
            (Kind::FollowerSlow, "slow", cause, next)
        };
        if let Some((rate, key, broker)) = throttle {
            cause += &format!(" Broker {broker} has a replication throttle of {}/s.", size(rate));
            next = format!(
                "Lift the throttle: `kraftd configs alter --broker {broker} --delete-config {key}`. Or: {next}"
            );
        }
        Finding::new(kind, format!("Broker {follower} is {what} on {of}."), cause, next)
    }
}
