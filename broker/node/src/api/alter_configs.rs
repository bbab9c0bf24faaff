//! AlterConfigs and IncrementalAlterConfigs: a node checks what only it can, and the controller decides the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use kraftd_auth::Jaas;
use kraftd_auth::acl::Operation;
use kraftd_config::broker::{CORDONED_LOG_DIRS, SASL_JAAS_CONFIG};
use kraftd_config::{BrokerConfig, has_reference};
use kraftd_controller::{AlterConfigs, ConfigEdits, first_of_each};
use kraftd_metadata::{ConfigResource, Image, ResourceKind};
use kraftd_wire::{ApiError, ErrorCode};

use super::config_resource::{check_own_id, unknown_kind};
use super::controller;
use super::loggers;
use crate::broker_signals::BrokerSignals;
use crate::call::Call;
use crate::control::Control;
use crate::forwarder::Forwarder;
use crate::host::Pool;
use crate::security::check_sasl_change;
use crate::shared::Shared;

/// What has become of a resource on this node: `None` if the controller is to decide.
type Settled = Option<Result<(), ApiError>>;

pub(super) async fn on_broker<R: AlterConfigs>(
    shared: &Arc<Shared>,
    signals: &BrokerSignals,
    forwarder: &Forwarder,
    call: &Call,
    request: R,
) -> R::Response {
    let resources = request.edits();
    let repeated = repeated_in(&resources);
    let applied = signals.applied.get();
    let mut settled = Vec::new();
    for edits in &resources {
        settled.push(match check_form(edits) {
            _ if repeated.contains(&edits.resource) => {
                Some(Err(ErrorCode::INVALID_REQUEST.with("Each resource may appear only once.")))
            }
            Err(error) => Some(Err(error)),
            Ok(()) => match edits.resource.kind {
                ResourceKind::BROKER => check_broker(shared, call, &applied.image, edits).await.err().map(Err),
                ResourceKind::TOPIC | ResourceKind::GROUP | ResourceKind::CLIENT_METRICS => None,
                ResourceKind::BROKER_LOGGER => Some(alter_loggers(shared, call, edits, request.validates_only())),
                other => Some(Err(unknown_kind(other))),
            },
        });
    }
    let forward = |rest: R| async move {
        forwarder
            .send_for(call, &rest, call.version())
            .await
            .unwrap_or_else(|error| rest.refuse(call.version(), &error))
    };
    finish(&request, settled, forward).await
}

/// On a controller listener. What comes in an Envelope has been checked by its broker.
pub(super) async fn on_controller<R: AlterConfigs>(
    shared: &Arc<Shared>,
    control: &Control,
    call: &Call,
    request: R,
) -> R::Response {
    let resources = request.edits();
    let mut settled = Vec::new();
    let repeated = repeated_in(&resources);
    for edits in resources.iter().filter(|_| !call.is_forwarded()) {
        settled.push(match edits.resource.kind {
            ResourceKind::BROKER_LOGGER => {
                Some(check_form(edits).and_then(|()| alter_loggers(shared, call, edits, request.validates_only())))
            }
            ResourceKind::BROKER if !repeated.contains(&edits.resource) => {
                check_on_controller(shared, call, edits).await.err().map(Err)
            }
            _ => None,
        });
    }
    if settled.iter().all(Option::is_none) {
        return controller::decide(control, call, request.clone()).await;
    }
    finish(&request, settled, |rest| controller::decide(control, call, rest)).await
}

/// Has the controller `decide` the resources that are not settled, and answers for all in their order.
async fn finish<R: AlterConfigs, F: Future<Output = R::Response>>(
    request: &R,
    settled: Vec<Settled>,
    decide: impl FnOnce(R) -> F,
) -> R::Response {
    let mut decided = Default::default();
    if settled.iter().any(Option::is_none) {
        decided = R::results(decide(request.only(|position| settled[position].is_none())).await);
    }
    let mut response = R::Response::default();
    for (edits, settled) in request.edits().iter().zip(settled) {
        let unanswered = || ErrorCode::UNKNOWN_SERVER_ERROR.with("The controller's answer left this resource out.");
        let here = settled.map(|outcome| outcome.err().unwrap_or_default());
        R::report(
            &mut response,
            &edits.resource,
            here.or_else(|| decided.remove(&edits.resource)).unwrap_or_else(unanswered),
        );
    }
    response
}

fn repeated_in<'a>(resources: &'a [ConfigEdits]) -> BTreeSet<&'a ConfigResource> {
    let all = first_of_each(resources, |edits| &edits.resource);
    all.filter_map(|(edits, repeated)| repeated.then_some(&edits.resource)).collect()
}

