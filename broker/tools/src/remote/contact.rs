//! Reaching a cluster by its bootstrap addresses. A command may be run just as its cluster starts, so it waits for the
//! first answer as it waits for a leader.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use kraftd_client::{Cause, Connection, NoneAnswers};
use kraftd_wire::Endpoint;

use super::{Cluster, RETRY_PAUSE, Route, with_advice};
use crate::progress;

/// How far the first contact has come.
#[derive(Clone, Copy)]
pub(super) enum Contact {
    NotTried,
    Awaited {
        deadline: Instant,
    },
    /// Made or given up. From here on, whoever can repeat a call does the waiting.
    Over,
}

impl Cluster {
    /// For a command to which silence is an answer.
    pub fn never_wait_for_contact(&self) {
        self.contact.set(Contact::Over);
    }

    /// Pauses before another try at the first contact, and says whether there is time for one.
    pub(super) async fn wait_for_contact(&self, reason: &anyhow::Error) -> bool {
        let deadline = match self.contact.get() {
            Contact::NotTried => Instant::now() + self.timeout,
            Contact::Awaited { deadline } if Instant::now() < deadline => deadline,
            Contact::Awaited { .. } | Contact::Over => return false,
        };
        self.contact.set(Contact::Awaited { deadline });
        progress::busy(format!("Waiting for the cluster, for up to {} s: {reason:#}", self.timeout.as_secs()));
        tokio::time::sleep(RETRY_PAUSE).await;
        true
    }

    pub(super) fn note_contact(&self) {
        if let Contact::Awaited { .. } = self.contact.replace(Contact::Over) {
            progress::end();
        }
    }

    /// A connection to any broker.
    pub(super) async fn bootstrap(&self) -> Result<Connection> {
        self.reach(self.brokers()?).await.context("no broker answers")
    }

    /// A connection to the first of the route's nodes that answers.
    pub async fn reach(&self, route: &Route) -> Result<Connection> {
        let mut others = None;
        loop {
            let mut opened = Connection::open_any(&route.endpoints, &self.options(route)).await;
            if opened.is_err() {
                let others = others.get_or_insert_with(|| self.other_addresses(route));
                if !others.is_empty() {
                    opened = Connection::open_any(others, &self.options(route)).await;
                }
            }
            match opened {
                Ok(connection) => {
                    self.note_contact();
                    return Ok(connection);
                }
                Err(NoneAnswers(failures)) => {
                    let may_be_starting = failures.iter().any(may_be_starting);
                    let error = joined(failures);
                    if !(may_be_starting && self.wait_for_contact(&error).await) {
                        return Err(error);
                    }
                }
            }
        }
    }

    /// The brokers that the cluster or the local node has named, if `route` is the one to brokers.
    fn other_addresses(&self, route: &Route) -> Vec<Endpoint> {
        if !self.routes.brokers.as_ref().is_some_and(|brokers| std::ptr::eq(brokers, route)) {
            return Vec::new();
        }
        Vec::from_iter(BTreeSet::from_iter(self.addresses.borrow().values().cloned().chain(route.others())))
    }
}

/// A name that does not resolve yet counts, and so does a container's port that hangs up until its node listens. A
/// certificate or a password that is refused does not.
pub(super) fn may_be_starting(error: &kraftd_client::Error) -> bool {
    match &error.cause {
        Cause::Connect(error) => error.kind() != ErrorKind::InvalidData,
        Cause::Closed { .. } => true,
        _ => false,
    }
}

/// Why each address failed, as one error.
fn joined(mut failures: Vec<kraftd_client::Error>) -> anyhow::Error {
    let last = failures.pop().map_or_else(|| anyhow!("no broker has registered yet"), with_advice);
    failures.into_iter().fold(last, |all, failure| all.context(format!("{:#}", with_advice(failure))))
}
