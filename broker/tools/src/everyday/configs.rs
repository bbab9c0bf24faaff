//! `kraftd configs`.

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use kraftd_client::admin::{Edit, Resource};
use kraftd_wire::NodeId;
use serde_json::json;

use crate::output::{Output, Table, row};
use crate::remote::Cluster;

const DEAD_LETTERS: &str = "errors.deadletterqueue.topic.name";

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
    /// What has the settings. For users, clients and addresses, see `kraftd users` and `kraftd quotas`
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
    /// Short for --entity-type groups --entity-name ID
    #[arg(long, group = "kind", value_name = "ID")]
    group: Option<String>,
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

    async fn resolve(self, cluster: &Cluster) -> Result<Vec<Resource>> {
        let short = self.topic.as_ref().map(|_| Kind::Topics).or(self.group.as_ref().map(|_| Kind::Groups));
        let kind = self.entity_type.or(short).unwrap_or(Kind::Brokers);
        ensure!(!self.entity_default || kind == Kind::Brokers, "--entity-default goes with --entity-type brokers.");
        let name = self.entity_name.or(self.topic).or(self.broker).or(self.group);
        let view = match (kind, &name) {
            (Kind::Topics, None) => cluster.view().await?,
            (Kind::Topics, Some(name)) => cluster.view_of(&[name], false).await?,
            _ => cluster.view_of(&[], false).await?,
        };
        let brokers = Vec::from_iter(view.brokers.keys().copied());
        Ok(match (kind, name) {
            _ if self.entity_default => vec![Resource::Cluster],
            (Kind::Topics, Some(name)) => view.topic(&name).map(|_| vec![Resource::Topic(name)])?,
            (Kind::Topics, None) => view.topics.into_keys().map(Resource::Topic).collect(),
            (Kind::Groups, Some(name)) => vec![Resource::Group(name)],
            (Kind::Groups, None) => bail!("Name the group with --entity-name."),
            (Kind::Brokers, Some(id)) => vec![Resource::Broker(running(&brokers, &id)?)],
            (Kind::Brokers, None) => {
                [Resource::Cluster].into_iter().chain(brokers.into_iter().map(Resource::Broker)).collect()
            }
            (Kind::BrokerLoggers, Some(id)) => vec![Resource::BrokerLoggers(running(&brokers, &id)?)],
            (Kind::BrokerLoggers, None) => brokers.into_iter().map(Resource::BrokerLoggers).collect(),
        })
    }
}

/// The one of `brokers` whose id is `id`.
fn running(brokers: &[NodeId], id: &str) -> Result<NodeId> {
    brokers.iter().copied().find(|broker| broker.to_string() == id).with_context(|| {
        let ids = Vec::from_iter(brokers.iter().map(ToString::to_string));
        format!("No running broker has the id {id:?}. These run: {}.", ids.join(", "))
    })
}

impl Action {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        match self {
            Self::Describe { entity, all } => describe(cluster, &entity.resolve(cluster).await?, all, output).await,
            Self::Alter { entity, add_config, delete_config } => {
                ensure!(entity.is_one(), "Say whose settings to change, with --entity-name or --entity-default.");
                let resource = crate::remote::only(entity.resolve(cluster).await?)?;
                if let Some((_, topic)) = add_config.iter().flat_map(|it| &it.0).find(|(key, _)| key == DEAD_LETTERS) {
                    check_dead_letter_topic(cluster, topic.trim()).await?;
                }
                let set = add_config.iter().flat_map(|it| &it.0).map(|(key, value)| Edit::Set(key, value));
                let edits = Vec::from_iter(set.chain(delete_config.iter().map(|key| Edit::Delete(key.trim()))));
                cluster.edit_settings(&resource, &edits).await?;
                let keys = Vec::from_iter(edits.iter().map(|edit| edit.key()));
                let name = resource.name();
                let text = format!("Changed {} for {}.", keys.join(", "), label(&name));
                Ok(output.either(text, &json!({"entity": label(&name), "changed": keys}))?)
            }
        }
    }
}

/// The brokers accept any name, and then write no letter to one that lacks their prefix.
async fn check_dead_letter_topic(cluster: &Cluster, topic: &str) -> Result<()> {
    let key = format!("{DEAD_LETTERS}.prefix");
    let broker = Vec::from_iter(cluster.view_of(&[], false).await?.brokers.into_keys().take(1).map(Resource::Broker));
    // Whoever may change a group need not be allowed to describe a broker.
    let settings = cluster.settings(&broker, Some(&[&key])).await.unwrap_or_default();
    let prefix = settings.into_values().flatten().find_map(|setting| setting.value).unwrap_or_default();
    ensure!(
        topic.is_empty() || topic.starts_with(&prefix),
        "The topic must begin with {prefix:?}, the brokers' {key}."
    );
    Ok(())
}

fn label(name: &str) -> &str {
    if name.is_empty() { "<default>" } else { name }
}

async fn describe(cluster: &Cluster, resources: &[Resource], all: bool, output: Output) -> Result<()> {
    let mut table = Table::new(&["entity", "name", "source", "value"]);
    for resources in resources.chunk_by(|a, _| matches!(a, Resource::Topic(_))) {
        let own = resources[0].own_source();
        for (entity, settings) in cluster.settings(resources, None).await? {
            for setting in settings.iter().filter(|setting| all || setting.source == own) {
                let value = if setting.is_sensitive { Some("(hidden)") } else { setting.value.as_deref() };
                row!(table, label(&entity), setting.name, setting.source.to_string(), value);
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
