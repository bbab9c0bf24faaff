//! Each honoured setting, in each form of its name, in each place, on each kind of node: it takes effect, or somebody
//! is told that it does not.

use crate::setting::{CountsOn, Reach};
use crate::*;

const ENTRY: &str = "m required username=u password=p;";

/// The node serves and calls its listener A, with TLS and PLAIN. B has TLS alone, and C nothing.
fn file(roles: Roles) -> String {
    let own = match roles {
        Roles::Broker => "process.roles=broker\nlisteners=A://:1,B://:2,C://:3\ncontroller.listener.names=Q",
        Roles::Controller => {
            "process.roles=controller\nlisteners=A://:1,B://:2,C://:3\ncontroller.listener.names=A,B,C"
        }
        Roles::Combined => {
            "process.roles=broker,controller\nlisteners=A://:1,B://:2,C://:3,Q://:4\ncontroller.listener.names=Q"
        }
    };
    format!(
        "{own}\nnode.id=1\ncontroller.quorum.bootstrap.servers=a:4\ninter.broker.listener.name=A\n\
         listener.security.protocol.map=A:SASL_SSL,B:SSL,C:PLAINTEXT,Q:PLAINTEXT\nsasl.enabled.mechanisms=PLAIN\n"
    )
}

fn load(roles: Roles, lines: &str) -> Result<NodeConfig, ConfigError> {
    NodeConfig::new(&Properties::parse(format!("{}{lines}", file(roles)).as_bytes())?, "here")
}

