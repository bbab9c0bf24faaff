//! FindCoordinator: the leader of the partition that holds a group or a transactional id.

use std::sync::Arc;

use kraftd_coordinator::group::OFFSETS_TOPIC;
use kraftd_coordinator::runtime::partition_for;
use kraftd_protocol::find_coordinator_response::Coordinator;
use kraftd_protocol::{FindCoordinatorRequest, FindCoordinatorResponse};
use kraftd_wire::{ApiError, Endpoint, ErrorCode, NodeId};

use crate::broker::Broker;
use crate::call::Call;

/// From this version a request has any number of keys.
const BATCHED_VERSION: i16 = 4;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub async fn find_coordinator(
    broker: &Arc<Broker>,
    call: &Call,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let find = |key: String| {
        let (node_id, host, port, error) = match locate(broker, call, request.key_type, &key) {
            Ok((id, endpoint)) => (id, endpoint.host, endpoint.port.into(), ApiError::default()),
            Err(error) => (NodeId::NONE, String::new(), -1, error),
        };
        Coordinator {
            key,
            node_id,
            host,
            port,
            error_code: error.code,
            error_message: error.message,
            ..Default::default()
        }
    };
    if call.version() >= BATCHED_VERSION {
        let coordinators = request.coordinator_keys.into_iter().map(find).collect();
        return FindCoordinatorResponse { coordinators, ..Default::default() };
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(request.key);
    FindCoordinatorResponse { node_id, host, port, error_code, error_message, ..Default::default() }
}

fn locate(broker: &Arc<Broker>, call: &Call, key_type: i8, key: &str) -> Result<(NodeId, Endpoint), ApiError> {
    let name = match key_type {
        GROUP => OFFSETS_TOPIC,
        TRANSACTION => "__transaction_state",
        _ => return Err(ErrorCode::INVALID_REQUEST.with("The key type must be 0, a group, or 1, a transaction.")),
    };
    let image = &broker.signals.applied.get().image;
    let Some(topic) = image.topic(name) else {
        broker.topic_creator.ensure_topic(name);
        let message = format!("{name} is being created. That needs as many brokers as its replication factor.");
        return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE.with(message));
    };
    let index = partition_for(key, topic.partition_count());
    let leader = topic.partition(index).and_then(|partition| image.broker(partition.leader));
    let reachable =
        leader.filter(|it| !it.is_fenced()).and_then(|it| Some((it.id(), it.endpoint(&call.client.listener)?)));
    reachable.ok_or_else(|| {
        ErrorCode::COORDINATOR_NOT_AVAILABLE.with(format!("{name}-{index} has no leader on this listener."))
    })
}
