//! What any release has stored opens, whole, in this one.
//!
//! `e2e/stored` has a directory from each release. The first test leaves this build's in `target/e2e/stored`.

use std::fs;
use std::path::Path;
use std::process::Command;

use kraftd_e2e::Engine::Kraftd;
use kraftd_e2e::Roles::Combined;
use kraftd_e2e::{Batch, Cluster, e2e_dir, eventually, groups, requests, run, streams, target_dir};
use kraftd_protocol::update_features_request::FeatureUpdateKey;
use kraftd_protocol::{EndTxnRequest, FetchRequest, UpdateFeaturesRequest};
use kraftd_wire::batch::Compression;
use kraftd_wire::{ErrorCode, Offset};

use crate::migration::state::{NODE, add_user, begin, configs, security, until_ok};

const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

/// Nothing in it expires.
fn node() -> Cluster {
    Cluster::of(1, Kraftd, Combined)
        .set("offsets.retention.minutes", i32::MAX)
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:ANONYMOUS")
        .set("offsets.topic.num.partitions", 1)
        .set("transaction.state.log.num.partitions", 1)
        .set("metadata.log.max.record.bytes.between.snapshots", 1000)
        .set("log.cleaner.backoff.ms", 100)
        .prepare()
}

fn fill(cluster: &Cluster) {
    let client = &mut cluster.client();
    let kept = cluster.create_topic("kept", 1, 1, &[("retention.ms", "-1"), ("index.interval.bytes", "100")]);
    let producer = cluster.producer_id();
    for (n, codec) in (0..).zip(CODECS) {
        let batch = Batch::of([codec.to_string()]).times([1000 + i64::from(n)]).compressed(codec);
        cluster.write_batch(&kept, 0, &batch.producer(producer, 0, n));
    }
    for (name, committed) in [("aborted", false), ("committed", true)] {
        let end = EndTxnRequest { committed, ..begin(client, &kept, name, true) };
        until_ok(client, 5, &end, |it| it.error_code);
        let markers = if committed { 9 } else { 7 };
        eventually("the marker is written", || cluster.offset(&kept, 0, requests::LATEST) == Offset(markers));
    }
    groups::coordinator(cluster, "plain");
    until_ok(client, 8, &groups::commit("plain", &kept, 0, 3), |it| it.topics[0].partitions[0].error_code);
    add_user(client, "reader", 4096);

    let settings = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let compacted = cluster.create_topic("compacted", 1, 1, &settings);
    for (time, (key, value)) in [("a", "old"), ("a", "new"), ("b", "last")].into_iter().enumerate() {
        cluster.write_batch(&compacted, 0, &Batch::of([value]).keys([key]).times([1000 * time as i64]));
    }
    eventually("the topic is compacted", || cluster.read(&compacted, 0).len() == 2);
    eventually("the metadata has a snapshot", || !cluster.node(NODE).snapshots().is_empty());
}

fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("-R").args([from, to]));
}

fn check(stored: &Path) {
    let mut cluster = node();
    copy(stored, &cluster.node(NODE).data_dir());
    cluster.start_all();
    let (kept, client) = (cluster.topic("kept"), &mut cluster.client());
    let values = CODECS.map(|codec| codec.to_string()).into_iter().chain(["aborted", "committed"].map(String::from));
    assert_eq!(cluster.read(&kept, 0), Vec::from_iter(values));
    let request = FetchRequest { isolation_level: 1, ..requests::fetch(&kept, 0, Offset(5)) };
    let fetched = client.call(&request).responses.remove(0).partitions.remove(0);
    let aborted = Vec::from_iter(fetched.aborted_transactions.iter().flatten().map(|it| it.first_offset));
    assert_eq!((fetched.last_stable_offset, aborted), (Offset(9), vec![Offset(5)]));
    assert_eq!(cluster.offset(&kept, 0, 1003), Offset(3));
    assert_eq!(cluster.read(&cluster.topic("compacted"), 0), ["new", "last"]);
    assert_eq!(groups::committed(&cluster, "plain", &kept, 1), [3]);
    assert_eq!(configs(client, (2, "kept"), "retention.ms").as_deref(), Some("-1"));
    assert!(security(client).iter().all(|list| list.len() == 1 && list[0].contains("reader")));
    assert_eq!(cluster.write(&kept, 0, &["more"]), Offset(9));
}

#[test]
fn this_build_opens_what_it_has_stored() {
    let mut cluster = node();
    cluster.start_all();
    fill(&cluster);
    cluster.stop(NODE);
    let stored = target_dir().join("e2e/stored");
    fs::remove_dir_all(&stored).ok();
    copy(&cluster.node(NODE).data_dir(), &stored);
    // It is large, and holds nothing.
    fs::remove_file(stored.join(".reserve")).unwrap();
    check(&stored);
}

#[test]
fn it_opens_what_each_release_has_stored() {
    let stored = fs::read_dir(e2e_dir().join("stored")).unwrap().map(|entry| entry.unwrap().path());
    let releases = Vec::from_iter(stored.filter(|path| !path.ends_with("backups")));
    assert!(!releases.is_empty());
    releases.iter().for_each(|release| check(release));
}

#[test]
fn a_cluster_from_before_streams_groups_has_them_only_once_the_feature_is_raised() {
    let mut cluster = node();
    copy(&e2e_dir().join("stored/0.1.0"), &cluster.node(NODE).data_dir());
    cluster.start_all();
    let mut coordinator = cluster.connect(groups::coordinator(&cluster, "app"));
    let join = streams::join("app", "a", vec![streams::reading("0", &["kept"])]);
    let refusal = coordinator.call(&join);
    assert_eq!(refusal.error_code, ErrorCode::UNSUPPORTED_VERSION);
    assert!(refusal.error_message.unwrap().contains("streams.version=1"));

    let update = FeatureUpdateKey { feature: "streams.version".into(), max_version_level: 1, ..Default::default() };
    let raise = UpdateFeaturesRequest { feature_updates: vec![update], ..Default::default() };
    eventually("the feature is raised", || coordinator.call(&raise).error_code.into_result());
    eventually("the member joins", || coordinator.call(&join).error_code.into_result());
}
