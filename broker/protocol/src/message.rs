//! What all messages have in common: versions, and encoding at one of them.

use std::fmt;

use bytes::Bytes;
use kraftd_wire::{DecodeError, Field, Reader, Writer};

use crate::{ApiKey, MetadataRecord};

/// A range of versions, both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Versions {
    pub min: i16,
    pub max: i16,
}

impl Versions {
    pub fn contains(self, version: i16) -> bool {
        (self.min..=self.max).contains(&version)
    }

    /// The versions that both ranges have.
    pub fn intersect(self, other: Self) -> Option<Self> {
        let both = Self { min: self.min.max(other.min), max: self.max.min(other.max) };
        (both.min <= both.max).then_some(both)
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.min, self.max)
    }
}

/// A request, a response or a stored record. Fields that a version lacks are left out, and read as their defaults.
pub trait Message: Field + Default + Clone + PartialEq + fmt::Debug + Send + Sync + 'static {
    const NAME: &'static str;
    const VERSIONS: Versions;
    const FLEXIBLE_FROM: Option<i16>;

    fn is_flexible(version: i16) -> bool {
        Self::FLEXIBLE_FROM.is_some_and(|first| version >= first)
    }

    /// Tells the client how long a quota makes it wait, if this is a response that can.
    fn set_throttle_ms(&mut self, _throttle_ms: i32) {}

    /// The wait that this response tells of.
    fn throttle_ms(&self) -> i32 {
        0
    }

    /// Appends the message to what `writer` holds.
    fn write_at(&self, writer: &mut Writer, version: i16) {
        (writer.version, writer.flexible) = (version, Self::is_flexible(version));
        self.write(writer);
    }

    /// Reads the message from where `reader` stands.
    fn read_at(reader: &mut Reader, version: i16) -> Result<Self, DecodeError> {
        if !Self::VERSIONS.contains(version) {
            return Err(DecodeError::UnsupportedVersion { name: Self::NAME, version });
        }
        (reader.version, reader.flexible) = (version, Self::is_flexible(version));
        Self::read(reader)
    }

    fn encode(&self, version: i16) -> Bytes {
        let mut writer = Writer::new();
        self.write_at(&mut writer, version);
        writer.into_bytes()
    }

    /// Ignores bytes after the last field, as Kafka does.
    fn decode(bytes: Bytes, version: i16) -> Result<Self, DecodeError> {
        Self::read_at(&mut Reader::new(bytes), version)
    }

    /// The message after two bytes of its version, as coordinators and assignors store it.
    fn encode_prefixed(&self, version: i16) -> Bytes {
        let mut writer = Writer::new();
        version.write(&mut writer);
        self.write_at(&mut writer, version);
        writer.into_bytes()
    }

    /// The reverse of [`Message::encode_prefixed`].
    fn decode_prefixed(bytes: Bytes) -> Result<(Self, i16), DecodeError> {
        let mut reader = Reader::new(bytes);
        let version = i16::read(&mut reader)?;
        Ok((Self::read_at(&mut reader, version)?, version))
    }
}

/// A message that is sent to get an answer.
pub trait Request: Message {
    const KEY: ApiKey;
    type Response: Message;
}

/// A record of the metadata log, or a key or value of a coordinator's, with the number of its kind.
pub trait StoredRecord: Message {
    const TYPE: i16;
}

const METADATA_FRAME_VERSION: u32 = 1;

impl MetadataRecord {
    /// The value of a record in the metadata log: frame version, type, version and body.
    pub fn encode(&self, version: i16) -> Bytes {
        let mut writer = Writer::new();
        for number in [METADATA_FRAME_VERSION, self.record_type() as u32, version as u32] {
            writer.unsigned_varint(number);
        }
        self.write_body(&mut writer, version);
        writer.into_bytes()
    }

    /// The record and the version that it was written at. Trailing bytes are an error here, as in Kafka.
    pub fn decode(value: Bytes) -> Result<(Self, i16), DecodeError> {
        let mut reader = Reader::new(value);
        let frame = reader.unsigned_varint()?;
        if frame != METADATA_FRAME_VERSION {
            return Err(DecodeError::UnknownType { what: "metadata record frame", id: frame.into() });
        }
        let record_type = reader.unsigned_varint()?;
        let version = reader.unsigned_varint()?.try_into().unwrap_or(i16::MAX);
        let record = Self::read_body(&mut reader, record_type, version)?;
        reader.finish()?;
        Ok((record, version))
    }
}

#[cfg(test)]
mod tests {
    use kraftd_wire::{NodeId, UnknownTag};

    use crate::PartitionChangeRecord;

    use super::*;

    #[test]
    fn tagged_fields_at_their_defaults_take_no_bytes() {
        let unchanged = MetadataRecord::from(PartitionChangeRecord { partition_id: 7, ..Default::default() });
        assert_eq!(unchanged.encode(0), [&[1, 5, 0, 0, 0, 0, 7][..], &[0; 16], &[0]].concat());
    }

    #[test]
    fn unknown_tags_survive_a_round_trip() {
        let unknown_tags = vec![UnknownTag { tag: 99, data: vec![1, 2, 3] }];
        let record =
            MetadataRecord::from(PartitionChangeRecord { leader: NodeId(3), unknown_tags, ..Default::default() });
        assert_eq!(MetadataRecord::decode(record.encode(2)), Ok((record, 2)));
    }

    #[test]
    fn a_metadata_record_of_an_unknown_kind_or_with_trailing_bytes_is_refused() {
        let decode = |bytes: &'static [u8]| MetadataRecord::decode(bytes.into());
        assert_eq!(decode(&[1, 120, 0, 0]), Err(DecodeError::UnknownType { what: "metadata record", id: 120 }));
        assert_eq!(decode(&[1, 20, 0, 0, 9]), Err(DecodeError::TrailingBytes(1)));
    }
}
