//! Compares the nodes' metadata logs while the quorum has no leader, before any voter may start.
//!
//! Voters on restored volumes would elect one of themselves, and the brokers would be told to give up all that is newer.
//! So a pod that is made while there is no leader first reports its log, and waits.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_api::Engine;
use kraftd_wire::NodeId;

use super::safety::{lost_voters, majority};
use crate::model::layout::Layout;
use crate::names::{annotation, first_few};
use crate::note::Note;
use crate::observe::{Observed, Partition, Phase, Pod};

pub const COMPARING: &str = "ComparingLogs";

/// Of a log with no note of what is committed, so many records at its end may not be.
const UNCOMMITTED: i64 = 20;

/// What is known of one node's metadata log.
#[derive(Clone, Copy, Debug)]
struct Log {
    /// Absent for a running node, whose log may reach further than `end`.
    epoch: Option<i32>,
    end: i64,
    committed: i64,
    diverged: bool,
}

/// The metadata logs of the nodes that have their volumes.
pub struct Survey<'a> {
    layout: &'a Layout,
    observed: &'a Observed,
    logs: BTreeMap<NodeId, Log>,
    /// Those whose pods are still to report.
    pub expected: BTreeSet<NodeId>,
}

fn log_of(node: NodeId, pod: &Pod, observed: &Observed) -> Option<Log> {
    let applied_to = observed.soundings.get(&node).map(|sounding| sounding.applied_to.0);
    match (pod.reach, applied_to) {
        (Some(reach), _) if reach.diverged || applied_to.is_none_or(|applied_to| applied_to <= reach.end) => {
            let noted = reach.committed.filter(|_| pod.engine == Engine::Kraftd);
            let committed = noted.unwrap_or(reach.end - UNCOMMITTED).max(applied_to.unwrap_or(0));
            Some(Log { epoch: Some(reach.epoch), end: reach.end, committed, diverged: reach.diverged })
        }
        (_, Some(end)) => Some(Log { epoch: None, end, committed: end, diverged: false }),
        (_, None) => None,
    }
}

/// The report of a log counts from when the pod's last container runs.
fn has_reported(pod: &Pod) -> bool {
    pod.finding.is_some() && pod.phase == Phase::Running
}

fn is_about_to_report(pod: &Pod) -> bool {
    match pod.phase {
        Phase::Starting | Phase::Running => !pod.is_released() && !has_reported(pod) && !pod.is_late,
        Phase::Terminating { overdue } => !overdue,
        Phase::Ended => true,
        Phase::Unscheduled(_) | Phase::Failing(_) | Phase::Ready => false,
    }
}

impl<'a> Survey<'a> {
    pub fn take(layout: &'a Layout, observed: &'a Observed) -> Self {
        let mut survey = Self { layout, observed, logs: BTreeMap::new(), expected: BTreeSet::new() };
        for &node in layout.nodes.difference(&layout.ledger.retiring) {
            let Some(volume) = observed.volumes.get(&node).filter(|volume| !volume.terminating) else { continue };
            let pod = observed.pods.get(&node);
            let is_own = volume.is_formed() && !layout.is_stranger(volume);
            match pod.and_then(|pod| log_of(node, pod, observed)) {
                Some(log) if is_own => drop(survey.logs.insert(node, log)),
                // A restored claim gets its record once its pod has reported.
                Some(_) if volume.record.is_none() => drop(survey.expected.insert(node)),
                None if (is_own || volume.record.is_none()) && pod.is_none_or(is_about_to_report) => {
                    survey.expected.insert(node);
                }
                _ => {}
            }
        }
        survey
    }

    pub fn knows(&self, node: NodeId) -> bool {
        self.logs.contains_key(&node)
    }

    /// The nodes that have met a quorum with less than they have, and do not start.
    fn diverged(&self) -> impl Iterator<Item = NodeId> {
        self.logs.iter().filter(|(_, log)| log.diverged).map(|(&node, _)| node)
    }

    pub fn has_diverged(&self, node: NodeId) -> bool {
        self.logs.get(&node).is_some_and(|log| log.diverged)
    }

    fn committed(&self, diverged: bool) -> Option<i64> {
        self.logs.values().filter(|log| log.diverged == diverged).map(|log| log.committed).max()
    }

    /// Whether a quorum founded from this node's log would keep all that any node saw committed.
    pub fn is_complete(&self, node: NodeId) -> bool {
        let diverged = self.diverged().next().is_some();
        let reaches = |log: &Log| log.diverged == diverged && Some(log.end) >= self.committed(diverged);
        self.logs.get(&node).is_some_and(reaches)
    }

    /// Of logs that are as complete, a voter's, since a broker would have to take the controller role for a while.
    pub fn most_complete(&self) -> Option<NodeId> {
        let complete = self.logs.iter().filter(|(node, _)| self.is_complete(**node));
        // Without every epoch, a log that merely reaches as far may end in records that were never committed.
        let are_comparable = self.logs.values().all(|log| log.epoch.is_some());
        let is_proven = |log: &Log| are_comparable || Some(log.committed) == self.committed(log.diverged);
        let rank =
            |(node, log): &(&NodeId, &Log)| (is_proven(log), log.epoch, log.end, self.layout.ledger.has_voter(**node));
        complete.max_by_key(rank).map(|(&node, _)| node)
    }

