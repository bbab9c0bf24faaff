//! Checking the records of a fetch's answer before they leave, and withholding those that have changed on the disk.

use std::sync::Arc;

use kraftd_log::{ReadCheck, Unsound};
use kraftd_wire::{ErrorCode, Records};

use super::read::Found;
use crate::logdirs::LogDir;

/// A check that is still to be made, and where.
pub(crate) struct Unchecked {
    pub check: ReadCheck,
    pub dir: Arc<LogDir>,
}

/// Makes the checks that may wait for a disk with one job for each directory.
pub(crate) async fn check_all<K>(all: &mut [(K, Found)]) {
    let mut slow = Vec::<(Arc<LogDir>, Vec<(usize, ReadCheck)>)>::new();
    for (at, (_, found)) in all.iter_mut().enumerate() {
        let Some(Unchecked { check, dir }) = found.unchecked.take().map(|unchecked| *unchecked) else { continue };
        if !check.may_block() {
            found.withhold(check.run(), &dir);
        } else if let Some((_, checks)) = slow.iter_mut().find(|(known, _)| known.id == dir.id) {
            checks.push((at, check));
        } else {
            slow.push((dir, vec![(at, check)]));
        }
    }
    for (dir, checks) in slow {
        let run = move || Vec::from_iter(checks.into_iter().map(|(at, check)| (at, check.run())));
        for (at, outcome) in dir.run(run).await {
            all[at].1.withhold(outcome, &dir);
        }
    }
}

impl Found {
    /// For a caller that may wait for the disk.
    pub fn checked(mut self) -> Self {
        if let Some(unchecked) = self.unchecked.take() {
            self.withhold(unchecked.check.run(), &unchecked.dir);
        }
        self
    }

    fn withhold(&mut self, outcome: Result<(), Unsound>, dir: &LogDir) {
        let Err(Unsound { sound_bytes, error }) = outcome else { return };
        error.iter().for_each(|error| dir.report(error));
        match &mut self.data.records {
            Some(Records::File(region)) if sound_bytes > 0 => region.len = sound_bytes,
            _ if error.is_none() => self.data.records = Some(Records::default()),
            _ => *self = Self::error(self.data.partition_index, ErrorCode::KAFKA_STORAGE_ERROR),
        }
    }
}
