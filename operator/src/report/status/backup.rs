//! `BackupCurrent`, and the times that can be restored.

use kraftd_api::{BackupStatus, KafkaCluster, KafkaClusterStatus};

use super::Verdict;
use crate::model::layout::Layout;
use crate::model::objects::backup::revision;
use crate::note::Note;
use crate::observe::Observed;
use crate::observe::backup::Report;
use crate::observe::stores::{NOT_OWNER, STORE_FAILING};
use crate::plan::backup::{ailment, obstacle};

pub const BACKUP_CURRENT: &str = "BackupCurrent";

/// What the backup tells of, a cause before its effect. A newer image may know more.
const PROBLEMS: [&str; 6] = [NOT_OWNER, STORE_FAILING, "ClusterUnavailable", "NoCut", "RecordsMissed", "Behind"];

/// The report of a pod that runs as the spec has it. An older one may write somewhere else.
fn report<'a>(layout: &Layout, observed: &'a Observed) -> Option<&'a Report> {
    let pod = observed.stores.backup.as_ref()?;
    let revision = revision(layout, layout.spec.backup.as_ref()?)?;
    pod.report.as_ref().filter(|_| pod.revision == revision)
}

/// `None` for a cluster with no backup.
pub fn verdict(cluster: &KafkaCluster, layout: Option<&Layout>, observed: &Observed) -> Option<Verdict> {
    let backup = cluster.spec.backup.as_ref()?;
    let not_running = |message: String| Note::new("NotRunning", message);
    let Some(layout) = layout else { return Some((Some(false), not_running("There is no cluster to follow".into()))) };
    let name = layout.names.backup_pod();
    let problem = match (report(layout, observed), &observed.stores.backup) {
        _ if cluster.spec.stopped => Note::new("Stopped", "The cluster is stopped"),
        _ if let Some(obstacle) = obstacle(layout, backup) => obstacle,
        _ if let Err(failure) = layout.keys_of(&backup.store) => failure.note().clone(),
        (Some(report), _) => match gravest(report) {
            Some(problem) => problem,
            None => {
                return Some((Some(true), Note::new("Current", format!("{} follows the cluster", backup.store.url))));
            }
        },
        (None, Some(pod)) if let Some(ailment) = ailment(pod, &name) => ailment,
        (None, Some(_)) => {
            return Some((
                None,
                Note::new("NoAnswer", format!("{name} has yet to tell how {} stands", backup.store.url)),
            ));
        }
        (None, None) => not_running(format!("There is no pod {name} yet")),
    };
    Some((Some(false), problem))
}

fn gravest(report: &Report) -> Option<Note> {
    let known = |reason: &'static str| Some((reason, report.problems.iter().find(|problem| problem.reason == reason)?));
    let (reason, problem) = PROBLEMS.into_iter().find_map(known).or(Some("Failing").zip(report.problems.first()))?;
    // What follows counts records, and each change of a status brings on the next reconcile.
    let steady = problem.message.split_once(". ").filter(|_| reason == "Behind").map(|(first, _)| first);
    Some(Note::new(reason, steady.unwrap_or(&problem.message).trim_end_matches('.')))
}

/// They stay while the pod or the store is away, since that is when they are needed.
pub fn times(
    cluster: &KafkaCluster,
    layout: Option<&Layout>,
    observed: &Observed,
    before: &KafkaClusterStatus,
) -> Option<BackupStatus> {
    let url = &cluster.spec.backup.as_ref()?.store.url;
    let report = layout.and_then(|layout| report(layout, observed));
    if report.is_some_and(|report| report.problems.iter().any(|problem| problem.reason == NOT_OWNER)) {
        return None;
    }
    let reported = report.and_then(|report| report.earliest.clone().zip(report.latest.clone()));
    let reported = reported.map(|(earliest, latest)| BackupStatus { url: url.clone(), earliest, latest });
    reported.or_else(|| before.backup.clone().filter(|known| known.url == *url))
}
