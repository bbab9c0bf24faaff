//! `kraftd backup list` and `verify`.

use std::process::ExitCode;

use anyhow::Result;
use kraftd_backup::Time;
use kraftd_backup::format::{Span, State};
use serde_json::{Value, json};

use super::place::{Place, Point, show_progress};
use super::site::{gap_json, time_json};
use crate::output::{Output, Table, count, heading, row, size};

pub async fn list(flags: &Point, output: Output) -> Result<()> {
    let archive = flags.place.open()?;
    let point = archive.point(flags.time).await?;
    let history = if flags.time.is_some() { archive.history().await? } else { point.history.clone() };
    let mut spans = Table::new(&["from", "to"]);
    for &Span { from_ms, to_ms } in &history.spans {
        row!(spans, Time(from_ms).to_string(), Time(to_ms).to_string());
    }
    let topics = topics(&point);
    let time = time_json(point.history.point());
    let mut text = format!(
        "Cluster {} has restore points in these spans of time:\n\n{}\n\nThat of {} has these topics:\n\n{}",
        history.cluster_id.escape_debug(),
        spans.text(heading),
        time.as_str().unwrap_or_default(),
        topics.text(heading)
    );
    if history.missed_records > 0 {
        let missed = count(history.missed_records, "record");
        text +=
            &format!("\n\nRetention has removed {missed} before the backup came. `--output json` shows the last gaps.");
    }
    let json = json!({
        "clusterId": history.cluster_id,
        "earliest": time_json(history.earliest),
        "latest": time_json(history.latest),
        "spans": spans.json(),
        "gaps": Value::from_iter(history.gaps.iter().map(gap_json)),
        "time": time,
        "topics": topics.json(),
    });
    Ok(output.either(text, &json)?)
}

fn topics(point: &State) -> Table {
    let mut table = Table::new(&["topic", "topicId", "partitions", "replicationFactor", "offsets"]);
    for (name, topic) in &point.catalog.topics {
        let saved = topic.partition_ids().map(|id| &point.partitions[&id]);
        let offsets = saved.map(|saved| saved.cut().end - saved.copy.start).fold(0, i64::saturating_add);
        row!(table, name, topic.id.to_string(), topic.partitions, topic.replication_factor, offsets);
    }
    table
}

pub async fn verify(place: &Place, output: Output) -> Result<ExitCode> {
    let verdict = kraftd_backup::verify(&place.open()?, &show_progress("Checking")).await?;
    let latest = verdict.latest_whole_ms.map(|ms| Time(ms).to_string());
    let mut lines = verdict.faults.clone();
    lines.push(format!(
        "Checked {} with {} of records, and found {}.",
        count(verdict.objects, "object"),
        size(verdict.bytes.cast_signed()),
        count(verdict.faults.len(), "fault")
    ));
    lines.push(match &latest {
        Some(time) => format!("Whole restore points: {}. The latest is {time}.", verdict.whole_points),
        None => "There is no whole restore point.".to_owned(),
    });
    let json = json!({
        "objects": verdict.objects,
        "bytes": verdict.bytes,
        "wholePoints": verdict.whole_points,
        "latestWhole": latest,
        "faults": verdict.faults,
    });
    output.either(lines.join("\n"), &json)?;
    Ok(if verdict.faults.is_empty() && latest.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
