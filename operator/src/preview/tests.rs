//! Forecasts, held against what the planner's own test world then does. The two models share no code.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kraftd_api::{Deed, Forecast, Verdict};
use kraftd_wire::NodeId;
use serde_json::{Value, json};

use super::admission::{Admission, Class};
use super::rehearsal::{Scene, rehearse};
use crate::model::layout::Layout;
use crate::note::{Failure, Note};
use crate::observe::{Observed, Refusal};
use crate::plan::tests::tiering::{store, with_keys};
use crate::plan::tests::world::{BAD_CLASS, BAD_IMAGE, World};
use crate::plan::{Action, Defaults, Request, Step};

const REPLICA_BYTES: u64 = 1 << 20;

/// The world's API server.
struct Rules {
    growth_refused: bool,
}

impl Admission for Rules {
    fn pod(&mut self, layout: &Layout, node: NodeId) -> Option<Refusal> {
        let is_refused = layout.template(node).priority_class_name.as_deref() == Some(BAD_CLASS);
        is_refused.then(|| Refusal { node, message: "no such PriorityClass".to_owned(), is_final: true })
    }

    fn claim(&mut self, layout: &Layout, step: &Step) -> Result<Class, Failure> {
        let name = layout.volume_class(step.node, &step.volume);
        Ok(Class { is_missing: name == Some(BAD_CLASS), name: name.map(str::to_owned) })
    }

    fn growth(&mut self, _: &Step, _: &str) -> Result<(), Failure> {
        if self.growth_refused { Err(Failure::Lasting(Note::new("Refused", "it cannot grow"))) } else { Ok(()) }
    }

    fn surroundings(&mut self, _: &Layout, _: &Observed) -> Vec<Failure> {
        Vec::new()
    }
}

fn loaded(spec: Value) -> World {
    let mut world = World::running(spec);
    world.kafka.replica_bytes = REPLICA_BYTES;
    let brokers = Vec::from_iter(world.kafka.brokers.keys().map(|broker| broker.0));
    world.add_topic("pages", 11, &brokers);
    world.settle();
    world
}

/// Makes the edit, and gives its forecast. The world has not begun to carry it out.
fn preview_within(world: &mut World, edit: Value, time: Duration) -> Forecast {
    let stored_spec = world.cluster.status.is_some().then(|| world.cluster.spec.clone());
    let layout = world.plan().layout;
    let properties = world.pods.keys().filter_map(|&node| Some((node, layout.as_ref()?.properties(node)))).collect();
    world.edit(edit);
    let mut observed = world.observe();
    if let Ok(metadata) = &mut observed.metadata {
        metadata.disks = metadata.unfenced.iter().map(|&broker| (broker, world.disk(broker))).collect();
    }
    let scene = Scene { stored_spec, cluster: world.cluster.clone(), observed, properties };
    let defaults = Defaults { image: world.operator_image, cluster_id: "new" };
    rehearse(scene, &defaults, &mut Rules { growth_refused: world.growth_refused }, Instant::now() + time)
}

fn preview(world: &mut World, edit: Value) -> Forecast {
    preview_within(world, edit, Duration::from_secs(600))
}

fn sorted(names: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let mut names = Vec::from_iter(names.into_iter().map(|name| name.to_string()));
    names.sort();
    names
}

fn claims(world: &World) -> Vec<String> {
    let observed = world.observe();
    let of =
        |&node: &NodeId| Vec::from_iter(observed.volumes_of(node).map(|(it, _)| observed.names.mount(node, it).claim));
    observed.roster.keys().flat_map(of).collect()
}

fn missing(from: &[String], all: &[String]) -> Vec<String> {
    sorted(all.iter().filter(|name| !from.contains(name)))
}

