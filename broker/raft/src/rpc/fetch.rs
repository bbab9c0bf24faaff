//! Fetch: it replicates the log, acknowledges it, finds where logs diverge, and shows that both sides are alive.

use std::time::Duration;

use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic, ReplicaState};
use kraftd_protocol::fetch_response::{self, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, PartitionData};
use kraftd_protocol::{FetchRequest, FetchResponse};
use kraftd_wire::batch::batches;
use kraftd_wire::{Endpoint, ErrorCode, Instant, NodeId, Now, Offset, Records, Uuid, millis};
use tracing::{debug, info};

use super::{TOPIC, Verdict};
use crate::error::{RaftError, Result};
use crate::role::{News, Role};
use crate::store::{Comparison, LogEnd, Witness};
use crate::{Caller, Question, QuorumRequest, QuorumResponse, Raft, ReplicaKey, SnapshotId};

/// A Fetch that waits at the leader for records, for a higher high watermark, or for its time to run out.
pub(crate) struct ParkedFetch {
    caller: Caller,
    end: LogEnd,
    max_bytes: usize,
    known_high_watermark: Offset,
    pub deadline: Instant,
}

fn is_metadata_topic(name: &str, id: Uuid) -> bool {
    id == Uuid::METADATA_TOPIC || name == TOPIC
}

impl Raft {
    pub(crate) fn fetch_question(&self, wait: Duration) -> Question {
        let local = self.config.local;
        let max_bytes = self.config.limits.fetch_bytes;
        // A witness is fetched under no id, so that the leader does not take its offset for this replica's progress.
        let (end, replica_id) = match self.witness {
            Some(witness) => (witness.before, NodeId::NONE),
            None => (self.store.end(), local.id),
        };
        let partition = FetchPartition {
            current_leader_epoch: self.state.epoch,
            fetch_offset: end.offset,
            last_fetched_epoch: end.epoch,
            partition_max_bytes: max_bytes,
            replica_directory_id: local.directory_id,
            high_watermark: self.quorum_high_watermark.map_or(Offset::NONE, |_| self.high_watermark()),
            ..Default::default()
        };
        Question::Quorum(QuorumRequest::Fetch(FetchRequest {
            cluster_id: self.cluster_id(),
            replica_id,
            replica_state: ReplicaState { replica_id, ..Default::default() },
            max_wait_ms: wait.as_millis().try_into().unwrap_or(i32::MAX),
            max_bytes,
            topics: vec![FetchTopic {
                topic: TOPIC.to_owned(),
                topic_id: Uuid::METADATA_TOPIC,
                partitions: vec![partition],
                ..Default::default()
            }],
            ..Default::default()
        }))
    }

    /// A valid Fetch is always parked. The next poll answers it, when the log is durable and the commit known.
    pub(crate) fn serve_fetch(&mut self, caller: Caller, request: &FetchRequest, now: Now) {
        let Some(fetch) = self.admit_fetch(&caller, request) else { return };
        let end = LogEnd { epoch: fetch.last_fetched_epoch, offset: fetch.fetch_offset };
        let matched = (self.store.compare(end) == Comparison::Prefix).then_some(end.offset);
        let id = request.replica_state.replica_id.known().unwrap_or(request.replica_id);
        self.record_fetch(ReplicaKey { id, directory_id: fetch.replica_directory_id }, matched, now);
        let Role::Leader(leader) = &mut self.role else { return };
        let wait = if matched.is_some() { millis(request.max_wait_ms) } else { Duration::ZERO };
        leader.parked.push(ParkedFetch {
            caller,
            end,
            max_bytes: request.max_bytes.min(self.config.limits.fetch_bytes).try_into().unwrap_or(0),
            // Before version 18 a replica does not say what it knows, and is at least told of later changes.
            known_high_watermark: fetch.high_watermark.min(leader.high_watermark.unwrap_or(Offset::NONE)),
            deadline: now.instant + wait.min(self.config.timeouts.fetch),
        });
    }

