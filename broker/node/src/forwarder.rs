//! Passing a client's request to the active controller in an Envelope (KIP-590), and holding the answer back until this
//! broker shows the change.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kraftd_controller::ControllerRequest;
use kraftd_protocol::describe_quorum_request::{PartitionData, TopicData};
use kraftd_protocol::{self as protocol, ApiKey, DefaultPrincipalData, EnvelopeRequest, Message, Request};
use kraftd_protocol::{DescribeQuorumRequest, DescribeQuorumResponse, decode_response, encode_request};
use kraftd_wire::{ApiError, ErrorCode, Offset};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::peer::Dialer;
use crate::security::Client;
use crate::to_controller::ToController;

/// How long a request waits for there to be a controller, and for its answer.
const TIMEOUT: Duration = Duration::from_secs(60);
/// More than one, so that a slow request, such as the addition of a voter, does not hold up the others.
const MAX_CONNECTIONS: usize = 4;
/// How long an answer waits for this broker to show the change. The change is made either way, so a broker that lags
/// must answer before its client gives up.
const SHOW_TIMEOUT: Duration = Duration::from_secs(3);
/// The forwarded requests that change nothing.
const READS: [ApiKey; 2] = [ApiKey::DescribeQuorum, ApiKey::ListPartitionReassignments];

/// A request that only the controller can answer.
pub trait Forwarded: Request {
    /// The response for when it cannot be asked.
    fn failed(&self, version: i16, error: ApiError) -> Self::Response;
}

macro_rules! forwarded {
    (decided: $($decided:ident),*; about_the_quorum: $($request:ident -> $response:ident),*) => {
        $(impl Forwarded for protocol::$decided {
            fn failed(&self, version: i16, error: ApiError) -> Self::Response {
                self.refuse(version, &error)
            }
        })*
        $(impl Forwarded for protocol::$request {
            fn failed(&self, _: i16, error: ApiError) -> Self::Response {
                protocol::$response { error_code: error.code, error_message: error.message, ..Default::default() }
            }
        })*
    };
}

forwarded! {
    decided:
        AlterClientQuotasRequest,
        AlterPartitionReassignmentsRequest,
        AlterUserScramCredentialsRequest,
        CreateAclsRequest,
        DeleteAclsRequest,
        CreateDelegationTokenRequest,
        ExpireDelegationTokenRequest,
        RenewDelegationTokenRequest,
        CreatePartitionsRequest,
        CreateTopicsRequest,
        DeleteTopicsRequest,
        ElectLeadersRequest,
        ListPartitionReassignmentsRequest,
        UnregisterBrokerRequest,
        UnregisterControllerRequest,
        UpdateFeaturesRequest;
    about_the_quorum:
        AddRaftVoterRequest -> AddRaftVoterResponse,
        DescribeQuorumRequest -> DescribeQuorumResponse,
        RemoveRaftVoterRequest -> RemoveRaftVoterResponse
}

/// The connections to the controller that forwarded requests share.
pub(crate) struct Forwarder {
    dialer: Dialer,
    signals: Arc<BrokerSignals>,
    idle: Mutex<Vec<ToController>>,
    permits: Semaphore,
}

impl Forwarder {
    pub fn new(dialer: &Dialer, signals: &Arc<BrokerSignals>) -> Self {
        Self {
            dialer: dialer.clone(),
            signals: signals.clone(),
            idle: Mutex::default(),
            permits: Semaphore::new(MAX_CONNECTIONS),
        }
    }

    /// Passes the request on as it came.
    pub async fn forward<R: Forwarded>(&self, call: &Call, request: R) -> R::Response {
        let answer = self.in_envelope::<R>(&call.client, call.frame.clone(), call.version()).await;
        answer.unwrap_or_else(|error| request.failed(call.version(), error))
    }

    /// Sends a request that the broker has made itself, in the name of `call`'s client.
    pub async fn send_for<R: Request>(&self, call: &Call, request: &R, version: i16) -> Result<R::Response, ApiError> {
        let frame = encode_request(request, version, call.header.correlation_id, call.header.client_id.as_deref());
        self.in_envelope::<R>(&call.client, frame, version).await
    }

