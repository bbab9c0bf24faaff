//! Requests of streams groups, for tests to send as they are or to alter.

use kraftd_protocol::streams_group_heartbeat_request::{Subtopology, TopicInfo, Topology};
use kraftd_protocol::{StreamsGroupDescribeRequest, StreamsGroupHeartbeatRequest};

/// A repartition topic or a changelog. With 0 partitions, the coordinator decides.
pub fn internal(name: &str, partitions: i32) -> TopicInfo {
    TopicInfo { name: name.to_owned(), partitions, ..Default::default() }
}

/// A subtopology with no state.
pub fn reading(id: &str, sources: &[&str]) -> Subtopology {
    let source_topics = sources.iter().map(|name| (*name).to_owned()).collect();
    Subtopology { subtopology_id: id.to_owned(), source_topics, ..Default::default() }
}

/// The join of a member that is a process of its own.
pub fn join(group: &str, member_id: &str, subtopologies: Vec<Subtopology>) -> StreamsGroupHeartbeatRequest {
    StreamsGroupHeartbeatRequest {
        rebalance_timeout_ms: 300_000,
        topology: Some(Topology { subtopologies, ..Default::default() }),
        process_id: Some(format!("process-{member_id}")),
        active_tasks: Some(Vec::new()),
        standby_tasks: Some(Vec::new()),
        warmup_tasks: Some(Vec::new()),
        ..heartbeat(group, member_id, 0)
    }
}

/// A heartbeat in which nothing has changed.
pub fn heartbeat(group: &str, member_id: &str, member_epoch: i32) -> StreamsGroupHeartbeatRequest {
    let group_id = group.to_owned();
    StreamsGroupHeartbeatRequest { group_id, member_id: member_id.to_owned(), member_epoch, ..Default::default() }
}

pub fn describe(group: &str) -> StreamsGroupDescribeRequest {
    StreamsGroupDescribeRequest { group_ids: vec![group.to_owned()], ..Default::default() }
}
