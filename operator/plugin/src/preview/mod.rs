//! `kubectl kraftd preview`. The API server says what a file would store, and the operator what it would then do.

mod operator;
mod text;

use std::io::Write;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use kraftd_api::{Cause, Forecast, Verdict};
use serde::Serialize;
use serde_json::Value;

use crate::kubectl::Kubectl;

const EXIT_STATUS: &str = "\
Exit status: 0 safe, 3 cannot be undone, 4 deletes volumes, records or users, 5 not known to the end, 6 would be refused.
The highest that applies is given. 1 and 2 mean that there is no preview.";

/// kubectl gives no code for what the API server has refused, only these words.
const REFUSALS: [&str; 7] = [
    " is invalid",
    "(Invalid)",
    "(BadRequest)",
    "(Forbidden)",
    " denied ",
    "error validating data",
    "Apply failed with",
];

#[derive(Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Flags {
    /// The manifests, as for kubectl apply; - is the standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<String>,
    /// Print for a person, or for a program
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
    /// Merge the file as kubectl apply --server-side does
    #[arg(long)]
    server_side: bool,
    /// As for kubectl apply
    #[arg(long, requires = "server_side")]
    force_conflicts: bool,
    /// As for kubectl apply
    #[arg(long, value_name = "NAME")]
    field_manager: Option<String>,
    /// How long to wait for the operator's answer about each cluster
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=600))]
    timeout: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    verdict: Verdict,
    clusters: Vec<Previewed>,
    not_previewed: Vec<Skipped>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Previewed {
    namespace: String,
    name: String,
    verdict: Verdict,
    bytes_moved: u64,
    #[serde(flatten)]
    forecast: Forecast,
}

/// An object of another kind.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Skipped {
    kind: String,
    namespace: String,
    name: String,
    /// Whether the API server was asked if it would take the object.
    is_validated: bool,
    refusal: Option<String>,
}

fn text_at(object: &Value, pointer: &str) -> String {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
}

impl Report {
    fn new(clusters: Vec<Previewed>, not_previewed: Vec<Skipped>) -> Self {
        // A file with no cluster must not pass for one that was found safe.
        let gravest = clusters.iter().map(|cluster| cluster.verdict).max().unwrap_or(Verdict::Incomplete);
        let is_refused = not_previewed.iter().any(|object| object.refusal.is_some());
        Self { verdict: if is_refused { Verdict::Refused } else { gravest }, clusters, not_previewed }
    }
}

impl Flags {
    pub fn run(&self, kubectl: &Kubectl) -> Result<ExitCode> {
        let mut clusters = Vec::<Previewed>::new();
        let mut others = Vec::new();
        for object in self.read(kubectl)? {
            let kind = text_at(&object, "/kind");
            let namespace = text_at(&object, "/metadata/namespace");
            let name = text_at(&object, "/metadata/name");
            let is_ours = text_at(&object, "/apiVersion").starts_with("kraftd.io/");
            if is_ours && kind == "KafkaCluster" {
                let is_repeated = clusters.iter().any(|it| it.namespace == namespace && it.name == name);
                ensure!(!is_repeated, "The KafkaCluster {name} is there twice. Leave one out.");
                let forecast = self.forecast(kubectl, &object, &namespace, &name)?;
                let verdict = forecast.verdict();
                clusters.push(Previewed { namespace, name, verdict, bytes_moved: forecast.bytes_moved(), forecast });
            } else {
                let refusal = if is_ours { self.dry_run(kubectl, &object)?.err() } else { None };
                others.push(Skipped { kind, namespace, name, is_validated: is_ours, refusal });
            }
        }
        let report = Report::new(clusters, others);
        let printed = match self.output {
            Output::Text => text::of(&report),
            Output::Json => serde_json::to_string_pretty(&report)?,
        };
        // A reader that has gone must not hide the verdict.
        _ = writeln!(std::io::stdout(), "{printed}");
        Ok(ExitCode::from(match report.verdict {
            Verdict::Safe => 0,
            Verdict::Irreversible => 3,
            Verdict::Destructive => 4,
            Verdict::Incomplete => 5,
            Verdict::Refused => 6,
        }))
    }

