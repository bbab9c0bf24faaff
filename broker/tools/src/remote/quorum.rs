//! The metadata quorum, as its leader describes it.

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kraftd_client::Connection;
use kraftd_client::admin::{self, Nodes, endpoint, verdict_of};
use kraftd_protocol::describe_quorum_response::{Node, PartitionData, ReplicaState};
use kraftd_wire::{Endpoint, ErrorCode};

use super::contact::may_be_starting;
use super::{Cluster, Route, code_of};

pub struct Quorum {
    pub cluster_id: String,
    pub state: PartitionData,
    pub leader: ReplicaState,
    pub nodes: Vec<Node>,
}

impl Quorum {
    fn new(cluster_id: String, admin::Quorum { state, nodes }: admin::Quorum) -> Result<Self> {
        // A leader that is being removed is an observer.
        let leader = state.current_voters.iter().chain(&state.observers).find(|it| it.replica_id == state.leader_id);
        let leader = leader.context("the quorum's leader is not among its replicas")?.clone();
        Ok(Self { cluster_id, leader, state, nodes })
    }

    /// In records.
    pub fn lag(&self, replica: &ReplicaState) -> i64 {
        self.leader.log_end_offset - replica.log_end_offset
    }

    /// How long ago `timestamp` was on the leader's clock, unless it is unknown.
    pub fn age_ms(&self, timestamp: i64) -> Option<i64> {
        (timestamp >= 0).then(|| self.leader.last_caught_up_timestamp.saturating_sub(timestamp))
    }
}

impl Cluster {
    /// Asks the controllers if there is a way to them, since that works while every broker is down.
    pub async fn quorum(&self) -> Result<Quorum> {
        let Some(route) = self.controllers() else {
            let cluster_id = self.view_of(&[], false).await?.cluster_id;
            return Quorum::new(cluster_id, self.ask(async |it| it.describe_quorum().await).await??);
        };
        Ok(self.leader(route).await?.0)
    }

    /// Makes `call` on the quorum's leader, or on a broker that passes it on if there is no way to the controllers.
    pub async fn ask_quorum<T>(
        &self,
        call: impl AsyncFnOnce(&mut Connection) -> Result<T, kraftd_client::Error>,
    ) -> Result<T> {
        let Some(route) = self.controllers() else { return Ok(self.ask(call).await??) };
        let (_, mut leader) = self.leader(route).await?;
        Ok(verdict_of(call(&mut leader).await)??)
    }

    /// The quorum, and the connection to its leader.
    async fn leader(&self, route: &Route) -> Result<(Quorum, Connection)> {
        loop {
            let mut answers: FuturesUnordered<_> =
                route.endpoints.iter().map(|it| self.quorum_from(route, it)).collect();
            let mut failures = Vec::new();
            while let Some(answer) = answers.next().await {
                match answer {
                    Ok(found) => return Ok(found),
                    Err(error) => failures.push(error),
                }
            }
            let may_pass = failures.iter().any(|error| {
                code_of(error).is_some_and(ErrorCode::is_retriable) || error.downcast_ref().is_some_and(may_be_starting)
            });
            let reasons = Vec::from_iter(failures.iter().map(|error| format!("{error:#}"))).join("; ");
            let refusal = failures.into_iter().find(|it| code_of(it) == Some(ErrorCode::CLUSTER_AUTHORIZATION_FAILED));
            refusal.map_or(Ok(()), Err)?;
            let error = anyhow!("no controller answers as the leader: {reasons}");
            if !(may_pass && self.wait_for_contact(&error).await) {
                return Err(error);
            }
        }
    }

    async fn quorum_from(&self, route: &Route, address: &Endpoint) -> Result<(Quorum, Connection)> {
        let mut connection = self.open(route, address).await?;
        let known = verdict_of(connection.describe_cluster(Nodes::Controllers).await);
        let known = known.with_context(|| address.to_string())?.with_context(|| address.to_string())?;
        let leader = known.brokers.into_iter().find(|it| it.broker_id == known.controller_id);
        let described = match (verdict_of(connection.describe_quorum().await)?, leader) {
            (Err(refusal), Some(leader)) if refusal.code == ErrorCode::NOT_LEADER_OR_FOLLOWER => {
                connection = self.open(route, &endpoint(leader.host, leader.port)).await?;
                verdict_of(connection.describe_quorum().await)??
            }
            (verdict, _) => verdict.with_context(|| address.to_string())?,
        };
        Ok((Quorum::new(known.cluster_id, described).with_context(|| address.to_string())?, connection))
    }
}
