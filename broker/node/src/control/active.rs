//! The active controller's seat. This node takes it while it leads the quorum and has applied the whole log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_config::broker::METADATA_MAX_IDLE_INTERVAL_MS;
use kraftd_controller::{Batch, Controller, Quorum, Settings};
use kraftd_metadata::Loader;
use kraftd_protocol::{MetadataRecord, NoOpRecord};
use kraftd_raft::{Raft, RaftError};
use kraftd_wire::{ApiError, ErrorCode, Instant, LeaderEpoch, NodeId, Now, Offset, millis};
use tracing::info;

use super::event::{Decision, Respond};
use super::halt::Halt;
use super::ports::Ports;
use crate::shared::{Fatal, Shared};

pub(super) struct Seat {
    shared: Arc<Shared>,
    bootstrap_records: Vec<Bytes>,
    active: Option<Active>,
    /// Requests wait here for their turn, and for a new leader to activate.
    queued: Vec<Decision>,
    retired: bool,
}

/// One epoch's controller. Nothing of it outlives the epoch, since what it had not committed may be lost.
struct Active {
    epoch: LeaderEpoch,
    controller: Controller,
    /// Each response with the end of the log at its decision, in order.
    uncommitted: VecDeque<(Offset, Respond)>,
    /// `metadata.max.idle.interval.ms`; zero for never.
    idle_interval: Duration,
    last_append: Instant,
}

impl Seat {
    pub fn new(shared: &Arc<Shared>, bootstrap_records: Vec<Bytes>) -> Self {
        Self { shared: shared.clone(), bootstrap_records, active: None, queued: Vec::new(), retired: false }
    }

    pub fn queue(&mut self, decision: Decision) {
        self.queued.push(decision);
    }

    /// Decides nothing from now on.
    pub fn retire(&mut self) {
        self.retired = true;
    }

    /// Leaves the seat with the replica that held it.
    pub fn vacate(&mut self) {
        self.active = None;
        self.queued.clear();
    }

    /// Whether no response waits for a commit.
    pub fn is_settled(&self) -> bool {
        self.active.as_ref().is_none_or(|active| active.uncommitted.is_empty())
    }

    pub fn can_activate(&self, raft: &Raft, applied: Offset) -> bool {
        self.active.is_none() && !self.retired && raft.leading().is_some() && applied == raft.end_offset()
    }

    /// Runs the controller on all that waits for it. `replayed` is the committed metadata, and where it ends.
    pub fn decide(
        &mut self,
        raft: &mut Raft,
        replayed: (&Loader, Offset),
        ports: &mut Ports,
        now: Now,
    ) -> Result<(), Halt> {
        self.leave_if_deposed(raft);
        if self.can_activate(raft, replayed.1) {
            self.activate(raft, replayed.0, now)?;
        }
        let Some(active) = self.active.as_mut().filter(|_| !self.retired) else { return Ok(()) };
        for (broker, epoch, absence) in ports.take_absences(active.epoch) {
            let batches = active.controller.handle_absence(broker, epoch, absence);
            active.append(raft, batches, now)?;
        }
        for decision in self.queued.drain(..) {
            let mut led = Led { raft, now, failure: None };
            let (batches, respond) = decision(&mut active.controller, &mut led, now);
            led.failure.map_or(Ok(()), Err)?;
            active.append(raft, batches, now)?;
            // Even without records, since a response can show what earlier ones changed.
            active.uncommitted.push_back((raft.end_offset(), respond));
        }
        // After the requests, so that heartbeats that waited out a slow fsync still count.
        Ok(active.handle_timeout(raft, now)?)
    }

    fn activate(&mut self, raft: &mut Raft, loader: &Loader, now: Now) -> Result<(), Halt> {
        let shared = &self.shared;
        let config = shared.config.settings.clone();
        let idle_interval = millis(config.get(METADATA_MAX_IDLE_INTERVAL_MS));
        let settings = Settings { cluster_id: shared.cluster_id.clone(), node_id: shared.id, config };
        let activated =
            Controller::activate(settings, loader, &self.bootstrap_records, shared.host.seed(), now.instant);
        let (controller, batches) = activated.map_err(|error| Fatal(error.to_string()))?;
        let epoch = raft.epoch();
        info!("This node is the active controller in epoch {epoch}");
        let active =
            Active { epoch, controller, uncommitted: VecDeque::new(), idle_interval, last_append: now.instant };
        Ok(self.active.insert(active).append(raft, batches, now)?)
    }

    fn leave_if_deposed(&mut self, raft: &Raft) {
        if let Some(active) = self.active.take_if(|active| raft.leading() != Some(active.epoch)) {
            info!("This node is no longer the active controller of epoch {}", active.epoch);
        }
        if self.retired || raft.leading().is_none() {
            self.queued.clear();
        }
    }

    /// Sends the responses whose records are below `applied`.
    pub fn answer_committed(&mut self, raft: &Raft, applied: Offset) {
        // Under a later leader, other records can be committed at the same offsets.
        if let Some(active) = self.active.as_mut().filter(|active| active.epoch == raft.epoch()) {
            while let Some((_, respond)) = active.uncommitted.pop_front_if(|(end, _)| *end <= applied) {
                respond();
            }
        }
        self.leave_if_deposed(raft);
    }

    pub fn next_deadline(&self) -> Instant {
        let active = self.active.as_ref().filter(|_| !self.retired);
        active.map_or(Instant::NEVER, |active| active.controller.next_deadline().min(active.next_no_op()))
    }
}

impl Active {
    fn append(&mut self, raft: &mut Raft, batches: Vec<Batch>, now: Now) -> Result<(), RaftError> {
        for batch in batches {
            raft.append(self.epoch, &batch, now)?.expect("the seat is left in the turn in which the lead is lost");
            self.last_append = now.instant;
        }
        Ok(())
    }

    /// A log that keeps growing lets everyone tell a quiet quorum from a stuck one (KIP-835).
    fn next_no_op(&self) -> Instant {
        if self.idle_interval.is_zero() { Instant::NEVER } else { self.last_append + self.idle_interval }
    }

    fn handle_timeout(&mut self, raft: &mut Raft, now: Now) -> Result<(), RaftError> {
        if self.controller.next_deadline() <= now.instant {
            let batches = self.controller.handle_timeout(now);
            self.append(raft, batches, now)?;
        }
        if self.next_no_op() <= now.instant {
            self.append(raft, vec![vec![MetadataRecord::from(NoOpRecord::default()).encode(0)]], now)?;
        }
        Ok(())
    }
}

/// The quorum, as the controller sees it during one decision.
struct Led<'a> {
    raft: &'a mut Raft,
    now: Now,
    failure: Option<RaftError>,
}

impl Quorum for Led<'_> {
    fn log_end_offset(&self) -> Offset {
        self.raft.end_offset()
    }

    fn kraft_version(&self) -> i16 {
        self.raft.kraft_version()
    }

    fn voters(&self) -> Vec<NodeId> {
        self.raft.voters().ids().collect()
    }

    fn upgrade_kraft_version(&mut self, level: i16, validate_only: bool) -> Result<(), ApiError> {
        self.raft.upgrade_kraft_version(level, validate_only, self.now).unwrap_or_else(|failure| {
            Err(ErrorCode::KAFKA_STORAGE_ERROR.with(self.failure.insert(failure).to_string()))
        })
    }
}
