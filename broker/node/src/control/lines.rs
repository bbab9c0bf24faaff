//! A broker's lines: the connections that it keeps to the controllers, by which they know that its process lives.
//!
//! Heartbeats travel on one. Each voter gets another, idle, so that it knows before it becomes the active controller.
//! A line names the broker's incarnation in the client id of its first request, which means nothing to Apache Kafka.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use kraftd_raft::Raft;
use kraftd_wire::{Endpoint, Uuid};
use parking_lot::Mutex;

use super::event::{Event, Events};
use crate::host::Lane;
use crate::peer::{Dialer, LINE, Peer};
use crate::race::unless;

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// How many lines each process has open to this controller.
#[derive(Clone, Default)]
pub(super) struct OpenLines(Arc<Mutex<BTreeMap<Uuid, usize>>>);

/// Counts as open until it is dropped, with its connection.
pub(super) struct Line {
    lines: OpenLines,
    incarnation: Uuid,
    events: Events,
}

impl OpenLines {
    pub fn open(&self, incarnation: Uuid, events: &Events) -> Line {
        *self.0.lock().entry(incarnation).or_default() += 1;
        events.send(Event::LinesChanged).ok();
        Line { lines: self.clone(), incarnation, events: events.clone() }
    }

    pub fn has(&self, incarnation: Uuid) -> bool {
        self.0.lock().contains_key(&incarnation)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let mut counts = self.lines.0.lock();
        if let Some(left) = counts.remove(&self.incarnation).map(|count| count - 1).filter(|left| *left > 0) {
            counts.insert(self.incarnation, left);
        }
        self.events.send(Event::LinesChanged).ok();
    }
}

/// The idle lines of this node's broker, each held until its sender is dropped.
pub(super) struct HeldLines {
    dialer: Dialer,
    held: BTreeMap<Endpoint, oneshot::Sender<()>>,
}

impl HeldLines {
    pub fn new(dialer: &Dialer) -> Self {
        Self { dialer: dialer.clone(), held: BTreeMap::new() }
    }

    /// Makes the lines match the other voters.
    pub fn follow_voters(&mut self, raft: &Raft) {
        let shared = &self.dialer.shared;
        let others = raft.voters().iter().filter(|voter| voter.key.id != shared.id);
        let listener = &shared.config.controller_listener_name;
        let wanted: BTreeSet<&Endpoint> = others.filter_map(|voter| voter.listeners.get(listener)).collect();
        self.held.retain(|endpoint, _| wanted.contains(endpoint));
        for endpoint in wanted {
            if !self.held.contains_key(endpoint) {
                let (cancel, cancelled) = oneshot::channel();
                let holding = hold(self.dialer.clone(), endpoint.clone());
                shared.spawn(Lane::Control, async move {
                    unless(cancelled, holding).await;
                });
                self.held.insert(endpoint.clone(), cancel);
            }
        }
    }
}

/// A line that breaks is made again at once, before the controller draws a conclusion.
async fn hold(dialer: Dialer, endpoint: Endpoint) {
    let shared = &dialer.shared;
    let mut peer = Peer::controller(&dialer, endpoint, LINE);
    let mut pause = SHORTEST_PAUSE;
    loop {
        if peer.connect(shared.after(CONNECT_TIMEOUT)).await.is_ok() {
            let lasting = shared.after(LONGEST_PAUSE);
            peer.closed().await;
            if shared.now().instant >= lasting {
                pause = SHORTEST_PAUSE;
            }
        }
        shared.sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
