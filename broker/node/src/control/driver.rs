//! The task that drives raft. In each turn it takes all waiting events, so that they share one fsync.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::oneshot;
use kraftd_raft::{Caller, Output, QuorumResponse, Raft, RaftConfig};
use kraftd_wire::{Instant, Now};
use tokio::sync::mpsc;

use super::active::Seat;
use super::event::{Event, Events};
use super::halt::Halt;
use super::identity::Doubts;
use super::lines::{HeldLines, OpenLines};
use super::links::Links;
use super::ports::Ports;
use super::replay::Replay;
use super::room::{Idle, Opener};
use crate::peer::Dialer;
use crate::race::{Winner, race};
use crate::shared::{Fatal, QuorumGauges, QuorumView, Shared};

/// A turn takes no more events than this, so that timers and followers are not kept waiting.
const EVENTS_PER_TURN: usize = 256;
/// How long this node is without a leader before it says so, and again.
const LEADERLESS_WARNING: Duration = Duration::from_secs(10);

/// What the driver starts from.
pub(super) struct Start {
    pub shared: Arc<Shared>,
    pub dialer: Dialer,
    pub config: RaftConfig,
    pub dir: PathBuf,
    pub bootstrap_records: Vec<Bytes>,
    pub events: Events,
    pub lines: OpenLines,
    pub inbox: mpsc::UnboundedReceiver<Event>,
}

struct Driver {
    shared: Arc<Shared>,
    raft: Raft,
    links: Links,
    replay: Replay,
    seat: Seat,
    ports: Ports,
    held_lines: HeldLines,
    doubts: Doubts,
    replies: BTreeMap<u64, oneshot::Sender<QuorumResponse>>,
    last_token: u64,
    warn_leaderless_at: Instant,
    stopping: bool,
}

/// Ends after a shutdown, or with the reason why the node must stop.
pub(super) async fn run(start: Start) -> Result<(), Fatal> {
    let Start { shared, dialer, config, dir, bootstrap_records, events, lines, mut inbox } = start;
    let doubts = Doubts::new(&shared, &dialer, &config, &dir);
    let shut_down = async { while !matches!(inbox.recv().await, Some(Event::ShutDown) | None) {} };
    match race(doubts.check_before_opening(&config), shut_down).await {
        Winner::First(checked) => checked?,
        Winner::Second(()) => return Ok(()),
    }
    let opener = Opener { shared: shared.clone(), config, dir };
    let mut links = Links::new(&shared, &dialer, &events);
    let mut replay = Replay::new(&shared, &events);
    let idle = Idle { links: &mut links, replay: &mut replay, events: &mut Vec::new(), inbox: &mut inbox };
    let Some(raft) = opener.open(None, idle).await? else { return Ok(()) };
    let mut driver = Driver {
        raft,
        links,
        replay,
        seat: Seat::new(&shared, bootstrap_records),
        ports: Ports::new(&shared, &events, lines),
        held_lines: HeldLines::new(&dialer),
        doubts,
        replies: BTreeMap::new(),
        last_token: 0,
        warn_leaderless_at: shared.after(LEADERLESS_WARNING),
        stopping: false,
        shared,
    };
    let mut events = Vec::new();
    loop {
        let next_turn = match driver.turn(&mut events) {
            Ok(next_turn) => next_turn,
            Err(Halt::Fatal(fatal)) => return Err(fatal),
            Err(Halt::NoRoom(_)) if driver.stopping => return Ok(()),
            Err(Halt::NoRoom(error)) => {
                drop(driver.raft);
                driver.seat.vacate();
                driver.replies.clear();
                let idle = Idle {
                    links: &mut driver.links,
                    replay: &mut driver.replay,
                    events: &mut events,
                    inbox: &mut inbox,
                };
                let Some(raft) = opener.open(Some(error), idle).await? else { return Ok(()) };
                driver.raft = raft;
                continue;
            }
        };
        if driver.raft.may_close() {
            return match driver.raft.close(driver.shared.now()) {
                // That only saves the next start some reading.
                Err(error) if error.is_disk_full() => Ok(()),
                closed => Ok(closed?),
            };
        }
        // Lets the connections send what this turn made, and read what has come meanwhile.
        yield_now().await;
        if next_turn > driver.shared.now().instant || !inbox.is_empty() {
            driver.shared.until(next_turn, inbox.recv_many(&mut events, EVENTS_PER_TURN)).await;
        }
    }
}

