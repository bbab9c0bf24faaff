//! AlterConfigs and IncrementalAlterConfigs: the broker checks what only it can, and forwards the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use kraftd_controller::{AlterConfigs, ConfigEdits, first_of_each};
use kraftd_metadata::{Image, ResourceKind};
use kraftd_wire::{ApiError, ErrorCode};

use super::describe_configs::{check_own_id, no_loggers, unknown_kind};
use super::forward::send_for;
use crate::broker::Broker;
use crate::call::Call;
use crate::shared::Shared;

pub async fn alter_configs<R: AlterConfigs>(broker: &Arc<Broker>, call: &Call, request: R) -> R::Response {
    let resources = request.edits();
    let repeated: BTreeSet<_> = first_of_each(&resources, |edits| &edits.resource)
        .filter_map(|(edits, repeated)| repeated.then_some(&edits.resource))
        .collect();
    let applied = broker.applied.get();
    let checks: Vec<_> = (resources.iter())
        .map(|edits| match repeated.contains(&edits.resource) {
            true => Err(ErrorCode::INVALID_REQUEST.with("Each resource may appear only once.")),
            false => check(&broker.shared, &applied.image, edits),
        })
        .collect();

    let mut decided = Default::default();
    if checks.iter().any(Result::is_ok) {
        let rest = request.only(|position| checks[position].is_ok());
        let answer = send_for(broker, call, &rest, call.version()).await;
        decided = R::results(answer.unwrap_or_else(|error| rest.refuse(call.version(), &error)));
    }
    let mut response = R::Response::default();
    for (edits, checked) in resources.iter().zip(checks) {
        let unanswered = || ErrorCode::UNKNOWN_SERVER_ERROR.with("The controller's answer left this resource out.");
        let result = checked.err().or_else(|| decided.remove(&edits.resource)).unwrap_or_else(unanswered);
        R::report(&mut response, &edits.resource, result);
    }
    response
}

fn check(shared: &Shared, image: &Image, edits: &ConfigEdits) -> Result<(), ApiError> {
    if let Some((edit, _)) = first_of_each(&edits.edits, |edit| edit.key).find(|(_, repeated)| *repeated) {
        return Err(ErrorCode::INVALID_REQUEST.with(format!("The config {} is given more than once.", edit.key)));
    }
    if let Some(edit) = edits.edits.iter().find(|edit| edit.lacks_value()) {
        return Err(ErrorCode::INVALID_REQUEST.with(format!("The config {} has a null value.", edit.key)));
    }
    match edits.resource.kind {
        ResourceKind::BROKER => check_broker(shared, image, edits),
        ResourceKind::TOPIC | ResourceKind::GROUP | ResourceKind::CLIENT_METRICS => Ok(()),
        ResourceKind::BROKER_LOGGER => Err(no_loggers()),
        other => Err(unknown_kind(other)),
    }
}

fn check_broker(shared: &Shared, image: &Image, edits: &ConfigEdits) -> Result<(), ApiError> {
    let per_broker = !edits.resource.name.is_empty();
    if per_broker {
        check_own_id(&edits.resource.name, shared.id)?;
    }
    let configs = edits.applied_to(image.configs(&edits.resource))?;
    let pairs = configs.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    shared.settings(image).validate_dynamic(pairs, per_broker)
}
