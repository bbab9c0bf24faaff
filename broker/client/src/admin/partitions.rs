//! Partitions: where their replicas are, who leads them, and where they begin and end.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_protocol::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kraftd_protocol::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use kraftd_protocol::describe_log_dirs_response::DescribeLogDirsResult;
use kraftd_protocol::elect_leaders_request::TopicPartitions;
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_protocol::list_partition_reassignments_response::OngoingPartitionReassignment;
use kraftd_protocol::{
    AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest, ApiKey, DescribeLogDirsRequest,
    ElectLeadersRequest, ListOffsetsRequest, ListPartitionReassignmentsRequest,
};
use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::{Verdict, accept, by_topic};
use crate::{Connection, Error};

/// The one asker that a follower answers too, and with its log's very end.
const DEBUGGER: NodeId = NodeId(-2);
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

/// Whether a reassignment may give a partition another number of replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReplicationFactor {
    MayChange,
    MustStay,
}

/// Which replica is to lead, numbered as in the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Election {
    /// The first, if it is in sync.
    Preferred = 0,
    /// Any that is alive, for a partition with no leader.
    Unclean = 1,
}

/// Which offset of a partition is wanted.
#[derive(Debug, Clone, Copy)]
pub enum Mark {
    Start,
    HighWatermark,
    LastStable,
    LogEnd,
    /// The first that is on the broker's own disk.
    LocalStart,
    /// The last that has a copy in tiered storage, or [`Offset::NONE`].
    LastTiered,
    /// The first at or after this time, or [`Offset::NONE`].
    Time(i64),
}

impl Connection {
    /// The reassignments that are under way.
    pub async fn reassignments(&mut self) -> Result<BTreeMap<TopicPartition, OngoingPartitionReassignment>, Error> {
        let request = ListPartitionReassignmentsRequest { timeout_ms: self.timeout_ms(), ..Default::default() };
        let answer = self.call(&request).await?;
        self.accept(ApiKey::ListPartitionReassignments, answer.error_code, answer.error_message)?;
        let mut moves = BTreeMap::new();
        for topic in answer.topics {
            for it in topic.partitions {
                moves.insert(TopicPartition::new(topic.name.as_str(), it.partition_index), it);
            }
        }
        Ok(moves)
    }

    /// Moves each partition to the replicas beside it. `None` takes its move back.
    pub async fn reassign(
        &mut self,
        moves: &[(TopicPartition, Option<Vec<NodeId>>)],
        factor: ReplicationFactor,
    ) -> Result<Vec<(TopicPartition, Verdict)>, Error> {
        let topics = by_topic(moves.iter().map(|(name, replicas)| {
            let replicas = replicas.clone();
            (name, ReassignablePartition { partition_index: name.partition, replicas, ..Default::default() })
        }));
        let topic = |(name, partitions)| ReassignableTopic { name, partitions, ..Default::default() };
        let request = AlterPartitionReassignmentsRequest {
            timeout_ms: self.timeout_ms(),
            allow_replication_factor_change: factor == ReplicationFactor::MayChange,
            topics: topics.into_iter().map(topic).collect(),
            ..Default::default()
        };
        let answer = self.call(&request).await?;
        self.accept(ApiKey::AlterPartitionReassignments, answer.error_code, answer.error_message)?;
        let mut verdicts = Vec::new();
        for topic in answer.responses {
            for it in topic.partitions {
                let name = TopicPartition::new(topic.name.as_str(), it.partition_index);
                verdicts.push((name, accept(it.error_code, it.error_message)));
            }
        }
        Ok(verdicts)
    }

