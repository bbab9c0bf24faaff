//! A connection's bytes, in both directions. Only this module knows what protects them.

use std::io::{self, IoSlice};
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use kraftd_node::Principal;
use kraftd_wire::FileRegion;
use rustix::net::{SendAncillaryBuffer, SendFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{Mutex, oneshot};
use tokio_rustls::server::TlsStream;

use crate::host::{MAX_SLICES, Threads};
use crate::tls::Credentials;

/// How much of a file region is in memory at once, on its way to being encrypted.
const TLS_CHUNK_BYTES: usize = 256 << 10;

pub enum Receiver {
    Plain(OwnedReadHalf),
    Tls(ReadHalf<TlsStream<TcpStream>>),
}

#[derive(Clone)]
pub enum Sender {
    Plain(Arc<OwnedWriteHalf>),
    Tls(Arc<Mutex<WriteHalf<TlsStream<TcpStream>>>>),
}

/// Shakes hands if the listener has TLS. The principal is that of the client's certificate, if it gave one.
pub async fn open(stream: TcpStream, tls: Option<&Credentials>) -> io::Result<((Receiver, Sender), Principal)> {
    let Some(tls) = tls else {
        let (read, write) = stream.into_split();
        return Ok(((Receiver::Plain(read), Sender::Plain(Arc::new(write))), Principal::anonymous()));
    };
    // Boxed, or every plain connection's task would have room for a handshake.
    let (stream, principal) = Box::pin(tls.accept(stream)).await?;
    let (read, write) = tokio::io::split(stream);
    Ok(((Receiver::Tls(read), Sender::Tls(Arc::new(Mutex::new(write)))), principal))
}

impl Receiver {
    /// Appends what has arrived, or returns 0 at the end. Nothing is lost if the future is dropped.
    pub async fn read(&mut self, buffer: &mut impl BufMut) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read_buf(buffer).await,
            Self::Tls(stream) => match stream.read_buf(buffer).await {
                // Requests carry their own sizes, and many clients hang up without TLS's goodbye.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
                read => read,
            },
        }
    }
}

impl Sender {
    pub fn encrypts(&self) -> bool {
        matches!(self, Self::Tls(_))
    }

    /// While corked, only full packets leave. An answer of many pieces then wakes its reader once, and not for each.
    pub fn cork(&self, is_corked: bool) -> io::Result<()> {
        let Self::Plain(socket) = self else { return Ok(()) };
        Ok(rustix::net::sockopt::set_tcp_cork::<&TcpStream>((**socket).as_ref(), is_corked)?)
    }

    /// Sends `parts` with as few system calls as possible.
    pub async fn send_bytes(&self, parts: &[Bytes]) -> io::Result<()> {
        let mut slices: Vec<IoSlice> = parts.iter().filter(|part| !part.is_empty()).map(|p| IoSlice::new(p)).collect();
        let mut rest = slices.as_mut_slice();
        while !rest.is_empty() {
            let sent = self.send_some(&rest[..rest.len().min(MAX_SLICES)]).await?;
            IoSlice::advance_slices(&mut rest, sent);
        }
        Ok(())
    }

    async fn send_some(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => {
                let socket: &TcpStream = (**socket).as_ref();
                let flags = SendFlags::NOSIGNAL;
                let send = || Ok(rustix::net::sendmsg(socket, slices, &mut SendAncillaryBuffer::default(), flags)?);
                socket.async_io(Interest::WRITABLE, send).await
            }
            Self::Tls(stream) => {
                let mut stream = stream.lock().await;
                let sent = stream.write_vectored(slices).await?;
                stream.flush().await?;
                if sent == 0 { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(sent) }
            }
        }
    }

    /// Sends some of `region`, and returns how much. If that may wait for the disk, it does so on one of
    /// `cold_readers`; no thread ever waits for the client.
    pub async fn send_file(&self, region: &FileRegion, cold_readers: Option<&Threads>) -> io::Result<usize> {
        let Self::Plain(socket) = self else {
            let chunk = FileRegion { len: region.len.min(TLS_CHUNK_BYTES), ..region.clone() };
            let chunk = [on(cold_readers, move || chunk.read()).await?];
            return self.send_bytes(&chunk).await.map(|()| chunk[0].len());
        };
        loop {
            socket.writable().await?;
            let (socket, region) = (socket.clone(), region.clone());
            match on(cold_readers, move || try_send_file(&socket, &region)).await {
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                Ok(0) => return Err(io::Error::other("a log was truncated while its records were being sent")),
                sent => return sent,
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

fn try_send_file(socket: &OwnedWriteHalf, region: &FileRegion) -> io::Result<usize> {
    let socket: &TcpStream = socket.as_ref();
    let file = region.file.descriptor().ok_or_else(|| io::Error::other("the records are not in a real file"))?;
    let mut position = region.position;
    socket.try_io(Interest::WRITABLE, || Ok(rustix::fs::sendfile(socket, file, Some(&mut position), region.len)?))
}
