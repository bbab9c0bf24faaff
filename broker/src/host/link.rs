//! A connection that this node makes to another.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use futures::future::BoxFuture;
use kraftd_node::Link;
use kraftd_wire::Endpoint;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::tls::Credentials;

/// The most that is allocated for a response on the word of its size alone.
const TRUSTED_SIZE: usize = 16 << 20;

pub struct TcpLink(BufReader<Box<dyn Stream>>);

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

impl TcpLink {
    /// The lookup runs on a thread of the calling lane's runtime, which does no disk work.
    pub async fn connect(endpoint: Endpoint, tls: Option<Arc<Credentials>>) -> io::Result<Self> {
        let stream = kraftd_client::dial(&endpoint).await?;
        Ok(Self(BufReader::new(match tls {
            Some(tls) => Box::new(tls.connect(&endpoint.host, stream).await?),
            None => Box::new(stream),
        })))
    }
}

impl Link for TcpLink {
    fn exchange(&mut self, request: Bytes) -> BoxFuture<'_, io::Result<Bytes>> {
        Box::pin(async move {
            let size = i32::try_from(request.len()).map_err(io::Error::other)?.to_be_bytes();
            self.0.write_all_buf(&mut Buf::chain(size.as_slice(), request)).await?;
            self.0.flush().await?;
            let size = usize::try_from(self.0.read_i32().await?)
                .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "the answer is not Kafka's protocol"))?;
            let mut response = Vec::with_capacity(size.min(TRUSTED_SIZE)).limit(size);
            while response.has_remaining_mut() {
                if self.0.read_buf(&mut response).await? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
            Ok(response.into_inner().into())
        })
    }

    /// Bytes that nobody asked for end a link as surely as its closing does.
    fn closed(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async { drop(self.0.fill_buf().await) })
    }
}
