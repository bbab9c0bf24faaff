//! The client's side of SASL: PLAIN and SCRAM.

use std::fmt;

use bytes::Bytes;
use kraftd_auth::{plain, scram};
use kraftd_protocol::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kraftd_wire::ApiError;
use ring::rand::SystemRandom;

use crate::{Cause, Connection, Error};

/// A user and a password.
#[derive(Clone)]
pub struct Login {
    /// `None` for PLAIN.
    pub scram: Option<scram::Mechanism>,
    pub user: String,
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("scram", &self.scram).field("user", &self.user).finish_non_exhaustive()
    }
}

impl Connection {
    pub(crate) async fn log_in(&mut self, login: &Login) -> Result<(), Error> {
        let name = login.scram.map_or(plain::NAME, scram::Mechanism::name);
        let agreed = self.call(&SaslHandshakeRequest { mechanism: name.to_owned(), ..Default::default() }).await?;
        if agreed.error_code.is_error() {
            let reason = match agreed.mechanisms.as_slice() {
                [] => "the listener has no SASL; check security.protocol".to_owned(),
                offered => format!("sasl.mechanism is {name}, but the listener offers {}", offered.join(", ")),
            };
            return Err(self.denied(login, reason));
        }
        let Some(mechanism) = login.scram else {
            return self.send_token(login, plain::message(&login.user, &login.password)).await.map(drop);
        };
        let entropy = ring::rand::generate(&SystemRandom::new()).map_err(|_| self.denied(login, "no random source"))?;
        let (client, first) = scram::Client::begin(mechanism, &login.user, u128::from_be_bytes(entropy.expose()));
        let challenge = self.send_token(login, first).await?;
        let proven = client.prove(&challenge, login.password.as_bytes());
        let (expected, last) = proven.map_err(|error| self.denied(login, error))?;
        let proof = self.send_token(login, last).await?;
        expected.check(&proof).map_err(|error| self.denied(login, error))
    }

    async fn send_token(&mut self, login: &Login, token: Vec<u8>) -> Result<Bytes, Error> {
        let answer = self.call(&SaslAuthenticateRequest { auth_bytes: token.into(), ..Default::default() }).await?;
        if answer.error_code.is_error() {
            return Err(self.denied(login, ApiError { code: answer.error_code, message: answer.error_message }));
        }
        Ok(answer.auth_bytes)
    }

    fn denied(&self, login: &Login, reason: impl ToString) -> Error {
        self.error(Cause::Login { user: login.user.clone(), reason: reason.to_string() })
    }
}
