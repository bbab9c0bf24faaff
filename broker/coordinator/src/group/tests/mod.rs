//! The rules of groups, tested through the shard's public face.

mod classic;
mod consumer;
mod migration;
mod offsets;
mod share;
mod stalls;
mod streams;

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use bytes::Bytes;
use kraftd_metadata::ResourceKind;
use kraftd_protocol::consumer_group_heartbeat_request::TopicPartitions;
use kraftd_protocol::join_group_request::JoinGroupRequestProtocol;
use kraftd_protocol::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kraftd_protocol::sync_group_request::SyncGroupRequestAssignment;
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, Offset, Uuid};

use super::assignor::{Partitions, by_topic};
use super::*;

const GROUP: &str = "g";
/// Topic `a`, with four partitions.
const A: Uuid = Uuid(1000);
const SESSION_SECONDS: u64 = 10;
const REBALANCE_SECONDS: u64 = 30;

/// A shard with its log, its clock and its cluster.
struct Bench {
    shard: GroupShard,
    config: BrokerConfig,
    image: Image,
    log: Vec<Entry>,
    /// Meanwhile records are appended, and not committed.
    is_stalled: bool,
    open: Round,
    now: Now,
}

impl Bench {
    fn new() -> Self {
        Self::with(&[])
    }

    fn with(settings: &[(&str, &str)]) -> Self {
        let prompt = [("group.initial.rebalance.delay.ms", "0"), ("group.consumer.assignment.interval.ms", "0")];
        let settings: BTreeMap<_, _> = prompt.iter().chain(settings).copied().collect();
        let config = BrokerConfig::from_pairs(settings).unwrap();
        let shard = GroupShard::new(NodeId(1), config.clone(), 0);
        let now = Now { instant: Instant::ZERO, unix_ms: 1_000_000 };
        let mut bench = Self {
            shard,
            config,
            image: Image::default(),
            log: Vec::new(),
            is_stalled: false,
            open: Round::INHERITED,
            now,
        };
        bench.shard.activate(&bench.image, now);
        bench.apply(FeatureLevelRecord { name: "group.version".into(), feature_level: 1, ..Default::default() });
        bench.create_topic("a", A, 4);
        bench
    }

    fn apply(&mut self, record: impl Into<MetadataRecord>) {
        self.image.replay(&record.into()).unwrap();
        self.shard.update_image(&self.image, self.now);
        self.settle();
    }

    fn create_topic(&mut self, name: &str, topic_id: Uuid, partitions: i32) {
        self.apply(TopicRecord { name: name.into(), topic_id, ..Default::default() });
        (0..partitions).for_each(|index| self.add_partition(topic_id, index));
    }

    fn add_partition(&mut self, topic_id: Uuid, partition_id: i32) {
        self.apply(PartitionRecord { topic_id, partition_id, replicas: vec![NodeId(1)], ..Default::default() });
    }

    fn configure(&mut self, kind: ResourceKind, resource: &str, name: &str, value: &str) {
        let resource_name = resource.into();
        let name = name.into();
        let value = Some(value.into());
        self.apply(ConfigRecord { resource_type: kind.0, resource_name, name, value, ..Default::default() });
    }

    /// Does the runtime's part: fires what is due, commits the records and releases the answers.
    fn settle(&mut self) {
        self.shard.expire(self.now);
        let outbox = self.shard.take_outbox();
        self.log.extend(outbox.records.into_iter().map(Entry::Record));
        outbox.effects.into_iter().for_each(Answer::deliver);
        let committed = if self.is_stalled { self.shard.log.committed } else { self.open };
        self.open = self.open.next();
        self.shard.update_log(LogState { open: self.open, committed, is_under_min_isr: false }, self.now);
    }

    fn run<R>(&mut self, operation: impl FnOnce(&mut GroupShard, Now) -> R) -> R {
        let result = operation(&mut self.shard, self.now);
        self.settle();
        result
    }

    fn wait(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while let Some(deadline) = self.shard.next_deadline().filter(|deadline| *deadline <= end.instant) {
            self.now = self.now + (deadline - self.now.instant);
            self.settle();
        }
        self.now = end;
    }

