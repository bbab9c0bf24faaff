//! DescribeCluster, which lists brokers on a broker's listener and controllers on a controller's (KIP-919).

use kraftd_protocol::describe_cluster_response::DescribeClusterBroker;
use kraftd_protocol::{DescribeClusterRequest, DescribeClusterResponse};
use kraftd_wire::{Endpoint, ErrorCode, NodeId};

use super::authorized_operations::operations_if;
use super::topic_view::Reachable;
use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::shared::Shared;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(super) async fn on_broker(
    shared: &Shared,
    signals: &BrokerSignals,
    call: &Call,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    let applied = signals.applied.get();
    let reachable = Reachable::through(&applied.image, &call.client.listener);
    let shown = reachable.brokers().filter(|(broker, _)| request.include_fenced_brokers || !broker.is_fenced());
    let nodes = shown.map(|(broker, endpoint)| DescribeClusterBroker {
        rack: broker.rack().map(str::to_owned),
        is_fenced: broker.is_fenced(),
        ..node(broker.id(), endpoint.clone())
    });
    let controller = reachable.stand_in_for_controller(shared.id);
    respond(shared, call, &request, BROKERS, controller, nodes.collect())
}

pub(super) async fn on_controller(
    shared: &Shared,
    call: &Call,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    let metadata = shared.metadata.get();
    let controllers = metadata.image.controllers();
    let nodes: Vec<_> = controllers.filter_map(|it| Some(node(it.id(), it.endpoint(&call.client.listener)?))).collect();
    let leader = shared.quorum.peek().leader.as_ref().map(|(id, _)| *id);
    let leader = leader.filter(|&id| nodes.iter().any(|node| node.broker_id == id)).unwrap_or(NodeId::NONE);
    respond(shared, call, &request, CONTROLLERS, leader, nodes)
}

fn node(broker_id: NodeId, Endpoint { host, port }: Endpoint) -> DescribeClusterBroker {
    DescribeClusterBroker { broker_id, host, port: port.into(), ..Default::default() }
}

fn respond(
    shared: &Shared,
    call: &Call,
    request: &DescribeClusterRequest,
    endpoint_type: i8,
    controller_id: NodeId,
    brokers: Vec<DescribeClusterBroker>,
) -> DescribeClusterResponse {
    let (code, message) = match request.endpoint_type {
        asked if asked == endpoint_type => {
            let operations =
                operations_if(request.include_cluster_authorized_operations, || call.access.cluster_operations());
            return DescribeClusterResponse {
                endpoint_type,
                cluster_id: shared.cluster_id.clone(),
                controller_id,
                brokers,
                cluster_authorized_operations: operations,
                ..Default::default()
            };
        }
        BROKERS => {
            (ErrorCode::MISMATCHED_ENDPOINT_TYPE, "This is a controller's listener. Use --bootstrap-controller for it.")
        }
        CONTROLLERS => {
            (ErrorCode::MISMATCHED_ENDPOINT_TYPE, "This is a broker's listener. Use --bootstrap-server for it.")
        }
        _ => (ErrorCode::UNSUPPORTED_ENDPOINT_TYPE, "The endpoint type is neither brokers nor controllers."),
    };
    let error_code = if call.version() == 0 { ErrorCode::INVALID_REQUEST } else { code };
    DescribeClusterResponse { error_code, error_message: Some(message.to_owned()), ..Default::default() }
}
