//! The keys that Apache Kafka's three sample files set, from which most users' files descend.

use crate::*;

const IN_ALL: [(&str, u32); 16] = [
    ("log.retention.check.interval.ms", 300_000),
    ("log.retention.hours", 168),
    ("log.segment.bytes", 1 << 30),
    ("node.id", 1),
    ("num.io.threads", 8),
    ("num.network.threads", 3),
    ("num.partitions", 1),
    ("num.recovery.threads.per.data.dir", 1),
    ("offsets.topic.replication.factor", 1),
    ("share.coordinator.state.topic.min.isr", 1),
    ("share.coordinator.state.topic.replication.factor", 1),
    ("socket.receive.buffer.bytes", 100 << 10),
    ("socket.request.max.bytes", 100 << 20),
    ("socket.send.buffer.bytes", 100 << 10),
    ("transaction.state.log.min.isr", 1),
    ("transaction.state.log.replication.factor", 1),
];
const WITHOUT_EFFECT: [&str; 3] = ["num.io.threads", "num.network.threads", "num.recovery.threads.per.data.dir"];

fn sample(roles: &str, listeners: &str) -> NodeConfig {
    let mut file: String = IN_ALL.map(|(key, value)| format!("{key}={value}\n")).concat();
    let advertised = listeners.replace("//:", "//localhost:");
    file += &format!("process.roles={roles}\nlisteners={listeners}\nadvertised.listeners={advertised}\n");
    file +=
        "controller.listener.names=CONTROLLER\ncontroller.quorum.bootstrap.servers=localhost:9093\nlog.dirs=/data\n";
    if roles != "controller" {
        let protocols = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"].map(|it| format!("{it}:{it}")).join(",");
        file += &format!("listener.security.protocol.map=CONTROLLER:PLAINTEXT,{protocols}\n");
        file += "inter.broker.listener.name=PLAINTEXT\n";
    }
    NodeConfig::new(&Properties::parse(file.as_bytes()).unwrap(), "here").unwrap()
}

#[test]
fn each_sample_loads_with_one_warning_for_each_key_that_has_no_effect() {
    for (roles, listeners, expected) in [
        ("broker,controller", "PLAINTEXT://:9092,CONTROLLER://:9093", Roles::Combined),
        ("broker", "PLAINTEXT://localhost:9092", Roles::Broker),
        ("controller", "CONTROLLER://:9093", Roles::Controller),
    ] {
        let config = sample(roles, listeners);
        assert_eq!((config.roles, config.bootstrap_servers.len()), (expected, 1));
        let warnings = Vec::from_iter(config.warnings.iter().map(Warning::to_string));
        let mut named = Vec::from_iter(warnings.iter().filter_map(|warning| warning.split(' ').next()));
        named.sort_unstable();
        // One more line has all that is for brokers alone.
        let for_brokers = (expected == Roles::Controller).then_some("offsets.topic.replication.factor,");
        let mut without_effect = Vec::from_iter(WITHOUT_EFFECT.into_iter().chain(for_brokers));
        without_effect.sort_unstable();
        assert_eq!(named, without_effect, "{warnings:#?}");
    }
}
