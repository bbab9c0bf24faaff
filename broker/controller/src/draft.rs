//! A decision in the making: the records so far, and the image that they give.

use std::cell::OnceCell;

use bytes::Bytes;
use kraftd_config::{BrokerConfig, TopicConfig};
use kraftd_metadata::{Broker, ConfigResource, Image, MetadataVersion, feature};
use kraftd_protocol::MetadataRecord;
use kraftd_wire::{ApiError, BrokerEpoch, ErrorCode, NodeId};

use crate::Settings;
use crate::controller::SoftState;

/// The values of the records of one batch of the metadata log.
pub type Batch = Vec<Bytes>;

pub(crate) const MAX_BATCH_RECORDS: usize = 10_000;
/// Kafka's voters take batches of 8 MiB. The rest is room for the headers of the batch and of its records.
pub(crate) const MAX_BATCH_VALUE_BYTES: usize = (8 << 20) - 32 * MAX_BATCH_RECORDS;

/// Each record is replayed as it is pushed, so every step of a decision sees the steps before it.
pub struct Draft<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) soft: &'a mut SoftState,
    image: Image,
    records: Vec<Bytes>,
    notices: Notices,
    config: OnceCell<BrokerConfig>,
}

/// Lines for the log, which hold only if the records are kept.
#[derive(Default)]
#[must_use]
pub(crate) struct Notices(Vec<Box<dyn FnOnce()>>);

impl Notices {
    pub fn log(self) {
        self.0.into_iter().for_each(|line| line());
    }
}

impl<'a> Draft<'a> {
    pub(crate) fn new(settings: &'a Settings, image: Image, soft: &'a mut SoftState) -> Self {
        Self { settings, soft, image, records: Vec::new(), notices: Notices::default(), config: OnceCell::new() }
    }

    pub(crate) fn push(&mut self, record: impl Into<MetadataRecord>) {
        let record = record.into();
        self.records.push(self.metadata_version().encode(&record));
        self.image.replay(&record).expect("the controller writes only records that fit its image");
        if matches!(record, MetadataRecord::Config(_)) {
            self.config.take();
        }
    }

    /// Has `line` logged, unless the decision is refused or was only to be validated.
    pub(crate) fn notice(&mut self, line: impl FnOnce() + 'static) {
        self.notices.0.push(Box::new(line));
    }

    pub(crate) fn finish(self) -> (Image, Vec<Bytes>, Notices) {
        (self.image, self.records, self.notices)
    }

    /// Runs `decide`, and takes its records back if the request was to be validated only.
    pub(crate) fn unless_validating<T>(&mut self, validate_only: bool, decide: impl FnOnce(&mut Self) -> T) -> T {
        let image = self.image.clone();
        let count = self.records.len();
        let noticed = self.notices.0.len();
        let result = decide(self);
        if validate_only {
            self.image = image;
            self.records.truncate(count);
            self.notices.0.truncate(noticed);
            self.config.take();
        }
        result
    }

    pub(crate) fn image(&self) -> &Image {
        &self.image
    }

    pub(crate) fn record_count(&self) -> i64 {
        self.records.len() as i64
    }

    pub(crate) fn metadata_version(&self) -> MetadataVersion {
        self.image.metadata_version().unwrap_or(MetadataVersion::MINIMUM)
    }

    pub(crate) fn has_elr(&self) -> bool {
        self.image.feature_level(feature::ELR_VERSION) > 0
    }

    /// This node's settings, under the dynamic ones.
    pub(crate) fn config(&self) -> &BrokerConfig {
        self.config.get_or_init(|| {
            let cluster = self.image.configs(&ConfigResource::cluster());
            let node = self.image.configs(&ConfigResource::broker(self.settings.node_id));
            self.settings.config.with_dynamic(cluster.iter(), node.iter())
        })
    }

    pub(crate) fn topic_config(&self, topic: &str) -> TopicConfig {
        self.config().topic(self.image.configs(&ConfigResource::topic(topic)).iter())
    }

    /// The broker, if `epoch` is that of its current registration.
    pub(crate) fn broker_at(&self, id: NodeId, epoch: BrokerEpoch) -> Result<&Broker, ApiError> {
        let stale = || ErrorCode::STALE_BROKER_EPOCH.with(format!("Broker {id} is not registered at epoch {epoch}."));
        self.image.broker(id).filter(|broker| broker.epoch() == epoch).ok_or_else(stale)
    }
}

/// As few batches as hold `records`, in order.
pub(crate) fn into_batches(records: Vec<Bytes>) -> Vec<Batch> {
    let mut batches: Vec<Batch> = Vec::new();
    let mut bytes = 0;
    for record in records {
        bytes += record.len();
        match batches.last_mut() {
            Some(batch) if batch.len() < MAX_BATCH_RECORDS && bytes <= MAX_BATCH_VALUE_BYTES => batch.push(record),
            _ => {
                bytes = record.len();
                batches.push(vec![record]);
            }
        }
    }
    batches
}
