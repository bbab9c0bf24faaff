//! The metadata quorum and its voters.

use kraftd_protocol::add_raft_voter_request::Listener;
use kraftd_protocol::describe_quorum_request::{self, TopicData};
use kraftd_protocol::describe_quorum_response::{Node, PartitionData};
use kraftd_protocol::{AddRaftVoterRequest, ApiKey, DescribeQuorumRequest, RemoveRaftVoterRequest};
use kraftd_wire::{Endpoint, NodeId, Uuid};

use crate::{Connection, Error};

/// The quorum as its leader sees it.
#[derive(Debug)]
pub struct Quorum {
    pub state: PartitionData,
    /// The voters' addresses.
    pub nodes: Vec<Node>,
}

impl Connection {
    /// A broker forwards the question, and a voter that does not lead refuses it.
    pub async fn describe_quorum(&mut self) -> Result<Quorum, Error> {
        let topic = TopicData {
            topic_name: "__cluster_metadata".to_owned(),
            partitions: vec![describe_quorum_request::PartitionData::default()],
            ..Default::default()
        };
        let answer = self.call(&DescribeQuorumRequest { topics: vec![topic], ..Default::default() }).await?;
        let api = ApiKey::DescribeQuorum;
        self.accept(api, answer.error_code, answer.error_message)?;
        let state = self.only(answer.topics.into_iter().flat_map(|topic| topic.partitions))?;
        self.accept(api, state.error_code, state.error_message.clone())?;
        Ok(Quorum { state, nodes: answer.nodes })
    }

    /// Makes a voter of the observer with this id and directory, whose `listener` is at `endpoint`.
    pub async fn add_voter(
        &mut self,
        cluster_id: &str,
        voter_id: NodeId,
        voter_directory_id: Uuid,
        listener: &str,
        endpoint: Endpoint,
    ) -> Result<(), Error> {
        let Endpoint { host, port } = endpoint;
        let request = AddRaftVoterRequest {
            cluster_id: Some(cluster_id.to_owned()),
            timeout_ms: self.timeout_ms(),
            voter_id,
            voter_directory_id,
            listeners: vec![Listener { name: listener.to_owned(), host, port, ..Default::default() }],
            ..Default::default()
        };
        let answer = self.call(&request).await?;
        self.accept(ApiKey::AddRaftVoter, answer.error_code, answer.error_message)
    }

    pub async fn remove_voter(
        &mut self,
        cluster_id: &str,
        voter_id: NodeId,
        voter_directory_id: Uuid,
    ) -> Result<(), Error> {
        let cluster_id = Some(cluster_id.to_owned());
        let request = RemoveRaftVoterRequest { cluster_id, voter_id, voter_directory_id, ..Default::default() };
        let answer = self.call(&request).await?;
        self.accept(ApiKey::RemoveRaftVoter, answer.error_code, answer.error_message)
    }
}
