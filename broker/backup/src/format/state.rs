//! A state: all that a backup knew at one moment. A run goes on from the last, and some are restore points.

use std::collections::BTreeMap;
use std::io::Read;

use bytes::Bytes;
use kraftd_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

use super::ids::{AsEpoch, AsOffset};
use super::{Catalog, PackId, PartitionId, Saved, envelope, state_key};
use crate::Error;

const KIND: envelope::Kind = *b"KBST";
/// Room for some two million partitions.
const MAX_JSON_BYTES: u64 = 512 << 20;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    pub history: History,
    pub catalog: Catalog,
    pub partitions: BTreeMap<PartitionId, Saved>,
}

/// The part of a state that is stored whole each time.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// States count from 1, with none left out.
    pub number: u64,
    pub cluster_id: String,
    /// For each run, how many of its packs count. A run that was killed may have written more.
    pub packs: BTreeMap<u32, u64>,
    pub next_tag: u64,
    /// The highest that any partition has had.
    #[serde(with = "AsEpoch")]
    pub leader_epoch: LeaderEpoch,
    /// The highest in any batch.
    pub producer_id: i64,
    /// A log has lost its end, and the others have not been compared with their copies since.
    pub is_audit_due: bool,
    pub earliest: Option<Stamp>,
    /// This very state, if it is a restore point.
    pub latest: Option<Stamp>,
    pub spans: Vec<Span>,
    pub gaps: Vec<Gap>,
    pub saved_bytes: u64,
    pub missed_records: u64,
    pub deleted_records: u64,
    pub last_missed_ms: Option<i64>,
}

/// A restore point, by the backup's clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    pub number: u64,
    /// It has all that was acknowledged before this.
    pub time_ms: i64,
    /// It has nothing that was written after this.
    pub closed_ms: i64,
}

/// A time in which restore points follow each other closely.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    pub from_ms: i64,
    pub to_ms: i64,
}

/// Records that were removed before they were saved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gap {
    pub topic: String,
    pub partition: i32,
    #[serde(with = "AsOffset")]
    pub from: Offset,
    #[serde(with = "AsOffset")]
    pub to: Offset,
    pub time_ms: i64,
    /// The topic has no limit on retention, so a client asked for it.
    pub is_deliberate: bool,
}

impl History {
    pub fn point(&self) -> Option<Stamp> {
        self.latest.filter(|latest| latest.number == self.number)
    }

    pub(crate) fn counts(&self, pack: PackId) -> bool {
        self.packs.get(&pack.run).is_some_and(|count| pack.number < *count)
    }

    pub(crate) fn new_tag(&mut self) -> u64 {
        self.next_tag += 1;
        self.next_tag - 1
    }
}

/// A state as its object has it: whole, or what differs from an earlier whole one. So idle partitions cost nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub history: History,
    pub base: Option<u64>,
    catalog: Option<Catalog>,
    partitions: BTreeMap<PartitionId, Saved>,
}

impl Stored {
    pub fn new(state: &State, base: Option<&State>) -> Self {
        let is_new = |(id, saved): &(&PartitionId, &Saved)| base.and_then(|it| it.partitions.get(id)) != Some(saved);
        Self {
            history: state.history.clone(),
            base: base.map(|base| base.history.number),
            catalog: base.is_none_or(|base| base.catalog != state.catalog).then(|| state.catalog.clone()),
            partitions: state.partitions.iter().filter(is_new).map(|(id, saved)| (*id, saved.clone())).collect(),
        }
    }

    /// The whole state. `base` is the one that this names.
    pub fn resolve(mut self, base: Option<&State>) -> Result<State, Error> {
        let key = state_key(self.history.number);
        let catalog = self.catalog.or_else(|| Some(base?.catalog.clone()));
        let catalog = catalog.ok_or_else(|| Error::damaged(&key, "it has no catalog"))?;
        let mut partitions = BTreeMap::new();
        for id in catalog.partitions() {
            let saved = self.partitions.remove(&id).or_else(|| base?.partitions.get(&id).cloned());
            let is_sound = |it: &Saved| [&it.copy].into_iter().chain(&it.renewal).all(|it| !it.stretches.is_empty());
            let saved = saved.filter(is_sound).ok_or_else(|| Error::damaged(&key, format!("it lacks {id}")))?;
            partitions.insert(id, saved);
        }
        Ok(State { history: self.history, catalog, partitions })
    }

    pub fn encode(&self) -> Bytes {
        let json = serde_json::to_vec(self).expect("every key is text or a number");
        let body = zstd::bulk::compress(&json, 1).expect("memory takes all that is written");
        let mut object = Vec::new();
        envelope::seal(KIND, &body, &mut object);
        object.into()
    }

    pub fn decode(number: u64, object: &[u8]) -> Result<Self, Error> {
        let key = state_key(number);
        let body = envelope::open(KIND, &key, object)?;
        let mut json = Vec::new();
        let unpacked = zstd::Decoder::new(body).and_then(|it| it.take(MAX_JSON_BYTES).read_to_end(&mut json));
        unpacked.map_err(|error| Error::damaged(&key, error))?;
        let stored: Self = serde_json::from_slice(&json).map_err(|error| Error::damaged(&key, error))?;
        if stored.history.number != number || stored.base.is_some_and(|base| base >= number) {
            return Err(Error::damaged(&key, "it belongs under another name"));
        }
        Ok(stored)
    }
}
