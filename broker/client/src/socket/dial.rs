//! A TCP connection to a name with several addresses, of which some may drop every packet (RFC 8305).

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use kraftd_wire::Endpoint;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

/// How long an address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// All are under way by then, however many they are. Nodes give a connection as little as two seconds.
const LAST_START: Duration = Duration::from_secs(1);

/// Resolves the name anew, and keeps the first of its addresses that answers. The caller limits the time.
pub async fn dial(endpoint: &Endpoint) -> io::Result<TcpStream> {
    let addresses = tokio::net::lookup_host((endpoint.host.as_str(), endpoint.port)).await?;
    let stream = race(addresses.collect()).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn race(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    if let [only] = addresses[..] {
        return TcpStream::connect(only).await;
    }
    let head_start = HEAD_START.min(LAST_START.div_f64(addresses.len().max(1) as f64));
    let mut untried = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("the name has no address");
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        let ended = tokio::select! {
            ended = attempts.join_next() => ended,
            () = tokio::time::sleep(head_start), if untried.len() > 0 => continue,
        };
        let Some(ended) = ended else { return Err(failure) };
        match ended.map_err(io::Error::other).flatten() {
            Ok(stream) => return Ok(stream),
            // A refusal says more than that another address of the name, often its IPv6 one, has no route.
            Err(_) if failure.kind() == io::ErrorKind::ConnectionRefused => {}
            Err(error) => failure = error,
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};
    use tokio::time::timeout;

    use super::*;

    fn bound() -> TcpSocket {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        socket
    }

    /// A port whose queue is full drops the packets of those who come later.
    async fn black_hole() -> (TcpListener, Vec<TcpStream>) {
        let listener = bound().listen(1).unwrap();
        let mut queued = Vec::new();
        while let Ok(stream) = timeout(HEAD_START, TcpStream::connect(listener.local_addr().unwrap())).await {
            queued.push(stream.unwrap());
        }
        (listener, queued)
    }

    #[tokio::test]
    async fn an_address_is_reached_behind_some_that_drop_packets_or_refuse() {
        let (hole, _queued) = black_hole().await;
        let refusing = bound();
        let live = bound().listen(1).unwrap();
        let addresses = [hole.local_addr(), refusing.local_addr(), hole.local_addr(), live.local_addr()];
        let stream = timeout(Duration::from_secs(30), race(addresses.map(Result::unwrap).into())).await;
        assert_eq!(stream.unwrap().unwrap().peer_addr().unwrap(), live.local_addr().unwrap());
    }

    #[tokio::test]
    async fn a_name_whose_addresses_all_refuse_gives_the_refusal() {
        let refusing = bound();
        let error = race(vec![refusing.local_addr().unwrap(); 2]).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    }
}
