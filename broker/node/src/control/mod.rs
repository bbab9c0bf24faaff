//! The control lane: the quorum, the metadata that it commits, and the controller while this node is the active one.
//!
//! One task, the driver, owns all of that state. Everything else reaches it through a queue of events, and reads
//! what it publishes in [`Shared`].

mod active;
mod driver;
mod handlers;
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
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::mpsc;

pub use handlers::{decide, envelope, fetch_snapshot, serve_quorum};

use crate::call::Client;
use crate::host::Lane;
use crate::peer::incarnation_in;
use crate::shared::{Fatal, Shared};
use crate::storage::Inspected;
use driver::{Event, Start};
use lines::OpenLines;

/// The queue has no bound of its own: each connection, call and watched port has at most a few events in it.
type Events = mpsc::UnboundedSender<Event>;

/// A handle on the control lane.
#[derive(Clone)]
pub struct Control {
    pub(crate) shared: Arc<Shared>,
    lane: Arc<ControlLane>,
    /// While an Envelope is served: set if its request found that this node is not the controller.
    turned_away: Option<Arc<AtomicBool>>,
}

struct ControlLane {
    events: Events,
    lines: OpenLines,
    start: Mutex<Option<Start>>,
}

impl Control {
    /// Touches no file: the metadata log is opened by [`Control::start`], once the peers have had their say on the
    /// cluster id.
    pub fn new(shared: &Arc<Shared>, storage: &Inspected) -> Self {
        let (events, inbox) = mpsc::unbounded_channel();
        let lines = OpenLines::default();
        let start = Start {
            shared: shared.clone(),
            config: settings::raft_config(shared, storage.metadata.id),
            dir: storage.metadata.path.clone(),
            bootstrap_records: storage.bootstrap_records.clone(),
            events: events.clone(),
            lines: lines.clone(),
            inbox,
        };
        let lane = ControlLane { events, lines, start: Mutex::new(Some(start)) };
        Self { shared: shared.clone(), lane: Arc::new(lane), turned_away: None }
    }

    /// Joins the quorum. From here on `shared.metadata` and `shared.quorum` follow it.
    pub fn start(&self) {
        let Some(start) = self.lane.start.lock().take() else { return };
        let shared = self.shared.clone();
        if shared.config.roles.is_controller() {
            shared.spawn(Lane::Control, registration::keep_registered(shared.clone()));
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
            connection.keepsake.get_or_init(|| Box::new(self.lane.lines.open(incarnation, &self.lane.events)));
        }
    }

    /// Whether this node has known a leader and applied all that it had committed, at least once.
    pub fn has_caught_up(&self) -> bool {
        **self.shared.caught_up.peek()
    }

    /// Hands over the quorum's leadership and closes the metadata log. It ends within a few election timeouts.
    pub async fn shut_down(&self) {
        drop(self.lane.start.lock().take());
        self.send(Event::ShutDown);
        self.lane.events.closed().await;
    }

    /// Once the driver has ended the event is dropped, which tells whoever waits for an answer.
    fn send(&self, event: Event) {
        self.lane.events.send(event).ok();
    }
}
