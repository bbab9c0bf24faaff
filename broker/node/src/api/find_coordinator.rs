//! FindCoordinator: the leader of the partition that holds a group, a transactional id or a share partition.

use std::sync::Arc;

use kraftd_coordinator::runtime::partition_for;
use kraftd_coordinator::share::ShareKey;
use kraftd_protocol::find_coordinator_response::Coordinator;
use kraftd_protocol::{FindCoordinatorRequest, FindCoordinatorResponse};
use kraftd_wire::{ApiError, Endpoint, ErrorCode, NodeId};

use crate::auto_create::TopicCreator;
use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::internal_topics::{OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};

/// From this version a request has any number of keys.
const BATCHED_VERSION: i16 = 4;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;
const SHARE_VERSION: i16 = 6;

pub(super) async fn find_coordinator(
    signals: &BrokerSignals,
    topic_creator: &Arc<TopicCreator>,
    call: &Call,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let find = |key: String| match locate(signals, topic_creator, call, request.key_type, &key) {
        Ok((node_id, endpoint)) => Coordinator {
            key,
            node_id,
            host: endpoint.host,
            port: endpoint.port.into(),
            error_message: None,
            ..Default::default()
        },
        Err(error) => Coordinator {
            key,
            node_id: NodeId::NONE,
            port: -1,
            error_code: error.code,
            error_message: error.message,
            ..Default::default()
        },
    };
    if call.version() >= BATCHED_VERSION {
        let coordinators = request.coordinator_keys.into_iter().map(find).collect();
        return FindCoordinatorResponse { coordinators, ..Default::default() };
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(request.key);
    FindCoordinatorResponse { node_id, host, port, error_code, error_message, ..Default::default() }
}

fn locate(
    signals: &BrokerSignals,
    topic_creator: &Arc<TopicCreator>,
    call: &Call,
    key_type: i8,
    key: &str,
) -> Result<(NodeId, Endpoint), ApiError> {
    let name = match key_type {
        GROUP => OFFSETS_TOPIC,
        TRANSACTION => TRANSACTIONS_TOPIC,
        SHARE if call.version() >= SHARE_VERSION && ShareKey::parse(key).is_some() => SHARE_STATE_TOPIC,
        SHARE => {
            return Err(
                ErrorCode::INVALID_REQUEST.with("A share key is GROUP:TOPIC_ID:PARTITION, and needs version 6.")
            );
        }
        _ => {
            return Err(ErrorCode::INVALID_REQUEST
                .with("The key type must be 0, a group, 1, a transaction, or 2, a share partition."));
        }
    };
    let image = &signals.applied.get().image;
    let Some(topic) = image.topic(name) else {
        topic_creator.ensure_topic(name);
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
