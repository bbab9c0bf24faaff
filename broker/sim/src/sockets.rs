//! The simulated network and executor, in the shape in which the binary's connection loop takes the real ones.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use kraftd_config::{BrokerConfig, Listener};
use kraftd_network::{Allowance, Entrance, Network, Service, world};
use kraftd_node::{Caller, Client, Host, Lane, Node, Principal, Reply};
use kraftd_protocol::ApiKey;
use kraftd_wire::{FileRegion, Instant};
use parking_lot::Mutex;
use tracing::trace;

use crate::checks::{Event, Findings};
use crate::cluster::Cluster;
use crate::executor::Executor;
use crate::host::SimulatedHost;
use crate::network::{Outgoing, Socket};
use crate::shortage::Shortage;

/// Few enough that a crowd of clients soon has them all.
pub const ALLOWANCE: Allowance = Allowance { connections: 48, reserved_connections: 48, request_bytes: 1 << 20 };

/// Opens `listener`, and serves it on `lane` for as long as the process lives.
pub fn listen(cluster: &Cluster, host: &Arc<SimulatedHost>, node: &Node, listener: &Listener, lane: Lane) {
    let (arrivals, backlog) = mpsc::unbounded();
    cluster.network.listen(node.shared().id, listener.bind.port, move |socket| drop(arrivals.unbounded_send(socket)));
    let runtime = Arc::new(Tasks { host: host.clone(), lane });
    let entrance = Entrance {
        listener: listener.clone(),
        is_between_nodes: true,
        service: Watched { node: node.clone(), findings: cluster.findings.clone() },
        network: Arc::new(Network::new(runtime, &node.shared().config.settings, ALLOWANCE, Arc::default())),
    };
    let port = Port { executor: cluster.executor.clone(), shortage: host.shortage.clone(), backlog };
    host.spawn(lane, Box::pin(async { match entrance.accept(port).await {} }));
}

/// A node whose requests are counted.
struct Watched {
    node: Node,
    findings: Arc<Findings>,
}

impl Service for Watched {
    fn handle(&self, client: &Arc<Client>, frame: Bytes) -> impl Future<Output = Reply> + Send {
        trace!(listener = client.listener, from = %client.address.ip(), api = frame.get(1), "A request");
        if frame.starts_with(&ApiKey::FetchSnapshot.code().to_be_bytes()) {
            self.findings.reach(Event::SnapshotFetch);
        }
        self.node.handle(client, frame)
    }

    fn may_pipeline(frame: &[u8]) -> bool {
        Node::may_pipeline(frame)
    }

    fn caller(&self, client: &Client, frame: &[u8]) -> Caller {
        self.node.caller(client, frame)
    }

    fn settings(&self) -> BrokerConfig {
        Service::settings(&self.node)
    }

    fn connection_rates(&self) -> Arc<kraftd_node::ConnectionRates> {
        self.node.connection_rates()
    }
}

struct Tasks {
    host: Arc<SimulatedHost>,
    lane: Lane,
}

impl world::Runtime for Tasks {
    fn now(&self) -> Instant {
        self.host.now().instant
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        self.host.sleep_until(deadline)
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.host.spawn(self.lane, task);
    }

    fn resolve(&self, _: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        Box::pin(async { Err(io::ErrorKind::NotFound.into()) })
    }
}

struct Port {
    executor: Executor,
    shortage: Arc<Shortage>,
    backlog: mpsc::UnboundedReceiver<Socket>,
}

impl world::Acceptor for Port {
    type Socket = Accepted;

    async fn accept(&mut self) -> io::Result<(Accepted, SocketAddr)> {
        self.shortage.descriptor()?;
        let socket = self.backlog.next().await.ok_or(io::ErrorKind::NotConnected)?;
        let address = SocketAddr::from(([10, 0, 0, socket.peer().0 as u8], 40_000));
        let sender = Sender(Arc::new(Sending {
            executor: self.executor.clone(),
            outgoing: socket.outgoing(),
            unsent: Mutex::default(),
        }));
        let frames = stream::unfold(socket, |mut socket| async { Some((socket.receive().await?, socket)) });
        let receiver = Receiver { frames: frames.fuse().boxed(), unread: Bytes::new(), rng: self.executor.rng() };
        Ok((Accepted { receiver, sender }, address))
    }
}

struct Accepted {
    receiver: Receiver,
    sender: Sender,
}

impl world::Socket for Accepted {
    type Receiver = Receiver;
    type Sender = Sender;

    async fn speaks(&mut self) -> bool {
        std::future::poll_fn(|context| self.receiver.poll_unread(context)).await
    }

    async fn open(self) -> io::Result<(Receiver, Sender, Principal)> {
        Ok((self.receiver, self.sender, Principal::anonymous()))
    }
}

/// Turns the frames that arrive into bytes.
struct Receiver {
    frames: BoxStream<'static, Bytes>,
    unread: Bytes,
    rng: fastrand::Rng,
}

impl Receiver {
    /// Whether there are bytes to read, or else the connection has ended.
    fn poll_unread(&mut self, context: &mut Context<'_>) -> Poll<bool> {
        if self.unread.is_empty()
            && let Some(frame) = ready!(self.frames.poll_next_unpin(context))
        {
            self.unread = [&(frame.len() as u32).to_be_bytes(), &frame[..]].concat().into();
        }
        Poll::Ready(!self.unread.is_empty())
    }
}

impl world::Receiver for Receiver {
    fn poll_read(&mut self, context: &mut Context<'_>, buffer: &mut impl BufMut) -> Poll<io::Result<usize>> {
        ready!(self.poll_unread(context));
        let mut count = self.unread.len().min(buffer.remaining_mut());
        if count > 1 && self.rng.u8(..16) == 0 {
            count = self.rng.u32(1..count as u32) as usize;
        }
        buffer.put(self.unread.split_to(count));
        Poll::Ready(Ok(count))
    }

    async fn take_turns() {}
}

/// Cuts the bytes that leave into frames.
#[derive(Clone)]
struct Sender(Arc<Sending>);

struct Sending {
    executor: Executor,
    outgoing: Outgoing,
    unsent: Mutex<BytesMut>,
}

impl Sender {
    fn write(&self, parts: &[Bytes]) {
        let mut unsent = self.0.unsent.lock();
        parts.iter().for_each(|part| unsent.extend_from_slice(part));
        while let Some(size) = unsent.first_chunk().map(|size| u32::from_be_bytes(*size) as usize)
            && unsent.len() >= 4 + size
        {
            unsent.advance(4);
            self.0.outgoing.send(unsent.split_to(size).freeze());
        }
    }
}

impl world::Sender for Sender {
    fn encrypts(&self) -> bool {
        false
    }

    fn cork(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn is_cached(&self, _: &FileRegion) -> bool {
        true
    }

    fn read_cached(&self, region: &FileRegion) -> io::Result<Option<Bytes>> {
        self.0.executor.rng().bool().then(|| region.read()).transpose()
    }

    async fn send_bytes(&self, parts: &[Bytes]) -> io::Result<()> {
        self.write(parts);
        Ok(())
    }

    async fn send_file(&self, region: &FileRegion, _: bool) -> io::Result<usize> {
        let mut rng = self.0.executor.rng();
        if rng.u8(..32) == 0 {
            // A slow reader: the file may be cut or deleted before its region is sent.
            self.0.executor.sleep(Duration::from_millis(rng.u64(..200))).await;
        }
        self.write(&[region.read()?]);
        Ok(region.len)
    }
}
