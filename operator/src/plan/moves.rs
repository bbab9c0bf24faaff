//! Drains leaving brokers, and spreads partitions after the brokers have changed. Each look plans anew from where the
//! replicas are, so nothing but the wish is remembered.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_placement::{Candidate, Weighed};
use kraftd_wire::{NodeId, TopicPartition};

use super::balancing::Balancer;
use super::draft::Draft;
use super::throttles::{self, Copying};
use super::{Plan, Request, tiering_topic};
use crate::model::layout::Layout;
use crate::names::{first_few, numbered};
use crate::note::Note;
use crate::observe::{Disk, Metadata, Observed, Partition};
use crate::quantity::bytes;
use crate::settings::{CORDONS_SINCE, THROTTLED_RATES};

pub const REBALANCING: &str = "Rebalancing";
pub const DRAINING: &str = "Draining";

const DEFAULT_RATE: u64 = 50 << 20;
/// So many partitions start to move at once, whenever fewer than half as many are under way.
const BATCH: usize = 50;
/// The most partitions in one request for elections.
const ELECTIONS: usize = 1000;

type Moves<'a> = Vec<(&'a Partition, Vec<NodeId>)>;

/// Why no further move starts.
enum Halt {
    Wait(String),
    NeedsPerson(&'static str, String),
}

/// The bytes a second at which replicas are copied.
pub fn rate(layout: &Layout) -> u64 {
    layout.spec.rebalance.bytes_per_second.as_deref().and_then(bytes).unwrap_or(DEFAULT_RATE)
}

/// Gives the rate to throttle at, while anything is to move.
pub fn steer(layout: &Layout, observed: &Observed, draft: &mut Draft, plan: &mut Plan) -> Option<u64> {
    let ledger = &layout.ledger;
    let Ok(metadata) = &observed.metadata else {
        let unknown = Note::new(REBALANCING, "Waiting until the cluster can be asked");
        plan.rebalancing = ledger.moves_partitions(&layout.spec.rebalance).then_some(unknown);
        return None;
    };
    let leaving: BTreeSet<_> = layout.brokers().filter(|&broker| layout.is_leaving(broker)).collect();
    note(layout, observed, metadata, &leaving, draft);
    let mover = Mover { layout, observed, metadata, leaving };
    if draft.is_agreed {
        mover.cordon(draft, plan);
    }
    let spreads = layout.spec.rebalance.is_enabled() && draft.next.uneven;
    let stranded: Vec<_> =
        metadata.partitions.iter().filter(|it| mover.leaving.iter().any(|&id| it.is_on(id))).collect();
    let scales = spreads || !mover.leaving.is_empty() || !draft.next.draining.is_empty();
    let balancer = Balancer::new(layout, observed, metadata, scales, plan);
    let balances = balancer.steer(draft, plan);
    if !spreads && !balances && stranded.is_empty() && metadata.resizes.is_empty() && !throttles::are_set(metadata) {
        return None;
    }

    let rate = rate(layout);
    let under_way: Vec<_> = metadata.partitions.iter().filter(|partition| partition.is_moving()).collect();
    let planned = if balances {
        mover.approve(balancer.moves(draft))
    } else if spreads || !stranded.is_empty() {
        mover.plan(spreads)
    } else {
        Ok(Vec::new())
    };
    let reason = if stranded.is_empty() { REBALANCING } else { DRAINING };
    let progress = mover.report(&planned, under_way.len(), &stranded, plan);
    plan.rebalancing = Some(Note::new(REBALANCING, progress));
    let has_work =
        !under_way.is_empty() || !metadata.resizes.is_empty() || planned.as_ref().is_ok_and(|moves| !moves.is_empty());
    let keeps_rate = has_work || THROTTLED_RATES.iter().all(|key| ledger.settings.contains(*key)) && planned.is_err();
    if !metadata.moves_known {
        return keeps_rate.then_some(rate);
    }

    let is_throttled = THROTTLED_RATES.iter().all(|key| metadata.defaults.get(*key) == Some(&rate.to_string()));
    let may_start = is_throttled && under_way.len() < BATCH / 2;
    let batch: Moves = planned.iter().filter(|_| may_start).flat_map(|moves| next_batch(moves, balances)).collect();
    let cancelled = mover.regretted(&under_way);
    let resized = resized(metadata);
    let throttles = throttles::edits(metadata, &copies(&under_way, &[&batch[..], &resized].concat()));
    let finished = planned.is_ok() && !has_work && throttles.is_empty();
    let why = match (batch.len(), cancelled.len()) {
        (0, 0) if !resized.is_empty() => format!("Throttling {}", first_few(resized.iter().map(|(it, _)| &it.name))),
        (0, 0) => "Lifting the throttles of partitions that have moved".to_owned(),
        (0, _) => format!("Cancelling the moves of {}", first_few(cancelled.iter().map(|it| &it.name))),
        _ => format!("Moving {}", first_few(batch.iter().map(|(partition, _)| &partition.name))),
    };
    let started = batch.into_iter().map(|(partition, replicas)| (partition.name.clone(), Some(replicas)));
    let moves: Vec<_> = started.chain(cancelled.iter().map(|partition| (partition.name.clone(), None))).collect();
    if !moves.is_empty() || !throttles.is_empty() {
        plan.ask(metadata.source, Request::Move { throttles, moves }, reason, why);
    }
    if finished && (spreads || balances) && mover.have_right_leaders(plan) {
        if balances { balancer.end_round(draft) } else { draft.next.uneven = false }
    }
    keeps_rate.then_some(rate)
}

/// With `leaders_first`, the moves at the front that copy nothing go by themselves, and many at once.
fn next_batch<'a>(moves: &Moves<'a>, leaders_first: bool) -> Moves<'a> {
    let reorders = moves.iter().take_while(|(it, new)| leaders_first && new.iter().all(|&id| it.is_on(id))).count();
    moves.iter().take(if reorders > 0 { reorders.min(ELECTIONS) } else { BATCH }).cloned().collect()
}

