//! The fates of CAs and the contents of nodes' Secrets, for clusters of the planner's model.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kraftd_wire::NodeId;
use serde_json::json;

use super::authority::Certificate;
use super::copies::Provenance;
use super::fate::{Evidence, Fate};
use super::files;
use super::nodes::Issuer;
use super::succession::Succession;
use crate::memory::Entries;
use crate::observe::{Exposure, Observed};
use crate::plan::tests::world::World;

fn evidence(observed: &Observed) -> Evidence<'_> {
    Evidence { observed, has_run: false, names_signers: false, is_replacement_asked: false }
}

fn is_anew(fate: Fate) -> bool {
    matches!(fate, Fate::MakeAnew(_))
}

#[test]
fn a_node_ca_is_kept_only_where_it_is_known_to_belong() {
    let serving = World::dedicated().observe();
    let restored = Observed { pods: BTreeMap::new(), ..serving.clone() };
    let foreign = Provenance::Foreign("other/demo".to_owned());
    for observed in [&serving, &restored] {
        assert_eq!(evidence(observed).of_node_ca(Some(&Provenance::Own)), Fate::Keep);
        assert!(is_anew(Evidence { has_run: true, ..evidence(observed) }.of_node_ca(Some(&foreign))));
    }
    let unmarked = Some(&Provenance::Unmarked);
    assert_eq!(evidence(&serving).of_node_ca(unmarked), Fate::Keep);
    assert_eq!(Evidence { has_run: true, ..evidence(&restored) }.of_node_ca(unmarked), Fate::Keep);
    assert!(is_anew(evidence(&restored).of_node_ca(unmarked)));
    // The first look could not write the new CA, and has put the restored cluster's id in its status.
    assert!(is_anew(Evidence { has_run: true, names_signers: true, ..evidence(&restored) }.of_node_ca(unmarked)));
}

#[test]
fn a_missing_ca_is_made_anew_only_if_nobody_depends_on_it_or_a_person_asks() {
    let serving = World::dedicated().observe();
    let mut restored = Observed { pods: BTreeMap::new(), ..serving.clone() };
    assert_eq!(evidence(&serving).of_node_ca(None), Fate::Lost);
    assert!(is_anew(evidence(&restored).of_node_ca(None)));
    assert_eq!(evidence(&restored).of_client_ca(false, true), Fate::Lost);
    assert!(is_anew(evidence(&restored).of_client_ca(false, false)));
    let asked = Evidence { is_replacement_asked: true, ..evidence(&serving) };
    assert!(is_anew(asked.of_node_ca(None)) && is_anew(asked.of_client_ca(false, true)));
    assert_eq!(asked.of_client_ca(true, true), Fate::Keep);

    restored.volumes.values_mut().for_each(|volume| volume.record = None);
    assert_eq!(evidence(&restored).of_client_ca(false, true), Fate::Undecided);
    restored.volumes.clear();
    assert!(is_anew(evidence(&restored).of_client_ca(false, true)));
}

fn authority() -> Succession {
    Succession::new(Certificate::authority("test", Timestamp::now()).unwrap(), String::new(), Timestamp::now())
}

fn entries_of(world: &World, authority: &Succession, node: NodeId, old: &Entries) -> Entries {
    let issuer = Issuer {
        layout: &world.plan().layout.unwrap(),
        observed: &world.observe(),
        node_ca: authority,
        client_ca: Some(authority),
        supplied: &BTreeMap::new(),
        now: Timestamp::now(),
    };
    issuer.entries(node, old).unwrap()
}

fn with_node_port_listener(engine: &str) -> World {
    let mut world = World::running(json!({"replicas": 3, "engine": engine}));
    for (owner, port) in ["bootstrap", "broker-0", "broker-1", "broker-2"].into_iter().zip(30000..) {
        world.exposures.insert(
            format!("demo-{owner}-outside"),
            Exposure { node_port: Some(port), load_balancer: None, is_old: false },
        );
    }
    let login = json!({"type": "Scram"});
    let listener = json!({"name": "outside", "port": 9094, "type": "NodePort", "tls": {}, "authentication": login});
    world.edit(json!({"listeners": [listener]}));
    world.settle();
    world
}

#[test]
fn restarting_one_apache_kafka_broker_gives_no_other_a_new_certificate() {
    let mut world = with_node_port_listener("ApacheKafka");
    let authority = authority();
    let before = entries_of(&world, &authority, NodeId(0), &Entries::new());
    let pod = world.pods.remove(&NodeId(1)).unwrap();
    assert!(entries_of(&world, &authority, NodeId(0), &before) == before);

    // A new machine's address is added once, and stays when the broker returns to its old one.
    world.pods.insert(NodeId(1), pod.clone());
    world.pod(1).host_address = Some("192.0.2.99".to_owned());
    let moved = entries_of(&world, &authority, NodeId(0), &before);
    let hosts = Certificate::from_store(&moved[&files::listener("outside")]).unwrap().hosts();
    assert_eq!(Vec::from_iter(hosts), ["192.0.2.0", "192.0.2.1", "192.0.2.2", "192.0.2.99"]);
    world.pods.insert(NodeId(1), pod);
    assert!(entries_of(&world, &authority, NodeId(0), &moved) == moved);
}

#[test]
fn a_nodes_file_whose_key_was_edited_is_made_anew() {
    let world = with_node_port_listener("Kraftd");
    let authority = authority();
    let good = entries_of(&world, &authority, NodeId(0), &Entries::new());
    for file in [files::NODE.to_owned(), files::listener("outside")] {
        let mut edited = good.clone();
        let chain = Certificate::from_store(&good[&file]).unwrap().chain;
        edited.insert(file.clone(), Certificate { chain, key: authority.current.key.clone() }.to_store());
        let mended = entries_of(&world, &authority, NodeId(0), &edited);
        assert!(Certificate::from_store(&mended[&file]).unwrap().has_its_key(), "{file}");
    }
}
