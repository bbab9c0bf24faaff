//! Upgrading, narrowing and removing the operator.

use kraftd_e2e::kubernetes::{KafkaCluster, Namespace, OPERATOR_NAMESPACE, RELEASE, helm, install_operator, kubectl};
use kraftd_e2e::{attempt, eventually, run};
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
