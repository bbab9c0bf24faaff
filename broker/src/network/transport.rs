//! A connection's bytes, in both directions. Only this module knows what protects them.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{BufMut, Bytes};
use kraftd_network::world;
use kraftd_node::Principal;
use kraftd_wire::FileRegion;
use rustix::net::SendAncillaryBuffer;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest, ReadHalf, WriteHalf};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, oneshot};
use tokio_rustls::server::TlsStream;

use super::{kernel, page_cache};
use crate::host::{MAX_SLICES, Threads, spare};
use crate::tls::Credentials;

/// How much of a file region is in memory at once, on its way to being encrypted.
const TLS_CHUNK_BYTES: usize = 256 << 10;
const COLD_READERS: usize = 4;

/// The threads that send the file regions which may have left the page cache.
pub fn cold_readers() -> io::Result<Arc<Threads>> {
    Threads::start("cold-reads", COLD_READERS).map(Arc::new)
}

/// A port that takes connections.
pub struct Listening {
    pub socket: TcpListener,
    pub tls: Option<Arc<Credentials>>,
    pub cold_readers: Arc<Threads>,
}

pub struct Accepted {
    stream: TcpStream,
    tls: Option<Arc<Credentials>>,
    cold_readers: Arc<Threads>,
}

pub enum Receiver {
    Plain(OwnedReadHalf),
    Tls(ReadHalf<TlsStream<TcpStream>>),
}

#[derive(Clone)]
pub struct Sender(Arc<Sending>);

struct Sending {
    half: Half,
    cold_readers: Arc<Threads>,
}

enum Half {
    Plain(Arc<OwnedWriteHalf>),
    Tls(Mutex<WriteHalf<TlsStream<TcpStream>>>),
}

impl world::Acceptor for Listening {
    type Socket = Accepted;

    async fn accept(&mut self) -> io::Result<(Accepted, SocketAddr)> {
        spare::restock()?;
        let (stream, address) = self.socket.accept().await?;
        Ok((Accepted { stream, tls: self.tls.clone(), cold_readers: self.cold_readers.clone() }, address))
    }
}

impl world::Socket for Accepted {
    type Receiver = Receiver;
    type Sender = Sender;

    async fn speaks(&mut self) -> bool {
        matches!(self.stream.peek(&mut [0]).await, Ok(1..))
    }

    async fn open(self) -> io::Result<(Receiver, Sender, Principal)> {
        let Self { stream, tls, cold_readers } = self;
        let sender = |half| Sender(Arc::new(Sending { half, cold_readers }));
        let Some(tls) = tls else {
            let (read, write) = stream.into_split();
            return Ok((Receiver::Plain(read), sender(Half::Plain(Arc::new(write))), Principal::anonymous()));
        };
        // Boxed, or every plain connection's task would have room for a handshake.
        let (stream, principal) = Box::pin(tls.accept(stream)).await?;
        let (read, write) = tokio::io::split(stream);
        Ok((Receiver::Tls(read), sender(Half::Tls(Mutex::new(write))), principal))
    }
}

impl world::Receiver for Receiver {
    fn poll_read(&mut self, context: &mut Context<'_>, buffer: &mut impl BufMut) -> Poll<io::Result<usize>> {
        match self {
            Self::Plain(socket) => pin!(socket.read_buf(buffer)).poll(context),
            Self::Tls(stream) => Poll::Ready(match ready!(pin!(stream.read_buf(buffer)).poll(context)) {
                // Requests carry their own sizes, and many clients hang up without TLS's goodbye.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
                read => read,
            }),
        }
    }

    fn take_turns() -> impl Future<Output = ()> + Send {
        tokio::task::coop::consume_budget()
    }
}

impl world::Sender for Sender {
    fn encrypts(&self) -> bool {
        matches!(self.0.half, Half::Tls(_))
    }

    fn cork(&self, is_corked: bool) -> io::Result<()> {
        let Half::Plain(socket) = &self.0.half else { return Ok(()) };
        kernel::cork((**socket).as_ref(), is_corked)
    }

    fn is_cached(&self, region: &FileRegion) -> bool {
        page_cache::holds(region)
    }

    fn read_cached(&self, region: &FileRegion) -> io::Result<Option<Bytes>> {
        page_cache::read(region)
    }

    async fn send_bytes(&self, parts: &[Bytes]) -> io::Result<()> {
        let mut slices: Vec<IoSlice> = parts.iter().filter(|part| !part.is_empty()).map(|p| IoSlice::new(p)).collect();
        let mut rest = slices.as_mut_slice();
        while !rest.is_empty() {
            let sent = self.send_some(&rest[..rest.len().min(MAX_SLICES)]).await?;
            IoSlice::advance_slices(&mut rest, sent);
        }
        Ok(())
    }

    async fn send_file(&self, region: &FileRegion, cold: bool) -> io::Result<usize> {
        let cold_readers = cold.then_some(&*self.0.cold_readers);
        let Half::Plain(socket) = &self.0.half else {
            let chunk = FileRegion { len: region.len.min(TLS_CHUNK_BYTES), ..region.clone() };
            let chunk = [on(cold_readers, move || chunk.read()).await?];
            return self.send_bytes(&chunk).await.map(|()| chunk[0].len());
        };
        loop {
            socket.writable().await?;
            let socket = socket.clone();
            let region = region.clone();
            match on(cold_readers, move || kernel::try_send_file((*socket).as_ref(), &region)).await {
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                Ok(0) => return Err(io::Error::other("a log was truncated while its records were being sent")),
                sent => return sent,
            }
        }
    }
}

impl Sender {
    async fn send_some(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match &self.0.half {
            Half::Plain(socket) => {
                let socket: &TcpStream = (**socket).as_ref();
                let flags = kernel::SEND_FLAGS;
                let send = || Ok(rustix::net::sendmsg(socket, slices, &mut SendAncillaryBuffer::default(), flags)?);
                socket.async_io(Interest::WRITABLE, send).await
            }
            Half::Tls(stream) => {
                let mut stream = stream.lock().await;
                let sent = stream.write_vectored(slices).await?;
                stream.flush().await?;
                if sent == 0 { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(sent) }
            }
        }
    }
}

/// Runs `job` on one of `threads`, or else here.
async fn on<T: Send + 'static>(
    threads: Option<&Threads>,
    job: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let Some(threads) = threads else { return job() };
    let (done, result) = oneshot::channel();
    threads.run(Box::new(move || drop(done.send(job()))));
    result.await.map_err(io::Error::other)?
}
