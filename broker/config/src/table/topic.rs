//! The settings of a topic.

use super::*;

honoured! {
    HONOURED: Topic;
    CLEANUP_POLICY: Vec<String> = list("cleanup.policy").default("delete").one_of(&["compact", "delete"]).inherits(&["log.cleanup.policy"]);
    COMPRESSION_GZIP_LEVEL: i32 = int("compression.gzip.level").default("-1").check(Check::GzipLevel).inherits(&["compression.gzip.level"]);
    COMPRESSION_TYPE: String = string("compression.type").default("producer").one_of(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"]).inherits(&["compression.type"]);
    COMPRESSION_ZSTD_LEVEL: i32 = int("compression.zstd.level").default("3").between(-131072, 22).inherits(&["compression.zstd.level"]);
    DELETE_RETENTION_MS: i64 = long("delete.retention.ms").default("86400000").at_least(0).inherits(&["log.cleaner.delete.retention.ms"]);
    ERRORS_DEADLETTERQUEUE_GROUP_ENABLE: bool = boolean("errors.deadletterqueue.group.enable").default("false");
    FLUSH_MESSAGES: i64 = long("flush.messages").default("9223372036854775807").at_least(1).inherits(&["log.flush.interval.messages"]);
    FLUSH_MS: i64 = long("flush.ms").default("9223372036854775807").at_least(0).inherits(&["log.flush.interval.ms", "log.flush.scheduler.interval.ms"]);
    FOLLOWER_REPLICATION_THROTTLED_REPLICAS: Vec<String> = list("follower.replication.throttled.replicas").default("").check(Check::Replicas);
    INDEX_INTERVAL_BYTES: i32 = int("index.interval.bytes").default("4096").at_least(0).inherits(&["log.index.interval.bytes"]);
    LEADER_REPLICATION_THROTTLED_REPLICAS: Vec<String> = list("leader.replication.throttled.replicas").default("").check(Check::Replicas);
    LOCAL_RETENTION_BYTES: i64 = long("local.retention.bytes").default("-2").at_least(-2).inherits(&["log.local.retention.bytes"]);
    LOCAL_RETENTION_MS: i64 = long("local.retention.ms").default("-2").at_least(-2).inherits(&["log.local.retention.ms"]);
    MAX_COMPACTION_LAG_MS: i64 = long("max.compaction.lag.ms").default("9223372036854775807").at_least(1).inherits(&["log.cleaner.max.compaction.lag.ms"]);
    MAX_DECOMPRESSED_MESSAGE_BYTES: i32 = int("max.decompressed.message.bytes").default("2147483639").between(1, 2147483639).inherits(&["max.decompressed.message.bytes"]);
    MAX_MESSAGE_BYTES: i32 = int("max.message.bytes").default("1048588").at_least(0).inherits(&["message.max.bytes"]);
    MESSAGE_TIMESTAMP_AFTER_MAX_MS: i64 = long("message.timestamp.after.max.ms").default("3600000").at_least(0).inherits(&["log.message.timestamp.after.max.ms"]);
    MESSAGE_TIMESTAMP_BEFORE_MAX_MS: i64 = long("message.timestamp.before.max.ms").default("9223372036854775807").at_least(0).inherits(&["log.message.timestamp.before.max.ms"]);
    MESSAGE_TIMESTAMP_TYPE: String = string("message.timestamp.type").default("CreateTime").one_of(&["CreateTime", "LogAppendTime"]).inherits(&["log.message.timestamp.type"]);
    MIN_CLEANABLE_DIRTY_RATIO: f64 = double("min.cleanable.dirty.ratio").default("0.5").check(Check::Fraction(1.0)).inherits(&["log.cleaner.min.cleanable.ratio"]);
    MIN_COMPACTION_LAG_MS: i64 = long("min.compaction.lag.ms").default("0").at_least(0).inherits(&["log.cleaner.min.compaction.lag.ms"]);
    MIN_INSYNC_REPLICAS: i32 = int("min.insync.replicas").default("1").at_least(1).inherits(&["min.insync.replicas"]);
    REMOTE_COPY_LAG_BYTES: i64 = long("remote.copy.lag.bytes").default("-1").at_least(-1).inherits(&["log.remote.copy.lag.bytes"]);
    REMOTE_COPY_LAG_MS: i64 = long("remote.copy.lag.ms").default("0").at_least(-1).inherits(&["log.remote.copy.lag.ms"]);
    REMOTE_LOG_COPY_DISABLE: bool = boolean("remote.log.copy.disable").default("false");
    REMOTE_LOG_DELETE_ON_DISABLE: bool = boolean("remote.log.delete.on.disable").default("false");
    REMOTE_STORAGE_ENABLE: bool = boolean("remote.storage.enable").default("false");
    RETENTION_BYTES: i64 = long("retention.bytes").default("-1").inherits(&["log.retention.bytes"]);
    RETENTION_MS: i64 = long("retention.ms").default("604800000").at_least(-1).inherits(&["log.retention.ms", "log.retention.minutes", "log.retention.hours"]);
    SEGMENT_BYTES: i32 = int("segment.bytes").default("1073741824").at_least(1048576).inherits(&["log.segment.bytes"]);
    SEGMENT_INDEX_BYTES: i32 = int("segment.index.bytes").default("10485760").at_least(4).inherits(&["log.index.size.max.bytes"]);
    SEGMENT_JITTER_MS: i64 = long("segment.jitter.ms").default("0").at_least(0).inherits(&["log.roll.jitter.ms", "log.roll.jitter.hours"]);
    SEGMENT_MS: i64 = long("segment.ms").default("604800000").at_least(1).inherits(&["log.roll.ms", "log.roll.hours"]);
    UNCLEAN_LEADER_ELECTION_ENABLE: bool = boolean("unclean.leader.election.enable").default("false").inherits(&["unclean.leader.election.enable"]);
}

others! {
    JVM => [
        long("file.delete.delay.ms").default("60000").at_least(0).inherits(&["log.segment.delete.delay.ms"]),
        int("internal.segment.bytes").internal(),
        boolean("preallocate").default("false").inherits(&["log.preallocate"]),
    ]
    LZ4_LEVELS => [
        int("compression.lz4.level").default("9").between(1, 17).inherits(&["compression.lz4.level"]),
    ]
}
