//! The settings of a streams group, and the bounds that a broker sets on them.

use std::ops::RangeInclusive;

use crate::error::{ConfigError, excerpt, require};
use crate::layers::GroupConfig;
use crate::table::{Broker, Group, Key, broker, group};

/// The only task assignor that is not a Java plug-in.
pub const STICKY_ASSIGNOR: &str = "sticky";

/// What holds for one streams group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StreamsSettings {
    pub session_timeout_ms: i32,
    pub heartbeat_interval_ms: i32,
    pub assignment_interval_ms: i32,
    pub initial_delay_ms: i32,
    pub task_offset_interval_ms: i32,
    pub acceptable_recovery_lag: i64,
    pub standby_replicas: i32,
    /// The client tags that every member should have.
    pub rack_tags: Vec<String>,
}

/// A group's setting, with the broker's settings for its least and its greatest value.
struct Bounded(Key<i32, Group>, Option<Key<i32, Broker>>, Option<Key<i32, Broker>>);

const SESSION_TIMEOUT: Bounded = Bounded(
    group::STREAMS_SESSION_TIMEOUT_MS,
    Some(broker::GROUP_STREAMS_MIN_SESSION_TIMEOUT_MS),
    Some(broker::GROUP_STREAMS_MAX_SESSION_TIMEOUT_MS),
);
const HEARTBEAT_INTERVAL: Bounded = Bounded(
    group::STREAMS_HEARTBEAT_INTERVAL_MS,
    Some(broker::GROUP_STREAMS_MIN_HEARTBEAT_INTERVAL_MS),
    Some(broker::GROUP_STREAMS_MAX_HEARTBEAT_INTERVAL_MS),
);
const ASSIGNMENT_INTERVAL: Bounded = Bounded(
    group::STREAMS_ASSIGNMENT_INTERVAL_MS,
    Some(broker::GROUP_STREAMS_MIN_ASSIGNMENT_INTERVAL_MS),
    Some(broker::GROUP_STREAMS_MAX_ASSIGNMENT_INTERVAL_MS),
);
const TASK_OFFSET_INTERVAL: Bounded =
    Bounded(group::STREAMS_TASK_OFFSET_INTERVAL_MS, Some(broker::GROUP_STREAMS_MIN_TASK_OFFSET_INTERVAL_MS), None);
const STANDBY_REPLICAS: Bounded =
    Bounded(group::STREAMS_NUM_STANDBY_REPLICAS, None, Some(broker::GROUP_STREAMS_MAX_STANDBY_REPLICAS));

impl GroupConfig {
    /// The group's own values are brought within this broker's bounds, which may be newer than they are.
    pub fn streams(&self) -> StreamsSettings {
        let within_bounds = |setting| {
            let (value, bounds) = self.with_bounds(setting);
            value.max(*bounds.start()).min(*bounds.end())
        };
        StreamsSettings {
            session_timeout_ms: within_bounds(SESSION_TIMEOUT),
            heartbeat_interval_ms: within_bounds(HEARTBEAT_INTERVAL),
            assignment_interval_ms: within_bounds(ASSIGNMENT_INTERVAL),
            initial_delay_ms: self.get(group::STREAMS_INITIAL_REBALANCE_DELAY_MS),
            task_offset_interval_ms: within_bounds(TASK_OFFSET_INTERVAL),
            acceptable_recovery_lag: self.get(group::STREAMS_ACCEPTABLE_RECOVERY_LAG),
            standby_replicas: within_bounds(STANDBY_REPLICAS),
            rack_tags: self.get(group::STREAMS_RACK_AWARE_ASSIGNMENT_TAGS),
        }
    }

    /// Only a value of the group's own has bounds.
    fn with_bounds(&self, Bounded(key, least, most): Bounded) -> (i32, RangeInclusive<i32>) {
        let is_own = self.own.contains_key(key.name());
        let bound = |key: Option<Key<i32, Broker>>| key.filter(|_| is_own).map(|key| self.broker.get(key));
        (self.get(key), bound(least).unwrap_or(0)..=bound(most).unwrap_or(i32::MAX))
    }

    pub(crate) fn check_streams(&self) -> Result<(), ConfigError> {
        for setting in
            [SESSION_TIMEOUT, HEARTBEAT_INTERVAL, ASSIGNMENT_INTERVAL, TASK_OFFSET_INTERVAL, STANDBY_REPLICAS]
        {
            let name = setting.0.name();
            let [least, most] = [&setting.1, &setting.2].map(|key| key.as_ref().map_or("", Key::name));
            let (value, bounds) = self.with_bounds(setting);
            require!(value >= *bounds.start(), "{name} is {value}, which is below {least}, {}.", bounds.start());
            require!(value <= *bounds.end(), "{name} is {value}, which is above {most}, {}.", bounds.end());
        }
        let own = |name: &str| self.own.get(name).map(|value| value.trim());
        let StreamsSettings { session_timeout_ms: session, heartbeat_interval_ms: heartbeat, rack_tags, .. } =
            self.streams();
        let has_own_timing = own(SESSION_TIMEOUT.0.name()).or(own(HEARTBEAT_INTERVAL.0.name())).is_some();
        require!(
            !has_own_timing || heartbeat < session,
            "The heartbeat interval, {heartbeat}, must be below the session timeout, {session}."
        );
        let assignor = own(group::STREAMS_ASSIGNOR_NAME.name()).unwrap_or(STICKY_ASSIGNOR);
        require!(
            assignor == STICKY_ASSIGNOR,
            "streams.assignor.name is {:?}, but the only assignor is {STICKY_ASSIGNOR}.",
            excerpt(assignor)
        );
        let tags = own(group::STREAMS_RACK_AWARE_ASSIGNMENT_TAGS.name()).unwrap_or_default();
        require!(
            tags.is_empty() || tags.split(',').count() == rack_tags.len(),
            "streams.rack.aware.assignment.tags has a tag twice. Remove one."
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::BrokerConfig;

    #[test]
    fn a_value_outside_the_brokers_bounds_is_refused_and_one_that_is_stored_is_brought_within_them() {
        let broker = BrokerConfig::from_pairs([("group.streams.heartbeat.interval.ms", "100")]).unwrap();
        let own = [("streams.num.standby.replicas", "3")];
        let refusal = broker.validate_group(own).unwrap_err().message.unwrap();
        assert_eq!(refusal, "streams.num.standby.replicas is 3, which is above group.streams.max.standby.replicas, 2.");
        let settings = broker.group(own).streams();
        assert_eq!(settings.standby_replicas, 2);
        assert_eq!(settings.heartbeat_interval_ms, 100);
    }
}