/// Brings the ledger up to the brokers that have joined and those that are to leave.
fn note(layout: &Layout, observed: &Observed, metadata: &Metadata, leaving: &BTreeSet<NodeId>, draft: &mut Draft) {
    let ledger = &layout.ledger;
    let next = &mut draft.next;
    let has_joined = |broker: &NodeId| metadata.unfenced.contains(broker) && observed.directory_id(*broker).is_some();
    next.brokers.extend(layout.brokers().filter(has_joined));
    next.draining.extend(leaving.difference(&ledger.retiring));
    next.draining.retain(|broker| layout.nodes.contains(broker));
    let grows = !ledger.brokers.is_empty() && !next.brokers.is_subset(&ledger.brokers);
    let changes = grows || !next.draining.is_subset(&ledger.draining);
    next.uneven |= changes && !metadata.partitions.is_empty() || !layout.spec.rebalance.is_enabled();
}

/// The moves that KafkaTopics start themselves, once they are throttled.
fn resized(metadata: &Metadata) -> Moves<'_> {
    let waiting = metadata.partitions.iter().filter(|partition| !partition.is_moving());
    waiting.filter_map(|partition| Some((partition, metadata.resizes.get(&partition.name)?.clone()))).collect()
}

fn copies<'a>(under_way: &[&'a Partition], batch: &Moves<'a>) -> Vec<Copying<'a>> {
    let without = |all: &[NodeId], some: &[NodeId]| all.iter().copied().filter(|id| !some.contains(id)).collect();
    let begun = under_way.iter().map(|it| Copying {
        name: &it.name,
        senders: without(&it.replicas, &it.adding),
        receivers: it.adding.clone(),
    });
    let new = batch.iter().map(|(it, replicas)| Copying {
        name: &it.name,
        senders: it.replicas.clone(),
        receivers: without(replicas, &it.replicas),
    });
    begun.chain(new).collect()
}

/// The partitions, each with its preferred leader, that are led by another although that one is in sync.
pub fn displaced_leaders(observed: &Observed) -> Vec<(NodeId, TopicPartition)> {
    let displaced = observed.partitions().filter(|it| !it.is_moving() && it.leader.is_some()).filter_map(|partition| {
        let preferred = *partition.replicas.first()?;
        let could_lead = partition.isr.contains(&preferred) && observed.is_ready(preferred);
        (could_lead && partition.leader != Some(preferred)).then(|| (preferred, partition.name.clone()))
    });
    displaced.take(ELECTIONS).collect()
}

struct Mover<'a> {
    layout: &'a Layout,
    observed: &'a Observed,
    metadata: &'a Metadata,
    leaving: BTreeSet<NodeId>,
}

