//! What follows from any change to a partition: the end of a reassignment, the eligible replicas, and the leader.

use kraftd_config::topic;
use kraftd_metadata::{Image, Partition, Topic};
use kraftd_wire::{NodeId, Uuid};

use crate::draft::Draft;

/// Which leader a change aims for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Election {
    /// Keep the leader if it may stay, and never give up committed records by choice.
    Clean,
    /// As `Clean`, or as `Unclean` where the topic's `unclean.leader.election.enable` allows.
    AsConfigured,
    /// Take any live replica before none.
    Unclean,
    /// As `Clean`, but the first replica comes before the present leader.
    Preferred,
}

/// A broker that is being taken out of a partition, while the image may still show it as active.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Departure {
    pub broker: NodeId,
    /// Whether it is sure to have all that it acknowledged. After a crash it is not (KIP-966).
    pub log_intact: bool,
}

/// The rules for the partitions of one topic.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rules {
    election: Election,
    /// Whether the election is unclean by the topic's setting, and not by somebody's request.
    is_unclean_by_config: bool,
    min_isr: usize,
    elr: bool,
    departure: Option<Departure>,
}

impl Draft<'_> {
    pub(crate) fn rules(&self, topic: &Topic, election: Election) -> Rules {
        let config = self.topic_config(&topic.name);
        let is_unclean_by_config =
            election == Election::AsConfigured && config.get(topic::UNCLEAN_LEADER_ELECTION_ENABLE);
        let election = if is_unclean_by_config { Election::Unclean } else { election };
        let min_isr = config.get(topic::MIN_INSYNC_REPLICAS).try_into().unwrap_or(1);
        Rules { election, is_unclean_by_config, min_isr, elr: self.has_elr(), departure: None }
    }

    /// Applies `edit` to a partition, with all that follows from it. Whether anything changed.
    pub(crate) fn change_partition(
        &mut self,
        topic_id: Uuid,
        index: i32,
        mut rules: Rules,
        edit: impl FnOnce(&mut Partition),
    ) -> bool {
        let Some(topic) = self.image().topic_by_id(topic_id) else { return false };
        let Some(current) = topic.partition(index) else { return false };
        // Records are given up for a broker whose session has ended, and never on a presumption.
        let may_return = |id: &NodeId| self.soft.sessions.is_presumed_dead(*id);
        if rules.is_unclean_by_config && current.isr.iter().chain(&current.elr).any(may_return) {
            rules.election = Election::Clean;
        }
        let mut target = current.clone();
        edit(&mut target);
        rules.settle(self.image(), current, &mut target);
        let change = current.change_to(&target, topic_id, index);
        if let Some(leader) = target.leader.known().filter(|it| target.recovering && !current.isr.contains(it)) {
            let name = topic.name.clone();
            self.notice(
                move || tracing::warn!(topic = %name, index, %leader, "Elected a leader that may lack records"),
            );
        }
        change.map(|change| self.push(change)).is_some()
    }

    /// Takes a broker out of the ISR, and so out of leadership, in the partitions that `affected` picks.
    pub(crate) fn depart(&mut self, departure: Departure, affected: impl Fn(&Partition) -> bool) {
        let Departure { broker, log_intact } = departure;
        let holds =
            |partition: &Partition| partition.isr.contains(&broker) || !log_intact && partition.elr.contains(&broker);
        self.sweep(Election::AsConfigured, Some(departure), |partition| holds(partition) && affected(partition));
    }

    pub(crate) fn elect_for_offline_partitions(&mut self) {
        self.sweep(Election::AsConfigured, None, |partition| partition.leader == NodeId::NONE);
    }

    pub(crate) fn elect_preferred_leaders(&mut self) {
        self.sweep(Election::Preferred, None, |partition| partition.replicas.first() != Some(&partition.leader));
    }

    fn sweep(&mut self, election: Election, departure: Option<Departure>, picks: impl Fn(&Partition) -> bool) {
        for topic in self.image().clone().topics() {
            let mut rules = None;
            for (index, _) in topic.partitions().filter(|(_, partition)| picks(partition)) {
                let rules = *rules.get_or_insert_with(|| Rules { departure, ..self.rules(topic, election) });
                self.change_partition(topic.id, index, rules, |_| {});
            }
        }
    }
}

