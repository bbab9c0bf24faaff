//! Kafka's framing: four bytes of size before each message.

use std::io;

use bytes::{Buf, BufMut, Bytes};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::tls_words::explain_tls;

/// The most that is allocated for an answer on the word of its size alone.
const TRUSTED_SIZE: usize = 16 << 20;

/// Bytes to and from a node: TCP, or anything layered on it.
pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// Whole messages over a stream. After a failure, or a dropped `send` or `receive`, it must not be used again.
pub struct Frames(BufReader<Box<dyn Stream>>);

/// Why no message arrived.
#[derive(Debug)]
pub enum ReceiveError {
    /// The size that was claimed. Most often it is the first bytes of another protocol.
    TooLarge(usize),
    Io(io::Error),
}

impl Frames {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self(BufReader::new(Box::new(stream)))
    }

    pub async fn send(&mut self, message: Bytes) -> io::Result<()> {
        let size = i32::try_from(message.len()).map_err(|_| io::Error::other("the request is over 2 GiB"))?;
        self.0.write_all_buf(&mut Buf::chain(size.to_be_bytes().as_slice(), message)).await?;
        self.0.flush().await
    }

    pub async fn receive(&mut self, max_bytes: usize) -> Result<Bytes, ReceiveError> {
        // Under TLS 1.3, a client hears only now that its certificate was refused.
        let size = self.0.read_u32().await.map_err(|error| ReceiveError::Io(explain_tls(error)))? as usize;
        if size > max_bytes {
            return Err(ReceiveError::TooLarge(size));
        }
        let mut message = Vec::with_capacity(size.min(TRUSTED_SIZE)).limit(size);
        while message.has_remaining_mut() {
            if self.0.read_buf(&mut message).await.map_err(ReceiveError::Io)? == 0 {
                return Err(ReceiveError::Io(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        Ok(message.into_inner().into())
    }

    /// Ends when the other side closes an idle stream, or sends bytes that nobody asked for. It may be dropped.
    pub async fn closed(&mut self) {
        drop(self.0.fill_buf().await);
    }
}
