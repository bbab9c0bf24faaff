//! Connections between machines. As on TCP, frames arrive in order, a cut holds them until it heals, and one is lost
//! only together with its connection.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::BoxFuture;
use kraftd_node::{Link, Signal};
use kraftd_wire::{Endpoint, Instant, NodeId};
use parking_lot::Mutex;

use crate::balancers::Balancers;
use crate::executor::Executor;

/// The endpoint of a port on a machine. Clients' machines are numbered as nodes are.
pub fn endpoint(machine: NodeId, port: u16) -> Endpoint {
    Endpoint::new(format!("node-{machine}"), port)
}

fn resolve(endpoint: &Endpoint) -> Option<NodeId> {
    endpoint.host.strip_prefix("node-")?.parse().ok().map(NodeId)
}

/// What a fault does to the traffic that it covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Nothing passes either way.
    Cut,
    /// Nothing passes from the first side to the second.
    OneWay,
    /// Nothing passes on connections that the first side opened, as behind a firewall.
    Firewall,
    /// Each frame is late by up to this much.
    Delay(Duration),
    /// One frame in so many breaks its connection.
    Break(u32),
}

/// A fault on the paths between two sets of machines.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Impairment {
    pub sides: [Vec<NodeId>; 2],
    pub effect: Effect,
}

/// One direction of a connection.
#[derive(Clone, Copy)]
struct Path {
    from: NodeId,
    to: NodeId,
    from_dialer: bool,
}

impl Path {
    fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, from_dialer: !self.from_dialer }
    }
}

impl Impairment {
    fn covers(&self, path: Path) -> bool {
        let leads = |path: Path| self.sides[0].contains(&path.from) && self.sides[1].contains(&path.to);
        path.from != path.to
            && match self.effect {
                Effect::OneWay => leads(path),
                Effect::Firewall => leads(if path.from_dialer { path } else { path.reversed() }),
                Effect::Cut | Effect::Delay(_) | Effect::Break(_) => leads(path) || leads(path.reversed()),
            }
    }

    fn blocks(&self, path: Path) -> bool {
        matches!(self.effect, Effect::Cut | Effect::OneWay | Effect::Firewall) && self.covers(path)
    }
}

type Accept = Arc<dyn Fn(Socket) + Send + Sync>;

pub struct Network {
    pub balancers: Balancers,
    executor: Executor,
    listeners: Mutex<BTreeMap<(NodeId, u16), Accept>>,
    impairments: Signal<Vec<Impairment>>,
}

impl Network {
    pub fn new(executor: &Executor) -> Arc<Self> {
        Arc::new(Self {
            balancers: Balancers::default(),
            executor: executor.clone(),
            listeners: Mutex::default(),
            impairments: Signal::default(),
        })
    }

    pub fn listen(&self, machine: NodeId, port: u16, accept: impl Fn(Socket) + Send + Sync + 'static) {
        self.listeners.lock().insert((machine, port), Arc::new(accept));
    }

    pub fn close_ports(&self, machine: NodeId) {
        self.listeners.lock().retain(|(owner, _), _| *owner != machine);
    }

    pub fn impose(&self, impairment: Impairment) {
        self.impairments.set([&self.impairments.get()[..], &[impairment]].concat());
    }

    /// Lifts all that was imposed.
    #[cfg(test)]
    pub fn heal(&self) {
        self.impairments.set(Vec::new());
    }

    /// Those in force. It is the same value for as long as none begins or ends.
    pub fn impairments(&self) -> Arc<Vec<Impairment>> {
        self.impairments.get()
    }

    /// Applies `impairment` for `duration`.
    pub async fn impair(&self, impairment: Impairment, duration: Duration) {
        self.impose(impairment.clone());
        self.executor.sleep(duration).await;
        let mut rest = self.impairments.get().to_vec();
        rest.remove(rest.iter().position(|other| *other == impairment).expect("only this call removes it"));
        self.impairments.set(rest);
    }

