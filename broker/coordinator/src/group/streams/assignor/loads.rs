//! How many tasks each member and each process has, in an order that finds the lightest at once.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
struct Process {
    /// Each member's load, and its index.
    members: BTreeSet<(usize, usize)>,
    load: usize,
}

/// The lightest member decides, and then the load for each member, so that tasks spread over machines too.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    least_load: usize,
    mean_load_millionths: u64,
    process: usize,
    lightest_member: usize,
}

pub(super) struct Loads {
    by_member: Vec<usize>,
    process_of: Vec<usize>,
    processes: Vec<Process>,
    ranking: BTreeSet<Rank>,
}

impl Loads {
    /// From the process id of each member.
    pub fn new<'a>(process_ids: impl Iterator<Item = &'a str>) -> Self {
        let mut indexes = BTreeMap::new();
        let process_of = Vec::from_iter(process_ids.map(|id| {
            let next = indexes.len();
            *indexes.entry(id).or_insert(next)
        }));
        let mut processes = Vec::from_iter(indexes.keys().map(|_| Process::default()));
        for (member, process) in process_of.iter().enumerate() {
            processes[*process].members.insert((0, member));
        }
        let mut loads = Self { by_member: vec![0; process_of.len()], process_of, processes, ranking: BTreeSet::new() };
        loads.ranking = (0..indexes.len()).map(|process| loads.rank(process)).collect();
        loads
    }

    pub fn member_count(&self) -> usize {
        self.by_member.len()
    }

    pub fn of(&self, member: usize) -> usize {
        self.by_member[member]
    }

    pub fn process_of(&self, member: usize) -> usize {
        self.process_of[member]
    }

    /// The member with the fewest tasks, outside some processes.
    pub fn lightest(&self, excluded: &BTreeSet<usize>) -> Option<usize> {
        self.ranking.iter().find(|rank| !excluded.contains(&rank.process)).map(|rank| rank.lightest_member)
    }

    pub fn add(&mut self, member: usize) {
        self.set(member, self.of(member) + 1);
    }

    pub fn remove(&mut self, member: usize) {
        self.set(member, self.of(member) - 1);
    }

    fn set(&mut self, member: usize, load: usize) {
        let index = self.process_of(member);
        self.ranking.remove(&self.rank(index));
        let old_load = std::mem::replace(&mut self.by_member[member], load);
        let process = &mut self.processes[index];
        process.members.remove(&(old_load, member));
        process.members.insert((load, member));
        process.load = process.load + load - old_load;
        self.ranking.insert(self.rank(index));
    }

    fn rank(&self, process: usize) -> Rank {
        let Process { members, load } = &self.processes[process];
        let &(least_load, lightest_member) = members.first().expect("a process is known by its members");
        let mean_load_millionths = *load as u64 * 1_000_000 / members.len() as u64;
        Rank { least_load, mean_load_millionths, process, lightest_member }
    }
}
