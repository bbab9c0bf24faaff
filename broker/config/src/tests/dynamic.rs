//! Settings that change while a cluster runs: which value wins, what is refused, and how they are described.

use kraftd_wire::{ApiError, ErrorCode};

use crate::*;

fn file(pairs: &[(&str, &str)]) -> BrokerConfig {
    BrokerConfig::from_pairs(pairs.iter().copied()).unwrap()
}

fn shown(entries: Vec<Entry>, name: &str) -> String {
    let entry = entries.into_iter().find(|entry| entry.name == name).unwrap();
    let text = |value: &Option<String>| value.clone().unwrap_or("null".to_owned());
    let synonyms = entry.synonyms.iter().map(|it| format!(" < {:?} {}={}", it.source, it.name, text(&it.value)));
    format!("{} from {:?}{}", text(&entry.value), entry.source, synonyms.collect::<String>())
}

#[test]
fn a_topic_beats_its_broker_which_beats_the_cluster_which_beats_the_file() {
    let size = |value| [("message.max.bytes", value)];
    let max = |config: &BrokerConfig| config.topic([]).get(topic::MAX_MESSAGE_BYTES);
    let (base, all) = (file(&size("1")), file(&size("1")).with_dynamic(size("2"), size("3")));
    assert_eq!([max(&file(&[])), max(&base), max(&base.with_dynamic(size("2"), [])), max(&all)], [1_048_588, 1, 2, 3]);
    assert_eq!(
        shown(all.topic([("max.message.bytes", " +4")]).describe(), "max.message.bytes"),
        "4 from Topic < Topic max.message.bytes=4 < DynamicBroker message.max.bytes=3 \
         < DynamicCluster message.max.bytes=2 < File message.max.bytes=1 < Default message.max.bytes=1048588"
    );
    assert_eq!(
        shown(all.describe_cluster(), "message.max.bytes"),
        "2 from DynamicCluster < DynamicCluster message.max.bytes=2"
    );
}

#[test]
fn the_finest_unit_that_is_set_gives_the_retention_time() {
    let retention = |pairs: &[(&str, &str)]| file(pairs).topic([]).get(topic::RETENTION_MS);
    assert_eq!(retention(&[("log.retention.hours", "2")]), 7_200_000);
    assert_eq!(retention(&[("log.retention.hours", "2"), ("log.retention.minutes", "1")]), 60_000);
    assert_eq!(retention(&[("log.retention.hours", "2"), ("log.retention.ms", "5")]), 5);
    assert_eq!(retention(&[("log.retention.hours", "-7")]), -1);
}

#[test]
fn a_dynamic_value_that_cannot_apply_is_passed_over() {
    let config =
        file(&[]).with_dynamic([("num.partitions", "9"), ("cordoned.log.dirs", "*")], [("min.insync.replicas", "x")]);
    assert_eq!(config, file(&[]));
    assert_eq!(config.topic([("retention.ms", "soon")]).get(topic::RETENTION_MS), 604_800_000);
}

#[test]
fn passwords_and_unknown_settings_are_never_shown() {
    let config =
        file(&[("plug.in.secret", "hunter2")]).with_dynamic([], [("listener.name.a.ssl.key.password", "hunter2")]);
    assert!(!format!("{config:?} {:?}", config.describe()).contains("hunter2"));
    assert_eq!(shown(config.describe(), "plug.in.secret"), "null from File < File plug.in.secret=null");
}

#[test]
fn values_are_described_in_javas_spelling() {
    let own =
        [("min.cleanable.dirty.ratio", "0.0001"), ("cleanup.policy", "compact , delete"), ("preallocate", "TRUE")];
    let entries = file(&[]).topic(own).describe();
    let value = |name| entries.iter().find(|entry| entry.name == name).unwrap().value.as_deref().unwrap();
    assert_eq!(own.map(|(name, _)| value(name)), ["1.0E-4", "compact,delete", "true"]);
}

#[test]
fn a_topics_values_are_checked_by_kafkas_rules() {
    let check = |own: &[(&str, &str)]| file(&[]).validate_topic(own.iter().copied());
    let fine = [("cleanup.policy", ""), ("retention.ms", "-1"), ("leader.replication.throttled.replicas", "0:1, 1:2")];
    assert_eq!(check(&fine), Ok(()));
    for (own, expected) in [
        (&[("log.retention.ms", "1")][..], "Unknown topic config name: log.retention.ms. Did you mean retention.ms?"),
        (&[("segment.bytes", "1024")], "from 1048576 to"),
        (&[("cleanup.policy", "compact,keep")], "a list out of compact, delete"),
        (&[("compression.gzip.level", "0")], "-1, or a whole number from 1 to 9"),
        (&[("min.cleanable.dirty.ratio", "NaN")], "a number from 0 to 1"),
        (&[("follower.replication.throttled.replicas", "0:1,*")], "PARTITION:BROKER"),
        (&[("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")], "above max.compaction.lag.ms"),
        (&[("remote.storage.enable", "true")], "remote.log.storage.system.enable"),
    ] {
        let ApiError { code, message } = check(own).unwrap_err();
        assert!(code == ErrorCode::INVALID_CONFIG && message.as_ref().unwrap().contains(expected), "{message:?}");
    }
}

#[test]
fn a_groups_values_stay_within_the_brokers_bounds() {
    let check = |value| file(&[]).validate_group([("consumer.session.timeout.ms", value)]).map_err(|error| error.code);
    assert_eq!(
        ["45000", "44999", "60001"].map(check),
        [Ok(()), Err(ErrorCode::INVALID_CONFIG), Err(ErrorCode::INVALID_CONFIG)]
    );
}

#[test]
fn only_dynamic_settings_change_and_some_only_for_one_broker() {
    let passes = |name, value| [false, true].map(|one| file(&[]).validate_dynamic([(name, value)], one).is_ok());
    assert_eq!(passes("log.retention.ms", "1000"), [true, true]);
    assert_eq!(passes("leader.replication.throttled.rate", "1000"), [true, true]);
    assert_eq!(passes("a.plug.ins.own", "x"), [true, true]);
    assert_eq!(passes("cordoned.log.dirs", "/tmp/kafka-logs"), [false, true]);
    for (name, value) in [
        ("log.retention.hours", "1"),
        ("log.retention.ms", "0"),
        ("listeners", "A://:1"),
        ("num.io.threads", "17"),
        ("cordoned.log.dirs", "/x"),
    ] {
        assert_eq!(passes(name, value), [false, false], "{name}");
    }
}
