//! The five checks. They are pure: each takes what was seen and what the step asked for.

pub mod availability;
pub mod credentials;
pub mod disruption;
pub mod progress;
pub mod records;

/// A check that failed, and what it saw.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("records: {0}")]
    Records(String),
    #[error("credentials: {0}")]
    Credentials(String),
    #[error("disruption: {0}")]
    Disruption(String),
    #[error("availability: {0}")]
    Availability(String),
    #[error("progress: {0}")]
    Progress(String),
}
