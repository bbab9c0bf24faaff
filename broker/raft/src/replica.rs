//! One replica of the metadata log, as its driver sees it.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use kraftd_log::Storage;
use kraftd_wire::batch::BatchBuilder;
use kraftd_wire::{Endpoint, Instant, LeaderEpoch, NodeId, Now, Offset};

use crate::calls::{Calls, Purpose, Slot};
use crate::error::Result;
use crate::leaps::Allowance;
use crate::quorum_state::QuorumState;
use crate::role::{Follower, Role, RoleName};
use crate::rpc::Verdict;
use crate::store::{Store, Witness, check_not_diverged};
use crate::{
    Answer, Call, CallId, Caller, Committed, Failure, Listeners, Output, Question, QuorumRequest, QuorumResponse,
    RaftConfig, SnapshotId, SnapshotWriter, VoterSet,
};

/// How often the age of snapshots is looked at.
const TRIM_INTERVAL: Duration = Duration::from_secs(60);

/// A voter or an observer.
///
/// Hand it all that has happened (`handle_*`, [`Raft::append`]), then call [`Raft::poll_outputs`], which makes the lot
/// durable with one fsync. Do so again by [`Raft::next_deadline`].
pub struct Raft {
    pub(crate) config: RaftConfig,
    pub(crate) store: Store,
    /// Always as it is on disk.
    pub(crate) state: QuorumState,
    /// Where the leader of this epoch listens, as far as that is known.
    pub(crate) leader_listeners: Listeners,
    pub(crate) role: Role,
    pub(crate) calls: Calls,
    pub(crate) outputs: Vec<Output>,
    pub(crate) rng: fastrand::Rng,
    /// The greatest high watermark that a leader has had, as far as this replica has heard since it started.
    pub(crate) quorum_high_watermark: Option<Offset>,
    /// Until a leader has been asked for it, no Fetch asks for anything else.
    pub(crate) witness: Option<Witness>,
    pub(crate) allowance: Allowance,
    /// Whether a candidate with records has asked for its vote since it started.
    pub(crate) has_seen_a_log: bool,
    pub(crate) stopping: bool,
    next_trim: Instant,
}

impl Raft {
    /// Recovers the replica in the metadata log directory `log_dir`, or creates it.
    pub fn open(config: RaftConfig, storage: &Storage, log_dir: &Path, seed: u64, now: Now) -> Result<Self> {
        check_not_diverged(&**storage.disk(), log_dir)?;
        let voters = config.static_voters.clone();
        let mut store = if config.may_vote {
            Store::open_as_controller(storage, log_dir, config.local.id, voters, config.limits, now.unix_ms)?
        } else {
            Store::open(storage, log_dir, voters, config.limits, now.unix_ms)?
        };
        let witness = store.recall_committed()?;
        let stored = QuorumState::load(&*store.disk, &store.dir)?;
        let last_epoch = store.end().epoch;
        let mut raft = Self {
            config,
            store,
            state: if stored.epoch < last_epoch { QuorumState::new(last_epoch) } else { stored },
            leader_listeners: Listeners::new(),
            role: Role::Unattached { stand_at: Instant::NEVER },
            calls: Calls::default(),
            outputs: Vec::new(),
            rng: fastrand::Rng::with_seed(seed),
            quorum_high_watermark: None,
            witness,
            allowance: Allowance::default(),
            has_seen_a_log: false,
            stopping: false,
            next_trim: now.instant,
        };
        raft.note_if_disk_is_new()?;
        raft.resume(now)?;
        Ok(raft)
    }

    /// Takes a request. Its one [`Output::Reply`] may come many polls later.
    pub fn handle_request(&mut self, caller: Caller, request: QuorumRequest, now: Now) -> Result<()> {
        use {QuorumRequest as Ask, QuorumResponse as Reply};
        let (token, listener) = (caller.token, &caller.listener);
        let response = match request {
            Ask::Vote(request) => Reply::Vote(self.serve_vote(&request, listener, now)?),
            Ask::BeginQuorumEpoch(request) => Reply::BeginQuorumEpoch(self.serve_begin_epoch(&request, listener, now)?),
            Ask::EndQuorumEpoch(request) => Reply::EndQuorumEpoch(self.serve_end_epoch(&request, listener, now)?),
            Ask::FetchSnapshot(request) => Reply::FetchSnapshot(self.serve_fetch_snapshot(&request, listener, now)?),
            Ask::DescribeQuorum(request) => Reply::DescribeQuorum(self.serve_describe_quorum(&request, now)),
            Ask::UpdateVoter(request) => Reply::UpdateVoter(self.serve_update_voter(&request, listener, now)?),
            Ask::RemoveVoter(request) => return self.serve_remove_voter(token, &request, now),
            Ask::AddVoter(request) => {
                self.serve_add_voter(token, &request, now);
                return Ok(());
            }
            Ask::Fetch(request) => {
                self.serve_fetch(caller, &request, now);
                return Ok(());
            }
        };
        self.reply(token, response);
        Ok(())
    }