impl Driver {
    /// Returns when the next turn is due, if no event comes before.
    fn turn(&mut self, events: &mut Vec<Event>) -> Result<Instant, Halt> {
        let now = self.shared.now();
        let mut unhandled = std::mem::take(events).into_iter();
        let handled = unhandled.try_for_each(|event| self.handle(event, now));
        events.extend(unhandled);
        handled?;
        self.ports.review(now.instant);
        self.seat.decide(&mut self.raft, self.replay.replayed(), &mut self.ports, now)?;
        // A leader first lets its last decisions commit, so that nobody is left unsure of theirs.
        if self.stopping && self.seat.is_settled() {
            self.raft.begin_shutdown(now);
        }
        for output in self.raft.poll_outputs(now)? {
            self.carry_out(output);
        }
        let behind = self.replay.advance(&self.raft, now)?;
        self.publish(behind);
        self.warn_if_leaderless(now);
        self.seat.answer_committed(&self.raft, self.replay.end_offset());
        let ready = behind || self.seat.can_activate(&self.raft, self.replay.end_offset());
        if ready || (self.stopping && self.seat.is_settled() && self.raft.leading().is_some()) {
            return Ok(now.instant);
        }
        let deadline = self.raft.next_deadline().min(self.seat.next_deadline());
        Ok(deadline.min(self.replay.next_deadline()).min(self.ports.next_deadline()))
    }

    fn handle(&mut self, event: Event, now: Now) -> Result<(), Halt> {
        match event {
            Event::Quorum { listener, request, reply } => {
                self.last_token += 1;
                self.replies.insert(self.last_token, reply);
                self.raft.handle_request(Caller { token: self.last_token, listener }, *request, now)?;
            }
            Event::Answer { id, answer, peer } => {
                self.links.take_back(*peer, answer.is_ok());
                self.raft.handle_answer(id, *answer, now)?;
            }
            Event::Decide(decision) => self.seat.queue(decision),
            Event::Port { broker, epoch, port } => self.ports.note(broker, epoch, port),
            // Every turn looks at them.
            Event::LinesChanged => {}
            Event::SnapshotWritten(written) => self.replay.handle_snapshot_written(&mut self.raft, written, now)?,
            Event::ShutDown => {
                self.stopping = true;
                self.seat.retire();
            }
        }
        Ok(())
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Call(call) => self.links.send(call),
            Output::Reply { token, response } => {
                if let Some(reply) = self.replies.remove(&token) {
                    reply.send(response).ok();
                }
            }
            Output::ForeignPeer(peer) => self.doubts.raise(&peer, &self.raft),
        }
    }

    fn warn_if_leaderless(&mut self, now: Now) {
        let in_touch = self.raft.is_in_touch();
        if !in_touch && self.warn_leaderless_at <= now.instant {
            let peers: Vec<String> = self.raft.peers().iter().map(ToString::to_string).collect();
            tracing::warn!(
                role = %self.raft.role(),
                epoch = %self.raft.epoch(),
                peers = %peers.join(","),
                "No leader of the quorum answers. A majority of the voters must run and reach each other"
            );
        }
        if in_touch || self.warn_leaderless_at <= now.instant {
            self.warn_leaderless_at = now.instant + LEADERLESS_WARNING;
        }
    }

    fn publish(&mut self, behind: bool) {
        let leader = self.raft.leader().map(|(id, endpoint)| (id, endpoint.clone()));
        let reached = self.raft.quorum_high_watermark().is_some_and(|offset| offset <= self.replay.end_offset());
        if leader.is_some() && reached && !**self.shared.caught_up.peek() {
            self.shared.caught_up.set(true);
        }
        let view = QuorumView { leader, epoch: self.raft.epoch(), kraft_version: self.raft.kraft_version() };
        if view != **self.shared.quorum.peek() {
            self.shared.quorum.set(view);
        }
        *self.shared.quorum_gauges.lock() = QuorumGauges {
            high_watermark: self.raft.high_watermark(),
            log_end: self.raft.end_offset(),
            voter_lags: self.raft.voter_lags(),
        };
        if self.shared.config.roles.is_broker() {
            self.held_lines.follow_voters(&self.raft);
        }
        if self.shared.config.roles.is_controller() && **self.shared.caught_up.peek() && !behind {
            self.ports.watch_unfenced(self.shared.metadata.get());
        }
    }
}

/// Goes to the back of the lane's queue.
async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
