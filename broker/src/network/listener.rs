//! Takes a listener's connections, and gives each a task.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kraftd_config::{Listener, SecurityProtocol};
use kraftd_node::Client;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::admission::Rules;
use super::{End, Network, Service, connection, transport};
use crate::tls::Credentials;

/// A failed `accept` mostly means that descriptors ran out, and trying again at once would spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// A listener, and how it treats those who come.
pub struct Entrance<S> {
    pub listener: Listener,
    pub tls: Option<Arc<Credentials>>,
    /// Whether brokers or controllers reach each other here.
    pub is_between_nodes: bool,
    pub service: S,
    pub network: Arc<Network>,
}

impl<S: Service> Entrance<S> {
    /// Serves `socket` on the current runtime.
    pub async fn accept(self, socket: TcpListener) -> Infallible {
        let (this, mut rules) = (Arc::new(self), Rules::default());
        loop {
            let (stream, address) = match socket.accept().await {
                Ok((stream, address)) => (stream, SocketAddr::new(address.ip().to_canonical(), address.port())),
                Err(error) => {
                    this.refused(None, &format!("it could not be accepted: {error}"));
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                    continue;
                }
            };
            rules.update(&this.service.settings()).await;
            match this.network.admission.enter(address.ip(), &rules, this.is_between_nodes) {
                Ok(()) => drop(tokio::spawn(this.clone().attend(stream, address))),
                Err(reason) => this.refused(Some(address), &reason),
            }
        }
    }

    async fn attend(self: Arc<Self>, stream: TcpStream, address: SocketAddr) {
        let Network { traffic, admission, .. } = &*self.network;
        traffic.connections.inc();
        let end = self.serve(stream, address).await;
        admission.leave(address.ip());
        if let End::Refused(reason) = end {
            self.refused(Some(address), &reason);
        }
        traffic.connections.dec();
    }

    async fn serve(&self, stream: TcpStream, address: SocketAddr) -> End {
        let Self { listener, tls, service, network, .. } = self;
        // Health checks, and controllers that watch this port, never say a word. They have failed at nothing.
        let is_guarded = listener.protocol != SecurityProtocol::Plaintext;
        if is_guarded && !matches!(timeout(network.login_time, stream.peek(&mut [0])).await, Ok(Ok(1..))) {
            return End::Gone;
        }
        match timeout(network.login_time, transport::open(stream, tls.as_deref())).await {
            Ok(Ok((halves, principal))) => {
                let client = Arc::new(Client::new(listener.name.clone(), address, listener.protocol, principal));
                connection::serve(service, network, &client, halves).await
            }
            Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => End::Gone,
            Ok(Err(error)) => error.into(),
            Err(_) => End::Refused(format!("the TLS handshake took over {:?}", network.login_time)),
        }
    }

    fn refused(&self, client: Option<SocketAddr>, reason: &str) {
        self.network.traffic.refused_connections.inc();
        self.network.complaints.log(&self.listener.name, client, reason);
    }
}

/// Logs why connections were closed, but not so often that one confused client could fill the log.
#[derive(Default)]
pub struct Complaints(Mutex<Option<(Instant, usize)>>);

impl Complaints {
    const PERIOD: Duration = Duration::from_secs(60);
    const LINES_PER_PERIOD: usize = 20;

    fn log(&self, listener: &str, client: Option<SocketAddr>, reason: &str) {
        let count = {
            let mut period = self.0.lock();
            period.take_if(|(began, _)| began.elapsed() >= Self::PERIOD);
            let (_, count) = period.get_or_insert_with(|| (Instant::now(), 0));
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
