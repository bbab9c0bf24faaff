//! `kraftd backup run`: rounds, with sweeps beside them, until a signal comes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use kraftd_backup::follow::{Fault, Follower, Options, Round};
use kraftd_backup::format::{History, Stamp};
use kraftd_backup::{Archive, Time, sweep};
use kraftd_wire::Endpoint;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::place::Place;
use super::site::Watched;
use super::source::{Followed, now_ms};
use crate::output::{Output, count, size};
use crate::remote::Cluster;
use crate::{input, progress};

/// After a fault, the pause is as long as rounds have failed, within these bounds.
const LEAST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const SWEEP_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_DURATION: Duration = Duration::from_secs(1000 * 365 * 24 * 60 * 60);

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    place: Place,
    /// How far back restore points reach
    #[arg(long, value_name = "DURATION", default_value = "14d", value_parser = duration)]
    retention: Duration,
    /// The time between restore points
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    interval: Duration,
    /// With the cluster id, names the path's owner [default: the brokers' addresses do]
    #[arg(long, value_name = "TEXT")]
    owner: Option<String>,
    /// Serve /status, /metrics, /livez and /readyz there, as in :9404
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<Endpoint>,
    /// Make one restore point, and exit
    #[arg(long)]
    once: bool,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = Duration::from_millis(input::duration_ms(text)?.unsigned_abs());
    Some(duration.min(LONGEST_DURATION)).filter(|it| !it.is_zero()).ok_or("expected more than no time")
}

struct Rounds<'a> {
    follower: Follower<Followed<'a>>,
    watched: &'a Watched,
    /// For the sweeps.
    histories: watch::Sender<History>,
    /// How long faults may last, if not for ever.
    patience: Option<Duration>,
}

impl Flags {
    pub async fn run(self, cluster: &Cluster, output: Output) -> Result<()> {
        let archive = self.place.open()?;
        cluster.brokers()?;
        let watched = Arc::new(Watched::new(self.interval));
        if let Some(address) = &self.http {
            watched.serve(address).await.with_context(|| format!("cannot serve HTTP on {address}"))?;
        }
        let options = Options::new(self.interval, self.retention, self.owner);
        let mut rounds = Rounds {
            follower: Follower::new(Followed(cluster), archive.clone(), options),
            watched: &watched,
            histories: watch::Sender::new(History::default()),
            patience: self.once.then_some(cluster.timeout),
        };
        // Here the rounds do the waiting, and tell of it.
        cluster.never_wait_for_contact();
        if self.once {
            let time = Time(rounds.next_point().await?.time_ms).to_string();
            let history = rounds.histories.borrow().clone();
            sweep(&archive, &history).await.context("the restore point was made, but expired ones were not removed")?;
            return Ok(output.either(format!("Made a restore point for {time}."), &json!({"time": time}))?);
        }
        // The first process of a container gets no signal that it does not catch. A stop needs no more than a kill.
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let histories = rounds.histories.subscribe();
        tokio::select! {
            outcome = rounds.go_on() => outcome,
            () = keep_sweeping(&archive, histories, &watched) => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    }
}

impl Rounds<'_> {
    async fn go_on(&mut self) -> Result<()> {
        let mut point = self.next_point().await?;
        tracing::info!(time = %Time(point.time_ms), "The backup has caught up, and made a restore point");
        loop {
            if let Err(fault) = self.follower.rest(point).await {
                tracing::warn!("A compacted partition was not copied anew: {fault}");
            }
            point = self.next_point().await?;
        }
    }

    async fn next_point(&mut self) -> Result<Stamp> {
        let mut last_told = String::new();
        loop {
            let outcome = self.follower.round().await;
            self.publish();
            let fault = match outcome {
                Ok(round) => {
                    self.watched.status().note_success();
                    let Round::Point(stamp) = round else { continue };
                    progress::end();
                    return Ok(stamp);
                }
                Err(fault) => fault,
            };
            let failing_for = self.watched.status().note_fault(&fault, now_ms());
            let is_given_up = |patience| failing_for >= patience || matches!(fault, Fault::NotOwner(_));
            if matches!(fault, Fault::Superseded) || self.patience.is_some_and(is_given_up) {
                return Err(fault.into());
            }
            if std::mem::replace(&mut last_told, fault.to_string()) != last_told {
                progress::end();
                tracing::warn!("Trying again: {fault}");
            }
            // The broker that was asked for the layout may be cut off from the others.
            self.follower.source().0.hang_up();
            tokio::time::sleep(failing_for.clamp(LEAST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    fn publish(&self) {
        let Some(history) = self.follower.history() else { return };
        let pending_records = self.follower.pending_records();
        if pending_records > 0 {
            let saved = size(history.saved_bytes.cast_signed());
            progress::busy(format!("Saved {saved}, with {} to go", count(pending_records, "record")));
        }
        let mut status = self.watched.status();
        status.history = history.clone();
        status.pending_records = pending_records;
        self.histories.send_replace(history.clone());
    }
}

/// Sweeps once at the start, for what a killed run has left, and then whenever restore points have expired.
async fn keep_sweeping(archive: &Archive, mut histories: watch::Receiver<History>, watched: &Watched) {
    let mut swept_to = None;
    while let Ok(history) = histories.wait_for(|it| it.earliest != swept_to).await.map(|it| it.clone()) {
        let outcome = sweep(archive, &history).await;
        watched.status().sweep_failure = outcome.as_ref().err().map(|it| format!("What has expired stays: {it}"));
        match outcome {
            Ok(swept) => {
                tracing::debug!(states = swept.states, bytes = swept.pack_bytes, "Removed what has expired");
                swept_to = history.earliest;
            }
            Err(error) => {
                tracing::warn!("What has expired stays for now: {error}");
                tokio::time::sleep(SWEEP_PAUSE).await;
            }
        }
    }
}
