//! Requests to whichever node is the active controller.

use std::time::Duration;

use kraftd_protocol::{ApiVersionsResponse, Request};
use kraftd_wire::{ErrorCode, Instant};

use crate::peer::{Dialer, Peer, PeerError};
use crate::race::{Winner, race};

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_millis(200);

/// A connection that follows the quorum's leader.
pub struct ToController {
    dialer: Dialer,
    purpose: &'static str,
    peer: Option<Peer>,
}

impl ToController {
    pub fn new(dialer: &Dialer, purpose: &'static str) -> Self {
        Self { dialer: dialer.clone(), purpose, peer: None }
    }

    /// What the controller that answered last serves.
    pub fn served(&self) -> Option<&ApiVersionsResponse> {
        self.peer.as_ref()?.served()
    }

    /// Sends `request` until an active controller answers, so it may take effect twice. `error_of` gives the code
    /// by which a response says that its sender is not the controller.
    ///
    /// Fails with `REQUEST_TIMED_OUT` at `deadline`, or with `UNSUPPORTED_VERSION`.
    pub async fn call<R: Request>(
        &mut self,
        request: &R,
        deadline: Instant,
        error_of: impl Fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response, ErrorCode> {
        let shared = self.dialer.shared.clone();
        shared.until(deadline, self.retry(request, deadline, error_of)).await.ok_or(ErrorCode::REQUEST_TIMED_OUT)?
    }

    async fn retry<R: Request>(
        &mut self,
        request: &R,
        deadline: Instant,
        error_of: impl Fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response, ErrorCode> {
        let shared = &self.dialer.shared;
        let mut backoff = FIRST_BACKOFF;
        loop {
            let quorum = shared.quorum.get();
            let Some((_, endpoint)) = &quorum.leader else {
                shared.quorum.changed_from(&quorum).await;
                continue;
            };
            let peer = match self.peer.take().filter(|peer| peer.endpoint() == endpoint) {
                Some(peer) => self.peer.insert(peer),
                None => self.peer.insert(Peer::controller(&self.dialer, endpoint.clone(), self.purpose)),
            };
            let moved = || shared.quorum.wait_until(|now| now.leader.is_some() && now.leader != quorum.leader);
            match race(peer.call(request, deadline), moved()).await {
                Winner::First(Ok(response)) if error_of(&response) != ErrorCode::NOT_CONTROLLER => return Ok(response),
                Winner::First(Err(PeerError::Unsupported(_))) => return Err(ErrorCode::UNSUPPORTED_VERSION),
                Winner::First(Err(error)) => {
                    tracing::debug!(%endpoint, %error, "{} did not reach the controller", R::KEY)
                }
                Winner::First(Ok(_)) | Winner::Second(_) => {}
            }
            shared.until(shared.after(backoff), moved()).await;
            backoff = (backoff * 2).min(LONGEST_BACKOFF);
        }
    }
}
