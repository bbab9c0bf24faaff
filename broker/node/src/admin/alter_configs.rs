//! AlterConfigs and IncrementalAlterConfigs: a node checks what only it can, and the controller decides the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use kraftd_auth::acl::Operation;
use kraftd_config::broker::CORDONED_LOG_DIRS;
use kraftd_controller::{AlterConfigs, ConfigEdits, first_of_each};
use kraftd_metadata::{Image, ResourceKind};
use kraftd_wire::{ApiError, ErrorCode};

use super::describe_configs::{check_own_id, unknown_kind};
use super::forward::send_for;
use super::loggers;
use crate::broker::Broker;
use crate::call::Call;
use crate::control::{self, Control};
use crate::shared::Shared;

/// What has become of a resource on this node: `None` if the controller is to decide.
type Settled = Option<Result<(), ApiError>>;

pub async fn alter_configs<R: AlterConfigs>(broker: &Arc<Broker>, call: &Call, request: R) -> R::Response {
    let resources = request.edits();
    let repeated: BTreeSet<_> = first_of_each(&resources, |edits| &edits.resource)
        .filter_map(|(edits, repeated)| repeated.then_some(&edits.resource))
        .collect();
    let applied = broker.applied.get();
    let settled = resources.iter().map(|edits| match check_form(edits) {
        _ if repeated.contains(&edits.resource) => {
            Some(Err(ErrorCode::INVALID_REQUEST.with("Each resource may appear only once.")))
        }
        Err(error) => Some(Err(error)),
        Ok(()) => match edits.resource.kind {
            ResourceKind::BROKER => check_broker(&broker.shared, &applied.image, edits).err().map(Err),
            ResourceKind::TOPIC | ResourceKind::GROUP | ResourceKind::CLIENT_METRICS => None,
            ResourceKind::BROKER_LOGGER => Some(alter_loggers(&broker.shared, call, edits, request.validates_only())),
            other => Some(Err(unknown_kind(other))),
        },
    });
    let forward = |rest: R| async move {
        send_for(broker, call, &rest, call.version()).await.unwrap_or_else(|error| rest.refuse(call.version(), &error))
    };
    finish(&request, settled.collect(), forward).await
}

/// On a controller listener. What comes in an Envelope has been checked by its broker.
pub async fn alter_controller_configs<R: AlterConfigs>(control: &Control, call: &Call, request: R) -> R::Response {
    let (shared, resources) = (control.shared(), request.edits());
    let settled = resources.iter().filter(|_| !call.forwarded).map(|edits| match edits.resource.kind {
        ResourceKind::BROKER_LOGGER => {
            Some(check_form(edits).and_then(|()| alter_loggers(shared, call, edits, request.validates_only())))
        }
        ResourceKind::BROKER => check_no_new_cordon(&shared.metadata.peek().image, edits).err().map(Err),
        _ => None,
    });
    let settled: Vec<_> = settled.collect();
    if settled.iter().all(Option::is_none) {
        return control::decide(control, call, request.clone()).await;
    }
    finish(&request, settled, |rest| control::decide(control, call, rest)).await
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

fn check_broker(shared: &Shared, image: &Image, edits: &ConfigEdits) -> Result<(), ApiError> {
    let per_broker = !edits.resource.name.is_empty();
    if per_broker {
        check_own_id(&edits.resource.name, shared.id)?;
    }
    let configs = edits.applied_to(image.configs(&edits.resource))?;
    let pairs = configs.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    shared.settings(image).validate_dynamic(pairs, per_broker)
}

/// Only a broker knows the paths of its directories, so without it they can only be uncordoned (KIP-1066).
fn check_no_new_cordon(image: &Image, edits: &ConfigEdits) -> Result<(), ApiError> {
    let (current, key) = (image.configs(&edits.resource), CORDONED_LOG_DIRS.name());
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
