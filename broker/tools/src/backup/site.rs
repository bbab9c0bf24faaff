//! The HTTP port of a running backup.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kraftd_backup::Time;
use kraftd_backup::follow::{Reason, Status};
use kraftd_backup::format::{Gap, Stamp};
use kraftd_metrics::Page;
use kraftd_metrics::http::{Answer, Site, serve};
use kraftd_wire::Endpoint;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::source::now_ms;

pub struct Watched(Mutex<Status>);

impl Watched {
    pub fn new(interval: Duration) -> Self {
        Self(Mutex::new(Status::new(interval, now_ms())))
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As for a node, an empty host and `0.0.0.0` mean every interface, of IPv6 too if the machine has it.
    pub async fn serve(self: &Arc<Self>, address: &Endpoint) -> io::Result<()> {
        let listener = match address.host.as_str() {
            "" | "0.0.0.0" => match TcpListener::bind(("::", address.port)).await {
                Err(_) => TcpListener::bind(("0.0.0.0", address.port)).await,
                bound => bound,
            },
            host => TcpListener::bind((host, address.port)).await,
        };
        tokio::spawn(serve(listener?, self.clone()));
        Ok(())
    }
}

impl Site for Watched {
    async fn get(&self, path: &str) -> Answer {
        match path {
            "/livez" | "/readyz" => Answer::ok("ok"),
            "/status" => Answer::json(status_json(&self.status(), now_ms()).to_string()),
            "/metrics" => metrics(&self.status(), now_ms()).into(),
            _ => Answer::not_found("The pages are /status, /metrics, /livez and /readyz."),
        }
    }
}

pub fn time_json(stamp: Option<Stamp>) -> Value {
    json!(stamp.map(|stamp| Time(stamp.time_ms).to_string()))
}

pub fn gap_json(gap: &Gap) -> Value {
    json!({
        "topic": gap.topic,
        "partition": gap.partition,
        "from": gap.from.0,
        "to": gap.to.0,
        "time": Time(gap.time_ms).to_string(),
        "deliberate": gap.is_deliberate,
    })
}

fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}

fn status_json(status: &Status, now_ms: i64) -> Value {
    let history = &status.history;
    let problems = status.problems(now_ms);
    let problem = |(reason, message)| json!({"reason": format!("{reason:?}"), "message": message});
    json!({
        "current": problems.is_empty(),
        "earliest": time_json(history.earliest),
        "latest": time_json(history.latest),
        "lagSeconds": history.latest.map(|_| seconds(status.lag_ms(now_ms))),
        "pendingRecords": status.pending_records,
        "savedBytes": history.saved_bytes,
        "missedRecords": history.missed_records,
        "deletedRecords": history.deleted_records,
        "problems": Value::from_iter(problems.iter().map(problem)),
        "gaps": Value::from_iter(history.gaps.iter().map(gap_json)),
    })
}

fn metrics(status: &Status, now_ms: i64) -> Page {
    let history = &status.history;
    let problems = status.problems(now_ms);
    let mut page = Page::default();
    page.gauge("kraftd_backup_current", "Whether the backup has no problem.", u8::from(problems.is_empty()));
    let mut family = page.gauges("kraftd_backup_problem", "Whether the backup has this problem.");
    for reason in Reason::ALL {
        family.add(&[("reason", &format!("{reason:?}"))], u8::from(problems.contains_key(&reason)));
    }
    page.gauge("kraftd_backup_lag_seconds", "The age of the latest restore point.", seconds(status.lag_ms(now_ms)));
    if let Some((earliest, latest)) = history.earliest.zip(history.latest) {
        page.gauge(
            "kraftd_backup_earliest_timestamp_seconds",
            "The earliest restore point.",
            seconds(earliest.time_ms),
        );
        page.gauge("kraftd_backup_latest_timestamp_seconds", "The latest restore point.", seconds(latest.time_ms));
    }
    page.gauge("kraftd_backup_pending_records", "Offsets that are known to be uncopied.", status.pending_records);
    page.counter("kraftd_backup_saved_bytes_total", "Bytes of records that were saved.", history.saved_bytes);
    page.counter(
        "kraftd_backup_missed_records_total",
        "Offsets that retention removed unsaved.",
        history.missed_records,
    );
    page.counter(
        "kraftd_backup_deleted_records_total",
        "Offsets that a client deleted unsaved.",
        history.deleted_records,
    );
    page.describe_process();
    page
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_every_field_and_reason_of_the_status() {
        let manual = include_str!("../../../../docs/backup.md");
        let status = status_json(&Status::new(Duration::from_secs(10), 0), 0);
        let fields = status.as_object().unwrap().keys().map(|key| format!("\"{key}\":"));
        for text in fields.chain(Reason::ALL.map(|reason| format!("| `{reason:?}` |"))) {
            assert!(manual.contains(&text), "{text}");
        }
    }
}