    /// Another broker takes over from the log.
    fn fail_over(&mut self) {
        self.shard = GroupShard::new(NodeId(1), self.config.clone(), self.log.len() as u64);
        self.log.iter().for_each(|entry| self.shard.replay(entry.clone(), Round::SETTLED).unwrap());
        self.shard.activate(&self.image, self.now);
        self.settle();
    }

    /// Leaves the last record of each key; with `drop_tombstones`, only if it has a value.
    fn compact(&mut self, drop_tombstones: bool) {
        let mut seen = BTreeSet::new();
        self.log.reverse();
        self.log.retain(|entry| match entry {
            Entry::Record(record) => seen.insert(record.key.clone()) && !(drop_tombstones && record.value.is_none()),
            _ => true,
        });
        self.log.reverse();
    }

    /// The group's type and state, as ListGroups shows them.
    fn listed(&self) -> String {
        let groups = self.shard.list();
        groups.iter().map(|group| format!("{} {}", group.group_type, group.group_state)).collect()
    }

    fn join(&mut self, request: &JoinGroupRequest) -> Receiver<JoinGroupResponse> {
        self.join_at(if request.group_instance_id.is_some() { 9 } else { 3 }, request)
    }

    fn join_at(&mut self, version: i16, request: &JoinGroupRequest) -> Receiver<JoinGroupResponse> {
        let (waiter, response) = waiter();
        self.run(|shard, now| shard.join(request, &caller(version), waiter, now));
        response
    }

    fn sync(&mut self, member: &JoinGroupResponse, assignments: &[(&str, Bytes)]) -> Receiver<SyncGroupResponse> {
        let assignments = assignments.iter().map(|(member_id, assignment)| SyncGroupRequestAssignment {
            member_id: (*member_id).into(),
            assignment: assignment.clone(),
            ..Default::default()
        });
        let request = SyncGroupRequest {
            group_id: GROUP.into(),
            member_id: member.member_id.clone(),
            generation_id: member.generation_id,
            assignments: assignments.collect(),
            ..Default::default()
        };
        let (waiter, response) = waiter();
        self.run(|shard, now| shard.sync(&request, waiter, now));
        response
    }

    /// A stable classic group of one member, which has all of topic `a`.
    fn found(&mut self, request: &JoinGroupRequest) -> JoinGroupResponse {
        let member = self.join(request).answer();
        let all = embedded::encode_assignment(&of_a(&[0, 1, 2, 3]), 1, &self.image);
        assert_eq!(self.sync(&member, &[(&member.member_id, all)]).answer().error_code, ErrorCode::NONE);
        member
    }

    fn heartbeat(&mut self, member: &JoinGroupResponse) -> Result<(), ErrorCode> {
        let member_id = member.member_id.clone();
        let generation_id = member.generation_id;
        let request = HeartbeatRequest { group_id: GROUP.into(), member_id, generation_id, ..Default::default() };
        self.run(|shard, now| shard.heartbeat(&request, now))
    }

    fn leave(&mut self, member: &JoinGroupResponse) {
        let request =
            LeaveGroupRequest { group_id: GROUP.into(), member_id: member.member_id.clone(), ..Default::default() };
        assert_eq!(self.run(|shard, now| shard.leave(&request, 0, now)).error_code, ErrorCode::NONE);
    }

    /// Sends a consumer's full heartbeat. Like a prompt client, it then owns exactly what it is assigned.
    fn beat(&mut self, consumer: &mut Consumer) -> Result<(), ErrorCode> {
        let response = self.send(&consumer.request())?;
        consumer.epoch = response.member_epoch;
        let topics = response.assignment.iter().flat_map(|assignment| &assignment.topic_partitions);
        consumer.owned = topics.flat_map(|it| it.partitions.iter().map(|index| (it.topic_id, *index))).collect();
        Ok(())
    }

    fn send(&mut self, request: &ConsumerGroupHeartbeatRequest) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
        validate_heartbeat(request, 1, &self.config, &self.image).map_err(|error| error.code)?;
        self.run(|shard, now| shard.consumer_heartbeat(request, &caller(1), now)).map_err(|error| error.code)
    }

    fn joined(&mut self, mut consumer: Consumer) -> Consumer {
        self.beat(&mut consumer).unwrap();
        consumer
    }

    fn commit(&mut self, request: OffsetCommitRequest) -> ErrorCode {
        let commit = Commit::new(request, 9, &self.config, &self.image);
        commit.response(self.run(|shard, now| shard.commit(&commit, now))).topics[0].partitions[0].error_code
    }
}

