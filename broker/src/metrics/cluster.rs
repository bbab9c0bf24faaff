//! The names of what a node knows of the quorum, its partitions and its groups.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kraftd_metrics::Page;
use kraftd_node::{BrokerGauges, Gauges, ReplicaGauges, TopicCounters};

pub fn describe(page: &mut Page, gauges: &Gauges) {
    quorum(page, gauges);
    if gauges.is_controller {
        controller(page, gauges);
    }
    if let Some(broker) = &gauges.broker {
        replication(page, broker);
        topics(page, broker);
        partitions(page, broker);
        groups(page, broker);
        streams_groups(page, broker);
        super::share::describe(page, broker);
    }
}

fn quorum(page: &mut Page, gauges: &Gauges) {
    let it = &gauges.quorum;
    for (name, help, value) in [
        ("current_leader", "The id of the quorum's leader, or -1", gauges.quorum_leader.0.into()),
        ("current_epoch", "The quorum's epoch", gauges.quorum_epoch.0.into()),
        ("high_watermark", "The end of what this node knows to be committed", it.high_watermark.0),
        ("log_end_offset", "The end of this node's metadata log", it.log_end.0),
    ] {
        page.gauge(&format!("kafka_server_raftmetrics_{name}"), help, value);
    }
    page.gauge("kraftd_metadata_offset", "The last metadata record that this node has applied", gauges.metadata_offset);
    let mut lags = page.gauges("kraftd_quorum_voter_lag_records", "How far each voter is behind; on the leader");
    it.voter_lags.iter().for_each(|(voter, lag)| lags.add(&[("voter", voter)], lag));
}

/// As in Kafka, the counts of the whole cluster are those of the active controller and 0 elsewhere, so that they sum.
fn controller(page: &mut Page, gauges: &Gauges) {
    let it = &gauges.cluster;
    for (name, help, value) in [
        ("activecontrollercount", "1 on the quorum's leader", 1),
        ("activebrokercount", "Brokers that serve", it.unfenced_brokers),
        ("fencedbrokercount", "Brokers that are registered and fenced", it.fenced_brokers),
        ("globaltopiccount", "Topics", it.topics),
        ("globalpartitioncount", "Partitions", it.partitions),
        ("offlinepartitionscount", "Partitions with no leader", it.offline),
        ("preferredreplicaimbalancecount", "Partitions that their first replica does not lead", it.not_preferred),
    ] {
        let value = if gauges.leads_quorum { value } else { 0 };
        page.gauge(&format!("kafka_controller_kafkacontroller_{name}"), help, value);
    }
}

fn replication(page: &mut Page, it: &BrokerGauges) {
    let count = |is: fn(&ReplicaGauges) -> bool| it.replicas.iter().filter(|replica| is(replica)).count();
    for (name, help, value) in [
        ("partitioncount", "Partitions with a replica on this broker", it.replicas.len()),
        ("leadercount", "Partitions that this broker leads", count(|it| it.leads)),
        ("underreplicatedpartitions", "Of those, with a replica out of sync", count(|it| it.is_under_replicated)),
        ("underminisrpartitioncount", "Of those, refusing acks=all", count(|it| it.is_under_min_isr)),
        ("atminisrpartitioncount", "Of those, with no replica to spare", count(|it| it.is_at_min_isr)),
        ("reassigningpartitions", "Of those, being moved", count(|it| it.is_reassigning)),
    ] {
        page.gauge(&format!("kafka_server_replicamanager_{name}"), help, value);
    }
    page.counter(
        "kafka_server_replicamanager_isrshrinks_total",
        "Times that an ISR led here lost a replica",
        it.isr_shrinks,
    );
    page.counter("kafka_server_replicamanager_isrexpands_total", "Times that one gained a replica", it.isr_expands);
    page.gauge(
        "kafka_log_logmanager_offlinelogdirectorycount",
        "Entries of log.dirs that have failed",
        it.offline_dirs,
    );
    page.gauge("kraftd_damaged_replicas", "Replicas with damaged records that wait for repair", it.damaged_replicas);
}

fn topics(page: &mut Page, it: &BrokerGauges) {
    let mut by_topic = |name: &str, help: &str, counter: fn(&TopicCounters) -> &AtomicU64| {
        let name = format!("kafka_server_brokertopicmetrics_{name}_total");
        let mut family = page.counters(&name, help);
        it.topics.iter().for_each(|(topic, all)| family.add(&[("topic", topic)], counter(all).load(Relaxed)));
    };
    by_topic("bytesin", "Bytes appended as the leader", |it| &it.bytes_in);
    by_topic("messagesin", "Records appended as the leader", |it| &it.records_in);
    by_topic("totalproducerequests", "Batches offered to the leader", |it| &it.appends);
    by_topic("failedproducerequests", "Of those, refused", |it| &it.failed_appends);
    by_topic("bytesout", "Bytes sent to consumers", |it| &it.bytes_out);
    by_topic("replicationbytesout", "Bytes sent to followers", |it| &it.replication_bytes_out);
}

fn partitions(page: &mut Page, it: &BrokerGauges) {
    let mut by_partition = |name: &str, help: &str, value: fn(&ReplicaGauges) -> Option<i64>| {
        let mut family = page.gauges(name, help);
        for (name, value) in it.replicas.iter().filter_map(|replica| Some((&replica.name, value(replica)?))) {
            family.add(&[("topic", &name.topic), ("partition", &name.partition)], value);
        }
    };
    by_partition("kafka_log_log_size", "The bytes of a replica", |it| it.log?.bytes.try_into().ok());
    by_partition("kafka_topic_partition_current_offset", "The high watermark; on the leader", |it| {
        it.leads.then_some(it.log?.high_watermark.0)
    });
    by_partition("kafka_cluster_partition_underminisr", "1 while acks=all is refused; on the leader", |it| {
        it.leads.then_some(it.is_under_min_isr.into())
    });
    by_partition("kafka_cluster_partition_atminisr", "1 while no replica can be spared; on the leader", |it| {
        it.leads.then_some(it.is_at_min_isr.into())
    });
}

fn groups(page: &mut Page, it: &BrokerGauges) {
    let mut offsets =
        page.gauges("kafka_consumergroup_current_offset", "A committed offset; on the group's coordinator");
    for (group, name, offset) in &it.committed {
        offsets.add(&[("consumergroup", group), ("topic", &name.topic), ("partition", &name.partition)], offset);
    }
}

fn streams_groups(page: &mut Page, it: &BrokerGauges) {
    let mut counts = page.gauges("kraftd_streams_groups", "The streams groups that this broker coordinates");
    it.streams_states().iter().for_each(|(state, count)| counts.add(&[("state", state)], count));
    let mut epochs = page.gauges("kraftd_streams_group_epoch", "It rises with each rebalance; on the coordinator");
    it.streams_groups.iter().for_each(|group| epochs.add(&[("consumergroup", &group.group_id)], group.epoch));
}
