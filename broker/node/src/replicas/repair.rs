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
use kraftd_wire::{ApiError, ErrorCode, Offset, Uuid, millis};

use super::Partition;
use crate::broker::Broker;
use crate::host::Lane;
use crate::peer::Peer;

/// For the controller to act, and for the leader to send anything.
const PATIENCE: Duration = Duration::from_secs(15);
/// An attempt costs the partition a replica for a while, so they become rare.
const FIRST_BACKOFF: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);
const POLL: Duration = Duration::from_secs(1);
const FETCH_BYTES: i32 = 4 << 20;
const NO_CONTROLLER: &str = "the controller does not answer";

/// Starts to repair the partition from the segment at `base` on, unless a repair is under way.
pub(crate) fn repair(broker: &Arc<Broker>, partition: &Arc<Partition>, base: Offset, cause: &LogError) {
    if !partition.damaged.swap(true, SeqCst) {
        tracing::error!("The replica of {} on this broker needs repair: {cause}", partition.name);
        broker.shared.spawn(Lane::Data, Repair { broker: broker.clone(), partition: partition.clone(), base }.run());
    }
}

struct Repair {
    broker: Arc<Broker>,
    partition: Arc<Partition>,
    base: Offset,
}

impl Repair {
    async fn run(self) {
        let (shared, name) = (&self.broker.shared, &self.partition.name);
        let (mut backoff, mut next_attempt, mut said) = (FIRST_BACKOFF, shared.now().instant, "");
        while self.is_still_damaged().await
            && let Some(state) = self.state()
        {
            let obstacle = self.obstacle(&state);
            if let Some(obstacle) = obstacle.filter(|obstacle| std::mem::replace(&mut said, obstacle) != *obstacle) {
                tracing::error!("The damaged replica of {name} is left as it is for now: {obstacle}");
            }
            let can_hand_over = state.leader == shared.id && state.isr.len() > 1;
            if (obstacle.is_none() || can_hand_over) && shared.now().instant >= next_attempt {
                let outcome = if obstacle.is_none() { self.attempt().await } else { self.hand_over().await };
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
        self.partition.damaged.store(false, SeqCst);
    }

    /// Retention can remove the segment, and the partition can go.
    async fn is_still_damaged(&self) -> bool {
        let (partition, base) = (self.partition.clone(), self.base);
        let has_segment = move || partition.inspect(|log| log.segments().any(|segment| segment.base_offset == base));
        self.partition.dir().run(has_segment).await == Some(true)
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

    /// Lets a sound replica serve clients and followers. This one is back in the ISR a moment later.
    async fn hand_over(&self) -> Result<(), String> {
        let id = self.broker.shared.id;
        self.announce(Uuid::DIRECTORY_LOST);
        let moved = self.wait(PATIENCE, |state| state.leader != id).await;
        moved.map(drop).ok_or_else(|| "the controller has not elected another leader".to_owned())
    }

    async fn attempt(&self) -> Result<(), String> {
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
        self.check_leaders_copy(&state).await?;

        // This raises the partition epoch, which voids any proposal to add the replica that is still on its way.
        let directory = self.partition.dir().id;
        self.announce(directory);
        let now = self.wait(PATIENCE, |state| state.directory(id) == Some(directory)).await;
        let now = now.ok_or(NO_CONTROLLER)?;
        if now.leader_epoch != state.leader_epoch || now.isr.contains(&id) || now.elr.contains(&id) {
            return Err("the partition has changed its leader, or may still need this replica".to_owned());
        }
        self.cut().await.map_err(|error| error.to_string())
    }

    fn set_paused(&self, paused: bool) {
        if self.partition.paused.swap(paused, SeqCst) != paused {
            self.partition.remind_fetcher();
        }
    }

    /// Reads the leader's copy of all that is committed from the damaged segment on, and keeps none of it.
    async fn check_leaders_copy(&self, state: &State) -> Result<(), String> {
        let (shared, partition, leader) = (&self.broker.shared, self.partition.clone(), state.leader);
        let ends = move || partition.inspect(|log| (log.start_offset(), log.high_watermark()));
        let (start, committed) = self.partition.dir().run(ends).await.ok_or("it has been closed")?;
        let listener = &shared.config.inter_broker_listener_name;
        let endpoint = self.broker.applied.peek().image.broker(leader).and_then(|broker| broker.endpoint(listener));
        let mut peer = Peer::broker(shared, endpoint.ok_or("the partition has no leader")?, "repair");
        let (mut offset, mut deadline) = (self.base.max(start), shared.after(PATIENCE));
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

    async fn cut(&self) -> Result<(), ApiError> {
        let (partition, base) = (self.partition.clone(), self.base);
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

/// A follower refuses a batch that fails its checksum, and asks for it again for ever. The leader sends files unread,
/// so it looks at what those followers ask for that fetch and do not catch up.
pub(crate) async fn check_for_stuck_followers(broker: Arc<Broker>) {
    let (shared, settings) = (&broker.shared, &broker.shared.config.settings);
    let interval = (millis(settings.get(key::REPLICA_LAG_TIME_MAX_MS)) / 4).max(POLL);
    let max_bytes = usize::try_from(settings.get(key::REPLICA_FETCH_MAX_BYTES)).unwrap_or(0).max(1);
    loop {
        shared.sleep(interval).await;
        for partition in broker.replicas.all().into_iter().filter(|it| it.leader_epoch().is_some() && !it.is_damaged())
        {
            let stuck = partition.change(|open, now| {
                let (end, followers) = (open.log.end_offset(), open.leader()?.followers().iter());
                let stuck = followers.filter(|follower| follower.fetches_in_vain(end, interval, now.instant));
                Ok::<_, ErrorCode>(stuck.map(|follower| follower.log_end()).min())
            });
            if let Ok(Some(offset)) = stuck {
                let dir = partition.dir();
                if let Some(Err(error)) = dir.run(move || partition.inspect(|log| log.verify(offset, max_bytes))).await
                {
                    dir.report(&error);
                }
            }
        }
    }
}
