//! The server-side assignors of KIP-848.

mod range;
mod uniform;

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::Uuid;

/// A topic's id and a partition's index.
pub(super) type PartitionId = (Uuid, i32);
pub(super) type Partitions = BTreeSet<PartitionId>;

/// Groups partitions, which come in order, by topic.
pub(super) fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> impl Iterator<Item = (Uuid, Vec<i32>)> {
    let mut partitions = partitions.into_iter().peekable();
    std::iter::from_fn(move || {
        let topic = partitions.peek()?.0;
        Some((topic, std::iter::from_fn(|| partitions.next_if(|(id, _)| *id == topic)).map(|it| it.1).collect()))
    })
}

/// A member, as an assignor sees it.
pub(super) struct Subscriber<'a> {
    pub instance_id: Option<&'a str>,
    pub topics: &'a BTreeSet<Uuid>,
    /// What the last assignment gave it.
    pub previous: &'a Partitions,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Assignor {
    Uniform,
    Range,
}

impl Assignor {
    /// From a name, or from the class name that `group.consumer.assignors` may hold instead.
    pub fn parse(name: &str) -> Option<Self> {
        match name.strip_prefix("org.apache.kafka.coordinator.group.assignor.").unwrap_or(name) {
            "uniform" | "UniformAssignor" => Some(Self::Uniform),
            "range" | "RangeAssignor" => Some(Self::Range),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Gives each partition to one subscriber of its topic. `sizes` counts the partitions of the subscribed topics,
    /// and the result is in the order of `subscribers`.
    pub fn assign(self, subscribers: &[Subscriber], sizes: &BTreeMap<Uuid, i32>) -> Vec<Partitions> {
        match self {
            Self::Uniform => uniform::assign(subscribers, sizes),
            Self::Range => range::assign(subscribers, sizes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assign(
        assignor: Assignor,
        topics: &[BTreeSet<Uuid>],
        previous: &[Partitions],
        sizes: &BTreeMap<Uuid, i32>,
    ) -> Vec<Partitions> {
        let none = Partitions::new();
        let subscribers = topics.iter().enumerate().map(|(index, topics)| Subscriber {
            instance_id: None,
            topics,
            previous: previous.get(index).unwrap_or(&none),
        });
        assignor.assign(&subscribers.collect::<Vec<_>>(), sizes)
    }

    fn random_sizes(rng: &mut fastrand::Rng) -> BTreeMap<Uuid, i32> {
        (1..rng.u128(2..6)).map(|id| (Uuid(id), rng.i32(1..12))).collect()
    }

    #[test]
    fn every_subscribed_partition_goes_to_exactly_one_subscriber() {
        let mut rng = fastrand::Rng::with_seed(1);
        for assignor in [Assignor::Uniform, Assignor::Range] {
            let mut assigned = Vec::new();
            for _ in 0..200 {
                let sizes = random_sizes(&mut rng);
                let topics: Vec<BTreeSet<_>> =
                    (0..rng.usize(1..7)).map(|_| sizes.keys().copied().filter(|_| rng.bool()).collect()).collect();
                assigned = assign(assignor, &topics, &assigned, &sizes);

                let wanted: BTreeSet<_> = topics.iter().flatten().collect();
                let expected: Vec<_> = wanted.into_iter().flat_map(|id| (0..sizes[id]).map(|it| (*id, it))).collect();
                let mut given: Vec<_> = assigned.iter().flatten().copied().collect();
                given.sort();
                assert_eq!(given, expected);
                assert!(assigned.iter().zip(&topics).all(|(own, topics)| own.iter().all(|it| topics.contains(&it.0))));
            }
        }
    }

    #[test]
    fn uniform_stays_level_and_moves_only_what_a_newcomer_or_a_leaver_makes_it() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let sizes = random_sizes(&mut rng);
            let all: BTreeSet<_> = sizes.keys().copied().collect();
            let count = rng.usize(2..8);
            let before = assign(Assignor::Uniform, &vec![all.clone(); count], &[], &sizes);
            let grown = assign(Assignor::Uniform, &vec![all.clone(); count + 1], &before, &sizes);
            let shrunk = assign(Assignor::Uniform, &vec![all.clone(); count - 1], &before, &sizes);
            for assigned in [&before, &grown, &shrunk] {
                let loads = || assigned.iter().map(Partitions::len);
                assert!(loads().max().unwrap() - loads().min().unwrap() <= 1, "{assigned:?}");
            }
            assert!(before.iter().zip(&grown).all(|(before, after)| after.is_subset(before)));
            assert!(before.iter().zip(&shrunk).all(|(before, after)| after.is_superset(before)));
        }
    }

    #[test]
    fn uniform_leaves_a_shared_topic_to_the_member_that_has_no_other() {
        let sizes = BTreeMap::from([(Uuid(1), 4), (Uuid(2), 4)]);
        let assigned = assign(Assignor::Uniform, &[[Uuid(1), Uuid(2)].into(), [Uuid(1)].into()], &[], &sizes);
        assert_eq!(assigned[1], (0..4).map(|index| (Uuid(1), index)).collect());
    }

    #[test]
    fn range_gives_the_same_indexes_of_each_topic_and_orders_static_members_by_instance() {
        let sizes = BTreeMap::from([(Uuid(1), 3), (Uuid(2), 3)]);
        let previous = &Partitions::new();
        let topics = &sizes.keys().copied().collect();
        let subscriber = |id| Subscriber { instance_id: Some(id), topics, previous };
        let assigned = Assignor::Range.assign(&[subscriber("b"), subscriber("a")], &sizes);
        assert_eq!(by_topic(&assigned[0]).collect::<Vec<_>>(), [(Uuid(1), vec![2]), (Uuid(2), vec![2])]);
        assert_eq!(by_topic(&assigned[1]).collect::<Vec<_>>(), [(Uuid(1), vec![0, 1]), (Uuid(2), vec![0, 1])]);
    }
}