    /// `None` stands for every partition that needs it.
    pub async fn elect_leaders(
        &mut self,
        election: Election,
        partitions: Option<&[TopicPartition]>,
    ) -> Result<Vec<(TopicPartition, Verdict)>, Error> {
        let topics = partitions.map(|names| by_topic(names.iter().map(|name| (name, name.partition))));
        let topic = |(topic, partitions)| TopicPartitions { topic, partitions, ..Default::default() };
        let request = ElectLeadersRequest {
            election_type: election as i8,
            topic_partitions: topics.map(|topics| topics.into_iter().map(topic).collect()),
            timeout_ms: self.timeout_ms(),
            ..Default::default()
        };
        let answer = self.call(&request).await?;
        self.accept(ApiKey::ElectLeaders, answer.error_code, None)?;
        let mut verdicts = Vec::new();
        for topic in answer.replica_election_results {
            for it in topic.partition_result {
                let name = TopicPartition::new(topic.topic.as_str(), it.partition_id);
                verdicts.push((name, accept(it.error_code, it.error_message)));
            }
        }
        Ok(verdicts)
    }

    /// This broker's directories, each with all its replicas. The codes of single directories are left in place.
    pub async fn log_dirs(&mut self) -> Result<Vec<DescribeLogDirsResult>, Error> {
        self.describe_log_dirs(DescribeLogDirsRequest { topics: None, ..Default::default() }).await
    }

    /// The same without the replicas, so that the answer is small however many there are.
    pub async fn bare_log_dirs(&mut self) -> Result<Vec<DescribeLogDirsResult>, Error> {
        self.describe_log_dirs(DescribeLogDirsRequest { topics: Some(Vec::new()), ..Default::default() }).await
    }

    /// Starts to move each of the broker's replicas to the log directory beside it.
    pub async fn move_replicas(&mut self, moves: &[(TopicPartition, String)]) -> Result<Vec<Verdict>, Error> {
        let dir = |path: &String| {
            let bound = moves.iter().filter(|(_, to)| to == path).map(|(name, _)| (name, name.partition));
            let topic = |(name, partitions)| AlterReplicaLogDirTopic { name, partitions, ..Default::default() };
            let topics = by_topic(bound).into_iter().map(topic).collect();
            AlterReplicaLogDir { path: path.clone(), topics, ..Default::default() }
        };
        let dirs = BTreeSet::from_iter(moves.iter().map(|(_, path)| path)).into_iter().map(dir).collect();
        let answer = self.call(&AlterReplicaLogDirsRequest { dirs, ..Default::default() }).await?;
        Ok(answer
            .results
            .into_iter()
            .flat_map(|topic| topic.partitions)
            .map(|it| accept(it.error_code, None))
            .collect())
    }

    async fn describe_log_dirs(
        &mut self,
        request: DescribeLogDirsRequest,
    ) -> Result<Vec<DescribeLogDirsResult>, Error> {
        let answer = self.call(&request).await?;
        self.accept(ApiKey::DescribeLogDirs, answer.error_code, None)?;
        Ok(answer.results)
    }

    /// Only a partition's leader answers, but for [`Mark::LogEnd`].
    pub async fn list_offsets(
        &mut self,
        partitions: &[&TopicPartition],
        mark: Mark,
    ) -> Result<Vec<(TopicPartition, Verdict<Offset>)>, Error> {
        let timestamp = match mark {
            Mark::Start => EARLIEST,
            Mark::HighWatermark | Mark::LastStable | Mark::LogEnd => LATEST,
            Mark::LocalStart => EARLIEST_LOCAL,
            Mark::LastTiered => LATEST_TIERED,
            Mark::Time(ms) => ms.max(0),
        };
        let wanted = |partition_index| ListOffsetsPartition { partition_index, timestamp, ..Default::default() };
        let topics = by_topic(partitions.iter().map(|name| (*name, wanted(name.partition))));
        let topic = |(name, partitions)| ListOffsetsTopic { name, partitions, ..Default::default() };
        let request = ListOffsetsRequest {
            replica_id: if matches!(mark, Mark::LogEnd) { DEBUGGER } else { NodeId::NONE },
            isolation_level: matches!(mark, Mark::LastStable).into(),
            topics: topics.into_iter().map(topic).collect(),
            timeout_ms: self.timeout_ms(),
            ..Default::default()
        };
        let mut verdicts = Vec::new();
        for topic in self.call(&request).await?.topics {
            for it in topic.partitions {
                let name = TopicPartition::new(topic.name.as_str(), it.partition_index);
                verdicts.push((name, accept(it.error_code, None).map(|()| it.offset)));
            }
        }
        Ok(verdicts)
    }
}
