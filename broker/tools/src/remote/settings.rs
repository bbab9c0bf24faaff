//! Reading and changing dynamic settings.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kraftd_metadata::{ConfigResource, ResourceKind};
use kraftd_protocol::describe_configs_request::DescribeConfigsResource;
use kraftd_protocol::describe_configs_response::DescribeConfigsResourceResult;
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::{DescribeConfigsRequest, IncrementalAlterConfigsRequest, Request};
use kraftd_wire::{ErrorCode, NodeId};

use super::{Cluster, accept, only};

pub type Setting = DescribeConfigsResourceResult;

/// A change of one setting, numbered as in the protocol.
#[derive(Debug, Clone, Copy)]
pub enum Edit {
    Set = 0,
    Delete = 1,
    Append = 2,
}

/// Where a setting's value comes from.
pub fn source(setting: &Setting) -> &'static str {
    match setting.config_source {
        1 => "topic",
        2 => "broker",
        3 => "cluster",
        4 => "file",
        5 => "default",
        6 => "logger",
        7 => "client-metrics",
        8 => "group",
        _ => "unknown",
    }
}

impl Cluster {
    /// Only a broker itself knows its file and its loggers.
    async fn call_about<R: Request>(&self, resource: &ConfigResource, request: &R) -> Result<R::Response> {
        let is_broker = [ResourceKind::BROKER, ResourceKind::BROKER_LOGGER].contains(&resource.kind);
        match resource.name.parse().ok().filter(|_| is_broker) {
            Some(id) => self.call_broker(NodeId(id), request).await,
            None => self.call(request).await,
        }
    }

    /// The settings of `resources`, or only those in `keys`. Several brokers cannot be asked about at once.
    /// A topic that has just been deleted is left out.
    pub async fn settings(
        &self,
        resources: &[ConfigResource],
        keys: Option<&[&str]>,
    ) -> Result<BTreeMap<String, Vec<Setting>>> {
        let mut all = BTreeMap::new();
        // All settings of a topic take some 2 kB.
        for resources in resources.chunks(2000) {
            let wanted = resources.iter().map(|resource| DescribeConfigsResource {
                resource_type: resource.kind.0,
                resource_name: resource.name.clone(),
                configuration_keys: keys.map(|keys| keys.iter().map(|key| (*key).to_owned()).collect()),
                ..Default::default()
            });
            let request = DescribeConfigsRequest { resources: wanted.collect(), ..Default::default() };
            for mut result in self.call_about(&resources[0], &request).await?.results {
                if result.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
                    accept(result.error_code, result.error_message)
                        .with_context(|| format!("cannot read the settings of {:?}", result.resource_name))?;
                    result.configs.sort_by(|a, b| a.name.cmp(&b.name));
                    all.insert(result.resource_name, result.configs);
                }
            }
        }
        Ok(all)
    }

    /// Each topic's `min.insync.replicas`.
    pub async fn min_isrs(&self, topics: impl Iterator<Item = &String>) -> Result<BTreeMap<String, usize>> {
        let topics = Vec::from_iter(topics.map(|name| ConfigResource::topic(name)));
        let settings = self.settings(&topics, Some(&["min.insync.replicas"])).await?.into_iter();
        Ok(settings.filter_map(|(name, it)| Some((name, it.first()?.value.as_ref()?.trim().parse().ok()?))).collect())
    }

    /// Makes all of `edits`, or none.
    pub async fn edit_settings(&self, resource: &ConfigResource, edits: &[(Edit, &str, &str)]) -> Result<()> {
        let configs = edits.iter().map(|&(edit, name, value)| AlterableConfig {
            name: name.to_owned(),
            config_operation: edit as i8,
            value: Some(value.to_owned()),
            ..Default::default()
        });
        let resources = vec![AlterConfigsResource {
            resource_type: resource.kind.0,
            resource_name: resource.name.clone(),
            configs: configs.collect(),
            ..Default::default()
        }];
        let request = IncrementalAlterConfigsRequest { resources, ..Default::default() };
        let answer = only(self.call_about(resource, &request).await?.responses)?;
        accept(answer.error_code, answer.error_message)
            .with_context(|| format!("cannot change the settings of {:?}", resource.name))
    }
}
