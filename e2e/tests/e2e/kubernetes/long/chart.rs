//! Upgrading, narrowing and removing the operator.

use std::fs;
use std::process::Command;

use kraftd_e2e::kubernetes::{KafkaCluster, Namespace, OPERATOR_NAMESPACE, RELEASE, helm, install_operator, kubectl};
use kraftd_e2e::{Scratch, attempt, e2e_dir, eventually, run};
use serde_json::json;

use crate::kubernetes::combined;

/// Puts the usual release back when dropped.
pub struct Reinstall;

impl Drop for Reinstall {
    fn drop(&mut self) {
        install_operator("replicas=2");
    }
}

#[test]
fn removing_the_chart_keeps_clusters_and_installing_it_again_restarts_nothing() {
    let cluster = KafkaCluster::start(&combined());
    let before = cluster.processes();
    let reinstall = Reinstall;
    run(helm("uninstall").arg("--wait"));
    assert_eq!((cluster.list("kfc").len(), cluster.list("pvc").len()), (1, 3));

    drop(reinstall);
    cluster.edit(&json!({"bootstrap": "Never"}));
    cluster.wait_until_ready();
    assert_eq!(cluster.processes(), before);
}

#[test]
fn an_upgrade_of_the_chart_brings_new_fields_and_a_rollback_keeps_the_cluster() {
    let cluster = KafkaCluster::start(&json!({"replicas": 1, "controllers": {"combined": true}}));
    let before = cluster.processes();
    let _restore = Reinstall;
    let scratch = Scratch::create();
    let (chart, newer) = (e2e_dir().with_file_name("charts").join("kraftd-operator"), scratch.path().join("chart"));
    run(Command::new("cp").arg("-r").args([&chart, &newer]));
    let definition = newer.join("files/kafkaclusters.yaml");
    fs::write(&definition, fs::read_to_string(&definition).unwrap().replace(" restartedAt:", " newField:")).unwrap();
    let knows_new_field = || attempt(&mut kubectl("explain kfc.spec.newField"), "").status.success();

    run(helm("upgrade").arg(newer).args(["--wait", "--reuse-values"]));
    eventually("the new field is there", knows_new_field);
    run(helm("rollback").arg("--wait"));
    eventually("it is gone again", || !knows_new_field());
    cluster.edit(&json!({"bootstrap": "Never"}));
    cluster.wait_until_ready();
    assert_eq!((cluster.processes(), cluster.list("pvc").len()), (before, 1));
}

#[test]
fn with_a_list_of_namespaces_the_operator_runs_those_and_has_no_rights_in_others() {
    let (listed, other) = (Namespace::create(), Namespace::create());
    let _restore = Reinstall;
    install_operator(&format!("namespaces={{{},{OPERATOR_NAMESPACE}}},readNodes=false", listed.name));
    let may = |what: &str| {
        let operator = format!("system:serviceaccount:{OPERATOR_NAMESPACE}:{RELEASE}-operator");
        attempt(&mut kubectl(&format!("auth can-i {what} --as {operator}")), "").status.success()
    };
    eventually("its rights elsewhere are gone", || !may(&format!("list pods -n {}", other.name)));
    assert!(may(&format!("list pods -n {}", listed.name)));
    assert!(!may("get nodes") && !may(&format!("list secrets -n {}", listed.name)));
    assert!(!may(&format!("update kafkaclusters.kraftd.io -n {}", listed.name)));

    let ignored = KafkaCluster::create_in(other, &combined());
    let cluster = KafkaCluster::create_in(listed, &combined());
    cluster.wait_until_ready();
    assert_eq!(ignored.status(), json!({"observedGeneration": -1}));
}
