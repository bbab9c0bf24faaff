//! One request on its way through a node: who sent it, and what the connection gets back.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use kraftd_auth::quota::Kind;
use kraftd_protocol::{Message, Request, RequestHeader, encode_response};
use kraftd_wire::{Frame, millis};

use crate::security::{Access, Client, Policies};
use crate::shared::Shared;

/// A request, apart from its decoded body.
#[derive(Clone)]
pub struct Call {
    pub client: Arc<Client>,
    /// What stands for the connection as long as that lasts. `client` is replaced at each SASL login.
    pub(crate) connection: Weak<Client>,
    pub header: RequestHeader,
    /// The request as it arrived, for forwarding.
    pub frame: Bytes,
    pub on_controller: bool,
    /// If it came in an Envelope: whether it has found that this node is not the controller.
    pub(crate) turned_away: Option<Arc<AtomicBool>>,
    pub access: Access,
    /// How long the client's quotas make it wait.
    pub throttle: Duration,
}

impl Call {
    pub(crate) fn new(
        shared: &Shared,
        policies: &Policies,
        client: Arc<Client>,
        header: RequestHeader,
        frame: Bytes,
    ) -> Self {
        let on_controller = shared.config.controller_listeners.iter().any(|it| it.name == client.listener);
        let access = Access::of(policies, &client, header.key);
        Self {
            connection: Arc::downgrade(&client),
            client,
            header,
            frame,
            on_controller,
            turned_away: None,
            access,
            throttle: Duration::ZERO,
        }
    }

    /// The same call, as one that a broker has passed on in an Envelope.
    pub(crate) fn forwarded(self) -> Self {
        Self { turned_away: Some(Arc::default()), ..self }
    }

    pub fn is_forwarded(&self) -> bool {
        self.turned_away.is_some()
    }

    /// Notes that this node is not the controller, which the broker that forwarded the call must learn.
    pub(crate) fn turn_away(&self) {
        if let Some(turned_away) = &self.turned_away {
            turned_away.store(true, Relaxed);
        }
    }

    pub(crate) fn was_turned_away(&self) -> bool {
        self.turned_away.as_ref().is_some_and(|turned_away| turned_away.load(Relaxed))
    }

    /// Charges the client for `amount`, and gives how long it must wait to be back within its quota.
    pub(crate) fn charge(&self, policies: &Policies, kind: Kind, amount: f64) -> Duration {
        policies.charge(&self.client.principal.name, self.client_id(), kind, amount)
    }

    pub fn version(&self) -> i16 {
        self.header.version
    }

    pub fn client_id(&self) -> &str {
        self.header.client_id.as_deref().unwrap_or_default()
    }

    /// Encodes the answer to this call.
    pub fn respond<R: Request>(&self, response: R::Response) -> Response {
        self.respond_after::<R>(response, self.throttle)
    }

    /// The same, with a `throttle` that the handler has worked out. One that the controller has set counts if longer.
    pub fn respond_after<R: Request>(&self, mut response: R::Response, throttle: Duration) -> Response {
        let throttle = throttle.max(millis(response.throttle_ms()));
        response.set_throttle_ms(throttle.as_millis().try_into().unwrap_or(i32::MAX));
        Response { throttle, ..encode_response::<R>(&response, self.header.version, self.header.correlation_id).into() }
    }
}

/// An answer, ready to be sent.
#[derive(Debug)]
pub struct Response {
    pub frame: Frame,
    /// How long the connection is not read after this answer has been sent (KIP-219).
    pub throttle: Duration,
    /// Whether the frame's file regions may have left the page cache, so that sending them could block.
    pub cold: bool,
    /// Whether the time that it took counts against no quota, as replication's does not.
    pub(crate) exempt: bool,
}

impl From<Frame> for Response {
    fn from(frame: Frame) -> Self {
        Self { frame, throttle: Duration::ZERO, cold: false, exempt: false }
    }
}

/// What a connection does about a request whose effects have taken place.
pub enum Reply {
    Now(Response),
    /// The answer waits for replication. Further requests that may be pipelined are handled meanwhile.
    Later(BoxFuture<'static, Response>),
    /// The client asked for no answer.
    Nothing,
    /// The connection ends after this answer, for this reason.
    Last(Response, String),
    /// The connection ends after the earlier answers, for this reason.
    Close(String),
}
