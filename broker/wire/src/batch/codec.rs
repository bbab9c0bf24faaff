//! The four compression codecs, framed as Kafka's clients frame them.

use std::fmt;
use std::io::{self, Read, Write};

use zstd::zstd_safe::{DCtx, ResetDirective};

use super::{BatchError, lz4};

/// The framing of snappy-java: a magic, a version and the oldest compatible version, then blocks behind their lengths.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_LEN: usize = 8;
const XERIAL_BLOCK: usize = 32 << 10;

/// A buffer that one unusual batch grew beyond this is given back.
const RETAINED_BYTES: usize = 8 << 20;
const MIN_GROWTH: usize = 16 << 10;

/// How a batch's records are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    /// Every codec, in the order of their ids.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub fn from_id(id: u8) -> Result<Self, BatchError> {
        Self::ALL.get(usize::from(id)).copied().ok_or(BatchError::UnknownCodec(id))
    }

    /// Appends the compressed form of `input` to `out`. Only gzip and zstd have levels.
    pub(super) fn compress(self, input: &[u8], level: Option<i32>, out: &mut Vec<u8>) {
        let written = match self {
            Self::None => out.write_all(input),
            Self::Gzip => {
                let level = level.and_then(|level| u32::try_from(level).ok()).map_or(6, |level| level.min(9));
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::new(level));
                encoder.write_all(input).and_then(|()| encoder.try_finish())
            }
            Self::Snappy => compress_xerial(input, out),
            Self::Lz4 => lz4::compress(input, out),
            Self::Zstd => zstd::bulk::compress(input, level.unwrap_or(3)).and_then(|frame| out.write_all(&frame)),
        };
        written.expect("compressing into memory cannot fail");
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["none", "gzip", "snappy", "lz4", "zstd"][*self as usize])
    }
}

/// A bounded buffer for decompressed records, to be reused from batch to batch.
pub struct Scratch {
    output: Output,
    zstd: Option<DCtx<'static>>,
    unpacked: usize,
}

impl Default for Scratch {
    fn default() -> Self {
        Self::with_limit(Self::LIMIT)
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").field("limit", &self.output.limit).finish_non_exhaustive()
    }
}

impl Scratch {
    /// The most that a batch may decompress to.
    pub const LIMIT: usize = 128 << 20;

    /// Refuses batches that decompress to more than `limit` bytes. It allocates nothing until it is used.
    pub fn with_limit(limit: usize) -> Self {
        Self { output: Output { bytes: Vec::new(), filled: 0, limit: limit.min(1 << 30) }, zstd: None, unpacked: 0 }
    }

    /// Takes a new limit, and counts [`Scratch::unpacked`] from zero.
    pub fn start_over(&mut self, limit: usize) {
        (self.output.limit, self.unpacked) = (limit.min(Self::LIMIT), 0);
    }

    /// The bytes decompressed so far. A batch that was too large counts as one more than the limit.
    pub fn unpacked(&self) -> usize {
        self.unpacked
    }

    /// Gives back the memory that an unusually large batch took.
    pub(super) fn trim(&mut self) {
        if self.output.bytes.len() > RETAINED_BYTES {
            self.output.bytes = Vec::new();
        }
        self.zstd.take_if(|context| context.sizeof() > 2 * RETAINED_BYTES);
    }

    pub(super) fn decompress<'a>(&'a mut self, codec: Compression, input: &'a [u8]) -> Result<&'a [u8], BatchError> {
        self.output.filled = 0;
        let result = match codec {
            Compression::None => return Ok(input),
            Compression::Gzip => self.output.drain(flate2::bufread::MultiGzDecoder::new(input)),
            Compression::Snappy => decompress_snappy(input, &mut self.output),
            Compression::Lz4 => lz4::decompress(input, &mut self.output),
            Compression::Zstd => {
                let context = self.zstd.get_or_insert_with(DCtx::create);
                context.reset(ResetDirective::SessionOnly).expect("a session can always be reset");
                self.output.drain(zstd::stream::read::Decoder::with_context(input, context))
            }
        };
        let is_oversized = result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::OutOfMemory);
        let unpacked = match result {
            Ok(()) => self.output.filled,
            Err(_) if is_oversized => self.output.limit + 1,
            // A decoder does not say how much of the room it had filled when it failed.
            Err(_) => self.output.bytes.len(),
        };
        self.unpacked = self.unpacked.saturating_add(unpacked);
        match result {
            Ok(()) => Ok(self.output.filled()),
            Err(_) if is_oversized => Err(BatchError::Oversized(self.output.limit)),
            Err(error) => Err(BatchError::Undecodable { codec, cause: error.to_string() }),
        }
    }
}

