//! Takes the leaders' ISR changes to the controller, many in one request, and looks for followers that lag.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker::REPLICA_LAG_TIME_MAX_MS;
use kraftd_protocol::alter_partition_request::{BrokerState, PartitionData, TopicData};
use kraftd_protocol::{AlterPartitionRequest, AlterPartitionResponse};
use kraftd_replication::{Fate, Outcome, PartitionKey, Proposal, Rules};
use kraftd_wire::{BrokerEpoch, ErrorCode, NodeId, millis};

use super::hosted::Replicas;
use super::partition::Partition;
use crate::to_controller::ToController;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The controller writes at most 10,000 records for one request.
const CHANGES_IN_A_REQUEST: usize = 5000;

type Changes = BTreeMap<PartitionKey, (Arc<Partition>, Proposal)>;

impl Partition {
    fn take_answer(self: &Arc<Self>, proposal: Proposal, fate: Fate) {
        let _no_longer_leading: Result<(), ErrorCode> = self.change(|open, now| {
            if open.replica.leader_mut()?.on_answer(&proposal, fate, now.instant) == Outcome::SendAgain {
                self.propose(proposal);
            }
            open.advance_high_watermark(&self.shared.metadata.peek().image, now);
            Ok(())
        });
    }

    fn drop_laggards(self: &Arc<Self>) {
        let _no_longer_leading: Result<(), ErrorCode> = self.change(|open, now| {
            let log_end = open.log.end_offset();
            let leader = open.replica.leader_mut()?;
            if let Some(proposal) = leader.drop_laggards(log_end, now.instant) {
                let kept: Vec<_> = proposal.followers.iter().map(|(id, _)| id).collect();
                let isr = &leader.assignment().isr;
                tracing::info!(partition = %self.name, ?isr, followers_kept = ?kept, "followers lag, so the ISR shrinks");
                self.propose(proposal);
            }
            // A follower outside the ISR that was close behind, and has stopped, no longer holds it back.
            open.advance_high_watermark(&self.shared.metadata.peek().image, now);
            Ok(())
        });
    }
}

/// Runs for as long as the broker does.
pub(crate) async fn maintain_isrs(replicas: Arc<Replicas>) {
    futures::future::join(send_changes(&replicas), check_lag(&replicas)).await;
}

async fn check_lag(replicas: &Replicas) {
    let interval = Rules::lag_check_interval(millis(replicas.shared.config.settings.get(REPLICA_LAG_TIME_MAX_MS)));
    loop {
        replicas.shared.sleep(interval).await;
        for partition in replicas.all().iter().filter(|partition| partition.leader_epoch().is_some()) {
            partition.drop_laggards();
        }
    }
}

async fn send_changes(replicas: &Replicas) {
    let mut controller = ToController::new(&replicas.dialer, "isr");
    loop {
        replicas.isr_changes.holds(|_| true).await;
        let changes = replicas.isr_changes.take(CHANGES_IN_A_REQUEST);
        let request = request_for(&changes, replicas.shared.id, **replicas.signals.epoch.peek());
        let response = controller.call(&request, replicas.shared.after(REQUEST_TIMEOUT), |it| it.error_code).await;
        let mut answers = response.map(fates_in).unwrap_or_default();
        let fates = Vec::from_iter(changes.keys().map(|key| answers.remove(key).unwrap_or(Fate::Unknown)));
        if let Some(pause) = fates.iter().filter_map(Fate::pause).max() {
            replicas.shared.sleep(pause).await;
        }
        for ((partition, proposal), fate) in changes.into_values().zip(fates) {
            partition.take_answer(proposal, fate);
        }
    }
}

fn request_for(changes: &Changes, broker_id: NodeId, broker_epoch: BrokerEpoch) -> AlterPartitionRequest {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (&(topic_id, partition_index), (_, proposal)) in changes {
        let members = || [(broker_id, broker_epoch)].into_iter().chain(proposal.followers.iter().copied());
        let state = |(broker_id, broker_epoch)| BrokerState { broker_id, broker_epoch, ..Default::default() };
        // The recovery state is left at "recovered": after an unclean election, this leader's log is the truth.
        topics.entry(topic_id).or_default().push(PartitionData {
            partition_index,
            leader_epoch: proposal.leader_epoch,
            partition_epoch: proposal.partition_epoch,
            new_isr: members().map(|(id, _)| id).collect(),
            new_isr_with_epochs: members().map(state).collect(),
            ..Default::default()
        });
    }
    let topics =
        topics.into_iter().map(|(topic_id, partitions)| TopicData { topic_id, partitions, ..Default::default() });
    AlterPartitionRequest { broker_id, broker_epoch, topics: topics.collect(), ..Default::default() }
}

/// A request that failed as a whole has none, which leaves each change's fate unknown.
fn fates_in(response: AlterPartitionResponse) -> BTreeMap<PartitionKey, Fate> {
    let mut fates = BTreeMap::new();
    for topic in response.topics.into_iter().filter(|_| response.error_code.is_ok()) {
        for answer in topic.partitions {
            let fate = match answer.error_code {
                ErrorCode::NONE => Fate::Applied { isr: answer.isr, partition_epoch: answer.partition_epoch },
                error => Fate::of_error(error),
            };
            fates.insert((topic.topic_id, answer.partition_index), fate);
        }
    }
    fates
}
