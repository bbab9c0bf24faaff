//! Kafka's own config providers, in a node's file and in its dynamic settings.

use std::fs;

use kraftd_e2e::differential::compare_alone;
use kraftd_e2e::{Client, Cluster, Engine, Port, Roles, attempt, eventually, kraftd, sasl};
use kraftd_protocol::DescribeConfigsRequest;
use kraftd_protocol::describe_configs_request::DescribeConfigsResource;
use kraftd_wire::{ErrorCode, NodeId};

use crate::differential::configs::{SET, incremental};

const NODE: NodeId = NodeId(1);
const ENTRY: &str = "listener.name.users.plain.sasl.jaas.config";
const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

fn class(name: &str) -> String {
    format!("org.apache.kafka.common.config.provider.{name}ConfigProvider")
}

/// A node with all three providers, which may read the folder `open`. That is returned too.
fn prepare(engine: Engine) -> (Cluster, String) {
    let mut cluster = Cluster::of(1, engine, Roles::Combined).prepare();
    let open = cluster.directory().join("open").display().to_string();
    fs::create_dir(&open).unwrap();
    cluster.scratch().write("open/secrets", "# A comment\nbob = bob-secret\nrack=far");
    cluster.scratch().write("open/cy", "cy-secret");
    cluster.scratch().write("closed", "key=hunter2");
    let node = cluster.node_mut(NODE);
    node.set("config.providers", "env,file,dir")
        .set("config.providers.env.class", class("EnvVar"))
        .set("config.providers.env.param.allowlist.pattern", "OPEN_.*")
        .set("config.providers.file.class", class("File"))
        .set("config.providers.file.param.allowed.paths", &open)
        .set("config.providers.dir.class", class("Directory"));
    node.set_variable("OPEN_ANN", "ann-secret");
    node.set_variable("OPEN_BYTES", "4242");
    (cluster, open)
}

fn describe(keys: Option<&[&str]>) -> DescribeConfigsRequest {
    let resource = DescribeConfigsResource {
        resource_type: 4,
        resource_name: "1".into(),
        configuration_keys: keys.map(|keys| keys.iter().map(|&key| key.into()).collect()),
        ..Default::default()
    };
    DescribeConfigsRequest { resources: vec![resource], include_synonyms: true, ..Default::default() }
}

fn gets_in(port: &Port, user: &str, password: &str) -> bool {
    sasl::authenticate(&mut Client::open(&port.endpoint()), user, password).is_ok()
}

#[test]
fn references_give_what_they_give_on_apache_kafka() {
    let port = std::cell::RefCell::new(None);
    let start = |engine| {
        let (mut cluster, open) = prepare(engine);
        let node = cluster.node_mut(NODE);
        port.replace(Some(node.add_sasl_listener("PLAIN")));
        // Apache Kafka's storage tool resolves no references.
        node.format();
        let users = format!(
            r#"user_ann="${{env:OPEN_ANN}}" user_bob="${{file:{open}/secrets:bob}}" user_cy="${{dir:{open}:cy}}""#
        );
        node.set(ENTRY, format!("{MODULE} {users};"))
            .set("broker.rack", format!("${{file:{open}/secrets:rack}}-${{undeclared:x}}"))
            .set("log.retention.bytes", "${env:OPEN_BYTES}000");
        cluster.start_all();
        cluster
    };
    compare_alone(start, |side| {
        side.unordered("configs");
        for user in ["ann", "bob", "cy"] {
            assert!(gets_in(port.borrow().as_ref().unwrap(), user, &sasl::password(user)), "{user}");
        }
        side.call(4, &describe(Some(&["broker.rack", "log.retention.bytes", "config.providers.env.class"])));
        let class = class("EnvVar");
        for reference in ["${mine:OPEN_ANN}", "${mine:OPEN_UNSET}", "${mine:OPEN_BYTES}"] {
            let edits = [
                ("config.providers", "mine"),
                ("config.providers.mine.class", &class),
                ("message.max.bytes", reference),
            ];
            side.call(1, &incremental((4, "1"), &edits.map(|(key, value)| (SET, key, Some(value)))));
        }
        let topic = side.topic(1, &[]);
        for bytes in [4000, 4300] {
            let code =
                side.client().produce(&topic, 0, -1, kraftd_e2e::Batch::of(["x".repeat(bytes)]).encode()).error_code;
            assert_eq!(code.is_ok(), bytes < 4242);
        }
    });
}

#[test]
fn a_dynamic_reference_is_read_again_when_it_is_set_again_and_is_never_shown() {
    let (mut cluster, open) = prepare(Engine::Kraftd);
    let port = cluster.node_mut(NODE).add_sasl_listener("PLAIN");
    cluster.start_all();
    let set = |key, value: &str| {
        cluster.client().call(&incremental((4, "1"), &[(SET, key, Some(value))])).responses.remove(0)
    };
    let entry = format!(r#"{MODULE} user_cy="${{dir:{open}:cy}}";"#);
    for password in ["hunter2", "hunter22"] {
        cluster.scratch().write("open/cy", password);
        assert_eq!(set(ENTRY, &entry).error_code, ErrorCode::NONE);
        eventually("the password counts", || gets_in(&port, "cy", password));
    }
    let secret = format!("${{dir:{open}:cy}}");
    let keys = [
        "message.max.bytes",
        "cordoned.log.dirs",
        "max.connections.per.ip.overrides",
        "listener.name.users.sasl.enabled.mechanisms",
    ];
    let mut answers = Vec::from(keys.map(|key| set(key, &secret)));
    answers.push(set(ENTRY, &format!(r#"{MODULE} user_cy="${{file:{open}/../closed:key}}";"#)));
    assert!(answers.iter().all(|answer| answer.error_code == ErrorCode::INVALID_REQUEST), "{answers:?}");
    assert_eq!(set("ssl.protocol", &secret).error_code, ErrorCode::NONE);
    let described = eventually("the reference is shown", || {
        Some(format!("{:?}", cluster.client().call(&describe(None)))).filter(|text| text.contains(&secret))
    });
    let seen = format!("{answers:?} {described} {}", cluster.node(NODE).log());
    assert!(!seen.contains("hunter2"), "{seen}");
}

#[test]
fn only_an_unresolved_reference_or_a_java_provider_stands_in_the_way() {
    let (mut cluster, open) = prepare(Engine::Kraftd);
    let node = cluster.node_mut(NODE);
    node.set("log.dirs", format!("{}${{file:{open}/secrets:rack}}", node.data_dir().display())).format();
    let check =
        |node: &kraftd_e2e::Node| attempt(kraftd().args(["storage", "check", "-c"]).arg(node.config_file()), "").stdout;
    assert!(check(node).contains("Nothing stands in the way"));
    node.set("broker.rack", "${env:HOME}").set("config.providers.vault.class", "com.example.Vault");
    let listed = check(node);
    assert!(
        listed.contains("allowlist.pattern does not match") && listed.contains("cannot load Java plug-ins"),
        "{listed}"
    );
}
