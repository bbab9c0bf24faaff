//! Other namespaces' topics and users. Each line of the manual's threat model is tried here.

use std::fs;

use kraftd_client::session::{Login, Mechanism};
use kraftd_e2e::kubernetes::{KafkaCluster, Namespace, in_time, kubectl, registry, text};
use kraftd_e2e::{Batch, Client, Process, Scratch, Topic, apache_kafka, attempt, e2e_dir, groups, run};
use kraftd_wire::{Endpoint, ErrorCode};
use serde_json::{Value, json};

use super::topics_and_users::Blindfold;
use crate::kubernetes::resources::wait_for;
use crate::kubernetes::tools::{plugin, shown};

const EARLIEST: i64 = -2;

fn spec(namespace: &Namespace, mut terms: Value) -> Value {
    terms["namespaceSelector"] = json!({"matchLabels": {"kafka": namespace.name}});
    json!({
        "replicas": 1,
        "controllers": {"combined": true},
        "listeners": [{"name": "scram", "port": 9093, "authentication": {"type": "Scram"}}],
        "authorization": {},
        "tenants": [terms],
    })
}

fn start(terms: Value) -> KafkaCluster {
    let namespace = Namespace::create();
    let spec = spec(&namespace, terms);
    let cluster = KafkaCluster::create_in(namespace, &spec);
    cluster.wait_until_ready();
    cluster
}

struct Team<'a> {
    cluster: &'a KafkaCluster,
    namespace: Namespace,
}

impl<'a> Team<'a> {
    fn of(cluster: &'a KafkaCluster, namespace: Namespace) -> Self {
        let team = Self { cluster, namespace };
        team.label(&format!("kafka={}", cluster.name));
        team
    }

    fn label(&self, change: &str) {
        self.namespace.kubectl(&format!("label namespace {} {change}", self.namespace.name));
    }

    /// In Kafka.
    fn name(&self, own: &str) -> String {
        format!("{}.{own}", self.namespace.name)
    }