/// Previews an edit, lets the world carry it out, and compares the two.
#[track_caller]
fn check(world: &mut World, edit: Value) -> Forecast {
    let pods = world.pod_names();
    let old_claims = claims(world);
    let mut placed = BTreeMap::from_iter(world.partitions.iter().map(|it| (it.name.clone(), it.replicas.clone())));
    let forecast = preview(world, edit.clone());
    world.history.clear();
    world.settle();
    let about = format!("{edit} to {}: {forecast:#?}", json!(world.cluster.spec));

    assert_eq!(forecast.incomplete, None, "{about}");
    let stalls = Vec::from_iter(world.plan().stalls.into_iter().map(|note| note.message));
    assert_eq!(Vec::from_iter(forecast.refusals.iter().map(|it| it.message.clone())), stalls, "{about}");
    let named = |deeds: &[Deed]| sorted(deeds.iter().flat_map(|&deed| forecast.objects(deed)));
    assert_eq!(named(&[Deed::AddPod, Deed::StartPod]), missing(&pods, &world.pod_names()), "{about}");
    assert_eq!(named(&[Deed::RemovePod, Deed::StopPod]), missing(&world.pod_names(), &pods), "{about}");
    assert_eq!(named(&[Deed::CreateVolume]), missing(&old_claims, &claims(world)), "{about}");
    assert_eq!(named(&[Deed::DeleteVolume]), missing(&claims(world), &old_claims), "{about}");

    let evictions = world.history.iter().filter(|step| step.action == Action::EvictPod);
    let restarted = Vec::from_iter(evictions.map(|step| step.why.message.split(' ').nth(1).unwrap()));
    // Beside moves and changes of the voters, the order depends on which ends first.
    let is_plain_roll =
        forecast.changes.iter().all(|it| matches!(it.action, Deed::RestartPod | Deed::SetLive | Deed::SetByRestart));
    match is_plain_roll {
        true => assert_eq!(forecast.objects(Deed::RestartPod), restarted, "{about}"),
        false => assert_eq!(named(&[Deed::RestartPod]), sorted(restarted), "{about}"),
    }

    let mut copies = 0;
    for step in &world.history {
        let Action::Ask(Request::Move { moves, .. }) = &step.action else { continue };
        for (name, replicas) in moves.iter().filter_map(|(name, replicas)| Some((name, replicas.clone()?))) {
            copies += replicas.iter().filter(|broker| !placed[name].contains(broker)).count() as u64;
            placed.insert(name.clone(), replicas);
        }
    }
    let moves = forecast.changes.iter().filter(|change| change.action == Deed::MoveBetweenBrokers);
    assert_eq!(moves.map(|change| change.bytes).sum::<u64>(), copies * REPLICA_BYTES, "{about}");
    forecast
}

fn messages(forecast: &Forecast) -> Vec<&str> {
    forecast.changes.iter().map(|change| &*change.message).collect()
}

#[test]
fn a_spec_that_is_in_force_changes_nothing() {
    assert_eq!(check(&mut loaded(json!({"replicas": 3})), json!({})), Forecast::default());
}

#[test]
fn a_live_setting_restarts_nothing_and_another_rolls_with_the_quorums_leader_last() {
    let world = &mut loaded(json!({"replicas": 3}));
    let live = check(world, json!({"config": {"message.max.bytes": 2_000_000}}));
    assert_eq!(messages(&live), ["Setting message.max.bytes to 2000000, with no restart"]);
    assert_eq!(live.edited, ["spec.config.message.max.bytes"]);

    let rolled = check(world, json!({"config": {"num.partitions": 3, "auto.create.topics.enable": false}}));
    assert_eq!(rolled.objects(Deed::RestartPod).last(), Some(&"demo-controller-9000"));
    assert!(rolled.objects(Deed::SetByRestart).contains(&"auto.create.topics.enable"));
    assert!(messages(&rolled).contains(&"Setting message.max.bytes from 2000000 to its default, with no restart"));
    assert_eq!(rolled.verdict(), Verdict::Safe);
}

