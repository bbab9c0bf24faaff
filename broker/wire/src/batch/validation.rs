//! Checking what a producer sent, before the partition is locked.

use bytes::Bytes;

use super::header::{self, HeaderBuf};
use super::{
    Batch, BatchBuilder, BatchError, Compression, HEADER_LEN, Header, Marker, NO_TIMESTAMP, Record, RecordIter,
    Scratch, TimestampType,
};
use crate::{ErrorCode, LeaderEpoch, Offset};

/// A batch can hold millions of tiny records, and each error is a sentence in the response.
const MAX_RECORD_ERRORS: usize = 1000;

/// What a topic's settings ask of a produced batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// `max.message.bytes`.
    pub max_batch_bytes: usize,
    /// `max.decompressed.message.bytes`, for each record of a compressed batch.
    pub max_record_bytes: usize,
    /// Whether `cleanup.policy` includes `compact`, so that every record needs a key.
    pub compacted: bool,
    pub timestamp_type: TimestampType,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// `compression.type`; `None` keeps the producer's codec.
    pub compression: Option<Compression>,
    /// The level for that codec; `None` is its default.
    pub compression_level: Option<i32>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            max_batch_bytes: 1_048_588,
            max_record_bytes: usize::MAX,
            compacted: false,
            timestamp_type: TimestampType::CreateTime,
            timestamp_before_max_ms: i64::MAX,
            timestamp_after_max_ms: 3_600_000,
            compression: None,
            compression_level: None,
        }
    }
}

/// Why a produced batch is refused, as the response gives it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Rejection {
    pub code: ErrorCode,
    pub message: String,
    pub record_errors: Vec<RecordError>,
}

/// One record that made its batch fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordError {
    /// The record's place in the batch.
    pub index: i32,
    pub message: String,
}

impl Rejection {
    fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), record_errors: Vec::new() }
    }
}

impl From<BatchError> for Rejection {
    fn from(error: BatchError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

/// A batch that is fit to append. It owns a copy of the header and shares the records with the request.
#[derive(Clone, Debug)]
pub struct ValidBatch {
    header: HeaderBuf,
    body: Bytes,
    marker: Option<Marker>,
    from_client: bool,
}

impl ValidBatch {
    /// One batch that this node built itself, and whose records therefore need no check.
    pub fn trusted(bytes: Bytes) -> Result<Self, BatchError> {
        let batch = only_batch(&bytes)?;
        Ok(Self {
            header: batch.to_buf(),
            body: bytes.slice(HEADER_LEN..batch.size()),
            marker: batch.marker()?,
            from_client: false,
        })
    }

    /// The header as it will be written.
    pub fn header(&self) -> Header<'_> {
        self.header.view()
    }

    /// The commit or abort that the batch holds, if any.
    pub fn marker(&self) -> Option<Marker> {
        self.marker
    }

    /// Whether a client sent the batch, so that its sequence numbers count.
    pub fn is_from_client(&self) -> bool {
        self.from_client
    }

    /// Places the batch in a log. The CRC covers neither field.
    pub fn assign(&mut self, base_offset: Offset, leader_epoch: LeaderEpoch) {
        self.header.set(header::BASE_OFFSET, base_offset.0.to_be_bytes());
        self.header.set(header::LEADER_EPOCH, leader_epoch.0.to_be_bytes());
    }

    /// The batch's bytes: the header, then the records.
    pub fn parts(&self) -> [&[u8]; 2] {
        [&self.header.0, &self.body]
    }

    fn stamp(&mut self, timestamp_type: TimestampType, max_timestamp: i64) {
        if (self.header().timestamp_type(), self.header().max_timestamp()) != (timestamp_type, max_timestamp) {
            self.header.set_flag(header::LOG_APPEND_TIME, timestamp_type == TimestampType::LogAppendTime);
            self.header.set(header::MAX_TIMESTAMP, max_timestamp.to_be_bytes());
            self.header.seal(&self.body);
        }
    }
}

/// Checks one partition's records in a Produce request, and gives the batch its max timestamp and the topic's codec.
pub fn validate(records: Bytes, rules: &Rules, now_ms: i64, scratch: &mut Scratch) -> Result<ValidBatch, Rejection> {
    let result = validate_with(&records, rules, now_ms, scratch);
    scratch.trim();
    result
}

fn validate_with(bytes: &Bytes, rules: &Rules, now_ms: i64, scratch: &mut Scratch) -> Result<ValidBatch, Rejection> {
    let batch = only_batch(bytes)?;
    check_size(batch.size(), rules)?;
    batch.verify()?;
    check_header(*batch).map_err(|message| Rejection::new(ErrorCode::INVALID_RECORD, message))?;
    let sent_codec = batch.compression()?;
    let limit = if sent_codec == Compression::None { usize::MAX } else { rules.max_record_bytes };
    let records = batch.records(scratch)?.for_validation(limit);
    let summary = check_records(*batch, records.clone(), rules, now_ms)?;

    let codec = rules.compression.unwrap_or(sent_codec);
    let bytes = if codec == sent_codec && summary.consecutive {
        bytes.slice(..batch.size())
    } else {
        let rebuilt = rebuild(*batch, records, codec, rules.compression.and(rules.compression_level))?;
        check_size(rebuilt.len(), rules)?;
        rebuilt
    };
    let header = Header::parse(&bytes)?.to_buf();
    let mut valid = ValidBatch { header, body: bytes.slice(HEADER_LEN..), marker: None, from_client: true };
    match rules.timestamp_type {
        TimestampType::CreateTime => valid.stamp(TimestampType::CreateTime, summary.max_timestamp),
        TimestampType::LogAppendTime => valid.stamp(TimestampType::LogAppendTime, now_ms),
    }
    Ok(valid)
}

/// As in Kafka, the start of a further batch that never ends is ignored.
fn only_batch(bytes: &[u8]) -> Result<Batch<'_>, BatchError> {
    let mut batches = super::batches(bytes);
    let batch =
        batches.next().unwrap_or(Err(BatchError::Record("there must be one whole batch, and there is none")))?;
    match batches.next().transpose()? {
        None => Ok(batch),
        Some(_) => Err(BatchError::Record("there must be exactly one batch for a partition")),
    }
}

