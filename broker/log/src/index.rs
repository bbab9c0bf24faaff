//! A segment's three indexes: sorted files of fixed-size entries, of which the newest wait in memory.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use kraftd_wire::{Offset, ProducerId};

use crate::error::{LogError, Result};
use crate::storage::LazyFile;

/// Entries are written and read about this many bytes at a time.
const BLOCK_BYTES: usize = 4096;

pub(crate) trait Entry: Copy {
    const LEN: usize;
    fn decode(bytes: &[u8]) -> Self;
    fn encode(&self, out: &mut Vec<u8>);
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("an entry has all its fields")
}

/// Reading from `position` finds the batch that ends at `offset`, which is relative to the segment's base.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OffsetEntry {
    pub offset: u32,
    pub position: u32,
}

impl Entry for OffsetEntry {
    const LEN: usize = 8;

    fn decode(bytes: &[u8]) -> Self {
        Self { offset: u32::from_be_bytes(field(bytes, 0)), position: u32::from_be_bytes(field(bytes, 4)) }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.offset.to_be_bytes());
        out.extend(self.position.to_be_bytes());
    }
}

/// The batch that ends at the relative `offset` is the first to reach `timestamp`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeEntry {
    pub timestamp: i64,
    pub offset: u32,
}

impl Entry for TimeEntry {
    const LEN: usize = 12;

    fn decode(bytes: &[u8]) -> Self {
        Self { timestamp: i64::from_be_bytes(field(bytes, 0)), offset: u32::from_be_bytes(field(bytes, 8)) }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.timestamp.to_be_bytes());
        out.extend(self.offset.to_be_bytes());
    }
}

/// A transaction whose records `read_committed` consumers must skip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTransaction {
    pub producer_id: ProducerId,
    pub first_offset: Offset,
    /// The offset of its marker.
    pub last_offset: Offset,
    /// No transaction that is aborted later starts below this.
    pub last_stable_offset: Offset,
}

impl Entry for AbortedTransaction {
    const LEN: usize = 34;

    fn decode(bytes: &[u8]) -> Self {
        let [producer_id, first, last, stable] = [2, 10, 18, 26].map(|at| i64::from_be_bytes(field(bytes, at)));
        Self {
            producer_id: ProducerId(producer_id),
            first_offset: Offset(first),
            last_offset: Offset(last),
            last_stable_offset: Offset(stable),
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(0i16.to_be_bytes());
        let fields = [self.producer_id.0, self.first_offset.0, self.last_offset.0, self.last_stable_offset.0];
        out.extend(fields.into_iter().flat_map(i64::to_be_bytes));
    }
}

#[derive(Clone)]
pub(crate) struct Index<E> {
    pub file: Arc<LazyFile>,
    /// How many entries the file holds.
    stored: usize,
    /// Clones share it, so that what one reader finds out spares the next a read. A change of `stored` replaces it.
    last_stored: Arc<OnceLock<E>>,
    buffered: Vec<E>,
}

impl<E: Entry> Index<E> {
    pub const BLOCK: usize = BLOCK_BYTES / E::LEN;

