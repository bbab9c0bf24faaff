//! A copy's manifest, as JSON. The plug-in cannot read one that has a further field, or lacks one of these.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::chunks::ChunkIndex;
use crate::segment::RemoteSegment;

pub const VERSION: &str = "1";
pub const MOST_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub version: String,
    pub chunk_index: ChunkIndex,
    pub segment_indexes: Places,
    pub compression: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
    /// For people and tools. No read goes by it.
    #[serde(skip_deserializing)]
    pub remote_log_segment_metadata: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Encryption {
    pub data_key: String,
    /// In base64.
    pub aad: String,
}

/// Where each index is in the object that joins them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Places {
    pub offset: Place,
    pub timestamp: Place,
    pub producer_snapshot: Place,
    pub leader_epoch: Place,
    pub transaction: Option<Place>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    pub position: u32,
    pub size: u32,
}

impl Place {
    pub fn range(self) -> Range<u64> {
        u64::from(self.position)..u64::from(self.position) + u64::from(self.size)
    }
}

pub fn describe(segment: &RemoteSegment) -> Value {
    let id = &segment.id;
    let epochs: BTreeMap<i32, i64> = segment.epochs.iter().map(|(epoch, start)| (epoch.0, start.0)).collect();
    json!({
        "remoteLogSegmentId": {
            "topicIdPartition": {
                "topicId": id.topic_id.to_string(),
                "topicPartition": {"topic": *id.topic, "partition": id.partition},
            },
            "id": id.id.to_string(),
        },
        "startOffset": segment.start.0,
        "endOffset": segment.last.0,
        "maxTimestampMs": segment.max_timestamp_ms,
        "brokerId": segment.broker.0,
        "eventTimestampMs": segment.event_time_ms,
        "segmentLeaderEpochs": epochs,
        "txnIdxEmpty": segment.aborts_nothing,
    })
}
