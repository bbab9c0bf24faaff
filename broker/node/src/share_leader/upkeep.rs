//! What a share partition needs besides requests: its load, its saves, the timeouts of its locks, and its dead letters.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join3;
use kraftd_config::OffsetReset;
use kraftd_coordinator::share::{Save, SharePartition, ShareSettings, StateBatch, StateRequest};
use kraftd_log::{Bound, Found};
use kraftd_protocol::{
    ReadShareGroupStateRequest, WriteShareGroupStateRequest, read_share_group_state_request,
    write_share_group_state_request,
};
use kraftd_replication::session::TopicKey;
use kraftd_wire::{ApiError, ErrorCode, Instant, Offset};

use super::dead_letters::DeadLetterWriter;
use super::led::{Led, not_leader};
use crate::coordinators::ShareStates;
use crate::race::unless;
use crate::replicas::{Lookup, Target, Ticket, Watch};
use crate::shared::Shared;
use crate::tiering::Tiering;

/// After this a call to the share coordinator is logged, and begun again.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const LOOKUP_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Upkeep {
    pub shared: Arc<Shared>,
    pub states: Arc<ShareStates>,
    pub tiering: Arc<Tiering>,
    pub dead_letters: DeadLetterWriter,
}

impl Upkeep {
    pub fn settings(&self, group: &str) -> ShareSettings {
        ShareSettings::of(group, &self.shared.config.settings, &self.shared.metadata.peek().image)
    }

    /// Runs until the share partition can no longer be served, and gives what requests are told.
    pub async fn run(&self, led: &Led) -> ApiError {
        let serving = async {
            let state_epoch = self.load(led).await?;
            try_join3(self.save_changes(led, state_epoch), self.expire_locks(led), self.send_dead_letters(led)).await
        };
        let Some(Err(error)) = unless(deposed(led), serving).await else { return not_leader() };
        if [ErrorCode::FENCED_LEADER_EPOCH, ErrorCode::FENCED_STATE_EPOCH].contains(&error.code) {
            return not_leader();
        }
        tracing::info!(share_partition = %led.key, %error, "cannot serve a share partition");
        // Clients know few errors here, and stop at any other.
        ErrorCode::UNKNOWN_SERVER_ERROR.with(error.to_string())
    }

    /// Gives the state epoch.
    async fn load(&self, led: &Led) -> Result<i32, ApiError> {
        let part =
            read_share_group_state_request::PartitionData { leader_epoch: led.leader_epoch, ..Default::default() };
        let stored = self.insist::<ReadShareGroupStateRequest>(led, part).await?;
        let settings = self.settings(&led.key.group);
        led.serve(match stored.start_offset.known() {
            Some(start) => {
                let batches = stored.state_batches.iter().map(StateBatch::from);
                SharePartition::load(start, batches, settings.rules.delivery_limit)
            }
            None => SharePartition::new(self.first_offset(led, settings.reset).await?),
        });
        Ok(stored.state_epoch)
    }

    async fn first_offset(&self, led: &Led, reset: OffsetReset) -> Result<Offset, ErrorCode> {
        let mut target = match reset {
            OffsetReset::Latest => Target::Latest,
            OffsetReset::Earliest => Target::Earliest,
            OffsetReset::ByDuration(age) => Target::Time(
                self.shared.now().unix_ms.saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX)).max(0),
            ),
        };
        loop {
            match self.look_up(led, target).await {
                Ok(Some(found)) => return Ok(found.offset),
                // Every record is older.
                Ok(None) => target = Target::Latest,
                Err(code) if code.is_retriable() => self.shared.sleep(LOOKUP_PAUSE).await,
                Err(code) => return Err(code),
            }
        }
    }

    async fn look_up(&self, led: &Led, target: Target) -> Result<Option<Found>, ErrorCode> {
        let local = led.partition.look_up(Lookup::of_leader(target, Bound::HighWatermark)).await?;
        match self.tiering.search(led.partition.clone(), target, local, 0) {
            Some(search) => search.await,
            None => Ok(local),
        }
    }

    /// One write is under way at a time, and the next takes all that has changed meanwhile.
    async fn save_changes(&self, led: &Led, state_epoch: i32) -> Result<Infallible, ApiError> {
        loop {
            let Save { revision, start, finished, batches } = led.wait_for(SharePartition::next_save).await?;
            let part = write_share_group_state_request::PartitionData {
                state_epoch,
                leader_epoch: led.leader_epoch,
                start_offset: start,
                delivery_complete_count: finished,
                state_batches: batches.into_iter().map(Into::into).collect(),
                ..Default::default()
            };
            self.insist::<WriteShareGroupStateRequest>(led, part).await?;
            led.change(|state| state.on_saved(revision))?;
        }
    }

    async fn insist<R: StateRequest>(&self, led: &Led, part: R::Part) -> Result<R::Answer, ApiError> {
        loop {
            match self.states.call::<R>(&led.key, part.clone(), self.shared.after(CALL_TIMEOUT)).await {
                Err(error) if error.code == ErrorCode::COORDINATOR_NOT_AVAILABLE => {
                    tracing::warn!(share_partition = %led.key, %error, "a share partition waits for its coordinator");
                }
                answer => return answer,
            }
        }
    }

    async fn expire_locks(&self, led: &Led) -> Result<Infallible, ApiError> {
        let mut deadline = Instant::NEVER;
        loop {
            let sooner = led.wait_for(move |state| state.next_deadline().filter(|next| *next < deadline));
            match self.shared.until(deadline, sooner).await {
                Some(sooner) => deadline = sooner?,
                None => {
                    let rules = self.settings(&led.key.group).rules;
                    led.change(|state| state.expire(&rules, self.shared.now().instant))?;
                    deadline = Instant::NEVER;
                }
            }
        }
    }

    async fn send_dead_letters(&self, led: &Led) -> Result<Infallible, ApiError> {
        loop {
            let letters = led.wait_for(|state| state.next_dead_letters()).await?;
            let (offsets, are_written) = match self
                .dead_letters
                .write(led, &letters, &self.settings(&led.key.group))
                .await
            {
                Ok(None) => continue,
                Ok(Some(end)) => (letters.offsets.start..end, true),
                Err(reason) => {
                    let offsets = letters.offsets;
                    tracing::warn!(share_partition = %led.key, ?offsets, reason, "records are given up without dead letters");
                    (offsets, false)
                }
            };
            led.change(|state| state.on_dead_letters_done(offsets, letters.deliveries, are_written))?;
        }
    }
}

/// Ends when this broker no longer leads the partition in the same epoch.
async fn deposed(led: &Led) {
    let watch = Arc::<Watch>::default();
    let ticket = Ticket::new(&watch, (TopicKey::Id(led.key.topic_id), led.key.partition));
    if led.partition.watch(&ticket).is_ok() {
        while !led.is_deposed() {
            watch.woken().await;
        }
    }
}
