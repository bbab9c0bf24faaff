//! Retention in tiered storage. It only moves a log's start, and a copy goes once no replica can need it.

use kraftd_wire::Offset;

use super::copies::{Copies, Listed, Stretch};
use super::lineage::Lineage;
use super::record::State;

/// What a topic keeps in all. `None` is no limit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Retention {
    /// Records from before this time may go.
    pub cutoff_ms: Option<i64>,
    pub bytes: Option<u64>,
    /// What the log has beyond its copies.
    pub uncopied_bytes: u64,
}

/// Where retention lets a log that begins at `start` begin. Each record counts once, and a failed copy not at all.
pub fn expired_to(copies: &Copies, start: Offset, lineage: Lineage<'_>, retention: Retention) -> Offset {
    let stretches = || copies.all_from(start, lineage);
    let tiered_bytes: u64 = retention.bytes.map_or(0, |_| stretches().map(|stretch| stretch.bytes()).sum());
    let mut left = tiered_bytes + retention.uncopied_bytes;
    let has_expired = |stretch: &Stretch| {
        left = left.saturating_sub(stretch.bytes());
        let segment = &stretch.segment;
        let time_ms = if segment.max_timestamp_ms < 0 { segment.event_time_ms } else { segment.max_timestamp_ms };
        retention.bytes.is_some_and(|kept| left >= kept) || retention.cutoff_ms.is_some_and(|cutoff| time_ms < cutoff)
    };
    stretches().take_while(has_expired).last().map_or(start, |stretch| stretch.offsets.end)
}

/// The copies to delete, for a log that begins at `start`.
///
/// One that is unfinished may be a newer leader's, which is about to rely on it. So it goes only once others have the
/// same records.
pub fn unwanted<'a>(copies: &'a Copies, start: Offset, lineage: Lineage<'a>) -> impl Iterator<Item = &'a Listed> {
    copies.all().filter(move |Listed { segment, state, .. }| match state {
        State::Deleting | State::Deleted => true,
        State::Copied => segment.last < start,
        State::Copying => {
            let from = segment.start.max(start);
            let is_past = |stretch: Stretch| stretch.is_whole() && stretch.offsets.end > segment.last;
            let is_own = || lineage.shares_to(segment, from) > segment.last;
            from > segment.last || (is_own() && copies.run_from(from, lineage).any(is_past))
        }
    })
}
