//! The leader's side of KIP-853: adding, removing and updating voters, and moving a static quorum's into the log.
//!
//! One voter changes at a time, and only when the change before is committed and so is a record of this epoch. Any
//! majority of the old voters then overlaps any majority of the new.

use kraftd_protocol::update_raft_voter_response::CurrentLeader;
use kraftd_protocol::{
    AddRaftVoterRequest, AddRaftVoterResponse, RemoveRaftVoterRequest, RemoveRaftVoterResponse, UpdateRaftVoterRequest,
    UpdateRaftVoterResponse,
};
use kraftd_wire::{ApiError, Endpoint, ErrorCode, Instant, Now, Offset, millis};
use tracing::info;

use super::Verdict;
use crate::calls::Purpose;
use crate::error::Result;
use crate::role::{Leader, Role};
use crate::voters::listeners_from;
use crate::{Answer, Failure, KRAFT_VERSIONS, Question, QuorumResponse, Raft, ReplicaKey, Voter, VoterSet, record};

/// Far more than a real node's listeners take. Those of all voters must fit in one batch, and in a snapshot's first.
const MAX_LISTENER_BYTES: usize = 16 << 10;

type Checked<T = ()> = std::result::Result<T, ApiError>;

/// An AddRaftVoter or a RemoveRaftVoter that has not been answered yet.
pub(crate) struct VoterChange {
    token: u64,
    kind: Kind,
    stage: Stage,
    pub deadline: Instant,
}

#[derive(Clone, Copy)]
enum Kind {
    Add,
    Remove,
}

enum Stage {
    /// The newcomer is being asked which `kraft.version` levels it speaks.
    Probing { voter: Voter, endpoint: Endpoint, ack_when_committed: bool },
    /// The answer is due once the high watermark is here.
    Committing(Offset),
}

fn refuse<T>(code: ErrorCode, message: impl Into<String>) -> Checked<T> {
    Err(code.with(message))
}

impl Raft {
    pub(crate) fn serve_add_voter(&mut self, token: u64, request: &AddRaftVoterRequest, now: Now) {
        let key = ReplicaKey { id: request.voter_id, directory_id: request.voter_directory_id };
        let voter = Voter::new(key, listeners_from!(request.listeners));
        match self.check_addition(request.cluster_id.as_deref(), &voter) {
            Ok(endpoint) => {
                let stage = Stage::Probing { voter, endpoint, ack_when_committed: request.ack_when_committed };
                let deadline = now.instant + millis(request.timeout_ms);
                self.await_change(VoterChange { token, kind: Kind::Add, stage, deadline });
            }
            Err(error) => self.answer_change(token, Kind::Add, Err(error)),
        }
    }

    fn check_addition(&self, cluster_id: Option<&str>, voter: &Voter) -> Checked<Endpoint> {
        let leader = self.check_administration(cluster_id, voter.key)?;
        let endpoint = self.check_reachable(voter)?;
        self.check_settled(leader)?;
        self.check_dynamic()?;
        match self.voters().get(voter.key.id) {
            Some(present) => refuse(
                ErrorCode::DUPLICATE_VOTER,
                format!("Node {} is a voter already. To replace its disk, remove that voter first.", present.key),
            ),
            None => Ok(endpoint),
        }
    }

    pub(crate) fn on_probe(&mut self, answer: std::result::Result<Answer, Failure>, now: Now) -> Result<Verdict> {
        let Role::Leader(leader) = &mut self.role else { return Ok(Verdict::Proceed) };
        let Some(change) = leader.change.take() else { return Ok(Verdict::Proceed) };
        let Stage::Probing { voter, endpoint, ack_when_committed } = &change.stage else {
            self.await_change(change);
            return Ok(Verdict::Proceed);
        };
        match self.check_newcomer(voter, endpoint, answer, now) {
            Ok(voter) => {
                self.append_voters(&self.voters().with(voter), now)?;
                let stage = Stage::Committing(if *ack_when_committed { self.end_offset() } else { Offset(0) });
                self.await_change(VoterChange { stage, ..change });
            }
            Err(error) => self.answer_change(change.token, change.kind, Err(error)),
        }
        Ok(Verdict::Proceed)
    }

