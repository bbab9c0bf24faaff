//! The records of the internal topics, and which partition holds a key.

use bytes::Bytes;
use kraftd_protocol::{Message, StoredRecord};
use kraftd_wire::{DecodeError, Field, Reader, Writer};

/// A key from its fields, all of which are strings.
macro_rules! key {
    ($type:ident { $($field:ident),* }) => {
        &$type { $($field: $field.to_owned(),)* ..Default::default() }
    };
}
pub(crate) use key;

/// A record in Kafka's framing: the key opens with the record's type, and the value with its version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub key: Bytes,
    /// `None` is a tombstone.
    pub value: Option<Bytes>,
}

impl Record {
    pub fn new(key: &impl StoredRecord, value: &impl Message, value_version: i16) -> Self {
        Self { value: Some(value.encode_prefixed(value_version)), ..Self::tombstone(key) }
    }

    pub fn tombstone<K: StoredRecord>(key: &K) -> Self {
        let mut writer = Writer::new();
        K::TYPE.write(&mut writer);
        key.write_at(&mut writer, 0);
        Self { key: writer.into_bytes(), value: None }
    }

    /// The number to compare with [`StoredRecord::TYPE`].
    pub fn record_type(&self) -> Result<i16, DecodeError> {
        i16::read(&mut Reader::new(self.key.clone()))
    }

    pub fn decode_key<K: StoredRecord>(&self) -> Result<K, DecodeError> {
        let mut reader = Reader::new(self.key.clone());
        i16::read(&mut reader)?;
        K::read_at(&mut reader, 0)
    }

    /// The value, or `None` for a tombstone.
    pub fn decode_value<V: Message>(&self) -> Result<Option<V>, DecodeError> {
        self.value.clone().map(|value| Ok(V::decode_prefixed(value)?.0)).transpose()
    }

    /// The most bytes that the record can take in a batch.
    pub fn size(&self) -> usize {
        const FRAMING: usize = 21;
        FRAMING + self.key.len() + self.value.as_ref().map_or(0, Bytes::len)
    }
}

/// The partition of an internal topic that holds a group or a transactional id. It follows Java's `String.hashCode`.
pub fn partition_for(key: &str, partition_count: usize) -> i32 {
    java_hash(key).checked_abs().unwrap_or(0) % i32::try_from(partition_count).unwrap_or(i32::MAX).max(1)
}

/// Java's `String.hashCode`.
pub(crate) fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

#[cfg(test)]
mod tests {
    use kraftd_protocol::{GroupMetadataKey, GroupMetadataValue};

    use super::*;

    #[test]
    fn keys_hash_as_java_strings_do() {
        assert_eq!(partition_for("hello", 50), 99_162_322 % 50);
        assert_eq!(partition_for("😀", 1 << 30), 0xD83D * 31 + 0xDE00, "by UTF-16 units");
        assert_eq!(partition_for("polygenelubricants", 50), 0, "its hash is i32::MIN");
    }

    #[test]
    fn a_key_opens_with_its_type_and_a_value_with_its_version() {
        let key = GroupMetadataKey { group: "g".into(), ..Default::default() };
        let record = Record::new(&key, &GroupMetadataValue::default(), 3);
        assert_eq!(record.key, &[0, 2, 0, 1, b'g'][..]);
        assert_eq!(record.value.as_ref().unwrap()[..2], [0, 3]);
        assert_eq!(record.decode_key(), Ok(key));
    }
}
