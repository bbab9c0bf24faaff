//! A segment's index of aborted transactions. Its file has no checksum, and a wrong entry shows aborted records or hides
//! committed ones, so every block that is read is checked against a sum that is kept apart.

use kraftd_wire::Offset;
use kraftd_wire::batch::crc32c;

use crate::error::{LogError, Result};
use crate::index::{AbortedTransaction, Entry, Index};

const BLOCK: usize = Index::<AbortedTransaction>::BLOCK;

/// What the index must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sums {
    pub len: usize,
    /// For each block, its checksum and the offset of its last marker.
    pub blocks: Vec<(u32, Offset)>,
}

impl Sums {
    pub fn of(entries: &[AbortedTransaction]) -> Self {
        let mut sums = Self::default();
        entries.iter().for_each(|entry| sums.push(entry));
        sums
    }

    pub fn is_consistent(&self) -> bool {
        self.blocks.len() == self.len.div_ceil(BLOCK)
    }

    fn push(&mut self, entry: &AbortedTransaction) {
        let earlier = self.blocks.pop_if(|_| !self.len.is_multiple_of(BLOCK));
        let mut bytes = earlier.map_or(0, |(sum, _)| sum).to_be_bytes().to_vec();
        entry.encode(&mut bytes);
        self.blocks.push((crc32c(&bytes), entry.last_offset));
        self.len += 1;
    }
}

#[derive(Clone)]
pub(crate) struct Aborted {
    pub index: Index<AbortedTransaction>,
    pub sums: Sums,
    /// The entries are known to be wrong, or were worked out from damaged records.
    pub is_doubted: bool,
}

impl Aborted {
    /// An index that must be empty, until it is given its sums.
    pub fn new(index: Index<AbortedTransaction>) -> Self {
        Self { index, sums: Sums::default(), is_doubted: false }
    }

    /// Takes the file as it is, for want of anything to check it against.
    pub fn trust(&mut self) -> Result<()> {
        self.sums = Sums::default();
        while self.sums.len < self.index.len() {
            self.index.block(self.sums.len)?.iter().for_each(|entry| self.sums.push(entry));
        }
        Ok(())
    }

    /// Whether it is certain that the segment aborts nothing.
    pub fn is_empty(&self) -> bool {
        self.sums.len == 0 && !self.is_doubted
    }

    pub fn push(&mut self, entry: AbortedTransaction) {
        self.index.push(entry);
        self.sums.push(&entry);
    }

    pub fn clear(&mut self) -> Result<()> {
        self.sums = Sums::default();
        self.is_doubted = false;
        self.index.clear()
    }

    /// The entries whose markers are at `from` or later, in order.
    pub fn entries_from(&self, from: Offset) -> impl Iterator<Item = Result<AbortedTransaction>> + '_ {
        let doubt = self.is_doubted.then(|| Err(self.fault(0, "it waits to be rebuilt")));
        let first = self.sums.blocks.partition_point(|&(_, last)| last < from);
        let blocks = (first..self.sums.blocks.len()).flat_map(|number| match self.block(number) {
            Ok(entries) => Vec::from_iter(entries.into_iter().map(Ok)),
            Err(error) => vec![Err(error)],
        });
        doubt.into_iter().chain(blocks).filter(move |entry| !entry.as_ref().is_ok_and(|it| it.last_offset < from))
    }

    /// Checks the whole file.
    pub fn verify(&self) -> Result<()> {
        self.check_length()?;
        self.entries_from(Offset::NONE).try_for_each(|entry| entry.map(drop))
    }

    pub fn check_length(&self) -> Result<()> {
        let found = self.index.len();
        let expected = self.sums.len;
        if found == expected { Ok(()) } else { Err(self.fault(0, format!("it has {found} of {expected} entries"))) }
    }

    /// Keeps the entries whose markers are below `offset`. Damage is left for the repair, which rebuilds the rest.
    pub fn truncate(&mut self, offset: Offset) -> Result<()> {
        let number = self.sums.blocks.partition_point(|&(_, last)| last < offset);
        if number == self.sums.blocks.len() {
            return Ok(());
        }
        let entries = match self.block(number) {
            Err(LogError::Corrupt { .. }) => {
                self.clear()?;
                self.is_doubted = true;
                return Ok(());
            }
            entries => entries?,
        };
        self.sums.blocks.truncate(number);
        self.sums.len = number * BLOCK;
        entries.iter().filter(|entry| entry.last_offset < offset).for_each(|entry| self.sums.push(entry));
        self.index.keep(self.sums.len)
    }

    fn block(&self, number: usize) -> Result<Vec<AbortedTransaction>> {
        self.check_length()?;
        let first = number * BLOCK;
        let len = BLOCK.min(self.sums.len - first);
        let mut entries = Vec::new();
        while entries.len() < len {
            entries.extend(self.index.block(first + entries.len())?);
        }
        entries.truncate(len);
        if Sums::of(&entries).blocks != [self.sums.blocks[number]] {
            return Err(self.fault(first, "its entries are not those that were written"));
        }
        Ok(entries)
    }

    pub fn fault(&self, entry: usize, cause: impl ToString) -> LogError {
        self.index.file.corrupt((entry * AbortedTransaction::LEN) as u64, cause)
    }
}

/// The transactions that overlap `from..to`. `indexes` run from that of the segment which holds `from` to the log's end.
pub(crate) fn between<'a>(
    indexes: impl Iterator<Item = &'a Aborted>,
    from: Offset,
    to: Offset,
) -> Result<Vec<AbortedTransaction>> {
    let mut found = Vec::new();
    for aborted in indexes.flat_map(|index| index.entries_from(from)) {
        let aborted = aborted?;
        if aborted.first_offset < to {
            found.push(aborted);
        }
        if aborted.last_stable_offset >= to {
            break;
        }
    }
    Ok(found)
}
