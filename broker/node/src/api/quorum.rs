//! The requests of KRaft, which this node's replica of the metadata log answers.

use kraftd_protocol::{FetchSnapshotRequest, FetchSnapshotResponse};
use kraftd_raft::{QuorumApi, QuorumResponse};
use kraftd_wire::ErrorCode;

use crate::call::Call;
use crate::control::Control;

pub(super) async fn serve<R: QuorumApi>(control: &Control, call: &Call, request: R) -> R::Response {
    let response = control.ask_replica(call.client.listener.clone(), request.wrap()).await;
    if response.as_ref().is_none_or(QuorumResponse::is_from_no_leader) {
        call.turn_away();
    }
    // The replica is not open yet, or no longer. Kafka's replicas retry on this code, and stop on most others.
    response.and_then(R::unwrap_response).unwrap_or_else(|| R::refusal(ErrorCode::BROKER_NOT_AVAILABLE))
}

/// Apache Kafka 4.4 gives one code for the whole request in place of any for the partition. kraftd's replica then drops
/// the download, and its next Fetch tells it of the leader and of the snapshot to take.
pub(super) async fn fetch_snapshot(
    control: &Control,
    call: &Call,
    request: FetchSnapshotRequest,
) -> FetchSnapshotResponse {
    let names_one = matches!(&request.topics[..], [topic] if topic.partitions.len() == 1);
    let response = serve(control, call, request).await;
    let has_failed = (names_one && response.error_code == ErrorCode::INVALID_REQUEST)
        || response.topics.iter().flat_map(|topic| &topic.partitions).any(|it| it.error_code.is_error());
    if has_failed { FetchSnapshotRequest::refusal(ErrorCode::UNKNOWN_SERVER_ERROR) } else { response }
}
