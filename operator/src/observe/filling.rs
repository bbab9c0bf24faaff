//! How fast the brokers' volumes fill. That is held in memory only, so a restarted operator measures again.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kraftd_wire::NodeId;

use super::{Room, Space};
use crate::names::Names;

/// Over less time than this, one burst would pass for a rate.
const SHORTEST: Duration = Duration::from_secs(15);
const RECENT: Duration = Duration::from_mins(1);
/// Long enough for retention to have deleted segments in it.
const LASTING: Duration = Duration::from_hours(1);
/// So many samples are kept of each span.
const SAMPLES: u32 = 12;

/// The net growth of what a volume holds, in bytes a second. 0 also while that is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rates {
    pub recent: u64,
    pub lasting: u64,
}

/// The used bytes over one span of time.
#[derive(Default)]
struct Samples(VecDeque<(Instant, u64)>);

impl Samples {
    /// Notes a sample if one is due, and gives the rate since the oldest.
    fn rate(&mut self, span: Duration, used_bytes: u64, now: Instant) -> u64 {
        self.0.retain(|(at, _)| now - *at <= span);
        if self.0.back().is_none_or(|(at, _)| now - *at >= span / SAMPLES) {
            self.0.push_back((now, used_bytes));
        }
        let oldest = self.0.front().filter(|(at, _)| now - *at >= SHORTEST);
        oldest.map_or(0, |(at, before)| used_bytes.saturating_sub(*before) / (now - *at).as_secs())
    }
}

#[derive(Default)]
struct History {
    recent: Samples,
    lasting: Samples,
}

impl History {
    fn note(&mut self, room: &Room, now: Instant) -> Rates {
        Rates {
            recent: self.recent.rate(RECENT, room.used_bytes(), now),
            lasting: self.lasting.rate(LASTING, room.used_bytes(), now),
        }
    }
}

/// One cluster's volumes, by broker and log directory.
#[derive(Default)]
pub struct Gauge(BTreeMap<(NodeId, String), History>);

impl Gauge {
    /// Takes note of the room, and fills in its rates.
    pub fn read(&mut self, spaces: &mut BTreeMap<NodeId, Vec<Space>>, now: Instant) {
        self.0.retain(|_, history| history.lasting.0.back().is_some_and(|(at, _)| now - *at <= LASTING));
        for (&broker, spaces) in spaces {
            for Space { path, room } in spaces {
                if let Some(room) = room {
                    room.filling = self.0.entry((broker, path.clone())).or_default().note(room, now);
                }
            }
        }
    }
}

/// By namespace and name.
type Clusters = BTreeMap<(String, String), Gauge>;

#[derive(Default)]
pub struct Gauges(Mutex<Clusters>);

impl Gauges {
    pub fn read(&self, names: &Names, spaces: &mut BTreeMap<NodeId, Vec<Space>>) {
        self.clusters().entry(names.key()).or_default().read(spaces, Instant::now());
    }

    /// The KafkaCluster has been deleted.
    pub fn forget(&self, names: &Names) {
        self.clusters().remove(&names.key());
    }

    fn clusters(&self) -> MutexGuard<'_, Clusters> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rates after looks that are five seconds apart.
    fn rates(seconds: u64, used: impl Fn(u64) -> u64) -> Rates {
        let start = Instant::now();
        let mut history = History::default();
        let look = |second| {
            let room = Room { total_bytes: 1 << 40, usable_bytes: (1 << 40) - used(second), ..Room::default() };
            history.note(&room, start + Duration::from_secs(second))
        };
        (0..=seconds).step_by(5).map(look).reduce(|_, last| last).unwrap()
    }

    #[test]
    fn a_rate_is_known_after_some_seconds_and_a_burst_shows_first_in_the_recent_one() {
        assert_eq!(rates(10, |second| second * 1000), Rates::default());
        assert_eq!(rates(20, |second| second * 1000), Rates { recent: 1000, lasting: 1000 });
        assert_eq!(rates(7200, |second| second.saturating_sub(7020) * 1000), Rates { recent: 1000, lasting: 50 });
    }

    #[test]
    fn a_volume_that_retention_keeps_level_has_next_to_no_lasting_rate() {
        let rates = rates(7290, |second| second % 200 * 1000);
        assert!(rates.recent == 1000 && rates.lasting < 60, "{rates:?}");
    }
}
