//! The server's side of SASL: the handshake, the exchange, and re-authentication (KIP-43, KIP-152, KIP-368).

use std::sync::Arc;

use bytes::Bytes;
use kraftd_auth::plain;
use kraftd_auth::scram::{self, Mechanism};
use kraftd_config::broker as key;
use kraftd_protocol::{
    ApiKey, Message, RequestHeader, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse, encode_response,
};
use kraftd_wire::{ErrorCode, Frame, Instant, millis};

use super::realm::{Realm, Secret};
use super::sessions::Proof;
use crate::call::{Client, Principal, Reply};
use crate::shared::Shared;

/// They concern the connection and not the cluster, so every listener has them.
pub(crate) const SASL_APIS: [ApiKey; 2] = [ApiKey::SaslHandshake, ApiKey::SaslAuthenticate];

/// All that a voter must be sent to get a leader. None of them reads the metadata.
const ELECTION_APIS: [ApiKey; 4] =
    [ApiKey::ApiVersions, ApiKey::Vote, ApiKey::BeginQuorumEpoch, ApiKey::EndQuorumEpoch];

/// How far one connection's authentication has come.
#[derive(Default)]
pub(crate) struct Session {
    step: Step,
    /// After the oldest handshake, tokens come without a request around them.
    bare_tokens: bool,
    established: Option<Established>,
}

#[derive(Default)]
enum Step {
    #[default]
    Idle,
    Plain,
    ScramFirst(Mechanism),
    ScramFinal(Mechanism, Box<(scram::Server, Secret)>),
    Failed,
}

struct Established {
    client: Arc<Client>,
    proof: Proof,
    /// It was checked against what the node knew before its restart, which may have been out of date.
    is_provisional: bool,
    lifetime_ms: i64,
    expires_at: Instant,
}

impl Session {
    pub fn is_established(&self) -> bool {
        self.established.is_some()
    }

    /// The client under the name with which it has logged in.
    pub fn client(&self) -> Option<Arc<Client>> {
        self.established.as_ref().map(|it| it.client.clone())
    }

    /// Ends the session, and says why, if its user is gone or should never have been let in.
    pub(super) fn review(&mut self, shared: &Shared, realm: &Realm) -> Result<(), String> {
        let Some(established) = &mut self.established else { return Ok(()) };
        // The client may have logged in to a newer realm than the one that the caller has.
        let verdict = established.review(realm).or_else(|_| established.review(&Realm::current(shared)));
        verdict.inspect_err(|_| self.step = Step::Failed)
    }
}

impl Established {
    fn review(&mut self, realm: &Realm) -> Result<(), String> {
        let Client { listener, principal: Principal { name: user, .. }, .. } = &*self.client;
        if !self.proof.has_user(realm, listener, user) {
            return Err(format!("the user {user:?} can no longer log in by {}", self.proof.mechanism()));
        }
        if self.proof.is_only_for_elections() && realm.is_informed {
            return Err(format!("this node has caught up, so {user:?} must log in again with the metadata's password"));
        }
        if self.is_provisional && !self.proof.holds(realm, listener, user) {
            return Err(format!("the password of {user:?} is not the one that this node knew at its start"));
        }
        self.is_provisional &= !realm.is_informed;
        Ok(())
    }
}

/// Why a token was refused: for the log, and in fewer words for the client.
struct Refusal {
    cause: String,
    told: String,
}

/// Gives the client in whose name `frame` is handled, or else the reply, if it belongs to SASL or may not be sent.
pub(crate) async fn authenticate(shared: &Shared, client: &Arc<Client>, frame: &Bytes) -> Result<Arc<Client>, Reply> {
    let is_sasl = is_one_of(&SASL_APIS, frame);
    if !client.needs_sasl && !is_sasl {
        return Ok(client.clone());
    }
    let (outcome, failed) = {
        let session = &mut *client.session.lock();
        let had_failed = matches!(session.step, Step::Failed);
        let outcome = Exchange { shared, client, session }.take(frame, is_sasl);
        let failed = matches!(session.step, Step::Failed);
        if failed && !had_failed {
            shared.security.failed_logins.note(&client.listener);
        }
        (outcome, failed)
    };
    if !failed {
        return outcome;
    }
    // This slows the guessing of passwords, and a client that retries in a loop.
    shared.sleep(millis(shared.config.settings.get(key::CONNECTION_FAILED_AUTHENTICATION_DELAY_MS))).await;
    match outcome {
        Err(Reply::Now(refusal)) => Err(Reply::Last(refusal, "its authentication has failed".to_owned())),
        closed => closed,
    }
}