    #[track_caller]
    fn apply(&self, kind: &str, name: &str, mut spec: Value, reason: &str) -> Value {
        if spec["cluster"].is_null() {
            spec["cluster"] = json!({"name": "demo", "namespace": self.cluster.name});
        }
        self.namespace.apply(
            &json!({"apiVersion": "kraftd.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}),
        );
        wait_for(&self.namespace, &format!("{kind}/{name}"), reason)
    }

    #[track_caller]
    fn topic(&self, name: &str, spec: Value, reason: &str) -> Value {
        self.apply("KafkaTopic", name, spec, reason)
    }

    /// One that asks for all that there is, and for `more`.
    #[track_caller]
    fn user(&self, name: &str, more: &[Value], reason: &str) -> Value {
        let all = ["Topic", "Group", "TransactionalId"]
            .map(|kind| json!({"resource": {"type": kind, "name": "*"}, "operations": ["All"]}));
        self.apply(
            "KafkaUser",
            name,
            json!({"authentication": {"type": "Scram"}, "acls": ([&all[..], more].concat())}),
            reason,
        )
    }

    /// Of a user's Secret.
    fn entry(&self, user: &str, key: &str) -> String {
        let template = format!("go-template={{{{index .data {key:?} | base64decode}}}}");
        run(self.namespace.command(&format!("get secret {user} -o")).arg(template))
    }

    /// With nothing but the user's Secret.
    fn login(&self, user: &str) -> Login {
        Login {
            mechanism: Mechanism::Scram(kraftd_auth::scram::Mechanism::Sha512),
            user: self.entry(user, "username"),
            password: self.entry(user, "password"),
        }
    }
}

fn log_in(cluster: &KafkaCluster, login: &Login) -> Option<Client> {
    let address = Endpoint::new(text(&cluster.get("pod/demo-broker-0"), "/status/podIP"), 9093);
    Client::try_open_as(&address, Some(login.clone())).ok()
}

fn topic_of(status: &Value) -> Topic {
    Topic { name: text(status, "/topicName").to_owned(), id: text(status, "/topicId").parse().unwrap() }
}

fn visible(client: &mut Client) -> Vec<String> {
    let mut names = Vec::from_iter(client.try_metadata().unwrap().topics.into_iter().filter_map(|topic| topic.name));
    names.sort();
    names
}

fn write(client: &mut Client, topic: &Topic) -> ErrorCode {
    client.produce(topic, 0, -1, Batch::of(["a", "b", "c"]).encode()).error_code
}

fn message(status: &Value) -> &str {
    text(status, "/conditions/0/message")
}

fn small(partitions: i32) -> Value {
    json!({"partitions": partitions, "config": {"retention.bytes": 4 << 20}})
}

#[test]
fn a_tenant_has_what_is_under_its_prefix_or_is_shared_with_it_and_no_more() {
    let namespace = Namespace::create();
    let terms =
        json!({"maxPartitions": 5, "maxUsers": 2, "maxBytes": "30Mi", "quotas": {"producerByteRate": 1_000_000}});
    let cluster = &start(terms);
    let [shop, bank] = &[namespace, Namespace::create()].map(|namespace| Team::of(cluster, namespace));
    let accounts = topic_of(&bank.topic("accounts", small(1), "Ready"));
    let orders = topic_of(&shop.topic("orders", small(1), "Ready"));
    assert_eq!(orders.name, shop.name("orders"));
    assert_eq!(shop.user("api", &[], "Ready")["principal"], format!("User:{}", shop.name("api")));
    let client = &mut log_in(cluster, &shop.login("api")).unwrap();
    assert_eq!(
        [write(client, &orders), write(client, &accounts)],
        [ErrorCode::NONE, ErrorCode::TOPIC_AUTHORIZATION_FAILED]
    );

    names_and_rights_stay_under_the_prefix(shop, client, &accounts);
    limits_hold(shop);

    let mut shared = small(1);
    shared["readers"] = json!([{"namespace": shop.namespace.name, "user": "api"}]);
    bank.topic("accounts", shared, "Ready");
    assert_eq!(client.fetch(&accounts, 0, kraftd_wire::Offset(0)).error_code, ErrorCode::NONE);
    assert_eq!(write(client, &accounts), ErrorCode::TOPIC_AUTHORIZATION_FAILED);

    let group = shop.name("api");
    in_time("the offset is committed", || {
        client.call(&groups::find(&group, 0));
        client.call(&groups::commit(&group, &orders, 0, 1)).topics[0].partitions[0].error_code.is_ok()
    });
    let listing = in_time("the tenant sees its lag", || {
        Some(shown(&shop.namespace, "access")).filter(|it| it.contains(&format!("The group {group} has a lag of 2")))
    });
    assert!(
        listing.contains("maxPartitions 5") && listing.contains(&format!("Topic {}: Read", accounts.name)),
        "{listing}"
    );
    assert!(shop.namespace.get("kft/orders")["status"]["sizeBytes"].as_u64() > Some(0));
    bank.topic("accounts", small(1), "Ready");
    assert!(!visible(client).contains(&accounts.name));

    // The owner's own resources and super users keep out of a tenant's names, and it out of theirs.
    let local =
        |kind: &str, name: &str, spec| crate::kubernetes::resources::apply(cluster, kind, name, spec, "Conflict");
    local("KafkaTopic", &orders.name, json!({"whenDeleted": "Delete"}));
    local("KafkaUser", &group, json!({"authentication": {"type": "Scram"}}));
    cluster.kubectl("delete kft,kfu --all --timeout 60s");
    assert_eq!(write(&mut log_in(cluster, &shop.login("api")).unwrap(), &orders), ErrorCode::NONE);
    cluster.edit(&json!({"authorization": {"superUsers": [format!("User:{group}")]}}));
    wait_for(&shop.namespace, "kfu/api", "Conflict");
    cluster.wait_until_ready();
    assert!(log_in(cluster, &shop.login("api")).is_none());
}

fn names_and_rights_stay_under_the_prefix(shop: &Team, client: &mut Client, theirs: &Topic) {
    let mut taking = small(1);
    taking["topicName"] = json!(theirs.name);
    taking["whenDeleted"] = json!("Delete");
    assert_eq!(shop.topic("taking", taking, "Ready")["topicName"], shop.name(&theirs.name));
    shop.namespace.kubectl("delete kft taking --timeout 60s");
    let rule = |resource: Value, operation| json!({"resource": resource, "operations": [operation]});
    let beyond = [
        rule(json!({"type": "Topic", "name": theirs.name}), "Read"),
        rule(json!({"type": "Topic", "name": "kraftd", "prefix": true}), "Read"),
        rule(json!({"type": "Topic", "name": "*"}), "Create"),
        rule(json!({"type": "Cluster"}), "All"),
    ];
    shop.user("api", &beyond, "Forbidden");
    assert_eq!(visible(client), [shop.name("orders")]);
    let new = kraftd_protocol::create_topics_request::CreatableTopic {
        name: shop.name("new"),
        num_partitions: 1,
        replication_factor: 1,
        ..Default::default()
    };
    let created = client.call(&kraftd_protocol::CreateTopicsRequest { topics: vec![new], ..Default::default() });
    assert_eq!(created.topics[0].error_code, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    assert_eq!(
        client.call(&groups::find("other", 0)).coordinators[0].error_code,
        ErrorCode::GROUP_AUTHORIZATION_FAILED
    );
    shop.user("api", &[], "Ready");
    shop.topic("throttled", json!({"config": {"leader.replication.throttled.replicas": "*"}}), "Forbidden");
    shop.namespace.kubectl("delete kft throttled");
}

fn limits_hold(shop: &Team) {
    assert!(message(&shop.topic("big", small(5), "OverLimit")).contains("maxPartitions"));
    assert!(message(&shop.topic("big", json!({"partitions": 1}), "OverLimit")).contains("retention.bytes"));
    assert!(
        message(&shop.topic("big", json!({"config": {"retention.bytes": 21 << 20}}), "OverLimit")).contains("maxBytes")
    );
    shop.topic("big", small(4), "Ready");
    shop.namespace.kubectl("delete kft big");
    shop.topic("next", small(1), "OverLimit");
    shop.namespace.kubectl("delete kft next");

    shop.user("second", &[], "Ready");
    shop.user("third", &[], "OverLimit");
    let second = shop.login("second");
    shop.namespace.kubectl("delete kfu third --timeout 60s");
    // The operator puts a finalizer back, but not on what is being deleted.
    shop.namespace.kubectl(r#"patch kfu second --type merge -p {"metadata":{"finalizers":["example.com/hold"]}}"#);
    shop.namespace.kubectl("delete kfu second --wait=false");
    shop.namespace.kubectl(r#"patch kfu second --type merge -p {"metadata":{"finalizers":null}}"#);
    in_time("the user is gone all the same", || log_in(shop.cluster, &second).is_none());
    assert!(shown(shop.cluster, "quotas list").contains("1000000"));
}

#[test]
fn a_namespace_that_leaves_keeps_its_data_and_one_that_is_made_again_needs_consent() {
    let cluster = &start(json!({}));
    let unguarded = r#"patch kfc demo --type merge -p {"spec":{"tenants":null,"authorization":null}}"#;
    assert!(attempt(&mut cluster.command(unguarded), "").stderr.contains("remove tenants first"));
    let shop = Team { cluster, namespace: Namespace::create() };
    let refused = shop.topic("orders", small(1), "NotAdmitted");
    let astray = shop.topic("astray", json!({"cluster": {"name": "none", "namespace": cluster.name}}), "NotAdmitted");
    assert_eq!(message(&refused).replace("demo", "none"), message(&astray));

    shop.label(&format!("kafka={}", cluster.name));
    let orders = topic_of(&wait_for(&shop.namespace, "kft/orders", "Ready"));
    shop.user("api", &[], "Ready");
    let login = shop.login("api");
    assert_eq!(write(&mut log_in(cluster, &login).unwrap(), &orders), ErrorCode::NONE);
    let mut edited = cluster.get("kfc/demo");
    edited["spec"]["tenants"] = json!([]);
    let previewed = plugin(cluster, "preview -f -", &edited.to_string());
    assert_eq!(previewed.status.code(), Some(4), "{previewed:?}");
    assert!(previewed.stdout.contains(&format!("Removing the users and rights of {},", shop.namespace.name)));
    shop.label("kafka-");
    wait_for(&shop.namespace, "kfu/api", "NotAdmitted");
    assert!(log_in(cluster, &login).is_none());
    shop.label(&format!("kafka={}", cluster.name));
    wait_for(&shop.namespace, "kfu/api", "Ready");
    assert!(log_in(cluster, &login).is_some());

    let name = &shop.namespace.name;
    run(&mut kubectl(&format!("delete namespace {name} --timeout 2m")));
    run(&mut kubectl(&format!("create namespace {name}")));
    shop.label(&format!("kafka={}", cluster.name));
    let waiting = shop.topic("orders", small(1), "AwaitingConsent");
    shop.user("api", &[], "AwaitingConsent");
    assert!(log_in(cluster, &login).is_none());
    run(&mut kubectl(message(&waiting).split_once(": kubectl ").unwrap().1));
    assert_eq!(topic_of(&wait_for(&shop.namespace, "kft/orders", "Ready")).id, orders.id);
    assert_eq!(
        plugin(cluster, &format!("consume --topic {} --from-beginning --exit-at-end", orders.name), "").stdout,
        "a\nb\nc\n"
    );

    cluster.edit(
        &json!({"tenants": [{"namespaceSelector": {"matchLabels": {"kafka": cluster.name}}, "prefix": &name[..12]}]}),
    );
    Team::of(cluster, Namespace::create()).topic("overlapping", small(1), "Conflict");
}

#[test]
fn the_example_of_a_team_reads_its_topic() {
    let apply = |file: &str| {
        let manifest = fs::read_to_string(e2e_dir().with_file_name("examples").join("team").join(file)).unwrap();
        let applied = attempt(&mut kubectl("apply -f -"), &manifest.replace("localhost/", &format!("{}/", registry())));
        assert!(applied.status.success(), "{applied:?}");
    };
    let [kafka, shop] = ["kafka", "shop"].map(|name| Namespace { name: name.to_owned() });
    ["cluster.yaml", "shop.yaml"].into_iter().for_each(apply);
    kafka.kubectl("wait kfc/shared --for condition=Ready --timeout 170s");
    wait_for(&shop, "kfu/api", "Ready");
    let cluster = KafkaCluster::adopt(kafka);
    in_time("the application prints an order", || {
        plugin(&cluster, "produce --topic shop.orders", "an order\n");
        let printed = attempt(&mut shop.command("logs deployment/api"), "");
        if printed.stdout.contains("an order") { Ok(()) } else { Err(printed) }
    });
}

/// Holds the removal back, to see that the brokers are closed until then.
fn returns_without(
    cluster: &KafkaCluster,
    kept: &Login,
    departed: &[&Login],
    listed: &[String],
    bring_back: &dyn Fn(),
) {
    cluster.kubectl("wait secret/demo-removed-users --for create --timeout 60s");
    // Users are kept through the brokers that the status calls ready.
    let blindfold = Blindfold::put_on("kafkaclusters/status");
    bring_back();
    in_time("the broker runs", || {
        cluster.pods().iter().any(|it| it["status"]["containerStatuses"][0]["ready"] == true)
    });
    assert!(departed.iter().all(|login| log_in(cluster, login).is_none()));
    let list = cluster.secret("demo-removed-users", "removed-users");
    assert!(listed.iter().all(|user| list.lines().any(|line| line == user)), "{list}");

    drop(blindfold);
    cluster.kubectl("wait secret/demo-removed-users --for delete --timeout 120s");
    cluster.wait_for("Ready", "True", "Ready");
    assert!(log_in(cluster, kept).is_some());
    assert!(departed.iter().all(|login| log_in(cluster, login).is_none()));
}

#[test]
fn a_tenants_user_who_departed_while_the_cluster_was_stopped_gone_or_down_never_logs_in_again() {
    let cluster = &start(json!({}));
    let [shop, unlabelled, deleted] = &[(); 3].map(|()| Team::of(cluster, Namespace::create()));
    let users = [(shop, "kept"), (shop, "ann"), (shop, "eve"), (shop, "joe"), (unlabelled, "api"), (deleted, "api")];
    let [kept, ann, eve, joe, of_unlabelled, of_deleted] = &users.map(|(team, name)| {
        team.user(name, &[], "Ready");
        team.login(name)
    });
    let entry = |team: &Team, name: &str| format!("{}/{name}", team.namespace.name);
    assert!([ann, eve, joe, of_unlabelled, of_deleted].iter().all(|login| log_in(cluster, login).is_some()));

    cluster.edit(&json!({"stopped": true}));
    in_time("it has stopped", || cluster.pods().is_empty() && cluster.status()["nodes"][0]["state"] == "Stopped");
    shop.namespace.kubectl("delete kfu ann --wait=false");
    shop.namespace.kubectl(r#"patch kfu eve --type merge -p {"metadata":{"finalizers":null}}"#);
    shop.namespace.kubectl("delete kfu eve");
    unlabelled.label("kafka-");
    let listed = [entry(shop, "ann"), entry(shop, "eve"), entry(unlabelled, "api")];
    returns_without(cluster, kept, &[ann, eve, of_unlabelled], &listed, &|| cluster.edit(&json!({"stopped": false})));
    shop.namespace.kubectl("wait kfu/ann --for delete --timeout 60s");

    cluster.kubectl("delete kfc demo --cascade=foreground");
    run(&mut kubectl(&format!("delete namespace {} --timeout 2m", deleted.namespace.name)));
    let manifest = KafkaCluster::manifest("demo", &spec(cluster, json!({})));
    returns_without(cluster, kept, &[of_deleted], &[entry(deleted, "api")], &|| cluster.apply(&manifest));

    cluster.edit(&json!({"podTemplate": {"nodeSelector": {"example.com/machine": "none"}}}));
    in_time("it is down", || cluster.pods().iter().any(|pod| pod["spec"]["nodeName"].is_null()));
    in_time("the status says so", || cluster.status()["nodes"][0]["state"] != "Ready");
    shop.namespace.kubectl("delete kfu joe --wait=false");
    returns_without(cluster, kept, &[joe], &[entry(shop, "joe")], &|| cluster.edit(&json!({"podTemplate": null})));
}

#[test]
fn a_tenant_waits_for_the_restart_that_closes_the_cluster_and_slips_are_told_of() {
    const OPEN: &str = "allow.everyone.if.no.acl.found";
    let [own, other] = [(); 2].map(|()| Namespace::create());
    let mut open = spec(&own, json!({}));
    let tenants = open["tenants"].take();
    open["config"] = json!({OPEN: true});
    let cluster = &KafkaCluster::create_in(own, &open);
    cluster.wait_until_ready();
    let shop = Team::of(cluster, other);
    cluster.edit(&json!({"config": null, "tenants": tenants, "nodes": [{"id": 0, "hold": true}]}));
    shop.user("api", &[], "AwaitingRestart");
    assert_eq!(shop.namespace.kubectl("get secrets -o name"), "");
    cluster.edit(&json!({"nodes": null}));
    wait_for(&shop.namespace, "kfu/api", "Ready");

    cluster.edit(&json!({"authorization": {"superUsers": [format!("User:{}", shop.name("admin"))]}}));
    cluster.wait_for("Ready", "True", "Ready");
    cluster.edit(&json!({"authorization": {"superUsers": null}, "nodes": [{"id": 0, "hold": true}]}));
    shop.user("admin", &[], "Conflict");
    cluster.edit(&json!({"nodes": null}));
    wait_for(&shop.namespace, "kfu/admin", "Ready");

    shop.topic("old", json!({"partitions": 2}), "Ready");
    shop.namespace.kubectl("delete kft old");
    shop.topic("orders", json!({"readers": [{"user": "api"}, {"user": "apj"}]}), "Ready");
    let listing = shown(&shop.namespace, "access");
    let unknown = format!("has no KafkaUser {}/apj.", shop.namespace.name);
    assert!(listing.contains(&shop.name("old: partitions 2")) && listing.contains(&unknown), "{listing}");

    cluster.edit(&json!({"tenants": [{"namespaceSelector": {"matchLabels": {"kafak": cluster.name}}}]}));
    let slips = ["matches no other namespace".to_owned(), format!("matches {} any more", shop.namespace.name)];
    in_time("the status tells of it", || {
        let warnings = cluster.status()["warnings"].to_string();
        if slips.iter().all(|slip| warnings.contains(slip)) { Ok(()) } else { Err(warnings) }
    });
}

/// Applies the manual's resources for Kafka Streams in a team's namespace, with the application's input and output.
fn declare_streams(team: &Team) -> Topic {
    let manual = fs::read_to_string(e2e_dir().with_file_name("docs").join("tenants.md")).unwrap();
    let example = manual.split("```").find(|block| block.contains("sums-changelog")).unwrap();
    let mut repartition = None;
    for document in example["yaml".len()..].split("---") {
        let mut resource: Value = serde_yaml::from_str(document).unwrap();
        resource["spec"]["cluster"] = Value::Null;
        let name = text(&resource, "/metadata/name");
        let status = team.apply(text(&resource, "/kind"), name, resource["spec"].clone(), "Ready");
        repartition = repartition.or(name.ends_with("-repartition").then(|| topic_of(&status)));
    }
    for name in ["orders", "sums"] {
        team.topic(name, json!({"partitions": 3}), "Ready");
    }
    repartition.unwrap()
}

#[test]
fn the_manuals_streams_application_counts_and_tidies_up_with_a_tenants_rights_under_either_protocol() {
    let cluster = &start(json!({}));
    let address = text(&cluster.get("pod/demo-broker-0"), "/status/podIP").to_owned();
    for protocol in ["classic", "streams"] {
        let shop = Team::of(cluster, Namespace::create());
        let repartition = declare_streams(&shop);
        let login = shop.login("totals");
        let client = &mut log_in(cluster, &login).unwrap();
        let scratch = Scratch::create();
        // The cluster's DNS does not serve this process.
        let hosts = scratch.write("hosts", &format!("{address} {}\n", client.try_metadata().unwrap().brokers[0].host));
        let mut streams = apache_kafka::program("DigitCounter");
        // Java logs an error over the cgroups of the tests' Kubernetes, if it looks at them.
        streams.env("JAVA_TOOL_OPTIONS", format!("-Djdk.net.hosts.file={hosts} -XX:-UseContainerSupport"));
        streams
            .args([format!("{address}:9093"), shop.name("orders"), shop.name("sums")])
            .arg(scratch.path().join("state"));
        streams.args([format!("application.id={}", shop.name("totals")), format!("group.protocol={protocol}")]);
        streams.args(["replication.factor=-1", "repartition.purge.interval.ms=500"]);
        streams.args(["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=SCRAM-SHA-512"]);
        streams.arg(format!("sasl.jaas.config={}", shop.entry("totals", "sasl.jaas.config")));
        let streams = Process::spawn(&mut streams, &scratch.path().join("streams.log"));

        let produce = |numbers| plugin(cluster, &format!("produce --topic {}", shop.name("orders")), numbers);
        produce("1\n11\n21\n");
        in_time("all three are counted", || {
            let sums =
                plugin(cluster, &format!("consume --topic {} --from-beginning --exit-at-end", shop.name("sums")), "");
            if sums.stdout == "1\n2\n3\n" { Ok(()) } else { Err((sums, streams.output())) }
        });
        in_time("the repartition topic is purged", || {
            produce("2\n");
            (0..3).any(|partition| client.list_offset(&repartition, partition, EARLIEST).offset.0 > 0)
        });
        let log = streams.output();
        assert!(!log.contains("ERROR") && !log.to_lowercase().contains("authoriz"), "{log}");
    }
}
