//! Creating a topic because somebody asked about it: the coordinators' topics, a streams group's, and any other if
//! the settings allow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kraftd_config::{BrokerConfig, broker as keys};
use kraftd_protocol::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kraftd_protocol::{CreateTopicsRequest, CreateTopicsResponse};
use kraftd_wire::ErrorCode;
use parking_lot::Mutex;

use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::forwarder::{Forwarded, Forwarder};
use crate::host::Lane;
use crate::internal_topics::{OFFSETS_TOPIC, SHARE_STATE_TOPIC, TIERING_TOPIC, TRANSACTIONS_TOPIC};
use crate::shared::Shared;

/// Every supported controller serves it.
const CREATE_TOPICS_VERSION: i16 = 7;
/// A client that asks for more gets the rest when it asks again.
const MAX_TOPICS_AT_ONCE: usize = 100;
/// Clients ask again at once, and would fill the controller's queue and the log with the same failure.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const MAX_REMEMBERED_FAILURES: usize = 1000;
const EXISTS: [ErrorCode; 2] = [ErrorCode::NONE, ErrorCode::TOPIC_ALREADY_EXISTS];

/// Has the controller create topics, without making anyone wait for it.
pub(crate) struct TopicCreator {
    shared: Arc<Shared>,
    signals: Arc<BrokerSignals>,
    forwarder: Arc<Forwarder>,
    under_way: Mutex<BTreeSet<String>>,
    /// By topic, why the last try failed.
    failures: Mutex<BTreeMap<String, String>>,
}

impl TopicCreator {
    pub fn new(shared: &Arc<Shared>, signals: &Arc<BrokerSignals>, forwarder: &Arc<Forwarder>) -> Self {
        Self {
            shared: shared.clone(),
            signals: signals.clone(),
            forwarder: forwarder.clone(),
            under_way: Mutex::default(),
            failures: Mutex::default(),
        }
    }

    /// Has a coordinator's topic created in the background, unless it exists.
    pub fn ensure_topic(self: &Arc<Self>, name: &str) {
        if self.signals.applied.peek().image.topic(name).is_none() {
            self.begin(None, vec![creatable(&self.shared.config.settings, name)]);
        }
    }

    /// Has topics created in the background, in the name of the client that asked about them.
    pub fn create_for<'a>(self: &Arc<Self>, call: &Call, names: impl Iterator<Item = &'a str>) {
        let topics = names.take(self.room()).map(|name| creatable(&self.shared.config.settings, name));
        self.begin(Some(call), topics.collect());
    }

    /// Has a share group's dead-letter topic created in the background.
    pub fn create_dead_letter_topic(self: &Arc<Self>, name: &str) {
        let settings = [("errors.deadletterqueue.group.enable", "true"), ("message.timestamp.type", "CreateTime")];
        let configs = settings.map(|(name, value)| setting(name, value.to_owned())).into();
        self.begin(None, vec![CreatableTopic { configs, ..creatable(&self.shared.config.settings, name) }]);
    }

    /// Has topics created with the settings that the client has given. Returns why earlier tries have failed.
    pub fn create_described(self: &Arc<Self>, call: &Call, topics: &[CreatableTopic]) -> Vec<String> {
        self.begin(Some(call), topics.iter().take(self.room()).cloned().collect());
        let failures = self.failures.lock();
        topics.iter().filter_map(|topic| Some(format!("{} ({})", topic.name, failures.get(&topic.name)?))).collect()
    }

    fn room(&self) -> usize {
        MAX_TOPICS_AT_ONCE.saturating_sub(self.under_way.lock().len())
    }

    fn begin(self: &Arc<Self>, call: Option<&Call>, mut topics: Vec<CreatableTopic>) {
        topics.retain(|topic| self.under_way.lock().insert(topic.name.clone()));
        if !topics.is_empty() {
            self.shared.spawn(Lane::Data, self.clone().create(call.cloned(), topics));
        }
    }

    fn remember_failures(&self, response: &CreateTopicsResponse) {
        let mut failures = self.failures.lock();
        if failures.len() >= MAX_REMEMBERED_FAILURES {
            failures.clear();
        }
        for topic in &response.topics {
            if EXISTS.contains(&topic.error_code) {
                failures.remove(&topic.name);
            } else {
                let reason = topic.error_message.clone().unwrap_or_else(|| topic.error_code.to_string());
                failures.insert(topic.name.clone(), reason);
            }
        }
    }

    async fn create(self: Arc<Self>, call: Option<Call>, topics: Vec<CreatableTopic>) {
        let names = Vec::from_iter(topics.iter().map(|topic| topic.name.clone()));
        let request = CreateTopicsRequest { topics, ..Default::default() };
        let first_error =
            |response: &CreateTopicsResponse| response.topics.first().map_or(ErrorCode::NONE, |topic| topic.error_code);
        let answer = match &call {
            Some(call) => self.forwarder.send_for(call, &request, CREATE_TOPICS_VERSION).await,
            None => self.forwarder.send(&request, first_error).await,
        };
        let response = answer.unwrap_or_else(|error| request.failed(CREATE_TOPICS_VERSION, error));
        self.remember_failures(&response);
        if let Some(failed) = response.topics.iter().find(|topic| !EXISTS.contains(&topic.error_code)) {
            let reason = failed.error_message.as_deref().unwrap_or_default();
            tracing::warn!(topic = failed.name, error = %failed.error_code, reason, "Could not create a topic automatically");
            self.shared.sleep(PAUSE_AFTER_FAILURE).await;
        }
        self.under_way.lock().retain(|name| !names.contains(name));
    }
}

