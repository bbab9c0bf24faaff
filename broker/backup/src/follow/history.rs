//! Keeps a state's account of restore points and of gaps.

use std::ops::Range;

use kraftd_wire::{Offset, TopicPartition};

use crate::format::{Cleanup, Gap, History, Span, Stamp};

const GAPS_KEPT: usize = 100;
const SPANS_KEPT: usize = 1000;

/// `apart_ms` is the most that two points of one span lie apart.
pub fn add_point(history: &mut History, stamp: Stamp, apart_ms: i64) {
    history.earliest.get_or_insert(stamp);
    history.latest = Some(stamp);
    match history.spans.last_mut() {
        Some(span) if stamp.time_ms - span.to_ms <= apart_ms => span.to_ms = stamp.time_ms,
        _ => history.spans.push(Span { from_ms: stamp.time_ms, to_ms: stamp.time_ms }),
    }
    if history.spans.len() > SPANS_KEPT {
        history.spans[0].to_ms = history.spans.remove(1).to_ms;
    }
}

pub fn expire_before(history: &mut History, earliest: Stamp) {
    history.earliest = Some(earliest);
    history.spans.retain(|span| span.to_ms >= earliest.time_ms);
    if let Some(first) = history.spans.first_mut() {
        first.from_ms = earliest.time_ms;
    }
}

/// What goes before the first restore point is no gap, since no point could have had it.
pub fn add_gap(history: &mut History, name: &TopicPartition, cleanup: &Cleanup, offsets: Range<Offset>, now_ms: i64) {
    if offsets.is_empty() || history.latest.is_none() {
        return;
    }
    let count = (offsets.end - offsets.start).unsigned_abs();
    let is_deliberate = !(cleanup.deletes && cleanup.is_limited);
    if is_deliberate {
        history.deleted_records = history.deleted_records.saturating_add(count);
    } else {
        tracing::warn!(partition = %name, ?offsets, "Records were removed before they were saved");
        history.missed_records = history.missed_records.saturating_add(count);
        history.last_missed_ms = Some(now_ms);
    }
    let topic = name.topic.to_string();
    let Range { start: from, end: to } = offsets;
    history.gaps.push(Gap { topic, partition: name.partition, from, to, time_ms: now_ms, is_deliberate });
    if history.gaps.len() > GAPS_KEPT {
        // Kafka Streams deletes all the time, and must not push the real losses out.
        let oldest = history.gaps.iter().position(|gap| gap.is_deliberate);
        history.gaps.remove(oldest.unwrap_or(0));
    }
}
