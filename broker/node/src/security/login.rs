//! The client's side of SASL, with which a node logs in to another.

use bytes::Bytes;
use kraftd_auth::scram::{self, Credential, ITERATIONS, Mechanism};
use kraftd_auth::{Jaas, plain};
use kraftd_config::{BrokerConfig, NodeConfig, broker as key};
use kraftd_protocol::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kraftd_wire::{ApiError, Instant, millis};

use crate::peer::{Connection, PeerError};
use crate::shared::{Fatal, Shared};

/// The first versions with tokens inside requests, and with a session's lifetime.
const SASL_VERSION: i16 = 1;

/// A node's user and password for one listener.
#[derive(PartialEq)]
pub(crate) struct Login {
    user: String,
    password: String,
    /// `None` for PLAIN.
    scram: Option<(Mechanism, Credential)>,
}

impl Login {
    /// For a listener with SASL. `None` unless it is the controllers' or the one between brokers.
    pub(super) fn new(config: &NodeConfig, settings: &BrokerConfig, listener: &str) -> Result<Option<Self>, Fatal> {
        let setting = if listener == config.controller_listener_name {
            key::SASL_MECHANISM_CONTROLLER_PROTOCOL
        } else if config.roles.is_broker() && listener == config.inter_broker_listener_name {
            key::SASL_MECHANISM_INTER_BROKER_PROTOCOL
        } else {
            return Ok(None);
        };
        let name = setting.name();
        let mechanism = settings.get(setting);
        let scram = Mechanism::from_name(&mechanism);
        if scram.is_none() && mechanism != plain::NAME {
            return Err(Fatal(format!("{name} is {mechanism}. Set it to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.")));
        }
        let entry = jaas(settings, listener, &mechanism)?;
        let lacking =
            || Fatal(format!("The sasl.jaas.config of {listener} needs the username and password of this node."));
        let (user, password) = entry.option("username").zip(entry.option("password")).ok_or_else(lacking)?;
        let scram = scram.map(|mechanism| {
            let salt = format!("{listener} {} {user}", config.node_id);
            let iterations = *ITERATIONS.start();
            let salted = mechanism.salt_password(password.as_bytes(), salt.as_bytes(), iterations);
            (mechanism, Credential::new(mechanism, &salted, salt.as_bytes(), iterations))
        });
        Ok(Some(Self { user: user.to_owned(), password: password.to_owned(), scram }))
    }

    /// What a server needs to accept this very login.
    pub(super) fn credential(&self, user: &str, mechanism: Mechanism) -> Option<Credential> {
        self.scram.clone().filter(|(own, _)| *own == mechanism && user == self.user).map(|(_, credential)| credential)
    }

    /// The user and the mechanism, unless that is PLAIN.
    pub(super) fn scram_user(&self) -> Option<(&str, Mechanism)> {
        self.scram.as_ref().map(|(mechanism, _)| (self.user.as_str(), *mechanism))
    }

    /// What `stored` would be with this login's password. It is slow.
    pub(super) fn salted_like(&self, mechanism: Mechanism, stored: &Credential) -> Credential {
        let salted = mechanism.salt_password(self.password.as_bytes(), &stored.salt, stored.iterations);
        Credential::new(mechanism, &salted, &stored.salt, stored.iterations)
    }

    /// Authenticates a new connection, and gives the time until which it may be used.
    pub(crate) async fn present(
        &self,
        shared: &Shared,
        connection: &mut Connection,
        deadline: Instant,
    ) -> Result<Instant, PeerError> {
        let mechanism = self.scram.as_ref().map(|(mechanism, _)| *mechanism);
        let handshake = SaslHandshakeRequest {
            mechanism: mechanism.map_or(plain::NAME, Mechanism::name).to_owned(),
            ..Default::default()
        };
        let agreed = connection.exchange(shared, &handshake, SASL_VERSION, deadline).await?.error_code;
        agreed.into_result().map_err(|code| PeerError::Login(code.to_string()))?;
        let distrusted = |error: scram::ScramError| PeerError::Login(error.to_string());
        let lifetime_ms = match mechanism {
            None => send(shared, connection, plain::message(&self.user, &self.password), deadline).await?.1,
            Some(mechanism) => {
                let (client, first) = scram::Client::begin(mechanism, &self.user, shared.entropy());
                let (challenge, _) = send(shared, connection, first, deadline).await?;
                let (expected, last) = client.prove(&challenge, self.password.as_bytes()).map_err(distrusted)?;
                let (proof, lifetime_ms) = send(shared, connection, last, deadline).await?;
                expected.check(&proof).map_err(distrusted)?;
                lifetime_ms
            }
        };
        Ok(if lifetime_ms > 0 { shared.after(millis(lifetime_ms / 10 * 8)) } else { Instant::NEVER })
    }
}

pub(super) fn jaas(settings: &BrokerConfig, listener: &str, mechanism: &str) -> Result<Jaas, Fatal> {
    let name = format!("listener.name.{listener}.{mechanism}.sasl.jaas.config").to_lowercase();
    let missing =
        || Fatal(format!("The listener {listener} uses {mechanism}, which needs {name}. kraftd reads no JAAS file."));
    let text = settings.for_mechanism(listener, mechanism, key::SASL_JAAS_CONFIG).ok_or_else(missing)?;
    text.parse().map_err(|error| Fatal(format!("{name} cannot be read: {error}")))
}

/// The server's token, and the session's lifetime in milliseconds.
async fn send(
    shared: &Shared,
    connection: &mut Connection,
    token: Vec<u8>,
    deadline: Instant,
) -> Result<(Bytes, i64), PeerError> {
    let request = SaslAuthenticateRequest { auth_bytes: token.into(), ..Default::default() };
    let response = connection.exchange(shared, &request, SASL_VERSION, deadline).await?;
    if response.error_code.is_error() {
        return Err(PeerError::Login(
            ApiError { code: response.error_code, message: response.error_message }.to_string(),
        ));
    }
    Ok((response.auth_bytes, response.session_lifetime_ms))
}
