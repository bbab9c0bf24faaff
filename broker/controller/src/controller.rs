//! The active controller: its state, its activation, and the ways into it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use kraftd_auth::quota::Usage;
use kraftd_auth::token::{TokenKey, fingerprint};
use kraftd_config::{BrokerConfig, broker};
use kraftd_metadata::{Broker, Image, Loader, MetadataVersion, ReplayError, bootstrap_records};
use kraftd_protocol::{AbortTransactionRecord, BeginTransactionRecord, EndTransactionRecord, MetadataRecord, Request};
use kraftd_wire::{ApiError, BrokerEpoch, ErrorCode, Instant, NodeId, Now, Offset, millis};

use crate::draft::{Batch, Draft, MAX_BATCH_VALUE_BYTES, into_batches};
use crate::sessions::{Absence, Sessions};

/// How often offline partitions are looked at again, should no broker's return have done it.
const OFFLINE_CHECK_INTERVAL: Duration = Duration::from_secs(300);

/// What a controller knows from outside the metadata log.
#[derive(Debug, Clone)]
pub struct Settings {
    pub cluster_id: String,
    pub node_id: NodeId,
    /// This node's properties file.
    pub config: BrokerConfig,
}

/// What the controller asks of the quorum that it leads.
pub trait Quorum {
    /// Where the next record will land.
    fn log_end_offset(&self) -> Offset;
    fn kraft_version(&self) -> i16;
    fn voters(&self) -> Vec<NodeId>;
    /// Raises `kraft.version`, which lives in the quorum's own records.
    fn upgrade_kraft_version(&mut self, level: i16, validate_only: bool) -> Result<(), ApiError>;
}

/// Records to append, and the response to send once they and all before them are committed.
#[derive(Debug)]
pub struct Outcome<T> {
    pub batches: Vec<Batch>,
    pub response: T,
}

/// A request that the active controller decides.
pub trait ControllerRequest: Request {
    /// Whether the records must land all or not at all, which also limits how many there may be.
    const ATOMIC: bool;

    /// The response that fails the whole request.
    fn refuse(&self, version: i16, error: &ApiError) -> Self::Response;

    /// For [`Controller::handle`] alone. An error discards the draft.
    #[doc(hidden)]
    fn decide(&self, draft: &mut Draft, call: Call) -> Result<Self::Response, ApiError>;
}

/// Who has sent a request. For a forwarded one, that is the client and not the broker.
#[derive(Debug, Clone, Default)]
pub struct Sender {
    /// As `User:ann`.
    pub principal: String,
    pub client_id: String,
}

/// The circumstances of a request.
pub struct Call<'a> {
    pub(crate) version: i16,
    pub(crate) sender: &'a Sender,
    pub(crate) quorum: &'a mut dyn Quorum,
    pub(crate) now: Instant,
    pub(crate) unix_ms: i64,
}

/// Why a node cannot be the active controller.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ActivationError {
    #[error("the bootstrap records are unusable: {0}. Format this controller's empty storage again")]
    Bootstrap(#[from] ReplayError),
    #[error(
        "the cluster is at metadata.version level {0}, and kraftd needs {minimum} (level {level}) or later. \
         Raise it with kafka-features while Apache Kafka controllers lead",
        minimum = MetadataVersion::MINIMUM,
        level = MetadataVersion::MINIMUM.level()
    )]
    TooOld(i16),
}

/// What the log does not hold, and a new active controller starts afresh.
#[derive(Debug)]
pub(crate) struct SoftState {
    pub sessions: Sessions,
    pub rng: fastrand::Rng,
    pub next_offline_check: Instant,
    next_balance: Instant,
    next_token_sweep: Instant,
    /// `None` if delegation tokens are off.
    pub token_key: Option<TokenKey>,
    /// By the fingerprints of their HMACs.
    pub token_ids: BTreeMap<Vec<u8>, String>,
    pub mutations: Usage,
}

/// The controller of one leader epoch.
///
/// Its image includes every batch that it has returned. So the caller appends those, in order and before the next
/// call, or else drops the controller.
#[derive(Debug)]
pub struct Controller {
    settings: Settings,
    image: Image,
    soft: SoftState,
}

