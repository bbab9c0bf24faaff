//! One step: some faults at once, their end, and the checks.

mod damage;
mod edits;
mod restore;
mod settle;
mod way_out;

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::judge::credentials::Given;
use super::judge::disruption::Stops;
use super::judge::records::Sacrifice;
use super::judge::{Violation, disruption};
use super::objects::Objects;
use super::outages::{Outages, Peer};
use super::schema::Schema;
use super::trial::{Specs, Trial};
use crate::attempt;
use crate::kubernetes::{OPERATOR_NAMESPACE, kubectl, output};

/// A kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Kind {
    /// First in a step, since it may need the operator to stop the cluster.
    Restore,
    Edit,
    Delete,
    HandEdit,
    KillOperator,
    CutOffOperator,
    Drain,
    CutOffMachine,
}

impl Kind {
    fn weight(self) -> usize {
        match self {
            Self::Edit => 20,
            Self::Delete | Self::HandEdit => 7,
            Self::Restore => 4,
            Self::KillOperator | Self::CutOffOperator | Self::Drain => 2,
            Self::CutOffMachine => 1,
        }
    }
}

/// What lasts from one seed to the next.
pub struct Tools {
    pub outages: Outages,
    pub schemas: BTreeMap<&'static str, Schema>,
}

pub struct Step<'a> {
    trial: &'a mut Trial,
    tools: &'a mut Tools,
    rng: Rng,
    /// What was done, for the step's line.
    story: &'a mut Vec<String>,
    before: Objects,
    specs_before: Specs,
    last_action: Instant,
    /// The edits that are in force, and still to be undone.
    edits: Vec<edits::Pending>,
    damage: Vec<damage::Damage>,
    /// The ways out that were followed.
    followed: BTreeSet<String>,
    asked: Asked,
}

/// What would be a violation if the step had not asked for it.
struct Asked {
    changes: BTreeSet<Given>,
    stops: Stops,
    sacrifice: Sacrifice,
}

impl<'a> Step<'a> {
    pub fn new(trial: &'a mut Trial, tools: &'a mut Tools, rng: Rng, story: &'a mut Vec<String>) -> Self {
        let sacrifice = Sacrifice { copies: trial.copies(), ..Sacrifice::default() };
        Self {
            before: trial.look(),
            specs_before: trial.specs.clone(),
            last_action: Instant::now(),
            edits: Vec::new(),
            damage: Vec::new(),
            followed: BTreeSet::new(),
            asked: Asked { changes: BTreeSet::new(), stops: Stops::Nodes(BTreeSet::new()), sacrifice },
            trial,
            tools,
            rng,
            story,
        }
    }

    /// With no `kinds`, it only waits for the cluster and checks it.
    pub fn take(mut self, kinds: &[Kind]) -> Result<(), Violation> {
        let faults = self.draw(kinds);
        self.back_up_now_and_then(&faults);
        for (index, &fault) in faults.iter().enumerate() {
            if index > 0 {
                self.pause(0..3);
            }
            self.cause(fault)?;
        }
        if !self.tools.outages.is_calm() {
            self.pause(2..14);
            self.await_agreement()?;
            self.tools.outages.heal();
            self.tell("heal");
        }
        if !self.edits.is_empty() && self.one_in(3) {
            self.pause(0..5);
            self.undo("undo halfway");
        }
        self.settle()?;
        if !self.edits.iter().all(|edit| edit.may_stay(&self.trial.specs)) {
            self.undo("undo");
            self.settle()?;
        }
        if faults.iter().any(|fault| [Kind::KillOperator, Kind::CutOffOperator, Kind::CutOffMachine].contains(fault)) {
            self.tools.outages.replace_worn_operators();
        }
        let history = self.trial.mirror.take_history();
        let moments = disruption::moments(&history, &self.trial.load.journal().placements, self.asked.sacrifice.copies);
        disruption::check(&moments, &self.asked.stops)
    }

