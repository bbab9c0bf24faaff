//! OffsetForLeaderEpoch: where an epoch ends in the leader's log, by which a reader finds out about a truncation.

use kraftd_protocol::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use kraftd_protocol::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use crate::call::Call;
use crate::replicas::Replicas;

pub(super) async fn offset_for_leader_epoch(
    replicas: &Replicas,
    _: &Call,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let metadata = replicas.shared.metadata.get();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let partition = replicas.find(metadata.image.topic(&topic.topic), wanted.partition);
            let found = partition.and_then(|it| it.end_of_epoch(wanted.current_leader_epoch, wanted.leader_epoch));
            let empty = EpochEndOffset { partition: wanted.partition, ..Default::default() };
            match found {
                Ok(Some((leader_epoch, end_offset))) => EpochEndOffset { leader_epoch, end_offset, ..empty },
                Ok(None) => empty,
                Err(error_code) => EpochEndOffset { error_code, ..empty },
            }
        });
        OffsetForLeaderTopicResult { partitions: partitions.collect(), topic: topic.topic, ..Default::default() }
    });
    OffsetForLeaderEpochResponse { topics: topics.collect(), ..Default::default() }
}
