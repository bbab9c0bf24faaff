//! What the plug-in keeps with a segment's metadata: one section of tagged fields.

use std::collections::BTreeSet;

use bytes::Bytes;
use kraftd_wire::{DecodeError, Reader, Writer};

/// Numbered by their tags.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CustomField {
    /// Of all three objects.
    RemoteSize = 0,
    ObjectPrefix = 1,
    /// Without the prefix and a suffix.
    ObjectKey = 2,
}

pub fn encode(fields: &BTreeSet<CustomField>, remote_size: u64, prefix: &str, key: &str) -> Option<Bytes> {
    if fields.is_empty() {
        return None;
    }
    let mut section = Writer::new();
    section.unsigned_varint(fields.len() as u32);
    for &field in fields {
        let value = match field {
            CustomField::RemoteSize => varlong(remote_size),
            CustomField::ObjectPrefix => compact_string(prefix),
            CustomField::ObjectKey => compact_string(key),
        };
        section.unsigned_varint(field as u32);
        section.unsigned_varint(value.len() as u32);
        section.put(&value);
    }
    Some(section.into_bytes())
}

fn varlong(value: u64) -> Bytes {
    let mut zigzag = value << 1;
    let mut bytes = Vec::new();
    while zigzag >= 0x80 {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    bytes.push(zigzag as u8);
    bytes.into()
}

fn compact_string(text: &str) -> Bytes {
    let mut writer = Writer::new();
    writer.unsigned_varint(text.len() as u32 + 1);
    writer.put(text.as_bytes());
    writer.into_bytes()
}

/// The text of a field, if the section can be read and has it.
pub fn text(section: &Bytes, field: CustomField) -> Option<String> {
    let find = || -> Result<Option<Bytes>, DecodeError> {
        let mut reader = Reader::new(section.clone());
        for _ in 0..reader.unsigned_varint()? {
            let tag = reader.unsigned_varint()?;
            let length = reader.unsigned_varint()?;
            let mut value = Reader::new(reader.take(length as usize)?);
            if tag == field as u32 {
                value.unsigned_varint()?;
                return Ok(Some(value.into_rest()));
            }
        }
        Ok(None)
    };
    String::from_utf8(find().ok()??.into()).ok()
}
