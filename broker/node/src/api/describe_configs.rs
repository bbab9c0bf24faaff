//! DescribeConfigs.

use std::collections::BTreeSet;

use kraftd_config::{BrokerConfig, Entry, Source, client_metrics};
use kraftd_controller::check_topic_name;
use kraftd_metadata::{ConfigResource, Image, ResourceKind};
use kraftd_protocol::describe_configs_request::DescribeConfigsResource;
use kraftd_protocol::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kraftd_protocol::{DescribeConfigsRequest, DescribeConfigsResponse};
use kraftd_wire::{ApiError, ErrorCode};

use super::config_resource::{check_own_id, unknown_kind};
use super::loggers;
use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::shared::Shared;

/// A few bytes of request ask for hundreds of entries. This many are those of some 15,000 topics.
const MAX_ENTRIES: usize = 500_000;

pub(super) async fn on_broker(
    shared: &Shared,
    signals: &BrokerSignals,
    _: &Call,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    describe(shared, &signals.applied.get().image, &request)
}

pub(super) async fn on_controller(
    shared: &Shared,
    _: &Call,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    describe(shared, &shared.metadata.get().image, &request)
}

fn describe(shared: &Shared, image: &Image, request: &DescribeConfigsRequest) -> DescribeConfigsResponse {
    let config = shared.settings(image);
    let mut described = 0;
    let results = request.resources.iter().map(|asked| {
        let resource = ConfigResource::new(ResourceKind(asked.resource_type), &asked.resource_name);
        let entries = if described < MAX_ENTRIES {
            entries(shared, &config, image, &resource)
        } else {
            Err(ErrorCode::POLICY_VIOLATION.with("The answer is too large. Describe fewer resources at a time."))
        };
        described += entries.as_ref().map_or(0, Vec::len);
        result(asked, entries, request.include_synonyms)
    });
    DescribeConfigsResponse { results: results.collect(), ..Default::default() }
}

fn entries(
    shared: &Shared,
    config: &BrokerConfig,
    image: &Image,
    resource: &ConfigResource,
) -> Result<Vec<Entry>, ApiError> {
    let name = resource.name.as_str();
    let dynamic = image.configs(resource).iter();
    match resource.kind {
        ResourceKind::TOPIC => {
            check_topic_name(name)?;
            image.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
            Ok(config.topic(dynamic).describe())
        }
        ResourceKind::BROKER if name.is_empty() => Ok(config.describe_cluster()),
        ResourceKind::BROKER => check_own_id(name, shared.id).map(|()| config.describe()),
        ResourceKind::GROUP if name.is_empty() => Err(ErrorCode::INVALID_REQUEST.with("The group's name is empty.")),
        ResourceKind::GROUP => Ok(config.group(dynamic).describe()),
        ResourceKind::BROKER_LOGGER => loggers::describe(shared, name),
        ResourceKind::CLIENT_METRICS if name.is_empty() => {
            Err(ErrorCode::INVALID_REQUEST.with("The subscription's name is empty."))
        }
        ResourceKind::CLIENT_METRICS => Ok(client_metrics::describe(dynamic)),
        other => Err(unknown_kind(other)),
    }
}

fn result(
    asked: &DescribeConfigsResource,
    entries: Result<Vec<Entry>, ApiError>,
    synonyms: bool,
) -> DescribeConfigsResult {
    let (entries, error) = entries.map_or_else(|error| (Vec::new(), error), |entries| (entries, ApiError::default()));
    let keys: BTreeSet<_> = asked.configuration_keys.iter().flatten().collect();
    let wanted = entries.into_iter().filter(|entry| keys.is_empty() || keys.contains(&entry.name));
    DescribeConfigsResult {
        error_code: error.code,
        error_message: error.message,
        resource_type: asked.resource_type,
        resource_name: asked.resource_name.clone(),
        configs: wanted.map(|entry| on_the_wire(entry, synonyms)).collect(),
        ..Default::default()
    }
}

fn on_the_wire(entry: Entry, with_synonyms: bool) -> DescribeConfigsResourceResult {
    let synonyms = entry.synonyms.into_iter().filter(|_| with_synonyms).map(|synonym| DescribeConfigsSynonym {
        name: synonym.name,
        value: synonym.value,
        source: synonym.source.id(),
        ..Default::default()
    });
    DescribeConfigsResourceResult {
        name: entry.name,
        value: entry.value,
        read_only: entry.read_only,
        config_source: entry.source.id(),
        is_sensitive: entry.sensitive,
        synonyms: synonyms.collect(),
        // Kafka gives a logger's level no type.
        config_type: if entry.source == Source::Logger { 0 } else { entry.kind.id() },
        documentation: None,
        ..Default::default()
    }
}
