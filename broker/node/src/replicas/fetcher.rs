//! One task for each leader, which fetches all the partitions that this broker follows there, in one session.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker as key;
use kraftd_protocol::fetch_request::{FetchTopic, ForgottenTopic, ReplicaState};
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_protocol::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kraftd_protocol::{FetchRequest, FetchResponse, ListOffsetsRequest};
use kraftd_wire::{ApiError, ErrorCode, Instant, LeaderEpoch, NodeId, Offset, Records, millis};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::append::Ack;
use super::aside::ASIDE_EPOCH;
use super::copies::Copies;
use super::follow::Position;
use super::lookup::{EARLIEST, LATEST};
use super::partition::{Key, Partition};
use super::repair::Repairs;
use super::throttle::Throttle;
use crate::broker_signals::BrokerSignals;
use crate::host::Lane;
use crate::peer::{Dialer, Peer};
use crate::race::{Winner, race};
use crate::shared::Shared;

/// Most errors only mean that the leader hears of its election a moment later, so waits start short and double.
const FIRST_BACKOFF: Duration = Duration::from_millis(4);
/// How long a new partition waits for the fetch in flight. After that it is taken to be parked, and is abandoned.
const PATIENCE: Duration = Duration::from_millis(15);
/// After a response of this size the next fetch will not be parked, however long it takes.
const CATCHING_UP_BYTES: usize = 512 << 10;

/// What the fetchers use of their broker.
#[derive(Clone)]
pub(super) struct Parts {
    pub shared: Arc<Shared>,
    pub dialer: Dialer,
    pub signals: Arc<BrokerSignals>,
    pub copies: Arc<Copies>,
    pub repairs: Arc<Repairs>,
    pub throttle: Arc<Throttle>,
}

type Orders = BTreeMap<Key, Option<(Arc<Partition>, LeaderEpoch)>>;

/// How the metadata reaches a fetcher: for each partition, the epoch to follow in, or `None` to stop.
#[derive(Default)]
pub(super) struct Inbox {
    orders: Mutex<Orders>,
    filled: Notify,
    /// A request has one broker epoch, so the replicas that stand aside have a fetcher of their own.
    aside: Option<Arc<Inbox>>,
}

impl Inbox {
    /// Starts the fetcher for `leader`.
    pub fn open(parts: &Parts, leader: NodeId) -> Arc<Self> {
        let aside = Arc::new(Self::default());
        let fetcher = Fetcher { stands_aside: true, ..Fetcher::new(parts, leader) };
        parts.shared.spawn(Lane::Data, fetcher.run(aside.clone()));
        let inbox = Arc::new(Self { aside: Some(aside), ..Self::default() });
        parts.shared.spawn(Lane::Data, Fetcher::new(parts, leader).run(inbox.clone()));
        inbox
    }

    pub fn order(&self, key: Key, mut follow: Option<(Arc<Partition>, LeaderEpoch)>) {
        if let Some(aside) = &self.aside {
            aside.order(key, follow.take_if(|(partition, _)| partition.is_aside()));
        }
        self.orders.lock().insert(key, follow);
        self.filled.notify_one();
    }

    async fn has_orders(&self, wanted: fn(&Orders) -> bool) {
        while !wanted(&self.orders.lock()) {
            self.filled.notified().await;
        }
    }
}

/// How long a fetch is safe from being abandoned. It doubles each time that one is, since a steady stream of new
/// partitions would otherwise starve all the others whenever connecting and fetching take longer than [`PATIENCE`].
#[derive(Default)]
struct Grace(Duration);

impl Grace {
    fn after_fetch(&mut self, abandoned: bool) {
        self.0 = if abandoned { self.0.max(PATIENCE).saturating_mul(2) } else { Duration::ZERO };
    }
}

struct Followed {
    partition: Arc<Partition>,
    position: Position,
    backoff: Duration,
}

struct Fetcher {
    parts: Parts,
    leader: NodeId,
    stands_aside: bool,
    peer: Option<Peer>,
    followed: BTreeMap<Key, Followed>,
    /// The followed partitions that sit out, and until when.
    resting: BTreeMap<Key, Instant>,
    /// What the leader's session holds, and the partitions whose entry there is out of date.
    in_session: BTreeSet<Key>,
    stale: BTreeSet<Key>,
    session_id: i32,
    session_epoch: i32,
    catching_up: bool,
    grace: Grace,
    rng: fastrand::Rng,
}