    /// Takes the outcome of a [`Call`].
    pub fn handle_answer(&mut self, id: CallId, answer: std::result::Result<Answer, Failure>, now: Now) -> Result<()> {
        use {Answer::Quorum, QuorumResponse as Reply};
        let Some(slot) = self.calls.finish(id) else { return Ok(()) };
        let peer = &slot.to;
        let verdict = match (slot.purpose, answer) {
            (Purpose::Probe, answer) => self.on_probe(answer, now)?,
            (Purpose::Membership, answer) => self.on_membership(answer, now),
            (Purpose::Vote(voter), Ok(Quorum(Reply::Vote(response)))) => self.on_vote(voter, peer, &response, now)?,
            (Purpose::Vote(voter), Err(Failure::Unsupported)) => self.on_pre_vote_unsupported(voter, now)?,
            (Purpose::BeginEpoch(voter), Ok(Quorum(Reply::BeginQuorumEpoch(response)))) => {
                self.on_begin_epoch(voter, peer, &response, now)?
            }
            (Purpose::EndEpoch(voter), answer) => self.on_end_epoch(voter, peer, answer, now)?,
            (Purpose::Fetch, Ok(Quorum(Reply::Fetch(response)))) => self.on_fetch(peer, response, now)?,
            (Purpose::Fetch, Ok(Quorum(Reply::FetchSnapshot(response)))) => {
                self.on_fetch_snapshot(peer, response, now)?
            }
            (Purpose::Fetch, Err(failure)) => self.on_fetch_failure(failure, now)?,
            _ => Verdict::Pause,
        };
        match verdict {
            Verdict::Proceed => self.calls.succeeded(&slot),
            Verdict::Pause => self.calls.pause(slot, self.config.timeouts.retry_backoff, now.instant),
        }
        Ok(())
    }

    /// Appends `records` as one batch, and returns the offset after it. `None` unless this replica leads in `epoch`.
    ///
    /// They are committed once the high watermark reaches that offset while it still does.
    pub fn append(&mut self, epoch: LeaderEpoch, records: &[Bytes], now: Now) -> Result<Option<Offset>> {
        if self.leading() != Some(epoch) {
            return Ok(None);
        }
        self.append_batch(now, |batch| records.iter().for_each(|value| batch.push(now.unix_ms, None, Some(value))))?;
        Ok(Some(self.end_offset()))
    }

    pub(crate) fn append_batch(&mut self, now: Now, fill: impl FnOnce(&mut BatchBuilder)) -> Result<()> {
        let mut batch = BatchBuilder::new(self.end_offset(), self.state.epoch);
        fill(&mut batch);
        if batch.is_empty() { Ok(()) } else { self.store.append(&batch.finish(), self.state.epoch, now.unix_ms) }
    }

    /// Acts on the deadlines that have passed, makes everything durable, and returns what is to be sent.
    pub fn poll_outputs(&mut self, now: Now) -> Result<Vec<Output>> {
        self.calls.end_pauses(now.instant);
        self.handle_role_timeout(now)?;
        if self.next_trim <= now.instant {
            self.next_trim = now.instant + TRIM_INTERVAL;
            self.store.trim(now.unix_ms)?;
        }
        // A fetch offset is a promise that what is below it is durable. Only a voter's promise counts, but a
        // controller can be made a voter before it knows.
        self.store.flush_if_due(self.config.may_vote, now.unix_ms)?;
        self.settle_debt()?;
        self.act(now)?;
        self.store.note_committed();
        Ok(std::mem::take(&mut self.outputs))
    }

