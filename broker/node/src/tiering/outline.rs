//! Tiered records as a share group wants them, which must know what batches it hands out.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_log::{Outline, OutlinedBatch};
use kraftd_wire::batch::batches;
use kraftd_wire::{FileRegion, Offset, ReadAt};

use super::reads::TieredRecords;

/// The batches that hold `offsets`, and at least one. `None` if there is none.
pub(crate) fn outline(TieredRecords { records, aborted }: TieredRecords, offsets: Range<Offset>) -> Option<Outline> {
    let mut outlined: Vec<OutlinedBatch> = Vec::new();
    let mut len = 0;
    for batch in batches(&records).flatten() {
        if outlined.last().is_some_and(|last| last.offsets.end >= offsets.end) {
            break;
        }
        outlined.push(OutlinedBatch::new(*batch, len, &aborted));
        len += batch.size();
    }
    let region = FileRegion { file: Arc::new(InMemory(records)), position: 0, len };
    (len > 0).then_some(Outline { region, batches: outlined })
}

struct InMemory(Bytes);

impl ReadAt for InMemory {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let mut rest = self.0.get(position as usize..).unwrap_or_default();
        io::Read::read_exact(&mut rest, buffer)
    }
}
