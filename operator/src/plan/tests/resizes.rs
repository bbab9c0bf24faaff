//! The throttles for a KafkaTopic's new replicas.

use kraftd_wire::{NodeId, TopicPartition};

use super::world::World;
use crate::plan::throttles::covers;
use crate::settings::THROTTLED_RATES;

#[test]
fn new_replicas_are_throttled_from_before_their_copying_until_its_end_although_the_operator_restarts() {
    let mut world = World::dedicated();
    world.add_partition("thin", &[0], 1);
    let is_throttled = |world: &World| {
        let is_listed =
            |[senders, receivers]: &[String; 2]| covers(senders, 0, NodeId(0)) && covers(receivers, 0, NodeId(1));
        world.kafka.throttled.get("thin").is_some_and(is_listed)
            && THROTTLED_RATES.iter().all(|key| world.kafka.defaults.contains_key(*key))
    };
    world.kafka.resizes.insert(TopicPartition::new("thin", 0), vec![NodeId(0), NodeId(1)]);
    world.settle();
    assert!(is_throttled(&world));

    world.kafka.moves_stall = true;
    world.partitions[1].replicas.push(NodeId(1));
    world.partitions[1].adding.push(NodeId(1));
    world.kafka.resizes.clear();
    world.settle();
    assert!(is_throttled(&world));

    world.kafka.moves_stall = false;
    world.settle();
    assert!(world.kafka.throttled.is_empty() && !world.kafka.defaults.contains_key(THROTTLED_RATES[0]));
}
