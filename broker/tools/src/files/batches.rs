//! Reads a segment or a snapshot a batch at a time.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use kraftd_wire::batch::{Batch, BatchError, HEADER_LEN, Header};

/// Twice what a request may hold by default. It keeps a damaged length from asking for the whole file at once.
const MAX_BATCH_BYTES: usize = 200 << 20;

/// The batches that a file had when it was opened.
pub struct BatchFile {
    file: BufReader<File>,
    pub size: u64,
    /// Of the next batch.
    pub position: u64,
    buffer: Vec<u8>,
}

impl BatchFile {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (size, file) = opened.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { file: BufReader::new(file), size, position: 0, buffer: Vec::new() })
    }

    /// The next batch, its checksum unchecked, and its position. `None` where no whole batch follows.
    pub fn next_batch(&mut self) -> Result<Option<(Batch<'_>, u64)>> {
        let position = self.position;
        let left = self.size - self.position;
        self.buffer.clear();
        (&mut self.file).take(left.min(HEADER_LEN as u64)).read_to_end(&mut self.buffer)?;
        let size = match Header::parse(&self.buffer) {
            Ok(header) if header.size() as u64 <= left => header.size(),
            // A segment that was allocated ahead ends in zeros.
            Ok(_) | Err(BatchError::Incomplete | BatchError::Length(0)) => return Ok(None),
            Err(error) => bail!("at position {position}, {error}"),
        };
        anyhow::ensure!(size <= MAX_BATCH_BYTES, "at position {position}, a batch claims {size} bytes");
        (&mut self.file).take((size - HEADER_LEN) as u64).read_to_end(&mut self.buffer)?;
        let Ok(batch) = Batch::parse(&self.buffer) else { return Ok(None) };
        self.position += size as u64;
        Ok(Some((batch, position)))
    }
}

/// The offset that a segment's files are named after.
pub fn base_offset(path: &Path) -> Result<i64> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let offset = name.split('.').next().and_then(|digits| digits.parse().ok());
    offset.with_context(|| format!("{} is not named after its first offset", path.display()))
}
