//! Where each chunk of a segment is in its object.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::transform;

/// Bounds the memory that a manifest can ask for. It allows chunks of 1 KiB in the largest segment.
pub const MOST_CHUNKS: u32 = 1 << 21;

/// As a manifest has it.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum ChunkIndex {
    Fixed {
        original_chunk_size: u32,
        original_file_size: u32,
        transformed_chunk_size: u32,
        final_transformed_chunk_size: u32,
    },
    Variable {
        original_chunk_size: u32,
        original_file_size: u32,
        transformed_chunks: String,
    },
}

impl ChunkIndex {
    /// For chunks that each grow by `overhead`.
    pub fn fixed(chunk_size: u32, file_size: u32, overhead: u32) -> Self {
        let last = file_size.checked_sub(1).map_or(0, |last_byte| last_byte % chunk_size + 1 + overhead);
        Self::Fixed {
            original_chunk_size: chunk_size,
            original_file_size: file_size,
            transformed_chunk_size: chunk_size + overhead,
            final_transformed_chunk_size: last,
        }
    }

    pub fn variable(chunk_size: u32, file_size: u32, stored_sizes: &[u32]) -> Result<Self, String> {
        let transformed_chunks = BASE64_STANDARD.encode(transform::compress(&pack(stored_sizes))?);
        Ok(Self::Variable { original_chunk_size: chunk_size, original_file_size: file_size, transformed_chunks })
    }
}

/// A [`ChunkIndex`] that was checked.
pub struct Chunks {
    chunk_size: u64,
    file_size: u64,
    stored: Stored,
}

enum Stored {
    Even {
        size: u64,
        last_size: u64,
    },
    /// Where each begins, and then where the last one ends.
    Uneven(Vec<u64>),
}

impl Chunks {
    pub fn new(index: &ChunkIndex, segment_size: u64) -> Result<Self, String> {
        let (ChunkIndex::Fixed { original_chunk_size, original_file_size, .. }
        | ChunkIndex::Variable { original_chunk_size, original_file_size, .. }) = *index;
        let file_size = u64::from(original_file_size);
        if file_size != segment_size {
            return Err(format!("it is for a segment of {file_size} bytes, and this one has {segment_size}"));
        }
        if original_chunk_size == 0 {
            return Err("its chunks have no size".to_owned());
        }
        let count = original_file_size.div_ceil(original_chunk_size);
        let most = transform::most_stored(original_chunk_size);
        let stored = match index {
            ChunkIndex::Fixed { transformed_chunk_size, final_transformed_chunk_size, .. } => {
                let size = u64::from(*transformed_chunk_size);
                let last_size = u64::from(*final_transformed_chunk_size);
                (size.max(last_size) <= most).then_some(Stored::Even { size, last_size })
            }
            ChunkIndex::Variable { transformed_chunks, .. } => {
                bounds(transformed_chunks, count, most).map(Stored::Uneven)
            }
        };
        let stored = stored.ok_or("the sizes of its chunks do not fit the segment")?;
        Ok(Self { chunk_size: original_chunk_size.into(), file_size, stored })
    }

    pub fn file_size(&self) -> u64 {
        self.file_size
    }

    /// The numbers of the chunks that hold some of these bytes of the segment.
    pub fn covering(&self, range: &Range<u64>) -> Range<u64> {
        range.start / self.chunk_size..range.end.div_ceil(self.chunk_size)
    }

    pub fn in_segment(&self, chunk: u64) -> Range<u64> {
        chunk * self.chunk_size..((chunk + 1) * self.chunk_size).min(self.file_size)
    }

    pub fn in_object(&self, chunk: u64) -> Range<u64> {
        match &self.stored {
            Stored::Even { size, last_size } => {
                let is_last = self.in_segment(chunk).end == self.file_size;
                chunk * size..chunk * size + if is_last { last_size } else { size }
            }
            Stored::Uneven(bounds) => bounds[chunk as usize]..bounds[chunk as usize + 1],
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match &self.stored {
            Stored::Even { .. } => 0,
            Stored::Uneven(bounds) => size_of_val(bounds.as_slice()),
        }
    }
}

fn bounds(text: &str, count: u32, most: u64) -> Option<Vec<u64>> {
    let frame = BASE64_STANDARD.decode(text).ok().filter(|_| count <= MOST_CHUNKS)?;
    let packed = transform::decompress(&frame, 16 + 4 * count as usize).ok()?;
    let mut bounds = vec![0];
    let mut end = 0;
    for size in unpack(&packed, count)? {
        end += Some(size).filter(|size| *size <= most)?;
        bounds.push(end);
    }
    Some(bounds)
}

/// The count; for all but the last size their least, a width, and each one's excess in that width; and the last size.
fn pack(sizes: &[u32]) -> Vec<u8> {
    let mut packed = (sizes.len() as u32).to_be_bytes().to_vec();
    let Some((last, others)) = sizes.split_last() else { return packed };
    if let (Some(least), Some(most)) = (others.iter().min(), others.iter().max()) {
        let width = (4 - (most - least).leading_zeros() as usize / 8).max(1);
        packed.extend(least.to_be_bytes());
        packed.push(width as u8);
        packed.extend(others.iter().flat_map(|size| (size - least).to_be_bytes().into_iter().skip(4 - width)));
    }
    packed.extend(last.to_be_bytes());
    packed
}

fn unpack(packed: &[u8], count: u32) -> Option<Vec<u64>> {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
    let rest = packed.strip_prefix(&count.to_be_bytes())?;
    if count == 0 {
        return Some(Vec::new());
    }
    let (others, last) = rest.split_last_chunk::<4>()?;
    let mut sizes = Vec::new();
    if count > 1 {
        let (least, others) = others.split_first_chunk::<4>()?;
        let (width, excesses) = others.split_first().filter(|(width, _)| (1..=4).contains(*width))?;
        sizes.extend(excesses.chunks_exact((*width).into()).map(|excess| number(least) + number(excess)));
    }
    sizes.push(number(last));
    (sizes.len() == count as usize).then_some(sizes)
}
