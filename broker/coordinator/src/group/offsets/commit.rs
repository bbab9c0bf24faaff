//! OffsetCommit and TxnOffsetCommit.

use std::sync::Arc;

use kraftd_config::{BrokerConfig, broker};
use kraftd_metadata::Image;
use kraftd_protocol::offset_commit_response::{OffsetCommitResponsePartition, OffsetCommitResponseTopic};
use kraftd_protocol::txn_offset_commit_response::{TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic};
use kraftd_protocol::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetCommitValue, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use kraftd_wire::{ErrorCode, LeaderEpoch, Now, Offset, TopicPartition, Uuid};

use crate::group::GroupShard;
use crate::group::membership::Membership;
use crate::runtime::Record;

use super::key;

/// In a request or a record: the broker's retention applies.
pub(super) const NO_EXPIRY: i64 = -1;

/// Who commits.
#[derive(Debug)]
pub(in crate::group) struct Committer {
    pub member_id: String,
    pub instance_id: Option<String>,
    /// Or the member epoch. Negative from a client that is no member.
    pub generation: i32,
    pub is_transactional: bool,
    pub version: i16,
}

impl Committer {
    fn names_topics_by_id(&self) -> bool {
        self.version >= if self.is_transactional { 6 } else { 10 }
    }

    /// Older versions know only ILLEGAL_GENERATION for a missing group or a stale epoch.
    fn in_own_terms(&self, code: ErrorCode) -> ErrorCode {
        let is_old = self.version < if self.is_transactional { 6 } else { 9 };
        match code {
            ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::STALE_MEMBER_EPOCH if is_old => ErrorCode::ILLEGAL_GENERATION,
            code => code,
        }
    }
}

#[derive(Debug)]
struct CommitTopic {
    name: Arc<str>,
    id: Uuid,
    partitions: Vec<CommitPartition>,
}

#[derive(Debug)]
struct CommitPartition {
    index: i32,
    offset: Offset,
    leader_epoch: LeaderEpoch,
    metadata: String,
    /// Why this partition is left out.
    fault: Option<ErrorCode>,
}

impl CommitPartition {
    fn new(index: i32, offset: Offset, leader_epoch: LeaderEpoch, metadata: Option<String>) -> Self {
        Self { index, offset, leader_epoch, metadata: metadata.unwrap_or_default(), fault: None }
    }

    fn is_unknown(&self) -> bool {
        self.fault.is_some_and(|fault| fault != ErrorCode::OFFSET_METADATA_TOO_LARGE)
    }

    fn code(&self, outcome: Result<(), ErrorCode>) -> ErrorCode {
        outcome.err().filter(|_| !self.is_unknown()).or(self.fault).unwrap_or_default()
    }
}

/// A request to commit offsets, with its topics looked up.
#[derive(Debug)]
pub struct Commit {
    group_id: String,
    committer: Committer,
    retention_ms: i64,
    topics: Vec<CommitTopic>,
}

/// The two requests have the same fields in types of their own.
macro_rules! commit_from {
    ($request:ident, $version:expr, transactional: $is_transactional:expr, retention: $retention_ms:expr) => {{
        let topics = $request.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.into_iter().map(|it| {
                CommitPartition::new(
                    it.partition_index,
                    it.committed_offset,
                    it.committed_leader_epoch,
                    it.committed_metadata,
                )
            });
            CommitTopic { name: topic.name.into(), id: topic.topic_id, partitions: partitions.collect() }
        });
        let committer = Committer {
            member_id: $request.member_id,
            instance_id: $request.group_instance_id,
            generation: $request.generation_id_or_member_epoch,
            is_transactional: $is_transactional,
            version: $version,
        };
        Commit { group_id: $request.group_id, committer, retention_ms: $retention_ms, topics: topics.collect() }
    }};
}

/// And so have the two responses.
macro_rules! response_from {
    ($commit:ident, $outcome:ident, $response:ident, $topic:ident, $partition:ident) => {{
        let partition = |it: &CommitPartition| $partition {
            partition_index: it.index,
            error_code: it.code($outcome),
            ..Default::default()
        };
        let topics = $commit.topics.iter().map(|topic| $topic {
            name: topic.name.to_string(),
            topic_id: topic.id,
            partitions: topic.partitions.iter().map(partition).collect(),
            ..Default::default()
        });
        $response { topics: topics.collect(), ..Default::default() }
    }};
}

impl Commit {
    pub fn new(request: OffsetCommitRequest, version: i16, config: &BrokerConfig, image: &Image) -> Self {
        commit_from!(request, version, transactional: false, retention: request.retention_time_ms)
            .resolved(config, image)
    }

    pub fn transactional(request: TxnOffsetCommitRequest, version: i16, config: &BrokerConfig, image: &Image) -> Self {
        commit_from!(request, version, transactional: true, retention: NO_EXPIRY).resolved(config, image)
    }

