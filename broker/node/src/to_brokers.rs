//! Requests to other brokers, over a few connections to each.

use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_protocol::Request;
use kraftd_wire::{ErrorCode, Instant, NodeId};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::peer::{Dialer, Peer};
use crate::race::unless;

/// A connection carries one request at a time, and these requests wait for replication.
const CONNECTIONS_TO_EACH: usize = 16;

struct Connections {
    idle: Mutex<Vec<Peer>>,
    room: Semaphore,
}

/// Connections on the inter-broker listener.
pub struct ToBrokers {
    dialer: Dialer,
    purpose: &'static str,
    brokers: Mutex<BTreeMap<NodeId, Arc<Connections>>>,
}

impl ToBrokers {
    pub fn new(dialer: &Dialer, purpose: &'static str) -> Self {
        Self { dialer: dialer.clone(), purpose, brokers: Mutex::default() }
    }

    /// Fails with `NETWORK_EXCEPTION` if no answer comes by `deadline`, or before the broker is fenced. The request
    /// may have taken effect all the same.
    pub async fn call<R: Request>(&self, to: NodeId, request: &R, deadline: Instant) -> Result<R::Response, ErrorCode> {
        let shared = &self.dialer.shared;
        let fenced = shared.metadata.wait_until(|it| it.image.broker(to).is_none_or(|broker| broker.is_fenced()));
        let answer = shared.until(deadline, unless(fenced, self.send(to, request, deadline))).await;
        answer.flatten().flatten().ok_or(ErrorCode::NETWORK_EXCEPTION)
    }

    async fn send<R: Request>(&self, to: NodeId, request: &R, deadline: Instant) -> Option<R::Response> {
        let shared = &self.dialer.shared;
        let listener = &shared.config.inter_broker_listener_name;
        let endpoint = shared.metadata.peek().image.broker(to)?.endpoint(listener)?;
        let fresh = || Arc::new(Connections { idle: Mutex::default(), room: Semaphore::new(CONNECTIONS_TO_EACH) });
        let connections = self.brokers.lock().entry(to).or_insert_with(fresh).clone();
        let _room = connections.room.acquire().await.ok()?;
        let idle = connections.idle.lock().pop().filter(|peer| *peer.endpoint() == endpoint);
        let mut peer = idle.unwrap_or_else(|| Peer::broker(&self.dialer, endpoint, self.purpose));
        let response = peer.call(request, deadline).await;
        if response.is_ok() {
            connections.idle.lock().push(peer);
        } else {
            // Whatever broke this connection has most likely broken the others.
            connections.idle.lock().clear();
        }
        response.ok()
    }
}
