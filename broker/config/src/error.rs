//! What is wrong with a configuration, in sentences for the person who wrote it.

use std::borrow::Cow;
use std::fmt;

/// Why a node cannot start with a configuration: a problem a line.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

/// Something in a configuration that has no effect, or hardly the one that was meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Warning {
    pub(crate) message: String,
    /// No release of Kafka has a setting of this name.
    pub is_unknown_name: bool,
}

impl Warning {
    pub(crate) fn new(message: String) -> Self {
        Self { message, is_unknown_name: false }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Returns a [`ConfigError`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::ConfigError(format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// As much of a user's text as a message should repeat.
pub(crate) fn excerpt(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}