trait Answered<T> {
    fn answer(&self) -> T;
    fn is_held(&self) -> bool;
}

impl<T> Answered<T> for Receiver<T> {
    #[track_caller]
    fn answer(&self) -> T {
        self.try_recv().expect("the request is answered")
    }

    fn is_held(&self) -> bool {
        self.try_recv().is_err_and(|error| error == std::sync::mpsc::TryRecvError::Empty)
    }
}

fn waiter<T: Send + 'static>() -> (Waiter<T>, Receiver<T>) {
    let (sender, receiver) = channel();
    (Waiter::new(move |response| _ = sender.send(response)), receiver)
}

fn caller(version: i16) -> Caller {
    Caller {
        client_id: "client".into(),
        client_host: "/127.0.0.1".into(),
        version,
        may_describe: Box::new(|topic| topic != "b-secret"),
    }
}

fn of_a(indexes: &[i32]) -> Partitions {
    indexes.iter().map(|index| (A, *index)).collect()
}

/// The join of a classic consumer of topic `a` that owns the partitions given.
fn join_request(member_id: &str, protocols: &[&str], owned: &[i32]) -> JoinGroupRequest {
    let owned = consumer_protocol_subscription::TopicPartition {
        topic: "a".into(),
        partitions: owned.into(),
        ..Default::default()
    };
    let subscription =
        ConsumerProtocolSubscription { topics: vec!["a".into()], owned_partitions: vec![owned], ..Default::default() };
    let protocol = |name: &&str| JoinGroupRequestProtocol {
        name: (*name).into(),
        metadata: subscription.encode_prefixed(1),
        ..Default::default()
    };
    JoinGroupRequest {
        group_id: GROUP.into(),
        member_id: member_id.into(),
        session_timeout_ms: SESSION_SECONDS as i32 * 1000,
        rebalance_timeout_ms: REBALANCE_SECONDS as i32 * 1000,
        protocol_type: "consumer".into(),
        protocols: protocols.iter().map(protocol).collect(),
        ..Default::default()
    }
}

fn joining(member_id: &str) -> JoinGroupRequest {
    join_request(member_id, &["range"], &[])
}

fn committing(member_id: &str, generation: i32, topic: &str, partition_index: i32, offset: i64) -> OffsetCommitRequest {
    let partition =
        OffsetCommitRequestPartition { partition_index, committed_offset: Offset(offset), ..Default::default() };
    OffsetCommitRequest {
        group_id: GROUP.into(),
        member_id: member_id.into(),
        generation_id_or_member_epoch: generation,
        topics: vec![OffsetCommitRequestTopic {
            name: topic.into(),
            partitions: vec![partition],
            ..Default::default()
        }],
        ..Default::default()
    }
}

/// A client of KIP-848.
#[derive(Debug, Clone, Default)]
struct Consumer {
    id: String,
    epoch: i32,
    owned: Partitions,
    topics: Vec<String>,
    regex: String,
    instance_id: Option<String>,
    assignor: Option<String>,
}

impl Consumer {
    fn new(id: &str) -> Self {
        Self { id: id.into(), topics: vec!["a".into()], ..Self::default() }
    }

    fn request(&self) -> ConsumerGroupHeartbeatRequest {
        let owned = by_topic(&self.owned).map(|(topic_id, partitions)| TopicPartitions {
            topic_id,
            partitions,
            ..Default::default()
        });
        ConsumerGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: self.id.clone(),
            member_epoch: self.epoch,
            instance_id: self.instance_id.clone(),
            rebalance_timeout_ms: REBALANCE_SECONDS as i32 * 1000,
            subscribed_topic_names: Some(self.topics.clone()),
            subscribed_topic_regex: Some(self.regex.clone()),
            server_assignor: self.assignor.clone(),
            topic_partitions: Some(owned.collect()),
            ..Default::default()
        }
    }

    fn leaving(&self, member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest { member_epoch, ..self.request() }
    }
}
