//! How far others may move a replica's epoch. There are only 2^31, and no election follows the last.
//!
//! A request can come from anybody who may talk to a controller, so it draws on an allowance that refills with time. A
//! replica that is far behind loses nothing by that: it learns the epoch from the answers to its own calls. But a
//! request can also name the address that those go to, so the last epochs are rationed in answers too.

use std::time::Duration;

use kraftd_wire::{Instant, LeaderEpoch};

/// Far more than any quorum needs at once.
const BURST: u32 = 10_000;
/// At this pace the epochs last for 68 years.
const PER_EPOCH: Duration = Duration::from_secs(1);
/// Those above this last for 8 years.
pub(crate) const LAST_UNRATIONED: LeaderEpoch = LeaderEpoch(i32::MAX - (1 << 28));

#[derive(Debug, Default)]
pub(crate) struct Allowance {
    /// When all that has been drawn will be back.
    full_at: Option<Instant>,
}

impl Allowance {
    /// Takes the epochs after `from` up to `to`, if so many are left.
    pub fn draw(&mut self, from: LeaderEpoch, to: LeaderEpoch, now: Instant) -> bool {
        let epochs = u32::try_from(to.0.saturating_sub(from.0)).unwrap_or(0);
        let full_at = self.full_at.unwrap_or(now).max(now) + PER_EPOCH * epochs;
        let suffices = full_at <= now + PER_EPOCH * BURST;
        if suffices {
            self.full_at = Some(full_at);
        }
        suffices
    }
}
