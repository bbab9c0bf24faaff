//! The object store of a run. It is slow, and while faults last it also fails, lies and goes away.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use kraftd_remote::store::{MemoryStore, Object, Reply, Store, StoreError};
use parking_lot::Mutex;

use crate::executor::Executor;

/// How long a call that gets no answer takes.
const TIMEOUT: Duration = Duration::from_secs(4);

/// How the store behaves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mood {
    #[default]
    Sound,
    /// One call in eight goes wrong, and now and then all do for some seconds.
    Erratic,
    /// Every call times out.
    #[cfg(test)]
    Down,
}

/// What happens to one call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Served,
    Refused,
    TimesOut,
    /// It takes effect, and its answer is lost.
    Unanswered,
    /// A read gives too little, and a write stores too little.
    Shortened,
    /// A read finds nothing, and a write or a deletion does nothing.
    Ignored,
    /// A read of records gives a changed byte.
    Garbled,
}

#[derive(Clone)]
pub struct Bucket {
    pub objects: MemoryStore,
    executor: Executor,
    on_fault: Arc<dyn Fn() + Send + Sync>,
    /// With the time until which it is down whatever the mood.
    mood: Arc<Mutex<(Mood, Duration)>>,
}

impl Bucket {
    pub fn new(executor: &Executor, on_fault: impl Fn() + Send + Sync + 'static) -> Self {
        let objects = MemoryStore::new("bucket");
        Self { objects, executor: executor.clone(), on_fault: Arc::new(on_fault), mood: Arc::default() }
    }

    pub fn set_mood(&self, mood: Mood) {
        *self.mood.lock() = (mood, Duration::ZERO);
    }

    fn draw(&self) -> Fate {
        use Fate::*;
        let mut rng = self.executor.rng();
        let now = self.executor.elapsed();
        let (mood, down_until) = &mut *self.mood.lock();
        if *mood == Mood::Erratic && rng.u16(..1000) == 0 {
            *down_until = now + Duration::from_secs(rng.u64(1..15));
        }
        match mood {
            Mood::Sound => Served,
            #[cfg(test)]
            Mood::Down => TimesOut,
            Mood::Erratic if now < *down_until => TimesOut,
            Mood::Erratic if rng.u8(..8) != 0 => Served,
            Mood::Erratic => {
                [Refused, Refused, TimesOut, Unanswered, Shortened, Ignored, Garbled][usize::from(rng.u8(..7))]
            }
        }
    }

    /// Gives `call` the fate that it must act out itself.
    async fn call<T, F>(&self, call: impl FnOnce(Fate) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let fate = self.draw();
        if fate != Fate::Served {
            (self.on_fault)();
        }
        let latency = || self.executor.sleep(Duration::from_micros(self.executor.rng().u64(200..10_000)));
        latency().await;
        let outcome = match fate {
            Fate::Refused => Err(StoreError::Failed("503 Slow Down".to_owned())),
            Fate::TimesOut => Err(StoreError::Failed("timed out".to_owned())),
            Fate::Unanswered => call(fate).await.and(Err(StoreError::Failed("timed out".to_owned()))),
            _ => call(fate).await,
        };
        if matches!(fate, Fate::TimesOut | Fate::Unanswered) {
            self.executor.sleep(TIMEOUT).await;
        }
        latency().await;
        outcome
    }

    async fn read(&self, key: &str, true_answer: Reply<'_, Bytes>) -> Result<Bytes, StoreError> {
        let answer = |fate| async move {
            let bytes = true_answer.await?;
            match fate {
                Fate::Ignored => Err(StoreError::NotFound(key.to_owned())),
                Fate::Shortened => Ok(bytes.slice(..bytes.len() / 2)),
                // The format gives the indexes no checksum.
                Fate::Garbled if key.ends_with(".log") && !bytes.is_empty() => {
                    let mut garbled = bytes.to_vec();
                    garbled[self.executor.rng().u64(..bytes.len() as u64) as usize] ^= 0x10;
                    Ok(garbled.into())
                }
                _ => Ok(bytes),
            }
        };
        self.call(answer).await
    }
}

/// Only the objects of copies are checked after they are written, so only they are lied about.
fn is_of_copy(key: &str) -> bool {
    [".log", ".indexes", ".rsm-manifest"].iter().any(|suffix| key.ends_with(suffix))
}

impl Store for Bucket {
    fn url(&self) -> String {
        self.objects.url()
    }

    fn get<'a>(&'a self, key: &'a str, limit: u64) -> Reply<'a, Bytes> {
        self.read(key, self.objects.get(key, limit)).boxed()
    }

    fn get_range<'a>(&'a self, key: &'a str, range: Range<u64>) -> Reply<'a, Bytes> {
        self.read(key, self.objects.get_range(key, range)).boxed()
    }

    fn size<'a>(&'a self, key: &'a str) -> Reply<'a, u64> {
        self.call(|_| self.objects.size(key)).boxed()
    }

    fn put<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        let put = move |fate| async move {
            match fate {
                Fate::Ignored if is_of_copy(key) => Ok(()),
                Fate::Shortened if is_of_copy(key) => self.objects.put(key, bytes.slice(..bytes.len() / 2)).await,
                _ => self.objects.put(key, bytes).await,
            }
        };
        self.call(put).boxed()
    }

    fn create<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        self.call(|_| self.objects.create(key, bytes)).boxed()
    }

    fn upload<'a>(&'a self, key: &'a str, pieces: BoxStream<'static, Result<Bytes, StoreError>>) -> Reply<'a, ()> {
        Box::pin(async move {
            let pieces: Vec<Bytes> = pieces.try_collect().await?;
            self.put(key, pieces.concat().into()).await
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> Reply<'a, ()> {
        tracing::debug!(key, "Deleting an object");
        let delete =
            move |fate| async move { if fate == Fate::Ignored { Ok(()) } else { self.objects.delete(key).await } };
        self.call(delete).boxed()
    }

    fn list(&self, folder: &str) -> BoxStream<'static, Result<Object, StoreError>> {
        let bucket = self.clone();
        let folder = folder.to_owned();
        let listed = async move { bucket.call(|_| async { Ok(bucket.objects.list(&folder)) }).await };
        stream::once(listed).try_flatten().boxed()
    }

    fn folders<'a>(&'a self, folder: &'a str) -> Reply<'a, Vec<String>> {
        self.call(|_| self.objects.folders(folder)).boxed()
    }
}
