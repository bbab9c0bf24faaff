//! Changes to dynamic configs, and the rules that keep eligible leader replicas safe across them.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_config::{client_metrics, topic};
use kraftd_metadata::{ConfigResource, ResourceKind};
use kraftd_protocol::ClearElrRecord;
use kraftd_wire::{ApiError, ErrorCode, Instant, NodeId};

use crate::config_edits::{AlterConfigs, ConfigEdits};
use crate::draft::Draft;
use crate::election::Election;
use crate::repeats::first_of_each;
use crate::topic_name::check_topic_name;

const MIN_ISR: &str = "min.insync.replicas";
const UNCLEAN_ELECTION: &str = "unclean.leader.election.enable";
const CORDONED_LOG_DIRS: &str = "cordoned.log.dirs";

/// Kafka cannot read a record with a longer string.
pub(crate) fn check_value_size(value: &str) -> Result<(), ApiError> {
    if i16::try_from(value.len()).is_err() {
        return Err(ErrorCode::INVALID_CONFIG.with("A config's value can have at most 32767 bytes."));
    }
    Ok(())
}

impl Draft<'_> {
    pub(crate) fn alter_configs<R: AlterConfigs>(&mut self, request: &R, now: Instant) -> R::Response {
        let mut response = R::Response::default();
        for (edits, repeated) in first_of_each(&request.edits(), |edits| &edits.resource) {
            let result = match repeated {
                true => Err(ErrorCode::INVALID_REQUEST.with("Duplicate resource.")),
                false => self.alter_resource(edits, now),
            };
            R::report(&mut response, &edits.resource, result.err().unwrap_or_default());
        }
        response
    }

    fn alter_resource(&mut self, edits: &ConfigEdits, now: Instant) -> Result<(), ApiError> {
        let resource = &edits.resource;
        check_resource(resource)?;
        let old = self.image().configs(resource).clone();
        let new = edits.applied_to(&old)?;
        let new_value = |key: &str| new.get(key).map(String::as_str);
        // A broker's config is written even when it is the same, which makes Kafka reload the file that it names.
        let named = edits.edits.iter().map(|edit| edit.key).filter(|_| resource.kind == ResourceKind::BROKER);
        let all = old.as_map().keys().chain(new.keys()).map(String::as_str);
        let written: BTreeSet<_> = all.filter(|key| old.get(key) != new_value(key)).chain(named).collect();

        written.iter().try_for_each(|key| self.check_write(resource, key, new_value(key)))?;
        self.check_configs(resource, &new)?;
        for key in &written {
            self.push(resource.record(key, new_value(key)));
        }
        if old.get(MIN_ISR) != new_value(MIN_ISR) && self.has_elr() {
            self.clear_elrs((resource.kind == ResourceKind::TOPIC).then_some(&resource.name));
        }
        if written.contains(UNCLEAN_ELECTION) {
            self.soft.next_offline_check = now;
        }
        Ok(())
    }

    /// Under another minimum the high watermark may pass the replicas that were eligible, in `topic` or in all.
    ///
    /// Without a leader it cannot move, and nothing else says who may lead again. The record spares no partition, so
    /// those get their replicas back in the same batch.
    fn clear_elrs(&mut self, topic: Option<&str>) {
        let before = self.image().clone();
        self.push(ClearElrRecord { topic_name: topic.unwrap_or_default().to_owned(), ..Default::default() });
        for topic in before.topics().filter(|it| topic.is_none_or(|name| *it.name == *name)) {
            for (index, offline) in topic.partitions().filter(|(_, partition)| partition.leader == NodeId::NONE) {
                self.change_partition(topic.id, index, self.rules(topic, Election::Clean), |partition| {
                    partition.elr.clone_from(&offline.elr);
                    partition.last_known_elr.clone_from(&offline.last_known_elr);
                });
            }
        }
    }

    fn check_write(&self, resource: &ConfigResource, key: &str, value: Option<&str>) -> Result<(), ApiError> {
        [key].into_iter().chain(value).try_for_each(check_value_size)?;
        let fault = match key {
            _ if resource.kind != ResourceKind::BROKER => return Ok(()),
            MIN_ISR if self.has_elr() && !resource.name.is_empty() => {
                "With eligible leader replicas, min.insync.replicas is set for a topic or the cluster, not for one broker."
            }
            MIN_ISR if self.has_elr() && value.is_none() => {
                "With eligible leader replicas, the cluster's min.insync.replicas can be changed but not removed."
            }
            CORDONED_LOG_DIRS if !self.metadata_version().has_cordoned_log_dirs() => {
                "cordoned.log.dirs needs metadata.version 4.3-IV0 or later."
            }
            _ => return Ok(()),
        };
        Err(ErrorCode::INVALID_CONFIG.with(fault))
    }

    /// A broker's configs are checked by the broker that forwards them, which may be an Apache Kafka one.
    fn check_configs(&self, resource: &ConfigResource, configs: &BTreeMap<String, String>) -> Result<(), ApiError> {
        let pairs = configs.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        match resource.kind {
            ResourceKind::TOPIC => {
                self.config().validate_topic(pairs.clone())?;
                self.config().validate_topic_change(self.image().configs(resource).iter(), pairs)?;
                let unknown =
                    || ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.with(format!("Topic '{}' does not exist.", resource.name));
                self.image().topic(&resource.name).map(drop).ok_or_else(unknown)
            }
            ResourceKind::GROUP => self.config().validate_group(pairs),
            ResourceKind::CLIENT_METRICS => client_metrics::validate(pairs),
            _ => Ok(()),
        }
    }

    /// Eligible leader replicas are safe only if the controller and every broker use the same minimum ISR.
    pub(crate) fn make_min_isr_cluster_wide(&mut self) {
        let image = self.image().clone();
        let cluster = ConfigResource::cluster();
        if image.configs(&cluster).get(MIN_ISR).is_none() {
            let from_file = self.settings.config.with_dynamic([], []).topic([]).get(topic::MIN_INSYNC_REPLICAS);
            self.push(cluster.record(MIN_ISR, Some(&from_file.to_string())));
        }
        for resource in image.config_resources().filter(|&resource| resource.kind == ResourceKind::BROKER) {
            if *resource != cluster && image.configs(resource).get(MIN_ISR).is_some() {
                self.push(resource.record(MIN_ISR, None));
            }
        }
    }
}

fn check_resource(resource: &ConfigResource) -> Result<(), ApiError> {
    let name = resource.name.as_str();
    let invalid = |message: &str| Err(ErrorCode::INVALID_REQUEST.with(message));
    // No broker reads a padded id, and each record would repeat the padding.
    let is_id = name.parse().is_ok_and(|id: i32| id >= 0 && id.to_string() == name);
    match resource.kind {
        ResourceKind::BROKER if name.is_empty() || is_id => Ok(()),
        ResourceKind::BROKER => invalid("A broker is named by its id, and all brokers by the empty name."),
        ResourceKind::TOPIC | ResourceKind::GROUP | ResourceKind::CLIENT_METRICS if name.is_empty() => {
            invalid("The resource has no name, and only brokers have a default one.")
        }
        ResourceKind::TOPIC => check_topic_name(name),
        ResourceKind::GROUP | ResourceKind::CLIENT_METRICS => check_value_size(name),
        ResourceKind::BROKER_LOGGER => invalid("A node's loggers are changed on that node."),
        ResourceKind(other) => Err(ErrorCode::UNSUPPORTED_VERSION.with(format!("Unknown resource type {other}."))),
    }
}
