//! The reasons that the operator gives for what it does, waits for, or fails at.

use crate::api_server::explain;

/// A reason, as conditions and Events give one.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub reason: &'static str,
    pub message: String,
}

impl Note {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// Why a write did not happen.
pub enum Failure {
    /// The next reconcile will probably do better.
    Passing(Note),
    Lasting(Note),
}

impl Failure {
    pub fn of(error: &kube::Error, doing: &Note) -> Self {
        let message = format!("{}: {}", doing.message, explain(error));
        match error {
            kube::Error::Api(status) if status.is_already_exists() => Self::Lasting(Note::new(
                "NameTaken",
                format!(
                    "{message}, and is not this cluster's. Remove it if nothing else uses it, or rename the cluster or the pool"
                ),
            )),
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => {
                Self::Lasting(Note::new("Refused", message))
            }
            _ => Self::Passing(Note::new(doing.reason, message)),
        }
    }

    pub fn note(&self) -> &Note {
        let (Self::Passing(note) | Self::Lasting(note)) = self;
        note
    }
}
