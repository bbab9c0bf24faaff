//! Works out which nodes there are, and which brokers and voters there should be.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::TOP_LEVEL_POOL;
use kraftd_wire::NodeId;

use super::{Action, Plan, tiering_topic};
use crate::model::layout::Layout;
use crate::names::first_few;
use crate::observe::{Observed, Volume};
use crate::settings::DEFAULT_FACTOR;
use crate::volume::{CONTROLLER_POOL, FIRST_CONTROLLER_ID, Member, Order, State};

type Nodes = BTreeSet<NodeId>;

pub fn choose(layout: &mut Layout, observed: &Observed, plan: &mut Plan) {
    let present = present(layout, observed);
    let staying = present.iter().filter(|node| !layout.ledger.retiring.contains(node) && !is_marked(layout, **node));
    let staying: Nodes = staying.copied().collect();
    let sizes = layout.spec.pool_sizes().map(|(pool, size)| (pool.to_owned(), usize::try_from(size).unwrap_or(0)));
    let sizes = Vec::from_iter(sizes);
    place_unknown(layout, &present, &staying, &sizes);
    let voters = layout.spec.controllers.replicas.unwrap_or(layout.founding.controllers).clamp(1, 7) as usize;

    let mut wanted_brokers = Nodes::new();
    for (pool, size) in &sizes {
        let candidates = staying.iter().copied().filter(|node| is_broker_of(layout, *node, pool)).collect();
        let picked = pick(layout, observed, candidates, *size);
        wanted_brokers.extend(fill(layout, picked, pool, 0, *size));
    }
    let leaving = |node: &&NodeId| layout.names.is_broker(**node) && !wanted_brokers.contains(node);
    let leaving: Nodes = present.iter().filter(leaving).copied().collect();
    if let Err(message) = check_enough(layout, observed, wanted_brokers.len(), voters, &leaving) {
        plan.stall("TooFewBrokers", message);
        wanted_brokers.extend(leaving.difference(&layout.ledger.retiring));
    }
    layout.wanted_voters = match layout.spec.controllers.combined {
        true if wanted_brokers.len() < voters => layout.ledger.controllers.clone(),
        true => pick(layout, observed, wanted_brokers.clone(), voters),
        false => {
            let controllers = staying.iter().copied().filter(|&node| !layout.names.is_broker(node)).collect();
            let picked = pick(layout, observed, controllers, voters);
            fill(layout, picked, CONTROLLER_POOL, FIRST_CONTROLLER_ID, voters)
        }
    };
    layout.names = layout.names.with(&layout.roster);
    layout.nodes = &present | &wanted_brokers;
    layout.wanted_brokers = wanted_brokers;
    discard_unborn(layout, observed, plan);
    warn_of_factors(layout, plan);
}

fn is_broker_of(layout: &Layout, node: NodeId, pool: &str) -> bool {
    layout.roster.get(&node).is_some_and(|member| member.pool == pool) && layout.names.is_broker(node)
}

/// A broker of which only its id is known goes to the first pool that lacks one: a new cluster's voter, or a node that
/// a restore has left out.
fn place_unknown(layout: &mut Layout, present: &Nodes, staying: &Nodes, sizes: &[(String, usize)]) {
    for &node in present {
        if !layout.roster.contains_key(&node) {
            let size_of = |pool: &str| staying.iter().filter(|&&other| is_broker_of(layout, other, pool)).count();
            let short = sizes.iter().find(|(pool, size)| size_of(pool) < *size);
            layout.roster.insert(node, Member::standard(short.map_or(TOP_LEVEL_POOL, |(pool, _)| pool)));
        }
    }
}

/// Fills a pool up to `count` nodes: with those whose claims it has kept, and then with the lowest ids from `first` that
/// no other pool has.
fn fill(layout: &mut Layout, mut picked: Nodes, pool: &str, first: i32, count: usize) -> Nodes {
    let own = layout.roster.iter().filter(|(_, member)| member.pool == pool).map(|(&node, _)| node);
    let unused = (first..).map(NodeId).filter(|node| !layout.roster.contains_key(node));
    let free = own.chain(unused).filter(|node| !picked.contains(node) && !is_marked(layout, *node));
    for node in Vec::from_iter(free.take(count.saturating_sub(picked.len()))) {
        layout.roster.entry(node).or_insert_with(|| Member::standard(pool));
        picked.insert(node);
    }
    picked
}

fn is_marked(layout: &Layout, node: NodeId) -> bool {
    layout.wishes(node).is_some_and(|wishes| wishes.retire)
}

/// Every node that the ledger, a volume or the cluster itself knows of.
fn present(layout: &Layout, observed: &Observed) -> Nodes {
    let ledger = &layout.ledger;
    let counts = |(node, volume): &(&NodeId, &Volume)| {
        let is_kept = !volume.terminating || observed.pods.contains_key(node);
        let can_join = layout.names.is_broker(**node) || ledger.dynamic;
        is_kept && can_join && !matches!(volume.state(), Some(State::Retired { .. }))
    };
    let claimed = observed.volumes.iter().filter(counts).map(|(node, _)| node);
    let registered = observed.metadata.iter().flat_map(|metadata| metadata.registered.keys());
    let known = registered.chain(observed.partitions().flat_map(|partition| &partition.replicas));
    let known = known.filter(|&&node| layout.names.is_broker(node));
    let holds_data = |volume: &Volume| volume.is_formed() && !volume.terminating;
    let claimed =
        claimed.chain(observed.further.iter().filter(|(_, it)| it.values().any(holds_data)).map(|(node, _)| node));
    claimed.chain(known).chain(&ledger.controllers).chain(&ledger.brokers).chain(&ledger.retiring).copied().collect()
}

