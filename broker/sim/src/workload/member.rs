//! A member of a consumer group, by either protocol. It commits for what it holds, and now and then leaves or stalls.
//! Some classic members are static, and start over instead of leaving.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kraftd_protocol::consumer_group_heartbeat_request::TopicPartitions;
use kraftd_protocol::consumer_protocol_assignment::TopicPartition as Assigned;
use kraftd_protocol::join_group_request::JoinGroupRequestProtocol;
use kraftd_protocol::join_group_response::JoinGroupResponseMember;
use kraftd_protocol::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kraftd_protocol::sync_group_request::SyncGroupRequestAssignment;
use kraftd_protocol::{
    ConsumerGroupHeartbeatRequest, ConsumerProtocolAssignment, ConsumerProtocolSubscription, HeartbeatRequest,
    JoinGroupRequest, LeaveGroupRequest, Message, OffsetCommitRequest, SyncGroupRequest,
};
use kraftd_wire::{ErrorCode, TopicPartition, Uuid};

use super::Shift;
use super::client::{Client, REQUEST_TIMEOUT_MS};
use super::coordinator::Coordinator;
use crate::checks::{Event, Holding, Invariant};
use crate::plan::{GROUP_SESSION_TIMEOUT_MS, Protocol};

const GROUP: &str = "members";
const LONGEST_PAUSE_MS: u64 = 2000;
const LEAVING_EPOCH: i32 = -1;

pub struct Member {
    client: Client,
    coordinator: Coordinator,
    number: usize,
    protocol: Protocol,
    /// Empty while it has none.
    id: String,
    instance_id: Option<String>,
    /// Of its last join.
    generation: i32,
    holding: Holding,
}

impl Member {
    pub fn new(mut client: Client, number: usize, protocol: Protocol) -> Self {
        let coordinator = Coordinator::of_group(GROUP.to_owned());
        let instance_id = (protocol == Protocol::Classic && client.rng.bool()).then(|| format!("instance-{number}"));
        Self {
            client,
            coordinator,
            number,
            protocol,
            id: String::new(),
            instance_id,
            generation: 0,
            holding: Holding::default(),
        }
    }

    pub async fn run(mut self, shift: Shift) {
        let cluster = self.client.cluster.clone();
        while shift.goes_on(&mut self.client, LONGEST_PAUSE_MS).await {
            match self.client.rng.u8(..40) {
                0 => self.leave().await,
                1 => self.client.pause(2 * GROUP_SESSION_TIMEOUT_MS as u64).await,
                _ => self.heartbeat().await,
            }
            self.commit().await;
        }
        let (members, partitions) = (cluster.plan.members.len(), cluster.plan.partitions().len());
        while !cluster.history.lock().members.has_settled(members, partitions) {
            self.heartbeat().await;
            cluster.executor.sleep(Duration::from_millis(500)).await;
        }
    }

    /// As in Kafka, they start over when a group that is empty changes its protocol.
    fn epochs_only_rise(&self) -> bool {
        self.client.cluster.plan.members.iter().all(|protocol| *protocol == self.protocol)
    }

    fn hold(&mut self, holding: Holding) {
        let cluster = &self.client.cluster;
        if !holding.partitions.is_subset(&self.holding.partitions) {
            cluster.findings.reach(Event::PartitionAssigned);
        }
        let checked = cluster.history.lock().members.see(self.number, &holding);
        cluster.findings.note(checked.or_else(|broken| if self.epochs_only_rise() { Err(broken) } else { Ok(()) }));
        self.holding = holding;
    }

    async fn heartbeat(&mut self) {
        let outcome = match self.protocol {
            Protocol::Classic => self.classic_heartbeat().await,
            Protocol::Consumer => self.consumer_heartbeat().await,
        };
        let Err(error) = outcome else { return };
        self.hold(Holding::default());
        match error {
            ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::ILLEGAL_GENERATION | ErrorCode::FENCED_MEMBER_EPOCH => {}
            ErrorCode::UNKNOWN_MEMBER_ID => self.id.clear(),
            // By a join of its own that came late, or whose record outlived its timeout.
            ErrorCode::FENCED_INSTANCE_ID if self.instance_id.is_some() => self.id.clear(),
            // The group has been turned into a classic one while this member was away.
            ErrorCode::GROUP_ID_NOT_FOUND if self.protocol == Protocol::Consumer => {}
            error => self.client.tolerate(error, "A heartbeat"),
        }
    }

