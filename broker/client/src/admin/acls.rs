//! Access control lists.

use kraftd_auth::acl::code;
use kraftd_protocol::create_acls_request::AclCreation;
use kraftd_protocol::delete_acls_request::DeleteAclsFilter;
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

fn filter(acl: Acl) -> DeleteAclsFilter {
    DeleteAclsFilter {
        resource_type_filter: acl.resource_type,
        resource_name_filter: Some(acl.resource_name),
        pattern_type_filter: acl.pattern_type,
        principal_filter: Some(acl.principal),
        host_filter: Some(acl.host),
        operation: acl.operation,
        permission_type: acl.permission_type,
        ..Default::default()
    }
}

impl Connection {
    /// Every ACL of the cluster.
    pub async fn acls(&mut self) -> Result<Vec<Acl>, Error> {
        let request = DescribeAclsRequest {
            resource_type_filter: code::ANY,
            resource_name_filter: None,
            pattern_type_filter: code::ANY,
            principal_filter: None,
            host_filter: None,
            operation: code::ANY,
            permission_type: code::ANY,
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
        let filters = acls.into_iter().map(filter).collect();
        let answer = self.call(&DeleteAclsRequest { filters, ..Default::default() }).await?;
        Ok(answer.filter_results.into_iter().map(|it| accept(it.error_code, it.error_message)).collect())
    }
}
