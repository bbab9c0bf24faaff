//! What a client says on one connection: versions, correlation ids and the login. Bytes, time and chance come from the
//! caller, so the simulator runs this very code.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

mod login;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use kraftd_protocol::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, Request, Versions, decode_response, encode_request,
};
use kraftd_wire::{DecodeError, ErrorCode};

pub use login::{Login, LoginFailure, Mechanism, UnknownMechanism};

/// What carries a session's requests, and limits the wait for each answer.
pub trait Transport {
    type Error: From<Fault>;

    /// Sends a request for `api` and gives the answer, both without their four bytes of size.
    fn exchange(&mut self, api: ApiKey, request: Bytes) -> impl Future<Output = Result<Bytes, Self::Error>> + Send;
}

/// Why a session failed although its transport did not. It can go on only after `Unsupported`.
#[derive(Debug)]
pub enum Fault {
    /// The two sides share no version of this API. Nothing was sent.
    Unsupported(ApiKey),
    /// The node refused ApiVersions.
    Greeting(ErrorCode),
    Login {
        user: String,
        failure: LoginFailure,
    },
    Undecodable {
        api: ApiKey,
        error: DecodeError,
    },
    /// The answer has another request's correlation id.
    WrongAnswer {
        api: ApiKey,
        found: i32,
        expected: i32,
    },
}

/// The client's side of one connection, which carries one request at a time.
pub struct Session {
    /// Goes with every request from now on.
    pub client_id: String,
    correlation_id: i32,
    served: ApiVersionsResponse,
}

impl Session {
    pub fn new(client_id: String) -> Self {
        Self { client_id, correlation_id: 0, served: ApiVersionsResponse::default() }
    }

    /// Asks what the node serves, at the newest of `versions`. A node that lacks that one names those that it has
    /// (KIP-511), and is asked again if one of them is among `versions`.
    pub async fn greet<T: Transport>(&mut self, transport: &mut T, versions: Versions) -> Result<(), T::Error> {
        let request = ApiVersionsRequest {
            client_software_name: "kraftd".to_owned(),
            client_software_version: env!("CARGO_PKG_VERSION").to_owned(),
            ..Default::default()
        };
        self.served = self.call_at(transport, versions.max, &request).await?;
        if self.served.error_code == ErrorCode::UNSUPPORTED_VERSION {
            let older = self.version::<ApiVersionsRequest>().unwrap_or(0);
            if versions.contains(older) {
                self.served = self.call_at(transport, older, &request).await?;
            }
        }
        Ok(self.served.error_code.into_result().map_err(Fault::Greeting)?)
    }

    /// The node's APIs and the cluster's finalized features, as of the greeting.
    pub fn served(&self) -> &ApiVersionsResponse {
        &self.served
    }

    /// The newest version of `R` that both sides speak.
    pub fn version<R: Request>(&self) -> Result<i16, Fault> {
        let served = self.served.api_keys.iter().find(|api| api.api_key == R::KEY.code());
        let both =
            served.and_then(|api| R::VERSIONS.intersect(Versions { min: api.min_version, max: api.max_version }));
        both.map(|versions| versions.max).ok_or(Fault::Unsupported(R::KEY))
    }

    /// Sends `request` at the newest version that both sides speak. The answer's error codes are the caller's to read.
    pub async fn call<T: Transport, R: Request>(
        &mut self,
        transport: &mut T,
        request: &R,
    ) -> Result<R::Response, T::Error> {
        let version = self.version::<R>()?;
        self.call_at(transport, version, request).await
    }

    /// Sends `request` at `version`, whether or not the node serves it.
    pub async fn call_at<T: Transport, R: Request>(
        &mut self,
        transport: &mut T,
        version: i16,
        request: &R,
    ) -> Result<R::Response, T::Error> {
        let api = R::KEY;
        let answer = transport.exchange(api, self.encode(version, request)).await?;
        let (found, response) =
            decode_response::<R>(answer, version).map_err(|error| Fault::Undecodable { api, error })?;
        if found != self.correlation_id {
            return Err(Fault::WrongAnswer { api, found, expected: self.correlation_id }.into());
        }
        Ok(response)
    }

    /// The bytes of `request`, under the next correlation id.
    pub fn encode<R: Request>(&mut self, version: i16, request: &R) -> Bytes {
        self.correlation_id = self.correlation_id.checked_add(1).unwrap_or(0);
        encode_request(request, version, self.correlation_id, Some(&self.client_id))
    }
}
