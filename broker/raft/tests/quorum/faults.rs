//! Random faults from a seed. The harness checks at each step that an epoch has one leader and that all agree on what
//! is committed. At the end the faults stop, and every node must get every committed record.

use std::time::Duration;

use crate::net::Net;

/// `KRAFTD_RAFT_SEEDS` asks for a longer run.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("KRAFTD_RAFT_SEEDS").map_or(20, |count| count.parse().expect("KRAFTD_RAFT_SEEDS is a number"))
}

fn disturb(net: &mut Net, reconfigure: bool) {
    let ids: Vec<i32> = net.nodes.keys().copied().collect();
    let [id, other] = [(); 2].map(|()| ids[net.rng.usize(..ids.len())]);
    let leader = net.leaders.values().last().copied().unwrap_or(id);
    match net.rng.u8(..20) {
        0 => net.crash(id),
        1 => net.kill(leader),
        2 => {
            let operations = net.rng.u64(..30);
            net.node(id).disk.crash_after(operations);
        }
        3 => net.isolate(leader),
        4 => drop(net.cut.insert((id, other))),
        5..=7 => net.cut.clear(),
        8..=9 => net.snapshot(id),
        10 => net.loss = net.rng.f64() / 10.0,
        11 => net.max_delay_ms = net.rng.u64(1..300),
        12..=13 if reconfigure => net.tell(leader, net.addition(id)),
        14 if reconfigure => net.tell(leader, net.removal(id)),
        _ => {}
    }
    for id in ids {
        assert!(net.nodes[&id].failure.is_none(), "node {id} failed: {:?}", net.nodes[&id].failure);
        if net.nodes[&id].raft.is_none() && net.rng.bool() {
            net.start(id);
        }
        (0..net.rng.u8(..3)).for_each(|_| drop(net.append(id)));
    }
}

fn survive(mut net: Net, reconfigure: bool) -> Net {
    for id in [4, 5, 9].into_iter().filter(|id| !net.nodes.contains_key(id)).collect::<Vec<_>>() {
        net.add(id, id != 9);
    }
    for _ in 0..150 {
        disturb(&mut net, reconfigure);
        let longest_ms = if net.rng.bool() { 10 } else { 1500 };
        let pause = Duration::from_millis(net.rng.u64(..longest_ms));
        net.run_for(pause);
    }
    (net.loss, net.max_delay_ms) = (0.0, 3);
    net.cut.clear();
    for id in net.nodes.keys().copied().collect::<Vec<_>>() {
        net.crash(id);
        net.start(id);
    }
    net.run_for(Duration::from_secs(5));
    let before = net.committed.len();
    net.commit(1);
    for (id, node) in &net.nodes {
        assert!(node.applied.len() > before, "node {id} lacks records: {:?}", node.failure);
    }
    net
}

#[test]
fn a_static_quorum_loses_nothing() {
    for seed in seeds() {
        println!("seed {seed}");
        survive(Net::of_static(if seed % 2 == 0 { 3 } else { 5 }, seed), false);
    }
}

#[test]
fn a_quorum_whose_voters_change_loses_nothing() {
    for seed in seeds() {
        println!("seed {seed}");
        survive(Net::of_dynamic(3, seed), true);
    }
}

#[test]
fn a_seed_gives_the_same_run_twice() {
    let [first, second] = [(); 2].map(|()| survive(Net::of_dynamic(3, 7), true));
    assert!(first.leaders.len() > 3 && first.committed.len() > 20, "the run must be eventful");
    assert_eq!((first.leaders, first.committed, first.now), (second.leaders, second.committed, second.now));
}
