//! The server's side of SASL: the handshake, the exchange, and re-authentication (KIP-43, KIP-152, KIP-368).

use std::sync::Arc;

use bytes::Bytes;
use kraftd_auth::bearer::{self, Presentation};
use kraftd_auth::scram::{self, Claim, Mechanism};
use kraftd_auth::{plain, token};
use kraftd_config::broker as key;
use kraftd_protocol::{
    ApiKey, Message, RequestHeader, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse, encode_response,
};
use kraftd_wire::{ErrorCode, Frame, Instant, millis};
use parking_lot::Mutex;

use super::client::{Client, Established, Principal, Session, Step};
use super::failures::FailedLogins;
use super::issuers::Issuers;
use super::proof::Proof;
use super::realm::{Realm, Realms};
use super::sessions::Sessions;
use super::tokens::TokenCredentials;
use crate::shared::{Fatal, Shared};

/// They concern the connection and not the cluster, so every listener has them.
pub(crate) const SASL_APIS: [ApiKey; 2] = [ApiKey::SaslHandshake, ApiKey::SaslAuthenticate];

/// All that a voter must be sent to get a leader. None of them reads the metadata.
const ELECTION_APIS: [ApiKey; 4] =
    [ApiKey::ApiVersions, ApiKey::Vote, ApiKey::BeginQuorumEpoch, ApiKey::EndQuorumEpoch];

/// Why a token was refused: for the log, and in fewer words for the client.
struct Refusal {
    cause: String,
    told: String,
}

/// What becomes of a frame, by how far its connection's login has come.
pub(crate) enum Admission {
    /// It is a request, to be handled in the name of this client.
    Request(Arc<Client>),
    /// It belongs to SASL, and this is its answer.
    Answer(Frame),
    /// The connection ends after this answer, for this reason.
    Refusal(Frame, String),
    /// The connection ends, for this reason.
    Close(String),
}

/// Logs clients in, and ends their sessions when what they logged in with is gone.
pub(crate) struct Authenticator {
    shared: Arc<Shared>,
    realms: Arc<Realms>,
    sessions: Sessions,
    failed_logins: FailedLogins,
    tokens: TokenCredentials,
    issuers: Issuers,
    reviewed: Mutex<Option<Review>>,
}

/// The last look at all sessions.
struct Review {
    realm: Arc<Realm>,
    /// When a token's expiry calls for another.
    good_until_ms: Option<i64>,
}

impl Authenticator {
    pub fn new(shared: &Arc<Shared>, realms: &Arc<Realms>) -> Result<Self, Fatal> {
        Ok(Self {
            shared: shared.clone(),
            realms: realms.clone(),
            sessions: Sessions::default(),
            failed_logins: FailedLogins::new(&shared.config),
            tokens: TokenCredentials::new(&shared.config),
            issuers: Issuers::new(shared)?,
            reviewed: Mutex::default(),
        })
    }

    /// Begins to fetch the keys for OAUTHBEARER.
    pub fn start(&self) {
        self.issuers.start();
    }

    /// Takes the next frame of `client`'s connection.
    pub async fn admit(&self, client: &Arc<Client>, frame: &Bytes) -> Admission {
        let is_sasl = is_one_of(&SASL_APIS, frame);
        if !client.needs_sasl && !is_sasl {
            return Admission::Request(client.clone());
        }
        if is_sasl || !client.is_authenticated() {
            Box::pin(self.look_for_key(client, frame)).await;
        }
        let admission = {
            let session = &mut *client.session.lock();
            let had_failed = session.has_failed();
            let mut exchange = Exchange {
                shared: &self.shared,
                realms: &self.realms,
                sessions: &self.sessions,
                tokens: &self.tokens,
                issuers: &self.issuers,
                client,
                session,
            };
            let admission = exchange.take(frame, is_sasl);
            if session.has_failed() && !had_failed {
                self.failed_logins.note(&client.listener);
            }
            if !matches!(session.step, Step::Failed) {
                return admission;
            }
            admission
        };
        // This slows the guessing of passwords, and a client that retries in a loop.
        let delay = millis(self.shared.config.settings.get(key::CONNECTION_FAILED_AUTHENTICATION_DELAY_MS));
        self.shared.sleep(delay).await;
        match admission {
            Admission::Answer(refusal) => Admission::Refusal(refusal, "its authentication has failed".to_owned()),
            closed => closed,
        }
    }

