//! The shards that a broker has of one coordinator, and the two ways to reach them: to run, and to read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures::channel::oneshot;
use futures::future::join_all;
use kraftd_config::broker::OFFSETS_COMMIT_TIMEOUT_MS;
use kraftd_coordinator::runtime::{Outcome, Request, Shard, View, partition_for};
use kraftd_log::TransactionCheck;
use kraftd_metadata::Image;
use kraftd_wire::{ErrorCode, Now, millis};

use super::coordinator::{Coordinator, Term};
use super::inbox::{self, Sender};
use super::task::Task;
use crate::broker_signals::BrokerSignals;
use crate::host::Lane;
use crate::race::unless;
use crate::replicas::Replicas;
use crate::shared::Shared;

/// Names a shard.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Address<'a> {
    /// The one that holds a group or a transactional id.
    Key(&'a str),
    Partition(i32),
}

/// A shard's task, which ends when this is dropped.
struct Running<S> {
    term: Term,
    sender: Arc<Sender<S>>,
    _stop: oneshot::Sender<()>,
}

/// The errors of a request are NOT_COORDINATOR, COORDINATOR_LOAD_IN_PROGRESS and COORDINATOR_NOT_AVAILABLE, and those
/// with which the log refuses a producer's batch.
pub(crate) struct Shards<S> {
    shared: Arc<Shared>,
    signals: Arc<BrokerSignals>,
    replicas: Arc<Replicas>,
    /// How long an answer may wait for the log.
    commit_timeout: Duration,
    /// By partition. Replaced only by the task that follows the metadata.
    running: ArcSwap<BTreeMap<i32, Arc<Running<S>>>>,
}

impl<S: Shard> Shards<S> {
    pub fn new(shared: &Arc<Shared>, signals: &Arc<BrokerSignals>, replicas: &Arc<Replicas>) -> Arc<Self> {
        Self::with_commit_timeout(
            shared,
            signals,
            replicas,
            millis(shared.config.settings.get(OFFSETS_COMMIT_TIMEOUT_MS)),
        )
    }

