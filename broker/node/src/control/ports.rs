//! Notices a broker's death long before its session ends: a connection to it closes, and the port then refuses.
//!
//! Every controller watches, not only the active one. When a node with both roles dies, its successor as controller
//! could otherwise never have reached the broker's port, and a port that was never reached proves nothing.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use kraftd_metadata::Broker;
use kraftd_wire::{Endpoint, Instant, LeaderEpoch, NodeId};

use super::Events;
use super::driver::Event;
use crate::host::Lane;
use crate::shared::{Metadata, Shared, either};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A refusal counts for this long after the port has opened again: a node can restart before a controller is elected.
const MEMORY: Duration = Duration::from_secs(5);

/// A watch ends when its broker is fenced. So a live broker behind a port that refuses is fenced once, not again
/// after each of its heartbeats.
struct Watch {
    refuses_until: Instant,
    /// The controller that has been told of the refusal. A later one may find that its records were lost.
    told_in: Option<LeaderEpoch>,
    _cancel_on_drop: Option<oneshot::Sender<()>>,
}

pub(super) struct Ports {
    shared: Arc<Shared>,
    events: Events,
    /// By broker and broker epoch.
    watches: BTreeMap<(NodeId, i64), Watch>,
    seen: Arc<Metadata>,
}

impl Ports {
    pub fn new(shared: &Arc<Shared>, events: &Events) -> Self {
        Self { shared: shared.clone(), events: events.clone(), watches: BTreeMap::new(), seen: Arc::default() }
    }

    /// Makes the watches match the brokers that are unfenced in `metadata`.
    pub fn watch_unfenced(&mut self, metadata: Arc<Metadata>) {
        if Arc::ptr_eq(&metadata, &self.seen) {
            return;
        }
        let mut former = std::mem::take(&mut self.watches);
        for broker in metadata.image.brokers().filter(|broker| !broker.is_fenced()) {
            let key = (broker.id(), broker.epoch());
            if let Some(watch) = former.remove(&key).or_else(|| self.begin_watch(broker)) {
                self.watches.insert(key, watch);
            }
        }
        self.seen = metadata;
    }

    fn begin_watch(&self, broker: &Broker) -> Option<Watch> {
        if broker.id() == self.shared.id {
            let is_former_self = broker.incarnation_id() != self.shared.incarnation_id;
            return is_former_self.then_some(Watch {
                refuses_until: Instant::NEVER,
                told_in: None,
                _cancel_on_drop: None,
            });
        }
        let internal = broker.endpoint(&self.shared.config.inter_broker_listener_name);
        let endpoint = internal.or_else(|| broker.listeners().map(|(_, endpoint)| endpoint).next())?;
        let (events, epoch, broker) = (self.events.clone(), broker.epoch(), broker.id());
        let report = move |refuses: bool| {
            if !refuses {
                tracing::info!("Watching the port of broker {broker}, to fence it at once if it dies");
            }
            events.send(Event::Port { broker, epoch, refuses }).ok();
        };
        let (cancel, cancelled) = oneshot::channel();
        let watching = watch(self.shared.clone(), endpoint, report);
        self.shared.spawn(Lane::Control, async move {
            either(cancelled, watching).await.ok();
        });
        Some(Watch { refuses_until: Instant::ZERO, told_in: None, _cancel_on_drop: Some(cancel) })
    }

    pub fn note(&mut self, broker: NodeId, epoch: i64, refuses: bool) {
        let Some(watch) = self.watches.get_mut(&(broker, epoch)) else { return };
        if refuses {
            (watch.refuses_until, watch.told_in) = (Instant::NEVER, None);
        } else {
            watch.refuses_until = watch.refuses_until.min(self.shared.after(MEMORY));
        }
    }

    /// The brokers, with their epochs, whose refusal the controller of `epoch` has not heard of.
    pub fn take_refusals(&mut self, epoch: LeaderEpoch) -> Vec<(NodeId, i64)> {
        let now = self.shared.now().instant;
        let refusing = self.watches.iter_mut().filter(|(_, watch)| now < watch.refuses_until);
        refusing.filter_map(|(key, watch)| (watch.told_in.replace(epoch) != Some(epoch)).then_some(*key)).collect()
    }
}

/// Holds a connection to `endpoint`, and reports whether the port refuses. Nothing is sent, so the listener's
/// security does not matter.
async fn watch(shared: Arc<Shared>, endpoint: Endpoint, report: impl Fn(bool)) {
    let (mut reached, mut pause) = (false, SHORTEST_PAUSE);
    loop {
        match shared.until(shared.after(CONNECT_TIMEOUT), shared.host.connect(None, &endpoint)).await {
            Some(Ok(mut link)) => {
                if !std::mem::replace(&mut reached, true) {
                    pause = SHORTEST_PAUSE;
                    report(false);
                }
                let lasting = shared.after(LONGEST_PAUSE);
                link.closed().await;
                if shared.now().instant >= lasting {
                    pause = SHORTEST_PAUSE;
                }
            }
            Some(Err(error)) if reached && error.kind() == io::ErrorKind::ConnectionRefused => {
                reached = false;
                report(true);
            }
            _ => {}
        }
        shared.sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
