//! A compacted or rebuilt segment while it is being written, under names that end in `.cleaned`.

use std::sync::Arc;

use kraftd_wire::Offset;
use kraftd_wire::batch::Header;

use crate::cursor::SCAN_BYTES;
use crate::error::Result;
use crate::folder::{CLEANED, Folder};
use crate::segment::Segment;
use crate::settings::LogSettings;

/// Dropping it removes the files, unless they were retired.
pub(crate) struct Output {
    folder: Arc<Folder>,
    pub segment: Segment,
    buffer: Vec<u8>,
}

impl Output {
    pub fn create(folder: &Arc<Folder>, base: Offset, modified_ms: i64) -> Result<Self> {
        let segment = Segment::describe(folder, base, CLEANED, modified_ms, |_| None);
        let output = Self { folder: folder.clone(), segment, buffer: Vec::new() };
        // Even an empty transaction index is needed, to replace the old one.
        output.segment.files().into_iter().try_for_each(|file| file.open().map(drop))?;
        Ok(output)
    }

    pub fn push(&mut self, batch: &[u8], settings: &LogSettings) -> Result<()> {
        self.segment.note(Header::parse(batch)?, settings);
        self.buffer.extend_from_slice(batch);
        if self.buffer.len() >= SCAN_BYTES { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<()> {
        self.segment.data.append(&[&self.buffer], self.segment.size - self.buffer.len() as u64)?;
        self.buffer.clear();
        if self.segment.has_full_index_block() { self.segment.write_indexes(&self.folder) } else { Ok(()) }
    }

    /// Makes the contents durable.
    pub fn seal(&mut self) -> Result<()> {
        self.write()?;
        self.segment.index_peak();
        self.segment.write_indexes(&self.folder)?;
        self.segment.files().into_iter().try_for_each(|file| file.sync()?)?;
        self.buffer = Vec::new();
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        for file in self.segment.files().into_iter().filter(|file| file.exists()) {
            if let Err(error) = self.folder.remove(&file.path) {
                tracing::debug!("An unfinished compaction stays until the next start: {error}");
            }
        }
    }
}
