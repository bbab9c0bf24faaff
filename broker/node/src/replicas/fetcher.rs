//! One task for each leader, which fetches all the partitions that this broker follows there, in one session.
//! [`kraftd_replication::fetcher`] decides each step.

use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker as key;
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic, ReplicaState};
use kraftd_protocol::fetch_response::PartitionData;
use kraftd_protocol::{FetchRequest, FetchResponse};
use kraftd_replication::fetcher::{Fetcher, Next, Reaction, Request};
use kraftd_replication::follower::Position;
use kraftd_replication::throttle::Throttle;
use kraftd_wire::{ApiError, ErrorCode, Instant, LeaderEpoch, NodeId, Offset, Records, millis};

use super::aside::ASIDE_EPOCH;
use super::copies::Copies;
use super::follow::listed_offset;
use super::mailbox::{Inbox, Mailbox, Order};
use super::partition::Partition;
use super::repair::Repairs;
use super::tiered_start::TieredStarts;
use super::waiters::Ack;
use crate::broker_signals::BrokerSignals;
use crate::host::Lane;
use crate::peer::{Dialer, Peer};
use crate::race::{Winner, race};
use crate::shared::Shared;
use crate::special_times::{EARLIEST, LATEST};

/// What the fetchers use of their broker.
#[derive(Clone)]
pub(super) struct Parts {
    pub shared: Arc<Shared>,
    pub dialer: Dialer,
    pub signals: Arc<BrokerSignals>,
    pub copies: Arc<Copies>,
    pub repairs: Arc<Repairs>,
    pub throttle: Arc<Throttle>,
    pub tiered_starts: Option<Arc<TieredStarts>>,
}

type Orders = Mailbox<Order<Arc<Partition>>>;

/// Starts the two fetchers for `leader`.
pub(super) fn start(parts: &Parts, leader: NodeId) -> Arc<Inbox<Arc<Partition>>> {
    let inbox = Arc::new(Inbox::default());
    for stands_aside in [true, false] {
        let driver = Driver::new(parts, leader, stands_aside);
        let inbox = inbox.clone();
        let run = async move { driver.run(if stands_aside { &inbox.aside } else { &inbox.ordinary }).await };
        parts.shared.spawn(Lane::Data, run);
    }
    inbox
}

/// How a fetch has ended.
enum Sent {
    Answered(FetchResponse),
    /// For the sake of new partitions.
    Abandoned,
    Failed(String),
}

struct Driver {
    parts: Parts,
    leader: NodeId,
    stands_aside: bool,
    fetcher: Fetcher<Arc<Partition>>,
    peer: Option<Peer>,
    timeout: Duration,
    rng: fastrand::Rng,
}

impl Driver {
    fn new(parts: &Parts, leader: NodeId, stands_aside: bool) -> Self {
        let settings = &parts.shared.config.settings;
        Self {
            parts: parts.clone(),
            leader,
            stands_aside,
            fetcher: Fetcher::new(millis(settings.get(key::REPLICA_FETCH_BACKOFF_MS))),
            peer: None,
            timeout: millis(settings.get(key::REPLICA_SOCKET_TIMEOUT_MS)),
            rng: parts.shared.rng(),
        }
    }

    async fn run(mut self, orders: &Orders) {
        let shared = self.parts.shared.clone();
        let settings = &shared.config.settings;
        let template = FetchRequest {
            replica_id: shared.id,
            max_wait_ms: settings.get(key::REPLICA_FETCH_WAIT_MAX_MS),
            min_bytes: settings.get(key::REPLICA_FETCH_MIN_BYTES),
            max_bytes: settings.get(key::REPLICA_FETCH_RESPONSE_MAX_BYTES),
            ..Default::default()
        };
        let max_bytes = settings.get(key::REPLICA_FETCH_MAX_BYTES);
        loop {
            orders.take(usize::MAX).into_iter().for_each(|(key, order)| self.fetcher.on_order(key, order));
            let now = shared.now().instant;
            let request = match self.fetcher.poll(now, |partition, epoch| partition.next_fetch(epoch, max_bytes)) {
                Next::Fetch(request) => self.encode(request, &template, now),
                Next::Idle { until } => {
                    if self.fetcher.follows_nothing() {
                        self.peer = None;
                    }
                    shared.until(until, orders.holds(|_| true)).await;
                    continue;
                }
            };
            match self.send(&request, orders).await {
                Sent::Answered(response) => self.take_response(response).await,
                Sent::Abandoned => self.fetcher.on_abandoned(),
                Sent::Failed(error) => {
                    let pause = self.fetcher.on_failure();
                    if pause.is_worth_a_warning {
                        tracing::warn!(leader = %self.leader, error, "cannot fetch from the leader; still trying");
                    }
                    shared.until(shared.after(pause.length), orders.holds(|_| true)).await;
                }
            }
        }
    }

