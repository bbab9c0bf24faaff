//! A broker's standing with the controller: registration, heartbeats and controlled shutdown. It runs on the
//! control lane and takes no partition's lock, so nothing that happens to the data can cost the broker its session.

use std::sync::Arc;
use std::time::Duration;

use kraftd_config::broker as key;
use kraftd_metadata::feature;
use kraftd_protocol::broker_registration_request::{Feature, Listener};
use kraftd_protocol::{BrokerHeartbeatRequest, BrokerHeartbeatResponse, BrokerRegistrationRequest};
use kraftd_wire::{BrokerEpoch, ErrorCode, Instant, Offset, millis};

use crate::broker_signals::{BrokerSignals, Phase};
use crate::logdirs::LogDirs;
use crate::peer::{Dialer, HEARTBEAT};
use crate::race::{race, unless};
use crate::shared::{Fatal, Metadata, Shared};
use crate::signal::Signal;
use crate::to_controller::ToController;

const REGISTRATION_BACKOFF: Duration = Duration::from_millis(100);
/// Between heartbeats while the broker waits to be unfenced or to be let go.
const EAGER_INTERVAL: Duration = Duration::from_millis(20);
/// A controlled shutdown ends when no controller has answered for this long, and after the longer time in any case.
const SHUTDOWN_SILENCE: Duration = Duration::from_secs(5);
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(300);

pub(crate) struct Lifecycle {
    shared: Arc<Shared>,
    signals: Arc<BrokerSignals>,
    log_dirs: Arc<LogDirs>,
    controller: ToController,
    interval: Duration,
    /// The metadata offset in the last heartbeat.
    reported: Offset,
    last_error: ErrorCode,
}

impl Lifecycle {
    pub fn new(shared: &Arc<Shared>, dialer: &Dialer, signals: &Arc<BrokerSignals>, log_dirs: &Arc<LogDirs>) -> Self {
        Self {
            shared: shared.clone(),
            signals: signals.clone(),
            log_dirs: log_dirs.clone(),
            controller: ToController::new(dialer, HEARTBEAT),
            interval: millis(shared.config.settings.get(key::BROKER_HEARTBEAT_INTERVAL_MS)).max(EAGER_INTERVAL),
            reported: Offset::NONE,
            last_error: ErrorCode::NONE,
        }
    }

    /// Keeps the broker in the cluster until `stopping`, and then hands its partitions over.
    pub async fn run(mut self, stopping: &Signal<bool>) -> Result<(), Fatal> {
        if let Some(failure) = unless(stopping.wait_until(|stopping| **stopping), self.stay()).await {
            return failure;
        }
        let is_registered = self.signals.epoch.peek().known().is_some();
        if is_registered && self.shared.config.settings.get(key::CONTROLLED_SHUTDOWN_ENABLE) {
            self.leave().await;
        }
        Ok(())
    }

    async fn stay(&mut self) -> Result<(), Fatal> {
        let epoch = self.register().await?;
        self.signals.epoch.set(epoch);
        loop {
            let phase = self.signals.phase.get();
            let sent_at = self.shared.now().instant;
            let fenced = self.beat(false, sent_at + self.interval * 2).await.is_none_or(|it| it.is_fenced);
            self.defend_registration().await?;
            let waits_for_unfencing = fenced && *phase == Phase::Serving && self.last_error.is_ok();
            let next = sent_at + if waits_for_unfencing { EAGER_INTERVAL * 5 } else { self.interval };
            let news = self.signals.applied.wait_until(|applied| self.is_awaited(applied));
            self.shared.until(next, race(self.signals.phase.changed_from(&phase), news)).await;
        }
    }

    /// Whether someone waits to hear that this broker has applied `metadata`: itself, to be unfenced, or another
    /// broker, which may stop only once all have seen its leaderships go.
    fn is_awaited(&self, metadata: &Metadata) -> bool {
        let waits = |it: &kraftd_metadata::Broker| {
            if it.id() == self.shared.id { it.is_fenced() } else { it.in_controlled_shutdown() && !it.is_fenced() }
        };
        metadata.offset > self.reported && metadata.image.brokers().any(waits)
    }

    /// Gives way to another process that serves under this id. One that has only registered may be this one's dead
    /// predecessor, whose request came late; the controller refuses to replace it for as long as it has a session.
    async fn defend_registration(&mut self) -> Result<(), Fatal> {
        let shared = &self.shared;
        let metadata = shared.metadata.get();
        let Some(newer) = metadata.image.broker(shared.id).filter(|it| it.epoch() > **self.signals.epoch.peek()) else {
            return Ok(());
        };
        if newer.incarnation_id() != shared.incarnation_id && !newer.is_fenced() {
            return Err(Fatal(format!(
                "Another process has registered as broker {}, so this one stops. Give each node its own node.id.",
                shared.id
            )));
        }
        if let Ok(registered) = self.ask_to_register(self.interval).await {
            tracing::warn!("Registered again, in place of a process with this node.id that never served");
            self.signals.epoch.set(registered);
        }
        Ok(())
    }

