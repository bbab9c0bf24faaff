//! A store in memory, for tests and the simulator.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::ready;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::{Object, Reply, Store, StoreError};

/// Its clones share their objects.
#[derive(Debug, Clone)]
pub struct MemoryStore {
    url: String,
    objects: Arc<Mutex<BTreeMap<String, Bytes>>>,
}

impl MemoryStore {
    pub fn new(name: &str) -> Self {
        Self { url: format!("memory://{name}"), objects: Arc::default() }
    }

    /// All that it holds now.
    pub fn objects(&self) -> BTreeMap<String, Bytes> {
        self.objects.lock().clone()
    }

    fn find(&self, key: &str) -> Result<Bytes, StoreError> {
        self.objects.lock().get(key).cloned().ok_or_else(|| StoreError::NotFound(key.to_owned()))
    }

    fn under(&self, prefix: &str) -> Vec<Object> {
        let objects = self.objects.lock();
        let found = objects.range(prefix.to_owned()..).take_while(|(key, _)| key.starts_with(prefix));
        found.map(|(key, bytes)| Object { key: key.clone(), size: bytes.len() as u64 }).collect()
    }
}

fn prefix_of(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

impl Store for MemoryStore {
    fn url(&self) -> String {
        self.url.clone()
    }

    fn get<'a>(&'a self, key: &'a str, limit: u64) -> Reply<'a, Bytes> {
        Box::pin(async move {
            let bytes = self.find(key)?;
            if bytes.len() as u64 > limit {
                return Err(StoreError::Failed(format!("{key} has {} bytes, and may have {limit}", bytes.len())));
            }
            Ok(bytes)
        })
    }

    fn get_range<'a>(&'a self, key: &'a str, range: Range<u64>) -> Reply<'a, Bytes> {
        Box::pin(async move {
            let bytes = self.find(key)?;
            let end = range.end.min(bytes.len() as u64);
            if range.start >= end {
                return Err(StoreError::Failed(format!("{key} has {} bytes, and none at {range:?}", bytes.len())));
            }
            Ok(bytes.slice(range.start as usize..end as usize))
        })
    }

    fn size<'a>(&'a self, key: &'a str) -> Reply<'a, u64> {
        ready(self.find(key).map(|bytes| bytes.len() as u64)).boxed()
    }

    fn put<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        self.objects.lock().insert(key.to_owned(), bytes);
        ready(Ok(())).boxed()
    }

    fn create<'a>(&'a self, key: &'a str, bytes: Bytes) -> Reply<'a, ()> {
        let mut objects = self.objects.lock();
        if objects.contains_key(key) {
            return ready(Err(StoreError::Exists(key.to_owned()))).boxed();
        }
        objects.insert(key.to_owned(), bytes);
        ready(Ok(())).boxed()
    }

    fn upload<'a>(&'a self, key: &'a str, pieces: BoxStream<'static, Result<Bytes, StoreError>>) -> Reply<'a, ()> {
        Box::pin(async move {
            let pieces: Vec<Bytes> = pieces.try_collect().await?;
            self.put(key, pieces.concat().into()).await
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> Reply<'a, ()> {
        self.objects.lock().remove(key);
        ready(Ok(())).boxed()
    }

    fn list(&self, folder: &str) -> BoxStream<'static, Result<Object, StoreError>> {
        stream::iter(self.under(&prefix_of(folder))).map(Ok).boxed()
    }

    fn folders<'a>(&'a self, folder: &'a str) -> Reply<'a, Vec<String>> {
        let prefix = prefix_of(folder);
        let objects = self.under(&prefix);
        let names = objects.iter().filter_map(|object| Some(object.key[prefix.len()..].split_once('/')?.0.to_owned()));
        ready(Ok(names.collect::<BTreeSet<_>>().into_iter().collect())).boxed()
    }
}
