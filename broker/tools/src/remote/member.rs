//! A member of a consumer group. It speaks the classic protocol with the range assignor, which groups of either protocol
//! and the defaults of all common clients accept.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kraftd_client::admin::{accept, embedded};
use kraftd_protocol::consumer_protocol_assignment::TopicPartition as Share;
use kraftd_protocol::join_group_request::JoinGroupRequestProtocol;
use kraftd_protocol::join_group_response::JoinGroupResponseMember;
use kraftd_protocol::leave_group_request::MemberIdentity;
use kraftd_protocol::sync_group_request::SyncGroupRequestAssignment;
use kraftd_protocol::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest,
    Message, SyncGroupRequest,
};
use kraftd_wire::{ErrorCode, NodeId, TopicPartition};

use super::offsets::Offsets;
use super::{Cluster, code_of};

const PROTOCOL_TYPE: &str = "consumer";
const ASSIGNOR: &str = "range";
// These three are the Java consumer's defaults.
const SESSION_TIMEOUT_MS: i32 = 45_000;
const REBALANCE_TIMEOUT_MS: i32 = 300_000;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
/// A join is answered once the slowest member has come back.
const JOIN_TIMEOUT: Duration = Duration::from_millis(REBALANCE_TIMEOUT_MS as u64 + 5_000);
/// The group has gone on without this generation.
const OUTDATED: [ErrorCode; 3] =
    [ErrorCode::REBALANCE_IN_PROGRESS, ErrorCode::ILLEGAL_GENERATION, ErrorCode::UNKNOWN_MEMBER_ID];

/// By topic, how many partitions it has.
type Sizes = BTreeMap<String, usize>;

pub struct Member<'a> {
    cluster: &'a Cluster,
    group: &'a str,
    topic: &'a str,
    /// Empty until the coordinator has given one.
    id: String,
    generation: i32,
    /// Forgotten after any failure.
    coordinator: Option<NodeId>,
    /// What the assignment was made for, if this member made it. Then it must notice when that changes.
    assigned_for: Option<Sizes>,
    next_heartbeat: Instant,
}

fn is_outdated(error: &anyhow::Error) -> bool {
    code_of(error).is_some_and(|code| OUTDATED.contains(&code))
}

impl<'a> Member<'a> {
    pub fn new(cluster: &'a Cluster, group: &'a str, topic: &'a str) -> Self {
        let id = String::new();
        Self {
            cluster,
            group,
            topic,
            id,
            generation: -1,
            coordinator: None,
            assigned_for: None,
            next_heartbeat: Instant::now(),
        }
    }

    /// Runs `call` with the coordinator, and again while it fails for a reason that passes.
    async fn with_coordinator<T>(&mut self, call: impl AsyncFn(&mut Self, NodeId) -> Result<T>) -> Result<T> {
        let cluster = self.cluster;
        let attempt = async || {
            let coordinator = match self.coordinator.take() {
                Some(known) => known,
                None => cluster.coordinator(self.group).await?,
            };
            let answer = call(self, coordinator).await?;
            self.coordinator = Some(coordinator);
            Ok(answer)
        };
        cluster.patiently(attempt).await
    }

    /// Takes part in a rebalance, and gives this member's partitions.
    pub async fn join(&mut self) -> Result<Vec<TopicPartition>> {
        loop {
            match self.with_coordinator(async |member, coordinator| member.rebalance(coordinator).await).await {
                Ok(assigned) => return Ok(assigned),
                Err(error) if code_of(&error) == Some(ErrorCode::UNKNOWN_MEMBER_ID) => self.id.clear(),
                Err(error) if is_outdated(&error) || code_of(&error) == Some(ErrorCode::MEMBER_ID_REQUIRED) => {}
                Err(error) => return Err(error.context(format!("cannot join the group {:?}", self.group))),
            }
        }
    }

