//! Cuts each topic into consecutive ranges, so that topics of one size are co-partitioned for joins.

use std::collections::BTreeMap;

use kraftd_wire::Uuid;

use super::{Partitions, Subscriber};

pub(super) fn assign(subscribers: &[Subscriber], sizes: &BTreeMap<Uuid, i32>) -> Vec<Partitions> {
    // Static members go first, by instance id, so that they keep their ranges when their member ids change.
    let mut order: Vec<usize> = (0..subscribers.len()).collect();
    order.sort_by_key(|&member| (subscribers[member].instance_id.is_none(), subscribers[member].instance_id));

    let mut assigned = vec![Partitions::new(); subscribers.len()];
    for (&topic, &size) in sizes {
        let readers: Vec<_> = order.iter().filter(|&&member| subscribers[member].topics.contains(&topic)).collect();
        let mut indexes = 0..size;
        for (served, &&member) in readers.iter().enumerate() {
            let share = indexes.len().div_ceil(readers.len() - served);
            assigned[member].extend(indexes.by_ref().take(share).map(|index| (topic, index)));
        }
    }
    assigned
}
