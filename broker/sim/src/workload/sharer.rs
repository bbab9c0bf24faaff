//! A member of a share group on one partition. It accepts most records, and now and then releases, rejects or stalls.

use std::collections::BTreeMap;

use kraftd_coordinator::share::AckType;
use kraftd_protocol::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kraftd_protocol::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kraftd_protocol::share_fetch_request::{AcknowledgementBatch, FetchPartition, FetchTopic};
use kraftd_protocol::share_fetch_response::PartitionData;
use kraftd_protocol::{
    AlterShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequest, ShareFetchRequest, ShareGroupHeartbeatRequest,
};
use kraftd_wire::batch::{Scratch, batches};
use kraftd_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, TopicPartition, Uuid};

use super::Shift;
use super::client::Client;
use super::coordinator::Coordinator;
use crate::checks::{Asked, Event, Invariant, RecordId, Shares};
use crate::plan::{SHARE_DELIVERY_LIMIT, SHARE_LOCK_DURATION};

pub const GROUP: &str = "sharers";
const LONGEST_PAUSE_MS: u64 = 400;
/// No member can process a record whose offset is a multiple of this.
const POISON_EVERY: i64 = 17;
/// More than the writers can have in the log without having been told.
const UNACKNOWLEDGED_RECORDS: i64 = 64;

pub fn partition() -> TopicPartition {
    TopicPartition::new("topic0", 0)
}

/// Creates the group, with the partition's first record as its start.
pub async fn create_group(client: &mut Client) {
    let partitions = vec![AlterShareGroupOffsetsRequestPartition { start_offset: Offset(0), ..Default::default() }];
    let topic_name = partition().topic.to_string();
    let topics = vec![AlterShareGroupOffsetsRequestTopic { topic_name, partitions, ..Default::default() }];
    let request = AlterShareGroupOffsetsRequest { group_id: GROUP.to_owned(), topics, ..Default::default() };
    let mut coordinator = Coordinator::of_group(GROUP.to_owned());
    let created = coordinator.call(client, &request, 0, |it| {
        Some(it.responses.first().and_then(|topic| topic.partitions.first()).map_or(it.error_code, |it| it.error_code))
    });
    if let Err(error) = created.await {
        client.tolerate(error, "AlterShareGroupOffsets");
    }
}

struct Session {
    broker: NodeId,
    /// Its own for each session, so that a late request of an earlier one changes nothing in it.
    member_id: String,
    epoch: i32,
}

pub struct Sharer {
    client: Client,
    coordinator: Coordinator,
    number: usize,
    member_epoch: i32,
    /// Once the partition has been assigned.
    topic_id: Option<Uuid>,
    session: Option<Session>,
    /// What the next fetch says of the records of the last.
    verdicts: BTreeMap<Offset, AckType>,
}

impl Sharer {
    pub fn new(client: Client, number: usize) -> Self {
        let coordinator = Coordinator::of_group(GROUP.to_owned());
        Self { client, coordinator, number, member_epoch: 0, topic_id: None, session: None, verdicts: BTreeMap::new() }
    }

    pub async fn run(mut self, shift: Shift) {
        while shift.goes_on(&mut self.client, LONGEST_PAUSE_MS).await {
            match self.client.rng.u8(..40) {
                0 => self.client.pause(2 * SHARE_LOCK_DURATION.as_millis() as u64).await,
                1..5 => self.heartbeat().await,
                5..9 => _ = self.lag().await,
                _ => self.fetch().await,
            }
        }
        while self.lag().await != Some(0) {
            for _ in 0..4 {
                self.fetch().await;
            }
            self.client.pause(LONGEST_PAUSE_MS).await;
        }
    }

    async fn heartbeat(&mut self) {
        let request = ShareGroupHeartbeatRequest {
            group_id: GROUP.to_owned(),
            member_id: format!("sharer-{}", self.number),
            member_epoch: self.member_epoch,
            subscribed_topic_names: Some(vec![partition().topic.to_string()]),
            ..Default::default()
        };
        match self.coordinator.call(&mut self.client, &request, 1, |it| Some(it.error_code)).await {
            Ok(answer) => {
                self.member_epoch = answer.member_epoch;
                let assigned = answer.assignment.and_then(|it| it.topic_partitions.first().map(|topic| topic.topic_id));
                self.topic_id = self.topic_id.or(assigned);
            }
            Err(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_MEMBER_EPOCH) => self.member_epoch = 0,
            Err(error) => self.client.tolerate(error, "A share heartbeat"),
        }
    }

    /// Also notes the group's start.
    async fn lag(&mut self) -> Option<i64> {
        let group =
            DescribeShareGroupOffsetsRequestGroup { group_id: GROUP.to_owned(), topics: None, ..Default::default() };
        let request = DescribeShareGroupOffsetsRequest { groups: vec![group], ..Default::default() };
        let answer = self
            .coordinator
            .call(&mut self.client, &request, 1, |it| Some(it.groups.first()?.error_code))
            .await
            .ok()?;
        let found = answer.groups.first()?.topics.first()?.partitions.iter().find(|it| it.partition_index == 0)?;
        let shares = &mut self.client.cluster.history.lock().shares;
        shares.start = shares.start.max(found.start_offset);
        Some(found.lag)
    }

    fn term(&self, broker: NodeId) -> (NodeId, Option<LeaderEpoch>) {
        let epoch = || {
            self.client.cluster.machines[&broker].node()?.broker()?.replicas.get(&partition().topic, 0)?.leader_epoch()
        };
        (broker, epoch())
    }

