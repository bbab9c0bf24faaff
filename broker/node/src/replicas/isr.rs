//! Takes the leaders' ISR changes to the controller, many in one request, and looks for followers that lag.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker::REPLICA_LAG_TIME_MAX_MS;
use kraftd_protocol::alter_partition_request::{BrokerState, PartitionData, TopicData};
use kraftd_protocol::{AlterPartitionRequest, AlterPartitionResponse};
use kraftd_replication::{Outcome, Proposal};
use kraftd_wire::{BrokerEpoch, ErrorCode, NodeId, millis};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::hosted::Replicas;
use super::partition::{Key, Partition};
use crate::to_controller::ToController;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// After a refusal, so that a follower which the controller does not accept yet is not proposed in a tight loop.
const BACKOFF: Duration = Duration::from_millis(50);
/// The controller writes at most 10,000 records for one request.
const CHANGES_IN_A_REQUEST: usize = 5000;

type Changes = BTreeMap<Key, (Arc<Partition>, Proposal)>;
type Answer = Result<(Vec<NodeId>, i32), ErrorCode>;

/// The proposals that have yet to be sent: one for each partition at most.
#[derive(Default)]
pub(super) struct Queue {
    changes: Mutex<Changes>,
    filled: Notify,
}

impl Queue {
    async fn next(&self) -> Changes {
        loop {
            let taken: Changes = {
                let mut changes = self.changes.lock();
                std::iter::from_fn(|| changes.pop_first()).take(CHANGES_IN_A_REQUEST).collect()
            };
            if !taken.is_empty() {
                return taken;
            }
            self.filled.notified().await;
        }
    }
}

impl Partition {
    /// Call this under the partition's lock, so that a later proposal is never replaced by an earlier one.
    pub(super) fn propose(self: &Arc<Self>, proposal: Proposal) {
        if let Some(queue) = self.isr_changes.upgrade() {
            queue.changes.lock().insert(self.key(), (self.clone(), proposal));
            queue.filled.notify_one();
        }
    }

    fn take_answer(self: &Arc<Self>, proposal: Proposal, answer: Answer) {
        let _no_longer_leading: Result<(), ErrorCode> = self.change(|open, now| {
            if open.leader_mut()?.on_answer(&proposal, answer, now.instant) == Outcome::SendAgain {
                self.propose(proposal);
            }
            open.advance_high_watermark(&self.shared.metadata.peek().image, now);
            Ok(())
        });
    }

    fn drop_laggards(self: &Arc<Self>) {
        let _no_longer_leading: Result<(), ErrorCode> = self.change(|open, now| {
            let log_end = open.log.end_offset();
            let leader = open.leader_mut()?;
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
    let interval = (millis(replicas.shared.config.settings.get(REPLICA_LAG_TIME_MAX_MS)) / 2).max(BACKOFF);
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
        let changes = replicas.isr_changes.next().await;
        let request = request_for(&changes, replicas.shared.id, **replicas.signals.epoch.peek());
        let response = controller.call(&request, replicas.shared.after(REQUEST_TIMEOUT), |it| it.error_code).await;
        let mut answers = response.map(answers_in).unwrap_or_default();
        if answers.len() < changes.len() || answers.values().any(Result::is_err) {
            replicas.shared.sleep(BACKOFF).await;
        }
        for (key, (partition, proposal)) in changes {
            partition.take_answer(proposal, answers.remove(&key).unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT)));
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
fn answers_in(response: AlterPartitionResponse) -> BTreeMap<Key, Answer> {
    let topics = response.topics.into_iter().filter(|_| response.error_code.is_ok());
    let answers = topics.flat_map(|topic| {
        topic.partitions.into_iter().map(move |it| {
            ((topic.topic_id, it.partition_index), it.error_code.into_result().map(|()| (it.isr, it.partition_epoch)))
        })
    });
    answers.collect()
}
