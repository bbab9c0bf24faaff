//! Carries out the steps that are requests to Kafka. Each can be repeated without harm.

use anyhow::{Context, Result, anyhow};
use kraftd_client::Connection;
use kraftd_client::admin::{Edit, Election, ReplicationFactor, Resource, Verdict, verdict_of};
use kraftd_wire::{ApiError, ErrorCode, NodeId, TopicPartition};

use crate::model::layout::Layout;
use crate::names::{CONTROLLER_PORT, REPLICATION_PORT};
use crate::note::{Failure, Note};
use crate::observe::Observed;
use crate::observe::kafka::Caller;
use crate::plan::{Edits, Request, Step};
use crate::settings::{CORDONED, KRAFT_VERSION};

/// Sends one cluster's requests.
pub struct Admin<'a> {
    pub caller: Option<&'a Caller>,
    pub layout: &'a Layout,
    pub observed: &'a Observed,
}

/// `done` are the codes which say that there was nothing to do.
fn accept(verdict: Verdict, done: &[ErrorCode]) -> Result<()> {
    match verdict {
        Err(refusal) if !done.contains(&refusal.code) => Err(refusal.into()),
        _ => Ok(()),
    }
}

impl Admin<'_> {
    pub async fn ask(&self, step: &Step, request: &Request) -> Result<(), Failure> {
        self.send(step.node, request).await.map_err(|error| {
            let message = format!("{}: {error}", step.why.message);
            let invalid = [ErrorCode::INVALID_CONFIG, ErrorCode::INVALID_REQUEST, ErrorCode::INVALID_UPDATE_VERSION];
            let refused = error.downcast_ref::<ApiError>().is_some_and(|error| invalid.contains(&error.code));
            match request {
                // Only these carry a user's own values.
                Request::Configure(_) | Request::ConfigureBroker(_) | Request::Upgrade(..)
                    if refused && !matches!(request, Request::Upgrade(KRAFT_VERSION, _)) =>
                {
                    Failure::Lasting(Note::new("Refused", message))
                }
                _ => Failure::Passing(Note::new(step.why.reason, message)),
            }
        })
    }

    async fn connect(&self, node: NodeId, port: u16) -> Result<Connection> {
        Ok(self.caller.context("the cluster has no CA")?.connect(node, port).await?)
    }

    async fn controller(&self) -> Result<Connection> {
        let quorum = self.observed.quorum.as_ref().map_err(|why| anyhow!("{why}"))?;
        self.connect(quorum.leader, CONTROLLER_PORT).await
    }

    async fn send(&self, node: NodeId, request: &Request) -> Result<()> {
        let cluster_id = &self.layout.founding.cluster_id;
        match request {
            // Only a broker checks settings for brokers.
            Request::Configure(edits) => {
                configure(self.connect(node, REPLICATION_PORT).await?, &[(Resource::Cluster, edits)]).await
            }
            Request::ConfigureBroker(edits) => {
                configure(self.connect(node, REPLICATION_PORT).await?, &[(Resource::Broker(node), edits)]).await
            }
            Request::ConfigureTopic(topic, edits) => {
                configure(self.controller().await?, &[(Resource::Topic((*topic).to_owned()), edits)]).await
            }
            Request::Resize(moves) => {
                let moves = Vec::from_iter(moves.iter().map(|(name, replicas)| (name.clone(), Some(replicas.clone()))));
                reassign(self.controller().await?, &moves, ReplicationFactor::MayChange).await
            }
            Request::Shuffle(moves) => {
                let verdicts = self.connect(node, REPLICATION_PORT).await?.move_replicas(moves).await?;
                let gone = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::REPLICA_NOT_AVAILABLE];
                verdicts.into_iter().try_for_each(|verdict| accept(verdict, &gone))
            }
            Request::Cordon(directories) => {
                let edits = [(CORDONED.to_owned(), (!directories.is_empty()).then(|| directories.join(",")))].into();
                configure(self.connect(node, REPLICATION_PORT).await?, &[(Resource::Broker(node), &edits)]).await
            }
            Request::Move { throttles, moves } => {
                let throttles = Vec::from_iter(throttles.iter().map(|(name, it)| (Resource::Topic(name.clone()), it)));
                if !throttles.is_empty() {
                    configure(self.controller().await?, &throttles).await?;
                }
                if moves.is_empty() {
                    return Ok(());
                }
                // A broker that lags may have described a move's old and new replicas as the partition's own.
                reassign(self.controller().await?, moves, ReplicationFactor::MustStay).await
            }
            Request::ElectPreferred(partitions) => {
                elect(self.controller().await?, Election::Preferred, partitions).await
            }
            Request::ElectUnclean(partitions) => elect(self.controller().await?, Election::Unclean, partitions).await,
            Request::UnregisterBroker => unregister(self.controller().await?, node).await,
            Request::UnregisterController => {
                let outcome = self.controller().await?.unregister_controller(node).await;
                accept(verdict_of(outcome)?, &[ErrorCode::CONTROLLER_ID_NOT_REGISTERED])
            }
            Request::AddVoter(directory_id) => {
                let directory_id = directory_id.parse()?;
                let endpoint = self.layout.names.endpoint(node, CONTROLLER_PORT);
                let mut controller = self.controller().await?;
                Ok(verdict_of(controller.add_voter(cluster_id, node, directory_id, "CONTROLLER", endpoint).await)??)
            }
            Request::RemoveVoter(directory_id) => {
                let directory_id = directory_id.parse()?;
                Ok(verdict_of(self.controller().await?.remove_voter(cluster_id, node, directory_id).await)??)
            }
            Request::Upgrade(feature, level) => {
                Ok(verdict_of(self.controller().await?.upgrade_feature(feature, *level).await)??)
            }
        }
    }
}

async fn configure(mut connection: Connection, changes: &[(Resource, &Edits)]) -> Result<()> {
    let changes = Vec::from_iter(changes.iter().map(|(resource, edits)| (resource.clone(), Edit::towards(edits))));
    let verdicts = connection.edit_configs_of_each(&changes).await?;
    verdicts.into_iter().try_for_each(|verdict| accept(verdict, &[ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]))
}

async fn reassign(
    mut controller: Connection,
    moves: &[(TopicPartition, Option<Vec<NodeId>>)],
    factor: ReplicationFactor,
) -> Result<()> {
    let verdicts = verdict_of(controller.reassign(moves, factor).await)??;
    let done = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::NO_REASSIGNMENT_IN_PROGRESS];
    verdicts.into_iter().try_for_each(|(_, verdict)| accept(verdict, &done))
}

async fn elect(mut controller: Connection, election: Election, partitions: &[TopicPartition]) -> Result<()> {
    let verdicts = verdict_of(controller.elect_leaders(election, Some(partitions)).await)??;
    let done = [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::ELECTION_NOT_NEEDED];
    verdicts.into_iter().try_for_each(|(_, verdict)| accept(verdict, &done))
}

/// The id's settings go first, since only the registration shows that this step is still to be taken. The stopped
/// broker stays cordoned meanwhile: it takes a heartbeat to change that.
async fn unregister(mut controller: Connection, broker: NodeId) -> Result<()> {
    verdict_of(controller.clear_configs(&Resource::Broker(broker)).await)??;
    accept(verdict_of(controller.unregister_broker(broker).await)?, &[ErrorCode::BROKER_ID_NOT_REGISTERED])
}
