//! The APIs that read and change configs, which need a right on each resource.

use kraftd_auth::acl::{Operation, Resource};
use kraftd_metadata::ResourceKind;
use kraftd_protocol::*;
use kraftd_wire::ErrorCode;

use super::rule::{Guarded, Ruling, sift, with};
use crate::call::Call;

/// Whatever is neither a topic nor a group belongs to the cluster.
fn check(call: &Call, operation: Operation, kind: i8, name: &str) -> Result<(), ErrorCode> {
    match ResourceKind(kind) {
        ResourceKind::TOPIC => call.access.check(operation, Resource::Topic, name),
        ResourceKind::GROUP => call.access.check(operation, Resource::Group, name),
        _ => call.access.check_cluster(operation),
    }
}

macro_rules! for_each_resource {
    ($($request:ident, $operation:ident, $results:ident: $($result:ident)::+;)*) => {$(
        impl Guarded for $request {
            fn guard(&mut self, call: &Call) -> Ruling<Self::Response> {
                let refused = sift(
                    &mut self.resources,
                    |it| check(call, Operation::$operation, it.resource_type, &it.resource_name),
                    |it, error_code| {
                        let resource_type = it.resource_type;
                        let resource_name = it.resource_name;
                        with!($($result)::+ { error_code, error_message: None, resource_type, resource_name })
                    },
                );
                Ruling::amend(|response: &mut Self::Response| response.$results.extend(refused))
            }
        }
    )*};
}

for_each_resource! {
    DescribeConfigsRequest, DescribeConfigs, results: describe_configs_response::DescribeConfigsResult;
    AlterConfigsRequest, AlterConfigs, responses: alter_configs_response::AlterConfigsResourceResponse;
    IncrementalAlterConfigsRequest, AlterConfigs, responses: incremental_alter_configs_response::AlterConfigsResourceResponse;
}
