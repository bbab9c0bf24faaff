//! Tasks, and the roles in which a member can have one.

use std::collections::BTreeSet;
use std::sync::Arc;

/// One partition of all the source topics of a subtopology.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TaskId {
    pub subtopology: Arc<str>,
    pub partition: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// It processes the task's records.
    Active,
    /// It keeps a copy of the task's state.
    Standby,
    /// A standby that is to become active. Requests and records have a place for these, but none is ever assigned.
    Warmup,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Active, Self::Standby, Self::Warmup];
}

/// A task in a role.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Task {
    pub role: Role,
    pub id: TaskId,
}

impl Task {
    pub fn in_role(&self, role: Role) -> Self {
        Self { role, id: self.id.clone() }
    }
}

pub(super) type Tasks = BTreeSet<Task>;

/// The tasks of one entry of a list in a request or a record.
pub(super) fn listed<'a>(role: Role, subtopology: &str, partitions: &'a [i32]) -> impl Iterator<Item = Task> + use<'a> {
    let subtopology = Arc::<str>::from(subtopology);
    partitions.iter().map(move |&partition| Task { role, id: TaskId { subtopology: subtopology.clone(), partition } })
}

/// The partitions of each subtopology, from tasks in their order.
pub(super) fn by_subtopology<'a>(tasks: impl IntoIterator<Item = &'a Task>, role: Role) -> Vec<(String, Vec<i32>)> {
    let ids: Vec<_> = tasks.into_iter().filter(|task| task.role == role).map(|task| &task.id).collect();
    let entry = |ids: &[&TaskId]| (ids[0].subtopology.to_string(), ids.iter().map(|id| id.partition).collect());
    ids.chunk_by(|a, b| a.subtopology == b.subtopology).map(entry).collect()
}

/// The tasks of one role as a list of `TaskIds`, a structure that each message defines anew.
macro_rules! task_ids {
    ($type:ident, $tasks:expr, $role:expr) => {
        Vec::from_iter(
            $crate::group::streams::tasks::by_subtopology($tasks, $role)
                .into_iter()
                .map(|(subtopology_id, partitions)| $type { subtopology_id, partitions, ..Default::default() }),
        )
    };
}
pub(super) use task_ids;
