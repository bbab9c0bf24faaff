//! The same requests about a tiered topic to kraftd and to Apache Kafka with the plug-in.

use kraftd_client::admin::{Edit, Resource};
use kraftd_e2e::differential::{Side, compare_alone};
use kraftd_e2e::requests::{self, EARLIEST, LATEST};
use kraftd_e2e::tiering::{Directory, EARLIEST_LOCAL, EARLIEST_PENDING, LATEST_TIERED};
use kraftd_e2e::{Batch, Cluster, Roles, Topic, eventually, records};
use kraftd_protocol::{CreateTopicsRequest, FetchRequest};
use kraftd_wire::{ErrorCode, NodeId, Offset};

use super::history::{TIERED, value};
use crate::differential::transactions::Owner;

const LARGEST_TIME: i64 = -3;

#[test]
fn a_tiered_topic_answers_as_on_apache_kafka() {
    let directory = Directory::create();
    let start = |engine| {
        let nodes = directory.serve(Cluster::of(1, engine, Roles::Combined));
        nodes.set("rsm.config.key.prefix", format!("{engine:?}/")).start()
    };
    compare_alone(start, |side| {
        new_topics(side);
        changes(side);
        offsets_and_fetches(side);
        transactions(side);
    });
}

fn new_topics(side: &mut Side<Cluster>) {
    for case in [
        "",
        "cleanup.policy=compact",
        "cleanup.policy=compact,delete",
        "cleanup.policy=",
        "retention.ms=10 local.retention.ms=10",
        "retention.ms=10 local.retention.ms=11",
        "retention.ms=-1 local.retention.ms=-1",
        "local.retention.ms=-1",
        "local.retention.ms=-3",
        "local.retention.ms=604800001",
        "local.retention.bytes=-1",
        "retention.bytes=0 local.retention.bytes=1",
        "retention.bytes=10 local.retention.bytes=-1",
        "retention.bytes=-5 local.retention.bytes=7",
        "local.retention.ms=10 remote.copy.lag.ms=10",
        "local.retention.ms=10 remote.copy.lag.ms=11",
        "local.retention.ms=0 remote.copy.lag.ms=-1",
        "retention.ms=-1 remote.copy.lag.ms=11",
        "retention.bytes=10 remote.copy.lag.bytes=11",
        "remote.log.copy.disable=true",
        "remote.log.copy.disable=true local.retention.ms=10",
        "remote.log.copy.disable=true local.retention.ms=10 retention.ms=10",
        "remote.log.copy.disable=true local.retention.bytes=10",
    ] {
        for is_on in ["true", "false"] {
            let own = case.split_whitespace().filter_map(|pair| pair.split_once('='));
            let configs = Vec::from_iter(own.chain([("remote.storage.enable", is_on)]));
            let topics = vec![requests::creatable_topic("never", 1, 1, &configs)];
            let answer = side.client().call(&CreateTopicsRequest { topics, validate_only: true, ..Default::default() });
            side.note(&format!("{configs:?}"), &answer.topics[0].error_code);
        }
    }
}

fn changes(side: &mut Side<Cluster>) {
    use Edit::{Delete, Set};
    let topic = Resource::Topic(side.topic(1, &TIERED).name);
    let broker = Resource::Broker(NodeId(1));
    let edits: [(&Resource, &[Edit]); 12] = [
        (&topic, &[Set("remote.storage.enable", "false")]),
        (&topic, &[Delete("remote.storage.enable")]),
        (&topic, &[Set("cleanup.policy", "compact")]),
        (&topic, &[Set("remote.log.copy.disable", "true")]),
        (&topic, &[Set("remote.storage.enable", "false"), Set("remote.log.delete.on.disable", "true")]),
        (&topic, &[Set("cleanup.policy", "compact")]),
        (&topic, &[Set("remote.storage.enable", "true")]),
        (&broker, &[Set("log.local.retention.ms", "604800001")]),
        (&broker, &[Set("log.remote.copy.lag.ms", "604800001")]),
        (&broker, &[Set("remote.log.reader.threads", "21")]),
        (&broker, &[Set("remote.log.reader.threads", "20")]),
        (&broker, &[Set("remote.log.manager.task.interval.ms", "1")]),
    ];
    for (number, (resource, edits)) in edits.into_iter().enumerate() {
        let change = [(resource.clone(), edits.to_vec())];
        let outcome = side.client().run(async |it| it.edit_configs_of_each(&change).await).unwrap().remove(0);
        side.note(&format!("change {number}"), &outcome.map_err(|error| error.code));
    }
}

