//! Replicas that the metadata does not know.

use kraftd_e2e::kubernetes::{KafkaCluster, in_time};
use serde_json::json;

use crate::kubernetes::combined;
use crate::kubernetes::tools::{plugin, shown};

#[test]
fn strays_are_named_until_the_plugin_has_restored_and_discarded_them() {
    let cluster = KafkaCluster::start(&combined());
    shown(&cluster, "topics create --topic t --replica-assignment 0:1,1:2");
    let records = String::from_iter((0..100).map(|n| format!("{n}:{n}\n")));
    assert!(
        plugin(&cluster, "produce --topic t --property parse.key=true --property key.separator=:", &records)
            .status
            .success()
    );
    let read = |topic: &str| {
        [0, 1].map(|it| shown(&cluster, &format!("consume --topic {topic} --partition {it} --from-beginning -e")))
    };
    let written = read("t");
    assert!(written.iter().all(|it| !it.is_empty()) && written.concat().lines().count() == 100, "{written:?}");

    // Under a name that the metadata never had, they are as a quorum's restore from an older backup leaves them.
    cluster.edit(&json!({"stopped": true}));
    in_time("the pods are gone", || cluster.pods().is_empty());
    for node in 0..3 {
        cluster.on_volume(node, r#"for old in */t-?; do mv "$old" "${old%/*}/lost-${old##*-}"; done"#);
    }
    cluster.edit(&json!({"stopped": false}));
    let warning = || {
        let warnings = cluster.status()["warnings"].take();
        warnings.as_array()?.iter().filter_map(|it| it.as_str()).find(|it| it.contains("strays")).map(str::to_owned)
    };
    let line = in_time("status names every broker", || {
        warning().filter(|it| it.contains("demo-broker-0, demo-broker-1, demo-broker-2 hold records of lost"))
    });
    cluster.wait_until_ready();
    let doctor = plugin(&cluster, "doctor", "");
    assert!(doctor.stderr.contains(&line) && !doctor.status.success(), "{doctor:?}");

    let advice = line.split('`').nth(1).unwrap().strip_prefix("kubectl kraftd ").unwrap().replace("NAME", "lost");
    for _ in 0..2 {
        shown(&cluster, &advice);
        assert_eq!(read("lost"), written);
    }
    shown(&cluster, &format!("{} --execute", advice.replace("restore", "discard")));
    in_time("the warning has gone", || warning().is_none());
    assert_eq!(read("lost"), written);
}
