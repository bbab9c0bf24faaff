//! The requests that the active controller decides.

use std::sync::Arc;

use kraftd_controller::{ControllerRequest, Sender};
use kraftd_wire::ErrorCode;

use crate::call::Call;
use crate::control::Control;

pub(super) async fn decide<R: ControllerRequest>(control: &Control, call: &Call, request: R) -> R::Response {
    let request = Arc::new(request);
    let sender = Sender { principal: call.client.principal.to_string(), client_id: call.client_id().to_owned() };
    control.decide(request.clone(), call.version(), sender).await.unwrap_or_else(|| {
        call.turn_away();
        let message = match control.other_leader() {
            Some(id) => format!("The active controller is node {id}."),
            None => "No controller is known to be active.".to_owned(),
        };
        request.refuse(call.version(), &ErrorCode::NOT_CONTROLLER.with(message))
    })
}