    pub fn new(file: Arc<LazyFile>, file_size: u64) -> Self {
        Self { file, stored: file_size as usize / E::LEN, last_stored: Arc::default(), buffered: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.stored + self.buffered.len()
    }

    pub fn get(&self, at: usize) -> Result<Option<E>> {
        if at >= self.stored {
            return Ok(self.buffered.get(at - self.stored).copied());
        }
        if at + 1 < self.stored {
            return Ok(self.read(at, 1)?.pop());
        }
        if self.last_stored.get().is_none() {
            let entry = self.read(at, 1)?[0];
            return Ok(Some(*self.last_stored.get_or_init(|| entry)));
        }
        Ok(self.last_stored.get().copied())
    }

    pub fn last(&self) -> Result<Option<E>> {
        self.len().checked_sub(1).map_or(Ok(None), |at| self.get(at))
    }

    fn read(&self, from: usize, count: usize) -> Result<Vec<E>> {
        let mut bytes = vec![0; count * E::LEN];
        self.file.read(&mut bytes, (from * E::LEN) as u64)?;
        Ok(bytes.chunks_exact(E::LEN).map(E::decode).collect())
    }

    /// Some entries from `from` on; none only at the end.
    pub fn block(&self, from: usize) -> Result<Vec<E>> {
        match from.checked_sub(self.stored) {
            Some(at) => Ok(self.buffered.get(at..).unwrap_or_default().to_vec()),
            None => self.read(from, Self::BLOCK.min(self.stored - from)),
        }
    }

    /// How many entries at the start satisfy `before`.
    pub fn partition_point(&self, before: impl Fn(&E) -> bool) -> Result<usize> {
        if self.stored == 0 || self.get(self.stored - 1)?.as_ref().is_some_and(&before) {
            return Ok(self.stored + self.buffered.partition_point(before));
        }
        let (mut low, mut high) = (0, self.stored);
        while high - low > Self::BLOCK {
            let middle = low.midpoint(high);
            if self.get(middle)?.as_ref().is_some_and(&before) { low = middle + 1 } else { high = middle }
        }
        Ok(low + self.read(low, high - low)?.partition_point(before))
    }

    /// The last entry that satisfies `before`.
    pub fn floor(&self, before: impl Fn(&E) -> bool) -> Result<Option<E>> {
        self.partition_point(before)?.checked_sub(1).map_or(Ok(None), |at| self.get(at))
    }

    pub fn push(&mut self, entry: E) {
        self.buffered.push(entry);
    }

    pub fn has_full_block(&self) -> bool {
        self.buffered.len() >= Self::BLOCK
    }

    /// Writes the entries that wait in memory.
    pub fn write_out(&mut self) -> Result<()> {
        let Some(&last) = self.buffered.last() else { return Ok(()) };
        let mut bytes = Vec::with_capacity(self.buffered.len() * E::LEN);
        self.buffered.iter().for_each(|entry| entry.encode(&mut bytes));
        self.file.append(&[&bytes], (self.stored * E::LEN) as u64)?;
        self.stored += std::mem::take(&mut self.buffered).len();
        self.last_stored = Arc::new(last.into());
        Ok(())
    }

    /// Keeps only the entries at the start that satisfy `keep`.
    pub fn truncate(&mut self, keep: impl Fn(&E) -> bool) -> Result<()> {
        self.keep(self.partition_point(keep)?)
    }

    /// Keeps only so many entries.
    pub fn keep(&mut self, len: usize) -> Result<()> {
        self.buffered.truncate(len.saturating_sub(self.stored));
        if len < self.stored { self.cut_file(len) } else { Ok(()) }
    }

    /// A view of what `truncate` would leave. The file stays as it is.
    pub fn prefix(&self, keep: impl Fn(&E) -> bool) -> Result<Self> {
        let len = self.partition_point(keep)?;
        let buffered = self.buffered[..len.saturating_sub(self.stored)].to_vec();
        Ok(Self { buffered, ..Self::new(self.file.clone(), (len.min(self.stored) * E::LEN) as u64) })
    }

    pub fn clear(&mut self) -> Result<()> {
        self.buffered.clear();
        match self.file.exists().then(|| self.cut_file(0)) {
            Some(Err(LogError::Corrupt { .. })) => self.file.renewed().map(|renewed| self.file = renewed),
            cut => cut.unwrap_or(Ok(())),
        }
    }

    fn cut_file(&mut self, len: usize) -> Result<()> {
        self.stored = len;
        self.last_stored = Arc::default();
        self.file.truncate((len * E::LEN) as u64)
    }
}

/// An index's entries, in order.
pub(crate) struct Entries<E> {
    index: Index<E>,
    taken: usize,
    block: VecDeque<E>,
}

impl<E: Entry> Entries<E> {
    pub fn of(index: &Index<E>) -> Self {
        Self::from(index, 0)
    }

    /// Those from the place `first` on.
    pub fn from(index: &Index<E>, first: usize) -> Self {
        Self { index: index.clone(), taken: first, block: VecDeque::new() }
    }

    pub fn next_if(&mut self, wanted: impl Fn(&E) -> bool) -> Result<Option<E>> {
        if self.block.is_empty() {
            self.block = self.index.block(self.taken)?.into();
        }
        let entry = self.block.pop_front_if(|entry| wanted(entry));
        self.taken += usize::from(entry.is_some());
        Ok(entry)
    }

    /// Says what is wrong with the last entry that was taken.
    pub fn fault(&self, cause: &str) -> LogError {
        self.index.file.corrupt((self.taken.saturating_sub(1) * E::LEN) as u64, cause)
    }
}
