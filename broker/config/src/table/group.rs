//! The settings of a group.

use super::*;

honoured! {
    HONOURED: Group;
    CONSUMER_ASSIGNMENT_INTERVAL_MS: i32 = int("consumer.assignment.interval.ms").default("1000").at_least(0).inherits(&["group.consumer.assignment.interval.ms"]);
    CONSUMER_HEARTBEAT_INTERVAL_MS: i32 = int("consumer.heartbeat.interval.ms").default("5000").at_least(1).inherits(&["group.consumer.heartbeat.interval.ms"]);
    CONSUMER_SESSION_TIMEOUT_MS: i32 = int("consumer.session.timeout.ms").default("45000").at_least(1).inherits(&["group.consumer.session.timeout.ms"]);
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
    ]
    SHARE_GROUPS => [
        boolean("errors.deadletterqueue.copy.record.enable").default("false"),
        string("errors.deadletterqueue.topic.name").default(""),
        int("share.assignment.interval.ms").default("1000").at_least(0).inherits(&["group.share.assignment.interval.ms"]),
        boolean("share.assignor.offload.enable").default("true").internal().inherits(&["group.share.assignor.offload.enable"]),
        string("share.auto.offset.reset").default("latest"),
        int("share.delivery.count.limit").default("5").at_least(2).inherits(&["group.share.delivery.count.limit"]),
        int("share.heartbeat.interval.ms").default("5000").at_least(1).inherits(&["group.share.heartbeat.interval.ms"]),
        string("share.isolation.level").default("read_uncommitted").one_of(&["read_committed", "read_uncommitted"]),
        int("share.partition.max.record.locks").default("2000").at_least(100).inherits(&["group.share.partition.max.record.locks"]),
        int("share.record.lock.duration.ms").default("30000").at_least(1000).inherits(&["group.share.record.lock.duration.ms"]),
        boolean("share.renew.acknowledge.enable").default("true"),
        int("share.session.timeout.ms").default("45000").at_least(1).inherits(&["group.share.session.timeout.ms"]),
    ]
    WARM_UPS => [
        int("streams.num.warmup.replicas").default("2").at_least(0).internal().inherits(&["group.streams.num.warmup.replicas"]),
    ]
}
