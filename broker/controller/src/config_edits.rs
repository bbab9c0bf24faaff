//! What AlterConfigs and IncrementalAlterConfigs ask of one resource, in one form for both.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_config::{Scope, Type};
use kraftd_metadata::{ConfigResource, Configs, ResourceKind};
use kraftd_protocol::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
    alter_configs_response, incremental_alter_configs_response,
};
use kraftd_wire::{ApiError, ErrorCode};

use crate::configs::check_value_size;
use crate::controller::{Call, ControllerRequest};
use crate::draft::Draft;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// One operation on one key.
#[derive(Debug, Clone, Copy)]
pub struct Edit<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
    operation: i8,
}

impl Edit<'_> {
    /// Whether the operation needs a value and has none.
    pub fn lacks_value(&self) -> bool {
        self.value.is_none() && self.operation != DELETE
    }

    pub fn deletes(&self) -> bool {
        self.operation == DELETE
    }

    pub fn sets_or_deletes(&self) -> bool {
        matches!(self.operation, SET | DELETE)
    }
}

/// The operations on one resource.
#[derive(Debug, Clone)]
pub struct ConfigEdits<'a> {
    pub resource: ConfigResource,
    pub edits: Vec<Edit<'a>>,
    /// The keys that are not named are deleted.
    pub replaces_all: bool,
}

impl ConfigEdits<'_> {
    /// The resource's dynamic configs once the edits are made to `current`.
    pub fn applied_to(&self, current: &Configs) -> Result<BTreeMap<String, String>, ApiError> {
        let mut configs = if self.replaces_all { BTreeMap::new() } else { current.as_map().clone() };
        for edit in &self.edits {
            let value = match edit.operation {
                SET => edit.value.map(str::to_owned),
                DELETE => None,
                APPEND | SUBTRACT => Some(self.edited_list(edit, configs.get(edit.key))?),
                other => return Err(ErrorCode::UNKNOWN_SERVER_ERROR.with(format!("Unknown config operation {other}."))),
            };
            match value {
                Some(value) => configs.insert(edit.key.to_owned(), value),
                None => configs.remove(edit.key),
            };
        }
        Ok(configs)
    }

    fn edited_list(&self, edit: &Edit, current: Option<&String>) -> Result<String, ApiError> {
        let scope = match self.resource.kind {
            ResourceKind::BROKER => Scope::Broker,
            ResourceKind::GROUP => Scope::Group,
            _ => Scope::Topic,
        };
        let not_a_list =
            || ErrorCode::INVALID_CONFIG.with(format!("{} is not a list, so it can only be set or deleted.", edit.key));
        let setting = scope.find(edit.key).filter(|setting| setting.kind == Type::List).ok_or_else(not_a_list)?;
        let current = items(current.map(String::as_str).or(setting.default).unwrap_or_default());
        let given = items(edit.value.unwrap_or_default());
        let edited: Vec<_> = if edit.operation == APPEND {
            let mut seen = BTreeSet::new();
            current.chain(given).filter(|item| seen.insert(item.trim())).collect()
        } else {
            let unwanted: BTreeSet<_> = given.map(str::trim).collect();
            current.filter(|item| !unwanted.contains(item.trim())).collect()
        };
        let edited = edited.join(",");
        check_value_size(&edited).map(|()| edited)
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|item| !item.is_empty())
}

/// Either of the two requests that alter configs.
pub trait AlterConfigs: ControllerRequest {
    /// The request's resources, in its order.
    fn edits(&self) -> Vec<ConfigEdits<'_>>;

    fn validates_only(&self) -> bool;

    /// This request with only the resources whose positions `keep` picks.
    fn only(&self, keep: impl Fn(usize) -> bool) -> Self;

    /// Adds the result for one resource to a response.
    fn report(response: &mut Self::Response, resource: &ConfigResource, error: ApiError);

    /// What a response says of each resource.
    fn results(response: Self::Response) -> BTreeMap<ConfigResource, ApiError>;
}

macro_rules! alter_configs {
    ($request:ident, $response:ident, $module:ident, replaces_all: $replaces_all:literal, $operation:expr) => {
        impl AlterConfigs for $request {
            fn edits(&self) -> Vec<ConfigEdits<'_>> {
                let resources = self.resources.iter().map(|resource| {
                    let edits = resource.configs.iter().zip(resource.configs.iter().map($operation));
                    let edits = edits.map(|(config, operation)| {
                        let (key, value) = (config.name.as_str(), config.value.as_deref());
                        Edit { key, value, operation }
                    });
                    ConfigEdits {
                        resource: ConfigResource::new(ResourceKind(resource.resource_type), &resource.resource_name),
                        edits: edits.collect(),
                        replaces_all: $replaces_all,
                    }
                });
                resources.collect()
            }

            fn validates_only(&self) -> bool {
                self.validate_only
            }

            fn only(&self, keep: impl Fn(usize) -> bool) -> Self {
                let kept = self.resources.iter().enumerate().filter(|(position, _)| keep(*position));
                let resources = kept.map(|(_, resource)| resource.clone()).collect();
                Self { resources, validate_only: self.validate_only, ..Default::default() }
            }

            fn report(response: &mut $response, resource: &ConfigResource, error: ApiError) {
                response.responses.push($module::AlterConfigsResourceResponse {
                    error_code: error.code,
                    error_message: error.message,
                    resource_type: resource.kind.0,
                    resource_name: resource.name.clone(),
                    ..Default::default()
                });
            }

            fn results(response: $response) -> BTreeMap<ConfigResource, ApiError> {
                let results = response.responses.into_iter().map(|result| {
                    let resource = ConfigResource::new(ResourceKind(result.resource_type), result.resource_name);
                    (resource, ApiError { code: result.error_code, message: result.error_message })
                });
                results.collect()
            }
        }

        impl ControllerRequest for $request {
            const ATOMIC: bool = true;

            fn refuse(&self, _: i16, error: &ApiError) -> $response {
                let mut response = $response::default();
                for edits in self.edits() {
                    Self::report(&mut response, &edits.resource, error.clone());
                }
                response
            }

            fn decide(&self, draft: &mut Draft, call: Call) -> Result<$response, ApiError> {
                Ok(draft.unless_validating(self.validate_only, |draft| draft.alter_configs(self, call.now)))
            }
        }
    };
}

alter_configs!(AlterConfigsRequest, AlterConfigsResponse, alter_configs_response, replaces_all: true, |_| SET);
alter_configs!(
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
    incremental_alter_configs_response,
    replaces_all: false,
    |config| config.config_operation
);
