//! Creating, renewing and expiring delegation tokens. The node has checked that the sender may ask at all.

use kraftd_auth::token::{USER_TYPE, expiry_ms, fingerprint};
use kraftd_config::broker;
use kraftd_protocol::{
    CreateDelegationTokenRequest, CreateDelegationTokenResponse, DelegationTokenRecord, ExpireDelegationTokenRequest,
    ExpireDelegationTokenResponse, RemoveDelegationTokenRecord, RenewDelegationTokenRequest,
    RenewDelegationTokenResponse,
};
use kraftd_wire::{ApiError, ErrorCode, Uuid};

use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;

/// The times in the answer to a request that was not looked at.
const NO_TIME: i64 = -1;

/// The principal that a new token would log in as, when `requester` asks for it.
pub fn token_owner(request: &CreateDelegationTokenRequest, requester: &str) -> String {
    match request.owner_principal_name.as_deref().filter(|name| !name.is_empty()) {
        Some(name) => format!("{}:{name}", request.owner_principal_type.as_deref().unwrap_or_default()),
        None => requester.to_owned(),
    }
}

/// The response names no principals. The node adds them, to its own refusals too.
impl ControllerRequest for CreateDelegationTokenRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> CreateDelegationTokenResponse {
        CreateDelegationTokenResponse {
            error_code: error.code,
            issue_timestamp_ms: NO_TIME,
            expiry_timestamp_ms: NO_TIME,
            max_timestamp_ms: NO_TIME,
            ..Default::default()
        }
    }

    fn decide(&self, draft: &mut Draft, call: Call) -> Result<CreateDelegationTokenResponse, ApiError> {
        let failure = |error_code| CreateDelegationTokenResponse { error_code, ..Default::default() };
        Ok(create(draft, self, &call).unwrap_or_else(failure))
    }
}

macro_rules! changes_expiry {
    ($($request:ident -> $response:ident by $change:ident;)*) => {$(
        impl ControllerRequest for $request {
            const ATOMIC: bool = true;

            fn refuse(&self, _: i16, error: &ApiError) -> $response {
                $response { error_code: error.code, expiry_timestamp_ms: NO_TIME, ..Default::default() }
            }

            fn decide(&self, draft: &mut Draft, call: Call) -> Result<$response, ApiError> {
                Ok(match $change(draft, self, &call) {
                    Ok(expiry_timestamp_ms) => $response { expiry_timestamp_ms, ..Default::default() },
                    Err(error_code) => $response { error_code, ..Default::default() },
                })
            }
        }
    )*};
}

changes_expiry! {
    RenewDelegationTokenRequest -> RenewDelegationTokenResponse by renew;
    ExpireDelegationTokenRequest -> ExpireDelegationTokenResponse by expire;
}