impl<'a> Mover<'a> {
    /// Keeps new partitions off the leaving brokers, and opens those again that are to stay after all.
    fn cordon(&self, draft: &mut Draft, plan: &mut Plan) {
        let ledger = &self.layout.ledger;
        for &broker in ledger.draining.difference(&ledger.retiring) {
            let leaves = self.leaving.contains(&broker);
            let name = self.layout.names.pod(broker);
            match self.metadata.disks.get(&broker).map(Disk::is_cordoned) {
                Some(false) if !leaves => {
                    draft.next.draining.remove(&broker);
                    draft.next.uneven = true;
                }
                Some(false) if self.metadata.version >= CORDONS_SINCE => {
                    plan.ask(
                        broker,
                        Request::Cordon(vec!["*".to_owned()]),
                        DRAINING,
                        format!("Cordoning {name}, which is to leave"),
                    );
                }
                Some(true) if !leaves => {
                    plan.ask(
                        broker,
                        Request::Cordon(Vec::new()),
                        "Uncordoning",
                        format!("Uncordoning {name}, which stays"),
                    );
                }
                _ => {}
            }
        }
    }

    /// The moves under way that a later edit has made pointless, and whose old replicas can carry on alone.
    fn regretted(&self, under_way: &[&'a Partition]) -> Vec<&'a Partition> {
        let is_reprieved = |id: &NodeId| self.layout.ledger.draining.contains(id) && !self.leaving.contains(id);
        let is_pointless = |it: &Partition| {
            it.adding.iter().any(|id| self.leaving.contains(id))
                || it.adding.len() == it.removing.len() && it.removing.iter().all(is_reprieved)
        };
        let can_go_back = |it: &Partition| {
            let old = || it.replicas.iter().filter(|id| !it.adding.contains(id));
            let in_sync = old().filter(|id| it.isr.contains(id) && self.observed.is_ready(**id)).count();
            in_sync >= it.min_isr.min(old().count()).max(1)
        };
        under_way.iter().copied().filter(|it| is_pointless(it) && can_go_back(it)).collect()
    }

    fn size(&self, partition: &Partition) -> u64 {
        let sizes = partition.replicas.iter().filter_map(|id| self.metadata.disks.get(id)?.size(&partition.name));
        sizes.max().unwrap_or(0)
    }

    /// The brokers that are to stay, if now is the time for any move.
    fn takers(&self) -> Result<Vec<Candidate<'a>>, Halt> {
        let Self { layout, metadata, .. } = *self;
        let mut brokers = Vec::new();
        for &id in &layout.wanted_brokers {
            let name = layout.names.pod(id);
            let is_whole = self.observed.keeps_volume(id) && !self.observed.has_offline_directory(id);
            let serves = self.observed.is_ready(id) && is_whole && metadata.unfenced.contains(&id);
            match metadata.disks.get(&id).filter(|_| serves && !layout.ledger.draining.contains(&id)) {
                None => return Err(Halt::Wait(format!("waiting for {name}"))),
                Some(disk) if disk.is_cordoned() => {
                    let message =
                        format!("{name} is cordoned. Remove its cordoned.log.dirs, or retire it in spec.nodes");
                    return Err(Halt::NeedsPerson("BrokerCordoned", message));
                }
                Some(_) => {}
            }
            brokers.push(Candidate {
                id,
                rack: metadata.registered.get(&id).and_then(Option::as_deref),
                fenced: false,
            });
        }
        if !metadata.moves_known {
            return Err(Halt::Wait("waiting for the controller to list the moves".to_owned()));
        }
        Ok(brokers)
    }

    /// Holds the moves for traffic to the same conditions as the others.
    fn approve(&self, moves: Result<Moves<'a>, String>) -> Result<Moves<'a>, Halt> {
        self.takers()?;
        let moves = moves.map_err(Halt::Wait)?;
        self.check_room(&moves).map(|()| moves)
    }

    /// All moves that have yet to start, for the sake of leaving brokers or of counts and sizes.
    fn plan(&self, spreads: bool) -> Result<Moves<'a>, Halt> {
        let metadata = self.metadata;
        let brokers = self.takers()?;
        let target = |it: &Partition| it.replicas.iter().copied().filter(|id| !it.removing.contains(id)).collect();
        let targets: Vec<Vec<NodeId>> = metadata.partitions.iter().map(target).collect();
        let weighed = metadata.partitions.iter().zip(&targets).map(|(partition, replicas)| Weighed {
            topic: &partition.name.topic,
            replicas,
            bytes: self.size(partition),
            pinned: partition.is_moving() || partition.is_offline() || tiering_topic::is_misfit(partition, self.layout),
        });
        let place = if spreads { kraftd_placement::rebalance } else { kraftd_placement::drain };
        let moves = place(&brokers, &weighed.collect::<Vec<_>>());
        let moves: Moves = moves.into_iter().map(|(index, replicas)| (&metadata.partitions[index], replicas)).collect();
        self.check_room(&moves).map(|()| moves)
    }

    /// A full disk refuses writes to all its partitions, and a drain would fill every disk at once.
    fn check_room(&self, moves: &Moves) -> Result<(), Halt> {
        let mut growth = BTreeMap::<NodeId, i128>::new();
        for (partition, replicas) in moves {
            let size = i128::from(self.size(partition));
            replicas.iter().for_each(|&id| *growth.entry(id).or_default() += size);
            partition.replicas.iter().for_each(|&id| *growth.entry(id).or_default() -= size);
        }
        for partition in self.metadata.partitions.iter().filter(|partition| partition.is_moving()) {
            for &id in &partition.adding {
                let copied = self.metadata.disks.get(&id).and_then(|disk| disk.size(&partition.name));
                *growth.entry(id).or_default() += i128::from(self.size(partition).saturating_sub(copied.unwrap_or(0)));
            }
            partition
                .removing
                .iter()
                .for_each(|&id| *growth.entry(id).or_default() -= i128::from(self.size(partition)));
        }
        let free = |id: &NodeId| self.metadata.disks.get(id)?.free_bytes().map(i128::from);
        match growth.iter().find(|(id, growth)| free(id).is_some_and(|free| **growth > free)) {
            Some((&id, _)) if !moves.is_empty() => {
                let claim = self.layout.names.claim(id);
                let place = self.layout.place(id);
                Err(Halt::NeedsPerson(
                    "NoRoom",
                    format!("{claim} has no room for its share. Raise {place}storage.size"),
                ))
            }
            _ => Ok(()),
        }
    }

    /// Tells how a drain stands, and gives the progress of all moves.
    fn report(
        &self,
        planned: &Result<Moves, Halt>,
        under_way: usize,
        stranded: &[&Partition],
        plan: &mut Plan,
    ) -> String {
        let progress = match planned {
            Ok(moves) => {
                let copies = |(it, new): &(&Partition, Vec<_>)| new.iter().filter(|id| !it.is_on(**id)).count() as u64;
                let bytes =
                    moves.iter().fold(0, |sum: u64, it| sum.saturating_add(self.size(it.0).saturating_mul(copies(it))));
                format!(
                    "Partitions: {under_way} moving, {} to follow with {} MiB",
                    moves.len(),
                    bytes.div_ceil(1 << 20)
                )
            }
            Err(Halt::Wait(why) | Halt::NeedsPerson(_, why)) => format!("Partitions: {under_way} moving; {why}"),
        };
        if stranded.is_empty() {
            return progress;
        }
        let left = format!(
            "Still on the leaving {}: {}",
            numbered("broker", &self.leaving),
            first_few(stranded.iter().map(|partition| &partition.name))
        );
        match planned {
            Err(Halt::NeedsPerson(reason, why)) => plan.stall(reason, format!("{left}. {why}")),
            Ok(moves) if moves.is_empty() && under_way == 0 => {
                plan.wait(
                    DRAINING,
                    format!("{left}, which have no leader, or more replicas than there are to be brokers"),
                );
            }
            _ => plan.wait(DRAINING, format!("{left}. {progress}")),
        }
        progress
    }

    /// The replicas are where they should be. The spreading ends once the right ones lead.
    fn have_right_leaders(&self, plan: &mut Plan) -> bool {
        let displaced = displaced_leaders(self.observed);
        let Some(&(broker, _)) = displaced.first() else { return true };
        if !plan.steps.iter().any(|step| matches!(step.action, super::Action::Ask(Request::ElectPreferred(_)))) {
            let partitions: Vec<_> = displaced.into_iter().map(|(_, partition)| partition).collect();
            let why = format!("Giving {} to their new leaders", first_few(&partitions));
            plan.ask(broker, Request::ElectPreferred(partitions), REBALANCING, why);
        }
        false
    }
}
