//! Whole files: what loads, and what is said about what does not.

use std::path::Path;

use crate::*;

const COMBINED: &str = "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@a:9093\n\
                        listeners=PLAINTEXT://:9092,CONTROLLER://:9093\ncontroller.listener.names=CONTROLLER\n";

fn parse(file: &str) -> Result<NodeConfig, ConfigError> {
    NodeConfig::new(&Properties::parse(file.as_bytes())?, "here")
}

fn load(changes: &str) -> NodeConfig {
    parse(&format!("{COMBINED}{changes}")).unwrap()
}

#[track_caller]
fn refused(changes: &str, expected: &str) {
    let message = parse(&format!("{COMBINED}{changes}")).unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[track_caller]
fn warns(line: &str, expected: &str) {
    assert_eq!(load(line).warnings.iter().map(Warning::to_string).collect::<Vec<_>>(), [expected]);
}

fn advertised(listeners: &[Listener]) -> Vec<String> {
    listeners.iter().filter_map(|it| Some(format!("{}://{}", it.name, it.advertised.as_ref()?))).collect()
}

#[test]
fn a_file_loads_as_people_write_it() {
    let config = parse(
        "\u{feff}# Ours\r\nprocess.roles: broker , controller \r\nbroker.id 7\r\n\
         controller.quorum.voters = 7@[::1]:9093, \\\r\n    8@b:9093\r\n\
         listeners=plaintext://[::]:9092,\\\r\n\tController://0.0.0.0:9093\r\n\
         advertised.listeners=PLAINTEXT://[2001:db8::1]:19092\r\ncontroller.listener.names=controller\r\n\
         auto.create.topics.enable=FALSE\t\r\nlog.dirs=/a, /b/ \r\nmetadata.log.dir=/b",
    )
    .unwrap();
    assert_eq!((config.node_id.0, config.roles, config.voters.len()), (7, Roles::Combined, 2));
    assert_eq!(advertised(&config.broker_listeners), ["PLAINTEXT://[2001:db8::1]:19092"]);
    assert_eq!(advertised(&config.controller_listeners), ["CONTROLLER://here:9093"]);
    assert_eq!(config.directories(), [Path::new("/b"), Path::new("/a")]);
    assert!(!config.settings.get(broker::AUTO_CREATE_TOPICS_ENABLE) && config.warnings.is_empty());
}

#[test]
fn a_listener_without_a_host_is_advertised_under_the_machines_name() {
    assert_eq!(advertised(&load("").broker_listeners), ["PLAINTEXT://here:9092"]);
}

#[test]
fn a_protocol_that_no_listener_uses_does_no_harm() {
    let map = "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL";
    assert_eq!(load(map).warnings, []);
    assert_eq!(
        load("ssl.client.auth=none\nauthorizer.class.name=\nremote.log.storage.system.enable=False").warnings,
        []
    );
}

#[test]
fn a_mechanisms_value_beats_its_listeners_which_beats_the_nodes() {
    let config =
        load("sasl.jaas.config=node\nlistener.name.a.sasl.jaas.config=a\nlistener.name.a.plain.sasl.jaas.config=plain");
    let jaas =
        |(listener, mechanism)| config.settings.for_mechanism(listener, mechanism, broker::SASL_JAAS_CONFIG).unwrap();
    assert_eq!([("A", "PLAIN"), ("A", "SCRAM-SHA-256"), ("B", "PLAIN")].map(jaas), ["plain", "a", "node"]);
}

#[test]
fn a_setting_without_effect_gives_one_warning() {
    warns("num.io.threads=8", "num.io.threads is ignored: it only tunes the JVM broker.");
    warns("replica.lag.max.messages=4000", "replica.lag.max.messages is ignored: Kafka has removed it.");
    warns("zookeeper.connect=zk:2181", "zookeeper.connect is ignored: Kafka has removed it.");
}

#[test]
fn a_misspelt_name_gives_the_nearest_real_one() {
    for (slip, meant) in [
        ("log.retension.hours", "log.retention.hours"),
        ("min.isync.replicas", "min.insync.replicas"),
        ("KAFKA_NUM_PARTITIONS", "num.partitions"),
        ("retention.ms", "log.retention.ms"),
    ] {
        warns(&format!("{slip}=1"), &format!("{slip:?} is not a broker setting. Did you mean {meant}?"));
    }
    warns("confluent.license=x", "\"confluent.license\" is not a broker setting.");
    let missing = parse(&COMBINED.replace("node.id", "node.idd")).unwrap_err().to_string();
    assert!(missing.starts_with("node.id is not set") && missing.ends_with("Did you mean node.id?"), "{missing}");
}

#[test]
fn a_comment_or_a_quote_in_a_value_is_named_as_the_cause() {
    refused("num.partitions=3 # enough", "put the # comment on a line of its own");
    refused("controller.quorum.voters=1@a:9093 # alone", "put the # comment on a line of its own");
    refused("num.partitions=\"3\"", "Quotes become part of a value");
    assert!(load("log.dirs=/data # fast").warnings[0].to_string().contains("put the # comment"));
}

#[test]
fn every_bad_value_is_reported_at_once() {
    refused(
        "num.partitions=0\nnode.id=2147483648\ncompression.type=zip",
        "compression.type is \"zip\", but must be one of uncompressed, zstd, lz4, snappy, gzip, producer.\n\
         node.id is \"2147483648\", but must be a whole number from 0 to 2147483647.\n\
         num.partitions is \"0\", but must be a whole number from 1 to 2147483647.",
    );
}

#[test]
fn a_safeguard_that_kraftd_lacks_stops_the_start() {
    refused("listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_SSL", "the SASL mechanisms [GSSAPI]");
    refused("listeners=SSL://:9092,CONTROLLER://:9093", "The listener CONTROLLER has no protocol");
    refused("listener.name.PLAINTEXT.ssl.client.auth=required", "Write listener.name.plaintext.ssl.client.auth.");
    refused("authorizer.class.name=com.example.Authorizer", "has only org.apache.kafka.metadata.authorizer.Standard");
    refused("listener.name.a.plain.sasl.server.callback.handler.class=com.example.Ldap", "cannot load Java plug-ins");
    refused("create.topic.policy.class.name=com.example.Policy", "cannot load Java plug-ins");
    refused("replica.selector.class=com.example.Selector", "cannot load Java plug-ins");
    assert_eq!(check_value("authorizer.class.name", "com.example.Authorizer"), Ok(()));
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    for (changes, expected) in [
        ("broker.id=2", "node.id is 1, but broker.id is 2"),
        ("node.id=2", "node.id is 2, but controller.quorum.voters has only 1"),
        ("controller.quorum.voters=", "The controllers are not named"),
        ("controller.quorum.voters=1@a:1,1@b:1", "has the id 1 twice"),
        ("controller.quorum.voters=a:9093", "takes ID@HOST:PORT"),
        ("process.roles=broker", "listeners has the controllers' listener CONTROLLER"),
        ("process.roles=broker\nlisteners=PLAINTEXT://:9092", "which is in controller.quorum.voters"),
        ("process.roles=controller", "listeners has PLAINTEXT, but a node with process.roles=controller"),
        ("listeners=PLAINTEXT://:9092", "controller.listener.names has CONTROLLER, but listeners does not"),
        ("listeners=CONTROLLER://:9093", "advertises no listener"),
        ("listeners=PLAINTEXT://:9093,CONTROLLER://:9093", "both on port 9093"),
        ("listeners=PLAINTEXT://0.0.0.0:9092,CONTROLLER://:9093", "would be advertised as 0.0.0.0"),
        ("listeners=INSIDE://:9092,CONTROLLER://:9093", "Add INSIDE:PLAINTEXT to listener.security.protocol.map"),
        ("listeners=localhost:9092", "takes NAME://HOST:PORT"),
        ("advertised.listeners=OUTSIDE://a:1", "advertised.listeners has OUTSIDE, but listeners does not"),
        ("inter.broker.listener.name=CONTROLLER", "Set inter.broker.listener.name to one of: PLAINTEXT"),
        ("log.dirs=/a,/a/", "log.dirs has /a/ twice"),
        ("log.dirs=/a,,/b", "with one comma between items"),
        ("log.retention.hours=0", "The retention time is 0"),
        ("replica.lag.time.max.ms=100", "replica.fetch.wait.max.ms is 500, which is above"),
        ("cordoned.log.dirs=/elsewhere", "takes * alone, or entries of log.dirs"),
    ] {
        refused(changes, expected);
    }
    assert!(parse("broker.id=1\nzookeeper.connect=zk:2181").unwrap_err().to_string().contains("only with KRaft"));
}

#[test]
fn no_value_of_any_setting_makes_loading_or_describing_panic() {
    let values =
        ["", " ", ",", "-1", "0", "2147483647", "9223372036854775807", "-9223372036854775808", "1e999", "é:é@", "*"];
    for (setting, value) in Scope::Broker.settings().flat_map(|setting| values.map(|value| (setting, value))) {
        match parse(&format!("{COMBINED}{}={value}", setting.name)) {
            Ok(config) => assert!(!config.settings.topic([]).describe().is_empty()),
            Err(error) => assert!(error.to_string().ends_with('.'), "{error}"),
        }
    }
}
