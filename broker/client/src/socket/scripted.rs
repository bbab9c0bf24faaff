//! A node whose answers each test scripts.

use std::time::Duration;

use bytes::Bytes;
use kraftd_protocol::api_versions_response::ApiVersion;
use kraftd_protocol::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, Request, RequestHeader, encode_response};
use kraftd_wire::Endpoint;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::{Connection, Options, Stream};

pub struct Peer<T>(pub T);

impl<T: Stream> Peer<T> {
    async fn receive(&mut self) -> (RequestHeader, Bytes) {
        let mut frame = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut frame).await.unwrap();
        RequestHeader::decode(frame.into()).unwrap()
    }

    pub async fn send<R: Request>(&mut self, response: &R::Response, version: i16, correlation_id: i32) {
        let frame = encode_response::<R>(response, version, correlation_id).into_bytes().unwrap();
        self.0.write_u32(frame.len() as u32).await.unwrap();
        self.0.write_all(&frame).await.unwrap();
    }

    /// Answers the next request, and gives it after its version.
    pub async fn answer<R: Request>(&mut self, response: &R::Response) -> (i16, R) {
        let (header, body) = self.receive().await;
        self.send::<R>(response, header.version, header.correlation_id).await;
        (header.version, R::decode(body, header.version).unwrap())
    }
}

pub fn served() -> ApiVersionsResponse {
    let apis = [
        (ApiKey::Metadata, 9),
        (ApiKey::FindCoordinator, 3),
        (ApiKey::CreateTopics, 99),
        (ApiKey::DescribeConfigs, 99),
        (ApiKey::DescribeQuorum, 99),
        (ApiKey::AlterPartitionReassignments, 99),
    ];
    let api_keys = apis.map(|(key, max_version)| ApiVersion { api_key: key.code(), max_version, ..Default::default() });
    ApiVersionsResponse { api_keys: api_keys.into(), ..Default::default() }
}

pub async fn connected() -> (Connection, Peer<DuplexStream>) {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    let mut peer = Peer(theirs);
    let served = served();
    // The peer shares the test's task, so what it answers is always in time.
    let options = Options { request_timeout: Duration::from_millis(50), ..Default::default() };
    let endpoint = Endpoint::new("peer", 9092);
    let (connection, _) =
        tokio::join!(Connection::over(ours, &endpoint, &options), peer.answer::<ApiVersionsRequest>(&served));
    (connection.unwrap(), peer)
}