fn rack(node: NodeId, observed: &Observed) -> Option<&str> {
    let registered = observed.metadata.as_ref().ok().and_then(|metadata| metadata.registered.get(&node)?.as_deref());
    let pod = observed.pods.get(&node);
    registered.or_else(|| match (&pod?.order, &pod?.host_rack) {
        (Some(Order::Serve { rack: Some(rack), .. }), _) | (_, Some(Ok(rack))) => Some(rack),
        _ => None,
    })
}

/// Picks up to `count` of `candidates`. Voters come first, then nodes that have joined, then the racks that have fewest,
/// and then the lowest ids.
fn pick(layout: &Layout, observed: &Observed, mut candidates: Nodes, count: usize) -> Nodes {
    let ledger = &layout.ledger;
    let mut picked = Nodes::new();
    let mut in_rack = BTreeMap::<&str, usize>::new();
    if candidates.len() <= count {
        picked.append(&mut candidates);
    }
    let rank = |node: NodeId, in_rack: &BTreeMap<&str, usize>| {
        let crowding = rack(node, observed).and_then(|rack| in_rack.get(rack)).copied();
        (!ledger.has_voter(node), !ledger.controllers.contains(&node), !ledger.brokers.contains(&node), crowding, node)
    };
    while let Some(node) =
        candidates.iter().copied().min_by_key(|&it| rank(it, &in_rack)).filter(|_| picked.len() < count)
    {
        candidates.remove(&node);
        picked.insert(node);
        if let Some(rack) = rack(node, observed) {
            *in_rack.entry(rack).or_default() += 1;
        }
    }
    picked
}

/// How a message gives the number of brokers.
pub fn tally(layout: &Layout, brokers: impl std::fmt::Display) -> String {
    format!("replicas is {brokers}{}", if layout.spec.pools.is_empty() { "" } else { " in all pools together" })
}

fn check_enough(
    layout: &Layout,
    observed: &Observed,
    brokers: usize,
    voters: usize,
    leaving: &Nodes,
) -> Result<(), String> {
    let replicas = tally(layout, brokers);
    if brokers == 0 {
        return Err("No pool could have a broker. Nothing was removed".to_owned());
    }
    if layout.spec.controllers.combined && brokers < voters {
        return Err(format!(
            "{replicas}, but {voters} brokers are to be voters. Raise it, or lower controllers.replicas. \
             Nothing was removed"
        ));
    }
    // Once a drain has begun, a broker that lags can show a finished move as a partition with more replicas.
    if leaving.iter().all(|node| layout.ledger.draining.contains(node) || layout.ledger.retiring.contains(node)) {
        return Ok(());
    }
    let too_wide = observed.partitions().filter(|it| it.replicas.len().saturating_sub(it.removing.len()) > brokers);
    let too_wide = too_wide.filter(|partition| !tiering_topic::is_fitted(partition, layout));
    let topics: BTreeSet<_> = too_wide.map(|partition| &partition.name.topic).collect();
    match topics.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "{replicas}, but these topics have more replicas than that: {}. Raise it, or lower their \
             replication factor. Nothing was removed",
            first_few(topics)
        )),
    }
}

/// A leaving broker that never had a disk needs no drain, and no cluster to be asked.
fn discard_unborn(layout: &mut Layout, observed: &Observed, plan: &mut Plan) {
    for (&node, volume) in &observed.volumes {
        let never_had_a_disk = !volume.bound && volume.state() == Some(&State::Granted);
        if !never_had_a_disk || !layout.is_leaving(node) {
            continue;
        }
        let is_known = layout.is_voter(node)
            || layout.ledger.brokers.contains(&node)
            || layout.ledger.retiring.contains(&node)
            || observed.partitions().any(|partition| partition.is_on(node));
        if !is_known {
            let why = format!("Removing {}, which never started and is no longer wanted", layout.names.pod(node));
            if observed.pods.contains_key(&node) {
                plan.step(node, Action::DeletePod, "Discarding", why);
            } else if !volume.terminating {
                // The first goes last, since it is what the others are found by.
                let mut granted = observed.volumes_of(node).filter(|(_, it)| it.state() == Some(&State::Granted));
                if let Some((name, _)) = granted.find(|(_, it)| !it.terminating) {
                    plan.step_on(node, name, Action::DiscardVolume, "Discarding", why);
                }
            }
            layout.nodes.remove(&node);
        }
    }
}

fn warn_of_factors(layout: &Layout, plan: &mut Plan) {
    let exceeds = |(key, value): &(&String, &String)| {
        key.ends_with("replication.factor")
            && value.trim().parse().is_ok_and(|it: usize| it > layout.wanted_brokers.len())
    };
    let for_topics = layout.config.get_key_value(DEFAULT_FACTOR).filter(exceeds);
    if let Some((key, factor)) = for_topics {
        let message = format!(
            "{}, so no topic can be created with a {key} of {factor}. Raise replicas, or lower that in \
             spec.config",
            tally(layout, layout.wanted_brokers.len())
        );
        plan.stall("TooFewBrokers", message);
    }
    let keys: Vec<_> = layout.config.iter().filter(exceeds).map(|(key, _)| key).collect();
    if !keys.is_empty() {
        plan.warnings.push(format!(
            "There are too few brokers to create topics with the replicas that these settings ask for: {}. Lower them in \
             spec.config",
            first_few(keys)
        ));
    }
}