impl Fetcher {
    fn new(parts: &Parts, leader: NodeId) -> Self {
        Self {
            parts: parts.clone(),
            leader,
            stands_aside: false,
            peer: None,
            followed: BTreeMap::new(),
            resting: BTreeMap::new(),
            in_session: BTreeSet::new(),
            stale: BTreeSet::new(),
            session_id: 0,
            session_epoch: 0,
            catching_up: false,
            grace: Grace::default(),
            rng: parts.shared.rng(),
        }
    }

    async fn run(mut self, inbox: Arc<Inbox>) {
        let shared = self.parts.shared.clone();
        let settings = &shared.config.settings;
        let template = FetchRequest {
            replica_id: shared.id,
            max_wait_ms: settings.get(key::REPLICA_FETCH_WAIT_MAX_MS),
            min_bytes: settings.get(key::REPLICA_FETCH_MIN_BYTES),
            max_bytes: settings.get(key::REPLICA_FETCH_RESPONSE_MAX_BYTES),
            ..Default::default()
        };
        let partition_max_bytes = settings.get(key::REPLICA_FETCH_MAX_BYTES);
        let timeout = millis(settings.get(key::REPLICA_SOCKET_TIMEOUT_MS));
        let mut backoff = Duration::ZERO;
        loop {
            self.take_orders(&inbox);
            let request = self.next_request(&template, partition_max_bytes);
            if self.in_session.is_empty() {
                self.session_epoch = 0;
                self.peer = self.peer.take().filter(|_| !self.followed.is_empty());
                shared.until(self.next_return(), inbox.has_orders(|orders| !orders.is_empty())).await;
                continue;
            }
            let outcome = self.send(&request, &inbox, timeout).await;
            self.grace.after_fetch(matches!(outcome, Ok(None)));
            match outcome {
                Ok(Some(response)) => {
                    backoff = Duration::ZERO;
                    self.take_response(response, timeout).await;
                }
                Ok(None) => self.session_epoch = 0,
                Err(error) => {
                    self.session_epoch = 0;
                    if self.lengthen(&mut backoff) {
                        tracing::warn!(leader = %self.leader, error, "cannot fetch from the leader; still trying");
                    }
                    shared.until(shared.after(backoff), inbox.has_orders(|orders| !orders.is_empty())).await;
                }
            }
        }
    }

    /// Doubles `backoff`, and says whether it has just reached its limit, which is when a failure is worth a line.
    fn lengthen(&self, backoff: &mut Duration) -> bool {
        let limit = millis(self.parts.shared.config.settings.get(key::REPLICA_FETCH_BACKOFF_MS)).max(FIRST_BACKOFF);
        let before = std::mem::replace(backoff, (*backoff * 2).clamp(FIRST_BACKOFF, limit));
        before < limit && *backoff == limit
    }

    fn next_return(&self) -> Instant {
        self.resting.values().copied().min().unwrap_or(Instant::NEVER)
    }

    fn take_orders(&mut self, inbox: &Inbox) {
        for (key, order) in std::mem::take(&mut *inbox.orders.lock()) {
            self.followed.remove(&key);
            self.resting.remove(&key);
            self.stale.insert(key);
            if let Some((partition, epoch)) = order {
                let position = Position { epoch, offset: Offset::NONE, last_epoch: LeaderEpoch::NONE };
                self.followed.insert(key, Followed { partition, position, backoff: Duration::ZERO });
            }
        }
        let now = self.parts.shared.now().instant;
        self.stale.extend(self.resting.extract_if(.., |_, until| *until <= now).map(|(key, _)| key));
    }