    /// A voter that is down or far behind would count towards the majority without helping to make one.
    fn check_newcomer(
        &self,
        voter: &Voter,
        endpoint: &Endpoint,
        answer: std::result::Result<Answer, Failure>,
        now: Now,
    ) -> Checked<Voter> {
        let key = voter.key;
        let features = match answer {
            Ok(Answer::ApiVersions(versions)) if versions.error_code.is_ok() => versions.supported_features,
            _ => return refuse(ErrorCode::REQUEST_TIMED_OUT, format!("Node {key} does not answer at {endpoint}.")),
        };
        let kraft = features.iter().find(|feature| feature.name == "kraft.version");
        let voter =
            Voter { kraft_versions: kraft.map_or(0..=0, |it| it.min_version..=it.max_version), ..voter.clone() };
        self.check_speaks(&voter)?;
        let Role::Leader(leader) = &self.role else { return Err(not_leader()) };
        let caught_up = leader.replicas.of(key).and_then(|progress| progress.caught_up);
        if caught_up.is_none_or(|at| now.instant > at.instant + self.config.timeouts.fetch.saturating_mul(2)) {
            let message = format!("Node {key} has not caught up with the metadata log. Is that its directory id?");
            return refuse(ErrorCode::REQUEST_TIMED_OUT, message);
        }
        Ok(voter)
    }

    pub(crate) fn serve_remove_voter(&mut self, token: u64, request: &RemoveRaftVoterRequest, now: Now) -> Result<()> {
        let key = ReplicaKey { id: request.voter_id, directory_id: request.voter_directory_id };
        match self.check_removal(request.cluster_id.as_deref(), key) {
            Ok(()) => {
                self.append_voters(&self.voters().without(key.id), now)?;
                let (stage, deadline) =
                    (Stage::Committing(self.end_offset()), now.instant + self.config.timeouts.request);
                self.await_change(VoterChange { token, kind: Kind::Remove, stage, deadline });
            }
            Err(error) => self.answer_change(token, Kind::Remove, Err(error)),
        }
        Ok(())
    }

