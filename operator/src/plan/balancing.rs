//! Balances by traffic, in rounds. A round is one measurement, and the one plan that follows from it.
//!
//! The measurement is held until the round ends, so no partition moves twice in it, whatever the traffic then does.

use std::collections::BTreeMap;

use kraftd_placement::{Balance, Candidate, Loaded, Obstacle, Taker};
use kraftd_wire::NodeId;

use super::draft::Draft;
use super::{Plan, ROLLING, safety};
use crate::model::layout::Layout;
use crate::note::Note;
use crate::observe::traffic::{Measurement, Metering};
use crate::observe::{Metadata, Observed, Partition};
use crate::volume::{Balancing, Outcome, Round};

pub const TRAFFIC_UNEVEN: &str = "TrafficUneven";

pub struct Balancer<'a> {
    layout: &'a Layout,
    metadata: &'a Metadata,
    /// Brokers are being drained or filled. That goes first, and outdates any measurement.
    is_scaling: bool,
    /// Why the cluster is in no state for moves that can wait.
    health: Result<(), String>,
}

impl<'a> Balancer<'a> {
    pub fn new(layout: &'a Layout, observed: &Observed, metadata: &'a Metadata, scales: bool, plan: &Plan) -> Self {
        let is_outdated = metadata.traffic.as_ref().is_some_and(|traffic| {
            !traffic.measurement.brokers.iter().map(|broker| &broker.id).eq(&layout.wanted_brokers)
        });
        let is_scaling = scales || is_outdated;
        Self { layout, metadata, is_scaling, health: check_health(layout, observed, metadata, plan) }
    }

    /// Begins and cancels rounds, and says what is to be measured. True if a round is to go on now.
    pub fn steer(&self, draft: &mut Draft, plan: &mut Plan) -> bool {
        let next = &mut draft.next.balancing;
        self.follow_spec(next);
        if self.is_scaling {
            next.outcome = None;
        } else if self.layout.spec.rebalance.continuous && next.round.is_none() {
            self.watch(next);
        }
        plan.metering = self.metering();
        next.round.is_some() && !self.is_scaling
    }

    fn follow_spec(&self, next: &mut Balancing) {
        let rebalance = &self.layout.spec.rebalance;
        if next.is_asked(rebalance) {
            next.requested_at.clone_from(&rebalance.requested_at);
            // A request that a cluster is founded or restored with was meant for another.
            if !self.layout.ledger.brokers.is_empty() && !self.metadata.partitions.is_empty() {
                self.begin(true, next);
            }
        }
        let has_request = rebalance.requested_at.is_some();
        next.round.take_if(|round| if round.is_requested { !has_request } else { !rebalance.continuous });
        next.outcome.take_if(|_| !has_request && !rebalance.continuous);
    }

    fn begin(&self, is_requested: bool, next: &mut Balancing) {
        next.round = Some(Round { serial: self.layout.ledger.serial + 1, is_requested });
        next.outcome = None;
    }

    /// Begins a round if a broker stays well above the mean, and moves would clearly help it.
    fn watch(&self, next: &mut Balancing) {
        let Some(measurement) = self.measurement(None).filter(|_| self.health.is_ok()) else { return };
        if measurement.is_calm {
            next.outcome.take_if(|outcome| !outcome.is_even);
        }
        if measurement.strained.is_empty() {
            return;
        }
        let balance = balance(measurement, false);
        if measurement.strained.iter().any(|broker| balance.relieved.contains(broker)) {
            self.begin(false, next);
        } else if balance.obstacle.is_some() && next.outcome.as_ref().is_none_or(|outcome| outcome.is_even) {
            next.outcome = Some(self.outcome(measurement, balance));
        }
    }

    fn metering(&self) -> Metering {
        let is_steady = self.health.is_ok() && !self.metadata.partitions.iter().any(Partition::is_moving);
        match self.layout.ledger.balancing.round {
            _ if self.is_scaling => Metering::Off,
            None if !self.layout.spec.rebalance.continuous => Metering::Off,
            _ if !is_steady => Metering::Suspended,
            Some(round) => Metering::Round(round),
            None => Metering::Watch,
        }
    }