    /// The next request, which tells the leader's session of the stale partitions alone.
    fn next_request(&mut self, template: &FetchRequest, partition_max_bytes: i32) -> FetchRequest {
        if self.session_epoch == 0 {
            self.in_session.clear();
            self.stale = self.followed.keys().copied().collect();
        }
        let (mut wanted, mut forgotten) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for key in std::mem::take(&mut self.stale) {
            let followed = self.followed.get_mut(&key).filter(|_| !self.resting.contains_key(&key));
            let fetch = followed.and_then(|it| {
                let Some(fetch) = it.partition.next_fetch(it.position.epoch, partition_max_bytes).ok()? else {
                    self.resting.insert(key, self.parts.shared.after(FIRST_BACKOFF));
                    return None;
                };
                it.position.offset = fetch.fetch_offset;
                it.position.last_epoch = fetch.last_fetched_epoch;
                Some(fetch)
            });
            if let Some(fetch) = fetch {
                self.in_session.insert(key);
                wanted.entry(key.0).or_default().push(fetch);
            } else if self.in_session.remove(&key) {
                forgotten.entry(key.0).or_default().push(key.1);
            }
        }
        let topics =
            wanted.into_iter().map(|(topic_id, partitions)| FetchTopic { topic_id, partitions, ..Default::default() });
        let mut topics: Vec<_> = topics.collect();
        if self.session_epoch == 0 {
            // A leader that grants no session fills each response in the request's order, which must not starve any.
            self.rng.shuffle(&mut topics);
            topics.iter_mut().for_each(|topic| self.rng.shuffle(&mut topic.partitions));
        }
        let forgotten = forgotten.into_iter().map(|(topic_id, partitions)| ForgottenTopic {
            topic_id,
            partitions,
            ..Default::default()
        });
        let until_return_ms = (self.next_return() - self.parts.shared.now().instant).as_millis().saturating_add(1);
        let replica_id = template.replica_id;
        let replica_epoch = if self.stands_aside { ASIDE_EPOCH } else { **self.parts.signals.epoch.peek() };
        FetchRequest {
            replica_state: ReplicaState { replica_id, replica_epoch, ..Default::default() },
            max_wait_ms: template.max_wait_ms.min(until_return_ms.try_into().unwrap_or(i32::MAX)),
            session_id: self.session_id,
            session_epoch: self.session_epoch,
            topics,
            forgotten_topics_data: forgotten.collect(),
            ..template.clone()
        }
    }

    fn peer(&mut self) -> Result<&mut Peer, String> {
        let shared = &self.parts.shared;
        let listener = &shared.config.inter_broker_listener_name;
        let endpoint = shared.metadata.peek().image.broker(self.leader).and_then(|broker| broker.endpoint(listener));
        let endpoint =
            endpoint.ok_or_else(|| format!("it has no listener {listener}, the inter.broker.listener.name"))?;
        let peer = self.peer.take().filter(|peer| *peer.endpoint() == endpoint);
        Ok(self.peer.insert(peer.unwrap_or_else(|| Peer::broker(&self.parts.dialer, endpoint, "fetcher"))))
    }

    /// `None` if the fetch was abandoned for the sake of new partitions.
    async fn send(
        &mut self,
        request: &FetchRequest,
        inbox: &Inbox,
        timeout: Duration,
    ) -> Result<Option<FetchResponse>, String> {
        let shared = self.parts.shared.clone();
        let patience = if self.catching_up { millis(request.max_wait_ms) + timeout } else { PATIENCE };
        let safe_until = shared.after(self.grace.0);
        let interrupted = async {
            inbox.has_orders(|orders| orders.values().any(Option::is_some)).await;
            shared.host.sleep_until(shared.after(patience).max(safe_until)).await;
        };
        let peer = self.peer()?;
        let deadline = shared.after(millis(request.max_wait_ms) + timeout);
        let Winner::First(answer) = race(peer.call(request, deadline), interrupted).await else { return Ok(None) };
        let response = answer.map_err(|error| format!("{}: {error}", peer.endpoint()))?;
        response.error_code.into_result().map_err(|code| code.to_string())?;
        Ok(Some(response))
    }

