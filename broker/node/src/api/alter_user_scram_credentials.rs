//! AlterUserScramCredentials on a controller, which keeps the credential that it logs in with.

use kraftd_auth::scram::Mechanism;
use kraftd_protocol::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kraftd_protocol::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
use kraftd_wire::ErrorCode;

use super::controller;
use crate::call::Call;
use crate::control::Control;
use crate::security::Realms;
use crate::shared::Shared;

/// Without that credential the password of the controller's JAAS entry would count again, though it was replaced.
pub(super) async fn alter_user_scram_credentials(
    shared: &Shared,
    realms: &Realms,
    control: &Control,
    call: &Call,
    mut request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let own = request.deletions.iter().find(|deletion| {
        Mechanism::from_code(deletion.mechanism).is_some_and(|mechanism| realms.logs_in_with(&deletion.name, mechanism))
    });
    let Some(user) = own.map(|deletion| deletion.name.clone()) else {
        return controller::decide(control, call, request).await;
    };
    request.deletions.retain(|it| it.name != user);
    request.upsertions.retain(|it| it.name != user);
    let mut response = controller::decide(control, call, request).await;
    let message = format!(
        "Controller {} logs in with this credential. Move every node's sasl.jaas.config to another user first.",
        shared.id
    );
    response.results.push(AlterUserScramCredentialsResult {
        user,
        error_code: ErrorCode::INVALID_REQUEST,
        error_message: Some(message),
        ..Default::default()
    });
    response
}
