//! Writing a batch, record by record.

use bytes::Bytes;

use super::header::{self, HeaderBuf};
use super::{
    BatchError, Compression, ControlType, HEADER_LEN, Header, Headers, NO_TIMESTAMP, Producer, Record, TimestampType,
};
use crate::{LeaderEpoch, Offset};

/// Builds one batch.
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    header: HeaderBuf,
    /// Room for the header, then the uncompressed records.
    bytes: Vec<u8>,
    count: i32,
    compression: Compression,
    level: Option<i32>,
}

impl BatchBuilder {
    /// An uncompressed batch with no producer.
    pub fn new(base_offset: Offset, leader_epoch: LeaderEpoch) -> Self {
        let mut header = HeaderBuf([0; HEADER_LEN]);
        header.set(header::BASE_OFFSET, base_offset.0.to_be_bytes());
        header.set(header::LEADER_EPOCH, leader_epoch.0.to_be_bytes());
        header.set(header::MAGIC, [2]);
        header.set(header::BASE_TIMESTAMP, NO_TIMESTAMP.to_be_bytes());
        header.set(header::MAX_TIMESTAMP, NO_TIMESTAMP.to_be_bytes());
        Self::with_header(header).producer(Producer::NONE, -1)
    }

    /// A batch to stand in for `original` with some of its records, or none. It keeps the offsets, the producer and
    /// the sequences, so that producer state can still be rebuilt from it.
    pub fn replacing(original: Header<'_>, delete_horizon: Option<i64>) -> Result<Self, BatchError> {
        let mut header = original.to_buf();
        header.set_flag(header::DELETE_HORIZON, delete_horizon.is_some());
        header.set(header::BASE_TIMESTAMP, delete_horizon.unwrap_or(NO_TIMESTAMP).to_be_bytes());
        Ok(Self::with_header(header).compression(original.compression()?))
    }

    fn with_header(header: HeaderBuf) -> Self {
        Self { header, bytes: vec![0; HEADER_LEN], count: 0, compression: Compression::None, level: None }
    }

    /// Compresses the records with `codec`.
    pub fn compression(self, codec: Compression) -> Self {
        Self { compression: codec, ..self }
    }

    pub(super) fn compression_level(self, level: Option<i32>) -> Self {
        Self { level, ..self }
    }

    /// Names the producer, and its sequence number for the first record.
    pub fn producer(mut self, producer: Producer, base_sequence: i32) -> Self {
        self.header.set(header::PRODUCER_ID, producer.id.0.to_be_bytes());
        self.header.set(header::PRODUCER_EPOCH, producer.epoch.to_be_bytes());
        self.header.set(header::BASE_SEQUENCE, base_sequence.to_be_bytes());
        self
    }

    /// Makes the batch part of its producer's transaction.
    pub fn transactional(mut self) -> Self {
        self.header.set_flag(header::TRANSACTIONAL, true);
        self
    }

    /// Adds a record at the next offset.
    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_with_headers(timestamp, key, value, &[]);
    }

    /// Adds a record with headers at the next offset.
    pub fn push_with_headers(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&str, Option<&[u8]>)],
    ) {
        let mut encoded = Vec::new();
        for (key, value) in headers {
            put_nullable(&mut encoded, Some(key.as_bytes()));
            put_nullable(&mut encoded, *value);
        }
        let headers = Headers { count: headers.len(), encoded: &encoded };
        self.push_record(&Record { offset: self.next_offset(), timestamp, key, value, headers });
    }

    /// Adds a control record, which makes this a control batch.
    pub fn push_control(&mut self, timestamp: i64, kind: ControlType, value: &[u8]) {
        self.header.set_flag(header::CONTROL, true);
        self.push(timestamp, Some(&kind.key()), Some(value));
    }

    /// Adds a record of another batch, at the offset that it has.
    pub fn push_record(&mut self, record: &Record<'_>) {
        self.cover(record);
        let header = self.header.view();
        let time_delta = record.timestamp.wrapping_sub(header.base_timestamp());
        let offset_delta = record.offset - header.base_offset();
        let header_count = record.headers.count as i64;
        let len = 1
            + (varint_len(time_delta) + varint_len(offset_delta))
            + (nullable_len(record.key) + nullable_len(record.value))
            + (varint_len(header_count) + record.headers.encoded.len());
        let out = &mut self.bytes;
        put_varint(out, len as i64);
        out.push(0);
        put_varint(out, time_delta);
        put_varint(out, offset_delta);
        put_nullable(out, record.key);
        put_nullable(out, record.value);
        put_varint(out, header_count);
        out.extend_from_slice(record.headers.encoded);
        self.count += 1;
    }

    /// Widens the header's offsets and times to take in `record`.
    fn cover(&mut self, record: &Record<'_>) {
        let first = self.is_empty();
        if first && self.header.view().delete_horizon().is_none() {
            self.header.set(header::BASE_TIMESTAMP, record.timestamp.to_be_bytes());
        }
        let view = self.header.view();
        let last_delta = view.last_offset_delta().max((record.offset - view.base_offset()) as i32);
        if view.timestamp_type() == TimestampType::CreateTime && (first || record.timestamp > view.max_timestamp()) {
            self.header.set(header::MAX_TIMESTAMP, record.timestamp.to_be_bytes());
        }
        self.header.set(header::LAST_OFFSET_DELTA, last_delta.to_be_bytes());
    }

    /// How many records were added.
    pub fn record_count(&self) -> usize {
        self.count as usize
    }

    /// Whether no record was added.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The batch's size so far, with its header and before compression.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The offset that the next record gets.
    pub fn next_offset(&self) -> Offset {
        self.header.view().base_offset() + i64::from(self.count)
    }

    /// The finished batch.
    pub fn finish(mut self) -> Bytes {
        let codec = if self.is_empty() { Compression::None } else { self.compression };
        if codec != Compression::None {
            let mut compressed = vec![0; HEADER_LEN];
            codec.compress(&self.bytes[HEADER_LEN..], self.level, &mut compressed);
            self.bytes = compressed;
        }
        self.header.set_compression(codec);
        self.header.set(header::RECORD_COUNT, self.count.to_be_bytes());
        self.header.seal(&self.bytes[HEADER_LEN..]);
        self.bytes[..HEADER_LEN].copy_from_slice(&self.header.0);
        self.bytes.into()
    }
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

fn varint_len(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn nullable_len(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| varint_len(bytes.len() as i64) + bytes.len())
}

fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut raw = zigzag(value);
    while raw >= 0x80 {
        out.push(raw as u8 | 0x80);
        raw >>= 7;
    }
    out.push(raw as u8);
}

fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}