    /// Sends a request in the broker's own name, as [`ToController::call`] does.
    pub async fn send<R: Request>(
        &self,
        request: &R,
        error_of: impl Fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response, ApiError> {
        let shared = &self.dialer.shared;
        let deadline = shared.after(TIMEOUT);
        let failed = |code: ErrorCode| code.with("The broker got no answer from an active controller.");
        let permit = shared.until(deadline, self.permits.acquire()).await;
        let _permit = permit.ok_or_else(|| failed(ErrorCode::REQUEST_TIMED_OUT))?;
        let idle = self.idle.lock().pop();
        let mut connection = idle.unwrap_or_else(|| ToController::new(&self.dialer, "forwarding"));
        let answer = connection.call(request, deadline, error_of).await;
        self.idle.lock().push(connection);
        answer.map_err(failed)
    }

    async fn in_envelope<R: Request>(
        &self,
        client: &Client,
        frame: Bytes,
        version: i16,
    ) -> Result<R::Response, ApiError> {
        let principal = DefaultPrincipalData {
            r#type: client.principal.kind.clone(),
            name: client.principal.name.clone(),
            token_authenticated: client.used_token,
            ..Default::default()
        };
        let client_host_address = match client.address.ip().to_canonical() {
            IpAddr::V4(address) => Bytes::copy_from_slice(&address.octets()),
            IpAddr::V6(address) => Bytes::copy_from_slice(&address.octets()),
        };
        let request_principal = Some(principal.encode_prefixed(0));
        let envelope =
            EnvelopeRequest { request_data: frame, request_principal, client_host_address, ..Default::default() };
        let answer = self.send(&envelope, |answer| answer.error_code).await?;
        // A refusal waits too: "the topic exists" must not be followed by "there is no such topic".
        if answer.error_code.is_ok() && !READS.contains(&R::KEY) {
            let shared = &self.dialer.shared;
            if shared.until(shared.after(SHOW_TIMEOUT), self.catch_up()).await.is_none() {
                tracing::debug!("Answering {} before this broker shows the change", R::KEY);
            }
        }
        let unusable =
            |cause: &dyn std::fmt::Display| format!("The controller's answer to a forwarded {} was: {cause}", R::KEY);
        match answer.error_code {
            ErrorCode::NONE => decode_response::<R>(answer.response_data.unwrap_or_default(), version)
                .map(|(_, response)| response)
                .map_err(|error| ErrorCode::UNKNOWN_SERVER_ERROR.with(unusable(&error))),
            code @ ErrorCode::UNSUPPORTED_VERSION => Err(code.with(unusable(&code))),
            // Any other is about this broker, and the client would take it to be about itself.
            code => Err(ErrorCode::UNKNOWN_SERVER_ERROR.with(unusable(&code))),
        }
    }

    /// Waits until this broker has applied all that the quorum has committed by now. No answer of a controller says
    /// where its records are, but the leader's high watermark is beyond them, whichever program it runs. Gives false if
    /// the leader cannot be asked.
    pub async fn catch_up(&self) -> bool {
        let partitions = vec![PartitionData::default()];
        let topic = TopicData { topic_name: "__cluster_metadata".to_owned(), partitions, ..Default::default() };
        let request = DescribeQuorumRequest { topics: vec![topic], ..Default::default() };
        let error_of = |answer: &DescribeQuorumResponse| committed_end(answer).err().unwrap_or_default();
        let end = self.send(&request, error_of).await.and_then(|answer| Ok(committed_end(&answer)?));
        match &end {
            Ok(end) => drop(self.signals.applied.wait_until(|applied| applied.offset >= *end - 1).await),
            Err(error) => tracing::debug!(%error, "The quorum's leader did not say what it has committed"),
        }
        end.is_ok()
    }
}

/// The leader's high watermark. `NOT_CONTROLLER`, which has the question asked again, stands for any node that does not
/// know it: one that does not lead, or a new leader that has committed nothing yet.
fn committed_end(answer: &DescribeQuorumResponse) -> Result<Offset, ErrorCode> {
    if answer.error_code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED {
        return Err(answer.error_code);
    }
    let state = answer.topics.iter().flat_map(|topic| &topic.partitions).find(|state| state.error_code.is_ok());
    state.and_then(|state| state.high_watermark.known()).ok_or(ErrorCode::NOT_CONTROLLER)
}
