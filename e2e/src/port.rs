//! Loopback ports that no other test can take, even while the node that listens on one is down.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use kraftd_wire::Endpoint;

/// Below the ports that the kernel gives to outgoing connections, and below Kubernetes' node ports.
const RANGE: Range<u16> = 15_000..30_000;

/// The claim on a TCP port. It is the UDP port of the same number: every process sees it, and it ends with its owner.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _claim: UdpSocket,
}

impl Port {
    /// Starts at a random port, so that a straggling client of a finished test seldom meets the next test's node.
    pub fn claim() -> Self {
        let first = crate::rng().u16(RANGE);
        let free = (first..RANGE.end).chain(RANGE.start..first).find_map(|number| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok().map(|_| Self { number, _claim: claim })
        });
        free.unwrap_or_else(|| panic!("no loopback port in {RANGE:?} is free"))
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint::new(Ipv4Addr::LOCALHOST.to_string(), self.number)
    }
}
