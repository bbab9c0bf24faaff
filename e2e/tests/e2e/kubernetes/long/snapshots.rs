//! Copies of a running node's volume.

use kraftd_e2e::kubernetes::{Backup, Clients, KafkaCluster, PutBack};
use serde_json::json;

use crate::kubernetes::{TOPIC, write};

#[test]
fn a_snapshot_of_a_running_node_serves_its_records_however_it_is_put_back() {
    let cluster = KafkaCluster::start(&json!({"replicas": 1, "controllers": {"combined": true}}));
    let clients = Clients::start(&cluster);
    let written = write(&clients, 100);
    let backup = Backup::take(&cluster);

    for how in [PutBack::Files, PutBack::Claim, PutBack::BareClaim] {
        cluster.on_volume(0, ": >.newer");
        cluster.edit(&json!({"stopped": true}));
        cluster.wait_for("Ready", "False", "Stopped");
        backup.to(&cluster).volumes(&backup.nodes(), how).secrets(&backup.secrets());
        cluster.edit(&json!({"stopped": false}));
        cluster.wait_until_ready();
        assert!(!cluster.on_volume(0, "ls -A").contains(".newer"), "{how:?}");
        written.check(&clients.read(TOPIC));
    }
}
