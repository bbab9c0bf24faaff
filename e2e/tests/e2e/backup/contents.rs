//! One of everything that a backup keeps, and the check that a restored cluster has it.
//!
//! The stored samples were made from this, so it may only change in ways that they still pass.

use kraftd_e2e::sasl::AUTHORIZER;
use kraftd_e2e::{Batch, Builder, Client, groups, share};
use kraftd_wire::batch::Compression;
use kraftd_wire::{Offset, ProducerId};

use super::load::{Protocol, Transactor};
use super::*;
use crate::migration::state::{add_user, configs, security, until_ok};

const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
const TOPIC: i8 = 2;
const BROKERS: i8 = 4;
const GROUP: i8 = 32;

/// Retention and expiry act at once, so that a restore which let them would show.
pub fn strict(builder: Builder) -> Builder {
    builder
        .set("authorizer.class.name", AUTHORIZER)
        .set("super.users", "User:ANONYMOUS")
        .set("log.cleaner.backoff.ms", 100)
        .set("log.initial.task.delay.ms", 100)
        .set("log.retention.check.interval.ms", 100)
        .set("offsets.retention.check.interval.ms", 100)
}

fn commit(cluster: &Cluster, group: &str, topic: &Topic, offset: i64) {
    let mut coordinator = cluster.connect(groups::coordinator(cluster, group));
    until_ok(&mut coordinator, 8, &groups::commit(group, topic, 0, offset), |it| it.topics[0].partitions[0].error_code);
}

pub fn fill(cluster: &Cluster) {
    let replicas = cluster.brokers().len() as i16;
    let min_isr = replicas.min(2).to_string();
    let kept = cluster.create_topic("kept", 2, replicas, &[("retention.ms", "-1"), ("min.insync.replicas", &min_isr)]);
    let producer = cluster.producer_id();
    for (n, codec) in (0..).zip(CODECS) {
        let batch = Batch::of([codec.to_string()]).times([1000 + i64::from(n)]).compressed(codec);
        cluster.write_batch(&kept, 0, &batch.producer(producer, 0, n));
    }
    let mut transactor = Transactor::new(cluster, "copier", Protocol::Classic);
    for (value, offset, end) in [("aborted", 2, Some(false)), ("committed", 4, Some(true)), ("open", 1, None)] {
        transactor.write(&kept, 1, &[value.to_owned()]);
        transactor.commit_offset(&kept, 0, Offset(offset));
        end.into_iter().for_each(|commits| transactor.end(commits));
    }
    cluster.write(&kept, 1, &["after"]);
    commit(cluster, "plain", &kept, 3);
    commit(cluster, "ahead", &kept, 1000);

    let trimmed = cluster.create_topic("trimmed", 1, replicas, &[("retention.ms", "3600000")]);
    cluster.write_batch(&trimmed, 0, &Batch::of(["gone", "first", "second"]).times([records::now(); 3]));
    cluster.connect(cluster.leader(&trimmed, 0)).call(&requests::delete_records(&trimmed, 0, Offset(1)));
    share::configure(cluster, "workers", &[("share.auto.offset.reset", "earliest")]);
    share::start_at(cluster, "workers", &trimmed, 2);

    let settings = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let compacted = cluster.create_topic("compacted", 1, replicas, &settings);
    for (time, (key, value)) in (0..).zip([("z", "first"), ("a", "old"), ("a", "new"), ("b", "last")]) {
        cluster.write_batch(&compacted, 0, &Batch::of([value]).keys([key]).times([1000 * time]));
    }
    eventually("the topic is compacted", || cluster.read(&compacted, 0).len() == 3);

    add_user(&mut cluster.client(), "reader", 4096);
    tool(cluster, "configs alter --entity-type brokers --entity-default --add-config log.segment.bytes=50000000");
    for node in cluster.brokers() {
        let client = &mut cluster.connect(node);
        eventually("every broker has the settings", || configs(client, (BROKERS, ""), "log.segment.bytes").is_some());
    }
}

fn setting(client: &mut Client, kind: i8, name: &str, key: &str) -> String {
    configs(client, (kind, name), key).unwrap_or_default()
}

pub fn check(cluster: &Cluster) {
    let kept = cluster.topic("kept");
    cluster.wait_until_in_sync(kraftd_e2e::PATIENCE);
    assert_eq!(cluster.read(&kept, 0), CODECS.map(|codec| codec.to_string()));
    assert_eq!(cluster.offset(&kept, 0, 1003), Offset(3));
    assert_eq!(committed(cluster, &kept, 1), [(2, "committed".to_owned()), (5, "after".to_owned())]);
    assert_eq!(committed(cluster, &cluster.topic("trimmed"), 0), [(1, "first".to_owned()), (2, "second".to_owned())]);
    assert_eq!(values(committed(cluster, &cluster.topic("compacted"), 0)), ["first", "new", "last"]);
    let offsets = ["plain", "ahead", "copier"].map(|group| groups::committed(cluster, group, &kept, 1)[0]);
    assert_eq!(offsets, [3, 5, 4]);
    eventually("the share group has its start", || {
        Some(share::standing(cluster, "workers")).filter(|it| it == &[(2, 1)])
    });

    let client = &mut cluster.client();
    assert_eq!(setting(client, BROKERS, "", "log.segment.bytes"), "50000000");
    assert_eq!(setting(client, GROUP, "workers", "share.auto.offset.reset"), "earliest");
    assert_eq!(setting(client, TOPIC, "trimmed", "retention.ms"), "-1");
    let mentions = security(client).map(|list| list.iter().any(|it| it.contains("reader")));
    assert_eq!(mentions, [true, false, true], "the ACL and the quota come back, and no password");

    let saved = cluster.connect(cluster.leader(&kept, 1)).fetch(&kept, 1, Offset(0));
    let saved = records::bytes(&saved.records);
    let saved = Vec::from_iter(batches(&saved).map(Result::unwrap));
    let highest: ProducerId = saved.iter().map(|batch| batch.producer().id).max().unwrap();
    assert!(cluster.producer_id() > highest);
    assert!(saved.iter().all(|batch| batch.leader_epoch() < cluster.partition(&kept, 1).leader_epoch));

    let mut transactor = Transactor::new(cluster, "copier", Protocol::Classic);
    transactor.write(&kept, 0, &["more".to_owned()]);
    transactor.commit_offset(&kept, 0, Offset(5));
    transactor.end(true);
    eventually("the group goes on", || groups::committed(cluster, "copier", &kept, 1) == [5]);

    tool(cluster, "backup release-retention");
    eventually("retention is back", || setting(client, TOPIC, "trimmed", "retention.ms") == "3600000");
    eventually("nothing is held", || !tool(cluster, "topics list").contains("held"));
    assert_eq!(setting(client, TOPIC, "kept", "retention.ms"), "-1");
}
