//! What the driver of the control lane is told.

use std::io;

use futures::channel::oneshot;
use kraftd_controller::{Batch, Controller, Quorum};
use kraftd_raft::{Answer, CallId, Failure, QuorumRequest, QuorumResponse, SnapshotId};
use kraftd_wire::{BrokerEpoch, NodeId, Now};
use tokio::sync::mpsc;

use super::presence::Port;
use crate::peer::Peer;

/// The queue has no bound of its own: each connection, call and watched port has at most a few events in it.
pub(super) type Events = mpsc::UnboundedSender<Event>;

/// Sends a response. Dropping it instead gives `NOT_CONTROLLER`.
pub(super) type Respond = Box<dyn FnOnce() + Send>;

/// A request for the controller, with its type hidden.
pub(super) type Decision = Box<dyn FnOnce(&mut Controller, &mut dyn Quorum, Now) -> (Vec<Batch>, Respond) + Send>;

/// Dropping an event that holds a sender tells its receiver that this node cannot serve it.
pub(super) enum Event {
    Quorum { listener: String, request: Box<QuorumRequest>, reply: oneshot::Sender<QuorumResponse> },
    Answer { id: CallId, answer: Box<Result<Answer, Failure>>, peer: Box<Peer> },
    Decide(Decision),
    Port { broker: NodeId, epoch: BrokerEpoch, port: Port },
    LinesChanged,
    SnapshotWritten(io::Result<SnapshotId>),
    ShutDown,
}
