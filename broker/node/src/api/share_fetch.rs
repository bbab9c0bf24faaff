//! ShareFetch and ShareAcknowledge: a member of a share group takes records, and says what has become of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kraftd_auth::acl::{Operation, Resource};
use kraftd_auth::quota::Kind;
use kraftd_coordinator::share::{
    Acknowledgement, Acquired, PartitionId, ShareSettings, Wish, acknowledgements, check_share_protocol,
};
use kraftd_protocol::share_fetch_response::{
    AcquiredRecords, NodeEndpoint, PartitionData, ShareFetchableTopicResponse,
};
use kraftd_protocol::{
    ShareAcknowledgeRequest, ShareAcknowledgeResponse, ShareFetchRequest, ShareFetchResponse,
    share_acknowledge_response,
};
use kraftd_wire::{ApiError, Endpoint, ErrorCode, Instant, Records, millis};

use super::fetch::longest_wait_ms;
use super::redirect::Redirect;
use crate::broker_signals::BrokerSignals;
use crate::call::{Call, Reply};
use crate::security::Policies;
use crate::share_leader::{CLOSING_EPOCH, Demand, Gathering, MemberKey, OPENING_EPOCH, Receipt, ShareLeader};

/// How long an answer waits for the share coordinator. Clients give up after 30 seconds.
const SAVE_TIMEOUT: Duration = Duration::from_secs(10);
/// The length of a UUID with dashes. Members name themselves, and sessions keep those names.
const MAX_MEMBER_ID_BYTES: usize = 36;
const BATCH_OPTIMIZED: i8 = 0;
const RECORD_LIMIT: i8 = 1;

/// What a request says of the records of each partition.
type Said = BTreeMap<PartitionId, Result<Vec<Acknowledgement>, ApiError>>;
type Receipts = Vec<(PartitionId, Result<Receipt, ApiError>)>;
type Answers = BTreeMap<PartitionId, PartitionData>;

/// The two requests have the same fields, in types of their own.
macro_rules! said_in {
    ($request:ident) => {{
        let mut said = Said::new();
        for topic in &$request.topics {
            for partition in topic.partitions.iter().filter(|it| !it.acknowledgement_batches.is_empty()) {
                let batches = partition.acknowledgement_batches.iter();
                let batches = batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..]));
                said.entry((topic.topic_id, partition.partition_index))
                    .and_modify(|it| *it = Err(ErrorCode::INVALID_REQUEST.with("The partition is named twice.")))
                    .or_insert_with(|| acknowledgements(batches, $request.is_renew_ack));
            }
        }
        said
    }};
}

pub(super) async fn share_fetch(
    policies: &Policies,
    signals: &BrokerSignals,
    leader: &Arc<ShareLeader>,
    call: &Call,
    request: ShareFetchRequest,
) -> Reply {
    let response = fetch(signals, leader, call, &request).await.unwrap_or_else(refusal);
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    let bytes: usize = partitions.filter_map(|it| it.records.as_ref()).map(Records::len).sum();
    let throttle = call.throttle.max(call.charge(policies, Kind::FetchedBytes, bytes as f64));
    Reply::Now(call.respond_after::<ShareFetchRequest>(response, throttle))
}

async fn fetch(
    signals: &BrokerSignals,
    leader: &Arc<ShareLeader>,
    call: &Call,
    request: &ShareFetchRequest,
) -> Result<ShareFetchResponse, ApiError> {
    let shared = &leader.shared;
    let member = identify(leader, call, request.group_id.as_deref(), request.member_id.as_deref())?;
    let said = said_in!(request);
    let epoch = request.share_session_epoch;
    if epoch == OPENING_EPOCH && !said.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST.with("The request that opens a session cannot acknowledge anything."));
    }
    let demand = demand(request, signals.settings.peek().fetch_max_bytes)?;
    let partitions = update_session(leader, call, &member, request)?;
    let settings = leader.settings(&member.group);
    let receipts = take(leader, call, &member, said, &settings);

    let mut answers = Answers::new();
    let mut gathering = Gathering::new(leader, &member, &settings, demand);
    if epoch != CLOSING_EPOCH && !request.is_renew_ack && demand.wish.max_records > 0 {
        let mut verdicts = BTreeMap::new();
        for &id in &partitions {
            gathering.add(id, *verdicts.entry(id.0).or_insert_with(|| check_access(call, id)));
        }
        let deadline = shared.after(millis(request.max_wait_ms.min(longest_wait_ms(call))));
        gathering.search(deadline, || announce_all(&receipts)).await;
    }
    if epoch == OPENING_EPOCH {
        answers.extend(partitions.into_iter().map(|id| (id, PartitionData::default())));
    }
    let deadline = shared.after(SAVE_TIMEOUT);
    for (id, error) in settle(leader, &member, epoch, receipts, deadline).await {
        let answer = answers.entry(id).or_default();
        answer.acknowledge_error_code = error.code;
        answer.acknowledge_error_message = error.message;
    }
    for (id, outcome) in gathering.deliver(deadline).await {
        let answer = answers.entry(id).or_default();
        match outcome {
            Ok(delivery) => {
                answer.records = Some(Records::File(delivery.region));
                answer.acquired_records = delivery.acquired.iter().map(acquired_records).collect();
            }
            Err(error) => {
                answer.error_code = error.code;
                answer.error_message = error.message;
            }
        }
    }
    Ok(respond(leader, call, &settings, answers))
}

