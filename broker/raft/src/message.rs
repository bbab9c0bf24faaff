//! What goes into and comes out of a replica.

use std::time::Duration;

use kraftd_protocol::*;
use kraftd_wire::{Endpoint, ErrorCode};

macro_rules! quorum_apis {
    ($($name:ident($request:ident, $response:ident),)*) => {
        /// A request between replicas, or from an administrator to the quorum's leader.
        #[derive(Debug, Clone, PartialEq)]
        pub enum QuorumRequest {
            $($name($request),)*
        }

        /// The response to a [`QuorumRequest`], in the variant of the same name.
        #[derive(Debug, Clone, PartialEq)]
        pub enum QuorumResponse {
            $($name($response),)*
        }

        $(impl QuorumApi for $request {
            fn wrap(self) -> QuorumRequest {
                QuorumRequest::$name(self)
            }

            fn unwrap_response(response: QuorumResponse) -> Option<$response> {
                match response {
                    QuorumResponse::$name(response) => Some(response),
                    _ => None,
                }
            }

            fn refusal(error_code: ErrorCode) -> $response {
                $response { error_code, ..Default::default() }
            }
        })*
    };
}

quorum_apis! {
    Vote(VoteRequest, VoteResponse),
    BeginQuorumEpoch(BeginQuorumEpochRequest, BeginQuorumEpochResponse),
    EndQuorumEpoch(EndQuorumEpochRequest, EndQuorumEpochResponse),
    Fetch(FetchRequest, FetchResponse),
    FetchSnapshot(FetchSnapshotRequest, FetchSnapshotResponse),
    DescribeQuorum(DescribeQuorumRequest, DescribeQuorumResponse),
    AddVoter(AddRaftVoterRequest, AddRaftVoterResponse),
    RemoveVoter(RemoveRaftVoterRequest, RemoveRaftVoterResponse),
    UpdateVoter(UpdateRaftVoterRequest, UpdateRaftVoterResponse),
}

/// A request that a replica serves.
pub trait QuorumApi: Request {
    fn wrap(self) -> QuorumRequest;

    /// `None` if `response` is to another kind of request.
    fn unwrap_response(response: QuorumResponse) -> Option<Self::Response>;

    /// The response that fails the whole request.
    fn refusal(error_code: ErrorCode) -> Self::Response;
}

impl QuorumResponse {
    /// Whether this tells an administrator to ask the leader instead.
    pub fn is_from_no_leader(&self) -> bool {
        let error = match self {
            Self::AddVoter(response) => Some(response.error_code),
            Self::RemoveVoter(response) => Some(response.error_code),
            Self::DescribeQuorum(response) => {
                response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code).next()
            }
            _ => None,
        };
        error == Some(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }
}

/// Whom a response is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    /// The driver's own number for the request.
    pub token: u64,
    /// The listener that the request came in on. The response names the leader's address on it.
    pub listener: String,
}

/// Tells one [`Call`] from all others of a replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(pub(crate) u64);

/// A request to send. Each must get one [`Raft::handle_answer`](crate::Raft::handle_answer), at the latest after
/// `timeout`. Calls to one peer must not queue behind each other, because a Fetch waits there.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub to: Endpoint,
    pub question: Question,
    pub timeout: Duration,
}

/// What a [`Call`] asks.
#[derive(Debug, Clone, PartialEq)]
pub enum Question {
    Quorum(QuorumRequest),
    /// Which `kraft.version` levels does a would-be voter speak?
    ApiVersions,
}

impl Question {
    /// The oldest version of the request that keeps its meaning. A peer without it gives [`Failure::Unsupported`].
    pub fn min_version(&self) -> i16 {
        match self {
            // Sent at an older version, a pre-vote would be taken for a vote.
            Self::Quorum(QuorumRequest::Vote(vote))
                if vote.topics.iter().flat_map(|topic| &topic.partitions).any(|partition| partition.pre_vote) =>
            {
                2
            }
            _ => 0,
        }
    }
}

/// The response to a [`Question`].
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    Quorum(QuorumResponse),
    ApiVersions(ApiVersionsResponse),
}

/// Why a [`Call`] got no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The peer's host said that nothing listens on the port.
    Refused,
    /// The peer serves no suitable version of the request.
    Unsupported,
    /// The connection closed, or there was silence.
    Lost,
}

/// What a replica wants done. All that it depends on is durable by the time it comes out.
#[derive(Debug, Clone, PartialEq)]
pub enum Output {
    Call(Call),
    Reply {
        token: u64,
        response: QuorumResponse,
    },
    /// A peer said that it belongs to another cluster.
    ForeignPeer(Endpoint),
}
