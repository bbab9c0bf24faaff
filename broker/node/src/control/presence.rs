//! What a controller concludes from a broker's port and its [lines](super::lines).
//!
//! A port that refuses proves nothing alone: it may be a load balancer's. A process that dies also loses all its lines,
//! and one that lives makes them again.

use std::time::Duration;

use kraftd_wire::Instant;

/// How long a broker has to make a line again. Clients wait this much longer after a real death.
const GRACE: Duration = Duration::from_millis(30);

/// What came of the last attempt to connect to a broker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Port {
    /// A port that was never reached may lie behind a firewall.
    Unreached,
    Open,
    Refusing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    /// It has not shown both a port and a line. Apache Kafka's brokers keep no line, and so get no further.
    Unproven,
    Present,
    /// Its port refuses, and it has no line.
    Missing {
        until: Instant,
    },
    /// The same, for longer than the grace.
    Gone,
    /// The same, but that says too little, and only the end of its session will tell.
    Doubtful,
}

impl Presence {
    pub fn next(self, port: Port, has_line: bool, now: Instant) -> Self {
        match (self, port, has_line) {
            (_, Port::Unreached, _) => self,
            (_, _, true) | (Self::Present | Self::Missing { .. } | Self::Gone, Port::Open, _) => Self::Present,
            (Self::Unproven | Self::Doubtful, Port::Open, _) => Self::Unproven,
            (Self::Unproven | Self::Doubtful, Port::Refusing, _) => Self::Doubtful,
            (Self::Present, Port::Refusing, _) => Self::Missing { until: now + GRACE },
            (Self::Missing { until }, Port::Refusing, _) if now < until => self,
            (Self::Missing { .. } | Self::Gone, Port::Refusing, _) => Self::Gone,
        }
    }

    pub fn is_absent(self) -> bool {
        matches!(self, Self::Missing { .. } | Self::Gone | Self::Doubtful)
    }

    /// What is left of it if `absent` of `brokers` are absent at once. When most are, the likelier cause is something
    /// that stands between them and this controller, and fencing them would leave nobody to take over.
    pub fn among(self, absent: usize, brokers: usize) -> Self {
        let is_general = absent > 1 && absent > brokers / 2;
        if is_general && matches!(self, Self::Missing { .. }) { Self::Doubtful } else { self }
    }

    pub fn deadline(self) -> Instant {
        if let Self::Missing { until } = self { until } else { Instant::NEVER }
    }
}

#[cfg(test)]
mod tests {
    use super::Port::*;
    use super::*;

    /// Each sight is a port, whether there is a line, and the time in milliseconds.
    fn after(sights: &[(Port, bool, u64)]) -> Presence {
        let at = |ms| Instant::ZERO + Duration::from_millis(ms);
        sights.iter().fold(Presence::Unproven, |presence, &(port, line, ms)| presence.next(port, line, at(ms)))
    }

    #[test]
    fn a_broker_is_gone_once_its_port_has_refused_for_the_grace_without_a_line() {
        assert_ne!(after(&[(Open, true, 0), (Refusing, false, 1), (Refusing, false, 30)]), Presence::Gone);
        assert_eq!(after(&[(Open, true, 0), (Refusing, false, 1), (Refusing, false, 31)]), Presence::Gone);
    }

    #[test]
    fn a_line_or_an_open_port_is_enough_to_be_present() {
        for (port, line) in [(Refusing, true), (Open, false)] {
            assert_eq!(after(&[(Open, true, 0), (Refusing, false, 1), (port, line, 9000)]), Presence::Present);
        }
    }

    #[test]
    fn a_broker_that_never_had_a_line_is_never_gone() {
        assert_eq!(after(&[(Open, false, 0), (Refusing, false, 1), (Refusing, false, 9000)]), Presence::Doubtful);
    }

    #[test]
    fn brokers_that_go_missing_together_are_not_gone_if_they_are_most() {
        let missing = after(&[(Open, true, 0), (Refusing, false, 1)]);
        let doubted = |(absent, brokers)| missing.among(absent, brokers) == Presence::Doubtful;
        assert_eq!([(1, 1), (1, 3), (2, 4), (2, 3), (2, 2)].map(doubted), [false, false, false, true, true]);
    }
}
