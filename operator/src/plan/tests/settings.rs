//! Settings that change at run time, `metadataVersion` and `features`.

use kraftd_wire::NodeId;
use serde_json::json;

use super::world::{BAD_IMAGE, World};
use crate::plan::Action;

fn defaults(world: &World) -> Vec<String> {
    world.kafka.defaults.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

#[test]
fn a_run_time_setting_restarts_nothing_and_only_the_operators_own_are_removed() {
    let mut world = World::dedicated();
    world.kafka.defaults.insert("compression.type".to_owned(), "lz4".to_owned());
    world.edit(json!({"config": {"log.retention.ms": 5000, "min.insync.replicas": 1}}));
    world.settle();
    assert_eq!(defaults(&world), ["compression.type=lz4", "log.retention.ms=5000", "min.insync.replicas=1"]);
    let properties = world.plan().layout.unwrap().properties(NodeId(0));
    assert_eq!((properties.get("log.retention.ms"), properties.get("min.insync.replicas")), (None, None));

    world.cluster.status = None;
    world.edit(json!({"config": null}));
    world.settle();
    assert_eq!(defaults(&world), ["compression.type=lz4", "min.insync.replicas=2"]);
    assert!(world.history.iter().all(|step| step.why.reason == "Configuring"));

    // Once it has been removed, the key is anybody's again.
    world.kafka.defaults.insert("log.retention.ms".to_owned(), "7".to_owned());
    world.settle();
    assert_eq!(world.kafka.defaults["log.retention.ms"], "7");
}

#[test]
fn a_password_login_lasts_ten_minutes_unless_the_spec_says_otherwise() {
    const KEY: &str = "connections.max.reauth.ms";
    let listeners = json!([{"name": "secure", "port": 9093, "authentication": {"type": "Scram"}}]);
    let mut world = World::running(json!({"replicas": 3, "listeners": listeners}));
    let layout = world.plan().layout.unwrap();
    assert_eq!(layout.properties(NodeId(0)).get(KEY), Some("600000"));
    // A pod's revision is made from this, and so a pod from before the default is not outdated.
    assert!(!layout.config.contains_key(KEY));
    world.edit(json!({"config": {KEY: 0}}));
    assert_eq!(world.plan().layout.unwrap().properties(NodeId(0)).get(KEY), Some("0"));
}

#[test]
fn a_setting_is_removed_however_early_the_operator_died() {
    for steps in 0..12 {
        let mut world = World::dedicated();
        world.edit(json!({"config": {"log.retention.ms": 5000}}));
        (0..steps).for_each(|_| world.reconcile(1));
        world.edit(json!({"config": null}));
        world.settle();
        assert_eq!(defaults(&world), ["min.insync.replicas=2"]);
    }
}

#[test]
fn settings_that_are_the_operators_or_would_lock_it_out_are_refused_by_name() {
    for (key, value) in [
        ("leader.replication.throttled.rate", "1"),
        ("cordoned.log.dirs", "*"),
        ("max.connections", "0"),
        ("socket.request.max.bytes", "100"),
    ] {
        let mut world = World::dedicated();
        world.edit(json!({"config": {key: value}}));
        world.settle();
        world.assert("Stalled", "True InvalidConfig", key);
        assert_eq!(world.history, []);
    }
}

#[test]
fn metadata_version_rises_only_by_an_edit_and_only_after_the_roll() {
    let mut world = World::running(json!({"replicas": 3, "metadataVersion": "4.1-IV1"}));
    world.edit(json!({"images": {"kraftd": "kraftd:2"}, "metadataVersion": null}));
    world.settle();
    let shown = world.cluster.status.clone().unwrap().effective.unwrap().metadata_version;
    assert_eq!((world.nodes_with(&Action::EvictPod).len(), shown.as_deref()), (6, Some("4.1-IV1")));

    world.edit(json!({"images": {"kraftd": BAD_IMAGE}, "metadataVersion": "4.4-IV2"}));
    world.settle();
    assert_eq!(world.kafka.version, 27);
    world.edit(json!({"images": {"kraftd": "kraftd:3"}}));
    world.settle();
    assert_eq!(world.history.last().unwrap().why.message, "Raising metadata.version from 4.1-IV1 to 4.4-IV2");

    for (version, why) in [("4.3-IV0", "cannot go back. Set it to 4.4-IV2"), ("9.9-IV9", "one of 3.9-IV0, ")] {
        world.edit(json!({"metadataVersion": version}));
        world.settle();
        world.assert("Stalled", "True InvalidSpec", why);
    }
}

#[test]
fn a_feature_rises_only_by_an_edit_and_after_the_metadata_version_that_it_needs() {
    const ELR: &str = "eligible.leader.replicas.version";
    let spec = json!({"replicas": 3, "metadataVersion": "4.0-IV0", "features": {"transaction.version": 1}});
    let mut world = World::running(spec);
    world.edit(json!({"features": {ELR: 1}}));
    world.settle();
    world.assert("Stalled", "True InvalidSpec", "needs metadata.version 4.0-IV1 or later, and this is 4.0-IV0");

    world.edit(json!({"metadataVersion": "4.1-IV1"}));
    world.settle();
    let raised = ["Raising metadata.version from 4.0-IV0 to 4.1-IV1".to_owned(), format!("Raising {ELR} from 0 to 1")];
    assert_eq!(world.told("Upgrading"), raised);
    world.edit(json!({"features": null}));
    world.settle();
    let shown = world.cluster.status.clone().unwrap().effective.unwrap().features;
    assert_eq!(json!(shown), json!({ELR: 1, "transaction.version": 1}));

    for (name, level, why) in [
        (ELR, 0, "is 0, but the cluster is at 1 and cannot go back"),
        ("transaction.version", 65538, "Give a level from 0 to 2"),
        ("kraft.version", 1, "Use one of transaction.version, group.version, "),
    ] {
        world.edit(json!({"features": {name: level, "group.version": 1}}));
        world.settle();
        world.assert("Stalled", "True InvalidSpec", why);
        assert_eq!(world.told("Upgrading"), raised);
        world.edit(json!({"features": null}));
    }
}

#[test]
fn former_controllers_are_unregistered_once_the_metadata_version_allows_it() {
    let mut world =
        World::running(json!({"replicas": 3, "controllers": {"replicas": 5}, "metadataVersion": "4.3-IV0"}));
    world.edit(json!({"controllers": {"replicas": 3}}));
    world.settle();
    assert!(world.cluster.status.as_ref().unwrap().warnings[0].starts_with("The former controllers 9003, 9004"));
    world.edit(json!({"metadataVersion": "4.4-IV2"}));
    world.settle();
    assert_eq!(world.kafka.controllers.len(), 3);
}

#[test]
fn a_minimum_isr_above_the_number_of_brokers_is_refused_unless_it_is_in_force() {
    let mut world = World::dedicated();
    world.edit(json!({"config": {"min.insync.replicas": 4}}));
    world.settle();
    world.assert("Stalled", "True InvalidConfig", "min.insync.replicas is 4, but replicas is 3");
    assert_eq!(defaults(&world), ["min.insync.replicas=2"]);

    // As after a restore, or under the release that took it.
    world.cluster.status = None;
    world.settle();
    world.assert("Stalled", "False NotStalled", "");
}

#[test]
fn the_rest_of_an_edit_is_rolled_out_with_the_last_valid_settings() {
    let mut world = World::dedicated();
    world.edit(json!({"config": {"min.insync.replicas": 4}, "restartedAt": "now"}));
    world.run_until(|world| {
        assert!(world.is_available());
        world.nodes_with(&Action::EvictPod).len() == 6
    });
    world.assert("Stalled", "True InvalidConfig", "");
}
