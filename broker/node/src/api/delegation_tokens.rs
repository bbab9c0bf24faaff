//! Delegation tokens (KIP-48, KIP-373): who may ask, and the list of them. The controller decides the changes.

use std::collections::BTreeSet;

use kraftd_auth::acl::{Operation, Resource};
use kraftd_auth::token::{TokenKey, USER_TYPE, split};
use kraftd_config::broker::DELEGATION_TOKEN_SECRET_KEY;
use kraftd_controller::{ControllerRequest, token_owner};
use kraftd_protocol::describe_delegation_token_response::{DescribedDelegationToken, DescribedDelegationTokenRenewer};
use kraftd_protocol::{
    CreateDelegationTokenRequest, CreateDelegationTokenResponse, DelegationTokenRecord, DescribeDelegationTokenRequest,
    DescribeDelegationTokenResponse,
};
use kraftd_wire::ErrorCode;

use super::controller;
use crate::call::Call;
use crate::control::Control;
use crate::forwarder::{Forwarded, Forwarder};
use crate::security::Principal;
use crate::shared::Shared;

/// Only a client that has proved who it is gets at tokens, and a token's holder could otherwise keep itself in for ever.
fn check_login(shared: &Shared, call: &Call) -> Result<(), ErrorCode> {
    let protocol = shared.config.protocol(&call.client.listener);
    let has_certificate = protocol.has_tls() && call.client.principal != Principal::anonymous();
    // Only the broker knows the listener that a forwarded request came in on, and it has checked that.
    let is_known = protocol.has_sasl() || has_certificate || call.is_forwarded();
    if is_known && !call.client.used_token { Ok(()) } else { Err(ErrorCode::DELEGATION_TOKEN_REQUEST_NOT_ALLOWED) }
}

/// A renewal or an expiry, on a broker.
pub(super) async fn forward<R: Forwarded>(
    shared: &Shared,
    forwarder: &Forwarder,
    call: &Call,
    request: R,
) -> R::Response {
    match check_login(shared, call) {
        Ok(()) => forwarder.forward(call, request).await,
        Err(code) => request.failed(call.version(), code.into()),
    }
}

/// A renewal or an expiry, on a controller.
pub(super) async fn change<R: ControllerRequest>(
    shared: &Shared,
    control: &Control,
    call: &Call,
    request: R,
) -> R::Response {
    match check_login(shared, call) {
        Ok(()) => controller::decide(control, call, request).await,
        Err(code) => request.refuse(call.version(), &code.into()),
    }
}

pub(super) async fn forward_creation(
    shared: &Shared,
    forwarder: &Forwarder,
    call: &Call,
    request: CreateDelegationTokenRequest,
) -> CreateDelegationTokenResponse {
    checked_creation(shared, call, request, |request| forwarder.forward(call, request)).await
}

pub(super) async fn create(
    shared: &Shared,
    control: &Control,
    call: &Call,
    request: CreateDelegationTokenRequest,
) -> CreateDelegationTokenResponse {
    checked_creation(shared, call, request, |request| controller::decide(control, call, request)).await
}

async fn checked_creation<F: Future<Output = CreateDelegationTokenResponse>>(
    shared: &Shared,
    call: &Call,
    request: CreateDelegationTokenRequest,
    decide: impl FnOnce(CreateDelegationTokenRequest) -> F,
) -> CreateDelegationTokenResponse {
    let requester = &call.client.principal;
    let owner = token_owner(&request, &requester.to_string());
    let response = match check_creation(shared, call, &request, &owner) {
        Ok(()) => decide(request).await,
        Err(code) => request.refuse(call.version(), &code.into()),
    };
    let (principal_type, principal_name) = parts(&owner);
    CreateDelegationTokenResponse {
        principal_type,
        principal_name,
        token_requester_principal_type: requester.kind.clone(),
        token_requester_principal_name: requester.name.clone(),
        ..response
    }
}

fn check_creation(
    shared: &Shared,
    call: &Call,
    request: &CreateDelegationTokenRequest,
    owner: &str,
) -> Result<(), ErrorCode> {
    check_login(shared, call)?;
    if owner != call.client.principal.to_string() {
        call.access.check(Operation::CreateTokens, Resource::User, owner)?;
    }
    let are_users = request.renewers.iter().all(|renewer| renewer.principal_type == USER_TYPE);
    if are_users { Ok(()) } else { Err(ErrorCode::INVALID_PRINCIPAL_TYPE) }
}

pub(super) async fn describe(
    shared: &Shared,
    call: &Call,
    request: DescribeDelegationTokenRequest,
) -> DescribeDelegationTokenResponse {
    match visible_tokens(shared, call, &request) {
        Ok(tokens) => DescribeDelegationTokenResponse { tokens, ..Default::default() },
        Err(error_code) => DescribeDelegationTokenResponse { error_code, ..Default::default() },
    }
}

fn visible_tokens(
    shared: &Shared,
    call: &Call,
    request: &DescribeDelegationTokenRequest,
) -> Result<Vec<DescribedDelegationToken>, ErrorCode> {
    check_login(shared, call)?;
    let key = TokenKey::new(shared.config.settings.get(DELEGATION_TOKEN_SECRET_KEY));
    let key = key.ok_or(ErrorCode::DELEGATION_TOKEN_AUTH_DISABLED)?;
    let wanted: Option<BTreeSet<String>> = (request.owners.as_ref())
        .map(|owners| owners.iter().map(|it| format!("{}:{}", it.principal_type, it.principal_name)).collect());
    let client = call.client.principal.to_string();
    let is_visible = |token: &&DelegationTokenRecord| {
        let parties = || [&token.owner, &token.requester].into_iter().chain(&token.renewers);
        wanted.as_ref().is_none_or(|wanted| parties().any(|party| wanted.contains(party)))
            && (parties().any(|party| *party == client)
                || call.access.allows(Operation::Describe, Resource::DelegationToken, &token.token_id)
                || call.access.allows(Operation::DescribeTokens, Resource::User, &token.owner))
    };
    let metadata = shared.metadata.get();
    Ok(metadata.image.delegation_tokens().filter(is_visible).map(|token| described(token, &key)).collect())
}

fn described(token: &DelegationTokenRecord, key: &TokenKey) -> DescribedDelegationToken {
    let renewers = token.renewers.iter().map(|renewer| {
        let (principal_type, principal_name) = parts(renewer);
        DescribedDelegationTokenRenewer { principal_type, principal_name, ..Default::default() }
    });
    let (principal_type, principal_name) = parts(&token.owner);
    let (token_requester_principal_type, token_requester_principal_name) = parts(&token.requester);
    DescribedDelegationToken {
        principal_type,
        principal_name,
        token_requester_principal_type,
        token_requester_principal_name,
        issue_timestamp: token.issue_timestamp,
        expiry_timestamp: token.expiration_timestamp,
        max_timestamp: token.max_timestamp,
        token_id: token.token_id.clone(),
        hmac: key.hmac(&token.token_id).into(),
        renewers: renewers.collect(),
        ..Default::default()
    }
}

fn parts(principal: &str) -> (String, String) {
    let (kind, name) = split(principal);
    (kind.to_owned(), name.to_owned())
}
