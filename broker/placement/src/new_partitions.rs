//! Replicas for new partitions.
//!
//! In order of importance: fenced brokers are a last resort and never lead; a partition spans as many racks as it
//! can; the topic's leaders, and then its replicas, are spread evenly over the brokers. Chance breaks ties, so that
//! many small topics spread too, and so that a failed broker's partitions do not all fall to the same successor.

use kraftd_wire::NodeId;

/// A broker that may take new replicas.
#[derive(Debug, Clone, Copy)]
pub struct Candidate<'a> {
    pub id: NodeId,
    pub rack: Option<&'a str>,
    pub fenced: bool,
}

/// Why there is no placement.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PlacementError {
    #[error("a partition needs at least one replica")]
    NoReplicas,
    #[error("all brokers are fenced, shutting down or cordoned")]
    NoLeader,
    #[error("only {brokers} broker(s) are registered and can take new replicas")]
    TooFewBrokers { brokers: usize },
}

/// A broker, and how much of the topic it has so far.
struct Load<'a> {
    broker: Candidate<'a>,
    leaders: usize,
    replicas: usize,
    /// Its place in the order in which brokers take turns to lead.
    turn: usize,
}

/// The replicas of `partitions` more partitions for a topic that has `existing`, each with its leader first.
pub fn place(
    brokers: &[Candidate],
    existing: &[&[NodeId]],
    partitions: usize,
    replication_factor: usize,
    rng: &mut fastrand::Rng,
) -> Result<Vec<Vec<NodeId>>, PlacementError> {
    if replication_factor == 0 {
        return Err(PlacementError::NoReplicas);
    }
    if brokers.iter().all(|broker| broker.fenced) {
        return Err(PlacementError::NoLeader);
    }
    if replication_factor > brokers.len() {
        return Err(PlacementError::TooFewBrokers { brokers: brokers.len() });
    }
    let mut loads = loads(brokers, existing, rng);
    // All leaders are chosen first, so that followers can even out what the leaders left uneven.
    let leaders: Vec<_> = (0..partitions).map(|_| take_leader(&mut loads)).collect();
    Ok(leaders.into_iter().map(|leader| with_followers(leader, &mut loads, replication_factor, rng)).collect())
}

fn loads<'a>(brokers: &[Candidate<'a>], existing: &[&[NodeId]], rng: &mut fastrand::Rng) -> Vec<Load<'a>> {
    let mut brokers = brokers.to_vec();
    rng.shuffle(&mut brokers);
    let load = |(position, &broker): (usize, &Candidate<'a>)| Load {
        broker,
        leaders: existing.iter().filter(|replicas| replicas.first() == Some(&broker.id)).count(),
        replicas: existing.iter().filter(|replicas| replicas.contains(&broker.id)).count(),
        // The first broker of every rack comes before the second of any.
        turn: brokers[..position].iter().filter(|earlier| earlier.rack == broker.rack).count(),
    };
    brokers.iter().enumerate().map(load).collect()
}

fn take_leader<'a>(loads: &mut [Load<'a>]) -> Candidate<'a> {
    let load = loads.iter_mut().min_by_key(|load| (load.broker.fenced, load.leaders, load.turn));
    let load = load.expect("there is an unfenced broker");
    load.leaders += 1;
    load.replicas += 1;
    load.broker
}

