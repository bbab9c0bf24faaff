//! Repairing a replica whose records are damaged, by cutting its log there and fetching the rest again.
//!
//! Nothing is cut until the replica can no longer be elected, and the leader has shown a sound copy of all that would go.
//! Kafka has no request by which a replica leaves the ISR, but the controller drops one whose directory is lost (KIP-858).

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use kraftd_config::broker as key;
use kraftd_log::LogError;
use kraftd_metadata::Partition as State;
use kraftd_protocol::FetchRequest;
use kraftd_protocol::fetch_request::{FetchPartition, FetchTopic, ReplicaState};
use kraftd_wire::batch::batches;
use kraftd_wire::{ApiError, ErrorCode, NodeId, Offset, Uuid, millis};

use super::Partition;
use crate::broker::Broker;
use crate::host::Lane;
use crate::peer::Peer;

/// For the controller to act, and for the leader to send anything.
const PATIENCE: Duration = Duration::from_secs(15);
/// An attempt costs the partition a replica for a while, so they become rare.
const FIRST_BACKOFF: Duration = Duration::from_secs(5);
/// Between the backoffs of a partition's replicas. Damaged ones that retried in step would leave it no leader to ask.
const STAGGER: Duration = Duration::from_secs(3);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);
/// An eligible leader replica that runs for this long without getting any further cannot fetch past the damage.
const STUCK: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(1);
const FETCH_BYTES: i32 = 4 << 20;
const NO_CONTROLLER: &str = "the controller does not answer";

/// Has the partition repaired from the segment at `base` on.
pub(crate) fn repair(broker: &Arc<Broker>, partition: &Arc<Partition>, base: Offset, cause: &LogError) {
    let mut from = partition.damaged_from.lock();
    if from.is_none() {
        tracing::error!("The replica of {} on this broker needs repair: {cause}", partition.name);
        broker.shared.spawn(Lane::Data, Repair { broker: broker.clone(), partition: partition.clone() }.run());
    }
    *from = Some(from.map_or(base, |from| from.min(base)));
}

struct Repair {
    broker: Arc<Broker>,
    partition: Arc<Partition>,
}

impl Repair {
    async fn run(self) {
        let (shared, name) = (&self.broker.shared, &self.partition.name);
        let ahead = self.state().into_iter().flat_map(|state| state.replicas).filter(|&id| id < shared.id);
        let mut backoff = ahead.fold(FIRST_BACKOFF, |backoff, _| backoff + STAGGER);
        let (mut next_attempt, mut said) = (shared.now().instant, "");
        let mut waiting = None;
        while let Some(base) = self.damaged_segment().await
            && let Some(state) = self.state()
        {
            let obstacle = self.obstacle(&state);
            if let Some(obstacle) = obstacle.filter(|obstacle| std::mem::replace(&mut said, obstacle) != *obstacle) {
                tracing::error!("The damaged replica of {name} is left as it is for now: {obstacle}");
            }
            let (leads, eligible) = (state.leader == shared.id, self.running_eligible(&state));
            waiting = if leads && !eligible.is_empty() {
                let fetched = self.fetched_by(eligible.clone()).await;
                waiting.filter(|&(most, _)| fetched <= most).or(Some((fetched, shared.after(STUCK))))
            } else {
                None
            };
            let is_stuck = waiting.is_some_and(|(_, stuck_at)| shared.now().instant >= stuck_at);
            let can_hand_over = is_stuck || (leads && state.isr.len() > 1 && state.elr.is_empty());
            let is_due = (obstacle.is_none() || can_hand_over) && shared.now().instant >= next_attempt;
            let successors = if is_stuck && state.isr.len() == 1 { &eligible } else { &state.isr };
            if is_due && self.another_answers(successors).await {
                let outcome = if obstacle.is_none() { self.attempt(base).await } else { self.hand_over().await };
                self.set_paused(false);
                self.announce(self.partition.dir().id);
                match outcome {
                    Ok(()) if obstacle.is_none() => break,
                    Ok(()) => tracing::warn!("Another broker leads {name} in place of the damaged replica"),
                    Err(why) => {
                        tracing::error!("The damaged replica of {name} is left as it is for {backoff:?}: {why}")
                    }
                }
                (next_attempt, backoff) = (shared.after(backoff), (backoff * 2).min(LONGEST_BACKOFF));
            }
            shared.sleep(POLL).await;
        }
        *self.partition.damaged_from.lock() = None;
    }

