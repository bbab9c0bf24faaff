//! Who holds each task, or has not yet given it up.

use std::collections::BTreeMap;

use super::member::Member;
use super::tasks::{Role, Task, TaskId};

struct Holder {
    member_id: String,
    process_id: String,
    role: Role,
}

#[derive(Default)]
pub(super) struct Holders(BTreeMap<TaskId, Vec<Holder>>);

impl Holders {
    pub fn add(&mut self, member_id: &str, member: &Member) {
        for Task { role, id } in member.progress.held() {
            let process_id = member.profile.process_id.clone();
            self.0.entry(id.clone()).or_default().push(Holder {
                member_id: member_id.to_owned(),
                process_id,
                role: *role,
            });
        }
    }

    pub fn remove(&mut self, member_id: &str, member: &Member) {
        for task in member.progress.held() {
            let Some(holders) = self.0.get_mut(&task.id) else { continue };
            holders.retain(|holder| holder.member_id != member_id);
            if holders.is_empty() {
                self.0.remove(&task.id);
            }
        }
    }

    /// Whether another member must give `task` up before this one can have it.
    pub fn block(&self, task: &Task, member_id: &str, member: &Member) -> bool {
        let mut others = self.0.get(&task.id).into_iter().flatten().filter(|holder| holder.member_id != member_id);
        others.any(|other| {
            other.process_id == member.profile.process_id || (other.role == Role::Active && task.role == Role::Active)
        })
    }
}
