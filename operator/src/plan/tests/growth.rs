//! `growTo`, and `DiskPressure`.

use serde_json::json;

use super::directories::key;
use super::world::World;
use crate::observe::Room;
use crate::observe::filling::Rates;
use crate::volume::DATA;

/// The first volume of broker 1 has so many GiB, is this full, and gains so many MiB a second.
fn fill(world: &mut World, gib: u64, percent: u64, mib_a_second: u64) {
    let filling = Rates { recent: mib_a_second << 20, lasting: mib_a_second << 20 };
    let room = Room { total_bytes: gib << 30, usable_bytes: (gib << 30) / 100 * (100 - percent), filling };
    world.directories.rooms.insert(key(1, DATA), room);
    world.settle();
}

fn growing_to(limit: &str) -> World {
    World::running(json!({"replicas": 3, "storage": {"growTo": limit}}))
}

#[test]
fn a_volume_grows_when_it_is_nearly_full_or_soon_would_be_and_waits_for_its_file_system() {
    let grown = |percent, rate| {
        let mut world = growing_to("1Ti");
        fill(&mut world, 10, percent, rate);
        world.assert("DiskPressure", "False EnoughRoom", "");
        assert!(world.history.len() <= 1 && world.cluster.status.as_ref().unwrap().warnings.is_empty());
        world.volume(1).requested_bytes.unwrap() >> 30
    };
    assert_eq!([grown(79, 0), grown(80, 0), grown(30, 5), grown(30, 10), grown(20, 100)], [10, 15, 10, 20, 10]);
}

#[test]
fn growth_ends_at_the_limit_where_the_pressure_shows_and_a_new_claim_is_as_large_as_its_peers() {
    let mut world = growing_to("12Gi");
    fill(&mut world, 10, 86, 0);
    fill(&mut world, 12, 86, 0);
    assert_eq!(world.told("GrowingVolume"), ["Growing data-demo-broker-1 to 12Gi, before it fills"]);
    world.assert("DiskPressure", "True Filling", "is not filling at present. Raise storage.growTo");

    world.lose_claim(2);
    world.settle();
    assert_eq!([0, 2].map(|node| world.volume(node).requested_bytes), [Some(10 << 30), Some(12 << 30)]);
}

#[test]
fn a_claim_that_is_a_folder_on_a_larger_disk_is_not_grown() {
    let mut world = growing_to("1Ti");
    fill(&mut world, 500, 86, 0);
    world.assert("DiskPressure", "True Filling", "Find out why data-demo-broker-1 does not grow");
    assert_eq!(world.history, []);
}

#[test]
fn pressure_names_the_broker_and_the_time_and_ends_only_well_below_where_it_began() {
    let mut world = World::dedicated();
    fill(&mut world, 10, 60, 1);
    let forecast =
        "data-demo-broker-1 of broker 1 is over 60% full, and fills within 2 hours. Raise storage.size or set";
    world.assert("DiskPressure", "True Filling", forecast);
    world.assert("Ready", "True Ready", "");
    for (percent, verdict) in
        [(100, "True Full"), (82, "True Filling"), (79, "False EnoughRoom"), (84, "False EnoughRoom")]
    {
        fill(&mut world, 10, percent, 0);
        world.assert("DiskPressure", verdict, "");
    }
}

#[test]
fn a_limit_below_the_size_is_warned_of_by_its_field() {
    let warnings = |world: World| world.cluster.status.unwrap().warnings;
    assert_eq!(warnings(growing_to("10Gi")), [""; 0]);
    assert!(warnings(growing_to("5Gi"))[0].starts_with("storage.growTo is below the size that the spec gives data-"));

    let storage = json!({"growTo": "20Gi", "volumes": [{"name": "more", "size": "30Gi"}]});
    let pooled = World::running(json!({"replicas": 3, "pools": [{"name": "big", "replicas": 1, "storage": storage}]}));
    let [warning] = &warnings(pooled)[..] else { panic!("there is not one warning") };
    assert!(warning.starts_with("pools[big].storage.growTo is below the size that the spec gives more-demo-big-"));
}
