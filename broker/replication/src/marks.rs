//! The offsets of a log that somebody may be waiting for, and whom their movement concerns.

use kraftd_wire::Offset;

/// Where a log stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Marks {
    pub start: Offset,
    pub last_stable: Offset,
    pub high_watermark: Offset,
    pub flushed: Offset,
    pub end: Offset,
}

/// What happened to a partition, for the fetches that watch it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Change {
    pub appended: bool,
    /// The high watermark or the last stable offset moved.
    pub committed: bool,
    /// Its role, its ISR or its start changed, which concerns every reader.
    pub urgent: bool,
}

impl Change {
    pub const URGENT: Self = Self { appended: false, committed: false, urgent: true };
    /// Worth a look at the next fetch, but wakes no one.
    pub const QUIET: Self = Self { appended: false, committed: false, urgent: false };
}

impl Marks {
    pub fn change_since(self, before: Self) -> Option<Change> {
        (self != before).then(|| Change {
            appended: self.end != before.end,
            committed: self.high_watermark != before.high_watermark || self.last_stable != before.last_stable,
            urgent: self.start != before.start,
        })
    }

    /// Whether an acknowledgement may have become due. A mere append makes none so.
    pub fn may_settle_since(self, before: Self) -> bool {
        self.end < before.end
            || self.start != before.start
            || self.high_watermark != before.high_watermark
            || self.flushed != before.flushed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mark_concerns_its_own_waiters() {
        let before = Marks { end: Offset(5), ..Marks::default() };
        let moved = |after: Marks| (after.change_since(before), after.may_settle_since(before));
        let appended = Some(Change { appended: true, ..Change::QUIET });
        let committed = Some(Change { committed: true, ..Change::QUIET });
        assert_eq!(moved(before), (None, false));
        assert_eq!(moved(Marks { end: Offset(6), ..before }), (appended, false));
        assert_eq!(moved(Marks { end: Offset(4), ..before }), (appended, true));
        assert_eq!(moved(Marks { high_watermark: Offset(1), ..before }), (committed, true));
        assert_eq!(moved(Marks { last_stable: Offset(1), ..before }), (committed, false));
        assert_eq!(moved(Marks { flushed: Offset(1), ..before }), (Some(Change::QUIET), true));
        assert_eq!(moved(Marks { start: Offset(1), ..before }), (Some(Change::URGENT), true));
    }
}
