//! The one table of APIs: on which listener each is served, by what, and whether it is forwarded. What a node
//! advertises is read from it, so it cannot promise what it does not serve. Each is served at all of Kafka's versions.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use kraftd_protocol::{self as protocol, ApiKey, Message, Request, RequestHeader};
use kraftd_wire::ErrorCode;

use crate::broker::Broker;
use crate::call::{Call, Client, Reply};
use crate::control::Control;
use crate::replicas;

/// Decodes a request's body, and answers it.
pub(crate) type Handler<Role> = for<'a> fn(&'a Role, &'a Call, Bytes) -> BoxFuture<'a, Reply>;

pub(crate) struct Api {
    pub key: ApiKey,
    pub broker: Option<Handler<Arc<Broker>>>,
    pub controller: Option<Handler<Control>>,
    /// Whether a broker passes it to the active controller in an Envelope.
    pub forwarded: bool,
}

macro_rules! handler {
    ($request:ident, $handler:path, |$call:ident, $answer:ident| $reply:expr) => {
        Some(|role, $call, body| {
            Box::pin(async move {
                match protocol::$request::decode(body, $call.version()) {
                    Ok(request) => {
                        let $answer = $handler(role, $call, request).await;
                        $reply
                    }
                    Err(error) => malformed($call, &error),
                }
            })
        })
    };
    ($request:ident, $handler:path) => {
        handler!($request, $handler, |call, response| Reply::Now(call.respond::<protocol::$request>(&response)))
    };
}

/// A line is a request and its handlers. A `broker`, `forwarded` or `controller` handler gives the response. A `raw`
/// one is a broker's that gives the [`Reply`] itself.
macro_rules! apis {
    (@first) => { None };
    (@first $first:expr, $($rest:expr,)*) => { $first };
    (@forwarded) => { false };
    (@forwarded $handler:path) => { true };
    ($($request:ident $(, raw $raw:path)? $(, broker $broker:path)? $(, forwarded $forward:path)?
        $(, controller $controller:path)?;)*) => {
        pub(crate) static APIS: &[Api] = &[$(Api {
            key: <protocol::$request as Request>::KEY,
            broker: apis!(@first
                $(handler!($request, $raw, |call, reply| reply),)?
                $(handler!($request, $broker),)?
                $(handler!($request, $forward),)?
            ),
            controller: apis!(@first $(handler!($request, $controller),)?),
            forwarded: apis!(@forwarded $($forward)?),
        }),*];
    };
}

apis! {
    ProduceRequest, raw replicas::produce;
    FetchRequest, raw replicas::fetch;
    ListOffsetsRequest, broker replicas::list_offsets;
    DeleteRecordsRequest, broker replicas::delete_records;
    OffsetForLeaderEpochRequest, broker replicas::offset_for_leader_epoch;
    DescribeProducersRequest, broker replicas::describe_producers;
}

/// The API that serves `header`, at its version.
pub(crate) fn find(header: &RequestHeader) -> Option<&'static Api> {
    APIS.iter().find(|api| api.key == header.key && api.key.versions().contains(header.version))
}

pub(crate) fn malformed(call: &Call, error: &kraftd_wire::DecodeError) -> Reply {
    Reply::Close(format!("its {} request at version {} cannot be read: {error}", call.header.key, call.version()))
}

/// Answers the request inside an Envelope, as if `client` had sent it to the controller.
pub(crate) async fn dispatch_enveloped(
    control: &Control,
    client: Arc<Client>,
    frame: Bytes,
) -> Result<Bytes, ErrorCode> {
    let (header, body) = RequestHeader::decode(frame.clone()).map_err(|_| ErrorCode::INVALID_REQUEST)?;
    if !header.key.versions().contains(header.version) {
        return Err(ErrorCode::UNSUPPORTED_VERSION);
    }
    let handler = find(&header).filter(|api| api.forwarded).and_then(|api| api.controller);
    match handler.ok_or(ErrorCode::INVALID_REQUEST)?(control, &Call { client, header, frame }, body).await {
        Reply::Now(response) => response.frame.into_bytes().map_err(|_| ErrorCode::UNKNOWN_SERVER_ERROR),
        _ => Err(ErrorCode::INVALID_REQUEST),
    }
}
