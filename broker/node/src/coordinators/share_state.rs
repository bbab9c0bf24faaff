//! The share coordinator on this broker, and the way to the one that has a share partition's state.

use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker::SHARE_COORDINATOR_WRITE_TIMEOUT_MS;
use kraftd_coordinator::runtime::{Outcome, partition_for};
use kraftd_coordinator::share::{Prune, STATE_TOPIC, ShareKey, ShareShard, StateRequest};
use kraftd_wire::{ApiError, ErrorCode, Instant, millis};

use super::runtime::{Address, Coordinator, Shards, Term};
use crate::auto_create::TopicCreator;
use crate::broker_signals::BrokerSignals;
use crate::host::Lane;
use crate::peer::Dialer;
use crate::replicas::Replicas;
use crate::shared::Shared;
use crate::to_brokers::ToBrokers;

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);

pub(crate) struct ShareStates {
    pub shards: Arc<Shards<ShareShard>>,
    shared: Arc<Shared>,
    replicas: Arc<Replicas>,
    topic_creator: Arc<TopicCreator>,
    to_coordinators: ToBrokers,
}

impl ShareStates {
    pub fn new(
        dialer: &Dialer,
        signals: &Arc<BrokerSignals>,
        replicas: &Arc<Replicas>,
        topic_creator: &Arc<TopicCreator>,
    ) -> Arc<Self> {
        let shared = &dialer.shared;
        let timeout = millis(shared.config.settings.get(SHARE_COORDINATOR_WRITE_TIMEOUT_MS));
        Arc::new(Self {
            shards: Shards::with_commit_timeout(shared, signals, replicas, timeout),
            shared: shared.clone(),
            replicas: replicas.clone(),
            topic_creator: topic_creator.clone(),
            to_coordinators: ToBrokers::new(dialer, "share-state"),
        })
    }

    pub(super) fn start(self: &Arc<Self>) {
        self.shards.start(ShareCoordinator(self.clone()));
    }

    /// Answers as the coordinator, if this broker is that.
    pub async fn serve<R: StateRequest>(&self, key: &ShareKey, part: R::Part) -> Result<R::Answer, ApiError> {
        let name = key.to_string();
        let key = key.clone();
        // A refusal waits for the log too, or a shard that has been replaced could report state as missing.
        let operation = move |shard: &mut ShareShard, now| Outcome::OnceCommitted(R::run(shard, &key, part, now));
        self.shards.run(Address::Key(&name), operation).await?
    }

    /// Asks the coordinator, wherever it is, until it gives a final answer or `deadline` has passed. Each of these
    /// requests may be sent twice.
    pub async fn call<R: StateRequest>(
        &self,
        key: &ShareKey,
        part: R::Part,
        deadline: Instant,
    ) -> Result<R::Answer, ApiError> {
        let asking = async {
            let mut backoff = FIRST_BACKOFF;
            loop {
                match self.call_once::<R>(key, part.clone(), deadline).await {
                    Err(error) if error.code.is_retriable() && error.code != ErrorCode::FENCED_LEADER_EPOCH => {
                        tracing::debug!(%key, %error, "the share coordinator must be asked again");
                    }
                    answer => return answer,
                }
                self.shared.sleep(backoff).await;
                backoff = (backoff * 2).min(LONGEST_BACKOFF);
            }
        };
        self.shared.until(deadline, asking).await.unwrap_or_else(|| {
            Err(ErrorCode::COORDINATOR_NOT_AVAILABLE.with(format!(
                "The share coordinator did not answer in time. {STATE_TOPIC} needs as many brokers as \
                 share.coordinator.state.topic.replication.factor, and its minimum ISR."
            )))
        })
    }

    async fn call_once<R: StateRequest>(
        &self,
        key: &ShareKey,
        part: R::Part,
        deadline: Instant,
    ) -> Result<R::Answer, ApiError> {
        let metadata = self.shared.metadata.get();
        let Some(topic) = metadata.image.topic(STATE_TOPIC) else {
            self.topic_creator.ensure_topic(STATE_TOPIC);
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE.into());
        };
        let partition = topic.partition(partition_for(&key.to_string(), topic.partition_count()));
        let leader = partition.and_then(|it| it.leader.known()).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
        if leader == self.shared.id {
            return self.serve::<R>(key, part).await;
        }
        let response = self.to_coordinators.call(leader, &R::only(key, part), deadline).await?;
        R::only_answer(response).unwrap_or_else(|| Err(ErrorCode::UNKNOWN_SERVER_ERROR.with("The answer is empty.")))
    }

    /// Deletes the records of a shard's log that come before a new snapshot of all its state.
    async fn prune(&self, index: i32) -> Result<(), ErrorCode> {
        let partition = self.replicas.get(STATE_TOPIC, index).ok_or(ErrorCode::NOT_COORDINATOR)?;
        let inspected = partition.clone();
        let before = partition.dir().run(move || inspected.try_inspect(|log| log.high_watermark())).await?;
        let rewrite = |shard: &mut ShareShard, now| {
            shard.rewrite(now);
            Outcome::OnceCommitted(())
        };
        self.shards.run(Address::Partition(index), rewrite).await?;
        partition.prune_below(before).await.map(drop)
    }
}

struct ShareCoordinator(Arc<ShareStates>);

impl Coordinator for ShareCoordinator {
    type Shard = ShareShard;

    fn new_shard(&self) -> ShareShard {
        ShareShard::new(&self.0.shared.config.settings)
    }

    fn carry_out(&self, _: Prune, Term { partition, .. }: Term) {
        let states = self.0.clone();
        self.0.shared.spawn(Lane::Data, async move {
            if let Err(error) = states.prune(partition).await {
                tracing::debug!(topic = STATE_TOPIC, partition, %error, "could not prune; will try again later");
            }
        });
    }
}
