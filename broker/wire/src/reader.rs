//! Reads the protocol's primitives from bytes that nobody has vouched for.

use bytes::{Buf, Bytes};

/// Bytes that are not what they were said to be. The connection or the file cannot be read further.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("{needed} more bytes were announced, but {remaining} remain")]
    Truncated { needed: usize, remaining: usize },
    #[error("a variable-length number runs on past its five bytes")]
    VarintTooLong,
    #[error("a field that cannot be null is null")]
    UnexpectedNull,
    #[error("a string of {0} bytes is longer than the protocol's 32767")]
    StringTooLong(usize),
    #[error("it would take far more memory than any real message of its size")]
    TooManyElements,
    #[error("its lists have more than {0} entries in all; ask for fewer at a time")]
    TooManyEntries(usize),
    #[error("{0} bytes follow its last field")]
    TrailingBytes(usize),
    #[error("{name} has no version {version}")]
    UnsupportedVersion { name: &'static str, version: i16 },
    #[error("there is no {what} of type {id}")]
    UnknownType { what: &'static str, id: i64 },
}

/// An element can take one byte on the wire and a hundred in memory, so decoding has a budget.
const BUDGET_FLOOR_BYTES: usize = 1 << 20;
const BUDGET_FOR_EACH_BYTE: usize = 64;
const BUDGET_CEILING_BYTES: usize = 256 << 20;

/// A cursor over one message, which knows the version that it is read at.
#[derive(Debug)]
pub struct Reader {
    bytes: Bytes,
    budget_bytes: usize,
    entries: usize,
    max_entries: usize,
    pub version: i16,
    /// Whether lengths are compact and structures end in tagged fields (KIP-482).
    pub flexible: bool,
}

impl Reader {
    /// A reader at version 0, which is not flexible.
    pub fn new(bytes: Bytes) -> Self {
        let budget_bytes =
            bytes.len().saturating_mul(BUDGET_FOR_EACH_BYTE).clamp(BUDGET_FLOOR_BYTES, BUDGET_CEILING_BYTES);
        Self { bytes, budget_bytes, entries: 0, max_entries: usize::MAX, version: 0, flexible: false }
    }

    /// Refuses a message whose arrays together have more entries than this.
    pub fn with_max_entries(self, max_entries: usize) -> Self {
        Self { max_entries, ..self }
    }

    pub fn remaining(&self) -> usize {
        self.bytes.len()
    }

    /// What has not been read.
    pub fn into_rest(self) -> Bytes {
        self.bytes
    }

    /// Fails unless everything has been read.
    pub fn finish(self) -> Result<(), DecodeError> {
        if self.bytes.is_empty() { Ok(()) } else { Err(DecodeError::TrailingBytes(self.bytes.len())) }
    }

    fn truncated(&self, needed: usize) -> DecodeError {
        DecodeError::Truncated { needed, remaining: self.bytes.len() }
    }

    /// The next `N` bytes.
    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let chunk = *self.bytes.first_chunk().ok_or_else(|| self.truncated(N))?;
        self.bytes.advance(N);
        Ok(chunk)
    }

    /// The next `len` bytes, shared and not copied.
    pub fn take(&mut self, len: usize) -> Result<Bytes, DecodeError> {
        if len > self.bytes.len() { Err(self.truncated(len)) } else { Ok(self.bytes.split_to(len)) }
    }

    /// The next `len` bytes as text. As in Kafka, what is not UTF-8 becomes the replacement character.
    pub(crate) fn text(&mut self, len: usize) -> Result<String, DecodeError> {
        let fits = |len| if len > i16::MAX as usize { Err(DecodeError::StringTooLong(len)) } else { Ok(()) };
        fits(len)?;
        let text = String::from_utf8_lossy(self.bytes.get(..len).ok_or_else(|| self.truncated(len))?).into_owned();
        // Replacement characters take more room, and a name that was stored cut short would be another name.
        fits(text.len())?;
        self.bytes.advance(len);
        Ok(text)
    }

    pub fn unsigned_varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(DecodeError::VarintTooLong)
    }

    /// The length of a string, or `None` for null.
    pub(crate) fn short_length(&mut self) -> Result<Option<usize>, DecodeError> {
        if self.flexible { self.length() } else { Ok(i16::from_be_bytes(self.fixed()?).try_into().ok()) }
    }

    /// The length of an array or of bytes, or `None` for null.
    pub(crate) fn length(&mut self) -> Result<Option<usize>, DecodeError> {
        if self.flexible {
            Ok((self.unsigned_varint()? as usize).checked_sub(1))
        } else {
            Ok(i32::from_be_bytes(self.fixed()?).try_into().ok())
        }
    }

    /// Accounts for `count` elements before they are allocated.
    pub(crate) fn reserve(&mut self, count: usize, element_bytes: usize) -> Result<(), DecodeError> {
        if count > self.bytes.len() {
            return Err(self.truncated(count));
        }
        self.entries = self.entries.saturating_add(count);
        if self.entries > self.max_entries {
            return Err(DecodeError::TooManyEntries(self.max_entries));
        }
        self.budget_bytes =
            self.budget_bytes.checked_sub(count.saturating_mul(element_bytes)).ok_or(DecodeError::TooManyElements)?;
        Ok(())
    }

    /// Reads a structure's tagged fields. `known` reads those that it knows, and says whether it did.
    pub fn tagged_fields(
        &mut self,
        known: &mut dyn FnMut(u32, &mut Self) -> Result<bool, DecodeError>,
    ) -> Result<Vec<UnknownTag>, DecodeError> {
        let mut unknown = Vec::new();
        for _ in 0..self.unsigned_varint()? {
            let tag = self.unsigned_varint()?;
            let len = self.unsigned_varint()? as usize;
            let field = self.take(len)?;
            let rest = std::mem::replace(&mut self.bytes, field);
            let was_known = known(tag, self)?;
            let field = std::mem::replace(&mut self.bytes, rest);
            if !was_known {
                let cost = 2 * size_of::<UnknownTag>();
                self.budget_bytes = self.budget_bytes.checked_sub(cost).ok_or(DecodeError::TooManyElements)?;
                unknown.push(UnknownTag { tag, data: field.to_vec() });
            }
        }
        Ok(unknown)
    }
}

/// A tagged field from a newer Kafka, kept so that it can be written back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownTag {
    pub tag: u32,
    pub data: Vec<u8>,
}
