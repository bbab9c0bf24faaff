//! Record batches in format v2, which are the same bytes on the wire and on disk.

mod builder;
mod codec;
mod control;
mod header;
mod lz4;
mod record;
#[cfg(test)]
mod tests;
mod validation;

use std::ops::Deref;

pub use builder::BatchBuilder;
pub use codec::{Compression, Scratch};
pub use control::{ControlType, Marker};
pub use header::{HEADER_LEN, Header, NO_TIMESTAMP, Producer, TimestampType};
pub use record::{Headers, Record, RecordIter};
pub use validation::{RecordError, Rejection, Rules, ValidBatch, validate};

use crate::{ErrorCode, LeaderEpoch, Offset};

/// Why some bytes are not a usable batch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the bytes end in the middle of a record batch")]
    Incomplete,
    #[error("a record batch gives its length as {0}, which is less than its own header")]
    Length(i32),
    #[error("a record batch has magic {0}, and only magic 2 is supported")]
    Magic(i8),
    #[error("a record batch has base offset {base} and last offset delta {delta}, which is no range of offsets")]
    Offsets { base: i64, delta: i32 },
    #[error("a record batch is corrupt: its CRC is {stored}, but its bytes give {computed}")]
    Checksum { stored: u32, computed: u32 },
    #[error("a record batch names compression codec {0}, which does not exist")]
    UnknownCodec(u8),
    #[error("the records are not valid {codec} data: {cause}")]
    Undecodable { codec: Compression, cause: String },
    #[error("the records decompress to more than {0} bytes; send smaller batches")]
    Oversized(usize),
    #[error("invalid record: {0}")]
    Record(&'static str),
}

impl BatchError {
    /// The code that Kafka answers with.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Incomplete | Self::Magic(0 | 1) | Self::Offsets { .. } | Self::Record(_) => ErrorCode::INVALID_RECORD,
            Self::Length(_) | Self::Magic(_) | Self::Checksum { .. } => ErrorCode::CORRUPT_MESSAGE,
            Self::UnknownCodec(_) | Self::Undecodable { .. } => ErrorCode::UNKNOWN_SERVER_ERROR,
            Self::Oversized(_) => ErrorCode::MESSAGE_TOO_LARGE,
        }
    }
}

/// The checksum of batches and producer snapshots.
pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// A batch's checksum, for a batch that is read in pieces.
pub struct Checksum(crc_fast::Digest);

impl Checksum {
    /// Where in a batch the bytes that count begin.
    pub const FROM: usize = header::ATTRIBUTES;

    pub fn update(&mut self, piece: &[u8]) {
        self.0.update(piece);
    }

    /// Compares the pieces so far with the CRC in the batch's header.
    pub fn verify(&self, stored: u32) -> Result<(), BatchError> {
        let computed = self.0.finalize() as u32;
        if stored == computed { Ok(()) } else { Err(BatchError::Checksum { stored, computed }) }
    }
}

impl Default for Checksum {
    fn default() -> Self {
        Self(crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi))
    }
}

/// The leader epoch in a header that may be damaged elsewhere.
pub fn claimed_epoch(bytes: &[u8]) -> Option<LeaderEpoch> {
    bytes.get(header::LEADER_EPOCH..)?.first_chunk().map(|field| LeaderEpoch(i32::from_be_bytes(*field)))
}

/// Writes the fields that no checksum covers anew, in `bytes` that should be one whole batch.
pub fn restore_frame(bytes: &mut [u8], base_offset: Offset, epoch: LeaderEpoch) {
    let length = bytes.len().saturating_sub(header::LENGTH_PREFIX) as i32;
    let fields = [&base_offset.0.to_be_bytes()[..], &length.to_be_bytes(), &epoch.0.to_be_bytes(), &[2]].concat();
    bytes.iter_mut().zip(fields).for_each(|(byte, right)| *byte = right);
}

/// Whether `entry` is an intact message of format v0 or v1, which tells old data from a torn write.
pub fn is_legacy_message(entry: &[u8]) -> bool {
    match entry.get(header::LENGTH_PREFIX..).and_then(|message| message.split_first_chunk()) {
        Some((crc, rest @ [0 | 1, ..])) => u32::from_be_bytes(*crc) == crc_fast::crc32_iso_hdlc(rest),
        _ => false,
    }
}

/// One whole batch, borrowed. Its checksum is unchecked until [`Batch::verify`].
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    header: Header<'a>,
    bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The batch at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let header = Header::parse(bytes)?;
        let bytes = bytes.get(..header.size()).ok_or(BatchError::Incomplete)?;
        Ok(Self { header, bytes })
    }

    /// The header and the records.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Checks the CRC, which covers all but the base offset, the length and the leader epoch.
    pub fn verify(&self) -> Result<(), BatchError> {
        let (stored, computed) = (self.crc(), crc32c(&self.bytes[header::ATTRIBUTES..]));
        if stored == computed { Ok(()) } else { Err(BatchError::Checksum { stored, computed }) }
    }

    /// The records, decompressed into `scratch` if they are compressed.
    pub fn records<'b>(&self, scratch: &'b mut Scratch) -> Result<RecordIter<'b>, BatchError>
    where
        'a: 'b,
    {
        RecordIter::new(self.header, scratch.decompress(self.compression()?, &self.bytes[HEADER_LEN..])?)
    }

    /// The commit or abort that this batch holds, if any. Compaction can leave a control batch empty.
    pub fn marker(&self) -> Result<Option<Marker>, BatchError> {
        if !self.is_control() {
            return Ok(None);
        }
        match self.records(&mut Scratch::default())?.next() {
            Some(record) => Marker::from_record(&record?),
            None => Ok(None),
        }
    }
}

impl<'a> Deref for Batch<'a> {
    type Target = Header<'a>;

    fn deref(&self) -> &Header<'a> {
        &self.header
    }
}

/// The batches in `bytes`. A partial batch at the end is passed over, since a fetch may cut one short.
pub fn batches(bytes: &[u8]) -> Batches<'_> {
    Batches { rest: bytes, failed: false }
}

/// See [`batches`].
#[derive(Clone, Debug)]
pub struct Batches<'a> {
    rest: &'a [u8],
    failed: bool,
}

impl<'a> Batches<'a> {
    /// What follows the batches returned so far.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        match Batch::parse(self.rest) {
            Ok(batch) => {
                self.rest = &self.rest[batch.size()..];
                Some(Ok(batch))
            }
            Err(BatchError::Incomplete) => None,
            Err(error) => {
                self.failed = true;
                Some(Err(error))
            }
        }
    }
}
