//! The settings of tiered storage. e2e compares the refusals of topics' settings with Apache Kafka's.

use crate::*;

const ON: (&str, &str) = ("remote.storage.enable", "true");

fn node(lines: &str) -> Result<NodeConfig, ConfigError> {
    let file = "process.roles=broker\nnode.id=1\ncontroller.quorum.voters=2@c:9093\ncontroller.listener.names=C\n";
    NodeConfig::new(&Properties::parse(format!("{file}{lines}").as_bytes()).unwrap(), "host")
}

fn tiering(lines: &str) -> Result<NodeConfig, ConfigError> {
    node(&format!("remote.log.storage.system.enable=true\n{lines}"))
}

#[test]
fn a_file_for_the_plug_in_starts_a_node_and_no_line_of_it_is_unknown() {
    let config = tiering(&format!(
        "remote.log.storage.manager.class.name={PLUG_IN_CLASS}
         remote.log.storage.manager.class.path=/plug-in/*
         rlmm.config.remote.log.metadata.common.client.security.protocol=SSL
         rsm.config.chunk.size=1024
         rsm.config.encryption.key.pairs.Key1.public.key.file=/key"
    ));
    let config = config.unwrap();
    assert_eq!(config.warnings.iter().map(|warning| warning.is_unknown_name).collect::<Vec<_>>(), [false; 2]);
    assert_eq!(config.settings.key_file("Key1", KeyHalf::Public).1, Some("/key"));
    let described = config.settings.describe();
    assert!(described.iter().filter(|entry| entry.name.starts_with("rsm.")).all(|entry| entry.value.is_none()));
}

#[test]
fn the_plug_ins_settings_count_under_the_prefix_that_the_file_chooses() {
    let config = tiering("remote.log.storage.manager.impl.prefix=aiven.\naiven.chunk.size=7").unwrap();
    assert_eq!(config.settings.get(broker::RSM_CONFIG_CHUNK_SIZE), 7);
}

#[test]
fn another_plug_in_is_refused_only_while_tiering_is_on() {
    for line in [
        "remote.log.storage.manager.class.name=example.Store",
        "remote.log.metadata.manager.class.name=example.Metadata",
        "rsm.config.segment.format=iceberg",
    ] {
        let refusal = tiering(line).unwrap_err().to_string();
        assert!(refusal.starts_with(&line.replace('=', " is ")), "{refusal}");
        node(line).unwrap();
    }
}

#[test]
fn a_tiered_topics_limits_count_with_the_brokers_defaults() {
    let config = tiering("log.retention.ms=1000").unwrap().settings;
    let refusal =
        |own: &[(&str, &str)]| config.validate_topic(own.iter().copied()).err().and_then(|error| error.message);
    assert_eq!(refusal(&[ON, ("local.retention.ms", "1000")]), None);
    assert_eq!(refusal(&[("local.retention.ms", "1001")]), None);
    assert!(refusal(&[ON, ("local.retention.ms", "1001")]).unwrap().contains("retention.ms, 1000"));
    assert!(refusal(&[ON, ("remote.copy.lag.ms", "1001")]).unwrap().contains("above the local retention"));
    assert!(tiering("log.retention.ms=1000\nlog.local.retention.ms=-1").is_err());
    assert!(config.validate_dynamic([("log.remote.copy.lag.ms", "1001")], false).is_err());
}

#[test]
fn tiering_is_turned_off_only_with_consent_to_delete() {
    let config = tiering("").unwrap().settings;
    assert!(config.validate_topic_change([ON], []).is_err());
    assert_eq!(config.validate_topic_change([ON], [("remote.log.delete.on.disable", "true")]), Ok(()));
}