impl Controller {
    /// Takes over from `loader`, which has applied the whole log. `bootstrap` is used only if that held no metadata.
    ///
    /// Topic ids come from `seed`, so it must differ between activations.
    pub fn activate(
        settings: Settings,
        loader: &Loader,
        bootstrap: &[Bytes],
        seed: u64,
        now: Instant,
    ) -> Result<(Self, Vec<Batch>), ActivationError> {
        let mut sessions = Sessions::new(millis(settings.config.get(broker::BROKER_SESSION_TIMEOUT_MS)));
        for broker in loader.image().brokers() {
            if broker.is_fenced() {
                sessions.note_fencing(broker.id());
            } else {
                sessions.renew(broker.id(), Offset::NONE, now);
            }
        }
        // The last controller may have fenced these before their sessions ended, and held an unclean election back.
        for id in awaited_brokers(loader.image()) {
            sessions.renew(id, Offset::NONE, now);
            sessions.note_absence(id, Absence::Gone);
        }
        let token_key = TokenKey::new(settings.config.get(broker::DELEGATION_TOKEN_SECRET_KEY));
        let ids = loader.image().delegation_tokens().map(|token| &token.token_id);
        let token_ids = ids.filter_map(|id| Some((fingerprint(&token_key.as_ref()?.hmac(id)), id.clone()))).collect();
        let soft = SoftState {
            sessions,
            rng: fastrand::Rng::with_seed(seed),
            // The last controller may have stopped between unfencing a broker and electing it.
            next_offline_check: now,
            next_balance: next_balance(&settings.config, now),
            next_token_sweep: next_token_sweep(&settings.config, now),
            token_key,
            token_ids,
            mutations: Usage::new(mutation_burst(&settings.config)),
        };
        let mut controller = Self { settings, image: loader.image().clone(), soft };
        let mut records = Vec::new();
        if loader.in_transaction() {
            let abort = AbortTransactionRecord { reason: Some("Controller failover".into()), ..Default::default() };
            records.push(MetadataRecord::from(abort).encode(0));
        }
        if controller.image.features().next().is_none() {
            records.extend(controller.bootstrap(bootstrap)?);
        }
        match controller.image.metadata_version() {
            Some(version) if version.is_supported() => Ok((controller, into_batches(records))),
            _ => {
                Err(ActivationError::TooOld(controller.image.feature_level(kraftd_metadata::feature::METADATA_VERSION)))
            }
        }
    }

    fn bootstrap(&mut self, values: &[Bytes]) -> Result<Vec<Bytes>, ReplayError> {
        let defaults = bootstrap_records(MetadataVersion::LATEST, &Default::default());
        let defaults = defaults.expect("the defaults of the latest release are supported");
        let values = if values.is_empty() { &defaults } else { values };
        let mut loader = Loader::default();
        values.iter().try_for_each(|value| loader.apply(value.clone()))?;
        self.image = loader.image().clone();
        let min_isr = self.write(|draft| {
            if draft.has_elr() {
                draft.make_min_isr_cluster_wide();
            }
        });
        let begin = BeginTransactionRecord { name: Some("Bootstrap records".into()), ..Default::default() };
        let [begin, end] = [MetadataRecord::from(begin), EndTransactionRecord::default().into()];
        Ok([&[begin.encode(0)], values, &min_isr, &[end.encode(0)]].concat())
    }

    /// Decides one request.
    pub fn handle<R: ControllerRequest>(
        &mut self,
        request: &R,
        version: i16,
        sender: &Sender,
        quorum: &mut dyn Quorum,
        now: Now,
    ) -> Outcome<R::Response> {
        let mut draft = Draft::new(&self.settings, self.image.clone(), &mut self.soft);
        let decided =
            request.decide(&mut draft, Call { version, sender, quorum, now: now.instant, unix_ms: now.unix_ms });
        let (image, records, notices) = draft.finish();
        let oversized = records.iter().any(|record| record.len() > MAX_BATCH_VALUE_BYTES);
        let batches = into_batches(records);
        let error = match decided {
            Ok(_) if oversized || (R::ATOMIC && batches.len() > 1) => too_large(),
            Ok(response) => {
                self.image = image;
                notices.log();
                return Outcome { batches, response };
            }
            Err(error) => error,
        };
        tracing::info!(api = R::KEY.name(), %error, "Refused a request");
        Outcome { batches: Vec::new(), response: request.refuse(version, &error) }
    }

