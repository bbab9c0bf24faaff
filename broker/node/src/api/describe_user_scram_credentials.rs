//! DescribeUserScramCredentials, from this node's own image.

use std::collections::BTreeMap;

use kraftd_controller::first_of_each;
use kraftd_protocol::describe_user_scram_credentials_response::{CredentialInfo, DescribeUserScramCredentialsResult};
use kraftd_protocol::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};
use kraftd_wire::{ApiError, ErrorCode};

use crate::call::Call;
use crate::shared::Shared;

pub(super) async fn describe_user_scram_credentials(
    shared: &Shared,
    _: &Call,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let metadata = shared.metadata.get();
    let mut known = BTreeMap::<_, Vec<_>>::new();
    for credential in metadata.image.scram_credentials() {
        let info =
            CredentialInfo { mechanism: credential.mechanism, iterations: credential.iterations, ..Default::default() };
        known.entry(&credential.name).or_default().push(info);
    }
    let result = |user: &String, found: Result<Vec<CredentialInfo>, ApiError>| {
        let empty = DescribeUserScramCredentialsResult { user: user.clone(), ..Default::default() };
        match found {
            Ok(credential_infos) => DescribeUserScramCredentialsResult { credential_infos, ..empty },
            Err(error) => {
                DescribeUserScramCredentialsResult { error_code: error.code, error_message: error.message, ..empty }
            }
        }
    };
    let results = match request.users.as_deref().unwrap_or_default() {
        [] => known.into_iter().map(|(user, infos)| result(user, Ok(infos))).collect(),
        asked => first_of_each(asked, |user| &user.name)
            .map(|(user, repeated)| {
                let found = match known.remove(&user.name) {
                    _ if repeated => Err(ErrorCode::DUPLICATE_RESOURCE.with("The user appears more than once.")),
                    found => found.ok_or_else(|| ErrorCode::RESOURCE_NOT_FOUND.with("The user has no credential.")),
                };
                result(&user.name, found)
            })
            .collect(),
    };
    DescribeUserScramCredentialsResponse { results, ..Default::default() }
}
