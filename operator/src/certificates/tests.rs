//! The fates of CAs and the contents of nodes' Secrets, for clusters of the planner's model.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kraftd_api::KafkaClusterStatus;
use kraftd_wire::NodeId;
use serde_json::json;

use super::Kept;
use super::authority::Certificate;
use super::copies::Provenance;
use super::fate::{self, Evidence, Fate};
use super::handover::users_can_follow;
use super::nodes::Issuer;
use super::seal::FOUNDING;
use super::succession::Succession;
use crate::memory::Entries;
use crate::observe::{Exposure, Observed};
use crate::paths::files;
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
        token_keys: &BTreeMap::new(),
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

#[test]
fn a_first_look_that_cannot_read_the_node_ca_leaves_no_status_like_that_of_0_1_0() {
    assert_eq!(Kept::unread(None).signers, Some(Default::default()));
    let mut status = KafkaClusterStatus { certificate_authorities: Kept::unread(None).signers, ..Default::default() };
    assert_eq!(json!(status)["certificateAuthorities"], json!({}));
    status.certificate_authorities = None;
    assert!(Kept::unread(Some(&status)).signers.is_some());
    status.cluster_id = Some("A".to_owned());
    assert_eq!(Kept::unread(Some(&status)).signers, None);
}

#[test]
fn a_supplied_ca_takes_the_place_of_another_that_is_lost_only_if_a_person_asks() {
    let signer = authority().signer();
    assert!(!fate::may_take_supplied("other", Some(&signer), false));
    assert!(fate::may_take_supplied("other", Some(&signer), true));
    assert!(fate::may_take_supplied("other", None, false));
    assert!(fate::may_take_supplied(&signer.fingerprint, Some(&signer), false));
}

#[test]
fn users_follow_a_replacement_only_while_a_broker_is_ready() {
    let world = World::dedicated();
    let layout = world.plan().layout.unwrap();
    let mut observed = world.observe();
    for broker in 0..3 {
        assert!(users_can_follow(&layout, &observed));
        observed.pods.remove(&NodeId(broker));
    }
    assert!(!users_can_follow(&layout, &observed));
}

#[test]
fn the_volumes_tell_the_clusters_id_before_the_status_does() {
    let world = World::dedicated();
    let id = world.plan().layout.unwrap().founding.cluster_id;
    let mut observed = world.observe();
    assert_eq!(fate::cluster_id(Some("other"), &id, &observed), Some(id.as_str()));
    observed.volumes.values_mut().for_each(|volume| volume.record = None);
    assert_eq!(fate::cluster_id(None, &id, &observed), Some(id.as_str()));
    observed.pods.clear();
    assert_eq!(fate::cluster_id(None, "drawn", &observed), None);
    observed.volumes.clear();
    assert_eq!(fate::cluster_id(None, "drawn", &observed), Some(FOUNDING));
}
