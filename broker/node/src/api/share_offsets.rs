//! Describing, moving and deleting the start offsets of a share group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kraftd_coordinator::runtime::View;
use kraftd_coordinator::share::{PartitionId, check_share_protocol};
use kraftd_metadata::Image;
use kraftd_protocol::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition as AlteredPartition, AlterShareGroupOffsetsResponseTopic as AlteredTopic,
};
use kraftd_protocol::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic as DeletedTopic;
use kraftd_protocol::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestTopic as WantedTopic;
use kraftd_protocol::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup as DescribedGroup,
    DescribeShareGroupOffsetsResponsePartition as DescribedPartition,
    DescribeShareGroupOffsetsResponseTopic as DescribedTopic,
};
use kraftd_protocol::{
    AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse, DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsResponse, DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse,
};
use kraftd_wire::{ApiError, ErrorCode, Offset, Uuid};

use crate::call::Call;
use crate::coordinators::{Address, ShareGroups, Standing, named_group};

fn admit(group_id: &str, image: &Image) -> Result<Arc<str>, ApiError> {
    check_share_protocol(image)?;
    named_group(group_id)?;
    Ok(group_id.into())
}

fn topic_id(image: &Image, name: &str) -> Uuid {
    image.topic(name).map(|topic| topic.id).unwrap_or_default()
}

fn existing(image: &Image, name: &str, index: i32) -> Option<PartitionId> {
    image.partition(name, index).map(|_| (topic_id(image, name), index))
}

pub(super) async fn describe(
    share_groups: &ShareGroups,
    _: &Call,
    request: DescribeShareGroupOffsetsRequest,
) -> DescribeShareGroupOffsetsResponse {
    let mut response = DescribeShareGroupOffsetsResponse::default();
    let mut seen = BTreeSet::new();
    for wanted in request.groups {
        // Each once, so that a small request cannot ask for many copies of a large group.
        if seen.insert(wanted.group_id.clone()) {
            let described = describe_group(share_groups, &wanted.group_id, wanted.topics).await;
            let group = DescribedGroup { group_id: wanted.group_id, ..Default::default() };
            response.groups.push(match described {
                Ok(topics) => DescribedGroup { topics, ..group },
                Err(error) => DescribedGroup { error_code: error.code, error_message: error.message, ..group },
            });
        }
    }
    response
}

async fn describe_group(
    share_groups: &ShareGroups,
    group_id: &str,
    topics: Option<Vec<WantedTopic>>,
) -> Result<Vec<DescribedTopic>, ApiError> {
    let metadata = share_groups.shared.metadata.get();
    let image = &metadata.image;
    let group = admit(group_id, image)?;
    let topics = match topics {
        Some(topics) => topics,
        None => {
            let id = group.clone();
            let all =
                share_groups.groups.read(Address::Key(&group), View::Exact, move |it, _| it.share_partitions(&id));
            by_name(&all.await?, image)
        }
    };
    let partitions =
        topics.iter().flat_map(|it| it.partitions.iter().map(|index| existing(image, &it.topic_name, *index)));
    let partitions = Vec::from_iter(BTreeSet::from_iter(partitions.flatten()));
    let standings = share_groups.standings(&group, partitions).await;
    let described = topics.into_iter().map(|WantedTopic { topic_name, partitions, .. }| {
        let topic_id = topic_id(image, &topic_name);
        let partitions = partitions.into_iter().map(|index| described(index, standings.get(&(topic_id, index))));
        DescribedTopic { topic_name, topic_id, partitions: partitions.collect(), ..Default::default() }
    });
    Ok(described.collect())
}

fn by_name(partitions: &[PartitionId], image: &Image) -> Vec<WantedTopic> {
    let topics = partitions.chunk_by(|a, b| a.0 == b.0).filter_map(|of_topic| {
        let topic_name = image.topic_by_id(of_topic[0].0)?.name.to_string();
        Some(WantedTopic { topic_name, partitions: of_topic.iter().map(|it| it.1).collect(), ..Default::default() })
    });
    topics.collect()
}

fn described(partition_index: i32, standing: Option<&Result<Standing, ApiError>>) -> DescribedPartition {
    let unknown = DescribedPartition { partition_index, start_offset: Offset::NONE, ..Default::default() };
    match standing {
        Some(Ok(Standing { start, leader_epoch, lag })) => {
            DescribedPartition { start_offset: *start, leader_epoch: *leader_epoch, lag: lag.unwrap_or(-1), ..unknown }
        }
        Some(Err(error)) => {
            DescribedPartition { error_code: error.code, error_message: error.message.clone(), ..unknown }
        }
        None => unknown,
    }
}

pub(super) async fn alter(
    share_groups: &ShareGroups,
    _: &Call,
    request: AlterShareGroupOffsetsRequest,
) -> AlterShareGroupOffsetsResponse {
    let metadata = share_groups.shared.metadata.get();
    let image = &metadata.image;
    let mut starts = BTreeMap::new();
    for topic in &request.topics {
        for it in &topic.partitions {
            starts.extend(existing(image, &topic.topic_name, it.partition_index).map(|id| (id, it.start_offset)));
        }
    }
    let outcomes = match async { share_groups.reset(&admit(&request.group_id, image)?, starts).await }.await {
        Ok(outcomes) => outcomes,
        Err(ApiError { code, message }) => {
            return AlterShareGroupOffsetsResponse { error_code: code, error_message: message, ..Default::default() };
        }
    };
    let topics = request.topics.into_iter().map(|topic| {
        let topic_id = topic_id(image, &topic.topic_name);
        let partitions = topic.partitions.iter().map(|it| {
            let partition_index = it.partition_index;
            let ApiError { code, message } = error_of(outcomes.get(&(topic_id, partition_index)), "It does not exist.");
            AlteredPartition { partition_index, error_code: code, error_message: message, ..Default::default() }
        });
        AlteredTopic { topic_id, partitions: partitions.collect(), topic_name: topic.topic_name, ..Default::default() }
    });
    AlterShareGroupOffsetsResponse { responses: topics.collect(), ..Default::default() }
}

pub(super) async fn delete(
    share_groups: &ShareGroups,
    _: &Call,
    request: DeleteShareGroupOffsetsRequest,
) -> DeleteShareGroupOffsetsResponse {
    let metadata = share_groups.shared.metadata.get();
    let image = &metadata.image;
    let ids = Vec::from_iter(BTreeSet::from_iter(request.topics.iter().map(|it| topic_id(image, &it.topic_name))));
    let outcomes = match async { share_groups.delete_offsets(&admit(&request.group_id, image)?, ids).await }.await {
        Ok(outcomes) => outcomes,
        Err(ApiError { code, message }) => {
            return DeleteShareGroupOffsetsResponse { error_code: code, error_message: message, ..Default::default() };
        }
    };
    let topics = request.topics.into_iter().map(|topic| {
        let id = topic_id(image, &topic.topic_name);
        let ApiError { code, message } = error_of(outcomes.get(&id), "The group has no offsets for this topic.");
        DeletedTopic {
            topic_id: if outcomes.contains_key(&id) { id } else { Uuid::default() },
            topic_name: topic.topic_name,
            error_code: code,
            error_message: message,
            ..Default::default()
        }
    });
    DeleteShareGroupOffsetsResponse { responses: topics.collect(), ..Default::default() }
}

fn error_of(outcome: Option<&Result<(), ApiError>>, if_missing: &str) -> ApiError {
    match outcome {
        Some(outcome) => outcome.clone().err().unwrap_or_default(),
        None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.with(if_missing),
    }
}