    pub fn group_id(&self) -> &str {
        &self.group_id
    }

    /// Whether any partition exists. If none does, the coordinator is not asked.
    pub fn has_partitions(&self) -> bool {
        self.topics.iter().flat_map(|topic| &topic.partitions).any(|partition| !partition.is_unknown())
    }

    /// The response, given what the coordinator made of the commit.
    pub fn response(&self, outcome: Result<(), ErrorCode>) -> OffsetCommitResponse {
        response_from!(self, outcome, OffsetCommitResponse, OffsetCommitResponseTopic, OffsetCommitResponsePartition)
    }

    /// As [`Commit::response`], for TxnOffsetCommit.
    pub fn transactional_response(&self, outcome: Result<(), ErrorCode>) -> TxnOffsetCommitResponse {
        response_from!(
            self,
            outcome,
            TxnOffsetCommitResponse,
            TxnOffsetCommitResponseTopic,
            TxnOffsetCommitResponsePartition
        )
    }

    fn resolved(mut self, config: &BrokerConfig, image: &Image) -> Self {
        let metadata_limit = usize::try_from(config.get(broker::OFFSET_METADATA_MAX_BYTES)).unwrap_or(0);
        let by_id = self.committer.names_topics_by_id();
        for topic in &mut self.topics {
            let found = if by_id { image.topic_by_id(topic.id) } else { image.topic(&topic.name) };
            if let Some(found) = found {
                (topic.name, topic.id) = (found.name.clone(), found.id);
            }
            for partition in &mut topic.partitions {
                partition.fault = match found.map(|topic| topic.partition(partition.index)) {
                    None if by_id => Some(ErrorCode::UNKNOWN_TOPIC_ID),
                    None | Some(None) => Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
                    // Despite the setting's name, Kafka counts Java's characters.
                    Some(Some(_)) => (partition.metadata.encode_utf16().count() > metadata_limit)
                        .then_some(ErrorCode::OFFSET_METADATA_TOO_LARGE),
                };
            }
        }
        self
    }

    fn accepted(&self) -> impl Iterator<Item = (&CommitTopic, &CommitPartition)> {
        let all = self.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |partition| (topic, partition)));
        all.filter(|(_, partition)| partition.fault.is_none())
    }

    fn values(&self, now: Now) -> impl Iterator<Item = (TopicPartition, OffsetCommitValue)> {
        let expire_timestamp = match self.retention_ms {
            NO_EXPIRY => NO_EXPIRY,
            retention_ms => now.unix_ms.saturating_add(retention_ms),
        };
        self.accepted().map(move |(topic, partition)| {
            let value = OffsetCommitValue {
                offset: partition.offset,
                leader_epoch: partition.leader_epoch,
                metadata: partition.metadata.clone(),
                commit_timestamp: now.unix_ms,
                expire_timestamp,
                topic_id: topic.id,
                ..Default::default()
            };
            (TopicPartition::new(topic.name.clone(), partition.index), value)
        })
    }
}

impl GroupShard {
    /// OffsetCommit.
    pub fn commit(&mut self, commit: &Commit, now: Now) -> Result<(), ErrorCode> {
        let records = self.prepare_commit(commit, now)?;
        self.outbox.records.extend(records);
        for (partition, value) in commit.values(now) {
            self.groups.entry(commit.group_id.clone()).or_default().offsets.insert(partition, value, None);
        }
        Ok(())
    }

    /// Checks a commit and returns its records, but stores nothing. The log may refuse a transactional write because
    /// of its producer, so the caller appends those first, and then replays them.
    pub fn prepare_commit(&mut self, commit: &Commit, now: Now) -> Result<Vec<Record>, ErrorCode> {
        let committer = &commit.committer;
        let partitions = commit.accepted().map(|(topic, partition)| (topic.id, partition.index));
        self.with_group(&commit.group_id, now, |group, step| match &mut group.membership {
            Membership::Classic(group) => group.check_commit(committer, step),
            Membership::Consumer(group) => group.check_commit(committer, partitions),
            Membership::Streams(group) => {
                group.check_commit(committer, commit.accepted().map(|(topic, it)| (&*topic.name, it.index)))
            }
            Membership::Share(_) => Err(ErrorCode::GROUP_ID_NOT_FOUND),
        })
        .unwrap_or(if committer.generation < 0 { Ok(()) } else { Err(ErrorCode::GROUP_ID_NOT_FOUND) })
        .map_err(|code| committer.in_own_terms(code))?;

        let mut records = Vec::new();
        let mut bytes = 0;
        for (partition, value) in commit.values(now) {
            // Only version 1 has a place for an expiry time.
            let version = if value.expire_timestamp == NO_EXPIRY { 4 } else { 1 };
            let record = Record::new(&key(&commit.group_id, &partition), &value, version);
            bytes += record.size();
            if !self.cluster.fits(bytes) {
                return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
            }
            records.push(record);
        }
        Ok(records)
    }
}
