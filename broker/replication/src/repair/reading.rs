//! Getting some records from one source: in whose name they are asked for, and what each answer means.

use std::time::Duration;

use kraftd_wire::{ErrorCode, Instant, Offset};

use super::{Need, Refusal};

/// For a leader that throttles to send anything.
const THROTTLED_PATIENCE: Duration = Duration::from_secs(600);

/// In whose name a copy is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// Any replica answers, up to its log's end. Apache Kafka asks for the right to read the topic.
    Inspector,
    /// Only the leader answers, under its throttle. This needs no right to the topic, and earns no place in the ISR.
    Follower,
}

/// What follows an answer without records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    Again,
    /// Ask where the source's log starts, which only an answer without an error says.
    FindStart,
    Never(Refusal),
}

/// The asking for the records from one offset on.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    reader: Reader,
    offset: Offset,
    deadline: Instant,
}

impl Reading {
    pub fn new(need: Need, offset: Offset, now: Instant) -> Self {
        let reader = if need == Need::Refresh { Reader::Follower } else { Reader::Inspector };
        Self { reader, offset, deadline: now + THROTTLED_PATIENCE }
    }

    pub fn reader(&self) -> Reader {
        self.reader
    }

    /// `has_its_disk` is whether the metadata shows the source's directory as online.
    pub fn on_error(&mut self, error: ErrorCode, has_its_disk: bool) -> Retry {
        match error {
            ErrorCode::TOPIC_AUTHORIZATION_FAILED if self.reader == Reader::Inspector => {
                self.reader = Reader::Follower;
                Retry::Again
            }
            ErrorCode::OFFSET_OUT_OF_RANGE => Retry::FindStart,
            ErrorCode::CORRUPT_MESSAGE => Retry::Never(Refusal::Lacks),
            ErrorCode::KAFKA_STORAGE_ERROR if has_its_disk => Retry::Never(Refusal::Lacks),
            _ => Retry::Never(Refusal::Unreachable),
        }
    }

    /// The source has answered with neither records nor an error.
    pub fn on_nothing(&self, high_watermark: Offset, is_tiered: bool, now: Instant) -> Retry {
        match self.reader {
            _ if self.offset >= high_watermark => Retry::Never(Refusal::Parts),
            // Its store may only be slow.
            Reader::Inspector if is_tiered => Retry::Never(Refusal::Unreachable),
            Reader::Inspector => Retry::Never(Refusal::Lacks),
            Reader::Follower if now >= self.deadline => Retry::Never(Refusal::Unreachable),
            Reader::Follower => Retry::Again,
        }
    }

    /// After [`Retry::FindStart`], with where the source's log starts if it has said.
    pub fn on_start(&self, log_start: Option<Offset>) -> Refusal {
        log_start.filter(|&start| start > self.offset).map_or(Refusal::Lacks, Refusal::Deleted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::at;

    fn reading(need: Need) -> Reading {
        Reading::new(need, Offset(10), at(0))
    }

    #[test]
    fn without_the_right_to_read_it_asks_once_more_as_a_follower() {
        let mut reading = reading(Need::Batches);
        let retries = [(); 2].map(|()| reading.on_error(ErrorCode::TOPIC_AUTHORIZATION_FAILED, true));
        assert_eq!(retries, [Retry::Again, Retry::Never(Refusal::Unreachable)]);
        assert_eq!(reading.reader(), Reader::Follower);
    }

    #[test]
    fn a_source_whose_disk_is_offline_may_still_have_a_copy() {
        let retry = |has_its_disk| reading(Need::Batches).on_error(ErrorCode::KAFKA_STORAGE_ERROR, has_its_disk);
        assert_eq!([true, false].map(retry), [Refusal::Lacks, Refusal::Unreachable].map(Retry::Never));
    }

    #[test]
    fn only_a_throttled_reader_waits_for_committed_records() {
        let retry = |need, committed, seconds| reading(need).on_nothing(Offset(committed), false, at(seconds));
        assert_eq!(retry(Need::Refresh, 11, 599), Retry::Again);
        assert_eq!(retry(Need::Refresh, 11, 600), Retry::Never(Refusal::Unreachable));
        assert_eq!(retry(Need::Refresh, 10, 0), Retry::Never(Refusal::Parts));
        assert_eq!(retry(Need::Batches, 11, 0), Retry::Never(Refusal::Lacks));
    }

    #[test]
    fn records_count_as_deleted_only_below_a_start_that_the_source_has_named() {
        let refusals = [Some(11), Some(10), None].map(|start| reading(Need::Batches).on_start(start.map(Offset)));
        assert_eq!(refusals, [Refusal::Deleted(Offset(11)), Refusal::Lacks, Refusal::Lacks]);
    }
}
