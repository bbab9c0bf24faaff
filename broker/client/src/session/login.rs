//! The client's side of SASL: PLAIN, SCRAM and OAUTHBEARER.

use std::fmt;
use std::time::Duration;

use kraftd_auth::scram::{self, Claim, ScramError};
use kraftd_auth::{bearer, plain};
use kraftd_protocol::{SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest};
use kraftd_wire::{ApiError, ErrorCode, millis};

use super::{Fault, Session, Transport};

/// How a password is presented.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(scram::Mechanism),
    /// SCRAM with a delegation token: the user is its id, and the password is its HMAC in base64.
    Token(scram::Mechanism),
    /// The password is a JWT, and the user only names it in messages.
    Bearer,
}

/// A setting names a mechanism that this client lacks.
#[derive(Debug, thiserror::Error)]
#[error("{setting} is {value}. Set it to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512. A client can also use OAUTHBEARER.")]
pub struct UnknownMechanism {
    setting: String,
    value: String,
}

impl Mechanism {
    /// The mechanism that `value` names. `setting` is where it is from.
    pub fn from_setting(setting: &str, value: &str) -> Result<Self, UnknownMechanism> {
        match scram::Mechanism::from_name(value) {
            Some(scram) => Ok(Self::Scram(scram)),
            None if value == plain::NAME => Ok(Self::Plain),
            None => Err(UnknownMechanism { setting: setting.to_owned(), value: value.to_owned() }),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => plain::NAME,
            Self::Bearer => bearer::NAME,
            Self::Scram(scram) | Self::Token(scram) => scram.name(),
        }
    }
}

/// A user and a password.
#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub mechanism: Mechanism,
    pub user: String,
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("mechanism", &self.mechanism).field("user", &self.user).finish_non_exhaustive()
    }
}

impl Login {
    pub fn bearing(token: String) -> Self {
        Self {
            mechanism: Mechanism::Bearer,
            user: bearer::unverified_subject(&token).unwrap_or_default(),
            password: token,
        }
    }

    fn fault(&self, failure: LoginFailure) -> Fault {
        Fault::Login { user: self.user.clone(), failure }
    }
}

/// Why a login failed. Trying it again does not help.
#[derive(Debug, PartialEq, Eq)]
pub enum LoginFailure {
    /// The listener does not take this mechanism. One without SASL offers none.
    Mechanism { wanted: Mechanism, offered: Vec<String>, code: ErrorCode },
    /// The node does not take this user and password.
    Refused(ApiError),
    /// The node did not prove that it knows the password.
    Distrusted(ScramError),
}

impl Session {
    /// Logs in, after the greeting. It gives the time for which the node will serve this session, if that is limited.
    ///
    /// SCRAM calls `entropy` for its nonce, which must be unpredictable.
    pub async fn log_in<T: Transport>(
        &mut self,
        transport: &mut T,
        login: &Login,
        entropy: impl FnOnce() -> u128,
    ) -> Result<Option<Duration>, T::Error> {
        self.agree_on_mechanism(transport, login).await?;
        let last = match login.mechanism {
            Mechanism::Plain => self.send_token(transport, login, plain::message(&login.user, &login.password)).await?,
            Mechanism::Scram(mechanism) | Mechanism::Token(mechanism) => {
                self.prove_password(transport, login, mechanism, entropy()).await?
            }
            Mechanism::Bearer => self.present_token(transport, login).await?,
        };
        Ok((last.session_lifetime_ms > 0).then(|| millis(last.session_lifetime_ms)))
    }

    async fn agree_on_mechanism<T: Transport>(&mut self, transport: &mut T, login: &Login) -> Result<(), T::Error> {
        let wanted = login.mechanism;
        let request = SaslHandshakeRequest { mechanism: wanted.name().to_owned(), ..Default::default() };
        let answer = self.call(transport, &request).await?;
        let refused = |code| login.fault(LoginFailure::Mechanism { wanted, offered: answer.mechanisms, code });
        Ok(answer.error_code.into_result().map_err(refused)?)
    }

    /// Gives the node's last answer, once that has proved that the node knows the password too.
    async fn prove_password<T: Transport>(
        &mut self,
        transport: &mut T,
        login: &Login,
        mechanism: scram::Mechanism,
        entropy: u128,
    ) -> Result<SaslAuthenticateResponse, T::Error> {
        let distrusted = |error| login.fault(LoginFailure::Distrusted(error));
        let is_token = matches!(login.mechanism, Mechanism::Token(_));
        let claim = if is_token { Claim::Token(&login.user) } else { Claim::User(&login.user) };
        let (client, first) = scram::Client::begin(mechanism, claim, entropy);
        let challenge = self.send_token(transport, login, first).await?.auth_bytes;
        let (expected, proof) = client.prove(&challenge, login.password.as_bytes()).map_err(distrusted)?;
        let last = self.send_token(transport, login, proof).await?;
        expected.check(&last.auth_bytes).map_err(distrusted)?;
        Ok(last)
    }

    /// A node that refuses the token answers with a challenge, and fails the login at the next step.
    async fn present_token<T: Transport>(
        &mut self,
        transport: &mut T,
        login: &Login,
    ) -> Result<SaslAuthenticateResponse, T::Error> {
        let answer = self.send_token(transport, login, bearer::message(&login.password)).await?;
        if answer.auth_bytes.is_empty() {
            return Ok(answer);
        }
        _ = self.send_token(transport, login, bearer::SEPARATOR.into()).await;
        let refusal = ErrorCode::SASL_AUTHENTICATION_FAILED.with("The token was refused. The node's log says why.");
        Err(login.fault(LoginFailure::Refused(refusal)).into())
    }

    async fn send_token<T: Transport>(
        &mut self,
        transport: &mut T,
        login: &Login,
        token: Vec<u8>,
    ) -> Result<SaslAuthenticateResponse, T::Error> {
        let request = SaslAuthenticateRequest { auth_bytes: token.into(), ..Default::default() };
        let answer = self.call(transport, &request).await?;
        if answer.error_code.is_error() {
            let refusal = ApiError { code: answer.error_code, message: answer.error_message };
            return Err(login.fault(LoginFailure::Refused(refusal)).into());
        }
        Ok(answer)
    }
}
