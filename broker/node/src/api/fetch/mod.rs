//! The Fetch request: its session, its quota and its answer.

mod gather;

use std::time::Duration;

use gather::{Patience, Reader};
use kraftd_auth::acl::Operation;
use kraftd_auth::quota::Kind;
use kraftd_log::Bound;
use kraftd_metadata::Image;
use kraftd_protocol::fetch_response::{FetchableTopicResponse, NodeEndpoint, PartitionData};
use kraftd_protocol::{FetchRequest, FetchResponse};
use kraftd_replication::session::{Audience, Claim, Lease, SlotKey, TopicKey};
use kraftd_wire::{Endpoint, ErrorCode, millis};

use super::redirect::Redirect;
use crate::broker_signals::BrokerSignals;
use crate::call::{Call, Reply, Response};
use crate::replicas::{self, Fetcher, Found, Interest, Replicas, WHOLE_LOG_READER, resolve};
use crate::security::Policies;
use crate::tiering::Tiering;

/// A large request counts against the memory for all requests while it waits, so it may not wait for long.
const LARGE_REQUEST_BYTES: usize = 64 << 10;
const LARGE_REQUEST_WAIT_MS: i32 = 500;
const READ_COMMITTED: i8 = 1;
const FOLLOWER_READS_VERSION: i16 = 11;
const TOPIC_IDS_VERSION: i16 = 13;
const REDIRECTS_VERSION: i16 = 16;

pub(super) async fn fetch(
    policies: &Policies,
    signals: &BrokerSignals,
    replicas: &Replicas,
    tiering: &Tiering,
    call: &Call,
    mut request: FetchRequest,
) -> Reply {
    let shared = &replicas.shared;
    let settings = signals.settings.get();
    let fetcher = identify(&request, call.version(), settings.reads_from_nearest);
    // A follower's session displaces others, and it has no quota, so the claim alone is not enough.
    let is_follower =
        matches!(fetcher, Fetcher::Follower { .. }) && call.access.allows_on_cluster(Operation::ClusterAction);
    let now = shared.now().instant;
    let by_id = call.version() >= TOPIC_IDS_VERSION;
    let claim = Claim { id: request.session_id, epoch: request.session_epoch, by_id, is_follower };
    let mut lease = match replicas.sessions.lease(claim, now, |interest| interest.update(&mut request, claim)) {
        Ok(lease) => lease,
        Err(error_code) => {
            return Reply::Now(call.respond::<FetchRequest>(FetchResponse { error_code, ..Default::default() }));
        }
    };
    let interest = &mut lease.contents;
    let audience = match (is_follower, settings.reads_from_nearest) {
        (false, _) => Audience::Consumer,
        (true, false) => Audience::Follower,
        (true, true) => Audience::ServingFollower,
    };
    interest.watch.wake_for(audience);
    let max_bytes = usize::try_from(request.max_bytes).unwrap_or(0).min(settings.fetch_max_bytes);
    let min_bytes = usize::try_from(request.min_bytes).unwrap_or(0).min(max_bytes);
    let max_wait_ms = if interest.slots.is_empty() { 0 } else { request.max_wait_ms.min(longest_wait_ms(call)) };
    let deadline = now + millis(max_wait_ms);
    let patience = Patience { min_bytes, deadline, store_deadline: deadline.max(now + settings.remote_fetch_wait) };
    let reader = Reader { replicas, tiering, access: &call.access, fetcher, audience, max_bytes };
    let mut found = reader.gather(interest, patience, now).await;
    replicas::check_all(&mut found).await;
    let cold = found.iter().any(|(_, found)| found.cold);
    let bytes: usize = found.iter().map(|(_, found)| found.bytes()).sum();
    let charge = || call.throttle.max(call.charge(policies, Kind::FetchedBytes, bytes as f64));
    let throttle = if is_follower { Duration::ZERO } else { charge() };
    let mut response = answer(replicas, call, &mut lease, found, is_follower);
    if is_follower {
        // It learns addresses from the metadata log.
        response.node_endpoints.clear();
    }
    lease.finish();
    Reply::Now(Response { cold, exempt: is_follower, ..call.respond_after::<FetchRequest>(response, throttle) })
}

