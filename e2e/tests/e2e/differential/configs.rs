//! Describing, listing and altering configs.

use kraftd_e2e::differential::{compare, versions};
use kraftd_e2e::{Client, Cluster, Engine, Roles, eventually};
use kraftd_protocol::describe_configs_request::DescribeConfigsResource;
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, NodeId};

use super::metadata::by_names;
use super::unknown_topic;

pub const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
pub const GROUP: i8 = 32;

pub const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

type Resource<'a> = (i8, &'a str);
type Edit<'a> = (i8, &'a str, Option<&'a str>);

fn describe((resource_type, name): Resource, keys: &[&str]) -> DescribeConfigsRequest {
    let configuration_keys = (!keys.is_empty()).then(|| keys.iter().map(|&key| key.into()).collect());
    let resource =
        DescribeConfigsResource { resource_type, resource_name: name.into(), configuration_keys, ..Default::default() };
    DescribeConfigsRequest { resources: vec![resource], include_synonyms: true, ..Default::default() }
}

pub fn incremental((resource_type, name): Resource, edits: &[Edit]) -> IncrementalAlterConfigsRequest {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let configs = edits.iter().map(|&(config_operation, key, value)| AlterableConfig {
        name: key.into(),
        config_operation,
        value: value.map(Into::into),
        ..Default::default()
    });
    let resource = AlterConfigsResource {
        resource_type,
        resource_name: name.into(),
        configs: configs.collect(),
        ..Default::default()
    };
    IncrementalAlterConfigsRequest { resources: vec![resource], ..Default::default() }
}

fn replacing((resource_type, name): Resource, edits: &[Edit]) -> AlterConfigsRequest {
    use alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let configs = edits.iter().map(|&(_, key, value)| AlterableConfig {
        name: key.into(),
        value: value.map(Into::into),
        ..Default::default()
    });
    let resource = AlterConfigsResource {
        resource_type,
        resource_name: name.into(),
        configs: configs.collect(),
        ..Default::default()
    };
    AlterConfigsRequest { resources: vec![resource], ..Default::default() }
}

/// Waits for a change to reach the broker.
pub fn await_value(client: &mut Client, resource: Resource, key: &str, value: &str) {
    eventually(&format!("{key} is {value}"), || {
        let described = client.call(&describe(resource, &[key]));
        described.results[0].configs.iter().any(|config| config.value.as_deref() == Some(value))
    });
}

#[test]
fn a_topics_configs_with_their_sources_and_synonyms() {
    compare(|side| {
        side.unordered("configs");
        let name = side.topic(1, &[("retention.ms", "70000"), ("cleanup.policy", "compact, delete")]).name;
        for version in versions::<DescribeConfigsRequest>() {
            side.call(version, &describe((TOPIC, &name), &[]));
            let request = describe((TOPIC, &name), &["retention.ms", "no.such.key"]);
            side.call(version, &DescribeConfigsRequest { include_synonyms: false, ..request.clone() });
            side.note("from the controller", &side.cluster().connect_controller(NodeId(1)).call_at(version, &request));
        }
    });
}

#[test]
fn the_coordinators_topics_are_created_on_demand_with_their_own_settings() {
    compare(|side| {
        side.unordered("configs");
        for name in ["__consumer_offsets", "__transaction_state"] {
            let request = MetadataRequest { allow_auto_topic_creation: true, ..by_names(&[name]) };
            let topic = eventually("the topic appears", || {
                side.client().call(&request).topics.pop().filter(|it| it.error_code.is_ok())
            });
            side.note("internal, and partitions", &(topic.is_internal, topic.partitions.len()));
            side.call(4, &describe((TOPIC, name), &[]));
        }
    });
}

#[test]
fn describing_what_is_not_there() {
    compare(|side| {
        let unknown = unknown_topic().name;
        for version in versions::<DescribeConfigsRequest>() {
            for resource in [
                (TOPIC, &*unknown),
                (TOPIC, "a b"),
                (TOPIC, ""),
                (BROKER, "7"),
                (BROKER, "x"),
                (GROUP, ""),
                (0, "x"),
                (64, "x"),
            ] {
                side.call(version, &describe(resource, &[]));
            }
        }
    });
}

#[test]
fn a_brokers_configs_are_layered_over_the_clusters_and_the_files() {
    compare(|side| {
        side.unordered("configs");
        // No other case depends on this setting.
        const KEY: &str = "log.cleaner.backoff.ms";
        let keys =
            [KEY, "node.id", "min.insync.replicas", "log.retention.hours", "log.retention.ms", "ssl.key.password"];
        let steps = [
            ("", SET, "14000", "14000"),
            ("1", SET, "13000", "13000"),
            ("1", DELETE, "", "14000"),
            ("", DELETE, "", "15000"),
        ];
        for (name, operation, value, effective) in steps {
            side.call(1, &incremental((BROKER, name), &[(operation, KEY, Some(value))]));
            await_value(side.client(), (BROKER, "1"), KEY, effective);
            for version in versions::<DescribeConfigsRequest>() {
                side.call(version, &describe((BROKER, "1"), &keys));
                side.call(version, &describe((BROKER, ""), &keys));
            }
        }
    });
}