    /// The base of the segment, which is closed if it was active. Retention can remove it, and the partition can go.
    async fn damaged_segment(&self) -> Option<Offset> {
        let (partition, base) = (self.partition.clone(), (*self.partition.damaged_from.lock())?);
        let find = move || {
            partition.change(|open, now| {
                open.log.close_segment(base, now.unix_ms).unwrap_or_else(|error| partition.dir().report(&error));
                Ok::<_, ErrorCode>(open.log.segments().map(|it| it.base_offset).find(|&it| it == base))
            })
        };
        self.partition.dir().run(find).await.ok()?
    }

    fn peer(&self, id: NodeId) -> Option<Peer> {
        let (shared, metadata) = (&self.broker.shared, self.broker.applied.peek());
        let endpoint = metadata.image.broker(id)?.endpoint(&shared.config.inter_broker_listener_name)?;
        Some(Peer::broker(shared, endpoint, "repair"))
    }

    /// The eligible leader replicas that the controller could elect. Each has all that is committed.
    fn running_eligible(&self, state: &State) -> Vec<NodeId> {
        let metadata = self.broker.applied.peek();
        let runs = |&id: &NodeId| {
            let replica = metadata.image.broker(id).zip(state.directory(id));
            replica.is_some_and(|(broker, directory)| broker.is_active() && broker.has_online_dir(directory))
        };
        state.elr.iter().copied().filter(runs).collect()
    }

    /// The sum of these followers' log ends, which grows for as long as one of them catches up.
    async fn fetched_by(&self, followers: Vec<NodeId>) -> i64 {
        let partition = self.partition.clone();
        let sum = move || {
            partition.change(|open, _| {
                let known = open.leader()?.followers().iter().filter(|it| followers.contains(&it.id));
                Ok::<_, ErrorCode>(known.map(|it| it.log_end().0).fold(0, i64::saturating_add))
            })
        };
        self.partition.dir().run(sum).await.unwrap_or_default()
    }

    /// The metadata can still list a broker that has died, which must not be left as the only one in sync.
    async fn another_answers(&self, brokers: &[NodeId]) -> bool {
        let shared = &self.broker.shared;
        for mut peer in brokers.iter().filter(|&&id| id != shared.id).filter_map(|&id| self.peer(id)) {
            if peer.connect(shared.after(POLL * 2)).await.is_ok() {
                return true;
            }
        }
        false
    }

    fn state(&self) -> Option<State> {
        let metadata = self.broker.applied.peek();
        metadata.image.topic_by_id(self.partition.topic_id)?.partition(self.partition.name.partition).cloned()
    }

