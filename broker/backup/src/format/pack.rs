//! A pack: batches of any number of partitions in one object, after an index of them.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};
use kraftd_wire::batch::crc32c;
use kraftd_wire::{Offset, Uuid};

use super::{PackId, PartitionId, envelope};
use crate::Error;

const KIND: envelope::Kind = *b"KBPK";
const ID_BYTES: usize = 12;
const ENTRY_BYTES: usize = 52;

/// Whole batches of one partition. The chunks of one tag join: each begins where the one before it ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chunk {
    pub partition: PartitionId,
    pub tag: u64,
    /// With those that compaction has left empty.
    pub offsets: Range<Offset>,
}

/// A chunk in a pack's index.
#[derive(Debug, Clone)]
pub struct Entry {
    pub chunk: Chunk,
    /// In the object.
    pub bytes: Range<u64>,
    checksum: u32,
}

impl Entry {
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// The chunk's batches, from a part of the object that begins at `position`.
    pub fn batches(&self, id: PackId, part: &Bytes, position: u64) -> Result<Bytes, Error> {
        let within = (self.bytes.start - position) as usize..(self.bytes.end - position) as usize;
        let batches = part.get(within).ok_or_else(|| Error::damaged(&id.key(), "it is cut short"))?;
        if crc32c(batches) != self.checksum {
            let reason = format!("the bytes from {} on do not match their checksum", self.bytes.start);
            return Err(Error::damaged(&id.key(), reason));
        }
        Ok(part.slice_ref(batches))
    }
}

/// A topic's chunks end up side by side, so that one request reads them.
pub fn encode(id: PackId, mut chunks: Vec<(Chunk, Bytes)>) -> Bytes {
    chunks.sort_by_key(|(chunk, _)| chunk.partition);
    let mut index = Vec::with_capacity(ID_BYTES + chunks.len() * ENTRY_BYTES);
    index.put_u32(id.run);
    index.put_u64(id.number);
    for (chunk, batches) in &chunks {
        index.put_u128(chunk.partition.topic.0);
        index.put_i32(chunk.partition.index);
        index.put_u64(chunk.tag);
        index.put_i64(chunk.offsets.start.0);
        index.put_i64(chunk.offsets.end.0);
        index.put_u32(u32::try_from(batches.len()).expect("a chunk comes from one response"));
        index.put_u32(crc32c(batches));
    }
    let batch_bytes: usize = chunks.iter().map(|(_, batches)| batches.len()).sum();
    let mut object = Vec::with_capacity(envelope::HEAD_BYTES + index.len() + batch_bytes);
    envelope::seal(KIND, &index, &mut object);
    chunks.iter().for_each(|(_, batches)| object.put_slice(batches));
    object.into()
}

/// Where the index ends, from the first bytes of a pack.
pub fn index_end(id: PackId, first_bytes: &[u8]) -> Result<usize, Error> {
    envelope::body_end(KIND, &id.key(), first_bytes)
}

pub fn decode_index(id: PackId, first_bytes: &[u8]) -> Result<Vec<Entry>, Error> {
    let mut index = envelope::open(KIND, &id.key(), first_bytes)?;
    let mut position = (envelope::HEAD_BYTES + index.len()) as u64;
    if index.len() % ENTRY_BYTES != ID_BYTES || (PackId { run: index.get_u32(), number: index.get_u64() }) != id {
        return Err(Error::damaged(&id.key(), "it belongs under another name"));
    }
    let entry = |mut fields: &[u8]| {
        let partition = PartitionId { topic: Uuid(fields.get_u128()), index: fields.get_i32() };
        let tag = fields.get_u64();
        let offsets = Offset(fields.get_i64())..Offset(fields.get_i64());
        let bytes = position..position + u64::from(fields.get_u32());
        position = bytes.end;
        Entry { chunk: Chunk { partition, tag, offsets }, bytes, checksum: fields.get_u32() }
    };
    Ok(index.chunks_exact(ENTRY_BYTES).map(entry).collect())
}
