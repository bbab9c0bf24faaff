//! Kafka's admin calls, as methods of a [`Connection`]. Which node to ask, and when to ask again, is the caller's choice.
//!
//! A call that the node refuses as a whole fails with [`Cause::Refused`]. One about several things gives a [`Verdict`]
//! for each.

mod acls;
mod cluster;
mod configs;
mod groups;
mod partitions;
mod quorum;
mod quotas;
mod share;
mod streams;
#[cfg(test)]
mod tests;
mod topics;
mod transactions;
mod users;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kraftd_protocol::{ApiKey, Request};
use kraftd_wire::{ApiError, Endpoint, ErrorCode, TopicPartition};

pub use acls::Acl;
pub use cluster::{Direction, Nodes};
pub use configs::{Edit, Resource, Setting, Source};
pub use groups::{Member, Membership, embedded};
pub use partitions::{Election, Mark, ReplicationFactor};
pub use quorum::Quorum;
pub use quotas::{QuotaEntity, Rates};
pub use share::ShareOffset;
pub use streams::subtopologies;
pub use topics::{CreatedTopic, NewTopic};
pub use transactions::{ListedTransaction, ProducerState, Transaction};

use crate::{Cause, Connection, Error};

/// What a node says of one thing that it was asked about.
pub type Verdict<T = ()> = Result<T, ApiError>;

/// An answer's code and message as a verdict. The message may quote a name that any client can choose, so its control
/// characters are escaped.
pub fn accept(code: ErrorCode, message: Option<String>) -> Verdict {
    if code.is_ok() {
        return Ok(());
    }
    let message = message.filter(|text| !text.is_empty()).map(|text| printable(&text));
    Err(ApiError { code, message: message.or_else(|| meaning(code).map(str::to_owned)) })
}

/// For the codes that follow a user's slip, in answers that have no room for a message.
fn meaning(code: ErrorCode) -> Option<&'static str> {
    match code {
        ErrorCode::NON_EMPTY_GROUP => Some("it still has members"),
        ErrorCode::GROUP_ID_NOT_FOUND => Some("there is no such group"),
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL => {
            Some("the group is of another kind, or its members have other assignors")
        }
        _ => None,
    }
}

/// `text` with its control characters escaped, so that it can steer no terminal and forge no line of a log.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Tells a node's refusal, which becomes the verdict, from a failure to get an answer.
pub fn verdict_of<T>(outcome: Result<T, Error>) -> Result<Verdict<T>, Error> {
    match outcome {
        Ok(answer) => Ok(Ok(answer)),
        Err(Error { cause: Cause::Refused { error, .. }, .. }) => Ok(Err(error)),
        Err(error) => Err(error),
    }
}

/// Gathers what is said of single partitions under their topics, as requests want it.
pub fn by_topic<'a, T>(items: impl IntoIterator<Item = (&'a TopicPartition, T)>) -> BTreeMap<String, Vec<T>> {
    let mut topics = BTreeMap::<String, Vec<T>>::new();
    for (name, item) in items {
        topics.entry(name.topic.to_string()).or_default().push(item);
    }
    topics
}

/// An address as answers give it. A port that cannot be one becomes 0, where nothing listens.
pub fn endpoint(host: String, port: i32) -> Endpoint {
    Endpoint::new(host, port.try_into().unwrap_or(0))
}

impl Connection {
    /// Turns the code of a whole answer into a failure.
    fn accept(&self, api: ApiKey, code: ErrorCode, message: Option<String>) -> Result<(), Error> {
        self.require(api, accept(code, message))
    }

    fn require<T>(&self, api: ApiKey, verdict: Verdict<T>) -> Result<T, Error> {
        verdict.map_err(|error| self.error(Cause::Refused { api, error }))
    }

    /// The one answer to a request about one thing.
    fn only<T>(&self, answers: impl IntoIterator<Item = T>) -> Result<T, Error> {
        answers.into_iter().next().ok_or_else(|| self.error(Cause::Incomplete))
    }

    /// For a request that has the fields which are set only in `versions`.
    async fn call_within<R: Request>(
        &mut self,
        versions: RangeInclusive<i16>,
        request: &R,
    ) -> Result<R::Response, Error> {
        let version = self.version::<R>()?.min(*versions.end());
        if !versions.contains(&version) {
            return Err(self.error(Cause::Outdated));
        }
        self.call_at(version, request).await
    }
}