    async fn ask_to_register(&mut self, limit: Duration) -> Result<BrokerEpoch, ErrorCode> {
        let request = registration(&self.shared, &self.log_dirs);
        let deadline = self.shared.after(limit);
        let response = self.controller.call(&request, deadline, |it| it.error_code).await?;
        response.error_code.into_result().map(|()| response.broker_epoch)
    }

    /// Waits for a controller for as long as it takes, but not for one that keeps refusing.
    async fn register(&mut self) -> Result<BrokerEpoch, Fatal> {
        let shared = self.shared.clone();
        let patience = millis(shared.config.settings.get(key::INITIAL_BROKER_REGISTRATION_TIMEOUT_MS));
        let mut give_up_at = None;
        loop {
            match self.ask_to_register(self.interval * 5).await {
                Ok(epoch) => return Ok(epoch),
                Err(ErrorCode::REQUEST_TIMED_OUT) => tracing::warn!("no active controller has answered yet; waiting"),
                Err(code) => {
                    let refusal = format!("The controller refuses to register broker {}: {}", shared.id, explain(code));
                    if give_up_at.is_none() {
                        tracing::info!("{refusal} Trying again for {patience:?}.");
                    }
                    if shared.now().instant >= *give_up_at.get_or_insert(shared.after(patience)) {
                        return Err(Fatal(refusal));
                    }
                    shared.sleep(REGISTRATION_BACKOFF).await;
                }
            }
        }
    }

    async fn beat(&mut self, want_shut_down: bool, deadline: Instant) -> Option<BrokerHeartbeatResponse> {
        let applied = self.signals.applied.get();
        let cordons = applied.image.metadata_version().is_some_and(|version| version.has_cordoned_log_dirs());
        self.reported = applied.offset;
        let request = BrokerHeartbeatRequest {
            broker_id: self.shared.id,
            broker_epoch: **self.signals.epoch.peek(),
            current_metadata_offset: applied.offset,
            want_fence: **self.signals.phase.peek() != Phase::Serving,
            want_shut_down,
            offline_log_dirs: self.log_dirs.offline_ids(),
            cordoned_log_dirs: cordons.then(|| self.log_dirs.cordoned_ids(&applied.image)),
            ..Default::default()
        };
        let response = self.controller.call(&request, deadline, |it| it.error_code).await;
        let response = response.and_then(|it| it.error_code.into_result().map(|()| it));
        let error = response.as_ref().err().copied().unwrap_or_default();
        if std::mem::replace(&mut self.last_error, error) != error && error.is_error() {
            tracing::warn!(%error, "heartbeats to the controller fail");
        }
        if let Some(served) =
            self.controller.served().filter(|&it| Some(it) != self.signals.controller_apis.peek().as_ref().as_ref())
        {
            self.signals.controller_apis.set(Some(served.clone()));
        }
        response.ok()
    }

    async fn leave(&mut self) {
        let shared = self.shared.clone();
        let limit = shared.after(SHUTDOWN_LIMIT);
        while shared.now().instant < limit {
            match self.beat(true, shared.after(SHUTDOWN_SILENCE)).await {
                Some(response) if response.should_shut_down => return,
                Some(_) => shared.sleep(EAGER_INTERVAL).await,
                None => break,
            }
        }
        tracing::warn!("stopping without the controller's word that other brokers have taken over");
    }
}

fn registration(shared: &Shared, log_dirs: &LogDirs) -> BrokerRegistrationRequest {
    let listeners = shared.config.broker_listeners.iter().filter_map(|listener| {
        let advertised = listener.advertised.clone()?;
        Some(Listener {
            name: listener.name.clone(),
            host: advertised.host,
            port: advertised.port,
            security_protocol: listener.protocol.id(),
            ..Default::default()
        })
    });
    let features = feature::ALL.iter().filter(|feature| *feature.supported.end() > 0).map(|feature| Feature {
        name: feature.name.to_owned(),
        min_supported_version: *feature.supported.start(),
        max_supported_version: *feature.supported.end(),
        ..Default::default()
    });
    BrokerRegistrationRequest {
        broker_id: shared.id,
        cluster_id: shared.cluster_id.clone(),
        incarnation_id: shared.incarnation_id,
        listeners: listeners.collect(),
        features: features.collect(),
        rack: shared.config.rack.clone(),
        log_dirs: log_dirs.online_ids(),
        previous_broker_epoch: log_dirs.previous_broker_epoch(),
        ..Default::default()
    }
}

fn explain(code: ErrorCode) -> String {
    let cause = match code {
        ErrorCode::DUPLICATE_BROKER_REGISTRATION => {
            "a process with this node.id still has a session. If it has died, that ends within broker.session.timeout.ms; \
             if not, give each node its own node.id."
        }
        ErrorCode::UNSUPPORTED_VERSION => {
            "the cluster uses a feature level that kraftd lacks. `kafka-features describe` lists them: share.version \
             must be 0, and metadata.version from 3.9-IV0 to 4.4-IV2."
        }
        ErrorCode::INVALID_REGISTRATION => {
            "another broker has one of its directory ids, as happens when a directory is copied. Use an empty one."
        }
        _ => "the active controller's log has the cause.",
    };
    format!("{code}: {cause}")
}
