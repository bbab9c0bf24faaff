//! The other end of a connection, and how far its login has come.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use kraftd_auth::scram::{self, Mechanism};
use kraftd_config::SecurityProtocol;
use kraftd_wire::Instant;
use parking_lot::Mutex;

use super::proof::Proof;
use super::realm::{Realm, Realms, Secret};
use crate::signal::Signal;

/// Who a client is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Principal {
    pub kind: String,
    pub name: String,
}

impl Principal {
    /// Whoever connects to a listener without authentication.
    pub fn anonymous() -> Self {
        Self::user("ANONYMOUS")
    }

    pub fn user(name: impl Into<String>) -> Self {
        Self { kind: "User".to_owned(), name: name.into() }
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.name)
    }
}

/// The other end of a connection.
pub struct Client {
    /// The name of the listener that accepted it, in capitals.
    pub listener: String,
    pub address: SocketAddr,
    pub principal: Principal,
    /// Whether it has logged in with a delegation token of that principal's.
    pub used_token: bool,
    pub(super) needs_sasl: bool,
    pub(super) session: Mutex<Session>,
    /// Why the node has ended the connection.
    expulsion: Signal<Option<String>>,
    /// Is dropped when the connection has ended.
    pub(crate) keepsake: OnceLock<Box<dyn Send + Sync>>,
}

impl Client {
    /// A new connection. `principal` is what its transport shows, and counts unless `protocol` has SASL.
    pub fn new(listener: String, address: SocketAddr, protocol: SecurityProtocol, principal: Principal) -> Self {
        Self { needs_sasl: protocol.has_sasl(), ..Self::known(listener, address, principal) }
    }

    /// A client that has nothing left to prove.
    pub fn known(listener: String, address: SocketAddr, principal: Principal) -> Self {
        Self {
            listener,
            address,
            principal,
            used_token: false,
            needs_sasl: false,
            session: Mutex::default(),
            expulsion: Signal::default(),
            keepsake: OnceLock::new(),
        }
    }

    pub(crate) fn by_token(self, used_token: bool) -> Self {
        Self { used_token, ..self }
    }

    pub fn is_authenticated(&self) -> bool {
        !self.needs_sasl || self.session.lock().is_established()
    }

    pub(super) fn expel(&self, reason: String) {
        self.expulsion.set(Some(reason));
    }

    /// Ends, with the reason, when the connection must close at once. Answers that it is owed are not sent.
    pub async fn expelled(&self) -> String {
        if !self.needs_sasl {
            return std::future::pending().await;
        }
        Option::clone(&*self.expulsion.wait_until(|reason| reason.is_some()).await).unwrap_or_default()
    }
}

/// How far one connection's authentication has come.
#[derive(Default)]
pub(super) struct Session {
    pub step: Step,
    /// After the oldest handshake, tokens come without a request around them.
    pub bare_tokens: bool,
    pub established: Option<Established>,
}

#[derive(Default)]
pub(super) enum Step {
    #[default]
    Idle,
    Plain,
    ScramFirst(Mechanism),
    ScramFinal(Mechanism, Box<(scram::Server, Secret)>),
    TokenFinal(Mechanism, Box<scram::Server>),
    Bearer,
    /// The client has been told that its token is refused, and has yet to answer that.
    BearerRefused,
    Failed,
}

pub(super) struct Established {
    pub client: Arc<Client>,
    pub proof: Proof,
    /// It was checked against what the node knew before its restart, which may have been out of date.
    pub is_provisional: bool,
    pub lifetime_ms: i64,
    pub expires_at: Instant,
}

impl Session {
    pub fn is_established(&self) -> bool {
        self.established.is_some()
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.step, Step::BearerRefused | Step::Failed)
    }

    /// The client under the name with which it has logged in.
    pub fn client(&self) -> Option<Arc<Client>> {
        self.established.as_ref().map(|it| it.client.clone())
    }

    /// Ends the session, and says why, if its user is gone or should never have been let in.
    pub fn review(&mut self, realms: &Realms, realm: &Realm, unix_ms: i64) -> Result<(), String> {
        let Some(established) = &mut self.established else { return Ok(()) };
        // The client may have logged in to a newer realm than the one that the caller has.
        let verdict = established.review(realm, unix_ms).or_else(|_| established.review(&realms.current(), unix_ms));
        verdict.inspect_err(|_| self.step = Step::Failed)
    }
}

impl Established {
    fn review(&mut self, realm: &Realm, unix_ms: i64) -> Result<(), String> {
        let Client { listener, principal: Principal { name: user, .. }, .. } = &*self.client;
        if self.proof.time_left_ms(realm, unix_ms).is_some_and(|left| left <= 0) {
            return Err(format!("the delegation token of {user:?} has expired"));
        }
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
