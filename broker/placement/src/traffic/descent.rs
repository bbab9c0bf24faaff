//! Gives each partition in turn its best leader, while the price of copying a byte falls from prohibitive to nothing.
//!
//! So leadership does all that it can before anything is copied, and the partitions with the most traffic for their
//! size are copied first. The number of passes has a bound, so the cost is linear in the partitions.

use super::assignment::{Assignment, Broker, Item};

/// No gain pays for a byte at this price.
const PROHIBITIVE: f64 = 1e40;
/// Load spreads by about one broker in a pass.
const FREE_PASSES: usize = 200;
const PRICES: usize = 100;
const PASSES_AT_A_PRICE: usize = 2;
/// Each price is at most this share of the one before.
const DISCOUNT: f64 = 0.7;

#[derive(Default)]
struct Pass {
    has_changed: bool,
    /// The highest price at which one more copy would have paid.
    best_bid: f64,
}

pub fn descend(assignment: &mut Assignment) {
    let mut price = PROHIBITIVE;
    let mut last = settle(assignment, price, FREE_PASSES);
    for _ in 0..PRICES {
        if assignment.fits() || last.best_bid == 0.0 {
            return;
        }
        price = DISCOUNT * price.min(last.best_bid);
        last = settle(assignment, price, PASSES_AT_A_PRICE);
    }
}

/// Keeps the copies and chooses the other leaders anew, if fewer then change. Each copy has made its neighbours pass
/// leadership around, and most of that cancels out.
pub fn straighten(assignment: &mut Assignment) {
    let items = &assignment.problem.items;
    let uncopied = Vec::from_iter((0..items.len()).filter(|&it| items[it].cost(assignment.leader(it)) == 0));
    let mut anew = assignment.clone();
    uncopied.iter().for_each(|&index| anew.assign(index, items[index].replicas[0]));
    for _ in 0..FREE_PASSES {
        let before = anew.strain();
        for &index in &uncopied {
            let Item { replicas, weight, .. } = &items[index];
            let from = anew.leader(index);
            let relief = -anew.strain_of(from, -weight);
            let burdens = replicas.iter().filter(|&&to| to != from).map(|&to| (anew.strain_of(to, *weight), to));
            if let Some((_, to)) = burdens.min().filter(|(burden, _)| *burden < relief) {
                anew.assign(index, to);
            }
        }
        if anew.fits() || anew.strain() == before {
            break;
        }
    }
    if anew.strain() <= assignment.strain() && anew.changes() < assignment.changes() {
        *assignment = anew;
    }
}

/// Gives the last pass.
fn settle(assignment: &mut Assignment, price: f64, passes: usize) -> Pass {
    let mut last = Pass::default();
    for _ in 0..passes {
        last = pass(assignment, price);
        if !last.has_changed || assignment.fits() {
            break;
        }
    }
    last
}

fn pass(assignment: &mut Assignment, price: f64) -> Pass {
    let mut pass = Pass::default();
    let mut lightest_first = Vec::from_iter(0..assignment.loads().len());
    lightest_first.sort_by_key(|&broker| assignment.loads()[broker]);
    for (index, item) in assignment.problem.items.iter().enumerate() {
        let from = assignment.leader(index);
        let relief = -assignment.strain_of(from, -item.weight);
        let paid = item.cost(from) as f64;
        let newcomer = lightest_first.iter().find(|&&broker| assignment.has_room(index, broker));
        let mut best = None;
        let mut best_value = 0.0;
        for &to in item.replicas.iter().chain(newcomer).filter(|&&to| to != from) {
            let gain = relief - assignment.strain_of(to, item.weight);
            let extra = item.cost(to) as f64 - paid;
            if gain <= 0 && extra >= 0.0 {
                continue;
            }
            let value = gain as f64 - price * extra;
            if value > best_value {
                best = Some(to);
                best_value = value;
            } else if extra > 0.0 {
                pass.best_bid = pass.best_bid.max(gain as f64 / extra);
            }
        }
        if let Some(to) = best {
            assignment.assign(index, to);
            reorder(&mut lightest_first, [from, to], assignment.loads());
            pass.has_changed = true;
        }
    }
    pass
}

fn reorder(lightest_first: &mut Vec<Broker>, changed: [Broker; 2], loads: &[i64]) {
    lightest_first.retain(|broker| !changed.contains(broker));
    for broker in changed {
        let place = lightest_first.partition_point(|&other| loads[other] < loads[broker]);
        lightest_first.insert(place, broker);
    }
}
