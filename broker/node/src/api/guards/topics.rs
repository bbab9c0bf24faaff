//! The APIs that need a right on each topic that they name.

use kraftd_auth::acl::Operation::{Alter, ClusterAction, Create, Delete, Describe, DescribeConfigs, Read};
use kraftd_auth::acl::Resource::Topic;
use kraftd_protocol::*;
use kraftd_wire::{ErrorCode, Offset, Uuid};

use super::rule::{Guarded, Ruling, sift, with};
use crate::call::Call;

/// Their handlers find the topics themselves, and ask [`Call::access`] about each.
macro_rules! checked_by_handler {
    ($($request:ident),*) => {$(
        impl Guarded for $request {
            fn guard(&mut self, _: &Call) -> Ruling<Self::Response> {
                Ruling::Pass
            }
        }
    )*};
}
checked_by_handler!(MetadataRequest, DescribeTopicPartitionsRequest);

impl Guarded for ListOffsetsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<ListOffsetsResponse> {
        use list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
        let refused = sift(
            &mut self.topics,
            |it| call.access.check(Describe, Topic, &it.name),
            |topic, error_code| {
                let indexes = topic.partitions.iter().map(|it| it.partition_index);
                let partitions =
                    indexes.map(|partition_index| with!(ListOffsetsPartitionResponse { partition_index, error_code }));
                with!(ListOffsetsTopicResponse { partitions: partitions.collect(), name: topic.name })
            },
        );
        Ruling::amend(|response: &mut ListOffsetsResponse| response.topics.extend(refused))
    }
}

impl Guarded for OffsetForLeaderEpochRequest {
    fn guard(&mut self, call: &Call) -> Ruling<OffsetForLeaderEpochResponse> {
        use offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
        if call.access.allows_on_cluster(ClusterAction) {
            return Ruling::Pass;
        }
        let refused = sift(
            &mut self.topics,
            |it| call.access.check(Describe, Topic, &it.topic),
            |topic, error_code| {
                let partitions =
                    topic.partitions.iter().map(|it| with!(EpochEndOffset { partition: it.partition, error_code }));
                with!(OffsetForLeaderTopicResult { partitions: partitions.collect(), topic: topic.topic })
            },
        );
        Ruling::amend(|response: &mut OffsetForLeaderEpochResponse| response.topics.extend(refused))
    }
}

impl Guarded for DeleteRecordsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DeleteRecordsResponse> {
        use delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
        let refused = sift(
            &mut self.topics,
            |it| call.access.check(Delete, Topic, &it.name),
            |topic, error_code| {
                let partitions = topic.partitions.iter().map(|it| {
                    with!(DeleteRecordsPartitionResult {
                        partition_index: it.partition_index,
                        low_watermark: Offset::NONE,
                        error_code
                    })
                });
                with!(DeleteRecordsTopicResult { partitions: partitions.collect(), name: topic.name })
            },
        );
        Ruling::amend(|response: &mut DeleteRecordsResponse| response.topics.extend(refused))
    }
}

impl Guarded for DescribeProducersRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DescribeProducersResponse> {
        use describe_producers_response::{PartitionResponse, TopicResponse};
        let refused = sift(
            &mut self.topics,
            |it| call.access.check(Read, Topic, &it.name),
            |topic, error_code| {
                let partitions = topic
                    .partition_indexes
                    .iter()
                    .map(|&partition_index| with!(PartitionResponse { partition_index, error_code }));
                with!(TopicResponse { partitions: partitions.collect(), name: topic.name })
            },
        );
        Ruling::amend(|response: &mut DescribeProducersResponse| response.topics.extend(refused))
    }
}

impl Guarded for CreateTopicsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<CreateTopicsResponse> {
        use create_topics_response::CreatableTopicResult;
        let access = call.access.clone();
        let may_create_any = access.allows_on_cluster(Create);
        let check = |name: &str| if may_create_any { Ok(()) } else { access.check(Create, Topic, name) };
        let refused = sift(
            &mut self.topics,
            |it| check(&it.name),
            |it, error_code| with!(CreatableTopicResult { name: it.name, error_code }),
        );
        Ruling::amend(move |response: &mut CreateTopicsResponse| {
            for topic in &mut response.topics {
                if topic.error_code.is_ok() && !access.allows(DescribeConfigs, Topic, &topic.name) {
                    let name = std::mem::take(&mut topic.name);
                    let topic_id = topic.topic_id;
                    let topic_config_error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
                    *topic =
                        with!(CreatableTopicResult { name, topic_id, error_message: None, topic_config_error_code });
                }
            }
            response.topics.extend(refused);
        })
    }
}

impl Guarded for CreatePartitionsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<CreatePartitionsResponse> {
        use create_partitions_response::CreatePartitionsTopicResult;
        let refusal = |name, error_code| with!(CreatePartitionsTopicResult { name, error_code });
        let refused =
            sift(&mut self.topics, |it| call.access.check(Alter, Topic, &it.name), |it, code| refusal(it.name, code));
        Ruling::amend(|response: &mut CreatePartitionsResponse| response.results.extend(refused))
    }
}

/// Only a client that may describe a topic learns its name, or that it does not exist.
impl Guarded for DeleteTopicsRequest {
    fn guard(&mut self, call: &Call) -> Ruling<DeleteTopicsResponse> {
        use delete_topics_response::DeletableTopicResult;
        let access = &call.access;
        if access.allows_on_cluster(Delete) {
            return Ruling::Pass;
        }
        let check = |id: Uuid, name: &str| match access.topic_name(id, name) {
            Some(name)
                if !access.knows_topic(name)
                    && !access.allows(Delete, Topic, name)
                    && access.allows(Describe, Topic, name) =>
            {
                Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
            }
            _ => access.check_topic(Delete, id, name),
        };
        let refusal = |topic_id: Uuid, name: Option<String>, error_code| {
            let found =
                access.topic_name(topic_id, "").filter(|name| !name.is_empty() && access.allows(Describe, Topic, name));
            with!(DeletableTopicResult { name: name.or(found.map(str::to_owned)), topic_id, error_code })
        };
        let mut refused = sift(
            &mut self.topic_names,
            |name| check(Uuid::ZERO, name),
            |name, code| refusal(Uuid::ZERO, Some(name), code),
        );
        let check_one = |it: &delete_topics_request::DeleteTopicState| match (it.topic_id.known(), &it.name) {
            (Some(_), Some(_)) | (None, None) => Err(ErrorCode::INVALID_REQUEST),
            (_, name) => check(it.topic_id, name.as_deref().unwrap_or_default()),
        };
        refused.extend(sift(&mut self.topics, check_one, |it, code| refusal(it.topic_id, it.name, code)));
        Ruling::amend(|response: &mut DeleteTopicsResponse| response.responses.extend(refused))
    }
}
