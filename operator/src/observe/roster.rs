//! Finds out which of a namespace's claims and pods are a cluster's nodes. It does no I/O.
//!
//! The ledgers say what each node's objects are called. A name is parsed only where no ledger lists the object: it was
//! made a moment ago, or by release 0.1.0, or restored without its annotations.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kraftd_api::KafkaClusterSpec;
use kraftd_wire::NodeId;

use crate::names::{annotation, label};
use crate::volume::{CONTROLLER_POOL, DATA, Home, Ledger, Member, Mount, Roster};

/// What an object's name stands for.
#[derive(Clone)]
struct Match {
    node: NodeId,
    /// With no further volume but the one that is named.
    member: Member,
    /// That of the ledger which names it.
    serial: Option<u64>,
}

/// The nodes that have a claim or a pod, each with the further volumes that have a claim.
pub fn find(home: &Home, spec: &KafkaClusterSpec, claims: &[&ObjectMeta], pods: &[&ObjectMeta]) -> Roster {
    let listed = listed(home, claims);
    let by_name = ByName::new(home, spec);
    let of_pods = pods.iter().map(|pod| listed.pods.get(name(pod)).cloned().or_else(|| by_name.pod(pod)));
    let of_claims = claims.iter().filter(|claim| !is_a_neighbours(home, claim));
    let of_claims = of_claims.filter_map(|it| listed.claims.get(name(it)).cloned().or_else(|| by_name.claim(it)));
    let mut of_claims = Vec::from_iter(of_claims);
    of_claims.sort_by_key(|it| Reverse(it.serial));

    // An id may have passed from one pool to another, and a claim from before that may come back. A pod decides which
    // counts, or else the newest ledger.
    let mut roster = Roster::new();
    for Match { node, member, .. } in of_pods.flatten().chain(of_claims) {
        let known = roster.entry(node).or_insert_with(|| member.clone());
        if known.pool == member.pool {
            known.further.extend(member.further);
        }
    }
    roster
}

fn name(object: &ObjectMeta) -> &str {
    object.name.as_deref().unwrap_or_default()
}

fn label_of<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.labels.as_ref()?.get(key).map(String::as_str)
}

fn id_in(object: &ObjectMeta) -> Option<NodeId> {
    name(object).rsplit_once('-')?.1.parse().ok().map(NodeId)
}

/// The pool `a-broker` of the cluster `demo` has the names of the cluster `demo-a`. A restored claim also bears another
/// cluster's label, but then its name has been changed.
fn is_a_neighbours(home: &Home, claim: &ObjectMeta) -> bool {
    let labelled = || {
        let cluster = label_of(claim, label::CLUSTER).filter(|cluster| *cluster != home.cluster)?;
        let mut member = Member::standard(label_of(claim, label::POOL)?);
        member.data = Mount::standard(label_of(claim, label::VOLUME).unwrap_or(DATA));
        Some(member.resolve(&Home { cluster: cluster.to_owned(), ..home.clone() }, id_in(claim)?))
    };
    labelled().is_some_and(|member| member.data.claim == name(claim))
}

/// By the objects' names.
#[derive(Default)]
struct Listed {
    pods: BTreeMap<String, Match>,
    claims: BTreeMap<String, Match>,
}

/// What the cluster's own ledgers list. A ledger is the cluster's if it names a claim that holds it.
fn listed(home: &Home, claims: &[&ObjectMeta]) -> Listed {
    let mut holders = BTreeMap::<&str, BTreeSet<&str>>::new();
    for claim in claims.iter().filter(|claim| name(claim).contains(&home.cluster) && !is_a_neighbours(home, claim)) {
        if let Some(text) = claim.annotations.as_ref().and_then(|all| all.get(annotation::LEDGER)) {
            holders.entry(text).or_default().insert(name(claim));
        }
    }
    let is_own = |ledger: &Ledger, holders: &BTreeSet<&str>| {
        ledger.nodes.iter().any(|(&node, member)| holders.contains(&*member.resolve(home, node).data.claim))
    };
    let parse = |(text, holders): (&&str, _)| serde_json::from_str(text).ok().filter(|ledger| is_own(ledger, holders));
    let mut ledgers: Vec<Ledger> = holders.iter().filter_map(parse).collect();
    ledgers.sort_by_key(|ledger| ledger.serial);

    let mut listed = Listed::default();
    for ledger in ledgers {
        for (node, member) in ledger.nodes {
            let resolved = member.resolve(home, node);
            let with_only = |volume: &str| {
                let mut member = member.clone();
                member.further.retain(|name, _| name == volume);
                Match { node, member, serial: Some(ledger.serial) }
            };
            listed.claims.extend(resolved.volumes().map(|(volume, mount)| (mount.claim.clone(), with_only(volume))));
            listed.pods.insert(resolved.pod, with_only(DATA));
        }
    }
    listed
}

/// Tries the names that the operator would give.
struct ByName<'a> {
    home: &'a Home,
    pools: Vec<&'a str>,
    volumes: BTreeSet<&'a str>,
}

impl<'a> ByName<'a> {
    fn new(home: &'a Home, spec: &'a KafkaClusterSpec) -> Self {
        let pools = spec.pool_sizes().map(|(pool, _)| pool).chain([CONTROLLER_POOL]).collect();
        let storages = spec.pools.iter().map(|pool| &pool.storage).chain([&spec.storage]);
        let further = storages.flat_map(|storage| storage.volumes.iter().flatten()).map(|volume| &*volume.name);
        Self { home, pools, volumes: further.chain([DATA]).collect() }
    }

