//! The Produce request: validate, append, and answer once the replicas have the records.

mod allowance;

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use kraftd_auth::acl::{Operation, Resource};
use kraftd_auth::quota::Kind;
use kraftd_log::TransactionCheck;
use kraftd_metadata::{Image, Topic};
use kraftd_protocol::produce_request::{PartitionProduceData, TopicProduceData};
use kraftd_protocol::produce_response::{
    BatchIndexAndErrorMessage, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kraftd_protocol::{ProduceRequest, ProduceResponse};
use kraftd_replication::Acks;
use kraftd_wire::batch::{self, Compression, Rejection, ValidBatch};
use kraftd_wire::{ApiError, Endpoint, ErrorCode, Instant, LeaderEpoch, Offset, Records, millis};

use self::allowance::Allowance;
use super::redirect::Redirect;
use crate::call::{Call, Reply};
use crate::coordinators::{Claim, Verification, Verifier};
use crate::internal_topics::is_internal;
use crate::replicas::{Ack, Append, Finder, Partition, Replicas};
use crate::security::Policies;
use crate::shared::Shared;

const ZSTD_VERSION: i16 = 7;
const REDIRECTS_VERSION: i16 = 10;
const ABORTABLE_VERSION: i16 = 11;
const ADDS_PARTITIONS_VERSION: i16 = 12;
const TOPIC_IDS_VERSION: i16 = 13;
/// The one client that Kafka lets write to its internal topics.
const ADMIN_CLIENT_ID: &str = "__admin_client";

/// A partition's place in the response: the positions of its topic and of itself.
type Place = (usize, usize);

/// A batch that has passed every check that needs no lock.
struct Admitted {
    place: Place,
    partition: Arc<Partition>,
    batch: ValidBatch,
}

pub(super) async fn produce(
    verifier: &Verifier,
    policies: &Policies,
    replicas: &Arc<Replicas>,
    call: &Call,
    mut request: ProduceRequest,
) -> Reply {
    let shared = &replicas.shared;
    let deadline = shared.after(millis(request.timeout_ms));
    let throttle = call.throttle.max(call.charge(policies, Kind::ProducedBytes, call.frame.len() as f64));
    let topics = std::mem::take(&mut request.topic_data);
    let (mut response, admitted) = admit_all(replicas, call, &request, topics).await;
    let mut checks = check_transactions(verifier, call, &request, &admitted).await.into_iter();
    let mut waiting: Vec<(Place, Ack)> = Vec::new();
    let mut doubted = Vec::new();
    for Admitted { place, partition, batch } in admitted {
        let answer = at(&mut response, place);
        let check = batch.header().is_transactional().then(|| checks.next()).flatten();
        let transaction = match check.transpose() {
            Ok(check) => check.unwrap_or_default(),
            Err(error) => {
                refuse(answer, error, None);
                continue;
            }
        };
        let acks = if request.acks == -1 { Acks::All } else { Acks::Local };
        let epoch = partition.leader_epoch();
        match partition.append(batch, Append { acks, transaction, leader_epoch: None }).await {
            Ok(written) => {
                answer.base_offset = written.appended.first_offset;
                answer.log_append_time_ms = written.appended.log_append_time;
                answer.log_start_offset = written.log_start;
                answer.error_code = written.ack.immediate().unwrap_or(ErrorCode::REQUEST_TIMED_OUT);
                waiting.extend(written.ack.immediate().is_none().then_some((place, written.ack)));
            }
            Err(error) => {
                let is_about_sequence = error.code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;
                refuse(answer, error, Some(&partition));
                if is_about_sequence {
                    doubted.push((place, partition, epoch));
                }
            }
        }
    }
    if request.acks == 0 {
        // No answer can tell the client to wait, so its connection is simply not read.
        if !throttle.is_zero() {
            shared.sleep(throttle).await;
        }
        return unanswered(&response);
    }
    if waiting.is_empty() && doubted.is_empty() {
        add_redirects(&mut response, call, &shared.metadata.peek().image);
        return Reply::Now(call.respond_after::<ProduceRequest>(response, throttle));
    }
    // Without its frame, the call no longer keeps the records in memory.
    let call = Call { frame: Default::default(), ..call.clone() };
    let replicas = replicas.clone();
    Reply::Later(Box::pin(async move {
        let shared = &replicas.shared;
        if !doubted.is_empty() {
            Box::pin(withdraw_if_deposed(&replicas, &mut response, doubted, deadline)).await;
        }
        for (place, ack) in waiting {
            at(&mut response, place).error_code =
                shared.until(deadline, ack).await.unwrap_or(ErrorCode::REQUEST_TIMED_OUT);
        }
        add_redirects(&mut response, &call, &shared.metadata.peek().image);
        call.respond_after::<ProduceRequest>(response, throttle)
    }))
}

/// Only the leader knows which sequence is next. One that may have been replaced sends the producer to look for it.
async fn withdraw_if_deposed(
    replicas: &Replicas,
    response: &mut ProduceResponse,
    refused: Vec<(Place, Arc<Partition>, Option<LeaderEpoch>)>,
    deadline: Instant,
) {
    let checks = refused.into_iter().map(|(place, partition, epoch)| async move {
        let still_leads = match epoch {
            Some(epoch) => replicas.still_leads(&partition, epoch, deadline).await,
            None => false,
        };
        (!still_leads).then_some(place)
    });
    for place in join_all(checks).await.into_iter().flatten() {
        let message = "This broker cannot confirm that it still leads the partition.";
        refuse(at(response, place), ErrorCode::NOT_LEADER_OR_FOLLOWER.with(message), None);
    }
}

/// The verdict on each transactional batch, in their order.
async fn check_transactions(
    verifier: &Verifier,
    call: &Call,
    request: &ProduceRequest,
    admitted: &[Admitted],
) -> Vec<Result<TransactionCheck, ApiError>> {
    let mut claims = Vec::new();
    for Admitted { partition, batch, .. } in admitted.iter().filter(|it| it.batch.header().is_transactional()) {
        claims.push(Claim {
            partition,
            producer: batch.header().producer(),
            base_sequence: batch.header().base_sequence(),
        });
    }
    let verification = match call.version() {
        ADDS_PARTITIONS_VERSION.. => Verification::Add,
        ABORTABLE_VERSION => Verification::Check,
        _ => Verification::Legacy,
    };
    match &request.transactional_id {
        Some(id) => verifier.verify(id, &claims, verification).await,
        // Without an id, no transactional batch is admitted.
        None => Vec::new(),
    }
}

fn at(response: &mut ProduceResponse, (topic, partition): Place) -> &mut PartitionProduceResponse {
    &mut response.responses[topic].partition_responses[partition]
}

fn resolve<'a>(image: &'a Image, call: &Call, topic: &TopicProduceResponse) -> Option<&'a Topic> {
    if call.version() >= TOPIC_IDS_VERSION { image.topic_by_id(topic.topic_id) } else { image.topic(&topic.name) }
}

