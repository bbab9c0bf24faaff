//! DescribeTopicPartitions (KIP-966): partitions with their eligible leaders, a page at a time.

use std::collections::BTreeSet;

use kraftd_auth::acl::{Operation, Resource};
use kraftd_config::broker::MAX_REQUEST_PARTITION_SIZE_LIMIT;
use kraftd_metadata::Partition;
use kraftd_protocol::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as PartitionPage,
    DescribeTopicPartitionsResponseTopic as TopicPage,
};
use kraftd_protocol::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};
use kraftd_wire::ErrorCode;

use super::topic_view::{Reachable, missing_topic_error};
use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::internal_topics::is_internal;
use crate::shared::Shared;

pub(super) async fn describe_topic_partitions(
    shared: &Shared,
    signals: &BrokerSignals,
    call: &Call,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let image = &signals.applied.get().image;
    let (first_topic, first_index) = request.cursor.as_ref().map_or(("", 0), |at| (&at.topic_name, at.partition_index));
    let names: BTreeSet<&str> = match &request.topics[..] {
        [] => image
            .topics()
            .map(|topic| &*topic.name)
            .filter(|name| call.access.allows(Operation::Describe, Resource::Topic, name))
            .collect(),
        asked => asked.iter().map(|topic| topic.name.as_str()).collect(),
    };
    if first_index < 0 || request.cursor.is_some() && !request.topics.is_empty() && !names.contains(first_topic) {
        return bad_cursor(&request);
    }

    let reachable = Reachable::through(image, &call.client.listener);
    let limit = request.response_partition_limit.min(shared.config.settings.get(MAX_REQUEST_PARTITION_SIZE_LIMIT));
    let mut room = usize::try_from(limit).unwrap_or(0).max(1);
    let mut response = DescribeTopicPartitionsResponse::default();
    for &name in names.range(first_topic..) {
        let cursor =
            |partition_index| Some(Cursor { topic_name: name.to_owned(), partition_index, ..Default::default() });
        if room == 0 {
            response.next_cursor = cursor(0);
            break;
        }
        if let Err(error_code) = call.access.check(Operation::Describe, Resource::Topic, name) {
            response.topics.push(TopicPage { error_code, name: Some(name.to_owned()), ..Default::default() });
            continue;
        }
        let page = TopicPage {
            name: Some(name.to_owned()),
            is_internal: is_internal(name),
            topic_authorized_operations: call.access.operations(Resource::Topic, name),
            ..Default::default()
        };
        let Some(topic) = image.topic(name) else {
            response.topics.push(TopicPage { error_code: missing_topic_error(name), ..page });
            continue;
        };
        let mut rest = topic.partitions().skip_while(|&(index, _)| name == first_topic && index < first_index);
        let partitions: Vec<_> =
            rest.by_ref().take(room).map(|(index, partition)| describe(&reachable, index, partition)).collect();
        room -= partitions.len();
        response.topics.push(TopicPage { topic_id: topic.id, partitions, ..page });
        if let Some((index, _)) = rest.next() {
            response.next_cursor = cursor(index);
            break;
        }
    }
    response
}

fn bad_cursor(request: &DescribeTopicPartitionsRequest) -> DescribeTopicPartitionsResponse {
    let topics = request.topics.iter().map(|topic| TopicPage {
        error_code: ErrorCode::INVALID_REQUEST,
        name: Some(topic.name.clone()),
        ..Default::default()
    });
    DescribeTopicPartitionsResponse { topics: topics.collect(), ..Default::default() }
}

fn describe(reachable: &Reachable, partition_index: i32, partition: &Partition) -> PartitionPage {
    PartitionPage {
        partition_index,
        leader_id: reachable.leader(partition),
        leader_epoch: partition.leader_epoch,
        replica_nodes: partition.replicas.clone(),
        isr_nodes: partition.isr.clone(),
        eligible_leader_replicas: Some(partition.elr.clone()),
        last_known_elr: Some(partition.last_known_elr.clone()),
        offline_replicas: reachable.offline_replicas(partition),
        ..Default::default()
    }
}
