//! Envelope (KIP-590): a client's request that a broker has passed on to the controller.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use kraftd_protocol::{DefaultPrincipalData, EnvelopeRequest, EnvelopeResponse, Message, RequestHeader};
use kraftd_wire::ErrorCode;

use super::roles::{ControllerRole, Handler};
use crate::call::{Call, Reply};
use crate::security::{Client, Principal};

/// Gives the handler of a request that may be forwarded.
type FindHandler = fn(&RequestHeader) -> Option<Handler<ControllerRole>>;

pub(super) async fn envelope(
    role: &ControllerRole,
    find: FindHandler,
    call: &Call,
    request: EnvelopeRequest,
) -> EnvelopeResponse {
    match open(role, find, &call.client.listener, request).await {
        Ok(response) => EnvelopeResponse { response_data: Some(response), ..Default::default() },
        Err(error_code) => EnvelopeResponse { error_code, ..Default::default() },
    }
}

/// Answers the request inside, as if its client had sent it to the controller.
async fn open(
    role: &ControllerRole,
    find: FindHandler,
    listener: &str,
    request: EnvelopeRequest,
) -> Result<Bytes, ErrorCode> {
    let client = Arc::new(client_of(listener, &request)?);
    let frame = request.request_data;
    let (header, body) = RequestHeader::decode(frame.clone()).map_err(|_| ErrorCode::INVALID_REQUEST)?;
    if !header.key.versions().contains(header.version) {
        return Err(ErrorCode::UNSUPPORTED_VERSION);
    }
    let handler = find(&header);
    let is_informed = role.shared.is_informed();
    let call = Call::new(&role.shared, &role.policies, client, header, frame).forwarded();
    // This node cannot tell the client's rights yet, and the broker will find one that can.
    if !is_informed && !call.access.is_unlimited() {
        return Err(ErrorCode::NOT_CONTROLLER);
    }
    let Reply::Now(response) = handler.ok_or(ErrorCode::INVALID_REQUEST)?(role, &call, body).await else {
        return Err(ErrorCode::INVALID_REQUEST);
    };
    let response = response.frame.into_bytes().map_err(|_| ErrorCode::UNKNOWN_SERVER_ERROR)?;
    // The broker must look for the controller again. Its client could only ask the same broker.
    if call.was_turned_away() { Err(ErrorCode::NOT_CONTROLLER) } else { Ok(response) }
}

fn client_of(listener: &str, request: &EnvelopeRequest) -> Result<Client, ErrorCode> {
    let decoded = request.request_principal.clone().and_then(|bytes| DefaultPrincipalData::decode_prefixed(bytes).ok());
    let (principal, _) = decoded.ok_or(ErrorCode::PRINCIPAL_DESERIALIZATION_FAILURE)?;
    let address = SocketAddr::new(ip_address(&request.client_host_address).ok_or(ErrorCode::INVALID_REQUEST)?, 0);
    let client =
        Client::known(listener.to_owned(), address, Principal { kind: principal.r#type, name: principal.name });
    Ok(client.by_token(principal.token_authenticated))
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
