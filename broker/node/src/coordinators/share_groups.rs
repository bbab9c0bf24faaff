//! What a share group's coordinator has the share coordinator do: create, reset, read and delete the group's state.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use kraftd_coordinator::group::{GroupShard, Initialization, STATE_CHANGE_TIMEOUT};
use kraftd_coordinator::runtime::Outcome;
use kraftd_coordinator::share::{PartitionId, ShareKey, StateRequest};
use kraftd_log::Bound;
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_protocol::read_share_group_state_summary_response::PartitionResult as Summary;
use kraftd_protocol::{
    DeleteShareGroupStateRequest, InitializeShareGroupStateRequest, ListOffsetsRequest,
    ReadShareGroupStateSummaryRequest, initialize_share_group_state_request,
};
use kraftd_wire::{ApiError, ErrorCode, Instant, LeaderEpoch, NodeId, Now, Offset, Uuid};

use super::groups::Groups;
use super::runtime::Address;
use super::share_state::ShareStates;
use crate::peer::Dialer;
use crate::replicas::{Lookup, Replicas, Target};
use crate::shared::Shared;
use crate::special_times::LATEST;
use crate::to_brokers::ToBrokers;

/// How many partitions are asked about together.
const CALLS_AT_ONCE: usize = 256;

type Outcomes<T> = BTreeMap<PartitionId, Result<T, ApiError>>;

/// How far a group has come in a partition.
pub(crate) struct Standing {
    pub start: Offset,
    pub leader_epoch: LeaderEpoch,
    /// How many records are not finished, if that is known (KIP-1226).
    pub lag: Option<i64>,
}

pub(crate) struct ShareGroups {
    pub shared: Arc<Shared>,
    pub groups: Arc<Groups>,
    states: Arc<ShareStates>,
    replicas: Arc<Replicas>,
    to_leaders: ToBrokers,
}