    /// The node whose pod's name the object's name ends in, and what comes before that.
    fn split<'o>(&self, object: &'o ObjectMeta) -> impl Iterator<Item = (Match, &'o str)> {
        let pools = self.pools.iter().copied().chain(label_of(object, label::POOL));
        let split = move |pool| {
            let node = id_in(object)?;
            let member = Member::standard(pool);
            let before = name(object).strip_suffix(&member.resolve(self.home, node).pod)?;
            Some((Match { node, member, serial: None }, before))
        };
        Vec::from_iter(pools.filter_map(split)).into_iter()
    }

    fn pod(&self, pod: &ObjectMeta) -> Option<Match> {
        self.split(pod).find(|(_, before)| before.is_empty()).map(|(found, _)| found)
    }

    fn claim(&self, claim: &ObjectMeta) -> Option<Match> {
        let is_volume = |volume: &&str| self.volumes.contains(volume) || label_of(claim, label::VOLUME) == Some(volume);
        self.split(claim).find_map(|(mut found, before)| {
            found.member.add_volume(before.strip_suffix('-').filter(is_volume)?);
            Some(found)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::volume::Role;

    fn object(name: &str, labels: Value, ledger: Option<&Ledger>) -> ObjectMeta {
        let annotations = ledger.map(|ledger| json!({annotation::LEDGER: json!(ledger).to_string()}));
        serde_json::from_value(json!({"name": name, "labels": labels, "annotations": annotations})).unwrap()
    }

    fn bare(name: &str) -> ObjectMeta {
        object(name, json!({}), None)
    }

    /// Each node's pod and claims.
    fn found(spec: Value, claims: &[ObjectMeta], pods: &[ObjectMeta]) -> Vec<String> {
        let home = Home { namespace: "test".to_owned(), cluster: "demo".to_owned() };
        let spec = serde_json::from_value(spec).unwrap();
        let roster = find(&home, &spec, &Vec::from_iter(claims), &Vec::from_iter(pods));
        let describe = |(&node, member): (&NodeId, &Member)| {
            let member = member.resolve(&home, node);
            let claims = Vec::from_iter(member.volumes().map(|(_, mount)| &*mount.claim));
            format!("{} {}: {}", member.role.name(), member.pod, claims.join(" "))
        };
        roster.iter().map(describe).collect()
    }

    #[test]
    fn claims_with_nothing_but_their_names_are_found_by_the_pools_and_volumes_of_the_spec() {
        let spec = json!({"replicas": 1, "pools": [{"name": "a-b", "replicas": 1, "storage": {"volumes": [{"name": "more"}]}}]});
        let own = ["data-demo-broker-0", "data-demo-a-b-1", "more-demo-a-b-1", "data-demo-controller-9000"];
        let others = ["data-demo-b-2", "logs-demo-broker-0", "data-x-demo-broker-3", "data-demo-broker-04", "demo"];
        assert_eq!(
            found(spec, &Vec::from_iter(own.into_iter().chain(others).map(bare)), &[]),
            [
                "broker demo-broker-0: data-demo-broker-0",
                "broker demo-a-b-1: data-demo-a-b-1 more-demo-a-b-1",
                "controller demo-controller-9000: data-demo-controller-9000",
            ]
        );
    }

    #[test]
    fn a_ledger_gives_nodes_names_and_roles_that_follow_from_no_id() {
        let member = Member {
            role: Role::Controller,
            pod: "{cluster}-kafka-{id}".to_owned(),
            data: Mount { claim: "data-0-{pod}".to_owned(), ..Mount::standard(DATA) },
            ..Member::standard("kafka")
        };
        let ledger = Ledger { nodes: [(NodeId(3), member.clone()), (NodeId(4), member)].into(), ..Ledger::default() };
        let claims = [object("data-0-demo-kafka-3", json!({}), Some(&ledger))];
        assert_eq!(
            found(json!({"replicas": 1}), &claims, &[bare("demo-kafka-4")]),
            ["controller demo-kafka-3: data-0-demo-kafka-3", "controller demo-kafka-4: data-0-demo-kafka-4"]
        );
    }

    #[test]
    fn a_neighbours_claim_is_left_alone_although_a_pool_would_have_its_name_and_a_renamed_one_is_found() {
        let spec = json!({"replicas": 0, "pools": [{"name": "a-broker", "replicas": 1}]});
        let labels = json!({label::CLUSTER: "demo-a", label::POOL: "broker"});
        let claims = ["data-demo-a-broker-0", "data-demo-broker-1"].map(|name| object(name, labels.clone(), None));
        assert_eq!(found(spec, &claims, &[]), ["broker demo-broker-1: data-demo-broker-1"]);
    }

    #[test]
    fn an_old_claim_of_an_id_that_has_passed_to_another_pool_does_not_count() {
        let ledger =
            |serial, pool| Ledger { serial, nodes: [(NodeId(3), Member::standard(pool))].into(), ..Ledger::default() };
        let old = object("data-demo-broker-3", json!({}), Some(&ledger(1, "broker")));
        let new = object("data-demo-big-3", json!({}), Some(&ledger(2, "big")));
        assert_eq!(found(json!({"replicas": 1}), &[old, new], &[]), ["broker demo-big-3: data-demo-big-3"]);
    }
}
