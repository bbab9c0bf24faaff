//! Spreads partitions evenly over their subscribers, and moves few of them.
//!
//! Members keep what they had, the rest goes to the least loaded, and then partitions pass from the most loaded to the
//! least for as long as that narrows a gap. With equal subscriptions loads end within one of each other.

use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::Uuid;

use super::{PartitionId, Partitions, Subscriber};

pub(super) fn assign(subscribers: &[Subscriber], sizes: &BTreeMap<Uuid, i32>) -> Vec<Partitions> {
    let mut free: Partitions = sizes.iter().flat_map(|(&id, &size)| (0..size).map(move |index| (id, index))).collect();
    let kept = subscribers.iter().map(|member| {
        member.previous.iter().copied().filter(|it| member.topics.contains(&it.0) && free.remove(it)).collect()
    });
    let mut spread = Spread::new(subscribers, kept.collect());

    // Partitions with the fewest takers go first, while there is still room to even out with the others.
    let mut takers = BTreeMap::<Uuid, usize>::new();
    subscribers.iter().flat_map(|member| member.topics).for_each(|topic| *takers.entry(*topic).or_default() += 1);
    let mut free: Vec<_> = free.into_iter().collect();
    free.sort_by_key(|(topic, _)| takers.get(topic));
    free.into_iter().for_each(|partition| spread.place(partition));

    // Each move lowers the sum of the squared loads, so this ends.
    while spread.level() {}
    spread.assigned
}

struct Spread<'a> {
    subscribers: &'a [Subscriber<'a>],
    assigned: Vec<Partitions>,
    /// Each member's load and index.
    by_load: BTreeSet<(usize, usize)>,
}

impl<'a> Spread<'a> {
    fn new(subscribers: &'a [Subscriber<'a>], assigned: Vec<Partitions>) -> Self {
        let by_load = assigned.iter().enumerate().map(|(member, own)| (own.len(), member)).collect();
        Self { subscribers, assigned, by_load }
    }

    fn change(&mut self, member: usize, change: impl FnOnce(&mut Partitions) -> bool) {
        self.by_load.remove(&(self.assigned[member].len(), member));
        change(&mut self.assigned[member]);
        self.by_load.insert((self.assigned[member].len(), member));
    }

    fn place(&mut self, partition: PartitionId) {
        let taker = self.by_load.iter().find(|(_, member)| self.subscribers[*member].topics.contains(&partition.0));
        if let Some(&(_, member)) = taker {
            self.change(member, |own| own.insert(partition));
        }
    }

    /// Lets the most loaded member give, until none can. Returns whether anything moved.
    fn level(&mut self) -> bool {
        let mut has_moved = false;
        let mut donors = self.by_load.clone();
        while let Some((load, donor)) = donors.pop_last() {
            let Some((taker, partition)) = self.best_move(donor) else { continue };
            self.change(donor, |own| own.remove(&partition));
            donors.insert((load - 1, donor));
            donors.remove(&(self.assigned[taker].len(), taker));
            self.change(taker, |own| own.insert(partition));
            has_moved = true;
        }
        has_moved
    }

    /// The least loaded member that could take a partition of `donor` and still have no more than it.
    fn best_move(&self, donor: usize) -> Option<(usize, PartitionId)> {
        let own = &self.assigned[donor];
        let mut lighter = self.by_load.iter().take_while(|(load, _)| load + 1 < own.len());
        lighter.find_map(|&(_, taker)| {
            let mut topics = self.subscribers[taker].topics.iter();
            let partition = topics.find_map(|&topic| own.range((topic, 0)..=(topic, i32::MAX)).next_back())?;
            Some((taker, *partition))
        })
    }
}
