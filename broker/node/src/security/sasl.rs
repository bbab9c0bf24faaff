//! The server's side of SASL: the handshake, the exchange, and re-authentication (KIP-43, KIP-152, KIP-368).

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use kraftd_auth::scram::{self, Credential, Mechanism};
use kraftd_auth::{Jaas, plain};
use kraftd_config::{NodeConfig, broker as key};
use kraftd_protocol::{
    ApiKey, Message, RequestHeader, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse, encode_response,
};
use kraftd_wire::{ErrorCode, Frame, Instant, millis};

use super::Login;
use crate::call::{Client, Principal, Reply};
use crate::shared::{Fatal, Shared};

/// They concern the connection and not the cluster, so every listener has them.
pub(crate) const SASL_APIS: [ApiKey; 2] = [ApiKey::SaslHandshake, ApiKey::SaslAuthenticate];

/// The SASL settings of a node's listeners, and its own logins at other nodes', by the listener's name.
pub(super) struct Listeners {
    servers: BTreeMap<String, Server>,
    pub logins: BTreeMap<String, Login>,
}

struct Server {
    mechanisms: Vec<String>,
    plain_users: Option<Jaas>,
    /// 0 for a session that never ends.
    lifetime_ms: i64,
}

impl Listeners {
    pub fn new(config: &NodeConfig) -> Result<Self, Fatal> {
        let (settings, mut servers) = (&config.settings, BTreeMap::new());
        for listener in
            config.broker_listeners.iter().chain(&config.controller_listeners).filter(|it| it.protocol.has_sasl())
        {
            let name = &listener.name;
            let mechanisms = settings.for_listener(name, key::SASL_ENABLED_MECHANISMS);
            let plain_users =
                mechanisms.iter().any(|it| it == plain::NAME).then(|| jaas(config, name, plain::NAME)).transpose()?;
            let lifetime_ms = settings.for_listener(name, key::CONNECTIONS_MAX_REAUTH_MS).max(0);
            servers.insert(name.clone(), Server { mechanisms, plain_users, lifetime_ms });
        }
        Ok(Self { servers, logins: Login::for_node(config)? })
    }
}

pub(super) fn jaas(config: &NodeConfig, listener: &str, mechanism: &str) -> Result<Jaas, Fatal> {
    let name = format!("listener.name.{listener}.{mechanism}.sasl.jaas.config").to_lowercase();
    let missing =
        || Fatal(format!("The listener {listener} uses {mechanism}, which needs {name}. kraftd reads no JAAS file."));
    let text = config.settings.for_mechanism(listener, mechanism, key::SASL_JAAS_CONFIG).ok_or_else(missing)?;
    text.parse().map_err(|error| Fatal(format!("{name} cannot be read: {error}")))
}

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
    ScramFinal(Mechanism, Box<scram::Server>),
    Failed,
}

struct Established {
    client: Arc<Client>,
    mechanism: &'static str,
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
}

/// Why a token was refused: for the log, and in fewer words for the client.
struct Refusal {
    cause: String,
    told: String,
}

/// Gives the client in whose name `frame` is handled, or else the reply, if it belongs to SASL or may not be sent.
pub(crate) async fn authenticate(shared: &Shared, client: &Arc<Client>, frame: &Bytes) -> Result<Arc<Client>, Reply> {
    let is_sasl = SASL_APIS.iter().any(|key| frame.starts_with(&key.code().to_be_bytes()));
    if !client.needs_sasl && !is_sasl {
        return Ok(client.clone());
    }
    let (outcome, failed) = {
        let session = &mut *client.session.lock();
        let outcome = Exchange { shared, client, session }.take(frame, is_sasl);
        (outcome, matches!(session.step, Step::Failed))
    };
    if failed {
        // This slows the guessing of passwords, and a client that retries in a loop.
        shared.sleep(millis(shared.config.settings.get(key::CONNECTION_FAILED_AUTHENTICATION_DELAY_MS))).await;
    }
    outcome
}

