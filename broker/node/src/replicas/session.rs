//! Fetch sessions (KIP-227): what a reader has asked for and been told, so that neither side repeats it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kraftd_metadata::{Image, Topic};
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::FetchPartition;
use kraftd_wire::{Offset, Uuid};

use super::partition::Partition;
use super::watch::{Ticket, Watch};

const SLOT_BYTES: usize = 320;

/// A topic as a fetch names it: by id from version 13.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TopicKey {
    Id(Uuid),
    Name(Arc<str>),
}

impl TopicKey {
    fn new(by_id: bool, id: Uuid, name: &str) -> Self {
        if by_id { Self::Id(id) } else { Self::Name(name.into()) }
    }

    pub fn resolve<'a>(&self, image: &'a Image) -> Option<&'a Topic> {
        match self {
            Self::Id(id) => image.topic_by_id(*id),
            Self::Name(name) => image.topic(name),
        }
    }

    fn slot_bytes(&self) -> usize {
        SLOT_BYTES + if let Self::Name(name) = self { name.len() } else { 0 }
    }
}

pub(crate) type SlotKey = (TopicKey, i32);

/// One partition of a session.
pub(crate) struct Slot {
    pub wanted: FetchPartition,
    /// Its place in the response. One that got records goes to the back, so that a size limit starves none.
    pub turn: u64,
    pub watched: Option<(Arc<Partition>, Arc<Ticket>)>,
    /// The high watermark, last stable offset and log start that the reader was last told.
    pub told: Option<[Offset; 3]>,
}

/// The partitions of a session, or of one fetch that has none.
#[derive(Default)]
pub(crate) struct Interest {
    pub slots: BTreeMap<SlotKey, Slot>,
    /// The slots that the next look must visit.
    pub due: BTreeSet<SlotKey>,
    pub watch: Arc<Watch>,
    turns: u64,
    bytes: usize,
}

impl Interest {
    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    /// Moves the request's partitions in.
    pub fn update(&mut self, request: &mut FetchRequest, by_id: bool) {
        for topic in std::mem::take(&mut request.topics) {
            let topic_key = TopicKey::new(by_id, topic.topic_id, &topic.topic);
            for mut wanted in topic.partitions {
                wanted.unknown_tags = Vec::new();
                let key = (topic_key.clone(), wanted.partition);
                if let Some(slot) = self.slots.get_mut(&key) {
                    slot.wanted = wanted;
                } else {
                    let turn = self.next_turn();
                    self.slots.insert(key.clone(), Slot { wanted, turn, watched: None, told: None });
                    self.bytes += topic_key.slot_bytes();
                }
                self.due.insert(key);
            }
        }
    }

    pub fn forget(&mut self, request: &FetchRequest, by_id: bool) {
        for topic in &request.forgotten_topics_data {
            let topic_key = TopicKey::new(by_id, topic.topic_id, &topic.topic);
            for &index in &topic.partitions {
                let key = (topic_key.clone(), index);
                self.due.remove(&key);
                if self.slots.remove(&key).is_some() {
                    self.bytes -= topic_key.slot_bytes();
                }
            }
        }
    }
}
