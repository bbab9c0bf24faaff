//! Logs over time: retention, compaction, several directories, and disks that fail or fill.

mod compaction;
mod disks;
mod long;
mod retention;

use std::fs;
use std::path::Path;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Builder, Cluster, Topic};
use kraftd_protocol::IncrementalAlterConfigsRequest;
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_wire::{ErrorCode, NodeId};

const NODE: NodeId = NodeId(1);
const SMALLEST_SEGMENTS: (&str, &str) = ("segment.bytes", "1048576");
const TOPIC: i8 = 2;
const BROKER: i8 = 4;

/// Does its upkeep without delay.
fn eager(builder: Builder) -> Builder {
    builder
        .set("log.retention.check.interval.ms", 100)
        .set("log.cleaner.backoff.ms", 100)
        .set("replica.high.watermark.checkpoint.interval.ms", 100)
}

fn lone_node() -> Builder {
    eager(Cluster::of(1, Kraftd, Combined))
}

/// Writes that many records, of which three fill one of the smallest segments.
fn fill(cluster: &Cluster, topic: &Topic, records: usize) {
    for _ in 0..records {
        cluster.write(topic, 0, &["x".repeat(300_000)]);
    }
}

fn configure(cluster: &Cluster, (resource_type, name): (i8, &str), key: &str, value: &str) {
    let configs = vec![AlterableConfig { name: key.into(), value: Some(value.into()), ..Default::default() }];
    let resource = AlterConfigsResource { resource_type, resource_name: name.into(), configs, ..Default::default() };
    let request = IncrementalAlterConfigsRequest { resources: vec![resource], ..Default::default() };
    assert_eq!(cluster.connect(NODE).call(&request).responses[0].error_code, ErrorCode::NONE);
}

fn names_in(dir: &Path, prefix: &str) -> Vec<String> {
    let names = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with(prefix)).collect()
}
