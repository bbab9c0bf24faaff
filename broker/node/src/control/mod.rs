//! The control lane: the quorum, the metadata that it commits, and the controller while this node is the active one.
//!
//! One task, the driver, owns all of that state. Everything else reaches it through a queue of events, and reads
//! what it publishes in [`Shared`].

mod active;
mod driver;
mod event;
mod halt;
mod identity;
mod lines;
mod links;
mod ports;
mod presence;
mod registration;
mod replay;
mod room;
mod settings;

use std::sync::Arc;

use futures::channel::oneshot;
use kraftd_controller::{ControllerRequest, Sender};
use kraftd_directories::Inspected;
use kraftd_raft::{QuorumRequest, QuorumResponse};
use kraftd_wire::NodeId;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::host::Lane;
use crate::peer::{Dialer, incarnation_in};
use crate::security::Client;
use crate::shared::{Fatal, Shared};
use driver::Start;
use event::{Event, Events};
use lines::OpenLines;

/// A handle on the control lane.
pub(crate) struct Control {
    shared: Arc<Shared>,
    events: Events,
    lines: OpenLines,
    start: Mutex<Option<Start>>,
}

impl Control {
    /// Touches no file: the metadata log is opened by [`Control::start`], once the peers have had their say on the
    /// cluster id.
    pub fn new(shared: &Arc<Shared>, dialer: &Dialer, storage: &Inspected) -> Self {
        let (events, inbox) = mpsc::unbounded_channel();
        let lines = OpenLines::default();
        let start = Start {
            shared: shared.clone(),
            dialer: dialer.clone(),
            config: settings::raft_config(shared, storage.metadata.id),
            dir: storage.metadata.path.clone(),
            bootstrap_records: storage.bootstrap_records.clone(),
            events: events.clone(),
            lines: lines.clone(),
            inbox,
        };
        Self { shared: shared.clone(), events, lines, start: Mutex::new(Some(start)) }
    }

    /// Joins the quorum. From here on `shared.metadata` and `shared.quorum` follow it.
    pub fn start(&self) {
        let Some(start) = self.start.lock().take() else { return };
        let shared = self.shared.clone();
        if shared.config.roles.is_controller() {
            shared.spawn(Lane::Control, registration::keep_registered(shared.clone(), start.dialer.clone()));
        }
        self.shared.spawn(Lane::Control, async move {
            if let Err(Fatal(reason)) = driver::run(start).await {
                shared.fail(reason);
            }
        });
    }

    /// Counts a connection to the controller listener as a broker's line, if its ApiVersions says so.
    pub(crate) fn note_greeting(&self, connection: &Client, client_id: &str) {
        if let Some(incarnation) = incarnation_in(client_id) {
            connection.keepsake.get_or_init(|| Box::new(self.lines.open(incarnation, &self.events)));
        }
    }

    /// Hands `request` to this node's replica of the metadata log. `None` if that is not open yet, or no longer.
    pub async fn ask_replica(&self, listener: String, request: QuorumRequest) -> Option<QuorumResponse> {
        let (reply, response) = oneshot::channel();
        self.send(Event::Quorum { listener, request: Box::new(request), reply });
        response.await.ok()
    }

    /// Has the controller decide `request`, and answers once all that it wrote, or could see, is committed. `None` if
    /// this node is not the active controller.
    pub async fn decide<R: ControllerRequest>(
        &self,
        request: Arc<R>,
        version: i16,
        sender: Sender,
    ) -> Option<R::Response> {
        let (reply, response) = oneshot::channel();
        self.send(Event::Decide(Box::new(move |controller, quorum, now| {
            let outcome = controller.handle(&*request, version, &sender, quorum, now);
            (outcome.batches, Box::new(move || drop(reply.send(outcome.response))))
        })));
        response.await.ok()
    }

    /// The active controller, if that is another node.
    pub fn other_leader(&self) -> Option<NodeId> {
        self.shared.quorum.peek().leader.as_ref().map(|(id, _)| *id).filter(|id| *id != self.shared.id)
    }

    /// Whether this node has known a leader and applied all that it had committed, at least once.
    pub fn has_caught_up(&self) -> bool {
        **self.shared.caught_up.peek()
    }

    /// Hands over the quorum's leadership and closes the metadata log. It ends within a few election timeouts.
    pub async fn shut_down(&self) {
        drop(self.start.lock().take());
        self.send(Event::ShutDown);
        self.events.closed().await;
    }

    /// Once the driver has ended the event is dropped, which tells whoever waits for an answer.
    fn send(&self, event: Event) {
        self.events.send(event).ok();
    }
}