pub(super) fn longest_wait_ms(call: &Call) -> i32 {
    if call.frame.len() > LARGE_REQUEST_BYTES { LARGE_REQUEST_WAIT_MS } else { i32::MAX }
}

fn identify(request: &FetchRequest, version: i16, reads_from_nearest: bool) -> Fetcher {
    let state = &request.replica_state;
    if let Some(id) = state.replica_id.known().or(request.replica_id.known()) {
        return Fetcher::Follower { id, broker_epoch: state.replica_epoch };
    }
    if [state.replica_id, request.replica_id].contains(&WHOLE_LOG_READER) {
        return Fetcher::Consumer { bound: Bound::LogEnd, leader_only: false, rack: None };
    }
    Fetcher::Consumer {
        bound: if request.isolation_level == READ_COMMITTED { Bound::LastStable } else { Bound::HighWatermark },
        leader_only: version < FOLLOWER_READS_VERSION && request.replica_id.0 == -1,
        rack: (reads_from_nearest && !request.rack_id.is_empty()).then(|| request.rack_id.as_str().into()),
    }
}

/// Builds the response, and notes in the session what the reader now knows.
fn answer(
    replicas: &Replicas,
    call: &Call,
    lease: &mut Lease<'_, Interest>,
    all: Vec<(SlotKey, Found)>,
    is_follower: bool,
) -> FetchResponse {
    let metadata = replicas.shared.metadata.peek();
    let mut response = FetchResponse { session_id: lease.id(), ..Default::default() };
    let mut last_topic = None;
    for (key, mut found) in all {
        let bytes = found.bytes();
        let Some((slot, is_new)) = lease.contents.slots.on_answer(&key, found.seen()) else { continue };
        if let Some(watched) = slot.held.as_ref().filter(|_| bytes > 0) {
            watched.partition.counters.note_read(bytes, is_follower);
            if !is_follower {
                watched.partition.client_bytes.note_read(bytes);
            }
        }
        if found.throttled {
            replicas.leader_throttle.charge(bytes, replicas.shared.now().instant);
        }
        if lease.is_incremental && !is_new && !found.needs_action() {
            continue;
        }
        explain_error(&mut found.data, &key.0, call, &metadata.image, &mut response.node_endpoints);
        if last_topic.as_ref() != Some(&key.0) {
            response.responses.push(match last_topic.insert(key.0) {
                TopicKey::Id(topic_id) => FetchableTopicResponse { topic_id: *topic_id, ..Default::default() },
                TopicKey::Name(name) => FetchableTopicResponse { topic: name.to_string(), ..Default::default() },
            });
        }
        if let Some(topic) = response.responses.last_mut() {
            topic.partitions.push(found.data);
        }
    }
    response
}

/// Names the leader to a reader that can use it, and spares an old one an error that it does not know.
fn explain_error(
    data: &mut PartitionData,
    topic: &TopicKey,
    call: &Call,
    image: &Image,
    nodes: &mut Vec<NodeEndpoint>,
) {
    match data.error_code {
        ErrorCode::KAFKA_STORAGE_ERROR if call.version() <= 5 => data.error_code = ErrorCode::NOT_LEADER_OR_FOLLOWER,
        ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH if call.version() >= REDIRECTS_VERSION => {
            let redirect =
                Redirect::to_leader(image, resolve(topic, image), data.partition_index, &call.client.listener);
            let Some(Redirect { leader, epoch, address }) = redirect else { return };
            data.current_leader.leader_id = leader;
            data.current_leader.leader_epoch = epoch;
            if let Some((endpoint, rack)) = address.filter(|_| nodes.iter().all(|node| node.node_id != leader)) {
                let Endpoint { host, port } = endpoint;
                nodes.push(NodeEndpoint { node_id: leader, host, port: port.into(), rack, ..Default::default() });
            }
        }
        _ => {}
    }
}
