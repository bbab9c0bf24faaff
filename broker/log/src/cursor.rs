//! Walking through the batches of a segment's file with few, large reads.

use std::ops::RangeInclusive;
use std::sync::Arc;

use kraftd_wire::batch::{Batch, BatchError, Checksum, HEADER_LEN, Header, is_legacy_message};
use kraftd_wire::{LeaderEpoch, Offset};

use crate::error::{LogError, Result};
use crate::storage::LazyFile;

/// Enough to get from an index entry to any batch before the next one.
pub(crate) const LOOKUP_BYTES: usize = 4096 + 2 * HEADER_LEN;
/// For reading a segment from end to end.
pub(crate) const SCAN_BYTES: usize = 256 << 10;
/// A greater length may be a damaged one, so it gets no memory until the checksum has confirmed it.
const TRUSTED_BYTES: usize = 8 << 20;

pub(crate) struct Cursor {
    file: Arc<LazyFile>,
    position: u64,
    end: u64,
    read_ahead: usize,
    buffer: Vec<u8>,
    buffer_position: u64,
}

impl Cursor {
    pub fn new(file: &Arc<LazyFile>, position: u64, end: u64, read_ahead: usize) -> Self {
        Self { file: file.clone(), position, end, read_ahead, buffer: Vec::new(), buffer_position: position }
    }

    /// Where the current batch starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn file(&self) -> &Arc<LazyFile> {
        &self.file
    }

    /// The base offset and the leader epoch of the batch after the current one, if there is a header to read.
    pub fn successor(&mut self) -> Result<Option<(Offset, LeaderEpoch)>> {
        let Some(size) = self.header()?.map(|header| header.size()) else { return Ok(None) };
        let position = self.position + size as u64;
        if position + HEADER_LEN as u64 > self.end {
            return Ok(None);
        }
        let mut bytes = [0; HEADER_LEN];
        match self.loaded().get(size..size + HEADER_LEN) {
            Some(loaded) => bytes.copy_from_slice(loaded),
            None => self.file.read(&mut bytes, position)?,
        }
        Ok(Header::parse(&bytes).ok().map(|header| (header.base_offset(), header.leader_epoch())))
    }

    /// The current batch's header, or `None` at the end.
    pub fn header(&mut self) -> Result<Option<Header<'_>>> {
        if self.position >= self.end {
            return Ok(None);
        }
        self.load(HEADER_LEN)?;
        match Header::parse(self.loaded()) {
            Ok(header) if header.size() as u64 > self.end - self.position => Err(self.corrupt(BatchError::Incomplete)),
            Ok(header) => Ok(Some(header)),
            Err(error) => Err(self.corrupt(error)),
        }
    }

    /// The current batch with its checksum verified, or `None` at the end.
    pub fn batch(&mut self) -> Result<Option<Batch<'_>>> {
        let Some(size) = self.check_length()? else { return Ok(None) };
        self.load(size)?;
        let batch = Batch::parse(self.loaded()).and_then(|batch| batch.verify().map(|()| Some(batch)));
        batch.map_err(|error| self.corrupt(error))
    }

    /// The current batch's size, if it can be relied on to allocate.
    pub fn check_length(&mut self) -> Result<Option<usize>> {
        let Some((size, crc)) = self.header()?.map(|header| (header.size(), header.crc())) else { return Ok(None) };
        if size <= TRUSTED_BYTES {
            return Ok(Some(size));
        }
        let (mut checksum, mut buffer) = (Checksum::default(), vec![0; SCAN_BYTES]);
        for at in (Checksum::FROM..size).step_by(SCAN_BYTES) {
            let piece = &mut buffer[..SCAN_BYTES.min(size - at)];
            self.file.read(piece, self.position + at as u64)?;
            checksum.update(piece);
        }
        checksum.verify(crc).map(|()| Some(size)).map_err(|error| self.corrupt(error))
    }

    /// Moves from damage to the next sound batch that starts within `offsets`, and gives its base offset; or else to the end.
    pub fn skip_damage(&mut self, offsets: RangeInclusive<Offset>) -> Result<Option<Offset>> {
        let fits = |header: Header<'_>| offsets.contains(&header.base_offset());
        while self.position < self.end {
            self.position += 1;
            self.load(HEADER_LEN)?;
            if Header::parse(self.loaded()).is_ok_and(fits) {
                match self.batch() {
                    Err(LogError::Corrupt { .. }) => {}
                    other => return Ok(other?.map(|batch| batch.base_offset())),
                }
            }
        }
        Ok(None)
    }

    /// Moves to the next batch.
    pub fn advance(&mut self) -> Result<()> {
        self.position += self.header()?.map_or(0, |header| header.size() as u64);
        Ok(())
    }

    /// Whether what failed to parse here is a sound message in an older format.
    pub fn is_at_legacy_message(&mut self) -> Result<bool> {
        self.load(HEADER_LEN)?;
        let Some(&[.., a, b, c, d, _, _, _, _, 0 | 1]) = self.loaded().first_chunk::<17>() else { return Ok(false) };
        let size = u32::from_be_bytes([a, b, c, d]) as usize + 12;
        if size > TRUSTED_BYTES || size as u64 > self.end - self.position {
            return Ok(false);
        }
        self.load(size)?;
        Ok(is_legacy_message(&self.loaded()[..size]))
    }

    fn corrupt(&self, cause: BatchError) -> LogError {
        self.file.corrupt(self.position, cause)
    }

    fn loaded(&self) -> &[u8] {
        self.buffer.get((self.position - self.buffer_position) as usize..).unwrap_or_default()
    }

    /// Has `len` bytes in memory, or all that remain.
    fn load(&mut self, len: usize) -> Result<()> {
        let remaining = self.end.saturating_sub(self.position) as usize;
        if self.loaded().len() < len.min(remaining) {
            self.buffer.resize(len.max(self.read_ahead).min(remaining), 0);
            self.buffer_position = self.position;
            self.file.read(&mut self.buffer, self.position).inspect_err(|_| self.buffer.clear())?;
        }
        Ok(())
    }
}