    async fn take_response(&mut self, response: FetchResponse, timeout: Duration) {
        self.session_id = response.session_id;
        self.session_epoch = if self.session_id == 0 { 0 } else { self.session_epoch.checked_add(1).unwrap_or(1) };
        let (mut bytes, mut flushes) = (0, Vec::new());
        for topic in response.responses {
            for data in topic.partitions {
                let key = (topic.topic_id, data.partition_index);
                let received = data.records.as_ref().map_or(0, Records::len);
                if self.in_session.contains(&key) {
                    self.stale.insert(key);
                    match self.take_partition(key, data, timeout).await {
                        Ok(flushed) => flushes.extend(flushed),
                        Err(error) => self.rest_after(key, &error),
                    }
                }
                // One that sits out, as for a throttle, does not keep the next fetch from being parked.
                if !self.resting.contains_key(&key) {
                    bytes += received;
                }
            }
        }
        self.catching_up = bytes >= CATCHING_UP_BYTES;
        for flushed in flushes {
            flushed.await;
        }
    }

    async fn take_partition(
        &mut self,
        key: Key,
        mut data: PartitionData,
        timeout: Duration,
    ) -> Result<Option<Ack>, ApiError> {
        let Some(followed) = self.followed.get_mut(&key) else { return Ok(None) };
        let (partition, position) = (followed.partition.clone(), followed.position);
        if data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
            let start = self.leader_offset(&partition, position.epoch, EARLIEST, timeout).await?;
            let end = self.leader_offset(&partition, position.epoch, LATEST, timeout).await?;
            return partition.rejoin(position, [start, end]).await.map(|()| None);
        }
        data.error_code.into_result()?;
        if let Some(Records::Memory(records)) = &mut data.records {
            *records = partition
                .confirm_gaps(
                    &self.parts.copies,
                    &self.parts.signals.applied,
                    position,
                    records.clone(),
                    data.high_watermark,
                )
                .await?;
        }
        let taken = partition.take_fetched(position, data).await;
        // Even an answer that was only partly written can leave the log stale.
        if taken.as_ref().map_or(true, |taken| taken.may_have_changed_condition) {
            partition.note_condition();
        }
        let taken = taken?;
        if taken.needs_repair {
            self.parts.repairs.start(&partition);
        }
        followed.backoff = Duration::ZERO;
        if taken.throttled_bytes > 0 {
            let (throttle, now) = (&self.parts.throttle, self.parts.shared.now().instant);
            throttle.charge(taken.throttled_bytes, now);
            if let Some(until) = throttle.blocked_until(now).filter(|_| taken.may_be_held) {
                self.resting.insert(key, until);
            }
        }
        Ok(Some(taken.flushed))
    }

    fn rest_after(&mut self, key: Key, error: &ApiError) {
        let Some(mut followed) = self.followed.remove(&key) else { return };
        if self.lengthen(&mut followed.backoff) {
            let (partition, leader) = (&followed.partition.name, self.leader);
            tracing::warn!(%partition, %leader, %error, "cannot replicate a partition; still trying");
        }
        self.resting.insert(key, self.parts.shared.after(followed.backoff));
        self.followed.insert(key, followed);
    }

    async fn leader_offset(
        &mut self,
        partition: &Partition,
        current_leader_epoch: LeaderEpoch,
        timestamp: i64,
        timeout: Duration,
    ) -> Result<Offset, ApiError> {
        let partition_index = partition.name.partition;
        let partitions =
            vec![ListOffsetsPartition { partition_index, current_leader_epoch, timestamp, ..Default::default() }];
        let topics =
            vec![ListOffsetsTopic { name: partition.name.topic.to_string(), partitions, ..Default::default() }];
        let request = ListOffsetsRequest { replica_id: self.parts.shared.id, topics, ..Default::default() };
        let deadline = self.parts.shared.after(timeout);
        let unreachable = |cause: String| ErrorCode::NETWORK_EXCEPTION.with(cause);
        let response = self.peer().map_err(unreachable)?.call(&request, deadline).await;
        let response = response.map_err(|error| unreachable(error.to_string()))?;
        let answer = response.topics.iter().flat_map(|topic| &topic.partitions).next();
        let answer = answer.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        answer.error_code.into_result()?;
        Ok(answer.offset.known().ok_or(ErrorCode::OFFSET_NOT_AVAILABLE)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_fetch_is_abandoned_only_a_few_times_in_a_row() {
        let mut grace = Grace::default();
        (0..7).for_each(|_| grace.after_fetch(true));
        assert!(grace.0 > Duration::from_secs(1));
        grace.after_fetch(false);
        assert_eq!(grace.0, Duration::ZERO);
    }
}
