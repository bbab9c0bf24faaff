//! The fixed header of a batch: a view that reads it, and a copy that can be changed.

use super::{BatchError, Compression};
use crate::{LeaderEpoch, Offset, ProducerId};

/// The size of a batch with no records.
pub const HEADER_LEN: usize = 61;
/// The timestamp of a record that has none.
pub const NO_TIMESTAMP: i64 = -1;

// Where each field starts.
pub(super) const BASE_OFFSET: usize = 0;
pub(super) const LENGTH: usize = 8;
pub(super) const LEADER_EPOCH: usize = 12;
pub(super) const MAGIC: usize = 16;
pub(super) const CRC: usize = 17;
pub(super) const ATTRIBUTES: usize = 21;
pub(super) const LAST_OFFSET_DELTA: usize = 23;
pub(super) const BASE_TIMESTAMP: usize = 27;
pub(super) const MAX_TIMESTAMP: usize = 35;
pub(super) const PRODUCER_ID: usize = 43;
pub(super) const PRODUCER_EPOCH: usize = 51;
pub(super) const BASE_SEQUENCE: usize = 53;
pub(super) const RECORD_COUNT: usize = 57;

/// The bytes that the length field does not count.
pub(super) const LENGTH_PREFIX: usize = LEADER_EPOCH;
/// The length of the smallest message of any format.
const MIN_LEGACY_LENGTH: i32 = 14;

// The low byte of the attributes; the high byte is unused.
const FLAGS: usize = ATTRIBUTES + 1;
const CODEC_MASK: u8 = 0x07;
pub(super) const LOG_APPEND_TIME: u8 = 0x08;
pub(super) const TRANSACTIONAL: u8 = 0x10;
pub(super) const CONTROL: u8 = 0x20;
pub(super) const DELETE_HORIZON: u8 = 0x40;

/// Whose clock a batch's timestamps come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimestampType {
    #[default]
    CreateTime,
    LogAppendTime,
}

/// An idempotent producer, at one of its epochs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
}

impl Producer {
    /// The producer of a batch that is not idempotent.
    pub const NONE: Self = Self { id: ProducerId::NONE, epoch: -1 };
}

/// A batch's header, whose length and offsets are known to be in range.
#[derive(Clone, Copy, Debug)]
pub struct Header<'a>(&'a [u8; HEADER_LEN]);