/// Decompressed bytes. The vector keeps its length between batches, so that it is zeroed only once.
pub(super) struct Output {
    bytes: Vec<u8>,
    filled: usize,
    limit: usize,
}

impl Output {
    pub fn filled(&self) -> &[u8] {
        &self.bytes[..self.filled]
    }

    /// At least `len` bytes to write into. Callers bound `len`; the limit applies to what they then keep.
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        let needed = self.filled + len;
        if self.bytes.len() < needed {
            self.bytes.resize(needed.max((2 * self.bytes.len()).min(self.limit)), 0);
        }
        &mut self.bytes[self.filled..]
    }

    pub fn keep(&mut self, len: usize) -> io::Result<()> {
        self.check_fits(len)?;
        self.filled += len;
        Ok(())
    }

    fn check_fits(&self, len: usize) -> io::Result<()> {
        if len > self.limit - self.filled { Err(io::ErrorKind::OutOfMemory.into()) } else { Ok(()) }
    }

    fn drain(&mut self, mut decoder: impl Read) -> io::Result<()> {
        loop {
            match decoder.read(self.room(MIN_GROWTH))? {
                0 => return Ok(()),
                len => self.keep(len)?,
            }
        }
    }
}

/// The Java client sends xerial's framing, and librdkafka one raw block.
fn decompress_snappy(input: &[u8], output: &mut Output) -> io::Result<()> {
    let is_framed = |bytes: &[u8]| bytes.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_LEN]);
    if !is_framed(input) {
        return decompress_snappy_block(input, output);
    }
    let mut rest = input;
    while !rest.is_empty() {
        // Streams may be concatenated, each with its header.
        if is_framed(rest) {
            take(&mut rest, XERIAL_HEADER.len())?;
        } else {
            let len = u32::from_be_bytes(take_array(&mut rest)?);
            decompress_snappy_block(take(&mut rest, len as usize)?, output)?;
        }
    }
    Ok(())
}

fn decompress_snappy_block(block: &[u8], output: &mut Output) -> io::Result<()> {
    /// No snappy element yields more than 64 bytes from 3.
    const MAX_RATIO: usize = 22;
    let len = snap::raw::decompress_len(block)?;
    if len / MAX_RATIO > block.len() {
        return Err(io::Error::other("a block claims more bytes than it can hold"));
    }
    output.check_fits(len)?;
    let len = snap::raw::Decoder::new().decompress(block, output.room(len))?;
    output.keep(len)
}

fn compress_xerial(input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.extend_from_slice(XERIAL_HEADER);
    let mut encoder = snap::raw::Encoder::new();
    for chunk in input.chunks(XERIAL_BLOCK) {
        let block = encoder.compress_vec(chunk)?;
        out.extend_from_slice(&(block.len() as u32).to_be_bytes());
        out.extend_from_slice(&block);
    }
    Ok(())
}

pub(super) fn take<'a>(bytes: &mut &'a [u8], len: usize) -> io::Result<&'a [u8]> {
    bytes.split_off(..len).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

pub(super) fn take_array<const N: usize>(bytes: &mut &[u8]) -> io::Result<[u8; N]> {
    let mut array = [0; N];
    bytes.read_exact(&mut array)?;
    Ok(array)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_unpacked_before_a_failure_is_counted() {
        let (mut scratch, mut packed, size) = (Scratch::default(), Vec::new(), 1 << 20);
        Compression::Gzip.compress(&vec![0; size], None, &mut packed);
        scratch.decompress(Compression::Gzip, &packed).unwrap();
        let checksum = packed.len() - 8;
        packed[checksum] ^= 1;
        scratch.start_over(Scratch::LIMIT);
        assert!(scratch.decompress(Compression::Gzip, &packed).is_err());
        assert!(scratch.unpacked() >= size);
    }
}