    /// The voters that lack committed metadata, those that have been let in first.
    fn behind(&self) -> Vec<NodeId> {
        let lacks = |log: &Log| log.epoch.is_some() && !log.diverged && Some(log.end) < self.committed(false);
        let mut behind: Vec<_> = self.voters().filter(|voter| self.logs.get(voter).is_some_and(lacks)).collect();
        behind.sort_by_key(|voter| !self.observed.pods[voter].is_released());
        behind
    }

    fn voters(&self) -> impl Iterator<Item = NodeId> {
        let lost = lost_voters(self.layout, self.observed);
        self.layout.ledger.voters.iter().map(|seat| NodeId(seat.node_id)).filter(move |voter| !lost.contains(voter))
    }

    fn majority(&self) -> usize {
        majority(self.layout.ledger.voters.len())
    }

    /// The voters that could elect a leader which lacks committed metadata, if none is there that they would prefer.
    fn outdated_majority(&self) -> Option<Vec<NodeId>> {
        let behind = self.behind();
        let has_more = |voter: &NodeId| !behind.contains(voter) && self.knows(*voter) && !self.has_diverged(*voter);
        let is_outdated = behind.len() >= self.majority() && !self.voters().any(|voter| has_more(&voter));
        (is_outdated && self.observed.quorum.is_err()).then_some(behind)
    }

    /// Whether some node has committed metadata that the quorum lacks, or would lack.
    pub fn finds_older_voters(&self) -> bool {
        self.layout.ledger.recovery.is_none()
            && (self.diverged().next().is_some() || self.outdated_majority().is_some())
    }

    /// Whether a pod that has reported may run its node. `Err(None)` if a stall tells why not.
    pub fn may_release(&self, node: NodeId, pod: &Pod) -> Result<(), Option<Note>> {
        if self.layout.ledger.recovery.is_some() {
            return Ok(());
        }
        if self.has_diverged(node) {
            return Err(None);
        }
        if self.outdated_majority().is_some() {
            return Err(Some(Note::new(COMPARING, "The voters that have reported lack committed metadata")));
        }
        if self.observed.quorum.is_ok() || !self.knows(node) {
            return Ok(());
        }
        let name = self.layout.names.pod(node);
        if !self.expected.is_empty() && pod.is_new {
            let pods = first_few(self.expected.iter().map(|&other| self.layout.names.pod(other)));
            return Err(Some(Note::new(COMPARING, format!("{name} starts once {pods} have shown their metadata"))));
        }
        // Fewer than a majority can elect only a voter that has more.
        match self.behind().iter().position(|&voter| voter == node) {
            Some(place) if place + 1 >= self.majority() => {
                let message = format!("{name} lacks committed metadata, and starts once the quorum has a leader");
                Err(Some(Note::new(COMPARING, message)))
            }
            _ => Ok(()),
        }
    }

    /// The sentence that says how to found the quorum anew.
    pub fn way_out(&self) -> String {
        let names = &self.layout.names;
        let Some(node) = self.most_complete().filter(|_| self.expected.is_empty()) else {
            return format!(
                "Or annotate the claim with the most complete metadata {}=true; this message names it once the pods \
                 have reported",
                annotation::RECOVER_QUORUM
            );
        };
        let is_silent = |other: &&NodeId| self.observed.directory_id(**other).is_some() && !self.knows(**other);
        let silent = match first_few(self.layout.nodes.iter().filter(is_silent).map(|&other| names.pod(other))) {
            silent if silent.is_empty() => silent,
            silent => format!(" (nothing is known of {silent})"),
        };
        format!(
            "Or found the quorum anew from the most complete log{silent}: `kubectl -n {} annotate pvc {} {}=true`",
            names.namespace,
            names.claim(node),
            annotation::RECOVER_QUORUM
        )
    }

    /// What a person must decide, if the voters are older than another node.
    pub fn stall(&self) -> Option<Note> {
        let names = &self.layout.names;
        let claims = |nodes: &mut dyn Iterator<Item = NodeId>| first_few(nodes.map(|node| names.claim(node)));
        let following = self.layout.brokers().filter(|&broker| self.observed.is_ready(broker)).count();
        let does_without = self.observed.metadata.is_ok()
            && following > self.diverged().count()
            && !self.observed.partitions().any(Partition::is_offline);
        let message = match (self.diverged().next(), self.outdated_majority()) {
            _ if !self.finds_older_voters() => return None,
            (Some(node), _) if does_without => {
                format!(
                    "The metadata on {} is not the quorum's, which most brokers follow. Nothing was cut. To rebuild the \
                 node from the others: `kubectl -n {} annotate pod {} {}=true`. If it is the quorum that was put back \
                 from an older copy, annotate that claim {}=true instead",
                    claims(&mut self.diverged()),
                    names.namespace,
                    names.pod(node),
                    annotation::REPLACE_DISK,
                    annotation::RECOVER_QUORUM
                )
            }
            (Some(_), _) => format!(
                "The quorum lacks metadata that is committed on {}, so its volumes must be older. Nothing was cut. To \
                 give that metadata up, annotate a voter's claim {}=true and {}=true. {}",
                claims(&mut self.diverged()),
                annotation::RECOVER_QUORUM,
                annotation::ACCEPT_DATA_LOSS,
                self.way_out()
            ),
            (None, _) if self.voters().any(|voter| self.expected.contains(&voter)) => return None,
            (None, behind) => format!(
                "The volumes {} lack metadata that other nodes saw committed, and were not started. Put newer ones back \
                 and delete their pods. {}",
                claims(&mut behind.into_iter().flatten()),
                self.way_out()
            ),
        };
        Some(Note::new("MetadataOlder", message))
    }
}