impl<'a> Header<'a> {
    /// The header at the start of `bytes`; the records need not follow.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let Some(&[.., a, b, c, d]) = bytes.first_chunk::<LENGTH_PREFIX>() else { return Err(BatchError::Incomplete) };
        let length = i32::from_be_bytes([a, b, c, d]);
        match bytes.get(MAGIC) {
            _ if length < MIN_LEGACY_LENGTH => return Err(BatchError::Length(length)),
            None => return Err(BatchError::Incomplete),
            Some(2) if length < (HEADER_LEN - LENGTH_PREFIX) as i32 => return Err(BatchError::Length(length)),
            Some(2) => {}
            Some(&magic) => return Err(BatchError::Magic(magic as i8)),
        }
        let header = Self(bytes.first_chunk().ok_or(BatchError::Incomplete)?);
        let base = header.base_offset().0;
        let delta = header.last_offset_delta();
        if base < 0 || delta < 0 || base.checked_add(i64::from(delta) + 1).is_none() {
            return Err(BatchError::Offsets { base, delta });
        }
        Ok(header)
    }

    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        *self.0[at..].first_chunk().expect("every field lies inside the header")
    }

    /// The size of the whole batch, in bytes.
    pub fn size(&self) -> usize {
        LENGTH_PREFIX + u32::from_be_bytes(self.field(LENGTH)) as usize
    }

    /// The first offset that the batch covers, though compaction may have removed that record.
    pub fn base_offset(&self) -> Offset {
        Offset(i64::from_be_bytes(self.field(BASE_OFFSET)))
    }

    /// The last offset less the base offset.
    pub fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(self.field(LAST_OFFSET_DELTA))
    }

    /// The last offset that the batch covers.
    pub fn last_offset(&self) -> Offset {
        self.base_offset() + i64::from(self.last_offset_delta())
    }

    /// The offset after the batch.
    pub fn next_offset(&self) -> Offset {
        self.last_offset() + 1
    }

    /// The epoch of the leader that appended the batch.
    pub fn leader_epoch(&self) -> LeaderEpoch {
        LeaderEpoch(i32::from_be_bytes(self.field(LEADER_EPOCH)))
    }

    /// The checksum that the batch carries.
    pub fn crc(&self) -> u32 {
        u32::from_be_bytes(self.field(CRC))
    }

    /// The codec of the records.
    pub fn compression(&self) -> Result<Compression, BatchError> {
        Compression::from_id(self.0[FLAGS] & CODEC_MASK)
    }

    /// With `LogAppendTime`, every record's time is the max timestamp.
    pub fn timestamp_type(&self) -> TimestampType {
        if self.0[FLAGS] & LOG_APPEND_TIME == 0 { TimestampType::CreateTime } else { TimestampType::LogAppendTime }
    }

    /// Whether the batch is part of a transaction, or ends one.
    pub fn is_transactional(&self) -> bool {
        self.0[FLAGS] & TRANSACTIONAL != 0
    }

    /// Whether the records are control records, which applications never see.
    pub fn is_control(&self) -> bool {
        self.0[FLAGS] & CONTROL != 0
    }

    /// The time from which compaction may drop this batch's tombstones or marker (KIP-534).
    pub fn delete_horizon(&self) -> Option<i64> {
        (self.0[FLAGS] & DELETE_HORIZON != 0).then(|| self.base_timestamp())
    }

    pub(super) fn base_timestamp(&self) -> i64 {
        i64::from_be_bytes(self.field(BASE_TIMESTAMP))
    }

    /// The largest timestamp of the records.
    pub fn max_timestamp(&self) -> i64 {
        i64::from_be_bytes(self.field(MAX_TIMESTAMP))
    }

    /// Who wrote the batch.
    pub fn producer(&self) -> Producer {
        Producer {
            id: ProducerId(i64::from_be_bytes(self.field(PRODUCER_ID))),
            epoch: i16::from_be_bytes(self.field(PRODUCER_EPOCH)),
        }
    }

    /// Whether the batch comes from an idempotent producer.
    pub fn has_producer(&self) -> bool {
        self.producer().id.known().is_some()
    }

    /// The producer's number for the first record, or -1.
    pub fn base_sequence(&self) -> i32 {
        i32::from_be_bytes(self.field(BASE_SEQUENCE))
    }

    /// The producer's number for the last record, or -1. Sequences wrap to 0 after `i32::MAX`.
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence() {
            ..0 => -1,
            base => base.wrapping_add(self.last_offset_delta()) & i32::MAX,
        }
    }

    /// How many records the batch claims to hold.
    pub fn record_count(&self) -> i32 {
        i32::from_be_bytes(self.field(RECORD_COUNT))
    }

    pub(super) fn to_buf(self) -> HeaderBuf {
        HeaderBuf(*self.0)
    }
}

/// A header that is being written.
#[derive(Clone, Debug)]
pub(super) struct HeaderBuf(pub [u8; HEADER_LEN]);

impl HeaderBuf {
    pub fn view(&self) -> Header<'_> {
        Header(&self.0)
    }

    pub fn set<const N: usize>(&mut self, at: usize, value: [u8; N]) {
        self.0[at..at + N].copy_from_slice(&value);
    }

    pub fn set_flag(&mut self, flag: u8, on: bool) {
        self.0[FLAGS] = if on { self.0[FLAGS] | flag } else { self.0[FLAGS] & !flag };
    }

    pub fn set_compression(&mut self, codec: Compression) {
        self.0[FLAGS] = self.0[FLAGS] & !CODEC_MASK | codec as u8;
    }

    /// Sets the length and the CRC for a batch whose records are `body`.
    pub fn seal(&mut self, body: &[u8]) {
        let length = i32::try_from(HEADER_LEN - LENGTH_PREFIX + body.len()).expect("a batch is far below 2 GiB");
        self.set(LENGTH, length.to_be_bytes());
        let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
        digest.update(&self.0[ATTRIBUTES..]);
        digest.update(body);
        self.set(CRC, (digest.finalize() as u32).to_be_bytes());
    }
}
