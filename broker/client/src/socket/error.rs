//! Why a call failed, and at which node.

use std::fmt;
use std::io;
use std::time::Duration;

use kraftd_protocol::ApiKey;
use kraftd_wire::{ApiError, ErrorCode};

use crate::session::{Fault, LoginFailure};

/// A failed connection or call.
#[derive(Debug, thiserror::Error)]
#[error("{peer}: {cause}")]
pub struct Error {
    /// The address that was asked.
    pub peer: String,
    pub cause: Cause,
}

impl Error {
    pub(crate) fn new(peer: impl fmt::Display, cause: Cause) -> Self {
        Self { peer: peer.to_string(), cause }
    }

    /// The code that the node answered with, if it did answer.
    pub fn code(&self) -> Option<ErrorCode> {
        match &self.cause {
            Cause::Refused { error, .. } => Some(error.code),
            _ => None,
        }
    }
}

/// Why each of several addresses failed, in the order in which they did. It shows the last.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.last().map_or("no address was given".to_owned(), Error::to_string))]
pub struct NoneAnswers(pub Vec<Error>);

/// What went wrong. The connection stays usable only after `Unsupported`, `Outdated`, `Incomplete` and `Refused`.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    /// The request may have taken effect.
    #[error("{api} failed: {source}")]
    Io { api: ApiKey, source: io::Error },
    /// The request may have taken effect.
    #[error("the node closed the connection without answering {api}")]
    Closed { api: ApiKey },
    /// The request may still take effect.
    #[error("{api} got no answer within {after:?}")]
    TimedOut { api: ApiKey, after: Duration },
    /// Nothing was sent.
    #[error("an earlier call on this connection did not finish; open a new one")]
    Broken,
    /// Nothing was sent.
    #[error("this listener serves no version of {api} that this client speaks")]
    Unsupported { api: ApiKey },
    /// Nothing was sent.
    #[error("this needs Kafka 3.0 or later")]
    Outdated,
    #[error("the node's answer leaves out what was asked for")]
    Incomplete,
    #[error("the answer to {api} claims {bytes} bytes, over the limit of {limit}; is this a plaintext Kafka listener?")]
    TooLarge { api: ApiKey, bytes: usize, limit: usize },
    #[error("the answer to {api} is malformed: {reason}")]
    Malformed { api: ApiKey, reason: String },
    #[error("cannot log in as {user:?}: {reason}")]
    Login { user: String, reason: String },
    #[error("{api} was refused: {error}")]
    Refused { api: ApiKey, error: ApiError },
}

impl From<Fault> for Cause {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unsupported(api) => Self::Unsupported { api },
            Fault::Greeting(code) => Self::Refused { api: ApiKey::ApiVersions, error: code.into() },
            Fault::Login { user, failure } => Self::Login { user, reason: explain(failure) },
            Fault::Undecodable { api, error } => Self::Malformed { api, reason: error.to_string() },
            Fault::WrongAnswer { api, found, expected } => {
                Self::Malformed { api, reason: format!("its correlation id is {found}, not {expected}") }
            }
        }
    }
}

/// In the words of a client's settings.
fn explain(failure: LoginFailure) -> String {
    match failure {
        LoginFailure::Mechanism { offered, .. } if offered.is_empty() => {
            "the listener has no SASL; check security.protocol".to_owned()
        }
        LoginFailure::Mechanism { wanted, offered, .. } => {
            format!("sasl.mechanism is {}, but the listener offers {}", wanted.name(), offered.join(", "))
        }
        LoginFailure::Refused(error) => error.to_string(),
        LoginFailure::Distrusted(error) => error.to_string(),
    }
}
