//! Improves an assignment by simulated annealing, among the heaviest partitions.
//!
//! Where a few partitions make up a broker's share, the way to a better plan often leads through a worse one. The seed
//! and the number of steps are fixed, so the same question gets the same answer, at the same cost.

use fastrand::Rng;

use super::assignment::{Assignment, Broker, MEAN};

const HEAVIEST: usize = 256;
const ROUNDS: usize = 16;
const STEPS: usize = 12_000;
/// In units of what the best plan so far copies.
const FIRST_TEMPERATURE: f64 = 0.3;
/// It falls to a hundredth in a round.
const COOLING: f64 = 1.0 - 4.6 / STEPS as f64;
/// In the same units, what it costs to miss the band by a whole share. It rises to a thousandfold in a round.
const FIRST_PENALTY: f64 = 2.0;
const TIGHTENING: f64 = 1.0 + 6.9 / STEPS as f64;

/// The best assignment that has been seen.
struct Best {
    /// Its strain, and then what it copies.
    rank: (i128, u128),
    leaders: Vec<Broker>,
}

impl Best {
    fn of(assignment: &Assignment, items: usize) -> Self {
        Self { rank: rank(assignment), leaders: (0..items).map(|item| assignment.leader(item)).collect() }
    }

    fn restore(&self, assignment: &mut Assignment) {
        // The present copies must make room first.
        for item in 0..self.leaders.len() {
            assignment.assign(item, assignment.problem.items[item].replicas[0]);
        }
        self.leaders.iter().enumerate().for_each(|(item, &leader)| assignment.assign(item, leader));
    }
}

fn rank(assignment: &Assignment) -> (i128, u128) {
    (assignment.strain(), assignment.copied())
}

pub fn anneal(assignment: &mut Assignment) {
    let items = &assignment.problem.items[..assignment.problem.items.len().min(HEAVIEST)];
    let mean_bytes = items.iter().map(|item| item.bytes as f64).sum::<f64>() / items.len() as f64;
    let mut rng = Rng::with_seed(0);
    let mut best = Best::of(assignment, items.len());
    for round in 0..ROUNDS {
        let unit = match best.rank {
            (0, 0) => return,
            (0, copied) => copied as f64,
            (_, copied) => copied as f64 + mean_bytes * round as f64 + 1.0,
        };
        let mut temperature = FIRST_TEMPERATURE * unit;
        let mut penalty = FIRST_PENALTY * unit / MEAN as f64;
        for _ in 0..STEPS {
            let energy = |it: &Assignment| it.copied() as f64 + penalty * (it.strain() as f64).sqrt();
            let bearable = energy(assignment) - temperature * rng.f64().ln();
            let undoing = shake(assignment, items.len(), &mut rng);
            if rank(assignment) < best.rank {
                best = Best::of(assignment, items.len());
            } else if energy(assignment) > bearable {
                undoing.into_iter().flatten().for_each(|(item, leader)| assignment.assign(item, leader));
            }
            temperature *= COOLING;
            penalty *= TIGHTENING;
        }
        best.restore(assignment);
    }
}

/// Gives one partition another leader, and often takes another from that broker. Returns the steps that undo it.
fn shake(assignment: &mut Assignment, items: usize, rng: &mut Rng) -> [Option<(usize, Broker)>; 2] {
    let first = rng.usize(..items);
    let from = assignment.leader(first);
    let to = some_leader(assignment, first, rng);
    let tries = if rng.bool() { assignment.loads().len().min(8) } else { 0 };
    let second = (0..tries).map(|_| rng.usize(..items)).find(|&it| it != first && assignment.leader(it) == to);
    let undo_first = try_assign(assignment, first, to);
    let undo_second = second.and_then(|second| {
        let next = if rng.bool() { from } else { some_leader(assignment, second, rng) };
        try_assign(assignment, second, next)
    });
    [undo_second, undo_first]
}

fn some_leader(assignment: &Assignment, item: usize, rng: &mut Rng) -> Broker {
    let replicas = &assignment.problem.items[item].replicas;
    if rng.bool() { replicas[rng.usize(..replicas.len())] } else { rng.usize(..assignment.loads().len()) }
}

fn try_assign(assignment: &mut Assignment, item: usize, to: Broker) -> Option<(usize, Broker)> {
    let from = assignment.leader(item);
    (from != to && assignment.has_room(item, to)).then(|| {
        assignment.assign(item, to);
        (item, from)
    })
}
