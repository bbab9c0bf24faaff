//! The rates that hold back replicas which are being moved (KIP-73).

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use kraftd_wire::{Instant, NodeId};

/// How much unused rate can be saved up.
const BURST: Duration = Duration::from_secs(1);

/// The rates that hold for this broker's replica of a partition, where its topic's settings name it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Throttled {
    pub leader_rate: Option<i64>,
    pub follower_rate: Option<i64>,
}

/// Whether `entries`, each `*` or `PARTITION:BROKER`, name this replica.
pub fn names_replica(entries: &[String], index: i32, broker: NodeId) -> bool {
    let parse = |entry: &str| {
        let (partition, broker) = entry.split_once(':')?;
        Some((partition.trim().parse().ok()?, NodeId(broker.trim().parse().ok()?)))
    };
    entries.iter().any(|entry| entry.trim() == "*" || parse(entry) == Some((index, broker)))
}

/// A rate of bytes. They are charged after they have been sent, and the debt delays the next ones.
#[derive(Debug, Default)]
pub struct Throttle {
    /// 0 for no limit.
    bytes_per_second: AtomicU64,
    /// In microseconds of the host's clock.
    paid_until: AtomicU64,
}

impl Throttle {
    /// Takes the setting, whose default is the largest number.
    pub fn set_rate(&self, bytes_per_second: i64) {
        let rate = if bytes_per_second == i64::MAX { 0 } else { bytes_per_second.max(1).unsigned_abs() };
        if self.bytes_per_second.swap(rate, Ordering::Relaxed) != rate {
            self.paid_until.store(0, Ordering::Relaxed);
        }
    }

    /// When more may be sent, if not now.
    pub fn blocked_until(&self, now: Instant) -> Option<Instant> {
        let limited = self.bytes_per_second.load(Ordering::Relaxed) > 0;
        let until = Instant::ZERO + Duration::from_micros(self.paid_until.load(Ordering::Relaxed));
        (limited && until > now).then_some(until)
    }

    pub fn charge(&self, bytes: usize, now: Instant) {
        let rate = self.bytes_per_second.load(Ordering::Relaxed);
        if let Some(micros) = (bytes as u64).saturating_mul(1_000_000).checked_div(rate) {
            let saved_since = (now - BURST - Instant::ZERO).as_micros().try_into().unwrap_or(u64::MAX);
            let pay = |paid_until: u64| Some(paid_until.max(saved_since).saturating_add(micros));
            _ = self.paid_until.fetch_update(Ordering::Relaxed, Ordering::Relaxed, pay);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debt_delays_by_its_time_at_the_rate_less_the_burst() {
        let throttle = Throttle::default();
        let now = Instant::ZERO + Duration::from_secs(100);
        throttle.set_rate(1000);
        throttle.charge(5000, now);
        assert_eq!(throttle.blocked_until(now), Some(now + Duration::from_secs(4)));
        throttle.set_rate(i64::MAX);
        assert_eq!(throttle.blocked_until(now), None);
    }

    #[test]
    fn a_new_rate_forgives_the_debt_and_the_same_rate_does_not() {
        let throttle = Throttle::default();
        let now = Instant::ZERO + Duration::from_secs(100);
        throttle.set_rate(1000);
        throttle.charge(5000, now);
        let is_blocked = [1000, 2000].map(|rate| {
            throttle.set_rate(rate);
            throttle.blocked_until(now).is_some()
        });
        assert_eq!(is_blocked, [true, false]);
    }

    #[test]
    fn a_replica_is_named_by_partition_and_broker_or_by_a_star() {
        let names = |entry: &str| names_replica(&[entry.to_owned()], 3, NodeId(7));
        assert_eq!(["*", "3:7", " 3 : 7", "7:3", "3", ""].map(names), [true, true, true, false, false, false]);
    }
}
