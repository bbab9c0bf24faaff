//! Why a call failed, and at which node.

use std::fmt;
use std::io;
use std::time::Duration;

use kraftd_protocol::ApiKey;
use kraftd_wire::{ApiError, ErrorCode};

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

/// What went wrong. The connection stays usable only after `Unsupported` and `Refused`.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("no address was given")]
    NoEndpoints,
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
    #[error("the answer to {api} claims {bytes} bytes, over the limit of {limit}; is this a plaintext Kafka listener?")]
    TooLarge { api: ApiKey, bytes: usize, limit: usize },
    #[error("the answer to {api} is malformed: {reason}")]
    Malformed { api: ApiKey, reason: String },
    #[error("cannot log in as {user:?}: {reason}")]
    Login { user: String, reason: String },
    #[error("{api} was refused: {error}")]
    Refused { api: ApiKey, error: ApiError },
}
