//! The metadata quorum, as its leader describes it.

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kraftd_client::Connection;
use kraftd_protocol::describe_quorum_request::{self, TopicData};
use kraftd_protocol::describe_quorum_response::{Node, PartitionData, ReplicaState};
use kraftd_protocol::{DescribeClusterRequest, DescribeClusterResponse, DescribeQuorumRequest, DescribeQuorumResponse};
use kraftd_wire::{Endpoint, ErrorCode};

use super::{Cluster, Route, accept, code_of, endpoint, only};

const CONTROLLERS: i8 = 2;

pub struct Quorum {
    pub cluster_id: String,
    pub state: PartitionData,
    pub leader: ReplicaState,
    pub nodes: Vec<Node>,
}

impl Quorum {
    fn new(cluster_id: String, answer: DescribeQuorumResponse) -> Result<Self> {
        accept(answer.error_code, answer.error_message)?;
        let state = only(only(answer.topics)?.partitions)?;
        accept(state.error_code, state.error_message.clone())?;
        // A leader that is being removed is an observer.
        let leader = state.current_voters.iter().chain(&state.observers).find(|it| it.replica_id == state.leader_id);
        let leader = leader.context("the quorum's leader is not among its replicas")?.clone();
        Ok(Self { cluster_id, leader, state, nodes: answer.nodes })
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

fn request() -> DescribeQuorumRequest {
    let partitions = vec![describe_quorum_request::PartitionData::default()];
    let topic = TopicData { topic_name: "__cluster_metadata".to_owned(), partitions, ..Default::default() };
    DescribeQuorumRequest { topics: vec![topic], ..Default::default() }
}

/// The cluster's id and its controllers, from one of those.
pub async fn controllers(connection: &mut Connection) -> Result<DescribeClusterResponse> {
    let answer = connection.call(&DescribeClusterRequest { endpoint_type: CONTROLLERS, ..Default::default() }).await?;
    accept(answer.error_code, answer.error_message.clone())?;
    Ok(answer)
}

impl Cluster {
    /// Asks the controllers if there is a way to them, since that works while every broker is down.
    pub async fn quorum(&self) -> Result<Quorum> {
        let Some(route) = self.controllers() else {
            let cluster_id = self.view_of(&[], false).await?.cluster_id;
            return Quorum::new(cluster_id, self.call(&request()).await?);
        };
        let mut answers: FuturesUnordered<_> = route.endpoints.iter().map(|it| self.quorum_from(route, it)).collect();
        let mut failures = Vec::new();
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(quorum) => return Ok(quorum),
                Err(error) => failures.push(error),
            }
        }
        let reasons = Vec::from_iter(failures.iter().map(|error| format!("{error:#}"))).join("; ");
        let refusal = failures.into_iter().find(|it| code_of(it) == Some(ErrorCode::CLUSTER_AUTHORIZATION_FAILED));
        Err(refusal.unwrap_or_else(|| anyhow!("no controller answers as the leader: {reasons}")))
    }

    async fn quorum_from(&self, route: &Route, address: &Endpoint) -> Result<Quorum> {
        let mut connection = self.open(route, address).await?;
        let known = controllers(&mut connection).await.with_context(|| address.to_string())?;
        let leader = known.brokers.into_iter().find(|it| it.broker_id == known.controller_id);
        match (Quorum::new(known.cluster_id.clone(), connection.call(&request()).await?), leader) {
            (Err(error), Some(leader)) if code_of(&error) == Some(ErrorCode::NOT_LEADER_OR_FOLLOWER) => {
                let mut connection = self.open(route, &endpoint(leader.host, leader.port)).await?;
                Quorum::new(known.cluster_id, connection.call(&request()).await?)
            }
            (outcome, _) => outcome.with_context(|| address.to_string()),
        }
    }
}
