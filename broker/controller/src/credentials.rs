//! Setting and removing users' SCRAM credentials (KIP-554).

use std::collections::BTreeMap;

use kraftd_auth::scram::{Credential, ITERATIONS, Mechanism};
use kraftd_protocol::alter_user_scram_credentials_request::{ScramCredentialDeletion, ScramCredentialUpsertion};
use kraftd_protocol::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kraftd_protocol::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, MetadataRecord,
    RemoveUserScramCredentialRecord, UserScramCredentialRecord,
};
use kraftd_wire::{ApiError, ErrorCode};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;

impl ControllerRequest for AlterUserScramCredentialsRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> AlterUserScramCredentialsResponse {
        let users = self.deletions.iter().map(|it| &it.name).chain(self.upsertions.iter().map(|it| &it.name));
        respond(users.map(|user| (user, error.clone())).collect())
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<AlterUserScramCredentialsResponse, ApiError> {
        let deletions = self.deletions.iter().map(|it| (&it.name, deletion(it, draft)));
        let mut changes = BTreeMap::<_, Result<_, _>>::new();
        for (user, change) in deletions.chain(self.upsertions.iter().map(|it| (&it.name, upsertion(it)))) {
            let twice = || ErrorCode::DUPLICATE_RESOURCE.with("A request can change a user only once.");
            let change = changes.remove(user).map_or(change, |earlier| earlier.and_then(|_| Err(twice())));
            changes.insert(user, change);
        }
        let outcomes = changes.into_iter().map(|(user, change)| (user, change.map(|record| draft.push(record))));
        Ok(respond(outcomes.map(|(user, outcome)| (user, outcome.err().unwrap_or_default())).collect()))
    }
}

fn respond(outcomes: BTreeMap<&String, ApiError>) -> AlterUserScramCredentialsResponse {
    let results = outcomes.into_iter().map(|(user, error)| AlterUserScramCredentialsResult {
        user: user.clone(),
        error_code: error.code,
        error_message: error.message,
        ..Default::default()
    });
    AlterUserScramCredentialsResponse { results: results.collect(), ..Default::default() }
}

fn check(user: &str, mechanism: i8) -> Result<Mechanism, ApiError> {
    if user.is_empty() {
        return Err(ErrorCode::UNACCEPTABLE_CREDENTIAL.with("The user's name is empty."));
    }
    let unknown =
        || ErrorCode::UNSUPPORTED_SASL_MECHANISM.with("The mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512.");
    Mechanism::from_code(mechanism).ok_or_else(unknown)
}

fn deletion(wanted: &ScramCredentialDeletion, draft: &Draft) -> Result<MetadataRecord, ApiError> {
    let ScramCredentialDeletion { name, mechanism, .. } = wanted.clone();
    check(&name, mechanism)?;
    if draft.image().scram_credential(&name, mechanism).is_none() {
        return Err(ErrorCode::RESOURCE_NOT_FOUND.with("The user has no credential for this mechanism."));
    }
    Ok(RemoveUserScramCredentialRecord { name, mechanism, ..Default::default() }.into())
}

fn upsertion(wanted: &ScramCredentialUpsertion) -> Result<MetadataRecord, ApiError> {
    let mechanism = check(&wanted.name, wanted.mechanism)?;
    if !ITERATIONS.contains(&wanted.iterations) {
        return Err(ErrorCode::UNACCEPTABLE_CREDENTIAL.with(format!("The iterations must lie in {ITERATIONS:?}.")));
    }
    let credential = Credential::new(mechanism, &wanted.salted_password, &wanted.salt, wanted.iterations);
    let record = UserScramCredentialRecord {
        name: wanted.name.clone(),
        mechanism: wanted.mechanism,
        salt: credential.salt.into(),
        stored_key: credential.stored_key.into(),
        server_key: credential.server_key.into(),
        iterations: credential.iterations,
        ..Default::default()
    };
    Ok(record.into())
}
