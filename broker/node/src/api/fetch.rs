//! The Fetch request: look at the partitions that changed, and wait until there is enough to send.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kraftd_auth::acl::{Operation, Resource};
use kraftd_auth::quota::Kind;
use kraftd_log::Bound;
use kraftd_metadata::Image;
use kraftd_protocol::fetch_response::{FetchableTopicResponse, NodeEndpoint, PartitionData};
use kraftd_protocol::{FetchRequest, FetchResponse};
use kraftd_replication::session::{Audience, Claim, Lease, Slot, SlotKey, TopicKey};
use kraftd_wire::{Endpoint, ErrorCode, millis};

use super::redirect::Redirect;
use crate::broker_signals::BrokerSignals;
use crate::call::{Call, Reply, Response};
use crate::replicas::{
    self, Fetcher, Found, InStore, Interest, Query, Replicas, Ticket, WHOLE_LOG_READER, Watch, Watched, resolve,
};
use crate::security::{Access, Policies};
use crate::tiering::{TieredRecords, Tiering};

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
    let mut waited_until = now;
    let mut found = loop {
        let found = look(replicas, tiering, &call.access, interest, &fetcher, max_bytes).await;
        let bytes: usize = found.iter().map(|(_, it)| it.bytes()).sum();
        // Local records never wait for the store. What it gives too late is kept for the next fetch.
        let awaits_store = bytes == 0 && found.iter().any(|(_, it)| it.in_store.is_some());
        let deadline =
            now + millis(max_wait_ms).max(if awaits_store { settings.remote_fetch_wait } else { Duration::ZERO });
        let is_news = |(key, found): &(SlotKey, Found)| {
            // More cold records will not join these, which end with their segment.
            found.needs_action()
                || found.cold
                || interest.slots.told(key).is_some_and(|told| audience.must_hear(told, found.seen().offsets))
        };
        if deadline <= waited_until || (bytes >= min_bytes && !awaits_store) || found.iter().any(is_news) {
            break found;
        }
        found.iter().for_each(|(key, found)| interest.slots.on_waiting(key, found.seen()));
        if shared.until(deadline, interest.watch.woken()).await.is_none() {
            waited_until = deadline;
        }
    };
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

/// Reads the partitions that are due, in their turn, until `max_bytes` are used up.
async fn look(
    replicas: &Replicas,
    tiering: &Tiering,
    access: &Access,
    interest: &mut Interest,
    fetcher: &Fetcher,
    max_bytes: usize,
) -> Vec<(SlotKey, Found)> {
    let due = interest.slots.due(interest.watch.take_changed());
    let throttling = replicas.leader_throttle.blocked_until(replicas.shared.now().instant).is_some();
    let mut all = Vec::with_capacity(due.len());
    let mut bytes = 0;
    // One check for each topic, since each refusal is a line in the log.
    let mut verdicts = BTreeMap::new();
    for key in due {
        let Some(slot) = interest.slots.get_mut(&key) else { continue };
        let query = Query {
            fetcher: fetcher.clone(),
            index: key.1,
            wanted: slot.wanted,
            max_bytes: max_bytes.saturating_sub(bytes),
            at_least_one: bytes == 0,
            throttling,
            ticket: None,
        };
        let check = || check_access(replicas, access, fetcher, &key.0);
        let verdict = if access.is_unlimited() { Ok(()) } else { *verdicts.entry(key.0.clone()).or_insert_with(check) };
        let mut found = match verdict {
            Ok(()) => look_at(replicas, &interest.watch, &key, slot, query).await,
            Err(error) => Found::unreached(key.1, error),
        };
        if let Some((wish, watched)) = found.in_store.zip(slot.held.as_ref()) {
            add_tiered(&mut found, tiering.poll(&watched.partition, wish, &watched.ticket), wish);
        }
        bytes += found.bytes();
        all.push((key, found));
    }
    all
}

fn add_tiered(found: &mut Found, read: Result<Option<TieredRecords>, ErrorCode>, wish: InStore) {
    match read {
        Ok(Some(TieredRecords { records, aborted })) => {
            found.cold = !records.is_empty();
            found.in_store = None;
            found.fill(records.into(), &aborted, wish.reads_committed);
        }
        Ok(None) => {}
        Err(error) => *found = Found::error(found.data.partition_index, error),
    }
}

fn check_access(replicas: &Replicas, access: &Access, fetcher: &Fetcher, topic: &TopicKey) -> Result<(), ErrorCode> {
    match (fetcher, topic) {
        (Fetcher::Follower { .. }, _) => {
            access.check_cluster(Operation::ClusterAction).or(Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED))
        }
        // A replica that is being repaired, and could read as much from a leader.
        (Fetcher::Consumer { bound: Bound::LogEnd, .. }, _) if access.allows_on_cluster(Operation::ClusterAction) => {
            Ok(())
        }
        (_, TopicKey::Name(name)) => access.check(Operation::Read, Resource::Topic, name),
        (_, TopicKey::Id(_)) => {
            let metadata = replicas.shared.metadata.peek();
            let topic = resolve(topic, &metadata.image).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
            access.check(Operation::Read, Resource::Topic, &topic.name)
        }
    }
}

async fn look_at(
    replicas: &Replicas,
    watch: &Arc<Watch>,
    key: &SlotKey,
    slot: &mut Slot<Watched>,
    mut query: Query,
) -> Found {
    let (topic_key, index) = key;
    let watched = match slot.held.take() {
        Some(watched) => watched,
        None => {
            let metadata = replicas.shared.metadata.peek();
            let topic = resolve(topic_key, &metadata.image);
            match replicas.find(topic, *index) {
                Ok(partition) => {
                    Watched { partition, ticket: query.ticket.insert(Ticket::new(watch, key.clone())).clone() }
                }
                Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                    let by_id = topic.is_none() && matches!(topic_key, TopicKey::Id(_));
                    let error = if by_id { ErrorCode::UNKNOWN_TOPIC_ID } else { ErrorCode::UNKNOWN_TOPIC_OR_PARTITION };
                    return Found::unreached(*index, error);
                }
                Err(error) => return Found::error(*index, error),
            }
        }
    };
    watched.ticket.rearm();
    // After an error the partition is looked up anew: it may have been closed, and another opened in its place.
    let found = watched.partition.read(query).await.inspect(|_| slot.held = Some(watched));
    found.unwrap_or_else(|error| Found::error(*index, error))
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
