//! The rules that tie a share group's own settings to the broker's bounds, and to each other.

use crate::error::{ConfigError, require};
use crate::layers::BrokerConfig;
use crate::table::{broker, group};

impl BrokerConfig {
    pub(crate) fn check_share_group(&self, own: &[(&str, &str)]) -> Result<(), ConfigError> {
        let config = self.group(own.iter().copied());
        let is_own = |name: &str| own.iter().any(|(given, _)| *given == name);
        let bounds = [
            (
                group::SHARE_HEARTBEAT_INTERVAL_MS,
                broker::GROUP_SHARE_MIN_HEARTBEAT_INTERVAL_MS,
                broker::GROUP_SHARE_MAX_HEARTBEAT_INTERVAL_MS,
            ),
            (
                group::SHARE_SESSION_TIMEOUT_MS,
                broker::GROUP_SHARE_MIN_SESSION_TIMEOUT_MS,
                broker::GROUP_SHARE_MAX_SESSION_TIMEOUT_MS,
            ),
            (
                group::SHARE_ASSIGNMENT_INTERVAL_MS,
                broker::GROUP_SHARE_MIN_ASSIGNMENT_INTERVAL_MS,
                broker::GROUP_SHARE_MAX_ASSIGNMENT_INTERVAL_MS,
            ),
            (
                group::SHARE_RECORD_LOCK_DURATION_MS,
                broker::GROUP_SHARE_MIN_RECORD_LOCK_DURATION_MS,
                broker::GROUP_SHARE_MAX_RECORD_LOCK_DURATION_MS,
            ),
            (
                group::SHARE_DELIVERY_COUNT_LIMIT,
                broker::GROUP_SHARE_MIN_DELIVERY_COUNT_LIMIT,
                broker::GROUP_SHARE_MAX_DELIVERY_COUNT_LIMIT,
            ),
            (
                group::SHARE_PARTITION_MAX_RECORD_LOCKS,
                broker::GROUP_SHARE_MIN_PARTITION_MAX_RECORD_LOCKS,
                broker::GROUP_SHARE_MAX_PARTITION_MAX_RECORD_LOCKS,
            ),
        ];
        for (key, least, most) in bounds.into_iter().filter(|(key, ..)| is_own(key.name())) {
            let [name, least_name, most_name] = [key.name(), least.name(), most.name()];
            let [value, least, most] = [config.get(key), self.get(least), self.get(most)];
            require!(
                (least..=most).contains(&value),
                "{name} is {value}, but must be from {least_name}, {least}, to {most_name}, {most}."
            );
        }
        let times = [group::SHARE_HEARTBEAT_INTERVAL_MS, group::SHARE_SESSION_TIMEOUT_MS];
        let sets_times = times.iter().any(|key| is_own(key.name()));
        let [heartbeat, session] = times.map(|key| config.get(key));
        require!(
            !sets_times || heartbeat < session,
            "share.heartbeat.interval.ms, {heartbeat}, must be below share.session.timeout.ms, {session}."
        );
        require!(
            !config.get(group::ERRORS_DEADLETTERQUEUE_TOPIC_NAME).starts_with("__"),
            "errors.deadletterqueue.topic.name must not begin with __, as the names of internal topics do."
        );
        Ok(())
    }
}
