//! A topic's configuration, as its logs take it.

use kraftd_config::{TopicConfig, broker, topic};
use kraftd_log::{LogSettings, Tiering};
use kraftd_metadata::{ConfigResource, Image, ResourceKind};
use kraftd_wire::batch::{Compression, Rules, TimestampType};

use crate::internal_topics::{COORDINATORS_TOPICS, TIERING_TOPIC, is_internal};
use crate::shared::Shared;

/// The topics whose [`log_settings`] differ between two images because of the configs of others.
pub fn indirectly_reconfigured(old: &Image, new: &Image) -> &'static [&'static str] {
    let mut changed = new.configs_changed_since(old);
    if changed.any(|it| syncs_each_write(old, it) != syncs_each_write(new, it)) { &COORDINATORS_TOPICS } else { &[] }
}

fn syncs_each_write(image: &Image, resource: &ConfigResource) -> bool {
    let own = image.configs(resource).get(topic::FLUSH_MESSAGES.name());
    resource.kind == ResourceKind::TOPIC && own.is_some_and(|count| count.trim().parse() == Ok(1_i64))
}

/// Whether `name` must sync each write for the sake of another topic that does, having no setting of its own.
fn syncs_for_another(image: &Image, name: &str) -> bool {
    COORDINATORS_TOPICS.contains(&name)
        && image.configs(&ConfigResource::topic(name)).get(topic::FLUSH_MESSAGES.name()).is_none()
        && image.config_resources().any(|resource| syncs_each_write(image, resource))
}

/// The settings of `name`'s logs, from the topic's overrides, the broker's and the defaults.
pub fn log_settings(shared: &Shared, image: &Image, name: &str) -> LogSettings {
    let broker_config = shared.settings(image);
    let config = broker_config.topic(image.configs(&ConfigResource::topic(name)).iter());
    let has_policy = |policy| config.get(topic::CLEANUP_POLICY).iter().any(|it| it == policy);
    let (compression, compression_level) = match config.get(topic::COMPRESSION_TYPE).as_str() {
        "uncompressed" => (Some(Compression::None), None),
        "gzip" => (Some(Compression::Gzip), Some(config.get(topic::COMPRESSION_GZIP_LEVEL))),
        "snappy" => (Some(Compression::Snappy), None),
        "lz4" => (Some(Compression::Lz4), None),
        "zstd" => (Some(Compression::Zstd), Some(config.get(topic::COMPRESSION_ZSTD_LEVEL))),
        _ => (None, None),
    };
    // Replicas remove a segment on the word of these records, so no power loss may take one back.
    let syncs_each = name == TIERING_TOPIC || syncs_for_another(image, name);
    let tiering = tiering(&config).filter(|_| !is_internal(name) && name != TIERING_TOPIC);
    // A tiered topic can come to inherit `compact` from the brokers, and must not lose its tiered records by that.
    let compacted = has_policy("compact") && tiering.is_none();
    let stamps = config.get(topic::MESSAGE_TIMESTAMP_TYPE) == "LogAppendTime";
    LogSettings {
        segment_bytes: config.get(topic::SEGMENT_BYTES).unsigned_abs(),
        segment_ms: config.get(topic::SEGMENT_MS),
        segment_jitter_ms: config.get(topic::SEGMENT_JITTER_MS),
        segment_index_bytes: config.get(topic::SEGMENT_INDEX_BYTES).unsigned_abs(),
        index_interval_bytes: config.get(topic::INDEX_INTERVAL_BYTES).unsigned_abs(),
        flush_messages: if syncs_each { 1 } else { config.get(topic::FLUSH_MESSAGES) },
        flush_ms: config.get(topic::FLUSH_MS),
        delete: has_policy("delete"),
        retention_ms: Some(config.get(topic::RETENTION_MS)).filter(|&limit| limit >= 0),
        retention_bytes: config.get(topic::RETENTION_BYTES).try_into().ok(),
        tiering,
        delete_retention_ms: config.get(topic::DELETE_RETENTION_MS),
        min_compaction_lag_ms: config.get(topic::MIN_COMPACTION_LAG_MS),
        max_compaction_lag_ms: config.get(topic::MAX_COMPACTION_LAG_MS),
        min_cleanable_dirty_ratio: config.get(topic::MIN_CLEANABLE_DIRTY_RATIO),
        producer_id_expiration_ms: broker_config.get(broker::PRODUCER_ID_EXPIRATION_MS).into(),
        rules: Rules {
            max_batch_bytes: config.get(topic::MAX_MESSAGE_BYTES).unsigned_abs() as usize,
            max_record_bytes: config.get(topic::MAX_DECOMPRESSED_MESSAGE_BYTES).unsigned_abs() as usize,
            compacted,
            timestamp_type: if stamps { TimestampType::LogAppendTime } else { TimestampType::CreateTime },
            timestamp_before_max_ms: config.get(topic::MESSAGE_TIMESTAMP_BEFORE_MAX_MS),
            timestamp_after_max_ms: config.get(topic::MESSAGE_TIMESTAMP_AFTER_MAX_MS),
            compression,
            compression_level,
        },
        may_be_last_copy: false,
        is_spare: false,
        keeps_seals: true,
        late_retries: shared.config.late_retries,
    }
}

fn tiering(config: &TopicConfig) -> Option<Tiering> {
    // One negative number stands for the limit that comes next, and any other for none.
    let limit = |own: i64, defers: i64, next: i64| if own == defers { next } else { own };
    let local_ms = limit(config.get(topic::LOCAL_RETENTION_MS), -2, config.get(topic::RETENTION_MS));
    let local_bytes = limit(config.get(topic::LOCAL_RETENTION_BYTES), -2, config.get(topic::RETENTION_BYTES));
    config.get(topic::REMOTE_STORAGE_ENABLE).then(|| Tiering {
        copies: !config.get(topic::REMOTE_LOG_COPY_DISABLE),
        local_retention_ms: Some(local_ms).filter(|&ms| ms >= 0),
        local_retention_bytes: local_bytes.try_into().ok(),
        copy_lag_ms: Some(limit(config.get(topic::REMOTE_COPY_LAG_MS), -1, local_ms)).filter(|&ms| ms >= 0),
        copy_lag_bytes: limit(config.get(topic::REMOTE_COPY_LAG_BYTES), -1, local_bytes).try_into().ok(),
    })
}
