//! The settings of a group.

use super::*;
use crate::offset_reset::OffsetReset;

honoured! {
    HONOURED: Group;
    CONSUMER_ASSIGNMENT_INTERVAL_MS: i32 = int("consumer.assignment.interval.ms").default("1000").at_least(0).inherits(&["group.consumer.assignment.interval.ms"]);
    CONSUMER_HEARTBEAT_INTERVAL_MS: i32 = int("consumer.heartbeat.interval.ms").default("5000").at_least(1).inherits(&["group.consumer.heartbeat.interval.ms"]);
    CONSUMER_SESSION_TIMEOUT_MS: i32 = int("consumer.session.timeout.ms").default("45000").at_least(1).inherits(&["group.consumer.session.timeout.ms"]);
    ERRORS_DEADLETTERQUEUE_COPY_RECORD_ENABLE: bool = boolean("errors.deadletterqueue.copy.record.enable").default("false");
    ERRORS_DEADLETTERQUEUE_TOPIC_NAME: String = string("errors.deadletterqueue.topic.name").default("");
    SHARE_ASSIGNMENT_INTERVAL_MS: i32 = int("share.assignment.interval.ms").default("1000").at_least(0).inherits(&["group.share.assignment.interval.ms"]);
    SHARE_AUTO_OFFSET_RESET: OffsetReset = string("share.auto.offset.reset").default("latest").check(Check::OffsetReset);
    SHARE_DELIVERY_COUNT_LIMIT: i32 = int("share.delivery.count.limit").default("5").at_least(2).inherits(&["group.share.delivery.count.limit"]);
    SHARE_HEARTBEAT_INTERVAL_MS: i32 = int("share.heartbeat.interval.ms").default("5000").at_least(1).inherits(&["group.share.heartbeat.interval.ms"]);
    SHARE_ISOLATION_LEVEL: String = string("share.isolation.level").default("read_uncommitted").one_of(&["read_committed", "read_uncommitted"]);
    SHARE_PARTITION_MAX_RECORD_LOCKS: i32 = int("share.partition.max.record.locks").default("2000").at_least(100).inherits(&["group.share.partition.max.record.locks"]);
    SHARE_RECORD_LOCK_DURATION_MS: i32 = int("share.record.lock.duration.ms").default("30000").at_least(1000).inherits(&["group.share.record.lock.duration.ms"]);
    SHARE_RENEW_ACKNOWLEDGE_ENABLE: bool = boolean("share.renew.acknowledge.enable").default("true");
    SHARE_SESSION_TIMEOUT_MS: i32 = int("share.session.timeout.ms").default("45000").at_least(1).inherits(&["group.share.session.timeout.ms"]);
    STREAMS_ACCEPTABLE_RECOVERY_LAG: i64 = long("streams.acceptable.recovery.lag").default("10000").at_least(0).internal().inherits(&["group.streams.acceptable.recovery.lag"]);
    STREAMS_ASSIGNMENT_INTERVAL_MS: i32 = int("streams.assignment.interval.ms").default("1000").at_least(0).inherits(&["group.streams.assignment.interval.ms"]);
    STREAMS_ASSIGNOR_NAME: Option<String> = string("streams.assignor.name").inherits(&["group.streams.assignors"]);
    STREAMS_HEARTBEAT_INTERVAL_MS: i32 = int("streams.heartbeat.interval.ms").default("5000").at_least(1).inherits(&["group.streams.heartbeat.interval.ms"]);
    STREAMS_INITIAL_REBALANCE_DELAY_MS: i32 = int("streams.initial.rebalance.delay.ms").default("3000").at_least(0).inherits(&["group.streams.initial.rebalance.delay.ms"]);
    STREAMS_NUM_STANDBY_REPLICAS: i32 = int("streams.num.standby.replicas").default("0").at_least(0).inherits(&["group.streams.num.standby.replicas"]);
    STREAMS_RACK_AWARE_ASSIGNMENT_TAGS: Vec<String> = list("streams.rack.aware.assignment.tags").default("").inherits(&["group.streams.rack.aware.assignment.tags"]);
    STREAMS_SESSION_TIMEOUT_MS: i32 = int("streams.session.timeout.ms").default("45000").at_least(1).inherits(&["group.streams.session.timeout.ms"]);
    STREAMS_TASK_OFFSET_INTERVAL_MS: i32 = int("streams.task.offset.interval.ms").default("60000").at_least(1).internal().inherits(&["group.streams.task.offset.interval.ms"]);
}

others! {
    JVM => [
        boolean("consumer.assignor.offload.enable").default("true").internal().inherits(&["group.consumer.assignor.offload.enable"]),
        boolean("streams.assignor.offload.enable").default("true").internal().inherits(&["group.streams.assignor.offload.enable"]),
        boolean("share.assignor.offload.enable").default("true").internal().inherits(&["group.share.assignor.offload.enable"]),
    ]
    WARM_UPS => [
        int("streams.num.warmup.replicas").default("2").at_least(0).internal().inherits(&["group.streams.num.warmup.replicas"]),
    ]
}