fn with_followers<'a>(
    leader: Candidate<'a>,
    loads: &mut [Load<'a>],
    replication_factor: usize,
    rng: &mut fastrand::Rng,
) -> Vec<NodeId> {
    rng.shuffle(loads);
    let mut chosen = vec![leader];
    while chosen.len() < replication_factor {
        let in_rack = |rack| chosen.iter().filter(|replica| replica.rack == rack).count();
        let free = loads.iter_mut().filter(|load| chosen.iter().all(|replica| replica.id != load.broker.id));
        let load = free.min_by_key(|load| (load.broker.fenced, in_rack(load.broker.rack), load.replicas));
        let load = load.expect("there are at least as many brokers as replicas");
        load.replicas += 1;
        chosen.push(load.broker);
    }
    // The first follower is the one that takes over, and the least loaded broker would too often be that one.
    rng.shuffle(&mut chosen[1..]);
    chosen.sort_by_key(|replica| replica.fenced);
    chosen.iter().map(|replica| replica.id).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// One broker for each letter, which names its rack. A capital is fenced.
    fn cluster(racks: &'static str) -> Vec<Candidate<'static>> {
        let broker = |(id, letter): (i32, u8)| {
            let rack = ["a", "b", "c"].get(usize::from(letter.to_ascii_lowercase() - b'a')).copied();
            Candidate { id: NodeId(id), rack, fenced: letter.is_ascii_uppercase() }
        };
        (0..).zip(racks.bytes()).map(broker).collect()
    }

    fn placed(brokers: &[Candidate], partitions: usize, factor: usize, seed: u64) -> Vec<Vec<NodeId>> {
        place(brokers, &[], partitions, factor, &mut fastrand::Rng::with_seed(seed)).unwrap()
    }

    /// The most that one broker has, less the least that one has.
    fn spread(brokers: &[Candidate], ids: impl Iterator<Item = NodeId> + Clone) -> usize {
        let counts = brokers.iter().map(|broker| ids.clone().filter(|&id| id == broker.id).count());
        counts.clone().max().unwrap() - counts.min().unwrap()
    }

    #[test]
    fn leaders_and_replicas_are_even_when_the_racks_are() {
        for (racks, seed) in ["xxx", "xxxxx", "abc", "aabbcc", "aaabbb"]
            .into_iter()
            .flat_map(|racks| (0..40).map(move |seed| (racks, seed)))
        {
            let brokers = cluster(racks);
            let placement = placed(&brokers, 1 + seed as usize, 1 + seed as usize % 3, seed);
            assert!(spread(&brokers, placement.iter().map(|replicas| replicas[0])) <= 1, "{racks} {placement:?}");
            assert!(spread(&brokers, placement.iter().flatten().copied()) <= 2, "{racks} {placement:?}");
        }
    }

    #[test]
    fn a_partition_spans_as_many_racks_as_it_can_on_distinct_brokers() {
        let brokers = cluster("aaaabbc");
        for factor in 1..=brokers.len() {
            for replicas in placed(&brokers, 30, factor, 1) {
                let racks: BTreeSet<_> = replicas.iter().map(|id| brokers[id.0 as usize].rack).collect();
                assert_eq!((racks.len(), BTreeSet::from_iter(&replicas).len()), (factor.min(3), factor));
            }
        }
    }

    #[test]
    fn a_fenced_broker_is_the_last_resort() {
        assert!(placed(&cluster("Abb"), 20, 2, 1).iter().all(|replicas| !replicas.contains(&NodeId(0))));
        assert!(placed(&cluster("Abb"), 20, 3, 1).iter().all(|replicas| replicas[2] == NodeId(0)));
    }

    #[test]
    fn added_partitions_go_to_the_brokers_that_have_least_of_the_topic() {
        let existing = [&[NodeId(0)][..], &[NodeId(2)]];
        let placement = place(&cluster("xxx"), &existing, 1, 1, &mut fastrand::Rng::with_seed(1));
        assert_eq!(placement, Ok(vec![vec![NodeId(1)]]));
    }

    #[test]
    fn a_seed_fixes_the_placement_and_small_topics_still_reach_every_broker() {
        let brokers = cluster("aabbcc");
        assert_eq!(placed(&brokers, 9, 3, 7), placed(&brokers, 9, 3, 7));
        assert_eq!((0..100).map(|seed| placed(&brokers, 1, 3, seed)[0][0]).collect::<BTreeSet<_>>().len(), 6);
    }

    #[test]
    fn an_impossible_placement_says_why() {
        let error =
            |racks, factor| place(&cluster(racks), &[], 1, factor, &mut fastrand::Rng::with_seed(1)).unwrap_err();
        assert_eq!(error("ab", 0), PlacementError::NoReplicas);
        assert_eq!(error("AB", 1), PlacementError::NoLeader);
        assert_eq!(error("ab", 3), PlacementError::TooFewBrokers { brokers: 2 });
    }
}