impl ShareGroups {
    pub fn new(
        dialer: &Dialer,
        groups: &Arc<Groups>,
        states: &Arc<ShareStates>,
        replicas: &Arc<Replicas>,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared: dialer.shared.clone(),
            groups: groups.clone(),
            states: states.clone(),
            replicas: replicas.clone(),
            to_leaders: ToBrokers::new(dialer, "share-lag"),
        })
    }

    /// Carries out what the group's shard has asked for, and tells it the outcome.
    pub async fn initialize(&self, group: &Arc<str>, wanted: Initialization) -> Result<Outcomes<()>, ErrorCode> {
        let Initialization { state_epoch, starts } = wanted;
        let parts = Vec::from_iter(starts.into_iter().map(|(id, start_offset)| {
            (
                id,
                initialize_share_group_state_request::PartitionData { state_epoch, start_offset, ..Default::default() },
            )
        }));
        let answers = self.call_each::<InitializeShareGroupStateRequest>(group, parts).await;
        let outcomes = Vec::from_iter(answers.iter().map(|(id, answer)| (*id, answer.is_ok())));
        self.run(group, move |shard, group, now| shard.on_share_state_initialized(group, state_epoch, &outcomes, now))
            .await?;
        Ok(answers.into_iter().map(|(id, answer)| (id, answer.map(drop))).collect())
    }

    /// AlterShareGroupOffsets, for partitions that exist.
    pub async fn reset(
        &self,
        group: &Arc<str>,
        starts: BTreeMap<PartitionId, Offset>,
    ) -> Result<Outcomes<()>, ApiError> {
        let wanted = self.run(group, |shard, group, now| shard.reset_share_state(group, starts, now)).await??;
        Ok(self.initialize(group, wanted).await?)
    }

    /// DeleteShareGroupOffsets. It gives an outcome for those of the topics that the group has state for.
    pub async fn delete_offsets(
        &self,
        group: &Arc<str>,
        topic_ids: Vec<Uuid>,
    ) -> Result<BTreeMap<Uuid, Result<(), ApiError>>, ApiError> {
        let doom = move |shard: &mut GroupShard, group: &str, now| {
            shard.doom_share_state(group, |id| topic_ids.contains(&id), now)
        };
        let doomed = self.run(group, doom).await??;
        Ok(self.delete_state(group, doomed).await?)
    }

    /// DeleteGroups, for a group of any type.
    pub async fn delete_group(&self, group: &Arc<str>) -> Result<(), ErrorCode> {
        // The second round finds state only if a member has come and gone meanwhile.
        for _ in 0..2 {
            let doomed = self.run(group, GroupShard::delete_unless_state_remains).await??;
            if doomed.is_empty() {
                return Ok(());
            }
            let outcomes = self.delete_state(group, doomed).await?;
            outcomes.into_values().try_for_each(|outcome| outcome.map_err(|error| error.code))?;
        }
        Err(ErrorCode::NON_EMPTY_GROUP)
    }

    /// DescribeShareGroupOffsets, for partitions that exist.
    pub async fn standings(&self, group: &Arc<str>, partitions: Vec<PartitionId>) -> Outcomes<Standing> {
        let parts = Vec::from_iter(partitions.into_iter().map(|id| (id, Default::default())));
        let summaries = self.call_each::<ReadShareGroupStateSummaryRequest>(group, parts).await;
        let deadline = self.shared.after(STATE_CHANGE_TIMEOUT / 3);
        let mut standings = BTreeMap::new();
        for (id, summary) in summaries {
            standings.insert(id, async { Ok(self.standing(id, summary?, deadline).await) }.await);
        }
        standings
    }

    async fn standing(&self, id: PartitionId, summary: Summary, deadline: Instant) -> Standing {
        let Summary { start_offset: start, leader_epoch, delivery_complete_count: finished, .. } = summary;
        let has_begun = start.known().is_some() && finished >= 0;
        let end = if has_begun { self.high_watermark(id, deadline).await } else { None };
        Standing { start, leader_epoch, lag: end.map(|end| (end - start - i64::from(finished)).max(0)) }
    }

    async fn high_watermark(&self, (topic_id, index): PartitionId, deadline: Instant) -> Option<Offset> {
        let metadata = self.shared.metadata.get();
        let topic = metadata.image.topic_by_id(topic_id)?;
        let leader = topic.partition(index)?.leader.known()?;
        if leader == self.shared.id {
            let lookup = Lookup::of_leader(Target::Latest, Bound::HighWatermark);
            return Some(self.replicas.find(Some(topic), index).ok()?.look_up(lookup).await.ok()??.offset);
        }
        let partitions = vec![ListOffsetsPartition { partition_index: index, timestamp: LATEST, ..Default::default() }];
        let topics = vec![ListOffsetsTopic { name: topic.name.to_string(), partitions, ..Default::default() }];
        let request = ListOffsetsRequest { replica_id: NodeId::NONE, topics, ..Default::default() };
        let response = self.to_leaders.call(leader, &request, deadline).await.ok()?;
        response.topics.first()?.partitions.first()?.offset.known()
    }

    async fn delete_state(
        &self,
        group: &Arc<str>,
        doomed: Vec<PartitionId>,
    ) -> Result<BTreeMap<Uuid, Result<(), ApiError>>, ErrorCode> {
        let parts = Vec::from_iter(doomed.into_iter().map(|id| (id, Default::default())));
        let mut outcomes = BTreeMap::new();
        for ((topic_id, _), answer) in self.call_each::<DeleteShareGroupStateRequest>(group, parts).await {
            let outcome = outcomes.entry(topic_id).or_insert(Ok(()));
            if let Err(error) = answer {
                *outcome = Err(error);
            }
        }
        let deleted = Vec::from_iter(outcomes.iter().filter(|(_, outcome)| outcome.is_ok()).map(|(id, _)| *id));
        self.run(group, move |shard, group, now| shard.on_share_state_deleted(group, &deleted, now)).await?;
        Ok(outcomes)
    }

    async fn call_each<R: StateRequest>(
        &self,
        group: &Arc<str>,
        parts: Vec<(PartitionId, R::Part)>,
    ) -> Outcomes<R::Answer> {
        let deadline = self.shared.after(STATE_CHANGE_TIMEOUT);
        let mut answers = BTreeMap::new();
        for chunk in parts.chunks(CALLS_AT_ONCE) {
            let mut calls = Vec::new();
            for (id, part) in chunk {
                let key = ShareKey::new(group, *id);
                calls.push(async move { (*id, self.states.call::<R>(&key, part.clone(), deadline).await) });
            }
            answers.extend(join_all(calls).await);
        }
        answers
    }

    /// A refusal waits for the log too: a retry must not hear that something is gone before that is committed.
    async fn run<R: Send + 'static>(
        &self,
        group: &Arc<str>,
        operation: impl FnOnce(&mut GroupShard, &str, Now) -> R + Send + 'static,
    ) -> Result<R, ErrorCode> {
        let id = group.clone();
        self.groups.run(Address::Key(group), move |shard, now| Outcome::OnceCommitted(operation(shard, &id, now))).await
    }
}
