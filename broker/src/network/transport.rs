//! A connection's bytes, in both directions. Only this module knows what protects them.

use std::io::{self, IoSlice};
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use kraftd_config::SecurityProtocol;
use kraftd_wire::FileRegion;
use rustix::net::{SendAncillaryBuffer, SendFlags};
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::oneshot;

use crate::host::{MAX_SLICES, Threads};

pub enum Receiver {
    Plain(OwnedReadHalf),
}

#[derive(Clone)]
pub enum Sender {
    Plain(Arc<OwnedWriteHalf>),
}

pub fn split(stream: TcpStream, protocol: SecurityProtocol) -> (Receiver, Sender) {
    match protocol {
        SecurityProtocol::Plaintext => {
            let (read, write) = stream.into_split();
            (Receiver::Plain(read), Sender::Plain(Arc::new(write)))
        }
    }
}

impl Receiver {
    /// Appends what has arrived, or returns 0 at the end. Nothing is lost if the future is dropped.
    pub async fn read(&mut self, buffer: &mut impl BufMut) -> io::Result<usize> {
        let Self::Plain(socket) = self;
        socket.read_buf(buffer).await
    }
}

impl Sender {
    /// Sends `parts` with as few system calls as possible. With `more`, a last small packet waits for what follows.
    pub async fn send_bytes(&self, parts: &[Bytes], more: bool) -> io::Result<()> {
        let Self::Plain(socket) = self;
        let socket: &TcpStream = (**socket).as_ref();
        let flags = SendFlags::NOSIGNAL | if more { SendFlags::MORE } else { SendFlags::empty() };
        let mut slices: Vec<IoSlice> = parts.iter().filter(|part| !part.is_empty()).map(|p| IoSlice::new(p)).collect();
        let mut rest = slices.as_mut_slice();
        while !rest.is_empty() {
            let some = &rest[..rest.len().min(MAX_SLICES)];
            let send = || Ok(rustix::net::sendmsg(socket, some, &mut SendAncillaryBuffer::default(), flags)?);
            let sent = socket.async_io(Interest::WRITABLE, send).await?;
            IoSlice::advance_slices(&mut rest, sent);
        }
        Ok(())
    }

    /// Has the kernel send some of `region`, and returns how much. If that may wait for the disk, it does so on one of
    /// `cold_readers`; no thread ever waits for the client.
    pub async fn send_file(&self, region: &FileRegion, cold_readers: Option<&Threads>) -> io::Result<usize> {
        let Self::Plain(socket) = self;
        loop {
            socket.writable().await?;
            let sent = match cold_readers {
                None => try_send_file(socket, region),
                Some(threads) => {
                    let (socket, region, (done, sent)) = (socket.clone(), region.clone(), oneshot::channel());
                    threads.run(Box::new(move || drop(done.send(try_send_file(&socket, &region)))));
                    sent.await.map_err(io::Error::other)?
                }
            };
            match sent {
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                Ok(0) => return Err(io::Error::other("a log was truncated while its records were being sent")),
                sent => return sent,
            }
        }
    }
}

fn try_send_file(socket: &OwnedWriteHalf, region: &FileRegion) -> io::Result<usize> {
    let socket: &TcpStream = socket.as_ref();
    let file = region.file.descriptor().ok_or_else(|| io::Error::other("the records are not in a real file"))?;
    let mut position = region.position;
    socket.try_io(Interest::WRITABLE, || Ok(rustix::fs::sendfile(socket, file, Some(&mut position), region.len)?))
}