    pub fn with_commit_timeout(
        shared: &Arc<Shared>,
        signals: &Arc<BrokerSignals>,
        replicas: &Arc<Replicas>,
        commit_timeout: Duration,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            signals: signals.clone(),
            replicas: replicas.clone(),
            commit_timeout,
            running: ArcSwap::default(),
        })
    }

    /// Runs `operation` in its turn, and answers when its outcome says. As with any write that fails, it may have
    /// taken effect in spite of an error.
    pub async fn run<R: Send + 'static>(
        &self,
        address: Address<'_>,
        operation: impl FnOnce(&mut S, Now) -> Outcome<R, TransactionCheck> + Send + 'static,
    ) -> Result<R, ErrorCode> {
        let sender = self.sender(address)?;
        sender.ask(&self.shared, self.commit_timeout, |caller| Request::run(operation, caller)).await
    }

    /// Gives what `look` sees of the committed state. Writes that lack replicas do not hold it up.
    pub async fn read<R: Send + 'static>(
        &self,
        address: Address<'_>,
        view: View<S, R>,
        look: impl Fn(&S, Now) -> R + Send + 'static,
    ) -> Result<R, ErrorCode> {
        let sender = self.sender(address)?;
        sender.ask(&self.shared, self.commit_timeout, move |caller| Request::read(view, look, caller)).await
    }

    /// [Reads](Shards::read) each shard of this broker. Those that leave it meanwhile are left out.
    pub async fn read_each<R: Send + 'static>(
        &self,
        view: View<S, R>,
        look: impl Fn(&S, Now) -> R + Clone + Send + 'static,
    ) -> Result<Vec<R>, ErrorCode> {
        let mut reads = Vec::new();
        for partition in self.partitions() {
            reads.push(self.read(Address::Partition(partition), view, look.clone()));
        }
        let results = join_all(reads).await;
        results.into_iter().filter(|result| !matches!(result, Err(ErrorCode::NOT_COORDINATOR))).collect()
    }

    /// What `look` finds in the shards that answer within `patience`. It is for the metrics, so it is not worth the
    /// second copy that a read would make of a stalled shard.
    pub async fn survey<T: Send + 'static>(&self, patience: Duration, look: fn(&S) -> Vec<T>) -> Vec<T> {
        let deadline = self.shared.after(patience);
        let mut listings = Vec::new();
        for partition in self.partitions() {
            let listing = self.run(Address::Partition(partition), move |shard, _| Outcome::OnceCommitted(look(shard)));
            listings.push(self.shared.until(deadline, listing));
        }
        join_all(listings).await.into_iter().flatten().flatten().flatten().collect()
    }

    /// The partitions that this broker has shards of.
    pub fn partitions(&self) -> Vec<i32> {
        self.running.load().keys().copied().collect()
    }

    /// The partition that holds `key`, if the topic exists.
    pub fn partition_of(&self, key: &str) -> Result<i32, ErrorCode> {
        let count = self.shared.metadata.peek().image.topic(S::TOPIC).map(|topic| topic.partition_count());
        count.map(|count| partition_for(key, count)).ok_or(ErrorCode::NOT_COORDINATOR)
    }

    fn sender(&self, address: Address<'_>) -> Result<Arc<Sender<S>>, ErrorCode> {
        let partition = match address {
            Address::Key(key) => self.partition_of(key)?,
            Address::Partition(partition) => partition,
        };
        self.running.load().get(&partition).map(|shard| shard.sender.clone()).ok_or(ErrorCode::NOT_COORDINATOR)
    }

    /// From now on, loads a shard when the broker comes to lead its partition, and drops it when that ends.
    pub fn start(self: &Arc<Self>, coordinator: impl Coordinator<Shard = S>) {
        let shards = self.clone();
        let coordinator = Arc::new(coordinator);
        self.shared.spawn(Lane::Data, async move {
            let mut seen = shards.signals.applied.get();
            shards.follow(&coordinator, &seen.image);
            loop {
                let next = shards.signals.applied.changed_from(&seen).await;
                // A change of the minimum ISR can let a shard write again.
                if next.image.topics_changed_since(&seen.image).next().is_some()
                    || next.image.configs_changed_since(&seen.image).next().is_some()
                {
                    shards.follow(&coordinator, &next.image);
                }
                seen = next;
            }
        });
    }

    fn follow(&self, coordinator: &Arc<impl Coordinator<Shard = S>>, image: &Image) {
        let led = image.topic(S::TOPIC).into_iter().flat_map(|topic| {
            let led = topic.partitions().filter(|(_, partition)| partition.leader == self.shared.id);
            led.map(|(index, it)| (index, Term { topic_id: topic.id, partition: index, leader_epoch: it.leader_epoch }))
        });
        let led: BTreeMap<i32, Term> = led.collect();
        let mut running = BTreeMap::clone(&self.running.load());
        running.retain(|index, shard| led.get(index) == Some(&shard.term));
        for (index, term) in led {
            let shard = running.entry(index).or_insert_with(|| Arc::new(self.spawn(coordinator, term)));
            shard.sender.note_metadata_change();
        }
        self.running.store(Arc::new(running));
    }

    fn spawn(&self, coordinator: &Arc<impl Coordinator<Shard = S>>, term: Term) -> Running<S> {
        let (sender, inbox) = inbox::open();
        let (stop, stopped) = oneshot::channel();
        let task = Task {
            shared: self.shared.clone(),
            signals: self.signals.clone(),
            replicas: self.replicas.clone(),
            coordinator: coordinator.clone(),
            commit_timeout: self.commit_timeout,
            term,
            inbox,
        };
        self.shared.spawn(Lane::Data, async { _ = unless(stopped, task.run()).await });
        Running { term, sender: Arc::new(sender), _stop: stop }
    }
}
