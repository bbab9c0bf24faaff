//! What reaches the API server, pinned. A difference in a revision restarts every pod when the operator is upgraded.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kraftd_wire::NodeId;
use kube::core::Selector;
use serde::Serialize;
use serde_json::{Value, json};

use super::world::World;
use crate::model::layout::Layout;
use crate::model::objects::maintained::Maintained;
use crate::model::{last_good, objects};
use crate::observe::kubernetes::properties;
use crate::revision::Revision;
use crate::volume::{DATA, Order, Record, Role, Stamp, State};

const ZONE: &str = "topology.kubernetes.io/zone";

fn plain() -> World {
    World::new(json!({"replicas": 3}))
}

/// Every field that shapes an object is set, and so is every switch of the platform.
fn elaborate() -> World {
    let peers = json!([{"namespaceSelector": {"matchLabels": {"team": "shop"}}}]);
    let term = json!({"matchExpressions": [{"key": "disk", "operator": "Exists"}]});
    let mut world = World::new(json!({
        "replicas": 3,
        "controllers": {"combined": true},
        "storage": {"size": "20Gi", "className": "fast"},
        "images": {"kraftd": "kraftd:2"},
        "config": {"num.partitions": 3, "log.retention.ms": 1000},
        "rack": {"topologyKey": ZONE},
        "authorization": {"superUsers": ["User:admin"]},
        "restartedAt": "noon",
        "resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "2Gi"}},
        "listeners": [
            {"name": "plain", "port": 9092},
            {"name": "mutual", "port": 9093, "tls": {}, "authentication": {"type": "Tls"}, "networkPolicyPeers": peers},
            {"name": "port", "port": 9094, "type": "NodePort", "authentication": {"type": "None"}, "firstNodePort": 30000},
            {
                "name": "far", "port": 9095, "type": "LoadBalancer", "tls": {}, "authentication": {"type": "Scram"},
                "annotations": {"dns": "{id}.example"}, "loadBalancerClass": "own", "sourceRanges": ["192.0.2.0/24"],
            },
        ],
        "podTemplate": {
            "labels": {"team": "shop"},
            "annotations": {"note": "kept", "kraftd.io/order": "dropped"},
            "nodeSelector": {"pool": "kafka"},
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
            "tolerations": [{"key": "kafka", "operator": "Exists"}],
            "topologySpreadConstraints": [{"topologyKey": "row", "whenUnsatisfiable": "DoNotSchedule", "maxSkew": 2}],
            "priorityClassName": "high",
            "imagePullSecrets": [{"name": "pull"}],
            "securityContext": {"runAsUser": 7},
            "env": [{"name": "RUST_LOG", "value": "debug"}],
            "terminationGracePeriodSeconds": 30,
        },
    }));
    world.site.operator_namespace = "kraftd".to_owned();
    world.site.confined = vec![Selector::default()];
    world.site.platform.istio_ambient = true;
    world.site.platform.metrics_peers = serde_json::from_value(peers).unwrap();
    world.site.platform.default_resources = serde_json::from_value(json!({"requests": {"cpu": "50m"}})).unwrap();
    world
}

fn apache_kafka() -> World {
    let mut world = World::new(json!({
        "replicas": 1,
        "engine": "ApacheKafka",
        "resources": {"limits": {"memory": "2Gi"}},
        "controllers": {"resources": {"requests": {"cpu": "1"}}, "podTemplate": {"priorityClassName": "high"}},
    }));
    world.site.platform.assigned_user_ids = true;
    world
}

fn layout(world: &World) -> Layout {
    world.plan().layout.unwrap()
}

/// An object that is only ever created. There, a null says no more than an absent field.
fn created(object: impl Serialize) -> Value {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(drop_nulls);
            }
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    let mut value = json!(object);
    drop_nulls(&mut value);
    json!({"metadata": value["metadata"], "spec": value["spec"]})
}

/// An object that is also patched, with the nulls by which a patch removes fields.
fn kept(object: &impl Maintained) -> Value {
    object.to_patch()
}

