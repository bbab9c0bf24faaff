//! The share coordinator's five APIs. Each is a list of share partitions, which may belong to different shards.

use kraftd_protocol::{self as protocol, Request};
use kraftd_wire::{ApiError, Now, Offset, Uuid};

use super::key::ShareKey;
use super::shard::{Change, ShareShard};

type ByTopic<T> = Vec<(Uuid, Vec<T>)>;

/// A request to the share coordinator, taken apart by partition.
pub trait StateRequest: Request {
    /// What it asks of one partition.
    type Part: Clone + Send + Sync + 'static;
    /// What the response says of one.
    type Answer: Send + 'static;

    /// The request for one partition alone.
    fn only(key: &ShareKey, part: Self::Part) -> Self;
    /// The answer to such a request.
    fn only_answer(response: Self::Response) -> Option<Result<Self::Answer, ApiError>>;
    /// The group, and the parts by topic.
    fn into_parts(self) -> (String, ByTopic<Self::Part>);
    fn partition(part: &Self::Part) -> i32;
    fn run(shard: &mut ShareShard, key: &ShareKey, part: Self::Part, now: Now) -> Result<Self::Answer, ApiError>;
    /// The answer that a response has for `result`.
    fn answer(partition: i32, result: Result<Self::Answer, ApiError>) -> Self::Answer;
    fn response(answers: ByTopic<Self::Answer>) -> Self::Response;
}

macro_rules! state_requests {
    ($($request:ident, $asked:ident::$topic:ident => $answered:ident::$result:ident, $run:ident;)*) => {$(
        impl StateRequest for protocol::$request {
            type Part = protocol::$asked::PartitionData;
            type Answer = protocol::$answered::PartitionResult;

            fn only(key: &ShareKey, part: Self::Part) -> Self {
                let partitions = vec![Self::Part { partition: key.partition, ..part }];
                let topic = protocol::$asked::$topic { topic_id: key.topic_id, partitions, ..Default::default() };
                Self { group_id: key.group.to_string(), topics: vec![topic], ..Default::default() }
            }

            fn only_answer(mut response: Self::Response) -> Option<Result<Self::Answer, ApiError>> {
                let answer = response.results.pop()?.partitions.pop()?;
                Some(if answer.error_code.is_ok() {
                    Ok(answer)
                } else {
                    Err(ApiError { code: answer.error_code, message: answer.error_message })
                })
            }

            fn into_parts(self) -> (String, ByTopic<Self::Part>) {
                (self.group_id, self.topics.into_iter().map(|topic| (topic.topic_id, topic.partitions)).collect())
            }

            fn partition(part: &Self::Part) -> i32 {
                part.partition
            }

            fn run(shard: &mut ShareShard, key: &ShareKey, part: Self::Part, now: Now) -> Result<Self::Answer, ApiError> {
                $run(shard, key, part, now)
            }

            fn answer(partition: i32, result: Result<Self::Answer, ApiError>) -> Self::Answer {
                let refusal = |error: ApiError| Self::Answer {
                    error_code: error.code,
                    error_message: error.message,
                    ..Default::default()
                };
                Self::Answer { partition, ..result.unwrap_or_else(refusal) }
            }

            fn response(answers: ByTopic<Self::Answer>) -> Self::Response {
                let result = |(topic_id, partitions)| protocol::$answered::$result { topic_id, partitions, ..Default::default() };
                Self::Response { results: answers.into_iter().map(result).collect(), ..Default::default() }
            }
        }
    )*};
}

state_requests! {
    InitializeShareGroupStateRequest, initialize_share_group_state_request::InitializeStateData
        => initialize_share_group_state_response::InitializeStateResult, initialize;
    ReadShareGroupStateRequest, read_share_group_state_request::ReadStateData
        => read_share_group_state_response::ReadStateResult, read;
    WriteShareGroupStateRequest, write_share_group_state_request::WriteStateData
        => write_share_group_state_response::WriteStateResult, write;
    DeleteShareGroupStateRequest, delete_share_group_state_request::DeleteStateData
        => delete_share_group_state_response::DeleteStateResult, delete;
    ReadShareGroupStateSummaryRequest, read_share_group_state_summary_request::ReadStateSummaryData
        => read_share_group_state_summary_response::ReadStateSummaryResult, summarize;
}

fn initialize(
    shard: &mut ShareShard,
    key: &ShareKey,
    part: protocol::initialize_share_group_state_request::PartitionData,
    now: Now,
) -> Result<protocol::initialize_share_group_state_response::PartitionResult, ApiError> {
    shard.initialize(key, part.state_epoch, part.start_offset, now).map(|()| Default::default())
}

fn read(
    shard: &mut ShareShard,
    key: &ShareKey,
    part: protocol::read_share_group_state_request::PartitionData,
    now: Now,
) -> Result<protocol::read_share_group_state_response::PartitionResult, ApiError> {
    let state = shard.read(key, part.leader_epoch, now)?;
    Ok(protocol::read_share_group_state_response::PartitionResult {
        state_epoch: state.state_epoch,
        start_offset: state.start,
        state_batches: state.batches.list(),
        ..Default::default()
    })
}

fn write(
    shard: &mut ShareShard,
    key: &ShareKey,
    part: protocol::write_share_group_state_request::PartitionData,
    now: Now,
) -> Result<protocol::write_share_group_state_response::PartitionResult, ApiError> {
    let batches = part.state_batches.iter().map(Into::into).collect();
    let change = Change { start: part.start_offset, finished: part.delivery_complete_count, batches };
    shard.save(key, (part.state_epoch, part.leader_epoch), change, now).map(|()| Default::default())
}

fn delete(
    shard: &mut ShareShard,
    key: &ShareKey,
    _: protocol::delete_share_group_state_request::PartitionData,
    _: Now,
) -> Result<protocol::delete_share_group_state_response::PartitionResult, ApiError> {
    shard.delete(key).map(|()| Default::default())
}

fn summarize(
    shard: &mut ShareShard,
    key: &ShareKey,
    _: protocol::read_share_group_state_summary_request::PartitionData,
    _: Now,
) -> Result<protocol::read_share_group_state_summary_response::PartitionResult, ApiError> {
    use protocol::read_share_group_state_summary_response::PartitionResult;
    Ok(match shard.find(key)? {
        Some(state) => PartitionResult {
            state_epoch: state.state_epoch,
            leader_epoch: state.leader_epoch,
            start_offset: state.start,
            delivery_complete_count: state.finished,
            ..Default::default()
        },
        None => PartitionResult { start_offset: Offset::NONE, ..Default::default() },
    })
}
