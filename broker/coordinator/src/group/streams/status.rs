//! What a heartbeat's answer says about the group, short of an error.

use std::fmt::Display;

use kraftd_protocol::streams_group_heartbeat_response as response;

/// The numbers are those of the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StatusCode {
    StaleTopology = 0,
    MissingSourceTopics = 1,
    IncorrectlyPartitionedTopics = 2,
    MissingInternalTopics = 3,
    ShutdownApplication = 4,
    AssignmentDelayed = 5,
    MissingClientTags = 6,
}

#[derive(Debug, Clone)]
pub(super) struct Status {
    pub code: StatusCode,
    pub detail: String,
}

impl From<Status> for response::Status {
    fn from(status: Status) -> Self {
        Self { status_code: status.code as i8, status_detail: status.detail, ..Default::default() }
    }
}

/// A list for a person to read.
pub(super) fn first_few(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 3;
    let mut items = items.into_iter();
    let shown = Vec::from_iter(items.by_ref().take(SHOWN).map(|item| item.to_string())).join(", ");
    match items.count() {
        0 => shown,
        others => format!("{shown} and {others} more"),
    }
}
