//! Puts a question to the operator, as a KafkaPreview in the cluster's namespace.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kraftd_api::Forecast;
use serde_json::{Value, json};

use crate::kubectl::Kubectl;

const GROUP: &str = "/apis/kraftd.io/v1alpha1";
const PLURAL: &str = "kafkapreviews";
const POLL_INTERVAL: Duration = Duration::from_millis(300);

fn call(kubectl: &Kubectl, arguments: &[&str], input: &str) -> Result<Value> {
    serde_json::from_slice(&kubectl.run(arguments, input)?).context("kubectl's output")
}

pub fn ask(kubectl: &Kubectl, namespace: &str, cluster: &str, spec: &Value, patience: Duration) -> Result<Forecast> {
    // Anyone may read this, while a resource that does not exist is forbidden to most.
    let served = call(kubectl, &["get", "--raw", GROUP], "")?;
    ensure!(
        served["resources"].as_array().into_iter().flatten().any(|resource| resource["name"] == PLURAL),
        "The operator is too old for previews, or is not installed: this Kubernetes has no {PLURAL}.kraftd.io. \
         Upgrade its chart, and crds/ if you apply those yourself."
    );
    let question = json!({
        "apiVersion": "kraftd.io/v1alpha1",
        "kind": "KafkaPreview",
        "metadata": {"generateName": format!("{cluster}-")},
        "spec": {"cluster": cluster, "proposed": spec},
    });
    let all = format!("{GROUP}/namespaces/{namespace}/{PLURAL}");
    let created = call(kubectl, &["create", "--raw", &all, "--filename=-"], &question.to_string())
        .with_context(|| format!("A preview takes the rights to create and get {PLURAL}.kraftd.io in {namespace}"))?;
    let path = format!("{all}/{}", created["metadata"]["name"].as_str().unwrap_or_default());
    let answer = await_answer(kubectl, &path, namespace, patience);
    // Otherwise the operator does, in time.
    _ = kubectl.run(&["delete", "--raw", &path], "");
    answer
}

fn await_answer(kubectl: &Kubectl, path: &str, namespace: &str, patience: Duration) -> Result<Forecast> {
    let deadline = Instant::now() + patience;
    while Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
        if let Some(forecast) = call(kubectl, &["get", "--raw", path], "")?.pointer_mut("/status/forecast") {
            return serde_json::from_value(forecast.take())
                .context("The answer cannot be read. Install the plugin of the operator's release");
        }
    }
    bail!(
        "No operator has answered in {} seconds. The one that runs is too old for previews, or does not watch \
         {namespace}; or none runs. If it is only busy, raise --timeout.",
        patience.as_secs()
    )
}
