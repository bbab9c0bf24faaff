//! The client against a peer that each test scripts.

use std::time::Duration;

use kraftd_protocol::api_versions_response::ApiVersion;
use kraftd_protocol::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, DescribeQuorumRequest, DescribeQuorumResponse, FetchRequest,
    MetadataRequest, MetadataResponse, Request, RequestHeader, encode_response,
};
use kraftd_wire::{Endpoint, ErrorCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpListener;

use crate::{Cause, Connection, Options, Transport};

struct Peer<T>(T);

impl<T: Transport> Peer<T> {
    async fn receive(&mut self) -> RequestHeader {
        let mut frame = vec![0; self.0.read_u32().await.unwrap() as usize];
        self.0.read_exact(&mut frame).await.unwrap();
        RequestHeader::decode(frame.into()).unwrap().0
    }

    async fn send<R: Request>(&mut self, response: &R::Response, version: i16, correlation_id: i32) {
        let frame = encode_response::<R>(response, version, correlation_id).into_bytes().unwrap();
        self.0.write_u32(frame.len() as u32).await.unwrap();
        self.0.write_all(&frame).await.unwrap();
    }

    /// Answers the next request, and returns its version.
    async fn answer<R: Request>(&mut self, response: &R::Response) -> i16 {
        let header = self.receive().await;
        self.send::<R>(response, header.version, header.correlation_id).await;
        header.version
    }
}

fn served() -> ApiVersionsResponse {
    let apis = [(ApiKey::ApiVersions, 3), (ApiKey::Metadata, 9), (ApiKey::DescribeQuorum, 99)];
    let api_keys = apis.map(|(key, max_version)| ApiVersion { api_key: key.code(), max_version, ..Default::default() });
    ApiVersionsResponse { api_keys: api_keys.into(), ..Default::default() }
}

async fn connected() -> (Connection, Peer<DuplexStream>) {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    let (mut peer, served) = (Peer(theirs), served());
    // The peer shares the test's task, so what it answers is always in time.
    let options = Options { request_timeout: Duration::from_millis(50), ..Default::default() };
    let endpoint = Endpoint::new("peer", 9092);
    let (connection, _) =
        tokio::join!(Connection::over(ours, &endpoint, &options), peer.answer::<ApiVersionsRequest>(&served));
    (connection.unwrap(), peer)
}

#[tokio::test]
async fn an_older_node_is_asked_again_at_a_version_that_it_named() {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    let older_node = async {
        let mut peer = Peer(theirs);
        let refusal = ApiVersionsResponse { error_code: ErrorCode::UNSUPPORTED_VERSION, ..served() };
        let first = peer.receive().await;
        peer.send::<ApiVersionsRequest>(&refusal, 0, first.correlation_id).await;
        peer.answer::<ApiVersionsRequest>(&served()).await
    };
    let (endpoint, options) = (Endpoint::new("peer", 9092), Options::default());
    let (connection, second_version) = tokio::join!(Connection::over(ours, &endpoint, &options), older_node);
    assert_eq!(second_version, 3);
    assert_eq!(connection.unwrap().api_versions(), &served());
}

#[tokio::test]
async fn a_call_takes_the_highest_version_of_both_sides() {
    let (mut connection, mut peer) = connected().await;
    let expected = MetadataResponse { cluster_id: Some("id".to_owned()), ..Default::default() };
    let (response, version) = tokio::join!(connection.metadata(), peer.answer::<MetadataRequest>(&expected));
    assert_eq!((response.unwrap(), version), (expected, 9));
    assert_eq!(connection.version::<DescribeQuorumRequest>().unwrap(), ApiKey::DescribeQuorum.versions().max);
    assert!(matches!(connection.version::<FetchRequest>().unwrap_err().cause, Cause::Unsupported { .. }));
}

#[tokio::test]
async fn a_late_answer_is_never_taken_for_the_next_call() {
    let (mut connection, _silent_peer) = connected().await;
    let error = connection.metadata().await.unwrap_err();
    assert_eq!(error.to_string(), "peer:9092: Metadata got no answer within 50ms");
    assert!(matches!(connection.metadata().await.unwrap_err().cause, Cause::Broken));
}

#[tokio::test]
async fn a_call_that_is_dropped_halfway_breaks_the_connection() {
    let (mut connection, _silent_peer) = connected().await;
    tokio::select! {
        biased;
        answer = connection.metadata() => panic!("a silent peer gave {answer:?}"),
        () = std::future::ready(()) => {}
    }
    assert!(matches!(connection.metadata().await.unwrap_err().cause, Cause::Broken));
}

#[tokio::test]
async fn answers_that_are_not_kafka_are_refused_with_their_cause() {
    let cases: [(&[u8], &str); 4] = [
        (b"HTTP/1.1 400", "claims 1213486160 bytes"),
        (&[0xff; 4], "claims 4294967295 bytes"),
        (&[0, 0, 0, 9, 1], "closed the connection"),
        (&[0, 0, 0, 2, 1, 1], "is malformed"),
    ];
    for (bytes, expected) in cases {
        let (mut connection, mut peer) = connected().await;
        peer.0.write_all(bytes).await.unwrap();
        peer.0.shutdown().await.unwrap();
        let error = connection.metadata().await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn the_answer_to_another_request_is_refused() {
    let (mut connection, mut peer) = connected().await;
    peer.send::<MetadataRequest>(&MetadataResponse::default(), 9, 77).await;
    assert!(connection.metadata().await.unwrap_err().to_string().contains("correlation id is 77"));
}

#[tokio::test]
async fn an_admin_call_fails_with_the_code_of_its_answer() {
    let (mut connection, mut peer) = connected().await;
    let refusal = DescribeQuorumResponse { error_code: ErrorCode::NOT_LEADER_OR_FOLLOWER, ..Default::default() };
    let (quorum, _) = tokio::join!(connection.describe_quorum(), peer.answer::<DescribeQuorumRequest>(&refusal));
    assert_eq!(quorum.unwrap_err().code(), Some(ErrorCode::NOT_LEADER_OR_FOLLOWER));
}

#[tokio::test]
async fn a_silent_endpoint_does_not_hold_up_one_that_answers() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let live = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoints = [&silent, &live].map(|listener| Endpoint::new("127.0.0.1", listener.local_addr().unwrap().port()));
    let serve = async { Peer(live.accept().await.unwrap().0).answer::<ApiVersionsRequest>(&served()).await };
    let options = Options { request_timeout: Duration::from_secs(86_400), ..Default::default() };
    let (connection, _) = tokio::join!(Connection::open_any(&endpoints, &options), serve);
    assert_eq!(connection.unwrap().endpoint(), &endpoints[1]);
}
