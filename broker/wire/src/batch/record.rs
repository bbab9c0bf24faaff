//! The records inside a batch, read without copying.

use super::{BatchError, Header, TimestampType};
use crate::Offset;

/// One record, borrowed from its batch or from the buffer it was decompressed into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

/// A record's headers, as keys and values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Headers<'a> {
    pub(super) count: usize,
    pub(super) encoded: &'a [u8],
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    fn next(&mut self) -> Option<Self::Item> {
        self.count = self.count.checked_sub(1)?;
        Some((take_nullable(&mut self.encoded)??, take_nullable(&mut self.encoded)?))
    }
}

/// The records of one batch. It ends after the first error.
#[derive(Clone, Debug)]
pub struct RecordIter<'a> {
    rest: &'a [u8],
    remaining: u32,
    base_offset: i64,
    base_timestamp: i64,
    append_time: Option<i64>,
    max_record_bytes: usize,
}

impl<'a> RecordIter<'a> {
    pub(super) fn new(header: Header<'_>, records: &'a [u8]) -> Result<Self, BatchError> {
        Ok(Self {
            rest: records,
            remaining: u32::try_from(header.record_count()).or(Err(BatchError::Record("the count is negative")))?,
            base_offset: header.base_offset().0,
            base_timestamp: header.base_timestamp(),
            append_time: (header.timestamp_type() == TimestampType::LogAppendTime).then(|| header.max_timestamp()),
            max_record_bytes: usize::MAX,
        })
    }

    /// Gives each record the time that is stored in it, even where the batch overrides that, and limits its size.
    pub(super) fn for_validation(self, max_record_bytes: usize) -> Self {
        Self { append_time: None, max_record_bytes, ..self }
    }

    #[inline]
    fn take_record(&mut self) -> Option<Record<'a>> {
        let (_attributes, mut body) = take_nullable(&mut self.rest)??.split_first()?;
        let timestamp = self.base_timestamp.wrapping_add(take_varlong(&mut body)?);
        let offset = self.base_offset.checked_add(take_varint(&mut body)?.into())?;
        let key = take_nullable(&mut body)?;
        let value = take_nullable(&mut body)?;
        let headers = Headers { count: usize::try_from(take_varint(&mut body)?).ok()?, encoded: body };
        for _ in 0..headers.count {
            take_nullable(&mut body)??;
            take_nullable(&mut body)?;
        }
        let timestamp = self.append_time.unwrap_or(timestamp);
        body.is_empty().then_some(Record { offset: Offset(offset), timestamp, key, value, headers })
    }

    #[inline]
    fn is_next_too_large(&self) -> bool {
        let limit = self.max_record_bytes;
        self.rest.len() > limit && take_varint(&mut { self.rest }).is_some_and(|len| len.max(0) as usize > limit)
    }

    #[cold]
    fn fail(&mut self, why: &'static str) -> BatchError {
        (self.rest, self.remaining) = (&[], 0);
        BatchError::Record(why)
    }
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(match (self.remaining, self.rest.is_empty()) {
            (0, true) => return None,
            (0, false) => Err(self.fail("the batch holds more than the records it declares")),
            (_, true) => Err(self.fail("the batch holds fewer records than it declares")),
            _ if self.is_next_too_large() => {
                Err(self.fail("it decompresses to more than max.decompressed.message.bytes"))
            }
            (_, false) => {
                self.remaining -= 1;
                self.take_record().ok_or_else(|| self.fail("its fields do not add up to its declared size"))
            }
        })
    }
}

#[inline]
fn take_zigzag<const MAX_BYTES: usize>(bytes: &mut &[u8]) -> Option<i64> {
    let mut raw = 0u64;
    let mut at = 0;
    while at < MAX_BYTES {
        let byte = *bytes.get(at)?;
        raw |= u64::from(byte & 0x7f) << (7 * at);
        at += 1;
        if byte < 0x80 {
            *bytes = &bytes[at..];
            return Some((raw >> 1) as i64 ^ -((raw & 1) as i64));
        }
    }
    None
}

#[inline]
fn take_varlong(bytes: &mut &[u8]) -> Option<i64> {
    take_zigzag::<10>(bytes)
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Option<i32> {
    i32::try_from(take_zigzag::<5>(bytes)?).ok()
}

/// The outer `None` is malformed input, and the inner one is null.
#[inline]
fn take_nullable<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let Ok(len) = usize::try_from(take_varint(bytes)?) else { return Some(None) };
    let (taken, rest) = bytes.split_at_checked(len)?;
    *bytes = rest;
    Some(Some(taken))
}