fn objects_of(world: &World) -> Value {
    let layout = &layout(world);
    let owner = &OwnerReference { name: "demo".to_owned(), uid: "1".to_owned(), ..OwnerReference::default() };
    let no_pods = &BTreeMap::new();
    let serve = Order::Serve {
        permit: None,
        stamp: Stamp { cluster_id: "A".to_owned(), node_id: 0, directory_id: "D".to_owned() },
        rack: None,
        advertised: None,
        founding: layout.founding.clone(),
        ledger: None,
        further: BTreeMap::new(),
    };
    let mut pods = vec![created(objects::pod::pod(layout, NodeId(0), &serve, owner))];
    if layout.nodes.contains(&NodeId(9000)) {
        pods.push(created(objects::pod::pod(layout, NodeId(9000), &Order::Inspect, owner)));
    }
    let mut services: Vec<_> =
        objects::network::services(layout, &world.observe(), no_pods, owner).iter().map(kept).collect();
    // The other nodes' are like these.
    services.retain(|it| matches!(it["spec"]["selector"]["kraftd.io/node-id"].as_str(), None | Some("0" | "9000")));
    let policies = objects::policies::policies(layout, no_pods, &[], owner);
    let record = Record { state: State::Granted, founding: layout.founding.clone() };
    json!({
        "pods": pods,
        "claim": created(objects::claim(layout, NodeId(0), DATA, &record)),
        "services": services,
        "policies": Vec::from_iter(policies.iter().map(kept)),
        "budget": kept(&objects::budget(layout, owner, Role::Broker, 2)),
        "connection": kept(&objects::connection(layout, owner, "demo:9092")),
        "lastGood": last_good::parts_of(&layout.spec),
    })
}

#[test]
fn the_objects_are_the_pinned_ones() {
    let mut built = json!({
        "plain": objects_of(&plain()),
        "elaborate": objects_of(&elaborate()),
        "apacheKafka": objects_of(&apache_kafka()),
    });
    built.sort_all_objects();
    let built = serde_yaml::to_string(&built).unwrap();
    if built != include_str!("pinned.yaml") {
        let (_, path) = tempfile::NamedTempFile::new().unwrap().keep().unwrap();
        std::fs::write(&path, built).unwrap();
        panic!("the objects are now {}. If the difference is meant, copy that over pinned.yaml", path.display());
    }
}

/// These may never change: the pods of every release bear them.
#[test]
fn a_revision_is_the_same_in_every_release() {
    let revision = |world: World, node| json!(Revision::of(&layout(&world), NodeId(node)));
    assert_eq!(
        revision(plain(), 0),
        json!({
            "config": "3a2f6a4407dcfd83",
            "image": "e3b14f5a5c4275e0",
            "listeners": "c8dca8a50a43fc19",
            "roles": "dc02ce0171f9f814",
        })
    );
    assert_eq!(
        revision(plain(), 9000),
        json!({
            "config": "3a2f6a4407dcfd83",
            "image": "e3b14f5a5c4275e0",
            "listeners": "09612b07b5ecb5a5",
            "roles": "562f9b7c2dcda901",
        })
    );
    assert_eq!(
        revision(elaborate(), 0),
        json!({
            "authorization": "e09ab21ccb9d9077",
            "config": "aba95b1c18c501ef",
            "image": "e3ade95a5c3f92b7",
            "listeners": "7d44a7435dbf5526",
            "podTemplate": "210f3eed943ef422",
            "rack": "cbece68d033fd74b",
            "resources": "bb878a49d21a4ee8",
            "restartedAt": "9043a289e408fbe3",
            "roles": "258d67ac9d9324fa",
        })
    );
    assert_eq!(
        revision(apache_kafka(), 0),
        json!({
            "config": "1af675ff976a9946",
            "engine": "a1a5775f2af67676",
            "image": "e3b14f5a5c4275e0",
            "listeners": "c8dca8a50a43fc19",
            "resources": "94177375b227c23a",
            "roles": "dc02ce0171f9f814",
        })
    );
}

/// Every release has had such keys in the digest, and in the properties from which they are read back.
#[test]
fn a_pod_with_keys_that_are_no_settings_is_up_to_date_with_them_and_without() {
    let config = json!({"log.retention.hour": 72, "# a=b: é\\": " two\nlines ", "": ""});
    let with = layout(&World::new(json!({"replicas": 3, "config": config})));
    let without = layout(&plain());
    let node = NodeId(0);
    let digests = json!(Revision::of(&with, node));
    assert_ne!(digests, json!(Revision::of(&without, node)));

    let pod = objects::pod::pod(&with, node, &Order::Inspect, &OwnerReference::default());
    let read = serde_json::from_value::<Revision>(digests).unwrap().with_settings(&properties(&pod));
    assert!(read.changes(&with, node).is_empty() && read.changes(&without, node).is_empty());
}