    /// kubectl reads the files, so that they mean what they do to `apply`. It gives each object its namespace.
    fn read(&self, kubectl: &Kubectl) -> Result<Vec<Value>> {
        let mut command = kubectl.command();
        command.args(["create", "--dry-run=client", "--validate=false", "--output=json"]);
        command.args(self.files.iter().map(|file| format!("--filename={file}")));
        let output = command.stdin(Stdio::inherit()).output().context("cannot run kubectl")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint = complaint.trim().trim_start_matches("error: ").replace("passed to create", "in the file");
        ensure!(output.status.success(), "{complaint}");
        serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter()
            .collect::<Result<_, _>>()
            .context("kubectl's output")
    }

    fn forecast(&self, kubectl: &Kubectl, object: &Value, namespace: &str, name: &str) -> Result<Forecast> {
        match self.dry_run(kubectl, object)? {
            Ok(stored) => operator::ask(kubectl, namespace, name, &stored["spec"], Duration::from_secs(self.timeout)),
            Err(message) => {
                let refusals = vec![Cause { reason: "ApiServer".to_owned(), message }];
                Ok(Forecast { refusals, ..Forecast::default() })
            }
        }
    }

    /// The object as the API server would store it, or why it would not.
    fn dry_run(&self, kubectl: &Kubectl, object: &Value) -> Result<Result<Value, String>> {
        let manager = self.field_manager.as_ref().map(|name| format!("--field-manager={name}"));
        let mut arguments = vec!["apply", "--dry-run=server", "--output=json", "--filename=-"];
        arguments.extend(self.server_side.then_some("--server-side"));
        arguments.extend(self.force_conflicts.then_some("--force-conflicts"));
        arguments.extend(manager.as_deref());
        match kubectl.run(&arguments, &object.to_string()) {
            Ok(stored) => Ok(Ok(serde_json::from_slice(&stored).context("kubectl's output")?)),
            Err(error) => refusal(&error.to_string()).map(Err).ok_or(error),
        }
    }
}

/// The API server's own words, if kubectl's complaint is of a refusal. Before them it may quote the whole patch.
fn refusal(complaint: &str) -> Option<String> {
    let words = complaint.rsplit_once("\"STDIN\": ").map_or(complaint, |(_, words)| words);
    let words = words.rsplit_once("strict decoding error: ").map_or(words, |(_, words)| words);
    REFUSALS.iter().any(|mark| complaint.contains(mark)).then(|| words.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_does_not_answer_has_refused_nothing() {
        assert_eq!(refusal("The connection to the server localhost:8080 was refused"), None);
        let denied = "Error from server (Forbidden): error when applying patch:\n{}\nfor: \"STDIN\": error when \
                      patching \"STDIN\": policy denied request";
        assert_eq!(refusal(denied).unwrap(), "policy denied request");
        let typo =
            "The request is invalid: patch: Invalid value: \"map[]\": strict decoding error: unknown field \"a\"";
        assert_eq!(refusal(typo).unwrap(), "unknown field \"a\"");
    }

    #[test]
    fn a_file_with_no_cluster_is_not_called_safe_and_a_refused_topic_refuses_it() {
        let topic = |refusal: Option<&str>| Skipped {
            kind: "KafkaTopic".to_owned(),
            namespace: "shop".to_owned(),
            name: "orders".to_owned(),
            is_validated: true,
            refusal: refusal.map(str::to_owned),
        };
        let report = Report::new(Vec::new(), vec![topic(None)]);
        assert_eq!(report.verdict, Verdict::Incomplete);
        assert!(text::of(&report).contains("Not previewed"));
        assert_eq!(Report::new(Vec::new(), vec![topic(Some("no"))]).verdict, Verdict::Refused);
    }
}
