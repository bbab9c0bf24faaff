//! Settings that older releases of Kafka had, and that people's files still hold.

pub(crate) const REMOVED: &[&str] = &[
    "advertised.host.name",
    "advertised.port",
    "auto.include.jmx.reporter",
    "broker.id.generation.enable",
    "control.plane.listener.name",
    "controlled.shutdown.max.retries",
    "controlled.shutdown.retry.backoff.ms",
    "controller.message.queue.size",
    "delegation.token.master.key",
    "group.coordinator.new.enable",
    "group.share.enable",
    "group.share.max.groups",
    "host.name",
    "inter.broker.protocol.version",
    "leader.imbalance.per.broker.percentage",
    "log.message.downconversion.enable",
    "log.message.format.version",
    "log.message.timestamp.difference.max.ms",
    "offsets.commit.required.acks",
    "port",
    "quota.consumer.default",
    "quota.producer.default",
    "replica.lag.max.messages",
    "reserved.broker.max.id",
];

pub(crate) const REMOVED_FAMILIES: &[&str] = &["zookeeper.", "password.encoder."];

pub(crate) fn is_removed(name: &str) -> bool {
    REMOVED.contains(&name) || REMOVED_FAMILIES.iter().any(|family| name.starts_with(family))
}
