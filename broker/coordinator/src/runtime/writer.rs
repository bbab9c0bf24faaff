//! What is on its way into the log, one batch at a time.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use kraftd_wire::{ErrorCode, Instant, Now, Offset};

use super::batches::pack;
use super::record::Record;
use super::request::{ProducerWrite, Reply};

/// Between two tries of an append that a full disk has refused.
const ROOM_PAUSE: Duration = Duration::from_millis(250);

/// A batch for the leader's log. The minimum ISR must not refuse it: a shard is told of that beforehand, so that
/// nothing needs undoing.
#[derive(Debug)]
pub struct Append<Check> {
    pub batch: Bytes,
    /// `None` for the shard's own records.
    pub check: Option<Check>,
}

/// Why the log did not take an [`Append`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AppendError {
    /// The same batch can be taken later.
    DiskFull,
    Refused(ErrorCode),
}

impl AppendError {
    fn code(self) -> ErrorCode {
        match self {
            Self::DiskFull => ErrorCode::KAFKA_STORAGE_ERROR,
            Self::Refused(code) => code,
        }
    }
}

/// What the end of an append means for the driver.
pub(super) enum Progress {
    /// The round has more batches, or the same one again.
    Unfinished,
    RecordsAppended {
        end: Offset,
    },
    /// The shard has changed and its log has not, so it must be dropped.
    RecordsRefused(ErrorCode),
    ProducerAppended {
        end: Offset,
        batch: Bytes,
        reply: Box<dyn Reply>,
    },
    ProducerRefused {
        code: ErrorCode,
        reply: Box<dyn Reply>,
    },
}

enum State {
    /// No append is out.
    Ready,
    /// The first of the batches is out.
    AppendingRecords,
    AppendingForProducer {
        batch: Bytes,
        reply: Box<dyn Reply>,
    },
    /// The shard has changed already, so the batch waits as it would for a slow disk. Loading the shard again would
    /// make no room, and would fail its reads.
    WaitingForRoom {
        retry_at: Instant,
    },
}

pub(super) struct Writer<Check> {
    state: State,
    max_batch_bytes: usize,
    /// The records of each operation since the last append.
    unpacked: Vec<Vec<Record>>,
    /// What the log lacks of the open round.
    batches: VecDeque<Bytes>,
    /// It follows the shard's own records, as a round of its own.
    for_producer: Option<(ProducerWrite<Check>, Box<dyn Reply>)>,
}

impl<Check> Writer<Check> {
    pub fn new(max_batch_bytes: usize) -> Self {
        Self {
            state: State::Ready,
            max_batch_bytes,
            unpacked: Vec::new(),
            batches: VecDeque::new(),
            for_producer: None,
        }
    }

    /// Whether the shard may change. Otherwise its changes could come in another order than their records.
    pub fn takes_records(&self) -> bool {
        matches!(self.state, State::Ready) && self.batches.is_empty() && self.for_producer.is_none()
    }

    /// When to try again, if the disk is full.
    pub fn retry_at(&self) -> Option<Instant> {
        match self.state {
            State::WaitingForRoom { retry_at } => Some(retry_at),
            _ => None,
        }
    }

    pub fn push_records(&mut self, records: Vec<Record>) {
        self.unpacked.push(records);
    }

    pub fn push_for_producer(&mut self, write: ProducerWrite<Check>, reply: Box<dyn Reply>) {
        self.for_producer = Some((write, reply));
    }

    pub fn poll(&mut self, now: Now) -> Option<Append<Check>> {
        match self.state {
            State::Ready => {}
            State::WaitingForRoom { retry_at } if retry_at <= now.instant => {}
            _ => return None,
        }
        self.batches.extend(pack(&self.unpacked, self.max_batch_bytes, now.unix_ms));
        self.unpacked.clear();
        if let Some(batch) = self.batches.front() {
            self.state = State::AppendingRecords;
            return Some(Append { batch: batch.clone(), check: None });
        }
        let (ProducerWrite { batch, check }, reply) = self.for_producer.take()?;
        self.state = State::AppendingForProducer { batch: batch.clone(), reply };
        Some(Append { batch, check: Some(check) })
    }

    pub fn handle_append(&mut self, result: Result<Offset, AppendError>, now: Instant) -> Progress {
        match (std::mem::replace(&mut self.state, State::Ready), result) {
            (State::AppendingRecords, Ok(end)) => {
                self.batches.pop_front();
                if self.batches.is_empty() { Progress::RecordsAppended { end } } else { Progress::Unfinished }
            }
            (State::AppendingRecords, Err(AppendError::DiskFull)) => {
                self.state = State::WaitingForRoom { retry_at: now + ROOM_PAUSE };
                Progress::Unfinished
            }
            (State::AppendingRecords, Err(AppendError::Refused(code))) => Progress::RecordsRefused(code),
            (State::AppendingForProducer { batch, reply }, Ok(end)) => Progress::ProducerAppended { end, batch, reply },
            (State::AppendingForProducer { reply, .. }, Err(error)) => {
                Progress::ProducerRefused { code: error.code(), reply }
            }
            (State::Ready | State::WaitingForRoom { .. }, _) => unreachable!("the driver has asked for no append"),
        }
    }
}