pub(super) async fn share_acknowledge(
    leader: &Arc<ShareLeader>,
    call: &Call,
    request: ShareAcknowledgeRequest,
) -> Reply {
    let outcome = async {
        let member = identify(leader, call, request.group_id.as_deref(), request.member_id.as_deref())?;
        let epoch = request.share_session_epoch;
        leader.resume_session(&member, epoch)?;
        let settings = leader.settings(&member.group);
        let receipts = take(leader, call, &member, said_in!(request), &settings);
        let errors = settle(leader, &member, epoch, receipts, leader.shared.after(SAVE_TIMEOUT)).await;
        let answers = errors.into_iter().map(|(id, ApiError { code, message })| {
            (id, PartitionData { error_code: code, error_message: message, ..Default::default() })
        });
        Ok(respond(leader, call, &settings, answers.collect()))
    };
    let response = outcome.await.unwrap_or_else(refusal);
    Reply::Now(call.respond::<ShareAcknowledgeRequest>(without_records(response)))
}

fn refusal(error: ApiError) -> ShareFetchResponse {
    ShareFetchResponse { error_code: error.code, error_message: error.message, ..Default::default() }
}

fn identify(
    leader: &ShareLeader,
    call: &Call,
    group: Option<&str>,
    member: Option<&str>,
) -> Result<MemberKey, ApiError> {
    check_share_protocol(&leader.shared.metadata.peek().image)?;
    let group =
        group.filter(|id| !id.is_empty()).ok_or_else(|| ErrorCode::INVALID_REQUEST.with("The group id is empty."))?;
    call.access.check(Operation::Read, Resource::Group, group)?;
    let member = member.filter(|id| (1..=MAX_MEMBER_ID_BYTES).contains(&id.len())).ok_or_else(|| {
        ErrorCode::INVALID_REQUEST.with(format!("The member id must have from 1 to {MAX_MEMBER_ID_BYTES} characters."))
    })?;
    Ok(MemberKey { group: group.into(), member: member.into() })
}

fn check_access(call: &Call, (topic_id, _): PartitionId) -> Result<(), ErrorCode> {
    call.access.check_topic(Operation::Read, topic_id.known().ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?, "")
}

fn demand(request: &ShareFetchRequest, fetch_max_bytes: usize) -> Result<Demand, ApiError> {
    if ![BATCH_OPTIMIZED, RECORD_LIMIT].contains(&request.share_acquire_mode) {
        return Err(ErrorCode::INVALID_REQUEST.with("The acquire mode must be 0, batch_optimized, or 1, record_limit."));
    }
    let max_bytes = usize::try_from(request.max_bytes).unwrap_or(0).min(fetch_max_bytes);
    let wish = Wish {
        max_records: request.max_records.into(),
        is_exact: request.share_acquire_mode == RECORD_LIMIT,
        batch_size: request.batch_size.into(),
    };
    Ok(Demand { wish, min_bytes: usize::try_from(request.min_bytes).unwrap_or(0).min(max_bytes), max_bytes })
}

fn update_session(
    leader: &Arc<ShareLeader>,
    call: &Call,
    member: &MemberKey,
    request: &ShareFetchRequest,
) -> Result<Vec<PartitionId>, ApiError> {
    let added = request.topics.iter();
    let added = added.flat_map(|topic| topic.partitions.iter().map(|it| (topic.topic_id, it.partition_index)));
    let forgotten = request.forgotten_topics_data.iter();
    let forgotten = forgotten.flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic_id, *index)));
    let epoch = request.share_session_epoch;
    leader.update_session(member, epoch, &call.connection, &Vec::from_iter(added), &Vec::from_iter(forgotten))
}

