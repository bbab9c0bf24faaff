//! Volumes that are added, lost, replaced, removed and grown, under load.

use kraftd_e2e::kubernetes::{Clients, KafkaCluster, apache_kafka_image, in_time, text};
use serde_json::json;

use super::scaling::change;
use super::volumes::{lose_claim, record, wait_until_rebuilt};
use crate::kubernetes::{assert_unharmed, combined, steady_load};

const MORE: &str = "/var/lib/kraftd-volumes/more";

/// How many replicas a broker has on its volume `more`.
fn on_more(cluster: &KafkaCluster, broker: i64) -> usize {
    let names = cluster.on_claim(&format!("more-{}", cluster.pod(broker)), "ls log");
    names.lines().filter(|name| name.rsplit_once('-').is_some_and(|(_, index)| index.parse::<u32>().is_ok())).count()
}

/// Causes a fault, and waits until the broker has a newly formatted volume `more` and is in sync.
#[track_caller]
fn rebuild(cluster: &KafkaCluster, broker: i64, fault: impl FnOnce()) {
    let record = |volume: &str| {
        let claim = format!("pvc/{volume}-{}", cluster.pod(broker));
        cluster.kubectl(&format!(
            r"get {claim} --ignore-not-found -o jsonpath={{.metadata.annotations.kraftd\.io/record}}"
        ))
    };
    let [first, old] = ["data", "more"].map(record);
    fault();
    in_time("the volume is formatted anew", || Some(record("more")).filter(|it| it.contains("Formed") && *it != old));
    cluster.wait_until_settled();
    assert_eq!(record("data"), first);
}

#[test]
fn a_volume_gets_its_share_is_rebuilt_when_lost_and_is_drained_before_it_goes_under_either_engine() {
    let mut spec = combined();
    spec["nodes"] = json!([{"id": 2, "engine": "ApacheKafka"}]);
    spec["images"] = json!({"apacheKafka": apache_kafka_image()});
    spec["config"] = json!({"log.cleaner.dedupe.buffer.size": 8 << 20});
    let cluster = KafkaCluster::start(&spec);
    let clients = Clients::start(&cluster);
    let producer = steady_load(&clients);

    change(&cluster, &json!({"storage": {"volumes": [{"name": "more"}]}}));
    assert!([0, 2].iter().all(|&broker| on_more(&cluster, broker) >= 2));
    rebuild(&cluster, 1, || drop(cluster.kubectl("delete pvc/more-demo-broker-1 pod/demo-broker-1")));

    rebuild(&cluster, 2, || {
        cluster.on_claim("more-demo-broker-2", "rm log/meta.properties");
        cluster.kubectl("delete pod demo-broker-2");
        assert!(cluster.wait_for("Stalled", "True", "VolumeFailed").contains("but no meta.properties"));
        cluster.wait_for("UnderReplicatedPartitions", "True", "VolumeOffline");
        assert_eq!(cluster.status()["nodes"][2]["volumes"][1]["state"], "Offline");
        cluster.kubectl("annotate pvc more-demo-broker-2 kraftd.io/replace-disk=true");
    });

    change(&cluster, &json!({"storage": null}));
    in_time("the claims go", || cluster.list("pvc").len() == 3);
    assert!(!cluster.get("pod/demo-broker-0").to_string().contains(MORE));
    assert_unharmed(producer, &clients);
}

#[test]
fn a_lost_first_volume_costs_none_of_the_last_copies_on_another() {
    let mut spec = combined();
    spec["storage"] = json!({"volumes": [{"name": "more"}]});
    let cluster = KafkaCluster::start(&spec);
    let clients = Clients::start(&cluster);
    // The list of its folders is longer than a termination message may be.
    let lone = "lone".repeat(50);
    clients.topics(&format!("--create --topic {lone} --replica-assignment {}", ["1"; 60].join(",")));
    clients.produce(&lone, |load| load.records(1_000)).finish();
    cluster.wait_until_settled();
    let spared = on_more(&cluster, 1);
    let sizes = || cluster.on_claim("more-demo-broker-1", "ls -1s --block-size 1 log/lone*/*.log");
    let before = sizes();
    let old = record(&cluster, 1);

    lose_claim(&cluster, 1);
    let message = cluster.wait_for("Stalled", "True", "DataLoss");
    assert!(spared > 20 && message.contains(&format!(" and {} more.", 60 - spared - 5)), "{spared}: {message}");
    cluster.kubectl("annotate pvc data-demo-broker-1 kraftd.io/accept-data-loss=true");
    wait_until_rebuilt(&cluster, 1, &old);
    let after = sizes();
    assert!(before.lines().all(|segment| after.contains(segment.trim())), "{before}\n{after}");
    assert!(!clients.read(&lone).is_empty());
}

#[test]
fn a_volume_grows_as_it_fills_until_its_limit_where_the_pressure_shows() {
    let cluster = KafkaCluster::start(&json!({
        "replicas": 1,
        "controllers": {"combined": true},
        "storage": {"size": "16Mi", "growTo": "20Mi"},
    }));
    cluster.wait_for("DiskPressure", "False", "EnoughRoom");
    cluster.fill_volume(0);
    in_time("the volume grows", || text(&cluster.get("pvc/data-demo-broker-0"), "/status/capacity/storage") == "20Mi");

    cluster.fill_volume(0);
    let message = cluster.wait_for("DiskPressure", "True", "Full");
    assert!(message.contains("data-demo-broker-0 of broker 0 is full. Raise storage.growTo"), "{message}");
    cluster.edit(&json!({"storage": {"growTo": "1Gi"}}));
    cluster.wait_for("DiskPressure", "False", "EnoughRoom");
}
