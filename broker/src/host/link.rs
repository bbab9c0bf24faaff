//! A connection that this node makes to another.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use kraftd_client::{Frames, ReceiveError};
use kraftd_node::Link;
use kraftd_wire::Endpoint;

use crate::tls::Credentials;

/// A size is signed, so no larger one is Kafka's.
const MAX_RESPONSE_BYTES: usize = i32::MAX as usize;

pub struct TcpLink(Frames);

impl TcpLink {
    /// The lookup runs on a thread of the calling lane's runtime, which does no disk work.
    pub async fn connect(endpoint: Endpoint, tls: Option<Arc<Credentials>>) -> io::Result<Self> {
        let stream = kraftd_client::dial(&endpoint).await?;
        Ok(Self(match tls {
            Some(tls) => Frames::new(tls.connect(&endpoint.host, stream).await?),
            None => Frames::new(stream),
        }))
    }
}

impl Link for TcpLink {
    fn exchange(&mut self, request: Bytes) -> BoxFuture<'_, io::Result<Bytes>> {
        Box::pin(async move {
            self.0.send(request).await?;
            self.0.receive(MAX_RESPONSE_BYTES).await.map_err(|error| match error {
                ReceiveError::TooLarge(_) => {
                    io::Error::new(io::ErrorKind::InvalidData, "the answer is not Kafka's protocol")
                }
                ReceiveError::Io(error) => error,
            })
        })
    }

    fn closed(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(self.0.closed())
    }
}
