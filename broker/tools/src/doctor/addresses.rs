//! Whether the bootstrap list and the advertised addresses lead to this cluster, from here.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::join_all;
use kraftd_wire::{Endpoint, NodeId};

use super::{Finding, Kind};
use crate::remote::{Cluster, View};

async fn cluster_id_at(cluster: &Cluster, address: &Endpoint) -> Result<String> {
    let mut connection = cluster.open(cluster.brokers()?, address).await?;
    Ok(connection.metadata_of(&[], false).await?.cluster_id.unwrap_or_default())
}

/// Asks every address for its cluster's id. The other checks then keep to the first cluster.
pub async fn bootstrap_list(cluster: &mut Cluster) -> Vec<Finding> {
    let given = cluster.brokers().ok().filter(|route| route.was_given());
    let addresses = given.map(|route| route.endpoints.clone()).unwrap_or_default();
    let mut clusters = Vec::<(String, Vec<Endpoint>)>::new();
    let mut silent = Vec::new();
    for (address, id) in addresses.iter().zip(join_all(addresses.iter().map(|it| cluster_id_at(cluster, it))).await) {
        match id.map(|id| (clusters.iter().position(|(known, _)| *known == id), id)) {
            Ok((Some(known), _)) => clusters[known].1.push(address.clone()),
            Ok((None, id)) => clusters.push((id, vec![address.clone()])),
            Err(error) => silent.push((address, error)),
        }
    }
    let Some((first_id, first)) = clusters.first() else { return Vec::new() };
    let mut findings = Vec::from_iter(silent.into_iter().map(|(address, error)| {
        let what = format!("The bootstrap address {address} does not answer. Clients go on to the others.");
        Finding::new(Kind::BootstrapUnreachable, what, format!("{error:#}"), "Start that broker, or correct the list.")
    }));
    if clusters.len() > 1 {
        let of = |(id, addresses): &(String, Vec<Endpoint>)| {
            format!("Cluster {id} answers at {}.", Vec::from_iter(addresses.iter().map(Endpoint::to_string)).join(", "))
        };
        findings.push(Finding::new(
            Kind::MixedClusters,
            format!("The bootstrap list mixes {} clusters. A client uses whichever answers first.", clusters.len()),
            Vec::from_iter(clusters.iter().map(of)).join(" "),
            format!(
                "Keep one cluster's addresses in every client's list. If these nodes were meant to be one cluster, they \
                 were formatted with different ids. The rest of this report is about {first_id}."
            ),
        ));
    }
    cluster.narrow_to(first.clone());
    findings
}

pub fn no_broker(error: &anyhow::Error) -> Finding {
    let next = "Check the address, and --command-config for a listener with TLS or SASL. A broker opens its port only \
                once it has joined the quorum and opened its logs: its log and /readyz say what it waits for.";
    Finding::new(Kind::NoBrokerAnswers, "No broker answers.", format!("{error:#}"), next)
}

/// Gives the brokers that can be asked.
pub async fn advertised(cluster: &Cluster, view: &View) -> (Vec<NodeId>, Vec<Finding>) {
    let mut first_at = BTreeMap::new();
    let answers = join_all(view.brokers.values().map(|broker| cluster_id_at(cluster, &broker.endpoint))).await;
    let mut reachable = Vec::new();
    let mut findings = Vec::new();
    for ((&id, broker), answer) in view.brokers.iter().zip(answers) {
        let address = &broker.endpoint;
        let cause = match (answer, *first_at.entry(address).or_insert(id)) {
            (Err(error), _) => format!("{error:#}"),
            (Ok(other), _) if other != view.cluster_id => format!("A node of the cluster {other} answers there."),
            (Ok(_), first) if first != id => format!("Broker {first} advertises the same address."),
            (Ok(_), _) => {
                reachable.push(id);
                continue;
            }
        };
        let led = view.partitions().filter(|partition| partition.leader == Some(id)).map(|partition| &partition.name);
        let what = format!(
            "Broker {id} advertises {address}, and cannot be reached there from here. Clients here can begin, and then \
             fail on the partitions that it leads."
        );
        let next = format!(
            "Give broker {id} advertised.listeners that these clients can resolve and reach, or use a listener meant for \
             them. If the address is right, the broker hangs or has just died, or a firewall is in the way."
        );
        findings.push(Finding::new(Kind::AddressUnreachable, what, cause, next).nodes([id]).partitions(led));
    }
    (reachable, findings)
}
