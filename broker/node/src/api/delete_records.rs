//! DeleteRecords: move a partition's start, and wait until every live replica has done the same.

use kraftd_protocol::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kraftd_protocol::{DeleteRecordsRequest, DeleteRecordsResponse};
use kraftd_wire::{ErrorCode, Offset, millis};

use crate::call::Call;
use crate::replicas::{Finder, Replicas};

pub(super) async fn delete_records(
    replicas: &Replicas,
    _: &Call,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let shared = &replicas.shared;
    let metadata = shared.metadata.get();
    let deadline = shared.after(millis(request.timeout_ms));
    let mut finder = Finder::new(replicas, &metadata);
    let mut started = Vec::new();
    for topic in request.topics {
        let mut deletions = Vec::new();
        for wanted in topic.partitions {
            let deletion = async {
                let partition = finder.find(metadata.image.topic(&topic.name), wanted.partition_index).await?;
                partition.delete_below(wanted.offset).await.map(|ack| (partition, ack))
            };
            deletions.push((wanted.partition_index, deletion.await));
        }
        started.push((topic.name, deletions));
    }
    let mut response = DeleteRecordsResponse::default();
    for (name, deletions) in started {
        let mut partitions = Vec::new();
        for (partition_index, deletion) in deletions {
            let (error_code, low_watermark) = match deletion {
                Ok((partition, ack)) => {
                    let code = shared.until(deadline, ack).await.unwrap_or(ErrorCode::REQUEST_TIMED_OUT);
                    (code, partition.low_watermark().unwrap_or(Offset::NONE))
                }
                Err(code) => (code, Offset::NONE),
            };
            partitions.push(DeleteRecordsPartitionResult {
                partition_index,
                low_watermark,
                error_code,
                ..Default::default()
            });
        }
        response.topics.push(DeleteRecordsTopicResult { name, partitions, ..Default::default() });
    }
    response
}
