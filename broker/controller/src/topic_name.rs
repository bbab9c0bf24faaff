//! What a topic may be called.

use kraftd_wire::{ApiError, ErrorCode};

const MAX_LENGTH: usize = 249;

/// Kafka's rules for a topic's name, which also keep it safe as the name of a directory.
pub fn check_topic_name(name: &str) -> Result<(), ApiError> {
    let fault = match name {
        "" => "it is empty".to_owned(),
        "." | ".." => format!("'{name}' is not allowed"),
        _ if name.len() > MAX_LENGTH => format!("it is longer than {MAX_LENGTH} characters"),
        _ if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) => return Ok(()),
        _ => format!("'{name}' has characters other than ASCII letters, digits, '.', '_' and '-'"),
    };
    Err(ErrorCode::INVALID_TOPIC_EXCEPTION.with(format!("Topic name is invalid: {fault}.")))
}

/// Two names that share this key would share their metrics' names in Kafka, so only one of them may exist.
pub(crate) fn collision_key(name: &str) -> Option<String> {
    name.contains(['.', '_']).then(|| name.replace('.', "_"))
}
