//! Grows a volume before it fills, up to `growTo`.

use std::time::Duration;

use kraftd_wire::NodeId;

use crate::model::layout::Layout;
use crate::observe::{Observed, Room};

/// A volume grows from when it is this full.
const DUE_PERCENT: u64 = 80;
/// Or earlier, if it would be full within this time: a cloud takes minutes, and some file systems need a restart.
const LEAD_TIME: Duration = Duration::from_mins(15);
/// But not while it is emptier than this, so that a short burst costs nothing.
const EARLIEST_PERCENT: u64 = 25;
/// A cloud may allow only a few changes of a disk in a day. One that would fill again in this time is doubled.
const BETWEEN_CHANGES: Duration = Duration::from_hours(6);

/// A broker's volume that is online.
pub struct Gauged {
    pub room: Room,
    requested_bytes: u64,
    limit: Option<u64>,
    is_stuck: bool,
}

impl Gauged {
    pub fn of(node: NodeId, volume: &str, layout: &Layout, observed: &Observed) -> Option<Self> {
        let directory = layout.names.mount(node, volume).directory();
        let claim = observed.volume(node, volume)?;
        Some(Self {
            room: observed.spaces(node).iter().find(|space| space.path == directory)?.room?,
            requested_bytes: claim.requested_bytes?,
            limit: layout.growth_limit(node),
            is_stuck: claim.growth_error.is_some() || layout.spec.paused,
        })
    }

    pub fn is_at_limit(&self) -> bool {
        self.limit.is_some_and(|limit| self.requested_bytes >= limit)
    }

    /// A claim on a file system that is far larger is a folder among others, and a larger claim would give it no room.
    pub fn can_grow(&self) -> bool {
        let is_own_disk = self.room.total_bytes / 2 <= self.requested_bytes;
        self.limit.is_some() && !self.is_at_limit() && !self.is_stuck && is_own_disk
    }

    fn next_size(&self) -> Option<u64> {
        let Self { room, requested_bytes, .. } = *self;
        let rate = room.filling.recent.max(room.filling.lasting);
        let fills_soon = room.lasts(rate).is_some_and(|left| left < LEAD_TIME);
        let is_due = room.percent_used() >= if fills_soon { EARLIEST_PERCENT } else { DUE_PERCENT };
        // A file system keeps some of its disk for itself, but after a growth it has at most two thirds.
        let has_followed = room.total_bytes >= requested_bytes / 4 * 3;
        let is_fast = rate.saturating_mul(BETWEEN_CHANGES.as_secs()) > requested_bytes / 2;
        let size = requested_bytes.saturating_add(if is_fast { requested_bytes } else { requested_bytes / 2 });
        let size = size.checked_next_multiple_of(if size >= 2 << 30 { 1 << 30 } else { 1 << 20 });
        size.min(self.limit).filter(|_| self.can_grow() && is_due && has_followed)
    }
}

/// The bytes to which a volume is to grow now.
pub fn next_size(node: NodeId, volume: &str, layout: &Layout, observed: &Observed) -> Option<u64> {
    Gauged::of(node, volume, layout, observed)?.next_size()
}
