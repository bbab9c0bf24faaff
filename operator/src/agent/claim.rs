//! Keeps Apache Kafka out of another cluster's path in the store, as kraftd keeps itself.
//!
//! The probes' container, which has `kraftd`, asks the store again and again. The node's container reads the verdict from
//! a file that they share.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use kraftd_metrics::http::Answer;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::inspection::read;
use super::{kraftd, orders};
use crate::observe::stores::{NOT_OWNER, STORE_FAILING};
use crate::paths::SCRATCH;
use crate::settings::TIERING_OWNER;
use crate::volume::{Ledger, Order, Tenure};

const FILE: &str = "kraftd-claim.json";
/// The exit code of `kraftd storage claim` for another cluster's path.
const FOREIGN: i32 = 3;
/// A store that is down delays the node of its owner by no more than this.
const PATIENCE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(20);
const GLANCE: Duration = Duration::from_millis(100);

/// What the store has said to this pod.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Verdict {
    /// By its last answer.
    tenure: Option<Tenure>,
    /// A line of `/tiering`, unless the last try went well.
    problem: Option<String>,
}

impl Verdict {
    fn stored() -> Option<Self> {
        read(Path::new(SCRATCH), FILE)
    }

    fn store(&self) {
        let write = || -> Result<()> {
            let draft = Path::new(SCRATCH).join(format!(".{FILE}"));
            fs::write(&draft, serde_json::to_vec(self)?)?;
            Ok(fs::rename(draft, Path::new(SCRATCH).join(FILE))?)
        };
        _ = write().inspect_err(|error| warn!("cannot write {FILE}: {error:#}"));
    }

    fn after(&self, exit_code: Option<i32>, words: &str) -> Self {
        match exit_code {
            Some(0) => Self { tenure: Some(Tenure::Claimed), problem: None },
            Some(FOREIGN) => Self { tenure: Some(Tenure::Foreign), problem: Some(format!("{NOT_OWNER} {words}")) },
            _ if self.tenure == Some(Tenure::Foreign) => self.clone(),
            _ => Self { tenure: self.tenure, problem: Some(format!("{STORE_FAILING} {words}")) },
        }
    }

    /// While the store is silent, it counts what the operator had `recorded` when it let the pod serve.
    fn lets_start(&self, recorded: Option<Tenure>) -> bool {
        self.tenure.or(recorded) == Some(Tenure::Claimed)
    }
}

/// Claims the path once the pod has its permit, and checks it from then on. It ends at once for a node that has none.
pub async fn keep_checking() -> Result<()> {
    let permit = loop {
        match orders::order()? {
            Order::Serve { permit: None, .. } => return Ok(()),
            Order::Serve { permit: Some(permit), .. } if orders::is_for_this_pod(&permit) => break permit,
            _ => sleep(GLANCE).await,
        }
    };
    let mut properties = orders::properties()?;
    properties.set(TIERING_OWNER, permit.owner);
    loop {
        let known = Verdict::stored().unwrap_or_default();
        let properties = properties.clone();
        let mut asking = tokio::task::spawn_blocking(move || kraftd::storage(&["claim"], &properties));
        let output = match timeout(PATIENCE, &mut asking).await {
            Ok(output) => output??,
            Err(_) => {
                known.after(None, &format!("The store gives no answer within {PATIENCE:?}")).store();
                asking.await??
            }
        };
        known.after(output.status.code(), &kraftd::last_words(&output)).store();
        sleep(INTERVAL).await;
    }
}

/// `/tiering`, as a kraftd node has it.
pub fn page() -> Answer {
    match Verdict::stored() {
        Some(Verdict { problem: None, .. }) => Answer::ok("ok"),
        Some(Verdict { problem: Some(problem), .. }) => Answer::unavailable(&problem),
        None => Answer::not_found("The store has not been asked."),
    }
}

/// Waits until the node may write to the store.
pub async fn until_allowed(ledger: Option<&Ledger>) {
    info!("waiting to learn whether the store's path is this cluster's; the KafkaCluster's status has the answer");
    let recorded = ledger.and_then(|ledger| ledger.tiering.as_ref()).map(|tiering| tiering.tenure);
    while !Verdict::stored().is_some_and(|verdict| verdict.lets_start(recorded)) {
        sleep(GLANCE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(recorded: Tenure, exit_codes: &[i32]) -> bool {
        let verdict = exit_codes.iter().fold(Verdict::default(), |verdict, &code| verdict.after(Some(code), "Why"));
        verdict.lets_start(Some(recorded))
    }

    #[test]
    fn a_silent_store_holds_back_only_a_node_that_is_not_known_to_own_the_path() {
        assert!(starts(Tenure::Claimed, &[1]));
        assert!(starts(Tenure::Untried, &[0, 1]));
        assert!(!starts(Tenure::Untried, &[1]));
        assert!(!starts(Tenure::Foreign, &[1]));
    }

    #[test]
    fn the_stores_last_answer_wins_over_the_ledger() {
        assert!(!starts(Tenure::Claimed, &[FOREIGN]));
        assert!(!starts(Tenure::Claimed, &[0, FOREIGN, 1]));
        assert!(starts(Tenure::Foreign, &[FOREIGN, 0]));
    }
}
