//! A preview, for a person.

use kraftd_api::{Cause, Change, Deed, Forecast, Verdict};

use super::{Previewed, Report, Skipped};

pub fn of(report: &Report) -> String {
    let mut parts = Vec::from_iter(report.clusters.iter().flat_map(cluster));
    parts.extend(section("Not previewed. What these would do is not known:", report.not_previewed.iter().map(skipped)));
    let verdict = match report.verdict {
        Verdict::Safe => "Safe: the edit of each KafkaCluster deletes nothing, and can be undone.",
        Verdict::Irreversible => "Irreversible: some of this cannot be undone.",
        Verdict::Destructive => "Destructive: volumes, records or users would be deleted.",
        Verdict::Incomplete if report.clusters.is_empty() => "Incomplete: there is no KafkaCluster in the file.",
        Verdict::Incomplete => "Incomplete: more may happen than is listed.",
        Verdict::Refused => "Refused: the file would not take effect as it is.",
    };
    parts.push(format!("{verdict} Nothing was changed."));
    parts.join("\n\n")
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> Option<String> {
    let body = String::from_iter(lines.map(|line| format!("\n  {}", line.replace('\n', "\n    "))));
    (!body.is_empty()).then(|| format!("{title}{body}"))
}

fn cluster(previewed: &Previewed) -> Vec<String> {
    let Previewed { namespace, name, forecast, .. } = previewed;
    let has_answer = forecast.refusals.is_empty() && forecast.incomplete.is_none();
    let edit = match &forecast.edited[..] {
        _ if forecast.is_new => " is new".to_owned(),
        [] if has_answer => " has this spec already".to_owned(),
        [] => String::new(),
        fields => format!(" changes in {}", fields.join(", ")),
    };
    let numbered = |is_held: bool| {
        let changes = forecast.changes.iter().filter(move |change| change.is_held == is_held);
        changes.zip(1..).map(|(change, number)| format!("{number:>2}. {}", describe(change)))
    };
    let cause = |cause: &Cause| format!("{}: {}", cause.reason, cause.message);
    let lasting = forecast.changes.iter().filter(|change| change.risk != Verdict::Safe);
    let parts = [
        Some(format!("KafkaCluster {namespace}/{name}{edit}")),
        section("The operator would do this, in order:", numbered(false)),
        section("It would wait:", forecast.held_by.iter().map(cause)),
        section("Once it can go on, it would do this:", numbered(true)),
        section("Cannot be undone:", lasting.map(|change| change.message.clone())),
        section("Refused:", forecast.refusals.iter().map(cause)),
        section("Not known to the end:", forecast.incomplete.iter().cloned()),
        section("New warnings:", forecast.warnings.iter().cloned()),
        section("Bear in mind:", forecast.assumptions.iter().cloned()),
        (has_answer || !forecast.changes.is_empty()).then(|| totals(forecast)),
    ];
    parts.into_iter().flatten().collect()
}

fn describe(change: &Change) -> String {
    match change.action {
        Deed::MoveBetweenBrokers | Deed::MoveBetweenVolumes => format!("{}: {}", change.message, size(change.bytes)),
        _ => change.message.clone(),
    }
}

fn totals(forecast: &Forecast) -> String {
    let count = |action| forecast.objects(action).len();
    format!(
        "Restarts: {}. Pods added: {}, removed: {}. Volumes deleted: {}. To copy: {}.",
        count(Deed::RestartPod),
        count(Deed::AddPod),
        count(Deed::RemovePod),
        count(Deed::DeleteVolume),
        size(forecast.bytes_moved())
    )
}

fn size(bytes: u64) -> String {
    let unit = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0);
    unit.map_or(format!("{bytes} bytes"), |(shift, unit)| {
        format!("{:.1} {unit}", bytes as f64 / (1_u64 << shift) as f64)
    })
}

fn skipped(object: &Skipped) -> String {
    let Skipped { kind, name, .. } = object;
    match &object.refusal {
        Some(refusal) => format!("{kind} {name}, which the API server would refuse: {refusal}"),
        None if object.is_validated => format!("{kind} {name}, which the API server would take"),
        None => format!("{kind} {name}"),
    }
}
