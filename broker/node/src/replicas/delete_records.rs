//! DeleteRecords: move a partition's start, and wait until every live replica has done the same.

use std::sync::Arc;

use kraftd_protocol::delete_records_response::{DeleteRecordsPartitionResult, DeleteRecordsTopicResult};
use kraftd_protocol::{DeleteRecordsRequest, DeleteRecordsResponse};
use kraftd_wire::{ErrorCode, Offset, millis};

use super::append::{Until, low_watermark};
use super::{Ack, Finder, Partition, is_internal};
use crate::broker::Broker;
use crate::call::Call;

/// The offset that asks for everything below the high watermark to go.
const HIGH_WATERMARK: Offset = Offset(-1);

pub(crate) async fn delete_records(
    broker: &Arc<Broker>,
    _: &Call,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let shared = &broker.shared;
    let (metadata, deadline) = (shared.metadata.get(), shared.after(millis(request.timeout_ms)));
    let mut finder = Finder::new(broker, &metadata);
    let mut started = Vec::new();
    for topic in request.topics {
        let mut deletions = Vec::new();
        for wanted in topic.partitions {
            let deletion = async {
                let partition = finder.find(metadata.image.topic(&topic.name), wanted.partition_index).await?;
                partition.dir().run(move || partition.delete_below(wanted.offset).map(|ack| (partition, ack))).await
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

impl Partition {
    fn delete_below(self: &Arc<Self>, offset: Offset) -> Result<Ack, ErrorCode> {
        if is_internal(&self.name.topic) {
            return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
        }
        self.change(|open, _| {
            open.leader()?;
            let settings = open.log.settings();
            if settings.rules.compacted && !settings.delete {
                return Err(ErrorCode::POLICY_VIOLATION);
            }
            let offset = if offset == HIGH_WATERMARK { open.log.high_watermark() } else { offset };
            let offset = offset.known().ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
            open.log.advance_start_offset(offset).map_err(|error| self.report(error).code)?;
            Ok(open.ack(Until::Deleted(offset), &self.shared))
        })
    }

    fn low_watermark(self: &Arc<Self>) -> Result<Offset, ErrorCode> {
        self.change(|open, _| Ok(low_watermark(&open.log, open.leader()?, &self.shared.metadata.peek().image)))
    }
}
