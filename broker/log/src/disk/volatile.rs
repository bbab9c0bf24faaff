//! Files and directories in memory that know what a power loss may do to them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

#[derive(Clone)]
pub(super) enum Node {
    File(Arc<Mutex<Contents>>),
    Directory(Arc<Mutex<Directory>>),
}

impl Node {
    pub fn used_bytes(&self) -> u64 {
        match self {
            Self::File(file) => file.lock().bytes.len() as u64,
            Self::Directory(directory) => directory.lock().entries.values().map(Self::used_bytes).sum(),
        }
    }

    pub fn lose_power(&self, rng: &mut Rng) {
        match self {
            Self::File(file) => file.lock().lose_power(rng),
            Self::Directory(directory) => directory.lock().lose_power(rng),
        }
    }
}

#[derive(Default)]
pub(super) struct Contents {
    pub bytes: Vec<u8>,
    /// The durable contents are `bytes[..intact]` and then `displaced`.
    intact: usize,
    displaced: Vec<u8>,
    /// What failed syncs dropped. It stays readable until the power goes, as in Linux's page cache.
    dropped: Vec<Range<usize>>,
}

impl Contents {
    pub fn write(&mut self, data: &[u8], position: usize) {
        self.disturb(position);
        if self.bytes.len() < position {
            self.bytes.resize(position, 0);
        }
        let (over, beyond) = data.split_at(data.len().min(self.bytes.len() - position));
        self.bytes[position..position + over.len()].copy_from_slice(over);
        self.bytes.extend_from_slice(beyond);
    }

    pub fn resize(&mut self, size: usize) {
        self.disturb(size);
        self.dropped.iter_mut().for_each(|range| range.end = range.end.min(size));
        self.bytes.resize(size, 0);
    }

    fn disturb(&mut self, from: usize) {
        if from < self.intact {
            self.displaced = [&self.bytes[from..self.intact], &self.displaced].concat();
            self.intact = from;
        }
    }

    pub fn sync(&mut self) {
        self.intact = self.bytes.len();
        self.displaced = Vec::new();
    }

    pub fn fail_sync(&mut self) {
        self.dropped.push(self.intact..self.bytes.len());
        self.sync();
    }

    fn lose_power(&mut self, rng: &mut Rng) {
        let torn_at = rng.usize(self.intact..=self.bytes.len());
        match rng.u8(..4) {
            0 => {}
            1 => self.bytes.truncate(torn_at),
            2 => self.dropped.push(torn_at..rng.usize(torn_at..=self.bytes.len())),
            _ => {
                self.bytes.truncate(self.intact);
                self.bytes.append(&mut self.displaced);
            }
        }
        for range in std::mem::take(&mut self.dropped) {
            let end = range.end.min(self.bytes.len());
            self.bytes[range.start.min(end)..end].fill(0);
        }
        self.sync();
    }
}

/// Names, each with what it now stands for. A crash keeps all of a change or none.
type Change = Vec<(String, Option<Node>)>;

#[derive(Default)]
pub(super) struct Directory {
    pub entries: BTreeMap<String, Node>,
    /// For each change since the last sync, the change that takes it back.
    undo: Vec<Change>,
}

impl Directory {
    pub fn change(&mut self, change: Change) {
        let undo = self.apply(change);
        self.undo.push(undo);
    }

    fn apply(&mut self, change: Change) -> Change {
        let mut undo = Change::new();
        for (name, node) in change {
            let old = match node {
                Some(node) => self.entries.insert(name.clone(), node),
                None => self.entries.remove(&name),
            };
            undo.insert(0, (name, old));
        }
        undo
    }

    pub fn sync(&mut self) {
        self.undo.clear();
    }

    fn lose_power(&mut self, rng: &mut Rng) {
        let lost = self.undo.split_off(rng.usize(..=self.undo.len()));
        for undo in lost.into_iter().rev() {
            self.apply(undo);
        }
        self.sync();
        self.entries.values().for_each(|node| node.lose_power(rng));
    }
}