    fn encode(&mut self, request: Request<FetchPartition>, template: &FetchRequest, now: Instant) -> FetchRequest {
        let Request { session_id, session_epoch, wanted, forgotten, answer_by } = request;
        let topic = |(topic_id, partitions)| FetchTopic { topic_id, partitions, ..Default::default() };
        let mut topics = Vec::from_iter(wanted.into_iter().map(topic));
        if session_epoch == 0 {
            // A leader that grants no session fills each response in the request's order, which must not starve any.
            self.rng.shuffle(&mut topics);
            topics.iter_mut().for_each(|topic| self.rng.shuffle(&mut topic.partitions));
        }
        let forgotten_topic = |(topic_id, partitions)| ForgottenTopic { topic_id, partitions, ..Default::default() };
        let longest_wait_ms = (answer_by - now).as_millis().saturating_add(1);
        let replica_epoch = if self.stands_aside { ASIDE_EPOCH } else { **self.parts.signals.epoch.peek() };
        FetchRequest {
            replica_state: ReplicaState { replica_id: template.replica_id, replica_epoch, ..Default::default() },
            max_wait_ms: template.max_wait_ms.min(longest_wait_ms.try_into().unwrap_or(i32::MAX)),
            session_id,
            session_epoch,
            topics,
            forgotten_topics_data: forgotten.into_iter().map(forgotten_topic).collect(),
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

    async fn send(&mut self, request: &FetchRequest, orders: &Orders) -> Sent {
        let shared = self.parts.shared.clone();
        let all_its_time = millis(request.max_wait_ms) + self.timeout;
        let patience = self.fetcher.patience();
        let safe_until = shared.after(patience.at_least);
        let interrupted = async {
            orders.holds(Option::is_some).await;
            shared.host.sleep_until(shared.after(patience.after_order.unwrap_or(all_its_time)).max(safe_until)).await;
        };
        let peer = match self.peer() {
            Ok(peer) => peer,
            Err(cause) => return Sent::Failed(cause),
        };
        match race(peer.call(request, shared.after(all_its_time)), interrupted).await {
            Winner::First(Ok(response)) if response.error_code.is_ok() => Sent::Answered(response),
            Winner::First(Ok(response)) => Sent::Failed(response.error_code.to_string()),
            Winner::First(Err(error)) => Sent::Failed(format!("{}: {error}", peer.endpoint())),
            Winner::Second(()) => Sent::Abandoned,
        }
    }

    async fn take_response(&mut self, response: FetchResponse) {
        self.fetcher.on_response(response.session_id);
        let mut flushes = Vec::new();
        for topic in response.responses {
            for data in topic.partitions {
                let (partition, outcome) =
                    match self.fetcher.on_partition((topic.topic_id, data.partition_index), data.error_code) {
                        Reaction::Ignore => continue,
                        Reaction::Take(partition, position) => {
                            let taken = self.take_partition(&partition, position, data).await;
                            (partition, taken.map(|flushed| flushes.push(flushed)))
                        }
                        Reaction::FindRange(partition, position) => {
                            let rejoined = self.rejoin(&partition, position).await;
                            (partition, rejoined)
                        }
                        Reaction::Leap(partition, position) => {
                            let error = self.leap(&partition, position);
                            (partition, Err(error))
                        }
                        Reaction::Fail(partition, code) => (partition, Err(code.into())),
                    };
                if let Err(error) = outcome {
                    self.rest_after(&partition, &error);
                }
            }
        }
        for flushed in flushes {
            flushed.await;
        }
    }

    /// The next fetch must wait for what this gives.
    async fn take_partition(
        &mut self,
        partition: &Arc<Partition>,
        position: Position,
        mut data: PartitionData,
    ) -> Result<Ack, ApiError> {
        let Parts { shared, signals, copies, repairs, throttle, .. } = &self.parts;
        let received = data.records.as_ref().map_or(0, Records::len);
        if let Some(Records::Memory(records)) = &mut data.records {
            *records = partition
                .confirm_gaps(copies, &signals.applied, position, records.clone(), data.high_watermark)
                .await?;
        }
        let taken = partition.take_fetched(position, data).await;
        // Even an answer that was only partly written can leave the log stale.
        if taken.as_ref().map_or(true, |taken| taken.may_have_changed_condition) {
            partition.note_condition();
        }
        let taken = taken?;
        if taken.needs_repair {
            repairs.start(partition);
        }
        let mut held_until = None;
        if taken.throttled_bytes > 0 {
            let now = shared.now().instant;
            throttle.charge(taken.throttled_bytes, now);
            held_until = throttle.blocked_until(now).filter(|_| taken.may_be_held);
        }
        self.fetcher.on_taken(partition.key(), received, held_until);
        Ok(taken.flushed)
    }

    async fn rejoin(&mut self, partition: &Arc<Partition>, position: Position) -> Result<(), ApiError> {
        let start = self.leader_offset(partition, position.epoch, EARLIEST).await?;
        let end = self.leader_offset(partition, position.epoch, LATEST).await?;
        partition.rejoin(position, start..end).await
    }

    /// Gives the error for which the partition sits out meanwhile.
    fn leap(&self, partition: &Arc<Partition>, position: Position) -> ApiError {
        let code = ErrorCode::OFFSET_MOVED_TO_TIERED_STORAGE;
        match &self.parts.tiered_starts {
            Some(starts) => {
                starts.begin(partition, self.leader, position);
                code.into()
            }
            None => code.with("Its records are tiered, and this broker lacks remote.log.storage.system.enable=true."),
        }
    }

    fn rest_after(&mut self, partition: &Partition, error: &ApiError) {
        let pause = self.fetcher.on_partition_failure(partition.key(), self.parts.shared.now().instant);
        if pause.is_some_and(|pause| pause.is_worth_a_warning) {
            let leader = self.leader;
            tracing::warn!(partition = %partition.name, %leader, %error, "cannot replicate a partition; still trying");
        }
    }

    async fn leader_offset(
        &mut self,
        partition: &Partition,
        current_leader_epoch: LeaderEpoch,
        timestamp: i64,
    ) -> Result<Offset, ApiError> {
        let request = partition.list_offset_request(current_leader_epoch, timestamp);
        let deadline = self.parts.shared.after(self.timeout);
        let unreachable = |cause: String| ErrorCode::NETWORK_EXCEPTION.with(cause);
        let response = self.peer().map_err(unreachable)?.call(&request, deadline).await;
        let response = response.map_err(|error| unreachable(error.to_string()))?;
        Ok(listed_offset(&response)?)
    }
}
