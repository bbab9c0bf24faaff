//! Questions about the whole cluster, with the answers' error codes turned into failures.

use kraftd_protocol::describe_quorum_request::{self, TopicData};
use kraftd_protocol::{ApiKey, DescribeQuorumRequest, MetadataRequest, MetadataResponse, describe_quorum_response};

use crate::{Connection, Error};

impl Connection {
    /// The unfenced brokers and every topic. The codes of single topics and partitions are left in place.
    pub async fn metadata(&mut self) -> Result<MetadataResponse, Error> {
        let request = MetadataRequest { topics: None, ..Default::default() };
        let response = self.call(&request).await?;
        self.accept(ApiKey::Metadata, response.error_code, None)?;
        Ok(response)
    }

    /// The quorum as its leader sees it. A broker forwards the question; a voter that does not lead refuses it.
    pub async fn describe_quorum(&mut self) -> Result<describe_quorum_response::PartitionData, Error> {
        let api = ApiKey::DescribeQuorum;
        let topic = TopicData {
            topic_name: "__cluster_metadata".to_owned(),
            partitions: vec![describe_quorum_request::PartitionData::default()],
            ..Default::default()
        };
        let response = self.call(&DescribeQuorumRequest { topics: vec![topic], ..Default::default() }).await?;
        self.accept(api, response.error_code, response.error_message)?;
        let quorum = response.topics.into_iter().flat_map(|topic| topic.partitions).next();
        let quorum = quorum.ok_or_else(|| self.malformed(api, "it describes no partition"))?;
        self.accept(api, quorum.error_code, quorum.error_message.clone())?;
        Ok(quorum)
    }
}
