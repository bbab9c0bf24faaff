//! The settings of topics, brokers and groups.

use std::collections::BTreeMap;
use std::fmt;

use kraftd_protocol::describe_configs_request::DescribeConfigsResource;
use kraftd_protocol::describe_configs_response::DescribeConfigsResourceResult;
use kraftd_protocol::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kraftd_protocol::{
    AlterConfigsRequest, ApiKey, DescribeConfigsRequest, IncrementalAlterConfigsRequest, alter_configs_request,
};
use kraftd_wire::{ErrorCode, NodeId};

use super::{Verdict, accept};
use crate::{Connection, Error};

/// All settings of a topic take some 2 kB.
const RESOURCES_IN_A_REQUEST: usize = 2000;

/// Something that has settings.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Resource {
    Topic(String),
    Group(String),
    Broker(NodeId),
    BrokerLoggers(NodeId),
    /// The defaults of all brokers.
    Cluster,
}

impl Resource {
    /// As requests and answers have it. The cluster's is empty.
    pub fn name(&self) -> String {
        match self {
            Self::Topic(name) | Self::Group(name) => name.clone(),
            Self::Broker(id) | Self::BrokerLoggers(id) => id.to_string(),
            Self::Cluster => String::new(),
        }
    }

    /// The broker that must be asked, since only a broker itself knows its file and its loggers.
    pub fn broker(&self) -> Option<NodeId> {
        match self {
            Self::Broker(id) | Self::BrokerLoggers(id) => Some(*id),
            Self::Topic(_) | Self::Group(_) | Self::Cluster => None,
        }
    }

    /// The source of the values that are set on this very resource.
    pub fn own_source(&self) -> Source {
        match self {
            Self::Topic(_) => Source::Topic,
            Self::Group(_) => Source::Group,
            Self::Broker(_) => Source::Broker,
            Self::BrokerLoggers(_) => Source::Logger,
            Self::Cluster => Source::Cluster,
        }
    }

    fn kind(&self) -> i8 {
        match self {
            Self::Topic(_) => 2,
            Self::Broker(_) | Self::Cluster => 4,
            Self::BrokerLoggers(_) => 8,
            Self::Group(_) => 32,
        }
    }

    fn question(&self, configuration_keys: Option<Vec<String>>) -> DescribeConfigsResource {
        DescribeConfigsResource {
            resource_type: self.kind(),
            resource_name: self.name(),
            configuration_keys,
            ..Default::default()
        }
    }
}

/// Where a setting's value comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Topic,
    Broker,
    Cluster,
    File,
    Default,
    Logger,
    ClientMetrics,
    Group,
    Unknown,
}

impl Source {
    fn from_code(code: i8) -> Self {
        match code {
            1 => Self::Topic,
            2 => Self::Broker,
            3 => Self::Cluster,
            4 => Self::File,
            5 => Self::Default,
            6 => Self::Logger,
            7 => Self::ClientMetrics,
            8 => Self::Group,
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Topic => "topic",
            Self::Broker => "broker",
            Self::Cluster => "cluster",
            Self::File => "file",
            Self::Default => "default",
            Self::Logger => "logger",
            Self::ClientMetrics => "client-metrics",
            Self::Group => "group",
            Self::Unknown => "unknown",
        })
    }
}

/// A setting with the value that counts, as the node prints it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    pub name: String,
    pub value: Option<String>,
    pub source: Source,
    /// A password, whose value is not shown.
    pub is_sensitive: bool,
}

fn setting(entry: DescribeConfigsResourceResult) -> Setting {
    let source = Source::from_code(entry.config_source);
    Setting { name: entry.name, value: entry.value, source, is_sensitive: entry.is_sensitive }
}

/// A change of one setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edit<'a> {
    Set(&'a str, &'a str),
    Delete(&'a str),
    /// Adds items to a list.
    Append(&'a str, &'a str),
}

impl<'a> Edit<'a> {
    /// Sets each key that has a value, and deletes the others.
    pub fn towards(values: &'a BTreeMap<String, Option<String>>) -> Vec<Self> {
        values.iter().map(|(key, value)| value.as_ref().map_or(Self::Delete(key), |it| Self::Set(key, it))).collect()
    }

