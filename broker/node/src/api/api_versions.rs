//! ApiVersions: what a listener serves, and the cluster's feature levels.

use bytes::Bytes;
use kraftd_metadata::feature;
use kraftd_protocol::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kraftd_protocol::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, Message, Versions, encode_response};
use kraftd_wire::{ErrorCode, NodeId};

use super::table::{APIS, Api, malformed};
use crate::broker_signals::BrokerSignals;
use crate::call::{Call, Reply, Response};
use crate::security::SASL_APIS;
use crate::shared::Shared;

/// Older clients cannot read a feature whose lowest level is 0.
const LEVEL_ZERO_VERSION: i16 = 4;

/// `broker` is `None` on a controller listener.
pub(super) fn api_versions(shared: &Shared, broker: Option<&BrokerSignals>, call: &Call, body: Bytes) -> Reply {
    if !ApiVersionsRequest::VERSIONS.contains(call.version()) {
        return Reply::Now(unsupported(call.header.correlation_id));
    }
    match ApiVersionsRequest::decode(body, call.version()) {
        Ok(request) => Reply::Now(call.respond::<ApiVersionsRequest>(answer(shared, broker, call, &request))),
        Err(error) => malformed(call, &error),
    }
}

/// The answer to a version from the future, in the one encoding that every client reads.
fn unsupported(correlation_id: i32) -> Response {
    let api_keys = vec![entry(ApiKey::ApiVersions, ApiVersionsRequest::VERSIONS)];
    let response = ApiVersionsResponse { error_code: ErrorCode::UNSUPPORTED_VERSION, api_keys, ..Default::default() };
    encode_response::<ApiVersionsRequest>(&response, 0, correlation_id).into()
}

fn answer(
    shared: &Shared,
    broker: Option<&BrokerSignals>,
    call: &Call,
    request: &ApiVersionsRequest,
) -> ApiVersionsResponse {
    if let Err(error_code) = check(shared, broker.is_some(), call.version(), request) {
        return ApiVersionsResponse { error_code, ..Default::default() };
    }
    let mut api_keys: Vec<_> = APIS.iter().filter_map(|api| Some(entry(api.key, advertised(api, broker)?))).collect();
    api_keys.extend([ApiKey::ApiVersions].into_iter().chain(SASL_APIS).map(|key| entry(key, key.versions())));
    api_keys.sort_by_key(|api| api.api_key);
    let shown = |it: &&feature::Feature| {
        *it.supported.end() > 0 && (*it.supported.start() > 0 || call.version() >= LEVEL_ZERO_VERSION)
    };
    let supported_features = feature::ALL.iter().filter(shown).map(|feature| SupportedFeatureKey {
        name: feature.name.to_owned(),
        min_version: *feature.supported.start(),
        max_version: *feature.supported.end(),
        ..Default::default()
    });
    let metadata = shared.metadata.peek();
    let levels = metadata.image.features().chain([(feature::KRAFT_VERSION, shared.quorum.peek().kraft_version)]);
    let finalized_features = levels.filter(|(_, level)| *level > 0).map(|(name, level)| FinalizedFeatureKey {
        name: name.to_owned(),
        min_version_level: level,
        max_version_level: level,
        ..Default::default()
    });
    ApiVersionsResponse {
        api_keys,
        supported_features: supported_features.collect(),
        finalized_features_epoch: metadata.offset.0,
        finalized_features: finalized_features.collect(),
        ..Default::default()
    }
}

fn check(shared: &Shared, is_broker: bool, version: i16, request: &ApiVersionsRequest) -> Result<(), ErrorCode> {
    let is_name = |text: &str| {
        let is_edge = |c: char| c.is_ascii_alphanumeric();
        text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(|c| is_edge(c) || "-.".contains(c))
    };
    if version >= 3 && !(is_name(&request.client_software_name) && is_name(&request.client_software_version)) {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    // A client says whom it meant to reach, since an address can pass to another node or cluster (KIP-1242).
    match (&request.cluster_id, request.node_id) {
        (None, NodeId::NONE) => Ok(()),
        (None, _) | (_, NodeId::NONE) => Err(ErrorCode::INVALID_REQUEST),
        (Some(cluster), node) if is_broker && (*cluster != shared.cluster_id || node != shared.id) => {
            Err(ErrorCode::REBOOTSTRAP_REQUIRED)
        }
        _ => Ok(()),
    }
}

fn advertised(api: &Api, broker: Option<&BrokerSignals>) -> Option<Versions> {
    let own = api.key.versions();
    let Some(broker) = broker else { return api.controller.map(|_| own) };
    api.broker?;
    match broker.controller_apis.peek().as_ref() {
        // librdkafka takes the lack of Produce version 0 for a lack of compression (KAFKA-18659).
        _ if api.key == ApiKey::Produce => Some(Versions { min: 0, ..own }),
        Some(served) if api.forwarded => {
            let theirs = served.api_keys.iter().find(|it| it.api_key == api.key.code())?;
            own.intersect(Versions { min: theirs.min_version, max: theirs.max_version })
        }
        _ => Some(own),
    }
}

fn entry(key: ApiKey, versions: Versions) -> ApiVersion {
    ApiVersion { api_key: key.code(), min_version: versions.min, max_version: versions.max, ..Default::default() }
}
