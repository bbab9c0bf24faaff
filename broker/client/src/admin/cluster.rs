//! The cluster as a whole: its nodes, its topics and its features.

use kraftd_protocol::metadata_request::MetadataRequestTopic;
use kraftd_protocol::update_features_request::FeatureUpdateKey;
use kraftd_protocol::{
    ApiKey, DescribeClusterRequest, DescribeClusterResponse, MetadataRequest, MetadataResponse,
    UnregisterBrokerRequest, UnregisterControllerRequest, UpdateFeaturesRequest,
};
use kraftd_wire::NodeId;

use crate::{Connection, Error};

const BROKER_ENDPOINTS: i8 = 1;
const CONTROLLER_ENDPOINTS: i8 = 2;

/// Whom a description of the cluster lists. Only a broker lists brokers, and only a controller lists controllers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nodes {
    UnfencedBrokers,
    RegisteredBrokers,
    Controllers,
}

/// Which way an update may move a feature's level.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Upgrade = 1,
    SafeDowngrade = 2,
    /// Even if metadata is lost.
    UnsafeDowngrade = 3,
}

impl Connection {
    /// The unfenced brokers and every topic. The codes of single topics and partitions are left in place.
    pub async fn metadata(&mut self) -> Result<MetadataResponse, Error> {
        self.ask_for_metadata(MetadataRequest { topics: None, ..Default::default() }).await
    }

    /// The same for `topics` alone. With `may_create`, a broker that creates topics on first use does so.
    pub async fn metadata_of(&mut self, topics: &[&str], may_create: bool) -> Result<MetadataResponse, Error> {
        let topic = |name: &&str| MetadataRequestTopic { name: Some((*name).to_owned()), ..Default::default() };
        let topics = Some(topics.iter().map(topic).collect());
        let request = MetadataRequest { topics, allow_auto_topic_creation: may_create, ..Default::default() };
        self.ask_for_metadata(request).await
    }

    async fn ask_for_metadata(&mut self, request: MetadataRequest) -> Result<MetadataResponse, Error> {
        let answer = self.call(&request).await?;
        self.accept(ApiKey::Metadata, answer.error_code, None)?;
        Ok(answer)
    }

    /// The cluster's id, and `nodes`. From a controller, `controller_id` is the leader of the quorum.
    pub async fn describe_cluster(&mut self, nodes: Nodes) -> Result<DescribeClusterResponse, Error> {
        let request = DescribeClusterRequest {
            endpoint_type: if nodes == Nodes::Controllers { CONTROLLER_ENDPOINTS } else { BROKER_ENDPOINTS },
            include_fenced_brokers: nodes == Nodes::RegisteredBrokers,
            ..Default::default()
        };
        let answer = self.call(&request).await?;
        self.accept(ApiKey::DescribeCluster, answer.error_code, answer.error_message.clone())?;
        Ok(answer)
    }

    pub async fn unregister_broker(&mut self, broker_id: NodeId) -> Result<(), Error> {
        let answer = self.call(&UnregisterBrokerRequest { broker_id, ..Default::default() }).await?;
        self.accept(ApiKey::UnregisterBroker, answer.error_code, answer.error_message)
    }

    pub async fn unregister_controller(&mut self, controller_id: NodeId) -> Result<(), Error> {
        let answer = self.call(&UnregisterControllerRequest { controller_id, ..Default::default() }).await?;
        self.accept(ApiKey::UnregisterController, answer.error_code, answer.error_message)
    }

    /// Raises a feature, such as `metadata.version`, to `level`.
    pub async fn upgrade_feature(&mut self, feature: &str, level: i16) -> Result<(), Error> {
        self.update_features(&[(feature, level)], Direction::Upgrade, false).await
    }

    /// Gives features these levels. With `validate_only`, the controller only says whether it would.
    pub async fn update_features(
        &mut self,
        levels: &[(&str, i16)],
        direction: Direction,
        validate_only: bool,
    ) -> Result<(), Error> {
        let update = |&(feature, level): &(&str, i16)| FeatureUpdateKey {
            feature: feature.to_owned(),
            max_version_level: level,
            upgrade_type: direction as i8,
            ..Default::default()
        };
        let request = UpdateFeaturesRequest {
            timeout_ms: self.timeout_ms(),
            feature_updates: levels.iter().map(update).collect(),
            validate_only,
            ..Default::default()
        };
        // Version 0 would drop `validate_only`, and make the change.
        let answer = self.call_within(1..=i16::MAX, &request).await?;
        let api = ApiKey::UpdateFeatures;
        self.accept(api, answer.error_code, answer.error_message)?;
        answer.results.into_iter().try_for_each(|it| self.accept(api, it.error_code, it.error_message))
    }
}
