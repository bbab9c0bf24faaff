use super::super::member::Profile;
use super::*;

fn member(process: usize) -> Member {
    Member { profile: Profile { process_id: process.to_string(), ..Profile::default() }, ..Member::default() }
}

fn tasks(subtopologies: usize, partitions: i32) -> Vec<TaskId> {
    let of = |id: usize| (0..partitions).map(move |partition| TaskId { subtopology: id.to_string().into(), partition });
    (0..subtopologies).flat_map(of).collect()
}

/// Gives the members their new targets. Returns how many active tasks have a new member.
fn reassign(members: &mut [Member], tasks: &[TaskId], standbys: usize) -> usize {
    let targets = assign(&Vec::from_iter(members.iter()), tasks, |_| standbys);
    let mut moved = 0;
    for (member, target) in members.iter_mut().zip(targets) {
        moved += target.difference(&member.target).filter(|task| task.role == Role::Active).count();
        member.target = target;
    }
    moved
}

fn active(member: &Member) -> Vec<&TaskId> {
    member.target.iter().filter(|task| task.role == Role::Active).map(|task| &task.id).collect()
}

#[test]
fn every_assignment_is_whole_even_and_left_alone_by_the_next() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let tasks = tasks(rng.usize(1..4), rng.i32(1..9));
        let standbys = rng.usize(..3);
        let mut members = vec![member(0)];
        for _ in 0..12 {
            if members.len() > 1 && rng.u8(..3) == 0 {
                members.remove(rng.usize(..members.len()));
            } else {
                members.insert(rng.usize(..=members.len()), member(rng.usize(..4)));
            }
            reassign(&mut members, &tasks, standbys);

            let mut all_active = Vec::from_iter(members.iter().flat_map(active).cloned());
            all_active.sort();
            assert_eq!(all_active, tasks, "seed {seed}");
            let counts = BTreeSet::from_iter(members.iter().map(|member| active(member).len()));
            assert!(counts.last().unwrap() - counts.first().unwrap() <= 1, "seed {seed}: {counts:?}");
            let processes = BTreeSet::from_iter(members.iter().map(|member| &member.profile.process_id)).len();
            let copies = members.iter().flat_map(|it| it.target.iter().map(|task| (&it.profile.process_id, &task.id)));
            let copies = Vec::from_iter(copies);
            assert_eq!(copies.len(), tasks.len() * processes.min(standbys + 1), "seed {seed}");
            assert_eq!(BTreeSet::from_iter(&copies).len(), copies.len(), "seed {seed}: a process has a task twice");

            let before = Vec::from_iter(members.iter().map(|member| member.target.clone()));
            assert_eq!(assign(&Vec::from_iter(&members), &tasks, |_| standbys), before, "seed {seed}");
        }
    }
}

#[test]
fn a_new_member_takes_only_its_share_and_some_of_each_subtopology() {
    let tasks = tasks(2, 6);
    let mut members = vec![member(0)];
    reassign(&mut members, &tasks, 0);
    members.push(member(1));
    assert_eq!(reassign(&mut members, &tasks, 0), 6);
    assert_eq!(active(&members[1]).iter().filter(|task| &*task.subtopology == "0").count(), 3);
    members.push(member(2));
    assert_eq!(reassign(&mut members, &tasks, 0), 4);
}

#[test]
fn the_task_of_a_member_that_is_gone_goes_to_its_standby() {
    let tasks = tasks(1, 4);
    let mut members = Vec::from_iter((0..4).map(member));
    reassign(&mut members, &tasks, 1);
    let orphan = active(&members.remove(0))[0].clone();
    let heir = members.iter().position(|member| member.target.iter().any(|task| task.id == orphan)).unwrap();
    reassign(&mut members, &tasks, 1);
    assert!(active(&members[heir]).contains(&&orphan));
}

#[test]
fn after_a_restart_a_task_goes_where_the_most_of_its_state_is() {
    let tasks = tasks(1, 2);
    let mut members = [member(0), member(1)];
    members[0].offsets = [(tasks[0].clone(), Offset(5)), (tasks[1].clone(), Offset(9))].into();
    members[1].offsets = [(tasks[0].clone(), Offset(7))].into();
    reassign(&mut members, &tasks, 0);
    assert_eq!(active(&members[1]), [&tasks[0]]);
}

#[test]
fn fewer_tasks_than_threads_are_spread_over_the_processes() {
    let mut members = [0, 0, 0, 1, 1, 1].map(member);
    reassign(&mut members, &tasks(1, 2), 0);
    assert_eq!(members[..3].iter().flat_map(active).count(), 1);
}
