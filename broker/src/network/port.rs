//! A port that is this node's, from before it takes connections.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::os::fd::AsFd;

use kraftd_config::{BrokerConfig, broker};
use kraftd_wire::Endpoint;
use tokio::net::{TcpListener, TcpSocket};

/// Kafka's default of 50 drops connections when many clients come back at once. The kernel has its own cap.
const BACKLOG: u32 = 4096;

/// A bound socket. Until it listens, connections to it are refused, and clients try another node.
pub struct Port {
    socket: TcpSocket,
    backlog: u32,
}

impl Port {
    /// Binds `endpoint`. An empty host means every interface, of IPv6 too if the machine has it.
    pub fn bind(endpoint: &Endpoint, settings: &BrokerConfig) -> io::Result<Self> {
        Self::bind_beside(endpoint, [], settings)
    }

    /// As [`Port::bind`], but leaves IPv4 to another of the node's `listeners` that has the same port.
    pub fn bind_beside<'a>(
        endpoint: &Endpoint,
        listeners: impl IntoIterator<Item = &'a Endpoint>,
        settings: &BrokerConfig,
    ) -> io::Result<Self> {
        let is_shared = listeners.into_iter().any(|other| other != endpoint && other.port == endpoint.port);
        let addresses: Vec<SocketAddr> = match endpoint.host.as_str() {
            "" if TcpSocket::new_v6().is_ok() => vec![(Ipv6Addr::UNSPECIFIED, endpoint.port).into()],
            "" => vec![(Ipv4Addr::UNSPECIFIED, endpoint.port).into()],
            host => (host, endpoint.port).to_socket_addrs()?.collect(),
        };
        // Of a name's addresses the JVM takes the first of IPv4, and clients of `localhost` count on that.
        let address = addresses.iter().find(|address| address.is_ipv4()).or(addresses.first());
        let address = *address.ok_or_else(|| io::Error::other("the name has no address"))?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        if address.is_ipv6() {
            rustix::net::sockopt::set_ipv6_v6only(socket.as_fd(), is_shared && endpoint.port != 0)?;
        }
        // Accepted sockets inherit these.
        socket.set_reuseaddr(true)?;
        socket.set_keepalive(true)?;
        socket.set_nodelay(true)?;
        // Unless sizes are asked for, the kernel grows each connection's buffers to what its path needs.
        let chosen = |key| settings.chosen(key).and_then(|number: i32| u32::try_from(number).ok());
        if let Some(bytes) = chosen(broker::SOCKET_SEND_BUFFER_BYTES) {
            socket.set_send_buffer_size(bytes)?;
        }
        if let Some(bytes) = chosen(broker::SOCKET_RECEIVE_BUFFER_BYTES) {
            socket.set_recv_buffer_size(bytes)?;
        }
        socket.bind(address)?;
        Ok(Self { socket, backlog: chosen(broker::SOCKET_LISTEN_BACKLOG_SIZE).unwrap_or(BACKLOG) })
    }

    /// The port's number, which the kernel has picked if 0 was asked for.
    pub fn number(&self) -> io::Result<u16> {
        Ok(self.socket.local_addr()?.port())
    }

    /// Starts taking connections, on the current runtime.
    pub fn listen(self) -> io::Result<TcpListener> {
        self.socket.listen(self.backlog)
    }
}