fn create(
    draft: &mut Draft,
    request: &CreateDelegationTokenRequest,
    call: &Call,
) -> Result<CreateDelegationTokenResponse, ErrorCode> {
    let key = draft.soft.token_key.as_ref().ok_or(ErrorCode::DELEGATION_TOKEN_AUTH_DISABLED)?;
    if request.renewers.iter().any(|renewer| renewer.principal_type != USER_TYPE) {
        return Err(ErrorCode::INVALID_PRINCIPAL_TYPE);
    }
    let requester = call.sender.principal.clone();
    let owner = token_owner(request, &requester);
    let renewers = Vec::from_iter(request.renewers.iter().map(|it| format!("{USER_TYPE}:{}", it.principal_name)));
    // Kafka cannot read a record with a longer string.
    if renewers.iter().chain([&owner, &requester]).any(|principal| i16::try_from(principal.len()).is_err()) {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let config = &draft.settings.config;
    let lifetime_ms = at_most(request.max_lifetime_ms, config.get(broker::DELEGATION_TOKEN_MAX_LIFETIME_MS));
    let max_timestamp = call.unix_ms.saturating_add(lifetime_ms);
    let renewal_due = call.unix_ms.saturating_add(config.get(broker::DELEGATION_TOKEN_EXPIRY_TIME_MS));
    let token_id = Uuid::random(&mut draft.soft.rng).to_string();
    let hmac = key.hmac(&token_id);
    draft.soft.token_ids.insert(fingerprint(&hmac), token_id.clone());
    let response = CreateDelegationTokenResponse {
        issue_timestamp_ms: call.unix_ms,
        expiry_timestamp_ms: renewal_due.min(max_timestamp),
        max_timestamp_ms: max_timestamp,
        token_id: token_id.clone(),
        hmac: hmac.into(),
        ..Default::default()
    };
    draft.push(DelegationTokenRecord {
        owner: owner.clone(),
        requester: requester.clone(),
        renewers,
        issue_timestamp: call.unix_ms,
        max_timestamp,
        expiration_timestamp: response.expiry_timestamp_ms,
        token_id: token_id.clone(),
        ..Default::default()
    });
    draft.notice(move || tracing::info!(id = token_id, owner, requester, "Created a delegation token"));
    Ok(response)
}

fn renew(draft: &mut Draft, request: &RenewDelegationTokenRequest, call: &Call) -> Result<i64, ErrorCode> {
    let token = find(draft, &request.hmac)?;
    check_current(&token, call)?;
    check_renewer(&token, call)?;
    let longest_ms = draft.settings.config.get(broker::DELEGATION_TOKEN_EXPIRY_TIME_MS);
    Ok(set_expiry(draft, token, call.unix_ms.saturating_add(at_most(request.renew_period_ms, longest_ms))))
}

fn expire(draft: &mut Draft, request: &ExpireDelegationTokenRequest, call: &Call) -> Result<i64, ErrorCode> {
    let token = find(draft, &request.hmac)?;
    check_renewer(&token, call)?;
    if request.expiry_time_period_ms < 0 {
        draft.remove_token(token.token_id);
        return Ok(call.unix_ms);
    }
    check_current(&token, call)?;
    Ok(set_expiry(draft, token, call.unix_ms.saturating_add(request.expiry_time_period_ms)))
}

/// A request asks for the longest time with any number that is not above zero.
fn at_most(asked_ms: i64, longest_ms: i64) -> i64 {
    if asked_ms > 0 { asked_ms.min(longest_ms) } else { longest_ms }
}

fn find(draft: &Draft, hmac: &[u8]) -> Result<DelegationTokenRecord, ErrorCode> {
    draft.soft.token_key.as_ref().ok_or(ErrorCode::DELEGATION_TOKEN_AUTH_DISABLED)?;
    let token = draft.soft.token_ids.get(&fingerprint(hmac)).and_then(|id| draft.image().delegation_token(id));
    token.cloned().ok_or(ErrorCode::DELEGATION_TOKEN_NOT_FOUND)
}

fn check_current(token: &DelegationTokenRecord, call: &Call) -> Result<(), ErrorCode> {
    if expiry_ms(token) < call.unix_ms { Err(ErrorCode::DELEGATION_TOKEN_EXPIRED) } else { Ok(()) }
}

/// As in Kafka, to have asked for another's token gives no say over it, and neither does being a super user.
fn check_renewer(token: &DelegationTokenRecord, call: &Call) -> Result<(), ErrorCode> {
    let principal = &call.sender.principal;
    let may_renew = token.owner == *principal || token.renewers.contains(principal);
    if may_renew { Ok(()) } else { Err(ErrorCode::DELEGATION_TOKEN_OWNER_MISMATCH) }
}

fn set_expiry(draft: &mut Draft, token: DelegationTokenRecord, wanted_ms: i64) -> i64 {
    let expiration_timestamp = wanted_ms.min(token.max_timestamp);
    draft.push(DelegationTokenRecord { expiration_timestamp, ..token });
    expiration_timestamp
}

impl Draft<'_> {
    pub(crate) fn remove_expired_tokens(&mut self, unix_ms: i64) {
        let image = self.image().clone();
        for token in image.delegation_tokens().filter(|token| expiry_ms(token) < unix_ms) {
            self.remove_token(token.token_id.clone());
        }
    }

    fn remove_token(&mut self, token_id: String) {
        if let Some(key) = &self.soft.token_key {
            self.soft.token_ids.remove(&fingerprint(&key.hmac(&token_id)));
        }
        self.push(RemoveDelegationTokenRecord { token_id: token_id.clone(), ..Default::default() });
        self.notice(move || tracing::info!(id = token_id, "Removed a delegation token"));
    }
}