    fn topics(&self) -> Vec<String> {
        self.client.cluster.plan.topics.keys().cloned().collect()
    }

    fn consumer_request(&self, member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
        let (group_id, member_id) = (GROUP.to_owned(), self.id.clone());
        ConsumerGroupHeartbeatRequest { group_id, member_id, member_epoch, ..Default::default() }
    }

    async fn consumer_heartbeat(&mut self) -> Result<(), ErrorCode> {
        if self.id.is_empty() {
            self.id = Uuid::random(&mut self.client.rng).to_string();
        }
        let image = self.client.cluster.quorum.lock().image();
        let mut held = BTreeMap::<_, Vec<_>>::new();
        for name in &self.holding.partitions {
            held.entry(image.topic(&name.topic).expect("it was assigned").id).or_default().push(name.partition);
        }
        let held = held.into_iter().map(|(topic_id, partitions)| TopicPartitions {
            topic_id,
            partitions,
            ..Default::default()
        });
        let request = ConsumerGroupHeartbeatRequest {
            rebalance_timeout_ms: GROUP_SESSION_TIMEOUT_MS,
            subscribed_topic_names: Some(self.topics()),
            topic_partitions: Some(held.collect()),
            ..self.consumer_request(self.holding.epoch)
        };
        let answer = self.coordinator.call(&mut self.client, &request, 1, |it| Some(it.error_code)).await?;
        let assigned = answer.assignment.map(|assignment| {
            let topics = assignment.topic_partitions.into_iter();
            flatten(topics.filter_map(|it| Some((image.topic_by_id(it.topic_id)?.name.to_string(), it.partitions))))
        });
        let partitions = assigned.unwrap_or_else(|| self.holding.partitions.clone());
        self.hold(Holding { epoch: answer.member_epoch, partitions });
        Ok(())
    }

    async fn classic_heartbeat(&mut self) -> Result<(), ErrorCode> {
        if self.holding.epoch > 0 {
            let (group_id, member_id, generation_id) = (GROUP.to_owned(), self.id.clone(), self.holding.epoch);
            let request = HeartbeatRequest { group_id, member_id, generation_id, ..Default::default() };
            match self.coordinator.call(&mut self.client, &request, 4, |it| Some(it.error_code)).await {
                Err(ErrorCode::REBALANCE_IN_PROGRESS) => self.hold(Holding::default()),
                outcome => return outcome.map(drop),
            }
        }
        self.join().await
    }

    async fn join(&mut self) -> Result<(), ErrorCode> {
        let metadata = ConsumerProtocolSubscription { topics: self.topics(), ..Default::default() }.encode_prefixed(1);
        let mut request = JoinGroupRequest {
            group_id: GROUP.to_owned(),
            session_timeout_ms: GROUP_SESSION_TIMEOUT_MS,
            rebalance_timeout_ms: REQUEST_TIMEOUT_MS,
            group_instance_id: self.instance_id.clone(),
            protocol_type: "consumer".to_owned(),
            protocols: vec![JoinGroupRequestProtocol { name: "turns".to_owned(), metadata, ..Default::default() }],
            ..Default::default()
        };
        let joined = loop {
            request.member_id.clone_from(&self.id);
            let joining = self.coordinator.call(&mut self.client, &request, 5, |it| {
                Some(if it.error_code == ErrorCode::MEMBER_ID_REQUIRED { ErrorCode::NONE } else { it.error_code })
            });
            let joined = joining.await?;
            self.id.clone_from(&joined.member_id);
            if joined.error_code.is_ok() {
                break joined;
            }
        };
        if std::mem::replace(&mut self.generation, joined.generation_id) == joined.generation_id
            && request.member_id.is_empty()
        {
            self.client.cluster.findings.reach(Event::StaticMemberReturned);
        }
        let request = SyncGroupRequest {
            group_id: GROUP.to_owned(),
            generation_id: joined.generation_id,
            member_id: self.id.clone(),
            assignments: self.assign(joined.members),
            ..Default::default()
        };
        let synced = self.coordinator.call(&mut self.client, &request, 3, |it| Some(it.error_code)).await?;
        let (assignment, _) = ConsumerProtocolAssignment::decode_prefixed(synced.assignment).unwrap_or_default();
        let partitions = flatten(assignment.assigned_partitions.into_iter().map(|it| (it.topic, it.partitions)));
        self.hold(Holding { epoch: joined.generation_id, partitions });
        Ok(())
    }