#[test]
fn a_groups_configs() {
    compare(|side| {
        const KEY: &str = "consumer.session.timeout.ms";
        let name = side.name("group");
        side.call(4, &describe((GROUP, &name), &[KEY]));
        side.call(1, &incremental((GROUP, &name), &[(SET, KEY, Some("50000"))]));
        await_value(side.client(), (GROUP, &name), KEY, "50000");
        side.call(4, &describe((GROUP, &name), &[KEY]));
        let listed =
            side.client().call(&ListConfigResourcesRequest { resource_types: vec![GROUP], ..Default::default() });
        side.note("listed", &listed.config_resources.iter().find(|resource| resource.resource_name == name));
    });
}

#[test]
fn incremental_edits_add_up_and_a_replacement_drops_the_rest() {
    compare(|side| {
        side.unordered("configs");
        for (edit_version, replace_version) in
            versions::<IncrementalAlterConfigsRequest>().into_iter().zip(versions::<AlterConfigsRequest>())
        {
            let name = side.topic(1, &[("retention.bytes", "9000000"), ("segment.ms", "9000000")]).name;
            let topic = (TOPIC, name.as_str());
            let keys = ["retention.bytes", "segment.ms", "retention.ms", "cleanup.policy"];
            let dry_run = incremental(topic, &[(DELETE, "segment.ms", None)]);
            side.call(edit_version, &IncrementalAlterConfigsRequest { validate_only: true, ..dry_run });
            side.call(
                edit_version,
                &incremental(topic, &[(APPEND, "cleanup.policy", Some("compact")), (DELETE, "retention.bytes", None)]),
            );
            side.call(
                edit_version,
                &incremental(topic, &[(SUBTRACT, "cleanup.policy", Some("delete")), (SET, "retention.ms", Some("1"))]),
            );
            await_value(side.client(), topic, "retention.ms", "1");
            side.call(4, &describe(topic, &keys));
            side.call(replace_version, &replacing(topic, &[(SET, "retention.ms", Some("2"))]));
            await_value(side.client(), topic, "retention.ms", "2");
            side.call(4, &describe(topic, &keys));
        }
    });
}

#[test]
fn edits_that_are_refused() {
    compare(|side| {
        let (name, unknown, long) = (side.topic(1, &[]).name, unknown_topic().name, vec!["0:1"; 8191].join(","));
        let topic = (TOPIC, name.as_str());
        let valid = (SET, "retention.ms", Some("1"));
        let cases: [(Resource, &[Edit]); 24] = [
            (topic, &[(SET, "no.such.key", Some("1"))]),
            (topic, &[(DELETE, "no.such.key", None)]),
            (topic, &[(SET, "retention.ms", Some("soon"))]),
            (topic, &[(SET, "retention.ms", None)]),
            (topic, &[(APPEND, "retention.ms", Some("1"))]),
            (topic, &[(APPEND, "cleanup.policy", Some("shred"))]),
            (topic, &[(APPEND, "leader.replication.throttled.replicas", Some(&long))]),
            (topic, &[valid, valid]),
            ((TOPIC, &unknown), &[valid]),
            ((TOPIC, &unknown), &[(SET, "retention.ms", Some("soon"))]),
            ((TOPIC, ""), &[valid]),
            ((TOPIC, "a b"), &[valid]),
            ((BROKER, "7"), &[]),
            ((BROKER, "x"), &[]),
            ((BROKER, "1"), &[(SET, "node.id", Some("2"))]),
            ((BROKER, "1"), &[(SET, "log.cleaner.threads", Some("many"))]),
            ((BROKER, "1"), &[(APPEND, "log.cleaner.threads", Some("1"))]),
            ((BROKER, "1"), &[(SET, "min.insync.replicas", Some("2"))]),
            ((BROKER, "1"), &[(SET, "cordoned.log.dirs", Some("/not/a/log/dir"))]),
            ((BROKER, ""), &[(DELETE, "min.insync.replicas", None)]),
            ((GROUP, ""), &[]),
            ((GROUP, "g"), &[(SET, "consumer.session.timeout.ms", Some("1"))]),
            ((GROUP, "g"), &[(SET, "no.such.key", Some("1"))]),
            ((64, "x"), &[]),
        ];
        for (resource, edits) in cases {
            for version in versions::<IncrementalAlterConfigsRequest>() {
                side.call(
                    version,
                    &IncrementalAlterConfigsRequest { validate_only: true, ..incremental(resource, edits) },
                );
            }
            for version in versions::<AlterConfigsRequest>() {
                side.call(version, &AlterConfigsRequest { validate_only: true, ..replacing(resource, edits) });
            }
        }
        let mut mixed = incremental(topic, &[valid]);
        for other in [(64, "x"), (TOPIC, &unknown), (TOPIC, &unknown)] {
            mixed.resources.extend(incremental(other, &[valid]).resources);
        }
        side.call(1, &mixed);
    });
}

