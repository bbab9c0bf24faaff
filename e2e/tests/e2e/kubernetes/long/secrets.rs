//! Secrets that are deleted, edited, put back to an older state, or restored.

use std::collections::BTreeMap;

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, Namespace, OPERATOR_NAMESPACE, in_time, kubectl, text};
use kraftd_e2e::{attempt, run};
use serde_json::{Value, json};

use crate::kubernetes::resources::{apply, events, guarded, look_again, wait_for};
use crate::kubernetes::security::{Settings, add_user, as_certificate, by_password, logs_in};

/// What the manual tells people to back up, and to delete with a cluster's data.
const BACKUP: &str = "secrets -l kraftd.io/cluster=demo";

type Secrets = BTreeMap<String, Value>;

fn backup(namespace: &Namespace) -> Secrets {
    namespace.list(BACKUP).into_iter().map(|it| (text(&it, "/metadata/name").to_owned(), it)).collect()
}

/// With its old labels, annotations and owners.
fn put_back(namespace: &Namespace, name: &str, old: &Value) {
    let mut secret = old.clone();
    secret["metadata"] = json!({"name": name});
    for key in ["labels", "annotations", "ownerReferences"] {
        secret["metadata"][key] = old["metadata"][key].clone();
    }
    let send = |verb| attempt(&mut namespace.command(&format!("{verb} -f -")), &secret.to_string()).status.success();
    assert!(send("create") || send("replace"), "{name} is refused");
}

#[track_caller]
fn wait_until_same(cluster: &KafkaCluster, before: &Secrets) {
    look_again(cluster, "kfu");
    in_time("every Secret is as it was", || {
        let now = backup(cluster);
        let differs = |name: &&String| now.get(*name).is_none_or(|it| it["data"] != before[*name]["data"]);
        let others: Vec<_> = before.keys().filter(differs).cloned().collect();
        if others.is_empty() { Ok(()) } else { Err(others) }
    });
}

/// Does something that no operator sees happen, and that the next one has no memory from before.
fn with_no_operator(action: impl FnOnce()) {
    struct Restart;
    impl Drop for Restart {
        fn drop(&mut self) {
            run(&mut kubectl(&format!("scale deployment --all -n {OPERATOR_NAMESPACE} --replicas 2")));
        }
    }
    let _restart = Restart;
    run(&mut kubectl(&format!("scale deployment --all -n {OPERATOR_NAMESPACE} --replicas 0")));
    in_time("no operator runs", || run(&mut kubectl(&format!("get pods -n {OPERATOR_NAMESPACE} -o name"))).is_empty());
    action();
}

