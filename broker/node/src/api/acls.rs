//! DescribeAcls, from this node's own image; CreateAcls and DeleteAcls on a controller.

use std::collections::BTreeMap;

use kraftd_auth::acl::Filter;
use kraftd_controller::ControllerRequest;
use kraftd_protocol::describe_acls_response::{AclDescription, DescribeAclsResource};
use kraftd_protocol::{DescribeAclsRequest, DescribeAclsResponse};
use kraftd_wire::{ApiError, ErrorCode};

use super::controller;
use crate::call::Call;
use crate::control::Control;
use crate::security::Policies;
use crate::shared::Shared;

fn no_authorizer() -> ApiError {
    ErrorCode::SECURITY_DISABLED
        .with("No authorizer is configured, so ACLs would do nothing. Set authorizer.class.name.")
}

/// CreateAcls and DeleteAcls, which the controller decides only if it would enforce them.
pub(super) async fn change<R: ControllerRequest>(
    policies: &Policies,
    control: &Control,
    call: &Call,
    request: R,
) -> R::Response {
    if !policies.has_authorizer() {
        return request.refuse(call.version(), &no_authorizer());
    }
    controller::decide(control, call, request).await
}

pub(super) async fn describe(
    shared: &Shared,
    policies: &Policies,
    _: &Call,
    request: DescribeAclsRequest,
) -> DescribeAclsResponse {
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
    if !policies.has_authorizer() {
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