fn creatable(config: &BrokerConfig, name: &str) -> CreatableTopic {
    let compacted = |compression: &str, segment_bytes: i32| {
        vec![
            ("cleanup.policy", "compact".to_owned()),
            ("compression.type", compression.to_owned()),
            ("segment.bytes", segment_bytes.to_string()),
        ]
    };
    let (num_partitions, replication_factor, configs) = match name {
        OFFSETS_TOPIC => (
            config.get(keys::OFFSETS_TOPIC_NUM_PARTITIONS),
            config.get(keys::OFFSETS_TOPIC_REPLICATION_FACTOR),
            compacted("producer", config.get(keys::OFFSETS_TOPIC_SEGMENT_BYTES)),
        ),
        TRANSACTIONS_TOPIC => {
            let mut configs = compacted("uncompressed", config.get(keys::TRANSACTION_STATE_LOG_SEGMENT_BYTES));
            configs.push(("min.insync.replicas", config.get(keys::TRANSACTION_STATE_LOG_MIN_ISR).to_string()));
            configs.push(("unclean.leader.election.enable", "false".to_owned()));
            let partitions = config.get(keys::TRANSACTION_STATE_LOG_NUM_PARTITIONS);
            (partitions, config.get(keys::TRANSACTION_STATE_LOG_REPLICATION_FACTOR), configs)
        }
        SHARE_STATE_TOPIC => {
            let (factor, min_isr) = share_state_replication(config);
            let configs = vec![
                ("cleanup.policy", "delete".to_owned()),
                ("compression.type", "producer".to_owned()),
                ("segment.bytes", config.get(keys::SHARE_COORDINATOR_STATE_TOPIC_SEGMENT_BYTES).to_string()),
                ("min.insync.replicas", min_isr.to_string()),
                ("retention.ms", "-1".to_owned()),
            ];
            (config.get(keys::SHARE_COORDINATOR_STATE_TOPIC_NUM_PARTITIONS), factor, configs)
        }
        TIERING_TOPIC => {
            let factor = config.get(keys::RLMM_CONFIG_REMOTE_LOG_METADATA_TOPIC_REPLICATION_FACTOR);
            let min_isr = config.get(keys::RLMM_CONFIG_REMOTE_LOG_METADATA_TOPIC_MIN_ISR);
            let configs = vec![
                ("cleanup.policy", "delete".to_owned()),
                ("min.insync.replicas", min_isr.to_string()),
                ("remote.storage.enable", "false".to_owned()),
                // The brokers' own limit or an unclean election would lose the only record of where a segment is.
                ("retention.bytes", "-1".to_owned()),
                ("retention.ms", config.get(keys::RLMM_CONFIG_REMOTE_LOG_METADATA_TOPIC_RETENTION_MS).to_string()),
                ("unclean.leader.election.enable", "false".to_owned()),
            ];
            (config.get(keys::RLMM_CONFIG_REMOTE_LOG_METADATA_TOPIC_NUM_PARTITIONS), factor, configs)
        }
        _ => {
            // What this broker's file does not set is left to the controller's.
            let partitions = config.is_set(keys::NUM_PARTITIONS).then(|| config.get(keys::NUM_PARTITIONS));
            let factor =
                config.is_set(keys::DEFAULT_REPLICATION_FACTOR).then(|| config.get(keys::DEFAULT_REPLICATION_FACTOR));
            (partitions.unwrap_or(-1), factor.unwrap_or(-1).try_into().unwrap_or(i16::MAX), Vec::new())
        }
    };
    let configs = configs.into_iter().map(|(name, value)| setting(name, value));
    CreatableTopic {
        name: name.to_owned(),
        num_partitions,
        replication_factor,
        configs: configs.collect(),
        ..Default::default()
    }
}

fn setting(name: &str, value: String) -> CreatableTopicConfig {
    CreatableTopicConfig { name: name.into(), value: Some(value), ..Default::default() }
}

/// A small cluster's settings may be older than share groups. Where they are silent, the state gets no more replicas
/// than the other coordinators' topics, and so can be created.
fn share_state_replication(config: &BrokerConfig) -> (i16, i32) {
    let mut factor = config.get(keys::SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR);
    if !config.is_set(keys::SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR) {
        factor = factor.min(config.get(keys::OFFSETS_TOPIC_REPLICATION_FACTOR));
    }
    let mut min_isr = config.get(keys::SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR).into();
    if !config.is_set(keys::SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR) {
        min_isr = config.get(keys::TRANSACTION_STATE_LOG_MIN_ISR).min(min_isr).min(factor.into());
    }
    (factor, min_isr)
}