    /// Deals the partitions out from a random member on, so that two leaders of one generation would disagree.
    fn assign(&mut self, members: Vec<JoinGroupResponseMember>) -> Vec<SyncGroupRequestAssignment> {
        let (partitions, count) = (self.client.cluster.plan.partitions(), members.len());
        let first = usize::from(self.client.rng.u8(..));
        let share = |(index, member): (usize, JoinGroupResponseMember)| {
            let own = partitions.iter().skip((first + index) % count).step_by(count).map(|name| Assigned {
                topic: name.topic.to_string(),
                partitions: vec![name.partition],
                ..Default::default()
            });
            let assignment = ConsumerProtocolAssignment { assigned_partitions: own.collect(), ..Default::default() };
            let (member_id, assignment) = (member.member_id, assignment.encode_prefixed(1));
            SyncGroupRequestAssignment { member_id, assignment, ..Default::default() }
        };
        members.into_iter().enumerate().map(share).collect()
    }

    /// A member that has been dropped already is told so, which changes nothing.
    async fn leave(&mut self) {
        self.hold(Holding::default());
        if self.protocol == Protocol::Consumer {
            let request = self.consumer_request(LEAVING_EPOCH);
            self.coordinator.call(&mut self.client, &request, 1, |it| Some(it.error_code)).await.ok();
        } else if self.instance_id.is_none() {
            let (group_id, member_id) = (GROUP.to_owned(), self.id.clone());
            let request = LeaveGroupRequest { group_id, member_id, ..Default::default() };
            self.coordinator.call(&mut self.client, &request, 2, |it| Some(it.error_code)).await.ok();
        }
        self.id.clear();
    }

    async fn commit(&mut self) {
        let Some(name) = self.holding.partitions.first().cloned() else { return };
        let cluster = self.client.cluster.clone();
        let successor = cluster.history.lock().members.successor(self.number, self.holding.epoch, &name);
        let partitions = vec![OffsetCommitRequestPartition { partition_index: name.partition, ..Default::default() }];
        let request = OffsetCommitRequest {
            group_id: GROUP.to_owned(),
            generation_id_or_member_epoch: self.holding.epoch,
            member_id: self.id.clone(),
            topics: vec![OffsetCommitRequestTopic { name: name.topic.to_string(), partitions, ..Default::default() }],
            ..Default::default()
        };
        let committing = self
            .coordinator
            .call(&mut self.client, &request, 9, |it| Some(it.topics.first()?.partitions.first()?.error_code));
        match (committing.await, successor.filter(|_| self.epochs_only_rise())) {
            (Ok(_), Some(other)) => {
                let detail = format!("committed for {name}, which member {other} had been given since");
                self.client.violate(Invariant::OneOwnerAPartition, detail);
            }
            (Err(_), Some(_)) => cluster.findings.reach(Event::StaleCommitRefused),
            (_, None) => {}
        }
    }
}

fn flatten(topics: impl Iterator<Item = (String, Vec<i32>)>) -> BTreeSet<TopicPartition> {
    let each = |(topic, indexes): (String, Vec<i32>)| {
        indexes.into_iter().map(move |index| TopicPartition::new(topic.as_str(), index))
    };
    topics.flat_map(each).collect()
}