    /// Why the partition cannot do without this replica.
    fn obstacle(&self, state: &State) -> Option<&'static str> {
        let others = state.isr.iter().filter(|&&id| id != self.broker.shared.id).count();
        let min_isr = self.partition.min_isr.load(SeqCst).min(state.replicas.len());
        if others == 0 || state.leader.known().is_none() {
            Some("no other replica is in sync, so it may be the last copy")
        } else if others < state.isr.len() && others < min_isr {
            Some("without it, fewer replicas would be in sync than min.insync.replicas asks for")
        } else if state.elr.iter().any(|&id| id != self.broker.shared.id) {
            // Apache Kafka's controller may forget them when a directory changes.
            Some("the partition relies on eligible leader replicas")
        } else {
            None
        }
    }

    fn announce(&self, directory: Uuid) {
        self.broker.log_dirs.announce(&self.partition, directory);
    }

    /// The partition's state, once `holds` is true of it.
    async fn wait(&self, limit: Duration, holds: impl Fn(&State) -> bool) -> Option<State> {
        let reached = self.broker.applied.wait_until(|_| self.state().is_none_or(|state| holds(&state)));
        self.broker.shared.until(self.broker.shared.after(limit), reached).await?;
        self.state()
    }

    /// Has the controller take the replica out of the ISR, and so out of leadership.
    async fn leave(&self) -> Result<State, String> {
        let id = self.broker.shared.id;
        self.announce(Uuid::DIRECTORY_LOST);
        let has_left = |state: &State| state.directory(id) == Some(Uuid::DIRECTORY_LOST) && !state.isr.contains(&id);
        self.wait(PATIENCE, has_left).await.ok_or_else(|| "the controller has not taken it out of the ISR".to_owned())
    }

    /// Lets a sound replica serve clients and followers. This one follows it, and is back in the ISR a moment later.
    async fn hand_over(&self) -> Result<(), String> {
        let id = self.broker.shared.id;
        self.announce(Uuid::DIRECTORY_LOST);
        let moved = self.wait(PATIENCE, |state| state.leader != id).await;
        moved
            .and_then(|state| state.leader.known())
            .map(drop)
            .ok_or_else(|| "the controller has not elected another leader".to_owned())
    }

    async fn attempt(&self, base: Offset) -> Result<(), String> {
        let (shared, id) = (&self.broker.shared, self.broker.shared.id);
        // While it is in the ISR, a pause holds up every write. So the controller must first show that it answers.
        self.announce(Uuid::DIRECTORY_LOST);
        self.wait(PATIENCE, |state| state.directory(id) == Some(Uuid::DIRECTORY_LOST)).await.ok_or(NO_CONTROLLER)?;
        self.set_paused(true);
        let mut state = self.leave().await?;
        // A fetch that is still parked at the leader can bring the replica back once.
        let parked = millis(shared.config.settings.get(key::REPLICA_FETCH_WAIT_MAX_MS)) * 2;
        if self.wait(parked, |state| state.isr.contains(&id)).await.is_some() {
            shared.sleep(parked).await;
            state = self.leave().await?;
        }
        self.check_leaders_copy(&state, base).await?;

        // This raises the partition epoch, which voids any proposal to add the replica that is still on its way.
        let directory = self.partition.dir().id;
        self.announce(directory);
        let now = self.wait(PATIENCE, |state| state.directory(id) == Some(directory)).await;
        let now = now.ok_or(NO_CONTROLLER)?;
        if now.leader_epoch != state.leader_epoch || now.isr.contains(&id) || now.elr.contains(&id) {
            return Err("the partition has changed its leader, or may still need this replica".to_owned());
        }
        self.cut(base).await.map_err(|error| error.to_string())
    }

    fn set_paused(&self, paused: bool) {
        if self.partition.paused.swap(paused, SeqCst) != paused {
            self.partition.remind_fetcher();
        }
    }

    /// Reads the leader's copy of all that is committed from the damaged segment on, and keeps none of it.
    async fn check_leaders_copy(&self, state: &State, base: Offset) -> Result<(), String> {
        let (shared, partition, leader) = (&self.broker.shared, self.partition.clone(), state.leader);
        let ends = move || partition.inspect(|log| (log.start_offset(), log.high_watermark()));
        let (start, committed) = self.partition.dir().run(ends).await.ok_or("it has been closed")?;
        let mut peer = self.peer(leader).ok_or("the partition has no leader")?;
        let (mut offset, mut deadline) = (base.max(start), shared.after(PATIENCE));
        while offset < committed {
            let trouble = |cause: String| format!("broker {leader} shows no sound copy of offset {offset}: {cause}");
            let answer = peer.call(&self.request(state, start, offset), deadline).await;
            let answer = answer.map_err(|error| trouble(error.to_string()))?;
            let data = answer.responses.into_iter().flat_map(|topic| topic.partitions).next();
            let data = data.ok_or_else(|| trouble(answer.error_code.to_string()))?;
            data.error_code.into_result().map_err(|code| trouble(code.to_string()))?;
            let bytes = data.records.and_then(|records| records.into_bytes().ok()).unwrap_or_default();
            let mut reached = offset;
            for batch in batches(&bytes) {
                let batch = batch.and_then(|batch| batch.verify().map(|()| batch));
                reached = reached.max(batch.map_err(|error| trouble(error.to_string()))?.next_offset());
            }
            if reached > offset {
                (offset, deadline) = (reached, shared.after(PATIENCE));
            } else {
                shared.sleep(POLL).await;
            }
        }
        Ok(())
    }

    /// As a follower, which needs no right to the topic. An offset below the high watermark earns no place in the ISR.
    fn request(&self, state: &State, log_start_offset: Offset, fetch_offset: Offset) -> FetchRequest {
        let (replica_id, replica_epoch) = (self.broker.shared.id, **self.broker.epoch.peek());
        let partitions = vec![FetchPartition {
            partition: self.partition.name.partition,
            current_leader_epoch: state.leader_epoch,
            fetch_offset,
            log_start_offset,
            partition_max_bytes: FETCH_BYTES,
            ..Default::default()
        }];
        FetchRequest {
            replica_id,
            replica_state: ReplicaState { replica_id, replica_epoch, ..Default::default() },
            max_bytes: FETCH_BYTES,
            topics: vec![FetchTopic { topic_id: self.partition.topic_id, partitions, ..Default::default() }],
            ..Default::default()
        }
    }

    async fn cut(&self, base: Offset) -> Result<(), ApiError> {
        let partition = self.partition.clone();
        let cut = move || {
            partition.change(|open, now| {
                if open.leader().is_ok() {
                    return Err(ErrorCode::FENCED_LEADER_EPOCH.into());
                }
                let (name, end) = (&partition.name, open.log.end_offset());
                open.log.truncate_to(base, now.unix_ms).map_err(|error| partition.report(error))?;
                tracing::warn!("Dropped offsets {base} up to {end} of the damaged {name}, to fetch them again");
                Ok(())
            })
        };
        self.partition.dir().run(cut).await
    }
}