struct Exchange<'a> {
    shared: &'a Shared,
    client: &'a Arc<Client>,
    session: &'a mut Session,
}

impl<'a> Exchange<'a> {
    fn server(&self) -> Option<&'a Server> {
        self.shared.security.sasl.servers.get(&self.client.listener)
    }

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
        let Some(server) = self.server().filter(|_| matches!(self.session.step, Step::Idle) && !renews_badly) else {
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
            return refuse(ErrorCode::ILLEGAL_SASL_STATE, "No SASL handshake is under way.".to_owned());
        }
        match self.token(token) {
            Ok(auth_bytes) => {
                let server = self.server().filter(|_| matches!(self.session.step, Step::Idle));
                let session_lifetime_ms = server.map_or(0, |server| server.lifetime_ms);
                SaslAuthenticateResponse { auth_bytes, session_lifetime_ms, ..Default::default() }
            }
            Err(refusal) => refuse(ErrorCode::SASL_AUTHENTICATION_FAILED, refusal.told),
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
        let answer = match std::mem::replace(&mut self.session.step, Step::Failed) {
            Step::ScramFirst(mechanism) => {
                let begun = scram::Server::begin(mechanism, token, self.shared.entropy(), |user| {
                    self.credential(user, mechanism)
                });
                begun.map_err(refused(mechanism)).map(|(server, challenge)| {
                    self.session.step = Step::ScramFinal(mechanism, Box::new(server));
                    challenge
                })
            }
            Step::ScramFinal(mechanism, server) => (server.finish(token).map_err(refused(mechanism)))
                .and_then(|(user, proof)| self.establish(user, mechanism.name()).map(|()| proof)),
            _ => match self.server().and_then(|server| plain::check(token, server.plain_users.as_ref()?)) {
                Some(user) => self.establish(user, plain::NAME).map(|()| Vec::new()),
                None => Err(Refusal::telling("Authentication failed: Invalid username or password")),
            },
        };
        let Client { listener, address, .. } = &**self.client;
        answer
            .map(Bytes::from)
            .inspect_err(|it| tracing::info!(listener, %address, cause = it.cause, "Authentication failed"))
    }

    /// Credentials live in the metadata log, which the quorum cannot read before its members have let each other in.
    /// So a controller listener also accepts the login that this node presents to the others.
    fn credential(&self, user: &str, mechanism: Mechanism) -> Option<Credential> {
        let Shared { config, security, metadata, .. } = self.shared;
        let own = security
            .sasl
            .logins
            .get(&self.client.listener)
            .filter(|_| self.client.listener == config.controller_listener_name);
        own.and_then(|login| login.credential(user, mechanism)).or_else(|| {
            metadata.peek().image.scram_credential(user, mechanism as i8).map(|stored| Credential {
                salt: stored.salt.to_vec(),
                stored_key: stored.stored_key.to_vec(),
                server_key: stored.server_key.to_vec(),
                iterations: stored.iterations,
            })
        })
    }

    fn establish(&mut self, user: String, mechanism: &'static str) -> Result<(), Refusal> {
        let principal = Principal::user(user);
        if self
            .session
            .established
            .as_ref()
            .is_some_and(|it| it.client.principal != principal || it.mechanism != mechanism)
        {
            return Err(Refusal::telling(
                "A connection cannot change its user or its mechanism when it authenticates again",
            ));
        }
        let lifetime_ms = self.server().map(|server| server.lifetime_ms).filter(|&ms| ms > 0);
        let expires_at = lifetime_ms.map_or(Instant::NEVER, |ms| self.shared.after(millis(ms)));
        let client = Arc::new(Client::known(self.client.listener.clone(), self.client.address, principal));
        (self.session.step, self.session.established) =
            (Step::Idle, Some(Established { client, mechanism, expires_at }));
        Ok(())
    }
}

impl Refusal {
    fn telling(cause: &str) -> Self {
        Self { cause: cause.to_owned(), told: cause.to_owned() }
    }
}
