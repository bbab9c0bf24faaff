use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::place;

const NO_RACKS: &str = "-------";

/// One broker for each letter, which names its rack; `-` is none.
fn brokers(racks: &'static str) -> Vec<Candidate<'static>> {
    let rack = |id: usize| Some(&racks[id..=id]).filter(|rack| *rack != "-");
    (0..racks.len()).map(|id| Candidate { id: NodeId(id as i32), rack: rack(id), fenced: false }).collect()
}

#[derive(Debug, Clone)]
struct Partition {
    topic: String,
    replicas: Vec<NodeId>,
    bytes: u64,
}

#[derive(Debug, Clone)]
struct Cluster(Vec<Partition>);

/// For each topic, a count for each broker.
type Counts = BTreeMap<String, Vec<usize>>;

impl Cluster {
    /// Topics of so many partitions, replicas and bytes.
    fn on(racks: &'static str, topics: &[(usize, usize, u64)], seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let topic = |(number, &(partitions, factor, bytes)): (usize, &(usize, usize, u64))| {
            let placed = place(&brokers(racks), &[], partitions, factor, &mut rng).unwrap();
            placed.into_iter().map(move |replicas| Partition { topic: number.to_string(), replicas, bytes })
        };
        Self(topics.iter().enumerate().flat_map(topic).collect())
    }

    fn weighed(&self) -> Vec<Weighed<'_>> {
        let all = self.0.iter();
        all.map(|it| Weighed { topic: &it.topic, replicas: &it.replicas, bytes: it.bytes, pinned: false }).collect()
    }

    /// Plans anew after every `batch` moves, until there are none. Gives the number of replicas copied.
    fn rebalance(&mut self, racks: &'static str, batch: usize) -> usize {
        let mut copied = 0;
        for _ in 0..100 {
            let moves = rebalance(&brokers(racks), &self.weighed());
            if moves.is_empty() {
                return copied;
            }
            for (index, replicas) in moves.into_iter().take(batch) {
                assert_eq!(BTreeSet::from_iter(&replicas).len(), self.0[index].replicas.len());
                copied += replicas.iter().filter(|id| !self.0[index].replicas.contains(id)).count();
                self.0[index].replicas = replicas;
            }
        }
        panic!("the moves never end: {self:?}");
    }

    /// Counts the first `places` of each partition's replicas.
    fn counts(&self, brokers: usize, places: usize) -> Counts {
        let mut counts = Counts::new();
        for partition in &self.0 {
            let of_topic = counts.entry(partition.topic.clone()).or_insert_with(|| vec![0; brokers]);
            partition.replicas.iter().take(places).for_each(|id| of_topic[id.0 as usize] += 1);
        }
        counts
    }

    fn replicas(&self, brokers: usize) -> Counts {
        self.counts(brokers, usize::MAX)
    }

    fn leaders(&self, brokers: usize) -> Counts {
        self.counts(brokers, 1)
    }

    #[track_caller]
    fn assert_even(&self, brokers: usize, case: &str) {
        for (what, counts) in [("replicas", self.replicas(brokers)), ("leaders", self.leaders(brokers))] {
            for (topic, counts) in counts.iter().chain([(&"all".to_owned(), &sums(&counts))]) {
                assert!(spread(counts) <= 1, "{case}: the {what} of {topic} are {counts:?}");
            }
        }
    }
}

fn sums(counts: &Counts) -> Vec<usize> {
    let add = |sums: Vec<usize>, counts: Vec<usize>| sums.iter().zip(counts).map(|(sum, count)| sum + count).collect();
    counts.values().cloned().reduce(add).unwrap()
}

fn spread(values: &[usize]) -> usize {
    values.iter().max().unwrap() - values.iter().min().unwrap()
}

