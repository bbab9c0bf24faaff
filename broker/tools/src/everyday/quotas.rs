//! `kraftd quotas`, with the flags that `kafka-configs.sh` has for them.

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, Subcommand};
use kraftd_auth::quota::{CLIENT_ID, IP, USER};
use kraftd_client::admin::QuotaEntity;
use serde_json::{Value, json};

use crate::config_file;
use crate::output::{Output, Table, row};
use crate::remote::Cluster;

const CLIENT_KEYS: [&str; 4] =
    ["producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate"];
const IP_KEYS: [&str; 1] = ["connection_creation_rate"];

#[derive(Subcommand)]
pub enum Action {
    /// Show every quota, or those that name a user, a client id or an address
    #[command(alias = "list")]
    Describe(Entity),
    /// Set or remove quotas, all of them or none
    #[command(group = ArgGroup::new("edits").required(true).multiple(true))]
    Alter {
        #[command(flatten)]
        entity: Entity,
        /// producer_byte_rate, consumer_byte_rate, request_percentage or controller_mutation_rate; for an address,
        /// connection_creation_rate
        #[arg(long, group = "edits", value_name = "KEY=RATE,...", value_delimiter = ',', value_parser = rate)]
        add_config: Vec<(String, f64)>,
        /// Quotas to remove
        #[arg(long, group = "edits", value_name = "KEY,...", value_delimiter = ',')]
        delete_config: Vec<String>,
    },
}

/// A user, a client id, both, or an address.
#[derive(Args)]
pub struct Entity {
    /// A user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Each user that has no quota of its own
    #[arg(long, conflicts_with = "user")]
    user_defaults: bool,
    /// A client id
    #[arg(long, alias = "client-id", value_name = "ID")]
    client: Option<String>,
    /// Each client id that has no quota of its own
    #[arg(long, conflicts_with = "client")]
    client_defaults: bool,
    /// A client's address
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["user", "user_defaults", "client", "client_defaults"])]
    ip: Option<String>,
    /// Each address that has no quota of its own
    #[arg(long, conflicts_with_all = ["ip", "user", "user_defaults", "client", "client_defaults"])]
    ip_defaults: bool,
}

fn rate(text: &str) -> Result<(String, f64), &'static str> {
    let pair = config_file::pair(text).ok().and_then(|(key, rate)| Some((key, rate.trim().parse::<f64>().ok()?)));
    pair.filter(|(_, rate)| rate.is_finite()).ok_or("expected KEY=NUMBER, as in producer_byte_rate=1000000")
}

impl Entity {
    fn parts(self) -> QuotaEntity {
        let parts = [
            (USER, self.user, self.user_defaults),
            (CLIENT_ID, self.client, self.client_defaults),
            (IP, self.ip, self.ip_defaults),
        ];
        let given = parts.into_iter().filter(|(_, name, is_default)| name.is_some() || *is_default);
        given.map(|(kind, name, _)| (kind.to_owned(), name)).collect()
    }
}

impl Action {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        match self {
            Self::Describe(entity) => describe(cluster, &entity.parts(), output).await,
            Self::Alter { entity, add_config, delete_config } => {
                let set = add_config.iter().map(|(key, rate)| (key.as_str(), Some(*rate)));
                let edits = Vec::from_iter(set.chain(delete_config.iter().map(|key| (key.trim(), None))));
                alter(cluster, &entity.parts(), &edits, output).await
            }
        }
    }
}

async fn describe(cluster: &Cluster, parts: &QuotaEntity, output: Output) -> Result<()> {
    let quotas = cluster.ask(async |it| it.quotas(parts).await).await?.context("cannot list the quotas")?;
    let mut table = new_table();
    for (entity, rates) in &quotas {
        rates.iter().for_each(|(key, rate)| add_row(&mut table, entity, key, Some(*rate)));
    }
    Ok(table.print(output, "No quota was found.")?)
}

async fn alter(cluster: &Cluster, entity: &QuotaEntity, edits: &[(&str, Option<f64>)], output: Output) -> Result<()> {
    ensure!(!entity.is_empty(), "Say whose quotas: --user, --client, both, or --ip. Each has a form with -defaults.");
    let keys = if entity.contains_key(IP) { &IP_KEYS[..] } else { &CLIENT_KEYS };
    let mut table = new_table();
    for (key, rate) in edits {
        ensure!(keys.contains(key), "This entity has no quota {key:?}. It has {}.", keys.join(", "));
        add_row(&mut table, entity, key, *rate);
    }
    cluster.administer(async |it| it.set_quotas(entity, edits).await).await.context("cannot change the quotas")?;
    Ok(table.print(output, "")?)
}

fn new_table() -> Table {
    Table::new(&["user", "clientId", "ip", "quota", "rate"])
}

fn add_row(table: &mut Table, entity: &QuotaEntity, key: &str, rate: Option<f64>) {
    let [user, client, ip] =
        [USER, CLIENT_ID, IP].map(|kind| Some(entity.get(kind)?.as_deref().unwrap_or("<default>")));
    row!(table, user, client, ip, key, rate.map(number));
}

/// A whole rate is shown without a fraction.
fn number(rate: f64) -> Value {
    let whole = rate as i64;
    if whole as f64 == rate { json!(whole) } else { json!(rate) }
}