impl Rules {
    /// These rules, with a broker taken out of the ISR.
    pub fn without(self, departure: Departure) -> Self {
        Self { departure: Some(departure), ..self }
    }

    /// Completes `target`, which is `current` with the change that was asked for.
    fn settle(self, image: &Image, current: &Partition, target: &mut Partition) {
        target.isr.retain(|&id| !self.is_departing(id));
        finish_reassignment(target);
        self.track_eligible_replicas(current, target);
        self.elect(image, target);
        if target.leader != NodeId::NONE {
            target.last_known_elr.clear();
            if !self.elr || self.has_min_isr(target) {
                target.elr.clear();
            }
        } else if self.elr {
            if target.last_known_elr.is_empty() {
                target.last_known_elr.extend(current.leader.known());
            }
        } else if target.isr.is_empty() {
            // Without ELR, only the ISR remembers who has all the records.
            target.isr.extend(current.isr.iter().filter(|id| target.replicas.contains(id)));
        }
    }

    fn is_departing(self, id: NodeId) -> bool {
        self.departure.is_some_and(|departure| departure.broker == id)
    }

    fn has_min_isr(self, partition: &Partition) -> bool {
        partition.isr.len() >= self.min_isr.min(partition.replicas.len())
    }

    /// Below the minimum ISR the high watermark stands still, so whoever leaves then has every committed record.
    fn track_eligible_replicas(self, current: &Partition, target: &mut Partition) {
        if self.elr && !self.has_min_isr(target) {
            target.elr.extend(&current.isr);
            target.elr.sort();
            target.elr.dedup();
        } else if !self.elr && !current.isr.is_empty() {
            // Since the feature was turned off, the minimum may have changed and the high watermark moved.
            target.elr.clear();
        }
        let crashed = self.departure.filter(|departure| !departure.log_intact).map(|departure| departure.broker);
        target.elr.retain(|id| target.replicas.contains(id) && !target.isr.contains(id) && Some(*id) != crashed);
    }

    fn elect(self, image: &Image, target: &mut Partition) {
        let can_lead = |id: &NodeId| {
            let usable = |dir| image.broker(*id).is_some_and(|broker| broker.is_active() && broker.has_online_dir(dir));
            !self.is_departing(*id) && target.directory(*id).is_some_and(usable)
        };
        let complete = if target.isr.is_empty() { &target.elr } else { &target.isr };
        let preferred = target.replicas.first().filter(|_| self.election == Election::Preferred);
        let candidates = preferred.into_iter().chain([&target.leader]).chain(&target.replicas);
        let clean = candidates.copied().find(|id| complete.contains(id) && can_lead(id));
        // With nobody left who is sure to be complete, the last leader is the likeliest to be.
        let last_leader = target.last_known_elr.iter().filter(|_| complete.is_empty());
        let anybody = target.replicas.iter().filter(|_| self.election == Election::Unclean);
        let unclean = last_leader.chain(anybody).copied().find(can_lead);

        target.leader = clean.or(unclean).unwrap_or(NodeId::NONE);
        match (clean, unclean) {
            (Some(leader), _) if target.isr.is_empty() => {
                target.isr.push(leader);
                target.elr.retain(|&id| id != leader);
            }
            (None, Some(leader)) => {
                target.isr = vec![leader];
                target.elr.clear();
                target.recovering = true;
            }
            _ => {}
        }
    }
}

/// Drops the old replicas once the new ones are in sync. If there will be fewer, all that stay must be in sync.
fn finish_reassignment(partition: &mut Partition) {
    let Partition { replicas, isr, adding, removing, .. } = &*partition;
    let staying: Vec<_> = replicas.iter().copied().filter(|id| !removing.contains(id)).collect();
    let must_be_in_sync = if adding.len() < removing.len() { &staying } else { adding };
    if partition.is_reassigning() && !staying.is_empty() && must_be_in_sync.iter().all(|id| isr.contains(id)) {
        end_reassignment(partition, staying);
    }
}

/// Keeps only `staying` of the partition's replicas.
pub(crate) fn end_reassignment(partition: &mut Partition, staying: Vec<NodeId>) {
    partition.directories = staying.iter().filter_map(|&id| partition.directory(id)).collect();
    partition.isr.retain(|id| staying.contains(id));
    partition.replicas = staying;
    partition.adding.clear();
    partition.removing.clear();
}
