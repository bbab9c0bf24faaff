//! Access control lists.

use kraftd_auth::acl::{Filter, code};
use kraftd_protocol::create_acls_request::AclCreation;
use kraftd_protocol::delete_acls_request::DeleteAclsFilter;
use kraftd_protocol::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kraftd_protocol::{ApiKey, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

use super::{Verdict, accept};
use crate::{Connection, Error};

/// One ACL, in the codes of [`kraftd_auth::acl`]. They stay numbers so that an ACL of a newer Kafka can be deleted too.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Acl {
    /// As `User:alice`.
    pub principal: String,
    pub resource_type: i8,
    pub pattern_type: i8,
    pub operation: i8,
    pub permission_type: i8,
    pub resource_name: String,
    pub host: String,
}

fn creation(acl: Acl) -> AclCreation {
    AclCreation {
        resource_type: acl.resource_type,
        resource_name: acl.resource_name,
        resource_pattern_type: acl.pattern_type,
        principal: acl.principal,
        host: acl.host,
        operation: acl.operation,
        permission_type: acl.permission_type,
        ..Default::default()
    }
}

impl Acl {
    /// The filter that matches this ACL and no other.
    pub fn as_filter(&self) -> Filter<'_> {
        Filter {
            resource_type: self.resource_type,
            resource_name: Some(&self.resource_name),
            pattern_type: self.pattern_type,
            principal: Some(&self.principal),
            host: Some(&self.host),
            operation: self.operation,
            permission_type: self.permission_type,
        }
    }
}

fn deletion(filter: &Filter) -> DeleteAclsFilter {
    DeleteAclsFilter {
        resource_type_filter: filter.resource_type,
        resource_name_filter: filter.resource_name.map(str::to_owned),
        pattern_type_filter: filter.pattern_type,
        principal_filter: filter.principal.map(str::to_owned),
        host_filter: filter.host.map(str::to_owned),
        operation: filter.operation,
        permission_type: filter.permission_type,
        ..Default::default()
    }
}

fn deleted(acl: DeleteAclsMatchingAcl) -> Verdict<Acl> {
    accept(acl.error_code, acl.error_message)?;
    Ok(Acl {
        principal: acl.principal,
        resource_type: acl.resource_type,
        pattern_type: acl.pattern_type,
        operation: acl.operation,
        permission_type: acl.permission_type,
        resource_name: acl.resource_name,
        host: acl.host,
    })
}

impl Connection {
    /// Every ACL of the cluster.
    pub async fn acls(&mut self) -> Result<Vec<Acl>, Error> {
        let all = Filter {
            resource_type: code::ANY,
            resource_name: None,
            pattern_type: code::ANY,
            principal: None,
            host: None,
            operation: code::ANY,
            permission_type: code::ANY,
        };
        self.matching_acls(all).await
    }

    pub async fn matching_acls(&mut self, filter: Filter<'_>) -> Result<Vec<Acl>, Error> {
        let request = DescribeAclsRequest {
            resource_type_filter: filter.resource_type,
            resource_name_filter: filter.resource_name.map(str::to_owned),
            pattern_type_filter: filter.pattern_type,
            principal_filter: filter.principal.map(str::to_owned),
            host_filter: filter.host.map(str::to_owned),
            operation: filter.operation,
            permission_type: filter.permission_type,
            ..Default::default()
        };
        let answer = self.call(&request).await?;
        self.accept(ApiKey::DescribeAcls, answer.error_code, answer.error_message)?;
        let mut acls = Vec::new();
        for resource in answer.resources {
            acls.extend(resource.acls.into_iter().map(|acl| Acl {
                principal: acl.principal,
                resource_type: resource.resource_type,
                pattern_type: resource.pattern_type,
                operation: acl.operation,
                permission_type: acl.permission_type,
                resource_name: resource.resource_name.clone(),
                host: acl.host,
            }));
        }
        Ok(acls)
    }

    /// The verdicts are in the order of `acls`.
    pub async fn create_acls(&mut self, acls: Vec<Acl>) -> Result<Vec<Verdict>, Error> {
        let creations = acls.into_iter().map(creation).collect();
        let answer = self.call(&CreateAclsRequest { creations, ..Default::default() }).await?;
        Ok(answer.results.into_iter().map(|it| accept(it.error_code, it.error_message)).collect())
    }

    /// The verdicts are in the order of `acls`.
    pub async fn delete_acls(&mut self, acls: Vec<Acl>) -> Result<Vec<Verdict>, Error> {
        let filters = Vec::from_iter(acls.iter().map(Acl::as_filter));
        Ok(self.delete_matching_acls(&filters).await?.into_iter().map(|verdict| verdict.map(drop)).collect())
    }

    /// For each of `filters`, the ACLs that it has deleted.
    pub async fn delete_matching_acls(&mut self, filters: &[Filter<'_>]) -> Result<Vec<Verdict<Vec<Acl>>>, Error> {
        let filters = filters.iter().map(deletion).collect();
        let answer = self.call(&DeleteAclsRequest { filters, ..Default::default() }).await?;
        let verdict = |it: DeleteAclsFilterResult| {
            accept(it.error_code, it.error_message)?;
            it.matching_acls.into_iter().map(deleted).collect()
        };
        Ok(answer.filter_results.into_iter().map(verdict).collect())
    }
}