#[test]
fn list_config_resources() {
    compare(|side| {
        let name = side.topic(1, &[]).name;
        side.call(0, &ListConfigResourcesRequest::default());
        for resource_types in [vec![BROKER], vec![LOGGER], vec![BROKER, 64], vec![0]] {
            side.call(1, &ListConfigResourcesRequest { resource_types, ..Default::default() });
        }
        for resource_types in [vec![], vec![TOPIC]] {
            let listed = side.client().call_at(1, &ListConfigResourcesRequest { resource_types, ..Default::default() });
            side.note(
                "the case's topic",
                &listed.config_resources.iter().find(|resource| resource.resource_name == name),
            );
        }
    });
}

#[test]
fn a_controller_that_is_asked_directly_cordons_no_directory() {
    compare(|side| {
        let request = incremental((BROKER, "1"), &[(SET, "cordoned.log.dirs", Some("*"))]);
        let answer = side.cluster().connect_controller(NodeId(1)).call(&request);
        side.note("the answer", &answer);
    });
}

/// Apache Kafka runs here without log4j, and so has no logger that could be compared.
#[test]
fn loggers_are_changed_while_a_node_runs() {
    let cluster = Cluster::of(1, Engine::Kraftd, Roles::Combined).start();
    let (mut client, loggers) = (cluster.client(), (LOGGER, "1"));
    let mut alter = |edit| client.call(&incremental(loggers, &[edit])).responses[0].error_code;
    assert_eq!(alter((SET, "nobody", Some("INFO"))), ErrorCode::INVALID_CONFIG);
    assert_eq!(alter((SET, "root", Some("LOUD"))), ErrorCode::INVALID_CONFIG);
    assert_eq!(alter((DELETE, "root", None)), ErrorCode::INVALID_REQUEST);
    assert_eq!(alter((APPEND, "root", Some("INFO"))), ErrorCode::INVALID_REQUEST);

    assert_eq!(alter((SET, "kraftd", Some("ERROR"))), ErrorCode::NONE);
    await_value(&mut cluster.client(), loggers, "kraftd_node::control", "ERROR");
    cluster.create_topic("unlogged", 1, 1, &[]);
    assert_eq!(alter((DELETE, "kraftd", None)), ErrorCode::NONE);
    cluster.create_topic("noted", 1, 1, &[]);
    let log = cluster.node(NodeId(1)).log();
    assert!(log.contains("noted") && !log.contains("unlogged"), "{log}");
}

#[test]
fn a_client_metrics_subscription_is_checked_stored_and_described() {
    compare(|side| {
        side.unordered("configs");
        let name = side.name("subscription");
        let resource = (CLIENT_METRICS, name.as_str());
        side.call(4, &describe(resource, &[]));
        side.call(4, &describe((CLIENT_METRICS, ""), &[]));
        let patterns = [
            "a=b",
            "client_id",
            "client_id=",
            "client_id=(",
            "client_id=a=b",
            "client_id=(?!a).*, client_source_port = 9",
        ];
        let others = [
            ("interval.ms", "99"),
            ("interval.ms", "3600001"),
            ("interval.ms", "x"),
            ("other", "1"),
            ("metrics", "a,,b"),
            ("metrics", "a, b,a"),
        ];
        for (key, value) in patterns.map(|pattern| ("match", pattern)).into_iter().chain(others) {
            side.call(1, &incremental(resource, &[(SET, key, Some(value))]));
        }
        side.call(1, &incremental(resource, &[(APPEND, "metrics", Some("c"))]));
        side.call(1, &incremental(resource, &[(SET, "interval.ms", Some(" 100"))]));
        await_value(side.client(), resource, "interval.ms", "100");
        side.call(4, &describe(resource, &[]));
        side.call(2, &replacing(resource, &[(SET, "metrics", Some("*"))]));
        await_value(side.client(), resource, "metrics", "*");
        for version in versions::<DescribeConfigsRequest>() {
            side.call(version, &describe(resource, &[]));
        }
        side.call(1, &incremental(resource, &[(DELETE, "metrics", None)]));
    });
}
