//! The objects that say whose a path is.

use kraftd_wire::NodeId;
use ring::digest::{SHA256, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::archive::{ArchiveError, names};
use crate::store::{Store, StoreError};

pub const VERSION: u32 = 1;
const MOST_BYTES: u64 = 1 << 20;

/// It is written once, and never changed.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub version: u32,
    pub url: String,
    pub cluster_id: String,
    #[serde(flatten)]
    pub holder: Holder,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Holder {
    /// Whoever gives this text.
    Owner(String),
    /// The broker that made the record, and those that it leads to. Being in the record, it needs no second write.
    Founder(Entry),
}

/// A broker that was accepted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub node: i32,
    pub site: String,
    pub incarnation: String,
    /// The founder's incarnation in the record. Entries outlast a record that is deleted, and must not count under the next.
    pub founding: String,
}

/// A prefix in a store, which may be empty.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub store: &'a dyn Store,
    pub prefix: &'a str,
}

impl Path<'_> {
    pub fn url(&self) -> String {
        format!("{}/{}", self.store.url(), self.prefix)
    }

    /// The key of the record. To delete it gives the path up.
    pub fn record_key(&self) -> String {
        self.key("record")
    }

    /// The folder is named after the URL. So a record that was copied along with the objects is never even read, and the
    /// copy gets its own by the same atomic creation as any path.
    fn key(&self, name: &str) -> String {
        let hash = digest(&SHA256, self.url().as_bytes());
        let folder: String = hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{}{}/{folder}/{name}.json", self.prefix, names::OWNER)
    }

    fn entry_key(&self, node: NodeId) -> String {
        self.key(&format!("broker-{}", node.0))
    }

    /// The record that counts, which is `own` only if there was none.
    pub(super) async fn record_or(&self, own: &Record) -> Result<Record, ArchiveError> {
        let key = self.record_key();
        if let Some(record) = self.record(&key).await? {
            return Ok(record);
        }
        match self.store.create(&key, json(own)).await {
            Ok(()) | Err(StoreError::Exists(_)) => {}
            Err(error) => return Err(ArchiveError::Store(error)),
        }
        // It is read back even after a success, since not every S3 server refuses to replace an object.
        self.record(&key)
            .await?
            .ok_or_else(|| ArchiveError::failed(format!("the store took {key}, but does not have it")))
    }

    async fn record(&self, key: &str) -> Result<Option<Record>, ArchiveError> {
        let Some(parsed) = self.get::<Record>(key).await? else { return Ok(None) };
        parsed.filter(|record| record.version == VERSION && record.url == self.url()).map(Some).ok_or_else(|| {
            let cause =
                "it is damaged, or from a later release. If no other cluster uses this path, delete that object";
            ArchiveError::damaged(&format!("{}/{key}", self.store.url()), cause)
        })
    }

    /// What counts for `node` under the record that `founder` made.
    pub(super) async fn entry(&self, node: NodeId, founder: &Entry) -> Result<Option<Entry>, ArchiveError> {
        let stored = self.get::<Entry>(&self.entry_key(node)).await?.flatten();
        let stored = stored.filter(|entry| entry.founding == founder.founding);
        Ok(stored.or_else(|| (founder.node == node.0).then(|| founder.clone())))
    }

    pub(super) async fn enter(&self, entry: &Entry) -> Result<(), ArchiveError> {
        self.store.put(&self.entry_key(NodeId(entry.node)), json(entry)).await.map_err(ArchiveError::Store)
    }

    /// `Some(None)` if the object is there, and is not a `T`.
    async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<Option<T>>, ArchiveError> {
        match self.store.get(key, MOST_BYTES).await {
            Ok(bytes) => Ok(Some(serde_json::from_slice(&bytes).ok())),
            Err(StoreError::NotFound(_)) => Ok(None),
            Err(error) => Err(ArchiveError::Store(error)),
        }
    }
}

fn json(value: &impl Serialize) -> bytes::Bytes {
    serde_json::to_vec_pretty(value).expect("texts and numbers can be written as JSON").into()
}