fn is_one_of(keys: &[ApiKey], frame: &[u8]) -> bool {
    keys.iter().any(|key| frame.starts_with(&key.code().to_be_bytes()))
}

struct Exchange<'a> {
    shared: &'a Shared,
    client: &'a Arc<Client>,
    session: &'a mut Session,
}

impl Exchange<'_> {
    fn take(&mut self, frame: &Bytes, is_sasl: bool) -> Result<Arc<Client>, Reply> {
        let close = |reason: &str| Err(Reply::Close(reason.to_owned()));
        match (&self.session.step, &self.session.established) {
            (Step::Failed, _) => close("its authentication has failed"),
            (Step::Plain | Step::ScramFirst(_) | Step::ScramFinal(..), _) if self.session.bare_tokens => {
                let answer = self.token(frame).map(|token| Reply::Now(Frame::from(token).into()));
                Err(answer.unwrap_or_else(|refusal| Reply::Close(refusal.told)))
            }
            _ if is_sasl => Err(self
                .request(frame)
                .unwrap_or_else(|error| Reply::Close(format!("its SASL request cannot be read: {error}")))),
            (Step::Idle, Some(it)) if it.proof.is_only_for_elections() && !is_one_of(&ELECTION_APIS, frame) => {
                close("its password is in this node's file but not in its metadata, so it counts only for elections")
            }
            (Step::Idle, Some(it)) if self.shared.now().instant < it.expires_at => Ok(it.client.clone()),
            (Step::Idle, Some(_)) => close("its SASL session has expired, and it did not authenticate again"),
            (Step::Idle, None) if frame.starts_with(&ApiKey::ApiVersions.code().to_be_bytes()) => {
                Ok(self.client.clone())
            }
            _ => close(
                "it sent a request before it had authenticated. This listener needs a security.protocol with SASL",
            ),
        }
    }

    fn request(&mut self, frame: &Bytes) -> Result<Reply, kraftd_wire::DecodeError> {
        let (RequestHeader { key, version, correlation_id, .. }, body) = RequestHeader::decode(frame.clone())?;
        let frame = if key == ApiKey::SaslHandshake {
            let response = self.handshake(&SaslHandshakeRequest::decode(body, version)?.mechanism, version);
            encode_response::<SaslHandshakeRequest>(&response, version, correlation_id)
        } else {
            let response = self.authenticate(&SaslAuthenticateRequest::decode(body, version)?.auth_bytes);
            encode_response::<SaslAuthenticateRequest>(&response, version, correlation_id)
        };
        Ok(Reply::Now(frame.into()))
    }

    fn handshake(&mut self, mechanism: &str, version: i16) -> SaslHandshakeResponse {
        let renews_badly = self.session.is_established() && version == 0;
        let realm = Realm::current(self.shared);
        let server = realm.listener(&self.client.listener);
        let Some(server) = server.filter(|_| matches!(self.session.step, Step::Idle) && !renews_badly) else {
            self.abandon_login();
            return SaslHandshakeResponse { error_code: ErrorCode::ILLEGAL_SASL_STATE, ..Default::default() };
        };
        let is_enabled = server.mechanisms.iter().any(|enabled| enabled == mechanism);
        self.session.bare_tokens = version == 0;
        self.session.step = match Mechanism::from_name(mechanism) {
            Some(scram) if is_enabled => Step::ScramFirst(scram),
            None if is_enabled && mechanism == plain::NAME => Step::Plain,
            _ => Step::Failed,
        };
        let failed = matches!(self.session.step, Step::Failed);
        let error_code = if failed { ErrorCode::UNSUPPORTED_SASL_MECHANISM } else { ErrorCode::NONE };
        SaslHandshakeResponse { error_code, mechanisms: server.mechanisms.clone(), ..Default::default() }
    }

    fn authenticate(&mut self, token: &[u8]) -> SaslAuthenticateResponse {
        let refuse = |error_code, message| SaslAuthenticateResponse {
            error_code,
            error_message: Some(message),
            ..Default::default()
        };
        if matches!(self.session.step, Step::Idle) {
            self.abandon_login();
            return refuse(ErrorCode::ILLEGAL_SASL_STATE, "No SASL handshake is under way.".to_owned());
        }
        match self.token(token) {
            Ok(auth_bytes) => {
                let established = self.session.established.as_ref().filter(|_| matches!(self.session.step, Step::Idle));
                let session_lifetime_ms = established.map_or(0, |it| it.lifetime_ms);
                SaslAuthenticateResponse { auth_bytes, session_lifetime_ms, ..Default::default() }
            }
            Err(refusal) => refuse(ErrorCode::SASL_AUTHENTICATION_FAILED, refusal.told),
        }
    }

    /// A step out of turn fails a login. As in Kafka, it does no harm to a client that is in and has begun no other.
    fn abandon_login(&mut self) {
        let is_in = self.session.is_established() && matches!(self.session.step, Step::Idle);
        if self.client.needs_sasl && !is_in {
            self.session.step = Step::Failed;
        }
    }

    /// Takes the client's next token, and gives the server's.
    fn token(&mut self, token: &[u8]) -> Result<Bytes, Refusal> {
        let refused = |mechanism: Mechanism| {
            move |error: scram::ScramError| Refusal {
                cause: error.to_string(),
                told: format!("Authentication failed: invalid credentials for the SASL mechanism {}", mechanism.name()),
            }
        };
        let realm = Realm::current(self.shared);
        let listener = &self.client.listener;
        let answer = match std::mem::replace(&mut self.session.step, Step::Failed) {
            Step::ScramFirst(mechanism) => {
                let mut secret = None;
                let begun = scram::Server::begin(mechanism, token, self.shared.entropy(), |user| {
                    secret = realm.secret(listener, user, mechanism);
                    secret.as_ref().map(|secret| secret.credential().clone())
                });
                begun.map_err(refused(mechanism)).map(|(server, challenge)| {
                    self.session.step =
                        secret.map_or(Step::Failed, |it| Step::ScramFinal(mechanism, Box::new((server, it))));
                    challenge
                })
            }
            Step::ScramFinal(mechanism, begun) => {
                let (server, secret) = *begun;
                let finished = match server.clone().finish(token) {
                    Err(scram::ScramError::WrongPassword(user)) => match realm.presumed(listener, &user, mechanism) {
                        Some(presumed) => {
                            server.against(presumed.credential().clone()).finish(token).map(|it| (it, presumed))
                        }
                        None => Err(scram::ScramError::WrongPassword(user)),
                    },
                    finished => finished.map(|it| (it, secret)),
                };
                finished.map_err(refused(mechanism)).and_then(|((user, proof), secret)| {
                    self.establish(user, Proof::Scram { mechanism, secret }).map(|()| proof)
                })
            }
            _ => match realm.listener(listener).and_then(|it| plain::check(token, it.plain_users.as_ref()?)) {
                Some(user) => self.establish(user, Proof::Plain { message: token.to_vec() }).map(|()| Vec::new()),
                None => Err(Refusal::telling("Authentication failed: Invalid username or password")),
            },
        };
        let Client { listener, address, .. } = &**self.client;
        answer
            .map(Bytes::from)
            .inspect_err(|it| tracing::info!(listener, %address, cause = it.cause, "Authentication failed"))
    }

    fn establish(&mut self, user: String, proof: Proof) -> Result<(), Refusal> {
        let principal = Principal::user(user);
        match &self.session.established {
            Some(it) if it.client.principal != principal || it.proof.mechanism() != proof.mechanism() => {
                return Err(Refusal::telling(
                    "A connection cannot change its user or its mechanism when it authenticates again",
                ));
            }
            Some(_) => {}
            None => self.shared.security.sessions.add(self.client),
        }
        // Only now, so that any change is either seen here or finds this session in the list.
        let realm = Realm::current(self.shared);
        let Client { listener, address, .. } = &**self.client;
        if !proof.holds(&realm, listener, &principal.name) {
            return Err(Refusal::telling("Authentication failed: the user was changed during the login"));
        }
        let lifetime_ms = realm.listener(listener).and_then(|it| it.lifetime_ms(proof.mechanism())).unwrap_or(0);
        self.session.step = Step::Idle;
        self.session.established = Some(Established {
            client: Arc::new(Client::known(listener.clone(), *address, principal)),
            proof,
            is_provisional: !realm.is_informed,
            lifetime_ms,
            expires_at: if lifetime_ms > 0 { self.shared.after(millis(lifetime_ms)) } else { Instant::NEVER },
        });
        Ok(())
    }
}

impl Refusal {
    fn telling(cause: &str) -> Self {
        Self { cause: cause.to_owned(), told: cause.to_owned() }
    }
}