#[test]
fn a_scale_down_is_destructive_unless_its_claims_are_retained() {
    let world = &mut loaded(json!({"replicas": 5}));
    let deleting = check(world, json!({"replicas": 4}));
    assert_eq!(deleting.objects(Deed::DeleteVolume), ["data-demo-broker-4"]);
    assert!(deleting.verdict() == Verdict::Destructive && deleting.bytes_moved() > 0);

    let keeping = check(world, json!({"replicas": 3, "storage": {"retention": {"whenScaled": "Retain"}}}));
    assert_eq!(keeping.objects(Deed::RetainVolume), ["data-demo-broker-3"]);
    assert_eq!(keeping.verdict(), Verdict::Safe);
    assert_eq!(check(world, json!({"replicas": 4})).objects(Deed::ReuseVolume), ["data-demo-broker-3"]);
}

#[test]
fn a_volume_that_leaves_is_emptied_and_deleted() {
    let world = &mut loaded(json!({"replicas": 3}));
    assert_eq!(check(world, json!({"storage": {"volumes": [{"name": "more"}]}})).verdict(), Verdict::Safe);
    let held: usize = (0..3).map(|broker| world.shelved(broker)[1]).sum();
    let forecast = check(world, json!({"storage": null}));
    assert_eq!(forecast.objects(Deed::DeleteVolume).len(), 3);
    assert!(held > 0 && forecast.bytes_moved() == held as u64 * REPLICA_BYTES);
}

#[test]
fn growth_a_metadata_version_a_feature_and_a_new_ca_cannot_be_undone() {
    let world = &mut loaded(json!({"replicas": 3, "metadataVersion": "4.3-IV0"}));
    for edit in [
        json!({"storage": {"size": "20Gi"}}),
        json!({"metadataVersion": "4.4-IV2"}),
        json!({"features": {"share.version": 2}}),
        json!({"certificates": {"replacedAt": "now"}}),
    ] {
        assert_eq!(check(world, edit).verdict(), Verdict::Irreversible);
    }
    world.growth_refused = true;
    assert_eq!(preview(world, json!({"storage": {"size": "30Gi"}})).verdict(), Verdict::Refused);
}

#[test]
fn keeping_fewer_records_is_destructive_by_whichever_setting() {
    let world = &mut loaded(json!({"replicas": 3}));
    for (config, verdict) in [
        (json!({"log.retention.hours": 200}), Verdict::Safe),
        (json!({"log.retention.ms": -1}), Verdict::Safe),
        (json!({}), Verdict::Destructive),
        (json!({"log.retention.minutes": 5}), Verdict::Destructive),
        (json!({"log.retention.bytes": 1000}), Verdict::Destructive),
        (json!({"log.cleanup.policy": "compact,delete"}), Verdict::Destructive),
        (json!({}), Verdict::Safe),
    ] {
        assert_eq!(check(world, json!({"config": config})).verdict(), verdict, "{config}");
    }
    let pool = json!({"name": "brief", "replicas": 1, "config": {"log.retention.ms": 1000}});
    assert_eq!(check(world, json!({"pools": [pool]})).verdict(), Verdict::Destructive);
}

#[test]
fn what_the_operator_would_refuse_is_told_in_its_words() {
    for (edit, reason) in [
        (json!({"replicas": 2}), "TooFewBrokers"),
        (json!({"config": {"log.retention.ms": "long"}}), "InvalidConfig"),
        (json!({"metadataVersion": "4.0-IV0"}), "InvalidSpec"),
        (json!({"podTemplate": {"priorityClassName": BAD_CLASS}}), "InvalidPod"),
        (json!({"storage": {"volumes": [{"name": "more", "className": BAD_CLASS}]}}), "NoStorageClass"),
    ] {
        let forecast = check(&mut loaded(json!({"replicas": 3})), edit);
        assert_eq!(forecast.refusals[0].reason, reason);
        assert_eq!(forecast.objects(Deed::RestartPod), [""; 0]);
    }
}