    /// When [`Self::handle_timeout`] has work to do.
    pub fn next_deadline(&self) -> Instant {
        let SoftState { sessions, next_balance, next_offline_check, next_token_sweep, .. } = &self.soft;
        sessions.next_expiry().min(*next_balance).min(*next_offline_check).min(*next_token_sweep)
    }

    /// Fences the brokers that have gone silent, holds the periodic elections that are due, and removes expired tokens.
    pub fn handle_timeout(&mut self, Now { instant: now, unix_ms }: Now) -> Vec<Batch> {
        let records = self.write(|draft| {
            for (id, session) in draft.soft.sessions.take_expired(now) {
                draft.fence(id, "its session has expired");
                // Unclean elections have waited for this.
                if session.absence == Some(Absence::Gone) {
                    draft.soft.next_offline_check = now;
                }
            }
            if draft.soft.next_offline_check <= now {
                draft.soft.next_offline_check = now + OFFLINE_CHECK_INTERVAL;
                draft.elect_for_offline_partitions();
            }
            if draft.soft.next_balance <= now {
                draft.soft.next_balance = next_balance(&draft.settings.config, now);
                draft.elect_preferred_leaders();
            }
            if draft.soft.next_token_sweep <= now {
                draft.soft.next_token_sweep = next_token_sweep(&draft.settings.config, now);
                draft.remove_expired_tokens(unix_ms);
            }
        });
        into_batches(records)
    }

    /// Takes a sign that the process which registered at `epoch` has ended. One that is gone is fenced.
    ///
    /// No sign proves death, so the session stays. While it does, only a process on the broker's own disks can take the
    /// id, and no replica that lacks the broker's records is elected in its place.
    pub fn handle_absence(&mut self, broker: NodeId, epoch: BrokerEpoch, absence: Absence) -> Vec<Batch> {
        let records = self.write(|draft| {
            if draft.broker_at(broker, epoch).is_ok() {
                draft.soft.sessions.note_absence(broker, absence);
                if absence == Absence::Gone {
                    draft.fence(broker, "its connections have closed and its port refuses");
                }
            }
        });
        into_batches(records)
    }

    /// The metadata with every returned batch applied, committed or not.
    pub fn image(&self) -> &Image {
        &self.image
    }

    fn write(&mut self, change: impl FnOnce(&mut Draft)) -> Vec<Bytes> {
        let mut draft = Draft::new(&self.settings, self.image.clone(), &mut self.soft);
        change(&mut draft);
        let (image, records, notices) = draft.finish();
        self.image = image;
        notices.log();
        records
    }
}

/// For a request that asks for more than one batch can hold.
pub(crate) fn too_large() -> ApiError {
    ErrorCode::POLICY_VIOLATION
        .with("The request changes more than fits in one batch of 10000 records and 8 MiB. Split it into several.")
}

/// The fenced brokers that have a complete replica of a partition without a leader.
fn awaited_brokers(image: &Image) -> BTreeSet<NodeId> {
    let partitions = image.topics().flat_map(|topic| topic.partitions()).map(|(_, partition)| partition);
    let offline = partitions.filter(|partition| partition.leader == NodeId::NONE);
    let complete = offline.flat_map(|partition| partition.isr.iter().chain(&partition.elr)).copied();
    complete.filter(|&id| image.broker(id).is_some_and(Broker::is_fenced)).collect()
}

fn next_balance(config: &BrokerConfig, now: Instant) -> Instant {
    let seconds = config.get(broker::LEADER_IMBALANCE_CHECK_INTERVAL_SECONDS).max(1).unsigned_abs();
    if config.get(broker::AUTO_LEADER_REBALANCE_ENABLE) { now + Duration::from_secs(seconds) } else { Instant::NEVER }
}

fn next_token_sweep(config: &BrokerConfig, now: Instant) -> Instant {
    now + millis(config.get(broker::DELEGATION_TOKEN_EXPIRY_CHECK_INTERVAL_MS))
}

/// Unlike the other quotas, this one can be saved up for all of its windows.
fn mutation_burst(config: &BrokerConfig) -> Duration {
    let window = Duration::from_secs(config.get(broker::CONTROLLER_QUOTA_WINDOW_SIZE_SECONDS).unsigned_abs().into());
    window * config.get(broker::CONTROLLER_QUOTA_WINDOW_NUM).unsigned_abs()
}