    fn measurement(&self, round: Option<Round>) -> Option<&'a Measurement> {
        self.metadata.traffic.as_ref().filter(|traffic| traffic.round == round).map(|traffic| &*traffic.measurement)
    }

    fn planned(&self, draft: &Draft) -> Option<(&'a Measurement, &'a Balance)> {
        let round = draft.next.balancing.round?;
        let measurement = self.measurement(Some(round))?;
        Some((measurement, balance(measurement, round.is_requested)))
    }

    /// The round's moves that have yet to start, those that copy nothing first. Or what they wait for.
    pub fn moves(&self, draft: &Draft) -> Result<Vec<(&'a Partition, Vec<NodeId>)>, String> {
        self.health.clone().map_err(|why| format!("balancing by traffic waits, since {why}"))?;
        let (measurement, balance) = self.planned(draft).ok_or("measuring the traffic, which takes a minute")?;
        let present = BTreeMap::from_iter(self.metadata.partitions.iter().map(|it| (&it.name, it)));
        let pending = balance.moves.iter().filter_map(|(index, replicas)| {
            let measured = &measurement.partitions[*index];
            let partition = *present.get(&measured.name)?;
            // Otherwise it has been moved: by this round, by a KafkaTopic, or by a person.
            let is_untouched = partition.replicas == measured.replicas && !partition.is_moving();
            (is_untouched && !self.metadata.resizes.contains_key(&partition.name))
                .then(|| (partition, replicas.clone()))
        });
        let (reorders, copies): (Vec<_>, Vec<_>) =
            pending.partition(|(partition, replicas)| replicas.iter().all(|&id| partition.is_on(id)));
        Ok([reorders, copies].concat())
    }

    /// All its moves are done, and the right brokers lead.
    pub fn end_round(&self, draft: &mut Draft) {
        let outcome = self.planned(draft).map(|(measurement, balance)| self.outcome(measurement, balance));
        draft.next.balancing.outcome = outcome;
        draft.next.balancing.round = None;
    }

    fn outcome(&self, measurement: &Measurement, balance: &Balance) -> Outcome {
        let counted = if measurement.counts_reads { "the bytes written and read" } else { "the bytes written" };
        let Some((&busiest, &most)) = balance.traffic.iter().max_by_key(|(_, traffic)| **traffic) else {
            let message = format!("By {counted} there was next to no traffic, so partitions went by count and size");
            return Outcome { is_even: true, message };
        };
        let total: f64 = balance.traffic.values().map(|&traffic| traffic as f64).sum();
        let mean = total / balance.traffic.len() as f64;
        let percent = |traffic: u64| (100.0 * (traffic as f64 / mean - 1.0).abs()).ceil() as u64;
        let message = match balance.obstacle {
            None => {
                let worst = balance.traffic.values().copied().map(percent).max().unwrap_or(0);
                format!("The last balancing left every broker within {worst}% of the mean of {counted}")
            }
            Some(Obstacle::Oversized(index)) => {
                let partition = &measurement.partitions[index];
                format!(
                    "When last balanced, {} alone had {:.0}% of {counted}, which is more than one broker's share. A \
                     partition cannot be split: spread its records over more partitions",
                    partition.name,
                    100.0 * partition.flow.total() as f64 / total
                )
            }
            Some(Obstacle::TooCoarse) => format!(
                "When last balanced, {} stayed {}% above the mean of {counted}, and the least busy broker {}% below \
                 it. The busy partitions are too few to share out, or the volumes lack room. Add partitions, or room",
                self.layout.names.pod(busiest),
                percent(most),
                balance.traffic.values().copied().min().map_or(0, percent)
            ),
        };
        Outcome { is_even: balance.obstacle.is_none(), message }
    }
}

/// What the last round came to, for status.
pub fn verdict(layout: &Layout) -> Option<Note> {
    let outcome = layout.ledger.balancing.outcome.as_ref()?;
    Some(Note::new(if outcome.is_even { "Idle" } else { TRAFFIC_UNEVEN }, &outcome.message))
}

fn check_health(layout: &Layout, observed: &Observed, metadata: &Metadata, plan: &Plan) -> Result<(), String> {
    layout.nodes.iter().try_for_each(|&node| safety::in_sync(node, observed)).map_err(|why| why.to_string())?;
    if let Some(partition) = metadata.partitions.iter().find(|partition| partition.is_offline()) {
        return Err(format!("{} has no leader", partition.name));
    }
    if let Some(broker) = metadata.full().next() {
        return Err(format!("the disk of broker {broker} is full"));
    }
    let rolls = plan.steps.iter().any(|step| step.why.reason == ROLLING);
    if rolls { Err("pods are being restarted".to_owned()) } else { Ok(()) }
}

/// A measurement serves rounds of one kind only, so its plan can be kept with it.
fn balance(measurement: &Measurement, is_requested: bool) -> &Balance {
    measurement.balance.get_or_init(|| {
        let takers = Vec::from_iter(measurement.brokers.iter().map(|it| Taker {
            broker: Candidate { id: it.id, rack: it.rack.as_deref(), fenced: false },
            // The busy partitions are those that grow.
            room: it.free_bytes.map_or(u64::MAX, |free| free / 2),
        }));
        let partitions = Vec::from_iter(measurement.partitions.iter().map(|it| Loaded {
            topic: &it.name.topic,
            replicas: &it.replicas,
            bytes: it.bytes,
            flow: it.flow,
        }));
        let mut balance = kraftd_placement::balance(&takers, &partitions);
        if is_requested {
            let brokers = Vec::from_iter(takers.iter().map(|taker| taker.broker));
            balance.moves.extend(kraftd_placement::spread_quiet(&brokers, &partitions));
        }
        balance
    })
}