    fn draw(&mut self, kinds: &[Kind]) -> Vec<Kind> {
        let urn: Vec<_> = kinds.iter().flat_map(|&kind| vec![kind; kind.weight()]).collect();
        let count = self.pick([1, 1, 1, 1, 1, 1, 2, 2, 2, 3]);
        let mut faults: Vec<_> = (0..count).filter_map(|_| self.rng.choice(&urn).copied()).collect();
        faults.sort_by_key(|&fault| fault != Kind::Restore);
        faults.dedup_by(|a, b| a == b && *a == Kind::Restore);
        faults
    }

    fn cause(&mut self, fault: Kind) -> Result<(), Violation> {
        let host = self.pick(self.tools.outages.hosts());
        match fault {
            Kind::Restore => self.restore()?,
            Kind::Edit => self.edit(),
            Kind::Delete => self.delete(),
            Kind::HandEdit if self.one_in(12) => {
                self.tell(format!("remove the zone of {host}"));
                self.tools.outages.remove_zone(host);
            }
            Kind::HandEdit => self.edit_by_hand(),
            // The lease cannot be read until then.
            Kind::KillOperator | Kind::CutOffOperator if self.tools.outages.silences_operator() => {}
            Kind::KillOperator => self.kill_operator(),
            Kind::CutOffOperator => {
                let from = self.pick([Peer::ApiServer, Peer::Nodes]);
                let standby_too = self.rng.bool();
                self.tools.outages.cut_off_operator(from, standby_too);
                self.tell(format!(
                    "cut {} off from {from:?}",
                    if standby_too { "both operators" } else { "the operator" }
                ));
            }
            Kind::Drain => {
                self.tell(format!("drain {host}"));
                self.tools.outages.drain(host);
            }
            Kind::CutOffMachine if self.tools.outages.cuts_off_operator() => {}
            Kind::CutOffMachine => {
                self.tell(format!("cut off {host}"));
                self.tools.outages.cut_off_machine(host);
            }
        }
        Ok(())
    }

    fn kill_operator(&mut self) {
        if self.one_in(3) {
            self.tools.outages.kill_operator();
            return self.tell("kill the operator");
        }
        let kind = self.pick(["pods", "pods", "leases"]);
        output(&mut kubectl(&format!("delete {kind} --all -n {OPERATOR_NAMESPACE} --wait=false")));
        self.tell(format!("delete the operator's {kind}"));
    }

    fn tell(&mut self, action: impl Into<String>) {
        self.story.push(action.into());
        self.last_action = self.last_action.max(Instant::now());
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    #[track_caller]
    fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> T {
        self.rng.choice(Vec::from_iter(choices)).expect("there is something to choose from")
    }

    fn pause(&mut self, seconds: std::ops::Range<u64>) {
        thread::sleep(Duration::from_millis(self.rng.u64(seconds.start * 1000..seconds.end * 1000)));
    }

    /// Runs kubectl in the cluster's namespace. An error is what the API server said.
    fn try_kubectl(&self, line: &str, input: &str) -> Result<(), String> {
        let outcome = attempt(&mut self.trial.cluster.command(line), input);
        if outcome.status.success() { Ok(()) } else { Err(outcome.stderr) }
    }

    fn try_patch(&self, object: &str, operation: &serde_json::Value) -> Result<(), String> {
        self.try_kubectl(&format!("patch {object} --type json --patch-file /dev/stdin"), &format!("[{operation}]"))
    }

    fn ask_to_stop(&mut self, node: i64) {
        if let Stops::Nodes(nodes) = &mut self.asked.stops {
            nodes.insert(node);
        }
    }

    /// Gives up the partitions that a broker has held in this step, or without one all of them.
    fn give_up(&mut self, broker: Option<i64>) {
        let journal = self.trial.load.journal();
        let partitions = journal.placements.iter().flat_map(|(_, placement)| &placement.partitions);
        let held = partitions.filter(|(_, it)| broker.is_none_or(|broker| it.replicas.contains(&broker)));
        self.asked.sacrifice.partitions.extend(held.map(|(index, _)| index));
    }
}
