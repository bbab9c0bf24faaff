//! Whether share groups are on, and the settings that a partition's leader reads of one.

use std::time::Duration;

use kraftd_config::{BrokerConfig, OffsetReset, group};
use kraftd_metadata::{ConfigResource, Image, ResourceKind, feature};
use kraftd_wire::{ApiError, ErrorCode, millis};

/// The level of `share.version` that brings dead-letter topics.
const DEAD_LETTERS_LEVEL: i16 = 2;

pub fn check_share_protocol(image: &Image) -> Result<(), ApiError> {
    if image.feature_level(feature::SHARE_VERSION) < 1 {
        let message = "Share groups are off. They need the feature share.version at level 1 or above.";
        return Err(ErrorCode::UNSUPPORTED_VERSION.with(message));
    }
    Ok(())
}

/// What a [`SharePartition`](super::SharePartition) goes by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rules {
    pub lock_duration: Duration,
    pub delivery_limit: i16,
    /// How far beyond the first unfinished record others may be delivered.
    pub max_locks: i64,
    pub may_renew: bool,
    pub has_dead_letters: bool,
}

#[derive(Debug, Clone)]
pub struct ShareSettings {
    pub rules: Rules,
    pub reads_committed: bool,
    pub reset: OffsetReset,
    pub dead_letter_topic: Option<String>,
    /// Whether a dead letter has the record's key and value.
    pub copies_dead_letters: bool,
}

impl ShareSettings {
    pub fn of(group_id: &str, broker: &BrokerConfig, image: &Image) -> Self {
        let config = broker.group(image.configs(&ConfigResource::new(ResourceKind::GROUP, group_id)).iter());
        let dead_letter_topic = Some(config.get(group::ERRORS_DEADLETTERQUEUE_TOPIC_NAME))
            .filter(|name| !name.is_empty() && image.feature_level(feature::SHARE_VERSION) >= DEAD_LETTERS_LEVEL);
        Self {
            rules: Rules {
                lock_duration: millis(config.get(group::SHARE_RECORD_LOCK_DURATION_MS)),
                delivery_limit: config.get(group::SHARE_DELIVERY_COUNT_LIMIT).try_into().unwrap_or(i16::MAX),
                max_locks: config.get(group::SHARE_PARTITION_MAX_RECORD_LOCKS).into(),
                may_renew: config.get(group::SHARE_RENEW_ACKNOWLEDGE_ENABLE),
                has_dead_letters: dead_letter_topic.is_some(),
            },
            reads_committed: config.get(group::SHARE_ISOLATION_LEVEL) == "read_committed",
            reset: config.get(group::SHARE_AUTO_OFFSET_RESET),
            dead_letter_topic,
            copies_dead_letters: config.get(group::ERRORS_DEADLETTERQUEUE_COPY_RECORD_ENABLE),
        }
    }
}
