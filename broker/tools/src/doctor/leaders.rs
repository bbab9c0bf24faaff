//! Whether every partition has a leader, and the brokers share the leading.

use std::collections::BTreeMap;

use kraftd_wire::NodeId;

use super::{Finding, Kind};
use crate::output::{count, first_few};
use crate::remote::{Partition, View};

/// A broker may have lost this share of the partitions that prefer it, as in Kafka's own rebalancing.
const TOLERATED_PERCENT: usize = 10;
/// Chance alone leaves small topics this uneven.
const TOLERATED_SPREAD: usize = 10;

pub fn check(view: &View) -> Vec<Finding> {
    offline(view).into_iter().chain(displaced(view).or_else(|| lopsided(view))).collect()
}

/// One finding for each set of replicas that is gone, and of those that are left.
fn offline(view: &View) -> Vec<Finding> {
    let mut cases = BTreeMap::<(Vec<NodeId>, Vec<NodeId>), Vec<&Partition>>::new();
    for partition in view.partitions().filter(|partition| partition.leader.is_none()) {
        let mut replicas = partition.replicas.clone();
        replicas.sort();
        let is_gone = |id: &NodeId| !view.brokers.contains_key(id) || partition.offline.contains(id);
        cases.entry(replicas.into_iter().partition(is_gone)).or_default().push(partition);
    }
    let findings = cases.into_iter().map(|((gone, left), partitions)| {
        let what = format!("No leader for {}: no reads and no writes.", count(partitions.len(), "partition"));
        let brokers = format!("broker{} {}", if gone.len() == 1 { "" } else { "s" }, first_few(&gone));
        let name = &partitions[0].name;
        let unclean = format!(
            "`kraftd elect --election-type unclean --topic {} --partition {}` makes a replica the leader, and loses \
             the records that it lacks.",
            name.topic, name.partition
        );
        let (cause, next) = match (gone.is_empty(), left.is_empty()) {
            (_, true) => (
                format!("Every replica is on {brokers}: down, or on a failed disk."),
                format!("Bring back {brokers}, with the data. There is no other copy."),
            ),
            (false, false) => (
                format!("The replicas on {brokers} are gone, and those on {} were not in sync.", first_few(&left)),
                format!("Bring back {brokers}. Only if that cannot be done: {unclean}"),
            ),
            (true, false) => (
                "Every replica runs, and none is known to have all the records.".to_owned(),
                format!("Wait, if the brokers have just started. Otherwise {unclean}"),
            ),
        };
        Finding::new(Kind::PartitionsOffline, what, cause, next)
            .nodes(gone)
            .partitions(partitions.iter().map(|it| &it.name))
    });
    findings.collect()
}

fn leads(view: &View) -> BTreeMap<NodeId, usize> {
    let mut leads = BTreeMap::from_iter(view.brokers.keys().map(|id| (*id, 0)));
    for leader in view.partitions().filter_map(|partition| partition.leader) {
        *leads.entry(leader).or_default() += 1;
    }
    leads
}

fn extremes(view: &View) -> Option<[(NodeId, usize); 2]> {
    let leads = leads(view);
    let leads = leads.iter().map(|(id, led)| (*id, *led));
    Some([leads.clone().max_by_key(|(_, led)| *led)?, leads.min_by_key(|(_, led)| *led)?])
}

/// Partitions whose preferred replica could lead, and does not.
fn displaced(view: &View) -> Option<Finding> {
    let mut by_preferred = BTreeMap::<NodeId, (usize, Vec<&Partition>)>::new();
    for partition in view.partitions() {
        let Some(&preferred) = partition.replicas.first() else { continue };
        let (all, lost) = by_preferred.entry(preferred).or_default();
        *all += 1;
        let could_lead = partition.isr.contains(&preferred) && partition.out_of_sync().next().is_none();
        lost.extend(Some(partition).filter(|it| could_lead && it.leader.is_some_and(|leader| leader != preferred)));
    }
    by_preferred.retain(|_, (all, lost)| lost.len() * 100 > *all * TOLERATED_PERCENT);
    let names = Vec::from_iter(by_preferred.values().flat_map(|(_, lost)| lost).map(|partition| &partition.name));
    let [(most_id, most), (least_id, least)] = extremes(view).filter(|[most, least]| most.1 > least.1 + 1)?;
    let finding = Finding::new(
        Kind::LeadersUnbalanced,
        format!("Broker {most_id} leads {}, and broker {least_id} leads {least}.", count(most, "partition")),
        format!(
            "The preferred replica is in sync and does not lead for {}, as after a restart.",
            count(names.len(), "partition")
        ),
        "Run `kraftd elect --all-topic-partitions`. With auto.leader.rebalance.enable, the controller does so itself \
         within leader.imbalance.check.interval.seconds.",
    );
    (!names.is_empty()).then(|| finding.nodes(by_preferred.keys().copied()).partitions(names))
}

/// Partitions that were placed unevenly. While a broker is down, unevenness is only its shadow.
fn lopsided(view: &View) -> Option<Finding> {
    let [(most_id, most), (least_id, least)] = extremes(view)?;
    let is_whole = view.partitions().all(|partition| partition.out_of_sync().next().is_none());
    let brokers = Vec::from_iter(view.brokers.keys().map(NodeId::to_string)).join(",");
    (is_whole && most > 2 * least + TOLERATED_SPREAD).then(|| {
        Finding::new(
            Kind::LeadersUnbalanced,
            format!("Broker {most_id} leads {}, and broker {least_id} leads {least}.", count(most, "partition")),
            "The replicas are placed that way, as after a broker was added.",
            format!("Spread the largest topics: `kraftd reassign generate --topic TOPIC --broker-list {brokers}`."),
        )
        .nodes([most_id, least_id])
    })
}
