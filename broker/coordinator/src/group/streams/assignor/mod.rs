//! The sticky task assignor.
//!
//! Members get the same number of active tasks, give or take one. Within that, a task stays where it is, or else goes
//! where the most of its state is. Standbys then even out the members' totals, and no process has a task twice.

mod loads;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kraftd_wire::Offset;

use super::member::Member;
use super::tasks::{Role, Task, TaskId, Tasks};

use loads::Loads;

/// What a member has of a task. The first is the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    TargetedActive,
    Active,
    TargetedStandby,
    Standby,
    StateOnDisk,
}

/// A claim, how much of the task's state its member has, and that member's index.
type Claimant = (Claim, Reverse<Option<Offset>>, usize);

/// For each task, the members that have a claim to it, the strongest first.
struct Claims<'a>(BTreeMap<&'a TaskId, Vec<Claimant>>);

impl<'a> Claims<'a> {
    fn new(members: &[&'a Member]) -> Self {
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        for (index, &member) in members.iter().enumerate() {
            let by_role = |active, standby| {
                move |task: &'a Task| (&task.id, if task.role == Role::Active { active } else { standby })
            };
            let targeted = member.target.iter().map(by_role(Claim::TargetedActive, Claim::TargetedStandby));
            let held = member.progress.held().map(by_role(Claim::Active, Claim::Standby));
            let on_disk = member.offsets.keys().map(|task| (task, Claim::StateOnDisk));
            for (task, claim) in targeted.chain(held).chain(on_disk) {
                claims.entry(task).or_default().push((claim, Reverse(member.offsets.get(task).copied()), index));
            }
        }
        claims.values_mut().for_each(|claims| claims.sort_unstable());
        Self(claims)
    }

    fn claimants(&self, task: &TaskId, weakest: Claim) -> Vec<usize> {
        let claims = self.0.get(task).into_iter().flatten();
        claims.take_while(|(claim, ..)| *claim <= weakest).map(|(.., member)| *member).collect()
    }
}

/// Each member's target. `standbys` says how many a task should have.
pub(super) fn assign(members: &[&Member], tasks: &[TaskId], standbys: impl Fn(&TaskId) -> usize) -> Vec<Tasks> {
    let mut targets = vec![Tasks::new(); members.len()];
    if members.is_empty() {
        return targets;
    }
    let claims = Claims::new(members);
    let mut loads = Loads::new(members.iter().map(|member| member.profile.process_id.as_str()));
    let mut placements = place_active(tasks, &claims, &mut loads);
    // Kept standbys count before any new one is placed.
    placements.iter_mut().for_each(|it| it.keep_standbys(standbys(it.task), &claims, &mut loads));
    placements.iter_mut().for_each(|it| it.add_standbys(standbys(it.task), &mut loads));
    while placements.iter_mut().map(|it| usize::from(it.even_out(&mut loads))).sum::<usize>() > 0 {}

    for Placement { task, active, standbys } in placements {
        targets[active].insert(Task { role: Role::Active, id: task.clone() });
        for member in standbys {
            targets[member].insert(Task { role: Role::Standby, id: task.clone() });
        }
    }
    targets
}

/// The members that have one task.
struct Placement<'a> {
    task: &'a TaskId,
    active: usize,
    standbys: Vec<usize>,
}

fn place_active<'a>(tasks: &'a [TaskId], claims: &Claims, loads: &mut Loads) -> Vec<Placement<'a>> {
    let share = tasks.len() / loads.member_count();
    let mut extras = tasks.len() % loads.member_count();
    let mut placements = Vec::new();
    let mut place = |task, active, loads: &mut Loads| {
        loads.add(active);
        placements.push(Placement { task, active, standbys: Vec::new() });
    };

    // By partition, so that a member with too many tasks loses some of each subtopology.
    let mut unplaced = Vec::from_iter(tasks);
    unplaced.sort_by_key(|task| task.partition);
    for weakest in [Claim::TargetedActive, Claim::Active, Claim::Standby, Claim::StateOnDisk] {
        unplaced.retain(|&task| {
            let has_room = |member: &usize| loads.of(*member) < share + usize::from(extras > 0);
            let Some(member) = claims.claimants(task, weakest).into_iter().find(has_room) else { return true };
            extras -= usize::from(loads.of(member) == share);
            place(task, member, loads);
            false
        });
    }
    // By subtopology, so that each is dealt round all the members.
    unplaced.sort();
    for task in unplaced {
        if let Some(member) = loads.lightest(&BTreeSet::new()) {
            place(task, member, loads);
        }
    }
    placements
}

impl Placement<'_> {
    fn processes(&self, loads: &Loads) -> BTreeSet<usize> {
        self.standbys.iter().chain([&self.active]).map(|member| loads.process_of(*member)).collect()
    }

    fn keep_standbys(&mut self, wanted: usize, claims: &Claims, loads: &mut Loads) {
        for member in claims.claimants(self.task, Claim::StateOnDisk) {
            if self.standbys.len() < wanted && !self.processes(loads).contains(&loads.process_of(member)) {
                loads.add(member);
                self.standbys.push(member);
            }
        }
    }

    fn add_standbys(&mut self, wanted: usize, loads: &mut Loads) {
        while self.standbys.len() < wanted
            && let Some(member) = loads.lightest(&self.processes(loads))
        {
            loads.add(member);
            self.standbys.push(member);
        }
    }

    /// Moves standbys to members that have at least two tasks fewer. Returns whether any has moved.
    fn even_out(&mut self, loads: &mut Loads) -> bool {
        let mut has_moved = false;
        for place in 0..self.standbys.len() {
            let from = self.standbys[place];
            let mut taken = self.processes(loads);
            taken.remove(&loads.process_of(from));
            if let Some(to) = loads.lightest(&taken).filter(|to| loads.of(*to) + 1 < loads.of(from)) {
                loads.remove(from);
                loads.add(to);
                self.standbys[place] = to;
                has_moved = true;
            }
        }
        has_moved
    }
}