    fn check_removal(&self, cluster_id: Option<&str>, key: ReplicaKey) -> Checked {
        self.check_settled(self.check_administration(cluster_id, key)?)?;
        self.check_dynamic()?;
        match self.voters() {
            voters if !voters.contains(key) => {
                refuse(ErrorCode::VOTER_NOT_FOUND, format!("Node {key} is not among the voters {voters}."))
            }
            voters if voters.len() == 1 => {
                refuse(ErrorCode::VOTER_NOT_FOUND, format!("Node {key} is the only voter. Add another one first."))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn serve_update_voter(
        &mut self,
        request: &UpdateRaftVoterRequest,
        listener: &str,
        now: Now,
    ) -> Result<UpdateRaftVoterResponse> {
        let levels = &request.kraft_version_feature;
        let voter = Voter {
            key: ReplicaKey { id: request.voter_id, directory_id: request.voter_directory_id },
            listeners: listeners_from!(request.listeners),
            kraft_versions: levels.min_supported_version..=levels.max_supported_version,
        };
        let checked = (self.check_cluster(request.cluster_id.as_deref()))
            .and_then(|()| self.check_leading(request.current_leader_epoch))
            .and_then(|()| self.check_update(&voter).map_err(|error| error.code));
        if checked.is_ok() {
            self.update_voter(voter, now)?;
        }
        let leader = self.named_leader(listener);
        let (host, port) = leader.endpoint.map(|at| (at.host.clone(), at.port.into())).unwrap_or_default();
        Ok(UpdateRaftVoterResponse {
            error_code: checked.err().unwrap_or(ErrorCode::NONE),
            current_leader: CurrentLeader {
                leader_id: leader.id,
                leader_epoch: leader.epoch,
                host,
                port,
                ..Default::default()
            },
            ..Default::default()
        })
    }

    fn check_update(&self, voter: &Voter) -> Checked {
        let leader = self.check_administration(None, voter.key)?;
        self.check_reachable(voter)?;
        self.check_speaks(voter)?;
        if self.kraft_version() > 0 {
            self.check_settled(leader)?;
        }
        match self.voters().contains(voter.key) {
            true => Ok(()),
            false => refuse(ErrorCode::VOTER_NOT_FOUND, format!("Node {} is not a voter.", voter.key)),
        }
    }

    fn update_voter(&mut self, voter: Voter, now: Now) -> Result<()> {
        if self.kraft_version() > 0 {
            let voters = self.voters().with(voter);
            return if voters == *self.voters() { Ok(()) } else { self.append_voters(&voters, now) };
        }
        if let Role::Leader(leader) = &mut self.role {
            leader.introduced.insert(voter.key.id, voter);
        }
        Ok(())
    }

    /// Raises `kraft.version` to `level`, by storing the static voters with their directory ids. It cannot be undone.
    ///
    /// The inner error is the answer to UpdateFeatures. The upgrade is committed when the present log end is.
    pub fn upgrade_kraft_version(&mut self, level: i16, validate_only: bool, now: Now) -> Result<Checked> {
        match self.upgraded_voters(level) {
            Ok(Some(voters)) if !validate_only => {
                info!("Raising kraft.version to {level}, with the voters {voters}");
                self.append_batch(now, |batch| record::push_version_and_voters(batch, &voters, now.unix_ms)).map(Ok)
            }
            checked => Ok(checked.map(drop)),
        }
    }

    /// `None` if the quorum is at `level` already.
    fn upgraded_voters(&self, level: i16) -> Checked<Option<VoterSet>> {
        let invalid = |message| ErrorCode::INVALID_UPDATE_VERSION.with(message);
        let Role::Leader(leader) = &self.role else {
            return refuse(ErrorCode::NOT_CONTROLLER, "This node does not lead the quorum.");
        };
        let current = self.kraft_version();
        if !(current..=*KRAFT_VERSIONS.end()).contains(&level) {
            return Err(invalid(format!("kraft.version cannot go from {current} to {level}, only from 0 to 1.")));
        }
        let introduced = |id| match leader.introduced.get(&id) {
            _ if id == self.config.local.id => Ok(self.local_voter()),
            Some(voter) if voter.kraft_versions.contains(&level) => Ok(voter.clone()),
            Some(_) => Err(invalid(format!("Voter {id} does not support kraft.version {level}. Upgrade it first."))),
            None => Err(invalid(format!(
                "Voter {id} has not told the leader its directory id. It must be running, and be kraftd or Apache \
                 Kafka 4.1 or later."
            ))),
        };
        (level > current).then(|| self.voters().ids().map(introduced).collect()).transpose()
    }

    fn check_administration(&self, cluster_id: Option<&str>, key: ReplicaKey) -> Checked<&Leader> {
        self.check_cluster(cluster_id).map_err(|code| {
            let (theirs, ours) = (cluster_id.unwrap_or_default(), &self.config.cluster_id);
            code.with(format!("The request is for cluster {theirs}, but this is cluster {ours}."))
        })?;
        let Role::Leader(leader) = &self.role else { return Err(not_leader()) };
        if key.id.known().is_none() || key.directory_id.known().is_none() {
            return refuse(ErrorCode::INVALID_REQUEST, "A voter is named by a node id and a directory id.");
        }
        Ok(leader)
    }

    fn check_reachable(&self, voter: &Voter) -> Checked<Endpoint> {
        if voter.listeners.iter().map(|(name, at)| name.len() + at.host.len()).sum::<usize>() > MAX_LISTENER_BYTES {
            return refuse(ErrorCode::INVALID_REQUEST, "A voter's listener names and hosts can take at most 16 KiB.");
        }
        let name = &self.config.listener_name;
        let missing = || ErrorCode::INVALID_REQUEST.with(format!("A voter needs an address for the listener {name}."));
        voter.listeners.get(name).cloned().ok_or_else(missing)
    }

    fn check_speaks(&self, voter: &Voter) -> Checked {
        let (level, speaks) = (self.kraft_version(), &voter.kraft_versions);
        if speaks.contains(&level) && *speaks.start() >= 0 {
            return Ok(());
        }
        let message = format!("Node {} supports kraft.version {speaks:?}, but the quorum is at {level}.", voter.key);
        refuse(ErrorCode::INVALID_REQUEST, message)
    }

    fn check_settled(&self, leader: &Leader) -> Checked {
        let committed = leader.high_watermark.is_some() && leader.high_watermark >= self.store.voters.changed_at();
        match committed && leader.change.is_none() {
            true => Ok(()),
            false => refuse(ErrorCode::REQUEST_TIMED_OUT, "An election or a change of voters is not committed yet."),
        }
    }

    fn check_dynamic(&self) -> Checked {
        match self.kraft_version() {
            0 => refuse(ErrorCode::UNSUPPORTED_VERSION, "The voters are static. Upgrade kraft.version to 1 first."),
            _ => Ok(()),
        }
    }

    fn append_voters(&mut self, voters: &VoterSet, now: Now) -> Result<()> {
        info!("Changing the voters to {voters}");
        self.append_batch(now, |batch| record::push_voters(batch, voters, now.unix_ms))
    }

    fn await_change(&mut self, change: VoterChange) {
        match &mut self.role {
            Role::Leader(leader) => leader.change = Some(change),
            _ => self.abandon_voter_change(change),
        }
    }

    pub(crate) fn advance_voter_change(&mut self, now: Now) {
        let Role::Leader(leader) = &mut self.role else { return };
        let Some(change) = leader.change.take() else { return };
        let outcome = match &change.stage {
            Stage::Committing(offset) if leader.high_watermark >= Some(*offset) => Ok(()),
            Stage::Committing(_) if change.deadline <= now.instant => {
                refuse(ErrorCode::REQUEST_TIMED_OUT, "The change is not committed yet. It may still be.")
            }
            Stage::Probing { voter, endpoint, .. } if change.deadline <= now.instant => {
                self.calls.abandon(Purpose::Probe);
                refuse(ErrorCode::REQUEST_TIMED_OUT, format!("Node {} does not answer at {endpoint}.", voter.key))
            }
            Stage::Probing { endpoint, .. } => {
                self.call(endpoint.clone(), Purpose::Probe, |_| Question::ApiVersions);
                return self.await_change(change);
            }
            Stage::Committing(_) => return self.await_change(change),
        };
        self.answer_change(change.token, change.kind, outcome);
    }

    pub(crate) fn abandon_voter_change(&mut self, change: VoterChange) {
        self.answer_change(change.token, change.kind, Err(not_leader()));
    }

    fn answer_change(&mut self, token: u64, kind: Kind, outcome: Checked) {
        let (error_code, error_message) = outcome.err().map_or((ErrorCode::NONE, None), |it| (it.code, it.message));
        let response = match kind {
            Kind::Add => {
                QuorumResponse::AddVoter(AddRaftVoterResponse { error_code, error_message, ..Default::default() })
            }
            Kind::Remove => {
                QuorumResponse::RemoveVoter(RemoveRaftVoterResponse { error_code, error_message, ..Default::default() })
            }
        };
        self.reply(token, response);
    }
}

fn not_leader() -> ApiError {
    ErrorCode::NOT_LEADER_OR_FOLLOWER.with("This node does not lead the quorum.")
}
