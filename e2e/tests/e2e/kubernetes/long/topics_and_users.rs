//! Mistakes with topics and users, and what the operator tells of them.

use std::process::Command;

use kraftd_e2e::kubernetes::{
    Clients, KafkaCluster, Namespace, OPERATOR_NAMESPACE, Prober, active_operator, helm, in_time, kubectl, text,
};
use kraftd_e2e::{Port, Process, Scratch, attempt, e2e_dir, eventually, run};
use serde_json::{Value, json};

use super::chart::Reinstall;
use crate::kubernetes::resources::{apply, events, guarded, look_again, wait_for};
use crate::kubernetes::security::{add_user, by_password, logs_in};

/// The active operator's samples for this cluster.
fn samples(cluster: &KafkaCluster, metric: &str) -> Vec<String> {
    let port = Port::claim();
    let scratch = Scratch::create();
    let pod = text(&active_operator(), "/metadata/name").to_owned();
    let line = format!("port-forward -n {OPERATOR_NAMESPACE} {pod} {}:http", port.number());
    let forward = Process::spawn(&mut kubectl(&line), &scratch.path().join("forward.log"));
    eventually("the port is forwarded", || forward.output().contains("Forwarding from"));
    let url = format!("http://{}/metrics", port.endpoint());
    let page = run(Command::new("curl").args(["--silent", "--fail", "--noproxy", "*", &url]));
    let start = format!("{metric}{{namespace=\"{}\",kafka_cluster=\"demo\",", cluster.name);
    page.lines().filter_map(|line| line.strip_prefix(&start)).map(str::to_owned).collect()
}

#[test]
fn a_topic_that_has_vanished_stays_lost_until_a_person_accepts_that_and_new_replicas_are_throttled() {
    let spec = json!({"replicas": 2, "controllers": {"combined": true}, "rebalance": {"bytesPerSecond": "1Ki"}});
    let cluster = KafkaCluster::start(&spec);
    let clients = Clients::start(&cluster);
    let orders = |replicas: u8| json!({"partitions": 1, "replicas": replicas});
    let id = |status: Value| text(&status, "/topicId").to_owned();
    let accept = || {
        cluster.kubectl("annotate kft orders kraftd.io/accept-data-loss=true");
        let id = id(wait_for(&cluster, "kft/orders", "Ready"));
        in_time("the consent is used up", || !cluster.kubectl("get kft orders -o yaml").contains("accept-data-loss"));
        id
    };
    let first = id(apply(&cluster, "KafkaTopic", "orders", orders(1), "Ready"));

    clients.topics("--delete --topic orders");
    look_again(&cluster, "kft");
    wait_for(&cluster, "kft/orders", "TopicLost");
    let not_ready = || samples(&cluster, "kraftd_resources_not_ready");
    in_time("it is counted", || not_ready() == ["kind=\"KafkaTopic\"} 1", "kind=\"KafkaUser\"} 0"]);

    // As a restore brings it back: with its annotations, and no status.
    let old = cluster.get("kft/orders");
    cluster.kubectl("delete kft orders");
    let metadata = json!({"name": "orders", "annotations": old["metadata"]["annotations"]});
    cluster.apply(
        &json!({"apiVersion": old["apiVersion"], "kind": old["kind"], "metadata": metadata, "spec": old["spec"]}),
    );
    let status = wait_for(&cluster, "kft/orders", "TopicLost");
    assert!(text(&status, "/conditions/0/message").contains(&first), "{status}");
    assert!(!cluster.kubectl(&format!("exec clients -- kcat -b {} -L", cluster.bootstrap())).contains("orders"));
    let second = accept();
    assert_eq!(events(&cluster, "orders", "TopicCreated").len(), 2);

    // Something makes it again, as a producer does where topics are created at first use.
    clients.topics("--delete --topic orders");
    clients.topics("--create --topic orders --partitions 1 --replication-factor 1");
    look_again(&cluster, "kft");
    in_time("the other topic is noticed", || cluster.kubectl("get kft orders -o json").contains("has made another"));
    let third = accept();
    assert!(first != second && second != third);

    // More than the throttle lets through in the test's time.
    let producer = format!("exec -i clients -- kcat -P -b {} -t orders", cluster.bootstrap());
    let records = format!("{}\n", "x".repeat(100_000)).repeat(80);
    assert!(attempt(&mut cluster.command(&producer), &records).status.success());
    apply(&cluster, "KafkaTopic", "orders", orders(2), "Reassigning");
    let described = clients.topics("--describe --topic orders");
    assert!(
        described.contains("follower.replication.throttled.replicas") && described.contains("Adding"),
        "{described}"
    );
    cluster.edit(&json!({"rebalance": {"bytesPerSecond": "50Mi"}}));
    assert_eq!(wait_for(&cluster, "kft/orders", "Ready")["replicas"], 2);
    cluster.wait_for("Rebalancing", "False", "Idle");
    in_time("the throttles are lifted", || !clients.topics("--describe --topic orders").contains("throttled"));
    assert_eq!(events(&cluster, "orders", "TopicChanged"), ["Changing the replicas to 2"]);
}