    /// When [`Raft::poll_outputs`] next has something to do, if nothing comes in before.
    pub fn next_deadline(&self) -> Instant {
        self.role_deadline().min(self.calls.next_deadline()).min(self.next_trim)
    }

    /// What follows `offset` in the committed log, a bounded part at a time. `None` at the high watermark.
    pub fn read_committed(&self, offset: Offset) -> Result<Option<Committed>> {
        self.store.read_committed(offset)
    }

    /// Leave to write a snapshot of all below `end_offset`, which must end a committed batch. `None` if there is one
    /// that covers it.
    pub fn begin_snapshot(&self, end_offset: Offset, last_timestamp_ms: i64) -> Option<SnapshotWriter> {
        self.store.snapshot_writer(end_offset, last_timestamp_ms)
    }

    /// Offers a finished snapshot to other replicas, and trims the log behind it as far as retention asks.
    pub fn handle_snapshot_written(&mut self, id: SnapshotId, now: Now) -> Result<()> {
        self.store.add_snapshot(id)?;
        self.store.trim(now.unix_ms)
    }

    /// Makes room on a full disk, by keeping no more of the log than the latest snapshot needs.
    pub fn shed_history(&mut self, now: Now) -> Result<()> {
        self.store.shed(now.unix_ms)
    }

    /// Hands over the leadership, if this replica has it, and stands for no election again.
    pub fn begin_shutdown(&mut self, now: Now) {
        self.stopping = true;
        match self.role {
            Role::Leader(_) => self.resign("this node is shutting down", now),
            Role::Prospective(_) | Role::Candidate(_) => self.become_unattached(now),
            _ => {}
        }
    }

    /// Whether, after [`Raft::begin_shutdown`], the voters have all been told.
    pub fn may_close(&self) -> bool {
        self.stopping && !matches!(&self.role, Role::Resigned(resigned) if !resigned.untold.is_empty())
    }

    /// Leaves the files as Kafka does after a clean stop.
    pub fn close(mut self, now: Now) -> Result<()> {
        self.store.close(now.unix_ms)
    }

    pub fn role(&self) -> RoleName {
        self.role.name()
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.state.epoch
    }

    /// The epoch, if this replica is its leader.
    pub fn leading(&self) -> Option<LeaderEpoch> {
        matches!(self.role, Role::Leader(_)).then_some(self.state.epoch)
    }

    /// The leader and its address, if this replica is it or follows it.
    pub fn leader(&self) -> Option<(NodeId, &Endpoint)> {
        let attached = matches!(self.role, Role::Leader(_) | Role::Follower(_));
        self.state.leader.zip(self.leader_listeners.get(&self.config.listener_name)).filter(|_| attached)
    }

    /// Whether this replica leads, or has an answer from the leader that it follows.
    pub fn is_in_touch(&self) -> bool {
        matches!(self.role, Role::Leader(_) | Role::Follower(Follower { in_touch: true, .. }))
    }

    /// The end of what this replica has and knows to be committed.
    pub fn high_watermark(&self) -> Offset {
        self.store.high_watermark()
    }

    /// How far a reader must get to have caught up with the quorum. `None` until a leader has said.
    pub fn quorum_high_watermark(&self) -> Option<Offset> {
        self.quorum_high_watermark
    }

    pub fn end_offset(&self) -> Offset {
        self.store.end().offset
    }

    /// The voters in force, committed or not. Empty on an observer that has not yet learnt them.
    pub fn voters(&self) -> &VoterSet {
        self.store.voters.latest()
    }

    pub fn kraft_version(&self) -> i16 {
        self.store.voters.changed_at().is_some().into()
    }

    pub(crate) fn reply(&mut self, token: u64, response: QuorumResponse) {
        self.outputs.push(Output::Reply { token, response });
    }

    /// Sends what `question` makes, unless a call for `purpose` is out to that peer or is pausing.
    pub(crate) fn call(&mut self, to: Endpoint, purpose: Purpose, question: impl FnOnce(&Self) -> Question) {
        let slot = Slot { to, purpose };
        if self.calls.is_ready(&slot) {
            let (to, question, timeout) = (slot.to.clone(), question(self), self.config.timeouts.request);
            self.outputs.push(Output::Call(Call { id: self.calls.begin(slot), to, question, timeout }));
        }
    }
}