/// A value that the setting takes, other than its default.
fn unusual(setting: &Setting) -> String {
    let next = setting.default.and_then(|it| it.parse::<i64>().ok()).map(|it| it.saturating_add(1).to_string());
    let others = "7 2000000 0.25 true false compact gzip LogAppendTime required uniform upgrade consumer broker SSL";
    let special = match setting.name {
        "sasl.enabled.mechanisms" => Some("PLAIN,SCRAM-SHA-256"),
        "max.connections.per.ip.overrides" => Some("a:7"),
        "group.streams.assignors" => Some("org.apache.kafka.coordinator.group.streams.assignor.StickyTaskAssignor"),
        "cordoned.log.dirs" => Some("*"),
        "rsm.config.custom.metadata.fields.include" => Some("REMOTE_SIZE"),
        _ => None,
    };
    let mut values = special.into_iter().chain(next.as_deref()).chain(others.split(' '));
    values.find(|value| setting.validate(value).is_ok() && setting.default != Some(value)).unwrap().to_owned()
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Place {
    File,
    ForOneNode,
    ForAllNodes,
    /// Written by a controller that checks nothing.
    FoundForOneNode,
    FoundForAllNodes,
}

/// The node's settings with `name` set, unless that was refused or reported.
fn silently_accepted(node: &NodeConfig, place: Place, name: &str, value: &str) -> Option<BrokerConfig> {
    if place == Place::File {
        let node = load(node.roles, &format!("{name}={value}")).ok()?;
        let is_reported = node.warnings.iter().any(|it| it.message.split([' ', ',']).any(|word| word == name));
        return (!is_reported).then_some(node.settings);
    }
    let is_own = matches!(place, Place::ForOneNode | Place::FoundForOneNode);
    let own = is_own.then_some((name, value));
    let cluster = (!is_own).then_some((name, value));
    let after = node.settings.with_dynamic(cluster, own);
    let is_silent = match place {
        Place::ForOneNode | Place::ForAllNodes => {
            node.settings.validate_dynamic([(name, value)], is_own).is_ok()
                && node.check_change(&node.settings, &after).is_ok()
        }
        _ => node.idle_dynamic(cluster.as_slice(), own.as_slice()).is_empty(),
    };
    is_silent.then_some(after)
}

/// What the node's code can get from a setting's key, whose type allows one way of reading it.
fn readings(settings: &BrokerConfig, setting: &Setting) -> Vec<Option<String>> {
    let texts = match setting.reach {
        Reach::Whole => vec![settings.text(setting)],
        Reach::Listener => ["A", "B"].map(|listener| settings.strongest(setting, listener, None)).into(),
        Reach::Mechanism => vec![settings.strongest(setting, "A", Some("PLAIN"))],
    };
    texts.into_iter().map(|text| text.map(str::to_owned)).collect()
}

#[test]
fn every_form_of_every_honoured_setting_takes_effect_or_is_refused_or_reported() {
    use Place::*;
    let listeners = ["a.", "b.", "c.", "A.", "other.", "a.plain.", "a.PLAIN.", "a.scram-sha-512.", "b.plain."];
    let prefixes = Vec::from_iter(listeners.map(|it| format!("listener.name.{it}")).into_iter().chain([String::new()]));
    let mut effective = Vec::new();
    for roles in [Roles::Broker, Roles::Controller, Roles::Combined] {
        let node = load(roles, "").unwrap();
        for setting in Scope::Broker.settings().filter(|setting| setting.stance == Stance::Honoured) {
            let value = unusual(setting);
            let has_role = match setting.counts_on {
                CountsOn::Brokers => roles.is_broker(),
                CountsOn::Controllers => roles.is_controller(),
                CountsOn::AllNodes => true,
            };
            for name in prefixes.iter().map(|prefix| format!("{prefix}{}", setting.name)) {
                for place in [File, ForOneNode, ForAllNodes, FoundForOneNode, FoundForAllNodes] {
                    let Some(after) = silently_accepted(&node, place, &name, &value) else { continue };
                    let case = format!("{name} {place:?} {roles:?}");
                    assert!(readings(&after, setting).contains(&Some(value.clone())), "nothing reads {case}");
                    assert!(has_role || matches!(place, ForAllNodes | FoundForAllNodes), "no role reads {case}");
                    effective.push(case);
                }
            }
        }
    }
    for case in [
        "listener.name.a.plain.connections.max.reauth.ms File Broker",
        "listener.name.a.plain.sasl.jaas.config ForOneNode Controller",
        "listener.name.b.ssl.truststore.location ForOneNode Combined",
        "max.connections ForOneNode Controller",
        "log.retention.ms ForAllNodes Broker",
        "delete.topic.enable File Controller",
    ] {
        assert!(effective.iter().any(|it| it == case), "{case} is refused or reported");
    }
}

#[test]
fn a_line_that_another_overrides_or_no_part_of_the_node_reads_is_reported_with_the_reason() {
    for (roles, lines, expected) in [
        (Roles::Broker, "log.retention.hours=1\nlog.retention.ms=5", "log.retention.ms is set too, and wins"),
        (Roles::Broker, "log.dir=/a\nlog.dirs=/b", "log.dir is ignored: log.dirs is set too"),
        (Roles::Broker, "super.users=User:a", "authorizer.class.name is not set"),
        (Roles::Broker, "sasl.mechanism.controller.protocol=PLAIN", "Q has no SASL"),
        (Roles::Broker, "delete.topic.enable=false", "the controllers decide that"),
        (Roles::Controller, "log.roll.ms=5\nfetch.max.bytes=5000", "fetch.max.bytes, log.roll.ms are ignored"),
        (Roles::Broker, "listener.name.d.ssl.client.auth=required", "this node has no listener d"),
        (Roles::Broker, "listener.name.a.plain.ssl.client.auth=required", "Set listener.name.a.ssl.client.auth"),
        (Roles::Broker, "listener.name.a.ssl.principal.mapping.rules=x", "that listener has no use for it"),
        (
            Roles::Broker,
            "listeners=A://:1\nssl.client.auth=required",
            "beside SASL only listener.name.a.ssl.client.auth counts",
        ),
    ] {
        let warnings = load(roles, lines).unwrap().warnings;
        assert!(matches!(&warnings[..], [only] if only.message.contains(expected)), "{lines}: {warnings:?}");
    }
}

#[test]
fn a_change_that_would_do_nothing_is_refused_and_an_old_one_blocks_no_other() {
    let lines = format!(
        "listener.name.a.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256\nlistener.name.a.sasl.jaas.config={ENTRY}"
    );
    let node = load(Roles::Broker, &lines).unwrap();
    let with = |own: &[(&str, &str)]| node.settings.with_dynamic([], own.iter().copied());
    for (change, expected) in [
        (("sasl.jaas.config", ENTRY), "listener.name.a.sasl.jaas.config is set too, and wins"),
        (("listener.name.a.scram-sha-256.sasl.jaas.config", ENTRY), "SCRAM's users live in the metadata"),
        (("listener.name.a.max.connections", "5"), "only max.connections counts"),
        (("listener.name.a.sasl.enabled.mechanisms", "GSSAPI"), "but kraftd has PLAIN"),
    ] {
        let message = node.check_change(&with(&[]), &with(&[change])).unwrap_err().message.unwrap();
        assert!(message.contains(expected), "{message}");
        assert_eq!(node.check_change(&with(&[change]), &with(&[change, ("log.retention.ms", "5")])), Ok(()));
    }
}

#[test]
#[cfg(debug_assertions)]
#[should_panic = "message.max.bytes can change while a node runs"]
fn a_running_node_cannot_read_a_dynamic_setting_from_its_file() {
    BrokerConfig::default().without_dynamic().topic([]).get(topic::MAX_MESSAGE_BYTES);
}
