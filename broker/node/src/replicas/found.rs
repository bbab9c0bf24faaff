//! What one look at one partition has found for a fetch.

use std::sync::Arc;

use kraftd_log::{AbortedTransaction, ReadCheck, Unsound};
use kraftd_protocol::fetch_response::{self, PartitionData};
use kraftd_replication::session::{Seen, Told};
use kraftd_wire::{ErrorCode, LeaderEpoch, Offset, Records};

use crate::logdirs::LogDir;

/// A check that is still to be made, and where.
pub(crate) struct Unchecked {
    pub check: ReadCheck,
    pub dir: Arc<LogDir>,
}

/// Records that a reader wants, and that are only in tiered storage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct InStore {
    /// The replica's. In a later one, the log may hold other records there.
    pub epoch: LeaderEpoch,
    pub offset: Offset,
    pub reads_committed: bool,
    pub max_bytes: usize,
    /// Whether the first batch may exceed `max_bytes`.
    pub at_least_one: bool,
}

/// What a look found.
pub(crate) struct Found {
    pub data: PartitionData,
    /// The records were not written lately.
    pub cold: bool,
    /// The bytes count against the rate for throttled replicas.
    pub throttled: bool,
    /// The next fetch must look again, even if the partition does not change.
    pub unfinished: bool,
    /// The follower must hear where the log starts, even if its session has been told before.
    pub tells_start: bool,
    pub unchecked: Option<Box<Unchecked>>,
    /// The records have yet to come from tiered storage.
    pub in_store: Option<InStore>,
}

impl Found {
    pub fn error(index: i32, error_code: ErrorCode) -> Self {
        let data = PartitionData {
            partition_index: index,
            error_code,
            high_watermark: Offset::NONE,
            aborted_transactions: None,
            ..Default::default()
        };
        Self {
            data,
            cold: false,
            throttled: false,
            unfinished: true,
            tells_start: false,
            unchecked: None,
            in_store: None,
        }
    }

    /// An error from before any replica was asked.
    pub fn unreached(index: i32, error_code: ErrorCode) -> Self {
        let mut found = Self::error(index, error_code);
        found.data.aborted_transactions = Some(Vec::new());
        found
    }

    /// Puts in the records of a reader that has `reads_committed` or not.
    pub fn fill(&mut self, records: Records, aborted: &[AbortedTransaction], reads_committed: bool) {
        let told = |aborted: &AbortedTransaction| fetch_response::AbortedTransaction {
            producer_id: aborted.producer_id,
            first_offset: aborted.first_offset,
            ..Default::default()
        };
        self.data.records = Some(records);
        self.data.aborted_transactions = reads_committed.then(|| aborted.iter().map(told).collect());
    }

    pub fn bytes(&self) -> usize {
        self.data.records.as_ref().map_or(0, Records::len)
    }

    /// Whether the reader has something to do about it, records aside.
    pub fn needs_action(&self) -> bool {
        let data = &self.data;
        self.tells_start
            || data.error_code.is_error()
            || data.diverging_epoch.end_offset.known().is_some()
            || data.preferred_read_replica.known().is_some()
    }

    pub fn seen(&self) -> Seen {
        let offsets = Told {
            high_watermark: self.data.high_watermark,
            last_stable: self.data.last_stable_offset,
            log_start: self.data.log_start_offset,
        };
        Seen { offsets, has_records: self.bytes() > 0, is_unfinished: self.unfinished }
    }

    /// Takes out the records that a check has not passed.
    pub(super) fn withhold(&mut self, outcome: Result<(), Unsound>, dir: &LogDir) {
        let Err(Unsound { sound_bytes, error }) = outcome else { return };
        error.iter().for_each(|error| dir.report(error));
        match &mut self.data.records {
            Some(Records::File(region)) if sound_bytes > 0 => region.len = sound_bytes,
            _ if error.is_none() => self.data.records = Some(Records::default()),
            _ => *self = Self::error(self.data.partition_index, ErrorCode::KAFKA_STORAGE_ERROR),
        }
    }
}
