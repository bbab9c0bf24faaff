//! Notices a broker's death long before its session ends, by watching its port and its lines.
//!
//! Every controller watches, not only the active one. When a node with both roles dies, its successor as controller
//! could otherwise never have reached the broker's port, and a port that was never reached proves nothing.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use kraftd_controller::Absence;
use kraftd_metadata::Broker;
use kraftd_wire::{BrokerEpoch, Endpoint, Instant, LeaderEpoch, NodeId, Uuid};

use super::event::{Event, Events};
use super::lines::OpenLines;
use super::presence::{Port, Presence};
use crate::host::Lane;
use crate::race::unless;
use crate::shared::{Metadata, Shared};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A refusal counts until the port is reached again, so that is tried often.
const PAUSE_WHILE_REFUSED: Duration = Duration::from_millis(20);

/// A watch ends when its broker is fenced.
struct Watch {
    incarnation: Uuid,
    port: Port,
    presence: Presence,
    /// What the controller of that epoch has been told. A later one may find that its records were lost.
    told: Option<(LeaderEpoch, Absence)>,
    _cancel_on_drop: Option<oneshot::Sender<()>>,
}

pub(super) struct Ports {
    shared: Arc<Shared>,
    events: Events,
    lines: OpenLines,
    watches: BTreeMap<(NodeId, BrokerEpoch), Watch>,
    seen: Arc<Metadata>,
}

impl Ports {
    pub fn new(shared: &Arc<Shared>, events: &Events, lines: OpenLines) -> Self {
        Self { shared: shared.clone(), events: events.clone(), lines, watches: BTreeMap::new(), seen: Arc::default() }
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
        let incarnation = broker.incarnation_id();
        let unwatched = Watch {
            incarnation,
            port: Port::Unreached,
            presence: Presence::Unproven,
            told: None,
            _cancel_on_drop: None,
        };
        if broker.id() == self.shared.id {
            let is_former_self = incarnation != self.shared.incarnation_id;
            return is_former_self.then_some(Watch { presence: Presence::Gone, ..unwatched });
        }
        let internal = broker.endpoint(&self.shared.config.inter_broker_listener_name);
        let endpoint = internal.or_else(|| broker.listeners().map(|(_, endpoint)| endpoint).next())?;
        let events = self.events.clone();
        let epoch = broker.epoch();
        let broker = broker.id();
        let report = move |port| drop(events.send(Event::Port { broker, epoch, port }));
        let (cancel, cancelled) = oneshot::channel();
        let watching = watch(self.shared.clone(), endpoint, report);
        self.shared.spawn(Lane::Control, async move {
            unless(cancelled, watching).await;
        });
        Some(Watch { _cancel_on_drop: Some(cancel), ..unwatched })
    }

    pub fn note(&mut self, broker: NodeId, epoch: BrokerEpoch, port: Port) {
        if let Some(watch) = self.watches.get_mut(&(broker, epoch)) {
            watch.port = port;
        }
    }

    /// Draws the conclusions from what the ports and the lines show now.
    pub fn review(&mut self, now: Instant) {
        for ((broker, _), watch) in &mut self.watches {
            let presence = watch.presence.next(watch.port, self.lines.has(watch.incarnation), now);
            if (watch.presence, presence) == (Presence::Unproven, Presence::Present) {
                tracing::info!("Watching the port of broker {broker}, to fence it at once if it dies");
            }
            watch.presence = presence;
            watch.told.take_if(|_| !presence.is_absent());
        }
        let absent = self.watches.values().filter(|watch| watch.presence.is_absent()).count();
        let brokers = self.seen.image.brokers().filter(|broker| !broker.is_fenced()).count();
        for watch in self.watches.values_mut() {
            watch.presence = watch.presence.among(absent, brokers);
        }
    }

    /// When the next review is due, if nothing happens before.
    pub fn next_deadline(&self) -> Instant {
        self.watches.values().map(|watch| watch.presence.deadline()).min().unwrap_or(Instant::NEVER)
    }

    /// The brokers, with their epochs, of whose absence the controller of `epoch` has not heard.
    pub fn take_absences(&mut self, epoch: LeaderEpoch) -> Vec<(NodeId, BrokerEpoch, Absence)> {
        let absent = self.watches.iter_mut().filter(|(_, watch)| watch.presence.is_absent());
        let news = absent.filter_map(|(&(broker, broker_epoch), watch)| {
            let absence = if watch.presence == Presence::Gone { Absence::Gone } else { Absence::PortRefuses };
            (watch.told.replace((epoch, absence)) != Some((epoch, absence))).then_some((broker, broker_epoch, absence))
        });
        news.collect()
    }
}

/// Holds a connection to `endpoint`, and reports whether the port refuses. Nothing is sent, so the listener's
/// security does not matter.
async fn watch(shared: Arc<Shared>, endpoint: Endpoint, report: impl Fn(Port)) {
    let mut port = Port::Unreached;
    let mut pause = SHORTEST_PAUSE;
    loop {
        match shared.until(shared.after(CONNECT_TIMEOUT), shared.host.connect(None, &endpoint)).await {
            Some(Ok(mut link)) => {
                if std::mem::replace(&mut port, Port::Open) != Port::Open {
                    pause = SHORTEST_PAUSE;
                    report(port);
                }
                let lasting = shared.after(LONGEST_PAUSE);
                link.closed().await;
                if shared.now().instant >= lasting {
                    pause = SHORTEST_PAUSE;
                }
            }
            Some(Err(error)) if port == Port::Open && error.kind() == io::ErrorKind::ConnectionRefused => {
                port = Port::Refusing;
                report(port);
            }
            _ => {}
        }
        shared.sleep(pause).await;
        pause = (pause * 2).min(if port == Port::Refusing { PAUSE_WHILE_REFUSED } else { LONGEST_PAUSE });
    }
}
