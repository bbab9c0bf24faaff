//! `kraftd configs`.

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use kraftd_metadata::{ConfigResource, ResourceKind};
use serde_json::json;

use crate::output::{Output, Table, row};
use crate::remote::Cluster;
use crate::remote::settings::{Edit, source};

#[derive(Subcommand)]
pub enum Action {
    /// Show the settings that were changed while the cluster ran
    Describe {
        #[command(flatten)]
        entity: Entity,
        /// Show defaults and the file's settings too
        #[arg(long)]
        all: bool,
    },
    /// Set or remove settings, all of them or none
    #[command(group = ArgGroup::new("edits").required(true).multiple(true))]
    Alter {
        #[command(flatten)]
        entity: Entity,
        /// Settings to set. A list goes in brackets, as in cleanup.policy=[compact,delete]
        #[arg(long, group = "edits", value_name = "KEY=VALUE,...", value_parser = pairs)]
        add_config: Vec<Pairs>,
        /// Settings to put back to their defaults
        #[arg(long, group = "edits", value_name = "KEY,...", value_delimiter = ',')]
        delete_config: Vec<String>,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("kind").required(true))]
pub struct Entity {
    /// What has the settings
    #[arg(long, group = "kind", value_name = "TYPE")]
    entity_type: Option<Kind>,
    /// Its name or id [default: every topic, or every broker]
    #[arg(long, requires = "entity_type", value_name = "NAME")]
    entity_name: Option<String>,
    /// With brokers: the defaults of all of them
    #[arg(long, requires = "entity_type", conflicts_with = "entity_name")]
    entity_default: bool,
    /// Short for --entity-type topics --entity-name NAME
    #[arg(long, group = "kind", value_name = "NAME")]
    topic: Option<String>,
    /// Short for --entity-type brokers --entity-name ID
    #[arg(long, group = "kind", value_name = "ID")]
    broker: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Topics,
    Brokers,
    BrokerLoggers,
    Groups,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pairs(Vec<(String, String)>);

/// Splits at the commas that are outside brackets.
fn pairs(text: &str) -> Result<Pairs, &'static str> {
    let mut depth = 0i32;
    let parts = text.split(|c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth <= 0
    });
    let pair = |part| {
        let (key, value) = crate::config_file::pair(part).or(Err("expected KEY=VALUE, or KEY=[A,B] for a list"))?;
        let list = value.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        Ok((key, list.unwrap_or(&value).to_owned()))
    };
    parts.map(pair).collect::<Result<_, _>>().map(Pairs)
}

impl Entity {
    fn is_one(&self) -> bool {
        self.entity_type.is_none() || self.entity_name.is_some() || self.entity_default
    }

    async fn resolve(self, cluster: &Cluster) -> Result<Vec<ConfigResource>> {
        let kind = self.entity_type.unwrap_or(if self.topic.is_some() { Kind::Topics } else { Kind::Brokers });
        ensure!(!self.entity_default || kind == Kind::Brokers, "--entity-default goes with --entity-type brokers.");
        let name = self.entity_name.or(self.topic).or(self.broker);
        let view = match (kind, &name) {
            (Kind::Topics, None) => cluster.view().await?,
            (Kind::Topics, Some(name)) => cluster.view_of(&[name], false).await?,
            _ => cluster.view_of(&[], false).await?,
        };
        let brokers = Vec::from_iter(view.brokers.keys().map(ToString::to_string));
        let names = match (kind, name) {
            _ if self.entity_default => vec![String::new()],
            (Kind::Topics, Some(name)) => view.topic(&name).map(|_| vec![name])?,
            (Kind::Topics, None) => view.topics.into_keys().collect(),
            (Kind::Groups, Some(name)) => vec![name],
            (Kind::Groups, None) => bail!("Name the group with --entity-name."),
            (_, Some(id)) if brokers.contains(&id) => vec![id],
            (_, Some(id)) => bail!("No running broker has the id {id:?}. These run: {}.", brokers.join(", ")),
            (Kind::Brokers, None) => [String::new()].into_iter().chain(brokers).collect(),
            (Kind::BrokerLoggers, None) => brokers,
        };
        let kind = match kind {
            Kind::Topics => ResourceKind::TOPIC,
            Kind::Brokers => ResourceKind::BROKER,
            Kind::BrokerLoggers => ResourceKind::BROKER_LOGGER,
            Kind::Groups => ResourceKind::GROUP,
        };
        Ok(names.into_iter().map(|name| ConfigResource::new(kind, name)).collect())
    }
}

impl Action {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        match self {
            Self::Describe { entity, all } => describe(cluster, &entity.resolve(cluster).await?, all, output).await,
            Self::Alter { entity, add_config, delete_config } => {
                ensure!(entity.is_one(), "Say whose settings to change, with --entity-name or --entity-default.");
                let resource = crate::remote::only(entity.resolve(cluster).await?)?;
                let set = add_config.iter().flat_map(|it| &it.0).map(|(key, value)| (Edit::Set, &**key, &**value));
                let edits = Vec::from_iter(set.chain(delete_config.iter().map(|key| (Edit::Delete, key.trim(), ""))));
                cluster.edit_settings(&resource, &edits).await?;
                let keys = Vec::from_iter(edits.iter().map(|(_, key, _)| *key));
                let text = format!("Changed {} for {}.", keys.join(", "), label(&resource.name));
                Ok(output.either(text, &json!({"entity": label(&resource.name), "changed": keys}))?)
            }
        }
    }
}

fn label(name: &str) -> &str {
    if name.is_empty() { "<default>" } else { name }
}

async fn describe(cluster: &Cluster, resources: &[ConfigResource], all: bool, output: Output) -> Result<()> {
    let mut table = Table::new(&["entity", "name", "source", "value"]);
    for resources in resources.chunk_by(|a, _| a.kind == ResourceKind::TOPIC) {
        let own = match resources[0].kind {
            ResourceKind::TOPIC => "topic",
            ResourceKind::BROKER_LOGGER => "logger",
            ResourceKind::GROUP => "group",
            _ if resources[0].name.is_empty() => "cluster",
            _ => "broker",
        };
        for (entity, settings) in cluster.settings(resources, None).await? {
            for setting in settings.iter().filter(|setting| all || source(setting) == own) {
                let value = if setting.is_sensitive { Some("(hidden)") } else { setting.value.as_deref() };
                row!(table, label(&entity), setting.name, source(setting), value);
            }
        }
    }
    Ok(table.print(output, "Nothing is set here. --all shows the defaults.")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_keep_a_lists_commas() {
        let expected = [("a", "x,y"), ("b", "c=d"), ("e", "")].map(|(key, value)| (key.to_owned(), value.to_owned()));
        assert_eq!(pairs("a=[x,y],b=c=d,e="), Ok(Pairs(expected.into())));
        assert!(pairs("cleanup.policy=compact,delete").is_err());
    }
}