fn check_size(size: usize, rules: &Rules) -> Result<(), Rejection> {
    if size <= rules.max_batch_bytes {
        return Ok(());
    }
    let limit = rules.max_batch_bytes;
    let message = format!("The record batch has {size} bytes, and the topic's max.message.bytes is {limit}.");
    Err(Rejection::new(ErrorCode::MESSAGE_TOO_LARGE, message))
}

fn check_header(header: Header<'_>) -> Result<(), String> {
    let (count, offsets) = (header.record_count(), i64::from(header.last_offset_delta()) + 1);
    if header.base_offset() != Offset(0) {
        Err(format!("A produced batch must have base offset 0, and this one has {}.", header.base_offset()))
    } else if i64::from(count) != offsets {
        Err(format!("The batch declares {count} records, but covers {offsets} offsets."))
    } else if header.is_control() {
        Err("Clients may not write control records.".to_owned())
    } else if header.has_producer() && header.base_sequence() < 0 {
        Err(format!("Producer {} sent the negative sequence number {}.", header.producer().id, header.base_sequence()))
    } else {
        Ok(())
    }
}

struct Summary {
    max_timestamp: i64,
    /// Whether the records' offsets count up from zero. Some old clients number them otherwise.
    consecutive: bool,
}

/// What can be wrong with a well-formed record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fault {
    NoKey,
    TimeOutOfRange,
    ClaimsAppendTime,
}

fn check_records(
    header: Header<'_>,
    records: RecordIter<'_>,
    rules: &Rules,
    now_ms: i64,
) -> Result<Summary, Rejection> {
    let allowed =
        now_ms.saturating_sub(rules.timestamp_before_max_ms)..=now_ms.saturating_add(rules.timestamp_after_max_ms);
    let creation_time = rules.timestamp_type == TimestampType::CreateTime;
    let claims_append_time = header.timestamp_type() == TimestampType::LogAppendTime;
    let fault_of = |record: &Record<'_>| {
        if rules.compacted && record.key.is_none() {
            Some(Fault::NoKey)
        } else if creation_time && record.timestamp != NO_TIMESTAMP {
            (!allowed.contains(&record.timestamp)).then_some(Fault::TimeOutOfRange)
        } else {
            claims_append_time.then_some(Fault::ClaimsAppendTime)
        }
    };

    let mut summary = Summary { max_timestamp: NO_TIMESTAMP, consecutive: true };
    let mut record_errors = Vec::new();
    let mut bad_time = false;
    for (index, record) in records.enumerate() {
        let record = record?;
        summary.max_timestamp = summary.max_timestamp.max(record.timestamp);
        summary.consecutive &= record.offset.0 == index as i64;
        let Some(fault) = fault_of(&record) else { continue };
        bad_time |= fault != Fault::NoKey;
        if record_errors.len() < MAX_RECORD_ERRORS {
            let message = match fault {
                Fault::NoKey => "A compacted topic cannot accept a record without a key.".to_owned(),
                Fault::ClaimsAppendTime => "A producer may not set the timestamp type LogAppendTime.".to_owned(),
                Fault::TimeOutOfRange => {
                    let (time, from, to) = (record.timestamp, allowed.start(), allowed.end());
                    format!("Timestamp {time} is out of range: the topic accepts {from} to {to}.")
                }
            };
            record_errors.push(RecordError { index: index as i32, message });
        }
    }
    let Some(first) = record_errors.first() else { return Ok(summary) };
    let code = if bad_time { ErrorCode::INVALID_TIMESTAMP } else { ErrorCode::INVALID_RECORD };
    let message = format!("The batch was refused, first for its record {}. {}", first.index, first.message);
    Err(Rejection { code, message, record_errors })
}

fn rebuild(
    sent: Header<'_>,
    records: RecordIter<'_>,
    codec: Compression,
    level: Option<i32>,
) -> Result<Bytes, BatchError> {
    let mut builder = BatchBuilder::new(Offset(0), sent.leader_epoch())
        .compression(codec)
        .compression_level(level)
        .producer(sent.producer(), sent.base_sequence());
    if sent.is_transactional() {
        builder = builder.transactional();
    }
    for record in records {
        builder.push_record(&Record { offset: builder.next_offset(), ..record? });
    }
    Ok(builder.finish())
}
