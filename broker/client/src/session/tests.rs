//! Greetings and logins, against a listener in memory.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use kraftd_auth::plain;
use kraftd_auth::scram::{self, Credential, ScramError};
use kraftd_protocol::api_versions_response::ApiVersion;
use kraftd_protocol::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, Message, Request, RequestHeader, SaslAuthenticateRequest,
    SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse, Versions, encode_response,
};
use kraftd_wire::ErrorCode;

use super::{Fault, Login, LoginFailure, Mechanism, Session, Transport};

const SHA_256: scram::Mechanism = scram::Mechanism::Sha256;
const SCRAM: Mechanism = Mechanism::Scram(SHA_256);
const NEWEST_GREETING: i16 = 3;

/// It knows one user, ann, whose password is `secret`.
struct Listener {
    mechanism: Mechanism,
    lifetime_ms: i64,
    /// It lets anyone in by SCRAM, and so cannot give a proof of its own.
    is_impostor: bool,
    exchange: Option<scram::Server>,
}

impl Listener {
    fn with(mechanism: Mechanism) -> Self {
        Self { mechanism, lifetime_ms: 0, is_impostor: false, exchange: None }
    }

    /// The next token, unless `token` is refused.
    fn authenticate(&mut self, token: &[u8]) -> Option<Vec<u8>> {
        match (self.mechanism, self.exchange.take()) {
            (Mechanism::Plain, _) => (token == plain::message("ann", "secret")).then(Vec::new),
            (_, None) => {
                let stored = Credential::new(SHA_256, &SHA_256.salt_password(b"secret", b"s", 4096), b"s", 4096);
                let (server, challenge) = scram::Server::begin(SHA_256, token, 2, |_| Some(stored)).ok()?;
                self.exchange = Some(server);
                Some(challenge)
            }
            (_, Some(_)) if self.is_impostor => Some(b"v=AAAA".to_vec()),
            (_, Some(server)) => server.finish(token).ok().map(|(_, proof)| proof),
        }
    }
}

fn served(error_code: ErrorCode) -> ApiVersionsResponse {
    let apis = [(ApiKey::ApiVersions, NEWEST_GREETING), (ApiKey::SaslHandshake, 1), (ApiKey::SaslAuthenticate, 2)];
    let api_keys = apis.map(|(key, max_version)| ApiVersion { api_key: key.code(), max_version, ..Default::default() });
    ApiVersionsResponse { error_code, api_keys: api_keys.into(), ..Default::default() }
}

fn answer<R: Request>(to: &RequestHeader, version: i16, response: &R::Response) -> Bytes {
    encode_response::<R>(response, version, to.correlation_id).into_bytes().unwrap()
}

impl Transport for Listener {
    type Error = Fault;

    async fn exchange(&mut self, api: ApiKey, request: Bytes) -> Result<Bytes, Fault> {
        let (header, body) = RequestHeader::decode(request).unwrap();
        let version = header.version;
        Ok(match api {
            ApiKey::ApiVersions if version > NEWEST_GREETING => {
                answer::<ApiVersionsRequest>(&header, 0, &served(ErrorCode::UNSUPPORTED_VERSION))
            }
            ApiKey::ApiVersions => answer::<ApiVersionsRequest>(&header, version, &served(ErrorCode::NONE)),
            ApiKey::SaslHandshake => {
                let mechanisms = vec![self.mechanism.name().to_owned()];
                let is_offered = mechanisms.contains(&SaslHandshakeRequest::decode(body, version).unwrap().mechanism);
                let error_code = if is_offered { ErrorCode::NONE } else { ErrorCode::UNSUPPORTED_SASL_MECHANISM };
                let response = SaslHandshakeResponse { error_code, mechanisms, ..Default::default() };
                answer::<SaslHandshakeRequest>(&header, version, &response)
            }
            _ => {
                let next = self.authenticate(&SaslAuthenticateRequest::decode(body, version).unwrap().auth_bytes);
                let response = SaslAuthenticateResponse {
                    error_code: if next.is_some() { ErrorCode::NONE } else { ErrorCode::SASL_AUTHENTICATION_FAILED },
                    error_message: None,
                    auth_bytes: next.unwrap_or_default().into(),
                    session_lifetime_ms: self.lifetime_ms,
                    ..Default::default()
                };
                answer::<SaslAuthenticateRequest>(&header, version, &response)
            }
        })
    }
}

/// A session waits only for its transport, and this one never makes it.
fn at_once<T>(work: impl Future<Output = T>) -> T {
    match pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => panic!("the session waited for something other than its transport"),
    }
}

fn log_in(mut listener: Listener, mechanism: Mechanism, password: &str) -> Result<Option<Duration>, LoginFailure> {
    let mut session = Session::new("test".to_owned());
    at_once(session.greet(&mut listener, ApiVersionsRequest::VERSIONS)).unwrap();
    let login = Login { mechanism, user: "ann".to_owned(), password: password.to_owned() };
    at_once(session.log_in(&mut listener, &login, || 1)).map_err(|fault| match fault {
        Fault::Login { failure, .. } => failure,
        other => panic!("{other:?}"),
    })
}

#[test]
fn an_older_node_is_greeted_again_only_at_a_version_that_will_do() {
    let greet = |min| {
        let mut session = Session::new("test".to_owned());
        let greeted = at_once(session.greet(&mut Listener::with(SCRAM), Versions { min, max: NEWEST_GREETING + 1 }));
        greeted.map(|()| session.served().clone())
    };
    assert_eq!(greet(NEWEST_GREETING).unwrap(), served(ErrorCode::NONE));
    assert!(matches!(greet(NEWEST_GREETING + 1), Err(Fault::Greeting(ErrorCode::UNSUPPORTED_VERSION))));
}

#[test]
fn only_the_right_password_logs_in() {
    for mechanism in [Mechanism::Plain, SCRAM] {
        assert_eq!(log_in(Listener::with(mechanism), mechanism, "secret"), Ok(None));
        let refused = LoginFailure::Refused(ErrorCode::SASL_AUTHENTICATION_FAILED.into());
        assert_eq!(log_in(Listener::with(mechanism), mechanism, "guess"), Err(refused));
    }
}

#[test]
fn a_login_gives_the_lifetime_of_its_session() {
    for mechanism in [Mechanism::Plain, SCRAM] {
        let listener = Listener { lifetime_ms: 3000, ..Listener::with(mechanism) };
        assert_eq!(log_in(listener, mechanism, "secret"), Ok(Some(Duration::from_secs(3))));
    }
}

#[test]
fn another_mechanism_is_refused_with_those_on_offer() {
    let offered = vec!["PLAIN".to_owned()];
    let expected = LoginFailure::Mechanism { wanted: SCRAM, offered, code: ErrorCode::UNSUPPORTED_SASL_MECHANISM };
    assert_eq!(log_in(Listener::with(Mechanism::Plain), SCRAM, "secret"), Err(expected));
}

#[test]
fn a_node_that_does_not_know_the_password_is_not_trusted() {
    let impostor = Listener { is_impostor: true, ..Listener::with(SCRAM) };
    assert_eq!(log_in(impostor, SCRAM, "secret"), Err(LoginFailure::Distrusted(ScramError::WrongServer)));
}