    pub fn key(self) -> &'a str {
        match self {
            Self::Set(key, _) | Self::Delete(key) | Self::Append(key, _) => key,
        }
    }

    fn alterable(self) -> AlterableConfig {
        let (config_operation, value) = match self {
            Self::Set(_, value) => (0, Some(value.to_owned())),
            Self::Delete(_) => (1, None),
            Self::Append(_, items) => (2, Some(items.to_owned())),
        };
        AlterableConfig { name: self.key().to_owned(), config_operation, value, ..Default::default() }
    }
}

impl Connection {
    /// By name, the settings of `resources`, or only those in `keys`. A topic that has just been deleted is left out.
    pub async fn describe_configs(
        &mut self,
        resources: &[Resource],
        keys: Option<&[&str]>,
    ) -> Result<Vec<(String, Verdict<Vec<Setting>>)>, Error> {
        let keys: Option<Vec<String>> = keys.map(|keys| keys.iter().map(|key| (*key).to_owned()).collect());
        let mut described = Vec::new();
        for some in resources.chunks(RESOURCES_IN_A_REQUEST) {
            let resources = some.iter().map(|resource| resource.question(keys.clone())).collect();
            for result in self.call(&DescribeConfigsRequest { resources, ..Default::default() }).await?.results {
                if result.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
                    continue;
                }
                let mut settings = Vec::from_iter(result.configs.into_iter().map(setting));
                settings.sort_by(|a, b| a.name.cmp(&b.name));
                let verdict = accept(result.error_code, result.error_message).map(|()| settings);
                described.push((result.resource_name, verdict));
            }
        }
        Ok(described)
    }

    /// For each topic, those of the keys beside it that are set on the topic itself, with their values.
    pub async fn topic_overrides(
        &mut self,
        wanted: Vec<(String, Vec<String>)>,
    ) -> Result<Vec<(String, Verdict<BTreeMap<String, String>>)>, Error> {
        let resources = wanted.into_iter().map(|(topic, keys)| Resource::Topic(topic).question(Some(keys))).collect();
        let request = DescribeConfigsRequest { resources, include_synonyms: true, ..Default::default() };
        let mut described = Vec::new();
        for result in self.call(&request).await?.results {
            // The synonyms hold the value of each source.
            let synonyms = result.configs.into_iter().flat_map(|entry| entry.synonyms);
            let own = synonyms.filter(|it| Source::from_code(it.source) == Source::Topic);
            let values = own.filter_map(|it| Some((it.name, it.value?))).collect();
            described.push((result.resource_name, accept(result.error_code, result.error_message).map(|()| values)));
        }
        Ok(described)
    }

    /// Makes all of `edits`, or none.
    pub async fn edit_configs(&mut self, resource: &Resource, edits: &[Edit<'_>]) -> Result<(), Error> {
        let verdicts = self.edit_configs_of_each(&[(resource.clone(), edits.to_vec())]).await?;
        self.require(ApiKey::IncrementalAlterConfigs, self.only(verdicts)?)
    }

    /// The same for several resources, each of which succeeds or fails by itself.
    pub async fn edit_configs_of_each(&mut self, changes: &[(Resource, Vec<Edit<'_>>)]) -> Result<Vec<Verdict>, Error> {
        let resources = Vec::from_iter(changes.iter().map(|(resource, edits)| AlterConfigsResource {
            resource_type: resource.kind(),
            resource_name: resource.name(),
            configs: edits.iter().map(|edit| edit.alterable()).collect(),
            ..Default::default()
        }));
        let answer = self.call(&IncrementalAlterConfigsRequest { resources, ..Default::default() }).await?;
        Ok(answer.responses.into_iter().map(|it| accept(it.error_code, it.error_message)).collect())
    }

    /// Deletes all that is set on `resource`.
    pub async fn clear_configs(&mut self, resource: &Resource) -> Result<(), Error> {
        let resources = vec![alter_configs_request::AlterConfigsResource {
            resource_type: resource.kind(),
            resource_name: resource.name(),
            ..Default::default()
        }];
        let answer = self.call(&AlterConfigsRequest { resources, ..Default::default() }).await?;
        let result = self.only(answer.responses)?;
        self.accept(ApiKey::AlterConfigs, result.error_code, result.error_message)
    }
}
