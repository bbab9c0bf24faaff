//! A member of a streams group, and its steps towards its target.
//!
//! A member gives tasks up before it moves to a new epoch. It gets an active task only when no other member has that
//! task active, and any task only when no other member of its process has it, since they share the state on disk.

use std::collections::BTreeMap;

use kraftd_wire::Offset;

use super::tasks::{Role, Task, TaskId, Tasks};

/// What a member has said of itself.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Profile {
    pub instance_id: Option<String>,
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub rebalance_timeout_ms: i32,
    pub topology_epoch: i32,
    /// Each thread of an application's instance is a member, and they all have this in common.
    pub process_id: String,
    /// Where its instance answers interactive queries.
    pub endpoint: Option<(String, u16)>,
    pub tags: BTreeMap<String, String>,
}

impl Profile {
    /// Whether nothing differs that an assignor may go by.
    pub fn is_assigned_like(&self, other: &Self) -> bool {
        self.topology_epoch == other.topology_epoch
            && self.rack_id == other.rack_id
            && self.process_id == other.process_id
            && self.tags == other.tags
    }
}

/// The numbers are those of the stored record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum MemberState {
    #[default]
    Stable = 1,
    /// It has been told to give tasks up, and has not confirmed that.
    Revoking = 2,
    /// Others still hold tasks of its target.
    Waiting = 3,
}

/// Tasks. An active one has the member epoch at which the member got it, and any other has 0.
pub(super) type Holdings = BTreeMap<Task, i32>;

/// How far a member has come.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Progress {
    pub epoch: i32,
    /// Still accepted in a heartbeat, since the answer with the new epoch may have been lost.
    pub previous_epoch: i32,
    pub state: MemberState,
    pub assigned: Holdings,
    pub revoking: Holdings,
}

impl Progress {
    pub fn has_reached(&self, assignment_epoch: i32) -> bool {
        self.state == MemberState::Stable && self.epoch == assignment_epoch
    }

    pub fn held(&self) -> impl Iterator<Item = &Task> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub fn held_since(&self, task: &Task) -> Option<i32> {
        self.assigned.get(task).or_else(|| self.revoking.get(task)).copied()
    }
}

/// For each task, the sum of the offsets in its changelogs.
pub(super) type OffsetSums = BTreeMap<TaskId, Offset>;

#[derive(Debug, Clone, Default)]
pub(super) struct Member {
    pub profile: Profile,
    pub progress: Progress,
    pub target: Tasks,
    // The rest is not stored.
    /// How far the state on its disk has come.
    pub offsets: OffsetSums,
    pub end_offsets: OffsetSums,
    /// Until it says that it has exactly its assignment, every answer repeats that, in case one was lost.
    pub owes_confirmation: bool,
}

impl Member {
    /// The member's next step. `owned` is what it says that it has, if it says so.
    pub fn next_progress(
        &self,
        assignment_epoch: i32,
        owned: Option<&Tasks>,
        is_blocked: impl Fn(&Task) -> bool,
    ) -> Progress {
        let current = &self.progress;
        // A member that does not say what it has is taken to have all that it had.
        let still_owns = |holdings: &Holdings| holdings.keys().any(|it| owned.is_none_or(|owned| owned.contains(it)));
        if still_owns(&current.revoking) {
            return current.clone();
        }
        // A copy of a task's state is kept warm until the member gets that task in its next role.
        let awaits_role = |task: &Task| Role::ALL.iter().any(|role| self.target.contains(&task.in_role(*role)));
        let stays = |task: &Task| self.target.contains(task) || (task.role != Role::Active && awaits_role(task));
        let (mut assigned, revoking): (Holdings, Holdings) =
            current.assigned.clone().into_iter().partition(|(task, _)| stays(task));
        let previous_epoch = current.epoch;

        if still_owns(&revoking) {
            // In one step, so that the member turns the task into a standby without closing its stores.
            let demoted = revoking.keys().map(|task| task.in_role(Role::Standby));
            assigned.extend(demoted.filter(|it| self.target.contains(it) && !is_blocked(it)).map(|it| (it, 0)));
            let epoch = current.epoch.saturating_add(i32::from(current.state == MemberState::Revoking));
            return Progress { epoch, previous_epoch, state: MemberState::Revoking, assigned, revoking };
        }
        let mut state = MemberState::Stable;
        for task in self.target.iter().filter(|task| !current.assigned.contains_key(task)) {
            if is_blocked(task) {
                state = MemberState::Waiting;
                continue;
            }
            for role in Role::ALL {
                assigned.remove(&task.in_role(role));
            }
            assigned.insert(task.clone(), if task.role == Role::Active { assignment_epoch } else { 0 });
        }
        Progress { epoch: assignment_epoch, previous_epoch, state, assigned, revoking: Holdings::new() }
    }
}