#[test]
fn a_drain_with_no_room_and_a_class_that_does_not_exist_are_refused() {
    let world = &mut loaded(json!({"replicas": 4}));
    world.kafka.free_bytes = Some(REPLICA_BYTES);
    assert_eq!(check(world, json!({"replicas": 3})).refusals[0].reason, "NoRoom");
    let classless = preview(&mut World::new(json!({"replicas": 1})), json!({"storage": {"className": BAD_CLASS}}));
    assert_eq!(classless.refusals[0].reason, "NoStorageClass");
}

#[test]
fn a_new_cluster_gets_its_pods_and_volumes_and_risks_nothing() {
    let pool = json!({"name": "big", "replicas": 2, "engine": "ApacheKafka", "storage": {"volumes": [{"name": "a"}]}});
    let spec =
        json!({"replicas": 1, "pools": [pool], "config": {"log.retention.ms": 1000}, "rack": {"topologyKey": "zone"}});
    let forecast = check(&mut World::new(spec), json!({}));
    assert!(forecast.is_new && forecast.verdict() == Verdict::Safe, "{forecast:#?}");
    assert_eq!(forecast.objects(Deed::AddPod).len(), 6);
}

#[test]
fn listeners_that_wait_for_addresses_still_show_their_roll() {
    for listener in [
        json!({"name": "out", "port": 9094, "type": "LoadBalancer"}),
        json!({"name": "out", "port": 9094, "type": "NodePort"}),
        json!({"name": "out", "port": 9094, "type": "Gateway", "tls": {}, "advertisedHost": "{id}.example", "parentRefs": [{"name": "edge"}]}),
    ] {
        let forecast = preview(&mut loaded(json!({"replicas": 3})), json!({"listeners": [listener]}));
        assert_eq!(forecast.objects(Deed::RestartPod), ["demo-broker-0", "demo-broker-1", "demo-broker-2"]);
        assert_eq!(forecast.verdict(), Verdict::Safe, "{forecast:#?}");
    }
}

#[test]
fn what_only_puts_a_deletion_off_does_not_hide_it() {
    type Hindrance = fn(&mut World);
    let hindrances: [(Hindrance, &str); 4] = [
        (|world| world.edit(json!({"paused": true})), "Paused"),
        (|world| world.edit(json!({"stopped": true})), "Stopped"),
        (|world| world.cut_off = true, "Draining"),
        (|world| world.pod(1).phase = crate::observe::Phase::Failing("it crashes".to_owned()), "PodFailing"),
    ];
    for (hinder, reason) in hindrances {
        let world = &mut loaded(json!({"replicas": 4}));
        hinder(world);
        world.settle();
        let forecast = preview(world, json!({"replicas": 3}));
        assert_eq!(forecast.verdict(), Verdict::Destructive, "{reason}: {forecast:#?}");
        assert!(forecast.changes.iter().all(|change| change.is_held), "{forecast:#?}");
        assert_eq!(forecast.objects(Deed::DeleteVolume), ["data-demo-broker-3"]);
        assert!(forecast.held_by[0].reason == reason, "{forecast:#?}");
        assert_eq!(
            forecast.assumptions.iter().any(|it| it.contains("no moves are counted")),
            forecast.bytes_moved() == 0
        );
    }
}

#[test]
fn stopping_and_starting_name_each_pod_once() {
    let world = &mut loaded(json!({"replicas": 3, "storage": {"volumes": [{"name": "a"}]}}));
    assert_eq!(check(world, json!({"stopped": true})).changes.len(), 6);
    assert_eq!(check(world, json!({"stopped": false})).changes.len(), 6);
}

#[test]
fn an_edit_that_mends_a_failing_pod_restarts_only_that() {
    let world = &mut loaded(json!({"replicas": 3}));
    world.edit(json!({"images": {"kraftd": BAD_IMAGE}}));
    world.settle();
    let forecast = preview(world, json!({"images": null}));
    assert_eq!(forecast.objects(Deed::RestartPod), ["demo-controller-9001"]);
    assert!(forecast.held_by.is_empty() && forecast.verdict() == Verdict::Safe, "{forecast:#?}");
}