/// The fewest copies that make each topic's replicas and their sums even, as a flow of least cost: from each partition,
/// through each broker's share of its topic and through that broker, to the end.
fn fewest_copies(cluster: &Cluster, brokers: usize) -> usize {
    const FORCED: i64 = -1_000_000;
    let topics = Vec::from_iter(BTreeSet::from_iter(cluster.0.iter().map(|it| &it.topic)));
    let start = 0;
    let end = 1;
    let broker_node = |broker: usize| 2 + broker;
    let share_node = |topic: usize, broker: usize| 2 + brokers * (1 + topic) + broker;
    let partition_node = |index: usize| share_node(topics.len(), 0) + index;
    // From, to, room and cost. Each is followed by its reverse.
    let mut edges = Vec::new();
    let mut join = |from, to, room: usize, cost: i64| edges.extend([(from, to, room, cost), (to, from, 0, -cost)]);
    let mut totals = vec![0; topics.len()];
    for (index, partition) in cluster.0.iter().enumerate() {
        let topic = topics.binary_search(&&partition.topic).unwrap();
        totals[topic] += partition.replicas.len();
        join(start, partition_node(index), partition.replicas.len(), 0);
        for broker in 0..brokers {
            let is_copy = !partition.replicas.contains(&NodeId(broker as i32));
            join(partition_node(index), share_node(topic, broker), 1, is_copy.into());
        }
    }
    for broker in 0..brokers {
        let shares =
            totals.iter().enumerate().map(|(topic, &total)| (share_node(topic, broker), broker_node(broker), total));
        for (from, to, total) in shares.chain([(broker_node(broker), end, totals.iter().sum())]) {
            join(from, to, total / brokers, FORCED);
            join(from, to, 1, 0);
        }
    }
    let mut cost = 0;
    for _ in 0..totals.iter().sum() {
        let mut best = vec![(i64::MAX, 0); partition_node(cluster.0.len())];
        best[start].0 = 0;
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (edge, &(from, to, room, cost)) in edges.iter().enumerate() {
                if room > 0 && best[from].0 < i64::MAX && best[from].0 + cost < best[to].0 {
                    best[to] = (best[from].0 + cost, edge);
                    has_changed = true;
                }
            }
        }
        cost += best[end].0;
        let mut node = end;
        while node != start {
            let edge = best[node].1;
            edges[edge].2 -= 1;
            edges[edge ^ 1].2 += 1;
            node = edges[edge].0;
        }
    }
    cost.rem_euclid(-FORCED) as usize
}

#[test]
fn new_brokers_get_their_share_of_each_topic_and_nothing_else_is_copied() {
    let mut cluster = Cluster::on("---", &[(50, 3, 1000), (10, 3, 0)], 1);
    assert_eq!(cluster.rebalance("-----", 25), 72);
    assert_eq!(Vec::from_iter(cluster.replicas(5).into_values()), [[30; 5], [6; 5]]);
    assert_eq!(Vec::from_iter(cluster.leaders(5).into_values()), [[10; 5], [2; 5]]);
    assert_eq!(cluster.rebalance("---", 25), 72);
    assert_eq!(Vec::from_iter(cluster.leaders(3).values().map(|it| spread(it))), [1, 1]);
    assert_eq!(sums(&cluster.leaders(3)), [20; 3]);
}

#[test]
fn topics_that_are_even_only_in_their_sum_are_mixed() {
    let partition =
        |index: i32| Partition { topic: (index / 4).to_string(), replicas: vec![NodeId(index / 4)], bytes: 0 };
    let mut cluster = Cluster((0..8).map(partition).collect());
    assert_eq!(cluster.rebalance("--", 25), 4);
    cluster.assert_even(2, "two topics");
}

#[test]
fn any_cluster_ends_with_each_topic_and_the_sums_within_one() {
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let [before, after] = [(); 2].map(|()| &NO_RACKS[..rng.usize(3..=7)]);
        let topic = |_| (rng.usize(1..20), rng.usize(1..=3), rng.u64(..4) << rng.u8(20..32));
        let mut cluster = Cluster::on(before, &[(); 4].map(topic), seed);
        cluster.rebalance(after, 25);
        cluster.assert_even(after.len(), &format!("seed {seed}"));
    }
}

#[test]
fn no_more_is_copied_than_evenness_takes() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let [before, after] = [(); 2].map(|()| &NO_RACKS[..rng.usize(3..=7)]);
        let factor = rng.usize(1..=3);
        let cluster = Cluster::on(before, &[(); 5].map(|()| (rng.usize(1..12), factor, 0)), seed);
        let least = fewest_copies(&cluster, after.len());
        for batch in [10, usize::MAX] {
            assert_eq!(cluster.clone().rebalance(after, batch), least, "seed {seed}, in batches of {batch}");
        }
    }
}