    pub async fn connect(self: Arc<Self>, from: NodeId, endpoint: Endpoint) -> io::Result<Socket> {
        let to = resolve(&endpoint).ok_or(ErrorKind::NotFound)?;
        let out = Path { from, to, from_dialer: true };
        self.cross(out, self.arrival(out)).await;
        let accept = self.listeners.lock().get(&(to, endpoint.port)).cloned();
        let socket = accept.map(|accept| {
            let ((to_server, from_client), (to_client, from_server)) = (mpsc::unbounded(), mpsc::unbounded());
            let socket = |path, segments, incoming| Socket {
                outgoing: Outgoing { network: self.clone(), path, segments },
                incoming,
                next: None,
            };
            accept(socket(out.reversed(), to_client, from_client));
            socket(out, to_server, from_server)
        });
        self.cross(out.reversed(), self.arrival(out.reversed())).await;
        socket.ok_or(ErrorKind::ConnectionRefused.into())
    }

    fn arrival(&self, path: Path) -> Instant {
        let mut rng = self.executor.rng();
        let mut latency = Duration::from_micros(if rng.u8(..) == 0 { rng.u64(..50_000) } else { rng.u64(50..1500) });
        for impairment in self.impairments.peek().iter().filter(|impairment| impairment.covers(path)) {
            if let Effect::Delay(most) = impairment.effect {
                latency += most.mul_f64(rng.f64());
            }
        }
        self.executor.now() + latency
    }

    fn breaks(&self, path: Path) -> bool {
        self.impairments.peek().iter().any(|impairment| {
            matches!(impairment.effect, Effect::Break(odds) if impairment.covers(path) && self.executor.rng().u32(..odds) == 0)
        })
    }

    async fn cross(&self, path: Path, arrival: Instant) {
        self.executor.sleep_until(arrival).await;
        let is_open =
            |impairments: &Arc<Vec<Impairment>>| !impairments.iter().any(|impairment| impairment.blocks(path));
        if !is_open(&self.impairments.peek()) {
            self.impairments.wait_until(is_open).await;
        }
    }
}

/// A frame and when it arrives. No frame is the end of the connection.
type Segment = (Instant, Option<Bytes>);

/// The direction in which one end of a connection sends.
#[derive(Clone)]
pub struct Outgoing {
    network: Arc<Network>,
    path: Path,
    segments: mpsc::UnboundedSender<Segment>,
}

impl Outgoing {
    pub fn send(&self, frame: Bytes) {
        self.network.executor.record(&frame);
        let frame = (!self.network.breaks(self.path)).then_some(frame);
        // A sender learns of a closed connection only when it reads.
        self.segments.unbounded_send((self.network.arrival(self.path), frame)).ok();
    }
}

/// One end of a connection. Dropping it, and what [`Socket::outgoing`] gave, closes the connection.
pub struct Socket {
    outgoing: Outgoing,
    incoming: mpsc::UnboundedReceiver<Segment>,
    /// The segment on its way, kept here so that `receive` can be dropped.
    next: Option<Segment>,
}

impl Socket {
    pub fn peer(&self) -> NodeId {
        self.outgoing.path.to
    }

    pub fn outgoing(&self) -> Outgoing {
        self.outgoing.clone()
    }

    pub fn send(&self, frame: Bytes) {
        self.outgoing.send(frame);
    }

    /// The next frame, or `None` once the connection has ended.
    pub async fn receive(&mut self) -> Option<Bytes> {
        let network = &self.outgoing.network;
        let path = self.outgoing.path.reversed();
        if self.next.is_none() {
            self.next = Some(self.incoming.next().await.unwrap_or_else(|| (network.arrival(path), None)));
        }
        network.cross(path, self.next.as_ref()?.0).await;
        self.next.take_if(|(_, frame)| frame.is_some())?.1
    }
}

impl Link for Socket {
    fn exchange(&mut self, request: Bytes) -> BoxFuture<'_, io::Result<Bytes>> {
        self.send(request);
        Box::pin(async { self.receive().await.ok_or(ErrorKind::ConnectionReset.into()) })
    }

    fn closed(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async { drop(self.receive().await) })
    }
}
