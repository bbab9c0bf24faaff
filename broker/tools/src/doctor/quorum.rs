//! Whether the quorum has a leader, and every voter keeps up.

use kraftd_wire::{ErrorCode, NodeId};

use super::{Finding, Kind};
use crate::output::count;
use crate::remote::{Cluster, code_of};

/// A few of the quorum's fetch timeouts.
const CAUGHT_UP_MS: i64 = 5_000;
/// A voter has this long to fetch from a leader that was only just elected.
const FIRST_FETCH: std::time::Duration = std::time::Duration::from_secs(1);

/// Gives the leader too.
pub async fn check(cluster: &Cluster) -> (Option<NodeId>, Vec<Finding>) {
    let mut answer = cluster.quorum().await;
    if answer.as_ref().is_ok_and(|it| it.state.current_voters.iter().any(|it| it.last_caught_up_timestamp < 0)) {
        tokio::time::sleep(FIRST_FETCH).await;
        answer = cluster.quorum().await;
    }
    let quorum = match answer {
        Ok(quorum) => quorum,
        Err(error) if code_of(&error) == Some(ErrorCode::CLUSTER_AUTHORIZATION_FAILED) => {
            return (None, vec![Finding::not_checked("The quorum", error)]);
        }
        Err(error) => {
            let what = "No leader of the quorum answers. Nothing can fail over, no topic can change, and what the \
                        brokers say of partitions may be out of date.";
            let next = "Start a majority of the controllers, and see that they reach each other. Their logs say which \
                        peers they try. Restart no broker until then: it could not come back.";
            return (None, vec![Finding::new(Kind::NoQuorumLeader, what, format!("{error:#}"), next)]);
        }
    };
    let voters = &quorum.state.current_voters;
    let is_recent = |timestamp| quorum.age_ms(timestamp).is_some_and(|age| age <= CAUGHT_UP_MS);
    let behind = Vec::from_iter(voters.iter().filter(|voter| !is_recent(voter.last_caught_up_timestamp)));
    let margin = match (voters.len() - behind.len()).saturating_sub(voters.len() / 2 + 1) {
        0 => "If one more voter fails, the quorum stops.".to_owned(),
        spare => format!("The quorum can spare {} more.", count(spare, "voter")),
    };
    let findings = behind.iter().map(|voter| {
        let id = voter.replica_id;
        let lag = voter.log_end_offset.known().map_or(String::new(), |_| count(quorum.lag(voter), "record") + " ");
        let start = format!("Start node {id}. If it runs, its log says why it cannot reach the leader.");
        let (cause, next) = match quorum.age_ms(voter.last_fetch_timestamp) {
            None => ("It has never fetched from this leader.".to_owned(), start),
            Some(age) if age > CAUGHT_UP_MS => (format!("It last fetched {} s ago.", age / 1000), start),
            Some(_) => (
                "It fetches, and has not caught up.".to_owned(),
                format!("Wait, if it has just started. Otherwise look at the disk of node {id}'s metadata log."),
            ),
        };
        let what = format!("Voter {id} is {lag}behind the leader. {margin}");
        Finding::new(Kind::VoterLagging, what, cause, next).nodes([id])
    });
    (Some(quorum.state.leader_id), findings.collect())
}