/// Lays out the response, with the refusals filled in, and gives the batches that may be appended.
async fn admit_all(
    replicas: &Replicas,
    call: &Call,
    request: &ProduceRequest,
    topics: Vec<TopicProduceData>,
) -> (ProduceResponse, Vec<Admitted>) {
    let metadata = replicas.shared.metadata.get();
    let may_write = |id| call.access.check(Operation::Write, Resource::TransactionalId, id);
    let may_transact = match request.transactional_id.as_deref() {
        _ if !has_transactional_batch(&topics) => Ok(()),
        Some(id) => may_write(id),
        None => Err(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED),
    };
    let mut finder = Finder::new(replicas, &metadata);
    let mut allowance = Allowance::new(call.frame.len());
    let mut response = ProduceResponse::default();
    let mut admitted = Vec::new();
    for TopicProduceData { name, topic_id, partition_data, .. } in topics {
        let mut answers = TopicProduceResponse { name, topic_id, ..Default::default() };
        let topic = resolve(&metadata.image, call, &answers);
        let by_id = call.version() >= TOPIC_IDS_VERSION;
        let name = topic.map(|topic| &*topic.name).or((!by_id).then_some(answers.name.as_str()));
        let name = name.ok_or(ErrorCode::UNKNOWN_TOPIC_ID);
        let allowed =
            may_transact.and(name).and_then(|name| call.access.check(Operation::Write, Resource::Topic, name));
        for PartitionProduceData { index, records, .. } in partition_data {
            let mut answer = PartitionProduceResponse { index, base_offset: Offset::NONE, ..Default::default() };
            let place = (response.responses.len(), answers.partition_responses.len());
            let found = finder.find(topic, index).await;
            match allowed.map_err(ApiError::from).and_then(|()| check_target(call, request.acks, topic, found)) {
                Ok(partition) => {
                    match validate(&replicas.shared, call, &partition, bytes_of(&records), &mut allowance).await {
                        Ok(batch) => admitted.push(Admitted { place, partition, batch }),
                        Err(rejection) => {
                            partition.counters.note_refusal();
                            reject(&mut answer, rejection, &partition, &bytes_of(&records));
                        }
                    }
                }
                Err(error) => refuse(&mut answer, error, None),
            }
            answers.partition_responses.push(answer);
        }
        response.responses.push(answers);
    }
    (response, admitted)
}