#[test]
fn racks_come_before_counts() {
    for (racks, seed) in ["abcaa", "aabbc", "abab", "abcabc"].into_iter().flat_map(|it| (0..20).map(move |n| (it, n))) {
        let mut cluster = Cluster::on("----", &[(24, 3, 0), (9, 2, 0), (5, 3, 0)], seed);
        cluster.rebalance(racks, 25);
        let all = BTreeSet::from_iter(racks.bytes());
        for Partition { replicas, .. } in &cluster.0 {
            let spanned = BTreeSet::from_iter(replicas.iter().map(|id| racks.as_bytes()[id.0 as usize]));
            assert_eq!(spanned.len(), all.len().min(replicas.len()), "{racks} {replicas:?}");
        }
        let by_topic = cluster.replicas(racks.len());
        for counts in by_topic.values().chain([&sums(&by_topic)]) {
            for &rack in &all {
                let in_rack = counts.iter().zip(racks.bytes()).filter(|it| it.1 == rack).map(|it| *it.0);
                assert!(spread(&Vec::from_iter(in_rack)) <= 1, "{racks}, seed {seed}: {counts:?}");
            }
        }
        if ["abab", "abcabc"].contains(&racks) {
            cluster.assert_even(racks.len(), &format!("{racks}, seed {seed}"));
        }
    }
}

#[test]
fn bytes_are_evened_out_by_swaps_unless_the_difference_is_small() {
    // Of one topic, and of a topic each.
    for topics in [1, 8] {
        let lopsided = |bytes| {
            let partition = |index: i32| Partition {
                topic: (index % topics).to_string(),
                replicas: vec![NodeId(index / 4)],
                bytes: if index < 4 { bytes } else { 0 },
            };
            Cluster((0..8).map(partition).collect())
        };
        assert_eq!(lopsided(1 << 20).rebalance("--", 25), 0);
        let mut cluster = lopsided(1 << 30);
        assert_eq!(cluster.rebalance("--", 25), 4);
        assert_eq!(cluster.0.iter().filter(|it| it.replicas[0] == NodeId(0)).map(|it| it.bytes).sum::<u64>(), 2 << 30);
    }
}

#[test]
fn a_drain_leaves_all_leaving_brokers_at_once_and_touches_nothing_else() {
    let replicas = [vec![3, 4, 0], vec![0, 1], vec![0, 1, 2, 3], vec![4]];
    let partition =
        |ids: Vec<i32>| Partition { topic: "t".into(), replicas: ids.into_iter().map(NodeId).collect(), bytes: 0 };
    let cluster = Cluster(replicas.map(partition).into());
    let mut partitions = cluster.weighed();
    partitions[3].pinned = true;
    assert_eq!(drain(&brokers("---"), &partitions), [(0, [2, 1, 0].map(NodeId).to_vec())]);
    assert_eq!(rebalance(&[], &partitions), []);
}

/// A search that began anew for each move would look at each partition many thousands of times.
#[test]
fn the_work_for_each_partition_stays_small_among_fifty_thousand() {
    let cases =
        [("----", "-------", 25), ("-------", "----", 50_000), ("abcabc", "abcabcab", 1), ("abcabcabc", "abcabca", 25)];
    for (before, after, size) in cases {
        let mut rng = fastrand::Rng::with_seed(1);
        let topic = |_| (size, [3, 3, 2, 1][rng.usize(..4)], 1 << rng.u8(10..32));
        let cluster = Cluster::on(before, &Vec::from_iter((0..50_000 / size).map(topic)), 1);
        board::LOOKS.set(0);
        assert!(!rebalance(&brokers(after), &cluster.weighed()).is_empty());
        let looks = board::LOOKS.get() / 50_000;
        assert!(looks < 1500, "{before} to {after}, in topics of {size}: {looks} looks for each partition");
    }
}

/// Each rack has one replica of each partition, so the brokers of the larger rack must stay lighter.
#[test]
fn racks_of_different_sizes_are_not_searched_for_a_way_between_them() {
    let racks = "abcabcabcabcabcabcabcabcabcabca";
    let mut cluster = Cluster::on(racks, &[(25, 3, 0); 200], 1);
    cluster.rebalance(racks, usize::MAX);
    board::LOOKS.set(0);
    assert_eq!(rebalance(&brokers(racks), &cluster.weighed()), []);
    let looks = board::LOOKS.get() / 5000;
    assert!(looks < 20, "{looks} looks for each partition");
}
