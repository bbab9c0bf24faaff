//! More clients than a node has room for, past whom the operator must still get in.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all};
use kraftd_protocol::{ApiVersionsRequest, encode_request};
use kraftd_wire::{Endpoint, NodeId};

use crate::checks::{Event, Invariant};
use crate::cluster::Cluster;
use crate::network::{Socket, endpoint};
use crate::plan::{BROKER_PORT, CLIENT_MACHINES, CONTROLLER_PORT};
use crate::sockets::ALLOWANCE;

const CLIENTS: usize = ALLOWANCE.connections + ALLOWANCE.reserved_connections + 8;
const OPERATOR_INTERVAL: Duration = Duration::from_millis(700);

/// Crowds one of the ports of `node` for `duration`.
pub async fn gather(cluster: &Cluster, node: NodeId, duration: Duration) {
    let is_controller = cluster.plan.controllers.contains(&node);
    let on_broker = cluster.plan.brokers.contains(&node) && (!is_controller || cluster.executor.rng().bool());
    let port = endpoint(node, if on_broker { BROKER_PORT } else { CONTROLLER_PORT });
    let clients = join_all((0..CLIENTS).map(|number| loiter(cluster, &port, number % 4 == 0)));
    cluster.executor.within(duration, join(clients, operate(cluster, &port))).await;
}

async fn connect(cluster: &Cluster, port: &Endpoint) -> Option<Socket> {
    cluster.network.clone().connect(CLIENT_MACHINES[0], port.clone()).await.ok()
}

fn greet(socket: &Socket, client_id: &str) {
    socket.send(encode_request(&ApiVersionsRequest::default(), 0, 0, Some(client_id)));
}

/// Holds a connection, and comes back when it is closed.
async fn loiter(cluster: &Cluster, port: &Endpoint, speaks: bool) {
    loop {
        if let Some(mut socket) = connect(cluster, port).await {
            if speaks {
                greet(&socket, "crowd");
            }
            while socket.receive().await.is_some() {}
        }
        cluster.executor.sleep(Duration::from_millis(cluster.executor.rng().u64(200..2000))).await;
    }
}

async fn operate(cluster: &Cluster, port: &Endpoint) {
    loop {
        cluster.executor.sleep(OPERATOR_INTERVAL).await;
        let impairments = cluster.network.impairments();
        let Some(mut socket) = connect(cluster, port).await else { continue };
        greet(&socket, "kraftd-operator");
        if socket.receive().await.is_some() {
            cluster.findings.reach(Event::CrowdPassed);
        } else if impairments.is_empty() && Arc::ptr_eq(&impairments, &cluster.network.impairments()) {
            cluster.findings.violate(Invariant::NodesGetIn, format!("{port} closed the operator's connection"));
        }
    }
}
