//! Keeps the backup's pod running as the spec has it. It holds no state, so any change replaces it.

use kraftd_api::Backup;

use super::{Plan, owner};
use crate::model::layout::Layout;
use crate::model::objects::backup::revision;
use crate::note::{Failure, Note};
use crate::observe::stores::NOT_OWNER;
use crate::observe::{Observed, Phase, backup};
use crate::volume::Permit;

pub const BACKING_UP: &str = "BackingUp";

/// What is done to the backup's pod.
#[derive(Clone, Debug, PartialEq)]
pub enum BackupAction {
    Create,
    Release(Permit),
    Delete,
    /// Without waiting for its machine. If it still runs, the next one takes the path over, and it ends.
    Abandon,
}

/// Why there is to be no pod, although the spec has a backup.
pub fn obstacle(layout: &Layout, backup: &Backup) -> Option<Note> {
    let sources =
        layout.spec.restore.iter().map(|it| &it.store).chain(layout.founding.restore.iter().map(|it| &it.store));
    let url = &backup.store.url;
    if sources.into_iter().any(|source| source.is_same_place(&backup.store)) {
        let message = format!(
            "{url} holds the backup that this cluster is restored from, so nothing is written or deleted there. Set \
             backup.url to a path of its own"
        );
        return Some(Note::new(NOT_OWNER, message));
    }
    layout.has_first_image().then(|| {
        Note::new(
            "ImageTooOld",
            format!("{} cannot take a backup. Set images.kraftd to the operator's", layout.image()),
        )
    })
}

pub fn tend(layout: &Layout, observed: &Observed, plan: &mut Plan) {
    let name = layout.names.backup_pod();
    let pod = observed.stores.backup.as_ref();
    let obstacle = layout.spec.backup.as_ref().and_then(|backup| obstacle(layout, backup));
    let wanted = layout.spec.backup.as_ref().filter(|_| obstacle.is_none() && !layout.spec.stopped);
    plan.stalls.extend(obstacle);
    let step = match (wanted, pod.map(|pod| &pod.phase)) {
        (_, Some(Phase::Terminating { overdue: true })) => Some((BackupAction::Abandon, format!("Giving {name} up"))),
        (_, Some(Phase::Terminating { overdue: false })) | (None, None) => None,
        (None, Some(_)) if layout.spec.paused && !layout.spec.stopped => None,
        (None, Some(_)) => Some((BackupAction::Delete, format!("Stopping {name}"))),
        (Some(backup), _) => next_step(backup, pod, layout, observed, plan),
    };
    plan.backup = step.map(|(action, why)| (action, Note::new(BACKING_UP, why)));
}

fn next_step(
    backup: &Backup,
    pod: Option<&backup::Backup>,
    layout: &Layout,
    observed: &Observed,
    plan: &mut Plan,
) -> Option<(BackupAction, String)> {
    let name = layout.names.backup_pod();
    if let Err(failure) = layout.keys_of(&backup.store) {
        plan.fail(failure);
    }
    let revision = revision(layout, backup);
    let owner = owner::text(layout, observed);
    let Some(pod) = pod else {
        let can_start = revision.is_some() && owner.is_some() && observed.metadata.is_ok();
        return can_start.then(|| (BackupAction::Create, format!("Creating {name}")));
    };
    let permit = owner.map(|owner| Permit { owner: owner.to_owned(), pod_uid: pod.uid.clone() });
    let is_outdated = revision.is_some_and(|revision| revision != pod.revision) && !layout.spec.paused;
    if is_outdated || pod.orphaned || pod.phase == Phase::Ended || pod.permit.is_some() && pod.permit != permit {
        return Some((BackupAction::Delete, format!("Replacing {name}")));
    }
    if pod.permit.is_none() {
        return Some((BackupAction::Release(permit?), format!("Letting {name} write to {}", backup.store.url)));
    }
    if let Some(failure) = trouble(pod, &name) {
        plan.fail(failure);
    }
    None
}

/// What needs a person. A store that fails is told of by `BackupCurrent` alone.
fn trouble(pod: &backup::Backup, name: &str) -> Option<Failure> {
    let mut problems = pod.report.iter().flat_map(|report| &report.problems);
    let note = match problems.find(|problem| problem.reason == NOT_OWNER) {
        Some(problem) => Note::new(
            NOT_OWNER,
            format!("backup.url must be a path of this cluster's own. {}", problem.message.trim_end_matches('.')),
        ),
        None => ailment(pod, name).filter(|_| pod.is_late || matches!(pod.phase, Phase::Failing(_)))?,
    };
    Some(Failure::Lasting(note))
}

/// Why the pod does not run.
pub fn ailment(pod: &backup::Backup, name: &str) -> Option<Note> {
    match &pod.phase {
        Phase::Failing(_) if pod.out_of_memory => {
            let message = format!("{name} was killed for lack of memory. Raise backup.resources.limits.memory");
            Some(Note::new("OutOfMemory", message))
        }
        Phase::Failing(why) => Some(Note::new("PodFailing", format!("{name} does not start: {why}"))),
        Phase::Unscheduled(why) => {
            Some(Note::new("Unschedulable", format!("{name} cannot be scheduled: {}", why.trim_end_matches('.'))))
        }
        _ => None,
    }
}
