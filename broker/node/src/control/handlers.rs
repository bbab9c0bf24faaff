//! The controller listener's handlers: each hands its request to the driver, and waits.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::channel::oneshot;
use kraftd_controller::ControllerRequest;
use kraftd_protocol::{
    DefaultPrincipalData, EnvelopeRequest, EnvelopeResponse, FetchSnapshotRequest, FetchSnapshotResponse, Message,
};
use kraftd_raft::{QuorumApi, QuorumResponse};
use kraftd_wire::ErrorCode;

use super::Control;
use super::driver::Event;
use crate::api;
use crate::call::{Call, Client, Principal};

/// A request for this node's replica of the metadata log.
pub async fn serve_quorum<R: QuorumApi>(control: &Control, call: &Call, request: R) -> R::Response {
    let (reply, response) = oneshot::channel();
    control.send(Event::Quorum { listener: call.client.listener.clone(), request: Box::new(request.wrap()), reply });
    let response = response.await.ok();
    if response.as_ref().is_none_or(QuorumResponse::is_from_no_leader) {
        control.note_turned_away();
    }
    // The replica is not open yet, or no longer. Kafka's replicas retry on this code, and stop on most others.
    response.and_then(R::unwrap_response).unwrap_or_else(|| R::refusal(ErrorCode::BROKER_NOT_AVAILABLE))
}

/// Apache Kafka 4.4 gives one code for the whole request in place of any for the partition. kraftd's replica then drops
/// the download, and its next Fetch tells it of the leader and of the snapshot to take.
pub async fn fetch_snapshot(control: &Control, call: &Call, request: FetchSnapshotRequest) -> FetchSnapshotResponse {
    let names_one = matches!(&request.topics[..], [topic] if topic.partitions.len() == 1);
    let response = serve_quorum(control, call, request).await;
    let has_failed = (names_one && response.error_code == ErrorCode::INVALID_REQUEST)
        || response.topics.iter().flat_map(|topic| &topic.partitions).any(|it| it.error_code.is_error());
    if has_failed { FetchSnapshotRequest::refusal(ErrorCode::UNKNOWN_SERVER_ERROR) } else { response }
}

/// A request for the active controller. It is answered once all that it wrote, or could see, is committed.
pub async fn decide<R: ControllerRequest>(control: &Control, call: &Call, request: R) -> R::Response {
    let (request, version) = (Arc::new(request), call.version());
    let (reply, response) = oneshot::channel();
    let decided = request.clone();
    control.send(Event::Decide(Box::new(move |controller, quorum, now| {
        let outcome = controller.handle(&*decided, version, quorum, now);
        (outcome.batches, Box::new(move || drop(reply.send(outcome.response))))
    })));
    response.await.unwrap_or_else(|oneshot::Canceled| {
        control.note_turned_away();
        let message = match &control.shared.quorum.peek().leader {
            Some((id, _)) if *id != control.shared.id => format!("The active controller is node {id}."),
            _ => "No controller is known to be active.".to_owned(),
        };
        request.refuse(version, &ErrorCode::NOT_CONTROLLER.with(message))
    })
}

/// A client's request that a broker has passed on (KIP-590).
pub async fn envelope(control: &Control, call: &Call, request: EnvelopeRequest) -> EnvelopeResponse {
    match open_envelope(control, &call.client.listener, request).await {
        Ok(response) => EnvelopeResponse { response_data: Some(response), ..Default::default() },
        Err(error_code) => EnvelopeResponse { error_code, ..Default::default() },
    }
}

async fn open_envelope(control: &Control, listener: &str, request: EnvelopeRequest) -> Result<bytes::Bytes, ErrorCode> {
    let principal = request.request_principal.and_then(|bytes| DefaultPrincipalData::decode_prefixed(bytes).ok());
    let (principal, _) = principal.ok_or(ErrorCode::PRINCIPAL_DESERIALIZATION_FAILURE)?;
    let address = SocketAddr::new(ip_address(&request.client_host_address).ok_or(ErrorCode::INVALID_REQUEST)?, 0);
    let client =
        Client::known(listener.to_owned(), address, Principal { kind: principal.r#type, name: principal.name });
    let turned_away = Arc::new(AtomicBool::new(false));
    let scoped = Control { turned_away: Some(turned_away.clone()), ..control.clone() };
    let response = api::dispatch_enveloped(&scoped, Arc::new(client), request.request_data).await?;
    // The broker must look for the controller again. Its client could only ask the same broker.
    if turned_away.load(Ordering::Relaxed) { Err(ErrorCode::NOT_CONTROLLER) } else { Ok(response) }
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

impl Control {
    fn note_turned_away(&self) {
        if let Some(turned_away) = &self.turned_away {
            turned_away.store(true, Ordering::Relaxed);
        }
    }
}