#[test]
fn a_forecast_that_runs_out_of_time_is_not_called_safe() {
    let forecast = preview_within(&mut World::dedicated(), json!({"replicas": 4}), Duration::ZERO);
    assert_eq!(forecast.verdict(), Verdict::Incomplete);
}

fn random_edit(rng: &mut fastrand::Rng, world: &World) -> Value {
    let volumes = Vec::from_iter(["a", "b"].into_iter().filter(|_| rng.bool()).map(|name| json!({"name": name})));
    match rng.u8(..12) {
        0 => json!({"restartedAt": rng.u32(..).to_string()}),
        1..=2 => json!({"replicas": rng.i32(2..=6)}),
        3..=4 => json!({"controllers": {"replicas": (rng.choice([3, 3, 5])), "combined": rng.bool()}}),
        5 => json!({"engine": (rng.choice(["Kraftd", "ApacheKafka"]))}),
        6 => json!({"nodes": [{"id": rng.choice(world.node_ids()), "retire": true}]}),
        7 => json!({"storage": {"volumes": volumes, "retention": {"whenScaled": (rng.choice(["Retain", "Delete"]))}}}),
        8 => {
            let pool = json!({"name": "big", "replicas": 3, "storage": {"volumes": volumes}, "config": {"log.retention.ms": rng.u32(1..)}});
            json!({"replicas": (rng.choice([0, 2])), "pools": [pool]})
        }
        9 => json!({"replicas": 3, "pools": null}),
        10 => json!({"rebalance": {"enabled": rng.bool()}}),
        _ => json!({"config": {"log.retention.ms": rng.u32(1..), "auto.create.topics.enable": rng.bool()}}),
    }
}

/// `SEEDS=1000` runs more of them.
#[test]
fn random_edits_do_what_their_forecasts_say() {
    for seed in 0..std::env::var("SEEDS").map_or(8, |count| count.parse().unwrap()) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let world = &mut loaded(json!({"replicas": 3, "controllers": {"combined": rng.bool()}}));
        println!("seed {seed}");
        for _ in 0..6 {
            let edit = random_edit(rng, world);
            check(world, edit);
        }
    }
}

#[test]
fn tiering_is_forecast_as_one_roll_and_an_edit_that_would_lose_its_records_as_a_refusal() {
    let mut world = with_keys(json!({"replicas": 3}));
    world.settle();
    let forecast = check(&mut world, json!({"tieredStorage": store("demo")}));
    assert_eq!([Deed::RestartPod, Deed::SetByRestart].map(|deed| forecast.objects(deed).len()), [6, 0]);
    assert!(forecast.objects(Deed::SetLive).contains(&"log.local.retention.ms"));

    world.kafka.tiered.insert("orders".to_owned());
    for edit in [Value::Null, store("other")] {
        assert_eq!(check(&mut world, json!({"tieredStorage": edit})).refusals[0].reason, "TieringInUse");
    }
}

#[test]
fn a_restore_is_forecast_to_its_end_and_a_shorter_retention_of_the_backup_as_a_loss() {
    let mut world = with_keys(json!({"replicas": 3}));
    let forecast = check(&mut world, json!({"restore": store("old")}));
    assert!(forecast.changes.iter().any(|it| it.message == "Restoring s3://kafka/old as of its latest point"));

    let mut backup = store("new");
    assert_eq!(preview(&mut world, json!({"backup": backup})).objects(Deed::AddPod), ["demo-backup"]);
    for (retention, risk) in [("337h", Verdict::Safe), ("14d", Verdict::Destructive)] {
        backup["retention"] = json!(retention);
        assert_eq!(preview(&mut world, json!({"backup": backup})).changes[0].risk, risk);
    }
}
