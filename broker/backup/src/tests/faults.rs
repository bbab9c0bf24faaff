//! The model cluster and a store as a backup meets them: slow, failing and lying.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use kraftd_remote::store::{MemoryStore, Object, Reply, Store, StoreError};
use kraftd_wire::{NodeId, Offset, TopicPartition};

use super::log::Log;
use super::world::{TOMBSTONE_MS, World};
use crate::format::{Catalog, Cleanup, PartitionId, Settings, Topic};
use crate::source::{Answers, Edge, Fetched, Layout, Partition, Source, SourceError, Wanted};

/// Runs `work`, and kills it if it has waited that often.
pub fn run_for<T>(waits: usize, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    (0..=waits).find_map(|_| match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    })
}

pub fn run<T>(work: impl Future<Output = T>) -> T {
    run_for(10_000_000, work).expect("it ends")
}

async fn wait() {
    let mut has_waited = false;
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

#[derive(Clone)]
pub struct Model {
    pub world: Rc<RefCell<World>>,
    /// The most steps that the world takes between the answers for two partitions.
    pub pace: usize,
    pub failure_percent: u32,
}

impl Model {
    async fn answer<T>(
        &self,
        ids: Vec<PartitionId>,
        answer: impl Fn(usize, &Log, &mut fastrand::Rng) -> T,
    ) -> Answers<T> {
        let mut answers = BTreeMap::new();
        for (index, id) in ids.into_iter().enumerate() {
            wait().await;
            let world = &mut *self.world.borrow_mut();
            world.stir(self.pace);
            let log = world.topics.values().find(|it| it.0 == id.topic).and_then(|it| it.1.get(id.index as usize));
            let log = log.filter(|_| world.rng.u32(..10_000) >= self.failure_percent * 10);
            answers
                .insert(id, log.map(|log| answer(index, log, &mut world.rng)).ok_or(SourceError("no leader".into())));
        }
        Ok(answers)
    }
}

impl Source for Model {
    fn now_ms(&self) -> i64 {
        self.world.borrow().now_ms
    }

    async fn pause(&self, duration: Duration) {
        wait().await;
        let mut world = self.world.borrow_mut();
        let until_ms = world.now_ms + duration.as_millis() as i64;
        world.stir(duration.as_millis().min(self.pace as u128 * 100) as usize);
        world.now_ms = until_ms;
    }

    async fn layout(&self) -> Result<Layout, SourceError> {
        wait().await;
        let addresses = [(NodeId(0), "broker:9092".to_owned())].into();
        let mut layout = Layout { cluster_id: "source".to_owned(), addresses, ..Layout::default() };
        for (name, (topic, logs)) in &self.world.borrow().topics {
            layout.partitions.extend((0..).zip(logs).map(|(index, log)| {
                let id = PartitionId { topic: *topic, index };
                let name = TopicPartition::new(*name, index);
                (id, Partition { id, name, leader: Some(NodeId(index % 2)), leader_epoch: log.epoch, replicas: 1 })
            }));
        }
        Ok(layout)
    }

    async fn layout_at(&self, _: NodeId) -> Result<Layout, SourceError> {
        self.layout().await
    }

    async fn catalog(&self, layout: &Layout) -> Result<Catalog, SourceError> {
        let topics = layout.partitions.values().map(|Partition { id, name, .. }| {
            let compacts = &*name.topic == "table";
            let cleanup = Cleanup { compacts, deletes: !compacts, is_limited: true, delete_retention_ms: TOMBSTONE_MS };
            let topic = Topic {
                id: id.topic,
                partitions: id.index + 1,
                replication_factor: 1,
                settings: Settings::new(),
                cleanup,
            };
            (name.topic.to_string(), topic)
        });
        Ok(Catalog { topics: topics.collect(), ..Catalog::default() })
    }

    async fn offsets(&self, _: NodeId, partitions: &[&Partition], edge: Edge) -> Answers<Offset> {
        let ids = partitions.iter().map(|it| it.id).collect();
        self.answer(ids, |_, log, _| if edge == Edge::Start { log.start } else { log.end }).await
    }

    async fn fetch(&self, _: NodeId, wanted: &[Wanted], max_bytes: usize) -> Answers<Fetched> {
        let ids = wanted.iter().map(|it| it.id).collect();
        self.answer(ids, |index, log, rng| log.fetch(&wanted[index], if max_bytes == 1 { 1 } else { rng.usize(..100) }))
            .await
    }
}

/// A failed write may have taken effect, and a read may be cut short.
pub struct Faulty {
    pub objects: MemoryStore,
    chance: Mutex<Chance>,
}

pub struct Chance {
    rng: fastrand::Rng,
    pub failure_percent: u32,
    pub requests: u64,
}

impl Faulty {
    pub fn new(seed: u64, failure_percent: u32) -> Self {
        let chance = Mutex::new(Chance { rng: fastrand::Rng::with_seed(seed), failure_percent, requests: 0 });
        Self { objects: MemoryStore::new("backup"), chance }
    }

    pub fn chance(&self) -> MutexGuard<'_, Chance> {
        self.chance.lock().unwrap()
    }

    fn fails(&self) -> Result<(), StoreError> {
        let chance = &mut *self.chance();
        if chance.rng.u32(..100) < chance.failure_percent { Err(StoreError::Failed("503".to_owned())) } else { Ok(()) }
    }

    fn call<'a, T: Send>(&'a self, call: impl FnOnce() -> Reply<'a, T> + Send + 'a) -> Reply<'a, T> {
        Box::pin(async move {
            self.chance().requests += 1;
            wait().await;
            self.fails()?;
            let outcome = call().await;
            wait().await;
            self.fails().and(outcome)
        })
    }

    fn read<'a>(&'a self, call: impl FnOnce() -> Reply<'a, Bytes> + Send + 'a) -> Reply<'a, Bytes> {
        Box::pin(async move {
            let bytes = self.call(call).await?;
            Ok(if self.fails().is_err() { bytes.slice(..bytes.len() / 2) } else { bytes })
        })
    }
}

impl Store for Faulty {
    fn url(&self) -> String {
        self.objects.url()
    }

    fn get<'a>(&'a self, key: &'a str, limit: u64) -> Reply<'a, Bytes> {
        self.read(move || self.objects.get(key, limit))
    }

    fn get_range<'a>(&'a self, key: &'a str, range: Range<u64>) -> Reply<'a, Bytes> {
        self.read(move || self.objects.get_range(key, range))
    }

    fn size<'a>(&'a self, key: &'a str) -> Reply<'a, u64> {
        self.call(move || self.objects.size(key))
    }

    fn put<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        self.call(move || self.objects.put(key, bytes))
    }

    fn create<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        self.call(move || self.objects.create(key, bytes))
    }

    fn upload<'a>(&'a self, key: &'a str, pieces: BoxStream<'static, Result<Bytes, StoreError>>) -> Reply<'a, ()> {
        self.call(move || self.objects.upload(key, pieces))
    }

    fn delete<'a>(&'a self, key: &'a str) -> Reply<'a, ()> {
        self.call(move || self.objects.delete(key))
    }

    fn list(&self, folder: &str) -> BoxStream<'static, Result<Object, StoreError>> {
        self.objects.list(folder).chain(stream::iter(self.fails().err().map(Err))).boxed()
    }

    fn folders<'a>(&'a self, folder: &'a str) -> Reply<'a, Vec<String>> {
        self.call(move || self.objects.folders(folder))
    }
}
