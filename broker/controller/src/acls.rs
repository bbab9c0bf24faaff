//! Creating and deleting ACLs.

use std::collections::BTreeSet;

use kraftd_auth::acl::{CLUSTER_NAME, Filter, Hosts, Resource, code};
use kraftd_protocol::create_acls_request::AclCreation;
use kraftd_protocol::create_acls_response::AclCreationResult;
use kraftd_protocol::delete_acls_request::DeleteAclsFilter;
use kraftd_protocol::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kraftd_protocol::{
    AccessControlEntryRecord, CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse,
    RemoveAccessControlEntryRecord,
};
use kraftd_wire::{ApiError, ErrorCode, Uuid};

use crate::controller::{Call, ControllerRequest, too_large};
use crate::draft::{Draft, MAX_BATCH_RECORDS};

/// The `metadata.version` from which a host can be a network: 4.4-IV1.
const NETWORKS_LEVEL: i16 = 32;

/// All that an ACL says, without its id.
type Binding = ([i8; 4], [String; 3]);

fn binding(acl: &AccessControlEntryRecord) -> Binding {
    let codes = [acl.resource_type, acl.pattern_type, acl.operation, acl.permission_type];
    (codes, [&acl.resource_name, &acl.principal, &acl.host].map(String::clone))
}

impl ControllerRequest for CreateAclsRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> CreateAclsResponse {
        CreateAclsResponse { results: vec![created(error.clone()); self.creations.len()], ..Default::default() }
    }

    fn decide(&self, draft: &mut Draft, _: Call) -> Result<CreateAclsResponse, ApiError> {
        if self.creations.len() > MAX_BATCH_RECORDS {
            return Err(too_large());
        }
        let mut existing: BTreeSet<_> = draft.image().acls().map(binding).collect();
        let results = self.creations.iter().map(|creation| {
            let outcome = record_for(creation, draft).map(|record| {
                if existing.insert(binding(&record)) {
                    draft.push(record);
                }
            });
            created(outcome.err().unwrap_or_default())
        });
        Ok(CreateAclsResponse { results: results.collect(), ..Default::default() })
    }
}

fn created(error: ApiError) -> AclCreationResult {
    AclCreationResult { error_code: error.code, error_message: error.message, ..Default::default() }
}

fn record_for(creation: &AclCreation, draft: &mut Draft) -> Result<AccessControlEntryRecord, ApiError> {
    let AclCreation { resource_type, resource_name, principal, host, operation, permission_type, .. } =
        creation.clone();
    let pattern_type = creation.resource_pattern_type;
    let is_network = host.contains('/');
    let faults = [
        (
            !(Resource::Topic as i8..=code::LAST_RESOURCE_TYPE).contains(&resource_type),
            "The resource type is not one of a resource.",
        ),
        (![code::LITERAL, code::PREFIXED].contains(&pattern_type), "The pattern type must be LITERAL or PREFIXED."),
        (
            !(code::ALL_OPERATIONS..=code::LAST_OPERATION).contains(&operation),
            "The operation is not one that can be allowed.",
        ),
        (![code::ALLOW, code::DENY].contains(&permission_type), "The permission must be ALLOW or DENY."),
        (resource_name.is_empty(), "The resource's name is empty."),
        (
            resource_type == Resource::Cluster as i8 && resource_name != CLUSTER_NAME,
            "The cluster's name is kafka-cluster.",
        ),
        (!principal.contains(':'), "The principal needs a type, as in User:alice."),
        (is_network && Hosts::parse(&host).is_none(), "The host is not a network in CIDR notation."),
    ];
    if let Some((_, fault)) = faults.into_iter().find(|(is_present, _)| *is_present) {
        return Err(ErrorCode::INVALID_REQUEST.with(fault));
    }
    if is_network && draft.metadata_version().level() < NETWORKS_LEVEL {
        return Err(ErrorCode::UNSUPPORTED_VERSION.with("A network as an ACL's host needs metadata.version 4.4-IV1."));
    }
    Ok(AccessControlEntryRecord {
        id: Uuid::random(&mut draft.soft.rng),
        resource_type,
        resource_name,
        pattern_type,
        principal,
        host,
        operation,
        permission_type,
        ..Default::default()
    })
}

impl ControllerRequest for DeleteAclsRequest {
    const ATOMIC: bool = true;

    fn refuse(&self, _: i16, error: &ApiError) -> DeleteAclsResponse {
        DeleteAclsResponse { filter_results: vec![deleted(error.clone()); self.filters.len()], ..Default::default() }
    }

    /// Every filter is matched against the ACLs as they were, so two can report the same one.
    fn decide(&self, draft: &mut Draft, _: Call) -> Result<DeleteAclsResponse, ApiError> {
        if self.filters.len() > MAX_BATCH_RECORDS {
            return Err(too_large());
        }
        let (mut response, mut ids, mut matches) = (DeleteAclsResponse::default(), BTreeSet::new(), 0);
        for filter in self.filters.iter().map(filter_of) {
            if !filter.is_valid() {
                response
                    .filter_results
                    .push(deleted(ErrorCode::INVALID_REQUEST.with("The filter has an unknown code.")));
                continue;
            }
            let matching = draft.image().acls().filter(|acl| filter.matches(acl)).inspect(|acl| _ = ids.insert(acl.id));
            let matching_acls: Vec<_> = matching.map(matched).collect();
            matches += matching_acls.len();
            if matches > MAX_BATCH_RECORDS {
                return Err(too_large());
            }
            response.filter_results.push(DeleteAclsFilterResult { matching_acls, ..deleted(ApiError::default()) });
        }
        for id in ids {
            draft.push(RemoveAccessControlEntryRecord { id, ..Default::default() });
        }
        Ok(response)
    }
}

fn deleted(error: ApiError) -> DeleteAclsFilterResult {
    DeleteAclsFilterResult { error_code: error.code, error_message: error.message, ..Default::default() }
}

fn filter_of(filter: &DeleteAclsFilter) -> Filter<'_> {
    Filter {
        resource_type: filter.resource_type_filter,
        resource_name: filter.resource_name_filter.as_deref(),
        pattern_type: filter.pattern_type_filter,
        principal: filter.principal_filter.as_deref(),
        host: filter.host_filter.as_deref(),
        operation: filter.operation,
        permission_type: filter.permission_type,
    }
}

fn matched(acl: &AccessControlEntryRecord) -> DeleteAclsMatchingAcl {
    let ([resource_type, pattern_type, operation, permission_type], [resource_name, principal, host]) = binding(acl);
    DeleteAclsMatchingAcl {
        resource_type,
        resource_name,
        pattern_type,
        principal,
        host,
        operation,
        permission_type,
        error_message: None,
        ..Default::default()
    }
}
