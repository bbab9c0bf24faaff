//! A connection's versions, framing and timeouts.

use std::time::Duration;

use kraftd_protocol::{
    ApiKey, ApiVersionsRequest, DescribeQuorumRequest, FetchRequest, MetadataRequest, MetadataResponse,
};
use kraftd_wire::Endpoint;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::scripted::{Peer, connected, served};
use super::{Cause, Connection, Options};

#[tokio::test]
async fn a_call_takes_the_highest_version_of_both_sides() {
    let (mut connection, mut peer) = connected().await;
    let expected = MetadataResponse { cluster_id: Some("id".to_owned()), ..Default::default() };
    let (response, (version, _)) = tokio::join!(connection.metadata(), peer.answer::<MetadataRequest>(&expected));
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
    assert!(connection.is_broken());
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