    /// The partition to fetch, or `None` once the request has been refused.
    fn admit_fetch<'a>(&mut self, caller: &Caller, request: &'a FetchRequest) -> Option<&'a FetchPartition> {
        let partition = match &request.topics[..] {
            [topic] if is_metadata_topic(&topic.topic, topic.topic_id) && topic.partitions.len() == 1 => {
                topic.partitions.first().filter(|fetch| fetch.partition == 0)
            }
            _ => None,
        };
        let fetch = match self.admit(request.cluster_id.as_deref(), partition) {
            Ok(fetch) => fetch,
            Err(error_code) => {
                self.reply(caller.token, QuorumResponse::Fetch(FetchResponse { error_code, ..Default::default() }));
                return None;
            }
        };
        let possible_epoch = (0..=fetch.current_leader_epoch.0).contains(&fetch.last_fetched_epoch.0);
        let valid = possible_epoch && request.max_wait_ms >= 0 && fetch.fetch_offset.known().is_some();
        let checked =
            if valid { self.check_leading(fetch.current_leader_epoch) } else { Err(ErrorCode::INVALID_REQUEST) };
        checked.map_err(|error_code| self.refuse_fetch(caller, error_code)).ok().map(|()| fetch)
    }

    pub(super) fn record_fetch(&mut self, replica: ReplicaKey, matched: Option<Offset>, now: Now) {
        let (is_voter, end) = (self.voters().contains(replica), self.end_offset());
        if let (Role::Leader(leader), Some(_)) = (&mut self.role, replica.id.known()) {
            leader.replicas.record(replica, is_voter, matched, end, now);
        }
    }

    pub(crate) fn answer_parked_fetches(&mut self, now: Now) -> Result<()> {
        let end_offset = self.end_offset();
        let Role::Leader(leader) = &mut self.role else { return Ok(()) };
        let high_watermark = leader.high_watermark.unwrap_or(Offset::NONE);
        let is_due = |fetch: &mut ParkedFetch| {
            fetch.end.offset < end_offset
                || fetch.known_high_watermark < high_watermark
                || fetch.deadline <= now.instant
        };
        for fetch in leader.parked.extract_if(.., is_due).collect::<Vec<_>>() {
            let mut partition = PartitionData { high_watermark, ..Default::default() };
            match self.store.compare(fetch.end) {
                Comparison::Prefix => {
                    partition.records = Some(self.store.read(fetch.end.offset, fetch.max_bytes)?.into());
                }
                Comparison::Diverges(LogEnd { epoch, offset }) => {
                    partition.diverging_epoch = EpochEndOffset { epoch, end_offset: offset, ..Default::default() };
                }
                Comparison::NeedsSnapshot(SnapshotId { end_offset, epoch }) => {
                    partition.snapshot_id = fetch_response::SnapshotId { end_offset, epoch, ..Default::default() };
                }
            }
            self.answer_fetch(&fetch.caller, partition);
        }
        Ok(())
    }

    pub(crate) fn refuse_parked_fetch(&mut self, fetch: &ParkedFetch) {
        self.refuse_fetch(&fetch.caller, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    }

    fn refuse_fetch(&mut self, caller: &Caller, error_code: ErrorCode) {
        self.answer_fetch(caller, PartitionData { error_code, high_watermark: Offset::NONE, ..Default::default() });
    }

    fn answer_fetch(&mut self, caller: &Caller, partition: PartitionData) {
        let leader = self.named_leader(&caller.listener);
        let current_leader =
            LeaderIdAndEpoch { leader_id: leader.id, leader_epoch: leader.epoch, ..Default::default() };
        let response = FetchResponse {
            responses: vec![FetchableTopicResponse {
                topic: TOPIC.to_owned(),
                topic_id: Uuid::METADATA_TOPIC,
                partitions: vec![PartitionData {
                    current_leader,
                    log_start_offset: self.store.start_offset(),
                    ..partition
                }],
                ..Default::default()
            }],
            node_endpoints: node_endpoints!(fetch_response, leader),
            ..Default::default()
        };
        self.reply(caller.token, QuorumResponse::Fetch(response));
    }

    pub(crate) fn on_fetch(&mut self, peer: &Endpoint, mut response: FetchResponse, now: Now) -> Result<Verdict> {
        let topic = response.responses.pop().filter(|topic| is_metadata_topic(&topic.topic, topic.topic_id));
        let partition = topic.and_then(|mut topic| topic.partitions.pop());
        let Some(fetched) = self.accept(peer, response.error_code, partition) else { return Ok(Verdict::Pause) };
        let news = news!(self, response, fetched.current_leader);
        if let Some(verdict) = self.screen_fetched(peer, fetched.error_code, news, now)? {
            return Ok(verdict);
        }
        let (diverging, snapshot) = (&fetched.diverging_epoch, &fetched.snapshot_id);
        if let (Some(epoch), Some(offset)) = (diverging.epoch.known(), diverging.end_offset.known()) {
            self.store.truncate(LogEnd { epoch, offset }, now.unix_ms)?;
        } else if let Some(witness) = self.witness.take() {
            self.compare_witness(witness, fetched.records.unwrap_or_default(), now)?;
        } else if let (Some(epoch), Some(end_offset)) = (snapshot.epoch.known(), snapshot.end_offset.known()) {
            self.begin_download(SnapshotId { end_offset, epoch }, now)?;
        } else if !self.append_fetched(fetched.records.unwrap_or_default(), fetched.high_watermark, now)? {
            return Ok(Verdict::Pause);
        }
        self.quorum_high_watermark = self.quorum_high_watermark.max(fetched.high_watermark.known());
        self.heard_from_leader(now);
        Ok(Verdict::Proceed)
    }

    /// Takes the news in an answer to Fetch or FetchSnapshot. `None` if it is the leader's, and is to be used.
    pub(super) fn screen_fetched(
        &mut self,
        peer: &Endpoint,
        error: ErrorCode,
        mut news: News,
        now: Now,
    ) -> Result<Option<Verdict>> {
        if error.is_ok() {
            news.listeners.entry(self.config.listener_name.clone()).or_insert_with(|| peer.clone());
        }
        let (before, was_following) = (self.state, matches!(self.role, Role::Follower(_)));
        let same_epoch = news.epoch == before.epoch;
        self.learn(news, now)?;
        if error.is_ok() && same_epoch && matches!(self.role, Role::Follower(_)) {
            return Ok(None);
        }
        debug!("{peer} answered a fetch in epoch {} with {error}", before.epoch);
        if was_following && same_epoch && error == ErrorCode::NOT_LEADER_OR_FOLLOWER {
            self.leader_stepped_down(now);
        }
        Ok(Some(if self.state == before { Verdict::Pause } else { Verdict::Proceed }))
    }

    /// A leader that has deleted that part of its log sends no records, and then only its epochs can be compared.
    fn compare_witness(&mut self, witness: Witness, records: Records, now: Now) -> Result<()> {
        let records = records.into_bytes().map_err(RaftError::at(&self.store.dir))?;
        match batches(&records).next() {
            Some(Ok(theirs)) if theirs.verify().is_ok() && theirs.crc() != witness.crc => {
                Err(self.store.diverge(witness.before.offset, now.unix_ms))
            }
            _ => Ok(()),
        }
    }

    fn begin_download(&mut self, id: SnapshotId, now: Now) -> Result<()> {
        self.store.check_snapshot(id, now.unix_ms)?;
        info!("Fetching the leader's snapshot at {id}");
        if let Role::Follower(follower) = &mut self.role {
            follower.download = Some(self.store.begin_download(id)?);
        }
        Ok(())
    }

    fn append_fetched(&mut self, records: Records, high_watermark: Offset, now: Now) -> Result<bool> {
        let records = records.into_bytes().map_err(RaftError::at(&self.store.dir))?;
        let appended = records.is_empty() || self.store.append_fetched(&records, self.state.epoch, now.unix_ms)?;
        if appended {
            self.store.commit(high_watermark);
        }
        Ok(appended)
    }
}