fn check_target(
    call: &Call,
    acks: i16,
    topic: Option<&Topic>,
    found: Result<Arc<Partition>, ErrorCode>,
) -> Result<Arc<Partition>, ApiError> {
    let topic = topic.filter(|_| !matches!(found, Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)));
    let topic = topic.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    if !(-1..=1).contains(&acks) {
        return Err(ErrorCode::INVALID_REQUIRED_ACKS.into());
    }
    if is_internal(&topic.name) && call.client_id() != ADMIN_CLIENT_ID {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION.with(format!("Only its coordinator writes to {}", topic.name)));
    }
    Ok(found?)
}

fn bytes_of(records: &Option<Records>) -> Bytes {
    match records {
        Some(Records::Memory(bytes)) => bytes.clone(),
        Some(Records::File(_)) => unreachable!("a request is decoded into memory"),
        None => Bytes::new(),
    }
}

fn has_transactional_batch(topics: &[TopicProduceData]) -> bool {
    let mut partitions = topics.iter().flat_map(|topic| &topic.partition_data);
    partitions.any(|it| batch::Batch::parse(&bytes_of(&it.records)).is_ok_and(|batch| batch.is_transactional()))
}

async fn validate(
    shared: &Shared,
    call: &Call,
    partition: &Partition,
    bytes: Bytes,
    allowance: &mut Allowance,
) -> Result<ValidBatch, Rejection> {
    let is_zstd =
        || batch::Batch::parse(&bytes).is_ok_and(|batch| matches!(batch.compression(), Ok(Compression::Zstd)));
    if call.version() < ZSTD_VERSION && is_zstd() {
        let message = format!("zstd needs Produce version {ZSTD_VERSION}, and this is version {}", call.version());
        return Err(Rejection { code: ErrorCode::UNSUPPORTED_COMPRESSION_TYPE, message, record_errors: Vec::new() });
    }
    let rules = **partition.batch_rules.load();
    allowance.validate(shared, bytes, rules).await
}

/// Kafka gives the log start only for a fault inside one whole, intact batch that it could have taken.
fn reject(answer: &mut PartitionProduceResponse, rejection: Rejection, partition: &Arc<Partition>, bytes: &[u8]) {
    let is_about_the_whole = matches!(
        rejection.code,
        ErrorCode::CORRUPT_MESSAGE | ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::UNSUPPORTED_COMPRESSION_TYPE
    );
    let is_inside = !is_about_the_whole && batch::batches(bytes).map(|batch| batch.is_ok()).eq([true]);
    refuse(answer, rejection.code.with(rejection.message), is_inside.then_some(partition));
    answer.record_errors.extend(rejection.record_errors.into_iter().map(|error| BatchIndexAndErrorMessage {
        batch_index: error.index,
        batch_index_error_message: Some(error.message),
        ..Default::default()
    }));
}

/// A producer whose sequence is refused uses the log start to tell whether retention has made the broker forget it.
fn refuse(answer: &mut PartitionProduceResponse, error: ApiError, partition: Option<&Arc<Partition>>) {
    let is_about_the_broker = matches!(error.code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::KAFKA_STORAGE_ERROR);
    let log_start = partition.filter(|_| !is_about_the_broker).and_then(|it| it.with_log(|log| log.start_offset()));
    answer.log_start_offset = log_start.unwrap_or(Offset::NONE);
    answer.error_code = error.code;
    answer.error_message = error.message;
}

/// With `acks=0`, closing the connection is the only way to make a client refresh its metadata.
fn unanswered(response: &ProduceResponse) -> Reply {
    let mut codes = response.responses.iter().flat_map(|it| &it.partition_responses).map(|it| it.error_code);
    match codes.find(|&code| code.is_error() && code != ErrorCode::REQUEST_TIMED_OUT) {
        Some(code) => Reply::Close(format!("a write with acks=0 failed with {code}")),
        None => Reply::Nothing,
    }
}

fn add_redirects(response: &mut ProduceResponse, call: &Call, image: &Image) {
    let is_misdirected = |answer: &PartitionProduceResponse| answer.error_code == ErrorCode::NOT_LEADER_OR_FOLLOWER;
    let nodes = &mut response.node_endpoints;
    for answers in &mut response.responses {
        if call.version() < REDIRECTS_VERSION || !answers.partition_responses.iter().any(is_misdirected) {
            continue;
        }
        let topic = resolve(image, call, answers);
        for answer in answers.partition_responses.iter_mut().filter(|answer| is_misdirected(answer)) {
            let redirect = Redirect::to_leader(image, topic, answer.index, &call.client.listener);
            let Some(Redirect { leader, epoch, address }) = redirect else { continue };
            answer.current_leader.leader_id = leader;
            answer.current_leader.leader_epoch = epoch;
            if let Some((endpoint, rack)) = address.filter(|_| nodes.iter().all(|node| node.node_id != leader)) {
                let Endpoint { host, port } = endpoint;
                nodes.push(NodeEndpoint { node_id: leader, host, port: port.into(), rack, ..Default::default() });
            }
        }
    }
}
