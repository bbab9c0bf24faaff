//! Takes a listener's connections, and gives each a task.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kraftd_config::{Listener, SecurityProtocol};
use kraftd_node::Client;
use kraftd_wire::Instant;
use parking_lot::Mutex;

use crate::admission::{Rules, Seat};
use crate::connection::Connection;
use crate::pace::{Excess, Rates};
use crate::world::{Acceptor, Socket};
use crate::{End, Network, Service};

/// A failed `accept` mostly means that descriptors ran out, and trying again at once would spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// How long a connection past the limits has to show that it is a node's, if nobody needs its seat sooner.
const TRIAL_TIME: Duration = Duration::from_secs(5);

/// A listener, and how it treats those who come.
pub struct Entrance<S> {
    pub listener: Listener,
    /// Whether brokers or controllers reach each other here.
    pub is_between_nodes: bool,
    pub service: S,
    pub network: Arc<Network>,
}

impl<S: Service> Entrance<S> {
    /// Serves those who come to `port`.
    pub async fn accept(self, mut port: impl Acceptor) -> Infallible {
        let this = Arc::new(self);
        let Network { runtime, admission, pace, .. } = &*this.network;
        let mut rules = Rules::default();
        let mut rates = Rates::default();
        loop {
            let (socket, address) = match port.accept().await {
                Ok((socket, address)) => (socket, SocketAddr::new(address.ip().to_canonical(), address.port())),
                Err(error) => {
                    this.refused(None, &format!("it could not be accepted: {error}"));
                    this.network.sleep(ACCEPT_BACKOFF).await;
                    continue;
                }
            };
            rules.update(&this.service.settings(), &**runtime).await;
            rates.update(this.service.connection_rates(), &**runtime).await;
            let mut excess = pace.count(address.ip(), &rates, runtime.now());
            // Where it may be a node's, it gets a trial.
            let passed_limit = excess.take_if(|_| this.is_between_nodes).map(|excess| excess.reason);
            let entered =
                admission.enter(address.ip(), &rules, this.is_between_nodes, passed_limit.as_deref(), &**runtime);
            match (entered.await, excess) {
                (Ok(seat), None) => runtime.spawn(Box::pin(this.clone().attend(socket, address, seat))),
                (Ok(seat), Some(excess)) => runtime.spawn(Box::pin(this.clone().hold(socket, address, seat, excess))),
                (Err(reason), _) => this.refused(Some(address), &reason),
            }
        }
    }

    /// The seat bounds how many descriptors are held so.
    async fn hold(self: Arc<Self>, socket: impl Socket, address: SocketAddr, seat: Seat, excess: Excess) {
        self.refused(Some(address), &excess.reason);
        self.network.sleep(excess.hold).await;
        drop((socket, seat));
    }

    async fn attend(self: Arc<Self>, socket: impl Socket, address: SocketAddr, seat: Seat) {
        let traffic = &self.network.traffic;
        traffic.connections.inc();
        let end = tokio::select! {
            biased;
            end = self.serve(socket, address, &seat) => end,
            obstacle = seat.lost(self.network.sleep(TRIAL_TIME)) => End::Refused(obstacle),
        };
        drop(seat);
        if let End::Refused(reason) = end {
            self.refused(Some(address), &reason);
        }
        traffic.connections.dec();
    }

    async fn serve(&self, mut socket: impl Socket, address: SocketAddr, seat: &Seat) -> End {
        let Self { listener, is_between_nodes, service, network } = self;
        // Health checks, and controllers that watch this port, never say a word. They have failed at nothing.
        if listener.protocol != SecurityProtocol::Plaintext || seat.obstacle().is_some() {
            if network.within(network.login_time, socket.speaks()).await != Some(true) {
                return End::Gone;
            }
            seat.note_first_byte(network.runtime.now());
        }
        match network.within(network.login_time, socket.open()).await {
            Some(Ok((receiver, sender, principal))) => {
                let client = &Arc::new(Client::new(listener.name.clone(), address, listener.protocol, principal));
                let connection = Connection { service, network, client, seat, is_between_nodes: *is_between_nodes };
                connection.serve(receiver, sender).await
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => End::Gone,
            Some(Err(error)) => error.into(),
            None => End::Refused(format!("the TLS handshake took over {:?}", network.login_time)),
        }
    }

    fn refused(&self, client: Option<SocketAddr>, reason: &str) {
        self.network.traffic.refused_connections.inc();
        self.network.complaints.log(&self.listener.name, client, reason, self.network.runtime.now());
    }
}

/// Logs why connections were closed, but not so often that one confused client could fill the log.
#[derive(Default)]
pub struct Complaints(Mutex<Option<(Instant, usize)>>);

impl Complaints {
    const PERIOD: Duration = Duration::from_secs(60);
    const LINES_PER_PERIOD: usize = 20;

    fn log(&self, listener: &str, client: Option<SocketAddr>, reason: &str, now: Instant) {
        let count = {
            let mut period = self.0.lock();
            period.take_if(|(began, _)| now - *began >= Self::PERIOD);
            let (_, count) = period.get_or_insert((now, 0));
            *count += 1;
            *count
        };
        if count <= Self::LINES_PER_PERIOD {
            let client = client.map(tracing::field::display);
            let muted = if count == Self::LINES_PER_PERIOD { " (no more of these for up to a minute)" } else { "" };
            tracing::warn!(%listener, client, "Closed a connection: {reason}{muted}");
        }
    }
}