fn wait_for_local_start(side: &mut Side<Cluster>, topic: &Topic) {
    eventually("only the active segment is local", || {
        let cluster = side.cluster();
        let [local, tiered] = [EARLIEST_LOCAL, LATEST_TIERED].map(|time| cluster.offset(topic, 0, time).0);
        cluster.node(NodeId(1)).segments(&topic.name, 0).len() == 1 && local == tiered + 1
    });
}

fn list_offsets(side: &mut Side<Cluster>, topic: &Topic, times: &[i64]) {
    let marks = [LATEST, EARLIEST, LARGEST_TIME, EARLIEST_LOCAL, LATEST_TIERED];
    for (number, time) in marks.iter().chain(times).enumerate() {
        let answer = side.client().list_offset(topic, 0, *time);
        side.note(&format!("offset {number}, for {}", time.min(&0)), &answer);
    }
}

/// A broker may answer with nothing while it reads the store, and may end its answer at any batch.
fn fetch(side: &mut Side<Cluster>, request: &FetchRequest) -> kraftd_protocol::fetch_response::PartitionData {
    eventually("a fetch gives records or an error", || {
        let data = side.client().call(request).responses.remove(0).partitions.remove(0);
        Some(data).filter(|data| data.error_code != ErrorCode::NONE || !records::bytes(&data.records).is_empty())
    })
}

fn fetches(side: &mut Side<Cluster>, topic: &Topic) {
    for offset in [0, 1, 19, 20, 21, 25, 59, 60, 69, 71] {
        for partition_max_bytes in [1, 1 << 20] {
            let mut request = requests::fetch(topic, 0, Offset(offset));
            request.topics[0].partitions[0].partition_max_bytes = partition_max_bytes;
            let data = fetch(side, &request);
            let first = records::decode(&data.records).first().map(|record| record.offset);
            let marks = (data.high_watermark, data.last_stable_offset, data.log_start_offset);
            side.note(&format!("{partition_max_bytes} bytes from {offset}"), &(data.error_code, first, marks));
        }
    }
}

/// Batches of two records, ten to a segment.
fn offsets_and_fetches(side: &mut Side<Cluster>) {
    let topic = side.topic(1, &TIERED);
    let base = records::recent_time();
    // While no record lacks a copy, kraftd gives the log's end as the first that does, and Apache Kafka gives none.
    list_offsets(side, &topic, &[0]);
    for number in 0..35 {
        let time = base + 10 * number as i64;
        side.cluster().write_batch(&topic, 0, &Batch::of([value(number), "b".to_owned()]).times([time, time + 5]));
    }
    wait_for_local_start(side, &topic);
    let times = [EARLIEST_PENDING, 0, base + 1, base + 96, base + 125, base + 295, base + 296, base + 345, base + 346];
    list_offsets(side, &topic, &times);
    fetches(side, &topic);

    side.call(2, &requests::delete_records(&topic, 0, Offset(25)));
    list_offsets(side, &topic, &times);
    fetches(side, &topic);
}

/// Transactions that end in later segments than they begin in, the last of them in a local one.
fn transactions(side: &mut Side<Cluster>) {
    let topic = side.topic(1, &TIERED);
    let [slow, quick] = [(); 2].map(|()| Owner::new(side));
    let mut sequences = [0, 0];
    for (number, step) in "sq+qqqq-qqqqqqqq+qqq-qqqqqqqqqqq+s!qqq-s=qqsqqqqqqqqq+qqq-!".chars().enumerate() {
        let client = side.client();
        let is_slow = "s!=".contains(step);
        let owner = if is_slow { &slow } else { &quick };
        if "sq".contains(step) {
            eventually("the partition is added", || {
                let answer = client.call_at(3, &owner.add(&topic, &[0], false));
                answer.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code.into_result()
            });
            let sequence = &mut sequences[usize::from(is_slow)];
            let written = client.call_at(9, &owner.write_value(&topic, *sequence, &value(number)));
            assert_eq!(written.responses[0].partition_responses[0].error_code, ErrorCode::NONE);
            *sequence += 1;
        } else {
            assert_eq!(client.call_at(3, &owner.end("+=".contains(step))).error_code, ErrorCode::NONE);
            owner.look(side);
        }
    }
    wait_for_local_start(side, &topic);
    for offset in 0..side.cluster().offset(&topic, 0, LATEST).0 {
        let mut request = FetchRequest { isolation_level: 1, ..requests::fetch(&topic, 0, Offset(offset)) };
        request.topics[0].partitions[0].partition_max_bytes = 1;
        let data = fetch(side, &request);
        // Those that begin later may be listed too, and change nothing for a consumer.
        let begun = data.aborted_transactions.iter().flatten().map(|aborted| aborted.first_offset.0);
        let open = std::collections::BTreeSet::from_iter(begun.filter(|first| *first <= offset));
        side.note(&format!("the aborted transactions at {offset}"), &(data.error_code, Vec::from_iter(open)));
    }
}
