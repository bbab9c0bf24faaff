//! `kraftd api-versions`.

use anyhow::Result;
use futures::future::join_all;
use kraftd_protocol::{ApiKey, ApiVersionsResponse};
use kraftd_wire::Endpoint;

use crate::output::{Output, Table, fail_if_any, row};
use crate::remote::Cluster;

/// A row for each API and range, with the nodes that serve it so. The nodes of one release thus take one screen.
pub async fn run(cluster: &Cluster, output: Output) -> Result<()> {
    let (route, nodes): (_, Vec<(String, Endpoint)>) = match (cluster.brokers(), cluster.controllers()) {
        (Err(_), Some(route)) => {
            cluster.reach(route).await?;
            (route, route.endpoints.iter().map(|it| (it.to_string(), it.clone())).collect())
        }
        (route, _) => {
            let brokers = cluster.view_of(&[], false).await?.brokers.into_iter();
            (route?, brokers.map(|(id, broker)| (id.to_string(), broker.endpoint)).collect())
        }
    };
    let mut served = std::collections::BTreeMap::<_, Vec<_>>::new();
    let mut failures = Vec::new();
    for ((name, _), opened) in nodes.iter().zip(join_all(nodes.iter().map(|(_, it)| cluster.open(route, it))).await) {
        match opened {
            Ok(connection) => {
                let ApiVersionsResponse { api_keys, .. } = connection.api_versions();
                for api in api_keys {
                    served.entry((api.api_key, api.min_version, api.max_version)).or_default().push(name);
                }
            }
            Err(error) => failures.push(format!("node {name}: {error:#}")),
        }
    }
    let mut table = Table::new(&["api", "key", "minVersion", "maxVersion", "nodes"]);
    for ((key, min, max), nodes) in served {
        row!(table, ApiKey::from_code(key).map(ApiKey::name), key, min, max, nodes);
    }
    table.print(output, "No node answered.")?;
    fail_if_any(&failures)
}