    /// If `frame` presents a JWT whose key is new, gives that key a moment to arrive.
    async fn look_for_key(&self, client: &Client, frame: &Bytes) {
        let message = match &*client.session.lock() {
            Session { step: Step::Bearer, bare_tokens: true, .. } => Some(frame.clone()),
            Session { step: Step::Bearer, .. } => token_in(frame),
            _ => None,
        };
        let presented = message.as_deref().and_then(Presentation::parse);
        if let Some((issuer, presented)) = self.issuers.of(&client.listener).zip(presented) {
            issuer.look_for_key(presented.token).await;
        }
    }

    /// Looks at every session, once for each change of the realm and each expiry of a token. It gives the next of those.
    pub fn end_void_sessions(&self) -> Instant {
        let realm = self.realms.current();
        let now = self.shared.now();
        let mut reviewed = self.reviewed.lock();
        reviewed.take_if(|it| !Arc::ptr_eq(&it.realm, &realm) || it.good_until_ms.is_some_and(|ms| ms <= now.unix_ms));
        let review = reviewed.get_or_insert_with(|| {
            for client in self.sessions.open() {
                if let Err(reason) = client.session.lock().review(&self.realms, &realm, now.unix_ms) {
                    client.expel(reason);
                }
            }
            self.tokens.forget_removed(&realm);
            Review { good_until_ms: realm.next_token_expiry_ms(now.unix_ms), realm }
        });
        review.good_until_ms.map_or(Instant::NEVER, |ms| now.instant + millis(ms - now.unix_ms))
    }

    /// How many logins have failed, by listener.
    pub fn failed_logins(&self) -> Vec<(String, u64)> {
        self.failed_logins.counts()
    }
}

fn token_in(request: &Bytes) -> Option<Bytes> {
    let (header, body) =
        RequestHeader::decode(request.clone()).ok().filter(|(it, _)| it.key == ApiKey::SaslAuthenticate)?;
    Some(SaslAuthenticateRequest::decode(body, header.version).ok()?.auth_bytes)
}

fn is_one_of(keys: &[ApiKey], frame: &[u8]) -> bool {
    keys.iter().any(|key| frame.starts_with(&key.code().to_be_bytes()))
}

struct Exchange<'a> {
    shared: &'a Shared,
    realms: &'a Realms,
    sessions: &'a Sessions,
    tokens: &'a TokenCredentials,
    issuers: &'a Issuers,
    client: &'a Arc<Client>,
    session: &'a mut Session,
}