/// The listeners and settings of `ann`, who has a password, and `bob`, who has a certificate.
fn logins(cluster: &KafkaCluster) -> [(&'static str, Settings); 2] {
    [("scram", by_password(cluster, "ann", "SCRAM-SHA-512")), ("mutual", as_certificate(cluster, "bob"))]
}

fn with_users() -> KafkaCluster {
    let cluster = KafkaCluster::start(&guarded());
    add_user(&cluster, "ann", "Scram");
    add_user(&cluster, "bob", "Tls");
    cluster
}

#[track_caller]
fn assert_all_log_in(cluster: &KafkaCluster, clients: &Clients, logins: &[(&str, Settings)]) {
    for (listener, settings) in logins {
        in_time(&format!("{listener} lets its user in"), || logs_in(clients, &cluster.listener(listener), settings));
    }
}

#[test]
fn deleted_edited_and_older_secrets_come_back_the_same() {
    let cluster = with_users();
    let clients = Clients::start(&cluster);
    let processes = cluster.processes();
    let older = backup(&cluster);
    cluster.edit(&json!({"certificates": {"replacedAt": "now", "overlapSeconds": 0}}));
    in_time("both CAs are replaced", || cluster.events("ReplacingCa").len() == 6);
    cluster.wait_until_ready();
    apply(&cluster, "KafkaUser", "ann", json!({"authentication": {"type": "Scram", "rotatedAt": "now"}}), "Ready");
    in_time("bob has only the new CA", || {
        cluster.secret("bob", "ca.crt") == cluster.secret("demo-client-ca", "tls.crt")
    });
    assert_eq!(events(&cluster, "ann", "CredentialChanged").len(), 1);
    let logins = logins(&cluster);
    let mut before = backup(&cluster);
    assert_eq!(before.len(), cluster.list("secrets").len());
    for (name, secret) in &before {
        let is_tracked = secret["metadata"]["labels"]["app.kubernetes.io/instance"].is_string();
        assert!(!is_tracked || secret["metadata"]["ownerReferences"].is_array(), "Argo CD would prune {name}");
    }

    // From memory.
    cluster.kubectl("delete secrets --all");
    wait_until_same(&cluster, &before);
    older.iter().for_each(|(name, secret)| put_back(&cluster, name, secret));
    wait_until_same(&cluster, &before);
    assert!(cluster.events("SecretRestored").iter().any(|message| message.contains("demo-client-ca")));
    assert!(!events(&cluster, "ann", "SecretRestored").is_empty());

    // From the other Secret. A node's Secret has no copy, and is issued anew.
    with_no_operator(|| {
        let patch = |name: &str, patch: Value| cluster.kubectl(&format!("patch secret {name} --type merge -p {patch}"));
        cluster.kubectl("delete secret demo-node-ca demo-ca demo-broker-0-tls");
        put_back(&cluster, "demo-client-ca", &older["demo-client-ca"]);
        patch("ann", json!({"stringData": {"password": "edited"}, "immutable": true}));
        patch("bob", json!({"data": null}));
    });
    before.remove("demo-broker-0-tls");
    wait_until_same(&cluster, &before);
    cluster.kubectl("wait secret/demo-broker-0-tls --for create");

    // An older CA, where it is all that is left, does not take the place of the one that clients trust.
    with_no_operator(|| {
        for name in ["demo-client-ca", "demo-client-ca-copy", "ann", "ann-credential-copy"] {
            put_back(&cluster, name, &older[name]);
        }
    });
    assert!(cluster.wait_for("Stalled", "True", "CaLost").contains("older than the CA in use"));
    put_back(&cluster, "demo-client-ca-copy", &before["demo-client-ca-copy"]);
    let status = wait_for(&cluster, "kfu/ann", "CredentialLost");
    assert!(text(&status, "/conditions/0/message").contains("is outdated"), "{status}");
    assert_all_log_in(&cluster, &clients, &logins);
    put_back(&cluster, "ann", &before["ann"]);
    wait_until_same(&cluster, &before);
    cluster.wait_until_ready();
    assert_all_log_in(&cluster, &clients, &logins);
    assert_eq!(cluster.processes(), processes);
}

#[test]
fn with_every_copy_gone_nothing_is_made_until_a_person_follows_the_status() {
    let cluster = with_users();
    let clients = Clients::start(&cluster);
    let processes = cluster.processes();
    let old_logins = logins(&cluster);
    with_no_operator(|| drop(cluster.kubectl("delete secrets --all")));
    let message = cluster.wait_for("Stalled", "True", "CaLost");
    assert_eq!(cluster.list("secrets").len(), 0);
    assert_all_log_in(&cluster, &clients, &old_logins);

    let start = format!("kubectl -n {} create", cluster.name);
    let commands: Vec<_> = message.split('`').filter_map(|part| part.strip_prefix(&start)).collect();
    assert_eq!(commands.len(), 2, "{message}");
    commands.iter().for_each(|rest| drop(cluster.kubectl(&format!("create {rest}"))));
    cluster.wait_until_ready();
    assert_eq!(cluster.events("NewCa").iter().filter(|message| message.contains("asked")).count(), 2);
    for (user, kind) in [("ann", "Scram"), ("bob", "Tls")] {
        wait_for(&cluster, &format!("kfu/{user}"), "CredentialLost");
        apply(&cluster, "KafkaUser", user, json!({"authentication": {"type": kind, "rotatedAt": "now"}}), "Ready");
    }
    assert_all_log_in(&cluster, &clients, &logins(&cluster));
    assert_eq!(cluster.processes(), processes);

    // The manual's clean-up leaves nothing that the next cluster of this name inherits, or stalls for.
    let authority = cluster.secret("demo-ca", "ca.crt");
    cluster.kubectl("delete kfc demo --cascade=foreground");
    cluster.kubectl(&format!("delete pvc,{BACKUP}"));
    assert_eq!(cluster.list("pvc,secrets").len(), 0);
    cluster.apply(&KafkaCluster::manifest("demo", &guarded()));
    cluster.wait_until_ready();
    assert_ne!(cluster.secret("demo-ca", "ca.crt"), authority);
    let id = text(&cluster.status(), "/clusterId").to_owned();
    cluster.kubectl(&format!("wait kfu --all --for jsonpath={{.status.clusterId}}={id} --timeout 90s"));
    assert_all_log_in(&cluster, &clients, &logins(&cluster));
}

#[test]
fn restored_secrets_are_adopted_and_only_the_node_ca_stays_with_its_cluster() {
    let cluster = with_users();
    let clients = Clients::start(&cluster);
    let logins = logins(&cluster);
    let mut before = backup(&cluster);
    cluster.kubectl("delete kfc demo --cascade=foreground");
    cluster.kubectl("delete kfu --all --cascade=foreground");
    cluster.kubectl("delete secrets --all");

    // Kubernetes deletes those whose owners are gone. Without its owner, one stays to be adopted.
    before.get_mut("bob").unwrap()["metadata"]["ownerReferences"].take();
    before.iter().for_each(|(name, secret)| put_back(&cluster, name, secret));
    cluster.kubectl("wait secret/ann --for delete --timeout 90s");
    cluster.apply(&KafkaCluster::manifest("demo", &guarded()));
    cluster.wait_until_ready();
    add_user(&cluster, "ann", "Scram");
    add_user(&cluster, "bob", "Tls");
    let node_secret = before.remove("demo-broker-0-tls").unwrap();
    wait_until_same(&cluster, &before);
    assert_all_log_in(&cluster, &clients, &logins);
    assert_eq!(
        cluster.get("secret/bob")["metadata"]["ownerReferences"][0]["uid"],
        cluster.get("kfu/bob")["metadata"]["uid"]
    );

    // Under another name, in another namespace, and with the old labels.
    let other = Namespace::create();
    before.insert("demo-broker-0-tls".to_owned(), node_secret);
    for (name, secret) in &mut before {
        secret["metadata"]["ownerReferences"].take();
        put_back(&other, &name.replace("demo-", "twin-"), secret);
    }
    let mut spec = guarded();
    for listener in spec["listeners"].as_array_mut().unwrap() {
        listener["networkPolicyPeers"] = json!([{"namespaceSelector": {}}]);
    }
    other.apply(&KafkaCluster::manifest("twin", &spec));
    for (user, kind) in [("ann", "Scram"), ("bob", "Tls")] {
        let spec = json!({"cluster": {"name": "twin"}, "authentication": {"type": kind}});
        other.apply(
            &json!({"apiVersion": "kraftd.io/v1alpha1", "kind": "KafkaUser", "metadata": {"name": user}, "spec": spec}),
        );
    }
    other.kubectl("wait kfc,kfu --all --for condition=Ready --timeout 170s");
    let entry = |name: &str, key: &str| other.get(&format!("secret/{name}"))["data"][key].take();
    assert_ne!(entry("twin-node-ca", "tls.crt"), before["demo-node-ca"]["data"]["tls.crt"]);
    assert_eq!(entry("twin-broker-0-tls", "node-ca.crt"), entry("twin-node-ca", "tls.crt"));
    assert_eq!(other.list("secrets -l kraftd.io/cluster=twin").len(), before.len());
    cluster.kubectl("delete kfc demo");
    for ((_, settings), port) in logins.iter().zip([9093, 9094]) {
        let address = format!("twin-bootstrap.{}.svc:{port}", other.name);
        in_time("the old credentials work in the copy", || logs_in(&clients, &address, settings));
    }
}
