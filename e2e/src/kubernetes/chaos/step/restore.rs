//! Older copies of some of the volumes and Secrets.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{Kind, Step};
use crate::kubernetes::chaos::judge::Violation;
use crate::kubernetes::chaos::judge::credentials::Given;
use crate::kubernetes::chaos::objects::{CLUSTER, is_broker};
use crate::kubernetes::{Backup, PutBack};

/// Kubernetes takes a moment to report a killed process.
const REPORT_TIME: Duration = Duration::from_secs(3);

impl Step<'_> {
    /// A backup is some steps old when it is put back, or else some seconds.
    pub(super) fn back_up_now_and_then(&mut self, faults: &[Kind]) {
        let is_needed = self.trial.backup.is_none() && faults.contains(&Kind::Restore);
        if is_needed || !faults.is_empty() && self.one_in(6) {
            self.trial.backup = Some((Instant::now(), Backup::take(&self.trial.cluster)));
            self.tell("back up");
            if faults.contains(&Kind::Restore) {
                self.pause(1..3);
            }
        }
    }

    pub(super) fn restore(&mut self) -> Result<(), Violation> {
        let (taken, backup) = self.trial.backup.take().expect("a step that restores has backed up");
        let present = backup.nodes().into_iter().filter(|node| self.before.pods().any(|(other, _)| other == *node));
        let present: Vec<_> = present.collect();
        let nodes = if self.one_in(6) { Vec::new() } else { self.subset(present) };
        let secrets = if nodes.is_empty() || self.rng.bool() { self.subset(backup.secrets()) } else { Vec::new() };
        let how = self.pick([PutBack::Files, PutBack::Files, PutBack::Claim, PutBack::BareClaim]);
        let stops = !nodes.is_empty() && (how != PutBack::Files || self.one_in(4));

        self.asked.sacrifice.backup = Some(taken);
        self.asked.sacrifice.older.extend(nodes.iter().filter(|&&node| is_broker(node)));
        for secret in secrets
            .iter()
            .filter(|secret| backup.secret(secret)["data"] != self.before.get(&format!("secrets/{secret}"))["data"])
        {
            self.asked.changes.extend(match secret.trim_end_matches("-copy").trim_end_matches("-credential") {
                "writer" => &[Given::Password][..],
                "visitor" => &[Given::Certificate],
                "demo-client-ca" => &[Given::Authority, Given::Certificate],
                _ => &[],
            });
        }

        let running = self.trial.specs[CLUSTER].clone();
        if stops {
            let mut stopped = running.clone();
            stopped["stopped"] = json!(true);
            assert!(self.set_spec(CLUSTER, stopped), "the cluster cannot be stopped");
            self.tell("stop");
            self.settle()?;
        }
        let restore = backup.to(&self.trial.cluster).secrets(&secrets);
        if !nodes.is_empty() {
            restore.volumes(&nodes, how);
        }
        self.tell(format!(
            "put back, from {:.0?} ago, the {how:?} of {nodes:?} and the Secrets {secrets:?}",
            taken.elapsed()
        ));
        if stops {
            assert!(self.set_spec(CLUSTER, running), "the cluster cannot be started");
            self.tell("start");
        } else if !nodes.is_empty() {
            self.last_action += REPORT_TIME;
        }
        // Once records are lost, the copy is of another history than the cluster's.
        if self.asked.sacrifice.older.len() < self.asked.sacrifice.copies {
            self.trial.backup = Some((taken, backup));
        }
        Ok(())
    }

    /// Never empty, and with each size as likely as another.
    fn subset<T: Ord>(&mut self, mut all: Vec<T>) -> Vec<T> {
        self.rng.shuffle(&mut all);
        all.truncate(self.rng.usize(1..=all.len().max(1)));
        all.sort();
        all
    }
}
