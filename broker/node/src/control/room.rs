//! Sitting out of the quorum while the metadata log's disk has no room at all, its reserve included.
//!
//! A replica that a write has failed is not used again. It is opened anew, which to the quorum looks like a restart.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kraftd_raft::{Raft, RaftConfig, RaftError};
use tokio::sync::mpsc;

use super::event::Event;
use super::links::Links;
use super::replay::Replay;
use crate::host::Pool;
use crate::shared::{Fatal, QuorumView, Shared};

/// The metadata log has its own cap on descriptors, so that it never waits for a partition's.
const OPEN_FILES: usize = 16;
const RETRY: Duration = Duration::from_secs(1);

/// What opens the replica.
pub(super) struct Opener {
    pub shared: Arc<Shared>,
    pub config: RaftConfig,
    pub dir: PathBuf,
}

/// The parts of the driver that outlive a replica.
pub(super) struct Idle<'a> {
    pub links: &'a mut Links,
    pub replay: &'a mut Replay,
    /// Taken from the inbox, and not handled yet.
    pub events: &'a mut Vec<Event>,
    pub inbox: &'a mut mpsc::UnboundedReceiver<Event>,
}

impl Opener {
    /// Opens the replica once there is room. `refused` is what ended the last one. `None` after a shutdown.
    pub async fn open(&self, mut refused: Option<RaftError>, mut idle: Idle<'_>) -> Result<Option<Raft>, Fatal> {
        let shared = &self.shared;
        loop {
            if let Some(error) = refused.take() {
                self.withdraw(&error);
                if self.wait_for_room(&mut idle).await.is_none() {
                    return Ok(None);
                }
            }
            let storage = shared.storage(OPEN_FILES);
            match Raft::open(self.config.clone(), &storage, &self.dir, shared.host.seed(), shared.now()) {
                Err(error) if error.is_disk_full() => refused = Some(error),
                opened => {
                    shared.lacks_metadata_room.set(false);
                    return Ok(Some(opened?));
                }
            }
        }
    }

    /// A broker that knows no controller sends no heartbeats, so it is fenced and not given what it would not hear of.
    fn withdraw(&self, error: &RaftError) {
        let shared = &self.shared;
        if !**shared.lacks_metadata_room.peek() {
            tracing::error!(
                "The disk of {} is full and its reserve is used up, so this node leaves the quorum until there is \
                 room. Grow the volume, or remove other programs' files from it. ({error})",
                self.dir.display()
            );
        }
        shared.lacks_metadata_room.set(true);
        shared.quorum.set(QuorumView { leader: None, ..QuorumView::clone(&shared.quorum.peek()) });
    }

    /// `None` after a shutdown.
    async fn wait_for_room(&self, idle: &mut Idle<'_>) -> Option<()> {
        let shared = &self.shared;
        for event in std::mem::take(idle.events) {
            idle.handle(event)?;
        }
        loop {
            let deadline = shared.after(RETRY);
            while shared.now().instant < deadline
                && let Some(event) = shared.until(deadline, idle.inbox.recv()).await
            {
                idle.handle(event?)?;
            }
            // The next replica would take an answer to this one's call for an answer to its own.
            let is_quiet = !idle.links.has_calls_out() && !idle.replay.is_writing_snapshot();
            let reserve = shared.reserves.of(&self.dir).clone();
            if is_quiet && shared.blocking(Pool::Metadata, move || reserve.has_any_room()).await {
                return Some(());
            }
        }
    }
}

impl Idle<'_> {
    /// `None` for a shutdown.
    fn handle(&mut self, event: Event) -> Option<()> {
        match event {
            Event::ShutDown => return None,
            Event::Quorum { .. } | Event::Decide(_) | Event::LinesChanged => {}
            Event::Answer { peer, answer, .. } => self.links.take_back(*peer, answer.is_ok()),
            Event::SnapshotWritten(_) => self.replay.forget_snapshot(),
            later => self.events.push(later),
        }
        Some(())
    }
}
