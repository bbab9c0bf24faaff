//! Reading another replica's copy of a partition, outside replication.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic, ReplicaState};
use kraftd_replication::repair::Reader;
use kraftd_wire::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset};

use super::aside::ASIDE_EPOCH;
use super::partition::Partition;
use crate::peer::Dialer;
use crate::shared::Shared;
use crate::to_brokers::ToBrokers;

/// The replica id with which Kafka lets a reader see any replica up to its log's end.
pub(crate) const WHOLE_LOG_READER: NodeId = NodeId(-3);
const PATIENCE: Duration = Duration::from_secs(15);
const FETCH_BYTES: i32 = 1 << 20;
/// For which a leader may park the fetch, as it does while it throttles.
const WAIT_MS: i32 = 200;

/// What a replica has from some offset on.
pub(super) struct Copy {
    pub records: Bytes,
    pub log_start: Offset,
    pub high_watermark: Offset,
}

/// Connections for reading copies.
pub(super) struct Copies {
    shared: Arc<Shared>,
    brokers: ToBrokers,
}

impl Copies {
    pub fn new(shared: &Arc<Shared>, dialer: &Dialer) -> Self {
        Self { shared: shared.clone(), brokers: ToBrokers::new(dialer, "repair") }
    }

    pub async fn read(
        &self,
        partition: &Partition,
        (from, current_leader_epoch): (NodeId, LeaderEpoch),
        reader: Reader,
        fetch_offset: Offset,
    ) -> Result<Copy, ErrorCode> {
        let (replica_id, replica_epoch, max_wait_ms) = match reader {
            Reader::Inspector => (WHOLE_LOG_READER, BrokerEpoch::NONE, 0),
            Reader::Follower => (self.shared.id, ASIDE_EPOCH, WAIT_MS),
        };
        let wanted = FetchPartition {
            partition: partition.name.partition,
            current_leader_epoch,
            fetch_offset,
            log_start_offset: partition.inspect(|log| log.start_offset()).unwrap_or_default(),
            partition_max_bytes: FETCH_BYTES,
            ..Default::default()
        };
        let request = FetchRequest {
            replica_id,
            replica_state: ReplicaState { replica_id, replica_epoch, ..Default::default() },
            max_wait_ms,
            min_bytes: 1,
            max_bytes: FETCH_BYTES,
            topics: vec![FetchTopic { topic_id: partition.topic_id, partitions: vec![wanted], ..Default::default() }],
            ..Default::default()
        };
        let answer = self.brokers.call(from, &request, self.shared.after(PATIENCE)).await?;
        answer.error_code.into_result()?;
        let data = answer.responses.into_iter().flat_map(|topic| topic.partitions).next();
        let data = data.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        data.error_code.into_result()?;
        let records = data.records.and_then(|records| records.into_bytes().ok()).unwrap_or_default();
        Ok(Copy { records, log_start: data.log_start_offset, high_watermark: data.high_watermark })
    }
}