fn check_form(edits: &ConfigEdits) -> Result<(), ApiError> {
    if let Some((edit, _)) = first_of_each(&edits.edits, |edit| edit.key).find(|(_, repeated)| *repeated) {
        return Err(ErrorCode::INVALID_REQUEST.with(format!("The config {} is given more than once.", edit.key)));
    }
    if let Some(edit) = edits.edits.iter().find(|edit| edit.lacks_value()) {
        return Err(ErrorCode::INVALID_REQUEST.with(format!("The config {} has a null value.", edit.key)));
    }
    Ok(())
}

/// No controller sees this change, so the right to it is checked here.
fn alter_loggers(shared: &Shared, call: &Call, edits: &ConfigEdits, validate_only: bool) -> Result<(), ApiError> {
    call.access.check_cluster(Operation::AlterConfigs)?;
    loggers::alter(shared, edits, validate_only)
}

/// A change for all nodes, or for this one.
async fn check_broker(
    shared: &Arc<Shared>,
    call: &Call,
    image: &Image,
    edits: &ConfigEdits<'_>,
) -> Result<(), ApiError> {
    let per_broker = !edits.resource.name.is_empty();
    if per_broker {
        check_own_id(&edits.resource.name, shared.id)?;
    }
    let configs = edits.applied_to(image.configs(&edits.resource))?;
    let pairs = || configs.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    // The controller refuses a client without this right, which must learn nothing of this node's files and listeners.
    let is_entitled = call.access.allows_on_cluster(Operation::AlterConfigs);
    if !is_entitled && configs.values().any(|value| has_reference(value)) {
        return call.access.check_cluster(Operation::AlterConfigs).map_err(ApiError::from);
    }
    let before = shared.settings(image);
    before.validate_dynamic(pairs(), per_broker)?;
    if !per_broker || !is_entitled {
        return Ok(());
    }
    let after = before.with_dynamic(image.configs(&ConfigResource::cluster()).iter(), pairs());
    check_effect(shared, image, edits, before, after.clone()).await.map_err(|error| after.conceal(error))
}

/// Whether this node could work with the settings as they would be `after` the `edits`.
async fn check_effect(
    shared: &Arc<Shared>,
    image: &Image,
    edits: &ConfigEdits<'_>,
    before: BrokerConfig,
    after: BrokerConfig,
) -> Result<(), ApiError> {
    shared.config.check_change(&before, &after)?;
    let changes = |family: &str| {
        let mut current = image.configs(&edits.resource).iter();
        edits.edits.iter().any(|edit| edit.key.contains(family))
            || (edits.replaces_all && current.any(|(key, _)| key.contains(family)))
    };
    let refuse = |message| ErrorCode::INVALID_REQUEST.with(message);
    if changes("sasl.") {
        check_sasl_change(&shared.config, &before, &after).map_err(|error| refuse(error.0))?;
    }
    if changes("ssl.") {
        let host = shared.host.clone();
        shared.blocking(Pool::Metadata, move || host.check_certificates(&before, &after)).await.map_err(refuse)?;
    }
    Ok(())
}

/// Another node's file is not known here. That node reports what turns out to have no effect.
async fn check_on_controller(shared: &Arc<Shared>, call: &Call, edits: &ConfigEdits<'_>) -> Result<(), ApiError> {
    let metadata = shared.metadata.get();
    check_no_new_cordon(&metadata.image, edits)?;
    if edits.resource == ConfigResource::cluster() || edits.resource == ConfigResource::broker(shared.id) {
        return check_broker(shared, call, &metadata.image, edits).await;
    }
    let configs = edits.applied_to(metadata.image.configs(&edits.resource))?;
    for edit in edits.edits.iter().filter(|edit| edit.key.ends_with(SASL_JAAS_CONFIG.name())) {
        if let Some(Err(error)) =
            configs.get(edit.key).filter(|entry| !has_reference(entry)).map(|entry| entry.parse::<Jaas>())
        {
            return Err(ErrorCode::INVALID_REQUEST.with(format!("{} cannot be read: {error}", edit.key)));
        }
    }
    BrokerConfig::validate_for_other_node(configs.iter().map(|(key, value)| (key.as_str(), value.as_str())))
}

/// Only a broker knows the paths of its directories, so without it they can only be uncordoned (KIP-1066).
fn check_no_new_cordon(image: &Image, edits: &ConfigEdits) -> Result<(), ApiError> {
    let current = image.configs(&edits.resource);
    let key = CORDONED_LOG_DIRS.name();
    let paths = |list: &str| {
        list.split(',').map(|path| path.trim().to_owned()).filter(|path| !path.is_empty()).collect::<BTreeSet<_>>()
    };
    let wanted = edits.applied_to(current).unwrap_or_default();
    if paths(wanted.get(key).map_or("", String::as_str)).is_subset(&paths(current.get(key).unwrap_or_default())) {
        return Ok(());
    }
    Err(ErrorCode::INVALID_CONFIG
        .with(format!("Through a controller, {key} can only be narrowed. Ask the broker itself.")))
}
