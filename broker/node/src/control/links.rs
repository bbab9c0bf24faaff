//! Carries raft's calls to the other replicas. Each call has a connection to itself, so none waits behind a Fetch.

use std::collections::BTreeMap;
use std::sync::Arc;

use kraftd_protocol::Request;
use kraftd_raft::{Answer, Call, Failure, Question, QuorumRequest, QuorumResponse};
use kraftd_wire::{Endpoint, Instant};

use super::event::{Event, Events};
use crate::host::Lane;
use crate::peer::{Dialer, Peer, PeerError};
use crate::shared::Shared;

/// Enough for a Fetch and one other call at a time.
const IDLE_PER_PEER: usize = 2;

pub(super) struct Links {
    shared: Arc<Shared>,
    dialer: Dialer,
    events: Events,
    idle: BTreeMap<Endpoint, Vec<Peer>>,
    calls_out: usize,
}

impl Links {
    pub fn new(shared: &Arc<Shared>, dialer: &Dialer, events: &Events) -> Self {
        Self {
            shared: shared.clone(),
            dialer: dialer.clone(),
            events: events.clone(),
            idle: BTreeMap::new(),
            calls_out: 0,
        }
    }

    /// Whether an answer is yet to be taken back.
    pub fn has_calls_out(&self) -> bool {
        self.calls_out > 0
    }

    pub fn send(&mut self, call: Call) {
        self.calls_out += 1;
        // An idle connection would answer ApiVersions from memory, whether or not the peer still runs.
        let idle = self.idle.get_mut(&call.to).filter(|_| call.question != Question::ApiVersions).and_then(Vec::pop);
        let mut peer = idle.unwrap_or_else(|| Peer::controller(&self.dialer, call.to, "raft"));
        let deadline = self.shared.after(call.timeout);
        let events = self.events.clone();
        self.shared.spawn(Lane::Control, async move {
            let answer = ask(&mut peer, call.question, deadline).await.map_err(|error| {
                tracing::debug!("A request to the quorum's node at {} failed: {error}", peer.endpoint());
                match error {
                    PeerError::Unsupported(_) => Failure::Unsupported,
                    error if error.is_refused() => Failure::Refused,
                    _ => Failure::Lost,
                }
            });
            events.send(Event::Answer { id: call.id, answer: Box::new(answer), peer: Box::new(peer) }).ok();
        });
    }

    /// After a failure the other connections to that peer are likely dead too, and would each cost a retry.
    pub fn take_back(&mut self, peer: Peer, answered: bool) {
        self.calls_out -= 1;
        if !answered {
            self.idle.remove(peer.endpoint());
            return;
        }
        let idle = self.idle.entry(peer.endpoint().clone()).or_default();
        if idle.len() < IDLE_PER_PEER {
            idle.push(peer);
        }
    }
}

async fn ask(peer: &mut Peer, question: Question, deadline: Instant) -> Result<Answer, PeerError> {
    let oldest = question.min_version();
    let Question::Quorum(request) = question else {
        return Ok(Answer::ApiVersions(peer.connect(deadline).await?.clone()));
    };
    macro_rules! exchange {
        ($($api:ident),*) => {
            match request {
                $(QuorumRequest::$api(request) => QuorumResponse::$api(call(peer, &request, oldest, deadline).await?),)*
            }
        };
    }
    Ok(Answer::Quorum(exchange!(
        Vote,
        BeginQuorumEpoch,
        EndQuorumEpoch,
        Fetch,
        FetchSnapshot,
        DescribeQuorum,
        AddVoter,
        RemoveVoter,
        UpdateVoter
    )))
}

async fn call<R: Request>(
    peer: &mut Peer,
    request: &R,
    oldest: i16,
    deadline: Instant,
) -> Result<R::Response, PeerError> {
    match peer.version_of::<R>(deadline).await? {
        version if version < oldest => Err(PeerError::Unsupported(R::KEY)),
        version => peer.call_at(request, version, deadline).await,
    }
}
