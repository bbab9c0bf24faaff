//! The node's end of a connection, with the binary's rules for pipelining.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{BoxFuture, Either, ready, select};
use kraftd_node::{Client, Node, Principal, Reply, Response};
use kraftd_protocol::ApiKey;
use kraftd_wire::Records;
use tracing::{debug, trace};

use crate::checks::Event;
use crate::cluster::Cluster;
use crate::network::Socket;

struct Connection {
    cluster: Arc<Cluster>,
    socket: Socket,
    owed: VecDeque<BoxFuture<'static, Response>>,
}

/// Serves `socket` until either side closes it.
pub async fn serve(cluster: Arc<Cluster>, node: Node, listener: &str, socket: Socket) -> Option<()> {
    let address = SocketAddr::from(([10, 0, 0, socket.peer().0 as u8], 40_000));
    let client = Arc::new(Client::known(listener.to_owned(), address, Principal::anonymous()));
    let mut connection = Connection { cluster, socket, owed: VecDeque::new() };
    loop {
        let frame = connection.next_request().await?;
        if !Node::may_pipeline(&frame) {
            connection.settle().await?;
        }
        trace!(listener, from = %connection.socket.peer(), api = frame.get(1), "A request");
        if frame.starts_with(&ApiKey::FetchSnapshot.code().to_be_bytes()) {
            connection.cluster.findings.reach(Event::SnapshotFetch);
        }
        match node.handle(&client, frame).await {
            Reply::Now(response) if connection.owed.is_empty() => connection.send(response).await?,
            Reply::Now(response) => connection.owed.push_back(Box::pin(ready(response))),
            Reply::Later(response) => connection.owed.push_back(response),
            Reply::Nothing => {}
            Reply::Close(reason) => {
                debug!(reason, "Closing a connection");
                return connection.settle().await;
            }
        }
    }
}

impl Connection {
    /// Waits for a request, and meanwhile sends the answers that become ready.
    async fn next_request(&mut self) -> Option<Bytes> {
        while let Some(oldest) = self.owed.front_mut() {
            let response = match select(oldest, pin!(self.socket.receive())).await {
                Either::Left((response, _)) => response,
                Either::Right((frame, _)) => return frame,
            };
            self.owed.pop_front();
            self.send(response).await?;
        }
        self.socket.receive().await
    }

    async fn settle(&mut self) -> Option<()> {
        while let Some(response) = self.owed.pop_front() {
            self.send(response.await).await?;
        }
        Some(())
    }

    async fn send(&mut self, response: Response) -> Option<()> {
        let mut rng = self.cluster.executor.rng();
        if rng.u8(..32) == 0 && response.frame.parts.iter().any(|part| matches!(part, Records::File(_))) {
            // A slow reader: the file may be cut or deleted before its region is sent.
            self.cluster.executor.sleep(Duration::from_millis(rng.u64(..200))).await;
        }
        self.socket.send(response.frame.into_bytes().ok()?);
        self.cluster.executor.sleep(response.throttle).await;
        Some(())
    }
}