    async fn rebalance(&mut self, coordinator: NodeId) -> Result<Vec<TopicPartition>> {
        let subscription = ConsumerProtocolSubscription { topics: vec![self.topic.to_owned()], ..Default::default() };
        let metadata = subscription.encode_prefixed(0);
        let request = JoinGroupRequest {
            group_id: self.group.to_owned(),
            session_timeout_ms: SESSION_TIMEOUT_MS,
            rebalance_timeout_ms: REBALANCE_TIMEOUT_MS,
            member_id: self.id.clone(),
            protocol_type: PROTOCOL_TYPE.to_owned(),
            protocols: vec![JoinGroupRequestProtocol { name: ASSIGNOR.to_owned(), metadata, ..Default::default() }],
            ..Default::default()
        };
        let joined =
            self.cluster.ask_broker_within(coordinator, JOIN_TIMEOUT, async |it| it.call(&request).await).await?;
        if [ErrorCode::NONE, ErrorCode::MEMBER_ID_REQUIRED].contains(&joined.error_code) {
            self.id = joined.member_id;
        }
        accept(joined.error_code, None)?;
        self.generation = joined.generation_id;
        self.assigned_for = None;
        let assignments = if joined.leader == self.id { self.assign(joined.members).await? } else { Vec::new() };

        let request = SyncGroupRequest {
            group_id: self.group.to_owned(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            protocol_type: Some(PROTOCOL_TYPE.to_owned()),
            protocol_name: Some(ASSIGNOR.to_owned()),
            assignments,
            ..Default::default()
        };
        let synced =
            self.cluster.ask_broker_within(coordinator, JOIN_TIMEOUT, async |it| it.call(&request).await).await?;
        accept(synced.error_code, None)?;
        self.next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
        let assignment = embedded::<ConsumerProtocolAssignment>(synced.assignment);
        let shares = assignment.into_iter().flat_map(|(it, _)| it.assigned_partitions);
        let indexes = shares.filter(|it| it.topic == self.topic).flat_map(|it| it.partitions);
        Ok(indexes.map(|index| TopicPartition::new(self.topic, index)).collect())
    }

    /// As the group's leader, shares out the topics of every member.
    async fn assign(&mut self, members: Vec<JoinGroupResponseMember>) -> Result<Vec<SyncGroupRequestAssignment>> {
        let subscriptions = BTreeMap::from_iter(members.into_iter().map(|member| {
            let subscription = embedded::<ConsumerProtocolSubscription>(member.metadata);
            (member.member_id, subscription.into_iter().flat_map(|(it, _)| it.topics).collect())
        }));
        let sizes = self.sizes(subscriptions.values().flatten()).await?;
        let assignments = ranges(&subscriptions, &sizes).into_iter().map(|(member, assigned_partitions)| {
            let assignment =
                ConsumerProtocolAssignment { assigned_partitions, ..Default::default() }.encode_prefixed(0);
            SyncGroupRequestAssignment { member_id: member.to_owned(), assignment, ..Default::default() }
        });
        let assignments = assignments.collect();
        self.assigned_for = Some(sizes);
        Ok(assignments)
    }

    async fn sizes(&self, topics: impl Iterator<Item = &String>) -> Result<Sizes> {
        let topics = Vec::from_iter(BTreeSet::from_iter(topics.map(String::as_str)));
        let view = self.cluster.view_of(&topics, false).await?;
        let size = |topic: &str| view.topics.get(topic).map_or(0, |it| it.partitions.len());
        Ok(topics.into_iter().map(|topic| (topic.to_owned(), size(topic))).collect())
    }

    pub fn is_heartbeat_due(&self) -> bool {
        Instant::now() >= self.next_heartbeat
    }

    /// Says whether the assignment still holds. If not, the member must join again.
    pub async fn heartbeat(&mut self) -> Result<bool> {
        self.next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
        let request = HeartbeatRequest {
            group_id: self.group.to_owned(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            ..Default::default()
        };
        let beat = async |member: &mut Self, coordinator: NodeId| {
            let answer = member.cluster.ask_broker(coordinator, async |it| it.call(&request).await).await??;
            accept(answer.error_code, None)?;
            let Some(sizes) = &member.assigned_for else { return Ok(true) };
            Ok(member.sizes(sizes.keys()).await? == *sizes)
        };
        match self.with_coordinator(beat).await {
            Err(error) if is_outdated(&error) => Ok(false),
            outcome => outcome.with_context(|| format!("cannot stay in the group {:?}", self.group)),
        }
    }

    pub async fn committed(&mut self) -> Result<Offsets> {
        let fetch =
            async |member: &mut Self, coordinator: NodeId| member.cluster.committed(member.group, coordinator).await;
        self.with_coordinator(fetch)
            .await
            .with_context(|| format!("cannot read the offsets of the group {:?}", self.group))
    }

    /// Says whether the group took them. It does not once it has given the partitions to others.
    pub async fn commit(&mut self, offsets: &Offsets) -> Result<bool> {
        let commit = async |member: &mut Self, coordinator: NodeId| {
            let Self { cluster, group, id, generation, .. } = &*member;
            let verdicts =
                cluster.ask_broker(coordinator, async |it| it.commit_offsets_as(group, id, *generation, offsets).await);
            verdicts.await??.into_iter().try_for_each(|(name, verdict)| verdict.with_context(|| name.to_string()))
        };
        match self.with_coordinator(commit).await {
            Ok(()) => Ok(true),
            Err(error) if is_outdated(&error) => Ok(false),
            Err(error) => Err(error.context(format!("cannot commit the offsets of the group {:?}", self.group))),
        }
    }

    /// Spares the others the wait for this member's session to end, which is all that a failure here costs.
    pub async fn leave(&mut self) {
        if self.id.is_empty() {
            return;
        }
        let request = LeaveGroupRequest {
            group_id: self.group.to_owned(),
            member_id: self.id.clone(),
            members: vec![MemberIdentity { member_id: self.id.clone(), ..Default::default() }],
            ..Default::default()
        };
        if let Ok(coordinator) = self.cluster.coordinator(self.group).await {
            _ = self.cluster.ask_broker(coordinator, async |it| it.call(&request).await).await;
        }
    }
}

/// Gives each topic's readers a run of its partitions, in the order of their ids. The first get the odd ones.
fn ranges<'a>(subscriptions: &'a BTreeMap<String, BTreeSet<String>>, sizes: &Sizes) -> BTreeMap<&'a str, Vec<Share>> {
    let mut shares = BTreeMap::from_iter(subscriptions.keys().map(|member| (member.as_str(), Vec::new())));
    for (topic, &size) in sizes {
        let readers = Vec::from_iter(subscriptions.iter().filter(|(_, topics)| topics.contains(topic)));
        let mut indexes = 0..size as i32;
        for (done, (member, _)) in readers.iter().enumerate() {
            let count = indexes.len().div_ceil(readers.len() - done);
            let share = Share {
                topic: topic.clone(),
                partitions: indexes.by_ref().take(count).collect(),
                ..Default::default()
            };
            shares.entry(member.as_str()).or_default().extend((count > 0).then_some(share));
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_goes_to_one_of_its_topics_readers() {
        let topics = |names: &[&str]| names.iter().map(ToString::to_string).collect();
        let subscriptions = [("a", &["t", "u"][..]), ("b", &["t", "u", "absent"]), ("c", &["t"]), ("d", &[])];
        let subscriptions = subscriptions.map(|(member, names)| (member.to_owned(), topics(names))).into();
        let sizes = [("t", 5), ("u", 1), ("absent", 0)].map(|(topic, size)| (topic.to_owned(), size)).into();
        let shown = ranges(&subscriptions, &sizes).into_iter().map(|(member, shares)| {
            let shares = shares.iter().map(|it| format!(" {}{:?}", it.topic, it.partitions));
            format!("{member}:{}", String::from_iter(shares))
        });
        assert_eq!(Vec::from_iter(shown), ["a: t[0, 1] u[0]", "b: t[2, 3]", "c: t[4]", "d:"]);
    }
}