fn take(leader: &ShareLeader, call: &Call, member: &MemberKey, said: Said, settings: &ShareSettings) -> Receipts {
    let take = |id, said: Result<Vec<_>, ApiError>| {
        check_access(call, id)?;
        leader.acknowledge(member, id, &said?, &settings.rules)
    };
    said.into_iter().map(|(id, said)| (id, take(id, said))).collect()
}

fn announce_all(receipts: &Receipts) {
    receipts.iter().filter_map(|(_, receipt)| receipt.as_ref().ok()).for_each(Receipt::announce);
}

/// Closes the session if `epoch` says so, and waits until the acknowledgements are stored.
async fn settle(
    leader: &ShareLeader,
    member: &MemberKey,
    epoch: i32,
    receipts: Receipts,
    deadline: Instant,
) -> Vec<(PartitionId, ApiError)> {
    if epoch == CLOSING_EPOCH {
        leader.close_session(member);
    }
    announce_all(&receipts);
    let mut errors = Vec::new();
    for (id, receipt) in receipts {
        let saved = leader.shared.until(deadline, async { receipt?.saved().await }).await.unwrap_or_else(|| {
            Err(ErrorCode::REQUEST_TIMED_OUT.with("The share coordinator has not stored the acknowledgements yet."))
        });
        errors.push((id, saved.err().unwrap_or_default()));
    }
    errors
}

fn acquired_records(acquired: &Acquired) -> AcquiredRecords {
    AcquiredRecords {
        first_offset: acquired.offsets.start,
        last_offset: acquired.offsets.end - 1,
        delivery_count: acquired.deliveries,
        ..Default::default()
    }
}

/// Lays the answers out by topic, and names the leader where that is another broker.
fn respond(leader: &ShareLeader, call: &Call, settings: &ShareSettings, answers: Answers) -> ShareFetchResponse {
    let image = &leader.shared.metadata.peek().image;
    let acquisition_lock_timeout_ms = settings.rules.lock_duration.as_millis().try_into().unwrap_or(i32::MAX);
    let mut response = ShareFetchResponse { acquisition_lock_timeout_ms, ..Default::default() };
    for ((topic_id, partition_index), mut answer) in answers {
        if [answer.error_code, answer.acknowledge_error_code].contains(&ErrorCode::NOT_LEADER_OR_FOLLOWER)
            && let Some(Redirect { leader, epoch, address }) =
                Redirect::to_leader(image, image.topic_by_id(topic_id), partition_index, &call.client.listener)
        {
            answer.current_leader.leader_id = leader;
            answer.current_leader.leader_epoch = epoch;
            let nodes = &mut response.node_endpoints;
            if let Some((Endpoint { host, port }, rack)) =
                address.filter(|_| nodes.iter().all(|it| it.node_id != leader))
            {
                nodes.push(NodeEndpoint { node_id: leader, host, port: port.into(), rack, ..Default::default() });
            }
        }
        let answer = PartitionData { partition_index, ..answer };
        match response.responses.last_mut().filter(|topic| topic.topic_id == topic_id) {
            Some(topic) => topic.partitions.push(answer),
            None => {
                let topic = ShareFetchableTopicResponse { topic_id, partitions: vec![answer], ..Default::default() };
                response.responses.push(topic);
            }
        }
    }
    response
}

/// The answer to a ShareAcknowledge is that to a ShareFetch, in types of its own.
fn without_records(response: ShareFetchResponse) -> ShareAcknowledgeResponse {
    use share_acknowledge_response as to;
    let partition = |it: PartitionData| to::PartitionData {
        partition_index: it.partition_index,
        error_code: it.error_code,
        error_message: it.error_message,
        current_leader: to::LeaderIdAndEpoch {
            leader_id: it.current_leader.leader_id,
            leader_epoch: it.current_leader.leader_epoch,
            ..Default::default()
        },
        ..Default::default()
    };
    let topics = response.responses.into_iter().map(|it| to::ShareAcknowledgeTopicResponse {
        topic_id: it.topic_id,
        partitions: it.partitions.into_iter().map(partition).collect(),
        ..Default::default()
    });
    let nodes = response.node_endpoints.into_iter().map(|NodeEndpoint { node_id, host, port, rack, .. }| {
        to::NodeEndpoint { node_id, host, port, rack, ..Default::default() }
    });
    ShareAcknowledgeResponse {
        error_code: response.error_code,
        error_message: response.error_message,
        acquisition_lock_timeout_ms: response.acquisition_lock_timeout_ms,
        responses: topics.collect(),
        node_endpoints: nodes.collect(),
        ..Default::default()
    }
}
