//! Reads a snapshot a batch at a time, checking each.

use std::sync::Arc;

use bytes::Bytes;
use kraftd_wire::ReadAt;
use kraftd_wire::batch::Batch;

use super::SnapshotError;
use crate::VoterSet;
use crate::record::{self, Control, RecordError};

/// A batch starts with its offset and with the length of what follows these twelve bytes.
const PREFIX_BYTES: u64 = 12;
/// Far above what any writer makes. It keeps a damaged length from asking for the whole file at once.
const MAX_BATCH_BYTES: u64 = 64 << 20;

/// The metadata records of a snapshot. It stays valid when the file is deleted.
pub struct SnapshotReader {
    file: Arc<dyn ReadAt>,
    size: u64,
    position: u64,
    last_timestamp_ms: Option<i64>,
    voters: Option<VoterSet>,
    ended: bool,
}

impl SnapshotReader {
    pub(crate) fn new(file: Arc<dyn ReadAt>, size: u64) -> Result<Self, SnapshotError> {
        let mut reader = Self { file, size, position: 0, last_timestamp_ms: None, voters: None, ended: false };
        reader.read_batch()?;
        if reader.last_timestamp_ms.is_none() {
            return Err(SnapshotError::NoHeader);
        }
        Ok(reader)
    }

    /// When the last record that the snapshot covers was appended.
    pub fn last_timestamp_ms(&self) -> i64 {
        self.last_timestamp_ms.unwrap_or_default()
    }

    /// The records of the next batch, or `None` after the footer.
    pub fn next_batch(&mut self) -> Result<Option<Vec<Bytes>>, SnapshotError> {
        while !self.ended {
            let records = self.read_batch()?;
            if !records.is_empty() {
                return Ok(Some(records));
            }
        }
        Ok(None)
    }

    /// The voters, which are known once [`SnapshotReader::next_batch`] has been called: they come before all records.
    pub(crate) fn into_voters(self) -> Option<VoterSet> {
        self.voters
    }

    fn read_batch(&mut self) -> Result<Vec<Bytes>, SnapshotError> {
        let position = self.position;
        let prefix = self.read(PREFIX_BYTES)?;
        let length = prefix.last_chunk().copied().map_or(0, u32::from_be_bytes);
        let bytes = self.read(PREFIX_BYTES + u64::from(length))?;
        self.position += bytes.len() as u64;
        self.decode(&bytes).map_err(|source| SnapshotError::Damaged { position, source })
    }

    fn read(&self, len: u64) -> Result<Vec<u8>, SnapshotError> {
        if len > (self.size - self.position).min(MAX_BATCH_BYTES) {
            return Err(SnapshotError::CutShort { size: self.position });
        }
        let mut bytes = vec![0; len as usize];
        self.file.read_exact_at(&mut bytes, self.position)?;
        Ok(bytes)
    }

    fn decode(&mut self, bytes: &[u8]) -> Result<Vec<Bytes>, RecordError> {
        let batch = Batch::parse(bytes)?;
        batch.verify()?;
        for control in record::controls(&batch)? {
            match control {
                Control::SnapshotHeader { last_timestamp_ms } => self.last_timestamp_ms = Some(last_timestamp_ms),
                Control::Voters(voters) => self.voters = Some(voters),
                Control::SnapshotFooter => self.ended = true,
            }
        }
        record::values(&batch)
    }
}
