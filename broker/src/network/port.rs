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
    /// Binds `endpoint`. As in Kafka, an empty host and `0.0.0.0` mean every interface, of IPv6 too if the machine has it.
    pub fn bind(endpoint: &Endpoint, settings: &BrokerConfig) -> io::Result<Self> {
        Self::bind_beside(endpoint, [], settings)
    }

    /// As [`Port::bind`], but keeps to its own family where another of the node's `listeners` has the same port.
    pub fn bind_beside<'a>(
        endpoint: &Endpoint,
        listeners: impl IntoIterator<Item = &'a Endpoint>,
        settings: &BrokerConfig,
    ) -> io::Result<Self> {
        let is_shared =
            endpoint.port != 0 && listeners.into_iter().any(|other| other != endpoint && other.port == endpoint.port);
        let addresses: Vec<SocketAddr> = match endpoint.host.as_str() {
            "" if has_ipv6() => vec![(Ipv6Addr::UNSPECIFIED, endpoint.port).into()],
            "0.0.0.0" if !is_shared && has_ipv6() => vec![(Ipv6Addr::UNSPECIFIED, endpoint.port).into()],
            "" => vec![(Ipv4Addr::UNSPECIFIED, endpoint.port).into()],
            host => (host, endpoint.port).to_socket_addrs()?.collect(),
        };
        // Of a name's addresses the JVM takes the first of IPv4, and clients of `localhost` count on that.
        let address = addresses.iter().find(|address| address.is_ipv4()).or(addresses.first());
        let address = *address.ok_or_else(|| io::Error::other("the name has no address"))?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        if address.is_ipv6() {
            rustix::net::sockopt::set_ipv6_v6only(socket.as_fd(), is_shared)?;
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

/// Some sandboxes hand out a socket for IPv6, and then let it have no address.
fn has_ipv6() -> bool {
    TcpSocket::new_v6().and_then(|socket| socket.bind((Ipv6Addr::UNSPECIFIED, 0).into())).is_ok()
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, TcpStream};

    use super::*;

    fn accepts(address: impl Into<IpAddr>, port: u16) -> bool {
        TcpStream::connect((address.into(), port)).is_ok()
    }

    fn has_ipv6_loopback() -> bool {
        std::net::TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok()
    }

    #[tokio::test]
    async fn a_listener_on_every_interface_takes_each_family_that_the_machine_has() {
        for host in ["", "0.0.0.0", "::"].into_iter().filter(|host| *host != "::" || has_ipv6()) {
            let port = Port::bind(&Endpoint::new(host, 0), &BrokerConfig::default()).unwrap();
            assert_eq!(port.socket.local_addr().unwrap().is_ipv6(), has_ipv6(), "{host:?}");
            let number = port.number().unwrap();
            let _listening = port.listen().unwrap();
            assert!(accepts(Ipv4Addr::LOCALHOST, number), "{host:?}");
            assert_eq!(accepts(Ipv6Addr::LOCALHOST, number), has_ipv6_loopback(), "{host:?}");
        }
    }

    #[tokio::test]
    async fn a_listener_leaves_ipv6_to_another_on_its_port() {
        let settings = BrokerConfig::default();
        let reserved = Port::bind(&Endpoint::new("", 0), &settings).unwrap();
        let both = ["0.0.0.0", "::"].map(|host| Endpoint::new(host, reserved.number().unwrap()));
        let port = Port::bind_beside(&both[0], &both, &settings).unwrap();
        assert!(port.socket.local_addr().unwrap().is_ipv4());
    }
}
