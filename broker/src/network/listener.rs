//! Takes a listener's connections, and gives each a task.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kraftd_config::Listener;
use kraftd_node::{Client, Principal};
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::admission::Rules;
use super::{End, Network, Service, connection, transport};

/// A failed `accept` mostly means that descriptors ran out, and trying again at once would spin.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Serves `listener` on the current runtime.
pub async fn accept<S: Service + Clone>(
    socket: TcpListener,
    listener: Listener,
    is_between_nodes: bool,
    service: S,
    network: Arc<Network>,
) -> Infallible {
    let mut rules = Rules::default();
    loop {
        let (stream, address) = match socket.accept().await {
            Ok((stream, address)) => (stream, SocketAddr::new(address.ip().to_canonical(), address.port())),
            Err(error) => {
                network.complaints.log(&listener.name, None, &format!("it could not be accepted: {error}"));
                tokio::time::sleep(ACCEPT_BACKOFF).await;
                continue;
            }
        };
        rules.update(&service.settings()).await;
        if let Err(reason) = network.admission.enter(address.ip(), &rules, is_between_nodes) {
            network.traffic.refused_connections.inc();
            network.complaints.log(&listener.name, Some(address), &reason);
            continue;
        }
        let client = Arc::new(Client { listener: listener.name.clone(), address, principal: Principal::anonymous() });
        let (halves, service, network) =
            (transport::split(stream, listener.protocol), service.clone(), network.clone());
        tokio::spawn(async move {
            network.traffic.connections.inc();
            let end = connection::serve(&service, &network, &client, halves).await;
            network.admission.leave(address.ip());
            network.traffic.connections.dec();
            if let End::Refused(reason) = end {
                network.traffic.refused_connections.inc();
                network.complaints.log(&client.listener, Some(address), &reason);
            }
        });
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