impl Exchange<'_> {
    fn take(&mut self, frame: &Bytes, is_sasl: bool) -> Admission {
        let close = |reason: &str| Admission::Close(reason.to_owned());
        match (&self.session.step, &self.session.established) {
            (Step::Failed, _) => close("its authentication has failed"),
            (step, _) if self.session.bare_tokens && !matches!(step, Step::Idle) => match self.token(frame) {
                Ok(token) => Admission::Answer(token.into()),
                Err(refusal) => Admission::Close(refusal.told),
            },
            _ if is_sasl => match self.request(frame) {
                Ok(answer) => Admission::Answer(answer),
                Err(error) => Admission::Close(format!("its SASL request cannot be read: {error}")),
            },
            (Step::Idle, Some(it)) if it.proof.is_only_for_elections() && !is_one_of(&ELECTION_APIS, frame) => {
                close("its password is in this node's file but not in its metadata, so it counts only for elections")
            }
            (Step::Idle, Some(it)) if self.shared.now().instant < it.expires_at => {
                Admission::Request(it.client.clone())
            }
            (Step::Idle, Some(_)) => close("its SASL session has expired, and it did not authenticate again"),
            (Step::Idle, None) if frame.starts_with(&ApiKey::ApiVersions.code().to_be_bytes()) => {
                Admission::Request(self.client.clone())
            }
            _ => close(
                "it sent a request before it had authenticated. This listener needs a security.protocol with SASL",
            ),
        }
    }

    fn request(&mut self, frame: &Bytes) -> Result<Frame, kraftd_wire::DecodeError> {
        let (RequestHeader { key, version, correlation_id, .. }, body) = RequestHeader::decode(frame.clone())?;
        let frame = if key == ApiKey::SaslHandshake {
            let response = self.handshake(&SaslHandshakeRequest::decode(body, version)?.mechanism, version);
            encode_response::<SaslHandshakeRequest>(&response, version, correlation_id)
        } else {
            let response = self.authenticate(&SaslAuthenticateRequest::decode(body, version)?.auth_bytes);
            encode_response::<SaslAuthenticateRequest>(&response, version, correlation_id)
        };
        Ok(frame)
    }

    fn handshake(&mut self, mechanism: &str, version: i16) -> SaslHandshakeResponse {
        let renews_badly = self.session.is_established() && version == 0;
        let realm = self.realms.current();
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
            None if is_enabled && mechanism == bearer::NAME => Step::Bearer,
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
        let realm = self.realms.current();
        let listener = &self.client.listener;
        let answer = match std::mem::replace(&mut self.session.step, Step::Failed) {
            Step::ScramFirst(mechanism) => {
                let mut secret = None;
                let begun = scram::Server::begin(mechanism, token, self.shared.entropy(), |claim| match claim {
                    Claim::User(user) => {
                        secret = realm.secret(listener, user, mechanism);
                        secret.as_ref().map(|secret| secret.credential().clone())
                    }
                    Claim::Token(id) => self.tokens.find(&realm, id, mechanism),
                });
                begun.map_err(refused(mechanism)).map(|(server, challenge)| {
                    self.session.step = match secret {
                        Some(secret) => Step::ScramFinal(mechanism, Box::new((server, secret))),
                        None => Step::TokenFinal(mechanism, Box::new(server)),
                    };
                    challenge
                })
            }
            Step::TokenFinal(mechanism, server) => {
                let finished = server.finish(token).and_then(|(id, proof)| match realm.token(&id) {
                    Some(found) => Ok((token::split(&found.owner).1.to_owned(), id, proof)),
                    None => Err(scram::ScramError::UnknownToken(id)),
                });
                finished.map_err(refused(mechanism)).and_then(|(owner, id, proof)| {
                    self.establish(owner, Proof::Token { mechanism, id }).map(|()| proof)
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
            Step::Bearer => self.take_bearer(&realm, token),
            Step::BearerRefused => return Err(Refusal::telling(bearer::REFUSAL)),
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

    /// The standard has a token refused in two steps: a challenge, and a failure once the client has answered that.
    fn take_bearer(&mut self, realm: &Realm, message: &[u8]) -> Result<Vec<u8>, Refusal> {
        let Client { listener, address, .. } = &**self.client;
        let Some((issuer, presented)) = self.issuers.of(listener).zip(Presentation::parse(message)) else {
            return Err(Refusal::telling("Authentication failed: the first message of OAUTHBEARER is malformed"));
        };
        match issuer.check(presented.token, |user| realm.has_scram_user(user)) {
            Ok(bearer) if !["", &bearer.user].contains(&presented.identity) => {
                Err(Refusal::telling("Authentication failed: the client asks to act as another user than its token's"))
            }
            Ok(bearer) => self.establish(bearer.user, Proof::Bearer { until_ms: bearer.until_ms }).map(|()| Vec::new()),
            Err(cause) => {
                tracing::info!(listener, %address, cause = cause.to_string(), "Authentication failed");
                self.session.step = Step::BearerRefused;
                Ok(bearer::REFUSAL.into())
            }
        }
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
            None => self.sessions.add(self.client),
        }
        // Only now, so that any change is either seen here or finds this session in the list.
        let realm = self.realms.current();
        let Client { listener, address, .. } = &**self.client;
        if !proof.holds(&realm, listener, &principal.name) {
            return Err(Refusal::telling("Authentication failed: the user was changed during the login"));
        }
        let token_left_ms = proof.time_left_ms(&realm, self.shared.now().unix_ms);
        if token_left_ms.is_some_and(|left| left <= 0) {
            return Err(Refusal::telling("Authentication failed: the delegation token has expired"));
        }
        let limit_ms = realm.listener(listener).and_then(|it| it.lifetime_ms(proof.mechanism())).filter(|ms| *ms > 0);
        let bearer_left_ms = proof.bearer_left_ms(self.shared.now().unix_ms);
        let lifetime_ms = limit_ms.into_iter().chain(token_left_ms).chain(bearer_left_ms).min().unwrap_or(0);
        self.session.step = Step::Idle;
        self.session.established = Some(Established {
            client: Arc::new(Client::known(listener.clone(), *address, principal).by_token(token_left_ms.is_some())),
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