/// Takes from the operator's role its rights to one resource, until it is dropped.
pub struct Blindfold {
    role: String,
    rules: Value,
}

impl Blindfold {
    pub fn put_on(resource: &str) -> Self {
        let roles = run(&mut kubectl("get clusterroles -o name"));
        let role = roles.lines().find(|it| it.contains("kraftd") && it.ends_with("-clusters")).unwrap().to_owned();
        let rules = serde_json::from_str(&run(&mut kubectl(&format!("get {role} -o jsonpath={{.rules}}")))).unwrap();
        let blindfold = Self { role, rules };
        blindfold.grant(&blindfold.rules.to_string().replace(resource, "nothing"));
        blindfold
    }

    fn grant(&self, rules: &str) {
        run(&mut kubectl(&format!("patch {} --field-manager helm --type merge -p {{\"rules\":{rules}}}", self.role)));
    }
}

impl Drop for Blindfold {
    fn drop(&mut self) {
        self.grant(&self.rules.to_string());
    }
}

#[test]
fn a_users_slips_are_named_and_a_clusters_figures_last_until_it_is_deleted() {
    let cluster = KafkaCluster::start(&guarded());
    let clients = Clients::start(&cluster);
    let user = |spec, reason| apply(&cluster, "KafkaUser", "ann", spec, reason);
    let given = json!({"authentication": {"type": "Scram", "passwordSecret": {"name": "database"}}});
    let relabel = |label: &str, reason| {
        cluster.kubectl(&format!("label secret database --overwrite kraftd.io/password-for{label}"));
        look_again(&cluster, "kfu");
        wait_for(&cluster, "kfu/ann", reason);
    };
    cluster.kubectl("create secret generic database --from-literal password=first");
    user(given.clone(), "PasswordNotShared");
    assert_eq!(cluster.kubectl("get secret ann ann-credential-copy --ignore-not-found"), "");
    relabel("=ann", "Ready");
    let login = by_password(&cluster, "ann", "SCRAM-SHA-512");

    // A user whose Secret has never had the label, as after an upgrade, is in this state too.
    relabel("=eve", "PasswordNotShared");
    cluster.kubectl(r#"patch secret database -p {"stringData":{"password":"second"}}"#);
    user(json!({"authentication": given["authentication"], "quotas": {"requestPercentage": 100}}), "PasswordNotShared");
    assert_eq!(cluster.secret("ann", "password"), "first");
    in_time("the old password works", || logs_in(&clients, &cluster.listener("scram"), &login));
    relabel("=ANY", "Ready");
    assert_eq!(cluster.secret("ann", "password"), "second");

    let acls = json!([{"resource": {"type": "Topic", "name": "orders-*"}, "operations": ["Read"]}]);
    user(json!({"authentication": given["authentication"], "acls": acls}), "InvalidAcl");
    cluster.kubectl("delete kfu ann --cascade=foreground --timeout 60s");
    assert_eq!(cluster.kubectl("get secret ann ann-credential-copy --ignore-not-found"), "");

    add_user(&cluster, "bob", "Tls");
    let ends = || samples(&cluster, "kraftd_certificate_expiry_timestamp_seconds");
    let ends = in_time("the user's certificate is counted", || Some(ends()).filter(|ends| ends.len() == 4));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for (secret, days) in [("bob", 364), ("demo-broker-0-tls", 364), ("demo-client-ca", 3649), ("demo-node-ca", 3649)] {
        let end = ends.iter().find_map(|it| it.strip_prefix(&format!("secret=\"{secret}\"}} "))).unwrap();
        assert_eq!((end.parse::<u64>().unwrap() - now - 1) / 86_400, days, "{secret}");
    }

    let conditions = || samples(&cluster, "kraftd_cluster_condition");
    let blindfold = Blindfold::put_on("persistentvolumeclaims");
    run(&mut kubectl(&format!("delete pods --all -n {OPERATOR_NAMESPACE}")));
    run(&mut kubectl(&format!("wait pods --all -n {OPERATOR_NAMESPACE} --for condition=Ready --timeout 2m")));
    in_time("an operator that cannot reconcile has them", || conditions().contains(&"condition=\"Ready\"} 1".into()));
    drop(blindfold);
    cluster.kubectl("delete kfc demo");
    in_time("they go with the cluster", || conditions().is_empty());
}

#[test]
fn a_user_who_was_deleted_while_its_cluster_was_gone_or_stopped_never_logs_in_again() {
    let cluster = KafkaCluster::start(&guarded());
    let clients = Clients::start(&cluster);
    let prober = Prober::start(&cluster);
    let address = cluster.listener("scram");
    let [ann, eve, joe] = ["ann", "eve", "joe"].map(|name| {
        add_user(&cluster, name, "Scram");
        by_password(&cluster, name, "SCRAM-SHA-512")
    });
    in_time("the users log in", || [&ann, &eve, &joe].iter().all(|login| logs_in(&clients, &address, login)));
    let returns_without = |deleted: &[(&str, String)], bring_back: &dyn Fn()| {
        // Users are kept through the brokers that the status calls ready, so this holds the removal back.
        let blindfold = Blindfold::put_on("kafkaclusters/status");
        bring_back();
        let pod = in_time("the broker serves", || {
            let is_ready = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == true;
            cluster.pods().into_iter().find(is_ready)
        });
        prober.assert_kept_from(&[format!("{}:9093", text(&pod, "/status/podIP"))]);
        assert!(!logs_in(&clients, &address, deleted));
        cluster.kubectl("get secret demo-removed-users");

        drop(blindfold);
        in_time("another user logs in", || logs_in(&clients, &address, &eve));
        assert!(!logs_in(&clients, &address, deleted));
        cluster.wait_until_ready();
        prober.assert_reaches(&format!("{}:9093", text(&cluster.pods()[0], "/status/podIP")));
    };

    cluster.kubectl("delete kfc demo --cascade=foreground");
    cluster.kubectl("delete kfu joe --timeout 60s");
    returns_without(&joe, &|| cluster.apply(&KafkaCluster::manifest("demo", &guarded())));

    cluster.edit(&json!({"stopped": true}));
    in_time("it has stopped", || cluster.pods().is_empty() && cluster.status()["nodes"][0]["state"] == "Stopped");
    cluster.kubectl("delete kfu ann --wait=false");
    cluster.kubectl("wait secret/demo-removed-users --for create --timeout 60s");
    returns_without(&ann, &|| cluster.edit(&json!({"stopped": false})));
    assert_eq!(cluster.kubectl("get kfu ann --ignore-not-found"), "");
}

#[test]
fn a_new_secret_name_keeps_the_password_and_the_secret_that_applications_mount() {
    let cluster = KafkaCluster::start(&guarded());
    add_user(&cluster, "ann", "Scram");
    let password = cluster.secret("ann", "password");
    let spec = json!({"authentication": {"type": "Scram"}, "secretName": "elsewhere"});
    assert_eq!(apply(&cluster, "KafkaUser", "ann", spec, "Ready")["secretName"], "elsewhere");
    assert_eq!(cluster.secret("elsewhere", "password"), password);
    assert_eq!(cluster.secret("ann", "password"), password);
}

#[test]
fn the_manuals_command_lets_a_namespace_go_once_the_operator_is_uninstalled() {
    let namespace = Namespace::create();
    apply(&namespace, "KafkaUser", "ann", json!({"authentication": {"type": "Scram"}}), "ClusterNotFound");
    apply(&namespace, "KafkaTopic", "orders", json!({"whenDeleted": "Delete"}), "ClusterNotFound");
    let _reinstall = Reinstall;
    run(helm("uninstall").arg("--wait"));
    in_time("no operator runs", || run(&mut kubectl(&format!("get pods -n {OPERATOR_NAMESPACE} -o name"))).is_empty());
    assert_eq!(namespace.kubectl("get kft,kfu -o jsonpath={..finalizers}").matches("kraftd.io/").count(), 2);

    let manual = std::fs::read_to_string(e2e_dir().with_file_name("docs").join("topics-and-users.md")).unwrap();
    let step = manual.split("```").find(|block| block.contains("finalizers") && block.starts_with("sh\n")).unwrap();
    let script = step["sh\n".len()..].replace("NAMESPACE", &namespace.name);
    run(Command::new("sh").args(["-ec", &script]).env("KUBECONFIG", std::env::var_os("KRAFTD_KUBECONFIG").unwrap()));
    run(&mut kubectl(&format!("delete namespace {} --timeout 2m", namespace.name)));
}