    async fn fetch(&mut self) {
        let Some(topic_id) = self.topic_id else {
            self.client.back_off().await;
            return self.heartbeat().await;
        };
        let cluster = self.client.cluster.clone();
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                let broker = self.client.leader(&partition()).await.node;
                Session { broker, member_id: Uuid::random(&mut self.client.rng).to_string(), epoch: 0 }
            }
        };
        let verdicts = std::mem::take(&mut self.verdicts);
        let request = self.request(&session, topic_id, &verdicts);
        let suspicion = cluster.history.lock().shares.give_up_locks(self.number);
        let start = cluster.history.lock().shares.start;
        let asked = Asked { at: cluster.executor.elapsed(), term: self.term(session.broker), start };

        let Some(mut response) = self.client.call(session.broker, &request, 2).await else {
            let end = cluster.history.lock().known_end(&partition()) + UNACKNOWLEDGED_RECORDS;
            cluster.history.lock().shares.lose_fetch(asked, end);
            return self.client.doubt_leader(&partition()).await;
        };
        if response.error_code.is_error() {
            return self.client.tolerate(response.error_code, "ShareFetch");
        }
        cluster.findings.note(Shares::confirm_session(suspicion));
        let answer = response.responses.pop().and_then(|mut topic| topic.partitions.pop());
        if let Some(answer) = answer {
            self.see_acknowledgement(answer.acknowledge_error_code, &verdicts);
            if answer.error_code.is_error() {
                self.client.tolerate(answer.error_code, "ShareFetch");
                self.client.disconnect(session.broker);
                return self.client.doubt_leader(&partition()).await;
            }
            self.see_records(answer, asked);
        }
        session.epoch += 1;
        self.session = Some(session);
    }

    fn request(
        &mut self,
        session: &Session,
        topic_id: Uuid,
        verdicts: &BTreeMap<Offset, AckType>,
    ) -> ShareFetchRequest {
        let batches = verdicts.iter().map(|(offset, kind)| AcknowledgementBatch {
            first_offset: *offset,
            last_offset: *offset,
            acknowledge_types: vec![*kind as i8],
            ..Default::default()
        });
        let partitions = vec![FetchPartition { acknowledgement_batches: batches.collect(), ..Default::default() }];
        ShareFetchRequest {
            group_id: Some(GROUP.to_owned()),
            member_id: Some(session.member_id.clone()),
            share_session_epoch: session.epoch,
            max_wait_ms: 200,
            min_bytes: self.client.pick(&[1, 1, 300]),
            max_bytes: self.client.pick(&[300, 1 << 20, 1 << 20]),
            max_records: self.client.pick(&[2, 20, 200]),
            batch_size: 10,
            share_acquire_mode: self.client.pick(&[0, 1]),
            topics: vec![FetchTopic { topic_id, partitions, ..Default::default() }],
            ..Default::default()
        }
    }

    fn see_acknowledgement(&self, code: ErrorCode, verdicts: &BTreeMap<Offset, AckType>) {
        let cluster = &self.client.cluster;
        match code {
            ErrorCode::NONE => {
                for (offset, _) in verdicts.iter().filter(|(_, kind)| **kind == AckType::Accept) {
                    cluster.history.lock().shares.accept(*offset, cluster.executor.elapsed());
                    cluster.findings.reach(Event::ShareAccepted);
                }
            }
            // The second is what a new leader says of an offset that it has not handed out.
            ErrorCode::INVALID_RECORD_STATE | ErrorCode::INVALID_REQUEST => {
                cluster.findings.reach(Event::ShareLockLost)
            }
            error => self.client.tolerate(error, "An acknowledgement"),
        }
    }

    fn see_records(&mut self, answer: PartitionData, asked: Asked) {
        let cluster = self.client.cluster.clone();
        let records = records_of(&answer);
        let is_same_term = self.term(asked.term.0) == asked.term;
        for acquired in &answer.acquired_records {
            let count = acquired.delivery_count;
            for offset in (acquired.first_offset.0..=acquired.last_offset.0).map(Offset) {
                let Some(id) = records.get(&offset) else {
                    return self
                        .client
                        .violate(Invariant::ClientsGetSaneAnswers, format!("offset {offset} came without its record"));
                };
                let verdict = match self.client.rng.u8(..20) {
                    _ if offset.0 % POISON_EVERY == 0 => AckType::Release,
                    0 => AckType::Reject,
                    1 => AckType::Release,
                    _ => AckType::Accept,
                };
                let mut history = cluster.history.lock();
                cluster.findings.note(history.see(&partition(), offset, *id));
                let now = cluster.executor.elapsed();
                cluster.findings.note(history.shares.see(self.number, offset, count, asked, is_same_term, now));
                if verdict != AckType::Release {
                    history.shares.settle(offset);
                } else if count == SHARE_DELIVERY_LIMIT {
                    cluster.findings.reach(Event::ShareDeliveryLimit);
                }
                self.verdicts.insert(offset, verdict);
            }
        }
    }
}

fn records_of(answer: &PartitionData) -> BTreeMap<Offset, RecordId> {
    let bytes = answer.records.clone().unwrap_or_default().into_bytes().unwrap_or_default();
    let mut scratch = Scratch::default();
    let mut records = BTreeMap::new();
    for batch in batches(&bytes).flatten().filter(|batch| batch.verify().is_ok() && !batch.is_control()) {
        let found = batch.records(&mut scratch).into_iter().flatten().flatten();
        records.extend(found.filter_map(|record| Some((record.offset, RecordId::from_key(record.key?)?))));
    }
    records
}
