//! Reading the ACLs, the SCRAM users and the quotas, from this node's own image.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kraftd_auth::acl::Filter;
use kraftd_auth::quota::{CLIENT_ID, IP, USER};
use kraftd_controller::{ControllerRequest, first_of_each};
use kraftd_protocol::describe_acls_response::{AclDescription, DescribeAclsResource};
use kraftd_protocol::describe_client_quotas_request::ComponentData;
use kraftd_protocol::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kraftd_protocol::describe_user_scram_credentials_response::{CredentialInfo, DescribeUserScramCredentialsResult};
use kraftd_protocol::{
    ClientQuotaRecord, DescribeAclsRequest, DescribeAclsResponse, DescribeClientQuotasRequest,
    DescribeClientQuotasResponse, DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};
use kraftd_wire::{ApiError, ErrorCode};

use crate::broker::Broker;
use crate::call::Call;
use crate::control::{self, Control};
use crate::shared::Shared;

fn no_authorizer() -> ApiError {
    ErrorCode::SECURITY_DISABLED
        .with("No authorizer is configured, so ACLs would do nothing. Set authorizer.class.name.")
}

/// CreateAcls and DeleteAcls, which the controller decides only if it would enforce them.
pub(crate) async fn change_acls<R: ControllerRequest>(control: &Control, call: &Call, request: R) -> R::Response {
    if control.shared.security.authorizer.is_none() {
        return request.refuse(call.version(), &no_authorizer());
    }
    control::decide(control, call, request).await
}

pub(crate) async fn describe_acls(shared: &Shared, _: &Call, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let refuse = |error: ApiError| DescribeAclsResponse {
        error_code: error.code,
        error_message: error.message,
        ..Default::default()
    };
    let filter = Filter {
        resource_type: request.resource_type_filter,
        resource_name: request.resource_name_filter.as_deref(),
        pattern_type: request.pattern_type_filter,
        principal: request.principal_filter.as_deref(),
        host: request.host_filter.as_deref(),
        operation: request.operation,
        permission_type: request.permission_type,
    };
    if shared.security.authorizer.is_none() {
        return refuse(no_authorizer());
    }
    if !filter.is_valid() {
        return refuse(ErrorCode::INVALID_REQUEST.with("The filter has an unknown code."));
    }
    let metadata = shared.metadata.get();
    let mut by_resource = BTreeMap::<_, Vec<_>>::new();
    for acl in metadata.image.acls().filter(|acl| filter.matches(acl)) {
        by_resource.entry((acl.resource_type, &acl.resource_name, acl.pattern_type)).or_default().push(
            AclDescription {
                principal: acl.principal.clone(),
                host: acl.host.clone(),
                operation: acl.operation,
                permission_type: acl.permission_type,
                ..Default::default()
            },
        );
    }
    let resources = by_resource.into_iter().map(|((resource_type, name, pattern_type), acls)| DescribeAclsResource {
        resource_type,
        resource_name: name.clone(),
        pattern_type,
        acls,
        ..Default::default()
    });
    DescribeAclsResponse { resources: resources.collect(), ..Default::default() }
}

pub(crate) async fn describe_user_scram_credentials(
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

const MATCH_EXACT: i8 = 0;
const MATCH_DEFAULT: i8 = 1;
const MATCH_ANY: i8 = 2;

pub(crate) async fn describe_client_quotas(
    broker: &Arc<Broker>,
    _: &Call,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    if let Err(ApiError { code: error_code, message: error_message }) = check_components(&request.components) {
        return DescribeClientQuotasResponse { error_code, error_message, entries: None, ..Default::default() };
    }
    let metadata = broker.shared.metadata.get();
    let mut by_entity = BTreeMap::<BTreeSet<_>, Vec<_>>::new();
    for quota in metadata.image.quotas().filter(|quota| is_asked_for(quota, &request)) {
        let entity = quota.entity.iter().map(|part| (part.entity_type.clone(), part.entity_name.clone())).collect();
        by_entity.entry(entity).or_default().push(ValueData {
            key: quota.key.clone(),
            value: quota.value,
            ..Default::default()
        });
    }
    let entries = by_entity.into_iter().map(|(entity, values)| {
        let parts = entity.into_iter().map(|(entity_type, entity_name)| EntityData {
            entity_type,
            entity_name,
            ..Default::default()
        });
        EntryData { entity: parts.collect(), values, ..Default::default() }
    });
    DescribeClientQuotasResponse { entries: Some(entries.collect()), ..Default::default() }
}

fn check_components(components: &[ComponentData]) -> Result<(), ApiError> {
    let mut types = BTreeSet::new();
    for ComponentData { entity_type, match_type, r#match, .. } in components {
        if entity_type.is_empty() || !types.insert(entity_type.as_str()) {
            return Err(ErrorCode::INVALID_REQUEST.with("Each entity type must be named, and only once."));
        }
        if ![USER, CLIENT_ID, IP].contains(&entity_type.as_str()) {
            return Err(ErrorCode::UNSUPPORTED_VERSION.with(format!("There is no entity type {entity_type}.")));
        }
        if !(MATCH_EXACT..=MATCH_ANY).contains(match_type) || r#match.is_some() != (*match_type == MATCH_EXACT) {
            return Err(ErrorCode::INVALID_REQUEST.with("An exact match needs a name, and no other match takes one."));
        }
    }
    if types.contains(IP) && types.len() > 1 {
        return Err(ErrorCode::INVALID_REQUEST.with("An ip cannot be combined with a user or a client-id."));
    }
    Ok(())
}

fn is_asked_for(quota: &ClientQuotaRecord, request: &DescribeClientQuotasRequest) -> bool {
    let matches = |wanted: &ComponentData| {
        let part = quota.entity.iter().find(|part| part.entity_type == wanted.entity_type);
        part.is_some_and(|part| {
            ![MATCH_EXACT, MATCH_DEFAULT].contains(&wanted.match_type) || part.entity_name == wanted.r#match
        })
    };
    request.components.iter().all(matches) && (!request.strict || quota.entity.len() == request.components.len())
}
